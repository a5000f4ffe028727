"""Rows of any number of dimensions that are to be padded: their shapes, their dtype, and copying them into a batch."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from ..arrays import casts, interop
from ..mode.changes import dtype_of


RaggedRow: TypeAlias = Any  # an array, a torch tensor, or a list of such rows that may differ in shape


def is_torch(value: object) -> bool:
    return interop.is_instance(value, "torch", "Tensor")


def as_array(value: Any) -> Any:
    """Return the value as a NumPy array. A tensor stays one if it would lose its device, gradient or dtype."""
    if type(value) is np.ndarray:
        return value
    if is_torch(value):
        numpy_lacks_dtype = value.is_floating_point() and dtype_of(value) not in ("float16", "float32", "float64")
        return value if numpy_lacks_dtype or value.requires_grad or not value.is_cpu else value.numpy()
    if isinstance(value, (list, tuple)) and set(map(type, value)) == {int, float}:
        return pa.array(value).to_numpy()  # unlike NumPy, Arrow refuses an int that a float would round
    return np.asarray(value)


def as_ragged_row(row: Any) -> RaggedRow:
    if isinstance(row, np.ndarray) and row.dtype == object:
        row = row.tolist()
    if isinstance(row, (list, tuple)) and row and (isinstance(row[0], (list, tuple)) or np.ndim(row[0])):
        return [as_ragged_row(part) for part in row]
    if np.ma.is_masked(row):
        raise ValueError("it holds a masked value")
    values = as_array(row)
    if not values.ndim or numpy_dtype(values).kind not in "biufc":
        raise ValueError(f"it holds {values.tolist()!r:.60}")
    return values


def are_int_lists(rows: Sequence[Any]) -> bool:
    """Return whether the rows are lists of Python ints, to judge by the first."""
    return type(rows[0]) is list and bool(rows[0]) and type(rows[0][0]) is int


def padded_ints(rows: Sequence[list[int]], width: int, fill: Any, side: str) -> casts.Array | None:
    """Pad lists of Python ints, such as tokens. Return None if a value or the fill is no int64."""
    if type(fill) is not int or not -(2**63) <= fill < 2**63:
        return None
    padded = np.full((len(rows), width), fill, np.int64)
    for number, row in enumerate(rows):
        start = number * width + (0 if side == "right" else width - len(row))
        if not casts.pack_ints(padded, row, start):
            return None
    return padded


def numpy_dtype(values: Any) -> casts.DType:
    """Return the dtype of an array or a tensor, with float32 for the floats that NumPy lacks, such as bfloat16."""
    if isinstance(values, np.ndarray):
        return np.dtype(values.dtype)
    name = str(dtype_of(values))
    dtype: casts.DType = np.dtype("float32" if name.startswith(("bf", "float8")) else name)
    return dtype


def _parts(rows: list[RaggedRow], axis: int = 0) -> Iterator[tuple[int, RaggedRow]]:
    """Yield each row, and each list or array within one, with the axis that it runs along."""
    for row in rows:
        yield axis, row
        if isinstance(row, list):
            yield from _parts(row, axis + 1)


def lengths_by_axis(rows: list[RaggedRow]) -> list[set[int]]:
    """Return, for each axis of a row, the lengths that occur along it."""
    lengths: dict[int, set[int]] = defaultdict(set)
    depths = set()
    for first_axis, part in _parts(rows):
        shape = (len(part),) if isinstance(part, list) else tuple(part.shape)
        if not isinstance(part, list) and 0 not in shape:
            depths.add(first_axis + len(shape))
        for axis, length in enumerate(shape, first_axis):
            if length or 0 not in shape[: axis - first_axis]:  # the inner axes of an empty array have no length
                lengths[axis].add(length)
            else:
                lengths.setdefault(axis, set())
    if len(depths) > 1:
        raise ValueError(f"they have {min(depths)} and {max(depths)} dimensions")
    return list(lengths.values())


def length_along(row: RaggedRow, axis: int) -> int:
    if isinstance(row, list):
        return max((length_along(part, axis - 1) for part in row), default=0) if axis else len(row)
    return int(row.shape[axis]) if axis < row.ndim else 0


def dtype_prototype(rows: list[RaggedRow], are_typed: bool) -> Any:
    """Return an empty array or tensor whose dtype holds all these rows. Empty Python lists do not count."""
    arrays = [part for _, part in _parts(rows) if not isinstance(part, list)]
    filled = [each for each in arrays if 0 not in each.shape]
    if not filled and not are_typed:
        return np.empty(0, np.int64)
    arrays = filled or arrays
    if tensors := [each for each in arrays if not isinstance(each, np.ndarray)]:
        dtype = reduce(sys.modules["torch"].promote_types, {each.dtype for each in tensors})
        return tensors[0].new_empty(0, dtype=dtype)
    dtype = np.result_type(*{each.dtype for each in arrays})
    for each in arrays:
        casts.cast(each, dtype, exact=True)
    return np.empty(0, dtype)


def place(row: RaggedRow, target: Any, side: str, as_mask: bool = False) -> None:
    """Copy a row into its part of the padded array. With `as_mask`, write True in place of each value."""

    def span(length: int) -> slice:
        return slice(length) if side == "right" else slice(-length, None)

    if isinstance(row, list):
        for part, within in zip(row, target[span(len(row))]):
            place(part, within, side, as_mask)
    elif 0 not in row.shape:
        target[tuple(map(span, row.shape))] = True if as_mask else row
