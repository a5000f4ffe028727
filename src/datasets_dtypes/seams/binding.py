"""Bind the seams into an imported `datasets`, all or none, and keep the originals."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from .kinds import Decorate, Guard, Prepare, Property, Seam, Setting


_ABSENT = object()
_PACKAGES = ("datasets", "datasets_dtypes")


class MissingSeam(Exception):
    """A place in `datasets` that has moved or changed."""


@dataclass(frozen=True)
class Binding:
    owner: Any
    name: str
    original: Any
    replacement: Any


def prepare(seams: Iterable[Seam]) -> list[Binding]:
    """Every assignment that binding takes. Nothing is changed yet, so a missing seam leaves `datasets` as it was."""
    return [binding for seam in seams for binding in _bindings(seam)]


def apply(bindings: Iterable[Binding]) -> None:
    for binding in bindings:
        setattr(binding.owner, binding.name, binding.replacement)


def revert(bindings: Iterable[Binding]) -> None:
    for binding in bindings:
        if binding.original is _ABSENT:
            delattr(binding.owner, binding.name)
            continue
        setattr(binding.owner, binding.name, binding.original)
        if inspect.ismodule(binding.owner):  # a module imported since then holds the replacement too
            for module, name in _importers(binding.replacement):
                setattr(module, name, binding.original)


def _bindings(seam: Seam) -> list[Binding]:
    owner, name = _locate(seam)
    original = vars(owner).get(name, _ABSENT)
    if isinstance(seam, Setting):
        return [Binding(owner, name, original, seam.call() if original is _ABSENT else original)]
    if isinstance(seam, Property):
        return [Binding(owner, name, original, property(seam.call))]
    replacement: Any
    if isinstance(original, (staticmethod, classmethod)):
        replacement = type(original)(_wrap(seam, original.__func__))
    elif isinstance(original, property) and original.fget is not None:
        replacement = property(_wrap(seam, original.fget))
    else:
        replacement = _wrap(seam, original)
    places = _importers(original) if inspect.ismodule(owner) else [(owner, name)]
    return [Binding(place, alias, original, replacement) for place, alias in places]


def _locate(seam: Seam) -> tuple[Any, str]:
    try:
        module = importlib.import_module(f"datasets.{seam.module}")
    except ImportError:
        raise MissingSeam(f"datasets.{seam.module} is missing") from None
    for dotted in seam.names.split("|"):
        class_name, _, name = dotted.rpartition(".")
        owner = getattr(module, class_name, None) if class_name else module
        if owner is not None and (name in vars(owner) or isinstance(seam, (Setting, Property))):
            return owner, name
    raise MissingSeam(f"datasets.{seam.module}.{seam.names} is missing")


def _importers(function: Any) -> list[tuple[Any, str]]:
    """Each module that holds `function`, since `from x import y` copies the reference."""
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] in _PACKAGES]
    return [(module, name) for module in modules for name, value in list(vars(module).items()) if value is function]


def _wrap(seam: Seam, original: Callable[..., Any]) -> Callable[..., Any]:
    if isinstance(seam, Decorate):
        return seam.call(original)  # type: ignore[no-any-return]
    if isinstance(seam, Guard):
        return wraps(original)(_guarded(seam, original))
    assert isinstance(seam, Prepare)
    return wraps(original)(_prepared(seam, original))


def _guarded(seam: Guard, original: Callable[..., Any]) -> Callable[..., Any]:
    when, call = seam.when, seam.call or (lambda *_: None)
    arity, signature = len(inspect.signature(when).parameters), inspect.signature(original)
    names = [name for name, each in signature.parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]
    try:
        inspect.signature(call).bind(*names)
    except TypeError:
        raise MissingSeam(f"datasets.{seam.module}.{seam.names} now takes {signature}") from None

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        while kwargs and len(args) < len(names) and names[len(args)] in kwargs:
            args += (kwargs.pop(names[len(args)]),)  # by position, since the core has its own names for them
        if when() if arity == 0 else when(args[0]) if arity == 1 else when(*args, **kwargs):
            return call(*args, **kwargs)
        return original(*args, **kwargs)

    return wrapper


def _prepared(seam: Prepare, original: Callable[..., Any]) -> Callable[..., Any]:
    signature, wanted = inspect.signature(original), inspect.signature(seam.call).parameters
    required = {name for name, parameter in wanted.items() if parameter.default is parameter.empty}
    if lost := required - signature.parameters.keys():
        raise MissingSeam(f"datasets.{seam.module}.{seam.names} has lost its parameters {sorted(lost)}")
    defaults = {name: signature.parameters[name].default for name in wanted if name in signature.parameters}
    positions = list(signature.parameters)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        given = {**defaults, **dict(zip(positions, args)), **kwargs}
        if any(given[name] is inspect.Parameter.empty for name in defaults):
            return original(*args, **kwargs)  # for it to say which argument is missing
        result = seam.call(**{name: given[name] for name in defaults})
        arguments = list(args)
        # Only what changed is passed anew, since fingerprints hash the arguments as they were given.
        for name, value in zip(seam.assigns, result if len(seam.assigns) > 1 else [result]):
            if positions.index(name) < len(args):
                arguments[positions.index(name)] = value
            elif value is not given[name]:
                kwargs[name] = value
        return original(*arguments, **kwargs)

    return wrapper
