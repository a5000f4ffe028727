"""Resume a shuffle buffer at its very next row, with no row in the state.

To resume, stock's loop runs again from the checkpoint of the saved position, and the rows that were yielded since are
dropped. That is a replay. If it does not end where the source stood, the buffer is refilled as in stock.
"""

import copy
import inspect
import logging
from collections.abc import Callable, Generator
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from datasets import iterable_dataset as upstream

from ...arrays import layout
from .. import steps
from ..copies import StepProxy, shallow_copy
from ..internals import Keyed, ShuffledStep, State, Step
from ..seam_kinds import UpstreamCall
from . import progress, uncut_tables
from .buffer_states import DEPTH, SLOT, Checkpoint, checkpoint_of, new_position, position_in
from .rounds import Rounds, rows_in_buffer


Item = tuple[Any, Any]  # a key, and a row or a table
_DIGESTS = "digests"  # a key of a position, which the states of release 0.5.0 lack
_REFILLED = "This shuffled stream differs from the one whose state was saved, so its buffer is refilled."


def plain_size(buffer_size: Any) -> Any:
    """Return a whole number as a Python int, since the counts in a state are computed from it."""
    is_whole = isinstance(buffer_size, (float, np.number)) and float(buffer_size).is_integer()
    return int(buffer_size) if is_whole else buffer_size


def shuffles_rows(call: UpstreamCall) -> Keyed:
    return ResumableShuffle(call["self"], call.run.func, is_arrow=False).items()


def has_position(step: ShuffledStep, state_dict: State) -> bool:
    return isinstance(state_dict, dict) and position_in(state_dict) is not None


def load_quietly(step: ShuffledStep, state_dict: State) -> State:
    """Load a state without stock's warning that the buffer's rows are lost."""
    state: State = upstream._BaseExamplesIterable.load_state_dict(step, state_dict)
    return state


class ResumableShuffle:
    """One pass over a shuffle step. Stock's loop does the shuffling, and this keeps its position in the state."""

    def __init__(self, step: ShuffledStep, loop: Callable[[ShuffledStep], Keyed], is_arrow: bool) -> None:
        self.step = step
        self.loop = loop
        self.is_arrow = is_arrow
        self.depth = _count_buffers(step.ex_iterable)
        # What must be the same for a position to hold. A shuffle with no seed differs in each process.
        first_draw = int(copy.deepcopy(step.generator).integers(1 << 31))
        self.identity = [first_draw, rows_in_buffer(step), int(is_arrow)]
        self.position: State | None = None

    def items(self) -> Keyed:
        """Yield the step's rows or tables. The state is read only now, since resuming replaces it."""
        state = self.step._state_dict
        if not state:
            yield from self.loop(self.step)
            return
        position = position_in(state)
        if position is None:
            yield from self._shuffled(self.step.ex_iterable)
            return
        state[SLOT] = position[SLOT]
        saved = self.step.state_dict()
        if position["shuffle"] == self.identity and (yield from self._resumed(position, saved)):
            return
        self._drop_position()
        self.step.ex_iterable.load_state_dict(saved)
        yield from self._shuffled(self.step.ex_iterable)

    def _resumed(self, position: State, saved: State) -> Generator[Item, None, bool]:
        """Yield the rest of the pass. Return False, having yielded nothing, if the source has to be loaded anew."""
        start = checkpoint_of(position)
        self.position = self.step._state_dict[SLOT] = position
        source = self.step.ex_iterable
        source.load_state_dict(start.source)
        # Which state an async function saves depends on its timing.
        is_comparable = not _has_async_function(source)
        # It is closed so that the source's threads end before it is loaded again.
        with closing(source.iter_arrow() if self.is_arrow else iter(source)) as unread:
            new_items: list[Item] = []
            watched = self._until_past(unread, saved, position["yielded"], new_items) if is_comparable else unread
            rounds = Rounds(self.step, self._source_state, start)
            items = self._loop_over(_started(source, watched, start.kept), rounds)
            has_skipped = self._skip(items, position["yielded"])
            if new_items:
                # A deduplicating filter drops rows that it has seen, so the replay has yielded only new rows.
                # A second replay would drop those too, so the shuffle goes on from them.
                self._drop_position()
                yield from self._shuffled(_started(source, chain(new_items, unread), placeholders=0))
                return True
            if not has_skipped or rounds.has_placeholders():
                return False
            if is_comparable and not self._replay_matches(rounds, position, saved, start):
                return False
            yield from self._counted(items, rounds, position["yielded"])
        return True

    def _until_past(self, unread: Keyed, saved: State, to_skip: int, new_items: list[Item]) -> Keyed:
        """Pass a replay's items on. If the source goes past `saved` for the first ones, put those in `new_items`."""
        # With tables, a state shows that only at a shard's second batch.
        rows_to_watch = min(2 * rows_in_buffer(self.step), to_skip // 2) if self.is_arrow else 1
        items = []
        for item in unread:
            items.append(item)
            if progress.is_past(self._source_state(), saved):
                new_items.extend(items)
                return
            yield item
            rows_to_watch -= self._count_rows(item)
            if rows_to_watch <= 0:
                break
        items.clear()
        yield from unread

    def _replay_matches(self, rounds: Rounds, position: State, saved: State, start: Checkpoint) -> bool:
        # With a random filter, one replay in twenty would end in the saved place by chance. So compare each round.
        if _DIGESTS in position and position[_DIGESTS] != rounds.digests():
            return False
        return progress.digest(self._source_state(), start.source) == progress.digest(saved, start.source)

    def _count_rows(self, item: Item) -> int:
        return len(item[1]) if self.is_arrow else 1

    def _drop_position(self) -> None:
        logging.getLogger("datasets").warning(_REFILLED)
        self.position = None

    def _shuffled(self, source: Step | StepProxy) -> Keyed:
        """Yield the source's rows through a buffer that starts empty."""
        rounds = Rounds(self.step, self._source_state, start=None)
        return self._counted(self._loop_over(source, rounds), rounds, yielded=0)

    def _loop_over(self, source: Step | StepProxy, rounds: Rounds) -> Keyed:
        return self.loop(shallow_copy(self.step, ex_iterable=source, generator=rounds))

    def _skip(self, items: Keyed, rows: int) -> bool:
        """Drop that many rows. Return False if there are fewer, or if they end within a table."""
        while rows > 0 and (item := next(items, None)) is not None:
            rows -= self._count_rows(item)
        return rows == 0

    def _counted(self, items: Keyed, rounds: Rounds, yielded: int) -> Keyed:
        """Pass the items on, and move the position past each."""
        is_arrow = self.is_arrow
        for item in items:
            if rounds.is_new_round:
                rounds.is_new_round = False
                position = self._publish(rounds, yielded)
            count = len(item[1]) if is_arrow else 1
            yielded += count
            position["yielded"] += count
            yield item
        self._follow_source()

    def _publish(self, rounds: Rounds, yielded: int) -> State:
        checkpoint = rounds.oldest_needed()
        since = yielded - checkpoint.yielded
        self.position = new_position(checkpoint, since, self.identity, self.depth, self._sources_slot())
        self.position[_DIGESTS] = rounds.digests()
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
    return before + (isinstance(step, upstream.BufferShuffledExamplesIterable) or uncut_tables.are_read_by(step))


def _has_async_function(step: Step) -> bool:
    is_async = inspect.iscoroutinefunction(getattr(step, "function", None))
    return is_async or any(map(_has_async_function, steps.sources(step)))


def _started(source: Step, items: Keyed, placeholders: int) -> StepProxy:
    """Return a source that yields empty placeholder rows, and then these items. A replay drops the placeholders."""

    def tables() -> Keyed:
        for number, (key, table) in enumerate(items):
            if number == 0 and placeholders:
                columns = [layout.nulls(placeholders, field.type) for field in table.schema]
                yield key, pa.Table.from_arrays(columns, schema=table.schema)
            yield key, table

    return StepProxy(source, iter_rows=lambda: chain([(None, None)] * placeholders, items), iter_arrow=tables)
