"""Arrow's `take` and `filter` misread some slices (see `layout.misleads_take`), so those are copied before."""

import copy
import inspect
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import pyarrow as pa

from ...arrays import layout
from ...mode import flag
from ..internals import ChainedStep, Keyed, MappedStep, Step, Stream
from ..writing.dataset_map import arguments_of
from . import steps, twins


def _unsliced(tables: Keyed) -> Keyed:
    schema = None
    misleads = False
    for key, table in tables:
        if schema is None or not table.schema.equals(schema):
            schema = table.schema
            misleads = any(map(layout.misleads_take, schema.types))
        if misleads:
            columns = [layout.repacked(each) if layout.misleads_take(each.type) else each for each in table.columns]
            table = pa.Table.from_arrays(columns, schema=table.schema)
        yield key, table


class _UnslicedStep:
    """Stands in for a step. Its state stays the step's own."""

    def __init__(self, step: Step) -> None:
        self.step = step

    def __getattr__(self, name: str) -> Any:
        return getattr(self.step, name)

    def iter_arrow(self) -> Keyed:
        assert self.step.iter_arrow is not None
        return _unsliced(self.step.iter_arrow())


def with_unsliced_source(self: ChainedStep) -> ChainedStep:
    """A twin of the step that gives each rank its share of the rows."""
    if not flag.declared():
        return self
    twin = copy.copy(self)
    twin.ex_iterable = _UnslicedStep(self.ex_iterable)
    return twin


def maps_tables(iter_arrow: Callable[..., Keyed]) -> Callable[..., Keyed]:
    """For a `map` in a table format. A `filter` is such a step too, and applies its mask to what this yields."""

    @wraps(iter_arrow)
    def wrapper(self: MappedStep, *args: object, **kwargs: object) -> Keyed:
        tables = iter_arrow(steps.with_frame_wrapper(self), *args, **kwargs)
        return _unsliced(tables) if hasattr(self, "mask_function") and flag.declared() else tables

    return wrapper


def yields_unsliced_batches(iter: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    """For `IterableDataset.iter`. `push_to_hub` deals out the rows of its Arrow tables with `take`."""
    signature = inspect.signature(iter)

    @wraps(iter)
    def wrapper(self: Stream, *args: object, **kwargs: object) -> Iterator[Any]:
        if steps.formats_batches(self):
            return steps.iterate_batches(self, arguments_of(signature, self, *args, **kwargs))
        batches = iter(self, *args, **kwargs)
        if twins.format_of(self) != "arrow" or not flag.declared():
            return batches
        return (table for _, table in _unsliced(enumerate(batches)))

    return wrapper
