"""Ordinary calls that work on stock, and so must work here."""

import os
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import datasets
from datasets import ClassLabel, Dataset, Features, List, Value, interleave_datasets

from .helpers import column, generated, mode, stored


def stream(**columns):
    return Dataset.from_dict(columns).to_iterable_dataset()


def stripped(frame):
    return frame.assign(x=frame.x.str.strip())


def test_pandas_changes_only_some_shards_or_batches():
    texts = ["a", "b", " c", "d"]
    assert stored(column(texts).with_format("pandas").map(stripped, batched=True, num_proc=2)) == list("abcd")
    rows = stream(x=texts).with_format("pandas").map(stripped, batched=True, batch_size=2)
    assert list(next(rows.iter(4))["x"]) == list("abcd")


def test_stored_and_fresh_tokens_interleave():
    fresh = stream(text=["b"]).map(lambda row: {"input_ids": [2]}, remove_columns="text")
    both = interleave_datasets([stream(input_ids=[[1]]).map(dict), fresh], stopping_strategy="all_exhausted")
    assert [row["input_ids"] for row in both] == [[1], [2]]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_class_names_survive_ints_of_any_dtype(dtype):
    dataset = column([0, 1], ClassLabel(names=["no", "yes"]))
    flipped = dataset.map(lambda batch: {"x": np.array(batch["x"][::-1], dtype)}, batched=True)
    assert (flipped.features, stored(flipped)) == (dataset.features, [1, 0])


@pytest.mark.parametrize(
    "values, feature, expected",
    [
        (np.ones((2, 1), bool), Value("bool"), [True, True]),
        ([np.float32([0.5])], Value("float32"), [0.5]),
        ([{"a"}], List(Value("string")), [["a"]]),
        ([range(2)], List(Value("int8")), [[0, 1]]),
        (["7"], Value("int8"), [7]),
        ([["yes", 0]], List(ClassLabel(names=["no", "yes"])), [[1, 0]]),
        ([[], []], List(Value("int8"), length=0), [[], []]),
    ],
)
def test_loose_values_under_a_feature(values, feature, expected):
    assert stored(column(values, feature)) == expected


def test_a_null_list_can_be_added():
    assert stored(column([[[1]]]).add_item({"x": [None, None]})) == [[[1]], [None, None]]
    assert stored(column([["a"]]).add_item({"x": None})) == [["a"], None]


def test_lists_with_nulls_come_back_from_pandas():
    dataset = column([[1, None], [2]])
    assert stored(Dataset.from_pandas(dataset.to_pandas(), features=dataset.features)) == [[1, None], [2]]


def test_ints_beside_a_null_struct_are_exact_in_pandas():
    for big in (2**60 + 1, np.int64(2**60 + 1)):
        assert int(column([{"id": big}, None]).to_pandas()["x"][0]["id"]) == 2**60 + 1


@pytest.mark.parametrize("values", [[1, 1.7], [1.7, 1]])
def test_a_stream_refuses_a_fraction_wherever_it_stands(values):
    with pytest.raises(ValueError, match="Column 'x'.*1.7"):
        list(generated([{"x": values}], Features({"x": List(Value("int64"))})))


@pytest.mark.skipif(not os.environ.get("LARGE_TESTS"), reason="needs 8 GB of memory; set LARGE_TESTS")
@pytest.mark.parametrize("wrap", [lambda text: {"t": text}, lambda text: [{"t": text}]])
@pytest.mark.parametrize("is_declared", [False, True])
def test_over_2_gb_of_strings_within_structs(wrap, is_declared, monkeypatch):
    # The fingerprint of 5.2.0 joins the chunks, and overflows on stock too.
    monkeypatch.setattr(datasets.arrow_dataset, "generate_fingerprint", lambda dataset: "large")
    row = wrap("a" * 2**20)
    dataset = column([row] * 2100, column([row]).features["x"] if is_declared else None)
    assert len(dataset) == 2100 and dataset[-1]["x"] == row


@pytest.mark.parametrize("format", [None, "numpy", "pandas"])
@pytest.mark.parametrize("batched", [False, True])
def test_unusual_list_buffers_are_written_whole(tmp_path, format, batched):
    late = pa.ListArray.from_arrays([2, 3, 5], pa.array(range(5)))
    bare = pa.ListArray.from_arrays([0, 0, 0], pa.Array.from_buffers(pa.int64(), 0, [None, None]))
    dataset = Dataset(pa.table({"late": late, "bare": bare}), fingerprint="given").with_format(format)
    file = str(tmp_path / "mapped.arrow")
    dataset.map(lambda item: item if format == "pandas" else dict(item), batched=batched, cache_file_name=file)
    table = Dataset.from_file(file).data.table
    table.validate(full=True)
    assert table.to_pydict() == {"late": [[2], [3, 4]], "bare": [[], []]}


@pytest.mark.skipif(not hasattr(datasets, "Json"), reason="this release has no Json feature")
def test_reordering_the_keys_of_json_is_a_change():
    dataset = column([{"b": 1, "a": 2}], datasets.Json())
    assert list(dataset.map(lambda row: {"x": dict(sorted(row["x"].items()))})[0]["x"]) == ["a", "b"]


def test_a_column_of_vectors_goes_into_pandas():
    vectors = column(np.ones((3, 2), "float32")).with_format("numpy")["x"]
    assert pd.DataFrame({"x": vectors}).shape == (3, 1) and np.asarray(vectors).dtype == "float32"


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


def test_a_function_that_names_a_part_of_datasets_is_cached():
    from datasets.features.features import generate_from_arrow_type

    def describe(row):
        return {"y": str(generate_from_arrow_type(pa.int8()))}

    assert column([1]).map(describe)._fingerprint == column([1]).map(describe)._fingerprint


@pytest.mark.parametrize("batched", [False, True])
def test_a_map_that_leaves_no_column(batched):
    assert column([1, 2]).map(lambda _: {}, batched=batched, remove_columns="x").to_dict() == {}


@pytest.mark.parametrize("format", ["arrow", "pandas"])
@pytest.mark.parametrize("is_declared", [False, True])
def test_a_stream_of_tables_resumes(format, is_declared):
    def make():
        rows = generated(
            [{"x": number} for number in range(12)], Features({"x": Value("int8")}) if is_declared else None
        )
        for size in (5, 3):
            rows = rows.with_format(format).map(lambda table: table, batched=True, batch_size=size)
        return rows.with_format(None)

    def rest(after):
        first, second = make(), make()
        for _ in zip(range(after), first):
            pass
        second.load_state_dict(first.state_dict())
        return list(second)

    for after in (1, 4, 7):
        with mode(True):
            stock = rest(after)
        assert rest(after) == stock


@pytest.mark.parametrize("nest", [lambda x: {"a": x}, lambda x: [x], lambda x: [{"a": x}]])
def test_nan_within_a_cell_is_null_in_pandas(nest):
    dataset = Dataset.from_pandas(pd.DataFrame({"x": [nest(np.array([0, np.nan]))]}))
    assert dataset[0] == {"x": nest([0, None])}
