"""The seams that let a stream resume at its next row."""

from ...mode import flag
from ..seam_kinds import STREAM, Around, Guard, Prepare, Seam, only_if
from . import positions, shuffling


SHUFFLE = "BufferShuffledExamplesIterable"

SEAMS: list[Seam] = only_if(
    flag.is_declared,
    Around(STREAM, "IterableDataset.state_dict", positions.marks_state),
    Around(STREAM, "IterableDataset.load_state_dict", positions.loads_state),
    Around(STREAM, "IterableDataset._prepare_ex_iterable_for_iteration", positions.resumes_at_the_next_row),
    # Earlier releases shuffle in another way, and are left as they are.
    Prepare(STREAM, "IterableDataset.shuffle", ("buffer_size",), shuffling.plain_size, since=(5, 1)),
    Around(STREAM, f"{SHUFFLE}.__iter__", shuffling.shuffles_rows, since=(5, 1)),
    Guard(STREAM, f"{SHUFFLE}.load_state_dict", shuffling.has_position, shuffling.load_quietly, since=(5, 1)),
)
