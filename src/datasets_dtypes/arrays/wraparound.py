"""Tell whether an operation on narrow numbers gave its exact result. NumPy arrays and torch tensors share this."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .casts import Array, DType


_INTS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4)]
RANGES: dict[DType, tuple[float, float]] = {dtype: (np.iinfo(dtype).min, np.iinfo(dtype).max) for dtype in _INTS}
RANGES[np.dtype("float16")] = (-65519.0, 65519.0)  # beyond which it rounds to infinity

# Operations by their names in NumPy and torch. These are run again in floats, which do not wrap.
ARITHMETIC = frozenset(
    """add subtract sub rsub multiply mul negative neg absolute abs square power pow left_shift lshift
    bitwise_left_shift matmul dot vdot inner outer vecdot matvec vecmat tensordot einsum kron cross convolve correlate
    multi_dot matrix_power mm bmm mv addmm addcmul linear conv1d conv2d conv3d diff ediff1d ptp polyval trace round
    around sum cumsum nansum nancumsum cumulative_sum prod cumprod nanprod nancumprod mean nanmean average var nanvar
    std nanstd norm vector_norm linalg_norm linalg_vector_norm exp exp2 expm1 sinh cosh reciprocal""".split()
)
# And these in int64, since they take indices, or mean something else in floats.
ON_INTS = frozenset(
    """where select choose pad insert full_like new_full masked_fill fill clamp clip floor_divide floordiv divmod div
    divide truediv true_divide remainder mod fmod lcm""".split()
)
_CORNERS: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(["add"], operator.add),
    **dict.fromkeys(["subtract", "sub"], operator.sub),
    **dict.fromkeys(["multiply", "mul"], operator.mul),
}


def error(value: object, dtype: DType) -> OverflowError:
    option = 'float_dtype="float32"' if dtype.kind == "f" else 'int_dtype="int64"'
    return OverflowError(
        f"{value!r} does not fit {dtype}, the dtype in which this function computes. Read the data wider, with "
        f"with_format(..., {option}). If the overflow is meant, use with_format(..., dtype=None)."
    )


def holds(dtype: DType, value: float) -> bool:
    lowest, highest = RANGES[dtype]
    return lowest <= value <= highest or not np.isfinite(float(value))


def surely_fits(name: str, dtype: DType, operands: Sequence[Any], extremes: Callable[[Any], tuple[int, int]]) -> bool:
    """The operands' least and greatest values settle most cases, for much less than computing them again."""
    if name not in _CORNERS or len(operands) != 2:
        return False
    first, second = map(extremes, operands)
    return all(holds(dtype, _CORNERS[name](one, other)) for one in first for other in second)


def compare(result: Array, exact: Array, dtype: DType) -> None:
    """Raise unless `result`, which was computed in `dtype`, is `exact` apart from rounding."""
    if dtype.kind == "f":
        wrong = np.isfinite(exact) & ~np.isfinite(result)
    else:
        wrong = np.abs(exact.astype(np.float64) - result) > 0.5
    if wrong.any():
        value = np.broadcast_to(exact, wrong.shape)[wrong].flat[0].item()
        is_whole = dtype.kind != "f" and abs(value) < 2**53 and value == int(value)
        raise error(int(value) if is_whole else value, dtype)
