"""Fit an Arrow array to a feature without changing a value."""

from collections.abc import Container
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
import pyarrow as pa

from datasets.features.features import LargeList, List, Value, generate_from_arrow_type, get_nested_type
from datasets.table import cast_array_to_feature

from ..arrays import layout
from ..arrays.casts import Array, ValueDoesNotFit, cast
from . import arrow_tensors


class Rule(Enum):
    """Where the feature comes from, which decides what happens to values that it does not suit."""

    DECLARED = auto()  # the user gave it: floats may round to it, and any other change is an error
    SETTLED = auto()  # an earlier batch decided it: any change is an error
    PREVIOUS = auto()  # `map` overwrites the column: the values get a new type instead


def is_plain(feature: Any) -> bool:
    """Whether the feature's own level needs no encoder. Images, Json and class labels do."""
    return isinstance(feature, (dict, List, LargeList, Value)) or arrow_tensors.is_array_feature(feature)


def item_feature(feature: Any) -> Any:
    """The feature of one item of a list."""
    if arrow_tensors.is_array_feature(feature):
        feature = _as_lists(feature)
    return feature.feature if isinstance(feature, (List, LargeList)) else None


def innermost_feature(feature: Any) -> Any:
    while (item := item_feature(feature)) is not None:
        feature = item
    return feature


def _as_lists(array_feature: Any) -> Any:
    feature = Value(array_feature.dtype)
    for _ in array_feature.shape:
        feature = List(feature)
    return feature


def feature_of(type: pa.DataType, previous: Any) -> Any:
    """The feature for `type`, with as much of `previous` (class labels, images) as still describes it."""
    if previous is not None and get_nested_type(previous) == type:
        return previous
    if isinstance(previous, dict) and isinstance(type, pa.StructType):
        return {field.name: feature_of(field.type, previous.get(field.name)) for field in type}
    feature = generate_from_arrow_type(type)
    if isinstance(previous, (List, LargeList)) and layout.is_list(type):
        feature.feature = feature_of(type.value_type, previous.feature)
    return feature


@dataclass(frozen=True)
class Fitter:
    rule: Rule
    typed: Container[str] | None = None  # the paths whose values brought their own dtype; None for all

    def fit(self, array: Any, feature: Any, path: str = "") -> Any:
        if feature is None or array.type == (target := get_nested_type(feature)):
            return array
        if isinstance(array, pa.ChunkedArray) and array.num_chunks > 1 and self.rule is not Rule.PREVIOUS:
            return pa.chunked_array([self.fit(chunk, feature, path) for chunk in array.chunks])
        array = layout.joined(array)
        if pa.types.is_null(array.type):
            return pa.nulls(len(array), target)
        if not is_plain(feature):
            return array if self.rule is Rule.PREVIOUS else cast_array_to_feature(array, feature)
        is_tensor = isinstance(array.type, pa.FixedShapeTensorType)
        plain = arrow_tensors.as_lists(array) if is_tensor else layout.unwrap(array)

        if arrow_tensors.is_array_feature(feature):
            return self._array(plain, feature, path)
        if isinstance(feature, dict) and isinstance(plain.type, pa.StructType):
            return self._struct(plain, feature, path)
        if isinstance(feature, (List, LargeList)) and layout.is_list(plain.type):
            return self._lists(plain, feature, path)
        if self.rule is Rule.PREVIOUS:
            return self._previous(array, target, path) if isinstance(feature, Value) else array
        if isinstance(feature, Value) and plain.type.num_fields == 0:
            return self._values(plain, target, path)
        if plain.null_count == len(plain):
            return pa.nulls(len(plain), target)
        raise TypeError(f"{_at(path)}couldn't cast values of type {array.type} to {target}. Declare their own type.")

    def _is_typed(self, path: str) -> bool:
        return self.typed is None or path in self.typed

    def _array(self, array: pa.Array, feature: Any, path: str) -> pa.Array:
        if self.rule is not Rule.PREVIOUS:
            arrow_tensors.check_shape(array, feature.shape)
        fitted = self.fit(array, _as_lists(feature), path)
        if self.rule is Rule.PREVIOUS:
            inner = generate_from_arrow_type(fitted.type)
            for _ in feature.shape:
                inner = getattr(inner, "feature", None)
            if not isinstance(inner, Value) or not arrow_tensors.has_shape(fitted, feature.shape):
                return fitted
            feature = type(feature)(feature.shape, inner.dtype)
        return pa.ExtensionArray.from_storage(feature(), fitted)

    def _struct(self, array: pa.StructArray, feature: dict[str, Any], path: str) -> pa.Array:
        children = dict(zip([field.name for field in array.type], array.flatten()))
        extra = [name for name in children if name not in feature]
        if extra and self.rule is not Rule.PREVIOUS:
            raise TypeError(
                f"{_at(path)}couldn't cast the fields {extra}, which are not among {list(feature)}. Declare them."
            )
        names = list(children if extra else feature)
        if not names:
            return array
        arrays = [
            self.fit(children.get(name, pa.nulls(len(array))), feature.get(name), f"{path}.{name}") for name in names
        ]
        return pa.StructArray.from_arrays(arrays, names=names, mask=array.is_null() if array.null_count else None)

    def _lists(self, array: pa.Array, feature: Any, path: str) -> pa.Array:
        lengths, values = layout.lengths(array), self.fit(layout.flatten(array), feature.feature, path)
        size = getattr(feature, "length", -1)
        wrong = lengths[(lengths != size) & (lengths >= 0)] if size >= 0 else None
        if wrong is not None and len(wrong) == 0:
            return _fixed_lists(values, lengths, size)
        if wrong is not None and self.rule is not Rule.PREVIOUS:
            raise TypeError(f"{_at(path)}a list has length {wrong[0]}, but the feature declares length {size}.")
        return layout.from_lengths(lengths, values, large=isinstance(feature, LargeList))

    def _previous(self, array: pa.Array, target: pa.DataType, path: str) -> pa.Array:
        """Keep the old type for Python values of its kind and range. A typed array keeps its own dtype."""
        source = array.type
        if _is_read_as(target, source) or (not self._is_typed(path) and _kind(source) == _kind(target)):
            try:
                result = self._values(array, target, path)
            except (pa.ArrowException, TypeError):
                return array
            underflows = pa.types.is_floating(target) and _count_zeros(result) != _count_zeros(array)
            return array if underflows else result
        return array

    def _values(self, array: pa.Array, target: pa.DataType, path: str) -> pa.Array:
        source = array.type
        stored, wanted = layout.number_dtype(source), layout.number_dtype(target)
        if stored is not None and wanted is not None:
            values, nulls = _filled(array)
            if self.rule is Rule.SETTLED and stored.kind == "f" and wanted.kind in "iu":
                nulls |= np.isnan(values)  # how the null of an int column was read
                values = np.where(nulls, 0, values)
            exact = self.rule is Rule.SETTLED and (self._is_typed(path) or stored.kind != "f")
            try:
                return layout.from_values(cast(values, wanted, exact=exact), nulls)
            except ValueDoesNotFit as error:
                raise self._does_not_fit(error.value, target, path) from None
        if array.null_count == len(array):
            return pa.nulls(len(array), target)
        if self.rule is Rule.SETTLED and layout.is_text(source) != layout.is_text(target):
            if not (layout.is_bytes(source) or layout.is_bytes(target)):
                raise self._does_not_fit(array.drop_null()[0].as_py(), target, path)
        if stored is not None and stored.kind == "f" and layout.is_text(target):  # pandas' missing string
            values, nulls = _filled(array)
            array = layout.from_values(values, nulls | np.isnan(values))
        if pa.types.is_duration(source) and target == pa.time64("ns"):
            times = array.cast(pa.duration("ns")).cast(pa.int64()).cast(target)
            times.validate(full=True)
            return times
        result = cast_array_to_feature(array, generate_from_arrow_type(target))
        if pa.types.is_timestamp(source) and pa.types.is_date(target):  # Arrow drops the time of day unasked
            midnights = result.cast(pa.date32()).cast(source)
            if not midnights.equals(array):
                lost = next(value for value, midnight in zip(array, midnights) if value != midnight)
                raise self._does_not_fit(lost.as_py(), target, path)
        return result

    def _does_not_fit(self, value: object, target: pa.DataType, path: str) -> Exception:
        name = generate_from_arrow_type(target).dtype
        origin = "the type of the first rows written" if self.rule is Rule.SETTLED else "the declared type"
        message = f"{_at(path)}{value!r} does not fit {name}, {origin}. Declare a type that holds it with features=."
        return pa.ArrowInvalid(message)  # type: ignore[no-any-return]


def _at(path: str) -> str:
    return f"in field {path[1:]!r}, " if path else ""


def _fixed_lists(values: pa.Array, lengths: Array, size: int) -> pa.Array:
    present = lengths >= 0
    if not present.all():  # a null list takes up its slots too
        values = layout.spread(values, np.repeat(present, size))
    validity = None if present.all() else pa.array(present).buffers()[1]
    return pa.Array.from_buffers(pa.list_(values.type, size), len(lengths), [validity], children=[values])


def _filled(array: pa.Array) -> tuple[Array, Array]:
    """The numbers, with zeros for nulls, and where the nulls are."""
    values = layout.values_view(array, np.dtype(layout.number_dtype(array.type)))
    if not array.null_count:
        return values, np.zeros(len(array), dtype=bool)
    nulls = layout.missing(array)
    return np.where(nulls, values.dtype.type(0), values), nulls


def _count_zeros(array: pa.Array) -> int:
    return len(array) - int(np.count_nonzero(_filled(array)[0]))


def _kind(type: pa.DataType) -> object:
    if pa.types.is_timestamp(type):
        return "timestamp", type.tz is None
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_date, pa.types.is_time)
    return next((kind for kind in (*kinds, pa.types.is_duration, layout.is_text, layout.is_bytes) if kind(type)), type)


def _is_read_as(stored: pa.DataType, read: pa.DataType) -> bool:
    """Whether NumPy hands back `stored` in the dtype that is written as `read`, so that the dtype is unchanged."""
    if pa.types.is_timestamp(stored):
        return bool(read == pa.timestamp(stored.unit))
    if layout.is_text(stored) or layout.is_bytes(stored):
        return _kind(stored) == _kind(read)
    if stored == pa.time64("ns"):
        return bool(pa.types.is_duration(read))  # in any unit, since `pd.Timedelta` infers the coarsest
    return bool(stored == pa.date64() and read == pa.timestamp("ms"))
