"""Features that a stream took from its first rows. Nobody declared them, so a later value may not round to them.

The mark is a plain attribute of each `Value`, which stock ignores. Only the private features of a step have it.
"""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from datasets.features.features import LargeList, List, Value

from ..arrays import interop, layout
from . import kinds
from .kinds import Feature


_MARK = "is_inferred"


def marked(feature: Feature, only_floats: bool = False) -> Feature:
    if isinstance(feature, dict):
        return {name: marked(field, only_floats) for name, field in feature.items()}
    feature = copy.copy(feature)
    if isinstance(feature, (List, LargeList)):
        feature.feature = marked(feature.feature, only_floats)
    elif isinstance(feature, Value) and (pa.types.is_floating(feature.pa_type) or not only_floats):
        setattr(feature, _MARK, True)
    return feature


def is_marked(feature: Feature) -> bool:
    return kinds.has_part(feature, lambda part: hasattr(part, _MARK))


def check(feature: Feature, value: Any, encoded: Any) -> None:
    """Raise if a value has changed in being encoded, or will in being stored."""
    if encoded is None:
        return
    if isinstance(feature, dict) and isinstance(value, Mapping):
        for name, field in value.items():
            if name in feature:
                check(feature[name], field, encoded[name])
            elif field is not None and is_marked(feature):
                raise refusal(value, feature)
    elif isinstance(feature, (List, LargeList)):
        _check_items(feature.feature, value, encoded)
    elif hasattr(feature, _MARK) and not _is_exact(feature, value, encoded):
        raise refusal(value, feature.dtype)


def _check_items(item: Feature, values: Any, encoded: Any) -> None:
    is_wide = isinstance(item, Value) and item.dtype not in ("float16", "float32")
    if is_wide and type(values) is list and type(encoded) is list and values == encoded:
        return
    if isinstance(values, np.ndarray) and values.dtype.name == getattr(kinds.innermost(item), "dtype", None):
        return
    for value, each in zip(interop.unpack(values) if interop.is_array(values) else values, encoded):
        check(item, value, each)


def _is_exact(feature: Value, value: Any, encoded: Any) -> bool:
    dtype = layout.number_dtype(feature.pa_type)
    if dtype is None:
        return not kinds.is_text(feature) or isinstance(value, str)
    if hasattr(value, "item"):  # NumPy would compare an int with a float in floats
        value = value.item()
    if dtype.kind != "f":
        return bool(value == encoded)
    with np.errstate(over="ignore"):
        return bool(value != value or value == float(dtype.type(encoded)))


def refusal(value: object, type: object) -> pa.ArrowInvalid:
    return pa.ArrowInvalid(
        f"{value!r} is not exact in {type}, which was inferred from the first rows of the joined streams. "
        "Give them one type, or declare it with features=."
    )
