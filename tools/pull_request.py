"""Build the pull request: build/fork, a git repo of the release with our commits on top, and build/pr/*.patch."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import datasets  # noqa: F401 - first, since its import hook loads the table of seams
from datasets_dtypes.seams.table import GROUPS

from . import differences, edits, release
from .series import SERIES, Patch


CORE = release.ROOT / "src" / "datasets_dtypes" / "core"
FORK, PATCHES = release.BUILD / "fork", release.BUILD / "pr"
BASE = "release"  # the tag of the first commit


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


def _add_core_module(name: str) -> list[Path]:
    """Copy a module of the core into the fork, with those that it imports, unless an earlier patch has."""
    target = FORK / "src" / "datasets" / edits.PACKAGE / f"{name}.py"
    if target.exists():
        return []
    text = (CORE / f"{name}.py").read_text(encoding="utf-8")
    tree = ast.parse(text)
    if name == "__init__":  # its one import serves only the package that ships apart
        text = f'"""{ast.get_docstring(tree)}\n"""\n'
    text = re.sub(r"^(\s*)from datasets(?:\.| )", r"\1from ..", text, flags=re.MULTILINE).replace(
        "from ..import", "from .. import"
    )
    target.parent.mkdir(exist_ok=True)
    target.write_text(re.sub(r"  # type: ignore\S*", "", text), encoding="utf-8", newline="\n")
    siblings = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.level == 1]
    imported = [name for node in siblings for name in ([node.module] if node.module else [a.name for a in node.names])]
    return [target, *(file for module in imported for file in _add_core_module(module))]


def _pinned_tests(patch: Patch) -> list[tuple[Path, str]]:
    """The functions behind the listed differences, without the suffixes of their parameters."""
    names = {re.sub(r"(\[.*|_in_memory|_on_disk)$", "", test) for test in differences.read()}
    pairs = (name.split(".", 1) for name in sorted(names))
    return [(FORK / "tests" / f"{module}.py", function) for module, function in pairs if module in patch.pins]


def _add_docs(patch: Patch) -> None:
    for name in patch.docs:
        text = (release.ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")
        text = re.sub(rf"\]\(({'|'.join(patch.docs)})\.md", r"](./dtypes_\1", text)
        target = FORK / "docs" / "source" / f"dtypes_{name}.md"
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text, encoding="utf-8", newline="\n")


def commit(patch: Patch) -> None:
    seams = [seam for group in GROUPS if group.name == patch.group for seam in group.seams()]
    modules = ["__init__", *(edits.core_module(function) for seam in seams for function in edits.functions_of(seam))]
    new = [file for module in modules for file in _add_core_module(module)]
    for name in patch.tests:
        (FORK / "tests" / edits.PACKAGE).mkdir(exist_ok=True)
        new.append(
            Path(shutil.copy(release.ROOT / "tests" / "behaviour" / f"{name}.py", FORK / "tests" / edits.PACKAGE))
        )
    edited = {edits.write_seam(FORK / "src" / "datasets", seam) for seam in seams}
    for file, function in _pinned_tests(patch):
        edits.run_under_legacy_flag(file, function)
        edited.add(file)
    _add_docs(patch)
    if new:
        edits.ruff("check", "--select=I", "--fix", *new, *edited)
        edits.ruff("format", *new)
        edits.ruff("check", *new, *edited)
        edits.ruff("format", "--check", *new, *edited)
    git(FORK, "add", "--all")
    git(FORK, "commit", "--quiet", "--message", patch.message)


def check_that_patches_apply() -> None:
    clean = release.BUILD / "clean"
    start_repo(clean)
    git(clean, "am", "--quiet", *sorted(PATCHES.glob("*.patch")))
    if git(clean, "rev-parse", "HEAD^{tree}") != git(FORK, "rev-parse", "HEAD^{tree}"):
        raise SystemExit("The patches give a tree that differs from build/fork.")
    shutil.rmtree(clean, ignore_errors=True)


def main() -> None:
    start_repo(FORK)
    try:
        for patch in SERIES:
            commit(patch)
    except edits.MovedSeam as moved:
        raise SystemExit(f"A seam has moved: {moved}.") from None
    shutil.rmtree(PATCHES, ignore_errors=True)
    git(FORK, "format-patch", "--quiet", "--output-directory", PATCHES, BASE)
    check_that_patches_apply()
    environment = {**os.environ, "PYTHONPATH": str(FORK / "src"), "DATASETS_DTYPES_DISABLE": "1"}
    subprocess.run([sys.executable, "-B", "-c", "import datasets.dtypes.flag"], env=environment, check=True)
    print(git(FORK, "log", "--reverse", "--format=%n%s", "--shortstat", f"{BASE}.."))
    print(git(FORK, "diff", "--stat=110", BASE))


if __name__ == "__main__":
    main()
