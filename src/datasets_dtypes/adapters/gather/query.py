"""Select the rows of a shuffled, filtered, sorted or selected dataset as an Arrow table, for exports and `map`."""

from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import pyarrow as pa

from datasets import formatting

from ...arrays.gather import compacting
from .. import internals
from ..seam_kinds import UpstreamCall
from . import access


Key = int | slice | range | str | Iterable[int]

# Upstream's `sort` queries all columns, but uses only these.
_sort_keys: ContextVar[Sequence[str] | None] = ContextVar("sort_keys", default=None)


def can_select(table: internals.Table, key: Key, indices: internals.Table) -> bool:
    # Stock's code still handles single rows, empty results and invalid keys.
    if isinstance(key, int):
        return False
    count = indices.table.num_rows
    if isinstance(key, str):
        return count > 0
    rows = access.positions(key, count)
    return isinstance(rows, (range, np.ndarray)) and len(rows) > 0


def selected_rows(table: internals.Table, key: Key, indices: internals.Table) -> pa.Table:
    columns = [key] if isinstance(key, str) else _sort_keys.get()
    positions = access.positions(slice(None) if isinstance(key, str) else key, indices.table.num_rows)
    assert isinstance(positions, (range, np.ndarray))
    return _gathered(table, columns, access.mapped(indices, positions), indices.table.num_rows)


def _gathered(table: internals.Table, columns: Sequence[str] | None, rows: Any, selection_size: int) -> pa.Table:
    index = access.index_of(table)
    names = access.names_in(index, columns)
    with index.fetching(names, rows):
        return compacting.table_of(index, names, rows, selection_size)


def gathers_only_sort_keys(call: UpstreamCall) -> Any:
    names = call["column_names"]
    token = _sort_keys.set([names] if isinstance(names, str) else names)
    try:
        return call.run()
    finally:
        _sort_keys.reset(token)


def can_read(dataset: internals.Dataset, key: object) -> bool:
    """Return whether this is a read of rows in one of stock's formats that makes no tensors."""
    format = dataset._format_type
    is_known = format in ("custom", "arrow", "pandas", "polars") or (format is None and not dataset._format_kwargs)
    return is_known and not isinstance(key, (str, bool))


def read(dataset: internals.Dataset, key: object, columns: list[str] | None, output_all_columns: bool) -> object:
    """Select the rows as a table, and hand that to the dataset's own formatter."""
    needed = None if output_all_columns else columns
    rows = access.resolve(dataset, key)
    if isinstance(rows, (int, range)):
        table = access.subtable(dataset._data, rows, ())
    elif rows is not None and needed != []:
        selection_size = len(rows) if dataset._indices is None else len(dataset)
        table = _gathered(dataset._data, needed, rows, selection_size)
    else:
        table = formatting.query_table(dataset._data, key, indices=dataset._indices)
    features = dataset._info.features
    formatter = formatting.get_formatter(dataset._format_type, features=features, **dataset._format_kwargs)
    return formatting.format_table(table, key, formatter, columns, output_all_columns)
