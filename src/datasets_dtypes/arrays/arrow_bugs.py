"""Every workaround for a bug or a gap of pyarrow. "All releases" are 16, the oldest supported, to 27."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import pyarrow as pa

from . import layout
from .casts import DType


_WITHOUT_KERNELS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def with_kernels(array: pa.Array) -> pa.Array:
    """Return the array with its `string_view` and `binary_view` values cast to large strings and large binary.

    In all releases, `take`, `filter` and `fill_null` have no kernel for the view types.
    """
    return layout.rebuilt(array, lambda values: values.cast(_WITHOUT_KERNELS.get(values.type, values.type)))


def has_take_bug(type: pa.DataType) -> bool:
    """Return whether the type has fixed-size lists within fixed-size lists.

    On a slice of those, `take` and `filter` pick the wrong values, in 27 but not in 16:
    `pa.array([[[1], [2]], [[3], [4]]], pa.list_(pa.list_(pa.int8(), 1), 2))[1:].take([0])`.
    """
    return layout.has_part(type, _is_fixed_within_fixed)


def _is_fixed_within_fixed(type: pa.DataType) -> bool:
    return isinstance(type, pa.FixedSizeListType) and layout.list_size(type.value_type) is not None


def take(array: pa.Array, positions: pa.Array) -> pa.Array:
    """Return `array.take(positions)`, also for the types that `with_kernels` and `has_take_bug` describe."""
    if has_take_bug(array.type):
        array = pa.concat_arrays([array])  # a copy, since the bug only affects slices
    try:
        return array.take(positions)
    except pa.ArrowNotImplementedError:
        return with_kernels(array).take(positions).cast(array.type)


def breaks_writing(array: pa.Array) -> bool:
    """Return whether this valid array must be `repacked` before it is cast or written.

    Before 21, lists whose first offset is not 0 are written as a broken file: `from_arrays([1, 3], [1, 2, 3])`.
    For a list with no values, see `count_bytes`.
    """
    array = getattr(array, "storage", array)
    if isinstance(array, pa.StructArray):
        return any(breaks_writing(array.field(index)) for index in range(array.type.num_fields))
    if not layout.is_list(array.type):
        return False
    values = layout.as_lists(array).values
    if len(array) == 0 or len(values) == 0:
        return True
    starts_late = layout.list_size(array.type) is None and int(layout.offsets_in(array)[0]) > 0
    return starts_late or breaks_writing(values)


def repacked(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the same values in new buffers that hold nothing else."""
    chunks = [take(chunk, pa.array(np.arange(len(chunk)))) for chunk in column.chunks]
    return pa.chunked_array(chunks, column.type)


def safe_for_take(tables: Iterable[tuple[object, pa.Table]]) -> Iterator[tuple[object, pa.Table]]:
    """Yield each key and table, with the columns `repacked` that `has_take_bug` describes."""
    schema = None
    for key, table in tables:
        if schema is None or not table.schema.equals(schema):
            schema = table.schema
            misread = [position for position, type in enumerate(schema.types) if has_take_bug(type)]
        for position in misread:
            table = table.set_column(position, schema.field(position), repacked(table.column(position)))
        yield key, table


def count_bytes(lists: pa.Array) -> int:
    """Return `lists.nbytes`. In all releases, that crashes the process if the values have no buffer."""
    return 0 if lists.buffers()[-1] is None else lists.nbytes


def flatten(lists: pa.Array) -> pa.Array:
    """Return the values of the lists that are not null.

    In all releases, `flatten` fails where the result is empty and has an extension type within a list or a struct.
    """
    is_empty = len(lists) == 0 or (lists.null_count and layout.lengths(lists).max() <= 0)
    if is_empty:
        return layout.as_lists(lists).values.slice(0, 0)
    return layout.as_lists(lists).flatten()


def converts_to_array(scalar: pa.Scalar) -> bool:
    """Return whether `pa.array([scalar])` works.

    In all releases it fails on the null type or on only null lists within a scalar, as in
    `pa.array([[None]], pa.list_(pa.list_(pa.int8())))[0]`.
    """
    if layout.has_part(scalar.type, pa.types.is_null):
        return False
    try:
        return bool(pa.array([scalar]).type == scalar.type)
    except (pa.ArrowException, TypeError):
        return False


@cache
def lasting(dtype: DType) -> DType:
    """Return an equal dtype that is never freed.

    In 27, `pa.array` uses the dtype of a sequence's first datetime64 array even after that array is freed.
    """
    return dtype
