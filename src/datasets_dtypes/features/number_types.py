"""Change the dtypes of the numbers within a feature, and leave its lists, shapes and fields as they are."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from datasets.features.features import LargeList, List, Value

from ..arrays import layout
from ..arrays.casts import PROMOTED, DType
from . import kinds
from .kinds import Feature


FLOAT16 = np.dtype("float16")
FLOAT32 = np.dtype("float32")
FLOAT64 = np.dtype("float64")
# The dtypes that Python's numbers get, for the narrow ones.
AS_IN_PYTHON = {**PROMOTED, FLOAT16: FLOAT64}


def with_dtypes(feature: Feature, choose: Callable[[str, DType], DType], field: str = "") -> Feature:
    """Return the feature with the dtypes that `choose` gives for each field, such as ".a.b", and its present dtype."""
    if isinstance(feature, dict):
        return {name: with_dtypes(child, choose, f"{field}.{name}") for name, child in feature.items()}
    if isinstance(feature, (List, LargeList)):
        return replace(feature, feature=with_dtypes(feature.feature, choose, field))
    number = kinds.innermost(feature)
    dtype = layout.number_dtype(number.pa_type) if isinstance(number, Value) else None
    if dtype is None:
        return feature
    chosen = choose(field, dtype)
    return feature if chosen == dtype else replace(feature, dtype=chosen.name)


def as_in_python(feature: Feature) -> Feature:
    """Return the feature with int64 for its narrow ints, and float64 for float16."""
    return with_dtypes(feature, lambda _, dtype: AS_IN_PYTHON.get(dtype, dtype))


def without_float16(feature: Feature, wider: DType) -> Feature:
    return with_dtypes(feature, lambda _, dtype: wider if dtype == FLOAT16 else dtype)


def has_float16(feature: Feature | None) -> bool:
    return kinds.has_part(feature, lambda part: getattr(part, "dtype", None) == "float16")
