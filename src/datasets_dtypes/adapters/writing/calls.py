"""Call a `map` function on formatted values, and tell what it changed from what it left alone.

Datasets and streams share this. They differ in their source, which is what a function's input is made from.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from datasets.features.features import Features

from ...arrays import interop, layout
from ...features import comparing, frames, surprises
from ...mode import notices


class Call:
    def __init__(self, input_columns: Sequence[str] | None) -> None:
        self.input_columns = input_columns

    def read(self, source: Any, names: Sequence[str] | None) -> Any:
        """These columns of the source, or all of them, as the function sees them."""
        raise NotImplementedError

    def finish(self, source: Any, given: Any, offered: Mapping[str, Any], output: Any) -> Any:
        """What `datasets` gets in place of the function's output. `offered` is `given` before the call."""
        raise NotImplementedError

    def same(self, name: str, returned: Any, given: Any) -> bool:
        return comparing.same(returned, given)

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def start(source: Any) -> tuple[Any, Mapping[str, Any], list[Any]]:
            given = self.read(source, self.input_columns)
            arguments = [given] if self.input_columns is None else [given[name] for name in self.input_columns]
            return given, dict(given) if type(given) is dict else {}, arguments

        def wrapper(source: Any, /, *extra: Any, **kwargs: Any) -> Any:
            given, offered, arguments = start(source)
            return self.finish(source, given, offered, function(*arguments, *extra, **kwargs))

        async def async_wrapper(source: Any, /, *extra: Any, **kwargs: Any) -> Any:
            given, offered, arguments = start(source)
            return self.finish(source, given, offered, await function(*arguments, *extra, **kwargs))

        return async_wrapper if inspect.iscoroutinefunction(function) else wrapper

    def unchanged(
        self, source: Any, offered: Mapping[str, Any], values: Mapping[str, Any], names: Iterable[str]
    ) -> set[str]:
        """Those of `names` whose values are what the function was given."""
        given = {name: offered.get(name, source) for name in names}
        # Arrays and lists are read again, since the function may have changed them in place.
        if mutable := [name for name, value in given.items() if not comparing.is_immutable(value)]:
            fresh = self.read(source, mutable)
            given.update((name, fresh[name]) for name in mutable)
        return {name for name, value in given.items() if self.same(name, values[name], value)}


def frame_to_table(output: Any, table: pa.Table, read: Callable[[pa.Table], Any]) -> Any:
    """A pandas or Polars frame as Arrow, with the columns that it leaves alone taken from `table` itself."""
    is_pandas = isinstance(output, pd.DataFrame)
    if not is_pandas and not interop.is_instance(output, "polars", "DataFrame"):
        return output
    types = dict(zip(table.column_names, table.schema.types)) if len(output) == len(table) else {}
    shared = [name for name in (output.columns.tolist() if is_pandas else output.columns) if name in types]

    def left_alone(names: list[str]) -> list[str]:
        given: Any = read(table.select(names)) if names else None
        return [name for name in names if type(given) is type(output) and comparing.same(output[name], given[name])]

    # Arrow cannot take these back from a frame, so they are compared first.
    kept = left_alone([name for name in shared if _is_read_as_objects(types[name])])
    if is_pandas:
        result = pa.Table.from_pandas(frames.prepare(output.assign(**dict.fromkeys(kept, 0)) if kept else output))
    else:
        result = output.to_arrow()
    if not kept and result.select(shared).equals(table.select(shared)):
        return result
    columns, stored = (dict(zip(each.column_names, each.columns)) for each in (result, table))
    doubtful = [name for name in set(shared) - set(kept) if not _speaks_for_itself(columns[name], stored[name])]
    widened = [name for name in doubtful if _is_same_text(columns[name], stored[name])]
    kept += widened + left_alone([name for name in doubtful if name not in widened])
    if not kept:
        return result
    if notices.is_due("map"):
        names = [name for name in kept if name in doubtful]
        surprises.notice(*(Features.from_arrow_schema(each.select(names).schema) for each in (table, result)))
    columns.update((name, stored[name]) for name in kept)
    return pa.table(columns)


def _is_read_as_objects(type: pa.DataType) -> bool:
    """Array2D to Array5D, Json, and the structs in which images and sounds are stored."""
    if isinstance(type, pa.BaseExtensionType) or (
        isinstance(type, pa.StructType) and type.get_field_index("bytes") >= 0
    ):
        return True
    return type.num_fields > 0 and any(_is_read_as_objects(type.field(at).type) for at in range(type.num_fields))


def _speaks_for_itself(result: pa.ChunkedArray, stored: pa.ChunkedArray) -> bool:
    """Whether the way through a frame has surely done nothing to the column, changed or not."""
    if result.type != stored.type:
        return False
    return (not result.type.num_fields and not result.null_count and not stored.null_count) or result.equals(stored)


def _is_same_text(result: pa.ChunkedArray, stored: pa.ChunkedArray) -> bool:
    return layout.is_text(result.type) and layout.is_text(stored.type) and result.equals(stored.cast(result.type))
