"""Rows of a stream between two steps: their travelling form.

Rows travel unformatted, so that no step sees a value that an earlier step's format has rounded or widened. A column
travels as Python values, which its feature turns back into the same type, or as a `StoredArray` for speed.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np
import pyarrow as pa

from datasets.features.features import (
    Features,
    Image,
    LargeList,
    List,
    Value,
    decode_nested_example,
    generate_from_arrow_type,
    get_nested_type,
    require_decoding,
)

from ....arrays import casts, contents, from_arrow, interop, layout, plan
from ....arrays.backends import Backend
from ....arrays.layout import ArrowColumn
from ....arrays.options import AS_STORED, Options
from ....features import encode, inferred_marks, kinds, number_types, to_arrow
from ....features.fit import Rule
from ....features.kinds import ByName, Feature
from ....features.widening import Column
from ....mode import flag
from .. import job


Row = dict[str, Any]
_EXACT = plan.Planner(Options(dtype=AS_STORED, nulls="raise"), Backend())


class StoredArray(np.ndarray[Any, Any]):
    """A list of numbers in its stored dtype, which the python format turns back into a list."""


class UnpromotedArray(np.ndarray[Any, Any]):
    """A narrow array that stock's tensor format has promoted by now. The python format gets it promoted too."""


def detached(value: Any) -> Any:
    """Return a copy of a row or a value, since a generator may go on to reuse its lists and arrays."""
    kind = type(value)
    if kind is dict:
        return {name: detached(each) for name, each in value.items()}
    if kind is list:
        holds_scalars = not value or isinstance(value[0], (int, float, str))
        return value.copy() if holds_scalars else list(map(detached, value))
    if kind is np.ndarray:
        return value.copy()
    return value.clone() if interop.is_instance(value, "torch", "Tensor") else value


def as_python(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _unstored(value) for name, value in row.items()}


def _unstored(value: Any) -> object:
    if type(value) is StoredArray:
        return value.tolist()
    if type(value) is UnpromotedArray:
        return np.array(value, casts.PROMOTED[value.dtype])
    return list(map(_unstored, value)) if _holds_stored(value) else value


def _holds_stored(value: object) -> bool:
    # Each `batch` puts one more list around them.
    if type(value) is not list:
        return False
    classes = set(map(type, value))
    if StoredArray in classes or UnpromotedArray in classes:
        return True
    return list in classes and any(map(_holds_stored, value))


def storage_feature(feature: Feature) -> Feature:
    """Return the part of a feature that still holds after a `map`: the type, but not the names of classes."""
    return feature if require_decoding(feature) else generate_from_arrow_type(get_nested_type(feature))


def exact_column(
    name: str, values: list[Any], feature: Feature | None, inexact: casts.DType, encodes_objects: bool = True
) -> Column:
    """Convert values under their last known feature. Python floats that float16 would round become `inexact`."""

    def convert(feature: Feature | None) -> Column:
        return to_arrow.column(name, values, feature, Rule.PREVIOUS, encodes_objects=encodes_objects)

    if not number_types.has_float16(feature):
        return convert(feature)
    exact = convert(number_types.without_float16(feature, number_types.FLOAT64))
    if not layout.has_part(exact.array.type, pa.types.is_float64):
        return exact
    rounded = convert(feature)
    is_in_range = rounded.array.type != exact.array.type
    if is_in_range and all(map(_are_equal, _floats_of(exact.array), _floats_of(rounded.array))):
        return rounded
    return convert(number_types.without_float16(feature, inexact))


def _floats_of(array: ArrowColumn) -> list[casts.Array]:
    leaves = contents.leaves(layout.joined(array))
    return [layout.filled(leaf)[0] for _, leaf in leaves if pa.types.is_floating(leaf.type)]


def _are_equal(first: casts.Array, second: casts.Array) -> bool:
    return np.array_equal(first, second, equal_nan=True)


class Source:
    """Brings the rows that enter a formatted step into the form described above.

    The features of the `inferred` columns come from the first rows of joined streams. Numbers that are too wide for
    those travel on as they are, since only the end of a stream narrows.
    """

    def __init__(self, features: ByName | None, token_per_repo_id: object, inferred: Collection[str] = ()) -> None:
        self.features = features or {}
        wide = {name: number_types.as_in_python(self.features[name]) for name in inferred}
        self._wide = {name: feature for name, feature in wide.items() if feature != self.features[name]}
        self.token_per_repo_id = token_per_repo_id
        self.decoded = {name for name, feature in self.features.items() if require_decoding(feature)}
        self._plans: dict[str, tuple[pa.DataType, plan.Node]] = {}
        self._encode: Callable[[Feature, Any], object] = encode.FOR_TENSOR_STREAM.column_value
        mode = flag.mode()
        if mode.is_declared and not mode.writes_exactly:
            self._encode = encode.by_stock

    def from_table(self, table: pa.Table) -> Iterator[dict[str, Any]]:
        names = table.column_names
        for cells in zip(*(self._cells(name, array) for name, array in zip(names, table.columns))):
            yield {name: self._decode(name, cell) for name, cell in zip(names, cells)}

    def from_example(self, example: Mapping[str, Any], is_decoded: bool) -> dict[str, Any]:
        """Format a generator's example, or with `is_decoded` one that a `map` with `features=` returned."""
        row = dict(example) if is_decoded else dict.fromkeys(self.features)
        for name in row.keys() & self.features.keys():
            feature = self.features[name]
            value = example.get(name)
            if name in self.decoded and (is_decoded or _is_decoded_image(feature, value)):
                row[name] = value
            elif name in self._wide:
                row[name] = self._inferred_cell(name, value)
            else:
                row[name] = self._cell(name, value, feature, Rule.DECLARED)
        return row

    def _inferred_cell(self, name: str, value: object) -> object:
        try:
            return self._cell(name, value, self.features[name], Rule.WIDENED)
        except (ValueError, OverflowError):
            self._cell(name, value, self._wide[name], Rule.DECLARED)  # which raises for any other fault
            return value

    def _cell(self, name: str, value: Any, feature: Feature, rule: Rule) -> object:
        with encode.naming(name):
            value = self._encode(feature, value)
        if name in self.decoded:
            return self._decode(name, value)
        if value is None or scalar_dtype(feature, value) is not None or _is_all_text(feature, value):
            return value
        if isinstance(value, np.ndarray) and _is_stored(feature, value):
            return value.view(StoredArray)
        return self._cells(name, to_arrow.column(name, [value], feature, rule).array)[0]

    def _decode(self, name: str, value: object) -> object:
        if name not in self.decoded or value is None:
            return value
        return decode_nested_example(self.features[name], value, token_per_repo_id=self.token_per_repo_id)

    def _cells(self, name: str, array: ArrowColumn) -> list[Any]:
        known = self._plans.get(name)
        if known is None or not known[0].equals(array.type):
            known = self._plans[name] = array.type, _EXACT.plan(name, array.type)
        node = known[1]
        if isinstance(node, plan.Lists) and isinstance(node.item, plan.Leaf) and node.item.kind == "number":
            try:
                rows = list(from_arrow.read(node, array))
            except ValueError:  # a null
                pass
            else:
                if not any(row.dtype == object for row in rows):
                    return [row.view(StoredArray) for row in rows]
        if isinstance(node, plan.Leaf) and node.kind != "temporal":
            return list(array.to_pylist())
        return list(_exact_in_python(array).to_pylist())


def holds_to_features(apply_feature_types: Callable[..., Row]) -> Callable[..., Row]:
    """Hold a generator's rows to their features, in the python format."""

    @wraps(apply_feature_types)
    def wrapper(example: Row, features: Features, /, **kwargs: object) -> Row:
        if flag.mode().writes_exactly:
            decoded: Row = features.decode_example(_encoded_for_python(features, example), **kwargs)
            return decoded
        if flag.mode().warns:
            with job.dry_run():
                _encoded_for_python(features, example)
        return apply_feature_types(example, features, **kwargs)

    return wrapper


def _encoded_for_python(features: ByName, example: Row) -> Row:
    try:
        return encode.FOR_PYTHON_STREAM.example(features, example)
    except ValueError:
        # A Python float holds what the float16 that was inferred for joined streams does not.
        inferred = {name: feature for name, feature in features.items() if inferred_marks.is_marked(feature)}
        wide = {name: number_types.without_float16(each, number_types.FLOAT64) for name, each in inferred.items()}
    return encode.FOR_PYTHON_STREAM.example({**features, **wide}, example)


def _is_decoded_image(feature: Feature | None, value: Any) -> bool:
    # Encoding it again, only to decode it, would compress a JPEG a second time.
    if isinstance(value, list) and (item := kinds.item_of(feature)) is not None:
        return all(_is_decoded_image(item, each) for each in value)
    return isinstance(feature, Image) and interop.is_image(value) and feature.mode in (None, value.mode)


def _exact_in_python(array: ArrowColumn) -> ArrowColumn:
    """Return the same data in types whose Python values lose nothing. `datetime.time` has no nanoseconds."""

    def exact(values: pa.Array) -> pa.Array:
        return values.view(pa.duration("ns")) if values.type == pa.time64("ns") else values

    return layout.chunked([layout.rebuilt(chunk, exact) for chunk in layout.chunks_of(array)])


@dataclass(frozen=True)
class ExactTables:
    """A function that generates a step's tables in types whose Python values lose nothing."""

    generate_tables: Callable[..., Any]

    def __call__(self, /, **kwargs: object) -> Iterator[tuple[Any, pa.Table]]:
        for key, table in self.generate_tables(**kwargs):
            yield key, pa.table(list(map(_exact_in_python, table.columns)), names=table.column_names)


def scalar_dtype(feature: Feature | None, value: Any) -> np.dtype[Any] | None:
    """Return the feature's dtype, if `value` is a Python number that surely fits it."""
    dtype = layout.number_dtype(feature.pa_type) if isinstance(feature, Value) else None
    return dtype if dtype is not None and casts.holds(dtype, value) else None


def is_text(feature: Feature | None, value: object) -> bool:
    return type(value) is str and (feature is None or (isinstance(feature, Value) and layout.is_text(feature.pa_type)))


def _is_all_text(feature: Feature | None, encoded: object) -> bool:
    """Return whether the value holds only text, as a chat does, which Arrow would hand back as it is."""
    if type(encoded) is dict and isinstance(feature, dict):
        return all(_is_all_text(feature[name], each) for name, each in encoded.items())
    if type(encoded) is list and encoded and isinstance(feature, List) and feature.length < 0:
        return all(_is_all_text(feature.feature, each) for each in encoded)
    return is_text(feature, encoded)


def _is_stored(feature: Feature | None, value: casts.Array) -> bool:
    """Return whether `value` is an array with exactly the dtype and the shape that `feature` declares."""
    if type(value) not in (np.ndarray, StoredArray, UnpromotedArray) or value.size == 0:
        return False
    if (shape := getattr(feature, "shape", None)) is None:
        shape = []
        while isinstance(feature, (List, LargeList)):
            shape.append(None if getattr(feature, "length", -1) < 0 else feature.length)
            feature = feature.feature
    fits = len(shape) == value.ndim and all(size in (None, actual) for size, actual in zip(shape, value.shape))
    return (
        fits
        and value.dtype.kind in "biuf"
        and value.dtype.isnative
        and getattr(feature, "dtype", 0) == value.dtype.name
    )
