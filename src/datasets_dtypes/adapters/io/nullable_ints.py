"""pandas makes float64 of ints with nulls. Where that would round one, the column gets a nullable int dtype."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from datasets.formatting import query_table

from ...arrays import contents, layout
from .. import internals
from ..seam_kinds import UpstreamCall


_NULLABLE: dict[pa.DataType, Any] = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
_last_schema: tuple[pa.Schema, list[int]] = (pa.schema([]), [])  # with its columns of long ints


def _long_int_columns(schema: pa.Schema) -> list[int]:
    """Return the positions of the columns that hold int64 or uint64. Reading row by row asks about one schema."""
    global _last_schema
    known, positions = _last_schema
    if not schema.equals(known):
        positions = [position for position, type in enumerate(schema.types) if _has_long_ints(type)]
        _last_schema = (schema, positions)
    return positions


def _has_long_ints(type: pa.DataType) -> bool:
    leaves = [leaf for _, leaf in layout.leaf_types(type)]
    return (pa.int64() in leaves or pa.uint64() in leaves) and not layout.holds_extension(type)


def _rounded(table: pa.Table) -> list[int]:
    """Return the positions of the columns that pandas would round."""
    return [at for at in _long_int_columns(table.schema) if contents.pandas_would_round(table.column(at))]


def _with_exact_ints(frame: pd.DataFrame, table: pa.Table) -> pd.DataFrame:
    for position in _rounded(table):
        if (name := table.column_names[position]) in frame.columns:  # else it has become the index
            series = table.column(position).to_pandas(types_mapper=_NULLABLE.get, integer_object_nulls=True)
            frame[name] = series.set_axis(frame.index)
    return frame


def extracts_exactly(call: UpstreamCall) -> Any:
    table = call["pa_table"]
    result = call.run()
    if isinstance(result, pd.Series):
        return _with_exact_ints(result.to_frame(), table.select([0]))[result.name]
    return _with_exact_ints(result, table if len(result) == len(table) else table.slice(0, len(result)))


def exports_exactly(call: UpstreamCall) -> Any:
    dataset = call["self"]
    result = call.run()
    if not _may_be_rounded(dataset):
        return result
    if isinstance(result, pd.DataFrame):
        return next(_exact_frames(dataset, [result]))
    return _exact_frames(dataset, result)


def _may_be_rounded(dataset: internals.Dataset) -> bool:
    # A look at the whole table spares a second query, unless few of its rows are selected.
    table = dataset._data.table
    if 16 * len(dataset) >= len(table):
        return bool(_rounded(table))
    columns = map(table.column, _long_int_columns(table.schema))
    return any(column.null_count or column.type.num_fields for column in columns)


def _exact_frames(dataset: internals.Dataset, frames: Any) -> Iterator[pd.DataFrame]:
    start = 0
    for frame in frames:
        rows = slice(start, start + len(frame))
        start = start + len(frame)
        yield _with_exact_ints(frame, query_table(dataset._data, rows, indices=dataset._indices))
