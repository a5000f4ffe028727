"""Run our tests on each supported release of `datasets`."""

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass

from . import environments, release


@dataclass(frozen=True)
class Row:
    pins: tuple[str, ...]
    python: str | None = None  # None for this one, whose frameworks it then borrows


_OLDEST = ("datasets==4.0.0", "numpy==1.26.*", "pandas==2.2.0", "pyarrow==16.0.0")
# Later TensorFlow releases install beside NumPy 1.26, and then crash.
_OLD_TENSORFLOW = "tensorflow-cpu<2.20; sys_platform == 'linux'"
MATRIX = {
    "oldest": Row((*_OLDEST, _OLD_TENSORFLOW), "3.10"),
    "4.8.5": Row(("datasets==4.8.5",)),
    "5.0.1": Row(("datasets==5.0.1",)),
    "5.2.0": Row(("datasets==5.2.0",)),
    "newest": Row(("datasets==5.2.0",), "3.13"),
}


# Other processes, JAX and TensorFlow take most of the time, and depend least on the releases that a row pins.
_IN_PROCESSES = "processes or workers or ranks or test_activation or shards_decide"
SUBSET = ("-k", f"not ({_IN_PROCESSES} or jax or tensorflow or _tf)")


def passes(name: str, row: Row, install_only: bool, is_subset: bool) -> bool:
    base = environments.find_python(row.python) if row.python else sys.executable
    python = environments.create(release.BUILD / f"env-{name}", base, borrow_libraries=row.python is None)
    environments.install(python, *row.pins, "--editable", f"{release.ROOT}[test,frameworks]")
    if install_only:
        return True
    subprocess.run([str(python), "-m", "datasets_dtypes", "status"], check=True)
    command = [str(python), "-m", "pytest", "-q", "-p", "xdist.plugin", "-n", "auto", "--dist", "worksteal"]
    command += ["-m", "not one_environment", *(SUBSET if is_subset else ())]
    # A borrowed library can name a pytest plugin that the row's own version of it lacks.
    env = {**os.environ, "REQUIRE_FRAMEWORKS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=release.ROOT, env=env).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(MATRIX)} (default: all)")
    parser.add_argument("--install-only", action="store_true")
    parser.add_argument("--subset", action="store_true", help="leave out other processes, JAX and TensorFlow")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - MATRIX.keys():
        parser.error(f"no such rows: {sorted(unknown)}")
    names = arguments.rows or MATRIX
    failed = [name for name in names if not passes(name, MATRIX[name], arguments.install_only, arguments.subset)]
    if failed:
        print("Failed on:", *failed)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
