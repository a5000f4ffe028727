"""Prepare a pandas DataFrame for Arrow, which refuses tensors and N-D arrays in its cells."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from datasets.features.features import require_storage_cast

from ..arrays import interop, layout
from . import encode, fit, to_arrow


def prepare(frame: pd.DataFrame, features: Any = None) -> pd.DataFrame:
    """A shallow copy, in which the columns that Arrow would refuse or change are converted already."""
    prepared = frame
    for position, (name, series) in enumerate(frame.items()):
        array = _convert(str(name), series, (features or {}).get(name))
        if array is not None:
            prepared = frame.copy(deep=False) if prepared is frame else prepared
            chunks = [layout.without_extensions(chunk) for chunk in layout.chunks_of(array)]
            prepared.isetitem(position, pd.arrays.ArrowExtensionArray(pa.chunked_array(chunks)))
    return prepared


def _convert(name: str, series: pd.Series, feature: Any) -> Any:
    if feature is not None and (not fit.is_plain(feature) or require_storage_cast(feature)):
        feature = None  # `from_pandas` casts these itself
    is_odd_number = isinstance(series.dtype, np.dtype) and (series.dtype.kind == "c" or not series.dtype.isnative)
    if is_odd_number or (series.dtype == object and any(map(_holds_arrays, series))):
        return to_arrow.column(name, series, feature).array
    if feature is None:
        return None
    with encode.naming(name):
        try:
            array = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            return to_arrow.column(name, series, feature).array
    return to_arrow.column(name, array, feature).array


def _holds_arrays(cell: Any) -> bool:
    if isinstance(cell, dict):
        return any(map(_holds_arrays, cell.values()))
    if isinstance(cell, (list, tuple)):
        return _holds_arrays(next((item for item in cell if item is not None), None))
    is_odd_scalar = isinstance(cell, (complex, np.complexfloating)) or to_arrow.has_nanoseconds(cell)
    return is_odd_scalar or interop.is_array(cell)
