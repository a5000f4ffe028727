"""The lines of the pull request that keep the declared dtypes. `speed.py` says how to read them."""

import copy
import inspect
import os
from typing import Callable, Optional

import numpy as np
import pyarrow as pa

from datasets import Features, config
from datasets.config import ENV_VARS_TRUE_VALUES
from datasets.features.features import _ArrayXDExtensionType
from datasets.formatting import TensorFormatter
from datasets.iterable_dataset import FormattedExamplesIterable

from .speed import _list_dims


def in_config(LEGACY_DTYPES):
    # Cast ints to int64 and floats to float32 in the tensor formats, whatever their features declare
    LEGACY_DTYPES = os.environ.get("HF_DATASETS_LEGACY_DTYPES", "1").upper() in ENV_VARS_TRUE_VALUES


def in_column_to_numpy(is_number, is_array, dims):
    if not is_number or (not all(dims) if is_array else len(dims) > 1 and config.LEGACY_DTYPES):
        return None


# Arithmetic soon wraps or overflows in these, so the functions of `map` and `filter` still get int64 and float32.
NARROW_TYPES = (np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32, np.float16)
# The writer narrows these to save disk. Nobody declared the narrow type, and models refuse it.
_TOKEN_COLUMNS = ("input_ids", "attention_mask", "token_type_ids", "special_tokens_mask")


def _declared_dtype(pa_type: pa.DataType) -> np.dtype:
    value_type = _list_dims(getattr(pa_type, "storage_type", pa_type))[1]
    is_number = pa.types.is_integer(value_type) or pa.types.is_floating(value_type)
    return np.dtype(value_type.to_pandas_dtype() if is_number else object)


def _with_dtype(value, dtype: np.dtype):
    """The numbers within `value` in this dtype, apart from those that it would change."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):  # ragged lists, or a tensor that NumPy cannot take
        array = np.asarray(None)
    if array.dtype == object and (isinstance(value, list) or array.ndim > 0):
        return [_with_dtype(item, dtype) for item in value]
    if array.size == 0 or array.dtype.kind not in ("f" if dtype.kind == "f" else "iu"):
        return value
    cast = array.astype(dtype, copy=False)
    return cast[()] if cast is array or np.array_equal(cast, array, equal_nan=True) else value


def _extract(self, column: pa.ChunkedArray) -> np.ndarray:
    values = self._arrow_array_to_numpy(column)
    has_nan_rows = column.null_count and isinstance(column.type, _ArrayXDExtensionType) and values.dtype != object
    if has_nan_rows and not config.LEGACY_DTYPES:  # they arrive as float64
        return _with_dtype(values, _declared_dtype(column.type))
    return values


def in_formatter(still_cast):
    # The NumPy types that a tensor format casts to int64 or float32 even with `config.LEGACY_DTYPES` off
    still_cast: tuple[type, ...] = ()


def in_recursive_tensorize(self, data_struct):
    formatters = {key: self.casting(NARROW_TYPES) for key in _TOKEN_COLUMNS if key in data_struct}
    return {key: formatters.get(key, self).recursive_tensorize(value) for key, value in data_struct.items()}


def casting(self, types: tuple[type, ...]) -> "TensorFormatter":
    formatter = copy.copy(self)
    formatter.still_cast += types
    return formatter


def _keeps_dtype(self, value) -> bool:
    if config.LEGACY_DTYPES or not isinstance(value, (np.number, np.ndarray)):
        return False
    return value.dtype.kind in "iuf" and not issubclass(value.dtype.type, self.still_cast)


def python_tensorizer(self, features: Optional[Features]) -> Callable[[dict], dict]:
    """Format rows or batches of Python values. Only declared float64 and narrow ints are spared the casts."""
    spared = {np.float64, np.int8, np.int16, np.int32, np.uint8, np.uint16} - set(self.still_cast)
    dtypes = {field.name: _declared_dtype(field.type) for field in (features or Features()).type}
    dtypes = {name: dtype for name, dtype in dtypes.items() if dtype.type in spared}
    with_casts = self.casting((np.number,))

    def tensorize(name: str, value):
        if config.LEGACY_DTYPES or name not in dtypes:
            return with_casts.recursive_tensorize(value)
        return self.recursive_tensorize({name: _with_dtype(value, dtypes[name])})[name]

    return lambda row: {name: tensorize(name, value) for name, value in row.items()}


def in_tensorize(self, value, default_dtype):
    if self._keeps_dtype(value):
        default_dtype = {}


def in_numpy_tensorize(self, value, default_dtype):
    if self._keeps_dtype(value) and value.dtype != default_dtype["dtype"]:
        default_dtype = {}
        value = np.require(value, requirements="W")  # the cast made a copy, which callers may write to


def in_numpy_scalars(self, value):
    if type(value) in self.still_cast and not config.LEGACY_DTYPES:
        return self._tensorize(np.asarray(value))[()]


def in_map_single(input_formatter):
    input_formatter.still_cast = NARROW_TYPES


def in_mapped_init(ex_iterable):
    if isinstance(ex_iterable, FormattedExamplesIterable):
        ex_iterable.still_cast = NARROW_TYPES


def in_mapped_iter(self, formatter, format_dict):
    format_dict = format_dict and formatter.casting(NARROW_TYPES).python_tensorizer(self.ex_iterable.features)


def in_formatted_class(still_cast):
    still_cast = ()  # a `map` or `filter` sets this for the step that formats its input


def in_formatted_iter(self, formatter):
    formatter.still_cast = self.still_cast


def in_formatted_rows(self, formatter, format_dict):
    format_dict = format_dict and formatter.python_tensorizer(self.features or self.ex_iterable.features)


def in_stream_iter(self, formatter, format_dict):
    format_dict = format_dict and formatter.python_tensorizer(self.features)


def in_fingerprint(func, args, kwargs):
    dataset = args[0] if args else kwargs.get("shard", kwargs.get("self"))
    if not config.LEGACY_DTYPES and getattr(dataset, "_format_type", None) in ("numpy", "torch", "jax", "tensorflow"):
        # What was cached before may hold rounded values, unless the transform only picks rows or sets a format.
        parameters = inspect.signature(func).parameters
        if "new_fingerprint" in parameters and "indices_cache_file_name" not in parameters:
            kwargs = {**kwargs, "declared_dtypes": True}
