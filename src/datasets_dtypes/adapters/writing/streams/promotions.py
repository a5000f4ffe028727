"""Which wide dtypes in a stream's rows only stand for narrow ones, since a function was handed them promoted.

The rows carry no mark. A step in a tensor format notes what its function overwrote, and the end of the stream collects
the notes of all steps.
"""

from collections.abc import Iterator
from typing import Any

from datasets.features.features import get_nested_type

from ....arrays import layout
from ....arrays.casts import PROMOTED, DType
from ....features.number_types import AS_IN_PYTHON
from ...internals import MappedStep, Step
from . import steps


# By a column, a field within it such as ".a.b" or "", and a wide dtype: the narrow dtype.
Promotions = dict[tuple[str, str, DType], DType]
_NOTES = "promotions"


def notes_of(step: MappedStep) -> Promotions:
    """Return the place for a function's notes.

    That is the format of the step before it: `map` copies that for each function, and all shards share the copy.
    """
    if not steps.is_formatting(step.ex_iterable):
        return {}
    notes: Promotions = vars(step.ex_iterable.formatting).setdefault(_NOTES, {})
    return notes


def before(step: Any) -> Promotions:
    """Return the promotions that can have reached the rows of this step. Ask once the functions have run."""
    applies_features = steps.is_formatting(step) or (hasattr(step, "function") and not steps.is_filter(step))
    found: Promotions = {}
    if not (applies_features and step.features):
        for source in steps.sources(step):
            found.update(before(source))
    if steps.makes_tables_for_a_function(step):
        found.update(_of_known_features(step))
    if hasattr(step, "function") and steps.is_formatting(step.ex_iterable) and not step.features:
        found.update(getattr(step.ex_iterable.formatting, _NOTES, {}))
    names = steps.new_names(step)
    return {(names.get(name, name), field, wide): narrow for (name, field, wide), narrow in found.items()}


def _of_known_features(step: Step) -> Iterator[tuple[tuple[str, str, DType], DType]]:
    for name, feature in steps.known_features(step).items():
        for field, type in layout.leaf_types(get_nested_type(feature)):
            dtype = layout.number_dtype(type)
            if dtype is not None and dtype in PROMOTED:
                yield (name, field, AS_IN_PYTHON[dtype]), dtype
