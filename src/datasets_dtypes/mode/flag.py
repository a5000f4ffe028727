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
    """What a value of the flag means. There is one object for each value, so modes compare by identity."""

    value: Value
    is_legacy: bool  # stock's code runs, apart from the format options
    warns: bool  # the same, with a warning for each result that will change
    is_declared: bool  # declared dtypes are on, except in the parts that the flag names
    writes_exactly: bool  # our code does the writing, casts, loads and text exports
    promotes: bool  # each read gives narrow numbers in a wide dtype
    casting_formats: frozenset[str]  # these formats give stock's dtypes, through our reader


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


class _Initial(NamedTuple):
    """The flag as the environment or the parent process gave it. An assignment overrides it."""

    value: Value
    is_set: bool = False
    is_inherited: bool = False


_DEFAULT = _mode_of(False)
_initial = _Initial(False)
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
    """Return the `__getattr__` of `datasets.config`, which serves the flag's initial value.

    So the attribute itself exists only after an assignment, and `is_set` can tell.
    """
    global _config, _initial
    _config = vars(config)
    if not _initial.is_inherited:
        _initial = _Initial(_parse(os.environ.get(VARIABLE, ""), VARIABLE), VARIABLE in os.environ)
    pass_to_workers()
    return _initial_value


def _initial_value(name: str) -> Value:
    if name != NAME:
        raise AttributeError(f"module 'datasets.config' has no attribute {name!r}")
    return _initial.value


def mode() -> Mode:
    """Return the mode that holds now. Callers ask at each access, since the flag can change at any time."""
    value = _forced.get()
    if value is None:
        value = _config.get(NAME, _initial.value)
    if value is False:
        return _DEFAULT
    return _mode_of(value if value is True else _parse(str(value), f"datasets.config.{NAME}"))


def is_set() -> bool:
    """Return whether the flag was given a value, even the default one."""
    return _initial.is_set or NAME in _config or _forced.get() is not None


# The conditions under which seams act.
def is_not_legacy() -> bool:
    return not mode().is_legacy


def is_declared() -> bool:
    return mode().is_declared


def writes_exactly() -> bool:
    return mode().writes_exactly


def checks_writes() -> bool:
    return mode().writes_exactly or mode().warns


@contextmanager
def forced(value: Value) -> Iterator[None]:
    """Override the flag in this thread only. Never hold it across a `yield` or a call to user code."""
    token = _forced.set(value)
    try:
        yield
    finally:
        _forced.reset(token)


def pass_to_workers(first_step: Callable[[], object] | None = None) -> None:
    """Make each spawned process call `first_step`, and inherit the value that the flag has when it is spawned.

    A child inherits its parent's `_config`. The environment would not do: a fork server keeps the one it began with.
    """
    for name in ("multiprocessing", "multiprocess"):
        importlib.import_module(name).current_process()._config["datasets_dtypes"] = _WorkerSetup(first_step)


class _WorkerSetup:
    """Pickles as a call of `_inherit`, so that a spawned process runs that as it starts."""

    def __init__(self, first_step: Callable[[], object] | None) -> None:
        self.first_step = first_step

    def __reduce__(self) -> tuple[Any, ...]:
        is_attached = "__getattr__" in _config
        initial = _Initial(mode().value, is_set(), is_inherited=True) if is_attached else None
        return _inherit, (self.first_step, initial, said)


def _inherit(
    first_step: Callable[[], object] | None, initial: _Initial | None, given_by_parent: set[str]
) -> _WorkerSetup:
    global _initial
    if first_step is not None:
        first_step()
    said.update(given_by_parent)
    if initial is not None:
        _initial = initial
        _config.pop(NAME, None)  # the main module may have set it while it was imported again
    return _WorkerSetup(first_step)
