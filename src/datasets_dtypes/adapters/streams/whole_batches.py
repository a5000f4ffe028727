"""A stream's Arrow tables, uncut, for `dataloader`. Its state moves as if the rows were read one by one."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import cast

import pyarrow as pa

from datasets.iterable_dataset import IterableDataset, RebatchedArrowExamplesIterable

from ...mode import flag
from .. import copies, steps
from ..internals import Keyed, RebatchedStep, State, Step, Stream
from ..reading import formatter
from ..resuming import positions
from ..resuming.state_kinds import CHUNKS


def is_plain(stream: Stream) -> bool:
    """Return whether its rows come from its steps alone, and not from a subclass."""
    return flag.mode().is_declared and type(stream).__iter__ is IterableDataset.__iter__


def are_available(stream: Stream) -> bool:
    if stream._info.features is None:
        return False
    probe = copies.in_format(stream, "arrow")
    probe._starting_state_dict = None
    last_step = probe._prepare_ex_iterable_for_iteration()
    if positions.resumes_by_rows(stream, unread=probe._state_dict):
        return False
    return steps.yields_arrow(stream._ex_iterable) and positions.counting_step(last_step) is not None


def conversion_of(stream: Stream) -> formatter.Conversion:
    stock = steps.formatter_for(stream._formatting, stream._info.features, stream._token_per_repo_id)
    return formatter.conversion_for(stock)


def tables(stream: Stream, batch_size: int) -> Iterator[tuple[pa.Table, Iterator[int]]]:
    """Yield each table with the numbers of its unread rows.

    Drawing a number moves the stream's state past that row.
    """
    cursor = _Cursor()
    if positions.CHUNK_SIZE not in (stream._starting_state_dict or {}):
        cursor.unmarked_size = batch_size
    as_tables = copies.in_format(stream, "arrow")
    prepare = as_tables._prepare_ex_iterable_for_iteration

    def prepare_uncut() -> Step:
        last_step = prepare()
        rebatched = last_step.ex_iterable
        last_step.ex_iterable = _UncutTables(rebatched.ex_iterable, cursor)
        last_step.ex_iterable._state_dict = rebatched._state_dict
        return cast(Step, last_step)

    # `iter` does not share the shards among workers. `__iter__` does, so it is run with tables for its rows.
    vars(as_tables)["_prepare_ex_iterable_for_iteration"] = prepare_uncut
    for table in copies.tracked(as_tables, stream):
        yield table, cursor.rows


@dataclass
class _Cursor:
    unmarked_size: int = 1  # the rows that a chunk of the resumed state may stand for
    rows: Iterator[int] = field(default_factory=lambda: iter(()))


class _UncutTables(RebatchedArrowExamplesIterable):  # type: ignore[misc]
    """Keeps the state that its base class keeps for batches of one row, so that either resumes the other's."""

    def __init__(self, ex_iterable: Step, cursor: _Cursor) -> None:
        super().__init__(ex_iterable, batch_size=1)
        self.cursor = cursor
        self.chunks_before = 0  # between the state's checkpoint and the current table

    def shard_data_sources(self, num_shards: int, index: int, contiguous: bool = True) -> "_UncutTables":
        return _UncutTables(self.ex_iterable.shard_data_sources(num_shards, index, contiguous=contiguous), self.cursor)

    def _init_state_dict(self) -> State:
        state: State = super()._init_state_dict()
        state["type"] = RebatchedArrowExamplesIterable.__name__
        return state

    def _iter_arrow(self) -> Keyed:
        state = self._state_dict
        if self.cursor.unmarked_size != 1:
            positions.check_unmarked(cast(RebatchedStep, self), self.cursor.unmarked_size)
        if state["previous_state"]:
            self.ex_iterable.load_state_dict(state["previous_state"])
        checkpoint = state["previous_state"] = self.ex_iterable.state_dict()
        to_skip = state[CHUNKS]
        for key, table in self.ex_iterable.iter_arrow():
            chunks, in_all = _chunk_numbers(table)
            first = bisect_right(chunks, to_skip)
            if first < len(table):
                self.cursor.rows = self._rows(first, chunks, checkpoint)
                yield key, table
            self.chunks_before += in_all
            to_skip = max(0, to_skip - in_all)
            checkpoint = self.ex_iterable.state_dict()

    def _rows(self, first: int, chunks: Sequence[int], checkpoint: State) -> Iterator[int]:
        state = self._state_dict
        state["batch_idx"] += 1
        state[CHUNKS] = self.chunks_before + chunks[first]
        yield first
        # The checkpoint moves one row late. Behind a shuffle buffer, that decides which rows a resume sees.
        self.chunks_before = 0
        state["previous_state"] = checkpoint
        state[CHUNKS] = chunks[first]
        counts = zip(count(first + 1), count(state["batch_idx"] + 1), chunks[first + 1 :])
        for row, state["batch_idx"], state[CHUNKS] in counts:
            yield row


def _chunk_numbers(table: pa.Table) -> tuple[Sequence[int], int]:
    """Return the chunks of one row that are read up to each row, and in all. An empty record batch counts as one."""
    lengths = [len(batch) for batch in table.to_batches()]
    if all(lengths):
        return range(1, len(table) + 1), len(table)
    numbers: list[int] = []
    counted = 0
    for length in lengths:
        numbers.extend(range(counted + 1, counted + length + 1))
        counted += max(length, 1)
    return numbers, counted
