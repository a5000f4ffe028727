"""`Dataset.map` under a format: what the function leaves alone is stored from the Arrow data it was read from."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from datasets.features.features import cast_to_python_objects, require_decoding
from datasets.formatting import format_table, get_formatter
from datasets.formatting.formatting import LazyDict

from ...arrays import interop, options
from ...arrays.backends import BACKENDS
from ...mode import flag
from . import calls
from .calls import Returned, around


def prepare(
    shard: Any,
    function: Callable[..., Any],
    input_columns: list[str] | None,
    remove_columns: list[str] | None,
    batched: bool,
    try_original_type: bool | None = True,
) -> tuple[Any, Callable[..., Any], list[str] | None, list[str] | None]:
    """Have `map` pass Arrow tables to a wrapper, which formats them for `function` and sorts out what it returns."""
    format = shard._format_type
    if not (flag.declared() or (format in BACKENDS and options.any_new(format, shard._format_kwargs))):
        return shard, function, input_columns, remove_columns
    # Python values find their old type again, unless they lose something on the way or are told not to try.
    watched = {
        field.name
        for field in shard._data.schema
        if format is not None
        or not try_original_type
        or require_decoding(shard._info.features[field.name])
        or _loses_in_python(field.type)
    }
    if format not in (None, "pandas", "polars", *BACKENDS) or not watched:
        return shard, function, input_columns, remove_columns

    tables = copy.copy(shard)
    tables._format_type, tables._format_kwargs, tables._format_columns = "arrow", {}, None
    # `map()` with no function, as in `flatten_indices`, has no need to read a value.
    if getattr(function, "__qualname__", None) == "Dataset.map.<locals>.<lambda>" and not input_columns:
        return tables, lambda table, *_: table.drop_columns(remove_columns or []), None, None
    call = _Call(shard, watched, input_columns, remove_columns or (), batched, bool(try_original_type))
    if format == "tensorflow" and _filters_by_row(function):
        function = partial(_with_ragged_rows, function)
    return tables, around(function, call.inputs, call.outputs), None, None


def ignores_format(method: Callable[..., Any]) -> Callable[..., Any]:
    """Show Python values to a method whose own `map` makes labels of what it sees, a NaN or a tensor's repr too."""

    @wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if self._format_type in (None, "custom") or not flag.declared():
            return method(self, *args, **kwargs)
        result = method(self.with_format(None), *args, **kwargs)
        return result.with_format(
            self._format_type, self._format_columns, self._output_all_columns, format_kwargs=self._format_kwargs
        )

    return wrapper


def _filters_by_row(function: Any) -> bool:
    is_filter = (
        isinstance(function, partial) and getattr(function.func, "__name__", "") == "get_indices_from_mask_function"
    )
    return is_filter and not function.args[1]


def _with_ragged_rows(function: Callable[..., Any], first: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`filter` counts the rows of its first column with `len`, which a RaggedTensor lacks."""

    def rows(column: Any) -> Any:
        return list(column) if interop.is_instance(column, "tensorflow", "RaggedTensor") else column

    first = {name: rows(column) for name, column in first.items()} if isinstance(first, Mapping) else rows(first)
    return function(first, *args, **kwargs)


def _loses_in_python(type: pa.DataType) -> bool:
    """`datetime.time` has no nanoseconds, and Array2D to Array5D read their nulls as NaN."""
    if isinstance(type, pa.BaseExtensionType) or type == pa.time64("ns"):
        return True
    return any(_loses_in_python(type.field(index).type) for index in range(type.num_fields))


class _Call:
    def __init__(
        self,
        shard: Any,
        watched: set[str],
        input_columns: list[str] | None,
        remove_columns: Sequence[str],
        batched: bool,
        tries_old_type: bool,
    ) -> None:
        self.watched, self.input_columns, self.remove_columns = watched, input_columns, remove_columns
        self.batched, self.tries_old_type = batched, tries_old_type
        features, format = shard.features, shard._format_type
        self.decoded = {name for name, feature in features.items() if require_decoding(feature)}
        self.formatter = get_formatter(format, features=features, **shard._format_kwargs)
        is_lazy = format is None and not input_columns
        self.input_formatter = get_formatter(None, features=features, lazy=True) if is_lazy else self.formatter

    def _read(self, table: pa.Table, formatter: Any = None, columns: list[str] | None = None) -> Any:
        key = range(table.num_rows) if self.batched else 0
        return format_table(table, key, formatter=formatter or self.formatter, format_columns=columns)

    def inputs(self, table: pa.Table) -> tuple[Any, Sequence[Any]]:
        given = self._read(table, self.input_formatter, self.input_columns)
        return given, [given] if self.input_columns is None else [given[name] for name in self.input_columns]

    def outputs(self, table: pa.Table, given: Any, output: Any) -> Any:
        if not isinstance(output, Mapping):
            return calls.frame_to_table(output, table, self._read)
        is_lazy = isinstance(output, LazyDict)
        values = _read_so_far(output) if is_lazy else dict(output)
        if self.batched and not all(map(_is_batch, values.values())):
            return values  # for `map` to refuse
        names = table.column_names if isinstance(given, Mapping) else []
        if isinstance(given, LazyDict):  # the python format keeps what is done to the input itself
            names = list(given.data)
            values = {**{k: v for k, v in _read_so_far(given).items() if k not in self.remove_columns}, **values}
        if is_lazy:
            values = {name: value for name, value in values.items() if name not in self.remove_columns}
        columns = {
            name: Returned(None, table[name], tries_old_type=self.tries_old_type)
            for name in names
            if name not in self.remove_columns and name in table.column_names
        }
        for name, value in values.items():
            stored = table[name] if self._is_unchanged(name, value, table, given) else None
            columns[name] = Returned(value, stored, name in self.decoded, self.tries_old_type)
        return columns

    def _is_unchanged(self, name: str, value: Any, table: pa.Table, given: Any) -> bool:
        if name not in self.watched or not isinstance(given, Mapping) or name not in given:
            return False
        # Decoding is dear, so look at the function's own input first.
        if name in self.decoded:
            if not calls.same(value, given[name]):
                return False
            if _are_opened_from(value, table[name] if self.batched else table[name][0]):
                return True  # the encoder would store their paths, whatever was done to them
        # Read again, since the function may have changed its input in place.
        fresh = self._read(table.select([name]))[name]
        return calls.same(value, fresh) or (name in self.decoded and calls.same(_files(value), _files(fresh)))


def _files(value: Any) -> Any:
    """Sounds, videos, scans and PDFs cannot be compared, but the files that they would be stored as can."""
    if isinstance(value, Mapping):
        return {key: _files(each) for key, each in value.items()}
    if isinstance(value, list) or calls.holds_objects(value):
        return list(map(_files, value))
    return value if interop.is_array(value) or interop.is_image(value) else cast_to_python_objects(value)


def _are_opened_from(images: Any, stored: Any) -> bool:
    """`stored` stays in Arrow, since its Python value would copy the bytes of every sound or image."""
    if isinstance(images, list):
        cells = stored.values if isinstance(stored, pa.ListScalar) else stored
        is_list = isinstance(cells, (pa.Array, pa.ChunkedArray))
        return is_list and len(images) == len(cells) and all(map(_are_opened_from, images, cells))
    path = getattr(images, "filename", "") if interop.is_image(images) else ""
    return bool(path) and stored.as_py() == {"bytes": None, "path": path}


def _read_so_far(lazy: Any) -> dict[str, Any]:
    return {name: value for name, value in lazy.data.items() if name not in lazy.keys_to_format}


def _is_batch(values: Any) -> bool:
    return isinstance(values, (list, np.ndarray, pd.Series)) or interop.is_array(values)
