"""`NumpyArrowExtractor`, for the subclasses of formatters and the other code that calls it directly."""

import pyarrow as pa

from ...arrays import from_arrow, layout, options, plan
from ...arrays.backends import Backend
from ...arrays.casts import Array
from ...arrays.plan import TOKEN_COLUMNS


def extract_array(_extractor: object, array: pa.Array | pa.ChunkedArray) -> Array:
    return from_arrow.read(plan.Planner(options.Options(), Backend()).plan("", array.type), array)


def with_wide_tokens(pa_table: pa.Table) -> pa.Table:
    """Give direct users of the extractor int64 in place of the types that the writer chose for tokens."""
    for name in TOKEN_COLUMNS.keys() & pa_table.column_names:
        if dict(layout.leaf_types(pa_table[name].type)).get("") == TOKEN_COLUMNS[name]:
            # A slice of lists would bring along all the values of its chunk.
            compact = (pa.concat_arrays([chunk]) for chunk in layout.chunks_of(pa_table[name]))
            chunks = [layout.rebuilt(chunk, lambda values: values.cast(pa.int64())) for chunk in compact]
            pa_table = pa_table.set_column(pa_table.column_names.index(name), name, pa.chunked_array(chunks))
    return pa_table
