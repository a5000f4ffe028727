"""Resume a shuffle buffer at its very next row, with no row in the state.

The buffer works in rounds: it fills, is permuted, yields a part and keeps the rest. The permutations depend only on
the generator and on counts. So we note checkpoints of the source and the generator, and track after which of them each
row came in. To resume, the rounds are run again from the oldest checkpoint that a row in the buffer needs.
"""

import copy
import json
import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from datasets import iterable_dataset as upstream

from ....arrays import layout
from ....arrays.casts import Array
from ...copies import StepProxy, shallow_copy
from ...internals import Keyed, ShuffledStep, State, Step
from ...seam_kinds import UpstreamCall, around
from . import common_types, steps
from .buffer_states import DEPTH, SLOT, position_in


_BUFFERS_BETWEEN_CHECKPOINTS = 2  # each costs a copy of the source's state
_PLACEHOLDER = -1  # in place of a checkpoint's number, for a row that came in before the first
_REFILLED = "This shuffled stream differs from the one whose state was saved, so its buffer is refilled."


@around
def shuffles_rows(call: UpstreamCall) -> Keyed:
    if not call.mode.is_declared:
        return call.run()  # type: ignore[no-any-return]
    return _Buffer(call["self"], call.run.func, is_arrow=False).items()


@around
def shuffles_tables(call: UpstreamCall) -> Keyed:
    if not call.mode.is_declared:
        return call.run()  # type: ignore[no-any-return]
    return _Buffer(call["self"], lambda step: common_types.regrouped(call.run.func, step), is_arrow=True).items()


def has_position(step: ShuffledStep, state_dict: State) -> bool:
    return isinstance(state_dict, dict) and position_in(state_dict) is not None


def load_quietly(step: ShuffledStep, state_dict: State) -> State:
    """Load a state without stock's warning that the buffer's rows are lost."""
    state: State = upstream._BaseExamplesIterable.load_state_dict(step, state_dict)
    return state


@dataclass
class _Checkpoint:
    source: State
    generator: State
    kept: int  # the rows in the buffer
    yielded: int  # before it, since the first checkpoint of this pass

    @cached_property
    def text(self) -> str:
        """Return it as JSON. A string costs nothing in the many copies that `datasets` makes of a state."""
        fields = {"source": self.source, "generator": self.generator, "kept": self.kept}
        return json.dumps(fields, default=lambda array: array.tolist(), separators=(",", ":"))


class _Buffer:
    """One pass over a shuffle step. Stock's loop does the shuffling, with this object for its generator."""

    def __init__(self, step: ShuffledStep, loop: Callable[[ShuffledStep], Keyed], is_arrow: bool) -> None:
        self.step = step
        self.loop = loop
        self.is_arrow = is_arrow
        self.depth = _count_buffers(step.ex_iterable)
        self.generator = copy.deepcopy(step.generator)
        self.checkpoints: dict[int, _Checkpoint] = {}
        self.newest = 0
        self.oldest = 0  # of the checkpoints that the rows of this round came in after
        self.origins: Array = np.empty(0, np.int64)  # that checkpoint, for each row that is kept
        self.read_since_newest = 0
        self.yielded_by_rounds = 0
        self.is_new_round = False
        self.position: State | None = None

    def items(self) -> Keyed:
        """Yield the step's rows or tables. The state is read only now, since resuming replaces it."""
        state = self.step._state_dict
        if not state:
            yield from self.loop(self.step)
            return
        saved = position_in(state)
        if saved is None:
            yield from self._shuffled(self.step.ex_iterable)
            return
        state[SLOT] = saved[SLOT]
        as_stock_saves = self.step.state_dict()
        if saved["shuffle"] == self._identity() and (yield from self._resumed(saved)):
            return
        logging.getLogger("datasets").warning(_REFILLED)
        self.step.ex_iterable.load_state_dict(as_stock_saves)
        yield from _Buffer(self.step, self.loop, self.is_arrow)._shuffled(self.step.ex_iterable)

    def _identity(self) -> list[int]:
        """Return what must be the same for a position to hold. A shuffle with no seed differs in each process."""
        first_draw = int(copy.deepcopy(self.step.generator).integers(1 << 31))
        return [first_draw, int(self.step.buffer_size), int(self.is_arrow)]

    def _resumed(self, saved: State) -> Generator[tuple[Any, Any], None, bool]:
        start = json.loads(saved["checkpoint"])
        self.position = self.step._state_dict[SLOT] = saved
        self.generator.bit_generator.state = start["generator"]
        self.origins = np.full(start["kept"], _PLACEHOLDER)
        source = self.step.ex_iterable
        source.load_state_dict(start["source"])
        if start["kept"]:
            source = _AfterPlaceholders(source, start["kept"])
        return (yield from self._shuffled(source, to_skip=saved["yielded"]))

    def _shuffled(self, source: Step, to_skip: int = 0) -> Generator[tuple[Any, Any], None, bool]:
        """Yield all but the first rows. Return False, having yielded none, if those are not the rows of that time."""
        self._note_checkpoint()
        constants = {"shuffle": self._identity(), DEPTH: self.depth}
        is_arrow = self.is_arrow
        yielded = 0
        items = self.loop(shallow_copy(self.step, ex_iterable=source, generator=self))
        with closing(items):  # type: ignore[type-var]  # so that the source's threads end before it is loaded again
            while yielded < to_skip:
                item = next(items, None)
                if item is None:
                    return False
                yielded += len(item[1]) if is_arrow else 1
            if yielded != to_skip or self.oldest == _PLACEHOLDER:
                return False
            for item in items:
                if self.is_new_round:
                    position = self._publish(constants, yielded)
                count = len(item[1]) if is_arrow else 1
                yielded += count
                position["yielded"] += count
                yield item
        self._follow_source()
        return True

    def _publish(self, constants: State, yielded: int) -> State:
        self.is_new_round = False
        checkpoint = self.checkpoints[self.oldest]
        own = {"checkpoint": checkpoint.text, "yielded": yielded - checkpoint.yielded}
        self.position = {**constants, **own, SLOT: self._sources_slot()}
        self._follow_source()
        return self.position

    def _follow_source(self) -> None:
        """Keep stock's part of the state current, though a source that was loaded anew has a dict of its own."""
        state = self.step._state_dict
        state.update(self.step.ex_iterable._state_dict)
        if self.position is not None:
            state[SLOT] = self.position

    def _sources_slot(self) -> object:
        """Return what the source has put in the slot: its name, or the position of a buffer with the same dict."""
        value = self.step.ex_iterable._state_dict[SLOT]
        while type(value) is dict and value[DEPTH] >= self.depth:  # that of this buffer, or of a later one
            value = value[SLOT]
        return value

    def _note_checkpoint(self) -> None:
        source = {**self.step.ex_iterable.state_dict(), SLOT: copy.deepcopy(self._sources_slot())}
        generator = self.generator.bit_generator.state
        checkpoint = _Checkpoint(source, dict(generator), len(self.origins), self.yielded_by_rounds)
        needed = {number: each for number, each in self.checkpoints.items() if number >= self.oldest}
        self.checkpoints = {**needed, self.newest: checkpoint}
        self.read_since_newest = 0

    def __deepcopy__(self, memo: object) -> "_Buffer":
        return self

    def permutation(self, count: int) -> Array:
        """Serve stock's loop, which calls this once in each round, when the buffer is full."""
        order: Array = self.generator.permutation(count)
        origins = np.full(count, self.newest)
        origins[: len(self.origins)] = self.origins
        self.read_since_newest += count - len(self.origins)
        self.oldest = int(origins.min())
        self.is_new_round = True
        leaving = max(0, count - self.step.buffer_size // 2)
        self.origins = origins[order[leaving:]]
        self.yielded_by_rounds += leaving
        if self.read_since_newest >= _BUFFERS_BETWEEN_CHECKPOINTS * self.step.buffer_size:
            self.newest += 1
            self._note_checkpoint()
        return order


def _count_buffers(step: Step) -> int:
    """Return the most buffers that a row passes through, up to and with this step."""
    before = max(map(_count_buffers, steps.sources(step)), default=0)
    return before + isinstance(step, upstream.BufferShuffledExamplesIterable)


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
