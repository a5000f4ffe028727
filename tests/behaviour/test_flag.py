import multiprocessing
import warnings

import numpy as np
import pytest

import datasets
from datasets import Dataset, Features, List, Value

from .helpers import check, column, mode, need, run_script
from .oracle import loosely


def test_a_change_holds_from_the_next_access(fmt):
    dataset = column([[1], [2], [3]], List(Value("int16"))).with_format(fmt)
    rows = iter(dataset)
    check(next(rows)["x"], [1], "int16")
    with mode(True):
        check(dataset[0]["x"], [1], "int64")
        check(next(rows)["x"], [2], "int64")
    check(dataset[0]["x"], [1], "int16")


@pytest.mark.parametrize("value, expected", [("", "False"), (" Off ", "False"), ("YES", "True"), ("Warn ", "warn")])
def test_the_variable(tmp_path, value, expected):
    script = "import datasets; print(datasets.config.LEGACY_DTYPES)"
    assert run_script(tmp_path, script, HF_DATASETS_LEGACY_DTYPES=value).strip() == expected


def test_a_bad_value_lists_the_good_ones(tmp_path):
    error = run_script(tmp_path, "import datasets", status=1, HF_DATASETS_LEGACY_DTYPES="maybe")
    assert "HF_DATASETS_LEGACY_DTYPES is 'maybe'" in error and "warn" in error
    dataset = column([1]).with_format("numpy")
    with mode("maybe"), pytest.raises(ValueError, match="LEGACY_DTYPES is 'maybe'.*warn"):
        dataset[0]


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_agree_with_their_parent(tmp_path, method):
    need("torch")
    script = """
        import sys, multiprocess, numpy as np, datasets

        def dtype_of(batch):
            return {"seen": [batch["x"].dtype.name] * len(batch["x"])}

        if __name__ == "__main__":
            import torch
            multiprocess.set_start_method(sys.argv[1])
            dataset = datasets.Dataset.from_dict({"x": np.int16([1, 2])})
            for flag in (True, False):
                datasets.config.LEGACY_DTYPES = flag
                mapped = dataset.with_format("numpy").map(dtype_of, batched=True, num_proc=2)
                loader = torch.utils.data.DataLoader(
                    dataset.with_format("torch"), num_workers=1, multiprocessing_context=sys.argv[1]
                )
                print(*set(mapped.data["seen"].to_pylist()), *{batch["x"].dtype for batch in loader})
    """
    assert run_script(tmp_path, script, method).split() == ["int64", "torch.int64", "int16", "torch.int16"]


def test_no_cached_result_crosses_modes(tmp_path):
    column([1700000000.123]).save_to_disk(tmp_path)

    def results():
        dataset = datasets.load_from_disk(tmp_path).with_format("numpy")
        mapped = dataset.map(lambda batch: {"y": batch["x"]}, batched=True)
        kept = dataset.filter(lambda batch: batch["x"].astype("float64") > 1700000000, batched=True)
        return mapped.with_format(None)[0]["y"], len(kept)

    for _ in range(2):
        with mode(True):
            assert results() == (1700000000.0, 0)
        assert results() == (1700000000.123, 1)
    assert len(list(tmp_path.glob("cache-*.arrow"))) == 4


def test_generators_are_cached_by_mode_and_downloads_are_shared(tmp_path):
    def rows():
        yield {"x": 1}

    column([1]).to_parquet(tmp_path / "x.parquet")

    def files():
        generated = Dataset.from_generator(rows, cache_dir=str(tmp_path))
        loaded = datasets.load_dataset("parquet", data_files=str(tmp_path / "x.parquet"), cache_dir=str(tmp_path))
        return generated.cache_files, generated._fingerprint, loaded["train"].cache_files

    with mode(True):
        legacy = files()
    assert [old == new for old, new in zip(legacy, files())] == [False, False, True]


MIXED = {
    "int16": np.int16([1, 2]),
    "float64": np.float64([0.1, 0.2]),
    "gaps": [1, None],
    "int64": np.int64([1, 2]),
    "float32": np.float32([1, 2]),
    "bool": [True, False],
    "text": ["a", "b"],
    "input_ids": [[1], [2]],
    "ragged": [np.float32([1]), np.float32([2, 3])],
}


def test_warning_mode_gives_stock_results_and_one_warning_a_column(fmt):
    def read(dataset):
        return loosely([dataset[0], dataset[:], dataset[[1, 0]], list(dataset), dataset["int16"][:]])

    dataset = Dataset.from_dict(MIXED).with_format(fmt)
    with mode(True):
        stock = read(dataset)
    with mode("warn"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert read(dataset) == stock
    assert sorted(str(warning.message).split("'")[1] for warning in caught) == ["float64", "gaps", "int16"]
    assert {(warning.category, warning.filename) for warning in caught} == {(FutureWarning, __file__)}
    assert f"with_format({fmt!r}, dtype={{'int16': 'int64'}})" in str(caught[0].message)


@pytest.mark.parametrize(
    "values, feature, change",
    [
        ([b"a\0"], Value("binary"), "bytes instead of fixed-width bytes"),
        (["a\0"], Value("string"), "trailing NULs"),
        ([1], Value("duration[s]"), r"timedelta64\[s\] instead of int64"),
        ([{"a": 1}], {"a": Value("int8")}, "'x.a' will be int8 instead of int64"),
        ([], Value("int64"), "int64 instead of float32"),
    ],
)
def test_warning_mode_announces_other_changes(values, feature, change):
    dataset = Dataset.from_dict({"x": values}, Features({"x": feature})).with_format("numpy")
    with mode("warn"), pytest.warns(FutureWarning, match=change):
        dataset[:]
