"""The lines of the pull request that change no result. `tools/the_fix.py` puts each in its place.

A function whose name begins with `in_` stands for its body, and its parameters for the names that are known there.
"""

from typing import Optional

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datasets.features.features import _ArrayXDExtensionType
from datasets.formatting.formatting import _query_table


def recursive_tensorize(self, data_struct: dict):
    if isinstance(data_struct, dict):
        return {key: self.recursive_tensorize(value) for key, value in data_struct.items()}
    return self._recursive_tensorize(data_struct)


def in_query_with_indices(table, key, indices):
    return _query_table(table, _query_table(indices, key).column(0).to_numpy())


def in_fast_gather(self, indices, batch_indices):
    places = zip(batch_indices.tolist(), (indices - self._offsets[batch_indices]).tolist())
    rows = [self._batches[batch_idx].slice(place, 1) for batch_idx, place in places]
    return pa.Table.from_batches(rows, schema=self._schema)


def _list_dims(pa_type: pa.DataType) -> tuple[list[int], pa.DataType]:
    """The length that each level of lists declares (0 where it is open), and the type of the values within."""
    if isinstance(pa_type, (pa.ListType, pa.LargeListType, pa.FixedSizeListType)):
        dims, value_type = _list_dims(pa_type.value_type)
        return [getattr(pa_type, "list_size", 0), *dims], value_type
    return [], pa_type


def _column_to_numpy(column: pa.ChunkedArray) -> Optional[np.ndarray]:
    """The rows of a column of numbers that has no nulls, or of an empty column. None for the others."""
    is_array = isinstance(column.type, _ArrayXDExtensionType)
    dims, value_type = _list_dims(column.type.storage_type if is_array else column.type)
    dims = [max(size or 0, 0) for size in column.type.shape] if is_array else dims
    is_number = pa.types.is_integer(value_type) or pa.types.is_floating(value_type) or pa.types.is_boolean(value_type)
    if len(column) == 0 and (is_number or value_type in (pa.string(), pa.large_string())):
        # Where a length is open, only the flat shape joins rows of any length in torch.cat.
        return np.empty([0, *dims] if all(dims) else 0, value_type.to_pandas_dtype() if is_number else str)
    if not is_number or (not all(dims) if is_array else len(dims) > 1):
        return None
    values = column.cast(column.type.storage_type) if is_array else column
    shape = [len(column)]
    for size in dims:
        if values.null_count:
            return None
        lists = values
        values = pc.list_flatten(lists)
        shape.append(size or len(values) // max(len(lists), 1))
        is_uneven = len(lists) * shape[-1] != len(values)
        if is_uneven or (len(lists) > 1 and (pc.list_value_length(lists).to_numpy() != shape[-1]).any()):
            if len(dims) > 1 or values.null_count:
                return None
            is_small = len(values) < min(1000 * column.num_chunks, 2**24)  # and so quicker to convert as one chunk
            chunks = [column.combine_chunks()] if is_small else column.chunks
            return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in chunks])
    if values.null_count or not values.num_chunks:
        return None
    return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in values.chunks]).reshape(shape)


def in_arrow_array_to_numpy(pa_array):
    if isinstance(pa_array, pa.ChunkedArray) and (values := _column_to_numpy(pa_array)) is not None:
        return values
