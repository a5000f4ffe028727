"""Gather scattered rows into a table of a few chunks. The cost depends on those rows, and not on the whole table.

Each column is either copied, or kept as one Arrow slice for each row. Slices read none of the table's memory.
"""

import math
from contextlib import suppress

import numpy as np
import pyarrow as pa

from .. import arrow_bugs, contents, layout
from ..casts import Array
from .copiers import MIN_ROWS_TO_COPY, arrow_copiers
from .table_index import SLAB_ROWS, TableIndex


Names = tuple[str, ...]
_SMALL_ROW_BYTES = 1 << 10  # always copied, since the slice of one row takes as much memory
_MAX_ROW_BYTES = 4 << 10  # beyond a page, a copy reads from disk what the caller may never look at
_MAX_BYTES = 256 << 20  # the most that is copied of rows over `_SMALL_ROW_BYTES`
_SLAB_BYTES = 64 << 20
# Arrow's `take` is the quicker way once the average chunk supplies this many of the rows.
_TAKE_BEATS_SLICES = 32
_TAKE_BEATS_NESTED_COPIERS = 512  # for structs with lists, such as chats
_TAKE_BEATS_FLAT_COPIERS = 4096  # for other structs


def table_of(index: TableIndex, names: Names, rows: Array, selection_size: int) -> pa.Table:
    """Return these rows as a table. `selection_size` is the size of the whole selection that they belong to."""
    sizes = _columns_to_copy(index, names, rows) if len(rows) >= MIN_ROWS_TO_COPY else {}
    if not sizes:
        return sliced(index, names, rows)
    step = max(1, int(_SLAB_BYTES * len(rows) / max(sum(sizes.values()), 8 * len(rows))))
    parts = (rows[start : start + step] for start in range(0, len(rows), step))
    table = pa.concat_tables([_slab(index, tuple(sizes), part, selection_size) for part in parts])
    columns = {name: column for name, column in zip(sizes, table.columns) if not _depends_on_chunks(column)}
    if len(columns) == len(names):
        return table
    others = tuple(name for name in names if name not in columns)
    columns.update(zip(others, sliced(index, others, rows).columns))
    return pa.Table.from_arrays([columns[name] for name in names], schema=_schema(index, names))


def remaining_columns(index: TableIndex, names: Names, rows: Array) -> pa.Table:
    """Return columns that `TableIndex.take` left out. They are sliced, unless the request is large or dense."""
    if len(rows) > SLAB_ROWS or len(rows) >= _TAKE_BEATS_SLICES * (len(index.batches) + 3):  # 3 for its set-up
        return table_of(index, names, rows, len(rows))
    return sliced(index, names, rows)


def _columns_to_copy(index: TableIndex, names: Names, rows: Array) -> dict[str, float]:
    """Return the columns that are worth copying, each with the size of these rows in bytes."""
    sizes = {}
    bytes_left = float(_MAX_BYTES)
    for name in names:
        size = index.total_bytes(name, rows)
        if size <= _SMALL_ROW_BYTES * len(rows):
            sizes[name] = size
        elif size <= min(bytes_left, _MAX_ROW_BYTES * len(rows)):
            sizes[name] = size
            bytes_left -= size
    return sizes


def _depends_on_chunks(column: pa.ChunkedArray) -> bool:
    """Return whether a null would turn the ints of other rows into floats.

    In stock, each row is a chunk of its own.
    """
    if not (column.type.num_fields or isinstance(column.type, pa.BaseExtensionType)):
        return False
    return contents.has_null_in_arrayxd(column) or contents.has_null_int_field(column)


def _schema(index: TableIndex, names: Names) -> pa.Schema:
    if names == index.names:
        return index.schema
    return pa.schema(map(index.schema.field, names), index.schema.metadata)  # type: ignore[arg-type]


def _batch(index: TableIndex, names: Names, chunk: int) -> pa.RecordBatch:
    return index.batches[chunk] if names == index.names else index.batches[chunk].select(list(names))


def sliced(index: TableIndex, names: Names, rows: Array) -> pa.Table:
    chunks, places = (each.tolist() for each in index.places(rows))
    batches = {chunk: _batch(index, names, chunk) for chunk in set(chunks)}
    slices = [batches[chunk].slice(place, 1) for chunk, place in zip(chunks, places)]
    return pa.Table.from_batches(slices, _schema(index, names))


def _slab(index: TableIndex, names: Names, rows: Array, selection_size: int) -> pa.Table:
    min_rows = min(_min_rows_for_take(index.types[name]) for name in names)
    if (table := _taken_if_dense(index, names, rows, min_rows)) is not None:
        return table
    parts = (rows[start : start + SLAB_ROWS] for start in range(0, len(rows), SLAB_ROWS))
    return pa.concat_tables([_copied(index, names, part, selection_size) for part in parts])


def _min_rows_for_take(type: pa.DataType) -> float:
    """Return how many rows the average chunk must supply for Arrow's `take` to be quickest on this type."""
    if not arrow_copiers(type):
        return _TAKE_BEATS_SLICES
    if not layout.has_part(type, pa.types.is_struct):
        return math.inf
    return _TAKE_BEATS_NESTED_COPIERS if layout.has_part(type, layout.is_list) else _TAKE_BEATS_FLAT_COPIERS


def _taken_if_dense(index: TableIndex, names: Names, rows: Array, min_rows: float) -> pa.Table | None:
    """Copy the rows with Arrow's `take`. Return None if they lie too far apart, or if it fails on their types."""
    if len(rows) < min_rows or any(arrow_bugs.has_take_bug(index.types[name]) for name in names):
        return None
    chunks, places = index.places(rows)
    span = int(chunks.max() - chunks.min()) + 1
    if len(rows) >= min_rows * span:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowCapacityError):  # views, or over 2 GB
            return _taken(index, names, chunks, places)
    return None


def _taken(index: TableIndex, names: Names, chunks: Array, places: Array) -> pa.Table:
    """Copy the rows with Arrow's `take` on each chunk. On a chunked column it would first join all chunks."""
    first = int(chunks.min())
    numbers = (chunks - first).astype(np.min_scalar_type(chunks.max() - first))  # which NumPy sorts by radix
    order = numbers.argsort(kind="stable")
    positions: pa.Array = pa.array(places[order])
    parts = []
    start = 0
    for number, count in enumerate(np.bincount(numbers).tolist(), first):
        if count:
            parts.append(_batch(index, names, number).take(positions.slice(start, count)))
        start += count
    table = pa.Table.from_batches(parts, _schema(index, names)).combine_chunks()
    parts.clear()  # so that two copies at most are held
    if (numbers[1:] >= numbers[:-1]).all():
        return table
    in_order = np.empty_like(order)
    in_order[order] = np.arange(len(order))
    return table.take(in_order)


def _copied(index: TableIndex, names: Names, rows: Array, selection_size: int) -> pa.Table:
    columns: dict[str, layout.ArrowColumn] = {}
    for name, values in index.take(names, rows, selection_size).items():
        columns[name] = _as_arrow(values, index.types[name]) if isinstance(values, np.ndarray) else values
    if others := tuple(name for name in names if name not in columns):
        columns.update(zip(others, _without_copiers(index, others, rows).columns))
    return pa.Table.from_arrays([columns[name] for name in names], schema=_schema(index, names))


def _without_copiers(index: TableIndex, names: Names, rows: Array) -> pa.Table:
    """Return the columns that their copiers refused, as a wide struct's copier refuses a few rows."""
    if any(layout.has_part(index.types[name], pa.types.is_struct) for name in names):
        if (table := _taken_if_dense(index, names, rows, _TAKE_BEATS_SLICES)) is not None:
            return table
    return sliced(index, names, rows)


def _as_arrow(values: Array, type: pa.DataType) -> pa.Array:
    if isinstance(type, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(type, _as_arrow(values, type.storage_type))
    if values.ndim == 1:
        return pa.Array.from_buffers(type, len(values), [None, layout.as_buffer(np.ascontiguousarray(values))])
    count, size = values.shape[:2]
    items = _as_arrow(values.reshape(count * size, *values.shape[2:]), layout.item_type(type))
    buffers: list[pa.Buffer | None] = [None]
    if layout.list_size(type) is None:
        buffers.append(layout.as_buffer(np.arange(0, len(items) + 1, size, dtype=layout.offset_dtype(type))))
    return pa.Array.from_buffers(type, count, buffers, children=[items])
