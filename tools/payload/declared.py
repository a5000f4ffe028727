"""The lines of the second pull request, which keeps the declared dtypes. `speed.py` says how to read them."""

import copy
import os
import sys
from typing import Optional

import numpy as np
import pyarrow as pa

from datasets import Dataset, Features, config
from datasets.arrow_writer import OPTIMIZED_INT_TYPE_BY_COL
from datasets.config import ENV_VARS_TRUE_VALUES
from datasets.features.features import _ArrayXDExtensionType
from datasets.formatting import Formatter

from .speed import _LIST_TYPES, _is_number, _unwrap_lists


def in_config(LEGACY_DTYPES):
    # Cast ints to int64 and floats to float32 in the tensor formats, whatever their features declare
    LEGACY_DTYPES = os.environ.get("HF_DATASETS_LEGACY_DTYPES", "1").upper() in ENV_VARS_TRUE_VALUES


def _may_have_nulls(array: pa.Array) -> bool:
    """Look at each depth. A slice of lists shares the values of its whole chunk, whose nulls are already counted."""
    return array.null_count > 0 or (isinstance(array.type, _LIST_TYPES) and _may_have_nulls(array.values))


def in_has_fast_path(column, lengths, value_type):
    if len(lengths) > 1 and not config.LEGACY_DTYPES:
        return _is_number(value_type) and not any(map(_may_have_nulls, column.chunks))


def _extract(self, column: pa.ChunkedArray) -> np.ndarray:
    values = self._arrow_array_to_numpy(column)
    if config.LEGACY_DTYPES or not isinstance(column.type, _ArrayXDExtensionType):
        return values
    # A null row is filled with NaN in float64, though narrower floats can hold NaN too.
    _, value_type = _unwrap_lists(column.type)
    if values.dtype == np.float64 and pa.types.is_floating(value_type):
        return values.astype(value_type.to_pandas_dtype(), copy=False)
    return values


def in_formatter(_kept_dtypes):
    # The dtypes that a tensor format does not cast to int64 or float32, unless `config.LEGACY_DTYPES` is on
    _kept_dtypes = {
        np.dtype(name)
        for name in ("int8", "int16", "int32", "uint8", "uint16", "uint32", "uint64", "float16", "float64")
    }


def widening(self) -> "Formatter":
    """Return a formatter that keeps only float64, and casts the other dtypes as with `config.LEGACY_DTYPES`.

    It is for values that a function computes with, since arithmetic soon wraps in a narrow or unsigned type.
    """
    if config.LEGACY_DTYPES:
        return self
    formatter = copy.copy(self)
    formatter._kept_dtypes = {np.dtype("float64")}
    return formatter


def in_tensorize_fields(self, data_struct):
    return {name: self._for_field(name)._tensorize_fields(value) for name, value in data_struct.items()}


def in_tensorize_list(self, data_struct):
    if isinstance(data_struct, (list, tuple)) and not config.LEGACY_DTYPES:
        return self._stack_mixed_floats(self._recursive_tensorize(data_struct))


def _stack_mixed_floats(self, column):
    """Python rows may mix float32 with float64, which `_consolidate` leaves apart. Stack them in float64."""
    is_apart = isinstance(column, list) or (isinstance(column, np.ndarray) and column.dtype == object)
    dtypes = {getattr(item, "dtype", None) for item in column} if is_apart else set()
    if len(dtypes) > 1 and "float64" in str(dtypes) and all(map(_is_float, column)):
        return self._consolidate([self._tensorize(_cast_float(item, np.float64)) for item in column])
    return column


def _is_float(value) -> bool:
    """Tell whether this is a float, or an array or a tensor of floats in any framework."""
    return isinstance(value, float) or "float" in str(getattr(value, "dtype", None))


def _cast_float(value, dtype: type):
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):  # NumPy cannot read one that has a gradient, or is on a GPU
        return value.to(getattr(torch, dtype.__name__))
    return value.astype(dtype) if isinstance(value, np.number) else np.asarray(value, dtype)


def _for_field(self, name: str) -> "Formatter":
    # The writer narrows token columns to save disk. Nobody declared the narrow type, and models refuse it.
    return self.widening() if name in OPTIMIZED_INT_TYPE_BY_COL else self


def _keeps_dtype(self, value) -> bool:
    if config.LEGACY_DTYPES:
        return False
    return isinstance(value, (np.number, np.ndarray)) and value.dtype in self._kept_dtypes


def in_tensorize(self, value, default_dtype):
    if self._keeps_dtype(value):
        default_dtype = {}


def in_numpy_tensorize(self, value, default_dtype):
    if self._keeps_dtype(value) and "dtype" not in self.np_array_kwargs:
        default_dtype = {}
        value = value.copy()  # as the cast did, so that the caller may write to it


def _float_dtypes(features: Optional[Features]) -> dict[str, type]:
    """Return the dtype of each column that is declared as float32 or float64, or as lists of them."""
    dtypes = {}
    for field in (features or Features()).type:
        _, value_type = _unwrap_lists(field.type)
        if value_type in (pa.float32(), pa.float64()):
            dtypes[field.name] = value_type.to_pandas_dtype()
    return dtypes


def _with_float_dtype(value, dtype: type):
    """Give this dtype to the floats in a value, and leave the rest of it, such as ints and None, as it is."""
    if _is_float(value):
        return _cast_float(value, dtype)
    if not isinstance(value, list):
        return value
    if value and all(isinstance(item, float) for item in value):
        return np.array(value, dtype)
    return [_with_float_dtype(item, dtype) for item in value]


def _with_float_dtypes(example: dict, dtypes: dict[str, type]) -> dict:
    typed = {name: _with_float_dtype(example[name], dtype) for name, dtype in dtypes.items() if name in example}
    return {**example, **typed}


def in_formatted_iter(formatter):
    # These rows go to a function, or come from Python, so no narrow type is known to hold all of them.
    formatter = formatter.widening()


def in_formatted_rows(self):
    float_dtypes = {} if config.LEGACY_DTYPES else _float_dtypes(self.features or self.ex_iterable.features)


def in_formatted_row(format_dict, float_dtypes, example):
    if format_dict and float_dtypes:
        example = _with_float_dtypes(example, float_dtypes)


def in_map_single(input_formatter):
    input_formatter = input_formatter.widening()


def in_fingerprint_wrapper(salt, dataset, kwargs_for_fingerprint):
    if salt is not None:
        kwargs_for_fingerprint.update(salt(dataset))


def _formatted_values_salt(dataset: "Dataset") -> dict:
    """Set apart the cache of a step that stores formatted values. With the casts, it may hold rounded ones."""
    is_tensor_format = dataset._format_type in ("numpy", "torch", "jax", "tensorflow")
    return {"declared_dtypes": True} if is_tensor_format and not config.LEGACY_DTYPES else {}


def _flattening_salt(dataset: "Dataset") -> dict:
    """Do the same for a step that calls `flatten_indices` if there is an indices mapping."""
    return {} if dataset._indices is None else _formatted_values_salt(dataset)


def in_map(self, kwargs_for_fingerprint):
    kwargs_for_fingerprint.update(_formatted_values_salt(self))
