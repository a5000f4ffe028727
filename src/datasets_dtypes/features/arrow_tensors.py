"""N-D arrays in Arrow: the `fixed_shape_tensor` type, and the shapes of Array2D to Array5D."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np
import pyarrow as pa

from datasets.features import features

from ..arrays import layout
from ..mode import flag


def is_tensor_type(type: pa.DataType) -> bool:
    return isinstance(type, pa.FixedShapeTensorType) and flag.declared()


def _logical_shape(type: pa.FixedShapeTensorType) -> list[int]:
    return [type.shape[axis] for axis in type.permutation or range(len(type.shape))]


def feature_for(type: pa.FixedShapeTensorType) -> Any:
    """Array2D to Array5D where they reach, and fixed-length lists where not."""
    shape, feature = _logical_shape(type), features.generate_from_arrow_type(type.value_type)
    if 2 <= len(shape) <= 5:
        return getattr(features, f"Array{len(shape)}D")(tuple(shape), feature.dtype)
    for size in reversed(shape):
        feature = features.List(feature, length=size)
    return feature


def as_lists(array: pa.Array) -> pa.Array:
    """A `fixed_shape_tensor` array as nested lists, in the order of its logical axes."""
    type, storage = array.type, array.storage
    values, count = storage.flatten(), len(storage) - storage.null_count
    if type.permutation:
        order = np.arange(len(values)).reshape(count, *type.shape)
        values = values.take(order.transpose(0, *(axis + 1 for axis in type.permutation)).ravel())
    lists = layout.nested(values, [count, *_logical_shape(type)])
    return layout.spread(lists, ~layout.missing(storage)) if storage.null_count else lists


def is_array_feature(feature: Any) -> bool:
    return isinstance(feature, (features.Array2D, features.Array3D, features.Array4D, features.Array5D))


def has_shape(array: pa.Array, shape: Sequence[int | None]) -> bool:
    """Whether each row that is not null has this shape."""
    for depth, size in enumerate(shape):
        array = layout.unwrap(array)
        if len(array) == 0 or (depth == 0 and array.null_count == len(array)):
            return True
        if not layout.is_list(array.type) or (depth > 0 and array.null_count):
            return False
        lengths = layout.lengths(array)
        if size is not None and ((lengths != size) & (lengths >= 0)).any():
            return False
        array = array.flatten()
    return len(array) == 0 or not layout.is_list(array.type)


def check_shape(array: pa.Array, shape: Sequence[int | None]) -> None:
    if not has_shape(array, shape):
        rows = (array.slice(index, 1) for index in range(len(array)))
        row = next(row for row in rows if not has_shape(row, shape))
        raise pa.ArrowInvalid(
            f"a row has shape {_describe(row)}, but the feature declares shape {tuple(shape)}. "
            "Reshape or transpose the row, or declare its own shape."
        )


def _describe(row: pa.Array) -> str:
    sizes = []
    while layout.is_list((row := layout.unwrap(row)).type):
        lengths = np.unique(layout.lengths(row)).tolist() or [0]
        sizes.append(" or ".join("None" if length < 0 else str(length) for length in lengths))
        row = row.flatten()
    return f"({', '.join(sizes)}{',' if len(sizes) == 1 else ''})"


def keeps_shapes(cast_array_to_feature: Callable[..., Any]) -> Callable[..., Any]:
    """Let a cast read `fixed_shape_tensor`, and stop it from regrouping values into a shape they never had."""

    @wraps(cast_array_to_feature)
    def wrapper(array: Any, feature: Any, *args: Any, **kwargs: Any) -> Any:
        if is_tensor_type(array.type):
            array = layout.chunked([as_lists(chunk) for chunk in layout.chunks_of(array)])
        if is_array_feature(feature) and flag.writes_exactly() and array.type != feature():
            for chunk in layout.chunks_of(array):
                check_shape(chunk, feature.shape)
        if layout.list_size(array.type) == 0 and array.type == features.get_nested_type(feature):
            return array  # Arrow refuses to put such lists together again
        return cast_array_to_feature(array, feature, *args, **kwargs)

    return wrapper
