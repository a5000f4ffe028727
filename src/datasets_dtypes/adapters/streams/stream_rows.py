"""A stream's rows between two steps, which are unformatted so that no format rounds a value on the way.

A cell is a Python value, which its feature turns back into the same type. For speed, a list of numbers is a
`StoredArray`.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np
import pyarrow as pa

from datasets.features.features import Features, Image, LargeList, List, Value, decode_nested_example, require_decoding

from ...arrays import casts, from_arrow, interop, layout, plan
from ...arrays.backends import Backend
from ...arrays.layout import ArrowColumn
from ...arrays.options import AS_STORED, Options
from ...features import encode, inferred_marks, kinds, to_arrow
from ...features.kinds import ByName, Feature
from ...mode import flag
from ..writing import job


Row = dict[str, Any]
_EXACT = plan.Planner(Options(dtype=AS_STORED, nulls="raise"), Backend())
_PYTHON_DTYPES: dict[type, casts.DType] = {int: np.dtype("int64"), float: np.dtype("float64")}


class StoredArray(np.ndarray[Any, Any]):
    """A list of numbers in its stored dtype, which the python format turns back into a list."""


def detached(value: Any, promotes: bool = False) -> Any:
    """Return a copy of a row or a value, since a generator may go on to reuse its lists and arrays.

    With `promotes`, NumPy's narrow numbers become wide.
    """
    kind = type(value)
    if kind is dict:
        return {name: detached(each, promotes) for name, each in value.items()}
    if kind is list:
        holds_scalars = not value or isinstance(value[0], (int, float, str))
        return value.copy() if holds_scalars else [detached(each, promotes) for each in value]
    if promotes and isinstance(value, (np.ndarray, np.number)):
        value = value.view(np.ndarray) if kind is StoredArray else value
        return value.astype(casts.PROMOTED.get(value.dtype, value.dtype))
    if kind is np.ndarray:
        return value.copy()
    return value.clone() if interop.is_instance(value, "torch", "Tensor") else value


def as_python(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _unstored(value) for name, value in row.items()}


def _unstored(value: Any) -> object:
    if type(value) is StoredArray:
        return value.tolist()
    return list(map(_unstored, value)) if _holds_stored(value) else value


def _holds_stored(value: object) -> bool:
    # Each `batch` puts one more list around them.
    if type(value) is not list:
        return False
    classes = set(map(type, value))
    if StoredArray in classes:
        return True
    return list in classes and any(map(_holds_stored, value))


class Source:
    """Makes unformatted rows of the tables or the examples that enter a formatting step."""

    def __init__(self, features: ByName | None, token_per_repo_id: object) -> None:
        self.features = features or {}
        self.token_per_repo_id = token_per_repo_id
        self.decoded = {name for name, feature in self.features.items() if require_decoding(feature)}
        self._plans: dict[str, tuple[pa.DataType, plan.Node]] = {}
        self._encode: Callable[[Feature, Any], object] = encode.FOR_TENSOR_STREAM.column_value
        if flag.is_declared() and not flag.writes_exactly():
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
            else:
                row[name] = self._cell(name, value, feature)
        return row

    def _cell(self, name: str, value: Any, feature: Feature) -> object:
        numbers = as_numbers(feature, value)
        if numbers is not None and not inferred_marks.is_marked(feature):
            return numbers.view(StoredArray)
        with encode.naming(name):
            value = self._encode(feature, value)
        if name in self.decoded:
            return self._decode(name, value)
        if value is None or scalar_dtype(feature, value) is not None or _is_all_text(feature, value):
            return value
        if isinstance(value, np.ndarray) and _is_stored(feature, value):
            return value.view(StoredArray)
        return self._cells(name, to_arrow.column(name, [value], feature).array)[0]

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
            with suppress(ValueError):  # a null
                rows = list(from_arrow.read(node, array))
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
            encoded = encode.FOR_PYTHON_STREAM.example(features, example)
            decoded: Row = features.decode_example(encoded, **kwargs)
            return decoded
        with job.dry_run():
            encode.FOR_PYTHON_STREAM.example(features, example)
        return apply_feature_types(example, features, **kwargs)

    return wrapper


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


def as_numbers(feature: Feature | None, value: object) -> casts.Array | None:
    """Return a flat list of Python ints or floats in its feature's dtype, or None if it is no such list that fits."""
    if type(value) is not list or not value:
        return None
    if feature is None:
        dtype = _PYTHON_DTYPES.get(type(value[0]))
    elif isinstance(feature, List) and isinstance(feature.feature, Value) and feature.length in (-1, len(value)):
        dtype = layout.number_dtype(feature.feature.pa_type)
    else:
        return None
    if dtype is not None and dtype.kind in "iu" and type(value[0]) is int:
        ints = np.empty(len(value), dtype)
        return ints if casts.pack_ints(ints, value) else None
    if dtype is not None and dtype.kind == "f" and set(map(type, value)) == {float}:
        with suppress(casts.ValueDoesNotFit):
            return casts.cast(np.array(value), dtype)
    return None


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
    if type(value) not in (np.ndarray, StoredArray) or value.size == 0:
        return False
    if (shape := getattr(feature, "shape", None)) is None:
        shape = []
        while isinstance(feature, (List, LargeList)):
            shape.append(None if getattr(feature, "length", -1) < 0 else feature.length)
            feature = feature.feature
    fits = len(shape) == value.ndim and all(size in (None, actual) for size, actual in zip(shape, value.shape))
    is_native_number = value.dtype.kind in "biuf" and value.dtype.isnative
    return fits and is_native_number and getattr(feature, "dtype", None) == value.dtype.name
