import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import datasets
from datasets import (
    Array2D,
    ClassLabel,
    Dataset,
    Features,
    Image,
    LargeList,
    List,
    Value,
)
from datasets.exceptions import DatasetGenerationError
from datasets.packaged_modules.generator.generator import Generator

from .helpers import NUMBERS, as_stock, check, column, generated, need, seeded, stored


def _features(feature):
    return None if feature is None else Features({"x": feature})


def _rows(values):
    return [values[index] for index in range(len(values))]


def _ids(values):
    return Dataset.from_dict({"id": range(len(values))})


def _map(values, feature, batched):
    function = (lambda _: {"x": values}) if batched else (lambda row: {"x": values[row["id"]]})
    keywords = {"remove_columns": "id", "features": _features(feature), "new_fingerprint": "map"}
    return _ids(values).map(function, batched=batched, **keywords)


def _from_pandas(values, feature):
    cells = pd.Series([None] * len(values), dtype=object)
    for index, row in enumerate(_rows(values)):
        cells.array._ndarray[index] = row
    return Dataset.from_pandas(cells.to_frame("x"), _features(feature))


def _add_items(values, feature):
    dataset = Dataset.from_dict({}) if feature is None else column([], feature)
    for row in _rows(values):
        dataset = dataset.add_item({"x": row})
    return dataset


def _from_generator(values, feature):
    rows = _rows(values)
    return Dataset.from_generator(lambda: ({"x": row} for row in rows), _features(feature))


ENTRIES = {
    "from_dict": column,
    "from_list": lambda values, feature: Dataset.from_list([{"x": row} for row in _rows(values)], _features(feature)),
    "from_generator": _from_generator,
    "from_pandas": _from_pandas,
    "map": lambda values, feature: _map(values, feature, batched=False),
    "batched map": lambda values, feature: _map(values, feature, batched=True),
    "add_column": lambda values, feature: _ids(values).add_column("x", values, feature=feature),
    "add_item": _add_items,
}
every_entry = pytest.mark.parametrize("write", ENTRIES.values(), ids=ENTRIES)


def refusal(write, values, feature=None):
    with pytest.raises((ValueError, TypeError, OverflowError, DatasetGenerationError), match="Column 'x'") as caught:
        write(values, feature)
    return str(caught.value)


def as_library(library, array):
    module = need(library)
    if library in ("pandas", "polars"):
        series = module.Series if library == "pandas" or array.dtype != "float16" else np.array
        return series(array) if array.ndim == 1 else [as_library(library, row) for row in array]
    if library == "jax":
        return module.numpy.asarray(array.astype(module.dtypes.canonicalize_dtype(array.dtype)))
    return {
        "numpy": np.array,
        "torch": getattr(module, "tensor", None),
        "tensorflow": getattr(module, "constant", None),
    }[library](array)


@pytest.mark.parametrize("library", ["numpy", "torch", "jax", "tensorflow", "pandas", "polars"])
@every_entry
@seeded(10)
@given(data=st.data())
def test_typed_arrays_read_back_the_same(tmp_path_factory, library, write, data):
    dtypes = [name for name in NUMBERS if library != "jax" or "64" not in name]
    shapes = arrays.array_shapes(min_dims=2 if library == "polars" else 1, max_dims=4, max_side=3)
    array = data.draw(arrays.arrays(st.sampled_from(dtypes), shapes))
    if write is _from_pandas or library == "pandas":
        array = np.nan_to_num(array)  # to pandas, NaN is a null
    feature = Value(array.dtype.name)
    for _ in array.shape[1:]:
        feature = List(feature)
    declared = data.draw(st.sampled_from([None, feature]))
    dataset = write(as_library(library, array), declared)
    folder = tmp_path_factory.mktemp("saved")
    dataset.save_to_disk(folder / "arrow")
    dataset.to_parquet(folder / "x.parquet")
    for copy in (dataset, datasets.load_from_disk(folder / "arrow"), Dataset(pq.read_table(folder / "x.parquet"))):
        assert copy.features["x"] == feature
        np.testing.assert_array_equal(copy.with_format("numpy")[:]["x"], array, strict=True)


@every_entry
def test_arrays_within_dicts_and_lists(write, torch):
    row = {"a": torch.ones(2, 2, dtype=torch.uint8), "b": [{"c": np.float16([1.5])}], "n": np.int8(1)}
    dataset = write([row, row], None)
    assert dataset.features["x"] == {
        "a": List(List(Value("uint8"))),
        "b": List({"c": List(Value("float16"))}),
        "n": Value("int8"),
    }
    assert stored(dataset) == [{"a": [[1, 1], [1, 1]], "b": [{"c": [1.5]}], "n": 1}] * 2


def test_series_keep_their_dtype_and_nulls():
    polars = need("polars")
    assert column(pd.Series([1], dtype="int16")).features["x"] == Value("int16")
    for series in (polars.Series([2**53 + 1, None]), pd.Series([2**53 + 1, None], dtype="Int64")):
        assert stored(column(series)) == stored(_map(series, None, batched=True)) == [2**53 + 1, None]
    for series in (polars.Series(["a"]), pd.Series(["a"]), pd.Series(["a"], dtype="category")):
        assert column(series).features["x"] == Value("string")
    assert column(polars.Series([[1], [2, 3]], dtype=polars.List(polars.Int8))).features["x"] == List(Value("int8"))


@every_entry
def test_zero_dimensional_arrays_are_scalars(write):
    assert stored(write([np.array(True), np.array(False)], None)) == [True, False]


@every_entry
@pytest.mark.parametrize(
    "values, dtype, expected",
    [
        (np.ma.array([1, 2], mask=[0, 1], dtype="int8"), "int8", [1, None]),
        ([1, pd.NA], "int64", [1, None]),
        ([dt.datetime(2020, 1, 1), pd.NaT], "timestamp[us]", [dt.datetime(2020, 1, 1), None]),
        ([np.timedelta64(1, "s"), None], "duration[s]", [dt.timedelta(seconds=1), None]),
        (["a", float("nan")], "string", ["a", None]),
        (pd.Series(["a", None]), "string", ["a", None]),
    ],
)
def test_missing_values_are_nulls(write, values, dtype, expected):
    assert stored(write(values, Value(dtype))) == stored(write(values, None)) == expected


@every_entry
def test_masked_rows(write):
    values = np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]], dtype="int8")
    assert stored(write(values, None)) == stored(write(values, List(Value("int16")))) == [[1, None], [3, 4]]


@every_entry
@pytest.mark.parametrize("feature", [None, Value("timestamp[ns]")])
def test_nanoseconds(write, feature):
    instant = np.datetime64("2020-01-01T00:00:00.000000001")
    for values in ([pd.Timestamp(instant)], pd.Series([instant]), np.array([instant])):
        check(write(values, feature).with_format("numpy")[:]["x"], [instant], "datetime64[ns]")


@every_entry
def test_the_largest_uint64(write):
    assert stored(write([2**64 - 1, 0], Value("uint64"))) == [2**64 - 1, 0]
    assert stored(write([[1, 2**64 - 1]], List(Value("uint64")))) == [[1, 2**64 - 1]]


@every_entry
def test_nuls_within_numpy_strings(write):
    assert stored(write(np.array([b"a\0b"]), None)) == [b"a\0b"]
    assert stored(write(np.array([["a\0b"]]), None)) == [["a\0b"]]


@every_entry
def test_memory_layouts(write):
    array = np.arange(24, dtype="int32").reshape(2, 3, 4)
    for layout in (array.astype(">i4"), np.asfortranarray(array), array[::-1, :, ::2]):
        check(write(layout, None).with_format("numpy")[:]["x"], layout, "int32")


def test_a_later_change_to_the_source_does_not_reach_the_dataset():
    array, series = np.zeros((2, 2)), pd.Series([0, 0], dtype="Int8")
    written = [column(array), column(array[0]), column(series), _ids(array).add_column("x", array[1])]
    array[...], series.array[0] = 1, 1
    assert not any(np.any(stored(dataset)) for dataset in written)

    def reusing():
        for array[...] in (1, 2):
            yield {"x": array[0]}

    assert stored(Dataset.from_generator(reusing, _features(List(Value("float64"))))) == [[1, 1], [2, 2]]


@every_entry
@pytest.mark.parametrize("library", ["torch", "jax", "tensorflow"])
def test_bfloat16(write, library):
    module = need(library)
    tensor = as_library(library, np.float32([[1.5, 3.0]]))
    if library == "jax":
        tensor = tensor.astype(module.numpy.bfloat16)
    else:
        tensor = tensor.bfloat16() if library == "torch" else module.cast(tensor, module.bfloat16)
    check(write(tensor, None).with_format("numpy")[:]["x"], [[1.5, 3.0]], "float32")


@every_entry
@pytest.mark.parametrize("shape", [(2, 3), (None, 3)])
def test_declared_arrays(write, torch, shape):
    tensor = torch.arange(12, dtype=torch.int16).reshape(2, 2, 3)
    dataset = write(tensor, Array2D(shape, "int16"))
    assert dataset.features["x"] == Array2D(shape, "int16") and stored(dataset) == tensor.tolist()


@pytest.mark.parametrize("write", [write for write in ENTRIES.values() if write is not _add_items])
def test_lists_beside_arrays(write):
    third = 1 / 3
    dataset = write([[], np.float32([1.5]), None], None)
    assert dataset.features["x"] == List(Value("float32")) and stored(dataset) == [[], [1.5], None]
    assert stored(write([[third], np.float64([third, 2])], None)) == [[third], [third, 2]]
    assert stored(write([np.int8([1]), [300]], None)) == [[1], [300]]
    assert stored(write([[[1, 2]], np.int8([[3], [4]])], None)) == [[[1, 2]], [[3], [4]]]


@pytest.mark.parametrize("shape", [(2, 3), (2, 2, 3), (2, 1, 1, 1, 1, 1, 2)])
def test_arrow_tensors(tmp_path, shape):
    cube = np.arange(np.prod(shape), dtype="int16").reshape(shape)
    table = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(cube)})
    pq.write_table(table, tmp_path / "x.parquet")
    file = {"path": "parquet", "data_files": str(tmp_path / "x.parquet"), "split": "train", "cache_dir": str(tmp_path)}
    for dataset in (Dataset(table), datasets.load_dataset(**file), datasets.load_dataset(**file, streaming=True)):
        check(next(dataset.with_format("numpy").iter(2))["x"], cube, "int16")


def test_permuted_arrow_tensors():
    cube = np.arange(48, dtype="int8").reshape(2, 2, 3, 4).transpose(0, 2, 3, 1)
    type = pa.fixed_shape_tensor(pa.int8(), [2, 3, 4], permutation=[1, 2, 0])
    storage = pa.FixedSizeListArray.from_arrays(pa.array(np.arange(48, dtype="int8")), 24)
    check(Dataset(pa.table({"x": type.wrap_array(storage)})).with_format("numpy")[:]["x"], cube, "int8")


@every_entry
def test_a_wrong_shape_is_refused(write):
    array, feature = np.arange(6).reshape(2, 3), Array2D((2, 3), "int64")
    for row, shape in ((array.T, "(3, 2)"), (array.ravel(), "(6,)"), ([[1], [2, 3, 4, 5, 6]], "(2, 1 or 5)")):
        message = refusal(write, [array, row], feature)
        assert f"shape {shape}" in message and "shape (2, 3)" in message


def test_a_cast_does_not_regroup():
    with pytest.raises(ValueError, match=r"shape \(3, 2\)"):
        column(np.zeros((1, 3, 2))).cast_column("x", Array2D((2, 3), "float64"))


@every_entry
@pytest.mark.parametrize(
    "value, dtype", [(1.7, "int64"), (300, "int8"), (-1, "uint8"), (1e6, "float16"), (2, "bool"), (2**64, "uint64")]
)
def test_a_value_that_does_not_fit_is_refused(write, value, dtype):
    assert repr(value) in refusal(write, [1, value], Value(dtype))
    assert repr(value) in refusal(write, [[1, value]], List(Value(dtype)))


def test_declared_floats_may_round():
    assert stored(column([0.1, 2**53 + 1], "float32")) == [float(np.float32(0.1)), 2.0**53]


@every_entry
def test_types_that_arrow_lacks(write):
    assert "complex64" in refusal(write, np.complex64([[1j]]))
    assert "complex128" in refusal(write, np.complex128([1j]))
    assert "complex128" in refusal(write, np.complex128([1j]), Value("float64"))


def test_the_time_of_day_is_not_dropped():
    assert "2020, 1, 1, 5" in refusal(column, [dt.datetime(2020, 1, 1, 5)], Value("date32"))
    assert stored(column([dt.date(2020, 1, 1), dt.datetime(2020, 1, 1, 5)]))[1].hour == 5


def test_other_features_go_through_their_encoders():
    image = need("PIL.Image").new("L", (2, 2), 7)
    features = Features(
        {"label": ClassLabel(names=["a", "b"]), "both": {"image": Image(), "v": LargeList(Value("int8"))}}
    )
    row = {"label": "b", "both": {"image": image, "v": np.int64([1])}}
    for dataset in (Dataset.from_list([row], features), Dataset.from_generator(lambda: iter([row]), features)):
        assert dataset.features == features and dataset[0]["label"] == 1
        assert dataset[0]["both"]["image"].tobytes() == image.tobytes()
    assert column([image]).features["x"] == _map([image], None, batched=False).features["x"] == Image()


def test_token_columns_are_narrowed():
    dataset = Dataset.from_dict({"input_ids": np.int64([[1]]), "attention_mask": [[1]], "token_type_ids": [[300]]})
    assert [feature.feature.dtype for feature in dataset.features.values()] == ["int32", "int8", "int64"]


def test_the_largest_uint64_in_a_stream():
    stream = generated([{"x": 2**64 - 1}, {"x": None}], _features(Value("uint64")))
    assert next(stream.with_format("arrow").iter(2))["x"].to_pylist() == [2**64 - 1, None]


def test_streams_keep_values_on_the_way_in():
    instant = pd.Timestamp("2020-01-01T00:00:00.000000001")
    features = Features(
        {"v": List(Value("int8")), "n": Value("int8"), "t": Value("timestamp[ns]"), "s": Value("string")}
    )
    row = {"v": np.ma.array([1, 2], mask=[0, 1]), "n": pd.NA, "t": instant, "s": float("nan")}
    expected = {"v": [1, None], "n": None, "t": instant, "s": None}
    assert list(generated([row], features)) == [expected]
    assert next(iter(generated([row], features).with_format("arrow"))).to_pylist() == [expected]
    with pytest.raises(ValueError, match="1.7"):
        list(generated([{**row, "n": 1.7}], features))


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


def test_minus_one_is_an_open_dimension():
    assert as_stock(lambda: column([np.ones((1, 2), "f4")], Array2D((-1, 2), "float32"))) == [[[1, 1]]]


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


@pytest.mark.parametrize("nest", [lambda x: {"a": x}, lambda x: [x], lambda x: [{"a": x}]])
def test_nan_within_a_cell_is_null_in_pandas(nest):
    dataset = Dataset.from_pandas(pd.DataFrame({"x": [nest(np.array([0, np.nan]))]}))
    assert dataset[0] == {"x": nest([0, None])}


def test_images_in_a_frame_need_their_feature():
    """Without it they would come back as dicts of bytes."""
    frame = pd.DataFrame({"x": [need("PIL.Image").new("L", (2, 1), 9)]})
    with pytest.raises(pa.ArrowInvalid, match="did not recognize Python value type"):
        Dataset.from_pandas(frame)
    declared = Dataset.from_pandas(frame, Features({"x": datasets.Image()}))
    assert np.asarray(declared[0]["x"]).tolist() == [[9, 9]]


def in_place(features):
    features["y"] = Value("int8")
    return features


@pytest.mark.parametrize("format", [None, "numpy"])
@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("declared", [None, Features(x=Value("int64"), y=Value("int64"))])
@pytest.mark.parametrize("change", [in_place, lambda features: Features({**features, "y": Value("int8")}), None])
def test_features_that_another_library_gives_the_writer(monkeypatch, change, declared, batched, format):
    original = datasets.arrow_writer.ArrowWriter.__init__

    def patched(self, schema=None, features=None, *args, **kwargs):
        original(self, schema, features and change(features) if change else features, *args, **kwargs)
        if change is None and features:
            self._features = Features({**features, "y": Value("int8")})

    def job():
        return dataset.map(lambda item: {**item, "y": [7] if batched else 7}, batched=batched, features=features)

    dataset = column([1]).with_format(format)
    features = declared and declared.copy()
    monkeypatch.setattr(datasets.arrow_writer.ArrowWriter, "__init__", patched)
    assert as_stock(job) == [1] and job().features["y"] == Value("int8")


def test_chunks_that_arrow_cannot_join_are_written_in_parts():
    row = pa.ListArray.from_arrays([0, 2**30], pa.Array.from_buffers(pa.null(), 2**30, [None]))  # these take no memory
    stream = pa.BufferOutputStream()
    writer = datasets.arrow_writer.ArrowWriter(stream=stream)
    writer.write_table(pa.table({"x": pa.chunked_array([row] * 3), "n": [1, 2, 3]}))
    assert writer.finalize()[0] == 3
    assert pa.ipc.open_stream(stream.getvalue()).read_all()["n"].to_pylist() == [1, 2, 3]
