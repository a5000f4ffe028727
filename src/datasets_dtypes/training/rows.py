"""Lazy rows, which are converted only on access. Our own collator skips that, and reads their columns whole."""

from collections import UserList
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import pyarrow as pa

import datasets

from ..adapters.gather import access
from ..adapters.reading.formatter import Conversion
from ..mode import groups


if TYPE_CHECKING:
    from ..adapters.streams.row_formatter import RowFormatter

Row = Mapping[str, object]


class DatasetRows(UserList[Row]):
    """The list that a dataset's `__getitems__` returns."""

    def __init__(self, dataset: datasets.Dataset, indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices if isinstance(indices, list) else [int(index) for index in indices]

    @cached_property
    def data(self) -> list[Row]:  # type: ignore[override]
        rows: list[Row] = self.dataset.__getitems__(self.indices)
        return rows

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # Collators ask for a `list`. A real subclass would look empty to C code until it is read.
        return list

    def __reduce__(self) -> tuple[type, tuple[list[Row]]]:
        return list, (self.data,)

    def __copy__(self) -> list[Row]:  # type: ignore[override]
        return list(self.data)

    def columns(self, how: access.Columns) -> Mapping[str, object]:
        dataset = self.dataset
        if _overrides(dataset, "__getitems__"):
            return _transposed(self.data)
        is_plain = not (_overrides(dataset, "__getitem__") or _overrides(dataset, "_getitem"))
        if is_plain and "gather" in groups.bound and access.can_read(dataset):
            batch: Mapping[str, object] = access.getitem(dataset, self.indices, how)
        else:
            batch = dataset[self.indices]
        return batch


def _overrides(dataset: datasets.Dataset, method: str) -> bool:
    return getattr(type(dataset), method) is not getattr(datasets.Dataset, method)


@dataclass(eq=False)
class StreamTable:
    rows: pa.Table
    conversion: Conversion


class _LazyRow(Mapping[str, object]):
    __slots__ = ()

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[type, tuple[Row]]:
        return dict, (dict(self),)


@dataclass(eq=False, repr=False, slots=True)
class StreamRow(_LazyRow):
    table: StreamTable
    number: int

    def __getitem__(self, name: str) -> object:
        return self.table.conversion.column(name, self.table.rows[name].slice(self.number, 1), as_row=True)

    def __iter__(self) -> Iterator[str]:
        return iter(self.table.rows.column_names)

    def __len__(self) -> int:
        return self.table.rows.num_columns


@dataclass(eq=False, repr=False, slots=True)
class UnformattedRow(_LazyRow):
    """A row of a stream that has no Arrow tables, such as one with a `map`."""

    formatter: "RowFormatter"
    cells: Row

    def __getitem__(self, name: str) -> object:
        return self.formatter.format(name, self.cells[name], batched=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self.cells)

    def __len__(self) -> int:
        return len(self.cells)


def are_bare(rows: Sequence[Any]) -> bool:
    """Return whether the rows are lists or arrays of values, with no names."""
    if type(rows) is DatasetRows or not len(rows):
        return False
    first = rows[0]
    return not hasattr(first, "keys") and (isinstance(first, (list, tuple)) or hasattr(first, "ndim"))


def columns_of(rows: Sequence[Any], how: access.Columns) -> Mapping[str, object]:
    if type(rows) is DatasetRows:
        return rows.columns(how)
    classes = set(map(type, rows))
    if not classes:
        raise ValueError("A batch needs at least one row.")
    if classes == {UnformattedRow}:
        columns = _transposed([row.cells for row in rows])
        return {name: rows[0].formatter.format(name, cells, batched=True) for name, cells in columns.items()}
    if classes != {StreamRow}:
        return _transposed(rows)
    parts = [_part(table, list(group)) for table, group in groupby(rows, attrgetter("table"))]
    batch = parts[0] if len(parts) == 1 else pa.concat_tables(parts)
    conversion = rows[0].table.conversion
    return {name: how.from_arrow(conversion, name, batch[name], as_row=False) for name in batch.column_names}


def _part(table: StreamTable, rows: list[StreamRow]) -> pa.Table:
    numbers = [row.number for row in rows]
    if numbers == list(range(numbers[0], numbers[0] + len(numbers))):
        return table.rows.slice(numbers[0], len(numbers))
    return pa.concat_tables([table.rows.slice(number, 1) for number in numbers])


def _transposed(rows: Sequence[Row]) -> dict[str, list[object]]:
    return {name: [row[name] for row in rows] for name in rows[0]}
