"""Read `ds[key]` in the python format and under `with_transform`. The values are stock's, from gathered rows."""

from collections.abc import Callable
from numbers import Integral
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from datasets import formatting
from datasets.features.features import decode_nested_example, require_decoding
from datasets.formatting.formatting import CustomFormatter, PythonArrowExtractor, PythonFormatter

from ...arrays import contents
from ...arrays.casts import Array
from ...arrays.gather import compacting
from ...arrays.gather.copiers import MIN_ROWS_TO_COPY
from ...arrays.gather.table_index import TableIndex
from .. import internals
from ..copies import shallow_copy
from ..internals import TRANSFORM_FORMAT, TRANSFORM_FUNCTION, TRANSFORM_OPTIONS
from ..reading.formatter import are_stock
from . import access, query


_MAX_SLICED_ROWS = 4
_MAX_SLICED_ROWS_PER_COLUMN = 8  # for each column of text, ragged lists or structs, which costs more to gather
_MAX_SLICED_NUMBER_COLUMNS = 4  # with more, a gather wins, since it copies them all in one call
_FORMATTERS = {None: PythonFormatter, "custom": CustomFormatter}
_FORMATTER_METHODS = attrgetter("format_row", "format_batch", "python_arrow_extractor")
_EXTRACTOR_METHODS = attrgetter("extract_row", "extract_batch")


def is_untouched(format: str | None) -> bool:
    """Return whether the format's formatter is stock's own, with no method patched."""
    cls = formatting._FORMAT_TYPES[format]
    return cls is _FORMATTERS[format] and are_stock(_FORMATTER_METHODS(cls) + _EXTRACTOR_METHODS(PythonArrowExtractor))


def read(dataset: internals.Dataset, key: Any, columns: list[str] | None, output_all_columns: bool = False) -> Any:
    format = dataset._format_type
    keywords = dataset._format_kwargs
    has_format = format == "custom" and TRANSFORM_FORMAT in keywords
    is_one_run = isinstance(key, int) or (type(key) is slice and key.step is None and dataset._indices is None)
    can_gather = has_format or not is_one_run
    can_gather = can_gather and is_untouched(format) and not (output_all_columns and columns is not None)
    if can_gather and has_format:
        options = keywords[TRANSFORM_OPTIONS]
        in_format = shallow_copy(dataset, _format_type=keywords[TRANSFORM_FORMAT], _format_kwargs=options)
        if access.can_read(in_format, key):
            return _transformed(in_format, keywords[TRANSFORM_FUNCTION], key, columns)
    elif can_gather and (batch := _python_batch(dataset, key, columns)) is not None:
        batch = dataset._info.features.decode_batch(batch)
        return batch if format is None else keywords["transform"](batch)
    return query.read(dataset, key, columns, output_all_columns)


def _transformed(
    in_format: internals.Dataset, function: Callable[[Any], Any], key: Any, columns: list[str] | None
) -> Any:
    """Read these rows in the format, and apply the transform. It gets a single row as a batch of one."""
    if not isinstance(key, Integral):
        return function(access.read(in_format, key, columns))
    batch = function(access.read(in_format, [int(key)], columns))
    try:
        return {name: values[0] for name, values in batch.items()}
    except (AttributeError, TypeError, IndexError) as error:
        raise TypeError(f"To give one row, a transform must return a dict of sequences, not {batch!r}.") from error


def _sliced_batch(dataset: internals.Dataset, key: Any, columns: list[str] | None) -> dict[str, list[Any]] | None:
    """Read a small batch with one Arrow slice for each row. Return None if a gather would be quicker."""
    if type(key) is not list or not 0 < len(key) <= MIN_ROWS_TO_COPY or set(map(type, key)) != {int}:
        return None
    index = access.index_of(dataset._data)
    names = access.names_in(index, columns)
    number_columns = index.count_fixed(names)
    if number_columns > _MAX_SLICED_NUMBER_COLUMNS or index.is_prefetched:
        return None
    if len(key) > max(_MAX_SLICED_ROWS, _MAX_SLICED_ROWS_PER_COLUMN * (len(names) - number_columns)):
        return None
    if min(key) < 0 or max(key) >= len(dataset):
        return None
    if dataset._indices is not None:
        places = map(access.index_of(dataset._indices).locate, key)
        key = [batch.column(0)[place].as_py() for batch, place in places]
    table = pa.Table.from_batches([batch.slice(place, 1) for batch, place in map(index.locate, key)])
    return {name: table.column(name).to_pylist() for name in names}


def _python_batch(dataset: internals.Dataset, key: Any, columns: list[str] | None) -> dict[str, list[Any]] | None:
    """Return scattered rows as undecoded Python values, or None if the key is no list of rows."""
    if (batch := _sliced_batch(dataset, key, columns)) is not None:
        return batch
    rows = access.resolve(dataset, key)
    if not isinstance(rows, np.ndarray):
        return None
    index = access.index_of(dataset._data)
    names = access.names_in(index, columns)
    with index.fetching(names, rows):
        return _gathered(index, names, rows)


def _gathered(index: TableIndex, names: tuple[str, ...], rows: Array) -> dict[str, list[Any]]:
    batch = {}
    for name, values in index.take(names, rows).items():
        if isinstance(values, pa.Array):
            if not contents.has_null_in_arrayxd(values):
                batch[name] = values.to_pylist()
        elif values.dtype != np.float16:  # whose Python type depends on the release of Arrow
            batch[name] = values.tolist()
    if others := tuple(name for name in names if name not in batch):
        columns = compacting.remaining_columns(index, others, rows).columns
        batch.update(zip(others, (column.to_pylist() for column in columns)))
    return {name: batch[name] for name in names}


def decoded(feature: object, value: object) -> object:
    return decode_nested_example(feature, value) if value is not None and require_decoding(feature) else value


def has_null_row(array: pa.ExtensionArray) -> bool:
    # For an ArrayXD with a variable first dimension, stock reads a null row as NaN, and fails on its batch.
    return bool(array.null_count) and getattr(array.type, "shape")[0] is None


def rows_with_nulls(array: pa.ExtensionArray, _maps_as_pydicts: object = None) -> list[Any]:
    storage: pa.Array = array.storage
    return storage.to_pylist()
