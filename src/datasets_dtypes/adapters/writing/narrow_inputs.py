"""Hand a `map` or `filter` function checked values in place of its narrow ones, and take plain ones back."""

from collections.abc import Callable, Mapping, Sequence
from types import TracebackType
from typing import Any

import numpy as np
import pyarrow as pa

from datasets.features.features import get_nested_type

from ...arrays import casts, checked, layout, options, plan, wraparound
from ...features import comparing, kinds
from ...features.kinds import ByName, Feature
from ...mode import flag


_CHECKING_MODULES = (checked.__name__, f"{checked.__name__}_tensors", wraparound.__name__)
_CONTAINERS = frozenset([dict, list, tuple, np.ndarray])


def for_format(format: str | None, keywords: Mapping[str, Any], features: ByName) -> "NarrowInputs | None":
    """`features` are those of the columns whose types are sure. None where nothing is checked."""
    if format not in ("numpy", "torch") or not flag.declared() or flag.has_part(format):
        return None
    parsed = options.parse(keywords)
    return NarrowInputs(format, parsed, features) if parsed.dtype is None else None


class NarrowInputs:
    def __init__(self, format: str, parsed: options.Options, features: ByName) -> None:
        self.options = parsed
        self.features = features
        self.wide = {name for name, feature in features.items() if not _has_narrow_type(feature)}
        self.has_checked = False
        self.classes = checked.CLASSES
        self.check: Callable[[Any], Any] = checked.checked
        self.plain: Callable[[Any], Any] = checked.plain
        if format == "torch":
            from ...arrays import checked_tensors

            self.classes = self.classes | {checked_tensors.CheckedTensor}
            self.check = checked_tensors.checked
            self.plain = lambda value: checked.plain(checked_tensors.plain(value))

    def hand_over(self, inputs: dict[str, Any]) -> None:
        for name in inputs.keys() - self.wide:
            inputs[name] = self._checked(inputs[name], name, self.features.get(name))

    def _checked(self, value: Any, path: str, feature: Feature | None) -> Any:
        if path in self.options.dtype_by_path or (feature is not None and plan.is_decoded(kinds.innermost(feature))):
            return value  # an option sets its dtype, or it is an image, whose dtype is stock's
        if type(value) is dict:
            fields = kinds.fields_of(kinds.innermost(feature))
            return {name: self._checked(each, f"{path}.{name}", fields.get(name)) for name, each in value.items()}
        if type(value) is list or comparing.holds_objects(value):
            return self._checked_rows(value, path, feature)
        result = self.check(value)
        if result is value or self._is_set_by_kind(value):
            return value
        self.has_checked = True
        return result

    def _checked_rows(self, rows: Any, path: str, feature: Feature | None) -> Any:
        cells = _cells(rows)
        if not cells or isinstance(cells[0], (str, bytes)):
            return rows
        return _like(rows, [self._checked(cell, path, feature) for cell in cells])

    def _is_set_by_kind(self, value: Any) -> bool:
        if self.options.float_dtype is None and self.options.int_dtype is None:
            return False
        return (self.options.float_dtype if "float" in str(value.dtype) else self.options.int_dtype) is not None

    def take_back(self, inputs: object, output: Any) -> Any:
        """The function may have returned its very input, which must stay that object."""
        if not self.has_checked:
            return output
        if output is inputs and type(output) is dict:
            output.update(self._plain(output))
            return output
        return self._plain(dict(output)) if isinstance(output, Mapping) else self._plain(output)

    def _plain(self, value: Any) -> Any:
        kind = type(value)
        if kind in self.classes:
            return self.plain(value)
        if kind is dict:
            return {name: self._plain(each) for name, each in value.items()}
        if kind not in _CONTAINERS or (kind is np.ndarray and value.dtype != object):
            return value
        found = set(map(type, _cells(value)))
        if found.isdisjoint(self.classes) and found.isdisjoint(_CONTAINERS):
            return value
        return _like(value, list(map(self._plain, _cells(value))))


def _cells(container: Any) -> Sequence[Any]:
    """Of a list, a tuple or an array of objects."""
    cells: Sequence[Any] = container.ravel().tolist() if isinstance(container, np.ndarray) else container
    return cells


def _like(container: Any, cells: list[Any]) -> Any:
    if isinstance(container, np.ndarray):
        return casts.objects(cells).reshape(container.shape)
    return type(container)(cells)


def _has_narrow_type(feature: Feature) -> bool:
    types: list[pa.DataType] = [type for _, type in layout.leaf_types(get_nested_type(feature))]
    return any(layout.number_dtype(type) in wraparound.RANGES for type in types)


def hide_checks(traceback: TracebackType | None) -> None:
    """Take the frames of the checks out of a traceback, so that it ends at the user's line."""
    while traceback is not None:
        following = traceback.tb_next
        while following is not None and following.tb_frame.f_globals.get("__name__") in _CHECKING_MODULES:
            following = following.tb_next
        traceback.tb_next = following
        traceback = following
