"""Build build/fork, a git repo of the release with the pull request and its follow-ups, and build/pr/*.patch."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import datasets  # noqa: F401 - first, since its import hook loads the table of seams
from datasets_dtypes.seams.table import GROUPS

from . import edits, release, seam_calls, series, the_fix


FORK, PATCHES = release.BUILD / "fork", release.BUILD / "pr"
BASE, TAG = "release", "pull-request"
DIFF = release.ROOT / "docs" / "pull-request.diff"
MAX_LINES, MAX_SOURCE_LINES = 350, 150


def git(repo: Path, *arguments: object) -> str:
    has_identity = subprocess.run(["git", "config", "user.email"], cwd=repo, capture_output=True).returncode == 0
    identity = [] if has_identity else ["-c", "user.name=datasets-dtypes", "-c", "user.email=datasets-dtypes@invalid"]
    command = ["git", *identity, "-c", "core.autocrlf=false", *map(str, arguments)]
    return subprocess.run(command, cwd=repo, check=True, stdout=subprocess.PIPE, text=True).stdout


def start_repo(folder: Path) -> None:
    release.unpack(folder)
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all", "--force")
    git(folder, "commit", "--quiet", "--message", f"Release {release.VERSION}")
    git(folder, "tag", BASE)
    (folder / ".git" / "info").mkdir(exist_ok=True)
    (folder / ".git" / "info" / "exclude").write_text("__pycache__/\n.hypothesis/\n")


def check_out(revision: str, folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    git(FORK, "clone", "--quiet", "--no-checkout", FORK, folder)
    git(folder, "checkout", "--quiet", revision)
    return folder


def commit(message: str) -> None:
    git(FORK, "add", "--all")
    if changed := [FORK / name for name in git(FORK, "diff", "--cached", "--name-only", "*.py").split()]:
        edits.ruff("check", "--fix", "--exit-zero", *changed)
        edits.ruff("format", *changed)
        edits.ruff("check", *changed)
    git(FORK, "commit", "--quiet", "--all", "--message", message)


def add_follow_up(follow_up: series.FollowUp, tests: dict[str, set[str]]) -> None:
    source, folder = FORK / "src" / "datasets", FORK / "tests" / seam_calls.PACKAGE
    if follow_up is series.SERIES[0]:
        the_fix.remove_the_calls(FORK)
        for name in series.SUPPORT:
            edits.write(folder / f"{name}.py", edits.read(series.BEHAVIOUR / f"{name}.py"))
    seams = next(group for group in GROUPS if group.name == follow_up.group).seams()
    seam_calls.add_modules(source, seams)
    for seam in seams:
        seam_calls.write_seam(source, seam)
    if follow_up.changes_results:
        cache = source / seam_calls.PACKAGE / "mode" / "cache.py"
        edits.write(cache, re.sub(r'"declared-\w+"', f'"declared-{follow_up.group}"', edits.read(cache)))
    brought = series.tests_of(follow_up)
    for file, name in brought:
        tests.setdefault(file, set()).add(name)
    for file in {file for file, _ in brought}:
        edits.write(folder / file, edits.with_tests(edits.read(series.BEHAVIOUR / file), tests[file]))
    for test, text in follow_up.pins.items():
        module, function = test.split(".", 1)
        edits.run_under_legacy_flag(FORK / "tests" / f"{module}.py", function, text)
    commit(follow_up.message)


def build() -> None:
    start_repo(FORK)
    the_fix.add_behind_the_flag(FORK)
    commit(the_fix.FIX)
    the_fix.change_the_default(FORK)
    commit(the_fix.NEW_DEFAULT)
    git(FORK, "tag", TAG)
    tests: dict[str, set[str]] = {}
    for follow_up in series.SERIES:
        add_follow_up(follow_up, tests)


def check_size() -> str:
    def count(revision: str, path: str, column: int = 0) -> int:
        return sum(
            int(line.split()[column])
            for line in git(FORK, "diff", "--numstat", BASE, revision, "--", path).splitlines()
        )

    total, source, fix = (count(TAG, path) for path in (".", "src", "src/datasets/formatting/formatting.py"))
    size = f"The pull request adds {total} lines, {source} of them under src and {fix} in formatting.py."
    if total > MAX_LINES or source > MAX_SOURCE_LINES or 2 * fix < source or count(f"{TAG}~", ".", column=1):
        raise SystemExit(f"{size} That is too large, or its first commit changes a line.")
    return size


def readable_diff() -> str:
    show = ("show", "--unified=0", "--no-color", "--no-ext-diff", "--diff-algorithm=myers", "--format=%B")
    return the_fix.own_lines([git(FORK, *show, revision) for revision in (f"{TAG}~", TAG)])


def check_that_patches_apply() -> None:
    clean = release.BUILD / "clean"
    start_repo(clean)
    git(clean, "am", "--quiet", *sorted(PATCHES.glob("*.patch")))
    if git(clean, "rev-parse", "HEAD^{tree}") != git(FORK, "rev-parse", "HEAD^{tree}"):
        raise SystemExit("The patches give a tree that differs from build/fork.")
    shutil.rmtree(clean, ignore_errors=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help=f"fail if docs/{DIFF.name} is stale, and leave it")
    only_checks = parser.parse_args().check
    try:
        build()
    except edits.MovedSeam as moved:
        raise SystemExit(f"A seam has moved: {moved}.") from None
    shutil.rmtree(PATCHES, ignore_errors=True)
    git(FORK, "format-patch", "--quiet", "--output-directory", PATCHES, BASE)
    check_that_patches_apply()
    environment = {**os.environ, "PYTHONPATH": str(FORK / "src"), "DATASETS_DTYPES_DISABLE": "1"}
    subprocess.run([sys.executable, "-B", "-c", "import datasets.dtypes.mode.flag"], env=environment, check=True)
    print(git(FORK, "log", "--reverse", "--format=%s", "--shortstat", f"{BASE}..").replace("\n\n", "\n"))
    print(check_size())
    if not only_checks:
        edits.write(DIFF, readable_diff())
    elif edits.read(DIFF) != readable_diff():
        raise SystemExit(f"docs/{DIFF.name} is stale. Run make pr, and commit it.")


if __name__ == "__main__":
    main()
