"""Read a stream in the way in which its state was counted: by rows, or by tables.

Where Arrow tables become Python rows, a stream with known features puts a rebatched step, which counts by tables.
Without features the source itself counts rows. A prepared folder gives a stream its features, so the same script can
save one kind of state and be handed it back for the other kind of steps. One kind cannot be restated as the other,
since a shuffle gives another order in each. So the steps are fitted to the state, for the pass that resumes it.
"""

from typing import Any

from datasets import iterable_dataset as upstream

from .. import steps
from ..copies import shallow_copy
from ..internals import Keyed, State, Step
from .buffer_states import as_json


CHUNKS = "num_chunks_since_previous_state"  # only a rebatched step's state has this key
SOURCE = "examples_iterable"
EARLIER_SOURCE = "previous_state"  # where a step that reads ahead resumes its source from


def fitted(last_step: Any, state: State) -> Any:
    """Return steps that count as `state` does. They are the same object if these do so already."""
    step = _with_fitted_sources(last_step, state)
    if steps.is_rebatched(step):
        is_by_tables = state.get(EARLIER_SOURCE) is not None and step.ex_iterable.iter_arrow
        return _as_rows(step) if is_by_tables else step
    if not (steps.is_formatting(step) and steps.is_rebatched(step.ex_iterable)):
        return step
    rebatched: Any = step.ex_iterable
    if not (rebatched.ex_iterable.iter_arrow and counts_rows(state, rebatched._init_state_dict())):
        return step
    if steps.takes_tables(step):
        raise ValueError(
            f"This state was saved by a stream in the python format, and cannot be placed in the "
            f"{step.formatting.format_type} format. Resume the stream in the format that it was saved in."
        )
    return shallow_copy(step, ex_iterable=shallow_copy(rebatched, ex_iterable=_RowsOnly(rebatched.ex_iterable)))


def fitting_its_share(last_step: Any, state: State) -> Any:
    """Return steps that are fitted to a worker's state once the worker has taken its share of the shards."""
    whole = shallow_copy(last_step)

    def share(*args: object, **kwargs: object) -> Any:
        return fitted(type(whole).shard_data_sources(whole, *args, **kwargs), state)

    whole.shard_data_sources = share
    return whole


def counts_rows(state: State, unread: State) -> bool:
    """Return whether a rebatched step's source has moved on from `unread` while that step has cut no table."""
    if CHUNKS not in state or state[EARLIER_SOURCE] is not None:
        return False
    return as_json(state[SOURCE]) != as_json(unread.get(SOURCE))


def _with_fitted_sources(step: Any, state: State | None) -> Any:
    if not state or not steps.sources(step):
        return step
    if hasattr(step, "_interleave_shards"):  # its state is that of another step, with a source for each of its groups
        interleaved = step._interleave_shards()
        result = _with_fitted_sources(interleaved, state)
        return step if result is interleaved else result
    if hasattr(step, "ex_iterables"):
        states = state.get("ex_iterables") or state.get("previous_states") or ()
        if len(states) != len(step.ex_iterables):
            return step
        sources = list(map(_with_fitted_sources, step.ex_iterables, states))
        return step if sources == step.ex_iterables else shallow_copy(step, ex_iterables=sources)
    source = step.ex_iterable
    if _shares_its_sources_state(step):
        source = _with_fitted_sources(source, state)
    elif SOURCE in state:
        if isinstance(step, upstream.MappedExamplesIterable) and not steps.takes_tables(step):
            source = _source_for_function(step, state[SOURCE])
        source = _with_fitted_sources(source, state[SOURCE])
        source = _with_fitted_sources(source, state.get(EARLIER_SOURCE))
    return step if source is step.ex_iterable else shallow_copy(step, ex_iterable=source)


def _source_for_function(step: Any, state: State) -> Any:
    """Return the source of a `map` or `filter`, with a rebatched step before the function if its state has one."""
    source = step.ex_iterable
    is_cut = steps.is_formatting(source) and steps.is_rebatched(source.ex_iterable)
    if not (is_cut or source.iter_arrow):
        return source
    missing = _count_rebatched(state) - _count_rebatched(source._init_state_dict())
    if missing == -1 and is_cut:
        return shallow_copy(source, ex_iterable=_RowsOnly(source.ex_iterable.ex_iterable))
    if missing == 1 and not is_cut:
        size = step.batch_size if step.batched else 1
        return _as_rows(upstream.RebatchedArrowExamplesIterable(source, size, step.drop_last_batch))
    return source


def _count_rebatched(state: State) -> int:
    return 1 + _count_rebatched(state[SOURCE]) if CHUNKS in state else 0


def _shares_its_sources_state(step: Step) -> bool:
    kinds = (upstream.SelectColumnsIterable, upstream.BufferShuffledExamplesIterable, _RowsOnly)
    return steps.is_formatting(step) or isinstance(step, kinds)


def _as_rows(rebatched: Step) -> Any:
    """Return a step that reads the rebatched step's tables, and yields their rows."""
    return upstream.FormattedExamplesIterable(rebatched, formatting=None, features=None, token_per_repo_id={})


class _RowsOnly(upstream._BaseExamplesIterable):  # type: ignore[misc]
    """A step that hides the tables of its source, so that the source counts rows."""

    def __init__(self, ex_iterable: Any) -> None:
        super().__init__()
        self.ex_iterable = ex_iterable

    @property
    def num_shards(self) -> int:
        return int(self.ex_iterable.num_shards)

    def _init_state_dict(self) -> State:
        state: State = self.ex_iterable._init_state_dict()
        self._state_dict = state
        return state

    def __iter__(self) -> Keyed:
        yield from self.ex_iterable
