"""Which wide dtypes in a stream's rows only stand for narrow ones, since a function was handed them promoted.

The rows carry no mark. A step in a tensor format notes what its function overwrote, and the end of the stream looks
into the notes of all steps.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from datasets.features.features import get_nested_type

from ....arrays import layout
from ....arrays.casts import PROMOTED, DType
from ....features.number_types import AS_IN_PYTHON
from ...internals import MappedStep, Step
from . import steps


# By a column, a field within it such as ".a.b" or "", and a wide dtype: the narrow dtype.
Notes = dict[tuple[str, str, DType], DType]
OldNames = Mapping[str, str]  # by the name that a column has at the end of the stream


class Promotions:
    """The promotions that can reach the rows of a step. They grow while the functions run."""

    def __init__(self, step: Step) -> None:
        self._all_notes = list(_notes_before(step, {}))

    def __bool__(self) -> bool:
        return any(notes for notes, _ in self._all_notes)

    def narrow_dtype(self, name: str, field: str, wide: DType) -> DType | None:
        for notes, old_names in self._all_notes:
            narrow = notes.get((old_names.get(name, name), field, wide))
            if narrow is not None:
                return narrow
        return None


def notes_of(step: MappedStep) -> Notes:
    """Return the place for a function's notes.

    That is the format of the step before it: `map` copies that for each function, and all shards share the copy.
    """
    if not steps.is_formatting(step.ex_iterable):
        return {}
    notes: Notes = vars(step.ex_iterable.formatting).setdefault("promotions", {})
    return notes


def _notes_before(step: Any, old_names: OldNames) -> Iterator[tuple[Notes, OldNames]]:
    """Yield the notes of each step, the latest first, back to one that casts the rows to its features."""
    renamed = {new: old for old, new in steps.new_names(step).items()}
    old_names = {**renamed, **{name: renamed.get(old, old) for name, old in old_names.items()}}
    has_function = hasattr(step, "function")
    if has_function and not step.features and steps.is_our_format(step.formatting):
        yield notes_of(step), old_names
    if steps.makes_tables_for_a_function(step):
        yield _of_known_features(step), old_names
    may_cast = steps.is_formatting(step) or (has_function and not steps.is_filter(step))
    if not (may_cast and step.features):
        for source in steps.sources(step):
            yield from _notes_before(source, old_names)


def _of_known_features(step: Step) -> Notes:
    notes = {}
    for name, feature in steps.known_features(step).items():
        for field, type in layout.leaf_types(get_nested_type(feature)):
            dtype = layout.number_dtype(type)
            if dtype is not None and dtype in PROMOTED:
                notes[name, field, AS_IN_PYTHON[dtype]] = dtype
    return notes
