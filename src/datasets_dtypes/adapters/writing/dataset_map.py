"""`Dataset.map`: make the job, and hand it to each shard's function and writer."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import wraps
from itertools import starmap
from typing import Any

import pyarrow as pa

from datasets.features.features import Features, _fix_for_backward_compatible_features

from ...arrays import options
from ...arrays.backends import BACKENDS
from ...features.widening import Rules
from ...mode import changes, flag, notices
from ..internals import Dataset
from . import casting, dataset_call
from .job import Effect, Job, JobFingerprint, JobInfo, effect_of_mode


Progress = tuple[int | None, bool, object]  # the shard's rank, whether it is done, and a count or its result


def arguments_of(signature: inspect.Signature, *args: object, **kwargs: object) -> dict[str, Any]:
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments


def _effect(dataset: Dataset) -> Effect | None:
    if dataset._format_type not in BACKENDS:
        return effect_of_mode()
    if flag.declared():
        return effect_of_mode() or Effect.KEEPS_COLUMNS
    has_options = options.any_new(dataset._format_type, dataset._format_kwargs)
    return Effect.WRITES if has_options else effect_of_mode()


def job_for(dataset: Dataset, effect: Effect, cache_file_name: str | None) -> Job:
    job = Job(effect, dataset._info.features, reads_tensors=dataset._format_type in BACKENDS)
    if cache_file_name is not None:
        job.has_named_file = True
        job.source_files = frozenset(each["filename"] for each in dataset.cache_files)
    return job


def _job(dataset: Dataset, effect: Effect, arguments: Mapping[str, Any]) -> Job:
    job = job_for(dataset, effect, arguments["cache_file_name"])
    target = arguments["features"]
    as_json = arguments.get("on_mixed_types") == "use_json"
    return replace(
        job,
        target=None if target is None else _fix_for_backward_compatible_features(target),
        rules=Rules(job.source, mixed_as_json=as_json, new_keys_as_json=as_json),
        tries_old_type=bool(arguments["try_original_type"]),
        gives_notice=target is None and notices.is_due("map"),
    )


def starts_a_job(map: Callable[..., Dataset]) -> Callable[..., Dataset]:
    signature = inspect.signature(map)

    @wraps(map)
    def wrapper(self: Dataset, *args: object, **kwargs: object) -> Dataset:
        effect = _effect(self)
        if effect is None or not len(self):
            return map(self, *args, **kwargs)
        job = _job(self, effect, arguments_of(signature, self, *args, **kwargs))
        twin = copy.copy(self)
        twin._info = JobInfo.of(self._info, job)
        result = map(twin, *args, **kwargs)
        return self if result is twin else without_job(result)

    return wrapper


def without_job(result: Dataset) -> Dataset:
    info = result._info
    if isinstance(info, JobInfo):
        result._info = info.plain()
        if info.job.is_dry_run and not info.was_run:
            changes.announce_cached()
    return result


def runs_the_job(map_single: Callable[..., Iterator[Progress]]) -> Callable[..., Iterator[Progress]]:
    """The work on one shard is done on a twin of it, which is ours to change."""
    signature = inspect.signature(map_single)

    @wraps(map_single)
    def wrapper(*args: object, **kwargs: object) -> Iterator[Progress]:
        arguments = arguments_of(signature, *args, **kwargs)
        shard: Dataset = arguments["shard"]
        if not isinstance(shard._info, JobInfo):
            return map_single(*args, **kwargs)
        shard._info.was_run = True
        job = shard._info.job.for_shard(is_first=not arguments["rank"])
        twin = copy.copy(shard)
        twin._info = JobInfo.of(shard._info, shard._info.job, was_run=True)
        arguments["shard"] = twin
        _drop_unread_columns(twin, arguments)
        arguments["function"] = casting.checked_function(arguments["function"])
        dataset_call.wrap_function(job, twin, arguments)
        if job.effect is not Effect.KEEPS_COLUMNS:
            arguments["new_fingerprint"] = JobFingerprint(arguments["new_fingerprint"])
            arguments["new_fingerprint"].job = job

        def with_shard(rank: int | None, is_done: bool, content: object) -> Progress:
            if is_done and job.widened_buffer is not None:
                content = _opened(job.widened_buffer, job, like=content)
            return rank, is_done, shard if content is twin else content

        return starmap(with_shard, map_single(**arguments))  # unlike a loop, this adds no frame to a traceback

    return wrapper


def _opened(buffer: pa.Buffer, job: Job, like: Any) -> object:
    info = like.info.copy()
    info.features = Features(job.widener.features)
    return type(like).from_buffer(buffer, info=info, split=like.split)


def _drop_unread_columns(shard: Dataset, arguments: Mapping[str, Any]) -> None:
    """Those that the function does not get and the result does not keep, as in `filter(input_columns=...)`."""
    if shard._indices is None or not arguments["input_columns"] or not arguments["remove_columns"]:
        return
    unread = set(arguments["remove_columns"]) - set(arguments["input_columns"])
    shard._data = shard._data.select([name for name in shard._data.table.column_names if name not in unread])


def ignores_format(method: Callable[..., Dataset]) -> Callable[..., Dataset]:
    """Show Python values to a method whose own `map` makes labels of what it sees, a NaN or a tensor's repr too."""

    @wraps(method)
    def wrapper(self: Dataset, *args: object, **kwargs: object) -> Dataset:
        if self._format_type in (None, "custom") or not flag.declared():
            return method(self, *args, **kwargs)
        return with_format_of(self, method(self.with_format(None), *args, **kwargs))

    return wrapper


def with_format_of(model: Dataset, dataset: Dataset) -> Dataset:
    return dataset.with_format(
        model._format_type, model._format_columns, model._output_all_columns, format_kwargs=model._format_kwargs
    )
