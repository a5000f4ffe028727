"""Keep the cached results of the two modes apart."""

from collections.abc import Callable
from typing import Any

from ...mode import flag


_SALT = {"dtypes": "declared-1"}
# The transforms that convert values. `filter` and `flatten_indices` hand their own fingerprint to `map`.
_CONVERTING = frozenset(
    f"Dataset.{name}" for name in ("_map_single", "filter", "flatten_indices", "batch", "add_column", "add_item")
)


def salt_transform(func: Callable[..., Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Add the mode to the arguments that a transform's fingerprint is made from."""
    converts = getattr(func, "__qualname__", None) in _CONVERTING
    return {**kwargs, **_SALT} if converts and flag.declared() else kwargs


def salt_generator(config_kwargs: dict[str, Any]) -> dict[str, Any]:
    """Add the mode to the name of a generator's cache folder. Downloads stay shared by both modes."""
    return {**config_kwargs, **_SALT} if "generator" in config_kwargs and flag.declared() else config_kwargs
