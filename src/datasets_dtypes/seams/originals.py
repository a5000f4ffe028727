"""The functions of `datasets` that we have replaced, so that they can be put back."""

import inspect
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


ABSENT = object()
_PACKAGES = ("datasets", "datasets_dtypes")


@dataclass(frozen=True)
class Binding:
    owner: Any
    name: str
    original: Any
    replacement: Any


def revert(bindings: Sequence[Binding]) -> None:
    for binding in reversed(bindings):
        if binding.original is ABSENT:
            delattr(binding.owner, binding.name)
        else:
            setattr(binding.owner, binding.name, binding.original)
    update_importers(bindings)


def update_importers(bindings: Sequence[Binding]) -> None:
    # `from x import y` copies the reference, so give each module that holds a bound function the current one.
    functions = [each for each in bindings if inspect.ismodule(each.owner) and inspect.isfunction(each.original)]
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] in _PACKAGES]
    by_id = {id(function): each for each in functions for function in (each.original, each.replacement)}
    for module in modules:
        for name, value in list(vars(module).items()):
            if binding := by_id.get(id(value)):
                setattr(module, name, getattr(binding.owner, binding.name))
