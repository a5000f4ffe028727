"""The ways into a dataset. Each hands its columns to `to_arrow` before stock's code can take them apart."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from datasets.features.features import Features, get_nested_type, require_storage_cast

from ...arrays import layout
from ...features import fit, frames, to_arrow
from ...mode import flag
from .. import internals


def _declared_features(features: Any, info: Any) -> Any:
    features = features if features is not None else getattr(info, "features", None)
    return None if features is None else Features(features)


def prepare_dict(mapping: Any, features: Any, info: Any, on_mixed_types: str | None = None) -> tuple[Any, Any]:
    """The columns and the features for `from_dict`."""
    if not flag.writes_exactly():
        return mapping, features
    declared = _declared_features(features, info)
    convert = partial(to_arrow.encoded_column, narrow_tokens=True, mixed_as_json=on_mixed_types == "use_json")
    columns = {
        name: convert(name, values, None if declared is None else declared[name]) for name, values in mapping.items()
    }
    if declared is None and any(fit.has_encoder(column.feature) for column in columns.values()):
        features = Features({name: column.feature for name, column in columns.items()})
        if info is not None:
            info.features = features
    return {name: column.array for name, column in columns.items()}, features


def prepare_frame(df: pd.DataFrame, features: Any, info: Any) -> pd.DataFrame:
    return frames.prepare(df, _declared_features(features, info)) if flag.writes_exactly() else df


def prepare_column(name: str, column: Any, feature: Any) -> tuple[Any, Any]:
    """The column and the feature for `add_column`."""
    if not flag.writes_exactly():
        return column, feature
    feature = None if feature is None else Features({name: feature})[name]
    if isinstance(column, pd.Series):  # here, as in `from_pandas`, NaN is a null
        column = pa.concat_arrays(layout.chunks_of(pa.array(frames.prepare(column.to_frame(name))[name])))
    return tuple(to_arrow.encoded_column(name, column, feature))


def prepare_item(self: internals.Dataset, item: Mapping[str, Any]) -> Mapping[str, Any]:
    """The item for `add_item`, as Arrow scalars."""
    if not flag.writes_exactly():
        return item
    scalars = {}
    for name, value in item.items():
        feature = self._info.features.get(name)
        if feature is not None and _has_null_type(get_nested_type(feature)):
            feature = None  # the item decides the type
        is_file = (
            feature is not None and not isinstance(feature, dict) and pa.types.is_struct(get_nested_type(feature))
        )
        if value is None or is_file:  # `add_item` takes an image or a sound only as a path or as bytes
            scalars[name] = value
            continue
        convert = to_arrow.encoded_column if require_storage_cast(feature) else to_arrow.column
        scalar = layout.without_extensions(layout.joined(convert(name, [value], feature).array))[0]
        scalars[name] = scalar if scalar.is_valid and _makes_an_array(scalar) else scalar.as_py()
    return scalars


def _makes_an_array(scalar: pa.Scalar) -> bool:
    """Arrow fails on a scalar that has the null type, or nothing but null lists, within."""
    try:
        return not _has_null_type(scalar.type) and bool(pa.array([scalar]).type == scalar.type)
    except (pa.ArrowException, TypeError):
        return False


def _has_null_type(type: pa.DataType) -> bool:
    return any(pa.types.is_null(leaf) for _, leaf in layout.leaf_types(type))
