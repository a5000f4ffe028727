"""The ways in which a seam calls our code. Each can be bound at run time, or written into the source as shown."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any


@dataclass(frozen=True)
class Seam:
    module: str  # within `datasets`; of several joined by "|", the first that the release has
    names: str  # "function" or "Class.method"; of several joined by "|", the first that the release has
    since: tuple[int, ...] = field(default=(4, 0), kw_only=True)  # the first release that has the place


@dataclass(frozen=True)
class Guard(Seam):
    """`if when(...): return call(...)` as the first statement. Without `call`, it returns None.

    `call` takes the function's arguments. `when` takes none of them, the first, or all.
    """

    when: Callable[..., bool]
    call: Callable[..., Any] | None


@dataclass(frozen=True)
class Prepare(Seam):
    """`a, b = call(a, b, c)` as the first statement. `call` asks for the function's arguments by their names."""

    assigns: tuple[str, ...]
    call: Callable[..., Any]


@dataclass(frozen=True)
class Decorate(Seam):
    """`@call` as the outermost decorator, inside `staticmethod` or `classmethod`."""

    call: Callable[..., Any]


@dataclass(frozen=True)
class Property(Seam):
    """`name = property(call)` as a new attribute of a class."""

    call: Callable[..., Any]


@dataclass(frozen=True)
class Method(Seam):
    """`name = call` as a new method of a class."""

    call: Callable[..., Any]


@dataclass(frozen=True)
class Setting(Seam):
    """`module.name = call(module)`, once `datasets` is imported."""

    call: Callable[[ModuleType], Any]


@dataclass(frozen=True)
class Group:
    """Seams that are bound together or not at all."""

    name: str
    seams: Callable[[], list[Seam]]  # imports the adapters, which can fail if a name has moved
    builds_on: tuple[str, ...] = ()
