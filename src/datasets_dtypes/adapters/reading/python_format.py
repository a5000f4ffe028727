"""`ds[key]` in the python format and under `with_transform`: stock's values, from gathered rows."""

from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from datasets import formatting
from datasets.formatting.formatting import CustomFormatter, PythonArrowExtractor, PythonFormatter

from ...arrays import layout
from ...mode import flag
from .. import internals
from . import access
from .formatter import are_stock


_FORMATTERS = {None: PythonFormatter, "custom": CustomFormatter}
_STEPS = attrgetter("format_batch", "python_arrow_extractor")


def can_read(dataset: internals.Dataset, key: Any = None) -> bool:
    format = dataset._format_type
    return (
        (format == "custom" or (format is None and not dataset._format_kwargs))
        and not isinstance(key, (str, bool))
        and flag.declared()
    )


def getitem(dataset: internals.Dataset, key: Any) -> Any:
    format = dataset._format_type
    columns = dataset._format_columns
    table = dataset._data
    formatter = formatting.get_formatter(format, features=dataset._info.features, **dataset._format_kwargs)
    is_one_row = type(key) is list and len(key) == 1 and type(key[0]) is int  # which is quicker to slice
    rows = access.resolve(dataset, key[0] if is_one_row else key)
    if rows is None:
        queried = formatting.query_table(table, key, indices=dataset._indices)
    elif not isinstance(rows, np.ndarray):
        queried = access.subtable(table, rows, [])
    elif _is_untouched(formatter, format) and not (dataset._output_all_columns and columns is not None):
        batch = formatter.python_features_decoder.decode_batch(_gathered(table, rows, columns))
        return batch if format is None else formatter.transform(batch)
    else:
        queried = table.fast_gather(rows)
    return formatting.format_table(queried, key, formatter, columns, dataset._output_all_columns)


def _is_untouched(formatter: Any, format: str | None) -> bool:
    return type(formatter) is _FORMATTERS[format] and are_stock(
        (*_STEPS(type(formatter)), PythonArrowExtractor.extract_batch)
    )


def _gathered(table: internals.Table, rows: Any, columns: list[str] | None) -> dict[str, list[Any]]:
    index = access.index_of(table)
    names = index.names if columns is None else tuple(name for name in index.names if name in columns)
    batch = {}
    for name, values in index.take(names, rows).items():
        if isinstance(values, pa.Array):
            if not layout.has_null_in_arrayxd(values):
                batch[name] = values.to_pylist()
        elif values.dtype != np.float16:  # whose Python type depends on the release of Arrow
            batch[name] = values.tolist()
    if others := [name for name in names if name not in batch]:
        # In Array2D to Array5D, a null turns the ints of its whole chunk into floats. Stock's chunks have one row.
        by_row = any(layout.holds_extension(index.schema.field(name).type) for name in others)
        queried = table.fast_gather(rows) if by_row else access.subtable(table, rows, others)
        batch.update((name, queried[name].to_pylist()) for name in others)
    return {name: batch[name] for name in names}


def can_split(dataset: internals.Dataset) -> bool:
    """What a transform returns is left for stock to index."""
    return dataset._format_type is None and flag.declared()
