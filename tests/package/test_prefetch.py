"""Which pages are asked for where files outgrow memory. The benchmark measures what the disk then reads."""

import ctypes
import mmap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datasets
from datasets_dtypes.arrays.gather import prefetch

from ..behaviour import oracle, strategies
from ..behaviour.helpers import column, seeded


has_hints = pytest.mark.skipif(not hasattr(mmap, "MADV_WILLNEED"), reason="this system has no such hint")


@pytest.fixture
def hints(monkeypatch):
    calls = []
    madvise = prefetch._madvise()
    monkeypatch.setattr(prefetch, "_madvise", lambda: lambda *call: calls.append((*call, madvise(*call))))
    return calls


def saved(dataset, folder):
    dataset.save_to_disk(folder, num_shards=min(2, len(dataset)))
    return datasets.load_from_disk(folder)


@seeded(40)
@given(strategies.tables(min_rows=1), st.sampled_from(["numpy", "arrow"]))
def test_results_do_not_depend_on_it(tmp_path_factory, dataset, format):
    folder = tmp_path_factory.mktemp("saved")
    saved(datasets.concatenate_datasets([dataset] * 9), folder)
    results = []
    for setting in "01":
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(prefetch.VARIABLE, setting)
            opened = datasets.load_from_disk(folder).with_format(format)
            values = opened[np.random.default_rng(0).integers(0, len(opened), 70)]["x"]
        results.append(oracle.exactly(values) if format == "numpy" else repr(oracle.python_values(values)))
    assert results[0] == results[1]


@has_hints
@pytest.mark.parametrize("format", [None, "numpy", "pandas"])
@pytest.mark.parametrize("nest", [lambda row: row, lambda row: {"a": [row]}, lambda row: row.tobytes()])
def test_the_pages_of_the_rows_are_asked_for_and_few_others(tmp_path, monkeypatch, hints, nest, format):
    monkeypatch.setenv(prefetch.VARIABLE, "1")
    rows = [np.full(4000 + number, 7000 + number, "int32") for number in range(200)]
    dataset = saved(column(list(map(nest, rows))).add_column("unread", [b"x" * 9000] * 200), tmp_path)
    chosen = [150, 3, 77]
    dataset.with_format(format, columns=["x"])[chosen]
    assert {result for *_, result in hints} == {0}
    advice = [call[2] for call in hints]
    assert (advice[0], advice[-1]) == (mmap.MADV_RANDOM, mmap.MADV_NORMAL)
    asked = [ctypes.string_at(address, size) for address, size, kind, _ in hints if kind == mmap.MADV_WILLNEED]
    assert all(any(rows[number].tobytes() in pages for pages in asked) for number in chosen)
    assert sum(map(len, asked)) < 3 * (rows[-1].nbytes + 4 * mmap.PAGESIZE)


@has_hints
@pytest.mark.parametrize("limit, setting, is_hinted", [(10**9, "", False), (100, "", True), (100, "0", False)])
def test_the_size_of_the_files_decides(tmp_path, monkeypatch, hints, limit, setting, is_hinted):
    monkeypatch.setenv(prefetch.VARIABLE, setting)
    monkeypatch.setattr(prefetch, "memory_limit", lambda: limit)
    assert column(range(99))[[5, 1]] == {"x": [5, 1]} and not hints
    assert saved(column(range(99)), tmp_path)[[5, 1]] == {"x": [5, 1]} and bool(hints) == is_hinted


@has_hints
@pytest.mark.parametrize(
    "line, files",
    [
        ("0::/pod/job", {"pod/memory.max": "5000", "pod/job/memory.max": "max"}),
        ("0::/job", {"job/memory.max": "9000", "job/memory.high": "5000"}),
        ("4:cpu,memory:/job", {"cpu,memory/job/memory.limit_in_bytes": "5000"}),
        ("4:cpu,memory:/job", {"memory/job/memory.limit_in_bytes": "5000"}),
        ("0::/elsewhere", {"memory.max": "5000"}),
        ("4:memory:/job\n3:cpu:/", {"memory/job/memory.limit_in_bytes": "5000"}),
    ],
)
def test_a_containers_limit_counts(tmp_path, line, files):
    assert prefetch.memory_limit(tmp_path / "none") > 10**8
    for name, text in {
        "proc/self/cgroup": line,
        **{f"sys/fs/cgroup/{name}": text for name, text in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert prefetch.memory_limit(tmp_path) == 5000


def test_a_bad_setting_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv(prefetch.VARIABLE, "maybe")
    with pytest.raises(ValueError, match="DATASETS_DTYPES_PREFETCH is 'maybe'"):
        saved(column(range(9)), tmp_path)[[5, 1]]
