"""Columns of a batch -> what torch's default collate makes of its rows, with ragged columns padded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import default_collate

from ..adapters.reading import access
from ..adapters.reading.formatter import Conversion
from ..arrays import layout, plan
from ..arrays.casts import Array
from ..arrays.gather import TableIndex
from ..features.reader import Reader
from . import advice, rows
from .padding import Padding


Batch = dict[str, Any]


class _Padded(NamedTuple):
    values: object


@dataclass(frozen=True)
class Collator(access.Columns):
    """The `collate_fn` of a `dataloader`. It takes any rows, and reads those of its own dataset whole."""

    padding: Padding

    def __call__(self, batch: Sequence[Mapping[str, object]]) -> Batch:
        columns = rows.columns_of(batch, self)
        result = {name: self._column(name, values) for name, values in columns.items()}
        if self.padding.values:
            self.padding.check_names(_paths(result))
        return result

    def from_index(self, reader: Reader, index: TableIndex, names: Sequence[str], rows: Array) -> dict[str, object]:
        """Gather lists of numbers straight into the padded array."""
        finished: dict[str, object] = {}
        for name in filter(self.padding.values.__contains__, names):
            type = index.schema.field(name).type
            runs = index.runs(name, rows) if self.padding.suits_lists(name, type) else None
            if runs is not None:
                leaf = _leaf(reader, name, type)
                if (padded := self.padding.of_runs(leaf, runs)) is not None:
                    finished[name] = _Padded(reader.export(leaf, padded))
        return finished

    def from_arrow(self, conversion: Conversion, name: str, array: layout.ArrowColumn, as_row: bool) -> object:
        """Pad lists of numbers with no tensor for each row."""
        if self.padding.suits_lists(name, array.type) and not array.null_count:
            leaf = _leaf(conversion.reader, name, array.type)
            return _Padded(conversion.reader.export(leaf, self.padding.of_lists(leaf, layout.joined(array))))
        return conversion.column(name, array, as_row)

    def _column(self, name: str, values: Any) -> object:
        if type(values) is _Padded:
            return torch.as_tensor(values.values)
        if type(values) is np.ndarray and values.dtype.kind in "biuf":
            values = torch.as_tensor(values if values.flags.writeable else values.copy())
        if self.padding.applies_to(name, values):
            return self.padding.of_rows(name, values)
        if isinstance(values, torch.Tensor):
            return values
        values = list(values)
        if all(type(row) is dict and row.keys() == values[0].keys() for row in values):
            return {key: self._column(f"{name}.{key}", [row[key] for row in values]) for key in values[0]}
        try:
            return default_collate(values)
        except (KeyError, RuntimeError, TypeError) as error:
            fix = advice.for_column(name, values)
            raise ValueError(f"Column {name!r} does not make a batch. {fix} ({error})") from None


def _leaf(reader: Reader, name: str, type: pa.DataType) -> plan.Leaf:
    leaf = plan.innermost(reader.plan(name, type))
    assert isinstance(leaf, plan.Leaf)
    return leaf


def _paths(batch: Batch) -> Iterator[str]:
    for name, values in batch.items():
        yield name
        if isinstance(values, dict):
            yield from (f"{name}.{path}" for path in _paths(values))
