"""The `config.LEGACY_DTYPES` flag: its values, and how it reaches worker processes."""

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache
from types import ModuleType
from typing import Any, NamedTuple


Value = bool | str  # False, True, "warn", or parts joined by commas

NAME = "LEGACY_DTYPES"
VARIABLE = "HF_DATASETS_LEGACY_DTYPES"
FORMATS = ("numpy", "torch", "jax", "tensorflow")
PARTS = (*FORMATS, "narrow", "reading", "writing")
_SPELLINGS: dict[str, Value] = {
    **dict.fromkeys(["", "0", "false", "no", "off"], False),
    **dict.fromkeys(["1", "true", "yes", "on"], True),
    "warn": "warn",
}


class BadValue(ValueError):
    pass


@dataclass(frozen=True, eq=False)
class Mode:
    """What a value of the flag means. Each value is resolved once, so two modes are equal only if they are one."""

    value: Value
    is_legacy: bool  # stock's code runs, apart from the format options
    warns: bool  # the same, and what will change is announced
    is_declared: bool  # neither: the new behaviour is on, apart from the parts that the flag names
    writes_exactly: bool  # writing, casts, loads and text are ours
    promotes: bool  # each read gives narrow numbers in a wide dtype
    casting_formats: frozenset[str]  # these cast as stock does, at our speed


@cache
def _mode_of(value: Value) -> Mode:
    parts = set(value.split(",")) if isinstance(value, str) else set()
    is_declared = value is not True and value != "warn"
    return Mode(
        value=value,
        is_legacy=value is True,
        warns=value == "warn",
        is_declared=is_declared,
        writes_exactly=is_declared and "writing" not in parts,
        promotes="narrow" in parts,
        casting_formats=frozenset(FORMATS if "reading" in parts else parts.intersection(FORMATS)),
    )


class _Start(NamedTuple):
    """The flag until this process assigns to it."""

    value: Value
    is_set: bool = False
    is_inherited: bool = False


_DEFAULT = _mode_of(False)
_start = _Start(False)
_config: dict[str, Any] = {}  # the attributes of `datasets.config`
said: set[str] = set()  # the kinds of notice that this process, or its parent, has given
_forced: ContextVar[Value | None] = ContextVar("legacy_dtypes", default=None)


@lru_cache(maxsize=64)
def _parse(text: str, source: str) -> Value:
    spelling = "".join(text.split()).lower()
    if spelling in _SPELLINGS:
        return _SPELLINGS[spelling]
    named = set(spelling.split(","))
    if not named <= set(PARTS):
        raise BadValue(
            f"{source} is {text!r}. Use 0, false, no or off (or leave it empty) for declared dtypes; "
            "1, true, yes or on for legacy dtypes; warn for legacy dtypes with warnings; or, for the old behaviour "
            f"in some parts only, any of {', '.join(PARTS)}, joined by commas."
        )
    if "reading" in named:
        named.difference_update([*FORMATS, "narrow"])
    return ",".join(part for part in PARTS if part in named)


def attach(config: ModuleType) -> Callable[[str], Value]:
    """Return the `__getattr__` of `datasets.config`.

    It serves the flag's first value, so that any assignment shows.
    """
    global _config, _start
    _config = vars(config)
    if not _start.is_inherited:
        _start = _Start(_parse(os.environ.get(VARIABLE, ""), VARIABLE), VARIABLE in os.environ)
    tell_workers()
    return _first_value


def _first_value(name: str) -> Value:
    if name != NAME:
        raise AttributeError(f"module 'datasets.config' has no attribute {name!r}")
    return _start.value


def mode() -> Mode:
    """Return the mode that holds now. Callers ask at each access, since the flag can change at any time."""
    value = _forced.get()
    if value is None:
        value = _config.get(NAME, _start.value)
    if value is False:
        return _DEFAULT
    return _mode_of(value if value is True else _parse(str(value), f"datasets.config.{NAME}"))


def is_set() -> bool:
    """Return whether anybody gave the flag a value, be it the default one."""
    return _start.is_set or NAME in _config or _forced.get() is not None


def is_declared() -> bool:
    """Return `mode().is_declared`, as the condition of a seam."""
    return mode().is_declared


@contextmanager
def forced(value: Value) -> Iterator[None]:
    """Override the flag in this thread only. Never hold it across a `yield` or a call to user code."""
    token = _forced.set(value)
    try:
        yield
    finally:
        _forced.reset(token)


def tell_workers(first_step: Callable[[], object] | None = None) -> None:
    """Have each process that this one spawns take `first_step`, and then the flag's value of that moment.

    A child inherits its parent's `_config`. The environment would not do: a fork server keeps the one it began with.
    """
    for name in ("multiprocessing", "multiprocess"):
        importlib.import_module(name).current_process()._config["datasets_dtypes"] = _Messenger(first_step)


class _Messenger:
    def __init__(self, first_step: Callable[[], object] | None) -> None:
        self.first_step = first_step

    def __reduce__(self) -> tuple[Any, ...]:
        is_attached = "__getattr__" in _config
        return _adopt, (
            self.first_step,
            _Start(mode().value, is_set(), is_inherited=True) if is_attached else None,
            said,
        )


def _adopt(first_step: Callable[[], object] | None, start: _Start | None, was_said: set[str]) -> _Messenger:
    global _start
    if first_step is not None:
        first_step()
    said.update(was_said)
    if start is not None:
        _start = start
        _config.pop(NAME, None)  # the main module may have set it while it was imported again
    return _Messenger(first_step)
