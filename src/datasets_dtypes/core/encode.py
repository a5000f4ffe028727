"""Encode one value for its feature, as `Features.encode_example` does, but with no value changed and arrays whole."""

import datetime
import decimal
import math
import numbers
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from datasets.features.features import Value, cast_to_python_objects, encode_nested_example

from . import fit, interop, layout


_ERRORS = (
    pa.ArrowInvalid,
    pa.ArrowTypeError,
    pa.ArrowNotImplementedError,
    pa.ArrowCapacityError,
    OverflowError,
    TypeError,
    ValueError,
)


@contextmanager
def naming(column: str) -> Iterator[None]:
    """Put the column's name into any error about its values."""
    try:
        yield
    except _ERRORS as error:
        if str(error).startswith("Column "):
            raise
        kind = next(kind for kind in _ERRORS if isinstance(error, kind))
        raise kind(f"Column {column!r} cannot be stored: {error}") from error


def is_missing(value: object) -> bool:
    return value is None or value is pd.NA or value is pd.NaT or value is np.ma.masked


def _is_nan(value: object) -> bool:
    return isinstance(value, (float, np.floating)) and math.isnan(value)


def example(features: Mapping[str, Any], row: Mapping[str, Any], as_lists: bool = False) -> dict[str, Any]:
    """The result shares no list or array with `row`, which a generator may go on to reuse."""
    if row is None:
        raise ValueError("An example is None, where a dictionary was expected.")
    encoded = {}
    for name, feature in features.items():
        try:
            encoded[name] = value(feature, row.get(name), as_lists)
        except _ERRORS:
            with naming(name):
                raise
    return encoded


def value(feature: Any, given: Any, as_lists: bool = False) -> Any:
    if is_missing(given):
        return None
    if isinstance(feature, Value):
        return scalar(feature, given)
    if not fit.is_plain(feature):
        return encode_nested_example(feature, cast_to_python_objects(given), level=1)
    if _is_nan(given):
        return None
    if isinstance(feature, dict):
        fields = given if hasattr(given, "keys") else _refuse(given, feature)
        return {name: value(child, fields.get(name), as_lists) for name, child in feature.items()}
    item = fit.item_feature(feature)
    if interop.is_array(given):
        array = interop.unpack(given)
        if not isinstance(array, np.ndarray):
            given = array.to_pylist()
        elif array.dtype.kind in "biufMm" and _holds_numbers(item) and (not as_lists or array.dtype.kind in "Mm"):
            return list(array) if as_lists else array.copy()
        else:
            given = array.tolist() if array.dtype.kind in "biufOSU" and fit.is_plain(item) else list(array)
    # Like stock, judge a list by its first item. The writer checks the rest, without a Python loop.
    if isinstance(item, Value) and len(given) and type(given[0]) is _python_type(item.pa_type) is not None:
        return list(given)
    return [value(item, each, as_lists) for each in given]


def _holds_numbers(feature: Any) -> bool:
    while (item := fit.item_feature(feature)) is not None:
        feature = item
    return isinstance(feature, Value) and not layout.is_text(feature.pa_type)


def _python_type(type: pa.DataType) -> type | None:
    dtype = layout.number_dtype(type)
    return None if dtype is None else {"b": bool, "i": int, "u": int, "f": float}[dtype.kind]


def scalar(feature: Value, given: Any) -> Any:
    wanted = _python_type(feature.pa_type)
    if type(given) is wanted:
        return given
    if interop.is_array(given):
        given = interop.unpack(given)
        given = given.reshape(())[()] if isinstance(given, np.ndarray) and given.size == 1 else given
    if is_missing(given):
        return None
    if layout.is_text(feature.pa_type):
        return None if _is_nan(given) else str(given)
    if wanted is None:
        return None if _is_nan(given) else given
    if isinstance(given, (complex, np.complexfloating, datetime.date)):
        _refuse(given, feature)
    try:
        result = wanted(given)
    except (ValueError, OverflowError):
        _refuse(given, feature)
    is_number = isinstance(given, (numbers.Real, decimal.Decimal))
    if (is_number and wanted is not float and result != given) or (wanted is bool and isinstance(given, str)):
        return _parse_bool(given, feature) if isinstance(given, str) else _refuse(given, feature)
    return result


def _parse_bool(text: str, feature: Value) -> bool:
    known = {"true": True, "1": True, "false": False, "0": False}
    return known[text.lower()] if text.lower() in known else bool(_refuse(text, feature))


def _refuse(given: Any, feature: Any) -> Any:
    shown = given.item() if isinstance(given, np.generic) else given
    dtype = f" of dtype {np.result_type(given)}" if isinstance(shown, complex) else ""
    raise pa.ArrowInvalid(f"{shown!r}{dtype} does not fit {feature}. Declare a type that holds it with features=.")
