"""A CSV column under a declared int feature has the ints that its cells spell, with nulls, or the load is refused."""

import random

import numpy as np
import pytest

import datasets
from datasets import ClassLabel, Features, Value
from datasets.exceptions import DatasetGenerationError

from .helpers import examples, mode


LONG = 2**60 + 1
whole_and_streamed = pytest.mark.parametrize("streaming", [False, True])


def write(folder, *columns):
    paths = [folder / f"{number}.csv" for number in range(len(columns))]
    for path, cells in zip(paths, columns):
        path.write_text("x;y\n" + "".join(f"{cell};007\n" for cell in cells))
    return list(map(str, paths))


def load(folder, paths, dtype, **options):
    features = Features({"x": Value(dtype), "y": Value("string")}) if dtype else None
    options = {"split": "train", "cache_dir": str(folder / "cache"), "sep": ";", **options}
    return datasets.load_dataset("csv", data_files=paths, features=features, **options)


def values(dataset):
    return [row["x"] for row in dataset]


@pytest.mark.parametrize("seed", range(examples(24)))
def test_random_ints_come_back_with_their_nulls(tmp_path, seed):
    draw = random.Random(seed)
    dtype = draw.choice(["int8", "uint8", "int16", "int32", "uint32", "int64", "int64", "uint64"])
    lowest = int(np.iinfo(dtype).min)
    highest = int(np.iinfo(dtype).max)
    pool = [None, None, 0, 7, lowest, highest, min(highest, 2**53 - 1), draw.randint(lowest, highest)]
    columns = [draw.choices(pool, k=4) for _ in range(2)]
    spelling = draw.choice(["{}", "{}", "{}.0", " {}"])
    paths = write(tmp_path, *[["" if cell is None else spelling.format(cell) for cell in cells] for cells in columns])
    dataset = load(tmp_path, paths, dtype, streaming=seed % 2 == 0, chunksize=draw.choice([1, 3, 100]))
    assert dataset.features["x"] == Value(dtype)
    assert list(dataset) == [{"x": cell, "y": "007"} for cells in columns for cell in cells]


@whole_and_streamed
@pytest.mark.parametrize("columns", [[[LONG, ""]], [[2**64 - 1], [""]], [[1], [2, ""]]])
def test_the_inferred_features_can_be_declared(tmp_path, streaming, columns):
    paths = write(tmp_path, *columns)
    dtype = load(tmp_path, paths, None).features["x"].dtype
    assert "int" in dtype
    assert values(load(tmp_path, paths, dtype, streaming=streaming)) == [cell or None for cell in sum(columns, [])]


@pytest.mark.parametrize(
    "cells, options, expected",
    [
        (["1e3", "NA"], {}, [1000, None]),
        (["1.234", "5,0", ""], {"thousands": ".", "decimal": ","}, [1234, 5, None]),
        (["-9", LONG], {"na_values": [-9]}, [None, LONG]),
        ([LONG, ""], {"engine": "python"}, [LONG, None]),
        ([LONG, ""], {"index_col": False}, [LONG, None]),
        ([1, 2], {"index_col": 0}, [1, 2]),
        (["True", "False"], {}, [1, 0]),  # as in stock
        ([LONG, "1.0"], {}, [LONG, 1]),  # which stock rounds
    ],
)
def test_options_and_spellings(tmp_path, cells, options, expected):
    assert values(load(tmp_path, write(tmp_path, cells), "int64", streaming=True, **options)) == expected


@whole_and_streamed
@pytest.mark.parametrize("beside", ["", "1"])
@pytest.mark.parametrize("cell, dtype", [(300, "int8"), (-1, "uint8"), (2.5, "int32"), ("0x10", "int64")])
def test_a_cell_that_is_no_such_int_is_named(tmp_path, streaming, beside, cell, dtype):
    paths = write(tmp_path, [1], [cell, beside])
    with pytest.raises(DatasetGenerationError, match=rf"'x'.*1\.csv.*'{cell}' does not fit {dtype}"):
        list(load(tmp_path, paths, dtype, streaming=streaming))


def test_beside_a_class_label(tmp_path):
    features = Features({"x": Value("int16"), "y": ClassLabel(names=["a", "007"])})
    paths = write(tmp_path, [3, ""])
    dataset = datasets.load_dataset("csv", data_files=paths, sep=";", features=features, cache_dir=str(tmp_path))
    assert dataset["train"]["x"][:] == [3, None]


@whole_and_streamed
def test_the_int_of_a_dataset_card_is_not_rounded_beside_an_empty_cell(tmp_path, streaming):
    folder = tmp_path / "ids"
    folder.mkdir()
    (folder / "train.csv").write_text(f"x,y\n{LONG},1\n,2\n")
    card = "---\ndataset_info:\n  features:\n  - {name: x, dtype: int64}\n  - {name: y, dtype: int64}\n---\n"
    (folder / "README.md").write_text(card)
    options = {"split": "train", "cache_dir": str(tmp_path / "cache")}
    with mode(True):
        assert values(datasets.load_dataset(str(folder), **options)) == [LONG - 1, None]
    assert values(datasets.load_dataset(str(folder), streaming=streaming, **options)) == [LONG, None]
