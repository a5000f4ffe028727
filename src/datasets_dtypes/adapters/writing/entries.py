"""`from_dict`, `add_column` and their like. Each converts its values to Arrow before stock's code gets them."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import pandas as pd
import pyarrow as pa

from datasets.features.features import Features, get_nested_type, require_storage_cast
from datasets.info import DatasetInfo

from ...arrays import arrow_bugs, layout
from ...features import frames, kinds, to_arrow
from ...mode import changes
from ..seam_kinds import UpstreamCall
from .job import dry_run


Arguments = dict[str, Any]


def with_exact_arrow(df: object) -> object:
    """Return a stand-in for the frame of `from_polars`, which asks it for nothing but its Arrow table."""
    return SimpleNamespace(to_arrow=partial(frames.from_polars, df))


def converts(convert: Callable[[Arguments], None], call: UpstreamCall) -> Any:
    """Run a call on the arguments that `convert` has changed in place. In warning mode, only say what would differ."""
    arguments = dict(call.given)
    if call.mode.writes_exactly:
        convert(arguments)
        return call.replacing(**arguments)()
    if isinstance(info := arguments.get("info"), DatasetInfo):  # stock writes its features into this object
        arguments["info"] = copy.copy(info)
    result = call.run()
    if not _has_iterator(arguments):
        with dry_run():
            convert(arguments)
            changes.announce_types(result._info.features, call.replacing(**arguments)()._info.features)
    return result


def _has_iterator(arguments: Arguments) -> bool:
    # Stock's write has consumed this iterator.
    values = [arguments.get("column"), *arguments.get("mapping", {}).values(), *arguments.get("item", {}).values()]
    return any(isinstance(value, Iterator) for value in values)


def _declared_features(arguments: Arguments) -> Features | None:
    features = arguments.get("features")
    if features is None:
        features = getattr(arguments.get("info"), "features", None)
    return None if features is None else Features(features)


def convert_dict(arguments: Arguments) -> None:
    declared = _declared_features(arguments)
    as_json = arguments.get("on_mixed_types") == "use_json"
    convert = partial(to_arrow.encoded_column, narrow_tokens=True, mixed_as_json=as_json)
    columns = {}
    for name, values in arguments["mapping"].items():
        columns[name] = convert(name, values, None if declared is None else declared[name])
    arguments["mapping"] = {name: column.array for name, column in columns.items()}
    if declared is None and any(kinds.has_encoder(column.feature) for column in columns.values()):
        arguments["features"] = Features({name: column.feature for name, column in columns.items()})
        if arguments.get("info") is not None:
            arguments["info"].features = arguments["features"]


def convert_frame(arguments: Arguments) -> None:
    arguments["df"] = frames.prepare(arguments["df"], _declared_features(arguments))


def convert_column(arguments: Arguments) -> None:
    name = arguments["name"]
    column = arguments["column"]
    feature = arguments.get("feature")
    if feature is not None:
        feature = Features({name: feature})[name]
    if isinstance(column, pd.Series):  # here, as in `from_pandas`, NaN is a null
        prepared = frames.prepare(column.to_frame(name), with_feature=[] if feature is None else [name])
        column = pa.concat_arrays(layout.chunks_of(pa.array(prepared[name])))
    arguments["column"], arguments["feature"] = to_arrow.encoded_column(name, column, feature)


def convert_item(arguments: Arguments) -> None:
    """Turn the values of the item into Arrow scalars."""
    scalars = {}
    for name, value in arguments["item"].items():
        feature = arguments["self"]._info.features.get(name)
        if feature is not None and layout.has_part(get_nested_type(feature), pa.types.is_null):
            feature = None  # the item decides the type
        is_struct = feature is not None and pa.types.is_struct(get_nested_type(feature))
        is_file = is_struct and not isinstance(feature, dict)
        if value is None or is_file:  # `add_item` takes an image or a sound only as a path or as bytes
            scalars[name] = value
            continue
        convert = to_arrow.encoded_column if require_storage_cast(feature) else to_arrow.column
        scalar = layout.without_extensions(layout.joined(convert(name, [value], feature).array))[0]
        scalars[name] = scalar if scalar.is_valid and arrow_bugs.converts_to_array(scalar) else scalar.as_py()
    arguments["item"] = scalars
