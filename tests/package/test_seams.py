"""On a release of `datasets` that was not tested, scripts run as on stock, and reads keep their declared dtypes."""

import ast
import json
import shutil
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest

import datasets
import datasets_dtypes
from datasets.arrow_writer import ArrowWriter
from datasets_dtypes.adapters.seam_kinds import Around, Decorate, Guard, Prepare, only_if
from datasets_dtypes.adapters.writing.job import LeftAlone
from datasets_dtypes.mode import flag
from datasets_dtypes.seams import binding, digests, originals
from datasets_dtypes.seams.table import GROUPS, without_writing
from fork.builder import edits
from tools.compatibility import releases

from ..behaviour.helpers import mode, run_script


UPSTREAM = Path(datasets.__file__).parent
OURS = Path(datasets_dtypes.__file__).parent
NEWEST = list(digests.tested())[-1]
SHORTCUTS = ["gather", "writing", "io"]


def renamed(module, old, new):
    def edit(package):
        for file in [digests.file_of(package, module)] if module else package.rglob("*.py"):
            edits.write(file, edits.read(file).replace(old, new))

    return edit


def with_keyword(module, function):
    def edit(package):
        edits.substitute(digests.file_of(package, module), function, r"(?s)^(.*?),?\s*\)( ->|:)", r"\1, novel=None)\2")
        caller = digests.file_of(package, module)
        name = function.rpartition(".")[2]
        edits.write(caller, edits.read(caller).replace(f".{name}()", f".{name}(novel=1)"))

    return edit


def starting_with(module, function, code):
    return lambda package: edits.start_with(digests.file_of(package, module), function, code)


MASKS = "if isinstance(key, list) and key and type(key[0]) is bool:\n    key = np.flatnonzero(key).tolist()"
# Each edit, with the groups that it turns off.
EDITS = {
    "another method of the writer": (
        renamed("arrow_dataset", "writer.write_batch(", "writer._write_batch("),
        SHORTCUTS,
    ),
    "boolean masks": (starting_with("arrow_dataset", "Dataset._getitem", MASKS), SHORTCUTS),
    "a keyword of concatenation": (with_keyword("arrow_dataset", "_concatenate_map_style_datasets"), SHORTCUTS),
    "a keyword of iteration": (
        with_keyword("iterable_dataset", "IterableDataset._prepare_ex_iterable_for_iteration"),
        ["writing", "io"],
    ),
    "a keyword of with_format": (with_keyword("iterable_dataset", "IterableDataset.with_format"), ["writing", "io"]),
    "a key of the state": (
        renamed("iterable_dataset", "num_chunks_since_previous_state", "chunks"),
        ["writing", "io"],
    ),
    "the CSV builder's files": (renamed("packaged_modules.csv.csv", "files_iterables", "sources"), ["io"]),
    "the JSON writer's data": (renamed("io.json", "self.dataset", "self.rows"), ["io"]),
    "a formatter's insides": (renamed("formatting.np_formatter", "np_array_kwargs", "keywords"), SHORTCUTS),
    "a formatter's steps": (renamed(None, "_consolidate", "_stack_up"), SHORTCUTS),
    "a dataset's format": (renamed(None, "_format_kwargs", "_format_keywords"), ["options", *SHORTCUTS]),
    "a stream's format": (renamed(None, "._formatting", "._format"), ["reading", "options", *SHORTCUTS]),
}
JOBS = """
    import io, json, pathlib, sys, warnings
    import numpy as np

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        import datasets, datasets_dtypes

    def plain(value):
        return json.loads(json.dumps(value, default=lambda each: each.tolist()))

    def resumed(stream):
        next(iter(stream))
        stream.load_state_dict(stream.state_dict())
        return list(stream)

    def exported(ds):
        ds.to_json(file := io.BytesIO())
        return file.getvalue().decode()

    def with_halves(row):
        return {"y": [max(0, each) for each in row["h"]], "x": row["x"]}

    def results():
        halves = np.float16([[-1, 0.5]] * 3)
        ds = datasets.Dataset.from_dict({"x": np.uint8([[1, 2], [3, 4], [5, 6]]), "h": halves, "n": [1, 2, 3]})
        formatted = ds.with_format("numpy")
        stream = ds.to_iterable_dataset().with_format("numpy")
        pathlib.Path("a.csv").write_text("x\\n1\\n2\\n")
        files = {"data_files": "a.csv", "split": "train", "cache_dir": "cache"}
        return plain([
            formatted.map(lambda batch: batch, batched=True).to_dict(),
            formatted.map(with_halves).to_dict(),
            formatted.filter(lambda row: row["x"][0] * 2 > 4).to_dict(),
            formatted[[True, False, True]] if "mask" in sys.argv[1] else formatted[[2, 0]],
            datasets.concatenate_datasets([ds, ds.shuffle(seed=0)]).to_dict(),
            list(stream.map(with_halves).filter(lambda row: row["n"] > 1).iter(2)),
            resumed(stream),
            datasets.load_dataset("csv", **files).to_dict(),
            list(datasets.load_dataset("csv", **files, streaming=True)),
            exported(ds),
        ])

    def wrapped(source):
        return plain(list(source.with_format("numpy").map(lambda row: {"x": row["x"] * 2}).with_format(None)))

    def times():
        ds = datasets.Dataset.from_dict({"t": [[1700000000.123]]}).with_format("numpy")
        stream = ds.with_format(None).to_iterable_dataset()
        sources = [
            ds.map(lambda row: {"t": ds[0]["t"]}),
            ds.map(lambda row: {"t": row["t"] + 0}, num_proc=1),
            ds.filter(lambda row: row["t"].item() == 1700000000.123),
            stream.with_format("numpy").filter(lambda row: True),
            stream.with_format("numpy").map(lambda batch: batch, batched=True),
            stream.map(lambda row: row).with_format("numpy"),
        ]
        assert {type(each.format["type"]) for each in sources[:3]} == {str}
        return [[next(iter(each))["t"].item(), next(each.iter(1))["t"].item()] for each in sources]

    status = datasets_dtypes.status()
    report = {"results": results(), "off": list(status.off), "reason": status.reason}
    report["said"] = [str(each.message) for each in caught if "datasets-dtypes" in str(each.message)]
    narrow = datasets.Dataset.from_dict({"x": np.uint8([[200]])})
    sources = [narrow, narrow.to_iterable_dataset()]
    report["wrapped"] = list(map(wrapped, sources))
    report["dtypes"] = [next(iter(each.with_format("numpy")))["x"].dtype.name for each in sources]
    if status.active:
        sources = sources[: 1 if "options" in status.off else 2]
        asked = [each.with_format("numpy", int_dtype="int16") for each in sources]
        report["asked"] = {next(iter(each))["x"].dtype.name for each in asked} == {"int16"}
        report["times"] = times()
        datasets.config.LEGACY_DTYPES = True
        report["legacy"] = results()
    print(json.dumps(report))
"""


def copy_of_upstream(folder):
    return Path(shutil.copytree(UPSTREAM, folder / "edited" / "datasets"))


def run_jobs(folder, label="", **variables):
    return json.loads(run_script(folder, JOBS, label, PYTHONPATH=str(folder / "edited"), **variables))


@pytest.mark.one_environment
@pytest.mark.parametrize("label", EDITS)
def test_an_edit_upstream_breaks_no_job(tmp_path, label):
    edit, off = EDITS[label]
    edit(copy_of_upstream(tmp_path))
    stock = run_jobs(tmp_path, label, DATASETS_DTYPES_DISABLE="1")
    ours = run_jobs(tmp_path, label)
    assert ours["off"] == off and ours["results"] == stock["results"]
    assert ours["wrapped"] == stock["wrapped"] == [[{"x": [400]}]] * 2
    (warning,) = ours["said"]
    assert all(text in warning and text in ours["reason"] for text in ["not tested", NEWEST, *off])
    if "reading" in off:
        assert ours["dtypes"] == stock["dtypes"] == ["int64"] * 2
    else:
        assert ours["dtypes"] == ["uint8"] * 2 and ours["asked"] and ours["legacy"] == stock["results"]
        assert ours["times"] == [[1700000000.123] * 2] * 6


@pytest.mark.one_environment
def test_an_unknown_version_with_tested_code_is_bound_and_says_so(tmp_path):
    edits.append(copy_of_upstream(tmp_path) / "__init__.py", '\n__version__ = "6.1.0"\n')
    report = run_jobs(tmp_path)
    assert (report["off"], report["said"]) == ([], []) and "datasets 6.1.0 is not tested" in report["reason"]


@pytest.mark.one_environment
def test_the_variable_binds_untested_code(tmp_path):
    edits.append(copy_of_upstream(tmp_path) / "arrow_dataset.py", "\n# new\n")
    report = run_jobs(tmp_path, DATASETS_DTYPES_BIND_UNTESTED="1")
    assert report["off"] == [] and "not tested" in report["reason"]


@pytest.mark.one_environment
def test_the_warning_does_not_stop_a_script_and_the_core_loads_batches(tmp_path):
    package = copy_of_upstream(tmp_path)
    for name in ("RebatchedArrowExamplesIterable", "PythonArrowExtractor", "fast_gather"):
        renamed(None, name, f"{name}2")(package)
    script = """
        import sys, warnings
        warnings.simplefilter("error", RuntimeWarning)
        import numpy as np, datasets, datasets_dtypes
        print("torch" in sys.modules)
        ds = datasets.Dataset.from_dict({"x": [np.int8([1]), np.int8([2, 3])]})
        for source in (ds, ds.to_iterable_dataset()):
            (batch,) = datasets_dtypes.dataloader(source, 2, pad={"x": 0})
            print(batch["x"].dtype, batch["x"].sum().item())
    """
    printed = run_script(tmp_path, script, PYTHONPATH=str(tmp_path / "edited"))
    assert printed.split() == ["False", *["torch.int8", "6"] * 2]


def test_line_ends_do_not_change_a_digest(tmp_path):
    (tmp_path / "table.py").write_bytes((UPSTREAM / "table.py").read_bytes().replace(b"\n", b"\r\n"))
    assert digests.digest(tmp_path, "table") == digests.digest(UPSTREAM, "table") != digests.digest(tmp_path, "info")


def test_this_release_is_tested_and_each_has_all_digests():
    status = datasets_dtypes.status()
    assert status.off == {} and "not tested" not in status.reason
    assert len(digests.tested()) >= 22 and all(list(each) == releases.MODULES for each in digests.tested().values())


def test_each_module_that_we_patch_or_import_has_a_digest():
    seams = [*(seam for group in GROUPS for seam in group.seams()), *without_writing()]
    used = {module for seam in seams for module in seam.module.split("|")}
    used.remove("config")  # to which a name is only added
    for file in OURS.rglob("*.py"):
        for node in ast.walk(ast.parse(edits.read(file))) if "auditing" not in file.parts else ():
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("datasets."):
                used.add(node.module.removeprefix("datasets."))
    assert used - {"features"} <= set(releases.MODULES)


def test_no_target_is_patched_twice():
    for seams in ([group.seams for group in GROUPS], [*(group.seams for group in GROUPS[:3]), without_writing]):
        targets = Counter((seam.module, seam.names) for make in seams for seam in make())
        assert [target for target, count in targets.items() if count > 1] == []


def fails(*args, **kwargs):
    raise AssertionError("our code ran")


@pytest.mark.parametrize(
    "seam",
    [
        Guard("naming", "camelcase_to_snakecase", lambda name: fails(), lambda name: fails()),
        Prepare("naming", "camelcase_to_snakecase", ("name",), lambda name: fails()),
        Decorate("naming", "camelcase_to_snakecase", lambda original: fails),
        Around("naming", "camelcase_to_snakecase", fails),
    ],
)
def test_legacy_mode_calls_the_original_and_nothing_else(seam):
    bindings = binding.bind([seam])
    try:
        with mode(True):
            assert datasets.naming.camelcase_to_snakecase(name="AbCd") == "ab_cd"
        with pytest.raises(AssertionError, match="our code ran"):
            datasets.naming.camelcase_to_snakecase(name="AbCd")
    finally:
        originals.revert(bindings)


@pytest.mark.parametrize(
    "acts, modes",
    [
        (None, [False, "writing", "warn", True]),
        (flag.is_declared, [False, "writing"]),
        (flag.checks_writes, [False, "warn"]),
        (flag.writes_exactly, [False]),
    ],
)
def test_a_seam_acts_only_in_its_modes(acts, modes):
    bindings = binding.bind(only_if(acts, Around("naming", "camelcase_to_snakecase", lambda call: "ours")))
    try:
        for value in (False, "writing", "warn", True):
            with mode(value):
                assert datasets.naming.camelcase_to_snakecase("AbCd") == ("ours" if value in modes else "ab_cd")
    finally:
        originals.revert(bindings)


def test_a_method_that_moved_to_a_base_class_is_bound_for_the_subclass_only():
    subclass = datasets.table.InMemoryTable
    table = subclass(pa.table({"x": [1]}))
    bindings = binding.bind([Decorate("table", "InMemoryTable.to_pylist", lambda original: fails)])
    try:
        assert datasets.table.Table.to_pylist(table) == [{"x": 1}]
        with pytest.raises(AssertionError, match="our code ran"):
            table.to_pylist()
    finally:
        originals.revert(bindings)
    assert "to_pylist" not in vars(subclass) and table.to_pylist() == [{"x": 1}]


@pytest.mark.parametrize("column", [lambda marker: marker, lambda marker: [marker], lambda marker: [{"a": marker}, 1]])
def test_a_marker_that_reaches_stocks_writer_is_an_error(column):
    writer = ArrowWriter(stream=pa.BufferOutputStream())
    with pytest.raises((TypeError, ValueError, OverflowError)):
        writer.write_batch({"x": column(LeftAlone(pa.chunked_array([[1]]), [1]))})


@pytest.mark.parametrize("format", [None, "numpy", "pandas", "arrow"])
@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("is_stream", [False, True])
def test_a_traceback_has_at_most_three_frames_of_ours(format, batched, is_stream):
    dataset = datasets.Dataset.from_dict({"x": [1]})
    source = dataset.to_iterable_dataset() if is_stream else dataset
    with pytest.raises(ZeroDivisionError) as caught:
        list(source.with_format(format).map(lambda _: 1 / 0, batched=batched))
    ours = [entry.name for entry in caught.traceback if OURS in Path(entry.path).parents]
    assert len(ours) <= 3, ours


def test_the_release_tool_prints_what_changed_in_patched_code(tmp_path):
    edited = copy_of_upstream(tmp_path)
    EDITS["boolean masks"][0](edited)
    printed = releases.changes(UPSTREAM, edited)
    assert "Changed modules: arrow_dataset\n" in printed and "Dataset._getitem" in printed and "flatnonzero" in printed
