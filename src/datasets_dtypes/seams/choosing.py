"""Bind the groups of seams that suit the installed `datasets`, and say why the others are off."""

from collections.abc import Iterable
from typing import Any

from ..mode import flag, groups
from . import digests, originals
from .table import GROUPS, Group, without_writing


def all_bindings() -> list[originals.Binding]:
    return [each for group in groups.bound.values() for each in group]


def _turn_off(name: str, reason: str) -> None:
    """Turn off a group, and those that build on it."""
    for group in GROUPS:
        if group.name == name or name in group.builds_on:
            originals.revert(groups.bound.pop(group.name, []))
            groups.off.setdefault(group.name, reason)


def modules_of(group: Group) -> list[str]:
    """Return the modules of a group, and of the groups that it builds on."""
    needed = [each for each in GROUPS if each is group or each.name in group.builds_on]
    return list(dict.fromkeys(module for each in needed for module in each.modules))


def bind(installed: digests.Installed, binds_untested: bool) -> None:
    groups.off.clear()
    for group in GROUPS:
        if group.name not in groups.off:
            _bind_group(group, installed, binds_untested)
    if "writing" in groups.off and "reading" in groups.bound:
        _bind_without_writing()
    originals.update_importers(all_bindings())
    for name in [group.name for group in GROUPS if group.name in groups.off]:
        groups.off[name] = groups.off.pop(name)  # into the table's order


def _bind_group(group: Group, installed: digests.Installed, binds_untested: bool) -> None:
    modules = modules_of(group)
    version = installed.closest(modules)
    changed = installed.changed(modules, version)
    if changed and not (binds_untested or group.has_self_check):
        more = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
        _turn_off(group.name, f"the module datasets.{changed[0]}{more} changed")
        return
    release = digests.release_of(installed.version if changed else version)
    try:
        groups.bound[group.name] = _bound(seam for seam in group.seams() if seam.since <= release)
    except flag.BadValue:
        raise
    except Exception as error:
        _turn_off(group.name, f"binding failed with {error!r}")


def _bound(seams: Iterable[Any]) -> list[originals.Binding]:
    from . import binding  # late, since it imports `datasets`

    return binding.bind(seams)


def _bind_without_writing() -> None:
    """Bind the seams that stand in for `writing`, and turn off each group whose trial reads then fail."""
    try:
        groups.bound["reading"] += _bound(without_writing())
    except Exception as error:
        _turn_off("reading", f"binding failed with {error!r}")
    originals.update_importers(all_bindings())
    for group in reversed(GROUPS):  # so that a group which fails is off before the one that it builds on is checked
        if not group.has_self_check or group.name in groups.off:
            continue
        try:
            group.check_itself()
        except Exception as error:  # whatever new code raises, `import datasets` must go on
            _turn_off(group.name, f"its self-check failed with {error!r}")
