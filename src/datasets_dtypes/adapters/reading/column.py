"""`ds["c"]` and `ds["c"]["field"]` in the tensor formats."""

from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

import datasets
from datasets import formatting
from datasets.features.features import ClassLabel, Value

from ...arrays import interop, layout, plan
from ...arrays.casts import Array
from ...mode import flag
from .. import internals
from . import access, formatter


def _origin(column: Any) -> tuple[internals.Dataset, list[str]]:
    """The dataset behind a column, and the names that lead from it to the column."""
    names: list[str] = []
    while isinstance(column, datasets.Column):
        column, names = column.source, [column.column_name, *names]
    return column, names


def can_read(column: internals.Column, key: Any = None) -> bool:
    dataset, names = _origin(column)
    return (
        access.can_read(dataset, key)
        and (dataset._format_columns is None or names[0] in dataset._format_columns)
        and (len(names) == 1 or flag.declared())
    )


def getitem(column: internals.Column, key: Any) -> Any:
    dataset, (name, *fields) = _origin(column)
    if not fields:
        return access.read(dataset, key, [name])[name]
    rows = access.resolve(dataset, key)
    if rows is None:
        table = formatting.query_table(dataset._data, key, indices=dataset._indices)
    else:
        table = access.subtable(dataset._data, rows, [name])
    reader = formatter.conversion_for(access.formatter_of(dataset, access.index_of(dataset._data)).stock).reader
    array = table[name]
    node = reader.plan(name, array.type)
    for field in fields:
        assert isinstance(node, plan.Struct)
        position = list(node.fields).index(field)
        # `flatten` makes a field null wherever its struct is.
        array = layout.chunked([layout.as_struct(chunk).flatten()[position] for chunk in layout.chunks_of(array)])
        node = plan.as_column(node.fields[field])
    return (
        reader.row(node, array) if formatting.formatting.key_to_query_type(key) == "row" else reader.batch(node, array)
    )


def _as_array(column: internals.Column, kinds: str, attribute: str) -> Array:
    """NumPy reads a column that lacks the attribute row by row, as it does in the other formats and modes."""
    if flag.declared() and can_read(column):
        values = column[:]
        if not isinstance(values, list) or not values or isinstance(values[0], str):
            array = np.asarray(interop.unpack(values) if interop.is_array(values) else values)
            if array.dtype.kind in kinds:
                return array
    raise AttributeError(attribute)


def array_method(column: internals.Column) -> Callable[..., Array]:
    """Only a flat column has `__array__`. With it, pandas takes a column of vectors for a matrix, and refuses it."""
    if not (flag.declared() and can_read(column) and isinstance(column.features, (Value, ClassLabel))):
        raise AttributeError("__array__")

    def to_array(dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("A column cannot become an array without a copy.")
        values = column[:]
        return np.asarray(interop.unpack(values) if interop.is_array(values) else values, dtype)

    return to_array


def array_struct(column: internals.Column) -> object:
    """NumPy reads any column through this, and pandas ignores it."""
    return _as_array(column, "biufO", "__array_struct__").__array_struct__


def array_interface(column: internals.Column) -> dict[str, Any]:
    """For times and strings, whose unit and width the struct gets wrong."""
    array = np.ascontiguousarray(_as_array(column, "MmSU", "__array_interface__"))
    return {"version": 3, "shape": array.shape, "typestr": array.dtype.str, "data": array.reshape(-1).view(np.uint8)}
