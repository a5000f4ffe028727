"""Switch the package on and off, and say where it stands."""

import importlib
import importlib.metadata
import importlib.util
import os
import platform
import sys
import threading
import warnings
from dataclasses import dataclass

import _datasets_dtypes_hook

from .seams import binding


_PACKAGES = ("datasets-dtypes", "datasets", "pyarrow", "numpy", "pandas", "torch", "jax", "tensorflow", "polars")
_MODES = {False: "declared", True: "legacy", "warn": "warn"}
_NOT_STARTED = "the import hook did not run (pip install --target, or python -S); call datasets_dtypes.install()"

_lock = threading.RLock()
_bindings: list[binding.Binding] = []
_reason = f"{_datasets_dtypes_hook.DISABLE} is set" if _datasets_dtypes_hook.is_disabled() else _NOT_STARTED


@dataclass(frozen=True)
class Status:
    active: bool
    reason: str
    mode: str  # "declared", "legacy", "warn", or "stock" when not active
    versions: dict[str, str]

    def __str__(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        return f"{'active' if self.active else 'not active'}: {self.reason}\nmode: {self.mode}\nversions: {versions}"


def _is_built_in() -> bool:
    return "datasets.dtypes.flag" in sys.modules


def install() -> bool:
    """Apply the change to `datasets`, importing it if need be, and say whether it is active. Safe to call twice."""
    global _reason
    datasets = importlib.import_module("datasets")
    with _lock:
        if _is_built_in() or _bindings:
            return True
        try:
            bindings = _prepare(datasets)
        except (binding.MissingSeam, ImportError, AttributeError) as error:
            _reason = f"datasets {getattr(datasets, '__version__', '?')} is not supported: {error}"
            warnings.warn(f"datasets-dtypes is not active, so dtypes are stock's. {_reason}", RuntimeWarning, 2)
            return False
        binding.apply(bindings)
        _bindings.extend(bindings)
        os.environ.pop(_datasets_dtypes_hook.DISABLE, None)  # workers must agree with this process
        return True


def _prepare(datasets: object) -> list[binding.Binding]:
    if str(getattr(datasets, "__version__", "")).partition(".")[0] not in ("4", "5"):
        raise binding.MissingSeam("this release works with datasets>=4.0,<6")
    from .seams.table import GROUPS

    return binding.prepare(seam for group in GROUPS for seam in group.seams)


def uninstall() -> None:
    """Put stock's own functions back, and keep the hook from applying the change here or in new workers."""
    global _reason
    with _lock:
        _datasets_dtypes_hook.stop()
        os.environ[_datasets_dtypes_hook.DISABLE] = "1"
        binding.revert(_bindings)
        _bindings.clear()
        _reason = "uninstall() was called"


def status() -> Status:
    """Whether the change is active and why, the mode, and the versions. Imports `datasets`."""
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        for name in (package, f"{package}-cpu"):
            try:
                versions[package] = importlib.metadata.version(name)
            except importlib.metadata.PackageNotFoundError:
                pass
    try:
        importlib.import_module("datasets")
        if not (_is_built_in() or _bindings):
            return Status(False, _reason, "stock", versions)
        package = "datasets.dtypes" if _is_built_in() else "datasets_dtypes.mode"
        mode = importlib.import_module(f"{package}.flag").mode()
    except (ImportError, ValueError) as error:
        return Status(False, f"datasets cannot be used: {error}", "stock", versions)
    reason = "this datasets has the change built in" if _is_built_in() else f"bound at {len(_bindings)} places"
    return Status(True, reason, _MODES[mode], versions)
