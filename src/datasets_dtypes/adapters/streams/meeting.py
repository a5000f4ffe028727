"""Bring a stream's batches to a common type where they meet, since a stream cannot look ahead."""

import copy
from collections.abc import Callable
from functools import wraps
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from ...arrays import layout
from ...features import widening
from ...mode import flag
from ..internals import ChainedStep, Keyed, RebatchedStep, Step
from . import steps


def _types_may_differ(step: Step) -> bool:
    """Whether the tables of `step` come from a user's function or from Python rows, with no features to cast to."""
    if getattr(step, "is_typed", True):  # a user's own iterable may lack it
        return False
    if not step.iter_arrow or (hasattr(step, "function") and not hasattr(step, "mask_function")):
        return True
    return any(map(_types_may_differ, steps.sources(step)))


class _NumberedRows:
    """Stands in for a step, and yields an id in place of each of its rows. Its state stays the step's own."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.is_needed = flag.writes_exactly() and _types_may_differ(step)  # or else the first table decides
        self.numbers = count()
        self.batches: dict[int, pa.Table] = {}
        self.rows_left: dict[int, int] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.step, name)

    def iter_arrow(self) -> Keyed:
        tables = self.step.iter_arrow() if self.step.iter_arrow else steps.tables_from_rows(self.step, 1)
        for key, table in tables:
            if not self.is_needed and not any(map(layout.misleads_take, table.schema.types)):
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
        table = widening.concatenated(
            [self._take_out(int(batches[start]), rows[start:stop]) for start, stop in zip(bounds, bounds[1:])]
        )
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
    arrays = [layout.take(layout.joined(column), pa.array(rows)) for column in table.columns]
    return pa.Table.from_arrays(arrays, schema=table.schema)


def joins_any_types(iter_arrow: Callable[..., Keyed]) -> Callable[..., Keyed]:
    """For the step that rebatches. It joins tables of one schema alone, so it gets ids in their place."""

    @wraps(iter_arrow)
    def wrapper(self: RebatchedStep, *args: object, **kwargs: object) -> Keyed:
        if self.batch_size == 1 or not flag.writes_exactly() or not _types_may_differ(self.ex_iterable):
            return iter_arrow(self, *args, **kwargs)
        return _regrouped(self, lambda twin: iter_arrow(twin, *args, **kwargs))

    return wrapper


def shuffles_any_types(iter_arrow: Callable[..., Keyed]) -> Callable[..., Keyed]:
    """The same for a shuffle buffer, which also calls `take` on slices."""

    @wraps(iter_arrow)
    def wrapper(self: ChainedStep, *args: object, **kwargs: object) -> Keyed:
        if not flag.declared():
            return iter_arrow(self, *args, **kwargs)
        return _regrouped(self, lambda twin: iter_arrow(twin, *args, **kwargs))

    return wrapper


def _regrouped(step: ChainedStep, regroup: Callable[[ChainedStep], Keyed]) -> Keyed:
    twin = copy.copy(step)  # no sooner than the first table is wanted, since resuming replaces the state
    numbered = _NumberedRows(step.ex_iterable)
    twin.ex_iterable = numbered
    for key, table in regroup(twin):
        if not numbered.is_needed:
            yield key, table
        elif len(table):
            yield key, numbered.rows_at(table)
