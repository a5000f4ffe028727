"""`Dataset.map`: what the function leaves alone is stored from the Arrow data that it was read from.

`map` is run on a twin of the dataset in the python format, whose lazy rows carry that data to the function's wrapper.
"""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial, wraps
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import datasets
from datasets.features.features import Image, cast_to_python_objects, require_decoding
from datasets.formatting import get_formatter
from datasets.formatting.formatting import LazyDict

from ...arrays import casts, interop, layout, options
from ...arrays.backends import BACKENDS
from ...features import comparing, fit
from ...mode import flag, notices
from .. import internals
from . import calls
from .writer import Job, MarkedFeatures


def keeps_values(map_single: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    """Give the work on one shard our writer, and its function our wrapper."""
    signature = inspect.signature(map_single)

    @wraps(map_single)
    def wrapper(*args: Any, **kwargs: Any) -> Iterator[Any]:
        arguments = signature.bind(*args, **kwargs)
        arguments.apply_defaults()
        given = arguments.arguments
        shard: internals.Dataset = given["shard"]
        format = shard._format_type
        has_options = format in BACKENDS and options.any_new(format, shard._format_kwargs)
        is_exact = flag.writes_exactly() or (has_options and not flag.declared())
        twin = given["shard"] = copy.copy(shard)
        if is_exact:
            _mark_features(twin, given)
        if is_exact or (format in BACKENDS and flag.declared()):
            _wrap_function(twin, given)
        for rank, is_done, content in map_single(**given):
            yield rank, is_done, shard if content is twin else content

    return wrapper


def _mark_features(twin: internals.Dataset, given: dict[str, Any]) -> None:
    if given["features"] is not None:
        given["features"] = MarkedFeatures(given["features"], Job())
    else:
        previous, twin._info = twin._info.features, copy.copy(twin._info)
        gives_notice = not given["rank"] and notices.is_due("map")  # one shard speaks for all
        twin._info.features = MarkedFeatures(previous, Job(previous, bool(given["try_original_type"]), gives_notice))


def _wrap_function(twin: internals.Dataset, given: dict[str, Any]) -> None:
    format, function, features = twin._format_type, given["function"], twin._info.features
    # Python values find their old type again, unless they lose something on the way or are told not to try.
    watched = {
        name
        for name, column in zip(twin._data.table.column_names, twin._data.table.columns)
        if format is not None
        or not given["try_original_type"]
        or require_decoding(features[name])
        or _loses_in_python(column)
    }
    if format not in (None, "pandas", "polars", *BACKENDS) or not watched:
        return
    # `map()` with no function, as in `flatten_indices`, has no need to read a value.
    is_default = (
        inspect.isfunction(function) and function.__code__ in inspect.unwrap(datasets.Dataset.map).__code__.co_consts
    )
    if not is_default or given["input_columns"]:
        if format == "tensorflow" and _filters_by_row(function):
            function = partial(_with_ragged_rows, function)
        call = _DatasetCall(twin, watched, given["input_columns"], given["remove_columns"] or (), given["batched"])
        given.update(function=call.wrap(function), input_columns=None, remove_columns=None)
    twin._format_type, twin._format_kwargs, twin._format_columns = None, {}, None


def ignores_format(method: Callable[..., Any]) -> Callable[..., Any]:
    """Show Python values to a method whose own `map` makes labels of what it sees, a NaN or a tensor's repr too."""

    @wraps(method)
    def wrapper(self: internals.Dataset, *args: Any, **kwargs: Any) -> Any:
        if self._format_type in (None, "custom") or not flag.declared():
            return method(self, *args, **kwargs)
        result = method(self.with_format(None), *args, **kwargs)
        return result.with_format(
            self._format_type, self._format_columns, self._output_all_columns, format_kwargs=self._format_kwargs
        )

    return wrapper


def _filters_by_row(function: Any) -> bool:
    is_filter = (
        isinstance(function, partial) and function.func is datasets.arrow_dataset.get_indices_from_mask_function
    )
    return is_filter and not function.args[1]


def _with_ragged_rows(function: Callable[..., Any], first: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`filter` counts the rows of its first column with `len`, which a RaggedTensor lacks."""

    def rows(column: Any) -> Any:
        return list(column) if interop.is_instance(column, "tensorflow", "RaggedTensor") else column

    first = {name: rows(column) for name, column in first.items()} if isinstance(first, Mapping) else rows(first)
    return function(first, *args, **kwargs)


def _loses_in_python(column: pa.ChunkedArray) -> bool:
    """`datetime.time` has no nanoseconds, and Array2D to Array5D read their nulls as NaN."""
    if any(type == pa.time64("ns") for _, type in layout.leaf_types(column.type)):
        return True
    if not isinstance(column.type, pa.BaseExtensionType):
        return layout.holds_extension(column.type)
    return bool(column.null_count) or any(values.null_count or not len(values) for _, values in layout.leaves(column))


class _DatasetCall(calls.Call):
    def __init__(
        self,
        shard: internals.Dataset,
        watched: set[str],
        input_columns: list[str] | None,
        remove_columns: Sequence[str],
        batched: bool,
    ) -> None:
        super().__init__(input_columns)
        self.watched = watched.intersection(input_columns or watched)
        self.remove_columns, self.batched = set(remove_columns), batched
        features, self.format, table = shard._info.features, shard._format_type, shard._data.table
        self.decoded = {name for name, feature in features.items() if require_decoding(feature)}
        self.images = {name for name in self.decoded if fit.has_part(features[name], _is_image)}
        self.formatter = get_formatter(self.format, features=features, **shard._format_kwargs)
        self.breaks_writing = cache(lambda name: any(map(layout.breaks_writing, table[name].chunks)))

    def read(self, source: LazyDict, names: Sequence[str] | None) -> Any:
        if self.format is not None:
            table = source.pa_table if names is None else source.pa_table.select(list(dict.fromkeys(names)))
            return self._format(table)
        return source if names is None else {name: source.format(name) for name in names}

    def _format(self, table: pa.Table) -> Any:
        return self.formatter.format_batch(table) if self.batched else self.formatter.format_row(table)

    def same(self, name: str, returned: Any, given: Any) -> bool:
        if self.format is None and comparing.same_python(returned, given):
            return True
        if name not in self.decoded:
            return comparing.same(returned, given)
        return comparing.same(returned, given, True) or comparing.same(_files(returned), _files(given), True)

    def finish(self, source: LazyDict, given: Any, offered: Mapping[str, Any], output: Any) -> Any:
        """Leave the changed values in the lazy row, and the rest unread, for `map` to take from its table."""
        table = source.pa_table
        if not isinstance(output, Mapping):
            return calls.frame_to_table(output, table, self._format)
        returned = {} if output is source else _read_so_far(output) if isinstance(output, LazyDict) else output
        if self.batched and not all(map(_is_batch, returned.values())):
            return output  # for `map` to refuse
        # The python format keeps what is done to the input itself, and a frame only what is returned.
        values = {**_read_so_far(source), **returned}
        removed = self.remove_columns if isinstance(given, Mapping) else set(table.column_names)
        for name in removed if isinstance(output, LazyDict) else removed - returned.keys():
            values.pop(name, None)
            source.data.pop(name, None)

        compared = self.watched.intersection(values)
        kept = {name for name in compared & self.images if self._is_from_its_files(name, values[name], table, given)}
        kept |= self.unchanged(source, offered, values, compared - kept)
        if self.batched and self.format in BACKENDS:
            values.update((name, _with_its_nulls(values[name], table[name])) for name in compared - kept)
        source.data.update(values)
        source.keys_to_format.difference_update(values.keys() - kept)
        source.keys_to_format.update(kept)
        for name in filter(self.breaks_writing, kept):
            source[name] = layout.repacked(table[name])
        # `map` counts the rows of these, to protect an index.
        return {
            name: values[name] for name in values if name not in kept and isinstance(values[name], list | np.ndarray)
        }

    def _is_from_its_files(self, name: str, value: Any, table: pa.Table, given: Any) -> bool:
        """The encoder would store the paths of such images, whatever was done to them. It saves decoding again."""
        is_opened = _are_opened_from(value, table[name] if self.batched else table[name][0])
        return is_opened and isinstance(given, Mapping) and name in given and comparing.same(value, given[name])


def _with_its_nulls(value: Any, stored: pa.ChunkedArray) -> Any:
    """Ints with nulls are read as floats with NaN. Whole numbers around the same gaps are ints with nulls again."""
    if not (stored.null_count and pa.types.is_integer(stored.type) and interop.is_array(value)):
        return value
    floats, gaps = interop.unpack(value), layout.missing(stored)
    if type(floats) is np.ndarray and floats.dtype == np.float64 and np.array_equal(np.isnan(floats), gaps):
        for dtype in (layout.number_dtype(stored.type), np.int64):
            with suppress(casts.ValueDoesNotFit):
                return np.ma.MaskedArray(casts.cast(np.where(gaps, 0, floats), np.dtype(dtype)), gaps)
    return value


def _files(value: Any) -> Any:
    """Sounds, videos, scans and PDFs cannot be compared, but the files that they would be stored as can."""
    if isinstance(value, Mapping):
        return {key: _files(each) for key, each in value.items()}
    if isinstance(value, list) or comparing.holds_objects(value):
        return list(map(_files, value))
    return value if interop.is_array(value) or interop.is_image(value) else cast_to_python_objects(value)


def _is_image(feature: Any) -> bool:
    return isinstance(feature, Image)


def _are_opened_from(images: Any, stored: Any) -> bool:
    """`stored` stays in Arrow, since its Python value would copy the bytes of every sound or image."""
    if isinstance(images, list):
        cells = stored.values if isinstance(stored, pa.ListScalar) else stored
        is_list = isinstance(cells, (pa.Array, pa.ChunkedArray))
        return is_list and len(images) == len(cells) and all(map(_are_opened_from, images, cells))
    path = getattr(images, "filename", "") if interop.is_image(images) else ""
    return bool(path) and stored.as_py() == {"bytes": None, "path": path}


def _read_so_far(lazy: LazyDict) -> dict[str, Any]:
    return {name: lazy.data[name] for name in lazy.data if name not in lazy.keys_to_format}


def _is_batch(values: Any) -> bool:
    return isinstance(values, (list, np.ndarray, pd.Series)) or interop.is_array(values)
