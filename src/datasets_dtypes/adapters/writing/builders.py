"""The jobs of `from_generator`, and of `load_dataset` on files whose features nobody declared."""

import inspect
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, wraps

import datasets
from datasets.exceptions import DatasetGenerationError
from datasets.features.features import Features
from datasets.naming import filenames_for_dataset_split

from ...features.widening import NoExactType, Rules, Widener
from ..internals import Builder
from . import arrow_files, csv_text, data_files
from .dataset_map import Progress, arguments_of
from .job import Effect, Job, JobFeatures, effect_of_mode


def _job(builder: Builder, file_format: str) -> Job | None:
    """None where stock does all. Only Arrow files can be widened afterwards."""
    effect = effect_of_mode()
    if effect is None or file_format != "arrow":
        return None
    if hasattr(builder.config, "generator"):
        as_json = hasattr(datasets, "Json")  # the builders' default, in the releases that have it
        return Job(effect, target=builder.info.features, rules=Rules(mixed_as_json=as_json, new_keys_as_json=as_json))
    if data_files.infers_features(builder):
        return Job(effect, rules=data_files.rules_of(builder), first_features=builder.info.features or {})
    return None


def runs_a_job(prepare_split_single: Callable[..., Iterator[Progress]]) -> Callable[..., Iterator[Progress]]:
    """The work of one process on one split is done by a twin of the builder, whose features carry the job."""
    signature = inspect.signature(prepare_split_single)

    @wraps(prepare_split_single)
    def wrapper(self: Builder, *args: object, **kwargs: object) -> Iterator[Progress]:
        job = _job(self, arguments_of(signature, self, *args, **kwargs)["file_format"])
        if job is None:
            yield from prepare_split_single(self, *args, **kwargs)
            return
        twin = data_files.with_features(self, JobFeatures(job.target or job.first_features, job))
        files = data_files.Reading(self)
        if data_files.infers_features(self):
            twin._generate_tables = partial(files.widened_tables, job.widener)
        try:
            yield from prepare_split_single(twin, *args, **kwargs)
        except DatasetGenerationError as error:
            cause = error.__cause__
            if data_files.infers_features(self) and isinstance(cause, NoExactType):
                raise files.error(cause) from cause
            if job.is_dry_run or data_files.infers_features(self):
                raise
            raise DatasetGenerationError(f"{error}: {cause}") from cause

    return wrapper


def widens_files(download_and_prepare: Callable[..., None]) -> Callable[..., None]:
    """Bring the files of all processes and splits to a common type, while their folder still counts as incomplete."""

    @wraps(download_and_prepare)
    def wrapper(self: Builder, dl_manager: object, *args: object, **kwargs: object) -> None:
        job = _job(self, str(kwargs.get("file_format", "arrow")))
        prepare = partial(download_and_prepare, self, dl_manager, *args, **kwargs)
        prepare()
        if job is None or job.effect is not Effect.WRITES or job.target is not None:
            return
        widener = Widener(replace(job.rules, new_keys_as_json=False))
        try:
            _widen(self, widener, prepare)
        except NoExactType as error:
            if not data_files.infers_features(self):
                raise DatasetGenerationError(str(error)) from error
            raise data_files.Reading(self).search(widener, dl_manager, error) from error

    return wrapper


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
    has_parsed_text = False
    for file, features in found.items():
        widener.meet(features.arrow_schema.empty_table(), features)
        for table in arrow_files.tables_in(builder._fs, file):
            widener.meet(table, features)
            if builder.name == "csv" and csv_text.parsed_columns(table, widener.features):
                has_parsed_text = True
    common = Features(widener.features)
    builder.info.features = common
    if has_parsed_text:  # by a process that could not know, and now does
        builder._fs.rm(list(found))
        prepare_again()
        _widen(builder, Widener(widener.rules), prepare_again)
        return
    for file, features in found.items():
        if features != common or features.type != common.type:  # the types differ in their order too
            split_of[file].num_bytes += arrow_files.rewrite(builder._fs, file, widener, common.arrow_schema)
