"""A stream's Arrow tables, a batch at a time, for `dataloader`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from datasets.iterable_dataset import FormattingConfig

from ...mode import flag
from ..internals import Stream
from ..reading import formatter
from . import steps


def are_available(stream: Stream) -> bool:
    return flag.declared() and stream._info.features is not None and steps.yields_arrow(stream._ex_iterable)


def conversion_of(stream: Stream) -> formatter.Conversion:
    stock = steps.formatter_for(stream._formatting, stream._info.features, stream._token_per_repo_id)
    return formatter.conversion_for(stock)


def _twin(stream: Stream, format: str) -> Any:
    """Unlike `with_format`, this keeps the epoch and the state to resume from."""
    twin = object.__new__(type(stream))
    vars(twin).update(vars(stream), _formatting=FormattingConfig(format))
    return twin


def formatted(stream: Stream) -> Any:
    return stream if getattr(stream._formatting, "format_type", None) else _twin(stream, "torch")


def in_tables(stream: Stream, batch_size: int) -> Any:
    """`iter` does not share the shards among workers. `__iter__` does, so it is run with tables for its rows."""
    twin = _twin(stream, "arrow")
    twin._prepare_ex_iterable_for_iteration = partial(twin._prepare_ex_iterable_for_iteration, batch_size=batch_size)
    return twin


def tracked(twin: Stream, stream: Stream) -> Iterator[Any]:
    """The items of `twin`, whose progress shows in the `state_dict` of `stream`."""
    for item in twin:
        stream._state_dict = twin._state_dict
        yield item
