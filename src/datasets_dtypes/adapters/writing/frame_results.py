"""A pandas or Polars frame that a `map` function returned, as Arrow."""

from collections.abc import Callable, Collection
from typing import Any

import pandas as pd
import pyarrow as pa

from datasets.features.features import Features

from ...arrays import interop, layout
from ...features import comparing, frames, map_notices
from ...mode import changes, notices
from . import job


Read = Callable[[pa.Table], Any]


def to_table(output: Any, table: pa.Table, read: Read, retyped: Collection[str], is_dry_run: bool = False) -> object:
    """Convert a function's frame. Its input was `read(table)`, and unchanged columns are taken from `table`."""
    if not isinstance(output, pd.DataFrame) and not interop.is_instance(output, "polars", "DataFrame"):
        return output
    if not is_dry_run:
        return _with_stored_columns(output, table, read, retyped, is_dry_run)
    with job.dry_run():
        _with_stored_columns(output, table, read, retyped, is_dry_run)
    return output


def _with_stored_columns(
    frame: Any, table: pa.Table, read: Read, retyped: Collection[str], is_dry_run: bool
) -> pa.Table:
    stored_names = table.schema.names
    types = dict(zip(stored_names, table.schema.types)) if len(frame) == len(table) else {}
    names = frame.columns.tolist() if isinstance(frame, pd.DataFrame) else frame.columns
    shared = [name for name in names if name in types and name not in retyped]
    # Arrow cannot take these back from a frame, so they are compared first.
    objects = _left_alone(frame, table, read, [name for name in shared if layout.has_part(types[name], _is_object)])
    result = _converted(frame, without=objects, with_feature={*stored_names, *retyped})
    before = table if shared == stored_names else table.select(shared)
    if not objects and result.select(shared).equals(before):
        return result
    columns = dict(zip(result.column_names, result.columns))
    stored = dict(zip(stored_names, table.columns))
    doubtful = [name for name in shared if name not in objects and _may_be_harmed(columns[name], stored[name])]
    texts = [name for name in doubtful if _is_same_text(columns[name], stored[name])]
    others = _left_alone(frame, table, read, [name for name in doubtful if name not in texts])
    kept = texts + others
    if not kept and not objects:
        return result
    if is_dry_run:
        changes.announce_types(_features(result, kept), _features(table, kept))
    elif others and notices.is_due("map"):
        map_notices.notice(_features(table, others), _features(result, others))
    columns.update((name, stored[name]) for name in kept + objects)
    return pa.Table.from_arrays(list(columns.values()), names=list(columns))


def _converted(frame: Any, without: list[str], with_feature: Collection[str]) -> pa.Table:
    if not isinstance(frame, pd.DataFrame):
        return frames.from_polars(frame)
    frame = frame.assign(**dict.fromkeys(without, 0)) if without else frame
    prepared = frames.prepare(frame, with_feature=with_feature)
    return pa.Table.from_pandas(prepared, nthreads=1)  # starting threads for each batch costs more than they save


def _left_alone(frame: Any, table: pa.Table, read: Read, names: list[str]) -> list[str]:
    if not names:
        return []
    before = read(table.select(names))
    if type(before) is not type(frame):
        return []
    return [name for name in names if comparing.same(frame[name], before[name])]


def _features(table: pa.Table, names: list[str]) -> Features:
    return Features.from_arrow_schema(table.select(names).schema)


def _is_object(type: pa.DataType) -> bool:
    """Return whether pandas holds the type as objects, as it does Array2D to Array5D, Json, images and sounds."""
    is_stored_file = isinstance(type, pa.StructType) and type.get_field_index("bytes") >= 0
    return is_stored_file or isinstance(type, pa.BaseExtensionType)


def _may_be_harmed(result: pa.ChunkedArray, stored: pa.ChunkedArray) -> bool:
    """Return whether the round trip through a frame may have changed the column."""
    if result.type != stored.type:
        return True
    is_simple = not (result.type.num_fields or result.null_count or stored.null_count)
    return not is_simple and not result.equals(stored)


def _is_same_text(result: pa.ChunkedArray, stored: pa.ChunkedArray) -> bool:
    return layout.is_text(result.type) and layout.is_text(stored.type) and result.equals(stored.cast(result.type))
