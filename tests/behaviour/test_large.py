"""Over 2**31 values or bytes in one batch. Each test needs up to 8 GB of memory, so run them one at a time."""

import os

import numpy as np
import pyarrow as pa
import pytest

import datasets
from datasets import (
    Dataset,
    Features,
    LargeList,
    Value,
)

from .helpers import column


pytestmark = pytest.mark.skipif(not os.environ.get("LARGE_TESTS"), reason="needs 8 GB of memory; set LARGE_TESTS")
ROWS = 100
SHAPES = {"sound": (22_000_000,), "video": (220, 100, 1000)}


def marked(number, shape=SHAPES["sound"]):
    values = np.zeros(shape, np.uint8)
    values.flat[-1] = number
    return values


def assert_whole(dataset, order=range(ROWS), shape=SHAPES["sound"]):
    rows = (row["x"] for row in dataset.with_format("numpy"))
    assert [(row.flat[-1], row.shape, row.dtype) for row in rows] == [(number, shape, "uint8") for number in order]


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("batched", [False, True])
def test_a_map_writes_long_rows(tmp_path, batched, shape):
    def function(item):
        return {"x": [marked(n, shape) for n in item["n"]] if batched else marked(item["n"], shape)}

    mapped = column(range(ROWS), name="n").map(function, batched=batched, cache_file_name=str(tmp_path / "x.arrow"))
    assert_whole(mapped, shape=shape)


def long_rows():
    for number in range(ROWS):
        yield {"x": marked(number)}


def test_long_rows_are_generated_shuffled_and_saved(tmp_path):
    shuffled = Dataset.from_generator(long_rows, cache_dir=str(tmp_path)).shuffle(seed=0)
    order = np.random.default_rng(0).permutation(ROWS)
    shuffled.save_to_disk(tmp_path / "saved", num_shards=1)
    assert_whole(datasets.load_from_disk(tmp_path / "saved"), order)
    changed = shuffled.with_format("numpy").map(lambda row, n: {"x": row["x"].copy()} if n else row, with_indices=True)
    assert_whole(changed, order)


def test_long_rows_in_memory_have_a_fingerprint():
    chunk = pa.ListArray.from_arrays(np.int32([0, 2**28]), np.zeros(2**28, bool))
    found = [Dataset(pa.table({"x": pa.chunked_array([chunk] * count)}))._fingerprint for count in (9, 9, 10)]
    assert found[0] == found[1] != found[2]


def test_one_row_that_is_too_large_names_the_feature_that_holds_it():
    row = np.zeros(2**31 + 1, bool)
    for values in ([row], row[None]):
        with pytest.raises(OverflowError, match="'x'.*2,147,483,649 values.*LargeList"):
            column(values)
    large = LargeList(Value("bool"))
    assert len(column([row], large).data["x"].chunk(0).values) == len(row)
    with pytest.raises(pa.ArrowCapacityError, match="Cannot write arrays larger than"):  # as on stock
        column([0], name="n").map(lambda _: {"x": row}, remove_columns="n", features=Features(x=large))


def test_one_string_that_is_too_large_names_the_feature_that_holds_it():
    text = "a" * 2**31
    with pytest.raises(OverflowError, match="'x'.*2,147,483,648.*large_string"):
        column([text])


@pytest.mark.parametrize("wrap", [lambda text: {"t": text}, lambda text: [{"t": text}]])
@pytest.mark.parametrize("is_declared", [False, True])
def test_over_2_gb_of_strings_within_structs(wrap, is_declared):
    row = wrap("a" * 2**20)
    dataset = column([row] * 2100, column([row]).features["x"] if is_declared else None)
    assert len(dataset) == 2100 and dataset[-1]["x"] == row
