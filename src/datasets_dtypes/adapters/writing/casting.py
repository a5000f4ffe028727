"""Refuse a cast in which a finite value overflows."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from datasets.features.features import get_nested_type
from datasets.table import table_cast

from ...arrays import layout
from ...features import encode, fit, inferred_marks
from ...features.kinds import Feature
from ...mode import changes, flag
from .. import internals


def _checked(table: pa.Table, types: Mapping[str, pa.DataType]) -> pa.Table:
    for position, (name, column) in enumerate(zip(table.column_names, table.columns)):
        if types.get(name, column.type) == column.type:
            continue
        leaves = layout.leaf_types(types[name])
        numbers = {path: type for path, type in leaves if pa.types.is_integer(type) or pa.types.is_floating(type)}
        if not numbers:
            continue
        _check_range(name, column, numbers)
        if column.type.num_fields and not flag.mode().warns:
            # Stock casts all the values behind a slice of lists, and would fail on a row that is not here.
            chunks = [pa.concat_arrays([chunk]) for chunk in column.chunks]
            table = table.set_column(position, table.field(position), pa.chunked_array(chunks, column.type))
    return table


def _check_range(name: str, column: layout.ArrowColumn, types: Mapping[str, pa.DataType]) -> None:
    try:
        fit.check_range(column, types)
    except fit.DoesNotFit as misfit:
        way_out = "Cast it to a wider type, or clip its values first."
        error = pa.ArrowInvalid(f"Column {name!r} cannot be cast: {misfit.reason}. {way_out}")
        if not flag.mode().warns:
            raise error from None
        changes.announce_refusal(error)


def checked_function(function: Any) -> Any:
    """Check the `map` behind `Dataset.cast`. The same cast in a loader is not checked here."""
    if not (isinstance(function, partial) and function.func is table_cast and flag.checks_writes()):
        return function
    types = {field.name: field.type for field in function.keywords.get("schema", ())}
    return lambda table: function(_checked(table, types))


def checked_table(table: pa.Table, features: internals.Features) -> pa.Table:
    """Refuse a stream's cast if a value overflows, or is not exact in a feature that was only inferred."""
    for name, column in zip(table.column_names, table.columns):
        if name in features and inferred_marks.is_marked(features[name]):
            _check_inferred(name, column, features[name])
    return _checked(table, {name: get_nested_type(feature) for name, feature in features.items()})


def _check_inferred(name: str, column: pa.ChunkedArray, feature: Feature) -> None:
    with encode.naming(name):
        try:
            fit.Fitter(fit.Rule.WIDENED).fit(column, feature)
        except fit.DoesNotFit as error:
            raise inferred_marks.refusal(error.value, error.target) from None


def checked_collate(collate_fn: Callable[..., Any], columns_to_np_types: Mapping[str, Any]) -> Callable[..., Any]:
    """Check the batches of `to_tf_dataset`, which casts each int to int64."""

    def collate(*args: object, **kwargs: object) -> Any:
        batch = collate_fn(*args, **kwargs)
        for name in (name for name, dtype in columns_to_np_types.items() if dtype is np.int64):
            if (values := np.asarray(batch[name])).dtype == np.uint64:
                _check_range(name, pa.array(values.ravel()), {"": pa.int64()})
        return batch

    return collate
