"""Convert a NumPy array to Arrow, as one buffer of values with offsets for each dimension."""

from typing import Any

import numpy as np
import pyarrow as pa

from . import layout
from .casts import Array


# For each unit that Arrow lacks, the nearest one that loses nothing.
_DATETIME_UNITS = {"Y": "D", "M": "D", "W": "D", "D": "D", "h": "s", "m": "s", "generic": "s"}
_TIMEDELTA_UNITS = {"W": "s", "D": "s", "h": "s", "m": "s", "generic": "s"}


def to_arrow(array: Array, copy: bool = True) -> pa.Array:
    """Return an N-D array as nested lists. Without `copy`, the result may share the memory of `array`."""
    if array.size > layout.MAX_OFFSET and array.ndim > 1:  # known before anything is copied
        raise layout.TooManyValues(array.size)
    values = _flat(array, copy)
    return layout.nested(values, array.shape) if array.ndim > 1 else values


def _flat(array: Array, copy: bool) -> pa.Array:
    dtype = array.dtype
    if dtype.names:
        return pa.StructArray.from_arrays([_flat(array[name], True) for name in dtype.names], names=list(dtype.names))
    nulls = np.ma.getmaskarray(array).ravel() if isinstance(array, np.ma.MaskedArray) else None
    values: Any = np.asarray(array)
    if dtype.kind in "SUT":  # through Python, since Arrow would cut NumPy's strings at the first NUL
        return pa.array(values.ravel().astype(object), pa.binary() if dtype.kind == "S" else pa.string(), mask=nulls)
    if dtype.kind not in "biufMm" or dtype.itemsize > 8:
        raise unsupported_dtype_error(dtype)
    values = values.astype(_arrow_dtype(dtype), order="C", copy=copy).reshape(-1)
    if dtype.kind in "Mm":
        nulls = np.isnat(values) if nulls is None else nulls | np.isnat(values)
    return layout.from_values(values, nulls)


def _arrow_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind not in "Mm":
        return dtype.newbyteorder("=")
    unit = np.datetime_data(dtype)[0]
    unit = (_DATETIME_UNITS if dtype.kind == "M" else _TIMEDELTA_UNITS).get(unit, unit)
    if unit not in ("D", "s", "ms", "us", "ns"):
        raise unsupported_dtype_error(dtype)
    return np.dtype(f"{dtype.kind}8[{unit}]")


def unsupported_dtype_error(dtype: np.dtype[Any]) -> TypeError:
    """Return the error for a dtype that Arrow has no type for."""
    remedy = "Store its real and imaginary parts apart." if dtype.kind == "c" else "Convert it with astype first."
    return pa.ArrowTypeError(f"Arrow has no type for dtype {dtype}. {remedy}")
