"""The ways in that take all their values at once. Each converts them before stock's code can take them apart."""

import copy
import inspect
from collections.abc import Callable, Iterator
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

import pandas as pd
import pyarrow as pa

from datasets.features.features import Features, get_nested_type, require_storage_cast
from datasets.info import DatasetInfo

from ...arrays import layout
from ...features import frames, kinds, to_arrow
from ...mode import changes, flag
from ..internals import Dataset
from .job import Effect, dry_run, effect_of_mode


Entry = Callable[..., Dataset]
Arguments = dict[str, Any]


def converts_dict(from_dict: Entry) -> Entry:
    return _converting(from_dict, _convert_dict)


def converts_frame(from_pandas: Entry) -> Entry:
    return _converting(from_pandas, _convert_frame)


def converts_column(add_column: Entry) -> Entry:
    return _converting(add_column, _convert_column)


def converts_item(add_item: Entry) -> Entry:
    return _converting(add_item, _convert_item)


def with_exact_arrow(df: object) -> object:
    """For `from_polars`, which asks its frame for nothing else."""
    return SimpleNamespace(to_arrow=partial(frames.from_polars, df)) if flag.declared() else df


def _converting(method: Entry, convert: Callable[[Arguments], None]) -> Entry:
    signature = inspect.signature(method)

    def run(bound: inspect.BoundArguments) -> Dataset:
        convert(bound.arguments)
        return method(*bound.args, **bound.kwargs)

    @wraps(method)
    def wrapper(*args: object, **kwargs: object) -> Dataset:
        effect = effect_of_mode()
        if effect is None:
            return method(*args, **kwargs)
        bound = signature.bind_partial(*args, **kwargs)  # some releases ask for a fingerprint, and then supply it
        if effect is Effect.WRITES:
            return run(bound)
        if isinstance(info := bound.arguments.get("info"), DatasetInfo):  # into which stock puts its features
            bound.arguments["info"] = copy.copy(info)
        result = method(*args, **kwargs)
        if not _has_iterator(bound.arguments):
            with dry_run():
                changes.announce_types(result._info.features, run(bound)._info.features)
        return result

    return wrapper


def _has_iterator(arguments: Arguments) -> bool:
    """Stock's write has used it up."""
    values = [arguments.get("column"), *arguments.get("mapping", {}).values(), *arguments.get("item", {}).values()]
    return any(isinstance(value, Iterator) for value in values)


def _declared_features(arguments: Arguments) -> Features | None:
    features = arguments.get("features")
    if features is None:
        features = getattr(arguments.get("info"), "features", None)
    return None if features is None else Features(features)


def _convert_dict(arguments: Arguments) -> None:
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


def _convert_frame(arguments: Arguments) -> None:
    arguments["df"] = frames.prepare(arguments["df"], _declared_features(arguments))


def _convert_column(arguments: Arguments) -> None:
    name = arguments["name"]
    column = arguments["column"]
    feature = arguments.get("feature")
    if feature is not None:
        feature = Features({name: feature})[name]
    if isinstance(column, pd.Series):  # here, as in `from_pandas`, NaN is a null
        prepared = frames.prepare(column.to_frame(name), with_feature=[] if feature is None else [name])
        column = pa.concat_arrays(layout.chunks_of(pa.array(prepared[name])))
    arguments["column"], arguments["feature"] = to_arrow.encoded_column(name, column, feature)


def _convert_item(arguments: Arguments) -> None:
    """Into Arrow scalars."""
    scalars = {}
    for name, value in arguments["item"].items():
        feature = arguments["self"]._info.features.get(name)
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
    arguments["item"] = scalars


def _makes_an_array(scalar: pa.Scalar) -> bool:
    """Arrow fails on a scalar that has the null type, or nothing but null lists, within."""
    try:
        return not _has_null_type(scalar.type) and bool(pa.array([scalar]).type == scalar.type)
    except (pa.ArrowException, TypeError):
        return False


def _has_null_type(type: pa.DataType) -> bool:
    return any(pa.types.is_null(leaf) for _, leaf in layout.leaf_types(type))
