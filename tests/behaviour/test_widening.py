"""Batching never decides a type: a column is stored as if one batch had held all its rows."""

import datetime
import math
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datasets
from datasets import (
    ClassLabel,
    Dataset,
    DatasetDict,
    List,
    Value,
    concatenate_datasets,
    interleave_datasets,
)

from .helpers import as_stock, column, generated, seeded, stored, with_json


NO_JSON = {"on_mixed_types": None} if hasattr(datasets, "Json") else {}
NUMBERS = st.integers(-100, 100) | st.sampled_from([0.5, 0.1, 1e6, 2.0])
TYPED = st.sampled_from([np.int8(3), np.int32(70000), np.uint8(200), np.float16(0.5), np.float32(0.25), 7, 0.1])
LEAVES = [
    NUMBERS,
    TYPED,
    st.sampled_from(["", "a"]),
    st.sampled_from([Decimal("1.5"), Decimal("100.125")]),
    st.sampled_from([datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3)]),
]
KINDS = st.recursive(
    st.sampled_from(LEAVES).map(lambda leaf: st.none() | leaf),
    lambda inner: (
        inner.map(lambda item: st.none() | st.lists(item, max_size=2))
        | st.tuples(inner, inner).map(lambda pair: st.none() | st.fixed_dictionaries(dict(zip("ab", pair))))
    ),
    max_leaves=3,
)
COLUMNS = KINDS.flatmap(lambda kind: st.lists(kind, min_size=2, max_size=6))


def on_disk(dataset, folder):
    dataset.save_to_disk(folder)
    return datasets.load_from_disk(folder)


def looked_up(source, values, size, batched, **keywords):
    def function(item):
        return {"y": [values[at] for at in item["x"]] if batched else values[item["x"]]}

    return source.map(function, batched=batched, batch_size=size, writer_batch_size=size, **keywords)


def assert_as_one_batch(result, values, order):
    whole = column(values)
    assert result.features["y"] == whole.features["x"]
    assert stored(result, "y") == [stored(whole)[at] for at in order]


@seeded(150)
@given(COLUMNS, st.integers(1, 3), st.booleans(), st.booleans(), st.data())
def test_order_and_batch_size_decide_nothing(tmp_path_factory, values, size, batched, is_on_disk, data):
    order = data.draw(st.permutations(range(len(values))))
    source = on_disk(column(order), tmp_path_factory.mktemp("source")) if is_on_disk else column(order)
    assert_as_one_batch(looked_up(source, values, size, batched), values, order)


@seeded(15)
@given(COLUMNS, st.integers(2, 3), st.booleans())
def test_shards_decide_nothing(tmp_path_factory, values, processes, is_on_disk):
    source = column(range(len(values)))
    source = on_disk(source, tmp_path_factory.mktemp("source")) if is_on_disk else source
    for _ in range(1 + is_on_disk):  # the second comes from the cache
        result = looked_up(source, values, 1, False, num_proc=min(processes, len(values)))
        assert_as_one_batch(result, values, range(len(values)))


def yield_values(values):
    yield from ({"y": value} for value in values)


@seeded(25)
@given(COLUMNS, st.sampled_from([None, None, None, 2]))
def test_generators_widen_too(values, processes):
    result = Dataset.from_generator(
        yield_values, gen_kwargs={"values": values}, writer_batch_size=1, num_proc=processes
    )
    assert_as_one_batch(result, values, range(len(values)))


@seeded(60)
@given(st.lists(st.integers(-5, 5) | st.none() | st.just(0.5), min_size=2, max_size=5), st.sampled_from(["f4", "i1"]))
def test_an_overwritten_column_widens_alike(values, dtype):
    source = column(range(len(values))).add_column("y", np.full(len(values), 9, dtype))
    whole, apart = (looked_up(source, values, size, False) for size in (10, 1))
    assert whole.features == apart.features and stored(whole, "y") == stored(apart, "y") == values


@pytest.mark.parametrize(
    "values, feature",
    [
        ([np.float16(1), 1e6], Value("float64")),
        ([np.float32(1), np.float64(0.1)], Value("float64")),
        ([np.int8(1), np.int32(70000)], Value("int32")),
        ([[[]], [[None]], [[1]], [[0.5]]], List(List(Value("float64")))),
        ([None, "a"], Value("string")),
    ],
)
def test_known_types(values, feature):
    result = looked_up(column(range(len(values))), values, 1, False)
    assert (result.features["y"], stored(result, "y")) == (feature, values)


def test_a_struct_gains_the_fields_that_come_later():
    values = [{"a": np.int8(1)}, {"a": np.int8(2), "b": "z"}]
    assert stored(looked_up(column([0, 1]), values, 1, False), "y") == [{"a": 1, "b": None}, {"a": 2, "b": "z"}]


@pytest.mark.parametrize("values", [[2**60 + 1, 0.5], [0.5, 2**60 + 1]])
@pytest.mark.parametrize("keywords", [{"size": 1}, {"size": 2}, {"size": 1, "num_proc": 2}])
def test_a_widening_that_would_change_a_value_is_refused(values, keywords):
    with pytest.raises(ValueError, match=f"Column 'y'(?=.*{2**60 + 1})(?=.*0.5)"):
        looked_up(column([0, 1]), values, batched=False, **keywords)


def test_a_number_after_text_is_text_as_in_stock():
    assert stored(looked_up(column([0, 1]), ["a", 42], 1, False, **NO_JSON), "y") == ["a", "42"]


def test_an_interrupted_widening_leaves_no_cache(tmp_path):
    source, values = on_disk(column(range(6)), tmp_path), [None, None, 1, 0.5, 2, 3]
    files, stops = sorted(tmp_path.iterdir()), [4]

    def function(row):
        if row["x"] in stops:
            raise KeyboardInterrupt
        return {"y": values[row["x"]]}

    with pytest.raises(KeyboardInterrupt):
        source.map(function, writer_batch_size=1, new_fingerprint="same")
    assert sorted(tmp_path.iterdir()) == files
    stops.clear()
    assert stored(source.map(function, writer_batch_size=1, new_fingerprint="same"), "y") == values


def test_splits_that_started_alike_end_alike():
    splits = DatasetDict(train=column([-0.5, 0.7]), test=column([-0.1]), other=column(np.int8([-1])))
    splits = splits.with_format("numpy").map(lambda row: {"y": max(0, row["x"].item())})
    assert [split.features["y"].dtype for split in splits.values()] == ["float64", "float64", "int64"]
    assert stored(concatenate_datasets([splits["train"], splits["test"]]), "y") == [0, 0.7, 0]
    assert splits["test"].format["type"] == "numpy"


def test_class_names_outlast_a_widening():
    source = column([0, 1], ClassLabel(names=["no", "yes"]))
    assert looked_up(source, [None, 1], 1, False, num_proc=2).features["x"] == source.features["x"]


@pytest.mark.parametrize("format", ["arrow", "pandas", "numpy"])
def test_the_batches_of_a_stream_widen_where_they_meet(format):
    source = column([0, 1, 2]).to_iterable_dataset().with_format("arrow")
    mapped = source.map(lambda table: pa.table({"y": [[None, 1, 0.5][table["x"][0].as_py()]]}))
    (batch,) = mapped.with_format(format).iter(3)
    np.testing.assert_array_equal(np.asarray(batch["y"]), [np.nan, 1, 0.5])


@pytest.mark.parametrize(
    "combine", [concatenate_datasets, partial(interleave_datasets, stopping_strategy="all_exhausted")]
)
def test_streams_widen_where_they_are_combined(combine):
    both = combine([generated([{"y": 1}]), generated([{"y": 0.5}])])
    assert both.features == {"y": Value("float64")} and [row["y"] for row in both] == [1, 0.5]


Json = getattr(datasets, "Json", None)


def written(values, size, **keywords):
    def function(_, numbers):
        return {"x": [values[number] for number in numbers]}

    source = column(range(len(values)), name="n")
    return source.map(function, with_indices=True, batched=True, batch_size=size, remove_columns="n", **keywords)


@pytest.mark.parametrize(
    "values",
    [
        [{"a": math.inf, "b": "42"}, {"a": math.nan}],
        [[{"a": math.inf, "b": "42"}], [{"b": "7"}]],
        [np.array([1, 2]), np.array([])],
        [{"a": np.float32([1])}, {"a": np.array([])}],
    ],
    ids=str,
)
def test_later_rows_that_fit_change_nothing(values):
    assert len(as_stock(lambda: written(values, 1))) == 2


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("step", [1, -1])
def test_nan_among_strings_is_a_null(size, step):
    assert stored(written(["a", math.nan][::step], size)) == ["a", None][::step]


@with_json
def test_text_is_never_parsed():
    assert written(["42", ["a"]], 1)[:]["x"] == ["42", ["a"]]
    with pytest.raises(pa.ArrowInvalid, match="Column 'x'"):
        written(["42", ["a"]], 1, on_mixed_types=None)


def test_an_empty_array_has_no_say_across_splits():
    splits = DatasetDict(a=column([0]), b=column([2])).map(lambda row: {"y": np.array([7] * row["x"])})
    assert [each.features["y"] for each in splits.values()] == [List(Value("int64"))] * 2


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_batch_size_does_not_decide_the_type_of_ints_with_nulls(size):
    source = column([1, None, 3], "int16").with_format("numpy")
    result = source.map(lambda batch: {"x": batch["x"] * 2.0}, batched=True, batch_size=size)
    assert (result.features["x"], stored(result)) == (Value("float64"), [2, None, 6])


def test_named_cache_files_hold_the_result(tmp_path):
    names = {name: str(tmp_path / f"{name}.arrow") for name in "ab"}
    DatasetDict(a=column([1]), b=column([0])).map(lambda row: {"y": row["x"] or None}, cache_file_names=names)
    assert Dataset.from_file(names["b"]).features["y"] == Value("int64")
    written([1, 0.5], 1, num_proc=2, cache_file_name=str(tmp_path / "c.arrow"))
    assert [Dataset.from_file(str(file)).features["x"] for file in tmp_path.glob("c*")] == [Value("float64")] * 2


def test_a_failed_widening_names_its_cause_and_leaves_no_file(tmp_path):
    with pytest.raises(pa.ArrowInvalid, match=f"{2**60 + 1} and 0.5"):
        written([2**60 + 1, 0.5], 1, cache_file_name=str(tmp_path / "a.arrow"))
    assert list(tmp_path.iterdir()) == []


def test_an_int_after_times_is_not_taken_for_one():
    values = [datetime.datetime(2020, 1, 2), 1999]
    with pytest.raises(ValueError, match="'y'.*1999"):
        column([0, 1]).map(lambda row: {"y": values[row["x"]]}, writer_batch_size=1)
