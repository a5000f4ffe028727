"""`from_generator`. Other builders are left to stock, since they share their cache with it."""

import glob
import os
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import pyarrow as pa

import datasets
from datasets.arrow_writer import ArrowWriter
from datasets.exceptions import DatasetGenerationError
from datasets.features.features import Features

from ...features import widening
from ...mode import flag
from ..internals import Builder
from .writer import Job, MarkedFeatures


def _is_ours(builder: Builder) -> bool:
    return hasattr(builder.config, "generator") and flag.writes_exactly()


def keeps_values(prepare_split_single: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    """Give one job our writer."""

    @wraps(prepare_split_single)
    def wrapper(self: Builder, *args: Any, **kwargs: Any) -> Iterator[Any]:
        if not _is_ours(self):
            yield from prepare_split_single(self, *args, **kwargs)
            return
        features = self.info.features
        self.info.features = MarkedFeatures(features or {}, Job({} if features is None else None))
        try:
            yield from prepare_split_single(self, *args, **kwargs)
        except DatasetGenerationError as error:
            raise DatasetGenerationError(f"{error}: {error.__cause__}") from error.__cause__
        finally:
            self.info.features = features

    return wrapper


def widens_files(prepare_split: Callable[..., None]) -> Callable[..., None]:
    """Bring the files of all jobs to a common type, while their folder still counts as incomplete."""

    @wraps(prepare_split)
    def wrapper(self: Builder, *args: Any, **kwargs: Any) -> None:
        infers = _is_ours(self) and self.info.features is None
        prepare_split(self, *args, **kwargs)
        if infers:
            files = sorted(glob.glob(os.path.join(glob.escape(self._output_dir), "*.arrow")))
            try:
                self.info.features = _widen(files) if len(files) > 1 else Features(self.info.features)
            except pa.ArrowInvalid as error:
                raise DatasetGenerationError(str(error)) from error

    return wrapper


def _tables(file: str) -> Iterator[pa.Table]:
    with pa.OSFile(file) as source:
        yield from (pa.Table.from_batches([batch]) for batch in pa.ipc.open_stream(source))


def _widen(files: list[str]) -> Features:
    mixed_as_json = hasattr(datasets, "Json")  # the builders' default, in the releases that have it
    widener, features = widening.Widener(promotion=widening.Promotion(mixed_as_json)), {}
    for file in files:
        for table in _tables(file):
            features[file] = Features.from_arrow_schema(table.schema)
            widener.meet(widening.columns_of(table, features[file]))
            break
    common = Features(widener.features)
    for file in (file for file in features if features[file].type != common.type or features[file] != common):
        with ArrowWriter(features=common, path=f"{file}.wider") as writer:
            for table in _tables(file):
                writer.write_table(widener.cast(table))
            writer.finalize()
        os.replace(f"{file}.wider", file)
    return common
