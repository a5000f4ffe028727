"""Arrow's `take` and `filter` misread some slices (see `arrow_bugs.has_take_bug`), so those are copied before."""

import pyarrow as pa

from ...arrays import arrow_bugs
from ..copies import StepProxy, shallow_copy
from ..internals import ChainedStep, Keyed


def unsliced(tables: Keyed) -> Keyed:
    schema = None
    misleads = False
    for key, table in tables:
        if schema is None or not table.schema.equals(schema):
            schema = table.schema
            misleads = any(map(arrow_bugs.has_take_bug, schema.types))
        if misleads:
            columns = [
                arrow_bugs.repacked(each) if arrow_bugs.has_take_bug(each.type) else each for each in table.columns
            ]
            table = pa.Table.from_arrays(columns, schema=table.schema)
        yield key, table


def with_unsliced_source(self: ChainedStep) -> ChainedStep:
    """Return a copy of the step that gives each rank its share of the rows."""
    source = self.ex_iterable
    return shallow_copy(self, ex_iterable=StepProxy(source, iter_arrow=lambda: unsliced(source.iter_arrow())))
