"""The one formatter behind the numpy, torch, jax and tensorflow formats."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from datasets.features.features import get_nested_type, require_decoding

from ..arrays import from_arrow, interop, layout, leaf_values, plan
from ..arrays.backends import is_ragged
from ..arrays.casts import PROMOTED, Array, DType, is_plain_number
from ..arrays.plan import Leaf, Node, Struct
from ..mode import changes, notices


class _ColumnPlan(NamedTuple):
    type: pa.DataType
    feature: object
    node: Node
    promoted: dict[str, Leaf]


class Reader:
    """Converts columns for one format, one set of options and one mode. Each column is planned once."""

    def __init__(self, planner: plan.Planner, token_per_repo_id: object = None, quiet: bool = False) -> None:
        self.planner = planner
        self.backend = planner.backend
        self.options = planner.options
        self.features = planner.features
        self.token_per_repo_id = token_per_repo_id
        self.quiet = quiet
        self.promoted: dict[str, Leaf] = {}  # the promoted leaves that were read, by path. The caller clears it
        self._plans: dict[str, _ColumnPlan] = {}
        self._number_leaves: dict[tuple[str, np.dtype[Any], bool], Leaf] = {}
        self._is_numpy = self.backend.name == "numpy"
        self._gives_notices = self.options.dtype is None and not (planner.legacy or quiet)

    def plan(self, name: str, type: pa.DataType) -> Node:
        feature = self.features.get(name)
        known = self._plans.get(name)
        if known is None or known.feature is not feature or not (known.type is type or known.type.equals(type)):
            node = self.planner.plan(name, type, feature if require_decoding(feature) else None)
            for leaf in plan.leaves_of(node):
                self._warn_of_losses(leaf)
                self._notice(leaf)
            promoted = {leaf.path: leaf for leaf in plan.leaves_of(node) if leaf.is_promoted}
            known = self._plans[name] = _ColumnPlan(type, feature, node, promoted)
        self.promoted.update(known.promoted)
        return known.node

    def leaf(self, name: str, type: pa.DataType) -> Leaf:
        """Return the plan for the innermost values of a column that has no struct."""
        leaf = plan.innermost(self.plan(name, type))
        assert isinstance(leaf, Leaf)
        return leaf

    def column(self, name: str, array: pa.Array | pa.ChunkedArray, as_row: bool = False) -> Any:
        node = self.plan(name, array.type)
        return self.row(node, array) if as_row else self.batch(node, array)

    def batch(self, node: Node, array: pa.Array | pa.ChunkedArray) -> Any:
        values = from_arrow.read(node, array, pack_text=self._is_numpy)
        if self._gives_notices and array.null_count:
            self._notice_nulls(node, values)
        return self.export(node, values)

    def row(self, node: Node, array: pa.Array | pa.ChunkedArray) -> Any:
        return self.export(node, from_arrow.read(node, array, pack_text=self._is_numpy)[0])

    def export(self, node: Node, value: Any) -> Any:
        """Return a NumPy result, or any part of one, in the format's own types."""
        item = plan.innermost(node)
        if value is None or (self._is_numpy and not self.backend.kwargs and not _decodes(item)):
            return value
        convert = partial(self.export, item)
        holds_objects = isinstance(value, np.ndarray) and value.dtype == object
        if holds_objects and (isinstance(item, Struct) or item.kind == "decoded"):
            keeps_shape = self._is_numpy and value.size == 0
            return value if keeps_shape else self.backend.stack([convert(each) for each in value])
        if isinstance(item, Struct):
            return {name: self.export(field, value[name]) for name, field in item.fields.items()}
        if item.kind == "decoded":
            decoded = item.feature.decode_example(value, token_per_repo_id=self.token_per_repo_id)
            return self.format_value(item.path, decoded, item)
        if self._is_numpy:
            return self.backend.tensor(value)
        if item.kind == "number" and not holds_objects:
            # A Python int comes from an object array of ints and None.
            return self.backend.tensor(np.asarray(value, item.dtype) if isinstance(value, int) else value, item.asked)
        if item.kind in ("text", "bytes"):
            if not holds_objects or all(isinstance(each, (str, bytes)) for each in value.flat):
                return self.backend.strings(value)
        elif item.kind in ("temporal", "object") and not (holds_objects and is_ragged(value)):
            return value  # the frameworks lack these types
        return self.backend.ragged(value, convert)

    def format_value(self, path: str, value: Any, decoded: Leaf | None = None, is_field: bool = False) -> Any:
        """Format a value that is not in Arrow, such as a decoded image or a value from a generator.

        Typed arrays keep their dtype, Python numbers get Arrow's, and other objects pass through.
        """
        if value is None:
            return None
        if isinstance(value, np.ndarray) or (not self._is_numpy and self.backend.is_tensor(value)):
            return self._format_array(path, value, decoded, is_field)
        if isinstance(value, (str, bytes)):
            return self.backend.strings(value)
        if isinstance(value, Mapping):
            return {key: self.format_value(f"{path}.{key}", each, decoded, True) for key, each in value.items()}
        if interop.is_image(value):
            return self._pixels(self.backend.image(np.array(value)), path, decoded)
        if isinstance(value, (bool, int, float, np.generic)):
            return self._numpy_value(path, np.array(value), is_field)
        if interop.is_array(value):
            return self._format_array(path, value, decoded, is_field)
        if isinstance(value, (list, tuple)):
            if (numbers := _as_numbers(value)) is not None:
                return self._numpy_value(path, numbers, is_field)
            return self.backend.stack([self.format_value(path, each, decoded, is_field) for each in value])
        return value

    def _format_array(self, path: str, value: Any, decoded: Leaf | None, is_field: bool) -> Any:
        if not self._is_numpy and self.backend.is_tensor(value) and self._has_right_dtype(path, value, is_field):
            return self.backend.adopt(value)  # through NumPy it would lose its device, or its bfloat16
        array = interop.unpack(value)
        if isinstance(array, np.ma.MaskedArray) and array.dtype.kind in "biuf":
            flat = layout.from_values(np.ravel(array.data), np.ravel(np.ma.getmaskarray(array)))
            leaf = self.number_leaf(path, array.dtype, is_field)
            return self.export(leaf, leaf_values.read(leaf, flat).reshape(array.shape)[()])
        if not isinstance(array, np.ndarray):
            return self.batch(self.planner.plan(path, array.type, is_field=is_field), array)
        if array.dtype == object:
            return self.format_value(path, array.tolist(), decoded, is_field)
        return self._numpy_value(path, np.array(array), is_field)

    def _has_right_dtype(self, path: str, tensor: Any, is_field: bool) -> bool:
        """Return whether a framework's own tensor has the dtype that it should be read as."""
        name = getattr(tensor.dtype, "name", None) or str(tensor.dtype).removeprefix("torch.")
        if name.startswith(("bfloat16", "float8_")):
            return self.number_leaf(path, np.dtype("float32"), is_field).asked in (None, name)
        if not name.startswith(("bool", "int", "uint", "float")):
            return True
        leaf = self.number_leaf(path, np.dtype(name), is_field)
        is_unchanged = leaf.dtype == leaf.stored or leaf.is_promoted  # stock does not promote such a tensor
        return is_unchanged and leaf.asked in (None, name)

    def _numpy_value(self, path: str, array: Array, is_field: bool) -> Any:
        if array.dtype.kind in "US":
            return self.backend.strings(array[()])
        if array.dtype.kind == "c":
            return self.backend.tensor(array[()])
        if not is_plain_number(array.dtype):
            return array[()]
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        return self.numbers(self.number_leaf(path, array.dtype, is_field), array)

    def numbers(self, leaf: Leaf, values: Array) -> Any:
        """Format stored numbers without nulls. The result may share memory with `values`."""
        values = leaf_values.finish(leaf, values)
        return self.backend.tensor(values if values.ndim else values[()], leaf.asked)

    def _notice(self, leaf: Leaf) -> None:
        if not self._gives_notices or not self._differs_from_legacy(leaf):
            return
        legacy = self._legacy_dtype(leaf)
        if leaf.dtype in PROMOTED:
            changes.notice_narrow(self.backend.name, leaf.path, leaf.dtype, legacy, self._narrow_columns())
        elif notices.is_due("reading"):
            changes.notice_dtype(self.backend.name, leaf.path, leaf.dtype, legacy)

    def _legacy_dtype(self, leaf: Leaf) -> DType:
        return self.backend.available(np.dtype("float32" if leaf.dtype.kind == "f" else "int64"))

    def _differs_from_legacy(self, leaf: Leaf) -> bool:
        """Return whether these numbers get another dtype than on stock, though no option asked for it."""
        if leaf.kind != "number" or leaf.touched or leaf.dtype.kind == "b":
            return False
        return leaf.dtype != self._legacy_dtype(leaf)

    def _narrow_columns(self) -> Iterator[tuple[str, DType]]:
        """Yield the path and dtype of each column and field of the features that is read narrower than on stock."""
        for name, feature in self.features.items():
            for leaf in plan.leaves_of(self.planner.plan(name, get_nested_type(feature), feature)):
                if leaf.dtype in PROMOTED and self._differs_from_legacy(leaf):
                    yield leaf.path, leaf.dtype

    def _notice_nulls(self, node: Node, values: Array) -> None:
        if isinstance(node, Leaf) and node.kind == "number" and node.dtype.kind in "iu" and not node.touched:
            changes.notice_nulls(self.backend.name, node.path, node.dtype, values.dtype)

    def number_leaf(self, path: str, dtype: np.dtype[Any], is_field: bool = False) -> Leaf:
        key = path, dtype, is_field
        leaf = self._number_leaves.get(key)
        if leaf is None:
            node = self.planner.plan(path, pa.from_numpy_dtype(dtype), is_field=is_field)
            leaf = next(plan.leaves_of(node))
            self._warn_of_losses(leaf)
            self._notice(leaf)
            if len(self._number_leaves) > 10_000:  # decoded JSON can have new keys in every row
                self._number_leaves.clear()
            self._number_leaves[key] = leaf
        if leaf.is_promoted:
            self.promoted[path] = leaf
        return leaf

    def _pixels(self, pixels: Array, path: str, decoded: Leaf | None) -> Any:
        leaf = decoded or self.planner.plan_image(path)
        pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        if leaf.asked is not None:
            dtype = self.backend.available(self.backend.carrier(leaf.asked, pixels.dtype))
            leaf = replace(leaf, dtype=dtype, truncate=True, limits=self.backend.limits(leaf.asked))
            pixels = leaf_values.converted(leaf, pixels)
        return self.backend.tensor(pixels, leaf.asked)

    def _warn_of_losses(self, leaf: Leaf) -> None:
        if self.quiet:
            return
        if leaf.truncate:
            message = (
                f"dtype={leaf.asked!r} truncates the floats in column {leaf.path!r}. "
                f"Use int_dtype={leaf.asked!r} to convert only the integer columns."
            )
        elif leaf.narrowed and leaf.dtype.kind == "f":
            message = (
                f"Column {leaf.path!r} is rounded from float64 to float32, since JAX runs without x64. Keep it exact "
                'with jax.config.update("jax_enable_x64", True), or accept that with float_dtype="float32".'
            )
        else:
            return
        notices.warn_once(message, UserWarning)


def _decodes(node: Node) -> bool:
    if isinstance(node, Leaf):
        return node.kind == "decoded"
    return any(leaf.kind == "decoded" for leaf in plan.leaves_of(node))


def _as_numbers(values: Any) -> Array | None:
    if not values or not set(map(type, values)) <= {int, float}:
        return None
    try:
        return np.array(pa.array(values))
    except (pa.ArrowException, OverflowError):
        return None
