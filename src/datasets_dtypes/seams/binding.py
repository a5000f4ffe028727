"""Bind seams into an imported `datasets`."""

import importlib
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, wraps
from itertools import chain, starmap
from typing import Any

from ..adapters.seam_kinds import Addition, Around, Decorate, Guard, Prepare, Seam, Setting, UpstreamCall, around
from .originals import ABSENT, Binding, revert


class MissingSeam(Exception):
    """The function or attribute that a seam patches has moved or changed."""


def bind(seams: Iterable[Seam]) -> list[Binding]:
    """Bind all of these, or raise with `datasets` left as it was."""
    bindings: list[Binding] = []
    try:
        for seam in seams:
            bindings.append(binding := _binding(seam))
            setattr(binding.owner, binding.name, binding.replacement)
    except BaseException:
        revert(bindings)
        raise
    return bindings


def _binding(seam: Seam) -> Binding:
    owner, name = _locate(seam)
    original = _lookup(owner, name)
    replacement: Any
    if isinstance(seam, Setting):
        replacement = seam.call(owner)
    elif isinstance(seam, Addition):
        if original is not ABSENT:
            raise MissingSeam(f"datasets.{seam.module}.{seam.names} has been added")
        replacement = seam.attribute
    elif isinstance(original, (staticmethod, classmethod)):
        replacement = type(original)(_wrap(seam, original.__func__))
    elif isinstance(original, property) and original.fget is not None:
        replacement = property(_wrap(seam, original.fget))
    else:
        replacement = _wrap(seam, original, is_hashed=inspect.ismodule(owner))
    return Binding(owner, name, vars(owner).get(name, ABSENT), replacement)


def _lookup(owner: Any, name: str) -> Any:
    """Return an attribute as it is stored. A class may inherit it from another class of `datasets`."""
    bases = [base for base in getattr(owner, "__mro__", ()) if base.__module__.startswith("datasets.")]
    return next((vars(each)[name] for each in (owner, *bases) if name in vars(each)), ABSENT)


def _locate(seam: Seam) -> tuple[Any, str]:
    for module_name in seam.module.split("|"):
        with suppress(ImportError):
            module = importlib.import_module(f"datasets.{module_name}")
            for dotted in seam.names.split("|"):
                class_name, _, name = dotted.rpartition(".")
                owner = getattr(module, class_name, None) if class_name else module
                is_new = isinstance(seam, (Setting, Addition))
                if owner is not None and (is_new or _lookup(owner, name) is not ABSENT):
                    return owner, name
    raise MissingSeam(f"datasets.{seam.module}.{seam.names} is missing")


def _wrap(seam: Seam, original: Callable[..., Any], is_hashed: bool = False) -> Callable[..., Any]:
    """Return what takes the original's place. `is_hashed` says that a fingerprint may have to hash it."""
    if isinstance(seam, Decorate):
        ours: Callable[..., Any] = seam.call(original)
    elif isinstance(seam, Around):
        ours = around(seam.call, original)
    elif isinstance(seam, Guard):
        ours = wraps(original)(_guarded(seam, original))
    else:
        assert isinstance(seam, Prepare)
        ours = wraps(original)(_prepared(seam, original))
    if seam.acts is None and not is_hashed:
        return ours
    # The hash of a function follows its closures and globals, and would loop through a wrapper. It stops at a partial.
    choose = partial(_for_mode, seam.acts, ours, original)
    return wraps(ours)(lambda *args, **kwargs: choose()(*args, **kwargs))


def _for_mode(acts: Callable[[], bool] | None, ours: Callable[..., Any], original: Callable[..., Any]) -> Any:
    return ours if acts is None or acts() else original


def _guarded(seam: Guard, original: Callable[..., Any]) -> Callable[..., Any]:
    when = seam.when
    call = seam.call
    arity = len(inspect.signature(when).parameters)
    most = len(inspect.signature(call).parameters)
    parameters = inspect.signature(original).parameters
    names = [name for name, each in parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]

    def wrapper(*args: object, **kwargs: object) -> Any:
        while kwargs and len(args) < len(names) and names[len(args)] in kwargs:
            args += (kwargs.pop(names[len(args)]),)  # by position, since we have our own names for them
        if not kwargs and arity <= len(args) <= most and when(*args[:arity]):
            return call(*args)
        return original(*args, **kwargs)

    return wrapper


def _prepared(seam: Prepare, original: Callable[..., Any]) -> Callable[..., Any]:
    wanted = list(inspect.signature(seam.call).parameters)

    def run_prepared(call: UpstreamCall) -> Any:
        result = seam.call(*(call[name] for name in wanted))
        assigned = zip(seam.assigns, result if len(seam.assigns) > 1 else [result])
        # Only what changed is passed anew, since fingerprints hash the arguments as they were given.
        return call.replacing(**{name: value for name, value in assigned if value is not call[name]})()

    wrapper = around(run_prepared, original)

    def generator(*args: object, **kwargs: object) -> Any:
        # Like a generator, this runs only when its first item is wanted, but it adds no frame to a traceback.
        return chain.from_iterable(starmap(partial(wrapper, **kwargs), [args]))

    return generator if inspect.isgeneratorfunction(original) else wrapper
