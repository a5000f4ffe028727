"""The `config.LEGACY_DTYPES` flag: its values, and how it reaches worker processes."""

import multiprocessing
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

import multiprocess

from datasets import config


Mode = bool | Literal["warn"]

VARIABLE = "HF_DATASETS_LEGACY_DTYPES"
_SPELLINGS: dict[str, Mode] = {
    **dict.fromkeys(["", "0", "false", "no", "off"], False),
    **dict.fromkeys(["1", "true", "yes", "on"], True),
    "warn": "warn",
}

_forced: ContextVar[Mode | None] = ContextVar("legacy_dtypes", default=None)
_workers_need_telling = False


def parse(value: object, source: str) -> Mode:
    spelling = "".join(str(value).split()).lower()
    if spelling not in _SPELLINGS:
        raise ValueError(
            f"{source} is {value!r}. Use 0, false, no or off (or leave it empty) for declared dtypes; "
            "1, true, yes or on for legacy dtypes; or warn for legacy dtypes with warnings."
        )
    return _SPELLINGS[spelling]


def from_environment() -> Mode:
    """The value that the flag starts from."""
    global _workers_need_telling
    _workers_need_telling |= VARIABLE in os.environ
    _send_with_workers()
    return parse(os.environ.get(VARIABLE, ""), VARIABLE)


def mode() -> Mode:
    """The mode that holds now. Callers ask at each access, since the flag can change at any time."""
    global _workers_need_telling
    forced = _forced.get()
    if forced is not None:
        return forced
    value = config.LEGACY_DTYPES
    if value is False:
        return False
    if not _workers_need_telling:
        _workers_need_telling = True
        _send_with_workers()
    return True if value is True else parse(value, "datasets.config.LEGACY_DTYPES")


def declared() -> bool:
    return mode() is False


@contextmanager
def forced(value: Mode) -> Iterator[None]:
    """Override the flag in this thread only. Never hold it across a `yield` or a call to user code."""
    token = _forced.set(value)
    try:
        yield
    finally:
        _forced.reset(token)


class _Messenger:
    """Pickles as the flag's value at that moment, and sets the flag where it is unpickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        is_off = not hasattr(config, "LEGACY_DTYPES")
        if is_off or (mode() is False and not _workers_need_telling and VARIABLE not in os.environ):
            return bool, ()  # spares unrelated child processes the import of `datasets`
        return _adopt, (mode(),)


def _adopt(value: Mode) -> _Messenger:
    global _workers_need_telling
    _workers_need_telling = True
    config.LEGACY_DTYPES = value
    return _Messenger()


def _send_with_workers() -> None:
    # A child inherits its parent's `_config`, by pickle under spawn and forkserver. The environment would not do:
    # a fork server keeps the one it started with.
    for library in (multiprocessing, multiprocess):
        library.current_process()._config["datasets_legacy_dtypes"] = _Messenger()
