"""Build build/fork, a git repo of the release with a tag for each pull request, and their patches in build/pr."""

import argparse
import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

from . import edits, release, series, standalone, the_rest
from .patch import Commit, Patch


FORK, PATCHES = release.BUILD / "fork", release.BUILD / "pr"
BASE = "release"
TIP = "main"
PAGE = release.ROOT / "docs" / "pull-request.md"
_INTRODUCTION = f"""# The code of the pull requests

`make pr` writes this page. It shows our lines, commit by commit, under the name of the function of `datasets`
{release.VERSION} that they go into. Imports are left out. [Upstream](upstream.md) has the descriptions.
For the real patches:

```sh
make pr
git -C build/fork log -p --reverse --tags ^{BASE}
```"""


def git(repo: Path, *arguments: object) -> str:
    has_identity = subprocess.run(["git", "config", "user.email"], cwd=repo, capture_output=True).returncode == 0
    identity = [] if has_identity else ["-c", "user.name=datasets-dtypes", "-c", "user.email=datasets-dtypes@invalid"]
    command = ["git", *identity, "-c", "core.autocrlf=false", *map(str, arguments)]
    return subprocess.run(command, cwd=repo, check=True, stdout=subprocess.PIPE, text=True).stdout


def start_repo(folder: Path) -> None:
    release.unpack(folder)
    git(folder, "init", "--quiet", f"--initial-branch={TIP}")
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


def commit_in_upstreams_style(message: str) -> None:
    git(FORK, "add", "--all")
    if changed := [FORK / name for name in git(FORK, "diff", "--cached", "--name-only", "*.py").split()]:
        edits.ruff("check", "--fix", "--exit-zero", *changed)
        edits.ruff("format", *changed)
        edits.ruff("check", *changed)
    git(FORK, "commit", "--quiet", "--all", "--message", message)


def add_commit(commit: Commit, label: str) -> str:
    """Make the commit on the fork's HEAD, and return its section of the page."""
    patch = Patch(FORK)
    commit.make(patch)
    commit_in_upstreams_style(commit.message)
    if commit.tag:
        git(FORK, "tag", commit.tag)
    subject, body = commit.message.split("\n\n", 1)
    changes = [line.split() for line in git(FORK, "diff", "--numstat", "HEAD~", "HEAD", "--", "src").splitlines()]
    added = sum(int(change[0]) for change in changes)
    removed = sum(int(change[1]) for change in changes)
    size = f"Source lines: {added} added, {removed} removed."
    tag = f" Tag: `{commit.tag}`." if commit.tag else ""
    print(f"{subject}. {size}{tag}")
    return f"## {label}: {subject}\n\n{body}\n\n{size}{tag}\n\n{patch.page()}"


def build() -> str:
    """Build the fork, and return the page."""
    start_repo(FORK)
    sections = [_INTRODUCTION]
    for commit in standalone.COMMITS:
        git(FORK, "checkout", "--quiet", "--detach", BASE)
        sections.append(add_commit(commit, "Alone"))
    git(FORK, "checkout", "--quiet", TIP)
    for number, commit in enumerate(series.COMMITS, 1):
        sections.append(add_commit(commit, f"Series, commit {number}"))
    git(FORK, "checkout", BASE, "--", "src")
    the_rest.add(FORK)
    commit_in_upstreams_style(the_rest.MESSAGE)
    return "\n\n".join(sections) + "\n"


def write_patches() -> None:
    """Write a folder of patches for each pull request, and check that `git am` makes its tag of them."""
    shutil.rmtree(PATCHES, ignore_errors=True)
    bases = {commit.tag: BASE for commit in standalone.COMMITS}
    in_series = [commit.tag for commit in series.COMMITS if commit.tag]
    clean = check_out(BASE, release.BUILD / "clean")
    for tag, base in [*bases.items(), *zip(in_series, [BASE, *in_series])]:
        patches = git(FORK, "format-patch", "--output-directory", PATCHES / str(tag), f"{base}..{tag}").splitlines()
        git(clean, "checkout", "--quiet", base)
        git(clean, "am", "--quiet", *patches)
        if git(clean, "diff", "--name-only", tag):
            raise SystemExit(f"The patches do not give the tag {tag}.")
    shutil.rmtree(clean, ignore_errors=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help=f"fail if docs/{PAGE.name} is stale, and leave it")
    only_checks = parser.parse_args().check
    gc.disable()  # it would spend half of the time on syntax trees, which hold no cycles
    try:
        page = build()
    except edits.MovedSeam as moved:
        raise SystemExit(f"A seam has moved: {moved}.") from None
    write_patches()
    environment = {**os.environ, "PYTHONPATH": str(FORK / "src"), "DATASETS_DTYPES_DISABLE": "1"}
    subprocess.run([sys.executable, "-B", "-c", "import datasets.dtypes.mode.flag"], env=environment, check=True)
    if not only_checks:
        edits.write(PAGE, page)
    elif edits.read(PAGE) != page:
        raise SystemExit(f"docs/{PAGE.name} is stale. Run make pr, and commit it.")


if __name__ == "__main__":
    main()
