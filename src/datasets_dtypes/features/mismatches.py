"""The error for datasets or streams whose column has no common type."""

from collections.abc import Sequence

from . import kinds
from .kinds import Feature


def error(name: str, features: Sequence[Feature], reason: str = "they have no common type") -> ValueError:
    distinct = [feature for at, feature in enumerate(features) if feature not in features[:at]]
    types = " and ".join(str(feature) for feature in distinct if feature != kinds.NULL)
    way_out = f"Give it one type in each, as with cast_column({name!r}, {max(distinct, key=_generality)})."
    if sum(kinds.has_part(feature, kinds.is_label) for feature in distinct) > 1:
        way_out += (
            " That keeps the numbers of the labels. If they stand for other names, use align_labels_with_mapping."
        )
    return ValueError(f"The features can't be aligned: column {name!r} is {types}, and {reason}. {way_out}")


def _generality(feature: Feature) -> tuple[bool, int, bool]:
    # Text holds any number, and the longer list of classes holds each label of the shorter.
    classes = getattr(kinds.innermost(feature), "num_classes", 0)
    return kinds.has_part(feature, kinds.is_text), classes, feature != kinds.NULL
