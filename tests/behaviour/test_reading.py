import datetime as dt
import decimal
import warnings
from functools import partial
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datasets
from datasets import Array2D, Dataset, DatasetDict, Features, Image, List, Value
from datasets.formatting import NumpyFormatter, get_formatter
from datasets.formatting.formatting import NumpyArrowExtractor

from . import oracle, strategies
from .helpers import NUMBERS, check, column, dtype_name, in_chunks, need, seeded, stored


@seeded(120)
@given(dataset=strategies.tables(), data=st.data())
def test_every_access_path_equals_the_oracle(fmt, dataset, data):
    type, rows = dataset.data["x"].type, oracle.python_values(dataset.data["x"])
    if rows and data.draw(st.booleans(), label="shuffled"):
        order = data.draw(st.lists(st.integers(0, len(rows) - 1), min_size=1, max_size=6))
        dataset, rows = dataset.select(order), [rows[index] for index in order]
    before = repr(oracle.python_values(dataset.data["x"]))
    formatted = dataset.with_format(fmt)

    def expect(actual, chosen, as_row=False, type=type):
        expected = oracle.batch(type, chosen)
        oracle.assert_reads_as(actual, expected[0] if as_row else expected, fmt)
        for array in list(oracle.arrays_in(actual)):
            array[...] = np.zeros((), array.dtype) if isinstance(array, np.ndarray) else 0  # raises if read-only

    part = data.draw(st.slices(len(rows)))
    expect(formatted[:]["x"], rows)
    expect(formatted[part]["x"], rows[part])
    expect(formatted["x"][part], rows[part])
    expect(formatted[[]]["x"], [])
    for start, batch in zip(range(0, len(rows), 2), formatted.iter(2)):
        expect(batch["x"], rows[start : start + 2])
    for row, example, cell in zip(rows, formatted, formatted["x"]):
        expect(example["x"], [row], as_row=True)
        expect(cell, [row], as_row=True)
    if rows:
        picks = data.draw(st.lists(st.integers(0, len(rows) - 1), min_size=1, max_size=5))
        expect(formatted[picks]["x"], [rows[index] for index in picks])
        expect(formatted[np.array(picks)]["x"], [rows[index] for index in picks])
        expect(formatted[picks[0]]["x"], [rows[picks[0]]], as_row=True)
        expect(oracle.as_scalar(formatted["x"][-1]), rows[-1:], as_row=True)
        as_promoted = partial(expect, chosen=rows, type=oracle.promoted(type, rows))
        formatted.map(lambda batch: as_promoted(batch["x"]), batched=True, new_fingerprint="map")
        formatted.filter(lambda batch: as_promoted(batch["x"]) or [], batched=True, new_fingerprint="filter")
    assert repr(oracle.python_values(dataset.data["x"])) == before


@seeded(100)
@given(dataset=strategies.tables(min_rows=1))
def test_the_extractor_equals_the_oracle(dataset):
    table, extractor = dataset.data.table, NumpyArrowExtractor()
    expected = oracle.batch(table["x"].type, oracle.python_values(table["x"]))
    oracle.assert_reads_as(extractor.extract_batch(table)["x"], expected, "numpy")
    oracle.assert_reads_as(extractor.extract_column(table), expected, "numpy")
    oracle.assert_reads_as(extractor.extract_row(table)["x"], expected[0], "numpy")
    oracle.assert_reads_as(extractor._arrow_array_to_numpy(table["x"]), expected, "numpy")


@pytest.mark.parametrize("dtype", NUMBERS)
def test_numbers_keep_their_dtype(fmt, dtype):
    expected = "int64" if fmt == "torch" and dtype in ("uint16", "uint32") else dtype
    dataset = column([[1, 0], [0, 1]], List(Value(dtype))).with_format(fmt)
    check(dataset["x"][0], [1, 0], expected)
    check(dataset.select([])[:]["x"], np.empty((0,) if fmt == "torch" else (0, 0)), expected)
    check(column([1], dtype).with_format(fmt)[0]["x"], 1, expected)


@pytest.mark.parametrize(
    "feature, dtype, shape",
    [
        (Value("bool"), "bool", (0,)),
        (Value("string"), "<U1", (0,)),
        (Value("binary"), "object", (0,)),
        (Value("duration[ms]"), "timedelta64[ms]", (0,)),
        (List(Value("int8"), 3), "int8", (0, 3)),
        (List(List(Value("uint8"), 2)), "uint8", (0, 0, 2)),
        (Array2D((None, 3), "float16"), "float16", (0, 0, 3)),
    ],
)
def test_no_rows(feature, dtype, shape):
    empty = column([], feature).with_format("numpy")[:]["x"]
    assert (empty.dtype, empty.shape) == (np.dtype(dtype), shape)


@pytest.mark.parametrize(
    "values, type, expected",
    [
        ([2**64 - 1], pa.uint64(), np.array([2**64 - 1], "uint64")),
        ([16777217, None], pa.int32(), np.array([16777217, np.nan])),
        ([2**53 + 1, None], pa.int64(), np.array([2**53 + 1, None])),
        ([True, None], pa.bool_(), np.array([True, None])),
        (["a\0", "b"], pa.string(), np.array(["a\0", "b"], object)),
        ([b"a\0"], pa.binary(), np.array([b"a\0"], object)),
        ([1, None], pa.time64("ns"), np.array([1, "NaT"], "timedelta64[ns]")),
        ([dt.time(1, 2)], pa.time32("s"), np.array([dt.time(1, 2)])),
        ([decimal.Decimal("1.5")], pa.decimal128(3, 1), np.array([decimal.Decimal("1.5")])),
        ([3600], pa.timestamp("s", "Asia/Tokyo"), np.array(["1970-01-01T01"], "datetime64[s]")),
    ],
)
def test_values_stay_exact(values, type, expected):
    actual = Dataset(pa.table({"x": pa.array(values, type)})).with_format("numpy")[:]["x"]
    assert oracle.exactly(actual) == oracle.exactly(expected)


def test_view_types_with_nulls():
    if not hasattr(datasets, "Json"):
        pytest.skip("this release has no view types")
    array = pa.array([{"s": "a"}, None, {"s": "b"}], pa.struct({"s": pa.string_view()}))
    assert Dataset(pa.table({"x": array})).with_format("numpy")[[2, 1]]["x"].tolist() == [{"s": "b"}, None]


def test_hidden_nulls_do_not_reach_the_dtype():
    hidden = pa.ListArray.from_arrays([0, 1, 2], pa.array([None, 5], pa.int8()), mask=pa.array([True, False]))
    first, second = Dataset(pa.table({"x": hidden})).with_format("numpy")[:]["x"]
    assert first is None
    check(second, [5], "int8")


def test_a_slice_of_nested_fixed_size_lists():
    lists = pa.array([[[0]], [[1]], [[2]]], pa.list_(pa.list_(pa.timestamp("s"), 1), 1))
    structs = pa.StructArray.from_arrays([lists], ["a"], mask=pa.array([False, False, True]))
    dataset = Dataset(pa.table({"x": lists, "s": structs}).slice(1)).with_format("numpy")
    check(dataset[[0]]["x"], [[[1]]], "datetime64[s]")
    check(dataset[:]["s"][0]["a"], [[1]], "datetime64[s]")


def test_one_long_string_does_not_widen_other_rows():
    rows = column([["a", "b"], ["x" * 1000]]).with_format("numpy")[:]["x"]
    assert [row.dtype for row in rows] == ["<U1", "<U1000"]


def test_dataset_dict(fmt):
    splits = DatasetDict(train=column([1], "int16"), test=column([0.1], "float64")).with_format(fmt)
    check(splits["train"][:]["x"], [1], "int16")
    check(splits["test"][:]["x"], [0.1], "float64")


def test_unformatted_columns_stay_python():
    dataset = Dataset.from_dict({"a": np.int8([1]), "b": np.int8([2])})
    assert list(dataset.with_format("numpy", columns=["a"])[0]) == ["a"]
    row = dataset.with_format("numpy", columns=["a"], output_all_columns=True)[0]
    assert (type(row["a"]), type(row["b"])) == (np.int8, int)


@pytest.mark.parametrize("name", ["input_ids", "attention_mask", "token_type_ids", "special_tokens_mask"])
def test_token_columns_are_int64(fmt, name):
    dataset = Dataset.from_dict({name: [[1, 0]]})
    assert dataset.features[name].feature.dtype in ("int8", "int32")
    check(dataset.with_format(fmt)[0][name], [1, 0], "int64")
    check(column([[1]], List(Value("int16")), name).with_format(fmt)[0][name], [1], "int16")
    field = column([{name: [1]}], {name: dataset.features[name]}).with_format(fmt)[0]["x"][name]
    assert dtype_name(field) == dataset.features[name].feature.dtype


def test_containers(fmt):
    dataset = Dataset.from_dict({"ragged": [[1], [2, 3]], "text": ["a", "b"], "day": [dt.date(2020, 1, 2)] * 2})
    batch = dataset.with_format(fmt)[:]
    containers = {"numpy": ("ndarray", "ndarray"), "tensorflow": ("RaggedTensor", "EagerTensor")}
    assert (type(batch["ragged"]).__name__, type(batch["text"]).__name__) == containers.get(fmt, ("list", "list"))
    np.testing.assert_array_equal(batch["day"], np.array(["2020-01-02"] * 2, "datetime64[D]"), strict=True)
    if fmt in ("torch", "jax"):
        assert type(batch["text"][0]) is type(dataset.with_format(fmt)[0]["text"]) is str


def test_images(fmt):
    need("PIL")
    pixels = np.arange(24, dtype="uint8").reshape(2, 4, 3)
    features = Features({"image": Image(), "both": {"image": Image(), "n": Value("int16")}})
    rows = [{"image": pixels, "both": {"image": pixels, "n": 7}}] * 2
    dataset = Dataset.from_list(rows, features).with_format(fmt)
    expected = pixels.transpose(2, 0, 1) if fmt == "torch" else pixels
    check(dataset[:]["image"], [expected] * 2, "uint8")
    check(dataset[0]["both"]["image"], expected, "uint8")
    check(dataset[:]["both"][1]["n"], 7, "int16")
    assert fmt != "numpy" or dataset[0]["image"].flags.writeable


def test_json_is_decoded():
    if not hasattr(datasets, "Json"):
        pytest.skip("this release has no Json")
    row = column([{"a": [0.1, 0.2], "b": "text"}], datasets.Json()).with_format("numpy")[0]["x"]
    check(row["a"], [0.1, 0.2], "float64")
    assert row["b"] == "text"


def test_writing_to_a_result_leaves_a_mapped_file_alone(torch, tmp_path):
    column(np.ones((3, 2), "float32")).save_to_disk(tmp_path)
    dataset = datasets.load_from_disk(tmp_path).with_format("torch")
    for key in (0, slice(None), [0, 2]):
        dataset[key]["x"].mul_(7)
    check(dataset[:]["x"], np.ones((3, 2)), "float32")


def test_torch_keywords(torch):
    dataset = column([[0.5]], List(Value("float64")))
    assert dataset.with_format("torch", device="meta")[0]["x"].device.type == "meta"
    assert dataset.with_format("torch", device="meta")[[0]]["x"].dtype == torch.float64
    assert dataset.with_format("torch", requires_grad=True)[:]["x"].requires_grad


def test_data_loader(torch):
    dataset = Dataset.from_dict({"x": np.arange(8, dtype="int16").reshape(4, 2), "y": np.float64([1, 2, 3, 4])})
    batch = next(iter(torch.utils.data.DataLoader(dataset.with_format("torch"), batch_size=2)))
    check(batch["x"], [[0, 1], [2, 3]], "int16")
    check(batch["y"], [1, 2], "float64")


def test_jax_without_x64(jax):
    check(column([7], "int64").with_format("jax")[:]["x"], [7], "int32")
    check(column([2**32 - 1], "uint64").with_format("jax")[:]["x"], [2**32 - 1], "uint32")
    assert column([7]).with_format("jax", device=str(jax.devices()[0]))[0]["x"].devices() == {jax.devices()[0]}
    for values in ([1700000000000], [1700000000000, None]):
        with pytest.raises(ValueError, match="'x'.*1700000000000.*jax_enable_x64"):
            column(values).with_format("jax")[:]
    check(column([5, None]).with_format("jax")[:]["x"], [5, np.nan], "float32")
    exact, gap = column([16777217, None]).with_format("jax")[:]["x"]
    assert (int(exact), gap) == (16777217, None)


def test_jax_warns_once_of_float64(jax):
    dataset = column([0.1, 0.2]).with_format("jax")
    with pytest.warns(UserWarning, match="'x'.*jax_enable_x64") as caught:
        check(dataset[:]["x"], [0.1, 0.2], "float32")
        dataset[0], list(dataset), dataset["x"][1]
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check(dataset.with_format("jax", dtype="float32")[:]["x"], [0.1, 0.2], "float32")


def test_to_tf_dataset_keeps_its_signature(tf):
    dataset = Dataset.from_dict({"n": np.int8([1, 2]), "w": np.float64([0.5, 1])})
    batch = next(iter(dataset.to_tf_dataset(batch_size=2)))
    check(batch["n"], [1, 2], "int64")
    check(batch["w"], [0.5, 1], "float32")


def test_subclasses_keep_working():
    class Doubling(NumpyFormatter):
        def _tensorize(self, value):
            return 2 * super()._tensorize(value)

    class Tagging(NumpyFormatter):
        def format_batch(self, pa_table):
            return {**super().format_batch(pa_table), "tag": 1}

    table = pa.table({"x": in_chunks(pa.array([1, 2, 3], pa.int16()), 2)})
    assert isinstance(get_formatter("numpy"), NumpyFormatter)
    check(Doubling().format_batch(table)["x"], [2, 4, 6], "int16")
    check(Tagging().format_batch(table)["x"], [1, 2, 3], "int16")
    assert Tagging().format_batch(table)["tag"] == 1


def test_a_dtype_hint_changes_no_value(tf):
    assert column([2**40 + 1]).with_format("tensorflow", dtype_hint=tf.int32)[:]["x"].numpy().tolist() == [2**40 + 1]


@pytest.mark.parametrize("values", [[1.0, None], [1, None]])
def test_a_null_is_nan_in_bfloat16(jax, values):
    result = column(values).with_format("numpy", dtype=jax.numpy.bfloat16)[:]["x"]
    assert result.dtype.name == "bfloat16" and np.isnan(result).tolist() == [False, True]


@pytest.mark.parametrize("key", [0, slice(None), [0]])
def test_a_patched_formatter_is_called(key):
    from datasets.formatting.np_formatter import NumpyFormatter

    dataset, original = column(np.int8([[1]])).with_format("numpy"), NumpyFormatter._tensorize
    assert dataset[key]["x"].sum() == 1
    with mock.patch.object(NumpyFormatter, "_tensorize", lambda self, value: original(self, value) + 1):
        assert dataset[key]["x"].sum() == 2 and dataset[key]["x"].dtype == "int8"
    with mock.patch.object(NumpyFormatter, "format_batch", lambda self, table: {"x": "patched"}):
        assert dataset[[0]] == {"x": "patched"}
    assert dataset[key]["x"].sum() == 1


@pytest.mark.parametrize("value, dtype", [(7, "int16"), (0.5, "float16"), (True, "bool")])
def test_a_null_field_is_none_beside_declared_dtypes(fmt, value, dtype):
    dataset = column([[{"a": None}, {"a": value}]], List({"a": Value(dtype)})).with_format(fmt)
    for missing, present in (dataset[0]["x"], next(iter(dataset.to_iterable_dataset()))["x"]):
        assert missing["a"] is None and present["a"] == value
        assert dtype == "bool" or dtype_name(present["a"]) == dtype


def test_a_null_array_in_a_struct_is_none(fmt):
    dataset = column([{"a": None}, {"a": [[2**30 + 1]]}], {"a": Array2D((1, 1), "int32")}).with_format(fmt)
    missing, present = dataset[:]["x"]
    assert missing["a"] is None
    check(present["a"], [[2**30 + 1]], "int32")
    check(dataset["x"]["a"][:], [[[np.nan]], [[2**30 + 1]]], "float64")


def test_options_still_decide_on_a_null_field():
    dataset = column([{"a": None}], {"a": Value("int16")})

    def field(**options):
        return dataset.with_format("numpy", **options)[0]["x"]["a"]

    assert field(nulls="mask") is np.ma.masked and field(fill_null=3) == 3
    assert np.isnan(field(dtype={"x.a": "float32"})) and np.isnan(dataset.with_format("numpy")["x"]["a"][0])
    assert field(int_dtype="int64") is field(dtype="float32") is None


def test_a_null_row_of_an_open_array_is_none_in_the_python_format():
    values = [None, [[2**53 + 1, 0]], None, []]
    dataset = column(values, Array2D((None, 2), "int64"))
    assert dataset[:]["x"] == list(dataset["x"]) == [row["x"] for row in dataset.to_iterable_dataset()] == values
    assert stored(dataset.filter(lambda row: row["x"] is not None)) == values[1::2]
