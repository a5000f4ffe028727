"""Tables with over 2**31 values or bytes in a column, whose chunks stock fails to join."""

from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import Any

import pyarrow as pa

from datasets.fingerprint import Hasher

from ...arrays import layout
from ..internals import Dataset
from ..seam_kinds import UpstreamCall


def writes_in_parts(write_table: Callable[..., None]) -> Callable[..., None]:
    """Write a table in halves if stock, whose first step is to join its chunks, finds it too large for that."""

    @wraps(write_table)
    def wrapper(self: Any, pa_table: pa.Table, *args: object, **kwargs: object) -> None:
        rows_before = self._num_examples
        try:
            return write_table(self, pa_table, *args, **kwargs)
        except pa.ArrowException as error:
            can_split = self._num_examples == rows_before and len(pa_table) > 1
            if not (can_split and layout.is_overflow(error)):
                raise
        half = len(pa_table) // 2
        wrapper(self, pa_table.slice(0, half), *args, **kwargs)
        wrapper(self, pa_table.slice(half), *args, **kwargs)

    return wrapper


def hashes_in_parts(call: UpstreamCall) -> object:
    try:
        return call.run()
    except pa.ArrowException as error:
        if not layout.is_overflow(error):
            raise
    dataset: Dataset = call["dataset"]
    hashes = [Hasher.hash(pa.Table.from_batches([batch])) for batch in dataset._data._batches]
    stand_in = SimpleNamespace(**{**vars(dataset), "_data": hashes, "cache_files": dataset.cache_files})
    return call.replacing(dataset=stand_in)()
