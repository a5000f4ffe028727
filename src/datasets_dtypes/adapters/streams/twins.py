"""A stream in another format that shares the first one's epoch and state."""

import copy
from collections.abc import Iterator
from typing import Any

from ..internals import Stream


def in_format(stream: Stream, format: str) -> Stream:
    """Unlike `with_format`, this keeps the epoch and the state to resume from."""
    return _twin(stream, stream.with_format(format)._formatting)


def marked(stream: Stream, **marks: object) -> Stream:
    """In the same format, whose config has these attributes too."""
    formatting = copy.copy(stream._formatting)
    vars(formatting).update(marks)
    return _twin(stream, formatting)


def _twin(stream: Stream, formatting: object) -> Stream:
    twin = object.__new__(type(stream))
    vars(twin).update(vars(stream), _formatting=formatting)
    return twin


def format_of(stream: Stream) -> str | None:
    return getattr(stream._formatting, "format_type", None)


def tracked(twin: Stream, stream: Stream) -> Iterator[Any]:
    """The items of `twin`, whose progress shows in the `state_dict` of `stream`."""
    for item in twin:
        stream._state_dict = twin._state_dict
        yield item
    stream._state_dict = twin._state_dict  # also if there was no item
