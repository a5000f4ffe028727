import asyncio

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import datasets
from datasets import (
    Array2D,
    ClassLabel,
    Dataset,
    Features,
    LargeList,
    List,
    Value,
    concatenate_datasets,
)

from . import oracle, strategies
from .helpers import as_stock, column, each_way, mode, need, seeded, stored


def contents(dataset):
    return dataset.features, repr(oracle.python_values(dataset.with_format("arrow")[:]["x"]))


def assert_left_alone(formatted, batched, **keywords):
    expected = contents(formatted)
    keywords = {"batched": batched, "batch_size": 2, **keywords}
    assert contents(formatted.map(lambda item: item, **keywords)) == expected
    assert contents(formatted.map(lambda item: {"x": item["x"]}, **keywords)) == expected
    assert contents(formatted.map(lambda x: {"x": x}, input_columns="x", remove_columns="x", **keywords)) == expected
    assert contents(formatted.filter(lambda item: [True] * 2 if batched else True, **keywords)) == expected


@seeded(60)
@given(dataset=strategies.tables(min_rows=1), batched=st.booleans(), data=st.data())
def test_an_identity_map_changes_nothing(fmt, dataset, batched, data):
    options = [{}, {"dtype": "float64"}, {"fill_null": 0}, {"nulls": "mask"}, {"writable": False}]
    try:
        formatted = dataset.with_format(fmt, **data.draw(st.sampled_from(options)))
    except ValueError:
        formatted = dataset.with_format(fmt)
    assert_left_alone(formatted, batched)


@seeded(120)
@given(dataset=strategies.tables(min_rows=1), batched=st.booleans())
def test_an_identity_map_changes_nothing_in_python(dataset, batched):
    try:
        with mode(True):
            dataset[:], list(dataset)
    except (AttributeError, TypeError, ValueError):  # stock's python format cannot read all nulls of an Array2D
        assume(False)
    assert_left_alone(dataset, batched)


def awkward_dataset():
    features = {
        "t": Value("float64"),
        "big": Value("int64"),
        "gaps": Value("int16"),
        "ok": Value("bool"),
        "s": Value("string"),
        "v": List(Value("int8")),
        "label": ClassLabel(names=["a", "b"]),
    }
    rows = [(1700000000.123, 2**53 + 1, None, True, "a\0", [1, None], 1), (None, None, 7, False, None, None, 0)] * 2
    return Dataset.from_list([dict(zip(features, row)) for row in rows], Features(features))


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("format", [None, "numpy", "torch", "jax", "tensorflow", "pandas", "polars", "arrow"])
def test_in_two_processes(format, batched):
    need(format if format not in (None, "arrow") else "pyarrow")
    dataset = awkward_dataset().remove_columns(["big"] if format == "jax" else [])
    # The frameworks that other tests have loaded run threads which do not survive a fork.
    multiprocess = need("multiprocess")
    before = multiprocess.get_start_method(allow_none=True)
    multiprocess.set_forkserver_preload(["datasets", "torch"])
    has_server = "forkserver" in multiprocess.get_all_start_methods()
    multiprocess.set_start_method("forkserver" if has_server else "spawn", force=True)
    try:
        mapped = dataset.with_format(format).map(lambda item: item, batched=batched, num_proc=2)
    finally:
        multiprocess.set_start_method(before, force=True)
    assert mapped.features == dataset.features and mapped.to_list() == dataset.to_list()
    assert mapped.format["type"] == format


@pytest.mark.parametrize("batched", [False, True])
def test_a_change_in_place_is_stored(batched):
    def increment(item):
        item["x"] += 1
        return item

    mapped = column(np.int8([[1], [2]])).with_format("numpy").map(increment, batched=batched)
    assert stored(mapped) == [[2], [3]] and mapped.features["x"] == List(Value("int8"))


def test_changed_rows_beside_unchanged_ones_keep_their_nulls():
    mapped = column([None, -1, 2, None, -4], "int16").with_format("numpy").map(lambda row: {"x": abs(row["x"])})
    assert stored(mapped) == [None, 1, 2, None, 4] and mapped.features["x"] == Value("int16")


def test_nulls_in_a_later_batch_stay_nulls():
    dataset = column([1, 2, None, 4], "int16").with_format("numpy")
    assert stored(dataset.map(lambda batch: {"x": batch["x"] + 1}, batched=True, batch_size=2)) == [2, 3, None, 5]


def test_async_functions():
    async def same(row):
        await asyncio.sleep(0)
        return row

    dataset = awkward_dataset()
    assert dataset.with_format("numpy").map(same).to_list() == dataset.to_list()


def test_legacy_mode_with_options_leaves_columns_alone():
    dataset = awkward_dataset().select_columns(["gaps", "t"])
    with mode(True):
        mapped = dataset.with_format("numpy", nulls="mask").map(lambda batch: batch, batched=True)
    assert mapped.to_list() == dataset.to_list()


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    "old, feature, new, expected",
    [
        (1, Value("int64"), np.float32(2), Value("float32")),
        ([1], LargeList(Value("int8")), np.int16([2]), LargeList(Value("int16"))),
        ([1], List(Value("int8"), 1), [2, 3], List(Value("int8"))),
        ([[1]], Array2D((1, 1), "int8"), np.float16([[2]]), Array2D((1, 1), "float16")),
        ([[1]], Array2D((1, 1), "int8"), np.int8([[2, 3]]), List(List(Value("int8")))),
        (True, Value("bool"), 0.25, Value("float64")),
        (1, Value("int64"), "007", Value("string")),
        (1, Value("int64"), 2.0, Value("float64")),
        (1, Value("int8"), True, Value("bool")),
        (1, Value("int8"), 100, Value("int8")),
        (1, Value("int8"), 300, Value("int64")),
        (1, Value("int8"), None, Value("int8")),
        (1, Value("uint64"), 2**64 - 1, Value("uint64")),
        (1.0, Value("float16"), 0.5, Value("float16")),
        (1.0, Value("float16"), 1e6, Value("float64")),
        (1.0, Value("float16"), 1e-10, Value("float64")),
        ("a", Value("large_string"), "b", Value("large_string")),
        (0, ClassLabel(names=["a", "b"]), 1, ClassLabel(names=["a", "b"])),
        (
            {"c": 0, "n": 1},
            {"c": ClassLabel(names=["a"]), "n": Value("int8")},
            {"c": 0, "n": 0.5},
            {"c": ClassLabel(names=["a"]), "n": Value("float64")},
        ),
    ],
)
def test_overwriting_a_column(old, feature, new, expected, batched):
    mapped = column([old], feature).map(lambda _: {"x": [new] if batched else new}, batched=batched)
    assert mapped.features["x"] == expected
    assert stored(mapped) == [new.tolist() if hasattr(new, "tolist") else new]


def test_changed_tokens_stay_narrow_and_changed_instants_keep_their_zone():
    dataset = Dataset.from_dict({"input_ids": [[1]]}).add_column(
        "t", [0], feature=Value("timestamp[s, tz=Asia/Tokyo]")
    )
    mapped = dataset.with_format("numpy").map(
        lambda row: {"input_ids": row["input_ids"] + 1, "t": row["t"] + np.timedelta64(1, "s")}
    )
    assert mapped.features == dataset.features


@pytest.mark.parametrize("batched", [False, True])
def test_without_trying_the_original_type(batched):
    dataset = Dataset.from_dict({"x": np.int8([1]), "same": np.int8([1])})
    function = lambda item: {"x": [2] if batched else 2, "same": item["same"]}  # noqa: E731
    mapped = dataset.map(function, batched=batched, try_original_type=False)
    assert mapped.features == {"x": Value("int64"), "same": Value("int8")}


@pytest.mark.parametrize("first, later", [(True, 0.25), (1, "007")])
def test_a_later_batch_is_not_forced_into_the_first_ones_type(first, later):
    with pytest.raises(ValueError, match="Column 'y'.*first rows.*features="):
        column([0, 1]).map(lambda row: {"y": later if row["x"] else first}, writer_batch_size=1)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, 1j])
def test_a_failed_map_leaves_nothing_behind(tmp_path, failure):
    column([0, 1, 2]).save_to_disk(tmp_path)
    dataset, files = datasets.load_from_disk(tmp_path).with_format("numpy"), sorted(tmp_path.iterdir())

    def function(row):
        if row["x"] == 2 and failure is KeyboardInterrupt:
            raise failure
        return {"y": failure if row["x"] == 2 else 1.0}

    with pytest.raises((KeyboardInterrupt, TypeError)):
        dataset.map(function, writer_batch_size=1)
    assert sorted(tmp_path.iterdir()) == files and stored(dataset) == [0, 1, 2]


def test_flattening_indices_reads_no_values():
    dataset = column([1, None]).with_format("numpy", nulls="raise").select([1, 0])
    assert stored(dataset.add_column("y", [1, 2])) == [None, 1]


@pytest.mark.parametrize("format", ["numpy", "torch", "pandas"])
def test_labels_do_not_depend_on_the_format(format):
    need(format)
    dataset = column([3, None, 1], "int16").with_format(format, columns=["x"])
    encoded = dataset.class_encode_column("x")
    assert encoded.features["x"].names == ["1", "3"] and stored(encoded) == [1, None, 0]
    aligned = encoded.align_labels_with_mapping({"3": 0, "1": 1}, "x")
    assert stored(aligned) == [0, None, 1] and aligned.format == dataset.format


def test_labels_keep_the_options():
    encoded = column(["b", None, "a"]).with_format("numpy", nulls="mask", int_dtype="int8").class_encode_column("x")
    assert encoded[:]["x"].tolist() == [1, None, 0] and encoded[:]["x"].dtype == "int8"


@each_way
def test_nulls_take_a_new_feature_that_has_fewer_fields(batched):
    source = column([None], List({"a": Value("bool"), "b": Value("string")})).with_format("numpy")
    new = Features(x=List({"a": Value("bool")}))
    assert as_stock(lambda: source.map(lambda row: {"x": row["x"]}, batched=batched, features=new)) == [None]


def test_a_search_index_is_protected(fmt):
    dataset = column([1, 2]).with_format(fmt)
    dataset._indexes["stand-in"] = object()
    with pytest.raises(datasets.arrow_dataset.DatasetTransformationNotAllowedError):
        dataset.map(lambda batch: {"x": batch["x"][:1]}, batched=True, new_fingerprint="a")


@pytest.mark.parametrize("other", [lambda frame: frame.assign(z=1), lambda frame: frame[["x"]].assign(z=1)])
def test_frames_with_other_columns_are_refused(other):
    source = column([0, 1]).with_format("pandas")
    with pytest.raises((KeyError, ValueError), match="'z'"):
        source.map(lambda frame: other(frame) if frame.x[0] else frame.assign(y=1), batched=True, batch_size=1)


@pytest.mark.parametrize("flag", [False, "warn"])
def test_a_function_sees_nothing_of_its_job(flag):
    def function(row):
        with pytest.raises(ValueError):
            concatenate_datasets([column([1]), column(["7"])])
        return {"y": stored(column([7]).map(lambda inner: {"x": "a"}))[0]}

    with mode(flag):
        assert stored(column([1]).map(function), "y") == ["a"]


def test_grids_come_back_from_polars():
    need("polars")
    grids = column([[[1.0, 2.0]], [[3.0, 4.0]]], Array2D((1, 2), "float32"))
    assert Dataset.from_polars(grids.to_polars()).with_format("numpy")[1]["x"].tolist() == [[3, 4]]


@each_way
def test_a_map_may_leave_no_column(batched):
    sizes = {"batched": batched, "batch_size": 2, "writer_batch_size": 2}
    assert column(range(5)).map(lambda row: row, remove_columns="x", **sizes).column_names == []
    assert column([1, 2]).map(lambda _: {}, batched=batched, remove_columns="x").to_dict() == {}


def stream(**columns):
    return Dataset.from_dict(columns).to_iterable_dataset()


def stripped(frame):
    return frame.assign(x=frame.x.str.strip())


def test_pandas_changes_only_some_shards_or_batches():
    texts = ["a", "b", " c", "d"]
    assert stored(column(texts).with_format("pandas").map(stripped, batched=True, num_proc=2)) == list("abcd")
    rows = stream(x=texts).with_format("pandas").map(stripped, batched=True, batch_size=2)
    assert list(next(rows.iter(4))["x"]) == list("abcd")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_class_names_survive_ints_of_any_dtype(dtype):
    dataset = column([0, 1], ClassLabel(names=["no", "yes"]))
    flipped = dataset.map(lambda batch: {"x": np.array(batch["x"][::-1], dtype)}, batched=True)
    assert (flipped.features, stored(flipped)) == (dataset.features, [1, 0])


def test_lists_with_nulls_come_back_from_pandas():
    dataset = column([[1, None], [2]])
    assert stored(Dataset.from_pandas(dataset.to_pandas(), features=dataset.features)) == [[1, None], [2]]


def test_a_function_that_names_a_part_of_datasets_is_cached():
    from datasets.features.features import generate_from_arrow_type

    def describe(row):
        return {"y": str(generate_from_arrow_type(pa.int8()))}

    assert column([1]).map(describe)._fingerprint == column([1]).map(describe)._fingerprint


@pytest.mark.parametrize("format", [None, "numpy"])
def test_an_empty_column_beside_a_full_one_is_an_error(format):
    dataset = column([1, 2]).with_format(format)
    with pytest.raises(ValueError, match="length"):
        dataset.map(lambda batch: {"none": [], "all": batch["x"]}, batched=True, remove_columns="x")
