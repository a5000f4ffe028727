"""The fix itself: Arrow columns as NumPy arrays of their own dtype.

The pull request holds all that follows the imports, in `formatting/formatting.py` of `datasets`. So it uses no more
than that file imports, and is written in its style.
"""

from typing import Any, Optional, Union

import numpy as np
import pyarrow as pa


# The writer narrows these by name to save disk. Nobody declared the narrow type, and training breaks on it.
TOKEN_COLUMNS = {
    "input_ids": pa.int32(),
    "attention_mask": pa.int8(),
    "token_type_ids": pa.int8(),
    "special_tokens_mask": pa.int8(),
}


def list_dims(pa_type: pa.DataType) -> tuple[list[Optional[int]], pa.DataType]:
    """The length that each level of lists declares (None where it is open), and the type of the values within."""
    if hasattr(pa_type, "ndims"):  # Array2D to Array5D
        return list(pa_type.shape), list_dims(pa_type.storage_type)[1]
    if isinstance(pa_type, (pa.ListType, pa.LargeListType, pa.FixedSizeListType)) and not pa.types.is_map(pa_type):
        dims, value_type = list_dims(pa_type.value_type)
        return [getattr(pa_type, "list_size", None), *dims], value_type
    return [], pa_type


def widen_token_columns(pa_table: pa.Table) -> pa.Table:
    """The table with int64 in place of the types that the writer chose for tokens."""
    for name in TOKEN_COLUMNS.keys() & pa_table.column_names:
        dims, value_type = list_dims(pa_table[name].type)
        if value_type == TOKEN_COLUMNS[name]:
            wide = pa.int64()
            for size in reversed(dims):
                wide = pa.list_(wide, size or -1)
            pa_table = pa_table.set_column(pa_table.column_names.index(name), name, pa_table[name].cast(wide))
    return pa_table


def rectangle(array: pa.Array, dims: list[Optional[int]]) -> Optional[tuple[tuple[int, ...], pa.Array]]:
    """The shape that all rows share and their innermost values, or None if lists are null or differ in length."""
    shape = []
    for declared in dims:
        array = getattr(array, "storage", array)
        if array.null_count:
            return None
        if len(array) == 0:
            start, size = 0, declared or 0
        elif isinstance(array, pa.FixedSizeListArray):
            start, size = array.offset * array.type.list_size, array.type.list_size
        else:
            offsets = array.offsets.to_numpy()
            start, size = int(offsets[0]), int(offsets[1] - offsets[0])
            for first in range(1, len(array), 1 << 16):  # in slabs, so that the check needs little memory
                slab = offsets[first : first + (1 << 16) + 1]
                if (slab[1:] - slab[:-1] != size).any():
                    return None
        shape.append(size)
        array = array.values.slice(start, len(array) * size)
    return tuple(shape), array


def common_rectangle(array: Any, dims: list[Optional[int]]) -> Optional[tuple[tuple[int, ...], Any]]:
    """The same for an array that may be chunked."""
    shape, values = None, []
    for chunk in [chunk for chunk in getattr(array, "chunks", [array]) if len(chunk)] or [pa.nulls(0, array.type)]:
        found = rectangle(chunk, dims)
        if found is None or shape not in (None, found[0]):
            return None
        shape = found[0]
        values.append(found[1])
    return shape or (), values[0] if len(values) == 1 else pa.chunked_array(values)


def flat_to_numpy(array: Union[pa.Array, pa.ChunkedArray]) -> "np.ndarray[Any, Any]":
    """A writable array, at the cost of one copy. Writing to a view of a memory-mapped file would crash."""
    is_joined = len(array) > 0 and getattr(array, "num_chunks", 1) > 1
    if is_joined:  # a table joins its chunks without making a Python object of each
        array = pa.table([array], names=[""]).combine_chunks().column(0).chunk(0)
    values: "np.ndarray[Any, Any]" = array.to_numpy(zero_copy_only=False)
    if is_joined and not values.flags.writeable:  # joining was the copy
        values = np.frombuffer(array.buffers()[1], values.dtype, len(array), array.offset * values.itemsize)
    return values if values.flags.writeable else values.copy()


def column_to_numpy(array: Union[pa.Array, pa.ChunkedArray]) -> Optional["np.ndarray[Any, Any]"]:
    """A column of primitive values in rows of one shape, or any column with no rows. None for the others."""
    dims, value_type = list_dims(array.type)
    if len(array) and (not pa.types.is_primitive(value_type) or pa.types.is_time(value_type)):
        return None
    found = common_rectangle(array, dims) if dims else ((), array)
    if found is None:
        return None
    values = flat_to_numpy(found[1]).reshape(len(array), *found[0])
    return values.astype(str) if pa.types.is_string(value_type) or pa.types.is_large_string(value_type) else values
