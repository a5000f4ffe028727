"""Find one type for pieces of a column that were converted separately: batches, shards, splits, files or datasets.

`common` says which feature two of them share, and a `Widener` brings any number of them to it.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

import datasets
from datasets.features.features import ClassLabel, LargeList, List, Value, generate_from_arrow_type, get_nested_type

from ..arrays import arrow_bugs, contents, layout
from ..arrays.layout import ArrowColumn
from . import encode, fit, inference, kinds
from .inference import Tentative
from .kinds import NULL, ByName, Feature


_PYTHON_TYPES = (pa.null(), pa.bool_(), pa.int64(), pa.float64(), pa.string())
_MAX_EXAMPLES = 8  # arrays that are kept for each column, to quote in an error


class Column(NamedTuple):
    array: ArrowColumn
    feature: Feature


@dataclass(frozen=True)
class Rules:
    previous: ByName = field(default_factory=dict)  # the columns that the pieces overwrite
    mixed_as_json: bool = False  # lists or dicts beside other values, as `on_mixed_types="use_json"` asks
    new_keys_as_json: bool = False  # a struct that gains keys too
    is_strict: bool = False  # raise where there is no common type, instead of trying the first


class NoCommonType(Exception):
    """Raised under strict rules."""


class NoExactType(pa.ArrowInvalid):
    """A value that the common type cannot hold."""

    def __init__(self, column: str, reason: str) -> None:
        super().__init__(column, reason)
        self.column = column
        self.reason = reason

    def __str__(self) -> str:
        return (
            f"Column {self.column!r} cannot be stored: {self.reason}, in the first rows or in later ones. "
            "Give them one type in the function, or declare it with features=."
        )


def common(first: Feature, second: Feature, rules: Rules, previous: Feature | None = None) -> Feature:
    """Return the feature for the values of both. `previous` is that of the column which they overwrite."""
    if first == second or _is_only_missing(second, beside=first):
        return first
    if _is_only_missing(first, beside=second):
        return second
    if isinstance(first, dict) and isinstance(second, dict):
        return _common_structs(first, second, rules, kinds.fields_of(previous))
    if rules.is_strict and kinds.differ_in_shape(first, second):
        raise NoCommonType
    first_item = kinds.item_of(first)
    second_item = kinds.item_of(second)
    if first_item is not None and second_item is not None:
        return _common_lists(first, second, common(first_item, second_item, rules, kinds.item_of(previous)))
    if isinstance(first, (Value, ClassLabel)) and isinstance(second, (Value, ClassLabel)):
        found = _common_values(first, second, rules, previous)
    else:
        found = _common_json(first, second, rules)
    if found is None and rules.is_strict:
        raise NoCommonType
    return first if found is None else found


def _is_only_missing(feature: Feature, beside: Feature) -> bool:
    """Return whether a piece holds only nulls. Beside anything but numbers, NaN counts as a null."""
    if isinstance(feature, Tentative) and pa.types.is_floating(feature.pa_type):
        return beside != NULL and layout.number_dtype(get_nested_type(beside)) is None
    return bool(feature == NULL)


def _common_structs(first: ByName, second: ByName, rules: Rules, previous: ByName) -> Feature:
    gains_keys = bool(second.keys() - first.keys())
    if gains_keys and rules.new_keys_as_json and _suits_json(dict(first)) and _suits_json(dict(second)):
        return datasets.Json()
    fields = {}
    for name in {**first, **second}:
        fields[name] = common(first.get(name, NULL), second.get(name, NULL), rules, previous.get(name))
    return fields


def _common_json(first: Feature, second: Feature, rules: Rules) -> Feature | None:
    is_wanted = rules.mixed_as_json or kinds.is_json(first) or kinds.is_json(second)
    if is_wanted and not rules.is_strict and _suits_json(first) and _suits_json(second):
        return datasets.Json()
    return None


def _suits_json(feature: Feature) -> bool:
    """Return whether a feature has only the types of Python's own values. JSON would lose a dtype or an image."""

    def is_typed(part: Feature | None) -> bool:
        is_container = isinstance(part, (dict, List)) or kinds.is_json(part)
        return not is_container and getattr(part, "pa_type", None) not in _PYTHON_TYPES

    return not kinds.has_part(feature, is_typed)


def _common_lists(first: Feature, second: Feature, item: Feature) -> Feature:
    if kinds.is_array(first) and kinds.is_array(second) and first.shape == second.shape:
        return replace(first, dtype=kinds.innermost(item).dtype)
    if isinstance(first, LargeList) or isinstance(second, LargeList):
        return LargeList(item)
    length = getattr(first, "length", -1)
    return List(item, length if length == getattr(second, "length", -1) else -1)


def _common_values(
    first: Value | ClassLabel, second: Value | ClassLabel, rules: Rules, previous: Feature | None
) -> Feature | None:
    has_labels = kinds.is_label(first) or kinds.is_label(second)
    if rules.is_strict and (has_labels or kinds.is_text(first) != kinds.is_text(second)):
        return None
    if pa.uint64() in (first(), second()) and pa.types.is_integer(first()) and pa.types.is_integer(second()):
        return _common_with_uint64(first, second)
    type = _common_type(first(), second(), getattr(previous, "pa_type", None))
    return None if type is None else generate_from_arrow_type(type)


def _common_with_uint64(*ints: Value | ClassLabel) -> Value:
    # Arrow's choice, int64, cannot hold what uint64 is used for.
    if any(each() == pa.uint64() and not isinstance(each, Tentative) for each in ints):
        return Value("uint64")
    if any(pa.types.is_signed_integer(each()) for each in ints):
        return Value("int64")
    return Tentative("uint64")


def _common_type(first: pa.DataType, second: pa.DataType, previous: pa.DataType | None) -> pa.DataType | None:
    for one, other in ((first, second), (second, first)):
        is_old_kind = other == previous or (other == pa.float32() and previous == pa.float16())
        if one == pa.int64() and pa.types.is_floating(other) and is_old_kind:
            return other  # beside floats, Python ints are floats of the old column's kind
        if pa.types.is_date(one) and pa.types.is_timestamp(other) and other.tz is None:
            return other
    if pa.types.is_decimal(first) or pa.types.is_decimal(second):  # Arrow would allow the ints a digit too few
        first = fit.as_decimal(first)
        second = fit.as_decimal(second)
    try:
        schemas = [pa.schema({"": first}), pa.schema({"": second})]
        promoted = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None
    if isinstance(promoted, pa.Decimal256Type) and not any(map(pa.types.is_decimal256, (first, second))):
        return pa.decimal128(38, promoted.scale)  # Polars declares 38 digits for any decimal, and reads no more
    return promoted


class Widener:
    """Collects the common features of the pieces that it is given, and casts a piece to those features."""

    def __init__(self, rules: Rules = Rules(), features: ByName | None = None) -> None:
        self.rules = rules
        self.features: dict[str, Feature] = dict(features or {})
        self._schema: pa.Schema | None = None
        self._inferred: dict[str, Feature] = {}
        self._examples: dict[str, deque[ArrowColumn]] = defaultdict(lambda: deque(maxlen=_MAX_EXAMPLES))

    @property
    def schema(self) -> pa.Schema:
        """Return the schema of the features, which is the same object until they change."""
        if self._schema is None:
            self._schema = pa.schema(get_nested_type(self.features))
        return self._schema

    def include(self, table: pa.Table, features: ByName) -> None:
        for name, array in zip(table.column_names, table.columns):
            self.include_column(name, Column(array, features[name]))

    def is_settled_on(self, features: ByName) -> bool:
        """Return whether these are the common features, so that more pieces with them change nothing."""
        return features == self.features and features == self._inferred

    def inferred_so_far(self, name: str) -> Feature:
        """Return the part of a column's feature that the values so far call for."""
        return self._inferred.get(name, NULL)

    def include_column(self, name: str, column: Column) -> None:
        known = self.inferred_so_far(name)
        current = self.features.get(name)
        if current is not None and (known is column.feature or known == column.feature):
            return
        found = inference.inferred_type(layout.chunks_of(column.array), column.feature, known)
        self._inferred[name] = self.common(name, known, found)
        if self._inferred[name] != known:
            self._examples[name].append(column.array)
        feature = inference.completed(inference.completed(self._inferred[name], current), column.feature)
        if feature != current:
            self.features[name] = feature
            self._schema = None

    def common(self, name: str, first: Feature, second: Feature) -> Feature:
        previous = self.rules.previous.get(name, NULL)
        if previous == NULL:
            return common(first, second, self.rules)
        rules = replace(self.rules, mixed_as_json=False, new_keys_as_json=False)  # as in stock, for old columns
        return common(first, second, rules, previous)

    def cast(self, table: pa.Table) -> pa.Table:
        if table.schema.equals(self.schema):
            return table
        columns = dict(zip(table.column_names, table.columns))
        absent = pa.nulls(len(table))
        arrays = [self.cast_column(name, columns.get(name, absent)) for name in self.features]
        return pa.Table.from_arrays(arrays, names=list(self.features))

    def cast_column(self, name: str, array: ArrowColumn) -> ArrowColumn:
        with encode.naming(name):
            try:
                return self._fit(name, array)
            except fit.DoesNotFit as error:
                raise NoExactType(name, self._reason(name, error)) from None

    def _fit(self, name: str, array: ArrowColumn) -> ArrowColumn:
        feature = self.features[name]
        if array.type == get_nested_type(feature):
            return array
        return fit.Fitter(fit.Rule.WIDENED, rounds_ints=name in self.rules.previous).fit(array, feature)

    def _reason(self, name: str, error: fit.DoesNotFit) -> str:
        if layout.is_json(error.target):
            return f"{fit.at(error.path)}its values differ in their keys or kinds, and JSON has no {error.value!r}"
        other = next(self._other_values(name, error), None)
        if other is None:
            return f"{fit.at(error.path)}{error.value!r} is not exact in {error.target}, the type of the other values"
        return f"{fit.at(error.path)}no type holds both {error.value!r} and {other!r} exactly"

    def _other_values(self, name: str, error: fit.DoesNotFit) -> Iterator[object]:
        """Yield the values that gave the column its type, to quote beside the one that does not fit it."""
        for array in reversed(self._examples[name]):
            for path, values in contents.leaves(array):
                if f"{path}.".startswith(f"{error.path}."):
                    present = values.drop_null()[:1000].to_pylist()
                    yield from (value for value in present if isinstance(value, float) and not value.is_integer())
                    yield from (value for value in present if value != error.value)


def common_to_columns(name: str, columns: Iterable[Column], rules: Rules) -> Feature:
    """Return the feature that holds each value of these columns exactly, or raise."""
    widener = Widener(rules)
    columns = list(columns)
    for column in columns:
        widener.include_column(name, column)
    for column in columns:
        for chunk in layout.chunks_of(column.array):
            widener.cast_column(name, chunk)
    return widener.features[name]


def concatenated(tables: Sequence[pa.Table]) -> pa.Table:
    if all(table.schema.equals(tables[0].schema) for table in tables):
        return pa.concat_tables(tables)
    widener = Widener()
    for table in tables:
        widener.include(table, datasets.Features.from_arrow_schema(table.schema))
    return pa.concat_tables(map(widener.cast, tables))


def chained(name: str, parts: Sequence[Column], previous: Feature | None) -> Column:
    """Return one column that has the chunks of all these parts."""
    widener = Widener(Rules(previous={} if previous is None else {name: previous}))
    for part in parts:
        widener.include_column(name, part)
    arrays = [widener.cast_column(name, part.array) for part in parts]
    chunks = [chunk for array in arrays for chunk in layout.chunks_of(array)]
    return Column(pa.chunked_array(chunks), widener.features[name])


def merged(name: str, parts: Sequence[Column], part_of_row: Sequence[int], previous: Feature | None) -> Column:
    """Return one column from several parts, with its rows back in order."""
    array, feature = chained(name, parts, previous)
    order = np.argsort(np.argsort(part_of_row, kind="stable"))
    try:
        return Column(arrow_bugs.take(layout.joined(array), pa.array(order)), feature)
    except pa.ArrowException as error:
        if not layout.is_overflow(error):
            raise
    return Column(pa.chunked_array([layout.joined(array.slice(row, 1)) for row in order]), feature)
