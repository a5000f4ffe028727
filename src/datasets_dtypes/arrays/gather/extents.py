"""Find the memory ranges that chosen rows occupy. This reads their offsets, but none of their values."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .. import layout
from ..casts import Array, DType


class Ranges(NamedTuple):
    addresses: Array
    sizes: Array


def fixed_bytes(type: pa.DataType) -> float | None:
    """Return the size of one row, if the type has a fixed size."""
    type = getattr(type, "storage_type", type)
    if pa.types.is_null(type):
        return 0
    if (bits := _bit_width(type)) is not None:
        return bits / 8
    count = 1 if isinstance(type, pa.StructType) else layout.list_size(type)
    sizes = [fixed_bytes(type.field(number).type) for number in range(type.num_fields)]
    if count is None or None in sizes:
        return None
    return count * sum(filter(None, sizes))


def _bit_width(type: pa.DataType) -> int | None:
    is_fixed = pa.types.is_primitive(type) or isinstance(type, pa.FixedSizeBinaryType)  # decimals too
    return type.bit_width if is_fixed and not pa.types.is_null(type) else None


def _read(addresses: Array, dtype: DType) -> Array:
    """Return the numbers at these addresses, through one view that spans them all.

    The table keeps their buffers alive.
    """
    lowest = int(addresses.min())
    count = int(addresses.max()) - lowest + 1
    span = layout.view_of(pa.foreign_buffer(lowest, count + dtype.itemsize - 1), np.dtype("uint8"))
    values: Array = np.ndarray(count, dtype, span, strides=1)[addresses - lowest]
    return values.astype(np.int64)


class _Level:
    """One level of a column's type, with the offset and the buffer addresses of each chunk."""

    def __init__(self, type: pa.DataType, chunks: int) -> None:
        self.type = getattr(type, "storage_type", type)
        self.bits = _bit_width(self.type)
        self.has_offsets = isinstance(self.type, (pa.ListType, pa.LargeListType)) or self.type in layout.STRINGS
        self.is_struct = isinstance(self.type, pa.StructType)
        self.list_size = layout.list_size(self.type)
        self.offset = np.zeros(chunks, np.int64)
        self.addresses = np.zeros((3, chunks), np.int64)
        has_children = self.is_struct or layout.is_list(self.type)
        fields = range(self.type.num_fields if has_children else 0)
        self.children = [_Level(self.type.field(number).type, chunks) for number in fields]
        is_leaf = self.bits is not None or self.has_offsets or pa.types.is_null(self.type)
        self.is_supported: bool = all(child.is_supported for child in self.children) if has_children else is_leaf

    def index_chunk(self, chunk: int, array: pa.Array) -> None:
        array = getattr(array, "storage", array)
        self.offset[chunk] = array.offset
        for number, buffer in enumerate(array.buffers()[: self.type.num_buffers]):
            if buffer is not None:
                self.addresses[number, chunk] = buffer.address
        for number, child in enumerate(self.children):
            values = layout.as_struct(array).field(number) if self.is_struct else layout.as_lists(array).values
            child.index_chunk(chunk, values)

    def ranges(self, chunks: Array, starts: Array, stops: Array) -> Iterator[Ranges]:
        # Offsets are yielded before they are read, so that the caller can have them fetched.
        if not (is_filled := stops > starts).all():
            chunks, starts, stops = (each[is_filled] for each in (chunks, starts, stops))
        if not len(chunks):
            return
        offset = self.offset.take(chunks)
        first = offset + starts
        last = offset + stops
        if self.addresses[0].any():
            bitmaps = self.addresses[0].take(chunks)
            yield Ranges(*(each[bitmaps > 0] for each in _fixed_width_ranges(bitmaps, first, last, 1)))
        if self.bits is not None:
            yield _fixed_width_ranges(self.addresses[1].take(chunks), first, last, self.bits)
        elif self.list_size is not None:
            yield from self.children[0].ranges(chunks, first * self.list_size, last * self.list_size)
        elif self.has_offsets:
            yield from self._variable_width_ranges(chunks, first, last, layout.offset_dtype(self.type))
        else:
            for child in self.children:
                yield from child.ranges(chunks, starts, stops)

    def _variable_width_ranges(self, chunks: Array, first: Array, last: Array, dtype: DType) -> Iterator[Ranges]:
        offsets = self.addresses[1].take(chunks)
        lowest = offsets + first * dtype.itemsize
        highest = offsets + last * dtype.itemsize
        yield Ranges(lowest, highest - lowest + dtype.itemsize)
        starts = _read(lowest, dtype)
        stops = _read(highest, dtype)
        if self.children:
            yield from self.children[0].ranges(chunks, starts, stops)
        else:
            yield Ranges(self.addresses[2].take(chunks) + starts, stops - starts)


def _fixed_width_ranges(addresses: Array, first: Array, last: Array, bits: int) -> Ranges:
    first_byte = first * bits >> 3
    return Ranges(addresses + first_byte, (last * bits + 7 >> 3) - first_byte)


class Extents:
    """Finds the memory ranges of rows in one column. A chunk is indexed on first use."""

    def __init__(self, batches: Sequence[pa.RecordBatch], name: str, type: pa.DataType) -> None:
        self.batches = batches
        self.name = name
        self.top = _Level(type, len(batches))
        self.is_indexed = np.zeros(len(batches), bool)

    def ranges(self, chunks: Array, places: Array) -> Iterator[Ranges]:
        """Yield the memory ranges of the rows at these places in these chunks, or none for an unsupported type."""
        if not self.top.is_supported:
            return
        for chunk in np.unique(chunks[~self.is_indexed.take(chunks)]).tolist():
            self.top.index_chunk(chunk, self.batches[chunk].column(self.name))
            self.is_indexed[chunk] = True
        yield from self.top.ranges(chunks, places, places + 1)

    def total_bytes(self, chunks: Array, places: Array) -> float:
        if not self.top.is_supported:
            return np.inf
        return sum(int(each.sizes.sum()) for each in self.ranges(chunks, places))
