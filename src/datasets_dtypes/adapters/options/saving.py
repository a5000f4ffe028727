"""Save the options beside a dataset, under a key of `state.json` that stock ignores.

Stock passes all of `_format_kwargs` to NumPy or the framework, so the new options cannot be stored there.
"""

import datetime
import decimal
import json
import posixpath
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from fsspec.core import url_to_fs

from datasets import config

from ...arrays import options
from ...arrays.backends import BACKENDS
from .. import internals
from ..copies import shallow_copy
from ..seam_kinds import UpstreamCall
from .format_state import Checked, handles


STATE_KEY = "_dtype_options"
VERSION = 1
_PENDING = "dtype_options.pending.json"  # keeps the options if a save is killed before `state.json` has them

# Fill values that JSON lacks are saved as [tag, text]. A datetime is a date too, so it comes first.
_FILL_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, lambda x: [x.days, x.seconds, x.microseconds], lambda x: datetime.timedelta(*x)),
    "datetime64": (np.datetime64, str, np.datetime64),
    "timedelta64": (
        np.timedelta64,
        lambda x: [int(x.astype("int64")), np.datetime_data(x.dtype)[0]],
        lambda x: np.timedelta64(*x),
    ),
}


def saves_options(call: UpstreamCall) -> Any:
    dataset = call["self"]
    format = dataset._format_type
    if not handles(format, dataset._format_kwargs):
        return call.run()
    encoded = {name: _encode(name, value) for name, value in dataset._format_kwargs.items()}
    ours = {name: value for name, value in encoded.items() if options.is_new(format, name, value)}
    stock_keywords = {name: value for name, value in encoded.items() if name not in ours}
    save = call.replacing(self=shallow_copy(dataset, _format_kwargs=stock_keywords))
    if not ours:
        return save()
    filesystem, path, pending = _files(call)
    entry = {STATE_KEY: {"version": VERSION, "options": ours}}
    filesystem.makedirs(posixpath.dirname(path), exist_ok=True)
    filesystem.pipe_file(pending, json.dumps({**entry, "_fingerprint": dataset._fingerprint}).encode())
    save()
    state = {**json.loads(filesystem.cat_file(path)), **entry}
    filesystem.pipe_file(path, json.dumps(state, indent=2, sort_keys=True).encode())
    filesystem.rm_file(pending)


def loads_options(call: UpstreamCall) -> Any:
    dataset = call.run()
    if dataset._format_type not in BACKENDS:
        return dataset
    filesystem, path, pending = _files(call)
    state = json.loads(filesystem.cat_file(path))
    if STATE_KEY not in state and filesystem.exists(pending):
        interrupted = json.loads(filesystem.cat_file(pending) or "{}")
        if interrupted.get("_fingerprint") == state["_fingerprint"]:
            state = interrupted
            path = pending
    if state.get(STATE_KEY) is not None:
        _restore(dataset, state[STATE_KEY], path)
    return dataset


def _restore(dataset: internals.Dataset, saved: Any, path: str) -> None:
    format = str(dataset._format_type)
    remedy = f"delete its {STATE_KEY!r} entry to load the data without them."
    try:
        if saved["version"] <= VERSION:
            keywords = {name: _decode(format, name, value) for name, value in saved["options"].items()}
            keywords = Checked({**dataset._format_kwargs, **keywords})
            dataset.set_format(format, dataset._format_columns, dataset._output_all_columns, format_kwargs=keywords)
            return
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        raise ValueError(f"{path} holds malformed format options, {saved!r}. Mend them, or {remedy}") from error
    raise ValueError(
        f"{path} holds format options of version {saved['version']}, and this release reads up to {VERSION}. "
        f"Upgrade, or {remedy}"
    )


def _files(call: UpstreamCall) -> tuple[Any, str, str]:
    filesystem, folder = url_to_fs(call["dataset_path"], **(call["storage_options"] or {}))
    return filesystem, posixpath.join(folder, config.DATASET_STATE_JSON_FILENAME), posixpath.join(folder, _PENDING)


def _encode(name: str, value: Any) -> Any:
    if name not in options.NAMES or value is None:
        return value
    if isinstance(value, Mapping):
        return {path: _encode(name, each) for path, each in value.items()}
    if name.endswith("dtype"):
        return options.dtype_name(value, name)
    for tag, (type, to_json, _) in _FILL_TYPES.items():
        if isinstance(value, type):
            return [tag, to_json(value)]
    return value.item() if isinstance(value, np.generic) else value


def _decode(format: str, name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {path: _decode(format, name, each) for path, each in value.items()}
    if isinstance(value, list):
        return _FILL_TYPES[value[0]][2](value[1])
    if name.endswith("dtype") and format == "torch" and value is not None:
        return BACKENDS[format]().own_dtype(value)
    return value
