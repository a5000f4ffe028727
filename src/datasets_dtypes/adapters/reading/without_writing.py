"""What takes the place of the group `writing` on a release where that is off.

Stock then calls the function of a `map` or `filter`, and stores what it returns. It hands only the name of a format to
the registry of formatters, so that name carries a stream's options, and whether the formatter is for a function.
"""

from collections.abc import Mapping
from typing import Any

from ...arrays.backends import BACKENDS
from ...arrays.plan import Promotion
from .. import copies
from ..seam_kinds import UpstreamCall
from . import formatter, unsigned


class _FormatName(str):
    keywords: Mapping[str, Any] = {}
    is_for_function = True
    promotion = Promotion()


def maps_promoted(call: UpstreamCall) -> Any:
    """Mark the format for `Dataset.map`, on which `filter` and the others build."""
    dataset = call["self"]
    if dataset._format_type not in BACKENDS or not call.mode.is_declared:
        return call.run()
    name = _FormatName(dataset._format_type)
    name.promotion = unsigned.promotion_for(dataset, call["input_columns"], call["batched"])
    marked = copies.shallow_copy(dataset, _format_type=name)
    result = call.replacing(self=marked)()
    if isinstance(result._format_type, _FormatName):
        result._format_type = dataset._format_type
    return dataset if result is marked else result


def steps_promoted(call: UpstreamCall) -> Any:
    """Mark the format for a stream's `map` or `filter`."""
    stream = call["self"]
    if copies.format_of(stream) not in BACKENDS:
        return call.run()
    result = call.replacing(self=copies.marked(stream, is_for_function=True))()
    result._formatting = stream._formatting
    return result


def format_name(_formatting_class: type) -> property:
    """Stand in for the attribute `format_type`. What is stored, and so pickled, stays a plain string."""

    def get(formatting: object) -> str | None:
        state = vars(formatting)
        if state["format_type"] not in BACKENDS:
            return state["format_type"]  # type: ignore[no-any-return]
        name = _FormatName(state["format_type"])
        name.keywords = state.get("format_kwargs") or {}
        name.is_for_function = state.get("is_for_function", False)
        return name

    def set(formatting: object, name: str | None) -> None:
        vars(formatting)["format_type"] = None if name is None else str(name)

    return property(get, set)


def takes_format_names(call: UpstreamCall) -> Any:
    """Make the formatter for a marked name, with its options and its promotion."""
    name = call.given.get("format_type")
    if not isinstance(name, _FormatName):
        return call.run()
    made = call.replacing(**{**name.keywords, **call.extra_keywords()})()
    if name.is_for_function:
        formatter.promote(made, name.promotion)
    return made
