"""The errors for values that a loader would change. None is a `ValueError`, which loaders catch and skip."""

import numpy as np
import pyarrow as pa

from datasets.exceptions import DatasetGenerationError

from ...arrays import contents, layout
from ...features import fit


LONG = 2**53  # from here on, float64 lacks some ints
DECLARE = "Declare its type with features=."
DECLARE_ANOTHER = "Give features= a type that holds it."


def for_column(name: str, reason: str, file: object = None, way_out: str = DECLARE) -> DatasetGenerationError:
    source = "" if file is None else f", as {file} shows"
    error = DatasetGenerationError(f"Column {name!r} cannot be loaded{source}: {reason}. {way_out}")
    error.column = name
    return error


def for_long_int(name: str, value: int, file: object = None) -> DatasetGenerationError:
    return for_column(name, f"{value} is not exact in float64, the type of the values beside it", file)


def has_long_floats(column: pa.ChunkedArray, bound: int = LONG) -> bool:
    """Return whether any value, at any depth, may be an int that was rounded when it was parsed."""
    if not layout.has_part(column.type, pa.types.is_float64):
        return False
    floats = (values for _, values in contents.leaves(column) if values.type == pa.float64())
    return any((np.abs(layout.filled(values)[0]) >= bound).any() for values in floats)


def is_rounded_in_floats(value: object) -> bool:
    return type(value) is int and abs(value) > LONG and (abs(value) >= 2**1023 or float(value) != value)


def check_overflow(name: str, column: pa.ChunkedArray, declared: pa.DataType, file: object = None) -> None:
    """Raise if a finite value would be infinite in the declared type."""
    if column.type == declared:
        return
    targets = [(path, type) for path, type in layout.leaf_types(declared) if type in (pa.float16(), pa.float32())]
    try:
        fit.check_range(column, dict(targets))
    except fit.DoesNotFit as misfit:
        raise for_column(name, misfit.reason, file, DECLARE_ANOTHER) from None
