"""The ways into a dataset. Each hands its columns to `to_arrow` before stock's code can take them apart."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial, wraps
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from datasets.exceptions import DatasetGenerationError
from datasets.features.features import ClassLabel, Features, Value, get_nested_type, require_storage_cast

from . import encode, fit, flag, frames, interop, layout, to_arrow
from .fit import Rule
from .returned import Returned
from .to_arrow import Column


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
    while (item := fit.item_feature(feature)) is not None:
        feature = item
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


def converts_batch(writer: Any, batch_examples: Mapping[str, Any], *args: Any, **kwargs: Any) -> bool:
    """In legacy mode, only for the output of a `map` whose format has the new options."""
    return flag.declared() or any(map(_is_returned, batch_examples.values()))


def _is_returned(values: Any) -> bool:
    return isinstance(values, Returned) or (type(values) is list and bool(values) and isinstance(values[0], Returned))


def write_batch(
    writer: Any,
    batch_examples: Mapping[str, Any],
    writer_batch_size: int | None = None,
    try_original_type: bool | None = True,
) -> None:
    if batch_examples and len(next(iter(batch_examples.values()))) == 0:
        return
    known, is_first = writer._features or {}, writer.pa_writer is None
    if is_first:
        writer._infers_types = writer.update_features or not known
    rule = (
        Rule.DECLARED if not getattr(writer, "_infers_types", False) else Rule.PREVIOUS if is_first else Rule.SETTLED
    )
    as_json = getattr(writer, "on_mixed_types", None) == "use_json"

    columns = {}
    try:
        for name in sorted(
            batch_examples, key={**dict.fromkeys(batch_examples, len(known)), **_ranks(known)}.__getitem__
        ):
            values, feature = batch_examples[name], known.get(name) if rule is Rule.PREVIOUS else known[name]
            if rule is not Rule.PREVIOUS and feature == Value("null"):
                feature = None  # `write_table` explains this one
            convert = partial(to_arrow.column, name, narrow_tokens=True, mixed_as_json=as_json)
            columns[name] = _convert(convert, values, feature, rule, bool(try_original_type))
    except BaseException:
        writer.current_examples = []  # or `finalize` would fail on them again, before the file is cleaned up
        raise
    arrays = [column.array for column in columns.values()]
    if is_first:
        schema = Features({name: column.feature for name, column in columns.items()}).arrow_schema
    else:
        schema = pa.schema({name: array.type for name, array in zip(columns, arrays)}, writer.schema.metadata)
        if len(columns) != len(known):
            raise ValueError(f"A batch has the columns {list(columns)}, but the earlier ones had {list(known)}.")
    writer.write_table(pa.Table.from_arrays(arrays, schema=schema), writer_batch_size)


def _ranks(names: Any) -> dict[str, int]:
    return {name: rank for rank, name in enumerate(names)}


def _convert(convert: Callable[..., Column], values: Any, feature: Any, rule: Rule, tries_old_type: bool) -> Column:
    cells = [values] if isinstance(values, Returned) else values if _is_returned(values) else None
    if cells is not None:
        tries_old_type = tries_old_type and cells[0].tries_old_type
    tried = feature if tries_old_type or rule is not Rule.PREVIOUS else None
    if cells is None:
        return convert(values, tried, rule)

    def from_values(cells: list[Returned]) -> Column:
        return convert(values.value if isinstance(values, Returned) else [_value_of(c) for c in cells], tried, rule)

    unchanged = [cell.stored for cell in cells if cell.stored is not None]
    if not unchanged:
        return from_values(cells)
    stored = layout.joined(
        pa.chunked_array([chunk for array in unchanged for chunk in array.chunks], unchanged[0].type)
    )
    changed = [cell for cell in cells if cell.stored is None]
    new = from_values(changed) if changed else None
    target = new.feature if new else feature
    if any(cell.is_decoded for cell in cells) and target is not None and get_nested_type(target) != stored.type:
        return from_values(cells)
    try:
        kept = convert(stored, target, Rule.SETTLED if new and rule is Rule.PREVIOUS else rule)
    except (pa.ArrowException, TypeError):
        return from_values(cells)
    if new is None:
        return kept
    # Some rows changed and some did not: put both back in order.
    is_new = np.array([cell.stored is None for cell in cells])
    order = np.argsort(np.argsort(is_new, kind="stable"))
    both = pa.concat_arrays([layout.joined(kept.array), layout.joined(new.array)])
    return Column(pa.concat_arrays([both.slice(index, 1) for index in order.tolist()]), target)


def _value_of(cell: Returned) -> Any:
    return cell.stored.to_pylist()[0] if cell.value is None and cell.stored is not None else cell.value
