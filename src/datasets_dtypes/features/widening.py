"""The common type of rows that were converted apart: the one that they would have got together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import datasets
from datasets.features.features import ClassLabel, LargeList, List, Value, generate_from_arrow_type, get_nested_type

from ..arrays import layout
from . import arrow_tensors, encode, fit


NULL = Value("null")
_JSON: Any = getattr(datasets, "Json", ())  # older releases lack it
_PYTHON_TYPES = (pa.null(), pa.bool_(), pa.int64(), pa.float64(), pa.string())


class Column(NamedTuple):
    array: Any
    feature: Any


class NoCommonType(Exception):
    pass


class Promotion(NamedTuple):
    mixed_as_json: bool = False  # as `on_mixed_types="use_json"` asks
    is_strict: bool = False  # raise where there is no common type, instead of staying with the first

    def common(self, first: Any, second: Any, previous: Any = None) -> Any:
        """The feature for both. `previous` is that of the column which they overwrite."""
        if first == second or second == NULL:
            return first
        if first == NULL:
            return second
        if isinstance(first, dict) and isinstance(second, dict):
            if self.mixed_as_json and first.keys() != second.keys() and _suits_json(first) and _suits_json(second):
                return _JSON()
            before = previous if isinstance(previous, dict) else {}
            return {
                name: self.common(first.get(name, NULL), second.get(name, NULL), before.get(name))
                for name in {**first, **second}
            }
        items = fit.item_feature(first), fit.item_feature(second)
        if None not in items:
            return _common_lists(first, second, self.common(*items, fit.item_feature(previous)))
        if isinstance(first, (Value, ClassLabel)) and isinstance(second, (Value, ClassLabel)):
            if (type := _common_type(first(), second(), previous)) is not None:
                return generate_from_arrow_type(type)
        elif _suits_json(first) and _suits_json(second):
            if self.mixed_as_json or isinstance(first, _JSON) or isinstance(second, _JSON):
                return _JSON()
        if self.is_strict:
            raise NoCommonType
        return first


def _suits_json(feature: Any) -> bool:
    """Whether it holds only what Python's own values become. Typed arrays and images are better off as they are."""

    def is_typed(part: Any) -> bool:
        return not isinstance(part, (dict, List, _JSON)) and getattr(part, "pa_type", None) not in _PYTHON_TYPES

    return not fit.has_part(feature, is_typed)


def _common_lists(first: Any, second: Any, item: Any) -> Any:
    if arrow_tensors.is_array_feature(first) and first.shape == getattr(second, "shape", None):
        return type(first)(first.shape, fit.innermost_feature(item).dtype)
    if isinstance(first, LargeList) or isinstance(second, LargeList):
        return LargeList(item)
    lengths = {getattr(first, "length", -1), getattr(second, "length", -1)}
    return List(item, lengths.pop() if len(lengths) == 1 else -1)


def _common_type(first: pa.DataType, second: pa.DataType, previous: Any) -> pa.DataType | None:
    for one, other in ((first, second), (second, first)):
        if one == pa.int64() and pa.types.is_floating(other) and other == getattr(previous, "pa_type", None):
            return other  # beside floats, Python ints are floats of the old column's kind
        if one == pa.int64() and other == pa.uint64():
            return other  # Arrow's choice, int64, cannot hold what uint64 is used for
        if pa.types.is_date(one) and pa.types.is_timestamp(other) and other.tz is None:
            return other
    with suppress(pa.ArrowException):
        schemas = [pa.schema({"": first}), pa.schema({"": second})]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    return None


def _vouched_for(chunks: list[pa.Array], feature: Any, previous: Any) -> Any:
    """`feature`, with NULL for the parts that hold no value, and only repeat what the column was before."""
    if previous is None or previous == NULL:
        return feature
    if feature == previous and all(chunk.null_count == len(chunk) for chunk in chunks):
        return NULL
    if isinstance(feature, dict) and isinstance(previous, dict):
        fields = zip(feature.items(), zip(*(chunk.flatten() for chunk in chunks)))
        return {name: _vouched_for(list(values), each, previous.get(name)) for (name, each), values in fields}
    if isinstance(feature, (List, LargeList)):
        items = list(map(layout.flatten, chunks))
        return replace(feature, feature=_vouched_for(items, feature.feature, fit.item_feature(previous)))
    return feature


def _completed(feature: Any, other: Any) -> Any:
    """`feature`, with the parts of `other` where it has NULL."""
    if isinstance(feature, dict) and isinstance(other, dict):
        return {name: _completed(each, other.get(name)) for name, each in feature.items()}
    if isinstance(feature, (List, LargeList)):
        return replace(feature, feature=_completed(feature.feature, fit.item_feature(other)))
    return other if feature == NULL and other is not None else feature


class Widener:
    """Meets columns batch by batch, and casts any of those batches to the features of them all."""

    def __init__(self, previous: Mapping[str, Any] | None = None, promotion: Promotion = Promotion()) -> None:
        self.previous, self.promotion = previous or {}, promotion
        self.features: dict[str, Any] = {}
        self._vouched: dict[str, Any] = {}
        self._deciders: dict[str, list[Any]] = defaultdict(list)  # the arrays that gave each column its type

    def meet(self, columns: Mapping[str, Column]) -> bool:
        """Take these columns into account, and say whether the features have changed."""
        has_changed = False
        for name, (array, feature) in columns.items():
            vouched = self._vouched.get(name, NULL)
            if name in self.features and (vouched is feature or vouched == feature):
                continue
            previous = self.previous.get(name, NULL)
            # Stock looks for mixed types only in new columns.
            promotion = self.promotion if previous == NULL else self.promotion._replace(mixed_as_json=False)
            vouched = promotion.common(vouched, _vouched_for(layout.chunks_of(array), feature, previous), previous)
            common = _completed(_completed(vouched, feature), self.features.get(name))
            self._vouched[name] = vouched
            if common != self.features.get(name):
                self.features[name], has_changed = common, True
                self._deciders[name].append(array)
        return has_changed

    def cast(self, table: pa.Table) -> pa.Table:
        columns = dict(zip(table.column_names, table.columns))
        arrays = [self.cast_column(name, columns.get(name, pa.nulls(len(table)))) for name in self.features]
        return pa.Table.from_arrays(arrays, names=list(self.features))

    def cast_column(self, name: str, array: Any) -> Any:
        if array.type == get_nested_type(self.features[name]):
            return array
        with encode.naming(name):
            try:
                return fit.Fitter(fit.Rule.WIDENED).fit(array, self.features[name])
            except fit.DoesNotFit as error:
                other = next(self._samples(name, error), None)
                raise pa.ArrowInvalid(no_common_type(error.value, other, error.path)) from None

    def _samples(self, name: str, error: fit.DoesNotFit) -> Iterator[Any]:
        """Values for whose sake the column has the type that another does not fit."""
        for array in reversed(self._deciders[name]):
            for path, values in layout.leaves(array):
                if f"{path}.".startswith(f"{error.path}."):
                    present = values.drop_null()[:1000].to_pylist()
                    yield from (value for value in present if isinstance(value, float) and not value.is_integer())
                    yield from (value for value in present if value != error.value)


def no_common_type(value: object, other: object, path: str) -> str:
    return (
        f"{fit.at(path)}no type holds both {value!r} and {other!r} exactly, in the first rows or in later ones. "
        "Give them one type in the function, or declare it with features=."
    )


def columns_of(table: pa.Table, features: Mapping[str, Any]) -> dict[str, Column]:
    return {name: Column(array, features[name]) for name, array in zip(table.column_names, table.columns)}


def concatenated(tables: Sequence[pa.Table], previous: Mapping[str, Any] | None = None) -> pa.Table:
    if all(table.schema.equals(tables[0].schema) for table in tables):
        return pa.concat_tables(tables)
    widener = Widener(previous)
    for table in tables:
        widener.meet(columns_of(table, datasets.Features.from_arrow_schema(table.schema)))
    return pa.concat_tables(map(widener.cast, tables))


def merged(name: str, parts: Sequence[Column], part_of_row: Sequence[int], previous: Any = None) -> Column:
    """One column from several parts, with its rows back in order."""
    widener = Widener({} if previous is None else {name: previous})
    for part in parts:
        widener.meet({name: part})
    array = pa.concat_arrays([layout.joined(widener.cast_column(name, part.array)) for part in parts])
    order = np.argsort(np.argsort(part_of_row, kind="stable"))
    return Column(layout.take(array, pa.array(order)), widener.features[name])
