"""`concatenate_datasets` and `interleave_datasets` on streams: their common features, and their shared format."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa

from datasets.features.features import Features, _align_features, _check_if_features_can_be_aligned, get_nested_type
from datasets.table import cast_table_to_features, table_cast

from ...arrays import layout
from ...features import inferred_marks, mismatches, widening
from ...features.kinds import NULL, ByName, Feature
from .. import steps
from ..internals import Step, Stream
from ..options import stream_options
from ..seam_kinds import UpstreamCall


# A key of a stream's `_token_per_repo_id`, the one private thing that `datasets` hands to each stream derived from it.
# No repository has a space in its name.
_INFERRED = "inferred features"


def combines_any_types(call: UpstreamCall) -> Any:
    name = "dsets" if "dsets" in call.given else "datasets"
    streams = call[name]
    is_widened = call.mode.writes_exactly and call.get("axis", 0) == 0
    result = call.replacing(**{name: _widened(streams) if is_widened else streams})()
    if call.mode.writes_exactly:
        _note_inferred(streams, result)
    stream_options.keep_shared_format(streams, result)
    return result


def _note_inferred(streams: Sequence[Stream], result: Stream) -> None:
    # A stream with features may rely on being cast to them, as after `cast_column`. So for a column that one of
    # the streams declares, only floats are checked for rounding.
    undeclared: set[str] = set()
    declared: set[str] = set()
    for stream in streams:
        if stream._info.features is None:
            undeclared.update(result._info.features)
            continue
        inherited = inferred_columns(stream._ex_iterable, stream._info.features, stream._token_per_repo_id)
        undeclared.update(inherited)
        declared.update(name for name in stream._info.features if inherited.get(name, True))
    result._token_per_repo_id.pop(_INFERRED, None)
    if undeclared:
        features = result._info.features.copy()
        result._token_per_repo_id[_INFERRED] = {name: (features[name], name in declared) for name in undeclared}


def inferred_columns(step: Any, features: ByName, token_per_repo_id: Mapping[str, Any]) -> dict[str, bool]:
    """Return the columns whose features a join inferred, each with whether only its floats must be exact."""
    noted = token_per_repo_id.get(_INFERRED, {})
    while noted and hasattr(step, "ex_iterable") and _keeps_values(step):
        step = step.ex_iterable
    if not noted or not hasattr(step, "ex_iterables"):
        return {}
    return {name: only_floats for name, (feature, only_floats) in noted.items() if features.get(name) == feature}


def _keeps_values(step: Step) -> bool:
    """Return whether the step hands on the values that it gets, under the same features."""
    if not hasattr(step, "function") or steps.is_filter(step):
        return True
    return steps.own_function(step) is not None and not step.features


def with_inferred_marks(
    ex_iterable: Step, features: Features | None, token_per_repo_id: Mapping[str, Any]
) -> Features | None:
    """Return the features for a step that applies them. Its own copy marks those that nobody declared."""
    columns = inferred_columns(ex_iterable, features, token_per_repo_id) if features and token_per_repo_id else {}
    if not features or not columns:
        return features
    return Features({**features, **{name: inferred_marks.marked(features[name], columns[name]) for name in columns}})


def _widened(streams: Sequence[Stream]) -> list[Stream]:
    are_declared = all(stream._info.features is not None for stream in streams)
    streams = [stream._resolve_features() for stream in streams]
    features = [stream._info.features for stream in streams]
    common = _common(features)
    if are_declared and _aligned_by_stock(features) == common:
        return streams
    return [_with_features(stream, common, are_declared) for stream in streams]


def _common(all_features: Sequence[ByName]) -> ByName:
    by_name: dict[str, list[Feature]] = defaultdict(list)
    for features in all_features:
        for name, feature in features.items():
            by_name[name].append(feature)
    common = dict.fromkeys(by_name, NULL)
    for name, column_features in by_name.items():
        try:
            for feature in column_features:
                common[name] = widening.common(common[name], feature, widening.Rules(is_strict=True))
        except widening.NoCommonType:
            raise mismatches.error(name, column_features) from None
        if any(_rounds_decimals(feature, common[name]) for feature in column_features):
            raise mismatches.error(name, column_features, "a float is not exact for most decimals")
    return common


def _rounds_decimals(feature: Feature, common: Feature) -> bool:
    targets = dict(layout.leaf_types(get_nested_type(common)))
    decimals = [path for path, type in layout.leaf_types(get_nested_type(feature)) if pa.types.is_decimal(type)]
    return any(pa.types.is_floating(targets[path]) for path in decimals)


def _aligned_by_stock(all_features: Sequence[Features]) -> ByName | None:
    with suppress(ValueError, AttributeError):
        _check_if_features_can_be_aligned(all_features)
        return {name: feature for features in _align_features(all_features) for name, feature in features.items()}
    return None


def _with_features(stream: Stream, common: ByName, are_declared: bool) -> Stream:
    features = Features({name: common[name] for name in stream._info.features})
    if features == stream._info.features:
        return stream
    if not (are_declared or stream._ex_iterable.iter_arrow):
        return stream.cast(features)
    # Tables are joined before the stream's own cast, so they need one of their own. It refuses to round an int.
    cast = partial(table_cast, schema=features.arrow_schema)
    if not are_declared:
        cast = partial(cast_table_to_features, features=Features(inferred_marks.marked(dict(features))))
    result = stream.with_format("arrow").map(cast, batched=True, features=features)
    result._formatting = stream._formatting
    return result
