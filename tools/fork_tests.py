"""Test build/fork without this package: each commit of each pull request, and the fork itself."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import environments, release, series, standalone, upstream_tests
from .pull_request import BASE, FORK, TIP, check_out, git
from .upstream_tests import PYTEST, Outcomes


TREE = release.BUILD / "fork-tree"
COMPARISON = "comparison"
WHOLE_SUITE_AT = (series.LAST_TAG, TIP)
# Some 70 tests that start many processes, save files or measure memory take half of the suite's time.
_COSTLY = (
    "multiple_workers or across_iterations or serializ or save_to_disk or move_script or new_process"
    " or keep_in_memory or memory_mapped_table or increase_memory"
)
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


def all_revisions() -> list[str]:
    alone = [commit.tag for commit in standalone.COMMITS if commit.tag]
    earlier = [f"{series.LAST_TAG}~{steps}" for steps in reversed(range(1, len(series.COMMITS)))]
    return [*alone, *earlier, series.LAST_TAG, TIP]


def compare_with_release() -> None:
    sources = {
        "FIRST_SOURCE": str(check_out(series.FIRST_TAG, release.BUILD / "first-tree") / "src"),
        "TAG_SOURCE": str(check_out(series.LAST_TAG, TREE) / "src"),
    }
    run(sys.executable, "-m", "pytest", "-q", release.ROOT / "tests" / "pull_request", **sources)


def run_tests_at(revision: str, is_whole: bool) -> Outcomes:
    """Run upstream's tests, and the files of tests that the pull requests have added up to this commit."""
    print(f"\n{revision}: {git(FORK, 'log', '-1', '--format=%s', revision)}", end="", flush=True)
    upstream_tests.add_standins(check_out(revision, TREE) / "tests")
    added = git(FORK, "diff", "--name-only", "--diff-filter=A", BASE, revision, "--", ":(glob)tests/*.py").split()
    variables = {"PYTHONPATH": str(TREE / "src"), "DATASETS_DTYPES_DISABLE": "1"}
    left_out = upstream_tests.SLOW if is_whole or revision in WHOLE_SUITE_AT else f"{upstream_tests.SLOW} or {_COSTLY}"
    return upstream_tests.run(revision, ["-k", f"not ({left_out})", *added], TREE, variables)


def compare_with_stock(runs: dict[str, Outcomes]) -> None:
    stock = upstream_tests.on_stock(*runs.values())
    problems = []
    for revision, outcomes in runs.items():
        failed = [name for name, outcome in outcomes.items() if outcome == "failed" and stock[name] != "failed"]
        problems += [f"At {revision}, {name} fails, and on stock it does not." for name in failed]
        if list(outcomes.values()).count("passed") < upstream_tests.MIN_PASSING:
            problems.append(f"At {revision}, fewer than {upstream_tests.MIN_PASSING} tests pass.")
    if problems:
        raise SystemExit("\n".join(problems))
    print("No test fails that passes on stock.")


def check_the_installed_fork() -> None:
    """Run the package's tests on it. `make test` has run the same code with whole searches, JAX and TensorFlow."""
    check_out(TIP, TREE)
    upstream_tests.add_standins(TREE / "tests")
    shutil.rmtree(environment := release.BUILD / "fork-env", ignore_errors=True)
    python = environments.create(environment, sys.executable, borrow_libraries=True)
    environments.install(python, "--no-deps", "--ignore-installed", f"git+{FORK.as_uri()}")
    run(python, "-c", "import importlib.util as util; assert util.find_spec('datasets_dtypes') is None")
    run(python, *PYTEST, "tests/dtypes", "-k", "not (jax or tensorflow or _tf)", EXAMPLES_FACTOR="0.1")
    environments.install(python, "--no-deps", "--ignore-installed", release.ROOT)
    run(python, "-c", WITH_BOTH)
    print("With this package installed too, nothing is applied twice.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"tags or commits of build/fork, or {COMPARISON} (default: all)")
    parser.add_argument("--whole", action="store_true", help="run upstream's costliest tests at each commit too")
    arguments = parser.parse_args()
    names = arguments.names or [COMPARISON, *all_revisions()]
    if COMPARISON in names:
        compare_with_release()
    if runs := {name: run_tests_at(name, arguments.whole) for name in names if name != COMPARISON}:
        compare_with_stock(runs)
    if TIP in names:
        check_the_installed_fork()


if __name__ == "__main__":
    main()
