"""Whether a prepared folder holds what a fresh load would give. That takes at most one pass, and writes no data."""

from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import datasets
from datasets import config
from datasets.exceptions import DatasetGenerationError
from datasets.features.features import Features
from datasets.table import table_cast
from datasets.utils.file_utils import is_remote_url, xopen

from ...arrays import contents, layout
from ...features import kinds
from ...features.load_widening import LoadWidener
from ...features.widening import Widener
from ..internals import Builder, Table
from . import csv_loader, data_files, json_files, loaders


class FilesOutOfReach(Exception):
    """The remote files of a load cannot be read now."""


def _files_of(builder: Builder) -> list[str]:
    return [str(file) for split in (builder.config.data_files or {}).values() for file in split]


def are_local(builder: Builder) -> bool:
    return not any(map(is_remote_url, _files_of(builder)))


def holds_a_fresh_load(builder: Builder, arguments: Mapping[str, Any]) -> bool:
    """Return whether the builder's folder equals a fresh load. `arguments` are those of `download_and_prepare`."""
    if _is_loaded_as_by_stock(builder):
        return True
    if config.HF_HUB_OFFLINE and not are_local(builder):
        raise FilesOutOfReach
    settings = _download_config(builder, arguments)
    features = None if json_files.is_undeclared(builder) else builder.info.features
    if builder.name in ("parquet", "arrow"):
        # Under declared features, the only damage to these files' values is an overflow.
        if schemas_agree(builder, settings) or (features is not None and not _holds_infinity(builder)):
            return True
    fresh = loaders.with_features(builder, features)
    base_path = arguments.get("base_path") or builder.base_path
    downloads = arguments.get("dl_manager")
    if downloads is None:
        downloads = datasets.DownloadManager(builder.dataset_name, builder.config.data_dir, settings, base_path)
    try:
        downloads.download(builder.config.data_files)
    except Exception as error:  # each file system has errors of its own
        raise FilesOutOfReach from error
    with suppress(DatasetGenerationError, pa.ArrowException, ValueError, TypeError, KeyError, OSError):
        return _has_equal_rows(builder, fresh, fresh._split_generators(downloads))
    return False  # the fresh load will say what is wrong


def _is_loaded_as_by_stock(builder: Builder) -> bool:
    if builder.name == "json":
        return False
    if json_files.is_undeclared(builder):
        return builder.name == "csv" and not loaders.infers_features(builder)
    if builder.name == "csv" and csv_loader.declared_numbers(builder):  # which may have been wrapped or rounded
        return False
    return not kinds.has_dtype(dict(builder.info.features), "float16", "float32")  # which may have overflowed


def _holds_infinity(builder: Builder) -> bool:
    """Return whether the prepared folder has an infinite float16 or float32, as an overflow leaves it."""
    try:
        splits = builder.as_dataset().values()
    except (pa.ArrowException, OSError):  # a broken folder, which the comparison finds too
        return True
    columns = [column for split in splits for column in split.data.columns]
    leaves = (values for column in columns for _, values in contents.leaves(column))
    floats = (values for values in leaves if values.type in (pa.float16(), pa.float32()))
    return any(np.isinf(layout.filled(values)[0]).any() for values in floats)


def _download_config(builder: Builder, arguments: Mapping[str, Any]) -> "datasets.DownloadConfig":
    if (given := arguments.get("download_config")) is not None:
        return given.copy()
    access = {"token": builder.token, "storage_options": builder.storage_options}
    return datasets.DownloadConfig(builder._cache_downloaded_dir, use_etag=False, **access)


def schemas_agree(builder: Builder, settings: "datasets.DownloadConfig | None" = None) -> bool:
    """Return whether all Parquet or Arrow files have one schema, which is the declared one if there is any."""
    files = _files_of(builder)
    features = None if json_files.is_undeclared(builder) else builder.info.features
    if len(files) < 2 and features is None:
        return True
    known = None
    try:
        for file in files:
            with xopen(file, "rb", download_config=settings) if is_remote_url(file) else open(file, "rb") as source:
                schema = pq.read_schema(source) if builder.name == "parquet" else _arrow_schema(source)
            if known is None or not schema.equals(known, check_metadata=True):
                known = schema
                found = Features.from_arrow_schema(schema)
                features = features or found
                if found != features:
                    return False
    except Exception:  # a packed, a bad or a remote file, which is the loader's to deal with
        return False
    return True


def _arrow_schema(source: Any) -> pa.Schema:
    is_file_format = source.read(6) == b"ARROW1"
    source.seek(0)
    return (pa.ipc.open_file if is_file_format else pa.ipc.open_stream)(source).schema


def _has_equal_rows(builder: Builder, fresh: Builder, splits: list[Any]) -> bool:
    stored = builder.as_dataset()
    if [str(split.name) for split in splits] != list(stored):
        return False
    if not loaders.infers_features(fresh):
        return all(_are_equal(fresh._generate_tables(**each.gen_kwargs), stored[each.name].data) for each in splits)
    files = data_files.Reading(fresh)
    load = LoadWidener(Widener(data_files.rules_of(fresh), fresh.info.features), files.cast_by_stock)
    final = Widener(load.widener.rules, builder.info.features)
    for split in splits:
        if not _are_equal(files.widened_tables(load, **split.gen_kwargs), stored[split.name].data, final):
            return False
    is_refused = load.has_widened and bool(files.cast_error)
    return not is_refused and load.widener.features == final.features


def _are_equal(tables: Iterator[Any], stored: Table, widener: Widener | None = None) -> bool:
    start = 0
    with closing(tables):  # type: ignore[type-var]
        for _, table in tables:
            expected = stored.fast_slice(start, len(table))
            start += len(table)
            table = table_cast(table, expected.schema) if widener is None else widener.cast(table)
            if not all(_have_equal_values(table[name], expected[name]) for name in expected.column_names):
                return False
    return start == stored.table.num_rows


def _have_equal_values(first: pa.ChunkedArray, second: pa.ChunkedArray) -> bool:
    return first.equals(second) or _with_floats_as_bits(first).equals(_with_floats_as_bits(second))


def _with_floats_as_bits(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a view of the column in which NaN equals NaN, as it does not to Arrow."""
    return pa.chunked_array([layout.rebuilt(chunk, _as_bits) for chunk in layout.chunks_of(column)])


def _as_bits(values: pa.Array) -> pa.Array:
    if not pa.types.is_floating(values.type):
        return values
    return values.view(pa.from_numpy_dtype(np.dtype(f"uint{values.type.bit_width}")))
