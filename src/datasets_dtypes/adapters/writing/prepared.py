"""Where a load is prepared. One that stock can have damaged gets a folder of its own, beside stock's."""

import inspect
import os
import shutil
from collections.abc import Callable
from functools import wraps
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from datasets import config
from datasets.features.features import Features, get_nested_type
from datasets.info import DatasetInfo
from datasets.utils._filelock import FileLock
from datasets.utils.file_utils import is_remote_url

from ...arrays import layout
from ...features import kinds
from ...mode import flag
from ..internals import Builder
from ..io import json_files
from . import loaders


_OWN = "-exact"  # ends the name of our folder
_AGREE = ".schemas-agree"  # ends the name of an empty file, which saves reading each footer again


def _is_prepared(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, config.DATASET_INFO_FILENAME))


def _has_stocks_folder(builder: Builder) -> bool:
    """And not ours, one that the user named, a remote one, or one of the releases before 2.16."""
    is_plain = builder._legacy_relative_data_dir is None and builder._output_dir == builder._cache_dir
    return flag.writes_exactly() and is_plain and not is_remote_url(builder._cache_dir)


def _move(builder: Builder, relative_folder: str | None) -> None:
    builder._legacy_relative_data_dir = relative_folder  # which overrides the usual one, in fingerprints too
    builder._cache_dir = builder._build_cache_dir()
    builder._output_dir = builder._cache_dir


def with_own_folder(self: Builder) -> Builder:
    """If we have prepared this load before. That also serves the builder which opens a Hub dataset offline."""
    if _has_stocks_folder(self) and _is_prepared(self._cache_dir + _OWN):
        _move(self, self._relative_data_dir() + _OWN)
        self.info = DatasetInfo.from_directory(self._cache_dir)
    return self


def prepares_apart(download_and_prepare: Callable[..., None]) -> Callable[..., None]:
    signature = inspect.signature(download_and_prepare)

    @wraps(download_and_prepare)
    def wrapper(self: Builder, *args: object, **kwargs: object) -> None:
        has_output_dir = signature.bind(self, *args, **kwargs).arguments.get("output_dir") is not None
        if has_output_dir or not _has_stocks_folder(with_own_folder(self)) or not loaders.is_upstreams(self):
            return download_and_prepare(self, *args, **kwargs)
        stocks = self._cache_dir
        os.makedirs(os.path.dirname(stocks), exist_ok=True)
        with FileLock(f"{stocks}{_OWN}.lock"):  # ranks that load at once must agree on the folder
            if _has_stocks_folder(with_own_folder(self)) and _needs_own_folder(self):
                _leave_stocks_folder(self)
            download_and_prepare(self, *args, **kwargs)
            # What JSON files hold is known only now. Without floats they need no second copy.
            is_shared = self.name == "json" and not _may_hold_floats(self, self.info.features)
            if is_shared and self._cache_dir != stocks and not os.path.exists(stocks):
                shutil.move(self._cache_dir, stocks)
                _move(self, None)

    return wrapper


def _leave_stocks_folder(builder: Builder) -> None:
    if _is_prepared(builder._cache_dir):  # so the builder has taken its info from there
        builder.info.splits = None
        if json_files.is_undeclared(builder):
            builder.info.features = None
    _move(builder, builder._relative_data_dir() + _OWN)


def _needs_own_folder(builder: Builder) -> bool:
    files = [str(file) for split in (builder.config.data_files or {}).values() for file in split]
    are_local = not any(map(is_remote_url, files))
    is_prepared = _is_prepared(builder._cache_dir)
    if is_prepared and config.HF_HUB_OFFLINE and not are_local:
        return False
    if builder.name == "json":
        return not is_prepared or _may_hold_floats(builder, DatasetInfo.from_directory(builder._cache_dir).features)
    if not json_files.is_undeclared(builder):
        return False
    return builder.name == "csv" or (are_local and _schemas_differ(builder, files))


def _may_hold_floats(builder: Builder, features: Features) -> bool:
    """Under `field=`, stock makes ints of the floats that it has rounded to whole numbers."""
    if kinds.has_part(dict(features), kinds.is_json):
        return True
    types = [type for _, type in layout.leaf_types(get_nested_type(features))]
    has_ints = any(map(pa.types.is_integer, types))
    return any(map(pa.types.is_floating, types)) or (has_ints and builder.config.field is not None)


def _schemas_differ(builder: Builder, files: list[str]) -> bool:
    note = Path(builder._cache_dir + _AGREE)
    if len(files) < 2 or note.exists():
        return False
    read_schema = pq.read_schema if builder.name == "parquet" else _arrow_schema
    try:
        first = read_schema(files[0])
        features = Features.from_arrow_schema(first)
        for schema in map(read_schema, files[1:]):
            if not schema.equals(first, check_metadata=True) and Features.from_arrow_schema(schema) != features:
                return True
    except (OSError, ValueError):  # a packed or a bad file, which is the loader's to deal with
        return True
    note.touch()
    return False


def _arrow_schema(file: str) -> pa.Schema:
    with open(file, "rb") as source:
        is_file_format = source.read(6) == b"ARROW1"
        source.seek(0)
        return (pa.ipc.open_file if is_file_format else pa.ipc.open_stream)(source).schema
