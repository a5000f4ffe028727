"""A load that is refused says why, and leaves no file open, since Windows cannot delete or replace an open one."""

import gc

import psutil
import pyarrow as pa
import pytest

import datasets
from datasets import Features, Value
from datasets.exceptions import DatasetGenerationError

from .test_data_files import files


LONG = 2**60 + 1
KINDS = ["csv", "json", "parquet", "arrow"]
REFUSED = {
    "no column in common": ([[1], pa.table({"y": [2]})], None),
    "an int beside floats": ([[0.5, 1.5], [LONG, 1]], None),
    "floats beside an earlier int": ([[LONG, 1], [0.5, 1.5]], None),
    "bools and numbers": ([[True, False], [5, 6]], None),
    "a float that overflows": ([[1e39, 1.0]], "float32"),
    "an int that does not fit": ([[1], [300, 1]], "int8"),
}
WAYS = ["one split", "two splits", "stream", "parquet writer"]


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def open_files(folder):
    return [file.path for file in psutil.Process().open_files() if file.path.startswith(str(folder))]


def read(folder, kind, paths, way, features=None):
    splits = {"a": paths[:1], "b": paths[-1:]} if way == "two splits" else {"a": paths}
    builder = datasets.load_dataset_builder(kind, data_files=splits, features=features, cache_dir=str(folder))
    if way == "stream":
        stream = builder.as_streaming_dataset("a")
        if kind == "json" and stream.features is None:
            pytest.skip("In this release a stream of JSON files has no features, and so refuses no file.")
        return list(stream)
    return builder.download_and_prepare(file_format="parquet" if way == "parquet writer" else "arrow")


def is_refused(kind, way, fault):
    """A stream of CSV files has no features, so only a declared one can refuse a file."""
    return not (kind == "csv" and way == "stream" and REFUSED[fault][1] is None)


@pytest.mark.parametrize(
    "kind, way, fault",
    [(kind, way, fault) for kind in KINDS for way in WAYS for fault in REFUSED if is_refused(kind, way, fault)],
)
def test_no_file_stays_open(tmp_path, no_collector, kind, way, fault):
    pieces, dtype = REFUSED[fault]
    features = dtype and Features({"x": Value(dtype)})
    with pytest.raises((DatasetGenerationError, pa.ArrowInvalid)) as caught:
        read(tmp_path, kind, files(tmp_path, kind, pieces), way, features)
    del caught  # whose traceback holds the loader's frames, as it does on stock
    assert open_files(tmp_path) == []


@pytest.mark.parametrize("kind", KINDS)
def test_the_files_are_closed_while_the_error_is_handled(tmp_path, no_collector, kind):
    with pytest.raises(DatasetGenerationError) as caught:
        read(tmp_path, kind, files(tmp_path, kind, [[0.5, 1.5], [LONG, 1]]), "one split")
    assert "'x'" in str(caught.value)
    assert open_files(tmp_path) == []


def test_a_stream_of_csv_files_that_finds_text_too_late(tmp_path, no_collector):
    (tmp_path / "0.csv").write_text("x\n007\n")
    (tmp_path / "1.csv").write_text("x\nA1\n")
    with pytest.raises(DatasetGenerationError) as caught:
        read(tmp_path, "csv", [str(tmp_path / "0.csv"), str(tmp_path / "1.csv")], "stream")
    assert "'007'" in str(caught.value)
    assert open_files(tmp_path) == []


@pytest.mark.parametrize("kind", ["json", "parquet", "arrow"])
@pytest.mark.parametrize(
    "first, later, column, reason",
    [
        ({"x": [{"a": 1}]}, {"x": [{"a": 1, "b": 2}]}, "x", "'b'"),
        ({"x": [[{"a": {"c": 1}}]]}, {"x": [[{"a": {"c": 1, "b": 2}}]]}, "x", "'b'"),
        ({"x": [1]}, {"x": [2], "y": [3]}, "y", r"only the columns \['x'\]"),
        ({"n": [1], "x": [None]}, {"n": [2], "x": [5]}, "x", "5"),
        ({"x": [[1]]}, {"x": [{"a": 1}]}, "x", "'a'"),
    ],
)
def test_a_stream_names_what_is_new_in_a_file(tmp_path, kind, first, later, column, reason):
    paths = files(tmp_path, kind, [pa.table(first), pa.table(later)])
    with pytest.raises(DatasetGenerationError, match=rf"Column '{column}'.*1\.{kind}.*{reason}.*features="):
        read(tmp_path, kind, paths, "stream")


def test_the_advice_for_a_new_field_works(tmp_path):
    paths = files(tmp_path, "json", [[{"a": 1}], [{"a": 1, "b": 2}]])
    features = Features({"x": {"a": Value("int64"), "b": Value("int64")}})
    assert read(tmp_path, "json", paths, "stream", features) == [{"x": {"a": 1, "b": None}}, {"x": {"a": 1, "b": 2}}]
