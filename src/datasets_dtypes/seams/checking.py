"""Find out which of the names that we rely on have moved in this release of `datasets`."""

import importlib
import inspect
import re
from collections.abc import Iterable
from types import CodeType

from ..adapters.internals import Need


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def moved(needs: Iterable[Need], release: tuple[int, ...]) -> list[str]:
    """The full names of those that this release should have, and lacks."""
    return [
        ".".join(filter(None, ["datasets", need.module, need.owner, name]))
        for need in needs
        if need.since <= release < need.before
        for name in _lacking(need)
    ]


def _lacking(need: Need) -> list[str]:
    names = need.names.split()
    try:
        owner: object = importlib.import_module(f"datasets.{need.module}")
        for name in filter(None, need.owner.split(".")):
            owner = getattr(owner, name)
    except (ImportError, AttributeError):
        return names
    if not inspect.isfunction(owner):
        return [name for name in names if not hasattr(owner, name)]
    # An instance's attributes show in the code that sets them, so nothing has to be built.
    mentioned = _mentions(inspect.unwrap(owner).__code__)
    return [name for name in names if name not in mentioned]


def _mentions(code: CodeType) -> set[str]:
    inner = [each.co_name for each in code.co_consts if isinstance(each, CodeType)]
    return {*code.co_names, *code.co_varnames, *inner}
