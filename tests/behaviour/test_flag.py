import inspect
import multiprocessing
import re
import warnings

import numpy as np
import pandas as pd
import pytest

import datasets
from datasets import Dataset, Features, List, Value

from .helpers import check, column, mode, need, run_script, stored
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
            dataset = datasets.Dataset.from_dict({"x": [[0.1], [0.2]]})
            for flag in (True, False):
                datasets.config.LEGACY_DTYPES = flag
                mapped = dataset.with_format("numpy").map(dtype_of, batched=True, num_proc=2)
                loader = torch.utils.data.DataLoader(
                    dataset.with_format("torch"), num_workers=1, multiprocessing_context=sys.argv[1]
                )
                print(*set(mapped.data["seen"].to_pylist()), *{batch["x"].dtype for batch in loader})
    """
    assert run_script(tmp_path, script, method).split() == ["float32", "torch.float32", "float64", "torch.float64"]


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


def halved(batch):
    return {"x": [each / 2 for each in batch["x"]]}


@pytest.mark.parametrize(
    "step",
    [
        lambda dataset: dataset.flatten_indices(),
        lambda dataset: dataset.map(),
        lambda dataset: dataset.add_column("y", [1, 2]),
        lambda dataset: datasets.concatenate_datasets([dataset, column([1, 2], name="y")], axis=1),
    ],
    ids=["flatten_indices", "map", "add_column", "concatenate"],
)
def test_a_transform_that_legacy_mode_has_stored_is_not_served_from_the_cache(tmp_path, step):
    column([8.0, 2.0]).save_to_disk(tmp_path)
    dataset = datasets.load_from_disk(tmp_path).select([1, 0]).with_transform(halved)
    with mode(True):
        legacy = step(dataset)
    result = step(dataset)
    assert (stored(legacy), stored(result)) == ([1.0, 4.0], [2.0, 8.0])
    assert result._fingerprint != legacy._fingerprint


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


def linear(torch, folder):
    (folder / "in.csv").write_text("a,b\n0.1,0.2\n0.3,0.4\n")
    batch = Dataset.from_csv(str(folder / "in.csv")).with_format("torch")[:]
    torch.manual_seed(0)
    return torch.nn.Linear(2, 1)(torch.stack([batch["a"], batch["b"]], dim=1))


def pixels(torch, folder):
    return column(np.uint8([[0, 200]])).with_format("torch")[0]["x"] - 128


def labels(torch, folder):
    target = next(iter(torch.utils.data.DataLoader(column([1], "int32").with_format("torch"))))["x"]
    return torch.nn.functional.cross_entropy(torch.tensor([[0.2, 0.8]]), target)


def gaps(torch, folder):
    return column([3, None, 16777217]).with_format("torch")[:]["x"]


@pytest.mark.parametrize("script", [linear, pixels, labels, gaps])
def test_torch_scripts_give_stock_results(torch, tmp_path, script):
    with mode(True):
        stock = script(torch, tmp_path)
    with mode("torch"):
        torch.testing.assert_close(script(torch, tmp_path), stock, rtol=0, atol=0, equal_nan=True)


COLUMNS = {
    "small": np.int8([1, 2]),
    "time": [1700000000.123, 1e300],
    "half": np.float16([[1], [2]]),
    "ragged": [np.uint16([1]), np.uint16([2, 3])],
    "gaps": [[3, None], [None, 16777217]],
    "ok": [True, False],
    "fields": [{"a": 0.1, "b": np.int8([1])}] * 2,
}


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("key", [0, slice(None), [1, 0]])
def test_a_format_part_gives_stock_dtypes(fmt, key):
    dataset = Dataset.from_dict(COLUMNS).with_format(fmt)
    with mode(True):
        stock = loosely(dataset[key])
    for part in (fmt, "reading"):
        with mode(part):
            assert loosely(dataset[key]) == stock


def test_a_part_leaves_the_rest_alone(torch):
    dataset = Dataset.from_dict({"x": [1700000000.123], "n": np.int8([1])})
    with mode(" Torch, jax"):
        check(dataset.with_format("numpy")[:]["n"], [1], "int8")
        check(dataset.with_format("torch", dtype={"n": None})[:]["n"], [1], "int8")
        assert dataset.with_format("torch").map(lambda row: row).to_dict() == dataset.to_dict()
        with pytest.raises(ValueError, match="1.7"):
            column([1.7], "int8")
    with (
        mode("torch,pandas"),
        pytest.raises(ValueError, match="torch, jax, tensorflow, narrow, reading, writing"),
    ):
        dataset.with_format("numpy")[0]


def test_writing_shares_the_cache_of_stock(tmp_path):
    column([[1]], List(Value("int16"))).save_to_disk(tmp_path)

    def mapped(format=None):
        return datasets.load_from_disk(tmp_path).with_format(format).map(lambda row: {"y": row["x"]})

    with mode(True):
        stock = mapped().cache_files, mapped("numpy").cache_files
    with mode("writing"):
        assert mapped().cache_files == stock[0] and mapped("numpy").cache_files != stock[1]
        check(mapped().with_format("numpy")[0]["x"], [1], "int16")
        assert stored(column([1.7], "int8")) == [1]
    files = set()
    for flag in (False, "numpy", "numpy,writing", "writing"):
        with mode(flag):
            files.add(mapped("numpy").cache_files[0]["filename"])
    assert len(files) == 4


NOTICES = """
    import multiprocessing, sys, numpy as np, datasets

    def work(depth=0):
        dataset = datasets.Dataset.from_dict({"x": np.int16([1, 0])})
        print(dataset.with_format("torch")[0]["x"].dtype, flush=True)
        dataset.map(lambda row: {"x": row["x"] > 0})
        if depth == 1:
            datasets.config.LEGACY_DTYPES = "torch"
        if depth < 2:
            worker = multiprocessing.get_context("spawn").Process(target=work, args=[depth + 1])
            worker.start(), worker.join()

    if __name__ == "__main__":
        work(int(sys.argv[1]))
"""


def test_notices_are_given_once_and_workers_follow_their_parent(tmp_path):
    need("torch")
    script = NOTICES.replace("import multi", "import os; os.dup2(1, 2); import multi")
    lines = run_script(tmp_path, script, 0).splitlines()
    assert [line for line in lines if line.startswith("torch.")] == ["torch.int16", "torch.int16", "torch.int64"]
    assert sum("LEGACY_DTYPES=narrow" in line for line in lines) == 1
    assert sum("LEGACY_DTYPES=writing" in line for line in lines) == 1
    assert "LEGACY_DTYPES" not in run_script(tmp_path, script, 2, HF_DATASETS_LEGACY_DTYPES="0")


@pytest.mark.parametrize(
    "cls", [Dataset, datasets.DatasetDict, datasets.IterableDataset, datasets.IterableDatasetDict]
)
def test_help_shows_the_options(cls):
    parameters = inspect.signature(cls.with_format).parameters
    names = ["dtype", "int_dtype", "float_dtype", "nulls", "fill_null", "writable"]
    assert all(f"`{name}`" in inspect.getdoc(cls.with_format) for name in names)
    defaults = {name: parameters[name].default for name in names}
    check(column([1], "int8").with_format("numpy", **defaults)[:]["x"], [1], "int8")


def generate():
    yield {"x": 1.7}


@pytest.mark.parametrize(
    "write, warning",
    [
        (lambda: Dataset.from_dict({"x": pd.Series([1], dtype="int16")}), "will be stored as .*int16"),
        (lambda: Dataset.from_generator(generate, Features({"x": Value("int8")})), "refused.*1.7"),
        (lambda: column([1]).map(lambda _: {"x": 1e39}, features=Features({"x": Value("float32")})), "refused"),
        (lambda: column([1]).add_column("y", [1e39], feature=Value("float32")), "refused.*'y'"),
        (lambda: column([1], "float32").add_item({"x": 1e39}), "refused.*'x'"),
        (lambda: Dataset.from_pandas(pd.DataFrame({"x": [1e39]}), Features({"x": Value("float32")})), "refused"),
    ],
)
def test_warning_mode_covers_each_way_in(write, warning):
    with mode("warn"), pytest.warns(FutureWarning, match=warning):
        warned = write()
    with mode(True):
        stock = write()
    assert (warned.features, warned.to_dict()) == (stock.features, stock.to_dict())


def yield_arrays():
    yield from [{"x": np.int16([1]), "t": "a"}] * 3


@pytest.mark.parametrize("format", [None, "numpy", "torch", "arrow"])
@pytest.mark.parametrize("batched", [False, True])
def test_warning_mode_is_silent_on_writes_that_stay(format, batched):
    need("torch")
    with mode("warn"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dataset = Dataset.from_generator(yield_arrays).with_format(format)
        assert dataset.map(lambda item: item, batched=batched).features == dataset.features
    assert [str(each.message) for each in caught if re.search("stored|refused", str(each.message))] == []


def test_warning_mode_with_two_processes_stores_what_stock_stores_and_warns(tmp_path):
    script = """
        import sys, warnings, datasets

        def show(message, *_):
            sys.stdout.write(f"{message}\\n")  # in one piece, since two workers share the pipe
            sys.stdout.flush()

        warnings.showwarning = show

        def as_float(row):
            return {"x": float(row["x"])}

        if __name__ == "__main__":
            datasets.config.LEGACY_DTYPES = "warn"
            result = datasets.Dataset.from_dict({"x": [1, 2, 3, 4]}).map(as_float, num_proc=2)
            print(result.features, result.to_dict(), type(result.info).__name__)
    """
    *warned, result = run_script(tmp_path, script).splitlines()
    assert result == "{'x': Value('int64')} {'x': [1, 2, 3, 4]} DatasetInfo"
    assert {line for line in warned if "LEGACY_DTYPES" in line or "Warning mode" in line} == {
        "Column 'x' will be stored as Value('float64') instead of Value('int64') once LEGACY_DTYPES is off. "
        "To keep today's type, pass features=, or set HF_DATASETS_LEGACY_DTYPES=writing."
    }


def test_a_star_import_leaves_io_alone(tmp_path):
    assert (
        run_script(tmp_path, "import io\nfrom datasets import *\nprint(io.__name__, Value.__name__)") == "io Value\n"
    )


def test_warning_mode_says_that_it_could_not_check_a_cached_map(tmp_path):
    column([1]).save_to_disk(tmp_path)
    with mode("warn"):
        datasets.load_from_disk(tmp_path).map(dict)
        with pytest.warns(FutureWarning, match="could not check.*load_from_cache_file=False"):
            datasets.load_from_disk(tmp_path).map(dict)
