"""The lines of the first pull request, which makes reads quicker. `tools/series.py` puts each in its place.

A function whose name begins with `in_` stands for its body, and its parameters for the names that are known there.
"""

from typing import Optional

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datasets.features.features import _ArrayXDExtensionType
from datasets.formatting.formatting import _query_table


def in_recursive_tensorize(self, data_struct):
    return self._tensorize_fields(data_struct)


def _tensorize_fields(self, data_struct):
    if isinstance(data_struct, dict):
        return {name: self._tensorize_fields(value) for name, value in data_struct.items()}
    return self._recursive_tensorize(data_struct)


def _recursive_tensorize(self, data_struct):
    raise NotImplementedError


def in_query_with_indices(table, key, indices):
    rows = _query_table(indices, key).column(0).to_numpy()
    return _query_table(table, rows)


def in_fast_gather(self, indices, batch_indices):
    places = indices - self._offsets[batch_indices]
    # Arrow slices faster with Python's ints than with NumPy's.
    rows = [self._batches[batch].slice(place, 1) for batch, place in zip(batch_indices.tolist(), places.tolist())]
    return pa.Table.from_batches(rows, schema=self._schema)


_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def _is_number(pa_type: pa.DataType) -> bool:
    return pa.types.is_integer(pa_type) or pa.types.is_floating(pa_type)


def _unwrap_lists(pa_type: pa.DataType) -> tuple[list[Optional[int]], pa.DataType]:
    """Return the length that each level of lists declares (None if it is open), and the type of the values within."""
    if isinstance(pa_type, _ArrayXDExtensionType):
        _, value_type = _unwrap_lists(pa_type.storage_type)
        return [None if length == -1 else length for length in pa_type.shape], value_type
    lengths = []
    while isinstance(pa_type, _LIST_TYPES):
        lengths.append(pa_type.list_size if isinstance(pa_type, pa.FixedSizeListType) else None)
        pa_type = pa_type.value_type
    return lengths, pa_type


def _has_fast_path(column: pa.ChunkedArray) -> bool:
    """Bools and numbers have one, as do lists of numbers and arrays of a fixed shape, unless a row is null."""
    if column.null_count:
        return False
    lengths, value_type = _unwrap_lists(column.type)
    if isinstance(column.type, _ArrayXDExtensionType):
        return _is_number(value_type) and None not in lengths
    return pa.types.is_boolean(column.type) or (_is_number(value_type) and len(lengths) <= 1)


def _regular_column_to_numpy(column: pa.ChunkedArray) -> Optional[np.ndarray]:
    """Copy the rows into one writable array. Return None if their lengths differ."""
    if isinstance(column.type, _ArrayXDExtensionType):
        return np.concatenate([chunk.to_numpy() for chunk in column.chunks])
    shape = [len(column)]
    while isinstance(column.type, _LIST_TYPES):
        lengths = pc.unique(pc.list_value_length(column))
        if len(lengths) != 1:
            return None
        shape.append(lengths[0].as_py())
        column = pc.list_flatten(column)
    return np.require(column.to_numpy(), requirements="W").reshape(shape)


def _ragged_column_to_numpy(column: pa.ChunkedArray) -> np.ndarray:
    """Return an array of objects, with an array for each row. Going chunk by chunk spares a copy of the values."""
    return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks])


def _column_to_numpy(column: pa.ChunkedArray) -> Optional[np.ndarray]:
    """Convert a column without a Python list of its rows. Return None if it needs the general path."""
    if len(column) == 0:
        return None
    if not _has_fast_path(column):
        return None
    regular = _regular_column_to_numpy(column)
    return _ragged_column_to_numpy(column) if regular is None else regular


def in_arrow_array_to_numpy(pa_array):
    if isinstance(pa_array, pa.ChunkedArray) and (values := _column_to_numpy(pa_array)) is not None:
        return values


def _empty_column_to_numpy(pa_type: pa.DataType) -> Optional[np.ndarray]:
    """Return no rows of numbers, bools or strings, in the declared shape. Return None for other types."""
    lengths, value_type = _unwrap_lists(pa_type)
    # If a length is open, stay flat: `torch.cat` joins that shape to rows of any length.
    shape = [0] if None in lengths else [0, *lengths]
    if _is_number(value_type) or pa.types.is_boolean(value_type):
        return np.empty(shape, value_type.to_pandas_dtype())
    if value_type in (pa.string(), pa.large_string()):
        return np.empty(shape, str)
    return None


def in_empty_case(column):
    return _empty_column_to_numpy(column.type)
