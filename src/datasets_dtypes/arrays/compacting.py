"""Scattered rows of a table, as a table of a few chunks. The cost follows the rows, and not the size of the table."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa

from . import layout
from .casts import Array
from .gather import SLAB_ROWS, TableIndex


Slice = Callable[[Array], pa.Table]  # the same rows, each a chunk of its own that shares the table's memory

_MIN_ROWS = 24  # fewer are quicker to slice
_SMALL_ROW_BYTES = 1 << 10  # a slice of one row takes as much memory
_MAX_ROW_BYTES = 16 << 10  # beside such a copy, a slice costs nothing
_MAX_BYTES = 256 << 20  # of rows that are not small, since a caller such as `sort` may never read them
_SLAB_BYTES = 64 << 20
_ROWS_FOR_A_TAKE = 32  # from one chunk, on average
_ROWS_FOR_LEARNING = 16  # that all requests will want from one block


def table_of(index: TableIndex, rows: Array, rows_in_all: int, sliced: Slice) -> pa.Table:
    """`rows_in_all` is the size of the selection that this request is a part of."""
    if len(rows) < _MIN_ROWS or not index.names or not _is_worth_a_copy(len(rows), index.row_bytes):
        return sliced(rows)
    step = int(_SLAB_BYTES / max(index.row_bytes, 8))
    slabs = [_slab(index, rows[start : start + step], rows_in_all, sliced) for start in range(0, len(rows), step)]
    table = pa.concat_tables(slabs)
    if any(layout.holds_arrayxd(type) for type in index.schema.types):
        if any(map(layout.has_null_in_arrayxd, table.columns)):
            return sliced(rows)
    return table


def _is_worth_a_copy(count: int, row_bytes: float) -> bool:
    return row_bytes <= _SMALL_ROW_BYTES or (row_bytes <= _MAX_ROW_BYTES and count * row_bytes <= _MAX_BYTES)


def _slab(index: TableIndex, rows: Array, rows_in_all: int, sliced: Slice) -> pa.Table:
    chunks = index.chunks.of(rows)
    span = int(chunks.max() - chunks.min()) + 1
    if len(rows) >= _ROWS_FOR_A_TAKE * span and not any(map(layout.misleads_take, index.schema.types)):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowCapacityError):  # views, or over 2 GB
            return _taken(index, rows, chunks)
    if rows_in_all < _ROWS_FOR_LEARNING * len(index.ends):
        return sliced(rows)
    parts = [_copied(index, rows[start : start + SLAB_ROWS], sliced) for start in range(0, len(rows), SLAB_ROWS)]
    return pa.concat_tables(parts)


def _taken(index: TableIndex, rows: Array, chunks: Array) -> pa.Table:
    """By Arrow's `take` on each chunk. On several at once, it would first join them whole."""
    first = int(chunks.min())
    numbers = (chunks - first).astype(np.min_scalar_type(chunks.max() - first))  # which NumPy sorts by radix
    order = numbers.argsort(kind="stable")
    positions = pa.array((rows - index.batch_starts[chunks])[order])
    parts = []
    start = 0
    for number, count in enumerate(np.bincount(numbers).tolist(), first):
        if count:
            parts.append(index.batches[number].take(positions.slice(start, count)))
        start += count
    table = pa.Table.from_batches(parts, index.schema).combine_chunks()
    if (numbers[1:] >= numbers[:-1]).all():
        return table
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return table.take(places)


def _copied(index: TableIndex, rows: Array, sliced: Slice) -> pa.Table:
    taken = index.take(index.names, rows)
    if not taken:
        return sliced(rows)
    slices = sliced(rows).columns if len(taken) < len(index.names) else []
    columns: list[layout.ArrowColumn] = []
    for position, (name, type) in enumerate(zip(index.names, index.schema.types)):
        values = taken.get(name)
        if values is None:
            columns.append(slices[position])
        else:
            columns.append(_as_arrow(values, type) if isinstance(values, np.ndarray) else values)
    return pa.Table.from_arrays(columns, schema=index.schema)


def _as_arrow(values: Array, type: pa.DataType) -> pa.Array:
    if isinstance(type, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(type, _as_arrow(values, type.storage_type))
    if values.ndim == 1:
        return pa.Array.from_buffers(type, len(values), [None, layout.as_buffer(np.ascontiguousarray(values))])
    count, size = values.shape[:2]
    items = _as_arrow(values.reshape(count * size, *values.shape[2:]), layout.item_type(type))
    buffers: list[pa.Buffer | None] = [None]
    if layout.list_size(type) is None:
        dtype = np.int64 if isinstance(type, pa.LargeListType) else np.int32
        buffers.append(layout.as_buffer(np.arange(0, len(items) + 1, size, dtype=dtype)))
    return pa.Array.from_buffers(type, count, buffers, children=[items])
