"""The one place where a stream's numbers become narrow again: its end.

torch stacks rows into the first row's dtype, with no error. So the first row of a pass decides the dtype of each
column and field, and a later row gets that dtype or is refused.
"""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from datasets.features.features import generate_from_arrow_type, get_nested_type

from ....arrays import casts, contents, interop, layout, plan
from ....arrays.casts import PROMOTED, Array, DType, ValueDoesNotFit
from ....arrays.layout import ArrowColumn
from ....features import fit, number_types
from ....features.kinds import Feature
from ....features.number_types import FLOAT16, FLOAT32
from ....features.reader import Reader
from ...internals import Step
from . import steps
from .promotions import Promotions


_INT64 = np.dtype("int64")
_UINT64 = np.dtype("uint64")
_NUMBERS = [dtype for dtype in map(np.dtype, np.typecodes["All"]) if dtype.kind in "iuf" and dtype.itemsize <= 8]
_BY_NAME = {dtype.name: np.dtype(dtype.name) for dtype in _NUMBERS}
_BY_SCALAR_TYPE = {dtype.type: dtype for dtype in _NUMBERS}  # in this machine's byte order


class _Place(NamedTuple):
    column: str
    field: str  # such as ".a.b", or "" for the column itself


class PassDtypes:
    """The dtypes of one pass over a stream, up to its last step, which formats with `reader`.

    A batch is stacked already, so with `is_batch` a misfit keeps its wide dtype.
    """

    def __init__(self, last_step: Step, reader: Reader) -> None:
        self.promotions = Promotions(last_step)
        self.reader = reader
        self.features = steps.known_features(last_step)
        self._decided: dict[_Place, DType] = {}
        self._unchanged: set[tuple[str, str, DType]] = set()  # these pass, whatever their values
        self._declared_as_float16: set[_Place] = set()
        self._unchanged_types: dict[str, pa.DataType] = {}

    def value(self, name: str, value: Any, is_batch: bool, field: str = "") -> Any:
        """Return a value with each array or tensor within it in the dtype of this pass."""
        dtype = _dtype_of(value)
        if dtype is not None:
            if (name, field, dtype) in self._unchanged:
                return value
            return self._numbers(_Place(name, field), value, dtype, is_batch)
        if isinstance(value, Mapping):
            return {key: self.value(name, each, is_batch, f"{field}.{key}") for key, each in value.items()}
        if type(value) in (list, tuple):
            return [self.value(name, each, is_batch, field) for each in value]
        return value

    def batch(self, name: str, rows: Any) -> Any:
        """Return a tensor or a list of rows in one dtype: that of this pass if all fit, else the promoted one."""
        result = self.value(name, rows, is_batch=True)
        if type(result) is list and len(set(map(_dtype_of, result))) > 1:
            return list(map(_promoted, rows))
        return result

    def column(self, name: str, array: ArrowColumn, is_batch: bool) -> ArrowColumn:
        known = self._unchanged_types.get(name)
        if known is not None and known.equals(array.type):
            return array
        if array.null_count == len(array):
            return array
        targets = {}
        is_settled = True
        for field, leaf in _number_leaves(array):
            dtype = np.dtype(layout.number_dtype(leaf.type))
            has_only_nulls = 0 < len(leaf) == leaf.null_count
            if not has_only_nulls and (name, field, dtype) not in self._unchanged:
                values = layout.filled(leaf)[0]
                targets[field] = self._numbers(_Place(name, field), values, dtype, is_batch).dtype
            is_settled = is_settled and (name, field, dtype) in self._unchanged
        if is_settled:
            self._unchanged_types[name] = array.type
        return _cast_column(array, targets)

    def table(self, table: pa.Table, is_batch: bool) -> pa.Table:
        columns = zip(table.column_names, table.columns)
        return _with_columns(table, [self.column(name, array, is_batch) for name, array in columns])

    def _numbers(self, place: _Place, value: Any, dtype: DType, is_batch: bool) -> Any:
        if place not in self._decided:
            self._decide(place, value, dtype)
        first = self._decided[place]
        if dtype == first:
            self._unchanged.add((*place, dtype))
        if (*place, dtype) in self._unchanged:
            return value
        if first not in PROMOTED and first != _UINT64:
            return self._after_a_wide_row(place, value, dtype)
        try:
            return _after_a_narrow_row(value, dtype, first, self._may_round(place, dtype))
        except ValueDoesNotFit as error:
            if is_batch:
                return value
            raise self._refusal(place, error.value, first) from None

    def _decide(self, place: _Place, value: Any, dtype: DType) -> None:
        narrow = self.promotions.narrow_dtype(*place, dtype)
        if narrow is None:
            narrow = dtype
        if self._declared_type(place) == pa.float16():
            self._declared_as_float16.add(place)
        wide = FLOAT32 if dtype.kind == "f" else _INT64
        if self._read_as(place, narrow) == self._read_as(place, wide):  # by an option, the flag or the framework
            self._decided[place] = wide
            self._unchanged.add((*place, dtype))
        elif narrow != dtype and _is_exact_in(_values_of(value), narrow):
            self._decided[place] = narrow
        else:
            self._decided[place] = dtype

    def _may_round(self, place: _Place, dtype: DType) -> bool:
        """Return whether these are promoted results over a float16 column. No other floats are rounded."""
        if place not in self._declared_as_float16:
            return False
        return dtype == FLOAT32 or self.promotions.narrow_dtype(*place, dtype) is not None

    def _declared_type(self, place: _Place) -> pa.DataType | None:
        feature = self.features.get(place.column)
        if feature is None:
            return None
        return dict(layout.leaf_types(get_nested_type(feature))).get(place.field)

    def _read_as(self, place: _Place, dtype: DType) -> DType:
        type = pa.from_numpy_dtype(dtype)
        for name in reversed(place.field.split(".")[1:]):
            type = pa.struct([(name, type)])
        return next(plan.leaves_of(self.reader.planner.plan(place.column, type))).dtype

    def _after_a_wide_row(self, place: _Place, value: Any, dtype: DType) -> Any:
        if dtype in PROMOTED:
            return _promoted(value)
        if dtype != _UINT64:
            self._unchanged.add((*place, dtype))
            return value
        with suppress(ValueDoesNotFit):  # torch cannot stack uint64 with any other dtype
            return _cast(value, _INT64)
        return value

    def _refusal(self, place: _Place, value: object, first: DType) -> ValueError:
        option = "float_dtype='float32'" if first.kind == "f" else "int_dtype='int64'"
        return ValueError(
            f"Column {place.column + place.field!r} holds {value!r}, which {first} cannot hold. The first row of this "
            f"stream was {first}, and all its rows need one dtype to be stacked. "
            f"Ask for a wider one, with with_format({self.reader.backend.name!r}, {option})."
        )


def exact_dtypes(name: str, array: ArrowColumn, promoted: Promotions) -> dict[str, DType]:
    """Return the narrow dtype of each promoted field whose values are exact in it."""
    targets = {}
    for field, leaf in _number_leaves(array):
        values = layout.filled(leaf)[0]
        narrow = promoted.narrow_dtype(name, field, values.dtype)
        if narrow is not None and _is_exact_in(values, narrow):
            targets[field] = narrow
    return targets


def narrowed_table(table: pa.Table, promoted: Promotions) -> pa.Table:
    """Return a table for the arrow, pandas or polars format, where each decides for itself and nothing is rounded."""
    if not promoted:
        return table
    columns = zip(table.column_names, table.columns)
    return _with_columns(table, [_cast_column(array, exact_dtypes(name, array, promoted)) for name, array in columns])


def _with_columns(table: pa.Table, columns: list[ArrowColumn]) -> pa.Table:
    if [column.type for column in columns] == table.schema.types:
        return table
    return pa.Table.from_arrays(columns, names=table.column_names)


def retyped(feature: Feature, targets: Mapping[str, DType]) -> Feature:
    return number_types.with_dtypes(feature, lambda field, dtype: targets.get(field, dtype))


def _cast_column(array: ArrowColumn, targets: Mapping[str, DType]) -> ArrowColumn:
    types = dict(layout.leaf_types(array.type))
    if all(layout.number_dtype(types[field]) == dtype for field, dtype in targets.items()):
        return array
    if layout.number_dtype(array.type) is not None:
        values, nulls = layout.filled(layout.joined(array))
        return layout.from_values(casts.cast(values, targets[""]), nulls)
    feature = retyped(generate_from_arrow_type(array.type), targets)
    return fit.Fitter(fit.Rule.DECLARED).fit(array, feature)


def _number_leaves(array: ArrowColumn) -> list[tuple[str, pa.Array]]:
    leaves = contents.leaves(layout.joined(array))
    return [
        (field, leaf) for field, leaf in leaves if pa.types.is_integer(leaf.type) or pa.types.is_floating(leaf.type)
    ]


def _after_a_narrow_row(value: Any, dtype: DType, first: DType, may_round: bool) -> Any:
    if first == FLOAT16 or dtype.kind != "f":
        return _cast(value, first, exact=not may_round)
    # Floats among ints stay floats, as in stock. `pad_sequence` truncates them there too, but does not wrap them.
    floats = _values_of(value)
    casts.cast(floats[~np.isnan(floats)], first, truncate=True)
    return _promoted(value)


def _dtype_of(value: Any) -> DType | None:
    """Return the dtype of an array or tensor of ints or floats, and None for any other value."""
    dtype = getattr(value, "dtype", None)
    if isinstance(dtype, np.dtype):
        return None if value is np.ma.masked else _BY_SCALAR_TYPE.get(dtype.type)
    if dtype is None or not interop.is_array(value):
        return None
    return _BY_NAME.get(getattr(dtype, "name", None) or str(dtype).removeprefix("torch."))


def _values_of(value: Any) -> Array:
    if type(value) is np.ndarray:
        return value
    values: Array = np.ma.filled(np.asanyarray(interop.unpack(value) if interop.is_array(value) else value), 0)
    return values


def _is_exact_in(values: Array, dtype: DType) -> bool:
    try:
        casts.cast(values, dtype, exact=True)
    except ValueDoesNotFit:
        return False
    return True


def _promoted(value: Any) -> Any:
    dtype = _dtype_of(value)
    return _cast(value, PROMOTED[dtype]) if dtype in PROMOTED else value


def _cast(value: Any, dtype: DType, exact: bool = False) -> Any:
    """Return an array or tensor in this dtype, with its mask and on its device."""
    result = casts.cast(_values_of(value), dtype, exact=exact)
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.MaskedArray(result, np.ma.getmaskarray(value))
    if interop.is_instance(value, "torch", "Tensor") and not value.is_cpu:
        return sys.modules["torch"].from_numpy(result).to(value.device)
    return result
