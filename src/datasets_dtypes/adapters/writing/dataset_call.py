"""The function of `Dataset.map`: what it leaves alone is stored from the Arrow data that it was read from.

The shard is put in the python format, whose lazy rows carry that data to the function's wrapper.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import datasets
from datasets.features.features import cast_to_python_objects, require_decoding
from datasets.formatting import get_formatter
from datasets.formatting.formatting import LazyDict

from ...arrays import arrow_bugs, contents, interop, layout
from ...arrays.backends import BACKENDS
from ...features import comparing, json_text, kinds
from ...features.narrowing import Narrowing
from .. import internals
from ..reading.formatter import conversion_for
from . import calls, frame_results
from .job import Effect, Job, LeftAlone


_FORMATS = (None, "pandas", "polars", *BACKENDS)  # in the others, a function sees the stored data or a transform's
_COUNTED = [("torch", "Tensor"), ("jax", "Array"), ("tensorflow", "Tensor"), ("polars", "Series")]


def wrap_function(job: Job, shard: internals.Dataset, arguments: dict[str, Any]) -> None:
    """Change the shard's format, and the arguments of `_map_single`, if any column could come to harm."""
    # With no function to see its results, a transform has no reason to run.
    copies_rows = job.effect is Effect.WRITES and not job.has_function and shard._format_type != "arrow"
    if shard._format_type not in _FORMATS and not copies_rows:
        return
    watched = _watched(job, shard)
    if not watched:
        return
    function = arguments["function"]
    if job.is_dry_run or arguments["input_columns"] or job.has_function:
        if shard._format_type == "tensorflow" and _filters_by_row(function):
            function = partial(_with_ragged_rows, function)
        call = _DatasetCall(job, shard, watched, arguments)
        arguments.update(function=call.wrap(function), input_columns=None, remove_columns=None)
    shard._format_type = None
    shard._format_kwargs = {}
    shard._format_columns = None


def _watched(job: Job, shard: internals.Dataset) -> set[str]:
    # Python values find their old type again, unless they lose something on the way or are told not to try.
    table = shard._data.table
    if shard._format_type is not None or not job.tries_old_type:
        return set(table.column_names)
    columns = zip(table.column_names, table.columns)
    return {name for name, column in columns if require_decoding(job.source[name]) or _loses_in_python(column)}


def _loses_in_python(column: pa.ChunkedArray) -> bool:
    # `datetime.time` has no nanoseconds, and Array2D to Array5D read their nulls as NaN.
    if any(type == pa.time64("ns") for _, type in layout.leaf_types(column.type)):
        return True
    if not isinstance(column.type, pa.BaseExtensionType):
        return layout.holds_extension(column.type)
    leaves = (values for _, values in contents.leaves(column))
    return bool(column.null_count) or any(values.null_count or not len(values) for values in leaves)


def _filters_by_row(function: Callable[..., object]) -> bool:
    if not isinstance(function, partial):
        return False
    return function.func is datasets.arrow_dataset.get_indices_from_mask_function and not function.args[1]


def _with_ragged_rows(function: Callable[..., object], first: object, /, *args: object, **kwargs: object) -> object:
    # `filter` counts the rows of its first column with `len`, which a RaggedTensor lacks.

    def rows(column: Any) -> object:
        return list(column) if interop.is_instance(column, "tensorflow", "RaggedTensor") else column

    if isinstance(first, Mapping):
        return function({name: rows(column) for name, column in first.items()}, *args, **kwargs)
    return function(rows(first), *args, **kwargs)


class _DatasetCall(calls.Call[LazyDict]):
    def __init__(self, job: Job, shard: internals.Dataset, watched: set[str], arguments: Mapping[str, Any]) -> None:
        features = job.source
        formatter = get_formatter(shard._format_type, features=shard._info.features, **shard._format_kwargs)
        super().__init__(formatter, arguments["input_columns"], features, job.target, job.promotion)
        self.job = job
        self.format = shard._format_type
        self.batched: bool = arguments["batched"]
        self.watched = watched.intersection(self.input_columns or watched)
        self.remove_columns = set(arguments["remove_columns"] or ())
        self.hands_out_source = self.format is None and job.effect is Effect.WRITES
        self.adds_to_rows = not (self.batched or self.remove_columns)  # so `map` merges the input and the output
        self.decoded = {name for name, feature in features.items() if require_decoding(feature)}
        reads_cells = self.mode.writes_exactly and not self.batched
        self.json_cells = {name for name in self.decoded if reads_cells and kinds.is_json(features[name])}
        table = shard._data.table
        self.breaks_writing = cache(lambda name: any(map(arrow_bugs.breaks_writing, table[name].chunks)))

    def format_inputs(self, source: LazyDict) -> calls.FunctionInputs:
        if self.format is not None or self.input_columns is not None:
            return super().format_inputs(source)
        notes: calls.Notes = {}
        source.format = partial(self._read_and_note, source.pa_table, notes)
        return calls.FunctionInputs(source, notes)

    def _read_and_note(self, table: pa.Table, notes: calls.Notes, name: str) -> object:
        """Read a column for a lazy row or batch, when the function first asks for it."""
        if name in self.json_cells:  # skipping the formatter's steps makes up for the time of the comparison
            text = table.column(name)[0].as_py()
            value = None if text is None else json_text.loads(text)
        else:
            column = self.formatter.format_column(table.select([name]))
            value = column if self.batched else column[0]
        if name in self.watched:
            notes[name] = self.note(name, value)
        return value

    def note(self, name: str, value: object) -> object:
        if self.format is None and name in self.watched and name not in self.media:
            return comparing.Serialized.of(value) or value
        return super().note(name, value)

    def read(self, source: LazyDict, names: Sequence[str] | None) -> Any:
        if names is None:
            return self._format(source.pa_table)
        return self._format(source.pa_table.select(list(dict.fromkeys(names))))

    def _format(self, table: pa.Table) -> Any:
        return self.formatter.format_batch(table) if self.batched else self.formatter.format_row(table)

    def same(self, name: str, returned: object, before: object) -> bool:
        if name not in self.decoded:
            return comparing.same(returned, before)
        if comparing.same(returned, before, key_order_counts=True):
            return True
        return comparing.same(_files(returned), _files(before), key_order_counts=True)

    def finish(self, source: LazyDict, given: calls.FunctionInputs, output: object) -> object:
        """Put the function's values into the lazy row. `map` takes the unread columns from its table."""
        is_source = given.item is source
        if type(output) is dict and is_source and self.adds_to_rows and self.watched.isdisjoint(output):
            if read := self.watched.intersection(source.data) - source.keys_to_format:
                self._mark(source, given.notes, source.data, read)
            return output
        if not isinstance(output, Mapping):
            return frame_results.to_table(output, source.pa_table, self._format, self.retyped, self.job.is_dry_run)
        returned = _read_so_far(output) if isinstance(output, LazyDict) else output
        if self.batched and not all(map(_is_batch, returned.values())):
            return output  # for `map` to refuse
        # The python format keeps what is done to the input itself, and a frame only what is returned.
        values = {**_read_so_far(source), **returned}
        removed = self.remove_columns if isinstance(given.item, Mapping) else set(source.pa_table.column_names)
        if not isinstance(output, LazyDict):
            removed = removed - returned.keys()
        for name in removed:
            values.pop(name, None)
            source.data.pop(name, None)
        source.keys_to_format.difference_update(values)
        self._mark(source, given.notes, values, self.watched.intersection(values))
        if given.promoted and self.job.target is None and self.mode.writes_exactly:
            values = self._narrowed(given, values)
        source.data.update(values)
        if not self.batched:
            return {}
        unread = source.keys_to_format
        return {name: value for name, value in values.items() if name not in unread and _is_counted(value)}

    def _narrowed(self, given: calls.FunctionInputs, values: Mapping[str, object]) -> dict[str, object]:
        """Return each value in the narrow dtype of the column that it overwrites, or of the input that it is."""
        as_stored = Narrowing({path: (leaf.dtype, leaf.stored) for path, leaf in given.promoted.items()})
        narrowed = dict(values)
        as_read = None
        inputs = {id(value): name for name, value in given.values.items()}
        for name, value in values.items():
            if id(value) in inputs and given.values.get(name) is not value:
                as_read = as_read or self._as_read(given)
                narrowed[name] = as_read.apply(inputs[id(value)], value)
            elif name in given.values and self.job.tries_old_type:
                narrowed[name] = as_stored.apply(name, value)
        return narrowed

    def _as_read(self, given: calls.FunctionInputs) -> Narrowing:
        backend = conversion_for(self.formatter).reader.backend
        if backend.name in self.mode.casting_formats:  # so a read is promoted too
            return Narrowing({})
        dtypes = {}
        for path, leaf in given.promoted.items():
            as_read = backend.promoted(leaf.stored) if self.mode.promotes else backend.default_dtype(leaf.stored)
            dtypes[path] = (leaf.dtype, as_read)
        return Narrowing(dtypes)

    def _mark(self, source: LazyDict, notes: calls.Notes, values: dict[str, object], names: set[str]) -> None:
        """Put the stored data in place of those of these values that the function has left alone."""
        table = source.pa_table
        kept = set()
        doubtful = []
        for name in names:
            if name in self.images and self._is_from_its_files(name, table, notes, values[name]):
                kept.add(name)
            elif name not in self.retyped or table[name].null_count == len(table):  # NaN is a null under any feature
                doubtful.append(name)
        kept |= self.left_alone(source, notes, values, doubtful)
        if self.batched and self.job.reads_tensors and not self.job.is_dry_run:
            for name in names - kept:
                values[name] = _with_its_nulls(values[name], table[name])
        for name in kept:
            if self.hands_out_source and not self.breaks_writing(name):
                # `map` takes it from the table, and a row that the function holds on to stays readable.
                source.keys_to_format.add(name)
                continue
            stored = arrow_bugs.repacked(table[name]) if self.breaks_writing(name) else table[name]
            values[name] = stored if self.job.effect is Effect.KEEPS_COLUMNS else LeftAlone(stored, values[name])

    def _is_from_its_files(self, name: str, table: pa.Table, notes: calls.Notes, value: object) -> bool:
        # The encoder would store the paths of such images, whatever was done to them. It saves decoding again.
        if name in self.retyped or not comparing.are_the_objects(value, notes.get(name)):
            return False
        return _are_opened_from(value, table[name] if self.batched else table[name][0])


def _with_its_nulls(value: object, stored: pa.ChunkedArray) -> object:
    # Ints with nulls are read as floats with NaN. A NaN in each of the same places is a null again.
    if not (stored.null_count and pa.types.is_integer(stored.type) and interop.is_array(value)):
        return value
    floats = interop.unpack(value)
    gaps = layout.missing(stored)
    if type(floats) is np.ndarray and floats.dtype == np.float64 and np.array_equal(np.isnan(floats), gaps):
        return np.ma.MaskedArray(floats, gaps)
    return value


def _files(value: Any) -> object:
    # Sounds, videos, scans and PDFs cannot be compared, but the files that they would be stored as can.
    if isinstance(value, Mapping):
        return {key: _files(each) for key, each in value.items()}
    if isinstance(value, list) or comparing.holds_objects(value):
        return list(map(_files, value))
    return value if interop.is_array(value) or interop.is_image(value) else cast_to_python_objects(value)


def _are_opened_from(images: object, stored: pa.Scalar | pa.ChunkedArray) -> bool:
    # `stored` stays in Arrow, since its Python value would copy the bytes of every sound or image.
    if isinstance(images, list):
        cells = stored.values if isinstance(stored, pa.ListScalar) else stored
        if not isinstance(cells, (pa.Array, pa.ChunkedArray)):
            return False
        return len(images) == len(cells) and all(map(_are_opened_from, images, cells))
    path = getattr(images, "filename", "") if interop.is_image(images) else ""
    return bool(path) and isinstance(stored, pa.Scalar) and stored.as_py() == {"bytes": None, "path": path}


def _read_so_far(lazy: LazyDict) -> dict[str, object]:
    return {name: lazy.data[name] for name in lazy.data if name not in lazy.keys_to_format}


def _is_batch(values: object) -> bool:
    return isinstance(values, (list, np.ndarray, pd.Series)) or interop.is_array(values)


def _is_counted(values: object) -> bool:
    # `map` accepts these as a function's result, and counts their rows to protect a search index.
    if isinstance(values, (list, np.ndarray, pd.Series)):
        return True
    return any(interop.is_instance(values, module, name) for module, name in _COUNTED)
