"""Where a stream stands. Its `state_dict` counts chunks, whose size is that of its last reader's batches.

So each state is marked with that size, and a reader with other batches counts it anew.
"""

import sys
from collections.abc import Iterable
from typing import Any

from .. import steps
from ..copies import shallow_copy
from ..internals import RebatchedStep, State, Step, Stream
from ..seam_kinds import UpstreamCall
from . import buffer_states, state_kinds
from .state_kinds import CHUNKS, EARLIER_SOURCE, SOURCE


CHUNK_SIZE = "_rows_per_chunk"  # beside `epoch`, since `datasets` refuses a new key at any deeper level
_CROPPED = "cropped_chunk_length"


def marks_state(call: UpstreamCall) -> State:
    stream: Stream = call["self"]
    state: State = call.run()
    is_as_loaded = stream._state_dict is stream._starting_state_dict
    if not is_as_loaded and CHUNKS in (state.get(SOURCE) or ()):
        state.setdefault(CHUNK_SIZE, 1)
    buffer_states.move_to_top(state)
    return state


def loads_state(call: UpstreamCall) -> Any:
    if not (isinstance(call["state_dict"], dict) and call["state_dict"]):
        return call.run()
    state = buffer_states.with_positions_in_place(call["state_dict"])
    call["self"]._state_dict = state  # or else a worker that is saved before its first row would start over
    return call.replacing(state_dict=state)()


def resumes_at_the_next_row(call: UpstreamCall) -> Any:
    stream: Stream = call["self"]
    saved = _state_to_resume(stream)
    if saved is None:
        last_step = call.run()
    elif _is_for_a_worker(call):
        # Stock loads a worker's state twice: into the whole stream, which has other shards, and then into its share.
        return state_kinds.fitting_its_share(_unloaded_steps(call), saved)
    else:
        last_step = _loaded_steps(call, saved)
    step = counting_step(last_step)
    if step is None:
        return last_step
    if step.batch_size != 1:
        stream._state_dict[CHUNK_SIZE] = step.batch_size
    saved_size = (stream._starting_state_dict or {}).get(CHUNK_SIZE)
    if saved_size is not None:
        _recount(step, saved_size)
    return last_step


def _state_to_resume(stream: Stream) -> State | None:
    """Return the steps' part of the state that was loaded, if that is of this epoch."""
    state = stream._starting_state_dict
    return state[SOURCE] if state and state["epoch"] == stream.epoch else None


def _unloaded_steps(call: UpstreamCall) -> Any:
    return call.replacing(self=shallow_copy(call["self"], _starting_state_dict=None))()


def _loaded_steps(call: UpstreamCall, saved: State) -> Any:
    unloaded = _unloaded_steps(call)
    last_step = state_kinds.fitted(unloaded, saved)
    if last_step is unloaded:
        return call.run()
    last_step._init_state_dict()
    last_step.load_state_dict(saved)
    call["self"]._state_dict = {SOURCE: last_step._state_dict, "epoch": call["self"].epoch}
    return last_step


def resumes_by_rows(stream: Stream, unread: State) -> bool:
    """Return whether the stream is to resume a state that counts rows. `unread` is its state before the first row."""
    saved = _state_to_resume(stream)
    return saved is not None and state_kinds.counts_rows(saved, unread[SOURCE])


def _is_for_a_worker(call: UpstreamCall) -> bool:
    """Return whether `__iter__` asks in a worker of torch. `iter` names its batch size, and shares out no shards."""
    data = sys.modules.get("torch.utils.data")
    if data is None or "batch_size" in call.given:
        return False
    return data.get_worker_info() is not None and isinstance(call["self"], data.IterableDataset)


def counting_step(last_step: Step) -> RebatchedStep | None:
    """Return the step that cuts Arrow tables into the reader's batches, if the stream ends in one."""
    step = getattr(last_step, "ex_iterable", None)
    if steps.is_formatting(last_step) and steps.is_rebatched(step) and step.ex_iterable.iter_arrow:
        return step
    return None


def check_unmarked(step: RebatchedStep, batch_size: int) -> None:
    """Refuse a state with no chunk size, if rows and batches give different positions.

    Stock saves such a state in rows, and the `dataloader` of 0.2.0 saved it in batches.
    """
    state = step._state_dict
    if state[CHUNKS] and _position(step, 1, batch_size) != _position(step, 1, 1):
        raise ValueError(
            "This stream's state does not say whether it counts rows or batches. Before load_state_dict, set "
            f'state["{CHUNK_SIZE}"] = 1 if it was saved under DataLoader or a plain loop, or '
            f'state["{CHUNK_SIZE}"] = {batch_size} (the batch size of that time) if under dataloader or iter.'
        )


def _recount(step: RebatchedStep, saved_size: int) -> None:
    """Restate a position in chunks of the step's own size."""
    state = step._state_dict
    size = step.batch_size
    if state[CHUNKS] and size != saved_size and size is not None and size > 0:
        state[CHUNKS], state[_CROPPED] = _position(step, size, saved_size)


def _position(step: RebatchedStep, size: int, saved_size: int) -> tuple[int, int]:
    """Return the state's chunks and cropped rows for chunks of `size`. This reads the tables since the checkpoint."""
    state = step._state_dict
    step.ex_iterable.load_state_dict(state[EARLIER_SOURCE])
    lengths = (len(batch) for _, table in step.ex_iterable.iter_arrow() for batch in table.to_batches())
    return _in_chunks_of(size, lengths, saved_size, state[CHUNKS], state[_CROPPED])


def _in_chunks_of(size: int, lengths: Iterable[int], saved_size: int, chunks: int, cropped: int) -> tuple[int, int]:
    # `chunks` includes one of which only `cropped` rows were read, unless that is 0. So does the result.
    counted = 0
    for length in lengths:
        if chunks <= _chunks_in(length, saved_size):
            rows = (chunks - 1) * saved_size + (cropped or saved_size)
            if rows >= length:
                return counted + _chunks_in(length, size), 0
            return counted + _chunks_in(rows, size), rows % size
        chunks -= _chunks_in(length, saved_size)
        counted += _chunks_in(length, size)
    return counted, 0


def _chunks_in(rows: int, size: int) -> int:
    return max(1, -(-rows // size))  # an empty record batch counts too
