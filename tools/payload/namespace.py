"""Declared dtypes beyond `formatting.py`. Modules load on first use, since they import the rest of `datasets`."""

import sys
from functools import cache, wraps
from importlib import import_module
from types import ModuleType


_FOLDERS = {}


class _PickledByName(ModuleType):
    """Outside site-packages, hashing a function would pickle all that its modules hold."""

    def __reduce__(self):
        return import_module, (self.__name__,)


sys.modules[__name__].__class__ = _PickledByName


def __getattr__(name):
    if name not in _FOLDERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = import_module(f".{_FOLDERS[name]}.{name}", __name__)
    return globals()[name]


def deferred(module, decorator):
    """One of those modules' decorators, for a function that is defined before they can be imported."""

    def decorate(function):
        decorated = cache(lambda: getattr(__getattr__(module), decorator)(function))
        return wraps(function)(lambda *args, **kwargs: decorated()(*args, **kwargs))

    return decorate
