"""Copy scattered rows out of a chunked table with one NumPy index operation, and no loop over rows or chunks.

The chunks of a memory-mapped table are slices of one buffer, the mapped file. So once we know where a chunk's values
start in that buffer, each row of a rectangular number column is a run of bytes at a position that we can compute.
A chunk is looked at when a request first needs it, and costs 16 bytes for each column from then on.
"""

import math
import weakref
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from . import layout, plan
from .backends import Backend
from .casts import Array, DType
from .options import Options


_BLOCK_ROWS = 4096  # larger chunks are looked at in parts, so that the cost follows the request
_SLAB_ROWS = 16384  # larger requests are served in parts, so that the positions take little memory
_FEW_BLOCKS = 32
_MAX_SELECTIONS = 32
_PLANNER = plan.Planner(Options(), Backend())

# By the id of the Arrow table, which the copies of a dataset share. Held here, no index enters a pickle or a hash.
_indexes: dict[int, "TableIndex"] = {}


def index_of(table: Any) -> "TableIndex":
    """The index of a `datasets` table. It goes when the table does, and lets go of the table's files."""
    key = id(table.table)
    index = _indexes.get(key)
    if index is None:
        index = _indexes.setdefault(key, TableIndex(table))
        weakref.finalize(table.table, _indexes.pop, key, None)
    return index


class TableIndex:
    """No lock guards it, so it is safe under fork. Threads that race compute the same entries."""

    def __init__(self, table: Any) -> None:
        self.schema, self.batches, self.batch_starts = table.table.schema, table._batches, table._offsets
        self.starts: Array = table._offsets
        if len(self.batches) and np.diff(self.starts).max() > _BLOCK_ROWS:
            self.starts = np.union1d(self.starts, np.arange(0, self.starts[-1], _BLOCK_ROWS))
        self.ends = self.starts[1:]
        self.irregular: set[str] = set()
        self.formatters: dict[Any, Any] = {}
        self._strips: dict[tuple[str, ...], list[_Strip]] = {}

    def take(self, names: tuple[str, ...], rows: Array) -> dict[str, Array]:
        """New arrays of these rows, for columns that are rectangular numbers without nulls. It may leave some out."""
        if len(rows) > _SLAB_ROWS:
            return self._take_in_slabs(names, rows)
        strips = self._strips_for(names)
        blocks = self.ends.searchsorted(rows, "right") if strips else rows
        taken: dict[str, Array] = {}
        for strip in strips:
            known = strip.known.take(blocks)
            unknown = [] if known.all() else np.unique(blocks[~known]).tolist()
            # Learning many chunks costs more than slicing them once, so it waits for a second request.
            is_worth_it, strip.was_asked = strip.was_asked or len(unknown) <= _FEW_BLOCKS, True
            if is_worth_it and self._learn(strip, unknown):
                taken.update(zip(strip.names, strip.take(blocks, rows)))
        return taken

    def take_row(self, names: tuple[str, ...], row: int) -> dict[str, Array]:
        strips = self._strips_for(names)
        block = int(self.ends.searchsorted(row, "right")) if strips else 0
        taken: dict[str, Array] = {}
        for strip in strips:
            if strip.known[block] or self._learn(strip, [block]):
                taken.update(zip(strip.names, strip.take_row(block, row)))
        return taken

    def _take_in_slabs(self, names: tuple[str, ...], rows: Array) -> dict[str, Array]:
        shapes = self.take(names, rows[:1])
        taken = {name: np.empty((len(rows), *first.shape[1:]), first.dtype) for name, first in shapes.items()}
        row_bytes = sum(first.nbytes for first in shapes.values())
        step = max(1, min(_SLAB_ROWS, (1 << 20) // max(1, row_bytes)))
        for start in range(0, len(rows) if taken else 0, step):
            slab = self.take(names, rows[start : start + step])
            taken = {name: values for name, values in taken.items() if name in slab}
            for name, values in taken.items():
                values[start : start + step] = slab[name]
        return taken

    def _strips_for(self, names: tuple[str, ...]) -> list["_Strip"]:
        strips = self._strips.get(names)
        if strips is None:
            groups: dict[tuple[DType, tuple[int | None, ...], str], list[str]] = defaultdict(list)
            for name in names:
                node = _PLANNER.plan(name, self.schema.field(name).type)
                leaf, dims = plan.innermost(node), getattr(node, "dims", ())
                if isinstance(leaf, plan.Leaf) and leaf.stored.kind in "iuf" and leaf.kind == "number":
                    if name not in self.irregular:
                        groups[leaf.stored, dims, name if dims else ""].append(name)
            strips = [_Strip(group, dtype, dims, len(self.ends)) for (dtype, dims, _), group in groups.items()]
            if len(self._strips) >= _MAX_SELECTIONS:
                self._strips.clear()
            self._strips[names] = strips
        return strips

    def _learn(self, strip: "_Strip", blocks: Sequence[int]) -> bool:
        for block in blocks:
            start, stop = int(self.starts[block]), int(self.ends[block])
            number = int(self.batch_starts.searchsorted(start, "right")) - 1
            batch = self.batches[number]
            if stop - start != len(batch):
                batch = batch.slice(start - int(self.batch_starts[number]), stop - start)
            columns = enumerate(strip.names)
            if irregular := [name for at, name in columns if not strip.learn(at, block, start, batch.column(name))]:
                self.irregular.update(irregular)
                self._strips.clear()  # to be grouped again without them
                return False
            strip.known[block] = True
        return True


class _Strip:
    """Columns that are gathered together: all the flat ones of one dtype, or one list column."""

    def __init__(self, names: list[str], dtype: DType, dims: tuple[int | None, ...], blocks: int) -> None:
        self.names, self.dtype, self.dims = names, dtype, dims
        self.was_asked = False
        self.known = np.zeros(blocks, dtype=bool)
        # For each column and block: its buffer's address, and where row 0 of the table would lie in that buffer.
        self.buffer = np.zeros((len(names), blocks), dtype=np.int64)
        self.origin = np.zeros((len(names), blocks), dtype=np.int64)
        self.windows: dict[int, Array] = {}
        self.shapes: list[tuple[int, ...]] = []

    def learn(self, position: int, block: int, start: int, array: pa.Array) -> bool:
        rectangle = layout.rectangle(array, self.dims) if self.dims else ((), array)
        if rectangle is None or rectangle[1].null_count or 0 in rectangle[0] or rectangle[1].type.num_fields:
            return False
        shape, values = rectangle
        if not self.shapes:
            self.shapes.append(shape)
        data = whole = values.buffers()[1]
        while (parent := whole.parent) is not None:
            whole = parent
        first, misalignment = divmod(data.address - whole.address, self.dtype.itemsize)
        window = self.windows.get(whole.address)
        if shape != self.shapes[0] or misalignment:
            return False
        size = math.prod(shape)
        count = whole.size // self.dtype.itemsize - size + 1
        if window is None or len(window) < count:
            self.windows[whole.address] = self._window(whole, count, size)
        self.buffer[position, block] = whole.address
        self.origin[position, block] = first + values.offset - start * size
        return True

    def _window(self, buffer: pa.Buffer, count: int, size: int) -> Array:
        """A view of `buffer` whose item `i` is the row that starts at value `i`."""
        values = np.frombuffer(buffer, self.dtype, count + size - 1)
        if not self.dims:
            return values
        return np.lib.stride_tricks.as_strided(values, (count, size), values.strides * 2, writeable=False)

    def take(self, blocks: Array, rows: Array) -> Array:
        """An array of shape (columns, rows, *shape)."""
        shape, windows = self.shapes[0], list(self.windows.values())
        positions = self.origin.take(blocks, axis=1)
        positions += rows * math.prod(shape) if shape else rows
        if len(windows) == 1:
            return windows[0][positions].reshape(*positions.shape, *shape)
        # Several files, or chunks that lie apart in memory: one index operation for each.
        buffers, flat = self.buffer.take(blocks, axis=1).ravel(), positions.ravel()
        order = buffers.argsort(kind="stable")
        buffers, flat = buffers[order], flat[order]
        bounds = [0, *(np.flatnonzero(buffers[1:] != buffers[:-1]) + 1).tolist(), len(order)]
        result = np.empty((len(order), *windows[0].shape[1:]), self.dtype)
        for start, stop in zip(bounds, bounds[1:]):
            result[order[start:stop]] = self.windows[int(buffers[start])][flat[start:stop]]
        return result.reshape(*positions.shape, *shape)

    def take_row(self, block: int, row: int) -> list[Array]:
        shape = self.shapes[0]
        offset = row * math.prod(shape)
        places = zip(self.buffer[:, block].tolist(), self.origin[:, block].tolist())
        return [np.array(self.windows[buffer][origin + offset]).reshape(shape) for buffer, origin in places]
