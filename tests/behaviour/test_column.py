"""`ds["c"]` and `ds["c"]["field"]`."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from datasets import Array2D, Dataset, List, Value, concatenate_datasets

from . import oracle, strategies
from .helpers import check, column, mode, need, seeded


@seeded(60)
@given(dataset=strategies.tables(st.fixed_dictionaries({"a": strategies.features}), min_rows=1))
def test_a_field_reads_as_a_column(fmt, dataset):
    type = dataset.data["x"].type["a"].type
    rows = [row and row["a"] for row in oracle.python_values(dataset.data["x"])]
    field = dataset.with_format(fmt)["x"]["a"]
    oracle.assert_reads_as(field[:], oracle.batch(type, rows), fmt)
    oracle.assert_reads_as(field[[]], oracle.batch(type, []), fmt)
    oracle.assert_reads_as(oracle.as_scalar(field[0]), oracle.batch(type, rows[:1])[0], fmt)
    if fmt == "numpy":
        oracle.assert_reads_as(np.asarray(field), oracle.batch(type, rows), fmt)


def test_a_column_as_an_array(fmt):
    dataset = column([[1, 2]], List(Value("int16")))
    check(np.asarray(dataset.with_format(fmt)["x"]), [[1, 2]], "int16")
    check(np.asarray(dataset.with_format(fmt)["x"], dtype="float32"), [[1, 2]], "float32")
    check(np.asarray(dataset.with_format(fmt).select([])["x"]), np.empty(0 if fmt == "torch" else (0, 0)), "int16")
    with mode(True):
        assert not hasattr(dataset.with_format(fmt)["x"], "__array_interface__")


@pytest.mark.parametrize("feature", [Value("int16"), Value("string"), Value("bool"), Value("timestamp[s]")])
def test_a_flat_column_becomes_its_array_and_lets_go_of_its_dataset(feature):
    dataset = column([1, 0]).cast_column("x", feature).with_format("numpy")
    values = np.asarray(dataset["x"])
    expected = dataset[:]["x"]
    is_alive = weakref.ref(dataset)
    del dataset
    gc.collect()
    assert is_alive() is None and values.flags.writeable
    np.testing.assert_array_equal(values, expected, strict=True)


def test_a_column_of_objects_outlives_its_dataset():
    values = np.asarray(column([[1], [2, 3], None]).with_format("numpy")["x"])
    gc.collect()
    assert [None if row is None else row.tolist() for row in values] == [[1], [2, 3], None]


def test_a_column_of_vectors_goes_into_pandas():
    vectors = column(np.ones((3, 2), "float32")).with_format("numpy")["x"]
    assert pd.DataFrame({"x": vectors}).shape == (3, 1) and np.asarray(vectors).dtype == "float32"


@seeded(80)
@given(
    strategies.tables(min_rows=1), st.sampled_from([None, "numpy", "torch"]), st.booleans(), st.sampled_from([1, 9])
)
def test_a_column_yields_the_rows_that_it_gives_one_by_one(dataset, format, is_shuffled, copies):
    need(format or "numpy")
    dataset = concatenate_datasets([dataset] * copies).with_format(format)
    dataset = dataset.shuffle(seed=0) if is_shuffled else dataset
    describe = {None: repr, "numpy": oracle.exactly, "torch": oracle.loosely}[format]
    try:
        rows = [describe(dataset[number]["x"]) for number in range(len(dataset))]
    except (ValueError, TypeError, AttributeError):  # stock fails on some ArrayXD in the python format
        assume(format is not None)
        raise
    assert list(map(describe, dataset["x"])) == rows
    assert [describe(oracle.as_scalar(dataset["x"][number])) for number in range(-len(dataset), 0)] == rows


@pytest.mark.parametrize("format", [None, "numpy"])
def test_a_long_column_is_read_whole(format):
    dataset = column(np.arange(150_000)).with_format(format).shuffle(seed=0)
    assert np.array(list(dataset["x"])).tolist() == np.random.default_rng(0).permutation(150_000).tolist()
    with pytest.raises(IndexError):
        dataset["x"][150_000]


def test_an_image_is_decoded_only_when_its_turn_comes():
    good = column([PIL.Image.new("L", (1, 1), 7)])
    bad = column([{"bytes": b"no image", "path": None}], good.features["x"])
    images = iter(concatenate_datasets([good, bad])["x"])
    assert next(images).getpixel((0, 0)) == 7
    with pytest.raises(PIL.UnidentifiedImageError):
        next(images)


def test_a_transform_sees_each_row_alone():
    seen = []
    dataset = Dataset.from_dict({"x": [1, 2], "y": [3, 4]}).with_transform(lambda batch: seen.append(batch) or batch)
    for is_legacy in (True, False):
        with mode(is_legacy):
            assert list(dataset["x"]) == [1, 2]
    assert [batch["x"] for batch in seen] == [[1], [2]] * 2 and seen[:2] == seen[2:]


def test_torch_takes_a_column_for_a_list(torch):
    if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 9):
        pytest.skip("torch asks an argument for its own function only since 2.9")
    ragged = column([np.int16([1]), np.int16([2, 3])]).with_format("torch")
    check(torch.cat(ragged["x"]), [1, 2, 3], "int16")
    check(torch.stack(tensors=ragged.select([1, 1])["x"], dim=1), [[2, 2], [3, 3]], "int16")
    assert torch.arange(10, 15)[column([4, 0])["x"]].tolist() == [14, 10]
    with mode(True), pytest.raises(TypeError):
        torch.cat(ragged["x"])


@pytest.mark.parametrize("format", [None, "numpy", "torch", "custom"])
@pytest.mark.parametrize("values", [[3, 1], [[3], [1]]])
def test_torchs_constructors_outrank_stack(torch, format, values):
    dataset = column(values)
    if format == "custom":
        dataset = dataset.with_transform(lambda batch: {"x": torch.tensor(batch["x"])})
    else:
        dataset = dataset.with_format(format)
    assert torch.FloatTensor(dataset["x"]).flatten().tolist() == [3, 1]
    with pytest.raises(TypeError):
        torch.stack(dataset["x"])


def test_the_rows_of_a_loop_are_apart_in_torch(torch):
    first, second, *_ = column(np.ones((50, 100), "float32")).with_format("torch")["x"]
    weight = torch.ones(100, requires_grad=True)
    loss = (first * weight).sum()
    second.mul_(2)
    loss.backward()
    assert weight.grad.sum() == 100 and len(pickle.dumps(first)) < 1000


@pytest.mark.parametrize("values", [[[0.5]], [[0.5], [None]], [{"a": 1}]])
def test_a_loop_keeps_the_format_that_it_began_with(torch, values):
    dataset = column(values * 40).with_format("torch")
    expected = repr(list(dataset["x"]))
    assert repr([dataset.set_format("numpy") or row for row in dataset["x"]]) == expected


def test_numpy_gets_nan_where_it_would_drop_a_mask():
    dataset = Dataset.from_dict({"x": [[1, None]], "s": [{"a": None}], "n": np.int8([1])})
    dataset = dataset.cast_column("s", {"a": Value("int8")}).with_format("numpy", nulls="mask")
    check(np.asarray(dataset["x"]), [[1, np.nan]], "float64")
    check(np.asarray(dataset["s"]["a"]), [np.nan], "float64")
    check(np.asarray(dataset["n"]), [1], "int8")
    assert dataset["x"][:].tolist() == [[1, None]]


@pytest.mark.parametrize(
    "feature", [List(List(Value("int16"))), Array2D((None, 2), "int16"), Array2D((1, 2), "int16")]
)
def test_nothing_joins_something_in_torch(torch, feature):
    dataset = column([[[1, 2]]], feature).with_format("torch")
    check(torch.cat([dataset[:0]["x"], dataset[:]["x"]]), [[[1, 2]]], "int16")


def test_an_empty_row_joins_other_rows_in_torch(torch):
    check(torch.cat(list(column([[], [[1, 2]]]).with_format("torch")["x"])), [[1, 2]], "int64")
