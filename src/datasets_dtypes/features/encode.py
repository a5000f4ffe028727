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

from datasets.features.features import ClassLabel, Value, cast_to_python_objects, encode_nested_example

from ..arrays import from_numpy, interop, layout
from . import fit, kinds


_PYTHON_TYPES: dict[str, type] = {
    "bool": bool,
    **{f"{sign}int{bits}": int for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **dict.fromkeys(["float16", "float32", "float64"], float),
    **dict.fromkeys(["string", "large_string", "string_view"], str),
}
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


def by_stock(feature: Any, given: Any) -> Any:
    return encode_nested_example(feature, cast_to_python_objects(given), level=1)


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
        if type(given) is list and isinstance(item := getattr(feature, "feature", None), (Value, ClassLabel)):
            if {_PYTHON_TYPES.get(item.dtype), type(None)}.issuperset(map(type, given)):
                return list(given)
        if is_missing(given):
            return None
        if not kinds.is_plain(feature):
            return by_stock(feature, given)
        if _is_nan(given):
            return None
        if isinstance(feature, dict):
            if type(given) is tuple and len(given) == len(feature):  # as Arrow reads it
                given = dict(zip(feature, given))
            if not hasattr(given, "keys"):
                raise fit.DoesNotFit(given, "a struct")
            return {name: self.value(child, given.get(name)) for name, child in feature.items()}
        item = kinds.item_of(feature)
        if interop.is_array(given):
            array = interop.unpack(given)
            if not isinstance(array, np.ndarray):
                return self.value(feature, array.to_pylist())
            if array.dtype.kind in "biufMm" and _holds_numbers(item) and not self.as_lists:
                return array.copy()
            is_simple = array.dtype.kind in "biufOSU" and not kinds.has_encoder(item)
            return self.value(feature, array.tolist() if is_simple and array.ndim else list(array))
        if type(given) is not list:  # a set, a tuple, or any other iterable
            return self.value(feature, list(given))
        return [self.value(item, each) for each in given]

    def scalar(self, feature: Value, given: Any) -> Any:
        wanted = _PYTHON_TYPES.get(feature.dtype)
        if type(given) is wanted:
            return given
        if interop.is_array(given):
            given = interop.unpack(given)
            given = given.reshape(())[()] if isinstance(given, np.ndarray) and given.size == 1 else given
        if is_missing(given) or (wanted in (None, str) and _is_nan(given)):
            return None
        if wanted is None:
            return given
        if wanted is not str and isinstance(given, datetime.date):
            raise fit.DoesNotFit(given, feature)
        if wanted is not str and isinstance(given, (complex, np.complexfloating)):
            raise from_numpy.lacking(np.result_type(given))
        try:
            result = _BOOLS[given.lower()] if wanted is bool and isinstance(given, str) else wanted(given)
        except (KeyError, TypeError, ValueError, OverflowError):
            raise fit.DoesNotFit(given, feature) from None
        is_number = isinstance(given, (numbers.Real, decimal.Decimal))
        if is_number and result != given and wanted is not str and not (wanted is bool and self.casts):
            # The conversion changed it. Whether it may is decided as for a whole column.
            fit.Fitter(fit.Rule.DECLARED).fit(pa.array([float(given)]), feature)
        return result


FOR_WRITER = Encoder()
FOR_TENSOR_STREAM = Encoder(casts=True)
FOR_PYTHON_STREAM = Encoder(casts=True, as_lists=True)


def _holds_numbers(feature: Any) -> bool:
    feature = kinds.innermost(feature)
    return isinstance(feature, Value) and not layout.is_text(feature.pa_type)


def is_encoded(type: pa.DataType, feature: Any) -> bool:
    """Whether values that Arrow gave this type are of the feature's own kind, so that `Encoder` would only be slow."""
    if pa.types.is_null(type):
        return True
    if isinstance(feature, dict):
        return isinstance(type, pa.StructType) and all(is_encoded(each.type, feature.get(each.name)) for each in type)
    if (item := kinds.item_of(feature)) is not None:
        return layout.is_list(type) and is_encoded(type.value_type, item)
    if feature is None or type.num_fields:
        return False
    wanted = _PYTHON_TYPES.get(feature.dtype)
    if layout.is_text(type):
        return wanted in (str, None) or isinstance(feature, ClassLabel)
    is_number = layout.number_dtype(type) is not None
    return wanted is not str and is_number == (wanted is not None) or (wanted is None and pa.types.is_integer(type))
