"""What takes the place of the group `writing` on a release where that is off.

Stock then stores what a function returns, and nothing checks its arithmetic. So the function gets stock's dtypes.
A stream hands only the name of its format to the registry of formatters, so its options ride on that name.
"""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from ...arrays.backends import BACKENDS
from ...mode import flag
from .. import internals
from ..streams import twins


_INTERFACE = ("format_row", "format_column", "format_batch", "recursive_tensorize")


def _in_legacy_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*args: object, **kwargs: object) -> Any:
        with flag.forced(True):
            return function(*args, **kwargs)

    return wrapper


def maps_as_stock(map: Callable[..., Any]) -> Callable[..., Any]:
    """For `Dataset.map`, on which `filter` and the others build."""

    @wraps(map)
    def wrapper(self: Any, *args: object, **kwargs: object) -> Any:
        is_affected = self.format["type"] in BACKENDS and flag.declared()
        return (_in_legacy_mode(map) if is_affected else map)(self, *args, **kwargs)

    return wrapper


def steps_as_stock(method: Callable[..., Any]) -> Callable[..., Any]:
    """For a stream's `map` and `filter`."""

    @wraps(method)
    def wrapper(self: internals.Stream, *args: object, **kwargs: object) -> Any:
        if twins.format_of(self) not in BACKENDS:
            return method(self, *args, **kwargs)
        return method(twins.marked(self, has_stock_dtypes=True), *args, **kwargs)

    return wrapper


class _FormatName(str):
    keywords: Mapping[str, Any]
    has_stock_dtypes: bool


def format_name(_formatting_class: type) -> property:
    """In place of the attribute `format_type`. What is stored, and so pickled, stays a plain string."""

    def get(formatting: object) -> str | None:
        state = vars(formatting)
        if state["format_type"] not in BACKENDS:
            return state["format_type"]  # type: ignore[no-any-return]
        name = _FormatName(state["format_type"])
        name.keywords = state.get("format_kwargs", {})
        name.has_stock_dtypes = state.get("has_stock_dtypes", False)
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
        formatter = get_formatter(*args, **{**name.keywords, **kwargs})
        for method in _INTERFACE if name.has_stock_dtypes and flag.declared() else ():
            setattr(formatter, method, _in_legacy_mode(getattr(formatter, method)))
        return formatter

    return wrapper
