import datetime as dt
import decimal
import json
import pickle
import warnings

import fsspec
import numpy as np
import pyarrow as pa
import pytest

import datasets
from datasets import Array2D, Dataset, DatasetDict, Features, Image, List, Value

from .helpers import check, column, dtype_name, in_chunks, mode, need
from .oracle import exactly, loosely


@pytest.fixture
def dataset():
    meta = [{"score": np.float64(0.5), "rank": np.int8(3)}] * 2
    return Dataset.from_dict({"n": np.int16([1, 2]), "w": np.float64([0.5, 1.5]), "ok": [True, False], "meta": meta})


def dtypes(dataset):
    row = dataset[0]
    return [dtype_name(value) for value in (row["n"], row["w"], row["ok"], row["meta"]["score"], row["meta"]["rank"])]


@pytest.mark.parametrize(
    "options, expected",
    [
        ({"dtype": "float32"}, "float32 float32 float32 float32 float32"),
        ({"dtype": {"n": np.int32, "meta.score": "float16"}}, "int32 float64 bool float16 int8"),
        ({"dtype": {"meta": "float32", "meta.rank": "int64"}}, "int16 float64 bool float32 int64"),
        ({"int_dtype": "int64"}, "int64 float64 bool float64 int64"),
        ({"float_dtype": np.dtype("float32"), "dtype": {"w": "float16"}}, "int16 float16 bool float32 int8"),
    ],
)
def test_dtype_options(fmt, dataset, options, expected):
    assert dtypes(dataset.with_format(fmt, **options)) == expected.split()
    with dataset.formatted_as(fmt, **options):
        assert dtypes(dataset) == expected.split()
    assert dtypes(DatasetDict(a=dataset).with_format(fmt, **options)["a"]) == expected.split()


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
@pytest.mark.parametrize("format, module", [("torch", "torch"), ("jax", "jax.numpy"), ("tensorflow", "tensorflow")])
def test_a_frameworks_own_dtype(dataset, format, module, name):
    own = getattr(need(module), name)
    for dtype in (own, name):
        values = dataset.with_format(format, float_dtype=dtype)[:]["w"]
        assert dtype_name(values) == name and [float(value) for value in values] == [0.5, 1.5]


def test_an_exact_name_wins_over_a_path():
    dataset = Dataset.from_dict({"a.b": [1], "a": [{"b": 1}]}).with_format("numpy", dtype={"a.b": "int8"})
    assert (dataset[0]["a.b"].dtype, dataset[0]["a"]["b"].dtype) == ("int8", "int64")


def test_as_stored(fmt):
    dataset = Dataset.from_dict({"input_ids": [[1]], "u": np.uint16([1])}).with_format(fmt, dtype=None)
    assert [dtype_name(value) for value in dataset[0].values()] == ["int32", "uint16"]


def test_only_options_that_apply_override_the_token_exception():
    dataset = Dataset.from_dict({"attention_mask": [[1]], "w": [0.5]})
    check(dataset.with_format("numpy", float_dtype="float32")[0]["attention_mask"], [1], "int64")
    check(dataset.with_format("numpy", int_dtype="int16")[0]["attention_mask"], [1], "int16")
    check(dataset.with_format("numpy", fill_null=0)[0]["attention_mask"], [1], "int8")


def test_images_follow_dtype_alone():
    need("PIL")
    images = column([np.ones((2, 2), "uint8")], Image())
    assert images.with_format("numpy", int_dtype="int64")[0]["x"].dtype == "uint8"
    assert images.with_format("numpy", dtype="float32")[0]["x"].dtype == "float32"


def test_a_duration_as_a_count(fmt):
    check(column([5], "duration[s]").with_format(fmt, dtype={"x": "int64"})[:]["x"], [5], "int64")


def test_a_single_int_dtype_truncates_and_warns_once(fmt):
    dataset = column([1.9, -1.9]).with_format(fmt, dtype="int32")
    with pytest.warns(UserWarning, match="'x'.*int_dtype=") as caught:
        check(dataset[:]["x"], [1, -1], "int32")
        check(dataset[0]["x"], 1, "int32")
    assert len(caught) == 1


def test_mask():
    dataset = Dataset.from_dict({"n": pa.array([2**62 + 1, None, 3]), "ok": [True, None, False], "s": ["a", None, ""]})
    masked = dataset.with_format("numpy", nulls="mask")
    assert masked[:]["n"].tolist() == [2**62 + 1, None, 3] and masked[:]["ok"].tolist() == [True, None, False]
    for key in (slice(None), [0, 2], slice(0, 0)):
        assert [(type(masked[key][name]), masked[key][name].dtype) for name in ("n", "ok")] == [
            (np.ma.MaskedArray, "int64"),
            (np.ma.MaskedArray, "bool"),
        ]
    assert masked[1]["n"] is np.ma.masked and type(masked[0]["n"]) is np.int64
    assert masked[:]["s"].tolist() == ["a", None, ""]


@pytest.mark.parametrize("feature", [Array2D((1, 2), "int8"), List(List(Value("int8"), 2), 1)])
def test_null_rows_of_a_fixed_shape(fmt, feature):
    dataset = column([[[1, None]], None], feature)
    check(dataset.with_format(fmt, fill_null=-1)[:]["x"], [[[1, -1]], [[-1, -1]]], "int8")
    assert dataset.with_format("numpy", nulls="mask")[:]["x"].tolist() == [[[1, None]], [[None, None]]]


def test_fill_null(fmt):
    dataset = Dataset.from_dict(
        {"a": pa.array([1, None], pa.int8()), "b": [None, 0.5], "ok": [None, True], "s": [None, "x"]}
    )
    batch = dataset.with_format(fmt, fill_null=0)[:]
    check(batch["a"], [1, 0], "int8")
    check(batch["ok"], [False, True], "bool")
    assert batch["s"][0] is None
    batch = dataset.with_format(fmt, fill_null={"a": -1, "s": "?"})[:]
    check(batch["a"], [1, -1], "int8")
    check(batch["b"], [np.nan, 0.5], "float64")
    assert loosely(batch["s"]) == [b"?", b"x"]


@pytest.mark.parametrize("values", [[1, None], [[1], None], [[1, None]], ["a", None], [{"a": 1}, None]])
def test_raise_on_nulls(fmt, values):
    with pytest.raises(ValueError, match="'x'.*fill_null="):
        column(values).with_format(fmt, nulls="raise")[:]


@pytest.mark.parametrize(
    "format, options, message",
    [
        ("numpy", {"dtype": {"nope": "int8"}}, r"'nope'.*'n', 'w', 'ok', 'meta', 'meta\.\w+'"),
        ("numpy", {"fill_null": {"meta.nope": 0}}, "'meta.nope'.*'meta.score'"),
        ("numpy", {"dtype": "int33"}, "dtype='int33'.*int32"),
        ("numpy", {"float_dtype": Dataset}, "float_dtype=.*float32"),
        ("torch", {"dtype": "object"}, "torch format has no dtype.*float32"),
        ("numpy", {"nulls": "zero"}, "nulls='zero'.*'nan', 'mask', 'raise'"),
        ("numpy", {"writable": "no"}, "writable='no'.*True or False"),
        ("numpy", {"float_type": "float32"}, "'float_type'.*float_dtype"),
        ("torch", {"nulls": "mask"}, "nulls='mask' needs the numpy format.*fill_null="),
        ("jax", {"writable": False}, "writable=False needs the numpy format"),
        ("numpy", {"fill_null": {"n": 1 << 20}}, "fill_null=1048576.*'n'.*int16"),
        ("numpy", {"fill_null": {"n": 0.5}}, "fill_null=0.5.*'n'.*int16"),
        ("numpy", {"fill_null": {"n": "a"}}, "fill_null='a'.*'n'.*int16"),
        ("numpy", {"fill_null": -1}, "fill_null=-1.*'ok'.*bool"),
        ("numpy", {"fill_null": "a"}, "fill_null='a' fits none"),
    ],
)
def test_bad_options_fail_at_once(dataset, format, options, message):
    need(format)
    for source in (dataset, dataset.to_iterable_dataset()):
        with pytest.raises(ValueError, match=message):
            source.with_format(format, **options)


def test_a_dtype_for_text_is_refused():
    with pytest.raises(ValueError, match="does not apply to column 'x', which holds string"):
        column(["a"]).with_format("numpy", dtype={"x": "int8"})


@pytest.mark.parametrize(
    "values, dtype, message",
    [
        ([300], "int8", "300.*int8.*dtype="),
        ([-1], "uint64", "-1.*uint64.*dtype="),
        ([float("nan")], "int32", "nan.*int32.*dtype="),
        ([2.0**63], "int64", "9.2.*int64.*dtype="),
        ([1.5], "int32", "1.5.*int32.*dtype="),
        ([1, None], "int32", "null.*int32.*fill_null="),
        ([2], "bool", "2.*bool.*dtype="),
        ([1e6], "float16", "1000000.0.*float16.*dtype="),
    ],
)
def test_impossible_casts(fmt, values, dtype, message):
    dataset = column(values).with_format(fmt, dtype={"x": dtype})
    for key in (slice(None), [-1]):
        with pytest.raises(ValueError, match=f"Column 'x' holds (a )?{message}"):
            dataset[key]


def test_read_only_views(tmp_path):
    column(np.arange(4000, dtype="int32").reshape(2000, 2)).save_to_disk(tmp_path)
    dataset = datasets.load_from_disk(tmp_path).with_format("numpy", writable=False)
    file = np.frombuffer(dataset.data["x"].chunk(1).values.buffers()[1], "uint8")
    for key, is_view in [(slice(1000, 1500), True), (1200, True), (slice(900, 1100), False), ([1001, 1500], False)]:
        values = dataset[key]["x"]
        check(values, np.arange(4000).reshape(2000, 2)[key], "int32")
        assert np.shares_memory(values, file) == is_view
        with pytest.raises(ValueError, match="read-only"):
            values[...] = 0


@pytest.mark.parametrize(
    "step, name",
    [
        (lambda ds: pickle.loads(pickle.dumps(ds)), "n"),
        (lambda ds: ds.select([1, 0]).shuffle(seed=0).flatten_indices(), "n"),
        (lambda ds: ds.map(lambda row: {"u": np.uint8(1)}, remove_columns="w"), "n"),
        (lambda ds: ds.filter(lambda row: True), "n"),
        (lambda ds: ds.rename_column("n", "m").select([0]), "m"),
        (lambda ds: ds.rename_columns({"n": "w", "w": "n"}), "w"),
        (lambda ds: ds.remove_columns(["w", "meta"]).sort("n"), "n"),
        (lambda ds: ds.select_columns("n").train_test_split(1)["test"], "n"),
        (lambda ds: ds.flatten().select([1]), "meta.rank"),
        (lambda ds: ds.rename_column("meta", "info").flatten(), "info.rank"),
        (lambda ds: datasets.concatenate_datasets([ds, ds]), "n"),
        (lambda ds: ds.cast_column("n", Value("int8")), "n"),
        (lambda ds: ds.to_iterable_dataset(), "n"),
    ],
)
def test_options_survive(dataset, step, name):
    options = {"dtype": {"n": "int32", "w": "float16", "meta": "float32", "meta.rank": "int32"}}
    formatted = dataset.remove_columns("ok").with_format("numpy", fill_null=-1, **options)
    assert next(iter(step(formatted)))[name].dtype == "int32"


def test_a_removed_column_takes_its_options_along(dataset):
    again = dataset.with_format("numpy", dtype={"n": "int32"}).remove_columns("n").add_column("n", [0.5, 1])
    assert again[0]["n"].dtype == "float64"


SAVED_AS_THEY_ARE = [
    {"dtype": None},
    {"nulls": "mask", "writable": False},
    {"fill_null": np.int8(7)},
    {
        "fill_null": {
            "n": 7,
            "w": float("inf"),
            "day": dt.date(2020, 1, 2),
            "raw": b"\0",
            "sum": decimal.Decimal("1.5"),
        }
    },
    {"fill_null": {"day": np.datetime64("2020-01-02"), "span": dt.timedelta(seconds=3)}},
    {"fill_null": np.timedelta64(3, "s")},
]


def with_gaps():
    types = {
        "n": "int16",
        "w": "float64",
        "day": "date32",
        "raw": "binary",
        "sum": "decimal128(3, 1)",
        "span": "duration[s]",
    }
    row = [1, 0.5, dt.date(2000, 1, 1), b"a", decimal.Decimal(1), dt.timedelta(1)]
    features = Features({name: Value(type) for name, type in types.items()})
    return Dataset.from_dict({name: [value, None] for name, value in zip(types, row)}, features)


DTYPES_BY_NAME = [
    ({"dtype": np.float32}, {"dtype": "float32"}),
    ({"dtype": {"n": np.dtype("float32"), "w": None}}, {"dtype": {"n": "float32", "w": None}}),
    ({"int_dtype": "float64", "float_dtype": np.float16}, {"int_dtype": "float64", "float_dtype": "float16"}),
]
SAVED = [*(options for options, _ in DTYPES_BY_NAME), *SAVED_AS_THEY_ARE]


@pytest.mark.parametrize("options, expected", [*DTYPES_BY_NAME, *zip(SAVED_AS_THEY_ARE, SAVED_AS_THEY_ARE)])
def test_options_are_saved(tmp_path, options, expected):
    dataset = with_gaps().with_format("numpy", **options)
    DatasetDict(train=dataset).save_to_disk(tmp_path)
    loaded = datasets.load_from_disk(tmp_path)["train"]
    assert exactly(loaded[:]) == exactly(dataset[:])
    assert loaded.format["format_kwargs"] == expected
    assert loaded[:]["w"].flags.writeable == options.get("writable", True)


def test_torch_dtypes_are_saved(torch, tmp_path, dataset):
    for options in ({"dtype": torch.bfloat16}, {"dtype": {"n": torch.int32}, "device": "cpu"}):
        dataset.with_format("torch", **options).save_to_disk(tmp_path)
        assert datasets.load_from_disk(tmp_path).format["format_kwargs"] == options


def test_a_dataset_that_stock_saved_with_a_bad_format_opens(tmp_path):
    with mode(True):
        column([1]).with_format("numpy", nope=1).save_to_disk(tmp_path)
    assert datasets.load_from_disk(tmp_path).to_list() == [{"x": 1}]


def test_saved_options_of_version_1_keep_loading(tmp_path):
    column([1, None], "int16").with_format("numpy").save_to_disk(tmp_path)
    state = json.loads((tmp_path / "state.json").read_text())
    saved = {"version": 1, "options": {"dtype": {"x": "int8"}, "fill_null": {"x": -1}}}
    (tmp_path / "state.json").write_text(json.dumps({**state, "_dtype_options": saved}))
    check(datasets.load_from_disk(tmp_path)[:]["x"], [1, -1], "int8")
    (tmp_path / "state.json").write_text(json.dumps({**state, "_dtype_options": {**saved, "version": 2}}))
    with pytest.raises(ValueError, match="version 2.*Upgrade"):
        datasets.load_from_disk(tmp_path)


def test_legacy_mode_honours_the_options(fmt, dataset):
    with mode(True), warnings.catch_warnings():
        warnings.simplefilter("error", FutureWarning)
        named = dataset.with_format(fmt, dtype={"n": "int8", "meta.score": "float16"})
        assert [dtype_name(named[:][name]) for name in ("n", "w")] == ["int8", "float32"]
        assert dtypes(named)[3:] == ["float16", "int64"]
        check(dataset.with_format(fmt, dtype="float16")[:]["n"], [1, 2], "float16")
        gaps = Dataset(pa.table({"x": in_chunks(pa.array([1, None], pa.int8()), 1)}))
        check(gaps.with_format(fmt, fill_null=0)[:]["x"], [1, 0], "int8")
        with pytest.raises(ValueError, match="null"):
            gaps.with_format(fmt, nulls="raise")[:]


def test_a_save_that_stops_before_its_last_write_keeps_the_options(tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    dataset = column([1, None], "int8").with_format("numpy", fill_null=7)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(fsspec.filesystem("file")), "cat_file", stop)
        dataset.save_to_disk(tmp_path)
    assert "fill_null" not in (tmp_path / "state.json").read_text()
    check(datasets.load_from_disk(tmp_path)[:]["x"], [1, 7], "int8")
    column([1, None], "int8").with_format("numpy").save_to_disk(tmp_path)
    check(datasets.load_from_disk(tmp_path)[:]["x"], [1, np.nan], "float64")


@pytest.mark.parametrize(
    "entry", [{}, [], {"version": "1"}, {"version": 1}, {"version": 1, "options": {"fill_null": ["?", 1]}}]
)
def test_malformed_saved_options_name_their_file(tmp_path, entry):
    column([1]).with_format("numpy").save_to_disk(tmp_path)
    state = tmp_path / "state.json"
    state.write_text(json.dumps({**json.loads(state.read_text()), "_dtype_options": entry}))
    with pytest.raises(ValueError, match="state.json holds malformed format options.*delete"):
        datasets.load_from_disk(tmp_path)
