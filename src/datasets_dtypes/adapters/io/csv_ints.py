"""CSV columns under a declared int feature. Asked for ints, pandas refuses an empty cell, and may round or wrap."""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, InvalidOperation

import numpy as np
import pyarrow as pa

from datasets.features.features import Value

from ...arrays import layout
from ..internals import Builder
from . import json_files, load_errors


_SAFE_FLOATS = 2**50  # pandas parses decimals roughly, so a larger float may be another int than the one written


def declared_types(builder: Builder) -> dict[str, pa.DataType]:
    """Return the int columns that `features=` or a dataset card declares, unless an option hides their text."""
    has_index = builder.config.index_col is not None and builder.config.index_col is not False
    if json_files.is_undeclared(builder) or has_index or builder.config.converters:
        return {}
    features = builder.config.features or builder.info.features or {}
    types = {name: feature.pa_type for name, feature in features.items() if isinstance(feature, Value)}
    return {name: type for name, type in types.items() if pa.types.is_integer(type)}


def exact(
    builder: Builder,
    name: str,
    parsed: pa.ChunkedArray,
    type: pa.DataType,
    as_text: Callable[[], pa.Table],
    file: object,
) -> pa.ChunkedArray:
    """Return a column whose type pandas has inferred as ints of the declared type. `as_text` reads its chunk again."""
    # Beside an empty cell, pandas takes the lowest int64 for another. With `features=`, stock reads no such chunk.
    may_hide_lowest = type == pa.int64() and parsed.null_count > 0 and builder.config.features is not None
    ints = None if may_hide_lowest else _from_parsed(parsed, type)
    return _from_text(builder, name, as_text()[name], type, file) if ints is None else ints


def _from_parsed(parsed: pa.ChunkedArray, type: pa.DataType) -> pa.ChunkedArray | None:
    """Return what pandas has parsed as ints of this type, or None if only the text can tell that they are exact."""
    if parsed.type == type:
        return parsed
    if layout.number_dtype(parsed.type) is None:
        return None
    if pa.types.is_floating(parsed.type):
        if any((np.abs(layout.filled(chunk)[0]) >= _SAFE_FLOATS).any() for chunk in parsed.chunks):
            return None
    with suppress(pa.ArrowInvalid):
        return parsed.cast(type)
    return None


def _from_text(
    builder: Builder, name: str, texts: pa.ChunkedArray, type: pa.DataType, file: object
) -> pa.ChunkedArray:
    """Return the ints that these cells spell, or raise at the first that is no int of this type."""
    limits = np.iinfo(str(type))
    lowest = int(limits.min)
    highest = int(limits.max)
    ints: list[int | None] = []
    for text in texts.to_pylist():
        if text is None:
            ints.append(None)
            continue
        number = _number_in(builder, text)
        if not (number.is_finite() and lowest <= number <= highest and number == int(number)):
            raise load_errors.for_column(name, f"{text!r} does not fit {type}", file)
        ints.append(int(number))
    return pa.chunked_array([pa.array(ints, type)])


def _number_in(builder: Builder, text: str) -> Decimal:
    """Return the number that a cell spells, or NaN."""
    digits = text.replace(builder.config.thousands or "", "")
    if builder.config.decimal != "." and "." in digits:
        return Decimal("NaN")
    try:
        return Decimal(digits.replace(builder.config.decimal, "."))
    except InvalidOperation:
        return Decimal("NaN")
