"""Whether a function can get uint64 values as int64, in which `x - 1` does not wrap around.

One call of `map` or `filter` decides once for all its columns and rows, since NumPy computes a mix of uint64 and int64
in float64.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from ...arrays import contents, layout
from ...arrays.plan import Promotion
from ..copies import shallow_copy
from ..internals import Dataset


_ROWS_AT_ONCE = 1000
_INT64_MAX = np.iinfo(np.int64).max


def promotion_for(dataset: Dataset, input_columns: str | Sequence[str] | None, batched: bool) -> Promotion:
    names = [input_columns] if isinstance(input_columns, str) else input_columns
    given = [field for field in dataset._data.table.schema if names is None or field.name in names]
    fields = [field for field in given if layout.has_part(field.type, pa.types.is_uint64)]
    are_scalars = not batched and {field.type for field in fields} == {pa.uint64()}
    if are_scalars and dataset._format_type == "numpy":
        # Stock leaves the single numbers of a numpy row unsigned. Code such as `hash % buckets` counts on that.
        return Promotion(kept_columns={field.name for field in given if pa.types.is_unsigned_integer(field.type)})
    largest = 0
    for field in fields:
        for part in _parts(dataset, field.name):
            largest = max(largest, _largest_uint64(part))
            if largest > _INT64_MAX:  # a column of hashes is read no further
                return Promotion()
    return Promotion(uint64_maximum=largest)


def _largest_uint64(part: pa.Array | pa.ChunkedArray) -> int:
    leaves = [values for _, values in contents.leaves(part) if values.type == pa.uint64()]
    return max((int(layout.filled(values)[0].max(initial=0)) for values in leaves), default=0)


def _parts(dataset: Dataset, name: str) -> Iterator[pa.Array | pa.ChunkedArray]:
    """Yield the column in parts, without the rows that a selection has dropped."""
    if dataset._indices is None:
        yield from dataset._data.table[name].chunks
        return
    data = dataset._data.select([name])
    column = shallow_copy(dataset, _data=data, _format_type="arrow", _format_kwargs={}, _format_columns=None)
    for start in range(0, len(dataset), _ROWS_AT_ONCE):
        yield column[start : start + _ROWS_AT_ONCE][name]
