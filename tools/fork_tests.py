"""Test build/fork in an environment without this package: each patch with its own tests, then the whole."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import differences, environments, release, upstream_tests
from .pull_request import BASE, FORK, git
from .series import SERIES


WITH_BOTH = """
import numpy as np, datasets, datasets_dtypes
assert datasets_dtypes.install() and "built in" in datasets_dtypes.status().reason
assert not hasattr(datasets.Dataset._getitem, "__wrapped__"), "the change is applied twice"
assert datasets.Dataset.from_dict({"x": np.int8([1])}).with_format("numpy")[:]["x"].dtype == "int8"
"""


def main() -> None:
    environment, tree = release.BUILD / "fork-env", release.BUILD / "fork-tree"
    for folder in (environment, tree):
        shutil.rmtree(folder, ignore_errors=True)
    python = environments.create(environment, sys.executable, borrow_libraries=True)
    environments.install(python, "--no-deps", "--ignore-installed", f"git+{FORK.as_uri()}")
    git(release.BUILD, "clone", "--quiet", FORK, tree)

    with tempfile.TemporaryDirectory() as home:

        def run(*arguments: object, source: Path | None = None) -> None:
            env = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HOME": home}
            env.update({"PYTHONPATH": str(source)} if source else {})
            subprocess.run([str(python), *map(str, arguments)], cwd=tree, env=env, check=True)

        pytest = ("-m", "pytest", "-q", "-n", "auto", "--dist", "worksteal", "--tb=short")
        run("-c", "import importlib.util as util; assert util.find_spec('datasets_dtypes') is None")
        for patch, commit in zip(SERIES, git(FORK, "rev-list", "--reverse", f"{BASE}..").split()):
            if tests := [f"tests/dtypes/{name}.py" for name in patch.tests if name.startswith("test_")]:
                print(patch.message.splitlines()[0], flush=True)
                git(tree, "checkout", "--quiet", commit)
                run(*pytest, *tests, source=tree / "src")

        print("The installed fork: all of its new tests, and upstream's that it moved under the flag", flush=True)
        git(tree, "checkout", "--quiet", "main")
        run(*pytest, "tests/dtypes")
        upstream_tests.add_standins(tree / "tests")
        run(*pytest, *map(upstream_tests.node_id, differences.read()))
        environments.install(python, "--no-deps", "--ignore-installed", release.ROOT)
        run("-c", WITH_BOTH)
    print("With this package installed too, nothing is applied twice.")


if __name__ == "__main__":
    main()
