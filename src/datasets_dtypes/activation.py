"""Switch the package on and off, and report its status."""

import importlib
import logging
import os
import sys
import threading
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from .mode import flag, groups
from .seams import choosing, digests, originals


_PACKAGES = ("datasets-dtypes", "datasets", "pyarrow", "numpy", "pandas", "torch", "jax", "tensorflow", "polars")
_MODES = {False: "declared", True: "legacy", "warn": "warn"}
_NOT_STARTED = "the import hook did not run (pip install --target, or python -S); call datasets_dtypes.install()"
_IMPORTERS_OF_DATASETS = tuple(
    f"{__package__}.{name}" for name in ("features", "adapters", "auditing", "training", "seams.binding")
)
BIND_UNTESTED = "DATASETS_DTYPES_BIND_UNTESTED"
_DISABLE = "DATASETS_DTYPES_DISABLE"  # the import hook reads it too


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")


_lock = threading.RLock()
_datasets: ModuleType | None = None  # the one that was last bound
_flag_before: object = None  # `config.LEGACY_DTYPES` before binding. The fork defines it, and stock does not
_reason = f"{_DISABLE} is set" if _is_set(_DISABLE) else _NOT_STARTED


@dataclass(frozen=True)
class Status:
    active: bool
    reason: str
    mode: str  # "declared", "legacy", "warn", the flag's parts, or "stock" when not active
    versions: dict[str, str]
    off: dict[str, str] = field(default_factory=dict)  # each group of seams that is not bound, and why

    def __str__(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        return f"{'active' if self.active else 'not active'}: {self.reason}\nmode: {self.mode}\nversions: {versions}"


def install() -> bool:
    """Apply the change to `datasets`, importing it if need be, and say whether it is active. Safe to call twice."""
    global _datasets
    datasets = importlib.import_module("datasets")
    with _lock:
        if _datasets is not None and _datasets is not datasets:
            _forget_datasets()
        if groups.bound:
            return True
        _datasets = datasets
        _bind_groups(datasets)
        if groups.off or not groups.bound:
            _warn(f"datasets-dtypes {'is only partly active' if groups.bound else 'is not active'}: {_reason}")
        if groups.bound:
            os.environ.pop(_DISABLE, None)  # workers must agree with this process
            flag.pass_to_workers(_start_in_worker)
        return bool(groups.bound)


def install_on_import() -> None:
    """Install from the import hook. Nobody has assigned the flag yet, so the fork's own default gives way to ours."""
    is_reload = _datasets is sys.modules["datasets"]
    if install() and not is_reload:
        vars(sys.modules["datasets.config"]).pop(flag.NAME, None)


def _warn(message: str) -> None:
    try:
        warnings.warn(message, RuntimeWarning, 3)
    except RuntimeWarning:  # under `-W error`, which must not stop `import datasets`
        logging.getLogger("datasets").warning(message)


def _start_in_worker() -> None:
    if "datasets" in sys.modules:
        install()
    else:
        os.environ.pop(_DISABLE, None)


def _forget_datasets() -> None:
    """Drop our modules that refer to a `datasets` which was deleted from `sys.modules` and imported again."""
    groups.bound.clear()
    for name in [name for name in sys.modules if name.startswith(_IMPORTERS_OF_DATASETS)]:
        del sys.modules[name]
        parent, _, child = name.rpartition(".")
        if parent in sys.modules:  # or `from . import` would find the old one
            vars(sys.modules[parent]).pop(child, None)


def _bind_groups(datasets: ModuleType) -> None:
    global _flag_before, _reason
    version = str(getattr(datasets, "__version__", "?"))
    if digests.release_of(version) < (4,):
        _reason = f"datasets {version} is not supported: this release works with datasets>=4.0"
        return
    # Binding imports `datasets.io`, which `from datasets import *` would then put in place of Python's.
    vars(datasets).setdefault("__all__", [name for name in vars(datasets) if not name.startswith("_")])
    _flag_before = vars(datasets.config).get(flag.NAME)
    installed = digests.Installed(Path(datasets.__path__[0]), version)
    choosing.bind(installed, _is_set(BIND_UNTESTED))
    is_tested = version in digests.tested() and not installed.changed(digests.tested()[version], version)
    _reason = _describe(version, is_tested)


def _describe(version: str, is_tested: bool) -> str:
    parts = [f"bound at {len(choosing.all_bindings())} places"] if groups.bound else []
    if not is_tested:
        which = "this copy of datasets" if version in digests.tested() else "datasets"
        parts.append(f"{which} {version} is not tested, and the newest tested release is {[*digests.tested()][-1]}")
    for cause in dict.fromkeys(groups.off.values()):
        names = [name for name in groups.off if groups.off[name] == cause]
        parts.append(f"plain datasets runs in place of {', '.join(names)}, since {cause}")
    return "; ".join(parts)


def uninstall() -> None:
    """Put stock's own functions back, and keep the hook from applying the change here or in new workers."""
    global _reason
    with _lock:
        os.environ[_DISABLE] = "1"
        flag.pass_to_workers(uninstall)
        originals.revert(choosing.all_bindings())
        if groups.bound and _datasets is not None:
            vars(_datasets.config).pop(flag.NAME, None)
            if _flag_before is not None:
                setattr(_datasets.config, flag.NAME, _flag_before)
        groups.bound.clear()
        groups.off.clear()
        _reason = "uninstall() was called"


def status() -> Status:
    """Return whether the change is active and why, the mode, what is off, and the versions. Imports `datasets`."""
    versions = _versions()
    try:
        datasets = importlib.import_module("datasets")
        if not groups.bound:
            return Status(False, _reason, "stock", versions, dict(groups.off))
        if datasets is not _datasets:
            return Status(False, "datasets was imported again; call datasets_dtypes.install()", "stock", versions)
        mode = flag.mode().value
    except (ImportError, ValueError, KeyError) as error:  # Arrow's KeyError, if it is imported twice
        return Status(False, f"datasets cannot be used: {error}", "stock", versions)
    return Status(True, _reason, _MODES.get(mode, f"declared, with legacy {mode}"), versions, dict(groups.off))


def _versions() -> dict[str, str]:
    import importlib.metadata  # late, since it is slow and each spawned process imports this module
    import platform

    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        for name in (package, f"{package}-cpu"):
            with suppress(importlib.metadata.PackageNotFoundError):
                versions[package] = importlib.metadata.version(name)
    return versions
