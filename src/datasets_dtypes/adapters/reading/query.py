"""The query behind all work on a shuffled, filtered, sorted or selected dataset."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ...arrays import compacting
from ...mode import flag
from .. import internals
from . import access


Key = int | slice | range | str | Iterable[int]


def can_serve(table: internals.Table, key: Key, indices: internals.Table) -> bool:
    """Stock keeps single rows, empty results and the keys that it refuses."""
    if isinstance(key, int) or not flag.declared():
        return False
    count = indices.table.num_rows
    if isinstance(key, str):
        return count > 0
    rows = access.positions(key, count)
    return isinstance(rows, (range, np.ndarray)) and len(rows) > 0


def selected_rows(table: internals.Table, key: Key, indices: internals.Table) -> pa.Table:
    if isinstance(key, str):
        table = table.select([key])
        key = slice(None)
    positions = access.positions(key, indices.table.num_rows)
    assert isinstance(positions, (range, np.ndarray))
    rows = access.mapped(indices, positions)
    return compacting.table_of(access.index_of(table), rows, indices.table.num_rows, table.fast_gather)
