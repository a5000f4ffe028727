"""Encode one value for its feature, as `Features.encode_example` does, but with no value changed and arrays whole."""

import datetime
import decimal
import math
import numbers
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from datasets.features.features import Value, cast_to_python_objects, encode_nested_example

from ..arrays import interop, layout
from . import fit


_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float}
_BOOLS = {"true": True, "1": True, "false": False, "0": False}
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


@dataclass(frozen=True)
class Encoder:
    as_lists: bool = False  # arrays become lists, for the python format
    casts: bool = False  # any number makes a bool, since a stream's features may come from `cast`

    def example(self, features: Mapping[str, Any], row: Mapping[str, Any]) -> dict[str, Any]:
        """The result shares no list or array with `row`, which a generator may go on to reuse."""
        if row is None:
            raise ValueError("An example is None, where a dictionary was expected.")
        encoded = {}
        for name, feature in features.items():
            try:
                encoded[name] = self.value(feature, row.get(name))
            except _ERRORS:
                with naming(name):
                    raise
        return encoded

    def value(self, feature: Any, given: Any) -> Any:
        if isinstance(feature, Value):
            return self.scalar(feature, given)
        # Like stock, judge a list by its first item. The writer checks the rest, without a Python loop.
        if type(given) is list and given and isinstance(item := getattr(feature, "feature", None), Value):
            if type(given[0]) is _python_type(item.pa_type):
                return list(given)
        if is_missing(given):
            return None
        if not fit.is_plain(feature):
            return encode_nested_example(feature, cast_to_python_objects(given), level=1)
        if _is_nan(given):
            return None
        if isinstance(feature, dict):
            if not hasattr(given, "keys"):
                raise _does_not_fit(given, feature)
            return {name: self.value(child, given.get(name)) for name, child in feature.items()}
        item = fit.item_feature(feature)
        if interop.is_array(given):
            array = interop.unpack(given)
            if not isinstance(array, np.ndarray):
                given = array.to_pylist()
            elif array.dtype.kind in "biufMm" and _holds_numbers(item) and not self.as_lists:
                return array.copy()
            else:
                given = array.tolist() if array.dtype.kind in "biufOSU" and fit.is_plain(item) else list(array)
        if isinstance(item, Value) and len(given) and type(given[0]) is _python_type(item.pa_type):
            return list(given)
        return [self.value(item, each) for each in given]

    def scalar(self, feature: Value, given: Any) -> Any:
        wanted = _python_type(feature.pa_type)
        if type(given) is wanted:
            return given
        if interop.is_array(given):
            given = interop.unpack(given)
            given = given.reshape(())[()] if isinstance(given, np.ndarray) and given.size == 1 else given
        if is_missing(given) or (wanted in (None, str) and _is_nan(given)):
            return None
        if wanted is None:
            return given
        if wanted is not str and isinstance(given, (complex, np.complexfloating, datetime.date)):
            raise _does_not_fit(given, feature)
        try:
            result = _BOOLS[given.lower()] if wanted is bool and isinstance(given, str) else wanted(given)
        except (KeyError, ValueError, OverflowError):
            raise _does_not_fit(given, feature) from None
        must_be_exact = wanted is int or (wanted is bool and not self.casts)
        if must_be_exact and isinstance(given, (numbers.Real, decimal.Decimal)) and result != given:
            raise _does_not_fit(given, feature)
        return result


FOR_WRITER = Encoder()
FOR_TENSOR_STREAM = Encoder(casts=True)
FOR_PYTHON_STREAM = Encoder(casts=True, as_lists=True)


def _holds_numbers(feature: Any) -> bool:
    feature = fit.innermost_feature(feature)
    return isinstance(feature, Value) and not layout.is_text(feature.pa_type)


def _python_type(type: pa.DataType) -> Any:
    if (dtype := layout.number_dtype(type)) is not None:
        return _PYTHON_TYPES[dtype.kind]
    return str if layout.is_text(type) else None


def _does_not_fit(given: Any, feature: Any) -> Any:
    shown = given.item() if isinstance(given, np.generic) else given
    dtype = f" of dtype {np.result_type(given)}" if isinstance(shown, complex) else ""
    wanted = feature if isinstance(feature, Value) else "a struct"
    return pa.ArrowInvalid(f"{shown!r}{dtype} does not fit {wanted}. Declare a type that holds it with features=.")
