"""Copy scattered rows straight out of Arrow's buffers, with no Arrow slice for each row.

The chunks of a memory-mapped table are slices of one buffer, the mapped file. So once we know where a block of rows
starts in that buffer, each row is a run of bytes at a position that we can compute. A block is a chunk, or a part
of a large one. To index a block is to record that position.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from .. import layout
from ..casts import Array, DType
from .runs import Runs


_Values = tuple[list[pa.Buffer], list[pa.Array]]  # the buffers after the validity bitmap, and the children
BLOCK_ROWS = 4096  # larger chunks are split, so that a small request never indexes many rows
MIN_ROWS_TO_COPY = 24  # for text and lists. Fewer rows are quicker to slice one by one
_MAX_ROW_BYTES = 1 << 20  # larger rows are sliced, which costs nothing beside copying them
_MAX_INNER_LISTS = 32  # a row with more inner lists is quicker to slice
_BIT = np.array([1 << place for place in range(8)], dtype=np.uint8)
_ALL_VALID = pa.py_buffer(b"\xff")


class _Positions:
    """Records each block's buffer, and the position that row 0 of each column would have in that buffer."""

    def __init__(self, dtype: DType, blocks: int, columns: int = 1) -> None:
        self.dtype = dtype
        self.address = np.zeros(blocks, dtype=np.int64)
        self.origin = np.zeros((blocks, columns), dtype=np.int64)
        self.windows: dict[int, Array] = {}  # by address. Item `i` of a window is the row that starts at value `i`

    def index_block(self, block: int, data: pa.Buffer | None, origin: int, width: int = 1, column: int = 0) -> bool:
        if data is None:
            return False
        whole = layout.whole_of(data)
        address = whole.address
        size = self.dtype.itemsize
        first, misalignment = divmod(data.address - address, size)
        if misalignment or width * size > _MAX_ROW_BYTES or self.address.item(block) not in (0, address):
            return False
        count = whole.size // size - width + 1
        if address not in self.windows or len(self.windows[address]) < count:
            # NumPy indexes opaque items about twice as fast as the rows of a 2-D array.
            row = self.dtype if width == 1 else np.dtype(f"V{width * size}")
            self.windows[address] = np.ndarray(count, row, layout.view_of(whole, np.dtype("uint8")), strides=size)
        self.address[block] = address
        self.origin[block, column] = first + origin
        return True

    def take(self, blocks: Array, offsets: Array) -> Array:
        """Return the values of each row side by side: one for each column, or `width` of the only column."""
        positions = self.origin.take(blocks, axis=0)
        positions += offsets[:, None]
        first = self.windows[self.address.item(blocks[0])]
        if len(self.windows) == 1:
            return first[positions].view(self.dtype)
        # Several files, or chunks that lie apart in memory: one index operation for each.
        addresses = self.address.take(blocks)
        order = addresses.argsort()
        addresses = addresses[order]
        positions = positions.take(order, axis=0)
        bounds = [0, *((addresses[1:] != addresses[:-1]).nonzero()[0] + 1).tolist(), len(order)]
        result = np.empty(positions.shape, first.dtype)
        for start, stop in zip(bounds, bounds[1:]):
            result[order[start:stop]] = self.windows[addresses.item(start)][positions[start:stop]]
        return result.view(self.dtype)


class _Bits:
    """Records the position of each block's bitmap."""

    def __init__(self, blocks: int) -> None:
        self.bytes = _Positions(np.dtype("uint8"), blocks)
        self.origin = np.zeros(blocks, dtype=np.int64)
        self.has_bitmap = np.zeros(blocks, dtype=bool)

    def index_block(self, block: int, bitmap: pa.Buffer | None, origin: int) -> bool:
        # With no bitmap, each bit is set.
        self.origin[block] = origin
        self.has_bitmap[block] = bitmap is not None
        return self.bytes.index_block(block, _ALL_VALID if bitmap is None else bitmap, 0)

    def take(self, blocks: Array, rows: Array) -> Array:
        positions = (self.origin.take(blocks) + rows) * self.has_bitmap.take(blocks)
        bits = self.bytes.take(blocks, positions >> 3)[:, 0] & _BIT.take(positions & 7)
        return np.packbits(bits, bitorder="little")


class Copier:
    """Copies rows out of one or more columns that have the same layout."""

    min_rows = 1
    levels = 1  # the depth of the column's type. Each level must be indexed

    def __init__(self, names: list[str], blocks: int) -> None:
        self.names = names
        self.is_indexed = np.zeros(blocks, dtype=bool)
        self.sliced_rows = 0  # the rows that were sliced because their blocks were not indexed yet

    def index_block(self, block: int, start: int, column: int, array: pa.Array) -> bool:
        """Record the position of a block that begins at row `start`. Return False if its layout does not suit."""
        raise NotImplementedError

    def take(self, blocks: Array, rows: Array) -> Sequence[Array | pa.Array]:
        raise NotImplementedError


class FixedRows(Copier):
    """Copies numbers without nulls in rows of one shape: several flat columns, or one list column."""

    def __init__(self, names: list[str], blocks: int, dtype: DType, dims: tuple[int | None, ...]) -> None:
        super().__init__(names, blocks)
        self.dims = dims
        self.levels = len(dims) + 1
        self.values = _Positions(dtype, blocks, len(names))
        self.shapes: list[tuple[int, ...]] = []  # only the first is used. Threads can safely race to append it

    def index_block(self, block: int, start: int, column: int, array: pa.Array) -> bool:
        rectangle = layout.rectangle(array, self.dims) if self.dims else ((), array)
        if rectangle is None or rectangle[1].null_count or 0 in rectangle[0] or rectangle[1].type.num_fields:
            return False
        shape, values = rectangle
        if not self.shapes:
            self.shapes.append(shape)
        width = math.prod(shape)
        origin = values.offset - start * width
        return shape == self.shapes[0] and self.values.index_block(block, values.buffers()[1], origin, width, column)

    def take(self, blocks: Array, rows: Array) -> list[Array]:
        if shape := self.shapes[0]:
            return [self.values.take(blocks, rows * math.prod(shape)).reshape(len(rows), *shape)]
        return list(np.ascontiguousarray(self.values.take(blocks, rows).T))

    def take_row(self, block: int, row: int) -> list[Array]:
        shape = self.shapes[0]
        window = self.values.windows[self.values.address.item(block)]
        offset = row * math.prod(shape)
        dtype = self.values.dtype
        places = (origin + offset for origin in self.values.origin[block].tolist())
        return [window[at : at + 1].copy().view(dtype).reshape(shape) for at in places]


class ArrowRows(Copier):
    """Copies the rows of one column, which may hold nulls, into an Arrow array."""

    min_rows = 6  # fewer are quicker to slice

    def __init__(self, names: list[str], blocks: int, type: pa.DataType) -> None:
        super().__init__(names, blocks)
        self.type = type
        self.validity = _Bits(blocks)
        self.has_nulls = False

    def index_block(self, block: int, start: int, column: int, array: pa.Array) -> bool:
        if not len(array):
            return True
        self.has_nulls = self.has_nulls or array.null_count > 0
        bitmap = array.buffers()[0] if array.null_count else None
        has_validity = self.validity.index_block(block, bitmap, array.offset - start)
        return has_validity and self._index_values(block, start, array)

    def take(self, blocks: Array, rows: Array) -> list[pa.Array]:
        """Return the rows, or an empty list if slicing is quicker or the offsets would overflow."""
        if not len(rows):  # the items of empty lists
            return [layout.nulls(0, self.type)]
        if (values := self._take_values(blocks, rows)) is None:
            return []
        buffers = [layout.as_buffer(self.validity.take(blocks, rows)) if self.has_nulls else None, *values[0]]
        return [pa.Array.from_buffers(self.type, len(rows), buffers, children=values[1] or None)]

    def _index_values(self, block: int, start: int, array: pa.Array) -> bool:
        raise NotImplementedError

    def _take_values(self, blocks: Array, rows: Array) -> _Values | None:
        raise NotImplementedError


class _FixedWidth(ArrowRows):
    """Copies bools, numbers, dates and times."""

    def __init__(self, names: list[str], blocks: int, type: pa.DataType) -> None:
        super().__init__(names, blocks, type)
        self.values = _Bits(blocks) if type == pa.bool_() else _Positions(np.dtype(f"u{type.byte_width}"), blocks)

    def _index_values(self, block: int, start: int, array: pa.Array) -> bool:
        return self.values.index_block(block, array.buffers()[1], array.offset - start)

    def _take_values(self, blocks: Array, rows: Array) -> _Values:
        return [layout.as_buffer(self.values.take(blocks, rows))], []


class VariableWidth(ArrowRows):
    """Copies strings, bytes, or lists of numbers."""

    min_rows = MIN_ROWS_TO_COPY

    def __init__(self, names: list[str], blocks: int, type: pa.DataType) -> None:
        super().__init__(names, blocks, type)
        self.is_list = layout.is_list(type)
        self.item_bytes = layout.item_type(type).byte_width if self.is_list else 1
        self.offsets = _Positions(layout.offset_dtype(type), blocks)
        self.bytes = _Positions(np.dtype("uint8"), blocks)

    def _index_values(self, block: int, start: int, array: pa.Array) -> bool:
        buffers = array.buffers()
        if buffers[-1] is None or (self.is_list and layout.as_lists(array).values.null_count):
            return False
        first_byte = layout.as_lists(array).values.offset * self.item_bytes if self.is_list else 0
        has_offsets = self.offsets.index_block(block, buffers[1], array.offset - start, width=2)
        return has_offsets and self.bytes.index_block(block, buffers[-1], first_byte)

    def runs(self, blocks: Array, rows: Array) -> Runs:
        spans = self.offsets.take(blocks, rows).astype(np.int64)
        starts, stops = (spans * self.item_bytes + self.bytes.origin.take(blocks, axis=0)).T
        return Runs(self.bytes.windows, self.bytes.address.take(blocks), starts, stops)

    def _take_values(self, blocks: Array, rows: Array) -> _Values | None:
        runs = self.runs(blocks, rows)
        offsets = layout.offsets_of((runs.stops - runs.starts) // self.item_bytes)
        if offsets[-1] > np.iinfo(self.offsets.dtype).max:
            return None
        ends = layout.as_buffer(offsets.astype(self.offsets.dtype))
        values = runs.joined()
        if not self.is_list:
            return [ends, values], []
        return [ends], [pa.Array.from_buffers(layout.item_type(self.type), int(offsets[-1]), [None, values])]


class _Structs(ArrowRows):
    def __init__(self, names: list[str], blocks: int, type: pa.StructType) -> None:
        super().__init__(names, blocks, type)
        self.fields = [_copier(names, blocks, field.type) for field in type]
        self.min_rows = sum(field.min_rows for field in self.fields)

    def _index_values(self, block: int, start: int, array: pa.Array) -> bool:
        struct = layout.as_struct(array)
        return all(field.index_block(block, start, 0, struct.field(at)) for at, field in enumerate(self.fields))

    def _take_values(self, blocks: Array, rows: Array) -> _Values | None:
        children = [array for field in self.fields for array in field.take(blocks, rows)]
        return ([], children) if len(children) == len(self.fields) else None


class _Lists(ArrowRows):
    """Copies lists of any type. A second copier takes the items, as if each were a row."""

    def __init__(self, names: list[str], blocks: int, type: pa.DataType) -> None:
        super().__init__(names, blocks, type)
        self.size = layout.list_size(type)
        self.items = _copier(names, blocks, layout.item_type(type))
        self.levels = self.items.levels + 1
        self.holds_lists = layout.is_list(layout.item_type(type))
        self.min_rows = self.items.min_rows + VariableWidth.min_rows
        self.offsets = _Positions(layout.offset_dtype(type), blocks)
        self.first_row = np.zeros(blocks, dtype=np.int64)

    def _index_values(self, block: int, start: int, array: pa.Array) -> bool:
        origin = array.offset - start
        self.first_row[block] = origin
        if self.size is None and not self.offsets.index_block(block, array.buffers()[1], origin, width=2):
            return False
        return self.items.index_block(block, 0, 0, layout.as_lists(array).values)

    def _take_values(self, blocks: Array, rows: Array) -> _Values | None:
        if self.size is None:
            starts, stops = self.offsets.take(blocks, rows).astype(np.int64).T
        else:
            starts = (self.first_row.take(blocks) + rows) * self.size
            stops = starts + self.size
        lengths = stops - starts
        offsets = layout.offsets_of(lengths)
        has_many_lists = self.holds_lists and offsets[-1] > _MAX_INNER_LISTS * len(rows)
        if has_many_lists or offsets[-1] > np.iinfo(self.offsets.dtype).max:
            return None
        items = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        children = self.items.take(np.repeat(blocks, lengths), items)
        buffers = [layout.as_buffer(offsets.astype(self.offsets.dtype))] if self.size is None else []
        return (buffers, children) if children else None


class _Extension(ArrowRows):
    """Copies Json and Array2D to Array5D, through their storage."""

    type: pa.BaseExtensionType

    def __init__(self, names: list[str], blocks: int, type: pa.BaseExtensionType) -> None:
        super().__init__(names, blocks, type)
        self.storage = _copier(names, blocks, type.storage_type)
        self.min_rows = self.storage.min_rows

    def index_block(self, block: int, start: int, column: int, array: pa.Array) -> bool:
        assert isinstance(array, pa.ExtensionArray)
        return self.storage.index_block(block, start, column, array.storage)

    def take(self, blocks: Array, rows: Array) -> list[pa.Array]:
        return [pa.ExtensionArray.from_storage(self.type, each) for each in self.storage.take(blocks, rows)]


class _Nulls(ArrowRows):
    def index_block(self, block: int, start: int, column: int, array: pa.Array) -> bool:
        return True

    def take(self, blocks: Array, rows: Array) -> list[pa.Array]:
        return [pa.nulls(len(rows))]


def _copier(names: list[str], blocks: int, type: pa.DataType) -> ArrowRows:
    return arrow_copiers(type)[0](names, blocks, type)


def arrow_copiers(type: pa.DataType) -> list[Callable[..., ArrowRows]]:
    """Return the kinds of copier that make Arrow arrays of this type, fastest first."""
    if isinstance(type, pa.BaseExtensionType):
        return [_Extension] if arrow_copiers(type.storage_type) else []
    if isinstance(type, pa.StructType):
        return [_Structs] if type.num_fields and all(arrow_copiers(field.type) for field in type) else []
    if layout.is_list(type):
        is_number = pa.types.is_integer(type.value_type) or pa.types.is_floating(type.value_type)
        if is_number and layout.list_size(type) is None:
            return [VariableWidth, _Lists]
        return [_Lists] if arrow_copiers(type.value_type) else []
    return _flat_copiers(type)


def _flat_copiers(type: pa.DataType) -> list[Callable[..., ArrowRows]]:
    if type in layout.STRINGS:
        return [VariableWidth]
    if pa.types.is_null(type):
        return [_Nulls]
    is_fixed = layout.number_dtype(type) is not None or (pa.types.is_temporal(type) and type.byte_width <= 8)
    return [_FixedWidth] if is_fixed else []
