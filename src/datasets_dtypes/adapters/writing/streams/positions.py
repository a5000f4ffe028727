"""Where a stream stands. Its `state_dict` counts chunks, whose size is that of its last reader's batches.

So each state is marked with that size, and a reader with other batches counts it anew.
"""

from collections.abc import Iterable

from ...internals import RebatchedStep, State, Step, Stream
from ...seam_kinds import UpstreamCall, around
from . import steps


CHUNK_SIZE = "_rows_per_chunk"  # beside `epoch`, since `datasets` refuses a new key at any deeper level
CHUNKS = "num_chunks_since_previous_state"
_CROPPED = "cropped_chunk_length"


@around
def marks_state(call: UpstreamCall) -> State:
    state: State = call.run()
    if call.mode.is_declared and CHUNKS in (state.get("examples_iterable") or ()):
        state.setdefault(CHUNK_SIZE, 1)
    return state


@around
def resumes_at_the_next_row(call: UpstreamCall) -> Step:
    stream: Stream = call["self"]
    last_step: Step = call.run()
    step = counting_step(last_step)
    if step is None or not call.mode.is_declared:
        return last_step
    if step.batch_size != 1:
        stream._state_dict[CHUNK_SIZE] = step.batch_size
    saved_size = (stream._starting_state_dict or {}).get(CHUNK_SIZE)
    if saved_size is not None:
        _recount(step, saved_size)
    return last_step


def counting_step(last_step: Step) -> RebatchedStep | None:
    """Return the step that cuts Arrow tables into the reader's batches, if the stream ends in one."""
    step = getattr(last_step, "ex_iterable", None)
    if steps.is_formatting(last_step) and steps.is_rebatched(step) and step.ex_iterable.iter_arrow:
        return step
    return None


def check_unmarked(step: RebatchedStep, batch_size: int) -> None:
    # A state with no size counts rows if stock saved it, and batches if `dataloader` of release 0.2.0 did.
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
    # The tables since the checkpoint are read for it.
    state = step._state_dict
    step.ex_iterable.load_state_dict(state["previous_state"])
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
