"""The format options, parsed from the keywords of `with_format`."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


NAMES = ("dtype", "int_dtype", "float_dtype", "nulls", "fill_null", "writable")
NULL_POLICIES = ("nan", "mask", "raise")
COMMON_DTYPES = "bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16, float32, float64"
AS_STORED = "as stored"  # what `dtype=None` is parsed to, since None means "not given" here


@dataclass(frozen=True)
class Options:
    dtype: str | None = None
    dtype_by_path: Mapping[str, str] = field(default_factory=dict)
    int_dtype: str | None = None
    float_dtype: str | None = None
    nulls: str = "nan"
    fill: Any = None
    fill_by_path: Mapping[str, Any] = field(default_factory=dict)
    writable: bool = True

    def named_dtypes(self, path: str, by_kind: str | None) -> set[str]:
        """Return the dtypes that are named for a column or field, or for a part of it.

        `by_kind` is `int_dtype` or `float_dtype`, for the numbers in question.
        """
        around = [other for other in self.dtype_by_path if f"{path}.".startswith(f"{other}.")]
        whole = self.dtype_by_path[max(around, key=len)] if around else by_kind or self.dtype
        within = {dtype for other, dtype in self.dtype_by_path.items() if other.startswith(f"{path}.")}
        return within if whole is None else {whole, *within}


def parse(keywords: Mapping[str, Any]) -> Options:
    """Parse and check the options among `keywords`. Checks that need the columns come later, with the plan."""
    nulls = keywords.get("nulls", "nan")
    writable = keywords.get("writable", True)
    if nulls not in NULL_POLICIES:
        raise ValueError(f"nulls={nulls!r} is unknown. Use one of {', '.join(map(repr, NULL_POLICIES))}.")
    if not isinstance(writable, (bool, np.bool_)):
        raise ValueError(f"writable={writable!r} is unknown. Use True or False.")
    dtype = keywords.get("dtype", {})
    fill = keywords.get("fill_null")
    int_dtype = keywords.get("int_dtype")
    float_dtype = keywords.get("float_dtype")
    return Options(
        dtype=None if isinstance(dtype, Mapping) else dtype_name(dtype, "dtype"),
        dtype_by_path={path: dtype_name(each, f"dtype[{path!r}]") for path, each in by_path(dtype).items()},
        int_dtype=None if int_dtype is None else dtype_name(int_dtype, "int_dtype"),
        float_dtype=None if float_dtype is None else dtype_name(float_dtype, "float_dtype"),
        nulls=nulls,
        fill=None if isinstance(fill, Mapping) else fill,
        fill_by_path=dict(by_path(fill)),
        writable=bool(writable),
    )


def by_path(option: object) -> Mapping[str, Any]:
    return option if isinstance(option, Mapping) else {}


def is_new(format: str | None, name: str, value: object) -> bool:
    """Return whether stock lacks this option. Stock takes only one `dtype=`, and for torch only a `torch.dtype`."""
    if name != "dtype":
        return name in NAMES
    return isinstance(value, Mapping) or (format == "torch" and value is not None and not is_torch_dtype(value))


def any_new(format: str | None, keywords: Mapping[str, Any]) -> bool:
    return any(is_new(format, name, value) for name, value in keywords.items())


def is_torch_dtype(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].dtype)


def dtype_name(dtype: Any, option: str) -> str:
    """Return the name of a dtype given as a string, a NumPy dtype or a framework's own."""
    if dtype is None:
        return AS_STORED
    if is_torch_dtype(dtype):
        return str(dtype).removeprefix("torch.")
    if "tensorflow" in sys.modules and isinstance(dtype, sys.modules["tensorflow"].DType):
        return str(dtype.name)
    if isinstance(dtype, str) and dtype.startswith(("bfloat16", "float8_")):
        return dtype  # NumPy lacks these, so the back end checks them
    try:
        known = np.dtype(dtype)
    except (TypeError, ValueError):
        known = None
    # NumPy takes any class for `object`.
    if known is None or (known.kind == "O" and isinstance(dtype, type) and dtype not in (object, np.object_)):
        raise ValueError(f"{option}={dtype!r} is not a dtype. Use one of {COMMON_DTYPES}, or the framework's own.")
    return str(known.str if known.kind in "SU" else known.name)
