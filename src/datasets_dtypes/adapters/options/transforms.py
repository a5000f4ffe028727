"""`with_transform(function, format=...)`: the function gets the batch that this format reads.

Such a dataset has stock's format "custom", but its keywords lack the "transform" that stock needs. That is on purpose:
stock fails when it reads such a dataset, and so never calls the function with lists.
"""

import copy
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any

import pyarrow as pa

from datasets import formatting

from .. import internals
from ..copies import shallow_copy
from ..internals import TRANSFORM_FORMAT, TRANSFORM_FUNCTION, TRANSFORM_OPTIONS
from ..seam_kinds import UpstreamCall, around
from . import signatures


def sets_with_a_format(set_transform: Callable[..., Any]) -> Callable[..., Any]:
    return signatures.shows_format(around(_set_transform, set_transform))


def copies_with_a_format(with_transform: Callable[..., Any]) -> Callable[..., Any]:
    return signatures.shows_format(around(_with_transform, with_transform))


def _with_transform(call: UpstreamCall) -> Any:
    options = call.extra_keywords()
    if not options:
        return call.run()
    result = copy.deepcopy(call["self"])
    result.set_transform(call["transform"], call["columns"], call["output_all_columns"], **options)
    return result


def _set_transform(call: UpstreamCall) -> Any:
    """Set the transform of a dataset, or of each in a dict of them."""
    options = call.extra_keywords()
    if not options:
        return call.run()
    format = formatting.get_format_type_from_alias(options.pop("format", None))
    if format is None and options:
        raise TypeError(f"{next(iter(options))}= is an option of a format. Name one too, as in format='numpy'.")
    if format is None:
        return call.run.func(call["self"], call["transform"], call["columns"], call["output_all_columns"])
    splits = list(call["self"].values()) if isinstance(call["self"], Mapping) else [call["self"]]
    keywords = [_keywords(split, call["transform"], call["columns"], format, options) for split in splits]
    for split, each in zip(splits, keywords):
        split.set_format("custom", call["columns"], call["output_all_columns"], **each)
    return None


def _keywords(
    dataset: internals.Dataset, function: object, columns: object, format: str, options: Mapping[str, object]
) -> dict[str, object]:
    trial = shallow_copy(dataset)
    trial.set_format(format, columns, **options)  # which raises for a format or an option that cannot work
    return {TRANSFORM_FUNCTION: function, TRANSFORM_FORMAT: format, TRANSFORM_OPTIONS: dict(trial._format_kwargs)}


def reads_in_the_format(init: Callable[..., None]) -> Callable[..., None]:
    """Decorate `CustomFormatter.__init__`. Its rows and columns come from `format_batch`, so only that changes."""

    @wraps(init)
    def wrapper(self: Any, *args: object, **kwargs: Any) -> None:
        if TRANSFORM_FUNCTION not in kwargs:
            return init(self, *args, **kwargs)
        function = kwargs[TRANSFORM_FUNCTION]
        init(self, function, *args, **kwargs)
        options = kwargs[TRANSFORM_OPTIONS]
        reader = formatting.get_formatter(kwargs[TRANSFORM_FORMAT], features=self.features, **options)
        self.format_batch = partial(_transformed, reader, function)

    return wrapper


def _transformed(reader: internals.Formatter, function: Callable[[Any], object], table: pa.Table) -> object:
    return function(reader.format_batch(table))
