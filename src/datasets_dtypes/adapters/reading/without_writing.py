"""What takes the place of the group `writing` on a release where that is off.

Stock then calls the function of a `map` or `filter`, and stores what it returns. It hands only the name of a format to
the registry of formatters, so that name carries a stream's options, and whether the formatter is for a function.
"""

import copy
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from ...arrays.backends import BACKENDS
from ...mode import flag
from .. import internals
from ..streams import twins
from . import formatter


class _FormatName(str):
    keywords: Mapping[str, Any] = {}
    is_for_function = True


def maps_promoted(map: Callable[..., Any]) -> Callable[..., Any]:
    """For `Dataset.map`, on which `filter` and the others build."""

    @wraps(map)
    def wrapper(self: internals.Dataset, *args: object, **kwargs: object) -> Any:
        if self._format_type not in BACKENDS or not flag.declared():
            return map(self, *args, **kwargs)
        marked = copy.copy(self)
        marked._format_type = _FormatName(self._format_type)
        result = map(marked, *args, **kwargs)
        if isinstance(result._format_type, _FormatName):
            result._format_type = self._format_type
        return self if result is marked else result

    return wrapper


def steps_promoted(method: Callable[..., Any]) -> Callable[..., Any]:
    """For a stream's `map` and `filter`."""

    @wraps(method)
    def wrapper(self: internals.Stream, *args: object, **kwargs: object) -> Any:
        if twins.format_of(self) not in BACKENDS:
            return method(self, *args, **kwargs)
        result = method(twins.marked(self, is_for_function=True), *args, **kwargs)
        result._formatting = self._formatting
        return result

    return wrapper


def format_name(_formatting_class: type) -> property:
    """In place of the attribute `format_type`. What is stored, and so pickled, stays a plain string."""

    def get(formatting: object) -> str | None:
        state = vars(formatting)
        if state["format_type"] not in BACKENDS:
            return state["format_type"]  # type: ignore[no-any-return]
        name = _FormatName(state["format_type"])
        name.keywords = state.get("format_kwargs", {})
        name.is_for_function = state.get("is_for_function", False)
        return name

    def set(formatting: object, name: str | None) -> None:
        vars(formatting)["format_type"] = None if name is None else str(name)

    return property(get, set)


def takes_format_names(get_formatter: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(get_formatter)
    def wrapper(*args: object, **kwargs: object) -> Any:
        name = args[0] if args else None
        if not isinstance(name, _FormatName):
            return get_formatter(*args, **kwargs)
        made = get_formatter(*args, **{**name.keywords, **kwargs})
        if name.is_for_function:
            formatter.promote(made)
        return made

    return wrapper
