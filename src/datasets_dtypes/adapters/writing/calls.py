"""Tell the columns that a `map` function changed from those that it left alone."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...arrays import interop
from ...features import frames


class Returned(list[Any]):
    """A column, or one cell, on its way from a `map` function to the writer.

    It is a list only because `map` refuses any other class for a batch.
    """

    __slots__ = ("value", "stored", "is_decoded", "tries_old_type")

    def __init__(self, value: Any, stored: Any = None, is_decoded: bool = False, tries_old_type: bool = True) -> None:
        self.value = value
        self.stored = stored  # the Arrow data that the value was read from, if it is unchanged
        self.is_decoded = is_decoded
        self.tries_old_type = tries_old_type

    def __len__(self) -> int:
        if self.stored is None and interop.is_instance(self.value, "tensorflow", "RaggedTensor"):
            return int(self.value.nrows())
        return len(self.value if self.stored is None else self.stored)


def around(
    function: Callable[..., Any],
    inputs: Callable[[Any], tuple[Any, Sequence[Any]]],
    outputs: Callable[[Any, Any, Any], Any],
) -> Callable[..., Any]:
    """`function` between a step that makes its arguments from the source data and one that reads its result."""

    def wrapper(source: Any, /, *extra: Any, **kwargs: Any) -> Any:
        given, args = inputs(source)
        return outputs(source, given, function(*args, *extra, **kwargs))

    async def async_wrapper(source: Any, /, *extra: Any, **kwargs: Any) -> Any:
        given, args = inputs(source)
        return outputs(source, given, await function(*args, *extra, **kwargs))

    return async_wrapper if inspect.iscoroutinefunction(function) else wrapper


def same(returned: Any, given: Any) -> bool:
    """Whether two formatted values have the same dtype, shape, values and nulls. In doubt, they do not."""
    if type(returned) in (bool, int, str, bytes, type(None)) and type(given) is type(returned):
        return bool(returned == given)
    if returned is given or returned is np.ma.masked or given is np.ma.masked:
        return returned is given
    if isinstance(given, Mapping):
        return (
            isinstance(returned, Mapping)
            and returned.keys() == given.keys()
            and all(same(returned[key], given[key]) for key in given)
        )
    if isinstance(given, (list, tuple)) or isinstance(returned, (list, tuple)) or holds_objects(given):
        return _same_items(returned, given)
    if interop.is_image(given):
        is_alike = interop.is_image(returned) and (returned.mode, returned.size) == (given.mode, given.size)
        return is_alike and returned.tobytes() == given.tobytes() and returned.getpalette() == given.getpalette()
    if isinstance(given, (str, bytes)):
        return isinstance(returned, (str, bytes)) and bool(returned == given)
    if hasattr(given, "dtype") and hasattr(returned, "dtype"):
        return _same_arrays(returned, given)
    if type(returned) is not type(given):
        return False
    if isinstance(given, float):
        return repr(returned) == repr(given)  # NaN equals NaN, and -0.0 differs from 0.0
    return type(given).__module__.startswith(("datetime", "decimal", "pandas")) and bool(returned == given)


def holds_objects(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 0


def _same_items(returned: Any, given: Any) -> bool:
    def has_rows(value: Any) -> bool:
        return isinstance(value, (list, tuple)) or (interop.is_array(value) and len(getattr(value, "shape", ())) > 0)

    if not (has_rows(returned) and has_rows(given)):
        return False
    returned, given = list(returned), list(given)
    return len(returned) == len(given) and all(map(same, returned, given))


def _same_arrays(returned: Any, given: Any) -> bool:
    if type(returned).__module__.partition(".")[0] == type(given).__module__.partition(".")[0]:
        if returned.dtype != given.dtype and getattr(given.dtype, "kind", None) != "U":
            return False
    first, second = (value if isinstance(value, np.generic) else interop.unpack(value) for value in (returned, given))
    if not all(isinstance(each, (np.ndarray, np.generic)) for each in (first, second)) or first.shape != second.shape:
        return False
    if first.dtype == object or second.dtype == object:  # TensorFlow's strings and ragged rows
        return same(first.tolist(), second.tolist())
    if first.dtype.kind == second.dtype.kind == "U":
        return bool(np.array_equal(first, second))
    if first.dtype != second.dtype:
        return False
    if isinstance(first, np.ma.MaskedArray) or isinstance(second, np.ma.MaskedArray):
        if not np.array_equal(np.ma.getmaskarray(first), np.ma.getmaskarray(second)):
            return False
        first, second = np.ma.filled(first, 0), np.ma.filled(second, 0)
    return bool(first.tobytes() == second.tobytes())


def frame_to_table(output: Any, table: pa.Table, read: Callable[[pa.Table], Any]) -> Any:
    """A pandas or Polars frame as Arrow, with the columns that it leaves alone taken from `table` itself."""
    is_pandas = isinstance(output, pd.DataFrame)
    if not is_pandas and not interop.is_instance(output, "polars", "DataFrame"):
        return output
    shared = [name for name in table.column_names if list(output.columns).count(name) == 1]
    given: Any = read(table.select(shared)) if shared and len(output) == len(table) else None
    kept = [name for name in shared if type(given) is type(output) and _same_series(output[name], given[name])]
    if is_pandas:
        output = output.copy(deep=False)
        for name in kept:
            output[name] = 0  # holds the column's place
        result = pa.Table.from_pandas(frames.prepare(output))
    else:
        result = output.to_arrow()
    for name in kept:
        result = result.set_column(result.column_names.index(name), name, table[name])
    return result


def _same_series(returned: Any, given: Any) -> bool:
    if not isinstance(given, pd.Series):
        return bool(returned.dtype == given.dtype != sys.modules["polars"].Object and returned.equals(given))
    if returned.dtype.kind == "O" and not isinstance(returned.dtype, pd.StringDtype):
        return given.dtype.kind == "O" and same(list(returned.array), list(given.array))
    return bool(returned.reset_index(drop=True).equals(given.reset_index(drop=True)))
