"""Run the tests of the behaviour in NumPy, torch and pandas, without workers, and with a tenth of each search."""

import os
import subprocess
import sys


_SLOW = "jax or tensorflow or _tf or processes or workers or ranks or the_variable or dtype_hint"
SELECTION = ("tests/behaviour", "-m", "not one_environment", "-k", f"not ({_SLOW})")
VARIABLES = {"EXAMPLES_FACTOR": "0.1"}


def main() -> int:
    command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "--dist", "worksteal", *SELECTION, *sys.argv[1:]]
    return subprocess.run(command, env={**os.environ, **VARIABLES}).returncode


if __name__ == "__main__":
    sys.exit(main())
