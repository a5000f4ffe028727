"""Helpers for Arrow's types, and for viewing its buffers as NumPy arrays."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias, TypeGuard

import numpy as np
import pyarrow as pa

from .casts import Array, DType


ArrowColumn: TypeAlias = pa.Array | pa.ChunkedArray
ListType: TypeAlias = pa.ListType | pa.LargeListType | pa.FixedSizeListType
ListArray: TypeAlias = pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray

MAX_OFFSET = np.iinfo(np.int32).max
STRINGS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())  # of text or bytes, with offsets
_OFFSETS_PER_PART = 1 << 16
_NUMBERS: dict[int, DType] = {
    pa.from_numpy_dtype(dtype).id: dtype for dtype in map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split())
}


def number_dtype(type: pa.DataType) -> DType | None:
    """Return the NumPy dtype of a bool, int or float type."""
    return _NUMBERS.get(type.id)


def is_list(type: object) -> TypeGuard[ListType]:
    return isinstance(type, ListType) and not isinstance(type, pa.MapType)


def shape_and_values(arrayxd: pa.DataType) -> tuple[list[int | None], pa.DataType]:
    """Return the shape and value type of an Array2D to Array5D. A dimension of variable length is None."""
    shape = list(getattr(arrayxd, "shape"))
    values = getattr(arrayxd, "storage_type")
    for _ in shape:
        values = values.value_type
    return shape, values


def as_lists(array: pa.Array) -> ListArray:
    assert isinstance(array, ListArray)
    return array


def as_struct(array: pa.Array) -> pa.StructArray:
    assert isinstance(array, pa.StructArray)
    return array


def item_type(lists: pa.DataType) -> pa.DataType:
    assert is_list(lists)
    item: pa.DataType = lists.value_type
    return item


def offset_dtype(type: pa.DataType) -> DType:
    is_large = isinstance(type, pa.LargeListType) or type in (pa.large_string(), pa.large_binary())
    return np.dtype("int64" if is_large else "int32")


def offsets_in(lists: pa.Array) -> Array:
    assert isinstance(lists, (pa.ListArray, pa.LargeListArray))
    return lists.offsets.to_numpy()


def nulls(count: int, type: pa.DataType) -> pa.Array:
    result: pa.Array = pa.nulls(count, type)  # type: ignore[call-overload]  # the stubs list only concrete types
    return result


def as_buffer(values: Array) -> pa.Buffer:
    return pa.py_buffer(values)  # type: ignore[arg-type]  # NumPy declares its buffer only from Python 3.12


def whole_of(buffer: pa.Buffer) -> pa.Buffer:
    """Return the buffer that this one is a slice of, such as a mapped file."""
    while (parent := buffer.parent) is not None:
        buffer = parent
    return buffer


def view_of(buffer: pa.Buffer | None, dtype: DType, count: int = -1, first_byte: int = 0) -> Array:
    view: Array = np.frombuffer(buffer, dtype, count, first_byte)  # type: ignore[call-overload]  # as above
    return view


def is_text(type: pa.DataType) -> bool:
    return bool(pa.types.is_string(type) or pa.types.is_large_string(type) or pa.types.is_string_view(type))


def is_bytes(type: pa.DataType) -> bool:
    checks = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view, pa.types.is_fixed_size_binary)
    return any(check(type) for check in checks)


def is_json(type: object) -> bool:
    return getattr(type, "extension_name", None) == "arrow.json"


def unwrap(array: pa.Array) -> pa.Array:
    """Return the values behind an extension or dictionary array."""
    while isinstance(array, pa.ExtensionArray):
        array = array.storage
    return array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array


def retyped(type: pa.DataType, replace: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Return `type` with `replace` applied to itself and to each type within."""
    type = replace(type)
    if isinstance(type, pa.StructType):
        return pa.struct([child.with_type(retyped(child.type, replace)) for child in type])
    if not is_list(type):
        return type
    return _with_item_type(type, retyped(type.value_type, replace))


def _with_item_type(lists: pa.DataType, item: pa.DataType) -> pa.DataType:
    if isinstance(lists, pa.LargeListType):
        return pa.large_list(item)
    return pa.list_(item, getattr(lists, "list_size", -1))


def list_size(type: pa.DataType) -> int | None:
    return int(type.list_size) if isinstance(type, pa.FixedSizeListType) else None


def rebuilt(
    array: pa.Array, convert: Callable[[pa.Array], pa.Array], keeps: Callable[[pa.DataType], bool] = lambda _: False
) -> pa.Array:
    """Return `array` with `convert` applied to its innermost values.

    A list or an extension type for which `keeps` is true counts as one such value.
    """
    while isinstance(array, pa.ExtensionArray) and not keeps(array.type):
        array = array.storage
    type = array.type
    if isinstance(type, pa.StructType) and type.num_fields:
        fields = [rebuilt(as_struct(array).field(index), convert, keeps) for index in range(type.num_fields)]
        mask = array.is_null() if array.null_count else None
        return pa.StructArray.from_arrays(fields, names=[field.name for field in type], mask=mask)
    if not is_list(type) or keeps(type):
        return convert(array)
    values = rebuilt(as_lists(array).values, convert, keeps)
    buffers = array.buffers()[: type.num_buffers]
    return pa.Array.from_buffers(_with_item_type(type, values.type), len(array), buffers, -1, array.offset, [values])


def leaf_types(type: pa.DataType, path: str = "") -> Iterator[tuple[str, pa.DataType]]:
    """Yield the innermost types, with the path of their field, such as ".a.b"."""
    type = getattr(type, "storage_type", type)
    if is_list(type):
        yield from leaf_types(type.value_type, path)
    elif isinstance(type, pa.StructType):
        for field in type:
            yield from leaf_types(field.type, f"{path}.{field.name}")
    else:
        yield path, type


def has_part(type: pa.DataType, matches: Callable[[pa.DataType], bool]) -> bool:
    """Return whether the type, or any type within it or behind its extension, matches."""
    if matches(type):
        return True
    type = getattr(type, "storage_type", type)
    return any(has_part(type.field(index).type, matches) for index in range(type.num_fields))


def holds_extension(type: pa.DataType) -> bool:
    return has_part(type, lambda part: isinstance(part, pa.BaseExtensionType))


def without_extensions(array: pa.Array) -> pa.Array:
    return rebuilt(array, lambda values: values)


def chunks_of(array: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    """Return at least one chunk. Tiny chunks, as a gather leaves them, are joined."""
    if not isinstance(array, pa.ChunkedArray):
        return [array]
    if array.num_chunks == 0:
        return [nulls(0, array.type)]
    if array.num_chunks > 1 and len(array) < 16 * array.num_chunks:
        with suppress(pa.ArrowInvalid, pa.ArrowCapacityError):  # too many values for 32-bit offsets
            return [joined(array)]
    return list(array.chunks)


def joined(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return one array. It is a copy if, and only if, there were several chunks."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks == 0:
        return nulls(0, array.type)
    if array.num_chunks > 8:  # a table joins its chunks without making a Python object of each
        array = pa.Table.from_arrays([array], [""]).combine_chunks().column(0)
    if array.num_chunks == 1:
        return array.chunk(0)  # type: ignore[return-value]  # the stubs say that it stays chunked
    return array.combine_chunks()


def chunked(chunks: Sequence[pa.Array]) -> pa.Array | pa.ChunkedArray:
    """Return these chunks as one column, with no copy."""
    return chunks[0] if len(chunks) == 1 else pa.chunked_array(chunks)


def values_view(array: pa.Array, dtype: DType) -> Array:
    """Return a view of the values of a fixed-width array. Null slots hold arbitrary values."""
    if dtype.kind == "b":  # packed as bits, so there is nothing to view
        return np.asarray((array.fill_null(False) if array.null_count else array).to_numpy(zero_copy_only=False))
    if len(array) == 0:
        return np.empty(0, dtype)
    return view_of(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def missing(array: pa.Array | pa.ChunkedArray) -> Array:
    """Return a boolean mask of the nulls."""
    return np.asarray(joined(array.is_null()).to_numpy(zero_copy_only=False))


def from_values(values: Array, nulls: Array | None = None) -> pa.Array:
    """Return a 1-D NumPy array as an Arrow array, which may share its memory."""
    return pa.array(values, mask=nulls if nulls is not None and nulls.any() else None)


def filled(array: pa.Array) -> tuple[Array, Array]:
    """Return the numbers, with zeros for nulls, and a boolean mask of the nulls."""
    values = values_view(array, np.dtype(number_dtype(array.type)))
    if not array.null_count:
        return values, np.zeros(len(array), dtype=bool)
    nulls = missing(array)
    return np.where(nulls, values.dtype.type(0), values), nulls


def lengths(lists: pa.Array) -> Array:
    """Return the length of each list, and -1 for a null one."""
    if isinstance(lists, pa.FixedSizeListArray):
        result = np.full(len(lists), lists.type.list_size, dtype=np.int64)
    elif len(lists) == 0:
        return np.empty(0, dtype=np.int64)
    else:
        offsets = offsets_in(lists)
        result = np.subtract(offsets[1:], offsets[:-1], dtype=np.int64)
    if lists.null_count:
        result[missing(lists)] = -1
    return result


def rectangle(array: pa.Array, dims: Sequence[int | None]) -> tuple[tuple[int, ...], pa.Array] | None:
    """Return the rows' shared shape and a slice of their innermost values, or None for null or ragged lists."""
    shape = []
    for declared in dims:
        array = getattr(array, "storage", array)
        if array.null_count:
            return None
        if len(array) == 0:
            start = 0
            size = declared or 0
        elif isinstance(array, pa.FixedSizeListArray):
            size = array.type.list_size
            start = array.offset * size
        else:
            offsets = offsets_in(array)
            start = int(offsets[0])
            size = int(offsets[1]) - start
            if not _have_length(offsets[1:], size):
                return None
        shape.append(size)
        array = as_lists(array).values.slice(start, len(array) * size)
    return tuple(shape), array


def _have_length(offsets: Array, size: int) -> bool:
    """Return whether each list has this length. The offsets are compared in parts, to save memory."""
    for first in range(0, len(offsets) - 1, _OFFSETS_PER_PART):
        part = offsets[first : first + _OFFSETS_PER_PART + 1]
        if (part[1:] - part[:-1] != size).any():
            return False
    return True


def common_rectangle(
    chunks: Sequence[pa.Array], dims: Sequence[int | None]
) -> tuple[tuple[int, ...], pa.Array | pa.ChunkedArray] | None:
    """Return the `rectangle` of a whole column, or None if its chunks differ in shape. `chunks` is not empty."""
    shape: tuple[int, ...] = ()
    values: list[pa.Array] = []
    for chunk in [chunk for chunk in chunks if len(chunk)] or chunks[:1]:
        found = rectangle(chunk, dims)
        if found is None or (values and found[0] != shape):
            return None
        shape = found[0]
        values.append(found[1])
    return shape, chunked(values)


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(np.maximum(lengths, 0), out=offsets[1:])
    return offsets


def from_lengths(lengths: Array, values: pa.Array, large: bool = False) -> pa.Array:
    """Return lists of these lengths over `values`: the inverse of `lengths` and `flatten`."""
    offsets = offsets_of(lengths)
    is_null = lengths < 0
    mask = pa.array(is_null) if is_null.any() else None
    if large:
        return pa.LargeListArray.from_arrays(pa.array(offsets, pa.int64()), values, mask=mask)
    if offsets[-1] > MAX_OFFSET:
        raise TooManyValues(int(offsets[-1]))
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values, mask=mask)


def nested(values: pa.Array, shape: Sequence[int]) -> pa.Array:
    """Return flat values in C order as nested lists of this shape."""
    if len(values) > MAX_OFFSET:
        raise TooManyValues(len(values))
    for axis in range(len(shape) - 1, 0, -1):
        offsets = np.arange(math.prod(shape[:axis]) + 1, dtype=np.int32)
        offsets *= shape[axis]
        values = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)
    return values


class TooManyValues(OverflowError):
    def __str__(self) -> str:
        return f"an overflow of Arrow's offsets, with {self.args[0]:,} values"


def is_overflow(error: Exception) -> bool:
    """Return whether an array would have had over 2**31 values or bytes.

    Arrow and `datasets` raise several different errors for that.
    """
    if isinstance(error, (TooManyValues, pa.ArrowCapacityError)):
        return True
    return any(words in str(error) for words in ("offset overflow", "There was an overflow"))
