"""Datasets that are brought to a common type: the shards of `num_proc`, splits, and those that are concatenated."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from datasets.features.features import Features
from datasets.fingerprint import Hasher
from datasets.table import MemoryMappedTable, concat_tables

from ...features import map_notices, mismatches, widening
from ...features.kinds import ByName, Feature
from ...features.widening import Column, Rules, Widener
from ..internals import Dataset
from ..seam_kinds import UpstreamCall
from . import arrow_files, dataset_map
from .job import Effect, Job, JobInfo


def joins_any_types(call: UpstreamCall) -> Any:
    """Widen the datasets of `concatenate_datasets` and `interleave_datasets`, and the shards of a `map`."""
    datasets = call["dsets"]
    if datasets and isinstance(marked := datasets[0]._info, JobInfo):
        return call.replacing(dsets=_widened_shards(marked.job, datasets))()
    try:
        return call.run()
    except (ValueError, TypeError, AttributeError):
        if call["axis"] != 0 or not call.mode.writes_exactly:
            raise
    parts = [each for each in datasets if len(each)]
    features = {name: _common_to_parts(name, parts) for name in _differing(parts)}
    return call.replacing(dsets=[_widened(each, features, Rules()) for each in parts])()


def _differing(datasets: Sequence[Dataset]) -> list[str]:
    first: dict[str, Feature] = {}
    names = []
    for dataset in datasets:
        for name, feature in dataset._info.features.items():
            if first.setdefault(name, feature) != feature:
                names.append(name)
    return list(dict.fromkeys(names))


def _columns(name: str, datasets: Sequence[Dataset]) -> Iterator[Column]:
    for dataset in datasets:
        if name in dataset._info.features:
            yield Column(dataset.with_format("arrow", [name])[:][name], dataset._info.features[name])


def _common_to_parts(name: str, parts: Sequence[Dataset]) -> Feature:
    columns = list(_columns(name, parts))
    features = [column.feature for column in columns]
    try:
        return widening.common_to_columns(name, columns, Rules(is_strict=True))
    except widening.NoCommonType:
        raise mismatches.error(name, features) from None
    except widening.NoExactType as error:
        raise mismatches.error(name, features, error.reason) from None


def _widened_shards(job: Job, shards: Sequence[Dataset]) -> list[Dataset]:
    shards = [dataset_map.without_job(shard) for shard in shards]
    if job.effect is not Effect.WRITES or job.target is not None:
        return shards
    written = [shard for shard in shards if len(shard)]
    rules = replace(job.rules, new_keys_as_json=False)  # stock joins such shards as structs
    features = {name: widening.common_to_columns(name, _columns(name, written), rules) for name in _differing(written)}
    if features:
        map_notices.notice({**written[0]._info.features, **features}, written[0]._info.features)
    return [_widened(shard, features, rules, job.named_files_of(shard)) for shard in shards]


def widens_splits(call: UpstreamCall) -> Any:
    # Splits that started with equal features end with equal ones, where those are exact.
    sources = call["self"]
    results = call.run()
    if call["features"] is not None:
        return results
    file_names = call["cache_file_names"] or {}
    for names in _alike(sources, results):
        rules = Rules(sources[names[0]]._info.features, is_strict=True)
        features = _common_to_splits([results[name] for name in names], rules)
        for name in names:
            job = dataset_map.job_for(sources[name], Effect.WRITES, file_names.get(name))
            results[name] = _widened(results[name], features, rules, job.named_files_of(results[name]))
    return results


def _alike(sources: dict[str, Dataset], results: dict[str, Dataset]) -> list[list[str]]:
    groups = defaultdict(list)
    for name, source in sources.items():
        if len(results[name]):
            first = next(other for other in sources if sources[other]._info.features == source._info.features)
            groups[first, frozenset(results[name]._info.features)].append(name)
    return list(groups.values())


def _common_to_splits(splits: Sequence[Dataset], rules: Rules) -> ByName:
    features = {}
    for name in _differing(splits):
        with suppress(widening.NoCommonType, pa.ArrowInvalid):  # splits need not agree
            features[name] = widening.common_to_columns(name, _columns(name, splits), rules)
    return features


def _widened(dataset: Dataset, common: ByName, rules: Rules, named_files: Sequence[str] = ()) -> Dataset:
    features = Features({name: common.get(name, feature) for name, feature in dataset._info.features.items()})
    if features == dataset._info.features or not len(dataset):
        return dataset
    widener = Widener(rules, features)
    if named_files:
        return _widened_in_place(dataset, named_files, widener)
    fingerprint = Hasher.hash([dataset._fingerprint, features])
    result = dataset.with_format("arrow").map(
        widener.cast,
        batched=True,
        features=features,
        new_fingerprint=fingerprint,
        cache_file_name=_cache_file(dataset, fingerprint),
        desc="Widening",
    )
    return dataset_map.with_format_of(dataset, result)


def _cache_file(dataset: Dataset, fingerprint: str) -> str | None:
    """Return a name that includes the source's file times, since a `map` can write new rows under an old name."""
    if not dataset.cache_files:
        return None
    times = [os.stat(each["filename"]).st_mtime_ns for each in dataset.cache_files]
    return dataset._get_cache_file_path(Hasher.hash([fingerprint, times]))


def _widened_in_place(dataset: Dataset, files: Sequence[str], widener: Widener) -> Dataset:
    # A file that the user named must hold the result.
    features = Features(widener.features)
    del dataset._data  # Windows cannot replace a file that is mapped
    for file in files:
        arrow_files.rewrite(LocalFileSystem(), file, widener, features.arrow_schema)
    dataset._data = concat_tables([MemoryMappedTable.from_file(file) for file in files])
    dataset._info.features = features
    return dataset
