"""The same checks for torch. Importing this module imports torch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from . import checked as arrays
from . import wraparound
from .casts import DType
from .wraparound import ARITHMETIC, ON_INTS


_NARROW = {getattr(torch, name): np.dtype(name) for name in ("uint8", "int8", "int16", "int32", "float16")}
_CASTS = frozenset(["type", "type_as", "byte", "char", "short", "int", "half", "__array__"])
# torch wraps a scalar into the tensor's dtype before it compares them.
_COMPARISONS = frozenset("eq ne lt le gt ge less less_equal greater greater_equal not_equal maximum minimum".split())


def checked(value: Any) -> Any:
    if type(value) is torch.Tensor and value.dtype in _NARROW and value.layout == torch.strided:
        return value.as_subclass(CheckedTensor)
    return value


def plain(value: Any) -> Any:
    return value.as_subclass(torch.Tensor) if type(value) is CheckedTensor else value


def _operation(method: str) -> tuple[str, bool]:
    """The name of an operation, and whether this method does it in place: `add_`, `__iadd__` and `__radd__` add."""
    if not method.startswith("__"):
        return method.rstrip("_"), method.endswith("_")
    name = method.strip("_")
    if name not in ARITHMETIC and name[0] in "ir" and (name[1:] in ARITHMETIC or name[1:] in ON_INTS):
        return name[1:], name[0] == "i"
    return name, False


def _widened(value: Any, to_floats: bool) -> Any:
    if not isinstance(value, torch.Tensor) or value.dtype not in _NARROW:
        return value.clone() if isinstance(value, torch.Tensor) else value
    return value.detach().to("cpu", torch.float64 if to_floats or value.is_floating_point() else torch.int64)


def _on_cpu(value: Any) -> Any:
    return value.detach().cpu() if isinstance(value, torch.Tensor) else value


def _extremes(operand: Any) -> tuple[int, int]:
    if not isinstance(operand, torch.Tensor):
        return int(operand), int(operand)
    return int(operand.min()), int(operand.max())


def _exact(function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    is_shift = name.endswith("shift")
    widen = partial(_widened, to_floats=name in ARITHMETIC and not is_shift)
    args, kwargs = arrays.within(widen, arrays.within(_on_cpu, (args, kwargs)))
    if not is_shift:
        return function(*args, **kwargs)
    values, bits = reversed(args) if function.__name__ == "__rlshift__" else args
    return values * torch.exp2(torch.as_tensor(bits).clamp(max=64).double())


def _unfit_scalar(args: tuple[Any, ...], dtype: DType) -> Any:
    scalars = [each.item() if isinstance(each, torch.Tensor) and not each.ndim else each for each in args]
    return next((each for each in scalars if type(each) is int and not wraparound.holds(dtype, each)), None)


def _check(
    function: Callable[..., Any], name: str, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    if not isinstance(result, torch.Tensor) or not result.numel():
        return
    dtype = _NARROW.get(result.dtype)
    if name in _COMPARISONS:
        _check_comparison(function, name, result, args, kwargs)
    elif dtype is not None and _is_in_doubt(name, dtype, result, args, kwargs):
        wraparound.compare(result.numpy(force=True), _exact(function, name, args, kwargs).numpy(), dtype)


def _check_comparison(
    function: Callable[..., Any], name: str, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    for dtype in {_NARROW[each.dtype] for each in args if getattr(each, "dtype", None) in _NARROW}:
        scalar = _unfit_scalar(args, dtype)
        if scalar is not None and not (result.cpu() == _exact(function, name, args, kwargs)).all():
            raise wraparound.error(scalar, dtype)


def _is_in_doubt(name: str, dtype: DType, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if dtype.kind == "f":
        return not result.isfinite().all()
    return bool(kwargs) or not wraparound.surely_fits(name, dtype, args, _extremes)


def _check_stored(values: Any, target: Any) -> None:
    if target.dtype in _NARROW and getattr(values, "dtype", None) not in (target.dtype, torch.bfloat16):
        arrays.check_stored(_on_cpu(values), _NARROW[target.dtype])


def _run(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name, is_in_place = _operation(function.__name__)
    if name == "setitem":
        _check_stored(args[2], args[0])
    if name not in ARITHMETIC and name not in ON_INTS and name not in _COMPARISONS:
        return function(*args, **kwargs)
    out = kwargs.get("out")
    options = {key: value for key, value in kwargs.items() if key != "out"}
    operands = (args[0].clone(), *args[1:]) if is_in_place else args  # apart first, to keep the operand
    try:
        result = function(*operands, **options)
    except RuntimeError as refusal:  # torch has its own, for some scalars
        raise _for_scalar(refusal, (*args, *options.values())) from None
    _check(function, name, result, args, options)
    if isinstance(out, torch.Tensor):
        _check_stored(result, out)
    return function(*args, **kwargs) if is_in_place or out is not None else result


def _for_scalar(refusal: RuntimeError, args: tuple[Any, ...]) -> Exception:
    dtypes = [_NARROW[each.dtype] for each in args if getattr(each, "dtype", None) in _NARROW]
    numbers = [each for each in args if type(each) in (int, float)]
    unfit = [number for number in numbers if dtypes and not wraparound.holds(dtypes[0], number)]
    return wraparound.error(unfit[0], dtypes[0]) if unfit and "overflow" in str(refusal) else refusal


def _names_a_dtype(method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return method in _CASTS or any(isinstance(each, torch.dtype) for each in (*args, *kwargs.values()))


class CheckedTensor(torch.Tensor):  # type: ignore[misc]
    @classmethod
    def __torch_function__(cls, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        method = function.__name__
        with torch._C.DisableTorchFunctionSubclass():
            if method == "__get__":  # an attribute, such as `shape` or `T`
                return checked(function(*args))
            if method in ("__repr__", "__reduce_ex__", "__deepcopy__", "__format__"):
                result = function(plain(args[0]), *args[1:], **kwargs)
                return checked(result)
            if _names_a_dtype(method, args, kwargs):
                return plain(function(*args, **kwargs))
            result = _run(function, args, kwargs)
            return arrays.checked(result) if method == "numpy" else arrays.within(checked, result)
