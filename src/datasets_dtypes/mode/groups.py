"""Which groups of seams are bound. `seams/choosing.py` sets this, and code that relies on a group reads it."""

from typing import Any


bound: dict[str, list[Any]] = {}  # each group that is bound, and its bindings
off: dict[str, str] = {}  # each group that could not be bound, and why
