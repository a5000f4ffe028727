"""What each format should return, worked out in plain Python from pyarrow's own Python values."""

import numpy as np
import pyarrow as pa


def storage_type(type, replace=lambda type: type):
    """`type` without extension types."""
    type = getattr(type, "storage_type", type)
    if pa.types.is_struct(type):
        return pa.struct({field.name: storage_type(field.type, replace) for field in type})
    if _is_list(type):
        item = storage_type(type.value_type, replace)
        return pa.large_list(item) if pa.types.is_large_list(type) else pa.list_(item, getattr(type, "list_size", -1))
    return replace(type)


def retype(array, type):
    """The same buffers as another type. `Array.view` miscounts nested arrays of the null type."""
    array = getattr(array, "storage", array)
    if isinstance(type, pa.BaseExtensionType):
        return type.wrap_array(retype(array, type.storage_type))
    if pa.types.is_struct(type):
        fields = [retype(array.field(field.name), field.type) for field in type]
        return pa.StructArray.from_arrays(fields, fields=list(type), mask=array.is_null())
    if not _is_list(type):
        return array if array.type == type else array.view(type)
    buffers, values = array.buffers()[: type.num_buffers], retype(array.values, type.value_type)
    return pa.Array.from_buffers(type, len(array), buffers, offset=array.offset, children=[values])


def _is_list(type):
    return pa.types.is_list(type) or pa.types.is_large_list(type) or pa.types.is_fixed_size_list(type)


def _time_dtype(type):
    if pa.types.is_timestamp(type):
        return f"datetime64[{type.unit}]"
    if pa.types.is_duration(type) or type == pa.time64("ns"):
        return f"timedelta64[{type.unit}]"
    return {pa.date32(): "datetime64[D]", pa.date64(): "datetime64[ms]"}.get(type)


def python_values(array):
    """The rows of a chunked array. Dates and durations are counts of their unit, which no Python type rounds."""
    plain = storage_type(
        array.type, lambda type: pa.type_for_alias(f"int{type.bit_width}") if _time_dtype(type) else type
    )
    return [row for chunk in array.chunks for row in retype(chunk, plain).to_pylist()]


def _objects(items):
    result = np.empty(len(items), dtype=object)
    for index, item in enumerate(items):
        result[index] = item
    return result


def _flat(type, values):
    if pa.types.is_struct(type):
        present = [value for value in values if value is not None]
        fields = {field.name: iter(_field(field.type, [value[field.name] for value in present])) for field in type}
        return _objects([value and {name: next(rows) for name, rows in fields.items()} for value in values])
    if dtype := _time_dtype(type):
        return np.array([-(2**63) if value is None else value for value in values], dtype="int64").view(dtype)
    has_nulls = any(value is None for value in values)
    if pa.types.is_floating(type):
        return np.array([np.nan if value is None else value for value in values], dtype=f"float{type.bit_width}")
    if pa.types.is_integer(type) and has_nulls and all(value is None or float(value) == value for value in values):
        return np.array([np.nan if value is None else value for value in values], dtype="float64")
    if (pa.types.is_integer(type) or pa.types.is_boolean(type)) and not has_nulls:
        return np.array(values, dtype=str(type))
    if "string" in str(type) and not has_nulls and not any(value.endswith("\0") for value in values):
        return np.array(values, dtype=str)
    return _objects(values)


def _field(type, rows):
    """A null is None, and has no say in the dtype of the others."""
    if _is_list(getattr(type, "storage_type", type)):
        return batch(type, rows, is_field=True)
    if not (_time_dtype(type) or pa.types.is_integer(type) or pa.types.is_floating(type) or type == pa.bool_()):
        return batch(type, rows)
    present = iter(batch(type, [row for row in rows if row is not None]))
    return [None if row is None else next(present) for row in rows]


def batch(type, rows, is_field=False):
    """The NumPy result for these Python rows of an Arrow type."""
    dims, spreads = [], []
    while _is_list(getattr(type, "storage_type", type)):
        shape = getattr(type, "shape", [getattr(type, "list_size", None)])
        is_fixed = hasattr(type, "shape") and shape[0] is not None
        spreads += [is_fixed and not (dims or is_field), *[is_fixed] * (len(shape) - 1)]
        dims += shape
        for _ in shape:
            type = getattr(type, "storage_type", type).value_type
    values = []

    def numbered(item, depth):
        if depth == len(dims):
            values.append(item)
            return len(values) - 1
        if item is None and spreads[depth]:
            item = [None] * dims[depth]
        return None if item is None else [numbered(each, depth + 1) for each in item]

    positions = [numbered(row, 0) for row in rows]
    return _nested(_flat(type, values), positions, dims)


def _nested(flat, rows, dims):
    shape, level = [len(rows)], rows
    for declared in dims:
        lengths = {None if item is None else len(item) for item in level} or {declared or 0}
        if len(lengths) > 1 or None in lengths:
            return _objects([None if row is None else _nested(flat, row, dims[1:]) for row in rows])
        shape.append(lengths.pop())
        level = [each for item in level for each in item]
    return flat[np.array(level, dtype=int)].reshape(shape)


def promoted(type, rows):
    """The type that a column would need for a read to give what the function of a `map` gets."""
    rows = [row for row in rows if row is not None]
    if hasattr(type, "ndims"):
        for _ in type.shape:
            rows = [item for row in rows if row is not None for item in row]
        value_type = promoted(pa.from_numpy_dtype(type.value_type), rows)
        return type.__class__(type.shape, value_type.to_pandas_dtype().__name__)
    if pa.types.is_struct(type):
        return pa.struct({field.name: promoted(field.type, [row[field.name] for row in rows]) for field in type})
    if pa.types.is_list(type) or pa.types.is_large_list(type) or pa.types.is_fixed_size_list(type):
        items = [item for row in rows for item in row]
        return pa.list_(promoted(type.value_type, items), getattr(type, "list_size", -1))
    if type == pa.uint64():
        return pa.int64() if all(number < 2**63 for number in rows) else type
    if pa.types.is_integer(type) and type.bit_width < 64:
        return pa.int64()
    return pa.float32() if type == pa.float16() else type


def as_scalar(item):
    """As in stock, a column gives one bool or time as an array of no dimension."""
    assert not isinstance(item, (np.bool_, np.datetime64))
    return item[()] if isinstance(item, np.ndarray) and not item.ndim and item.dtype.kind in "bM" else item


def exactly(value):
    """A NumPy result as plain data that compares equal only with the same containers, dtypes, shapes and values."""
    if isinstance(value, dict):
        return {name: exactly(field) for name, field in value.items()}
    if isinstance(value, np.ma.MaskedArray):
        return "masked", exactly(np.ma.getmaskarray(value)), exactly(np.asarray(value.filled(0)))
    if isinstance(value, np.ndarray):
        dtype = "str" if value.dtype.kind == "U" else value.dtype.name
        return "array", dtype, value.shape, [exactly(item) for item in value.flat]
    return (
        type(value).__name__,
        str(value.dtype) if isinstance(value, (np.datetime64, np.timedelta64)) else "",
        _text(value),
    )


def _text(value):
    return repr(
        value.item() if isinstance(value, (np.floating, np.integer, np.bool_)) and value.dtype.kind != "m" else value
    )


class _AnyDtype:
    def __eq__(self, other):
        return True

    def __repr__(self):
        return "any"


def loosely(value, widen=None):
    """A result of any format as nested lists of (dtype, value). `widen` maps the dtypes of an expected result."""
    if isinstance(value, dict):
        return {name: loosely(field, widen) for name, field in value.items()}
    if isinstance(value, list) or type(value).__name__ == "RaggedTensor":
        return [loosely(item, widen) for item in value]
    if hasattr(value, "dtype") and not isinstance(value, (np.ndarray, np.generic)):
        value = np.asarray(value)
    if isinstance(value, np.ndarray):
        if value.size == 0 and value.dtype.kind not in "OU":
            dtype = (widen or {}).get(value.dtype.name, value.dtype.name)
            is_open = value.shape[0] == 0 and 0 in value.shape[1:] and value.dtype.kind in "biuf"
            return (0,) if is_open and widen else value.shape, dtype  # only torch widens, and has no such shape
        return [loosely(item, widen) for item in value] if value.ndim else loosely(value[()], widen)
    if isinstance(value, (str, bytes)):
        return str(value).encode() if isinstance(value, str) else value  # TensorFlow has one type for both
    if isinstance(value, np.generic):
        return (widen or {}).get(value.dtype.name, value.dtype.name), _text(value)
    return (_AnyDtype(), repr(value)) if isinstance(value, int) else value


def assert_reads_as(actual, expected, format):
    if format == "numpy":
        assert exactly(actual) == exactly(expected)
    else:
        widen = {"uint16": "int64", "uint32": "int64"} if format == "torch" else {}
        assert loosely(actual) == loosely(expected, widen)


def arrays_in(value):
    """Every NumPy array and torch tensor within a result."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, np.ndarray) or type(value).__module__ == "torch":
        yield value
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        for item in value if isinstance(value, list) else value.flat:
            yield from arrays_in(item)
