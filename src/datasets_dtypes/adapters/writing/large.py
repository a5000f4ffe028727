"""Tables with over 2**31 values or bytes in a column, whose chunks stock fails to join."""

from types import SimpleNamespace

import pyarrow as pa

from datasets.fingerprint import Hasher

from ...arrays import layout
from ..internals import Dataset
from ..seam_kinds import UpstreamCall


def writes_in_parts(call: UpstreamCall) -> None:
    """Write a table in halves if stock, whose first step is to join its chunks, finds it too large for that."""
    _write(call, call["pa_table"])


def _write(call: UpstreamCall, table: pa.Table) -> None:
    rows_before = call["self"]._num_examples
    try:
        call.replacing(pa_table=table)()
        return
    except pa.ArrowException as error:
        can_split = call["self"]._num_examples == rows_before and len(table) > 1
        if not (can_split and layout.is_overflow(error)):
            raise
    half = len(table) // 2
    _write(call, table.slice(0, half))
    _write(call, table.slice(half))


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
