"""The datasets that `dataloader` gives to `DataLoader`. They yield lazy rows, so that each batch is read at once."""

import copy
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import torch

import datasets

from ..adapters import copies
from ..adapters.internals import State
from ..mode import groups
from .rows import DatasetRows, Row, StreamRow, StreamTable, UnformattedRow


class DatasetSource(torch.utils.data.Dataset):  # type: ignore[misc]
    def __init__(self, dataset: datasets.Dataset) -> None:
        self.dataset = dataset

    @property
    def features(self) -> datasets.Features:
        return self.dataset.features

    @property
    def column_names(self) -> list[str]:
        return list(self.dataset.column_names)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, key: object) -> object:
        return self.dataset[key]

    def __getitems__(self, indices: Sequence[int]) -> Sequence[Row]:
        return DatasetRows(self.dataset, indices)


class StreamSource(datasets.IterableDataset, torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Wraps a stream, and leaves the state in it. It is a `datasets.IterableDataset` so that accelerate shards it."""

    def __init__(self, stream: datasets.IterableDataset, batch_size: int) -> None:
        self.stream = stream
        self.batch_size = batch_size
        self.loaded_state: State | None = None  # kept until the first row is read
        self.resumed_state: State | None = None  # a loaded state that `__iter__` has already used

    def __getattr__(self, name: str) -> Any:
        """Return the stream's own attribute, since the inherited methods read those."""
        return getattr(object.__getattribute__(self, "stream"), name)

    def __reduce__(self) -> tuple[type, tuple[datasets.IterableDataset, int]]:
        return StreamSource, (self.stream, self.batch_size)

    def __iter__(self) -> Iterator[Row]:
        # A state that torchdata has loaded holds for one pass, whether that is read or not.
        if self.resumed_state is not None:
            self._forget(self.resumed_state)
            self.loaded_state = None
        self.resumed_state = self.stream._starting_state_dict if self.loaded_state else None
        return chain.from_iterable(self._start())

    def _start(self) -> Iterator[Iterator[Row]]:
        self.loaded_state = None
        state = self.stream._starting_state_dict
        yield self._rows()
        self._forget(state)  # only after the whole pass, so that reading one batch first does not lose the state

    def _forget(self, state: State | None) -> None:
        """Make the next pass a whole epoch. Stock would resume again until `set_epoch`."""
        if state and state is self.stream._starting_state_dict and state["epoch"] == self.stream.epoch:
            self.stream._starting_state_dict = None

    def _rows(self) -> Iterator[Row]:
        formatted = copies.in_format(self.stream, "torch") if copies.format_of(self.stream) is None else self.stream
        if "writing" not in groups.bound:
            return copies.tracked(formatted, self.stream)
        # Imported late, since it needs private names that an untested release of `datasets` may lack.
        from ..adapters.streams import whole_batches

        if not whole_batches.is_plain(formatted):
            return copies.tracked(formatted, self.stream)
        if not whole_batches.are_available(formatted):
            # With no tables, each row comes before its last formatting, with the formatter for that.
            return copies.tracked(copies.marked(formatted, wrap_row=UnformattedRow), self.stream)
        conversion = whole_batches.conversion_of(formatted)
        tables = whole_batches.tables(self.stream, self.batch_size)
        rows_by_table = (map(StreamRow, repeat(StreamTable(table, conversion)), numbers) for table, numbers in tables)
        return chain.from_iterable(rows_by_table)

    def iter(self, batch_size: int, drop_last_batch: bool = False) -> Iterator[Row]:
        yield from self.stream.iter(batch_size, drop_last_batch)

    def shard(self, num_shards: int, index: int, contiguous: bool = True) -> "StreamSource":
        return StreamSource(self.stream.shard(num_shards, index, contiguous), self.batch_size)

    def set_epoch(self, epoch: int) -> None:
        self.stream.set_epoch(epoch)

    def load_state_dict(self, state_dict: State) -> None:
        self.stream.load_state_dict(state_dict)
        self.loaded_state = state_dict
        self.resumed_state = None

    def state_dict(self) -> State:
        # torchdata does not iterate a worker that has run out, and yet saves its state again.
        return copy.deepcopy(self.loaded_state) if self.loaded_state else self.stream.state_dict()
