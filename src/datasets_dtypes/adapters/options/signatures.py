"""Show the options in `help()` and `inspect.signature`."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any


# For each option: the default that the signature shows, and its line of help.
_OPTIONS: dict[str, tuple[object, str]] = {
    "dtype": ({}, "one dtype for all numbers, a dict by column or field, or `None` for the stored dtypes"),
    "int_dtype": (None, "the dtype of each integer column that `dtype` does not name"),
    "float_dtype": (None, "the dtype of each float column that `dtype` does not name"),
    "nulls": ("nan", '`"nan"`, `"raise"`, or in the numpy format `"mask"`'),
    "fill_null": (None, "a value, or a dict by column or field, to replace nulls and keep the dtype"),
    "writable": (True, "in the numpy format, `False` gives read-only views in place of copies"),
}
_FORMAT = (None, 'such as `"numpy"` or `"torch"`, in which the transform gets its batch in place of Python lists')


def shows_options(method: Callable[..., Any]) -> Callable[..., Any]:
    return _showing(method, _OPTIONS)


def shows_format(method: Callable[..., Any]) -> Callable[..., Any]:
    return _showing(method, {"format": _FORMAT, **_OPTIONS})


def _showing(method: Callable[..., Any], options: dict[str, tuple[object, str]]) -> Callable[..., Any]:
    @wraps(method)
    def wrapper(*args: object, **kwargs: object) -> Any:
        return method(*args, **kwargs)

    signature = inspect.signature(method)
    kind = inspect.Parameter
    own = [each for each in signature.parameters.values() if each.kind is not kind.VAR_KEYWORD]
    named = [kind(name, kind.KEYWORD_ONLY, default=default) for name, (default, _) in options.items()]
    named = [each for each in named if each.name not in signature.parameters]
    others = kind("format_kwargs", kind.VAR_KEYWORD)
    vars(wrapper)["__signature__"] = signature.replace(parameters=[*own, *named, others])
    lines = "".join(f"\n- `{name}`: {text}." for name, (_, text) in options.items())
    heading = "The numpy, torch, jax and tensorflow formats give the declared dtypes, and take these options:"
    wrapper.__doc__ = f"{inspect.getdoc(method)}\n\n{heading}\n{lines}"
    return wrapper
