"""An index of where a table's rows lie in memory, filled as requests need it.

A chunk is indexed on first use, and costs a few dozen bytes for each column or field from then on.
"""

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
_MAX_EAGER_BLOCKS = 32  # up to this many blocks times columns are indexed at once
_INDEXING_COST_IN_ROWS = 12  # indexing a block takes as long as slicing this many rows
_NO_PREFETCH = nullcontext()
_MAX_SELECTIONS = 32
_PLANNER = plan.Planner(Options(), Backend())


class _CopierSpec(NamedTuple):
    """A copier class and its arguments. Columns with equal specs share one copier."""

    make: Callable[..., Copier]
    arguments: tuple[Any, ...]
    only_for: str | None = None


class _Partition:
    """Finds the chunk or block of a row. `bounds` has the first row of each, and then the number of rows."""

    def __init__(self, bounds: Array) -> None:
        self.ends = bounds[1:]
        sizes = np.diff(bounds)
        is_even = len(sizes) > 0 and (sizes[:-1] == sizes[0]).all() and sizes[-1] <= sizes[0]
        self.size = int(sizes[0]) if is_even else 0

    def of(self, rows: Array) -> Array:
        """Return the number of the part that each row lies in."""
        return rows // self.size if self.size else self.ends.searchsorted(rows, "right")


class TableIndex:
    """The index of one table. It has no lock, so it is safe under fork. Racing threads compute the same entries."""

    def __init__(self, schema: pa.Schema, batches: Sequence[pa.RecordBatch], offsets: Array, files: list[str]) -> None:
        # `offsets` has the first row of each batch, and `files` the files that the batches are mapped from.
        self.files = files
        self.schema = schema
        self.batches = batches
        self.batch_starts = offsets
        self.start_list: list[int] = offsets.tolist()  # quicker to search for a single row
        self.names = tuple(schema.names)
        self.types = dict(zip(schema.names, schema.types))
        self.starts = offsets
        if len(self.batches) and np.diff(self.starts).max() > BLOCK_ROWS:
            self.starts = np.union1d(self.starts, np.arange(0, self.starts[-1], BLOCK_ROWS))
        self.chunks = _Partition(self.batch_starts)
        self._blocks = _Partition(self.starts)
        self._extents: dict[str, extents.Extents] = {}
        self._maps: dict[int, set[tuple[int, int]]] = {}
        self.formatters: dict[Any, Any] = {}
        self._failed: set[tuple[str, _CopierSpec]] = set()
        self._copiers: dict[tuple[str, ...], dict[_CopierSpec, Copier]] = {}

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
        """Return the chunk of each row, and its position within the chunk."""
        chunks = self.chunks.of(rows)
        return chunks, rows - self.batch_starts.take(chunks)

    def _extents_of(self, name: str) -> extents.Extents:
        if name not in self._extents:
            self._extents[name] = extents.Extents(self.batches, name, self.types[name])
        return self._extents[name]

    def fetching(self, names: Sequence[str], rows: Array) -> AbstractContextManager[None]:
        """Return a context that prefetches the pages of these rows, and turns read-ahead off while they are read.

        A request for much of the table is better off with the disk's read-ahead.
        """
        if not self.is_prefetched or len(rows) > SLAB_ROWS:
            return _NO_PREFETCH
        return self._prefetching(names, *self.places(rows))

    @contextmanager
    def _prefetching(self, names: Sequence[str], chunks: Array, places: Array) -> Iterator[None]:
        with prefetch.without_read_ahead({each for chunk in set(chunks.tolist()) for each in self._maps_of(chunk)}):
            # The columns take turns, so that the disk fetches the offsets of all of them at once.
            for step in zip_longest(*(self._extents_of(name).ranges(chunks, places) for name in names)):
                for ranges in filter(None, step):
                    prefetch.request(ranges)
            yield

    def _maps_of(self, chunk: int) -> set[tuple[int, int]]:
        if chunk not in self._maps:
            buffers = (next(filter(None, column.buffers()), None) for column in self.batches[chunk].columns)
            self._maps[chunk] = {(each.address, each.size) for each in map(layout.whole_of, filter(None, buffers))}
        return self._maps[chunk]

    def take(self, names: tuple[str, ...], rows: Array, expected_rows: int = 0) -> dict[str, Array | pa.Array]:
        """Return copies of these rows, for the columns that suit a copier.

        Rectangular numbers come as NumPy arrays, and other columns as Arrow arrays.
        """
        if len(rows) > SLAB_ROWS:
            return dict(self._take_in_slabs(names, rows))
        copiers = self._copiers_for(names)
        blocks = self._blocks.of(rows) if copiers else rows
        taken: dict[str, Array | pa.Array] = {}
        for spec, copier in copiers.items():
            if self._is_ready(spec, copier, blocks, expected_rows):
                taken.update(zip(copier.names, copier.take(blocks, rows)))
        return taken

    def count_fixed(self, names: tuple[str, ...]) -> int:
        """Return how many of these columns hold numbers in rows of one shape, as far as they are indexed."""
        return sum(len(copier.names) for copier in self._copiers_for(names).values() if type(copier) is FixedRows)

    def locate(self, row: int) -> tuple[pa.RecordBatch, int]:
        number = bisect_right(self.start_list, row) - 1
        return self.batches[number], row - self.start_list[number]

    def runs(self, name: str, rows: Array) -> Runs | None:
        """Return where the values of these rows lie, if the column has ragged lists of numbers and no null."""
        blocks = self._blocks.of(rows)
        for spec, copier in self._copiers_for((name,)).items():
            if self._is_ready(spec, copier, blocks) and isinstance(copier, VariableWidth) and not copier.has_nulls:
                return copier.runs(blocks, rows)
        return None

    def _is_ready(self, spec: _CopierSpec, copier: Copier, blocks: Array, expected_rows: int = 0) -> bool:
        if len(blocks) < copier.min_rows:
            return False
        is_indexed = copier.is_indexed.take(blocks)
        if is_indexed.all():
            return True
        # Index the blocks only once slicing has cost as much as that would, so a few batches stay cheap.
        unindexed = np.unique(blocks[~is_indexed]).tolist()
        copier.sliced_rows += len(blocks)
        cost = _INDEXING_COST_IN_ROWS * copier.levels * len(unindexed)
        if len(unindexed) * len(self.names) > _MAX_EAGER_BLOCKS and copier.sliced_rows + expected_rows < cost:
            return False
        copier.sliced_rows = max(0, copier.sliced_rows - cost)
        return self._index_blocks(spec, copier, unindexed)

    def take_row(self, names: tuple[str, ...], row: int) -> dict[str, Array]:
        copiers = self._copiers_for(names)
        block = int(self._blocks.ends.searchsorted(row, "right")) if copiers else 0
        taken: dict[str, Array] = {}
        for spec, copier in copiers.items():
            if isinstance(copier, FixedRows) and (
                copier.is_indexed[block] or self._index_blocks(spec, copier, [block])
            ):
                taken.update(zip(copier.names, copier.take_row(block, row)))
        return taken

    def _take_in_slabs(self, names: tuple[str, ...], rows: Array) -> dict[str, Array]:
        first_row = self.take(names, rows[:1], len(rows))
        shapes = {name: first for name, first in first_row.items() if isinstance(first, np.ndarray)}
        taken = {name: np.empty((len(rows), *first.shape[1:]), first.dtype) for name, first in shapes.items()}
        row_bytes = sum(first.nbytes for first in shapes.values())
        step = max(1, min(SLAB_ROWS, (1 << 20) // max(1, row_bytes)))
        for start in range(0, len(rows), step):
            slab = self.take(tuple(taken), rows[start : start + step], len(rows))
            taken = {name: values for name, values in taken.items() if _fits(slab.get(name), values)}
            for name, values in taken.items():
                values[start : start + step] = slab[name]
        return taken

    def _specs(self, name: str) -> Iterator[_CopierSpec]:
        """Yield the copiers that a column's type allows, fastest first.

        A copier may still refuse the data, as `FixedRows` refuses nulls.
        """
        type = self.schema.field(name).type
        node = _PLANNER.plan(name, type)
        leaf = plan.innermost(node)
        dims = getattr(node, "dims", ())
        if isinstance(leaf, plan.Leaf) and leaf.stored.kind in "iuf" and leaf.kind == "number":
            if not dims:
                yield _CopierSpec(FixedRows, (leaf.stored, dims))
            if not (dims and self.is_prefetched):  # `FixedRows` would read all offsets of a block from disk
                yield _CopierSpec(FixedRows, (leaf.stored, dims), only_for=name)
        for kind in arrow_copiers(type):
            yield _CopierSpec(kind, (type,), only_for=name)

    def _copiers_for(self, names: tuple[str, ...]) -> dict[_CopierSpec, Copier]:
        copiers = self._copiers.get(names)
        if copiers is None:
            groups: dict[_CopierSpec, list[str]] = defaultdict(list)
            for name in names:
                if spec := next((spec for spec in self._specs(name) if (name, spec) not in self._failed), None):
                    groups[spec].append(name)
            copiers = {spec: spec.make(group, len(self.starts) - 1, *spec.arguments) for spec, group in groups.items()}
            if len(self._copiers) >= _MAX_SELECTIONS:
                self._copiers.clear()
            self._copiers[names] = copiers
        return copiers

    def _index_blocks(self, spec: _CopierSpec, copier: Copier, blocks: Sequence[int]) -> bool:
        for block in blocks:
            start = int(self.starts[block])
            stop = int(self.starts[block + 1])
            batch, place = self.locate(start)
            if stop - start != len(batch):
                batch = batch.slice(place, stop - start)
            columns = enumerate(copier.names)
            failed = [name for at, name in columns if not copier.index_block(block, start, at, batch.column(name))]
            if failed:
                self._failed.update((name, spec) for name in failed)
                self._copiers.clear()  # the next request groups the columns again
                return False
            copier.is_indexed[block] = True
        return True


def _fits(slab: Any, values: Array) -> bool:
    # A column can turn out ragged, or of another shape, in a later slab.
    return isinstance(slab, np.ndarray) and slab.shape[1:] == values.shape[1:]
