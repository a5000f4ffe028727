"""Why the rows of a column do not make a batch, and what mends that."""

import decimal
from collections.abc import Iterator, Sequence

import numpy as np
import torch


_OTHERWISE = "Leave it out with remove_columns, or pass a collate_fn= that takes it."


def for_column(name: str, rows: Sequence[object]) -> str:
    values = list(_innermost(rows))
    present = [value for value in values if value is not None]
    if any(isinstance(value, (np.datetime64, np.timedelta64)) for value in present):
        return f"torch has no dates or durations. Read it as a count, with with_format(dtype={{{name!r}: 'int64'}})."
    if any(isinstance(value, decimal.Decimal) for value in present):
        return "torch has no decimals. Make them Value('float64') with cast_column."
    if any(row is None for row in rows) and any(map(_is_nested, rows)):
        return "Filter out its null rows."
    if not all(isinstance(value, (torch.Tensor, np.generic, int, float, str, bytes)) for value in present):
        return f"torch has no type for its values. {_OTHERWISE}"
    if len(present) < len(values):
        return f"Replace its nulls with with_format(fill_null={{{name!r}: ...}}), or filter out their rows."
    if any(isinstance(value, (str, bytes)) for value in present):
        return f"Its rows differ in length, and text is not padded. {_OTHERWISE}"
    return f"Its rows differ in length: give it a value to pad with, as in pad={{{name!r}: 0}}."


def _is_nested(row: object) -> bool:
    return isinstance(row, (list, tuple, dict)) or getattr(row, "ndim", 0) > 0


def _innermost(value: object) -> Iterator[object]:
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield from value.flat[:1]
    elif isinstance(value, (list, tuple, np.ndarray)):
        for part in value:
            yield from _innermost(part)
    else:
        yield value
