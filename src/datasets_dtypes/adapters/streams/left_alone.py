"""The values that a function in a tensor format leaves alone, in a stream that has no features afterwards.

Their numbers go on as the function got them, as in stock. So a row that it skips has the dtypes of a row that it
changes. Whatever the format would damage goes on as it came: nulls, text, times, and floats that it rounds.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from ...arrays import interop
from ...arrays.options import AS_STORED
from ...features import kinds
from ...mode import changes
from ..reading import formatter
from . import stream_rows
from .row_formatter import RowFormatter


_INT, _FLOAT, _OTHER = "int", "float", "other"
_SCALAR_KINDS = {bool: _INT, int: _INT, float: _FLOAT, str: _OTHER, type(None): _OTHER}
_FLOAT64 = np.dtype("float64")


class Column:
    """Chooses what goes on for one column, between its unformatted value and the one that the function got."""

    def __init__(self, name: str, rows: RowFormatter, is_filter: bool) -> None:
        options = rows.options
        float_dtypes = options.named_dtypes(name, options.float_dtype)
        feature = rows.features.get(name)
        backend = formatter.conversion_for(rows.formatter).reader.backend
        may_hold_float64 = feature is None or kinds.has_dtype(feature, "float64")
        jax_rounds = may_hold_float64 and backend.available(_FLOAT64) != _FLOAT64
        option_rounds = bool(float_dtypes - {AS_STORED}) or "float" in (options.int_dtype or "")
        # Python's floats over float32 are rounded for a function. A filter changes no row, so all can stay exact.
        keeps_python_floats = is_filter and kinds.has_dtype(feature, "float32")
        self.is_exact = not (jax_rounds or option_rounds or keeps_python_floats)
        self.promotes = AS_STORED not in float_dtypes

    def always_goes_on_formatted(self, source: Any) -> bool:
        return self.is_exact and _kinds_within(source) in ({_INT}, {_FLOAT})

    def choose(self, source: Any, formatted: Any, is_computed: bool = False) -> Any:
        """Return `source`, with each number that `formatted` holds exactly taken from there.

        With `is_computed`, `formatted` is a result that happens to equal its input. Its floats always go on.
        """
        found = _kinds_within(source)
        if found <= {_OTHER}:
            return source
        if _OTHER not in found:
            has_exact_floats = self.is_exact or is_computed
            is_exact = has_exact_floats if _FLOAT in found else _FLOAT not in _kinds_within(formatted)
            return formatted if is_exact else stream_rows.detached(source, self.promotes)
        if type(source) is dict:
            return {name: self.choose(each, formatted[name], is_computed) for name, each in source.items()}
        if type(source) is list:
            return [self.choose(*pair, is_computed) for pair in zip(source, formatted)]
        return source


def with_wide_images(source: Any, formatted: Any) -> Any:
    """Return `source`, with each image that the function got as int64 taken from `formatted`."""
    if type(source) is dict:
        return {name: with_wide_images(each, formatted[name]) for name, each in source.items()}
    if type(source) is list:
        return list(map(with_wide_images, source, formatted))
    is_image = interop.is_image(source) or getattr(source, "ndim", 0) > 1
    return formatted if is_image and changes.dtype_of(formatted) == "int64" else source


def has_numbers(value: Any) -> bool:
    return not _kinds_within(value) <= {_OTHER}


def _kinds_within(value: Any) -> set[str]:
    if type(value) is dict:
        value = list(value.values())
    elif type(value) is np.ndarray and value.dtype == object:
        value = value.tolist()
    if type(value) is not list:
        return {_kind_of(value)}
    classes = set(map(type, value))
    if classes <= _SCALAR_KINDS.keys():
        return {_SCALAR_KINDS[each] for each in classes}
    return set().union(*map(_kinds_within, value))


def _kind_of(value: Any) -> str:
    if not hasattr(value, "dtype") or isinstance(value, np.ma.MaskedArray):
        return _SCALAR_KINDS.get(type(value), _OTHER)
    return _kind_of_dtype(value.dtype)


@lru_cache(maxsize=64)
def _kind_of_dtype(dtype: object) -> str:
    name = str(getattr(dtype, "name", dtype)).removeprefix("torch.")
    if name.startswith(("int", "uint", "bool")):
        return _INT
    return _FLOAT if "float" in name else _OTHER
