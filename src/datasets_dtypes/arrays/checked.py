"""NumPy arrays and scalars of narrow dtypes that raise `OverflowError` where plain ones would wrap around."""

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from . import wraparound
from .casts import DType
from .wraparound import ARITHMETIC, ON_INTS, RANGES


# Their results are floats, but they subtract ints on the way.
_WITH_HIDDEN_STEPS = frozenset(["percentile", "quantile", "nanpercentile", "nanquantile", "trapezoid", "trapz"])


def checked(value: Any) -> Any:
    """`value`, checked if it is a narrow array or scalar. An array shares its memory."""
    if type(value) is np.ndarray:
        return value.view(CheckedArray) if value.dtype in RANGES else value
    scalar_class = _SCALAR_CLASSES.get(type(value))
    return value if scalar_class is None else scalar_class(value)


def plain(value: Any) -> Any:
    if type(value) is CheckedArray:
        return value.view(np.ndarray)
    if not isinstance(value, _Checked):
        return value
    scalar: Any = value
    return scalar.dtype.type(scalar.item())


def within(convert: Callable[[Any], Any], value: Any) -> Any:
    """`convert`, applied to arguments or results."""
    if type(value) in (list, tuple):
        return type(value)([within(convert, each) for each in value])
    if type(value) is dict:
        return {name: within(convert, each) for name, each in value.items()}
    return convert(value)


def _widened(value: Any, to_floats: bool) -> Any:
    if not isinstance(value, (np.ndarray, np.generic)) or value.dtype not in RANGES:
        return value
    return value.astype(np.float64 if to_floats or value.dtype.kind == "f" else np.int64)


def _extremes(operand: Any) -> tuple[int, int]:
    values = np.asarray(operand)
    return int(values.min()), int(values.max())


def _shifted(values: Any, bits: Any) -> Any:
    return values * np.exp2(np.minimum(bits, 64))


def _run(function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """The result of an operation on plain values, if that is exact."""
    try:
        with np.errstate(over="ignore"):
            result = function(*args, **kwargs)
    except OverflowError as refusal:  # NumPy 2 has its own, for a Python int
        raise _for_python_int((*args, *kwargs.values())) or refusal from None
    first = result[0] if type(result) is tuple else result
    if not isinstance(first, (np.ndarray, np.generic)) or not first.size:
        return result
    dtype = first.dtype
    if name in _WITH_HIDDEN_STEPS and isinstance(args[0], np.ndarray) and args[0].dtype in RANGES:
        dtype = args[0].dtype
    if dtype in RANGES and _is_in_doubt(name, dtype, first, args, kwargs):
        wide_args, wide_kwargs = within(partial(_widened, to_floats=name in ARITHMETIC), (args, dict(kwargs)))
        with np.errstate(all="ignore"):
            exact = (_shifted if name == "left_shift" else function)(*wide_args, **wide_kwargs)
            wraparound.compare(np.asarray(first), np.asarray(exact[0] if type(exact) is tuple else exact), dtype)
    return result


def _is_in_doubt(name: str, dtype: DType, result: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
    if dtype.kind != "f":
        is_listed = name in ARITHMETIC or name in ON_INTS or name in _WITH_HIDDEN_STEPS
        return is_listed and (bool(kwargs) or not wraparound.surely_fits(name, dtype, args, _extremes))
    for operand in args:
        if type(operand) in (int, float) and not wraparound.holds(dtype, operand):  # NumPy makes it infinite
            raise wraparound.error(operand, dtype)
    return not np.isfinite(result).all()


def _for_python_int(operands: tuple[Any, ...]) -> OverflowError | None:
    dtypes = [each.dtype for each in operands if getattr(each, "dtype", None) in RANGES]
    unfit = [each for each in operands if type(each) is int and dtypes and not wraparound.holds(dtypes[0], each)]
    return wraparound.error(unfit[0], dtypes[0]) if unfit else None


def check_stored(values: Any, dtype: DType) -> None:
    """For an assignment, which casts its values unasked."""
    values = np.asarray(values)
    if dtype in RANGES and values.dtype.kind in "iuf" and values.size and not np.can_cast(values.dtype, dtype):
        finite = values[np.isfinite(values)]
        for extreme in (finite.min().item(), finite.max().item()) if finite.size else ():
            if not wraparound.holds(dtype, extreme):
                raise wraparound.error(extreme, dtype)


def _call(function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    given_out = kwargs.pop("out", None)
    args, kwargs, out = within(plain, (args, kwargs, given_out))
    is_cast = kwargs.get("dtype") is not None or name == "astype"
    if out is None:
        return function(*args, **kwargs) if is_cast else within(checked, _run(function, name, args, kwargs))
    if not is_cast and kwargs.get("where", True) is True:  # apart first, since `out` may be an operand
        result = _run(function, name, args, kwargs)
        for values, target in zip(*(each if type(each) is tuple else (each,) for each in (result, out))):
            if isinstance(target, np.ndarray):
                check_stored(values, target.dtype)
    function(*args, **kwargs, out=out)
    return given_out[0] if type(given_out) is tuple and len(given_out) == 1 else given_out


def _check_at(ufunc: np.ufunc, target: Any, *args: Any) -> None:
    if target.dtype in RANGES and ufunc.__name__ in ARITHMETIC:
        exact = target.astype(np.float64)
        ufunc.at(exact, *args)
        check_stored(exact, target.dtype)


class _Checked:
    """What arrays and scalars share."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "at":
            _check_at(ufunc, *within(plain, inputs))
            return ufunc.at(*within(plain, inputs))
        is_elementwise = method == "__call__"
        name = ufunc.__name__
        if not is_elementwise and name in ARITHMETIC:
            name = "sum"  # as any operation that its operands' extremes do not settle
        return _call(getattr(ufunc, method), name, inputs, kwargs)

    def __array_function__(self, function: Callable[..., Any], _types: object, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if name in ARITHMETIC or name in ON_INTS or name in _WITH_HIDDEN_STEPS:
            return _call(function, name, args, dict(kwargs))
        # The default steps past the dispatch, which would come back here for a value in an unusual container.
        args, kwargs = within(plain, (args, kwargs))
        result = _PLAIN.__array_function__(function, (np.ndarray,), args, kwargs)
        is_cast = kwargs.get("dtype") is not None or name == "astype"
        return result if is_cast else within(checked, result)

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return plain(self).astype(*args, **kwargs)

    def __repr__(self) -> str:
        return repr(plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return plain(self).__reduce_ex__(protocol)


_PLAIN = np.empty(0)


class CheckedArray(_Checked, np.ndarray):
    def __getitem__(self, key: Any) -> Any:
        return checked(np.ndarray.__getitem__(self, key))

    def __iter__(self) -> Iterator[Any]:
        return map(checked, self.view(np.ndarray))

    def __setitem__(self, key: Any, values: Any) -> None:
        check_stored(values, self.dtype)
        np.ndarray.__setitem__(self, key, values)

    def __str__(self) -> str:
        return str(plain(self))

    # These methods are written in C, and call no ufunc.
    def dot(self, *args: Any, **kwargs: Any) -> Any:
        return np.dot(self, *args, **kwargs)

    def round(self, *args: Any, **kwargs: Any) -> Any:
        return np.round(self, *args, **kwargs)


def _scalar_operator(method: str, ufunc: np.ufunc) -> Callable[..., Any]:
    """NumPy's scalars compute without their ufuncs."""
    is_reflected = not hasattr(operator, method)
    compute = getattr(operator, method.replace("__r", "__") if is_reflected else method)
    is_quick = ufunc in (np.add, np.subtract, np.multiply)

    def operate(self: Any, *others: Any) -> Any:
        operands = (*others, self) if is_reflected else (self, *others)
        if is_quick and type(others[0]) in (int, type(self)) and self.dtype.kind != "f" and _HAS_WEAK_INTS:
            lowest, highest = RANGES[self.dtype]
            exact = compute(*map(int, operands))
            if lowest <= exact <= highest and lowest <= int(others[0]) <= highest:
                return type(self)(exact)
        if all(isinstance(other, (int, float, np.number, np.bool_, np.ndarray)) for other in others):
            return ufunc(*operands)
        return getattr(plain(self), method)(*others)  # such as a list that is repeated

    return operate


_HAS_WEAK_INTS = (np.int8(1) + 1).dtype == np.int8  # since NumPy 2
_BINARY = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "pow": np.power, "lshift": np.left_shift},
    **{"truediv": np.true_divide, "floordiv": np.floor_divide, "mod": np.remainder},
}
_OPERATORS: dict[str, np.ufunc] = {
    **{f"__{prefix}{name}__": ufunc for name, ufunc in _BINARY.items() for prefix in ("", "r")},
    **{"__neg__": np.negative, "__pos__": np.positive, "__abs__": np.absolute, "__invert__": np.invert},
    **{"__and__": np.bitwise_and, "__or__": np.bitwise_or, "__xor__": np.bitwise_xor, "__rshift__": np.right_shift},
}


def _scalar_class(base: type) -> type:
    methods = {method: _scalar_operator(method, ufunc) for method, ufunc in _OPERATORS.items()}
    # NumPy finds the dtype of a subclass in its first base.
    shared = {name: each for name, each in vars(_Checked).items() if callable(each)}
    return type(base.__name__, (base, _Checked), {**shared, **methods, "__slots__": (), "__module__": __name__})


_SCALAR_CLASSES = {dtype.type: _scalar_class(dtype.type) for dtype in RANGES}
CLASSES = frozenset([CheckedArray, *_SCALAR_CLASSES.values()])
