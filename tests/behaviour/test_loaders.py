"""Random files under random options: a load gives what the files hold, or an error. Plain Python is the oracle."""

import datetime
import itertools
import json
import random
import re
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import datasets
from datasets.exceptions import DatasetGenerationError
from datasets.packaged_modules.parquet.parquet import ParquetConfig

from .helpers import examples, mode


DAY = datetime.date(2020, 1, 2)
NOON = datetime.datetime(2020, 1, 2, 12)
NUMBERS = [
    pa.array([1, -3], pa.int8()),
    pa.array([1999, 2**53 + 1]),
    pa.array([0.5, 2], pa.float32()),
    pa.array([0.1, 1700000000.123]),
    pa.array([Decimal("1.25"), None]),
    pa.nulls(2),
]
TYPED = [
    *NUMBERS,
    *map(
        pa.array,
        [[True, False], [0, 1], ["a", "007"], ["7", "8"], [DAY, None], [NOON, NOON], [[1], []], [[0.5], None]],
    ),
    *map(pa.array, [[{"a": 1}, None], [{"a": 0.5, "b": "x"}] * 2]),
]
IN_JSON = [
    [1, 2],
    [0.5, 2.5e-12],
    [None, None],
    ["a", "007"],
    [True, False],
    [[1], []],
    [{"a": 1}] * 2,
    [{"b": "x"}] * 2,
]
DATES = ["2020-01-02", "2020-01-03"]
IN_CSV = [["1", "2"], ["0.5", "1.25"], ["", ""], ["A1", "b"], ["007", "08"], ["True", "False"], ["1e3", "1.50"]]


def optional(name):
    """Older releases lack some options."""
    return [{name: "skip"}] if hasattr(ParquetConfig, name) else []


OPTIONS = {
    "parquet": [{}, {}, {"batch_size": 1}, {"columns": ["n", "x"]}, {"filters": [("n", ">=", 0)]}],
    "arrow": [{}],
    "json": [{}, {}, {"chunksize": 1}, {"field": "rows"}, {"encoding": "latin-1"}],
    "csv": [
        *[{}, {"sep": ";"}, {"delimiter": "|"}, {"quotechar": "'"}, {"quoting": 3}, {"escapechar": "\\"}],
        *[{"comment": "#"}, {"encoding": "latin-1"}, {"engine": "python"}, {"chunksize": 1}, {"header": None}],
        *[{"names": ["n", "x"]}, {"column_names": ["n", "x"]}, {"usecols": [0, 1]}, {"skiprows": 1}, {"nrows": 9}],
        *[{"skipinitialspace": True}, {"on_bad_lines": "skip"}, {"na_values": ["?"]}, {"thousands": "_"}],
        *[{"decimal": "."}, {"float_precision": "round_trip"}, {"keep_default_na": False, "na_values": [""]}],
    ],
}
UNTESTED = {"parquet": optional("on_bad_files"), "csv": [{"index_col": 0}, {"converters": {"n": int}}]}


def write(path, kind, cells, options):
    if kind in ("parquet", "arrow"):
        table = pa.table({"n": [0, 1], "x": cells})
        if kind == "parquet":
            return pq.write_table(table, path)
        with pa.ipc.new_stream(str(path), table.schema) as stream:
            return stream.write_table(table)
    if kind == "json":
        rows = [{"n": number, "x": cell} for number, cell in enumerate(cells)]
        return path.write_text(json.dumps({"rows": rows}) if "field" in options else "\n".join(map(json.dumps, rows)))
    has_header = not {"header", "names", "column_names"} & options.keys()
    lines = [["a title"]] * options.get("skiprows", 0) + [["n", "x"]] * has_header + [["0", cells[0]], ["1", cells[1]]]
    separator = options.get("sep") or options.get("delimiter", ",")
    return path.write_text("".join(separator.join(line) + "\n" for line in lines))


def is_what_is_held(value, held):
    """A wider type may hold it: 2.0 for 2, midnight for a date, and null for a field that it lacks."""
    if isinstance(held, dict):
        return isinstance(value, dict) and all(
            is_what_is_held(value.get(key), held.get(key)) for key in {*value, *held}
        )
    if isinstance(held, list):
        return isinstance(value, list) and len(value) == len(held) and all(map(is_what_is_held, value, held))
    if type(held) is datetime.date and isinstance(value, datetime.datetime):
        return value == datetime.datetime.combine(held, datetime.time())
    return value == held and isinstance(value, bool) == isinstance(held, bool)


def is_its_spelling(value, held):
    """Stock's casts between kinds that can be undone, such as 42 to "42" and 1 to True."""
    if isinstance(held, dict) and isinstance(value, str):
        return is_what_is_held(json.loads(value), held)
    if isinstance(held, str) == isinstance(value, str):
        return value == held or is_what_is_held(value, held)
    text, other = (held, value) if isinstance(held, str) else (value, held)
    if isinstance(other, (bool, datetime.date)):
        return text.lower().startswith(str(other).lower())
    return type(other)(text) == other and not text.startswith("00")


def is_what_is_written(value, text, has_text):
    if not text:
        return value is None
    if isinstance(value, str) or has_text:
        return str(value) == text
    return value == ({"True": True, "False": False}[text] if text[0] in "TF" else float(text))


@dataclass
class Refused:
    type: type
    message: str
    cause: str


def outcome(kind, paths, folder, options, streaming):
    try:
        loaded = datasets.load_dataset(kind, data_files=paths, cache_dir=str(folder), streaming=streaming, **options)
        return [row.get("x", row.get("1")) for row in loaded["train"]]
    except (DatasetGenerationError, ValueError, TypeError, pa.ArrowException) as error:
        return Refused(type(error), str(error), str(error.__cause__))


def check_refusal(ours, stock):
    """It is stock's own error, or one of ours that names the column and the way out."""
    names_the_column = re.match(r"Column '(x|1)' cannot be loaded.*features=", ours.message, re.DOTALL)
    assert ours == stock or (ours.type is DatasetGenerationError and names_the_column), (ours, stock)


def check(kind, cells, ours, stock):
    if isinstance(ours, Refused):
        check_refusal(ours, stock)
    ours, stock = (None if isinstance(each, Refused) else each for each in (ours, stock))
    if kind == "csv":
        has_text = "A1" in cells

        def is_exact(values):
            return len(values) == len(cells) and all(map(is_what_is_written, values, cells, [has_text] * len(cells)))

        assert ours is None or is_exact(ours)
        if stock is not None and is_exact(stock):  # only text may come back as text, in place of its number
            assert ours is not None and all(new in (old, str(old)) for new, old in zip(ours, stock))
        return
    if stock is not None and is_what_is_held(stock, cells):
        assert repr(ours) == repr(stock)
    elif ours is not None and not is_what_is_held(ours, cells):
        assert stock is not None
        for value, by_stock, held in zip(ours, stock, cells, strict=True):
            assert is_what_is_held(value, held) or (value == by_stock and is_its_spelling(value, held))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", list(OPTIONS))
@pytest.mark.parametrize("seed", range(examples(12)))
def test_a_load_gives_what_the_files_hold(tmp_path, kind, seed):
    rng = random.Random(f"{kind}{seed}")
    choices = {"json": IN_JSON, "csv": IN_CSV}.get(kind) or rng.choice([TYPED, NUMBERS])
    pieces = rng.choices(choices, k=rng.choice([2, 2, 3, 3, 3, 4]))
    options = rng.choice(OPTIONS[kind])
    for number, cells in enumerate(pieces):
        write(tmp_path / f"{number}.{kind}", kind, cells, options)
    for order, streaming in itertools.product(itertools.permutations(range(len(pieces))), [False, True]):
        paths = [str(tmp_path / f"{number}.{kind}") for number in order]
        cells = [cell.as_py() if isinstance(cell, pa.Scalar) else cell for at in order for cell in pieces[at]]
        with mode(True):
            stock = outcome(kind, paths, tmp_path / "stock", options, streaming)
        print(options, streaming, cells, stock)
        ours = outcome(kind, paths, tmp_path / "ours", options, streaming)
        check(kind, cells, ours, stock)
        if not streaming:
            assert repr(outcome(kind, paths, tmp_path / "stock", options, streaming)) == repr(ours)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("options", OPTIONS["csv"], ids=str)
def test_csv_text_stays_text_under_each_tested_option(tmp_path, options, streaming):
    pieces = [["A1", "b"], ["007", "1.50"], ["True", "False"]]
    paths = [tmp_path / f"{number}.csv" for number in range(len(pieces))]
    for path, cells in zip(paths, pieces):
        write(path, "csv", cells, options)
    assert outcome("csv", list(map(str, paths)), tmp_path, options, streaming) == sum(pieces, [])


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("options", OPTIONS["json"][1:], ids=str)
def test_json_text_never_becomes_a_date_after_other_text(tmp_path, options, streaming):
    pieces = [["unknown", "n/a"], DATES] if streaming else [[None, None], ["unknown", "n/a"], DATES]
    paths = [tmp_path / f"{number}.json" for number in range(len(pieces))]
    for path, cells in zip(paths, pieces):
        write(path, "json", cells, options)
    assert outcome("json", list(map(str, paths)), tmp_path, options, streaming) == sum(pieces, [])


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("kind, options", [(kind, each) for kind, options in UNTESTED.items() for each in options])
def test_other_options_take_stocks_path(tmp_path, kind, options, streaming):
    pieces = [IN_CSV[0], IN_CSV[1], IN_CSV[3]] if kind == "csv" else [NUMBERS[0], TYPED[8], NUMBERS[0]]
    paths = [str(tmp_path / f"{number}.{kind}") for number in range(len(pieces))]
    for number, cells in enumerate(pieces):
        write(tmp_path / f"{number}.{kind}", kind, cells, options)
    with mode(True):
        stock = outcome(kind, paths, tmp_path / "stock", options, streaming)
    assert outcome(kind, paths, tmp_path / "ours", options, streaming) == stock
