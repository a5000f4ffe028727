"""The query behind all work on a shuffled, filtered, sorted or selected dataset."""

from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import pyarrow as pa

from datasets import formatting

from ...arrays.gather import compacting
from ...mode import flag
from .. import internals
from ..seam_kinds import UpstreamCall, around
from . import access


Key = int | slice | range | str | Iterable[int]

# `sort` asks for each column, and reads only these.
_sort_keys: ContextVar[Sequence[str] | None] = ContextVar("sort_keys", default=None)


def can_serve(table: internals.Table, key: Key, indices: internals.Table) -> bool:
    # Stock keeps single rows, empty results and the keys that it refuses.
    if isinstance(key, int) or not flag.mode().is_declared:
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


def _gathered(table: internals.Table, columns: Sequence[str] | None, rows: Any, rows_in_all: int) -> pa.Table:
    index = access.index_of(table)
    names = access.names_in(index, columns)
    with index.fetching(names, rows):
        return compacting.table_of(index, names, rows, rows_in_all)


@around
def reads_only_its_keys(call: UpstreamCall) -> Any:
    names = call["column_names"]
    token = _sort_keys.set([names] if isinstance(names, str) else names)
    try:
        return call.run()
    finally:
        _sort_keys.reset(token)


def can_read(dataset: internals.Dataset, key: object) -> bool:
    """Return whether this is a read of rows in the arrow, pandas or polars format."""
    is_table = dataset._format_type in ("arrow", "pandas", "polars")
    is_rows = type(key) is int or isinstance(key, (list, np.ndarray, slice, range))
    return is_table and is_rows and flag.mode().is_declared


def getitem(dataset: internals.Dataset, key: object) -> object:
    columns = None if dataset._output_all_columns else dataset._format_columns
    rows = access.resolve(dataset, key)
    if isinstance(rows, int):
        table = access.subtable(dataset._data, rows, ())
    elif isinstance(rows, np.ndarray) and columns != []:
        rows_in_all = len(rows) if dataset._indices is None else len(dataset)
        table = _gathered(dataset._data, columns, rows, rows_in_all)
    else:
        table = formatting.query_table(dataset._data, key, indices=dataset._indices)
    formatter = formatting.get_formatter(
        dataset._format_type, features=dataset._info.features, **dataset._format_kwargs
    )
    return formatting.format_table(table, key, formatter, dataset._format_columns, dataset._output_all_columns)
