"""Resume in the middle of a table that no step cuts into the batches of a `map` or `filter`.

Stock puts such a step before a function if the stream has only tables. A concatenation of Python rows and tables gets
none, though a rank's or a worker's share of it may have only the tables. The state then moves by whole tables. So we
keep a position as for a shuffle buffer: the state before the table, and the rows that were yielded since.
"""

from collections.abc import Callable
from typing import Any

import datasets

from ...mode import flag
from .. import steps
from ..copies import StepProxy, shallow_copy
from ..internals import FormattedStep, Keyed, State
from .buffer_states import SLOT, Checkpoint, checkpoint_of, new_position, position_in


_RESUMES_WITHIN_A_TABLE = not datasets.__version__.startswith(("4.", "5.0."))


def are_read_by(step: object) -> bool:
    """Return whether this is a formatting step that makes rows of tables which no step has cut."""
    if not (_RESUMES_WITHIN_A_TABLE and flag.mode().is_declared and steps.is_formatting(step)):
        return False
    source = step.ex_iterable
    return steps.yields_arrow(source) and not steps.is_rebatched(source) and not steps.takes_tables(step)


def rows(step: FormattedStep, loop: Callable[[FormattedStep], Keyed]) -> Keyed:
    """Yield the rows that `loop` makes of the step's tables."""
    state = step._state_dict
    if not state:
        yield from loop(step)
        return
    source = step.ex_iterable
    saved = position_in(state)
    to_skip = 0
    if saved is not None and saved["shuffle"] is None:
        source.load_state_dict(checkpoint_of(saved).source)
        to_skip = saved["yielded"]
    tables = _with_positions(source, state)
    noting = StepProxy(source, iter_arrow=lambda: tables, _iter_arrow=lambda: tables)
    for number, item in enumerate(loop(shallow_copy(step, ex_iterable=noting))):
        state[SLOT]["yielded"] += 1
        if number >= to_skip:
            yield item


def _with_positions(source: Any, state: State) -> Keyed:
    before = source.state_dict()
    for item in source.iter_arrow():
        state.update(source._state_dict)  # a source that was loaded anew has a dict of its own
        displaced = state[SLOT]
        checkpoint = Checkpoint(before, generator={}, kept=0)
        state[SLOT] = new_position(checkpoint, yielded=0, shuffle=None, depth=1, displaced=displaced)
        yield item
        state[SLOT] = displaced
        before = source.state_dict()
    state.update(source._state_dict)
