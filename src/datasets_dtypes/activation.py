"""Switch the package on and off, and say where it stands."""

import importlib
import os
import sys
import threading
import warnings
from dataclasses import dataclass, field
from types import ModuleType

import _datasets_dtypes_hook

from .seams import binding


_PACKAGES = ("datasets-dtypes", "datasets", "pyarrow", "numpy", "pandas", "torch", "jax", "tensorflow", "polars")
_MODES = {False: "declared", True: "legacy", "warn": "warn"}
_NOT_STARTED = "the import hook did not run (pip install --target, or python -S); call datasets_dtypes.install()"
_HOLDING_DATASETS = tuple(
    f"{__package__}.{name}"
    for name in ("features", "adapters", "auditing", "loading", "seams.table", "seams.checking")
)
BUILT_IN_FLAG = "datasets.dtypes.mode.flag"  # in a `datasets` that has the change built in

_lock = threading.RLock()
_datasets: ModuleType | None = None  # the one that was last bound
_bindings: list[binding.Binding] = []
_off: dict[str, str] = {}
_reason = f"{_datasets_dtypes_hook.DISABLE} is set" if _datasets_dtypes_hook.is_disabled() else _NOT_STARTED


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
    global _datasets, _reason
    datasets = importlib.import_module("datasets")
    with _lock:
        if _datasets is not None and _datasets is not datasets:
            _forget_datasets()
        if BUILT_IN_FLAG in sys.modules or _bindings:
            return True
        _datasets = datasets
        version = str(getattr(datasets, "__version__", "?"))
        if version.partition(".")[0] in ("4", "5"):
            # Binding imports `datasets.io`, which `from datasets import *` would then put in place of Python's.
            vars(datasets).setdefault("__all__", [name for name in vars(datasets) if not name.startswith("_")])
            _bind_groups(version)
            _reason = _describe(version)
        else:
            _reason = f"datasets {version} is not supported: this release works with datasets>=4.0,<6"
        if _off or not _bindings:
            state = "is only partly active:" if _bindings else "is not active, so dtypes are stock's:"
            warnings.warn(f"datasets-dtypes {state} {_reason}", RuntimeWarning, 2)
        if _bindings:
            os.environ.pop(_datasets_dtypes_hook.DISABLE, None)  # workers must agree with this process
            _tell_workers(is_active=True)
        return bool(_bindings)


@dataclass
class _Switch:
    """Switches the package on or off in the process that unpickles it."""

    is_active: bool

    def __reduce__(self) -> tuple[object, ...]:
        return _switch, (self.is_active,)


def _switch(is_active: bool) -> _Switch:
    if not is_active:
        uninstall()
    elif "datasets" in sys.modules:
        install()
    else:
        os.environ.pop(_datasets_dtypes_hook.DISABLE, None)
        _datasets_dtypes_hook.start()
    return _Switch(is_active)


def _tell_workers(is_active: bool) -> None:
    """A child gets its parent's `_config`. The environment would not do: a fork server keeps the one it began with."""
    for name in ("multiprocessing", "multiprocess"):
        importlib.import_module(name).current_process()._config["datasets_dtypes"] = _Switch(is_active)


def _forget_datasets() -> None:
    """`datasets` was purged and imported again, and our modules still hold the old one."""
    _bindings.clear()
    for name in [name for name in sys.modules if name.startswith(_HOLDING_DATASETS)]:
        del sys.modules[name]


def _bind_groups(version: str) -> None:
    from .adapters.internals import NEEDS
    from .mode import cache
    from .seams.checking import moved, release_of
    from .seams.table import GROUPS

    release = release_of(version)
    _off.clear()
    for group in GROUPS:
        try:
            if lost := next((name for name in group.builds_on if name in _off), None):
                raise binding.MissingSeam(_off[lost])
            if names := moved(NEEDS[group.name], release):
                raise binding.MissingSeam(f"{names[0]} is missing")
            _bindings.extend(binding.bind(seam for seam in group.seams() if seam.since <= release))
        except (binding.MissingSeam, ImportError, AttributeError) as error:
            _off[group.name] = str(error)
    binding.update_importers(_bindings)
    cache.unbound[:] = _off


def _describe(version: str) -> str:
    causes = [
        f"{', '.join(name for name in _off if _off[name] == cause)} off, since in datasets {version} {cause}"
        for cause in dict.fromkeys(_off.values())
    ]
    return "; ".join([f"bound at {len(_bindings)} places"] * bool(_bindings) + causes)


def is_bound(group: str) -> bool:
    """Whether this package has bound that group of seams."""
    return bool(_bindings) and group not in _off


def uninstall() -> None:
    """Put stock's own functions back, and keep the hook from applying the change here or in new workers."""
    global _reason
    with _lock:
        _datasets_dtypes_hook.stop()
        os.environ[_datasets_dtypes_hook.DISABLE] = "1"
        _tell_workers(is_active=False)
        binding.revert(_bindings)
        binding.update_importers(_bindings)
        if _bindings and _datasets is not None:
            vars(_datasets.config).pop("LEGACY_DTYPES", None)
        _bindings.clear()
        _off.clear()
        _reason = "uninstall() was called"


def status() -> Status:
    """Whether the change is active and why, the mode, what is off, and the versions. Imports `datasets`."""
    versions = _versions()
    try:
        datasets = importlib.import_module("datasets")
        is_built_in = BUILT_IN_FLAG in sys.modules
        if not is_built_in and not _bindings:
            return Status(False, _reason, "stock", versions, dict(_off))
        if not is_built_in and datasets is not _datasets:
            return Status(False, "datasets was imported again; call datasets_dtypes.install()", "stock", versions)
        mode = importlib.import_module(BUILT_IN_FLAG if is_built_in else f"{__package__}.mode.flag").mode()
    except (ImportError, ValueError, KeyError) as error:  # Arrow's KeyError, if it is imported twice
        return Status(False, f"datasets cannot be used: {error}", "stock", versions)
    reason = "this datasets has the change built in" if is_built_in else _reason
    return Status(True, reason, _MODES.get(mode, f"declared, with legacy {mode}"), versions, dict(_off))


def _versions() -> dict[str, str]:
    import importlib.metadata  # late, since it is slow and each spawned process imports this module
    import platform

    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        for name in (package, f"{package}-cpu"):
            try:
                versions[package] = importlib.metadata.version(name)
            except importlib.metadata.PackageNotFoundError:
                pass
    return versions
