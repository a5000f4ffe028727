"""Read `ds["c"]` and `ds["c"]["field"]` without a new dataset for each access, and let NumPy and torch take them."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

import datasets
from datasets import formatting
from datasets.features.features import require_decoding

from ...arrays import arrow_bugs, contents, interop, layout, plan
from ...features.reader import Reader
from ...mode import flag
from .. import internals
from ..copies import shallow_copy
from ..reading import formatter
from . import access, python_format, query


_FIRST_BLOCK_ROWS = 16  # a loop may stop early
_BLOCK_BYTES = 1 << 20


def _dataset_and_path(column: Any) -> tuple[internals.Dataset, list[str]]:
    """Return the dataset behind a column, and the names that lead from it to the column."""
    names = [column.column_name]
    while not hasattr(column := column.source, "_format_type"):
        names.insert(0, column.column_name)
    return column, names


def can_read(column: internals.Column, key: Any = None) -> bool:
    dataset, names = _dataset_and_path(column)
    if dataset._format_columns is not None and names[0] not in dataset._format_columns:
        return False
    if type(dataset).__getitem__ is not datasets.Dataset.__getitem__:
        return False
    if dataset._format_type is None:  # stock reads a field from its column's rows
        return len(names) == 1 and query.can_read(dataset, key) and python_format.is_untouched(None)
    return access.can_read(dataset, key)


def getitem(column: internals.Column, key: Any) -> Any:
    item = _item(column, key)
    # Stock gives these as arrays of no dimension, and `pd.DataFrame` takes a column only if its first row is one.
    if isinstance(item, (np.bool_, np.datetime64)):
        return np.array(item, arrow_bugs.lasting(item.dtype))
    return item


def _item(column: internals.Column, key: Any) -> Any:
    dataset, (name, *fields) = _dataset_and_path(column)
    if dataset._format_type is None:
        return _python_item(dataset, name, key)
    if not fields:
        return access.read(dataset, key, [name])[name]
    rows = access.resolve(dataset, key)
    if rows is None:
        table = formatting.query_table(dataset._data, key, indices=dataset._indices)
    else:
        table = access.subtable(dataset._data, rows, (name,))
    reader = _reader(dataset)
    array = table[name]
    node = reader.plan(name, array.type)
    for field in fields:
        assert isinstance(node, plan.Struct)
        position = list(node.fields).index(field)
        # `flatten` makes a field null wherever its struct is.
        array = layout.chunked([layout.as_struct(chunk).flatten()[position] for chunk in layout.chunks_of(array)])
        node = plan.as_column(node.fields[field])
    is_row = formatting.formatting.key_to_query_type(key) == "row"
    return reader.row(node, array) if is_row else reader.batch(node, array)


def _reader(dataset: internals.Dataset) -> Reader:
    return formatter.conversion_for(access.formatter_of(dataset, access.index_of(dataset._data)).stock).reader


def _python_item(dataset: internals.Dataset, name: str, key: Any) -> Any:
    row = access.resolve(dataset, key) if type(key) is int else None
    if not isinstance(row, int):
        return python_format.read(dataset, key, [name])[name]
    batch, place = access.index_of(dataset._data).locate(row)
    (value,) = batch.column(name).slice(place, 1).to_pylist()
    return python_format.decoded(dataset._info.features[name], value)


def can_iterate(column: internals.Column) -> bool:
    # A transform is left to stock, so that it sees each row alone.
    return can_read(column) and len(_dataset_and_path(column)[1]) == 1


def iterate(column: internals.Column) -> Iterator[Any]:
    column = _with_source(column, shallow_copy(column.source))  # a loop keeps the format that it began with
    dataset = column.source
    name = column.column_name
    rows_of = _python_rows if dataset._format_type is None else _tensor_rows
    read_alone = partial(_item, column)
    blocks = (rows_of(dataset, name, block) or map(read_alone, rows) for rows, block in _blocks(dataset, name))
    return chain.from_iterable(blocks)


def _with_source(column: internals.Column, dataset: internals.Dataset) -> internals.Column:
    """Return the same column or field of another dataset."""
    is_field = isinstance(column.source, datasets.Column)
    return shallow_copy(column, source=_with_source(column.source, dataset) if is_field else dataset)


def _blocks(dataset: internals.Dataset, name: str) -> Iterator[tuple[range, pa.ChunkedArray]]:
    start = 0
    size = _FIRST_BLOCK_ROWS
    while rows := range(start, min(start + size, len(dataset))):
        chosen = access.resolve(dataset, rows)
        assert isinstance(chosen, (range, np.ndarray))
        block = access.subtable(dataset._data, chosen, (name,))[name]
        yield rows, block
        start = rows.stop
        sample = np.array(chosen[:: len(rows) // _FIRST_BLOCK_ROWS + 1])
        row_bytes = access.index_of(dataset._data).total_bytes(name, sample) / len(sample)
        size = max(_FIRST_BLOCK_ROWS, min(64 * size, int(_BLOCK_BYTES / max(row_bytes, 8))))


def _python_rows(dataset: internals.Dataset, name: str, block: pa.ChunkedArray) -> Iterator[Any] | None:
    if contents.has_null_in_arrayxd(block):
        return None
    feature = dataset._info.features[name]
    values = block.to_pylist()
    # An image is decoded only when its turn comes.
    return map(partial(python_format.decoded, feature), values) if require_decoding(feature) else iter(values)


def _tensor_rows(dataset: internals.Dataset, name: str, block: pa.ChunkedArray) -> Iterator[Any] | None:
    """Return the rows as tensors, or None if they could differ from rows read alone, as ints beside a null do."""
    format = str(dataset._format_type)
    has_declared_dtypes = format in ("numpy", "torch") and format not in flag.mode().casting_formats
    if not has_declared_dtypes or "requires_grad" in dataset._format_kwargs:
        return None
    reader = _reader(dataset)
    node = reader.plan(name, block.type)
    leaf = plan.innermost(node)
    if not isinstance(leaf, plan.Leaf) or leaf.kind != "number" or leaf.asked or leaf.nulls == "mask":
        return None
    if any(map(contents.has_null, layout.chunks_of(block))):
        return None
    batch: Any = reader.batch(node, block)
    if not interop.is_instance(batch, "torch", "Tensor"):
        rows: Iterator[Any] = iter(batch)
        return rows
    # A view would pickle with its whole block, and share the version that autograd checks with each other row.
    return (row.clone() for row in batch) if batch.numel() else None


def array_interface(column: internals.Column) -> dict[str, Any]:
    # NumPy reads a column through this, in one copy. Without it, as in the other formats, NumPy reads the rows.
    if _dataset_and_path(column)[0]._format_type is not None and can_read(column):
        values = column[:]
        if np.ma.is_masked(values):  # NumPy would drop the mask
            values = _without_masks(column)[:]
        if not isinstance(values, list) or not values or isinstance(values[0], str):
            array = np.ascontiguousarray(interop.unpack(values) if interop.is_array(values) else values)
            if array.dtype.kind in "biufOMmSU":
                data = array if array.dtype == object else array.reshape(-1).view(np.uint8)
                return {"version": 3, "shape": array.shape, "typestr": array.dtype.str, "data": data}
    raise AttributeError("__array_interface__")


def _without_masks(column: internals.Column) -> internals.Column:
    dataset, _ = _dataset_and_path(column)
    return _with_source(column, shallow_copy(dataset, _format_kwargs={**dataset._format_kwargs, "nulls": "nan"}))


def torch_function(column: internals.Column) -> Callable[..., Any]:
    """Return a column's `__torch_function__`, which lets `torch.stack` and `torch.cat` take the column.

    It also breaks `torch.LongTensor(column)`. So it exists only if rows have several values, where that fails anyway.
    """
    if flag.mode().is_declared and _dataset_and_path(column)[0]._format_type in ("torch", "custom"):
        for row in column:
            if not (interop.is_instance(row, "torch", "Tensor") and row.ndim):
                break
            if row.numel() > 1:
                return _call_with_lists
    raise AttributeError("__torch_function__")


def _call_with_lists(
    function: Callable[..., Any], _types: object, args: tuple[Any, ...] = (), kwargs: Any = None
) -> Any:
    keywords = {name: _columns_as_lists(value) for name, value in (kwargs or {}).items()}
    return function(*_columns_as_lists(args), **keywords)


def _columns_as_lists(argument: Any) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(map(_columns_as_lists, argument))
    return list(argument) if isinstance(argument, datasets.Column) else argument
