import numpy as np
import pyarrow as pa
import pytest

from datasets import Array2D, Dataset, Features, LargeList, List, Value
from datasets.formatting.formatting import NumpyArrowExtractor


def extract(values, feature):
    """From the middle of a column, in several chunks."""
    table = Dataset.from_dict({"x": values * 3}, features=Features({"x": feature})).data.table
    chunks = table.slice(len(values), len(values)).to_batches(2)
    return NumpyArrowExtractor().extract_column(pa.Table.from_batches(chunks, table.schema))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32"])
@pytest.mark.parametrize(
    "make_feature, shape",
    [
        (Value, ()),
        (lambda dtype: List(Value(dtype)), (2,)),
        (lambda dtype: List(Value(dtype)), (0,)),
        (lambda dtype: LargeList(Value(dtype)), (2,)),
        (lambda dtype: List(Value(dtype), 2), (2,)),
        (lambda dtype: Array2D((2, 3), dtype), (2, 3)),
    ],
)
@pytest.mark.parametrize("rows", [1, 5])
def test_rows_of_one_shape_become_a_writable_array(dtype, make_feature, shape, rows):
    feature = make_feature(dtype)
    expected = np.arange(rows * np.prod(shape, dtype=int)).astype(dtype).reshape(rows, *shape)
    result = extract(expected.tolist(), feature)
    np.testing.assert_array_equal(result, expected, strict=True)
    assert result.flags.writeable


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32"])
def test_no_rows_keep_the_shape_that_is_declared(dtype):
    features = [Value(dtype), List(Value(dtype), 2), Array2D((2, 3), dtype)]
    for feature, shape in zip(features, [(0,), (0, 2), (0, 2, 3)]):
        result = extract([], feature)
        assert (result.dtype, result.shape, result.flags.writeable) == (dtype, shape, True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32"])
@pytest.mark.parametrize("lists", [List, LargeList])
def test_no_rows_of_open_lists_are_flat(dtype, lists):
    result = extract([], lists(Value(dtype)))
    assert (result.dtype, result.shape, result.flags.writeable) == (dtype, (0,), True)


@pytest.mark.parametrize("values", [[[1], [2, 3]], [[1], None]])
def test_ragged_and_null_rows_stay_objects(values):
    result = extract(values, List(Value("int32")))
    assert result.dtype == object
    assert [None if row is None else row.tolist() for row in result] == values


@pytest.mark.parametrize("lengths", [[1, 3], [0, 0, 1], [5000, 1, 5000]])
def test_short_and_long_ragged_rows(lengths):
    values = [list(range(length)) for length in lengths]
    assert [row.tolist() for row in extract(values, List(Value("int32")))] == values


def test_no_strings_stay_strings():
    assert extract([], Value("string")).dtype.kind == "U"


@pytest.mark.parametrize("key", [[2, 0, 2], np.array([1]), slice(1, None), range(2, -1, -1), []])
def test_shuffled_rows(key):
    dataset = Dataset.from_dict({"x": [10, 20, 30]}).select([2, 0, 1])
    assert dataset[key]["x"] == np.array([30, 10, 20])[key if isinstance(key, slice) else list(key)].tolist()


def test_a_null_number_is_nan():
    np.testing.assert_array_equal(extract([[1, None], [2, 3]], List(Value("int32"))), [[1, np.nan], [2, 3]])
