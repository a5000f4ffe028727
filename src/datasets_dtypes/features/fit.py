"""Fit an Arrow array to a feature without changing a value."""

from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datasets import LargeList, List, Value
from datasets.features.features import decode_nested_example, generate_from_arrow_type, get_nested_type
from datasets.table import cast_array_to_feature

from ..arrays import arrow_bugs, contents, layout
from ..arrays.casts import Array, DType, ValueDoesNotFit, cast
from ..arrays.layout import ArrowColumn
from . import json_text, kinds, missing, shapes
from .kinds import ArrayFeature, Feature


_cast_by_stock: Callable[[pa.Array, Feature], pa.Array] = cast_array_to_feature


class Rule(Enum):
    """Where the feature comes from, which decides what happens to values that it does not suit."""

    DECLARED = auto()  # the user gave it: floats may round to it, and any other change is an error
    WIDENED = auto()  # it is the common type of these values and others: any change is an error
    PREVIOUS = auto()  # `map` overwrites the column: the values get a new type instead


class DoesNotFit(pa.ArrowInvalid):
    """A value that a type cannot hold. Those who chose the type catch it, to say why they did."""

    def __init__(self, value: object, target: object, path: str = "") -> None:
        super().__init__(value, target, path)
        self.value = value
        self.target = target
        self.path = path

    @property
    def reason(self) -> str:
        name = generate_from_arrow_type(self.target) if isinstance(self.target, pa.DataType) else self.target
        return f"{at(self.path)}{self.value!r} does not fit {getattr(name, 'dtype', name)}"

    def __str__(self) -> str:
        return f"{self.reason}, the declared type. Declare a type that holds it with features=."


@dataclass(frozen=True)
class Fitter:
    rule: Rule
    typed: Container[str] | None = None  # the paths whose values brought their own dtype; None for all
    rounds_ints: bool = False  # into the narrow float that a column had, as they do beside floats in one batch
    keeps_dtypes: bool = False  # under PREVIOUS, a Python number gets the old dtype or is an error

    def fit(self, array: ArrowColumn, feature: Feature | None, path: str = "") -> ArrowColumn:
        if feature is None:
            return array
        if array.type == (target := get_nested_type(feature)) and not kinds.has_part(feature, kinds.is_label):
            return array
        if isinstance(array, pa.ChunkedArray) and array.num_chunks > 1 and self.rule is not Rule.PREVIOUS:
            return pa.chunked_array([layout.joined(self.fit(chunk, feature, path)) for chunk in array.chunks])
        array = layout.joined(array)
        if pa.types.is_null(array.type) or (self.rule is Rule.WIDENED and array.null_count == len(array)):
            return layout.nulls(len(array), target)
        if self.rule is Rule.WIDENED and pa.types.is_floating(array.type) and layout.number_dtype(target) is None:
            array = missing.nan_as_null(array)
            if array.null_count == len(array):
                return layout.nulls(len(array), target)
        if not kinds.is_plain(feature):
            return self._encoded(array, feature, path)
        if self.rule is Rule.WIDENED and layout.is_json(array.type):  # its text would gain quotes
            raise DoesNotFit(json_text.loads(layout.unwrap(array).drop_null()[0].as_py()), target, path)
        return self._plain(array, feature, target, path)

    def _plain(self, array: pa.Array, feature: Feature, target: pa.DataType, path: str) -> pa.Array:
        plain = shapes.as_lists(array) if isinstance(array, pa.FixedShapeTensorArray) else layout.unwrap(array)
        if kinds.is_array(feature):
            return self._array(plain, feature, path)
        if isinstance(feature, dict) and isinstance(plain, pa.StructArray):
            return self._struct(plain, feature, path)
        if isinstance(feature, (List, LargeList)) and layout.is_list(plain.type):
            return self._lists(plain, feature, path)
        if self.rule is Rule.PREVIOUS:
            return self._previous(array, target, path) if isinstance(feature, Value) else array
        if isinstance(feature, Value) and plain.type.num_fields == 0:
            return self._values(plain, target, path)
        if plain.null_count == len(plain):
            return layout.nulls(len(plain), target)
        if self.rule is Rule.WIDENED:
            raise DoesNotFit(plain.drop_null()[0].as_py(), target, path)
        raise TypeError(f"{at(path)}couldn't cast values of type {array.type} to {target}. Declare their own type.")

    def _encoded(self, array: pa.Array, feature: Feature, path: str) -> pa.Array:
        if self.rule is Rule.WIDENED and kinds.is_json(feature):
            return _as_json(array, feature(), path)
        if self.rule is not Rule.PREVIOUS:
            is_encoded = array.type == feature() and not kinds.is_label(feature)
            return array if is_encoded else _cast_by_stock(array, feature)
        if not kinds.is_label(feature):
            return array
        if array.type == pa.int64() or layout.is_text(array.type):
            return _cast_by_stock(array, feature)
        with suppress(ValueError):  # narrower ints that are no labels keep their own dtype
            return _cast_by_stock(array, feature) if pa.types.is_integer(array.type) else array
        return array

    def _array(self, array: pa.Array, feature: ArrayFeature, path: str) -> pa.Array:
        if self.rule is not Rule.PREVIOUS:
            shapes.check_shape(array, feature.shape)
        fitted = layout.joined(self.fit(array, kinds.as_lists(feature), path))
        if self.rule is Rule.PREVIOUS:
            inner = generate_from_arrow_type(fitted.type)
            for _ in feature.shape:
                inner = getattr(inner, "feature", None)
            if not isinstance(inner, Value) or not shapes.has_shape(fitted, feature.shape):
                return fitted
            feature = type(feature)(feature.shape, inner.dtype)
        return pa.ExtensionArray.from_storage(feature(), fitted)

    def _struct(self, array: pa.StructArray, feature: dict[str, Feature], path: str) -> pa.Array:
        children = dict(zip([field.name for field in array.type], array.flatten()))
        has_rows = array.null_count < len(array)
        extra = [name for name in children if name not in feature and (has_rows or self.rule is Rule.PREVIOUS)]
        if extra and self.rule is not Rule.PREVIOUS:
            raise TypeError(
                f"{at(path)}couldn't cast the fields {extra}, which are not among {list(feature)}. Declare them."
            )
        names = list(children if extra else feature)
        if not names:
            return array
        absent = pa.nulls(len(array))
        fitted = [self.fit(children.get(name, absent), feature.get(name), f"{path}.{name}") for name in names]
        arrays = list(map(layout.joined, fitted))
        return pa.StructArray.from_arrays(arrays, names=names, mask=array.is_null() if array.null_count else None)

    def _lists(self, array: pa.Array, feature: List | LargeList, path: str) -> pa.Array:
        lengths = layout.lengths(array)
        values = layout.joined(self.fit(arrow_bugs.flatten(array), feature.feature, path))
        size = getattr(feature, "length", -1)
        wrong = lengths[(lengths != size) & (lengths >= 0)] if size >= 0 else None
        if wrong is not None and len(wrong) == 0:
            return _fixed_lists(values, lengths, size)
        if wrong is not None and self.rule is not Rule.PREVIOUS:
            raise TypeError(f"{at(path)}a list has length {wrong[0]}, but the feature declares length {size}.")
        return layout.from_lengths(lengths, values, large=isinstance(feature, LargeList))

    def _previous(self, array: pa.Array, target: pa.DataType, path: str) -> pa.Array:
        """Keep the old type for Python values of its kind and range. A typed array keeps its own dtype."""
        source = array.type
        is_typed = self.typed is None or path in self.typed
        is_python_value = not is_typed and kind_of(source) == kind_of(target)
        if is_python_value and self.keeps_dtypes and layout.number_dtype(target) is not None:
            return self._values(array, target, path)
        if is_python_value or _is_read_as(target, source):
            try:
                result = self._values(array, target, path)
            except (pa.ArrowException, TypeError):
                return array
            underflows = pa.types.is_floating(target) and _count_zeros(result) != _count_zeros(array)
            return array if underflows else result
        return array

    def _values(self, array: pa.Array, target: pa.DataType, path: str) -> pa.Array:
        source = array.type
        stored = layout.number_dtype(source)
        wanted = layout.number_dtype(target)
        if stored is not None and wanted is not None:
            values, nulls = layout.filled(array)
            may_round = self.rounds_ints and stored.kind != "f" and wanted.itemsize < 8
            exact = self.rule is Rule.WIDENED and not may_round
            return layout.from_values(cast_numbers(values, wanted, path, exact=exact), nulls)
        if array.null_count == len(array):
            return layout.nulls(len(array), target)
        if self.rule is Rule.WIDENED:
            return array if source == target else _reversibly(array, target, path)
        return _as_declared(array, target, path)


def check_range(column: ArrowColumn, types: Mapping[str, pa.DataType]) -> None:
    """Raise at a number that is out of range for the type of its field. It may be rounded or truncated."""
    for path, values in contents.leaves(column):
        if path not in types:
            continue
        dtype = np.dtype(layout.number_dtype(types[path]))
        if layout.number_dtype(values.type) is None and dtype.itemsize < 8:
            with suppress(pa.ArrowException):  # text and decimals
                values = values.cast(pa.float64())
        if (stored := layout.number_dtype(values.type)) is not None and not np.can_cast(stored, dtype):
            cast_numbers(layout.filled(values)[0], dtype, path, truncate=True)


def cast_numbers(values: Array, dtype: DType, path: str, truncate: bool = False, exact: bool = False) -> Array:
    """Return `casts.cast`, or raise an error that names the type and the field."""
    try:
        return cast(values, dtype, truncate=truncate, exact=exact)
    except ValueDoesNotFit as error:
        raise DoesNotFit(error.value, pa.from_numpy_dtype(dtype), path) from None


def _as_json(array: pa.Array, target: pa.DataType, path: str) -> pa.Array:
    """Return each value as JSON, and text as a JSON string."""
    for inner, leaf in contents.leaves(array, path):
        if pa.types.is_floating(leaf.type):
            values, _ = layout.filled(leaf)
            if not np.isfinite(values).all():
                raise DoesNotFit(values[~np.isfinite(values)][0].item(), target, inner)
    source = generate_from_arrow_type(array.type)
    rows = (decode_nested_example(source, row) for row in array.to_pylist())
    return pa.array([None if row is None else json_text.dumps(row) for row in rows], target)


def _as_declared(array: pa.Array, target: pa.DataType, path: str) -> pa.Array:
    """Make a cast between kinds of value that the user asked for."""
    source = array.type
    if pa.types.is_floating(source) and layout.is_text(target):
        array = missing.nan_as_null(array)
    if pa.types.is_duration(source) and target == pa.time64("ns"):
        times = array.cast(pa.duration("ns")).cast(pa.int64()).cast(target)
        times.validate(full=True)
        return times
    result = _cast_by_stock(array, generate_from_arrow_type(target))
    if pa.types.is_timestamp(source) and pa.types.is_date(target):  # Arrow drops the time of day unasked
        midnights = result.cast(pa.date32()).cast(source)
        if not midnights.equals(array):
            lost = next(value for value, midnight in zip(array, midnights) if value != midnight)
            raise DoesNotFit(lost.as_py(), target, path)
    return result


def _reversibly(array: pa.Array, target: pa.DataType, path: str) -> pa.Array:
    """Make a cast that could be undone: 42 may become "42", and "007" may not become 7."""
    array = arrow_bugs.with_kernels(array)
    if mixes_numbers_and_times(array.type, target):
        raise DoesNotFit(array.drop_null()[0].as_py(), target, path)
    try:
        result = _by_value(array, target)
        changed = _changed(array, arrow_bugs.with_kernels(result))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        changed = array.drop_null()
    if len(changed) > 1:  # to find the one at fault
        for half in (changed[: len(changed) // 2], changed[len(changed) // 2 :]):
            _reversibly(half, target, path)
    if len(changed):
        raise DoesNotFit(changed[0].as_py(), target, path)
    return result


def mixes_numbers_and_times(first: pa.DataType, second: pa.DataType) -> bool:
    # Arrow takes a number for a count of the time's unit, so 1999 becomes a moment in 1970.
    has_number = any(layout.number_dtype(type) is not None for type in (first, second))
    return has_number and any(pa.types.is_temporal(type) for type in (first, second))


def _changed(array: pa.Array, result: pa.Array) -> pa.Array:
    if layout.is_text(result.type):  # Arrow prints each value in full, though it cannot parse them all
        return array[:0]
    if pa.types.is_integer(array.type) and pa.types.is_decimal(result.type):  # checked on the way there
        return array[:0]
    is_from_text = layout.is_text(array.type)
    if is_from_text and pa.types.is_timestamp(result.type):  # in any spelling; Arrow refuses to drop a digit
        return array[:0]
    differs = pc.not_equal(_by_value(result, array.type), array)
    changed: pa.Array = pc.filter(array, differs)
    if is_from_text and all(map(_spells, changed.to_pylist(), pc.filter(result, differs).to_pylist())):
        return array[:0]
    return changed


def _spells(text: object, value: object) -> bool:
    """Return whether the text spells the values as Python does, like "1.0" and "True". A decimal may add zeros."""
    if isinstance(value, Decimal):
        return f"{value:f}".startswith(str(text))
    return text == str(value)


def _by_value(array: pa.Array, target: pa.DataType) -> pa.Array:
    # Arrow refuses ints for a decimal that could not hold every int of their type, but checks decimals one by one.
    if pa.types.is_integer(array.type) and pa.types.is_decimal(target):
        array = array.cast(as_decimal(array.type))
    return array.cast(target)


def as_decimal(type: pa.DataType) -> pa.DataType:
    """Return the decimal that holds each int of this type. Any other type stays."""
    if not pa.types.is_integer(type):
        return type
    return pa.decimal128(len(str(np.iinfo(str(type)).max)), 0)


def at(path: str) -> str:
    """Return the start of a message about a field."""
    return f"in field {path[1:]!r}, " if path else ""


def _fixed_lists(values: pa.Array, lengths: Array, size: int) -> pa.Array:
    present = lengths >= 0
    if not present.all():  # a null list takes up its slots too
        values = contents.spread(values, np.repeat(present, size))
    validity = None if present.all() else pa.array(present).buffers()[1]
    return pa.Array.from_buffers(pa.list_(values.type, size), len(lengths), [validity], children=[values])


def _count_zeros(array: pa.Array) -> int:
    return len(array) - int(np.count_nonzero(layout.filled(array)[0]))


def kind_of(type: pa.DataType) -> object:
    if pa.types.is_timestamp(type):
        return "timestamp", type.tz is None
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_date, pa.types.is_time)
    return next((kind for kind in (*kinds, pa.types.is_duration, layout.is_text, layout.is_bytes) if kind(type)), type)


def _is_read_as(stored: pa.DataType, read: pa.DataType) -> bool:
    """Return whether `stored` becomes `read` on its way through NumPy, so that no function has changed the dtype."""
    if pa.types.is_timestamp(stored):
        return bool(read == pa.timestamp(stored.unit))
    if layout.is_text(stored) or layout.is_bytes(stored):
        return kind_of(stored) == kind_of(read)
    if stored == pa.time64("ns"):
        return bool(pa.types.is_duration(read))  # in any unit, since `pd.Timedelta` infers the coarsest
    return bool(stored == pa.date64() and read == pa.timestamp("ms"))
