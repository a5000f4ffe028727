"""Tell the kinds of feature apart, and get at the features nested in them."""

from collections.abc import Callable, Mapping
from typing import TypeAlias, TypeGuard

import pyarrow as pa

from datasets import Array2D, Array3D, Array4D, Array5D, ClassLabel, LargeList, List, Value
from datasets.features.features import FeatureType, generate_from_arrow_type, get_nested_type, require_decoding

from ..arrays import layout


Feature: TypeAlias = FeatureType
ArrayFeature: TypeAlias = Array2D | Array3D | Array4D | Array5D
ByName: TypeAlias = Mapping[str, Feature]

NULL = Value("null")
TEXT = Value("string")


def is_array(feature: Feature | None) -> TypeGuard[ArrayFeature]:
    return isinstance(feature, (Array2D, Array3D, Array4D, Array5D))


def differ_in_shape(first: Feature, second: Feature) -> bool:
    """Return whether both are Array2D to Array5D, with different shapes."""
    return is_array(first) and is_array(second) and tuple(first.shape) != tuple(second.shape)


def is_label(feature: Feature | None) -> bool:
    return isinstance(feature, ClassLabel)


def is_json(feature: Feature | None) -> bool:
    return type(feature).__name__ == "Json"  # older releases lack the class


def is_text(feature: Feature | None) -> bool:
    return isinstance(feature, Value) and layout.is_text(feature.pa_type)


def is_plain(feature: Feature | None) -> bool:
    """Return whether the feature's own level needs no encoder. Images, Json and class labels need one."""
    return isinstance(feature, (dict, List, LargeList, Value)) or is_array(feature)


def has_part(feature: Feature | None, matches: Callable[[Feature | None], bool]) -> bool:
    """Return whether the feature, or any within it, matches."""
    if matches(feature):
        return True
    if isinstance(feature, dict):
        return any(has_part(child, matches) for child in feature.values())
    return isinstance(feature, (List, LargeList)) and has_part(feature.feature, matches)


def has_dtype(feature: Feature | None, *dtypes: str) -> bool:
    return has_part(feature, lambda part: getattr(part, "dtype", None) in dtypes)


def has_encoder(feature: Feature | None) -> bool:
    """Return whether any part of it takes objects that Arrow has no type for."""
    return feature is not None and has_part(feature, lambda part: not (is_plain(part) or is_label(part)))


def has_media(feature: Feature | None) -> bool:
    """Return whether any part of it is decoded from a file: an image, a sound, a video and the like."""
    return has_part(feature, lambda part: bool(getattr(part, "decode", False)) and not is_json(part))


def fields_of(feature: Feature | None) -> ByName:
    return feature if isinstance(feature, dict) else {}


def item_of(feature: Feature | None) -> Feature | None:
    """Return the feature of one item of a list."""
    if is_array(feature):
        feature = as_lists(feature)
    return feature.feature if isinstance(feature, (List, LargeList)) else None


def innermost(feature: Feature) -> Feature:
    while (item := item_of(feature)) is not None:
        feature = item
    return feature


def as_lists(array_feature: ArrayFeature) -> Feature:
    feature: Feature = Value(array_feature.dtype)
    for _ in array_feature.shape:
        feature = List(feature)
    return feature


def storage_feature(feature: Feature) -> Feature:
    """Return the part of a feature that still holds after a `map`: the type, but not the names of classes."""
    return feature if require_decoding(feature) else generate_from_arrow_type(get_nested_type(feature))


def of_type(type: pa.DataType, previous: Feature | None) -> Feature:
    """Return the feature for `type`, with as much of `previous` (class labels, images) as still describes it."""
    if previous is not None and get_nested_type(previous) == type:
        return previous
    if isinstance(previous, dict) and isinstance(type, pa.StructType):
        return {field.name: of_type(field.type, previous.get(field.name)) for field in type}
    feature = generate_from_arrow_type(type)
    if isinstance(previous, (List, LargeList)) and isinstance(feature, (List, LargeList)) and layout.is_list(type):
        feature.feature = of_type(type.value_type, previous.feature)
    return feature
