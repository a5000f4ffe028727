"""A name that moves in `datasets` never gives a wrong result silently."""

import ast
import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest

import datasets
import datasets_dtypes
from datasets_dtypes.adapters import internals
from datasets_dtypes.seams.checking import moved, release_of
from datasets_dtypes.seams.table import GROUPS

from ..behaviour.helpers import run_script


UPSTREAM, OURS = Path(datasets.__file__).parent, Path(datasets_dtypes.__file__).parent
NEEDS = [need for needs in internals.NEEDS.values() for need in needs]
RELEASE = release_of(datasets.__version__)


def names_in(needs):
    words = {word for need in needs for word in [*need.names.split(), *need.owner.split(".")]}
    return {word for word in words if word.isidentifier() and not word.startswith("__")}


PUBLIC = {*dir(datasets), "batch", "cast", "map"}
RENAMED = sorted(names_in(need for need in NEEDS if need.since <= RELEASE < need.before) - PUBLIC)

# Each name in a process of its own, forked from one that has loaded the slow libraries.
PROBE = """
    import json, multiprocessing, pathlib, re, shutil, sys, warnings
    import numpy as np, pandas, pyarrow.dataset, pyarrow.parquet, fsspec, huggingface_hub.hf_api, multiprocess

    def results(datasets):
        ds = datasets.Dataset.from_dict({"x": np.int16([1, 2])}).with_format("numpy")
        asking = lambda dtype: ds.with_format("numpy", dtype=dtype)
        yield "reading", lambda: ds[:]["x"].dtype == "int16" and asking("float32")[0]["x"].dtype == "float32"
        yield "options", lambda: asking({"x": "int8"}).rename_column("x", "y")[0]["y"].dtype == "int8"
        yield "gather", lambda: ds["x"].__array__().dtype == "int16" and ds[[1, 0]]["x"].tolist() == [2, 1]
        yield "writing", lambda: ds.map(lambda row: {"x": row["x"] / 2}).features["x"].dtype == "float64"
        stream = ds.to_iterable_dataset().map(lambda row: row).rename_column("x", "y").batch(2)
        yield "writing", lambda: next(iter(stream))["y"].dtype == "int16"
        gaps = datasets.Dataset.from_dict({"x": [2**53 + 1, None]})
        yield "io", lambda: gaps.to_pandas()["x"].tolist()[0] == 2**53 + 1

    def probe(name):
        copy = pathlib.Path(shutil.copytree(sys.argv[1], f"{name}/datasets"))
        for file in copy.rglob("*.py"):
            if name in (text := file.read_text(encoding="utf-8")):
                pattern = rf"from \\S+ import|string\\.Formatter|\\b({name})\\b"
                renamed = re.sub(pattern, lambda m: f"{m[1]}_moved" if m[1] else m[0], text)
                file.write_text(renamed, encoding="utf-8")
        sys.path.insert(0, name)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            import datasets, datasets_dtypes
        off = datasets_dtypes.status().off
        said = [str(each.message) for each in caught if str(each.message).startswith("datasets-dtypes")]
        wrong = [group for group, works in results(datasets) if group not in off and not works()]
        assert {group for group, _ in results(datasets)} == {"reading", "options", "gather", "writing", "io"}
        shutil.rmtree(name)
        return {"name": name, "off": list(off), "said": said, "wrong": wrong}

    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        print(json.dumps(pool.map(probe, sys.argv[2:], chunksize=1)))
"""


@pytest.mark.one_environment
@pytest.mark.skipif(not hasattr(os, "fork"), reason="too slow without fork")
@pytest.mark.parametrize("share", range(4))
def test_each_declared_name_can_move(tmp_path, share):
    outcomes = json.loads(run_script(tmp_path, PROBE, UPSTREAM, *RENAMED[share::4]))
    assert len(outcomes) > 10
    for outcome in outcomes:
        (warning,) = outcome["said"]
        assert all(group in warning for group in outcome["off"]) and outcome["off"] and not outcome["wrong"], outcome
        if outcome["name"] not in names_in(internals.NEEDS["reading"]):
            assert "reading" not in outcome["off"], outcome
    for group in GROUPS:
        assert any(group.name in outcome["off"] for outcome in outcomes), group.name


def test_there_are_five_groups_and_no_target_is_patched_twice():
    assert [group.name for group in GROUPS] == list(internals.NEEDS) == "reading options gather writing io".split()
    targets = Counter((seam.module, seam.names) for group in GROUPS for seam in group.seams())
    assert [target for target, count in targets.items() if count > 1] == []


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


def test_this_release_has_every_name():
    assert moved(NEEDS, RELEASE) == [] and datasets_dtypes.status().off == {}


def test_every_private_name_that_we_use_is_declared():
    used, own = {name for group in GROUPS for seam in group.seams() for name in re.split(r"[.|]", seam.names)}, set()
    for file in OURS.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute):
                used.add(node.attr)
            elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("datasets"):
                used.update(alias.name for alias in node.names)
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and "adapters" not in file.parts:
                own.add(node.attr)
            elif isinstance(node, ast.FunctionDef) and file.name != "internals.py":
                own.add(node.name)
    own.add("_config")  # of multiprocessing
    source = "".join(file.read_text(encoding="utf-8") for file in UPSTREAM.rglob("*.py"))
    private = set(re.findall(r"\b_[A-Za-z]\w*", source))
    assert (used & private) - own - names_in(NEEDS) == set()
