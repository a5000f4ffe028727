"""Format options on streams. They ride on the stream's `FormattingConfig`, which each step hands on."""

import copy
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import wraps
from typing import Any

from ...arrays import options
from ...arrays.backends import BACKENDS
from ...mode import flag
from .. import internals
from ..copies import format_of, shallow_copy
from ..seam_kinds import UpstreamCall
from . import format_state, signatures


def keywords_of(formatting: internals.Formatting | None) -> Mapping[str, Any]:
    return getattr(formatting, "format_kwargs", None) or {}  # the fork's default is None


def takes_options(with_format: Callable[..., Any]) -> Callable[..., Any]:
    """Give `with_format` of a stream, or of a dict of streams, the keywords that a `Dataset` takes."""
    own = inspect.signature(with_format).parameters

    @wraps(with_format)
    def wrapper(*args: object, **kwargs: object) -> Any:
        format_kwargs = {name: kwargs.pop(name) for name in list(kwargs) if name not in own}
        result = with_format(*args, **kwargs)
        if not format_kwargs:
            return result
        for stream in result.values() if isinstance(result, dict) else [result]:
            format = stream._formatting.format_type
            if format not in BACKENDS:
                raise TypeError(f"The options {list(format_kwargs)} need one of the formats {list(BACKENDS)}.")
            format_state.check(format, format_kwargs, stream._info.features)
            stream._formatting = shallow_copy(stream._formatting, format_kwargs=copy.deepcopy(format_kwargs))
            stream._formatting.is_checked = stream._info.features is not None
        return result

    return signatures.shows_options(wrapper)


def check_first_row(formatting: internals.Formatting, row: Collection[str]) -> None:
    # Where a stream has no features, its first row is the first chance to check the names of columns.
    for option, value in keywords_of(formatting).items():
        for path in options.by_path(value):
            if not format_state.is_in_columns(path, row):
                raise format_state.unknown_column(option, path, row)


def keeps_options(call: UpstreamCall) -> Any:
    """Hand the options on through a stream's `batch`, `rename_columns` or `select_columns`."""
    stream = call["self"]
    result = call.run()
    if keywords := keywords_of(stream._formatting):
        keywords = format_state.renamed(keywords, call.get("column_mapping", {}), stream.column_names or ())
        if (selected := call.get("column_names")) is not None:
            keywords = format_state.restricted(keywords, [selected] if isinstance(selected, str) else selected)
        result._formatting = shallow_copy(stream._formatting, format_kwargs=dict(keywords))
    return result


def keep_shared_format(streams: Sequence[internals.Stream], result: internals.Stream) -> None:
    # Streams that agree on a tensor format and its options keep them when they are interleaved or concatenated.
    formats = [(format_of(each), keywords_of(each._formatting)) for each in streams]
    is_ours = flag.mode().is_declared or any(keywords for _, keywords in formats)
    if is_ours and formats[0][0] in BACKENDS:
        are_alike = all(format == formats[0] for format in formats)
        result._formatting = streams[0]._formatting if are_alike else None


def streams_options(call: UpstreamCall) -> Any:
    """Hand a dataset's options on to its stream."""
    dataset = call["self"]
    if not format_state.handles(dataset._format_type, dataset._format_kwargs):
        return call.run()
    stream = call.replacing(self=shallow_copy(dataset, _format_kwargs={}))()
    stream._formatting = shallow_copy(stream._formatting, format_kwargs=dict(dataset._format_kwargs), is_checked=True)
    return stream
