"""Whether the numbers in a sample of Python values survive stock's encoding, which turns 0.75 into the int 0."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from datasets.features.features import Value

from ..arrays import casts, interop, layout
from ..arrays.casts import DType
from . import fit, kinds
from .fit import DoesNotFit
from .kinds import ByName, Feature


Check = Callable[[Any], None]  # raises `DoesNotFit` if a value, which is not None, would change


@dataclass(frozen=True)
class SampleChecks:
    """Makes a function for each feature once, since a check runs for each value of a load."""

    is_declared: bool  # so floats may round, and any value may become a bool
    is_stored: bool  # a stream yields Python's values, which need not fit an int's range or the null type

    def by_name(self, features: ByName, path: str | None = None) -> dict[str, Check]:
        """Return the checks of the columns, or of the fields at `path`, that need one."""
        return {
            name: self._check(feature, "" if path is None else f"{path}.{name}")
            for name, feature in features.items()
            if kinds.has_part(feature, self._needs_check)
        }

    def _needs_check(self, feature: Feature) -> bool:
        if feature == kinds.NULL:
            return self.is_stored
        dtype = _dtype_of(feature)
        return dtype is not None and not (dtype.kind == "b" and self.is_declared)

    def _check(self, feature: Feature, path: str) -> Check:
        if isinstance(feature, dict):
            return self._struct_check(feature, path)
        if (item := kinds.item_of(feature)) is not None:
            return self._list_check(item, path)
        if feature == kinds.NULL:
            return partial(_refuse_any, path)
        return self._number_check(np.dtype(_dtype_of(feature)), path)

    def _struct_check(self, fields: ByName, path: str) -> Check:
        checks = self.by_name(fields, path).items()

        def check(struct: Any) -> None:
            if type(struct) is not dict and not isinstance(struct, Mapping):
                raise DoesNotFit(struct, "a struct", path)
            for name, check_field in checks:
                if (value := struct.get(name)) is not None:
                    check_field(value)

        return check

    def _list_check(self, item: Feature, path: str) -> Check:
        check_item = self._check(item, path)
        dtype = _dtype_of(item)

        def check(values: Any) -> None:
            if type(values) is not list:
                if isinstance(values, (str, int, float)):
                    raise DoesNotFit(values, "a list", path)
                if dtype is not None and interop.is_array(values):
                    values = interop.unpack(values)
                    if values.dtype.kind in "biuf":
                        fit.cast_numbers(values, dtype, path, exact=not self.is_declared)
                        return
            for value in values:
                if value is not None:
                    check_item(value)

        return check

    def _number_check(self, dtype: DType, path: str) -> Check:
        lowest, highest = _exact_ints(dtype)
        holds_any_float = dtype == np.float64

        def check(value: Any) -> None:
            if type(value) is float:
                if holds_any_float:
                    return
            elif isinstance(value, int) and lowest <= value <= highest:
                return
            if not self._holds(dtype, value):
                raise DoesNotFit(value, dtype, path)

        return check

    def _holds(self, dtype: DType, value: Any) -> bool:
        try:
            number = value.item() if hasattr(value, "item") else value
            if isinstance(number, str) and dtype.kind != "b":  # stock parses it
                number = float(number) if dtype.kind == "f" else int(number)
            if not math.isfinite(number):
                return dtype.kind == "f"
        except (TypeError, ValueError, OverflowError, RuntimeError):  # it is no single number
            return False
        if dtype.kind == "f":
            with np.errstate(over="ignore"):
                stored = float(dtype.type(number))
            return math.isfinite(stored) if self.is_declared else bool(stored == number)
        lowest, highest = _exact_ints(dtype)
        is_unlimited = dtype.kind != "b" and not self.is_stored
        return bool(number == int(number) and (is_unlimited or lowest <= number <= highest))


def _refuse_any(path: str, value: object) -> None:
    raise DoesNotFit(value, "null", path)


def _dtype_of(feature: Feature) -> DType | None:
    """Return the dtype of a feature of numbers, or of lists of them."""
    leaf = kinds.innermost(feature)
    return layout.number_dtype(leaf.pa_type) if isinstance(leaf, Value) else None


def _exact_ints(dtype: DType) -> tuple[float, float]:
    """Return the bounds between which the dtype holds each int."""
    if dtype.kind == "f":
        highest = 2 ** (np.finfo(dtype).nmant + 1)
        return -highest, highest
    return casts.ranges(dtype)[1:]
