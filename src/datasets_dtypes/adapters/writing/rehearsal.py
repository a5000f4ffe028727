"""Warning mode: stock does each write, and ours is rehearsed beside it to say what will change."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any

import pyarrow as pa

import datasets
from datasets.arrow_writer import ArrowWriter
from datasets.features.features import Features, get_nested_type

from ...arrays import layout
from ...arrays.backends import BACKENDS
from ...features import comparing, encode, surprises, widening
from ...mode import changes, flag
from .. import internals
from .writer import ExactWriter, Job, MarkedFeatures


_SAMPLE_ROWS = 1000


@contextmanager
def _rehearsal() -> Iterator[None]:
    try:
        with flag.forced(False):
            yield
    except (pa.ArrowException, ValueError, TypeError, OverflowError, KeyError) as error:
        changes.announce_refusal(error)


def _announce_types(old: internals.Features, new: internals.Features) -> None:
    for name, feature in new.items():
        if old.get(name, feature) != feature:
            changes.announce_type(name, old[name], feature)


def rehearses_entry(method: Callable[..., internals.Dataset]) -> Callable[..., internals.Dataset]:
    """For the ways in that take all their values at once."""

    @wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> internals.Dataset:
        if not flag.warns():
            return method(*args, **kwargs)
        # These methods put the features that they find into the `info` that they are given.
        again, again_by_name = list(map(_own_info, args)), {name: _own_info(each) for name, each in kwargs.items()}
        result = method(*args, **kwargs)
        given = [*args, *kwargs.values()]
        given += [value for each in given if isinstance(each, dict) for value in each.values()]
        if not any(isinstance(each, Iterator) for each in given):  # which is used up
            with _rehearsal():
                new = method(*again, **again_by_name)._info.features
                _announce_types(result._info.features, new)
        return result

    return wrapper


def _own_info(argument: Any) -> Any:
    return copy.copy(argument) if isinstance(argument, datasets.DatasetInfo) else argument


def rehearsed_example(example: Mapping[str, Any], features: internals.Features) -> Mapping[str, Any]:
    """For a stream's rows."""
    if flag.warns():
        with _rehearsal():
            encode.FOR_PYTHON_STREAM.example(features, example)
    return example


class _Rehearsed(Features):  # type: ignore[misc]
    """Features that make the writer which is given them rehearse."""

    def __init__(self, features: internals.Features, job: Job, reads_tensors: bool = False) -> None:
        super().__init__(features)
        self.job, self.reads_tensors = job, reads_tensors

    def copy(self) -> "_Rehearsed":
        return _Rehearsed(super().copy(), self.job, self.reads_tensors)

    def encode_example(self, example: Mapping[str, Any]) -> Any:
        if self.job.previous is not None:
            return example
        with _rehearsal():
            encode.FOR_WRITER.example(self, example)
        return super().encode_example(example)


def rehearses_shard(map_single: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    signature = inspect.signature(map_single)

    @wraps(map_single)
    def wrapper(*args: Any, **kwargs: Any) -> Iterator[Any]:
        if not flag.warns():
            yield from map_single(*args, **kwargs)
            return
        arguments = signature.bind(*args, **kwargs)
        arguments.apply_defaults()
        given = arguments.arguments
        shard: internals.Dataset = given["shard"]
        twin = given["shard"] = copy.copy(shard)
        infers, previous = given["features"] is None, shard._info.features
        if infers:
            twin._info = copy.copy(shard._info)
            job = Job(previous, bool(given["try_original_type"]))
            twin._info.features = _Rehearsed(previous, job, shard._format_type in BACKENDS)
        else:
            given["features"] = _Rehearsed(given["features"], Job())
        for rank, is_done, content in map_single(**given):
            if is_done and infers and content is not twin:
                _announce_kept(shard, content)
            yield rank, is_done, shard if content is twin else content

    return wrapper


def _announce_kept(source: internals.Dataset, result: internals.Dataset) -> None:
    """A column that reads as it did before will keep its feature."""
    old, new, format = source._info.features, result._info.features, source._format_type
    names = [name for name in old if new.get(name, old[name]) != old[name]]
    if names and format not in ("arrow", "custom") and len(source) == len(result):
        with flag.forced(True):
            before, after = (
                each.with_format(format, names, **source._format_kwargs)[:_SAMPLE_ROWS] for each in (source, result)
            )
        _announce_types(new, {name: old[name] for name in names if comparing.same(after[name], before[name])})


def rehearses_generator(prepare_split_single: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    @wraps(prepare_split_single)
    def wrapper(self: internals.Builder, *args: Any, **kwargs: Any) -> Iterator[Any]:
        if not (flag.warns() and hasattr(self.config, "generator")):
            yield from prepare_split_single(self, *args, **kwargs)
            return
        features = self.info.features
        self.info.features = _Rehearsed(features or {}, Job({} if features is None else None))
        try:
            yield from prepare_split_single(self, *args, **kwargs)
        finally:
            self.info.features = features

    return wrapper


def adopt(self: Any, features: Any) -> tuple[Any, Any]:
    """A new writer, and the features that stock would have given it."""
    if not isinstance(features, _Rehearsed) or type(self) is not ArrowWriter:
        return self, features
    self.__class__, self.rehearsed = _RehearsingWriter, features
    self.understudy = _Understudy(MarkedFeatures(features, features.job), stream=pa.MockOutputStream())
    return self, None if features.job.previous == {} else Features(features)


class _Understudy(ExactWriter):
    """Finds the features, and keeps no row."""

    def __init__(self, features: MarkedFeatures, stream: pa.NativeFile) -> None:
        super().__init__(features=features, stream=stream)
        self.begin(features.job)

    def _write_columns(self, columns: dict[str, widening.Column], tried: internals.Features) -> None:
        self.widener = self.widener or widening.Widener(self.job.previous, widening.Promotion(self.mixed_as_json))
        self.widener.meet(columns)
        for name, column in columns.items():
            self.widener.cast_column(name, column.array)


class _RehearsingWriter(ArrowWriter):  # type: ignore[misc]
    rehearsed: _Rehearsed
    understudy: _Understudy

    def _rehearse(self, batch: Mapping[str, Any], are_cells: bool) -> None:
        self.understudy.on_mixed_types = getattr(self, "on_mixed_types", None)
        with _rehearsal():
            self.understudy.write_values(batch, are_cells)

    def write_examples_on_file(self) -> None:
        rows = [row for row, _ in self.current_examples]
        super().write_examples_on_file()
        if rows:
            self._rehearse({name: [row.get(name) for row in rows] for name in rows[0]}, are_cells=True)

    def write_batch(self, batch_examples: Mapping[str, Any], *args: Any, **kwargs: Any) -> None:
        is_own_call = bool(self.current_examples)  # some releases write their waiting rows this way
        super().write_batch(batch_examples, *args, **kwargs)
        if not is_own_call and any(map(len, batch_examples.values())):
            self._rehearse(batch_examples, are_cells=False)

    def finalize(self, *args: Any, **kwargs: Any) -> Any:
        result = super().finalize(*args, **kwargs)
        if widener := self.understudy.widener:
            _announce_types(self._features, dict(filter(self._is_foreseen, widener.features.items())))
        return result

    def _is_foreseen(self, column: tuple[str, Any]) -> bool:
        """A function that is given int64 and float32 returns them. It will not, once it is given declared dtypes."""
        name, feature = column
        if not self.rehearsed.reads_tensors or name not in self.rehearsed:
            return True
        types = {type for _, type in layout.leaf_types(get_nested_type(feature))}
        is_as_read = not types.isdisjoint([pa.int64(), pa.int32(), pa.float32(), pa.float64()])
        return not is_as_read or surprises.differ_in_kind(feature, self._features[name])
