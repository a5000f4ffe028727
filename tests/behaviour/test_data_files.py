"""Files of different types join without loss, or not at all."""

import datetime
import gc
import json
import os
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datasets
from datasets import Array2D, ClassLabel, Dataset, Features, List, Value, concatenate_datasets
from datasets.exceptions import DatasetGenerationError
from datasets.packaged_modules.parquet.parquet import Parquet

from .helpers import column, mode, seeded, stored


DAY = datetime.date(2020, 1, 2)


NOON = datetime.datetime(2020, 1, 2, 12)


def write_arrow(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as stream:
        stream.write_table(table)


WRITERS = {
    "parquet": pq.write_table,
    "arrow": write_arrow,
    "csv": lambda table, path: pd.DataFrame(table.to_pylist(), dtype=object).to_csv(path, index=False),
    "json": lambda table, path: path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist())),
}


def files(folder, kind, pieces):
    paths = [folder / f"{number}.{kind}" for number in range(len(pieces))]
    for path, piece in zip(paths, pieces):
        WRITERS[kind](piece if isinstance(piece, pa.Table) else pa.table({"x": piece}), path)
    return list(map(str, paths))


def load(folder, kind, *pieces, **keywords):
    paths = files(folder, kind, pieces)
    return datasets.load_dataset(kind, data_files=paths, split="train", cache_dir=str(folder / "cache"), **keywords)


def narrowest(values):
    """A number column in the first of these types that holds it."""
    if all(value is None for value in values):
        return pa.null()
    for type in (pa.int8(), pa.uint8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()):
        if pa.array(values).cast(type, safe=False).to_pylist() == values:
            return type


def narrow_table(rows, is_flat):
    numbers = [row["n"] for row in rows]
    columns = {"id": pa.array([row["id"] for row in rows]), "n": pa.array(numbers).cast(narrowest(numbers))}
    if not is_flat:
        items = [item for row in rows for item in row["list"]]
        columns["list"] = pa.array([row["list"] for row in rows]).cast(pa.list_(narrowest(items)))
        columns["struct"] = pa.array([{"k": 1, **row["struct"]} for row in rows])
    return pa.table(columns)


NUMBER = st.sampled_from([None, 0, -3, 200, 70000, 2**40, 0.5, 1700000000.125])


ROW = st.fixed_dictionaries(
    {"n": NUMBER, "list": st.lists(NUMBER.filter(bool), max_size=2), "struct": st.sampled_from([{}, {"a": "007"}])}
)


@seeded(80)
@given(
    st.lists(st.lists(ROW, min_size=1, max_size=2), min_size=2, max_size=4),
    st.sampled_from(list(WRITERS)),
    st.sampled_from(["one split"] * 4 + ["two splits"] * 4 + ["two processes"]),
)
def test_a_table_comes_back_from_its_narrowest_files(tmp_path_factory, pieces, kind, way):
    pieces = [[{**row, "id": number} for row in rows] for number, rows in enumerate(pieces)]
    folder = tmp_path_factory.mktemp("pieces")
    paths = files(folder, kind, [narrow_table(rows, kind == "csv") for rows in pieces])
    splits = {"a": paths[:1], "b": paths[1:]} if way == "two splits" else {"a": paths}
    processes = 2 if way == "two processes" else None
    loaded = datasets.load_dataset(kind, data_files=splits, cache_dir=str(folder), num_proc=processes)
    assert all(split.features == loaded["a"].features for split in loaded.values())
    found = [row for split in loaded.values() for row in split]
    for actual, row in zip(found, sum(pieces, []), strict=True):
        assert (actual["id"], actual["n"]) == (row["id"], row["n"])
        if kind != "csv":
            assert actual["list"] == row["list"]
            assert (actual["struct"]["k"], actual["struct"].get("a")) == (1, row["struct"].get("a"))


@pytest.mark.parametrize(
    "first, second, feature, values",
    [
        (np.float16([1]), [70000.0], Value("float64"), [1, 70000]),
        ([DAY], [NOON], Value("timestamp[us]"), [datetime.datetime(2020, 1, 2), NOON]),
        ([[]], [[{"id": 1}]], List({"id": Value("int64")}), [[], [{"id": 1}]]),
        (np.int8([1]), [2], Value("int8"), [1, 2]),  # as in stock, which loses nothing here
        ([True], [0], Value("bool"), [True, False]),
        (["a"], [42], Value("string"), ["a", "42"]),
    ],
)
def test_two_files(tmp_path, first, second, feature, values):
    dataset = load(tmp_path, "parquet", first, second)
    assert (dataset.features["x"], stored(dataset)) == (feature, values)


def test_a_column_that_only_a_later_file_has(tmp_path):
    dataset = load(tmp_path, "csv", [1], pa.table({"x": [2], "y": ["a"]}))
    assert dataset.to_list() == [{"x": 1, "y": None}, {"x": 2, "y": "a"}]


@pytest.mark.parametrize("processes", [None, 2])
@pytest.mark.parametrize("first, second", [(True, 5), (1, "007"), (0.5, 2**60 + 1)])
def test_a_loss_is_an_error_that_names_the_file(tmp_path, processes, first, second):
    with pytest.raises(DatasetGenerationError, match=rf"'x'.*1\.parquet.*{second}.*features="):
        load(tmp_path, "parquet", [first], [second], num_proc=processes)


@pytest.mark.parametrize(
    "first, second, expected",
    [
        (["a"], pa.array(["b"], pa.string_view()), "b"),
        ([b"a"], pa.array([b"b"], pa.binary_view()), b"b"),
        (pa.array([b"a"], pa.binary_view()), ["b"], b"b"),
        (["a"], [datetime.time(1, 2, 3, 4)], "01:02:03.000004"),
        ([NOON], ["2020-01-02T12:00:00"], NOON),
        ([0.5], ["1.0"], 1.0),
        ([False], ["True"], True),
        ([Decimal("1.50")], ["2"], Decimal("2.00")),
        ([Decimal("1.50")], ["2.5"], Decimal("2.50")),
        ([2**62], [Decimal("3.00")], 3),
        (pa.array([1], pa.decimal128(38, 18)), pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
    ],
)
def test_a_cast_that_loses_nothing_stands(tmp_path, first, second, expected):
    try:
        pa.array(second).cast(pa.array(first).type)
        Features.from_arrow_schema(pa.schema({"x": pa.array(first).type}))
    except (pa.ArrowNotImplementedError, ValueError):
        pytest.skip("these releases lack the cast or the feature, so stock fails too")
    assert stored(load(tmp_path, "arrow", first, second)) == [*pa.array(first).to_pylist(), expected]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
@pytest.mark.parametrize("decimal", ["1.25", "7"])
@pytest.mark.parametrize("order", [1, -1])
def test_ints_meet_decimals(tmp_path, dtype, decimal, order):
    limits = np.iinfo(dtype)
    pieces = [pa.array([limits.min, limits.max, None], dtype), pa.array([Decimal(decimal)])][::order]
    expected = [value for piece in pieces for value in piece.to_pylist()]
    assert stored(load(tmp_path, "parquet", *pieces)) == expected
    assert stored(concatenate_datasets([Dataset(pa.table({"x": piece})) for piece in pieces])) == expected


@pytest.mark.parametrize(
    "first, second", [(0.5, "1.10"), (Decimal("1.50"), "007"), (NOON, "2020-01-02T12:00:00.0000001")]
)
def test_text_that_would_lose_a_digit_is_an_error(tmp_path, first, second):
    with pytest.raises(DatasetGenerationError, match=f"'x'.*{second}"):
        load(tmp_path, "arrow", [first], [second])


@pytest.mark.parametrize("way", ["files", "processes", "splits", "chunks"])
def test_csv_text_stays_as_it_is_written(tmp_path, way):
    pieces = [["a", "b"], ["007", "1.50"], ["True", "False"], ["c", "d"], ["1e3", None], [None, None]]
    expected = [text for piece in pieces for text in piece]
    tables = [pa.table({"n": [1, 2], "x": piece}) for piece in pieces]
    if way == "splits":
        paths = files(tmp_path, "csv", tables)
        splits = {"train": paths[:1], "test": paths[1:]}
        loaded = concatenate_datasets(
            [*datasets.load_dataset("csv", data_files=splits, cache_dir=str(tmp_path)).values()]
        )
    elif way == "chunks":
        whole = pa.table({"n": [1, 2] * len(pieces), "x": expected})
        loaded = load(tmp_path, "csv", whole, chunksize=2)
    else:
        loaded = load(tmp_path, "csv", *tables, num_proc=len(tables) if way == "processes" else None)
    assert loaded.to_dict() == {"n": [1, 2] * len(pieces), "x": expected}


def test_csv_text_after_numbers_is_an_error_whose_advice_works(tmp_path):
    with pytest.raises(DatasetGenerationError, match=r"'x'.*1\.csv.*'a'.*features="):
        load(tmp_path, "csv", ["007"], ["a"])
    assert stored(load(tmp_path, "csv", ["007"], ["a"], features=Features(x=Value("string")))) == ["007", "a"]


def test_declared_features_and_the_flag_widen_nothing(tmp_path):
    pieces = np.float32([0.5]), [0.1]
    rounded = [0.5, float(np.float32(0.1))]
    assert stored(load(tmp_path, "parquet", *pieces, features=Features(x=Value("float32")))) == rounded
    with mode("writing"):
        assert stored(load(tmp_path, "parquet", *pieces)) == rounded


def prepared_folders(cache):
    return sorted(file.parent for file in cache.glob("**/dataset_info.json"))


@pytest.mark.parametrize("first_mode", [True, False], ids=["stock first", "ours first"])
@pytest.mark.parametrize(
    "kind, pieces, by_stock",
    [
        ("parquet", [np.float32([0.5]), [0.1]], [0.5, float(np.float32(0.1))]),
        ("arrow", [np.float32([0.5]), [0.1]], [0.5, float(np.float32(0.1))]),
        ("csv", [["a", "b"], ["007", "08"]], ["a", "b", "7", "8"]),
    ],
)
def test_a_load_that_stock_damages_has_a_folder_of_its_own(tmp_path, kind, pieces, by_stock, first_mode):
    arguments = {"data_files": files(tmp_path, kind, pieces), "cache_dir": str(tmp_path / "cache"), "split": "train"}
    expected = {True: by_stock, False: [value for piece in pieces for value in pa.array(piece).to_pylist()]}
    for is_legacy in (first_mode, not first_mode) * 2:
        with mode(is_legacy):
            assert stored(datasets.load_dataset(kind, **arguments)) == expected[is_legacy]
    assert len(prepared_folders(tmp_path / "cache")) == 2
    del arguments["split"]
    assert stored(datasets.load_dataset_builder(kind, **arguments).as_dataset("train")) == expected[False]


def test_json_that_stock_rounded_is_prepared_again_and_mapped_again(tmp_path):
    (tmp_path / "a.json").write_text('{"rows": [{"x": 1.25e-11}]}')

    def doubled():
        loaded = Dataset.from_json(str(tmp_path / "a.json"), field="rows", cache_dir=str(tmp_path / "cache"))
        return stored(loaded.map(lambda row: {"x": 2.0 * row["x"]}))

    with mode(True):
        assert doubled() == [0]
    assert doubled() == doubled() == [2.5e-11]


@pytest.mark.parametrize("first_mode", [True, False], ids=["stock first", "ours first"])
@pytest.mark.parametrize(
    "kind, pieces", [("json", [["a"], ["b"]]), ("parquet", [[0.1], [0.2]]), ("arrow", [[1], [2]])]
)
def test_other_loads_are_prepared_once(tmp_path, kind, pieces, first_mode):
    arguments = {"data_files": files(tmp_path, kind, pieces), "cache_dir": str(tmp_path / "cache"), "split": "train"}
    found = set()
    for is_legacy in (first_mode, not first_mode, False):
        with mode(is_legacy):
            loaded = datasets.load_dataset(kind, **arguments)
        found.add((loaded._fingerprint, os.stat(loaded.cache_files[0]["filename"]).st_mtime_ns))
    assert len(found) == len(prepared_folders(tmp_path / "cache")) == 1


def test_a_hub_dataset_opens_offline_from_what_is_there(tmp_path):
    (tmp_path / "numbers").mkdir()
    files(tmp_path / "numbers", "csv", [["a", "b"], ["007", "08"]])
    cache = str(tmp_path / "cache")

    def offline():
        return stored(datasets.load_dataset("numbers", cache_dir=cache, split="train"))

    with mode(True):
        datasets.load_dataset(str(tmp_path / "numbers"), cache_dir=cache)
    assert offline() == ["a", "b", "7", "8"]
    datasets.load_dataset(str(tmp_path / "numbers"), cache_dir=cache)
    os.utime(prepared_folders(tmp_path / "cache")[0])  # as a later `map` on stock does
    assert offline() == ["a", "b", "007", "08"]


def test_a_load_that_is_interrupted_while_it_widens_leaves_nothing(tmp_path, monkeypatch):
    paths = files(tmp_path, "parquet", [np.float32([0.5]), [0.1]])
    arguments = {"data_files": dict(zip("ab", paths)), "cache_dir": str(tmp_path / "cache")}

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pa.ipc, "new_stream", interrupt)
        datasets.load_dataset("parquet", **arguments)
    assert list(tmp_path.glob("cache/**/*.arrow")) == []
    assert stored(datasets.load_dataset("parquet", **arguments)["b"]) == [0.1]


def test_a_stream_stops_at_the_file_that_would_lose_something(tmp_path):
    stream = load(tmp_path, "parquet", np.float32([0.5]), [2.0], [0.1], [0.2], streaming=True)
    rows = iter(stream)
    assert [next(rows), next(rows)] == [{"x": 0.5}, {"x": 2}] and stream.features["x"] == Value("float32")
    with pytest.raises(DatasetGenerationError, match=r"'x'.*2\.parquet.*0\.1.*features="):
        next(rows)


@pytest.mark.parametrize("kind, pieces", [("parquet", [[True], [5]]), ("csv", [[True, False], [5, 6]])])
def test_a_builder_that_writes_parquet_stops_there_too(tmp_path, kind, pieces):
    builder = datasets.load_dataset_builder(kind, data_files=files(tmp_path, kind, pieces), cache_dir=str(tmp_path))
    with pytest.raises(DatasetGenerationError, match=rf"'x'.*1\.{kind}.*5.*features="):
        builder.download_and_prepare(str(tmp_path / "out"), file_format="parquet")


def test_a_csv_stream_keeps_text_in_any_shard(tmp_path):
    stream = load(tmp_path, "csv", ["a"], ["007"], ["1.50"], streaming=True)
    assert [row["x"] for row in stream] == ["a", "007", "1.50"]
    assert [row["x"] for row in stream.shard(3, 2)] == ["1.50"]


def test_a_csv_stream_stops_when_text_shows_that_a_number_was_respelled(tmp_path):
    assert [row["x"] for row in load(tmp_path, "csv", ["7"], ["a"], streaming=True)] == [7, "a"]
    with pytest.raises(DatasetGenerationError, match=r"'x'.*1\.csv.*'007'.*0\.csv.*features="):
        list(load(tmp_path, "csv", ["007"], ["a"], streaming=True))


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
@pytest.mark.parametrize(
    "first",
    [
        pa.array([[("k", 2)], None], pa.map_(pa.string(), pa.int32())),
        pa.array(["a", None]).dictionary_encode(),
        pa.array([{"c": "a"}], pa.struct({"c": pa.dictionary(pa.int32(), pa.string())})),
    ],
    ids=["map", "dictionary", "dictionary in a struct"],
)
def test_a_stream_takes_types_that_only_lack_a_feature(tmp_path, kind, first):
    assert len(list(load(tmp_path, kind, first, first, streaming=True))) == 2 * len(first)


def test_a_stream_stops_at_a_loss_within_a_map(tmp_path):
    pieces = [pa.array([[("k", 0.1)]], pa.map_(pa.string(), type)) for type in (pa.float32(), pa.float64())]
    with pytest.raises(DatasetGenerationError, match=r"1\.parquet.*0\.1 is not exact"):
        list(load(tmp_path, "parquet", *pieces, streaming=True))


@pytest.mark.skipif(not hasattr(datasets, "Json"), reason="this release has no Json feature")
@pytest.mark.parametrize("streaming", [False, True])
def test_text_in_a_mixed_column_stays_text(tmp_path, streaming):
    values = [1, "2", "null", "true", "[1]", {"a": "3"}]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"x": value}) + "\n" for value in values))
    arguments = {"data_files": str(tmp_path / "a.jsonl"), "cache_dir": str(tmp_path), "streaming": streaming}
    assert [row["x"] for row in datasets.load_dataset("json", **arguments)["train"]] == values


@pytest.mark.parametrize("streaming", [False, True])
def test_maps_open(tmp_path, streaming):
    maps = pa.array([[("k", 2)], None, []], pa.map_(pa.string(), pa.int32()))
    rows = [row["x"] for row in load(tmp_path, "parquet", maps, streaming=streaming)]
    assert rows == [[{"key": "k", "value": 2}], None, []]


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="this pyarrow has no UUID type")
def test_uuids_open(tmp_path):
    value = uuid.UUID(int=2**100)
    assert stored(load(tmp_path, "arrow", pa.array([value.bytes, None], pa.uuid()))) == [str(value), None]


LABELS = ClassLabel(names=["no", "yes"])
NESTS = {
    "flat": (lambda value: value, lambda feature: feature),
    "nested": (lambda value: [{"a": value}], lambda feature: List({"a": feature})),
}


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("nest", NESTS)
@pytest.mark.parametrize(
    "pieces",
    [
        [(1, LABELS), (1, ClassLabel(names=["yes", "no"]))],
        [(DAY, Value("date32")), (1999, Value("int32"))],
        [(1999, Value("int64")), (NOON, Value("timestamp[us]"))],
        [(datetime.timedelta(1), Value("duration[s]")), (5, Value("int64"))],
        [([[1, 2, 3]], Array2D((1, 3), "int8")), ([[1], [2], [3]], Array2D((3, 1), "int8"))],
    ],
    ids=["labels", "date", "timestamp", "duration", "shapes"],
)
def test_a_cast_that_would_change_a_meaning_is_an_error(tmp_path, pieces, nest, streaming):
    nest_value, nest_feature = NESTS[nest]
    tables = [column([nest_value(value)], nest_feature(feature)).data.table for value, feature in pieces]
    with pytest.raises(DatasetGenerationError, match=r"'x'.*1\.arrow.*features="):
        list(load(tmp_path, "arrow", *tables, streaming=streaming))


def test_labels_that_mean_the_same_stand(tmp_path):
    tables = [column([0], feature).data.table for feature in (LABELS, ClassLabel(names=["no"]), "int64")]
    loaded = load(tmp_path, "parquet", *tables)
    assert (loaded.features["x"], stored(loaded)) == (LABELS, [0, 0, 0])


@pytest.mark.parametrize("processes", [None, 3])
@pytest.mark.parametrize("order", [[0, 1, 2], [0, 2, 1]])
def test_a_cast_between_kinds_stands_only_where_nothing_is_widened(tmp_path, order, processes):
    tables = [pa.table({"x": [x], "n": [n]}) for x, n in [("a", 1), (42, 1), ("b", 0.5)]]
    with pytest.raises(DatasetGenerationError, match="'x'.*features="):
        load(tmp_path, "parquet", *(tables[number] for number in order), num_proc=processes)


@pytest.mark.parametrize("processes", [None, 2])
@pytest.mark.parametrize("kind", list(WRITERS))
def test_a_file_with_no_column_in_common_is_an_error(tmp_path, kind, processes):
    with pytest.raises(DatasetGenerationError, match="none of the columns"):
        load(tmp_path, kind, [1, 2], pa.table({"mean": [1.5]}), num_proc=processes)


def test_a_loader_of_the_users_own_takes_stocks_path(tmp_path):
    class Own(Parquet):
        pass

    paths = files(tmp_path, "parquet", [np.float32([0.5]), [0.1]])
    builder = Own(data_files=paths, cache_dir=str(tmp_path))
    builder.name = "parquet"
    builder.download_and_prepare()
    assert stored(builder.as_dataset("train")) == [0.5, float(np.float32(0.1))]


def test_no_file_stays_open_when_a_csv_stream_is_dropped(tmp_path):
    gc.disable()
    try:
        assert len(list(load(tmp_path, "csv", ["a"], ["007"], ["08"], streaming=True))) == 3
        load(tmp_path, "csv", ["a"], ["007"] * 5, chunksize=2)
        assert [file for file in psutil.Process().open_files() if file.path.startswith(str(tmp_path / "1.csv"))] == []
    finally:
        gc.enable()
