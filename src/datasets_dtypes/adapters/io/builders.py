"""The jobs of `from_generator`, and of `load_dataset` on files whose features nobody declared."""

import json
import posixpath
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

import pandas as pd
import pyarrow as pa

import datasets
from datasets.exceptions import DatasetGenerationError
from datasets.features.features import Features, generate_from_arrow_type
from datasets.naming import filenames_for_dataset_split

from ...features import kinds
from ...features.load_widening import LoadWidener
from ...features.widening import NoExactType, Rules, Widener
from ...mode import flag
from ..copies import shallow_copy
from ..internals import Builder
from ..seam_kinds import UpstreamCall
from ..writing import arrow_files
from ..writing.dataset_map import Progress
from ..writing.job import Effect, Job, JobFeatures, effect_of
from . import csv_files, data_files, loaders, prepared, sample_loaders


_REPORT = ".pieces.json"  # the suffix of a file in which a process reports its casts and widening


def _job(builder: Builder, file_format: str) -> Job | None:
    """Return the builder's job, or None where stock writes. Only Arrow files can be widened afterwards."""
    effect = effect_of(flag.mode())
    if effect is None or file_format != "arrow":
        return None
    if hasattr(builder.config, "generator"):
        as_json = hasattr(datasets, "Json")  # the builders' default, in the releases that have it
        return Job(effect, target=builder.info.features, rules=Rules(mixed_as_json=as_json, new_keys_as_json=as_json))
    if loaders.infers_features(builder):
        return Job(effect, rules=data_files.rules_of(builder), first_features=builder.info.features or {})
    if effect is Effect.WRITES and sample_loaders.has_uint64(builder):
        return Job(effect, target=builder.info.features)
    return None


def runs_a_job(call: UpstreamCall) -> Iterator[Progress]:
    # The work of one process on one split is done by a copy of the builder, whose features carry the job.
    builder = call["self"]
    job = _job(builder, call["file_format"])
    worker = builder
    if job is not None:
        worker = loaders.with_features(builder, JobFeatures(job.target or job.first_features, job))
    if loaders.infers_features(builder):
        worker = shallow_copy(worker)
        report = f"{call['fpath']}{call['job_id']}{_REPORT}"
        yield from _load(builder, worker, job, call.replacing(self=worker), report)
        return
    try:
        yield from call.replacing(self=worker)()
    except DatasetGenerationError as error:
        if isinstance(error.__cause__, DatasetGenerationError) and loaders.is_upstreams_class(type(builder)):
            raise error.__cause__ from None
        if job is None or job.is_dry_run:
            raise
        raise DatasetGenerationError(f"{error}: {error.__cause__}") from error.__cause__


def _load(
    builder: Builder, worker: Builder, job: Job | None, prepare: Callable[[], Iterator[Progress]], report: str
) -> Iterator[Progress]:
    files = data_files.Reading(builder)
    load = None if job is None else LoadWidener(job.widener, files.cast_by_stock)
    worker._generate_tables = files.checked_tables if load is None else partial(files.widened_tables, load)
    try:
        yield from prepare()
    except DatasetGenerationError as error:
        cause = error.__cause__
        if isinstance(cause, NoExactType):
            raise files.error(cause) from cause
        if isinstance(cause, DatasetGenerationError):
            raise cause from None
        raise
    if load is not None and (load.has_widened or files.cast_error):
        builder._fs.pipe_file(report, json.dumps([load.has_widened, files.cast_error]).encode())


def widens_files(call: UpstreamCall) -> None:
    """Bring the files of all processes and splits to a common type, while their folder still counts as incomplete."""
    builder = call["self"]
    job = _job(builder, call.get("file_format", "arrow"))
    if job is None or job.target is not None:
        call.run()
    else:
        prepare = partial(_prepare_and_widen, builder, job, call.run, call["dl_manager"])
        _prepare_with_long_ints(builder, call["dl_manager"], prepare)
    prepared.note_fresh_load(builder)


def _prepare_and_widen(builder: Builder, job: Job, prepare: Callable[[], None], dl_manager: object) -> None:
    prepare()
    widener = Widener(replace(job.rules, new_keys_as_json=False))
    try:
        _check_casts(builder)
        _widen(builder, widener, prepare)
    except NoExactType as error:
        if not loaders.infers_features(builder):
            raise DatasetGenerationError(str(error)) from error
        raise data_files.Reading(builder).error_with_file(widener, dl_manager, error) from error


def _prepare_with_long_ints(builder: Builder, dl_manager: object, prepare: Callable[[], None]) -> None:
    """Prepare a load, and start again if the first CSV chunk has given a column of ints a type that cannot last."""
    retyped: dict[str, kinds.Feature] = {}
    while True:
        try:
            return prepare()
        except DatasetGenerationError as error:
            name = getattr(error, "column", None)
            if builder.name != "csv" or name is None or name in retyped:
                raise
            first = data_files.Reading(builder).first_table(dl_manager)
            if name not in first.column_names or (feature := _second_choice(first[name])) is None:
                raise
        retyped[name] = feature
        builder.info.features = Features({**Features.from_arrow_schema(first.schema), **retyped})
        for file in builder._fs.ls(builder._output_dir, detail=False):
            builder._fs.rm_file(file)


def _second_choice(column: pa.ChunkedArray) -> kinds.Feature | None:
    if column.type == pa.float64():  # short ints beside an empty cell, if long ones follow
        return datasets.Value("int64")
    if column.type == pa.uint64() and column.null_count:  # which stock reads as text, so that text may follow
        return generate_from_arrow_type(pa.array(pd.Series(["text"])).type)
    return None


def _check_casts(builder: Builder) -> None:
    """Raise if one process has cast between kinds, such as 42 to "42", and any process has widened a type."""
    files = [file for file in builder._fs.ls(builder._output_dir, detail=False) if file.endswith(_REPORT)]
    reports = [json.loads(builder._fs.cat_file(file)) for file in sorted(files)]
    for file in files:
        builder._fs.rm_file(file)
    errors = [error for _, error in reports if error]
    if errors and any(has_widened for has_widened, _ in reports):
        raise DatasetGenerationError(errors[0])


def _widen(builder: Builder, widener: Widener, prepare_again: Callable[[], None]) -> None:
    split_of: dict[str, datasets.SplitInfo] = {}
    for split in builder.info.splits.values():
        names = filenames_for_dataset_split("", builder.dataset_name, split.name, "arrow", split.shard_lengths)
        split_of.update((posixpath.join(builder._output_dir, name), split) for name in names)
    found = {file: Features.from_arrow_schema(arrow_files.schema_of(builder._fs, file)) for file in split_of}
    first = next(iter(found.values()))
    if all(features == first for features in found.values()):
        builder.info.features = first
        return
    has_seen_all = _include_files(builder, widener, found)
    common = Features(widener.features)
    builder.info.features = common
    if not has_seen_all:
        builder._fs.rm(list(found))
        prepare_again()
        _check_casts(builder)
        _widen(builder, Widener(widener.rules), prepare_again)
        return
    for file, features in found.items():
        if features != common or features.type != common.type:  # the types differ in their order too
            split_of[file].num_bytes += arrow_files.rewrite(builder._fs, file, widener, common.arrow_schema)


def _include_files(builder: Builder, widener: Widener, found: dict[str, Features]) -> bool:
    """Add the files. Return False if a process found numbers in what an earlier file has as text."""
    include = LoadWidener(widener).include if loaders.infers_features(builder) else widener.include
    for file, features in found.items():
        include(features.arrow_schema.empty_table(), features)
        with closing(arrow_files.tables_in(builder._fs, file)) as tables:  # Windows cannot delete an open file
            for table in tables:
                if _has_parsed_text(builder, table, widener.features):
                    return False
                include(table, features)
    return True


def _has_parsed_text(builder: Builder, table: pa.Table, features: kinds.ByName) -> bool:
    """Return whether pandas has found numbers in what earlier files show to be text."""
    return builder.name == "csv" and any(kinds.is_text(features.get(name)) for name in csv_files.parsed_columns(table))
