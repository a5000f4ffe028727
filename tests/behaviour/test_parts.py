"""The flag's parts, and the notices for those who have not set it."""

import inspect

import numpy as np
import pytest

import datasets
from datasets import Dataset, List, Value

from .helpers import check, column, mode, need, run_script, stored
from .oracle import loosely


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
    with mode("torch,pandas"), pytest.raises(ValueError, match="numpy, torch, jax, tensorflow, reading, writing"):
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
    assert sum("LEGACY_DTYPES=reading" in line for line in lines) == 1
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
