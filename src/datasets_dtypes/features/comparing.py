"""Whether a function returned the value that it was given."""

import marshal
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import interop


def is_immutable(value: object) -> bool:
    return value is None or isinstance(value, (np.generic, str, bytes, int, float))


def same(returned: Any, given: Any, key_order_counts: bool = False) -> bool:
    """Whether two formatted values have the same dtype, shape, values and nulls. In doubt, they do not."""
    if returned is given or returned is np.ma.masked or given is np.ma.masked:
        return returned is given
    if type(given) in (bool, int, str, np.str_, bytes) and type(returned) is type(given):
        return bool(returned == given)
    if isinstance(given, Mapping):
        if not isinstance(returned, Mapping) or returned.keys() != given.keys():
            return False
        is_in_order = not key_order_counts or list(returned) == list(given)
        return is_in_order and all(same(returned[key], given[key], key_order_counts) for key in given)
    if isinstance(given, pd.Series) or interop.is_instance(given, "polars", "Series"):
        return type(returned) is type(given) and _same_series(returned, given)
    if isinstance(given, (list, tuple)) or isinstance(returned, (list, tuple)) or holds_objects(given):
        return _same_items(returned, given, key_order_counts)
    if interop.is_image(given):
        is_alike = interop.is_image(returned) and (returned.mode, returned.size) == (given.mode, given.size)
        return is_alike and returned.tobytes() == given.tobytes() and returned.getpalette() == given.getpalette()
    if isinstance(given, (str, bytes)):
        return isinstance(returned, (str, bytes)) and bool(returned == given)
    if hasattr(given, "dtype") and hasattr(returned, "dtype"):
        return _same_arrays(returned, given)
    if type(returned) is not type(given):
        return False
    if isinstance(given, float):
        return repr(returned) == repr(given)  # NaN equals NaN, and -0.0 differs from 0.0
    return type(given).__module__.startswith(("datetime", "decimal", "pandas")) and bool(returned == given)


def same_python(returned: Any, given: Any) -> bool:
    """A quick yes for values of the python format: their types, values and the order of their keys are all alike."""
    with suppress(ValueError):  # dates, images and other objects
        return marshal.dumps(returned, 2) == marshal.dumps(given, 2)  # this version ignores identity
    return False


def holds_objects(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 0


def _same_items(returned: Any, given: Any, key_order_counts: bool) -> bool:
    def has_rows(value: Any) -> bool:
        return isinstance(value, (list, tuple)) or (interop.is_array(value) and len(getattr(value, "shape", ())) > 0)

    if not (has_rows(returned) and has_rows(given)):
        return False
    returned, given = list(returned), list(given)
    return len(returned) == len(given) and all(
        same(one, other, key_order_counts) for one, other in zip(returned, given)
    )


def _same_arrays(returned: Any, given: Any) -> bool:
    if type(returned).__module__.partition(".")[0] == type(given).__module__.partition(".")[0]:
        if returned.dtype != given.dtype and getattr(given.dtype, "kind", None) != "U":
            return False
    first, second = (value if isinstance(value, np.generic) else interop.unpack(value) for value in (returned, given))
    if not all(isinstance(each, (np.ndarray, np.generic)) for each in (first, second)) or first.shape != second.shape:
        return False
    if first.dtype == object or second.dtype == object:  # TensorFlow's strings and ragged rows
        return same(first.tolist(), second.tolist())
    if first.dtype.kind == second.dtype.kind == "U":
        return bool(np.array_equal(first, second))
    if first.dtype != second.dtype:
        return False
    if isinstance(first, np.ma.MaskedArray) or isinstance(second, np.ma.MaskedArray):
        if not np.array_equal(np.ma.getmaskarray(first), np.ma.getmaskarray(second)):
            return False
        first, second = np.ma.filled(first, 0), np.ma.filled(second, 0)
    return bool(first.tobytes() == second.tobytes())


def _same_series(returned: Any, given: Any) -> bool:
    if not isinstance(given, pd.Series):
        return bool(returned.dtype == given.dtype != sys.modules["polars"].Object and returned.equals(given))
    if returned.dtype.kind == "O" and not isinstance(returned.dtype, pd.StringDtype):
        return given.dtype.kind == "O" and same(list(returned.array), list(given.array))
    return bool(returned.reset_index(drop=True).equals(given.reset_index(drop=True)))
