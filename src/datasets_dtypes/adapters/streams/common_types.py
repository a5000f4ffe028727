"""Where a stream joins its tables or picks rows from them: give them a common type, and avoid a bug of `take`."""

from collections.abc import Callable
from itertools import count
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from ...arrays import arrow_bugs, layout
from ...features import widening
from ...mode import flag
from .. import steps
from ..copies import StepProxy, shallow_copy
from ..internals import ChainedStep, Keyed, RebatchedStep, Step
from ..resuming.shuffling import ResumableShuffle
from ..seam_kinds import UpstreamCall
from . import row_tables


Regrouping = TypeVar("Regrouping", bound=ChainedStep)


def _types_may_differ(step: Step) -> bool:
    """Return whether the step has no features, and its tables come from a user's function or from Python rows."""
    if getattr(step, "is_typed", True):  # a user's own iterable may lack it
        return False
    if not step.iter_arrow or (hasattr(step, "function") and not steps.is_filter(step)):
        return True
    return any(map(_types_may_differ, steps.sources(step)))


class _NumberedRows(StepProxy):
    """Stands in for a step, and yields an id in place of each of its rows."""

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self.is_needed = flag.mode().writes_exactly and _types_may_differ(step)  # or else the first table decides
        self.numbers = count()
        self.batches: dict[int, pa.Table] = {}
        self.rows_left: dict[int, int] = {}

    def iter_arrow(self) -> Keyed:
        tables = self.step.iter_arrow() if self.step.iter_arrow else row_tables.tables_from_rows(self.step, 1)
        for key, table in tables:
            if not self.is_needed and not any(map(arrow_bugs.has_take_bug, table.schema.types)):
                yield key, table
                yield from tables
                return
            self.is_needed = True
            ids = []
            for batch in table.to_batches():  # chunk for chunk, since a saved state counts them
                number = next(self.numbers)
                self.batches[number] = pa.Table.from_batches([batch])
                self.rows_left[number] = len(batch)
                ids.append(np.arange(number << 32, (number << 32) + len(batch)))
            yield key, pa.table([pa.chunked_array(ids, pa.int64())], names=["id"])

    def rows_at(self, ids: pa.Table) -> pa.Table:
        numbers = ids.column(0).to_numpy()
        order = np.argsort(numbers, kind="stable")
        batches, rows = np.divmod(numbers[order], 1 << 32)
        bounds = [0, *(np.flatnonzero(np.diff(batches)) + 1).tolist(), len(rows)]
        parts = [self._take_out(int(batches[start]), rows[start:stop]) for start, stop in zip(bounds, bounds[1:])]
        table = widening.concatenated(parts)
        return table if (np.diff(order) > 0).all() else _take(table, np.argsort(order))

    def _take_out(self, number: int, rows: Any) -> pa.Table:
        batch = self.batches[number]
        self.rows_left[number] -= len(rows)
        if not self.rows_left[number]:
            del self.batches[number], self.rows_left[number]
        if len(rows) == len(batch):
            return batch
        return batch.slice(rows[0], len(rows)) if rows[-1] - rows[0] < len(rows) else _take(batch, rows)


def _take(table: pa.Table, rows: Any) -> pa.Table:
    arrays = [arrow_bugs.take(layout.joined(column), pa.array(rows)) for column in table.columns]
    return pa.Table.from_arrays(arrays, schema=table.schema)


def joins_any_types(call: UpstreamCall) -> Any:
    # Stock's loop can join only tables of one schema. So it joins row ids, and we fetch the rows for them.
    step: RebatchedStep = call["self"]
    if step.batch_size == 1 or not _types_may_differ(step.ex_iterable):
        return call.run()
    return _regrouped(call.run.func, step)


def shuffles_any_types(call: UpstreamCall) -> Any:
    return ResumableShuffle(call["self"], lambda step: _regrouped(call.run.func, step), is_arrow=True).items()


def with_safe_source(self: ChainedStep) -> ChainedStep:
    """Return a copy of the step that picks each rank's share of the rows, which it does with `take`."""
    source = self.ex_iterable
    safe = StepProxy(source, iter_arrow=lambda: arrow_bugs.safe_for_take(source.iter_arrow()))
    return shallow_copy(self, ex_iterable=safe)


def _regrouped(loop: Callable[[Regrouping], Keyed], step: Regrouping) -> Keyed:
    """Run stock's loop on row ids, and yield the rows for them. A shuffle's `take` could also misread slices."""
    numbered = _NumberedRows(step.ex_iterable)
    # The copy is made no sooner than the first table is wanted, since resuming replaces the state.
    for key, table in loop(shallow_copy(step, ex_iterable=numbered)):
        if not numbered.is_needed:
            yield key, table
        elif len(table):
            yield key, numbered.rows_at(table)
