"""Bring a stream's batches to a common type where they meet, since a stream cannot look ahead."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from datasets.features.features import Features
from datasets.table import table_cast

from ...arrays import layout
from ...features import widening
from ...mode import flag
from ..internals import ChainedStep, Keyed, Step, Stream
from . import steps


def _types_may_differ(step: Step) -> bool:
    """Whether the tables of `step` come from a user's function or from Python rows, with no features to cast to."""
    if getattr(step, "is_typed", True):  # a user's own iterable may lack it
        return False
    if not step.iter_arrow or (hasattr(step, "function") and not hasattr(step, "mask_function")):
        return True
    return any(map(_types_may_differ, steps.sources(step)))


class _Cloakroom:
    """Stands in for a step, and hands out a numbered ticket for each of its rows. Its state stays the step's own."""

    def __init__(self, step: Step) -> None:
        self.step, self.numbers = step, count()
        self.batches: dict[int, pa.Table] = {}
        self.unclaimed: dict[int, int] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.step, name)

    def iter_arrow(self) -> Keyed:
        tables = self.step.iter_arrow() if self.step.iter_arrow else steps.tables_from_rows(self.step, 1)
        for key, table in tables:
            tickets = []
            for batch in table.to_batches():  # chunk for chunk, since a saved state counts them
                number = next(self.numbers)
                self.batches[number], self.unclaimed[number] = pa.Table.from_batches([batch]), len(batch)
                tickets.append(np.arange(number << 32, (number << 32) + len(batch)))
            yield key, pa.table([pa.chunked_array(tickets, pa.int64())], names=["ticket"])

    def redeem(self, tickets: pa.Table) -> pa.Table:
        numbers = tickets.column(0).to_numpy()
        order = np.argsort(numbers, kind="stable")
        batches, rows = np.divmod(numbers[order], 1 << 32)
        bounds = [0, *(np.flatnonzero(np.diff(batches)) + 1).tolist(), len(rows)]
        table = widening.concatenated(
            [self._claim(int(batches[start]), rows[start:stop]) for start, stop in zip(bounds, bounds[1:])]
        )
        return table if (np.diff(order) > 0).all() else _take(table, np.argsort(order))

    def _claim(self, number: int, rows: Any) -> pa.Table:
        batch = self.batches[number]
        self.unclaimed[number] -= len(rows)
        if not self.unclaimed[number]:
            del self.batches[number], self.unclaimed[number]
        if len(rows) == len(batch):
            return batch
        return batch.slice(rows[0], len(rows)) if rows[-1] - rows[0] < len(rows) else _take(batch, rows)


def _take(table: pa.Table, rows: Any) -> pa.Table:
    arrays = [layout.take(layout.joined(column), pa.array(rows)) for column in table.columns]
    return pa.Table.from_arrays(arrays, schema=table.schema)


def joins_any_types(iter_arrow: Callable[[Any], Keyed]) -> Callable[[Any], Keyed]:
    """For a step that only regroups rows. It joins tables of one schema alone, so it gets tickets in their place."""

    @wraps(iter_arrow)
    def wrapper(self: ChainedStep) -> Keyed:
        if getattr(self, "batch_size", 0) == 1 or not flag.writes_exactly() or not _types_may_differ(self.ex_iterable):
            yield from iter_arrow(self)
            return
        twin = copy.copy(self)  # no sooner than the first table is wanted, since resuming replaces the state
        twin.ex_iterable = cloakroom = _Cloakroom(self.ex_iterable)
        yield from ((key, cloakroom.redeem(tickets)) for key, tickets in iter_arrow(twin) if len(tickets))

    return wrapper


def concatenated(dsets: list[Stream], axis: int) -> list[Stream]:
    return interleaved(dsets) if axis == 0 else dsets


def interleaved(datasets: list[Stream]) -> list[Stream]:
    """The streams with common features, if any of them has none of its own."""
    if not flag.writes_exactly() or all(stream._info.features is not None for stream in datasets):
        return datasets
    streams = [stream._resolve_features() for stream in datasets]
    common: dict[str, Any] = {}
    try:
        for name, feature in (item for stream in streams for item in stream._info.features.items()):
            common[name] = widening.Promotion(is_strict=True).common(common.get(name, widening.NULL), feature)
    except widening.NoCommonType:
        return streams  # for stock to refuse
    return [
        _with_features(stream, Features({name: common[name] for name in stream._info.features})) for stream in streams
    ]


def _with_features(stream: Stream, features: Features) -> Stream:
    if features == stream._info.features:
        return stream
    if not stream._ex_iterable.iter_arrow:
        return stream.cast(features)
    # Tables are joined before the stream's own cast, so they need one of their own.
    result = stream.with_format("arrow").map(
        partial(table_cast, schema=features.arrow_schema), batched=True, features=features
    )
    result._formatting = stream._formatting
    return result
