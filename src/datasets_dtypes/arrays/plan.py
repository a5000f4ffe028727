"""Make a plan from a column's type and the format options. It says which dtype each value is read as."""

import datetime
import numbers
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from . import arrow_bugs, layout
from .backends import Backend
from .casts import PROMOTED, DType, Limits, ValueDoesNotFit, cast
from .options import AS_STORED, Options


Kind = Literal["number", "temporal", "text", "bytes", "null", "object", "decoded"]
# `datasets` narrows these by name to save disk. Nobody declared the narrow type, and training breaks on it.
TOKEN_COLUMNS: dict[str, pa.DataType] = {
    "input_ids": pa.int32(),
    **dict.fromkeys(["attention_mask", "token_type_ids", "special_tokens_mask"], pa.int8()),
}
_OBJECT = np.dtype(object)
_DECODED: tuple[Kind, DType, DType] = ("decoded", _OBJECT, _OBJECT)


@dataclass(frozen=True)
class Leaf:
    """How to read the innermost values of a column or field."""

    path: str
    type: pa.DataType
    kind: Kind
    stored: DType  # the dtype of the Arrow buffer
    dtype: DType  # the dtype of the NumPy result
    asked: str | None = None  # the dtype that an option names
    limits: Limits | None = None  # the range of the `asked` dtype, if NumPy lacks that dtype
    narrowed: bool = False  # whether JAX without x64 cuts the dtype down to 32 bits
    truncate: bool = False
    is_promoted: bool = False  # whether `dtype` is wider than the narrow dtype that the feature declares
    is_legacy: bool = False  # whether to cast as stock does, with no check
    fill: Any = None
    nulls: str = "nan"
    nan_dtype: DType = np.dtype("float64")  # the dtype of a batch of ints that has a null
    writable: bool = True
    touched: bool = False  # whether an option applies to it, which then holds in legacy mode too
    null_is_none: bool = False  # whether a null is None and not NaN, as it is in a field of a struct
    feature: Any = None  # the feature that decodes the values, such as an Image


@dataclass(frozen=True)
class Struct:
    path: str
    fields: Mapping[str, "Node"]
    nulls: str


@dataclass(frozen=True)
class Lists:
    """How to read a list, or lists of lists down to the first item that is no list."""

    path: str
    dims: tuple[int | None, ...]  # None where the feature leaves the length open
    expands: tuple[bool, ...]  # for each level, whether a null list is read as a full list of nulls
    item: Leaf | Struct
    nulls: str
    expands_as_column: tuple[bool, ...]  # the same, for `ds["c"]["field"]`


Node = Leaf | Struct | Lists


def leaves_of(node: Node) -> Iterator[Leaf]:
    if isinstance(node, Leaf):
        yield node
    else:
        for child in node.fields.values() if isinstance(node, Struct) else [node.item]:
            yield from leaves_of(child)


def fields_of(node: Node) -> Mapping[str, Node]:
    """Return the fields of a struct, or of the structs in a list. Any other node has none."""
    item = innermost(node)
    return item.fields if isinstance(item, Struct) else {}


def innermost(node: Node) -> Leaf | Struct:
    return node.item if isinstance(node, Lists) else node


def is_decoded(feature: object) -> bool:
    return hasattr(feature, "decode_example") and bool(getattr(feature, "decode", True))


@dataclass(frozen=True)
class _Position:
    """A position within a column, with the dtype and fill value that the options give it or an enclosing struct."""

    path: str
    is_field: bool = False
    dtype: str | None = None
    fill: object = None
    is_in_list: bool = False


def _names_floats(place: _Position) -> bool:
    """Return whether `dtype=` names a float type for this very column, struct or field."""
    return "float" in (place.dtype or "")


def as_column(node: Node) -> Node:
    return replace(node, expands=node.expands_as_column) if isinstance(node, Lists) else node


@dataclass(frozen=True)
class Promotion:
    """Gives a wide dtype to the narrow numbers whose dtype no option sets."""

    uint64_maximum: int | None = None  # with this, uint64 gets a signed dtype that holds it
    kept_columns: Container[str] = ()


@dataclass(eq=False)
class Planner:
    """With `legacy`, numbers that no option touches get stock's dtypes. `for_rows` spares NumPy's scalar rows."""

    options: Options
    backend: Backend
    features: Mapping[str, Any] = field(default_factory=dict)
    legacy: bool = False
    for_rows: bool = False
    promotion: Promotion | None = None

    def plan(self, name: str, type: pa.DataType, feature: object = None, is_field: bool = False) -> Node:
        """Return the plan for a column. `feature` matters only where it decodes."""
        place = _Position(name, is_field, self.options.dtype_by_path.get(name), self.options.fill_by_path.get(name))
        return self._node(type, feature, place)

    def plan_image(self, path: str, inherited: str | None = None) -> Leaf:
        """Return the plan for a decoded image, to which only the option `dtype=` applies."""
        asked = inherited or self.options.dtype_by_path.get(path) or self.options.dtype
        return Leaf(path, pa.null(), "decoded", _OBJECT, _OBJECT, asked=None if asked == AS_STORED else asked)

    def _node(self, type: pa.DataType, feature: object, place: _Position) -> Node:
        dims: list[int | None] = []
        fixed_shape: list[bool] = []  # for each level, whether it belongs to an ArrayXD with no open dimension
        outer_levels = 0  # the number of list levels around that ArrayXD
        while not is_decoded(feature):
            if isinstance(type, pa.ExtensionType) and hasattr(type, "ndims"):  # Array2D to Array5D
                shape, type = layout.shape_and_values(type)
                outer_levels = len(dims)
                dims += shape
                fixed_shape += [shape[0] is not None] * len(shape)
                feature = None
            elif isinstance(type, pa.BaseExtensionType):
                type = type.storage_type
            elif isinstance(type, pa.DictionaryType):
                type = type.value_type
            elif layout.is_list(type):
                dims.append(layout.list_size(type))
                fixed_shape.append(False)
                type = type.value_type
                feature = getattr(feature, "feature", None)
            else:
                break
        item = self._item(type, feature, replace(place, is_in_list=bool(dims)))
        if not dims:
            return item
        keeps_dtype = isinstance(item, Leaf) and (item.fill is not None or item.nulls == "mask")
        expands = tuple(fixed or (keeps_dtype and size is not None) for fixed, size in zip(fixed_shape, dims))
        if keeps_dtype or _names_floats(place) or not any(fixed_shape):
            return Lists(place.path, tuple(dims), expands, item, self.options.nulls, expands)
        # A null ArrayXD becomes a full array of nulls only where it is a whole row. In a list or struct it is None.
        with_none = (*expands[:outer_levels], False, *expands[outer_levels + 1 :])
        as_column = with_none if outer_levels else expands
        expands = with_none if place.is_field else as_column
        return Lists(place.path, tuple(dims), expands, item, self.options.nulls, as_column)

    def _item(self, type: pa.DataType, feature: object, place: _Position) -> Leaf | Struct:
        if isinstance(type, pa.StructType) and not is_decoded(feature):
            features = feature if isinstance(feature, dict) else {}
            fields = {
                each.name: self._node(each.type, features.get(each.name), self._field(place, each.name))
                for each in type
            }
            return Struct(place.path, fields, self.options.nulls)
        kind, stored, dtype = _DECODED if is_decoded(feature) else _kind_and_dtypes(type)
        nulls = "raise" if self.options.nulls == "raise" else "nan"
        leaf = Leaf(place.path, type, kind, stored, dtype, nulls=nulls, writable=self.options.writable)
        if kind == "decoded":
            asked = self.plan_image(place.path, place.dtype).asked
            return replace(leaf, feature=feature, asked=asked, touched=place.dtype is not None)
        # With `dtype={"day": "int64"}`, a date or a duration is read as a count of its unit.
        is_read_as_count = kind == "temporal" and self.options.dtype_by_path.get(place.path, AS_STORED) != AS_STORED
        leaf = self._number(leaf, place) if kind == "number" or is_read_as_count else leaf
        fill = self._fill(leaf, place)
        touched = leaf.touched or fill is not None or place.path in self.options.dtype_by_path
        has_no_policy = fill is None and leaf.nulls == "nan" and not _names_floats(place)
        null_is_none = has_no_policy and place.is_field and not place.is_in_list
        return replace(leaf, fill=fill, touched=touched, null_is_none=null_is_none)

    def _field(self, struct: _Position, name: str) -> _Position:
        path = f"{struct.path}.{name}"
        if path in self.features:  # a column's exact name wins over a dotted path
            return replace(struct, path=path, is_field=True)
        dtype = self.options.dtype_by_path.get(path, struct.dtype)
        fill = self.options.fill_by_path.get(path, struct.fill)
        return _Position(path, is_field=True, dtype=dtype, fill=fill)

    def _number(self, leaf: Leaf, place: _Position) -> Leaf:
        options = self.options
        stored = leaf.stored
        by_kind = {"i": options.int_dtype, "u": options.int_dtype, "f": options.float_dtype}.get(stored.kind)
        specific = place.dtype or by_kind
        asked = specific or options.dtype
        keeps_dtype = options.nulls == "mask" or not options.writable or self._fill_value(leaf, place) is not None
        touched = specific is not None or keeps_dtype
        is_token = not place.is_field and leaf.type == TOKEN_COLUMNS.get(place.path, pa.null())

        promoted = self._promoted(leaf) if asked is None else None
        is_promoted = promoted is not None
        leaf = replace(leaf, is_promoted=is_promoted and not is_token)  # the writer narrows tokens by their name

        is_kept = self.for_rows and not (place.is_in_list or place.is_field)
        if self.legacy and asked is None and not (touched or is_kept) and stored.kind != "b":
            is_python = place.is_field and not place.is_in_list and self.backend.name in ("numpy", "jax")
            floats = self.backend.available(np.dtype("float64" if is_python else "float32"))
            dtype = floats if stored.kind == "f" else self.backend.available(np.dtype("int64"))
            return replace(leaf, dtype=dtype, nulls=options.nulls, nan_dtype=floats, is_legacy=True)
        if asked == AS_STORED:
            asked = None
            dtype = stored
        elif asked is not None:
            dtype = self.backend.carrier(asked, stored)
        elif promoted is not None:
            dtype = promoted
        elif is_token and not touched:
            dtype = np.dtype("int64")
        else:
            dtype = self.backend.default_dtype(stored)
        available = self.backend.available(dtype)
        return replace(
            leaf,
            kind="number",
            dtype=available,
            asked=asked,
            limits=self.backend.limits(asked) if asked else None,
            narrowed=available != dtype,
            truncate=specific is None and stored.kind == "f" and dtype.kind in "iu",
            nulls=options.nulls,
            nan_dtype=self.backend.available(np.dtype("float64")),
            touched=touched,
        )

    def _promoted(self, leaf: Leaf) -> DType | None:
        """Return the dtype that these numbers are promoted to, or None if they stay as they are."""
        if self.promotion is None or leaf.path in self.promotion.kept_columns:
            return None
        if leaf.stored in PROMOTED:
            return self.backend.promoted(leaf.stored)
        if leaf.stored != np.uint64 or self.promotion.uint64_maximum is None:
            return None
        signed = self.backend.available(np.dtype("int64"))
        return signed if self.promotion.uint64_maximum <= np.iinfo(signed).max else None

    def _fill_value(self, leaf: Leaf, place: _Position) -> object:
        # A value given for a whole dataset or struct fills only the leaves of its own kind.
        fill = self.options.fill if place.fill is None else place.fill
        named = place.fill is not None and place.fill is self.options.fill_by_path.get(place.path)
        return fill if named or _is_same_kind(fill, leaf) else None

    def _fill(self, leaf: Leaf, place: _Position) -> object:
        fill = self._fill_value(leaf, place)
        if fill is None:
            return None
        with suppress(ValueDoesNotFit, pa.ArrowException):
            if leaf.kind == "number" and np.asarray(fill).dtype.kind in "biuf" and np.asarray(fill).ndim == 0:
                if leaf.limits:
                    leaf.limits.check(np.asarray([fill]))
                return cast(np.asarray([fill]), leaf.dtype)[0]
            if leaf.kind in ("temporal", "object") or (leaf.kind != "number" and _is_same_kind(fill, leaf)):
                array = pa.array(np.array([fill]) if isinstance(fill, np.generic) else [fill])
                return arrow_bugs.with_kernels(array.cast(leaf.type))[0]
        return UnusableFill(
            f"fill_null={fill!r} does not fit column {leaf.path!r}, which is read as "
            f"{leaf.dtype if leaf.kind == 'number' else leaf.type}. "
            f"Give each column a value that it can hold, with fill_null={{{leaf.path!r}: ...}}."
        )


@dataclass(frozen=True)
class UnusableFill:
    """A fill value that its column cannot hold. It raises in `with_format`, or else at the first null."""

    message: str


def _is_same_kind(fill: object, leaf: Leaf) -> bool:
    if isinstance(fill, (datetime.timedelta, np.timedelta64)):
        return bool(pa.types.is_duration(leaf.type))
    if isinstance(fill, (datetime.date, np.datetime64)):
        return leaf.dtype.kind == "M"
    kinds: dict[str, Any] = {"number": (numbers.Real, np.bool_), "text": str, "bytes": bytes}
    return isinstance(fill, kinds.get(leaf.kind, ()))


def _kind_and_dtypes(type: pa.DataType) -> tuple[Kind, DType, DType]:
    """Return a leaf type's kind, the dtype of its buffer, and the dtype that it is read as."""
    if (dtype := layout.number_dtype(type)) is not None:
        return "number", dtype, dtype
    if pa.types.is_date32(type):
        return "temporal", np.dtype("int32"), np.dtype("datetime64[D]")
    if pa.types.is_date64(type) or pa.types.is_timestamp(type):
        return "temporal", np.dtype("int64"), np.dtype(f"datetime64[{getattr(type, 'unit', 'ms')}]")
    if pa.types.is_duration(type) or type == pa.time64("ns"):
        return "temporal", np.dtype("int64"), np.dtype(f"timedelta64[{type.unit}]")
    if layout.is_text(type):
        return "text", _OBJECT, _OBJECT
    if layout.is_bytes(type):
        return "bytes", _OBJECT, _OBJECT
    return "null" if pa.types.is_null(type) else "object", _OBJECT, _OBJECT
