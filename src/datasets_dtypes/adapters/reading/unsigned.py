"""Which uint64 values a function can get as int64, in which `x - 1` does not wrap around.

The whole column decides, so that each batch and each process of one `map` or `filter` sees the same dtype.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from ...arrays import contents, layout
from ..copies import shallow_copy
from ..internals import Dataset


_ROWS_AT_ONCE = 1000
_INT64_MAX = np.iinfo(np.int64).max


def uint64_maxima(dataset: Dataset, input_columns: str | Sequence[str] | None, batched: bool) -> dict[str, int]:
    """Return the largest value of each uint64 column or field that fits in int64, by its path."""
    names = [input_columns] if isinstance(input_columns, str) else input_columns
    # Stock leaves the single numbers of a numpy row unsigned. Code for ids and hashes counts on that.
    keeps_scalars = dataset._format_type == "numpy" and not batched
    maxima = {}
    for field in dataset._data.table.schema:
        if keeps_scalars and field.type == pa.uint64():
            continue
        if names is None or field.name in names:
            maxima.update(_of_column(dataset, field.name, field.type))
    return maxima


def _of_column(dataset: Dataset, name: str, type: pa.DataType) -> dict[str, int]:
    maxima = {path: 0 for path, leaf in layout.leaf_types(type, name) if leaf == pa.uint64()}
    if not maxima:
        return maxima
    for part in _parts(dataset, name):
        for path, values in contents.leaves(part, name):
            if path in maxima and values.type == pa.uint64():
                largest = int(layout.filled(values)[0].max(initial=0))
                maxima[path] = max(maxima[path], largest)
        maxima = {path: largest for path, largest in maxima.items() if largest <= _INT64_MAX}
        if not maxima:  # a column of hashes is read no further
            break
    return maxima


def _parts(dataset: Dataset, name: str) -> Iterator[pa.Array | pa.ChunkedArray]:
    """Yield the column in parts, without the rows that a selection has dropped."""
    if dataset._indices is None:
        yield from dataset._data.table[name].chunks
        return
    column = shallow_copy(
        dataset, _data=dataset._data.select([name]), _format_type="arrow", _format_kwargs={}, _format_columns=None
    )
    for start in range(0, len(dataset), _ROWS_AT_ONCE):
        yield column[start : start + _ROWS_AT_ONCE][name]
