import gc
import os
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import datasets
from datasets import Array2D, Dataset, LargeList, List, Value
from datasets.features.features import ArrayExtensionArray
from datasets.fingerprint import Hasher
from datasets.formatting.formatting import NumpyArrowExtractor

from . import oracle, strategies
from .helpers import check, column, in_chunks, mode, need, seeded


rectangular = strategies.numbers.flatmap(
    lambda dtype: st.sampled_from(
        [Value(dtype), List(Value(dtype)), List(List(Value(dtype), 2)), Array2D((None, 2), dtype)]
    )
)


def with_none_for_open_nulls(array, by_stock=ArrayExtensionArray.to_pylist, **keywords):
    """The one difference from stock, which gives NaN for such a row or fails."""
    return array.storage.to_pylist() if array.null_count and array.type.shape[0] is None else by_stock(array)


def maybe_saved(dataset, tmp_path_factory, data):
    if not (files := data.draw(st.integers(0, 2), label="files")):
        return dataset
    folder = tmp_path_factory.mktemp("saved")
    # That release cannot save a large list with nulls.
    assume(datasets.__version__ != "4.0.0" or "large_list" not in str(dataset.data.schema))
    dataset.save_to_disk(folder, num_shards=files)
    return datasets.load_from_disk(folder)


@seeded(150)
@given(dataset=strategies.tables(rectangular, st.sampled_from([False, False, True]), min_rows=2), data=st.data())
def test_gathering_equals_the_oracle(tmp_path_factory, dataset, data):
    type, rows = dataset.data["x"].type, oracle.python_values(dataset.data["x"])
    dataset = maybe_saved(dataset, tmp_path_factory, data)
    formatted = dataset.add_column("twin", dataset.data["x"]).with_format("numpy")
    positions = st.integers(-len(rows), len(rows) - 1)
    # Several requests, since each leaves behind what it learned of the chunks.
    for picks in data.draw(st.lists(st.lists(positions, min_size=1, max_size=5), min_size=3, max_size=3)):
        expected = oracle.batch(type, [rows[index] for index in picks])
        oracle.assert_reads_as(formatted[picks], {"x": expected, "twin": expected}, "numpy")
        oracle.assert_reads_as(formatted[picks[0]]["twin"], oracle.batch(type, [rows[picks[0]]])[0], "numpy")
        for row, cell in zip(formatted.__getitems__(picks), expected):
            oracle.assert_reads_as(row["x"], cell, "numpy")


runs = st.one_of(
    st.sampled_from(["string", "large_string", "binary", "large_binary"]).map(Value),
    st.builds(List, strategies.numbers.map(Value)),
    st.builds(LargeList, strategies.numbers.map(Value)),
)


@seeded(60)
@given(dataset=strategies.tables(runs, st.sampled_from([False, False, True]), min_rows=2), data=st.data())
def test_gathering_rows_of_any_length_equals_the_oracle(fmt, tmp_path_factory, dataset, data):
    type, rows = dataset.data["x"].type, oracle.python_values(dataset.data["x"])
    formatted = maybe_saved(dataset, tmp_path_factory, data).with_format(fmt)
    for _ in range(3):
        picks = data.draw(st.lists(st.integers(0, len(rows) - 1), min_size=1, max_size=4)) * 24
        oracle.assert_reads_as(formatted[picks]["x"], oracle.batch(type, [rows[index] for index in picks]), fmt)


flat = st.sampled_from(["bool", "int16", "float64", "string", *strategies.TEMPORALS]).map(Value)
records = st.recursive(
    flat | runs, lambda inner: st.dictionaries(st.sampled_from("ab"), inner, min_size=1), max_leaves=3
)


@seeded(200)
@given(dataset=strategies.tables(records, min_rows=2), data=st.data())
def test_gathering_bools_times_structs_and_nulls_equals_the_oracle(tmp_path_factory, dataset, data):
    type, rows = dataset.data["x"].type, oracle.python_values(dataset.data["x"])
    formatted = maybe_saved(dataset, tmp_path_factory, data).with_format("numpy")
    for _ in range(3):
        picks = data.draw(st.lists(st.integers(0, len(rows) - 1), min_size=1, max_size=4)) * 75
        oracle.assert_reads_as(formatted[picks]["x"], oracle.batch(type, [rows[index] for index in picks]), "numpy")


def test_bitmaps_of_large_chunks():
    numbers = np.arange(20_003)
    flags = pa.array(numbers % 3 == 0, mask=(numbers % 5 == 0) & (numbers > 9000)).slice(3)
    dataset, picks = Dataset(pa.table({"x": flags})), np.random.default_rng(0).integers(0, 20_000, 500)
    assert dataset[picks]["x"] == flags.take(picks).to_pylist()


@seeded(300)
@given(dataset=strategies.tables(strategies.features | records | rectangular, min_rows=2), data=st.data())
def test_the_python_format_equals_stock(tmp_path_factory, dataset, data):
    dataset = maybe_saved(dataset, tmp_path_factory, data).add_column("n", range(len(dataset)))
    is_shuffled = data.draw(st.booleans(), label="is shuffled")
    dataset = dataset.shuffle(seed=0) if is_shuffled else dataset
    columns = data.draw(st.sampled_from([{}, {"columns": ["x"]}, {"columns": ["n"], "output_all_columns": True}]))
    if data.draw(st.booleans(), label="is transformed"):
        dataset = dataset.with_transform(lambda batch: {**batch, "names": [list(batch)] * 300}, **columns)
    else:
        dataset = dataset.with_format(None, **columns)
    lowest = 0 if is_shuffled else -len(dataset)  # stock refuses these in a list once it is shuffled
    picks = data.draw(st.lists(st.integers(lowest, len(dataset) - 1), min_size=1, max_size=4))

    def read():
        results = []
        for key in (picks, picks * 75, np.array(picks), picks[0], slice(1, None), slice(None, None, -1), [], [99]):
            try:
                results.append(dataset.__getitems__(key) if key is picks else dataset[key])
            except (IndexError, ValueError, TypeError, AttributeError) as error:  # stock fails on some null arrays
                results.append(error)
        return repr(results)  # which tells types apart, and takes NaN for NaN

    with mode(True), mock.patch.object(ArrayExtensionArray, "to_pylist", with_none_for_open_nulls):
        stock = read()
    assert read() == stock


def test_columns_and_chunks_from_different_places(tmp_path):
    numbers = np.arange(60, dtype="int32").reshape(3, 20)
    Dataset.from_dict({"a": numbers[0, :10], "b": numbers[1, :10]}).save_to_disk(tmp_path, num_shards=2)
    in_memory = Dataset.from_dict({"a": numbers[0, 10:], "b": numbers[1, 10:]})
    dataset = datasets.concatenate_datasets([datasets.load_from_disk(tmp_path), in_memory]).add_column("c", numbers[2])
    dataset.set_format("numpy")
    for key in ([1, 0], [9, 0], [9, 1], 7, [19, 2, 7], 12, [19, 2, 7], [11, 8, 3], 4):
        check(np.stack(list(dataset[key].values())), numbers[:, key], "int32")


@pytest.mark.parametrize("last_lengths", [[2, 3], [3, 3]])
def test_a_large_request_that_ends_in_rows_of_other_lengths(last_lengths):
    first, last = np.arange(40_000).reshape(-1, 2), [list(range(length)) for length in last_lengths]
    dataset = datasets.concatenate_datasets([column(first), column(last)]).with_format("numpy")
    for _ in range(2):
        assert [row.tolist() for row in dataset[list(range(20_002))]["x"]] == first.tolist() + last


@pytest.mark.parametrize("chunk_rows", [700, 50_000])
def test_large_chunks_and_large_requests(chunk_rows):
    values = np.arange(150_000, dtype="int32").reshape(-1, 3)
    gaps = pa.array(values[:, 0], mask=values[:, 0] == 149_997)
    arrays = {"v": column(values).data["x"].chunk(0), "gaps": gaps, "n": pa.array(values[:, 1])}
    dataset = Dataset(pa.table({name: in_chunks(array, chunk_rows) for name, array in arrays.items()}))
    order = np.random.default_rng(0).permutation(50_000)
    batch = dataset.select(order).with_format("numpy")[:]
    check(batch["v"], values[order], "int32")
    check(batch["n"], values[order, 1], "int32")
    shuffled = dataset.select(order).with_format("numpy")
    for picks in (order[:200], order[200:400], order[400:600]):  # the first is read without an index of the chunks
        check(shuffled[picks]["v"], values[order[picks]], "int32")
    whole = dataset.with_format("numpy")[:]
    check(whole["n"], values[:, 1], "int32")
    whole["n"][...] = 0
    check(dataset.with_format("numpy")[10:]["n"], values[10:, 1], "int32")
    check(batch["gaps"], gaps.to_numpy(zero_copy_only=False)[order], "float64")


@pytest.mark.parametrize("empty_chunks", [1, 20])
def test_one_chunk_among_empty_ones_is_still_copied(empty_chunks):
    values = pa.array(range(2000))
    table = pa.table({"x": pa.chunked_array([values] + [values[:0]] * empty_chunks)})
    Dataset(table).with_format("numpy")[:]["x"][...] = 0
    NumpyArrowExtractor().extract_column(table)[...] = 0
    assert values.to_pylist() == list(range(2000))


@pytest.mark.parametrize("key", [3, -4, [0, 3], [-4], range(2, 4), np.array([3])])
def test_rows_out_of_range(key):
    for dataset in (column([1, 2, 3]), column([1, 2, 3, 4]).select([3, 1, 0])):
        with pytest.raises(IndexError, match="out of bounds"):
            dataset.with_format("numpy")[key]


def test_a_new_format_or_feature_holds_from_the_next_access():
    need("PIL")
    dataset = column([np.ones((1, 1), "uint8")], datasets.Image()).add_column("n", [1]).with_format("numpy")
    assert dataset[0]["x"].shape == (1, 1)
    for dtype, expected in ((np.dtype("float64"), "float64"), (None, "int64")):  # NumPy holds these two equal
        dataset.set_format("numpy", dtype=dtype)
        assert dataset[0]["n"].dtype == expected
    dataset.set_format("numpy", int_dtype="int8")
    dataset.info.features["x"] = datasets.Image(decode=False)
    assert set(dataset[0]["x"]) == {"bytes", "path"} and dataset[0]["n"].dtype == "int8"


@pytest.fixture
def saved(tmp_path):
    values = np.arange(20_000, dtype="int32").reshape(-1, 4)
    column(values).add_column("text", values[:, 0].astype(str)).save_to_disk(tmp_path, num_shards=2)
    return values, tmp_path


def test_threads(saved):
    values, folder = saved
    dataset = datasets.load_from_disk(folder).with_format("numpy")
    requests = np.random.default_rng(0).integers(0, len(values), (200, 30))
    with ThreadPoolExecutor(8) as pool:
        batches = list(pool.map(dataset.__getitem__, requests))
    check(np.stack([batch["x"] for batch in batches]), values[requests], "int32")
    check(np.stack([batch["text"].astype("int32") for batch in batches]), values[requests, 0], "int32")


def test_reading_leaves_no_trace_in_pickles_or_hashes(saved):
    dataset = datasets.load_from_disk(saved[1]).with_format("numpy").shuffle(seed=0)
    before = pickle.dumps(dataset), Hasher.hash(dataset)
    dataset[[1, 4000]], dataset[7]
    assert (pickle.dumps(dataset), Hasher.hash(dataset)) == before


def test_the_files_are_released_with_the_dataset(saved):
    psutil = need("psutil")
    if not hasattr(psutil.Process, "memory_maps"):
        pytest.skip("this system does not list mapped files")

    def is_mapped():
        return any(os.path.dirname(map.path) == str(saved[1]) for map in psutil.Process().memory_maps())

    dataset = datasets.load_from_disk(saved[1]).with_format("numpy").shuffle(seed=0)
    results, table = [dataset[[1, 4000]], dataset[7], dataset[:50]], weakref.ref(dataset.data.table)
    assert is_mapped()
    del dataset
    gc.collect()
    assert table() is None and not is_mapped() and len(results[0]["x"]) == 2


@pytest.mark.parametrize("options", [{}, {"dtype": "float64"}, {"writable": False}])
@pytest.mark.parametrize(
    "shapes", [[(40, 300), (9, 300)], [(50, 60, 3), (70, 55, 3)], [(9000,), (5,)], [(99, 99)] * 2]
)
@pytest.mark.parametrize("count", [2, 60])
def test_large_rows_of_many_shapes(tmp_path, shapes, options, count):
    rows = [np.random.default_rng(seed).integers(0, 99, shape, "int16") for seed, shape in enumerate(shapes * 30)]
    column(rows).save_to_disk(tmp_path, num_shards=2)
    dataset = datasets.load_from_disk(tmp_path).with_format("numpy", **options)
    for key in (list(range(count))[::-1], slice(count)):
        for actual, number in zip(dataset[key]["x"], np.arange(60)[key], strict=True):
            check(actual, rows[number], options.get("dtype", "int16"))
            assert actual.flags.writeable == options.get("writable", True)


@pytest.mark.parametrize("key", [slice(3, 1), slice(2, 2), range(3, 1), slice(9, 12)], ids=str)
def test_an_empty_slice_of_an_array2d_is_an_empty_frame(key):
    dataset = column(np.zeros((4, 2, 2), "int8"), Array2D((2, 2), "int8")).with_format("pandas")
    assert dataset[key].shape == dataset.shuffle(0)[key].shape == (0, 1)
