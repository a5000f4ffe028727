"""The ways into a dataset. Each hands its columns to `to_arrow` before stock's code can take them apart."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial, wraps
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from datasets.exceptions import DatasetGenerationError
from datasets.features.features import ClassLabel, Features, Value, get_nested_type, require_storage_cast

from ...arrays import interop, layout
from ...features import encode, fit, frames, to_arrow
from ...features.to_arrow import Column
from ...mode import flag


def _declared_features(features: Any, info: Any) -> Any:
    features = features if features is not None else getattr(info, "features", None)
    return None if features is None else Features(features)


def _encoded_column(name: str, values: Any, feature: Any, **options: Any) -> Column:
    """A column that a user hands over directly, and so may hold class names, paths of images and the like."""
    if feature is not None and not isinstance(values, (pa.Array, pa.ChunkedArray)):
        with encode.naming(name):
            values = values[:] if interop.is_instance(values, "datasets", "Column") else values
            if not interop.is_array(values):
                values = [encode.FOR_WRITER.value(feature, value) for value in values]
            elif _needs_encoding(feature, values):
                array = interop.unpack(values)
                rows = array if isinstance(array, np.ndarray) else array.to_pylist()
                values = [encode.FOR_WRITER.value(feature, row) for row in rows]
    return to_arrow.column(name, values, feature, **options)


def _needs_encoding(feature: Any, array: Any) -> bool:
    feature = fit.innermost_feature(feature)
    holds_objects = isinstance(getattr(array, "dtype", None), np.dtype) and array.dtype == object
    return holds_objects or not isinstance(feature, (Value, ClassLabel)) or layout.is_text(feature.pa_type)


def prepare_dict(mapping: Any, features: Any, info: Any, on_mixed_types: str | None = None) -> tuple[Any, Any]:
    """The columns and the features for `from_dict`."""
    if not flag.declared():
        return mapping, features
    declared = _declared_features(features, info)
    convert = partial(_encoded_column, narrow_tokens=True, mixed_as_json=on_mixed_types == "use_json")
    columns = {
        name: convert(name, values, None if declared is None else declared[name]) for name, values in mapping.items()
    }
    if declared is None:
        features = Features({name: column.feature for name, column in columns.items()})
        if info is not None:
            info.features = features
    return {name: column.array for name, column in columns.items()}, features


def prepare_frame(df: pd.DataFrame, features: Any, info: Any) -> pd.DataFrame:
    return frames.prepare(df, _declared_features(features, info)) if flag.declared() else df


def prepare_column(name: str, column: Any, feature: Any) -> tuple[Any, Any]:
    """The column and the feature for `add_column`."""
    if not flag.declared():
        return column, feature
    feature = None if feature is None else Features({name: feature})[name]
    if isinstance(column, pd.Series):  # here, as in `from_pandas`, NaN is a null
        column = pa.concat_arrays(layout.chunks_of(pa.array(frames.prepare(column.to_frame(name))[name])))
    return tuple(_encoded_column(name, column, feature))


def prepare_item(self: Any, item: Mapping[str, Any]) -> Mapping[str, Any]:
    """The item for `add_item`, as Arrow scalars."""
    if not flag.declared():
        return item
    scalars = {}
    for name, value in item.items():
        feature = self._info.features.get(name)
        if feature is not None and _has_null_type(get_nested_type(feature)):
            feature = None  # the item decides the type
        if not isinstance(feature, dict) and feature is not None and pa.types.is_struct(get_nested_type(feature)):
            scalars[name] = value  # `add_item` takes an image or a sound only as a path or as bytes
            continue
        convert = _encoded_column if require_storage_cast(feature) else to_arrow.column
        scalars[name] = layout.without_extensions(layout.joined(convert(name, [value], feature).array))[0]
    return scalars


def _has_null_type(type: pa.DataType) -> bool:
    return bool(pa.types.is_null(type)) or any(_has_null_type(type.field(i).type) for i in range(type.num_fields))


class _WholeArrayFeatures(Features):  # type: ignore[misc]
    def encode_example(self, example: Mapping[str, Any]) -> dict[str, Any]:
        return encode.FOR_WRITER.example(self, example)


def keeps_generated_values(prepare_split_single: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    """Encode the examples of `from_generator` without loss. Other builders share their cache with legacy mode."""

    @wraps(prepare_split_single)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        features = self.info.features
        if not (hasattr(self.config, "generator") and flag.declared()):
            yield from prepare_split_single(self, *args, **kwargs)
            return
        self.info.features = None if features is None else _WholeArrayFeatures(features)
        try:
            yield from prepare_split_single(self, *args, **kwargs)
        except DatasetGenerationError as error:
            raise DatasetGenerationError(f"{error}: {error.__cause__}") from error.__cause__
        finally:
            self.info.features = features

    return wrapper
