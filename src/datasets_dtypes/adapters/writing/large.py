"""Tables with over 2**31 values or bytes in a column, whose chunks stock fails to join."""

from collections.abc import Iterator
from types import SimpleNamespace

import pyarrow as pa

from datasets.fingerprint import Hasher

from ...arrays import layout
from ..internals import Dataset
from ..seam_kinds import UpstreamCall, around


def joined_parts(table: pa.Table) -> Iterator[pa.Table]:
    """Yield the table with its chunks joined, in as many parts as that takes."""
    try:
        joined = table.combine_chunks()
    except pa.ArrowException as error:
        if not layout.is_overflow(error) or len(table) < 2:
            raise
    else:
        yield joined
        return
    half = len(table) // 2
    yield from joined_parts(table.slice(0, half))
    yield from joined_parts(table.slice(half))


@around
def writes_in_parts(call: UpstreamCall) -> None:
    table = call["pa_table"]
    is_ours = isinstance(table, pa.Table) and call.mode.writes_exactly
    for part in joined_parts(table) if is_ours else [table]:
        call.replacing(pa_table=part)()


@around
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
