"""An index of where a table's rows lie in memory, filled as requests need it.

A chunk is looked at on first use, and costs a few dozen bytes for each column or field from then on.
"""

import weakref
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .. import layout, plan
from ..backends import Backend
from ..casts import Array
from ..options import Options
from . import extents, prefetch
from .copiers import BLOCK_ROWS, Copier, FixedRows, VariableWidth, arrow_copiers
from .runs import Runs


SLAB_ROWS = 16384  # larger requests are served in parts, so that the positions take little memory
_FEW_BLOCKS = 32  # counted once for each column
_ROWS_FOR_LEARNING = 12  # looking at a block takes as long as slicing this many rows
_AS_IT_COMES = nullcontext()
_MAX_SELECTIONS = 32
_PLANNER = plan.Planner(Options(), Backend())

# By the id of the Arrow table, which the copies of a dataset share. Held here, no index enters a pickle or a hash.
_indexes: dict[int, "TableIndex"] = {}


class _Way(NamedTuple):
    """How a column can be gathered. Columns with an equal way share a copier."""

    make: Callable[..., Copier]
    arguments: tuple[Any, ...]
    only_for: str | None = None


class _Parts:
    """Consecutive parts of a table, from where each starts and the last one ends."""

    def __init__(self, bounds: Array) -> None:
        self.ends = bounds[1:]
        sizes = np.diff(bounds)
        is_even = len(sizes) > 0 and (sizes[:-1] == sizes[0]).all() and sizes[-1] <= sizes[0]
        self.size = int(sizes[0]) if is_even else 0

    def of(self, rows: Array) -> Array:
        """Return the number of the part that each row lies in."""
        return rows // self.size if self.size else self.ends.searchsorted(rows, "right")


def index_of(table: pa.Table) -> "TableIndex | None":
    return _indexes.get(id(table))


def keep(table: pa.Table, index: "TableIndex") -> "TableIndex":
    # The index goes with its table, and lets go of its files.
    weakref.finalize(table, _indexes.pop, id(table), None)
    return _indexes.setdefault(id(table), index)


class TableIndex:
    """No lock guards it, so it is safe under fork. Threads that race compute the same entries."""

    def __init__(self, schema: pa.Schema, batches: Sequence[pa.RecordBatch], offsets: Array, files: list[str]) -> None:
        # The `batches` start at the rows `offsets`, and `files` are those that they are mapped from.
        self.files = files
        self.schema = schema
        self.batches = batches
        self.batch_starts = offsets
        self.names = tuple(schema.names)
        self.types = dict(zip(schema.names, schema.types))
        self.starts = offsets
        if len(self.batches) and np.diff(self.starts).max() > BLOCK_ROWS:
            self.starts = np.union1d(self.starts, np.arange(0, self.starts[-1], BLOCK_ROWS))
        self.ends = self.starts[1:]
        self.chunks = _Parts(self.batch_starts)
        self._blocks = _Parts(self.starts)
        self._extents: dict[str, extents.Extents] = {}
        self._maps: dict[int, set[tuple[int, int]]] = {}
        self.formatters: dict[Any, Any] = {}
        self._failed: set[tuple[str, _Way]] = set()
        self._copiers: dict[tuple[str, ...], dict[_Way, Copier]] = {}

    @cached_property
    def is_prefetched(self) -> bool:
        return prefetch.is_wanted(self.files)

    def total_bytes(self, name: str, rows: Array) -> float:
        """Return the bytes of these rows in one column."""
        if (size := extents.fixed_bytes(self.types[name])) is not None:
            return size * len(rows)
        parts = (rows[start : start + SLAB_ROWS] for start in range(0, len(rows), SLAB_ROWS))
        return sum(self._extents_of(name).total_bytes(*self.places(part)) for part in parts)

    def places(self, rows: Array) -> tuple[Array, Array]:
        """Return the chunk of each row, and its place in that."""
        chunks = self.chunks.of(rows)
        return chunks, rows - self.batch_starts.take(chunks)

    def _extents_of(self, name: str) -> extents.Extents:
        if name not in self._extents:
            self._extents[name] = extents.Extents(self.batches, name, self.types[name])
        return self._extents[name]

    def fetching(self, names: Sequence[str], rows: Array) -> AbstractContextManager[None]:
        """Prefetch around a read of these rows.

        A request for much of the table is better off with the disk's read-ahead.
        """
        if not self.is_prefetched or len(rows) > SLAB_ROWS:
            return _AS_IT_COMES
        return self._prefetching(names, *self.places(rows))

    @contextmanager
    def _prefetching(self, names: Sequence[str], chunks: Array, places: Array) -> Iterator[None]:
        with prefetch.without_read_ahead({each for chunk in set(chunks.tolist()) for each in self._maps_of(chunk)}):
            # The columns take turns, so that the offsets of them all are under way at once.
            for step in zip_longest(*(self._extents_of(name).ranges(chunks, places) for name in names)):
                for ranges in filter(None, step):
                    prefetch.request(ranges)
            yield

    def _maps_of(self, chunk: int) -> set[tuple[int, int]]:
        if chunk not in self._maps:
            buffers = (next(filter(None, column.buffers()), None) for column in self.batches[chunk].columns)
            self._maps[chunk] = {(each.address, each.size) for each in map(layout.whole_of, filter(None, buffers))}
        return self._maps[chunk]

    def take(self, names: tuple[str, ...], rows: Array, rows_to_come: int = 0) -> dict[str, Array | pa.Array]:
        """Return copies of these rows, for the columns that suit a copier.

        Rectangular numbers come as NumPy arrays, and other columns as Arrow arrays.
        """
        if len(rows) > SLAB_ROWS:
            return dict(self._take_in_slabs(names, rows))
        copiers = self._copiers_for(names)
        blocks = self._blocks.of(rows) if copiers else rows
        taken: dict[str, Array | pa.Array] = {}
        for way, copier in copiers.items():
            if self._is_ready(way, copier, blocks, rows_to_come):
                taken.update(zip(copier.names, copier.take(blocks, rows)))
        return taken

    def count_fixed(self, names: tuple[str, ...]) -> int:
        """Return how many of these columns hold numbers in rows of one shape, for all we know so far."""
        return sum(len(copier.names) for copier in self._copiers_for(names).values() if type(copier) is FixedRows)

    @cached_property
    def start_list(self) -> list[int]:
        return self.batch_starts.tolist()  # type: ignore[no-any-return]

    def locate(self, row: int) -> tuple[pa.RecordBatch, int]:
        number = bisect_right(self.start_list, row) - 1
        return self.batches[number], row - self.start_list[number]

    def runs(self, name: str, rows: Array) -> Runs | None:
        """Return where the values of these rows lie, if the column has ragged lists of numbers and no null."""
        blocks = self._blocks.of(rows)
        for way, copier in self._copiers_for((name,)).items():
            if self._is_ready(way, copier, blocks) and isinstance(copier, VariableWidth) and not copier.has_nulls:
                return copier.runs(blocks, rows)
        return None

    def _is_ready(self, way: _Way, copier: Copier, blocks: Array, rows_to_come: int = 0) -> bool:
        if len(blocks) < copier.min_rows:
            return False
        known = copier.known.take(blocks)
        if known.all():
            return True
        # Blocks are learned once slicing has cost as much, so that a few batches never pay for a whole epoch.
        unknown = np.unique(blocks[~known]).tolist()
        copier.sliced_rows += len(blocks)
        price = _ROWS_FOR_LEARNING * copier.levels * len(unknown)
        if len(unknown) * len(self.names) > _FEW_BLOCKS and copier.sliced_rows + rows_to_come < price:
            return False
        copier.sliced_rows = max(0, copier.sliced_rows - price)
        return self._learn(way, copier, unknown)

    def take_row(self, names: tuple[str, ...], row: int) -> dict[str, Array]:
        copiers = self._copiers_for(names)
        block = int(self.ends.searchsorted(row, "right")) if copiers else 0
        taken: dict[str, Array] = {}
        for way, copier in copiers.items():
            if isinstance(copier, FixedRows) and (copier.known[block] or self._learn(way, copier, [block])):
                taken.update(zip(copier.names, copier.take_row(block, row)))
        return taken

    def _take_in_slabs(self, names: tuple[str, ...], rows: Array) -> dict[str, Array]:
        shapes = {
            name: first
            for name, first in self.take(names, rows[:1], len(rows)).items()
            if isinstance(first, np.ndarray)
        }
        taken = {name: np.empty((len(rows), *first.shape[1:]), first.dtype) for name, first in shapes.items()}
        row_bytes = sum(first.nbytes for first in shapes.values())
        step = max(1, min(SLAB_ROWS, (1 << 20) // max(1, row_bytes)))
        for start in range(0, len(rows), step):
            slab = self.take(tuple(taken), rows[start : start + step], len(rows))
            taken = {name: values for name, values in taken.items() if _fits(slab.get(name), values)}
            for name, values in taken.items():
                values[start : start + step] = slab[name]
        return taken

    def _ways(self, name: str) -> Iterator[_Way]:
        """Yield the copiers that a column's type allows, fastest first.

        Only its data can tell which of them it fits.
        """
        type = self.schema.field(name).type
        node = _PLANNER.plan(name, type)
        leaf = plan.innermost(node)
        dims = getattr(node, "dims", ())
        if isinstance(leaf, plan.Leaf) and leaf.stored.kind in "iuf" and leaf.kind == "number":
            if not dims:
                yield _Way(FixedRows, (leaf.stored, dims))
            if not (dims and self.is_prefetched):  # which would read all the offsets of each block
                yield _Way(FixedRows, (leaf.stored, dims), only_for=name)
        for kind in arrow_copiers(type):
            yield _Way(kind, (type,), only_for=name)

    def _copiers_for(self, names: tuple[str, ...]) -> dict[_Way, Copier]:
        copiers = self._copiers.get(names)
        if copiers is None:
            groups: dict[_Way, list[str]] = defaultdict(list)
            for name in names:
                if way := next((way for way in self._ways(name) if (name, way) not in self._failed), None):
                    groups[way].append(name)
            copiers = {way: way.make(group, len(self.ends), *way.arguments) for way, group in groups.items()}
            if len(self._copiers) >= _MAX_SELECTIONS:
                self._copiers.clear()
            self._copiers[names] = copiers
        return copiers

    def _learn(self, way: _Way, copier: Copier, blocks: Sequence[int]) -> bool:
        for block in blocks:
            start = int(self.starts[block])
            stop = int(self.ends[block])
            number = int(self.batch_starts.searchsorted(start, "right")) - 1
            batch = self.batches[number]
            if stop - start != len(batch):
                batch = batch.slice(start - int(self.batch_starts[number]), stop - start)
            columns = enumerate(copier.names)
            if failed := [name for at, name in columns if not copier.learn(block, start, at, batch.column(name))]:
                self._failed.update((name, way) for name in failed)
                self._copiers.clear()  # to be grouped again
                return False
            copier.known[block] = True
        return True


def _fits(slab: Any, values: Array) -> bool:
    # A column can turn out ragged, or of another shape, in a later slab.
    return isinstance(slab, np.ndarray) and slab.shape[1:] == values.shape[1:]
