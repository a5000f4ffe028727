import datetime as dt
import gzip
import json
import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
import warnings
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from datasets import Dataset, DatasetDict, Features, Image, Value
from datasets_dtypes import audit
from datasets_dtypes.cli import main

from ..behaviour.helpers import column, dtype_name, mode, need
from .shared import corpus_dataset, every_corpus_file


TABLE = pa.table({"time": [1700000000.123, 0.5], "n": pa.array([1, 2], pa.int16())})


def plain_values(path, value):
    """Each value of a result, with its field."""
    if isinstance(value, dict):
        return [pair for name, field in value.items() for pair in plain_values(f"{path}.{name}", field)]
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return plain_values(path, value[()])
    if isinstance(value, (list, np.ndarray)):
        return [pair for item in value for pair in plain_values(path, item)]
    value = value.item() if isinstance(value, np.generic) and value.dtype.kind not in "Mm" else value
    return [(path, None if value != value else value)]


@every_corpus_file
def test_counts_equal_a_direct_comparison(file):
    dataset, changed = corpus_dataset(file).with_format("numpy"), Counter()

    def compare(name, key):
        with mode(True), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                legacy = plain_values(name, dataset[name][key])
            except (AttributeError, ValueError):
                return False
        pairs = zip(plain_values(name, dataset[name][key]), legacy, strict=True)
        changed.update(path for (path, new), (_, old) in pairs if new != old)
        return True

    for name in dataset.column_names:
        if not compare(name, slice(None)):
            for index in range(len(dataset)):
                compare(name, slice(index, index + 1))
    assert {field.path: field.changed for field in audit(dataset).fields if field.changed} == changed


@pytest.mark.one_environment  # older releases read nulls in other ways
def test_what_the_report_holds(fmt):
    dataset = (
        Dataset(TABLE)
        .add_column("meta", [{"id": np.uint64(2**63), "s": "a"}, None])
        .add_column("gap", [16777217, None])
    )
    report = audit(dataset.remove_columns("meta"), fmt)
    time, n, gap = report.to_dict()["columns"]
    assert (time["declared"], time["legacy"], time["new"], time["changed"]) == ("float64", ["float32"], ["float64"], 1)
    assert time["worst"] == {"stored": "1700000000.123", "legacy": "1700000000.0"}
    assert (n["changed"], n["legacy_bytes"], n["new_bytes"]) == (0, 16, 4)
    assert gap["worst"] == {"stored": "16777217", "legacy": "16777216.0"}
    assert [field.path for field in audit(dataset).fields] == ["time", "n", "meta.id", "meta.s", "gap"]
    assert str(report).splitlines()[-1] == report.with_format

    kept = eval(f"dataset.remove_columns('meta').{report.with_format}")[:]
    with mode(True):
        today = dataset.remove_columns("meta").with_format(fmt)[:]
    assert list(map(dtype_name, kept.values())) == list(map(dtype_name, today.values()))


@pytest.mark.parametrize(
    "values, dtype, changed",
    [
        ([2**64 - 1, 2**63 - 1], "uint64", 1),
        ([2**53 + 1, 2**53, None], "int64", 1),
        ([1e300, 0.5, float("inf")], "float64", 1),
        (["a\0", "b"], "string", 1),
        ([b"a\0", b"b\0"], "binary", 2),
        ([dt.timedelta(seconds=1), None], "duration[s]", 1),
    ],
)
def test_kinds_of_damage(values, dtype, changed):
    assert audit(column(values, dtype)).changed == changed


def test_images_are_not_opened_and_failures_are_findings(torch):
    features = Features({"both": {"image": Image(), "w": Value("float64")}, "day": Value("date32")})
    need("PIL")
    rows = [{"both": {"image": "missing.png", "w": 0.1}, "day": dt.date(2020, 1, 1)}]
    image, weight, day = audit(Dataset.from_list(rows, features).with_format("torch")).fields
    assert image.is_decoded and weight.changed == 1 and "TypeError" in day.legacy_error


def test_splits_streams_and_limits():
    splits = DatasetDict(train=Dataset(TABLE), test=Dataset(TABLE.slice(1)))
    assert [(field.split, field.changed) for field in audit(splits).fields[::2]] == [("train", 1), ("test", 0)]
    assert audit(splits, split="test").changed == 0
    assert audit(splits["train"].to_iterable_dataset(), limit=1).rows == 1
    with pytest.raises(TypeError, match="datasets-dtypes audit"):
        audit("some/path")


def test_names_and_values_stay_plain_text():
    report = audit(Dataset.from_dict({"<script>\x1b[31m": ["<b>\0"]}))
    assert "\x1b" not in str(report) and "\\x1b[31m" in str(report)
    assert "<script>" not in report._repr_html_() and "&lt;b&gt;" in report._repr_html_()


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Dataset(TABLE).save_to_disk("saved")
    DatasetDict(train=Dataset(TABLE), test=Dataset(TABLE.slice(1))).save_to_disk("splits")
    os.mkdir("folder")
    pq.write_table(TABLE, "folder/train.parquet")
    pq.write_table(TABLE.slice(1), "exact.parquet")
    pq.write_table(pa.table({"m": pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8()))}), "map.parquet")
    pyarrow.feather.write_feather(pa.table({"f": pa.array([(1, 2, 3)], pa.month_day_nano_interval())}), "odd.arrow")
    pyarrow.feather.write_feather(TABLE, "file.arrow")
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "exact.parquet").read_bytes()[:-20])
    (tmp_path / "cut.arrow").write_bytes(next(tmp_path.glob("saved/*.arrow")).read_bytes()[:-30])
    rows = "0,1\n" * 10_001  # more than the loader reads at once
    (tmp_path / "table.csv").write_text(f"t,n\n{rows}1700000000.123,2\n")
    (tmp_path / "a [1].tsv").write_text("t\tn\n1700000000.123\t2\n")
    (tmp_path / "rows.jsonl").write_text('{"t": 0.5}\n{"t": 1700000000.123}\n')
    (tmp_path / "rows.jsonl.gz").write_bytes(gzip.compress((tmp_path / "rows.jsonl").read_bytes()))
    (tmp_path / "semicolons.csv").write_text("t;n\n1700000000.123;2\n")
    (tmp_path / "title.csv").write_text("Prices,\nt,n\n1700000000.123,2\n")
    (tmp_path / "cut.jsonl").write_text('{"t": 0.5}\n{"t": 17')
    os.mkdir("lines")
    shutil.copy("rows.jsonl", "lines/train.jsonl")
    (tmp_path / "notes.pdf").write_text("")
    Dataset(TABLE).save_to_disk("broken")
    next(tmp_path.glob("broken/*.arrow")).unlink()


@pytest.mark.parametrize(
    "arguments, status",
    [
        ("saved", 1),
        ("splits", 1),
        ("splits --split test", 0),
        ("folder", 1),
        ("exact.parquet", 0),
        ("exact.parquet file.arrow", 1),
        ("saved/*.arrow --limit 1", 1),
        ("map.parquet", 0),
        ("table.csv", 1),
        ("table.csv --limit 5", 0),
        ("*.tsv", 1),
        ("rows.jsonl exact.parquet", 1),
        ("rows.jsonl.gz", 1),
        ("lines", 1),
    ],
)
def test_the_command(files, capsys, arguments, status):
    assert main(["audit", *arguments.split(), "--json"]) == status
    assert json.loads(capsys.readouterr().out)["changed"] == status


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("nope.parquet", "no such file"),
        ("./no/such/folder", "no such file"),
        ("cut.parquet", "damaged"),
        ("cut.arrow", "damaged"),
        ("broken", "data-00000"),
        ("odd.arrow", "no feature for column 'f'"),
        ("semicolons.csv", "not separated by commas"),
        ("title.csv", "first line is no header"),
        ("cut.jsonl", "cut.jsonl does not load as JSON"),
        ("notes.pdf", "not a Parquet, Arrow, CSV or JSON file"),
        ("splits --split dev", "['train', 'test']"),
        ("saved --limit 0", "positive"),
    ],
)
def test_a_bad_source_gets_one_line(files, capsys, arguments, cause):
    assert main(["audit", *arguments.split()]) == 2
    output = capsys.readouterr()
    assert output.out == "" and len(output.err.splitlines()) == 1 and cause in output.err


class Hub(BaseHTTPRequestHandler):
    """Serves one dataset repository."""

    repo, file, commit, content = "someone/prices", "train.parquet", "a" * 40, b""

    def do_GET(self):
        path = unquote(urlparse(self.path).path).rstrip("/")
        entry = {"type": "file", "path": self.file, "size": len(self.content), "oid": "b" * 40}
        request = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if self.repo not in path:
            return self.reply(404, b"", **{"X-Error-Code": "RepoNotFound"})
        if "/paths-info/" in path:
            return self.reply(200, json.dumps([entry] * (self.file in request)).encode())
        if path.endswith((f"/tree/{self.commit}", "/tree/main")):
            return self.reply(200, json.dumps([entry]).encode())
        if path.startswith("/api/") and "/tree/" not in path:
            info = {"id": self.repo, "sha": self.commit, "siblings": [{"rfilename": self.file}]}
            return self.reply(200, json.dumps(info).encode())
        if "/resolve/" not in path or not path.endswith(self.file):
            return self.reply(404, b"", **{"X-Error-Code": "EntryNotFound"})
        start, stop = self.headers.get("Range", f"=0-{len(self.content)}").split("=")[1].split("-")
        self.reply(206 if "Range" in self.headers else 200, self.content[int(start) : int(stop) + 1])

    do_HEAD = do_POST = do_GET

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "X-Repo-Commit": self.commit, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.mark.one_environment
def test_a_hub_name(files, tmp_path):
    Hub.content = (tmp_path / "folder" / "train.parquet").read_bytes()
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {**os.environ, "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
        env.update(HF_HUB_DISABLE_TELEMETRY="1", NO_PROXY="127.0.0.1", USE_TORCH="0")
        found, missing = (
            subprocess.run(
                [sys.executable, "-m", "datasets_dtypes", "audit", name], env=env, capture_output=True, text=True
            )
            for name in (Hub.repo, "someone/else")
        )
        server.shutdown()
    assert found.returncode == 1 and "1700000000.123 -> 1700000000.0" in found.stdout, found.stderr
    assert missing.returncode == 2 and len(missing.stderr.splitlines()) == 1 and "someone/else" in missing.stderr


def test_one_long_string_does_not_widen_all_the_others():
    dataset = column(["a" * 2**21, *["b"] * 999])
    tracemalloc.start()
    try:
        assert audit(dataset).rows == 1000
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("key", [0, 1, slice(None)])
def test_warning_mode_gives_the_audits_advice_for_ints_with_nulls(key):
    need("torch")
    dataset = column([1, None], "int16").with_format("torch")
    assert audit(dataset).options == {"dtype": {"x": "float32"}}
    with mode("warn"), pytest.warns(FutureWarning, match=r"dtype=\{'x': 'float32'\}|has nulls, name 'float32'"):
        dataset[key]
