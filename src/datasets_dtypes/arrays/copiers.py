"""Copy scattered rows straight out of Arrow's buffers, with no Arrow slice for each row.

The chunks of a memory-mapped table are slices of one buffer, the mapped file. So once we know where a block of rows
starts in that buffer, each row is a run of bytes at a position that we can compute.
"""

import math

import numpy as np
import pyarrow as pa

from .. import formatting
from . import layout
from .casts import Array, DType


_MAX_ROW_BYTES = 1 << 20  # beside such a copy, an Arrow slice costs nothing


class _Places:
    """For each block: the buffer that it lies in, and where row 0 of each column would lie in that buffer."""

    def __init__(self, dtype: DType, blocks: int, columns: int = 1) -> None:
        self.dtype = dtype
        self.address = np.zeros(blocks, dtype=np.int64)
        self.origin = np.zeros((blocks, columns), dtype=np.int64)
        self.windows: dict[int, Array] = {}  # by address; item `i` is the row that starts at value `i`

    def learn(self, block: int, column: int, data: pa.Buffer, origin: int, width: int = 1) -> bool:
        whole = data
        while (parent := whole.parent) is not None:
            whole = parent
        address, size = whole.address, self.dtype.itemsize
        first, misalignment = divmod(data.address - address, size)
        if misalignment or width * size > _MAX_ROW_BYTES or self.address.item(block) not in (0, address):
            return False
        count = whole.size // size - width + 1
        if address not in self.windows or len(self.windows[address]) < count:
            # NumPy indexes opaque items about twice as fast as the rows of a 2-D array.
            row = self.dtype if width == 1 else np.dtype(f"V{width * size}")
            self.windows[address] = np.ndarray(count, row, np.frombuffer(whole, np.uint8), strides=size)
        self.address[block], self.origin[block, column] = address, first + origin
        return True

    def take(self, blocks: Array, offsets: Array) -> Array:
        """The values of each row side by side: one for each column, or `width` of the only column."""
        positions = self.origin.take(blocks, axis=0)
        positions += offsets[:, None]
        first = self.windows[self.address.item(blocks[0])]
        if len(self.windows) == 1:
            return first[positions].view(self.dtype)
        # Several files, or chunks that lie apart in memory: one index operation for each.
        addresses = self.address.take(blocks)
        order = addresses.argsort()
        addresses, positions = addresses[order], positions.take(order, axis=0)
        bounds = [0, *((addresses[1:] != addresses[:-1]).nonzero()[0] + 1).tolist(), len(order)]
        result = np.empty(positions.shape, first.dtype)
        for start, stop in zip(bounds, bounds[1:]):
            result[order[start:stop]] = self.windows[addresses.item(start)][positions[start:stop]]
        return result.view(self.dtype)


class Copier:
    """Columns that are gathered together."""

    min_rows = 1

    def __init__(self, names: list[str], blocks: int) -> None:
        self.names = names
        self.known = np.zeros(blocks, dtype=bool)
        self.was_asked = False

    def learn(self, block: int, start: int, column: int, array: pa.Array) -> bool:
        """Note where a block that begins at row `start` lies. False if it is not laid out as this copier needs."""
        raise NotImplementedError

    def take(self, blocks: Array, rows: Array) -> list[Array | pa.Array]:
        raise NotImplementedError


class FixedRows(Copier):
    """Numbers without nulls, in rows of one shape: flat columns that share their buffers, or one list column."""

    def __init__(self, names: list[str], blocks: int, dtype: DType, dims: tuple[int | None, ...]) -> None:
        super().__init__(names, blocks)
        self.dims, self.values = dims, _Places(dtype, blocks, len(names))
        self.shapes: list[tuple[int, ...]] = []  # the first counts; a list, since appending is atomic

    def learn(self, block: int, start: int, column: int, array: pa.Array) -> bool:
        rectangle = formatting.rectangle(array, list(self.dims)) if self.dims else ((), array)
        if rectangle is None or rectangle[1].null_count or 0 in rectangle[0] or rectangle[1].type.num_fields:
            return False
        shape, values = rectangle
        if not self.shapes:
            self.shapes.append(shape)
        width = math.prod(shape)
        origin = values.offset - start * width
        return shape == self.shapes[0] and self.values.learn(block, column, values.buffers()[1], origin, width)

    def take(self, blocks: Array, rows: Array) -> list[Array]:
        if shape := self.shapes[0]:
            return [self.values.take(blocks, rows * math.prod(shape)).reshape(len(rows), *shape)]
        return list(np.ascontiguousarray(self.values.take(blocks, rows).T))

    def take_row(self, block: int, row: int) -> list[Array]:
        shape, window = self.shapes[0], self.values.windows[self.values.address.item(block)]
        offset, dtype = row * math.prod(shape), self.values.dtype
        places = (origin + offset for origin in self.values.origin[block].tolist())
        return [window[at : at + 1].copy().view(dtype).reshape(shape) for at in places]


class VariableRows(Copier):
    """One column without nulls whose rows differ in length: strings, bytes, or lists of numbers."""

    min_rows = 24  # fewer are quicker to slice

    def __init__(self, names: list[str], blocks: int, type: pa.DataType) -> None:
        super().__init__(names, blocks)
        self.type, self.is_list = type, layout.is_list(type)
        self.item_bytes = type.value_type.byte_width if self.is_list else 1
        is_large = isinstance(type, pa.LargeListType) or type in (pa.large_string(), pa.large_binary())
        self.offsets = _Places(np.dtype("int64" if is_large else "int32"), blocks)
        self.bytes = _Places(np.dtype("uint8"), blocks)

    @staticmethod
    def suits(type: pa.DataType) -> bool:
        if layout.is_list(type) and layout.list_size(type) is None:
            return bool(pa.types.is_integer(type.value_type) or pa.types.is_floating(type.value_type))
        return type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())

    def learn(self, block: int, start: int, column: int, array: pa.Array) -> bool:
        buffers = array.buffers()
        if array.null_count or buffers[-1] is None or (self.is_list and array.flatten().null_count):
            return False
        first_byte = array.values.offset * self.item_bytes if self.is_list else 0
        has_offsets = self.offsets.learn(block, column, buffers[1], array.offset - start, width=2)
        return has_offsets and self.bytes.learn(block, column, buffers[-1], first_byte)

    def take(self, blocks: Array, rows: Array) -> list[pa.Array]:
        """The rows as one Arrow array, or nothing if its offsets would overflow."""
        spans = self.offsets.take(blocks, rows).astype(np.int64)
        offsets = layout.offsets_of(spans[:, 1] - spans[:, 0])
        if offsets[-1] > np.iinfo(self.offsets.dtype).max:
            return []
        starts, stops = (spans * self.item_bytes + self.bytes.origin.take(blocks, axis=0)).T.tolist()
        addresses = self.bytes.address.take(blocks).tolist()
        views = {address: self.bytes.windows[address].data for address in set(addresses)}
        data = b"".join([views[address][start:stop] for address, start, stop in zip(addresses, starts, stops)])
        buffers = [None, pa.py_buffer(offsets.astype(self.offsets.dtype)), pa.py_buffer(data)]
        if not self.is_list:
            return [pa.Array.from_buffers(self.type, len(rows), buffers)]
        values = pa.Array.from_buffers(self.type.value_type, int(offsets[-1]), [None, buffers[2]])
        return [pa.Array.from_buffers(self.type, len(rows), buffers[:2], children=[values])]
