"""Tables with over 2**31 values or bytes in a column, whose chunks stock fails to join."""

from collections.abc import Callable, Iterator
from functools import wraps
from types import SimpleNamespace

import pyarrow as pa

from datasets.fingerprint import Hasher

from ...arrays import layout
from ...mode import flag
from ..internals import Dataset


def joined_parts(table: pa.Table) -> Iterator[pa.Table]:
    """The table with its chunks joined, in as many parts as that takes."""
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


def writes_in_parts(write_table: Callable[..., None]) -> Callable[..., None]:
    @wraps(write_table)
    def wrapper(self: object, pa_table: pa.Table, *args: object, **kwargs: object) -> None:
        is_ours = isinstance(pa_table, pa.Table) and flag.writes_exactly()
        for part in joined_parts(pa_table) if is_ours else [pa_table]:
            write_table(self, part, *args, **kwargs)

    return wrapper


def hashes_in_parts(generate_fingerprint: Callable[..., str]) -> Callable[..., str]:
    @wraps(generate_fingerprint)
    def wrapper(dataset: Dataset, *args: object, **kwargs: object) -> str:
        try:
            return generate_fingerprint(dataset, *args, **kwargs)
        except pa.ArrowException as error:
            if not layout.is_overflow(error):
                raise
        hashes = [Hasher.hash(pa.Table.from_batches([batch])) for batch in dataset._data._batches]
        stand_in = SimpleNamespace(**{**vars(dataset), "_data": hashes, "cache_files": dataset.cache_files})
        return generate_fingerprint(stand_in, *args, **kwargs)

    return wrapper
