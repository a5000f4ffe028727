"""`Dataset.map`: make the job, and hand it to each shard's function and writer."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import starmap
from typing import Any

from datasets.features.features import Features, _fix_for_backward_compatible_features

from ...arrays import options
from ...arrays.backends import BACKENDS
from ...features.widening import Rules
from ...mode import changes, flag, notices
from ..copies import shallow_copy
from ..internals import Dataset
from ..reading import unsigned
from ..seam_kinds import UpstreamCall
from . import casting, dataset_call
from .job import Effect, Job, JobFingerprint, JobInfo, effect_of


Progress = tuple[int | None, bool, object]  # the shard's rank, whether it is done, and a count or its result


def _effect(dataset: Dataset, mode: flag.Mode) -> Effect | None:
    if dataset._format_type not in BACKENDS:
        return effect_of(mode)
    if mode.is_declared:
        return effect_of(mode) or Effect.KEEPS_COLUMNS
    has_options = options.any_new(dataset._format_type, dataset._format_kwargs)
    return Effect.WRITES if has_options else effect_of(mode)


def job_for(dataset: Dataset, effect: Effect, cache_file_name: str | None) -> Job:
    job = Job(effect, dataset._info.features, reads_tensors=dataset._format_type in BACKENDS)
    if cache_file_name is not None:
        job.has_named_file = True
        job.source_files = frozenset(each["filename"] for each in dataset.cache_files)
    return job


def _job(call: UpstreamCall, effect: Effect) -> Job:
    job = job_for(call["self"], effect, call["cache_file_name"])
    target = call["features"]
    as_json = call.get("on_mixed_types") == "use_json"
    has_function = call["function"] is not None
    if has_function and job.reads_tensors and call.mode.is_declared:
        job.promotion = unsigned.promotion_for(call["self"], call["input_columns"], call["batched"])
    return replace(
        job,
        target=None if target is None else _fix_for_backward_compatible_features(target),
        rules=Rules(job.source, mixed_as_json=as_json, new_keys_as_json=as_json),
        has_function=has_function,
        decodes_json=call["self"]._format_type != "arrow",
        tries_old_type=bool(call["try_original_type"]),
        gives_notice=target is None and notices.is_due("map"),
    )


def starts_a_job(call: UpstreamCall) -> Any:
    dataset = call["self"]
    effect = _effect(dataset, call.mode)
    if effect is None or not len(dataset):
        return call.run()
    with_job = shallow_copy(dataset, _info=JobInfo.of(dataset._info, _job(call, effect)))
    result = call.replacing(self=with_job)()
    return dataset if result is with_job else without_job(result)


def without_job(result: Dataset) -> Dataset:
    info = result._info
    if isinstance(info, JobInfo):
        result._info = info.plain()
        if info.job.is_dry_run and not info.was_run:
            changes.announce_cached()
    return result


def runs_the_job(call: UpstreamCall) -> Any:
    # The work on one shard is done on a copy of it, which is ours to change.
    shard: Dataset = call["shard"]
    if not isinstance(shard._info, JobInfo):
        return call.run()
    shard._info.was_run = True
    job = shard._info.job.for_shard(is_first=not call["rank"])
    own_shard = shallow_copy(shard, _info=JobInfo.of(shard._info, shard._info.job, was_run=True))
    arguments = {name: call[name] for name in ("function", "input_columns", "remove_columns", "batched")}
    _drop_unread_columns(own_shard, arguments)
    arguments["function"] = casting.checked_function(arguments["function"])
    dataset_call.wrap_function(job, own_shard, arguments)
    if job.effect is not Effect.KEEPS_COLUMNS:
        arguments["new_fingerprint"] = JobFingerprint(call["new_fingerprint"])
        arguments["new_fingerprint"].job = job

    def with_shard(rank: int | None, is_done: bool, content: Any) -> Progress:
        if is_done and job.widened_buffer is not None:
            info = content.info.copy()
            info.features = Features(job.widener.features)
            content = type(content).from_buffer(job.widened_buffer, info=info, split=content.split)
        return rank, is_done, shard if content is own_shard else content

    progress = call.replacing(shard=own_shard, **arguments)()
    return starmap(with_shard, progress)  # unlike a loop, this adds no frame to a traceback


def _drop_unread_columns(shard: Dataset, arguments: Mapping[str, Any]) -> None:
    """Drop the columns that neither the function nor the result needs, as under `filter(input_columns=...)`."""
    if shard._indices is None or not arguments["input_columns"] or not arguments["remove_columns"]:
        return
    unread = set(arguments["remove_columns"]) - set(arguments["input_columns"])
    shard._data = shard._data.select([name for name in shard._data.table.column_names if name not in unread])


def ignores_format(call: UpstreamCall) -> Any:
    """Show Python values to a method whose own `map` makes labels of what it sees, a NaN or a tensor's repr too."""
    format = call["self"]._format_type
    if format is None or (format == "custom" and not call.mode.writes_exactly):
        return call.run()
    return _in_python_format(call)


def ignores_transform(call: UpstreamCall) -> Any:
    """Show the stored values to `batch`, whose `map` runs under the transform before `datasets` 5.0."""
    return _in_python_format(call) if call["self"]._format_type == "custom" else call.run()


def _in_python_format(call: UpstreamCall) -> Dataset:
    dataset = call["self"]
    return with_format_of(dataset, call.replacing(self=dataset.with_format(None))())


def with_format_of(model: Dataset, dataset: Dataset) -> Dataset:
    format = (model._format_type, model._format_columns, model._output_all_columns)
    return dataset.with_format(*format, format_kwargs=model._format_kwargs)
