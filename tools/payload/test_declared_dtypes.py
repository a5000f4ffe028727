from unittest.mock import patch

import numpy as np
import pytest

from datasets import Array2D, Dataset, Features, List, Value, load_from_disk


@pytest.fixture(autouse=True)
def declared_dtypes(monkeypatch):
    monkeypatch.setattr("datasets.config.LEGACY_DTYPES", False)


@pytest.fixture(params=["numpy", "torch", "jax", "tensorflow"])
def format_type(request):
    pytest.importorskip(request.param)
    return request.param


def make_dataset(values, feature):
    return Dataset.from_dict({"x": values}, features=Features({"x": feature}))


@pytest.mark.parametrize("values", [[[1, 2], [3, 4]], [[1], [2, 3]]])
def test_list_keeps_its_dtype(format_type, values):
    dataset = make_dataset(values, List(Value("int32"))).with_format(format_type)
    for row in (dataset[1]["x"], dataset[:]["x"][1], dataset[[1, 0]]["x"][0]):
        np.testing.assert_array_equal(np.asarray(row), np.int32(values[1]), strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "float16", "float32"])
def test_no_rows_keep_their_dtype_and_shape(format_type, dtype):
    features = [Value(dtype), List(Value(dtype)), List(Value(dtype), 2), Array2D((2, 3), dtype)]
    for feature, shape in zip(features, [(0,), (0, 0), (0, 2), (0, 2, 3)]):
        column = np.asarray(make_dataset([], feature).with_format(format_type)[:]["x"])
        assert (column.dtype, column.shape) == (dtype, shape)


@pytest.mark.parametrize(
    "dtype, kind", [("timestamp[s]", "M"), ("duration[s]", "m"), ("string", "U"), ("binary", "O")]
)
def test_no_rows_of_other_types(format_type, dtype, kind):
    column = make_dataset([], Value(dtype)).with_format(format_type)[:]["x"]
    assert len(column) == 0
    if format_type == "numpy" or kind in "mM":
        assert column.dtype.kind == kind


def test_float64_is_exact_unless_legacy(format_type):
    dataset = make_dataset([1700000000.123], Value("float64")).with_format(format_type)
    with pytest.importorskip("jax").enable_x64() if format_type == "jax" else np.errstate():
        assert float(dataset[:]["x"][0]) == 1700000000.123
        with patch("datasets.config.LEGACY_DTYPES", True):
            assert float(dataset[:]["x"][0]) == 1700000000.0


def test_token_columns_stay_int64():
    dataset = Dataset.from_dict({"input_ids": [[1, 2], [3]], "attention_mask": [[1, 1], [1, 0]]}).with_format("numpy")
    assert dataset[0]["input_ids"].dtype == dataset["attention_mask"][:].dtype == np.int64


@pytest.mark.parametrize("values", [[[1], [2]], [[1], [2, 3]]])
def test_results_are_writable_copies(tmp_path, values):
    make_dataset(values, List(Value("int32"))).save_to_disk(tmp_path)
    dataset = load_from_disk(tmp_path).with_format("numpy")
    dataset[:]["x"][0][0] = dataset[0]["x"][0] = 7
    assert dataset.to_dict()["x"] == values


def test_cached_results_do_not_cross_modes(tmp_path):
    make_dataset([0.1], Value("float64")).save_to_disk(tmp_path)
    dataset = load_from_disk(tmp_path).with_format("numpy")
    for legacy, dtype in [(True, "float32"), (False, "float64")]:
        with patch("datasets.config.LEGACY_DTYPES", legacy):
            assert dataset.map(lambda batch: {"y": batch["x"]}, batched=True).features["y"] == Value(dtype)
