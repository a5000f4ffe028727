"""The kinds of seam: the ways in which a patched function or attribute of `datasets` calls our code."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any

from ..mode import flag


# The modules that most seams are in.
DATASET = "arrow_dataset"
STREAM = "iterable_dataset"
FORMATTING = "formatting.formatting"
FEATURES = "features.features"


@dataclass(frozen=True)
class Seam:
    module: str  # within `datasets`; of several joined by "|", the first that the release has
    names: str  # "function" or "Class.method"; of several joined by "|", the first that the release has
    since: tuple[int, ...] = field(default=(4, 0), kw_only=True)  # the first release that has this function
    # While this returns false, the original runs, and nothing of ours. With None, the seam acts in every mode.
    acts: Callable[[], bool] | None = field(default=flag.is_not_legacy, kw_only=True)


@dataclass(frozen=True)
class Guard(Seam):
    """Runs `call` in place of the original if `when` returns true.

    `call` takes the function's arguments. `when` takes none of them, the first, or all. A call with an
    argument that `call` lacks goes to the original.
    """

    when: Callable[..., bool]
    call: Callable[..., Any]


@dataclass(frozen=True)
class Prepare(Seam):
    """Replaces the arguments named in `assigns` with the result of `call`, and then runs the original.

    The parameters of `call` name the arguments that it gets.
    """

    assigns: tuple[str, ...]
    call: Callable[..., Any]


@dataclass(frozen=True)
class Around(Seam):
    """Hands each call to `call`, which runs the original if and when it likes."""

    call: Callable[["UpstreamCall"], Any]


@dataclass(frozen=True)
class Decorate(Seam):
    """Applies `call` to the original as a decorator. It can change the signature, and is quicker than `Around`."""

    call: Callable[..., Any]


@dataclass(frozen=True)
class Addition(Seam):
    """Adds a method or a property that the class lacks."""

    attribute: object


@dataclass(frozen=True)
class Setting(Seam):
    """Sets an attribute of a module or a class to what `call` returns for that module or class."""

    call: Callable[[Any], Any]


def only_if(acts: Callable[[], bool] | None, *seams: Seam) -> list[Seam]:
    """Return these seams, marked to act only in the modes in which `acts` returns true."""
    return [replace(seam, acts=acts) for seam in seams]


def for_options(*seams: Seam) -> list[Seam]:
    """Return these seams, marked to act in legacy mode too, where the format options still work."""
    return only_if(None, *seams)


class UpstreamCall:
    """One call of a function of `datasets`. `call["name"]` is an argument, however it was passed, or its default.

    `run` and the result of `replacing` are partials, which add no frame to a user's traceback.
    """

    def __init__(self, run: partial[Any], defaults: Mapping[str, Any]) -> None:
        self.run = run
        self.mode = flag.mode()
        self._defaults = defaults  # of each named parameter, in their order
        self.given = {**dict(zip(defaults, run.args)), **run.keywords}

    def __getitem__(self, name: str) -> Any:
        value = self.given.get(name, self._defaults[name])
        if value is inspect.Parameter.empty:
            self.run()  # raises the TypeError that names the missing argument
        return value

    def get(self, name: str, default: object = None) -> Any:
        """Return an argument that some releases lack."""
        return self[name] if name in self._defaults else self.given.get(name, default)

    def extra_keywords(self) -> dict[str, Any]:
        """Return the keywords that the function has no parameter for."""
        return {name: value for name, value in self.run.keywords.items() if name not in self._defaults}

    def replacing(self, /, **changes: object) -> partial[Any]:
        """Return the call with these arguments. The others stay as they were given, since fingerprints hash that."""
        names = list(self._defaults)[: len(self.run.args)]
        args = [changes.pop(name, value) for name, value in zip(names, self.run.args)]
        return partial(self.run.func, *args, *self.run.args[len(names) :], **{**self.run.keywords, **changes})


def around(ours: Callable[[UpstreamCall], Any], original: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function to put in the original's place, which hands each call to `ours`."""
    parameters = inspect.signature(original).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD}

    @wraps(original)
    def wrapper(*args: object, **kwargs: object) -> Any:
        return ours(UpstreamCall(partial(original, *args, **kwargs), defaults))

    return wrapper
