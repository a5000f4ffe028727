"""Decide whether numbers fit a dtype, and cast them without ever changing a value silently."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


Array = NDArray[Any]
DType = np.dtype[Any]

# The narrow dtypes, in which arithmetic soon wraps or overflows, with the dtypes that they are promoted to.
PROMOTED: dict[DType, DType] = {
    **dict.fromkeys(map(np.dtype, ["int8", "int16", "int32", "uint8", "uint16", "uint32"]), np.dtype("int64")),
    np.dtype("float16"): np.dtype("float32"),
}


class ValueDoesNotFit(ValueError):
    """A value that the target dtype cannot hold. Callers add the column's name and advice to the message."""

    def __init__(self, value: object) -> None:
        super().__init__(value)
        self.value = value


def cast(values: Array, dtype: DType, *, truncate: bool = False, exact: bool = False) -> Array:
    """Return `values` as `dtype`, without a copy if they are that already, or raise `ValueDoesNotFit`.

    Floats round unless `exact`, but never overflow. Fractions go into an int type only with `truncate`.
    """
    if values.dtype == dtype:
        return values
    if dtype.kind not in "biuf" or values.dtype.kind == "b" or values.size == 0:
        return values.astype(dtype)
    if dtype.kind == "b":
        _raise_if_any(values, (values != 0) & (values != 1))
    elif dtype.kind == "f":
        return _to_float(values, dtype, exact)
    elif values.dtype.kind == "f":
        _raise_if_any(values, _not_whole_in(np.trunc(values) if truncate else values, dtype))
    elif not np.can_cast(values.dtype, dtype):
        _, lowest, highest = ranges(dtype)
        for extreme in (int(values.min()), int(values.max())):
            if not lowest <= extreme <= highest:
                raise ValueDoesNotFit(extreme)
    return values.astype(dtype)


class Limits(NamedTuple):
    """The range of a dtype that NumPy lacks, such as bfloat16. Both bounds are exclusive."""

    below: float
    above: float
    has_nan: bool = False
    has_infinity: bool = False

    def check(self, values: Array) -> None:
        wrong = ~((values > np.float64(self.below)) & (values < np.float64(self.above)))
        if wrong.any():
            _raise_if_any(values, wrong & ~(self.has_nan & np.isnan(values)) & ~(self.has_infinity & np.isinf(values)))


def is_plain_number(dtype: DType) -> bool:
    """Return whether this is a bool, int or float of at most 64 bits, as Arrow has them."""
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def has_nan(dtype: DType) -> bool:
    return dtype.kind in "fc" or (dtype.kind not in "biu" and "float" in dtype.name)


def holds(dtype: DType, value: bool | int | float) -> bool:
    """Check quickly that a Python number fits `dtype`. After False, only `cast` can tell for sure."""
    kind, lowest, highest = ranges(dtype)
    return type(value) is kind and lowest <= value <= highest


@cache
def ranges(dtype: DType) -> tuple[type, float, float]:
    if dtype.kind == "f":
        return float, float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return (bool, 0, 1) if dtype.kind == "b" else (int, np.iinfo(dtype).min, np.iinfo(dtype).max)


def _to_float(values: Array, dtype: DType, exact: bool) -> Array:
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        result = values.astype(dtype)
        if not np.can_cast(values.dtype, dtype) and np.isinf(result).any():
            _raise_if_any(values, np.isinf(result) & ~np.isinf(values))
        if exact and values.dtype.kind == "f":
            _raise_if_any(values, (result != values) & ~np.isnan(values))
        elif exact and values.itemsize >= dtype.itemsize:  # a wider float holds every int
            _raise_if_any(values, _not_whole_in(result, values.dtype) | (result.astype(values.dtype) != values))
    return result


def _not_whole_in(floats: Array, dtype: DType) -> Array:
    limits = np.iinfo(dtype)
    wide = floats.astype(np.float64, copy=False)
    # `max + 1` is a power of two, so it is exact as a float where `max` is not.
    return np.asarray(~((wide >= float(limits.min)) & (wide < float(limits.max + 1)) & (wide == np.trunc(wide))))


def _raise_if_any(values: Array, wrong: Array) -> None:
    if wrong.any():
        raise ValueDoesNotFit(values[wrong].flat[0].item())


def pack_ints(target: Array, values: Sequence[int], start: int = 0) -> bool:
    """Write Python's ints, such as tokens, into a contiguous array of ints, from the flat index `start` on.

    Return False if a value is not an int or does not fit. `struct` checks both, and is quicker than NumPy.
    """
    try:
        struct.pack_into(f"{len(values)}{target.dtype.char}", target.data, start * target.itemsize, *values)
    except (struct.error, TypeError):
        return False
    return True


def objects(items: list[Any]) -> Array:
    """Return a 1-D object array of `items`. `np.array` would look inside them."""
    return np.fromiter(items, dtype=object, count=len(items))
