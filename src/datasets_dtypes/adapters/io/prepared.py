"""Choose the cache folder of a load. A load that stock may damage gets a folder of its own, beside stock's."""

import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

import datasets
from datasets import config
from datasets.features.features import Features, get_nested_type
from datasets.info import DatasetInfo
from datasets.utils._filelock import FileLock
from datasets.utils.file_utils import is_remote_url

from ...arrays import layout
from ...features import kinds
from ..internals import Builder
from ..seam_kinds import UpstreamCall
from . import json_files, loaders, verifying


_OWN = "-exact"  # ends the name of our folder
# Raise a loader's number when its results change, so that each of its folders is checked again.
_CHECK_VERSIONS = {"csv": 3}


def _marker(builder: Builder, folder: str) -> Path:
    """Return the empty file which says that a folder holds what a fresh load gives. Stock's next load drops it."""
    return Path(folder, f".verified-{_CHECK_VERSIONS.get(builder.name, 1)}")


def _is_prepared(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, config.DATASET_INFO_FILENAME))


def _is_in_own_folder(builder: Builder) -> bool:
    return (builder._legacy_relative_data_dir or "").endswith(_OWN)


def _has_usual_folder(builder: Builder) -> bool:
    """Return False for a folder that the user named, a remote one, and one of the releases before 2.16."""
    is_usual = builder._legacy_relative_data_dir is None or _is_in_own_folder(builder)
    is_usual = is_usual and builder._output_dir == builder._cache_dir
    return is_usual and not is_remote_url(builder._cache_dir)


def _move(builder: Builder, to_own_folder: bool) -> None:
    builder._legacy_relative_data_dir = None  # which overrides the usual folder, in fingerprints too
    if to_own_folder:
        builder._legacy_relative_data_dir = builder._relative_data_dir() + _OWN
    builder._cache_dir = builder._build_cache_dir()
    builder._output_dir = builder._cache_dir


def with_own_folder(self: Builder) -> Builder:
    """Point a builder at our folder, if there is one. That also serves the one which opens a Hub dataset offline."""
    if _has_usual_folder(self) and not _is_in_own_folder(self) and _is_prepared(self._cache_dir + _OWN):
        _move(self, to_own_folder=True)
        self.info = DatasetInfo.from_directory(self._cache_dir)
    return self


def finds_own_folder(call: UpstreamCall) -> None:
    """Point the builder at our folder after `load_dataset_builder` has pointed it at stock's."""
    call.run()
    with_own_folder(call["self"])


def note_fresh_load(builder: Builder) -> None:
    """Mark the folder that we have just filled, while it still counts as incomplete."""
    if loaders.is_upstreams(builder) and not is_remote_url(builder._cache_dir):
        if Path(builder._output_dir) == Path(f"{builder._cache_dir}.incomplete").absolute():
            _marker(builder, builder._output_dir).touch()


def prepares_apart(call: UpstreamCall) -> Any:
    builder = call["self"]
    is_ours = call["output_dir"] is None and _has_usual_folder(builder) and loaders.is_upstreams(builder)
    if not is_ours or _can_be_served(with_own_folder(builder), call.given):
        return call.run()
    stock_folder = builder._cache_dir.removesuffix(_OWN)
    os.makedirs(os.path.dirname(stock_folder), exist_ok=True)
    with FileLock(f"{stock_folder}_builder.lock"):  # stock's own. Ranks that load at once must agree on the folder
        if _needs_own_load(with_own_folder(builder), call.given):
            if not (_reuses(call.given) and _is_prepared(builder._cache_dir)):
                return _load_apart(builder, call.run, stock_folder)
            prepare_again = call.replacing(download_mode=datasets.DownloadMode.REUSE_CACHE_IF_EXISTS)
            with suppress(PermissionError):  # in a read-only cache, the old folder is used
                return _load_apart(builder, prepare_again, stock_folder)
            _move(builder, to_own_folder=_is_prepared(stock_folder + _OWN))
    return call.run()


def _reuses(arguments: Mapping[str, Any]) -> bool:
    usual = datasets.DownloadMode.REUSE_DATASET_IF_EXISTS
    return bool(datasets.DownloadMode(arguments.get("download_mode") or usual) == usual)


def _can_be_served(builder: Builder, arguments: Mapping[str, Any]) -> bool:
    """Return whether its folder is known to be right, or is all that a user without write access can get."""
    folder = builder._cache_dir
    if not (_reuses(arguments) and _is_prepared(folder)):
        return False
    return _marker(builder, folder).exists() or not os.access(os.path.dirname(folder), os.W_OK)


def _needs_own_load(builder: Builder, arguments: Mapping[str, Any]) -> bool:
    folder = builder._cache_dir
    if _can_be_served(builder, arguments):  # another process may have prepared it while we waited for the lock
        return False
    if not (_reuses(arguments) and _is_prepared(folder)):
        return _is_in_own_folder(builder) or _may_differ_from_stock(builder)
    builder.info = DatasetInfo.from_directory(folder)
    try:
        if not verifying.holds_a_fresh_load(builder, arguments):
            return True
    except verifying.FilesOutOfReach:
        return False
    with suppress(OSError):
        _marker(builder, folder).touch()
    return False


def _may_differ_from_stock(builder: Builder) -> bool:
    """Return whether a load that is not prepared yet may differ from stock's. This fetches no remote file."""
    if builder.name == "json":
        return not _is_prepared(builder._cache_dir) or _may_hold_floats(builder, builder.info.features)
    if not loaders.infers_features(builder):
        return False  # we give stock's result, or an error
    return builder.name == "csv" or (verifying.are_local(builder) and not verifying.schemas_agree(builder))


def _load_apart(builder: Builder, prepare: Callable[[], None], stock_folder: str) -> None:
    if _is_prepared(builder._cache_dir):  # so the builder has taken its info from there
        builder.info.splits = None
        if json_files.is_undeclared(builder) and not _marker(builder, builder._cache_dir).exists():
            builder.info.features = None
    _move(builder, to_own_folder=True)
    prepare()
    # What JSON files hold is known only now. Without floats they need no second copy.
    is_shared = builder.name == "json" and not _may_hold_floats(builder, builder.info.features)
    if is_shared and not os.path.exists(stock_folder):
        shutil.move(builder._cache_dir, stock_folder)
        _move(builder, to_own_folder=False)


def _may_hold_floats(builder: Builder, features: Features | None) -> bool:
    # Under `field=`, stock makes ints of the floats that it has rounded to whole numbers.
    if features is None or kinds.has_part(dict(features), kinds.is_json):
        return True
    types = [type for _, type in layout.leaf_types(get_nested_type(features))]
    has_ints = any(map(pa.types.is_integer, types))
    return any(map(pa.types.is_floating, types)) or (has_ints and builder.config.field is not None)
