"""Rows of a stream between two steps, and their formatting.

Rows travel unformatted, so that no step sees a value that an earlier step's format has rounded or widened. A column
travels as Python values, which its feature turns back into the same type, or as a `StoredArray` for speed.
"""

import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from datasets.features.features import (
    Image,
    LargeList,
    List,
    Value,
    decode_nested_example,
    generate_from_arrow_type,
    get_nested_type,
    require_decoding,
)

from ....arrays import casts, from_arrow, interop, layout, plan
from ....arrays.backends import Backend
from ....arrays.layout import ArrowColumn
from ....arrays.options import AS_STORED, Options
from ....features import encode, kinds, to_arrow
from ....features.fit import Rule
from ....features.kinds import ByName, Feature
from ....features.reader import Reader
from ....mode import flag
from ... import internals
from ...reading import formatter


_EXACT = plan.Planner(Options(dtype=AS_STORED, nulls="raise"), Backend())


class StoredArray(np.ndarray[Any, Any]):
    """A list of numbers in its stored dtype, which the python format turns back into a list."""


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
    return StoredArray in classes or (list in classes and any(map(_holds_stored, value)))


def storage_feature(feature: Feature) -> Feature:
    """Return the part of a feature that still holds after a `map`: the type, but not the names of classes."""
    return feature if require_decoding(feature) else generate_from_arrow_type(get_nested_type(feature))


class Source:
    """Brings the rows that enter a formatted step into the form described above."""

    def __init__(self, features: ByName | None, token_per_repo_id: object) -> None:
        self.features = features or {}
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
                continue
            with encode.naming(name):
                value = self._encode(feature, value)
            if name in self.decoded:
                row[name] = self._decode(name, value)
            elif value is None or _scalar_dtype(feature, value) is not None or _is_all_text(feature, value):
                row[name] = value
            elif isinstance(value, np.ndarray) and _is_stored(feature, value):
                row[name] = value.view(StoredArray)
            else:
                row[name] = self._cells(name, to_arrow.column(name, [value], feature).array)[0]
        return row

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


def _scalar_dtype(feature: Feature | None, value: Any) -> np.dtype[Any] | None:
    """Return the feature's dtype, if `value` is a Python number that surely fits it."""
    dtype = layout.number_dtype(feature.pa_type) if isinstance(feature, Value) else None
    return dtype if dtype is not None and casts.holds(dtype, value) else None


def _is_text(feature: Feature | None, value: object) -> bool:
    return type(value) is str and (feature is None or (isinstance(feature, Value) and layout.is_text(feature.pa_type)))


def _is_all_text(feature: Feature | None, encoded: object) -> bool:
    """Return whether the value holds only text, as a chat does, which Arrow would hand back as it is."""
    if type(encoded) is dict and isinstance(feature, dict):
        return all(_is_all_text(feature[name], each) for name, each in encoded.items())
    if type(encoded) is list and encoded and isinstance(feature, List) and feature.length < 0:
        return all(_is_all_text(feature.feature, each) for each in encoded)
    return _is_text(feature, encoded)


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
    return (
        fits
        and value.dtype.kind in "biuf"
        and value.dtype.isnative
        and getattr(feature, "dtype", 0) == value.dtype.name
    )


class RowFormatter:
    """Formats travelling rows. `features` are the last ones known, which typed arrays overrule as in `map`."""

    def __init__(self, stock_formatter: internals.Formatter, features: Mapping[str, Any]) -> None:
        self.formatter = stock_formatter
        self.features = {name: storage_feature(feature) for name, feature in features.items()}
        self.decoded = {name for name, feature in features.items() if require_decoding(feature)}

    def format_row(self, row: Mapping[str, Any]) -> dict[str, object]:
        return {name: self.format(name, value, batched=False) for name, value in row.items()}

    def format(self, name: str, value: Any, batched: bool) -> object:
        conversion = formatter.conversion_for(self.formatter)
        if conversion.is_declared:
            is_scalar = not batched and not getattr(value, "ndim", 0)
            return self.declared(conversion.row_reader if is_scalar else conversion.reader, name, value, batched)
        try:
            type = self._column(name, value if batched else [value]).type
        except (TypeError, ValueError, OverflowError, pa.ArrowException):
            type = pa.null()
        if conversion.is_touched(name, type):
            return self.declared(conversion.reader, name, value, batched)
        if conversion.reader.options.nulls == "raise":
            self.declared(conversion.reader, name, value, batched)
        result = conversion.stock_value({name: value})[name]
        self.announce(name, value, result, batched)
        return result

    def announce(self, name: str, value: object, legacy: object, batched: bool = False) -> None:
        conversion = formatter.conversion_for(self.formatter)
        conversion.announce(name, legacy, lambda: self.declared(conversion.declared_reader, name, value, batched))

    def declared(self, reader: Reader, name: str, value: Any, batched: bool) -> object:
        feature = self.features.get(name)
        if name in self.decoded:
            cells = [self._decoded(reader, name, feature, cell) for cell in (value if batched else [value])]
            return reader.backend.stack(cells) if batched else cells[0]
        if batched:
            if reader.backend.name != "numpy" and all(map(reader.backend.is_tensor, value)):
                return reader.format_value(name, value)
        elif (formatted := _without_arrow(reader, name, feature, value)) is not None:
            return formatted
        elif value is None and feature is None:
            value = reader.options.fill_by_path.get(name, reader.options.fill)
        try:
            array = self._column(name, value if batched else [value])
        except (TypeError, ValueError, OverflowError, pa.ArrowException):
            return reader.format_value(name, value)  # a stream may carry what Arrow cannot
        node = reader.plan(name, array.type)
        return reader.batch(node, array) if batched else reader.row(node, array)

    def _column(self, name: str, values: list[Any]) -> ArrowColumn:
        feature = None if name in self.decoded else self.features.get(name)
        return to_arrow.column(name, values, feature, Rule.PREVIOUS, encodes_objects=False).array

    def _decoded(self, reader: Reader, path: str, feature: Feature | None, value: object) -> object:
        """Return a value with images or the like within it. What lies beside them follows its feature."""
        if not require_decoding(feature):
            array = to_arrow.column(path, [value], feature, Rule.PREVIOUS).array
            return reader.row(reader.plan(path, array.type), array)
        if isinstance(feature, dict) and isinstance(value, Mapping):
            return {key: self._decoded(reader, f"{path}.{key}", feature.get(key), each) for key, each in value.items()}
        if (item := kinds.item_of(feature)) is not None and isinstance(value, list):
            return reader.backend.stack([self._decoded(reader, path, item, each) for each in value])
        return reader.format_value(path, value)


def _without_arrow(reader: Reader, name: str, feature: Feature | None, value: Any) -> object:
    """Return a plain value of one row in the format, or None if only Arrow can tell its type."""
    if (dtype := _scalar_dtype(feature, value)) is not None:
        return reader.numbers(reader.number_leaf(name, dtype), np.array(value, dtype))
    if feature is None and type(value) in (bool, int, float) and abs(value) < 2**63:
        return reader.format_value(name, value)
    if _is_text(feature, value):
        is_packed = reader.backend.name == "numpy" and not value.endswith("\0")
        return np.str_(value) if is_packed else reader.backend.strings(value)
    if _is_typed_numbers(value):
        return reader.format_value(name, value)
    ints = _as_ints(feature, value)
    return None if ints is None else reader.format_value(name, ints)


def _as_ints(feature: Feature | None, value: object) -> casts.Array | None:
    """Return a list of Python ints, such as tokens, in its feature's dtype, if it is one and fits."""
    if type(value) is not list or not value or type(value[0]) is not int:
        return None
    if feature is None:
        dtype: casts.DType | None = np.dtype(np.int64)
    elif isinstance(feature, List) and isinstance(feature.feature, Value) and feature.length in (-1, len(value)):
        dtype = layout.number_dtype(feature.feature.pa_type)
    else:
        return None
    if dtype is None or dtype.kind not in "iu":
        return None
    ints = np.empty(len(value), dtype)
    try:
        struct.pack_into(f"{len(value)}{dtype.char}", ints.data, 0, *value)  # which refuses all other values
    except (struct.error, TypeError):
        return None
    return ints


def _is_typed_numbers(value: object) -> bool:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "biufc" and value is not np.ma.masked
    return interop.is_array(value) and type(value).__module__.startswith(("torch", "jax"))
