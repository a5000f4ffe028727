"""Arrow's `take` and `filter` misread some slices (see `arrow_bugs.misleads_take`), so those are copied before."""

from typing import Any

import pyarrow as pa

from ....arrays import arrow_bugs
from ....mode import flag
from ... import copies
from ...copies import StepProxy, shallow_copy
from ...internals import ChainedStep, Keyed, MappedStep, Stream
from ...seam_kinds import UpstreamCall, around
from . import formatting, functions, steps


def _unsliced(tables: Keyed) -> Keyed:
    schema = None
    misleads = False
    for key, table in tables:
        if schema is None or not table.schema.equals(schema):
            schema = table.schema
            misleads = any(map(arrow_bugs.misleads_take, schema.types))
        if misleads:
            columns = [
                arrow_bugs.repacked(each) if arrow_bugs.misleads_take(each.type) else each for each in table.columns
            ]
            table = pa.Table.from_arrays(columns, schema=table.schema)
        yield key, table


def with_unsliced_source(self: ChainedStep) -> ChainedStep:
    """Return a copy of the step that gives each rank its share of the rows."""
    if not flag.mode().is_declared:
        return self
    source = self.ex_iterable
    return shallow_copy(self, ex_iterable=StepProxy(source, iter_arrow=lambda: _unsliced(source.iter_arrow())))


@around
def maps_tables(call: UpstreamCall) -> Keyed:
    """Run a `map` in a table format. A `filter` is such a step too, and applies its mask to what this yields."""
    step: MappedStep = call["self"]
    tables: Keyed = call.replacing(self=functions.with_frame_wrapper(step))()
    return _unsliced(tables) if steps.is_filter(step) and call.mode.is_declared else tables


@around
def iterates_in_batches(call: UpstreamCall) -> Any:
    """Return the batches of `iter`: our tensors, or tables whose rows `push_to_hub` can deal out with `take`."""
    stream: Stream = call["self"]
    if steps.is_our_format(stream._formatting):
        return formatting.iterate_batches(stream, call["batch_size"], call["drop_last_batch"])
    batches = call.run()
    if copies.format_of(stream) != "arrow" or not call.mode.is_declared:
        return batches
    return (table for _, table in _unsliced(enumerate(batches)))
