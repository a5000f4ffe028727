"""Test build/fork without this package: each commit of the pull request, and the tip."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import environments, release, the_fix, upstream_tests
from .pull_request import COMMITS, FIRST_TAG, FORK, TAG, check_out, git
from .upstream_tests import PYTEST, Outcomes


TREE = release.BUILD / "fork-tree"
OWN_TESTS = (the_fix.FIRST_TESTS, the_fix.TESTS)
WITH_BOTH = """
import numpy as np, datasets, datasets_dtypes
assert datasets_dtypes.install() and "built in" in datasets_dtypes.status().reason
assert not hasattr(datasets.Dataset._getitem, "__wrapped__"), "the change is applied twice"
assert datasets.Dataset.from_dict({"x": np.int8([1])}).with_format("numpy")[:]["x"].dtype == "int8"
"""


def run(python: Path | str, *arguments: object, **variables: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        env = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HOME": home, **variables}
        subprocess.run([str(python), *map(str, arguments)], cwd=TREE, env=env, check=True)


def at(revision: str) -> dict[str, str]:
    """Check a commit out, and return the variables under which its `datasets` runs alone."""
    print(f"\n{git(FORK, 'log', '-1', '--format=%s', revision)}", end="", flush=True)
    upstream_tests.add_standins(check_out(revision, TREE) / "tests")
    return {"PYTHONPATH": str(TREE / "src"), "DATASETS_DTYPES_DISABLE": "1"}


def run_upstream_tests(label: str, variables: dict[str, str]) -> Outcomes:
    return upstream_tests.run(label, upstream_tests.WITHOUT_SLOW, TREE, variables)


def compare_with_stock(runs: dict[str, Outcomes]) -> None:
    stock = upstream_tests.on_stock(*runs.values())
    for label, outcomes in runs.items():
        failed = [name for name, outcome in outcomes.items() if outcome == "failed" and stock[name] != "failed"]
        if failed or list(outcomes.values()).count("passed") < upstream_tests.MIN_PASSING:
            raise SystemExit(f"Fewer of upstream's tests pass at the {label} commit than on stock: {failed}")


def main() -> None:
    runs = {}
    sources = {
        "FIRST_SOURCE": str(check_out(FIRST_TAG, release.BUILD / "first-tree") / "src"),
        "TAG_SOURCE": str(check_out(TAG, TREE) / "src"),
    }
    run(sys.executable, "-m", "pytest", "-q", release.ROOT / "tests" / "pull_request", **sources)
    for label, revision in zip(["first", "second", "third", "fourth"], COMMITS):
        variables = at(revision)
        if own_tests := [name for name in OWN_TESTS if (TREE / name).exists()]:
            run(sys.executable, "-m", "pytest", "-q", *own_tests, **variables)
        runs[label] = run_upstream_tests(label, variables)
    runs["last"] = run_upstream_tests("last", at("main"))
    compare_with_stock(runs)

    shutil.rmtree(environment := release.BUILD / "fork-env", ignore_errors=True)
    python = environments.create(environment, sys.executable, borrow_libraries=True)
    environments.install(python, "--no-deps", "--ignore-installed", f"git+{FORK.as_uri()}")
    run(python, "-c", "import importlib.util as util; assert util.find_spec('datasets_dtypes') is None")
    run(python, *PYTEST, *OWN_TESTS, "tests/dtypes")
    environments.install(python, "--no-deps", "--ignore-installed", release.ROOT)
    run(python, "-c", WITH_BOTH)
    print("With this package installed too, nothing is applied twice.")


if __name__ == "__main__":
    main()
