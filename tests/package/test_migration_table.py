"""Each entry of the migration guide's list: the change, its notice, warning mode's warning, and the fix."""

import io
import json
import logging
import re
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pytest

import datasets
from datasets import Dataset, Features, Image, Value
from datasets_dtypes.mode import flag

from ..behaviour.helpers import FORMATS, column, dtype_name, generated, mode, need, stored
from .shared import closed_list


@dataclass
class Entry:
    job: Callable
    old: object
    new: object  # or the text of the error
    fix: str  # a value of the flag
    warning: str | None
    notice: str | None = None


def stored_as(dataset, name="x"):
    return dataset.features[name].dtype


def json_field():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "in.json").write_text(json.dumps({"rows": [{"x": 4.0}]}))
        return stored_as(Dataset.from_json(f"{folder}/in.json", field="rows", cache_dir=folder, keep_in_memory=True))


def exported_date():
    column([date(1992, 1, 2)]).to_json(file := io.BytesIO())
    return file.getvalue()


def null_in_a_list():
    row = next(iter(generated([{"x": [None, 1]}]).with_format("numpy")))
    return str(row["x"][0])


def in_jax():
    need("jax")
    return len(column([2**40]).with_format("jax").map(lambda row: row))


def mapped_stream(values, format, change):
    stream = column(values).to_iterable_dataset().with_format(format).map(lambda row: {"x": change(row["x"])})
    return [row["x"].tolist() for row in stream.with_format("numpy")]


def filtered_and_doubled():
    stream = column([[1]]).to_iterable_dataset().with_format("numpy").filter(lambda row: True)
    return list(next(iter(stream.with_format(None)))["x"] * 2)


def mapped_image(format):
    need("PIL")
    stream = column([np.full((1, 2, 3), 200, "uint8")], Image()).to_iterable_dataset().with_format(format)
    return next(iter(stream.map(lambda row: {}).with_format("numpy")))["x"]


def resized():
    return len(column([1.0, 2.0], "float32").with_format("torch")[:]["x"].resize_(3))


ENTRIES = {
    "Tensors have their declared dtype": Entry(
        lambda: dtype_name(column([0.1]).with_format("torch")[:]["x"]),
        "float32",
        "float64",
        "reading",
        "'x' changes in the torch format",
        "'x' is read as float64 in the torch format.* float32.*HF_DATASETS_LEGACY_DTYPES=reading",
    ),
    "A null number in a list of a generator stream is NaN": Entry(
        null_in_a_list, "None", "nan", "1", "'x'.* will be float64"
    ),
    "JAX refuses an int that needs 64 bits": Entry(in_jax, 1, "jax_enable_x64", "jax", "'x'.* will raise"),
    "A torch result cannot grow in place": Entry(resized, 3, "not resizable", "1", None),
    "Python floats over a stream's float32 column are float32 in the numpy format too": Entry(
        lambda: mapped_stream(np.float32([[0]]), None, lambda x: [0.1]),
        [[0.1]],
        [[float(np.float32(0.1))]],
        "1",
        "'x' changes in the numpy format",
    ),
    "A stream's images stay uint8 in the numpy format after a function that got them as uint8": Entry(
        lambda: (mapped_image("numpy") + 100).max(), 300, 44, "1", None
    ),
    "A stream's image that no function changed is read afresh in each format": Entry(
        lambda: mapped_image("torch").shape, (3, 1, 2), (1, 2, 3), "1", None
    ),
    "`with_format(None)` gives Python values after a step in a tensor format, if the stream has features": Entry(
        filtered_and_doubled, [2], [1, 1], "1", None
    ),
    "A stream's uint64 column refuses a negative int": Entry(
        lambda: mapped_stream(np.uint64([[0]]), None, lambda x: [x[0] - 1]),
        [[-1]],
        "holds -1, which does not fit uint64",
        "1",
        "'x'.* will raise",
    ),
    "A function gets uint64 as it is, in a stream or where any uint64 that it gets is 2⁶³ or more": Entry(
        lambda: mapped_stream(np.uint64([[0]]), "numpy", lambda x: x - 1),
        [[-1]],
        [[2**64 - 1]],
        "reading",
        "'x' changes in the numpy format",
        "'x' is read as uint64",
    ),
    "Values of another kind overwrite a column": Entry(
        lambda: stored_as(column([0, 1]).map(lambda row: {"x": row["x"] > 0})),
        "int64",
        "bool",
        "writing",
        "'x' will be stored as .*bool.* instead of .*int64",
        "'x' as .*bool.*int64.*features=.*HF_DATASETS_LEGACY_DTYPES=writing",
    ),
    "float32 results over a float16 column are not rounded": Entry(
        lambda: stored_as(column(np.float16([1])).map(lambda batch: {"x": np.float32(batch["x"]) / 3}, batched=True)),
        "float16",
        "float32",
        "writing",
        "'x' will be stored as .*float32.* instead of .*float16",
    ),
    "A string that a function returns in a `Json` column stays text": Entry(
        lambda: column([{"n": 1}], datasets.Json()).map(lambda row: {"x": "4"})[0]["x"], 4, "4", "writing", None
    ),
    "A step without a function does not store a transform's results": Entry(
        lambda: stored(column([8]).with_transform(lambda batch: {"x": [0]}).flatten_indices()),
        [0],
        [8],
        "writing",
        None,
    ),
    "Later rows need a wider type": Entry(
        lambda: stored_as(column([0, 1]).map(lambda row: {"y": 2.0 if row["x"] else 0}, writer_batch_size=1), "y"),
        "int64",
        "float64",
        "writing",
        "'y' will be stored as .*float64.* instead of .*int64",
        "'y' as .*float64.*int64",
    ),
    "Arrays are stored in their own dtype": Entry(
        lambda: stored_as(column([0.5]).map(lambda batch: {"x": np.float32(batch["x"])}, batched=True)),
        "float64",
        "float32",
        "writing",
        "'x' will be stored as .*float32.* instead of .*float64",
    ),
    "`map` keeps the feature of a column that it leaves alone": Entry(
        lambda: stored_as(column([1, None]).with_format("pandas").map(lambda frame: frame, batched=True)),
        "float64",
        "int64",
        "writing",
        "'x' will be stored as .*int64.* instead of .*float64",
        "'x' as .*int64.*float64",
    ),
    "A write that would change a value is refused": Entry(
        lambda: stored(column([1.7], "int64")), [1], "1.7 does not fit", "writing", "refused.*'x'.*1.7"
    ),
    "A generator stream is held to its features": Entry(
        lambda: [row["x"] for row in generated([{"x": 1.7}], Features({"x": Value("int64")}))],
        [1],
        "1.7 does not fit",
        "writing",
        "refused.*'x'.*1.7",
    ),
    "A cast that overflows is refused": Entry(
        lambda: stored(column([1e39]).cast_column("x", Value("float32"))),
        [np.inf],
        "does not fit float32",
        "writing",
        "refused.*'x'",
    ),
    "Whole floats in a JSON `field=` stay floats": Entry(
        json_field, "int64", "float64", "writing", "'x' will be stored as float64 instead of int64"
    ),
    "`to_json` writes times as text": Entry(
        exported_date,
        b'{"x":694310400000}\n',
        b'{"x":"1992-01-02"}\n',
        "writing",
        "'x' changes in to_json.*date_format='epoch'",
    ),
}
each_entry = pytest.mark.parametrize("entry", ENTRIES.values(), ids=ENTRIES)
pytestmark = [pytest.mark.one_environment, pytest.mark.usefixtures("torch")]


@pytest.fixture
def log(monkeypatch, caplog):
    """What is logged while nobody has set the flag."""
    del datasets.config.LEGACY_DTYPES
    monkeypatch.setattr(flag, "said", set())
    caplog.set_level(logging.WARNING, "datasets")  # the audit command raises it
    handler = logging.StreamHandler(io.StringIO())
    monkeypatch.setattr(logging.getLogger("datasets"), "handlers", [handler])
    yield handler.stream
    datasets.config.LEGACY_DTYPES = False


def test_the_guide_has_these_entries():
    assert closed_list() == list(ENTRIES)


@each_entry
def test_the_change_and_its_notice(entry, log):
    for _ in range(2):
        try:
            assert entry.job() == entry.new
        except (ValueError, RuntimeError) as error:
            assert entry.new in str(error)
    lines = log.getvalue().splitlines()
    assert [bool(re.search(entry.notice or "", line)) for line in lines] == [True] * bool(entry.notice)


@each_entry
def test_the_warning(entry):
    with mode("warn"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert entry.job() == entry.old
    said = [str(each.message) for each in caught if each.category is FutureWarning]
    assert [bool(re.search(entry.warning or "", text)) for text in said] == [True] * bool(entry.warning)


@each_entry
def test_the_fix(entry):
    with mode(entry.fix):
        assert entry.job() == entry.old


def test_ordinary_work_gets_no_notice(log):
    dataset = Dataset.from_dict({"input_ids": [[1]], "n": [1], "f": np.float32([1]), "x": np.int8([1])})
    dataset.with_format("torch", dtype={"x": None}).map(lambda row: {"n": row["n"] + 1})[:0]
    dataset.with_format("torch", int_dtype="int32")[:]
    dataset.with_format("torch", ["input_ids", "n", "f"])[0]
    dataset.remove_columns("x").with_format("numpy").map(lambda row: {"f": row["f"] * 2, "n": 7})[:]
    assert log.getvalue() == ""
    column([1, None]).with_format("torch")[:]
    assert "float64 in the torch format" in log.getvalue()


@pytest.mark.parametrize("format", FORMATS)
def test_narrow_ints_get_a_notice_of_their_own_whose_setting_mends_a_read(log, format):
    need(format)

    def squares():
        row = column(np.uint8([[200]])).with_format(format)[0]
        return np.asarray(row["x"] * row["x"]).tolist()

    column([0.1]).with_format("numpy")[:]
    assert squares() == squares() == [64]
    first, line = log.getvalue().splitlines()
    assert "float64" in first and "can wrap" in line
    with mode(re.search(r"LEGACY_DTYPES=([a-z]+)", line)[1]):
        assert squares() == [40000]
