"""Datasets and streams as `DataLoader` sees them. It still samples and counts rows, but none is read alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, repeat
from operator import itemgetter
from typing import Any

import pyarrow as pa
import torch

from .. import activation
from ..adapters.reading import access
from ..adapters.reading.formatter import Conversion
from ..adapters.streams import whole_batches
from .collating import Collator


class DatasetSource(torch.utils.data.Dataset):  # type: ignore[misc]
    def __init__(self, dataset: Any, collator: Collator) -> None:
        self.dataset, self.collator = dataset, collator

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        return self.dataset[index]

    def __getitems__(self, indices: Sequence[int]) -> Any:
        """The batch by column, which is what `Collator` takes."""
        dataset, keys = self.dataset, indices if isinstance(indices, list) else list(map(int, indices))
        if self.collator.pad and activation.is_bound("gather") and access.can_read(dataset):
            return access.getitem(dataset, keys, read_column=self.collator.read_column)
        return dataset[keys]


@dataclass(eq=False)
class _Table:
    rows: pa.Table
    conversion: Conversion


class StreamSource(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Yields a table and a position in place of each row, so that those who shard or drop rows still can."""

    def __init__(self, stream: Any, collator: Collator, batch_size: int) -> None:
        self.stream, self.collator, self.batch_size = stream, collator, batch_size

    def __iter__(self) -> Iterator[Any]:
        stream = whole_batches.formatted(self.stream)
        if not (activation.is_bound("writing") and whole_batches.are_available(stream)):
            return whole_batches.tracked(stream, self.stream)
        conversion = whole_batches.conversion_of(stream)
        tables = whole_batches.tracked(whole_batches.in_tables(stream, self.batch_size), self.stream)
        return chain.from_iterable(zip(repeat(_Table(each, conversion)), range(len(each))) for each in tables)

    def set_epoch(self, epoch: int) -> None:
        self.stream.set_epoch(epoch)

    def state_dict(self) -> Any:
        return self.stream.state_dict()

    def load_state_dict(self, state: Any) -> None:
        self.stream.load_state_dict(state)


def collate_stream(collator: Collator, rows: list[Any]) -> dict[str, Any]:
    if not isinstance(rows[0], tuple):
        return collator({name: [row[name] for row in rows] for name in rows[0]})
    (first, start), (last, stop) = rows[0], rows[-1]
    if first is last and stop - start == len(rows) - 1:
        table = first.rows if len(rows) == len(first.rows) else first.rows.slice(start, len(rows))
    else:
        parts = (each.rows.take([at for _, at in group]) for each, group in groupby(rows, itemgetter(0)))
        table = pa.concat_tables(parts)
    columns = zip(table.column_names, table.columns)
    return collator({name: collator.read_column(first.conversion, name, array) for name, array in columns})
