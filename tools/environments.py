"""Virtual environments under build/, beside the one that the tools run in."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path


def python_of(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def find_python(version: str) -> str:
    """Return an interpreter of this version: from the path, or else from pyenv."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")) / "versions"
    for candidate in [shutil.which(f"python{version}"), *sorted(pyenv.glob(f"{version}.*/bin/python"))]:
        if candidate and subprocess.run([candidate, "-c", ""], capture_output=True).returncode == 0:
            return str(candidate)
    raise SystemExit(f"Python {version} is needed. Put python{version} on the path, or install it with pyenv.")


def create(environment: Path, base_python: str, borrow_libraries: bool = False) -> Path:
    """Return its Python. With `borrow_libraries` it sees our libraries behind its own, but runs none of our hooks."""
    python = python_of(environment)
    if not python.exists():
        subprocess.run([base_python, "-m", "venv", environment], check=True)
    if borrow_libraries:
        ask = [str(python), "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]
        own = Path(subprocess.check_output(ask, text=True).strip())
        (own / "zz_borrowed.pth").write_text(sysconfig.get_path("purelib") + "\n", encoding="utf-8")
    return python


def install(python: Path, *arguments: object) -> None:
    subprocess.run([str(python), "-m", "pip", "install", "--quiet", *map(str, arguments)], check=True)
