"""Read `ds[key]` in the tensor formats: turn the key into row numbers, then read each column the cheapest way."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

import datasets
from datasets import formatting

from ...arrays.backends import BACKENDS
from ...arrays.casts import Array
from ...arrays.gather import compacting
from ...arrays.gather.table_index import TableIndex
from ...arrays.layout import ArrowColumn
from ...features.reader import Reader
from ...mode import flag
from .. import internals
from ..reading import formatter


_MAX_FORMATTERS = 16
Rows = int | range | Array

# The key is the id of the Arrow table, which copies of a dataset share. An attribute would be pickled and hashed.
_indexes: dict[int, TableIndex] = {}


def can_read(dataset: internals.Dataset, key: Any = None) -> bool:
    """Return whether our reader handles this access. If not, stock's code does."""
    format = dataset._format_type
    return (
        format in BACKENDS
        and not isinstance(key, (str, bool))
        and flag.is_declared()  # stock's results depend on how the rows are chunked
        # A formatter that someone patched, or registered in stock's place, must still be called.
        and formatter.is_untouched(formatting._FORMAT_TYPES[format])
    )


def index_of(table: internals.Table) -> TableIndex:
    key = id(table.table)
    if (index := _indexes.get(key)) is None:
        files = datasets.table.list_table_cache_files(table)
        # Drop the index with its table, so that it keeps no file mapped.
        weakref.finalize(table.table, _indexes.pop, key, None)
        index = _indexes.setdefault(key, TableIndex(table.table.schema, table._batches, table._offsets, files))
    return index


class _Formatter:
    """A dataset's formatter, cached so that its plans last from one access to the next."""

    def __init__(self, dataset: internals.Dataset) -> None:
        self.features = dataset._info.features
        self.source = dataset._format_kwargs
        # A copy, since `ds.format` hands out the dict itself.
        self.keywords = {name: dict(each) if isinstance(each, dict) else each for name, each in self.source.items()}
        self.stock = formatting.get_formatter(dataset._format_type, features=self.features, **self.keywords)


def formatter_of(dataset: internals.Dataset, index: TableIndex) -> _Formatter:
    key = dataset._format_type, id(dataset._info.features)
    known = index.formatters.get(key)
    if known is None or known.source is not dataset._format_kwargs or known.keywords != known.source:
        if len(index.formatters) >= _MAX_FORMATTERS:
            index.formatters.clear()
        known = index.formatters[key] = _Formatter(dataset)
    return known


class Columns:
    """Converts the columns of a request. `dataloader` has a subclass that pads some of them."""

    def from_index(self, reader: Reader, index: TableIndex, names: Sequence[str], rows: Array) -> dict[str, object]:
        """Return the columns that can be built straight from the mapped file, with no copy in between."""
        return {}

    def from_arrow(self, conversion: formatter.Conversion, name: str, array: ArrowColumn, as_row: bool) -> object:
        return conversion.column(name, array, as_row)


def getitem(dataset: internals.Dataset, key: Any, how: Columns = Columns()) -> Any:
    return read(dataset, key, dataset._format_columns, dataset._output_all_columns, how)


def read(
    dataset: internals.Dataset,
    key: Any,
    columns: Sequence[str] | None,
    output_all_columns: bool = False,
    how: Columns = Columns(),
) -> Any:
    index = index_of(dataset._data)
    known = formatter_of(dataset, index)
    conversion = formatter.conversion_for(known.stock)
    rows = resolve(dataset, key)
    if rows is None or (output_all_columns and columns is not None):
        queried = formatting.query_table(dataset._data, key, indices=dataset._indices)
        return formatting.format_table(queried, key, known.stock, columns, output_all_columns)

    names = names_in(index, columns)
    if not isinstance(rows, np.ndarray):
        return _read_rows(dataset._data, index, conversion, names, rows, how)
    with index.fetching(names, rows):
        return _read_rows(dataset._data, index, conversion, names, rows, how)


def names_in(index: TableIndex, columns: Sequence[str] | None) -> tuple[str, ...]:
    """Return the format's columns, in the table's order."""
    if columns is None:
        return index.names
    if len(columns) == 1 and columns[0] in index.types:  # a `Column` must not pay for the others
        return tuple(columns)
    return tuple(filter(set(columns).__contains__, index.names))


def _read_rows(
    data: internals.Table,
    index: TableIndex,
    conversion: formatter.Conversion,
    names: tuple[str, ...],
    rows: Rows,
    how: Columns,
) -> dict[str, object]:
    is_row = isinstance(rows, int)
    reader = conversion.row_reader if is_row else conversion.reader
    result = dict.fromkeys(names)
    if isinstance(rows, np.ndarray) and (finished := how.from_index(reader, index, names, rows)):
        result.update(finished)
        names = tuple(name for name in names if name not in finished)
    taken: Mapping[str, Array | pa.Array] = {}
    if not isinstance(rows, range) and (reader.options.writable or not is_row):
        taken = index.take_row(names, rows) if isinstance(rows, int) else index.take(names, rows)
    table: Any = None
    if len(taken) < len(names):
        table = subtable(data, rows, tuple(name for name in names if name not in taken))

    for name in names:
        if isinstance(values := taken.get(name), np.ndarray):
            result[name] = reader.numbers(reader.leaf(name, index.types[name]), values)
        else:
            result[name] = how.from_arrow(conversion, name, table[name] if values is None else values, is_row)
    return result


def resolve(dataset: internals.Dataset, key: Any) -> Rows | None:
    """Return the rows of the dataset's table that `key` means, or None for a key that stock should read or refuse."""
    indices = dataset._indices
    count = (dataset._data if indices is None else indices).table.num_rows
    rows = positions(key, count)
    if indices is None or rows is None or (isinstance(rows, range) and not rows):
        return rows
    if isinstance(rows, int):
        batch, place = index_of(indices).locate(rows)
        return int(batch.column(0)[place].as_py())
    return mapped(indices, rows)


def mapped(indices: internals.Table, rows: range | Array) -> Array:
    """Return the rows of the data that these rows of a dataset's indices table point to."""
    index = index_of(indices)
    names = index.names[:1]
    entries = None if isinstance(rows, range) else index.take(names, rows).get(names[0])
    if entries is None:
        entries = subtable(indices, rows, names).column(0).to_numpy()
    return np.asarray(entries).astype(np.uint64, copy=False).view(np.int64)


def positions(key: Any, count: int) -> Rows | None:
    if isinstance(key, (int, np.integer)):
        return int(key) % count if -count <= key < count else None
    if isinstance(key, slice):
        key = range(*key.indices(count))
    if isinstance(key, range):
        if not key or (key.step == 1 and 0 <= key.start and key.stop <= count):
            return key or range(0)
        key = np.arange(key.start, key.stop, key.step)
    if not isinstance(key, (list, np.ndarray)):
        return None
    try:
        rows = np.asarray(key)
    except ValueError:
        return None
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or len(rows) == 0:
        return None
    is_short = len(key) < 64  # Python's `min` and `max` are quicker on short keys
    lowest = min(key) if is_short else rows.min()
    if lowest < -count or (max(key) if is_short else rows.max()) >= count:
        return None
    rows = rows.astype(np.int64, copy=False)
    return rows % count if lowest < 0 else rows


def subtable(table: internals.Table, rows: Rows, names: tuple[str, ...]) -> pa.Table:
    """Return these rows as a table that has the named columns, and perhaps others."""
    if isinstance(rows, int):
        batch, place = index_of(table).locate(rows)
        return pa.Table.from_batches([batch.slice(place, 1)])
    if isinstance(rows, range) and not rows:
        return table.table.slice(0, 0)  # with one chunk, since pandas cannot convert an Array2D that has none
    if isinstance(rows, range):
        return table.table if len(rows) == table.table.num_rows else table.fast_slice(rows.start, len(rows))
    return compacting.remaining_columns(index_of(table), names, rows)
