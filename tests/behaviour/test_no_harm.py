"""Where stock is right, its result stands."""

import io
import json
import math
from decimal import Decimal

import numpy as np
import PIL.Image
import pyarrow as pa
import pytest

import datasets
from datasets import Array2D, Array3D, Dataset, DatasetDict, Features, Image, List, Value, concatenate_datasets
from datasets.packaged_modules.generator.generator import Generator

from .helpers import column, mode, need, run_script, stored


Json = getattr(datasets, "Json", None)
with_json = pytest.mark.skipif(Json is None, reason="this release has no Json feature")
each_way = pytest.mark.parametrize("batched", [False, True])


def as_stock(job):
    """The rows of a job, which must equal stock's, as must its features."""
    with mode(True):
        stock = job()
    result = job()
    assert result.features == stock.features
    assert repr(result.data.table.to_pylist()) == repr(stock.data.table.to_pylist())
    return stored(result)


def written(values, size, **keywords):
    def function(_, numbers):
        return {"x": [values[number] for number in numbers]}

    source = column(range(len(values)), name="n")
    return source.map(function, with_indices=True, batched=True, batch_size=size, remove_columns="n", **keywords)


def jpeg_with_exif():
    exif = PIL.Image.Exif()
    exif[0x010F] = "PRIVATE"
    PIL.Image.new("RGB", (2, 2)).save(file := io.BytesIO(), "JPEG", exif=exif)
    return file.getvalue()


@with_json
@each_way
@pytest.mark.parametrize(
    "value, old, new",
    [("hello", Json, Value("string")), ([{"a": 1}], lambda: List(Json()), List({"a": Value("int8")}))],
)
def test_json_under_a_new_feature_is_encoded_afresh(batched, value, old, new):
    def job():
        return column([value], old()).map(lambda row: {"x": row["x"]}, batched=batched, features=Features(x=new))

    assert as_stock(job) == [value]


@each_way
@pytest.mark.parametrize("format, new", [("numpy", Array3D((1, 1, 3), "uint8")), (None, Image("L"))])
def test_an_image_under_a_new_feature_is_encoded_afresh(batched, format, new):
    source = column([PIL.Image.new("RGB", (1, 1), (9, 9, 9))]).with_format(format)
    result = source.map(lambda row: {"x": row["x"]}, batched=batched, features=Features(x=new))
    assert np.asarray(result[0]["x"]).tolist() == ([[[9, 9, 9]]] if format else [[9]])


@each_way
def test_nulls_take_a_new_feature_that_has_fewer_fields(batched):
    source = column([None], List({"a": Value("bool"), "b": Value("string")})).with_format("numpy")
    new = Features(x=List({"a": Value("bool")}))
    assert as_stock(lambda: source.map(lambda row: {"x": row["x"]}, batched=batched, features=new)) == [None]


@pytest.mark.parametrize("is_new", [False, True])
def test_only_the_very_image_keeps_its_file(is_new):
    def function(row):
        return {"x": PIL.Image.frombytes("RGB", (2, 2), row["x"].tobytes()) if is_new else row["x"]}

    result = column([{"bytes": jpeg_with_exif(), "path": "a.jpg"}], Image()).map(function)
    assert (b"PRIVATE" in stored(result)[0]["bytes"]) is not is_new


def test_a_map_can_embed_a_file(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(jpeg_with_exif())
    source = column([str(path)], Image())
    (row,) = as_stock(lambda: source.map(lambda row: {"x": PIL.Image.open(io.BytesIO(path.read_bytes()))}))
    assert row["bytes"] and not row["path"]


def test_a_search_index_is_protected(fmt):
    dataset = column([1, 2]).with_format(fmt)
    dataset._indexes["stand-in"] = object()
    with pytest.raises(datasets.arrow_dataset.DatasetTransformationNotAllowedError):
        dataset.map(lambda batch: {"x": batch["x"][:1]}, batched=True, new_fingerprint="a")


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


@pytest.mark.parametrize("other", [lambda frame: frame.assign(z=1), lambda frame: frame[["x"]].assign(z=1)])
def test_frames_with_other_columns_are_refused(other):
    source = column([0, 1]).with_format("pandas")
    with pytest.raises((KeyError, ValueError), match="'z'"):
        source.map(lambda frame: other(frame) if frame.x[0] else frame.assign(y=1), batched=True, batch_size=1)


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


@pytest.mark.parametrize("flag", [False, "warn"])
def test_a_function_sees_nothing_of_its_job(flag):
    def function(row):
        with pytest.raises(ValueError):
            concatenate_datasets([column([1]), column(["7"])])
        return {"y": stored(column([7]).map(lambda inner: {"x": "a"}))[0]}

    with mode(flag):
        assert stored(column([1]).map(function), "y") == ["a"]


def ints_then_whole_floats():
    yield from ({"a": number if number < 1500 else float(number)} for number in range(2500))


@pytest.mark.parametrize("place, file_format", [("{}/out", "parquet"), ("memory://{}", "arrow")])
def test_a_generator_is_prepared_anywhere(tmp_path, place, file_format):
    builder = Generator(generator=ints_then_whole_floats, cache_dir=str(tmp_path))
    builder.download_and_prepare(place.format(tmp_path.as_posix()), file_format=file_format)
    assert builder.info.splits["train"].num_examples == 2500


@pytest.mark.parametrize("wrap", [lambda each: each, lambda each: [each], lambda each: {"a": each}])
def test_float16_scalars_after_an_int(wrap):
    assert stored(column([wrap([0, np.float16(0.5)])])) == [wrap([0, 0.5])]
    assert stored(column([wrap(0), wrap(np.float16(0.5))])) == [wrap(0), wrap(0.5)]


def test_decimals_of_polars_stay_in_128_bits():
    parts = [column([Decimal(text)], f"decimal128(38, {scale})") for text, scale in (("1.5", 1), ("20.25", 2))]
    assert concatenate_datasets(parts).features["x"] == Value("decimal128(38, 2)")


def test_minus_one_is_an_open_dimension():
    assert as_stock(lambda: column([np.ones((1, 2), "f4")], Array2D((-1, 2), "float32"))) == [[[1, 1]]]


def test_grids_come_back_from_polars():
    need("polars")
    grids = column([[[1.0, 2.0]], [[3.0, 4.0]]], Array2D((1, 2), "float32"))
    assert Dataset.from_polars(grids.to_polars()).with_format("numpy")[1]["x"].tolist() == [[3, 4]]


def test_ints_in_a_json_field_stay_ints(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"rows": [{"x": 1, "y": 0.5}, {"x": None}, {"x": 3}]}))

    def load(folder):
        return Dataset.from_json(str(tmp_path / "a.json"), field="rows", cache_dir=str(tmp_path / folder))

    with mode(True):
        stock = load("stock")
    assert load("ours").features == stock.features and stock.features["x"] == Value("int64")


@with_json
def test_json_keys_and_lone_surrogates():
    assert column([{None: 1, True: 2}], Json())[0]["x"] == {"None": 1, "True": 2}
    with pytest.raises(ValueError, match="Column 'x'.*surrogate"):
        column([{"s": "hi \ud83d there"}], Json())


@with_json
def test_to_json_beside_a_huge_int():
    text = '{"a":1.5,"b":100000000000000000000}'
    Dataset(pa.table({"x": pa.array([text], pa.json_())})).to_json(file := io.BytesIO())
    assert json.loads(file.getvalue()) == {"x": json.loads(text)}


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_the_python_rows_of_a_stream_are_python(depth):
    stream = column([[1, 2]]).to_iterable_dataset().with_format("numpy").map(lambda row: {"y": 1})
    for _ in range(depth):
        stream = stream.batch(1)
    value = next(iter(stream.with_format(None)))["x"]
    assert json.dumps(value) == "[" * depth + "[1, 2]" + "]" * depth


def test_a_star_import_leaves_io_alone(tmp_path):
    assert (
        run_script(tmp_path, "import io\nfrom datasets import *\nprint(io.__name__, Value.__name__)") == "io Value\n"
    )


@pytest.mark.parametrize("feature", [Value("int16"), Value("string"), Value("bool"), Value("timestamp[s]")])
def test_a_flat_column_has_an_array_method(feature):
    dataset = column([1, 0]).cast_column("x", feature).with_format("numpy")
    np.testing.assert_array_equal(dataset["x"].__array__(), dataset[:]["x"], strict=True)


def test_warning_mode_says_that_it_could_not_check_a_cached_map(tmp_path):
    column([1]).save_to_disk(tmp_path)
    with mode("warn"):
        datasets.load_from_disk(tmp_path).map(dict)
        with pytest.warns(FutureWarning, match="could not check.*load_from_cache_file=False"):
            datasets.load_from_disk(tmp_path).map(dict)


@each_way
def test_a_map_may_leave_no_column(batched):
    sizes = {"batched": batched, "batch_size": 2, "writer_batch_size": 2}
    assert column(range(5)).map(lambda row: row, remove_columns="x", **sizes).column_names == []
