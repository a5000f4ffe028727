"""Random features, values, nulls and chunkings."""

import datetime
import decimal

import numpy as np
import pyarrow as pa
from hypothesis import note
from hypothesis import strategies as st

from datasets import Array2D, Array3D, ClassLabel, Dataset, DatasetInfo, Features, LargeList, List, Value

from .helpers import NUMBERS
from .oracle import python_values, retype, storage_type


TEMPORALS = [
    *["timestamp[s]", "timestamp[us]", "timestamp[ns]", "timestamp[ms, tz=Asia/Tokyo]", "date32", "date64"],
    *["duration[ms]", "duration[ns]", "time32[s]", "time64[us]", "time64[ns]"],
]
OTHERS = ["string", "large_string", "binary", "large_binary", "decimal128(9, 2)", "null"]

numbers = st.sampled_from(NUMBERS)
leaves = st.one_of(
    numbers.map(Value),
    numbers.map(Value),
    st.sampled_from(TEMPORALS + OTHERS).map(Value),
    st.just(ClassLabel(names=["a", "b", "c"])),
    st.builds(Array2D, st.tuples(st.sampled_from([None, 1, 2]), st.integers(1, 3)), numbers),
    st.builds(Array3D, st.just((2, 1, 2)), numbers),
)
features = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.builds(List, inner),
        st.builds(List, inner, st.integers(1, 2)),
        st.builds(LargeList, inner),
        st.dictionaries(st.sampled_from("abc"), inner, min_size=1, max_size=2),
    ),
    max_leaves=3,
)


def _scalars(type):
    if pa.types.is_integer(type):
        low = 0 if pa.types.is_unsigned_integer(type) else -(2 ** (type.bit_width - 1))
        high = low + 2**type.bit_width - 1
        return st.one_of(st.integers(0, 9), st.integers(low, high), st.sampled_from([low, high]))
    if pa.types.is_floating(type):
        return st.floats(width=type.bit_width).map(np.float16 if type == pa.float16() else float)
    if pa.types.is_date(type):
        return st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1))
    if pa.types.is_time(type):
        return st.integers(0, 86_399)
    if pa.types.is_temporal(type):
        return st.integers(-(10**9), 10**9)
    if pa.types.is_decimal(type):
        return st.integers(-(10**6), 10**6).map(lambda cents: decimal.Decimal(cents) / 100)
    if "string" in str(type):
        return st.text("aé\0", max_size=3)
    return st.binary(max_size=3) if "binary" in str(type) else st.booleans() if type == pa.bool_() else st.none()


def values(feature, nulls, length):
    """One value. `length` is that of every open list, or None for any."""

    def lists(items, size):
        size = length if size is None else size
        return st.lists(items, min_size=size or 0, max_size=3 if size is None else size)

    if isinstance(feature, dict):
        value = st.fixed_dictionaries({name: values(field, nulls, length) for name, field in feature.items()})
    elif isinstance(feature, (List, LargeList)):
        size = getattr(feature, "length", -1)
        value = lists(values(feature.feature, nulls, length), None if size < 0 else size)
    elif hasattr(feature, "shape"):
        value = values(Value(feature.dtype), nulls, length)
        for size in reversed(feature.shape):
            value = lists(value, size)
    else:
        value = st.integers(0, 2) if isinstance(feature, ClassLabel) else _scalars(feature.pa_type)
    return st.one_of(value, value, value, st.none()) if nulls else value


def _array(rows, feature):
    type = Features({"x": feature}).type[0].type
    return retype(pa.array(rows, storage_type(type)), type)


@st.composite
def tables(draw, features=features, nulls=st.booleans(), min_rows=0):
    """A dataset with the column "x", in chunks that start in the middle of their buffers."""
    feature = draw(features)
    value = values(feature, draw(nulls), draw(st.sampled_from([None, None, 0, 1, 2, 2])))
    chunks = []
    for number in range(draw(st.integers(1, 3))):
        rows = draw(st.lists(value, min_size=min_rows if number == 0 else 0, max_size=4))
        before = draw(st.lists(value, max_size=1))
        chunks.append(_array([*before, *rows, *before], feature).slice(len(before), len(rows)))
    table = pa.table({"x": pa.chunked_array(chunks)})
    note(f"{table.schema.types[0]}: {[python_values(pa.chunked_array([chunk])) for chunk in chunks]}")
    return Dataset(table, info=DatasetInfo(features=Features({"x": feature})))
