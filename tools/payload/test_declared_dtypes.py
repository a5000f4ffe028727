import doctest
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from datasets import Array2D, Dataset, Features, IterableDataset, List, Value, load_from_disk
from datasets.fingerprint import fingerprint_transform


@pytest.fixture(autouse=True)
def declared_dtypes(monkeypatch):
    monkeypatch.setattr("datasets.config.LEGACY_DTYPES", False)


@pytest.fixture(params=["numpy", "torch", "jax", "tensorflow"])
def format_type(request):
    pytest.importorskip(request.param)
    return request.param


def make_dataset(values, feature, name="x"):
    return Dataset.from_dict({name: values}, features=Features({name: feature}))


@pytest.mark.parametrize("values", [[[1, 2], [3, 4]], [[1], [2, 3]]])
def test_list_keeps_its_dtype(format_type, values):
    dataset = make_dataset(values, List(Value("int32"))).with_format(format_type)
    for row in (dataset[1]["x"], dataset[:]["x"][1], dataset[[1, 0]]["x"][0]):
        np.testing.assert_array_equal(np.asarray(row), np.int32(values[1]), strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "float16", "float32"])
def test_no_rows_of_open_lists_are_flat(format_type, dtype):
    column = np.asarray(make_dataset([], List(Value(dtype))).with_format(format_type)[:]["x"])
    assert (column.dtype, column.shape) == (dtype, (0,))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "float16", "float32"])
def test_no_rows_keep_their_dtype_and_shape(format_type, dtype):
    features = [Value(dtype), List(Value(dtype), 2), Array2D((2, 3), dtype)]
    for feature, shape in zip(features, [(0,), (0, 2), (0, 2, 3)]):
        column = np.asarray(make_dataset([], feature).with_format(format_type)[:]["x"])
        assert (column.dtype, column.shape) == (dtype, shape)


def test_float64_is_exact_unless_legacy(format_type):
    dataset = make_dataset([1700000000.123], Value("float64")).with_format(format_type)
    with pytest.importorskip("jax").enable_x64() if format_type == "jax" else np.errstate():
        assert float(dataset[:]["x"][0]) == 1700000000.123
        with patch("datasets.config.LEGACY_DTYPES", True):
            assert float(dataset[:]["x"][0]) == 1700000000.0


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_null_row_keeps_the_float_dtype(format_type, dtype):
    dataset = make_dataset([[[1.0]], None], Array2D((1, 1), dtype)).with_format(format_type)
    assert np.asarray(dataset[:]["x"]).dtype == np.asarray(dataset[1]["x"]).dtype == dtype


def test_token_columns_stay_int64():
    dataset = Dataset.from_dict({"input_ids": [[1, 2], [3]], "attention_mask": [[1, 1], [1, 0]]}).with_format("numpy")
    assert dataset[0]["input_ids"].dtype == dataset["attention_mask"][:].dtype == np.int64
    grids = make_dataset([[[1, 2]], None], Array2D((1, 2), "int32"), "input_ids").with_format("numpy")
    assert grids.map(lambda batch: batch, batched=True)[0]["input_ids"].tolist() == [[1, 2]]


def test_mapped_streams_keep_float32_and_tokens():
    stream = make_dataset([1.0], Value("float32")).to_iterable_dataset().map(lambda _: {"input_ids": np.int32([1])})
    batch = next(stream.with_format("numpy").iter(1))
    assert (batch["x"].dtype, batch["input_ids"].dtype) == (np.float32, np.int64)


def test_map_stores_float16_beside_ints():
    dataset = make_dataset([[-1, 0.5]], List(Value("float16"))).with_format("numpy")
    assert dataset.map(lambda row: {"y": [max(0, value) for value in row["x"]]}).to_dict()["y"] == [[0, 0.5]]


def test_paths_that_keep_the_casts():
    dataset = Dataset.from_dict({"x": [np.int8([1])], "y": [np.float16([1])], "z": [np.array([1], "m8[s]")]})
    stream = dataset.select_columns("x").to_iterable_dataset().map(lambda row: row)
    assert next(stream.with_format("numpy").iter(1))["x"].dtype == np.int64
    assert dataset.with_format("numpy").map(lambda row: {"copy": row["y"]}).features["copy"] == List(Value("float32"))
    assert dataset.with_format("numpy")[0]["z"].dtype == np.int64


@pytest.mark.parametrize("values", [[[1], [2]], [[1], [2, 3]]])
def test_results_are_writable_copies(tmp_path, values):
    make_dataset(values, List(Value("int32"))).save_to_disk(tmp_path)
    dataset = load_from_disk(tmp_path).with_format("numpy")
    dataset[:]["x"][0][0] = dataset[0]["x"][0] = 7
    assert dataset.to_dict()["x"] == values


def test_only_formatted_work_is_cached_apart(tmp_path):
    make_dataset([0.1], Value("float64")).save_to_disk(tmp_path)
    dataset = load_from_disk(tmp_path)
    fingerprints = set()
    for legacy, dtype in [(True, "float32"), (False, "float64")]:
        with patch("datasets.config.LEGACY_DTYPES", legacy):
            formatted = dataset.with_format("numpy")
            assert formatted.map(lambda batch: {"y": batch["x"]}, batched=True).features["y"] == Value(dtype)
            assert len(formatted.filter(lambda row: float(row["x"]) == 0.1)) == (0 if legacy else 1)
            fingerprints.add(formatted.shuffle(seed=0).with_format(None)._fingerprint)
    assert len(fingerprints) == 1


@pytest.mark.parametrize("step", ["remove_columns", "rename_column", "filter"])
@pytest.mark.parametrize("is_formatted_first", [False, True])
def test_a_stream_with_features_keeps_its_dtypes(step, is_formatted_first):
    pytest.importorskip("torch")
    columns = {"time": [1700000000.123], "x": [np.int8([1])], "input_ids": [[7]], "n": [1]}
    stream = Dataset.from_dict(columns).to_iterable_dataset().with_format("torch" if is_formatted_first else None)
    arguments = {"remove_columns": ["n"], "rename_column": ["n", "m"], "filter": [lambda row: True]}[step]
    batch = next(getattr(stream, step)(*arguments).with_format("torch").iter(1))
    assert batch["time"].item() == 1700000000.123
    assert [str(batch[name].dtype) for name in ("x", "input_ids")] == ["torch.int8", "torch.int64"]


def make_stream(row, **features):
    return IterableDataset.from_generator(lambda: iter([row, row]), features=Features(features) or None)


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("values", [np.uint8([200]), np.uint8([[200]]), np.float16([[2048]])])
@pytest.mark.parametrize("source", ["dataset", "arrow stream", "generator"])
def test_functions_get_int64_and_float32(format_type, source, values, batched):
    dataset = Dataset.from_dict({"x": values})
    sources = {
        "dataset": dataset,
        "arrow stream": dataset.to_iterable_dataset(),
        "generator": make_stream(dataset[0], **dataset.features),
    }
    formatted = sources[source].with_format(format_type)
    mapped = formatted.map(lambda item: {"y": item["x"] + 101}, batched=batched)
    assert np.asarray(next(iter(mapped))["y"]).item() == values.item() + 101
    assert list(
        formatted.filter(lambda item: np.asarray(item["x"] + 101).ravel() == values.item() + 101, batched=batched)
    )


def test_a_function_gets_float64_and_its_column_stays_narrow():
    dataset = Dataset.from_dict({"x": np.uint8([[200]]), "time": [[1700000000.123]]}).with_format("numpy")
    mapped = dataset.map(lambda row: {"x": row["x"] + 1, "time": row["time"] + 0})
    assert mapped.features == dataset.features and mapped.to_dict() == {"x": [[201]], "time": [[1700000000.123]]}


def test_dtype_none_gives_each_column_as_stored():
    dataset = Dataset.from_dict({"input_ids": [[1]], "x": np.uint8([[200]])}).with_format("numpy", dtype=None)
    assert dataset[0]["input_ids"].dtype == np.int32
    assert dataset.map(lambda row: {"y": row["x"] + 100}).to_dict()["y"] == [[44]]


def test_other_dtypes_on_the_page():
    torch = pytest.importorskip("torch")
    columns = {
        "nulls": [2**53, None],
        "unsigned": np.uint32([1, 2]),
        "struct": [{"number": np.int8(1), "list": np.int8([1])}] * 2,
        "label": [0, 1],
    }
    batch = Dataset.from_dict(columns).class_encode_column("label").with_format("torch")[:]
    assert batch["nulls"].dtype == torch.float64 and batch["nulls"][0].item() == 2**53
    assert batch["unsigned"].dtype == batch["label"].dtype == batch["struct"][0]["number"].dtype == torch.int64
    assert batch["struct"][0]["list"].dtype == torch.int8
    assert make_dataset([], Value("timestamp[s]")).with_format("numpy")[:]["x"].dtype.kind == "f"


def test_jax_and_to_tf_dataset_keep_their_limits():
    pytest.importorskip("jax")
    pytest.importorskip("tensorflow")
    dataset = Dataset.from_dict({"x": [0.1], "n": np.int8([1])})
    assert dataset.with_format("jax")[:]["x"].dtype == np.float32
    assert [spec.dtype.name for spec in dataset.to_tf_dataset(1).element_spec.values()] == ["float32", "int64"]


def test_lists_of_lists_and_of_arrays():
    values = [[[[1, 2]]], [[[3, 4]]]]
    for feature in (List(List(List(Value("int8")))), List(Array2D((1, 2), "int8"))):
        assert make_dataset(values, feature).with_format("numpy")[:]["x"].tolist() == values


@pytest.mark.parametrize(
    "feature, dtype",
    [
        ("int8", "int8"),
        ("uint32", "int64"),
        ("float64", "float64"),
        ("float16", "float32"),
        ("float32", "float32"),
        (None, "float32"),
    ],
)
def test_python_rows_keep_the_casts_unless_they_declare_narrow_ints_or_float64(feature, dtype):
    row = {"x": [1] if "int" in dtype else [0.1]}
    stream = make_stream(row, x=List(Value(feature))) if feature else make_stream(row)
    np.testing.assert_array_equal(
        next(stream.with_format("numpy").iter(1))["x"], np.array([row["x"]], dtype), strict=True
    )


@pytest.mark.parametrize("values", [[1, 300], [1, 2.5]])
def test_python_rows_that_do_not_fit_their_feature_are_not_changed(values):
    features = Features(x=List(Value("int8")))
    stream = make_stream({"x": [0]}).map(lambda _: {"x": values}, features=features).with_format("numpy")
    assert next(iter(stream))["x"].tolist() == values


def test_arrow_tables_need_no_features_but_python_rows_do(tmp_path):
    torch = pytest.importorskip("torch")
    (tmp_path / "a.csv").write_text("x\n0.1\n")
    stream = IterableDataset.from_csv(str(tmp_path / "a.csv")).with_format("torch")
    assert stream.features is None and next(stream.iter(1))["x"].dtype == torch.float64
    assert next(stream.map(lambda row: row).iter(1))["x"].dtype == torch.float64
    assert next(stream.map(lambda batch: batch, batched=True).iter(1))["x"].dtype == torch.float64
    python_rows = stream.with_format(None).map(lambda row: row)
    assert next(python_rows.with_format("torch").iter(1))["x"].dtype == torch.float32


def test_rows_that_add_column_wrote_are_cached_apart():
    dataset = make_dataset([0.1, 0.2], Value("float64")).select([1, 0]).with_format("numpy")
    with patch("datasets.config.LEGACY_DTYPES", True):
        legacy = dataset.add_column("k", [0, 1])
    assert dataset.add_column("k", [0, 1])._fingerprint != legacy._fingerprint


@pytest.mark.parametrize("value, expected", [("1", True), ("0", False), ("warn", False), ("narrow", False)])
def test_the_variable_reaches_a_new_process(value, expected):
    command = [sys.executable, "-c", "import datasets; print(datasets.config.LEGACY_DTYPES)"]
    printed = subprocess.check_output(command, env={**os.environ, "HF_DATASETS_LEGACY_DTYPES": value}, text=True)
    assert printed.split() == [str(expected)]


def test_other_uses_of_fingerprint_transform_ignore_the_flag():
    class Other:
        _fingerprint = "other"

        @fingerprint_transform(inplace=False)
        def filter(self, new_fingerprint=None):
            return new_fingerprint

    with patch("datasets.config.LEGACY_DTYPES", True):
        legacy = Other().filter()
    assert Other().filter() == legacy


def test_an_assignment_does_not_reach_a_spawned_worker():
    with patch("datasets.config.LEGACY_DTYPES", "assigned"), multiprocessing.get_context("spawn").Pool(1) as pool:
        assert isinstance(pool.apply(eval, ["__import__('datasets').config.LEGACY_DTYPES"]), bool)


def test_the_page():
    pytest.importorskip("torch")
    results = doctest.testfile(
        str(Path(__file__).parents[1] / "docs/source/declared_dtypes.md"), module_relative=False
    )
    assert results.attempted > 0 and results.failed == 0
