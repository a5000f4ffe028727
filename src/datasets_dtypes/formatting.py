"""Rectangular Arrow columns as NumPy arrays of their own dtype: the part that the package and the pull request share.

The pull request holds all that follows the imports, under private names, in `formatting/formatting.py` of `datasets`.
So it is written in that file's style. In the package, `arrays/plan.py` decides when these functions serve.
"""

from typing import Optional

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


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
        return list(pa_type.shape), list_dims(pa_type.storage_type)[1]  # type: ignore[attr-defined]
    if isinstance(pa_type, (pa.ListType, pa.LargeListType, pa.FixedSizeListType)) and not pa.types.is_map(pa_type):
        dims, value_type = list_dims(pa_type.value_type)
        return [getattr(pa_type, "list_size", None), *dims], value_type
    return [], pa_type


def flat_to_numpy(array: pa.ChunkedArray) -> np.ndarray:
    """A writable array, at the cost of one copy. Writing to a view of a memory-mapped file would crash."""
    is_joined = len(array) > 0 and getattr(array, "num_chunks", 1) > 1
    if is_joined:  # a table joins its chunks without making a Python object of each
        array = pa.table([array], names=[""]).combine_chunks().column(0).chunk(0)
    values = array.to_numpy(zero_copy_only=False)
    if is_joined and not values.flags.writeable:  # joining was the copy
        values = np.frombuffer(array.buffers()[1], values.dtype, len(array), array.offset * values.itemsize)  # type: ignore[attr-defined]
    return values if values.flags.writeable else values.copy()


def column_to_numpy(array: pa.ChunkedArray) -> Optional[np.ndarray]:
    """A column of primitive values in rows of one shape, or any column with no rows. None for the others."""
    dims, value_type = list_dims(array.type)
    shape = [len(array)]
    if len(array) == 0:
        is_text = pa.types.is_string(value_type) or pa.types.is_large_string(value_type)
        dtype = str if is_text else flat_to_numpy(pa.nulls(0, value_type)).dtype  # type: ignore[call-overload]
        return np.empty(shape + [size or 0 for size in dims], dtype)
    if not pa.types.is_primitive(value_type) or pa.types.is_time(value_type):
        return None
    if isinstance(array.type, pa.ExtensionType):
        array = array.cast(array.type.storage_type)
    for size in dims:
        if array.null_count or isinstance(array.type.value_type, pa.ExtensionType):  # list_flatten aborts on those
            return None
        if len(array) > 1:
            lengths = pc.min_max(pc.list_value_length(array))
            if lengths["min"] != lengths["max"]:
                return None
        values = pc.list_flatten(array)
        shape.append(len(values) // len(array) if len(array) else size or 0)
        array = values  # type: ignore[assignment]
    if dims and array.null_count and pa.types.is_integer(value_type):  # the rows without a null stay ints
        return None
    return flat_to_numpy(array).reshape(shape)
