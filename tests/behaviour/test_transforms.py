"""A transform with a format gets the batch that `with_format` reads."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest

from datasets import ClassLabel, Dataset, DatasetDict, concatenate_datasets

from .helpers import check, mode, need


PIXELS = np.arange(24, dtype="uint8").reshape(4, 2, 3)


def pictures():
    return Dataset.from_dict({"x": PIXELS, "time": [1700000000.123, 1, 2, None], "name": list("abcd")})


def flipped(batch):
    return {**batch, "x": batch["x"][:, ::-1]}


def unchanged(batch):
    return batch


@pytest.mark.parametrize("key", [[2, 0], slice(1, 3), range(2), np.array([3, 3]), slice(0, 0), [-1]], ids=repr)
@pytest.mark.parametrize("order", [None, [3, 1, 0, 2]])
def test_the_function_gets_what_the_format_reads(fmt, key, order):
    dataset = pictures() if order is None else pictures().select(order)
    batch = dataset.with_transform(unchanged, format=fmt)[key]
    assert repr(batch) == repr(dataset.with_format(fmt)[key])
    if len(batch["x"]):
        check(batch["x"], PIXELS[order or slice(None)][key], "uint8")


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 1, 0, 2]])
def test_rows_loops_and_columns(order):
    dataset = pictures().with_transform(flipped, "x", format="np").select(order)
    expected = PIXELS[order, ::-1]
    check(dataset[1]["x"], expected[1], "uint8")
    check(dataset[np.int64(1)]["x"], expected[1], "uint8")
    check(np.stack([row["x"] for row in dataset]), expected, "uint8")
    check(next(dataset.iter(3))["x"], expected[:3], "uint8")
    check(dataset["x"][:], expected, "uint8")
    check(dataset["x"][2], expected[2], "uint8")
    check(np.stack(list(dataset["x"])), expected, "uint8")
    check(dataset.__getitems__([3, 0])[0]["x"], expected[3], "uint8")


def test_columns_and_the_others():
    assert list(pictures().with_transform(flipped, ["x"], format="numpy")[:2]) == ["x"]
    batch = pictures().with_transform(flipped, ["x"], True, format="numpy")[[1, 0]]
    check(batch["x"], PIXELS[[1, 0], ::-1], "uint8")
    assert batch["name"] == ["b", "a"]


def test_options_follow_their_column_and_survive_a_pickle():
    dataset = pictures().with_transform(unchanged, format="numpy", dtype={"x": "float32"}, fill_null={"time": 0})
    dataset = pickle.loads(pickle.dumps(dataset.rename_column("x", "y").shuffle(seed=0).sort("name")))
    check(dataset[:]["y"], PIXELS, "float32")
    check(dataset.remove_columns("y")[:]["time"], [1700000000.123, 1, 2, 0], "float64")


def test_an_edit_in_place_leaves_the_dataset_alone():
    def cleared(batch):
        batch["x"][...] = 0
        return batch

    dataset = pictures()
    assert not dataset.with_transform(cleared, format="numpy")[:]["x"].any()
    assert dataset[:]["x"] == PIXELS.tolist()


def test_map_and_filter_get_the_transformed_rows():
    dataset = pictures().with_transform(flipped, format="numpy")
    mapped = dataset.map(lambda row: {"first": row["x"][0, 0]})
    assert mapped.with_format(None)[:]["first"] == PIXELS[:, -1, 0].tolist()
    check(dataset.filter(lambda row: row["x"][0, 0] == 9)[:]["x"], PIXELS[[1], ::-1], "uint8")


@pytest.mark.parametrize("options, expected", [({}, "uint8"), ({"int_dtype": "int64"}, "int64")])
def test_a_function_gets_the_dtypes_of_the_transform(options, expected):
    dataset = pictures().with_transform(flipped, format="numpy", **options)
    mapped = dataset.map(lambda row: {"dtype": row["x"].dtype.name})
    assert set(mapped.with_format(None)["dtype"]) == {expected}


@pytest.mark.parametrize("make", [pictures, lambda: DatasetDict(a=pictures(), b=pictures())])
def test_with_copies_and_set_changes_in_place(make):
    def first(each):
        return (each["b"] if isinstance(each, dict) else each)[0]["x"]

    original = make()
    check(first(original.with_transform(flipped, format="numpy")), PIXELS[0, ::-1], "uint8")
    assert first(original) == PIXELS[0].tolist()
    assert original.set_transform(transform=flipped, format="numpy", int_dtype="int16") is None
    check(first(original), PIXELS[0, ::-1], "int16")
    assert first(original.with_transform(unchanged, format=None)) == PIXELS[0].tolist()
    assert "format" in inspect.signature(original.set_transform).parameters


def refuses_to_run(batch):
    raise AssertionError("the transform ran")


def renamed(dataset):
    return dataset.rename_columns({name: name.upper() for name in dataset.column_names})


STEPS = {
    "flatten_indices": lambda dataset: dataset.flatten_indices(),
    "in two processes": lambda dataset: dataset.flatten_indices(num_proc=2),
    "with features": lambda dataset: dataset.flatten_indices(features=dataset.features),
    "of splits": lambda dataset: DatasetDict(a=dataset).flatten_indices()["a"],
    "map": lambda dataset: dataset.map(remove_columns="name"),
    "add_column": lambda dataset: dataset.add_column("z", [1, 2, 3]),
    "concatenate": lambda dataset: concatenate_datasets([dataset, renamed(dataset)], axis=1),
    "class_encode_column": lambda dataset: dataset.class_encode_column("name"),
    "align_labels_with_mapping": lambda dataset: dataset.align_labels_with_mapping({"yes": 0, "no": 1}, "label"),
    "batch": lambda dataset: dataset.batch(2),
}


@pytest.mark.parametrize("format", [None, "numpy"])
@pytest.mark.parametrize("step", STEPS)
def test_a_step_without_a_function_stores_the_stored_values(step, format):
    dataset = pictures().add_column("label", [0, 1, 1, 0], feature=ClassLabel(names=["no", "yes"])).select([3, 0, 1])
    transformed = dataset.with_transform(refuses_to_run, format=format)
    result = STEPS[step](transformed)
    expected = STEPS[step](dataset)
    assert result.features == expected.features and result.data.table.equals(expected.data.table)
    # Datasets with other columns count as differing in format, so their concatenation has none.
    assert result.format["format_kwargs"] == ({} if step == "concatenate" else transformed.format["format_kwargs"])


def test_unique_gives_the_stored_values_of_a_selection():
    assert pictures().with_transform(refuses_to_run).select([3, 0]).unique("name") == ["d", "a"]


def test_a_transform_runs_once_on_each_read_of_flattened_rows():
    dataset = pictures().with_transform(flipped, ["x"], format="numpy").select([1, 0])
    check(dataset.flatten_indices()[:]["x"], PIXELS[[1, 0], ::-1], "uint8")


def test_a_row_needs_a_dict_of_sequences_and_a_key_within_the_rows():
    with pytest.raises(TypeError, match="must return a dict of sequences"):
        pictures().with_transform(len, format="numpy")[0]
    with pytest.raises(IndexError, match="out of bounds for size 4"):
        pictures().with_transform(unchanged, format="numpy")[4]


def test_a_table_format():
    dataset = pictures().with_transform(lambda frame: {"is_frame": [isinstance(frame, pd.DataFrame)]}, format="pandas")
    assert dataset[0] == {"is_frame": True} and dataset[[0]] == {"is_frame": [True]}


def test_legacy_mode_gives_that_modes_dtypes():
    with mode(True):
        check(pictures().with_transform(flipped, format="numpy")[[1]]["x"], PIXELS[[1], ::-1], "int64")


@pytest.mark.parametrize(
    "keywords, error, words",
    [
        ({"format": "nunpy"}, ValueError, "nunpy"),
        ({"dtype": "float32"}, TypeError, "dtype= is an option of a format"),
        ({"format": "numpy", "dtype": {"y": "float32"}}, ValueError, "names 'y', which is not a column"),
        ({"format": "numpy", "columns": ["y"]}, ValueError, "not in the dataset"),
        ({"format": "numpy", "colour": 1}, ValueError, "no option 'colour'"),
    ],
)
def test_a_bad_argument_fails_at_once_and_changes_nothing(keywords, error, words):
    dataset = pictures()
    with pytest.raises(error, match=words):
        dataset.set_transform(flipped, **keywords)
    assert dataset.format["type"] is None


@pytest.mark.parametrize("workers", [0, 2])
def test_torchs_loader_with_and_without_workers(workers):
    loader = need("torch").utils.data.DataLoader
    dataset = pictures().with_transform(unchanged, ["x"], format="torch", dtype="float16")
    check(next(iter(loader(dataset, 4, num_workers=workers)))["x"], PIXELS, "float16")
