"""The ways in which a seam calls our code. Each can be bound at run time, or written into the source as shown."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Seam:
    module: str  # within `datasets`; of several joined by "|", the first that the release has
    names: str  # "function" or "Class.method"; of several joined by "|", the first that the release has
    since: tuple[int, ...] = field(default=(4, 0), kw_only=True)  # the first release that has the place
    # Legacy mode calls the original, and nothing of ours, unless the format options need the seam.
    serves_options: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Guard(Seam):
    """`if when(...): return call(...)` as the first statement. Without `call`, it returns None.

    `call` takes the function's arguments. `when` takes none of them, the first, or all. A call with other
    arguments is left to the original.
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
    """`owner.name = call(owner)`, for a module or a class, once `datasets` is imported."""

    call: Callable[[Any], Any]


@dataclass(frozen=True)
class Group:
    """Seams that are bound together or not at all."""

    name: str
    seams: Callable[[], list[Seam]]  # imports the adapters, which can fail on a release that was not tested
    modules: tuple[str, ...]  # within `datasets`: those that it patches or relies on
    builds_on: tuple[str, ...] = ()
    self_check: Callable[[], None] | None = None  # with one, the group may bind on a release that was not tested
