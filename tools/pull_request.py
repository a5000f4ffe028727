"""Build build/fork, a git repo of the release with the pull request's commits and one more, and build/pr/*.patch."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from . import edits, release, the_fix, the_rest


FORK, PATCHES = release.BUILD / "fork", release.BUILD / "pr"
BASE = "release"
FIRST_TAG = "pull-request-1"
TAG = "pull-request"
DIFF = release.ROOT / "docs" / "pull-request.diff"
MAX_FIRST_LINES = 65
MAX_SOURCE_LINES = 150
COMMITS = (f"{FIRST_TAG}~", FIRST_TAG, f"{TAG}~", TAG)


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


def check_out(revision: str, folder: Path, repo: Path = FORK) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    git(repo, "clone", "--quiet", "--no-checkout", repo, folder)
    git(folder, "checkout", "--quiet", revision)
    return folder


def commit(message: str) -> None:
    git(FORK, "add", "--all")
    if changed := [FORK / name for name in git(FORK, "diff", "--cached", "--name-only", "*.py").split()]:
        edits.ruff("check", "--fix", "--exit-zero", *changed)
        edits.ruff("format", *changed)
        edits.ruff("check", *changed)
    git(FORK, "commit", "--quiet", "--all", "--message", message)


def build() -> None:
    start_repo(FORK)
    the_fix.cut_the_fixed_costs(FORK)
    commit(the_fix.FIXED_COSTS)
    the_fix.add_the_fast_path(FORK)
    commit(the_fix.FAST_PATH)
    git(FORK, "tag", FIRST_TAG)
    the_fix.add_behind_the_flag(FORK)
    commit(the_fix.BEHIND_A_FLAG)
    the_fix.change_the_default(FORK)
    commit(the_fix.NEW_DEFAULT)
    git(FORK, "tag", TAG)
    git(FORK, "checkout", BASE, "--", "src")
    the_rest.add(FORK)
    commit(the_rest.MESSAGE)


def source_lines(revision: str) -> int:
    """The lines that one commit adds under src."""
    changes = git(FORK, "diff", "--numstat", f"{revision}~", revision, "--", "src").splitlines()
    return sum(int(line.split()[0]) for line in changes)


def check_size() -> str:
    counts = list(map(source_lines, COMMITS))
    size = f"The commits add {' + '.join(map(str, counts))} = {sum(counts)} source lines."
    if sum(counts[:2]) > MAX_FIRST_LINES or sum(counts) > MAX_SOURCE_LINES:
        raise SystemExit(f"{size} The limits are {MAX_FIRST_LINES} up to {FIRST_TAG}, and {MAX_SOURCE_LINES} for all.")
    edited = git(FORK, "diff", "--name-only", "--diff-filter=a", BASE, FIRST_TAG).split()
    if not all(name.startswith(("src/datasets/formatting/", "src/datasets/table.py")) for name in edited):
        raise SystemExit(f"Up to {FIRST_TAG}, only the formatters and table.py may change, and not all of {edited}.")
    return size


def own_lines(patches: list[str]) -> str:
    """Patches with no context, in which a count stands for each run of upstream's lines that is removed."""
    kept: list[str] = []
    ours: set[str] = set()

    def unquoted(removed: re.Match[str]) -> str:
        lines = [line[1:] for line in removed[0].splitlines()]
        return removed[0] if ours.issuperset(lines) else f"# {len(lines)} of upstream's lines give way to:\n"

    for patch in patches:
        message, *files = re.split(r"^diff --git .*\n", patch, flags=re.MULTILINE)
        kept.append(textwrap.indent(message.strip(), "# ", lambda _: True).replace(" \n", "\n") + "\n\n")
        for header, *hunks in (re.split(r"^(?=@@ )", file, flags=re.MULTILINE) for file in files):
            changes = re.sub(r"(?m)^(@@ .*? @@).*", r"\1", "".join(hunks))
            changes = re.sub(r"(?m)(^-.*\n)+", unquoted, changes)
            if "--- a/tests/" in header:  # these are upstream's own assertions, with another dtype
                changes = f"# Left out: {len(hunks)} hunks that update what a test expects.\n"
            ours.update(re.findall(r"(?m)^\+(.*)", changes))
            kept += [header[header.index("--- ") :], changes]
        kept.append("\n")
    return "".join(kept).rstrip() + "\n"


def readable_diff() -> str:
    show = ("show", "--unified=0", "--no-color", "--no-ext-diff", "--diff-algorithm=myers", "--format=%B")
    return own_lines([git(FORK, *show, revision) for revision in COMMITS])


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
