"""Resume a shuffle buffer at its very next row, with no row in the state.

A position is a checkpoint of `rounds.py`, and the number of rows that were yielded since. To resume, stock's loop runs
again from that checkpoint, and those rows are dropped.
"""

import copy
import json
import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

import pyarrow as pa

from datasets import iterable_dataset as upstream

from ....arrays import layout
from ...copies import StepProxy, shallow_copy
from ...internals import Keyed, ShuffledStep, State, Step
from ...seam_kinds import UpstreamCall, around
from . import common_types, routes, steps
from .buffer_states import DEPTH, SLOT, position_in
from .rounds import Checkpoint, Rounds


_REFILLED = "This shuffled stream differs from the one whose state was saved, so its buffer is refilled."


@around
def shuffles_rows(call: UpstreamCall) -> Keyed:
    if not call.mode.is_declared:
        return call.run()  # type: ignore[no-any-return]
    return _Pass(call["self"], call.run.func, is_arrow=False).items()


@around
def shuffles_tables(call: UpstreamCall) -> Keyed:
    if not call.mode.is_declared:
        return call.run()  # type: ignore[no-any-return]
    return _Pass(call["self"], lambda step: common_types.regrouped(call.run.func, step), is_arrow=True).items()


def has_position(step: ShuffledStep, state_dict: State) -> bool:
    return isinstance(state_dict, dict) and position_in(state_dict) is not None


def load_quietly(step: ShuffledStep, state_dict: State) -> State:
    """Load a state without stock's warning that the buffer's rows are lost."""
    state: State = upstream._BaseExamplesIterable.load_state_dict(step, state_dict)
    return state


class _Pass:
    """One pass over a shuffle step. Stock's loop does the shuffling, and this keeps its position in the state."""

    def __init__(self, step: ShuffledStep, loop: Callable[[ShuffledStep], Keyed], is_arrow: bool) -> None:
        self.step = step
        self.loop = loop
        self.is_arrow = is_arrow
        self.depth = _count_buffers(step.ex_iterable)
        # What must be the same for a position to hold. A shuffle with no seed differs in each process.
        first_draw = int(copy.deepcopy(step.generator).integers(1 << 31))
        self.identity = [first_draw, int(step.buffer_size), int(is_arrow)]
        self.position: State | None = None

    def items(self) -> Keyed:
        """Yield the step's rows or tables. The state is read only now, since resuming replaces it."""
        state = self.step._state_dict
        if not state:
            yield from self.loop(self.step)
            return
        saved = position_in(state)
        if saved is not None:
            state[SLOT] = saved[SLOT]
            as_stock_saves = self.step.state_dict()
            if saved["shuffle"] == self.identity and (yield from self._resumed(saved)):
                return
            logging.getLogger("datasets").warning(_REFILLED)
            self.position = None
            self.step.ex_iterable.load_state_dict(as_stock_saves)
        yield from self._shuffled(self.step.ex_iterable)

    def _resumed(self, saved: State) -> Generator[tuple[Any, Any], None, bool]:
        start = Checkpoint(**json.loads(saved["checkpoint"]))
        self.position = self.step._state_dict[SLOT] = saved
        source = self.step.ex_iterable
        source.load_state_dict(start.source)
        if start.kept:
            source = _AfterPlaceholders(source, start.kept)
        return (yield from self._shuffled(source, start, to_skip=saved["yielded"]))

    def _shuffled(
        self, source: Step, start: Checkpoint | None = None, to_skip: int = 0
    ) -> Generator[tuple[Any, Any], None, bool]:
        """Yield all but the first rows. Return False, having yielded none, if those are not the rows of that time."""
        rounds = Rounds(self.step, self._source_state, start)
        is_arrow = self.is_arrow
        yielded = 0
        items = self.loop(shallow_copy(self.step, ex_iterable=source, generator=rounds))
        with closing(items):  # type: ignore[type-var]  # so that the source's threads end before it is loaded again
            while yielded < to_skip:
                item = next(items, None)
                if item is None:
                    return False
                yielded += len(item[1]) if is_arrow else 1
            if yielded != to_skip or rounds.has_placeholders():
                return False
            for item in items:
                if rounds.is_new_round:
                    rounds.is_new_round = False
                    position = self._publish(rounds.oldest_needed(), yielded)
                count = len(item[1]) if is_arrow else 1
                yielded += count
                position["yielded"] += count
                yield item
        self._follow_source()
        return True

    def _publish(self, checkpoint: Checkpoint, yielded: int) -> State:
        self.position = {
            "shuffle": self.identity,
            DEPTH: self.depth,
            "checkpoint": checkpoint.text,
            "yielded": yielded - checkpoint.yielded,
            SLOT: self._sources_slot(),
        }
        self._follow_source()
        return self.position

    def _follow_source(self) -> None:
        """Keep stock's part of the state current, though a source that was loaded anew has a dict of its own."""
        state = self.step._state_dict
        state.update(self.step.ex_iterable._state_dict)
        if self.position is not None:
            state[SLOT] = self.position

    def _source_state(self) -> State:
        return {**self.step.ex_iterable.state_dict(), SLOT: copy.deepcopy(self._sources_slot())}

    def _sources_slot(self) -> object:
        """Return what the source has put in the slot: its name, or the position of a buffer with the same dict."""
        value = self.step.ex_iterable._state_dict[SLOT]
        while type(value) is dict and value[DEPTH] >= self.depth:  # that of this buffer, or of a later one
            value = value[SLOT]
        return value


def _count_buffers(step: Step) -> int:
    """Return the most buffers that a row passes through, up to and with this step."""
    before = max(map(_count_buffers, steps.sources(step)), default=0)
    return before + (isinstance(step, upstream.BufferShuffledExamplesIterable) or routes.has_uncut_tables(step))


class _AfterPlaceholders(StepProxy):
    """A source whose rows follow some empty ones. Those take the places of rows that will not be yielded again."""

    def __init__(self, step: Step, count: int) -> None:
        super().__init__(step)
        self.count = count

    def __iter__(self) -> Keyed:
        yield from [(None, None)] * self.count
        yield from self.step

    def iter_arrow(self) -> Iterator[tuple[Any, pa.Table]]:
        assert self.step.iter_arrow is not None
        for number, (key, table) in enumerate(self.step.iter_arrow()):
            if number == 0:
                columns = [layout.nulls(self.count, field.type) for field in table.schema]
                yield key, pa.Table.from_arrays(columns, schema=table.schema)
            yield key, table
