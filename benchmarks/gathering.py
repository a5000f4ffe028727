"""Work after a `shuffle` or `select` in which a gather could do more than it is asked to."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

import datasets

from . import data
from .case import Case


def write(file: Path, tables) -> str:
    """An Arrow file with one chunk for each table, unless it exists."""
    if not file.exists():
        tables = iter(tables)
        first = next(tables)
        with pa.ipc.new_stream(str(file), first.schema) as stream:
            stream.write_table(first)
            for table in tables:
                stream.write_table(table)
    return str(file)


def blobs(folder: Path, chunks: list[tuple[int, int]]) -> str:
    """Each chunk is given by its rows, and the bytes of "blob" in each."""
    tables = (pa.table({"k": np.arange(count), "blob": [b"x" * size] * count}) for count, size in chunks)
    return write(folder / f"blobs-{len(chunks)}.arrow", tables)


def _shuffled(file: str) -> datasets.Dataset:
    return datasets.Dataset.from_file(file).shuffle(seed=0, keep_in_memory=True)


def sort_beside_heavy_rows(folder: Path):
    dataset = _shuffled(blobs(folder, [(1000, 1)] * 71 + [(400, 100_000)] * 8))
    return partial(dataset.sort, "k", load_from_cache_file=False)


def one_column_in_pandas(folder: Path):
    dataset = _shuffled(blobs(folder, [(1000, 10_000)] * 5)).with_format("pandas", columns=["k"])
    return lambda: dataset[:]


def batches_with_a_null_inner_list(folder: Path):
    count = 1_000_000
    is_null = pa.array(np.arange(2 * count) == 3)
    inner = pa.ListArray.from_arrays(np.arange(2 * count + 1, dtype="i4"), np.zeros(2 * count, "f4"), mask=is_null)
    outer = pa.ListArray.from_arrays(np.arange(count + 1, dtype="i4") * 2, inner)
    keys = np.random.default_rng(0).integers(0, count, (20, 64)).tolist()

    def run():
        dataset = datasets.Dataset(pa.table({"x": outer}), fingerprint="nulls")
        return [dataset[key] for key in keys]

    return run


def first_wide_batches(size: int, folder: Path):
    numbers = pa.array(np.arange(100), mask=np.arange(100) % 7 == 0)
    file = write(folder / "wide.arrow", [pa.table({f"c{number}": numbers for number in range(100)})] * 100)
    keys = np.random.default_rng(0).integers(0, 10_000, (6, size)).tolist()
    opened = datasets.Dataset.from_file(file)

    def run():
        dataset = datasets.Dataset(opened.data.table.slice(0), opened.info, fingerprint="wide")  # not yet indexed
        return [dataset[key] for key in keys]

    return run


def ragged_to_pandas(folder: Path):
    return datasets.load_from_disk(data.save(folder, "ragged", 5)).shuffle(seed=0, keep_in_memory=True).to_pandas


def map_in_memory(folder: Path):
    dataset = datasets.load_from_disk(data.save(folder, "tokens", 10)).shuffle(seed=0, keep_in_memory=True)
    options = {"batched": True, "keep_in_memory": True, "load_from_cache_file": False}
    return partial(dataset.map, lambda _, numbers: {"y": numbers}, with_indices=True, **options)


_case = partial(Case, has_peak=True, is_comparable=False)
CASES = {
    "gather, `sort` beside 320 MB of heavy rows in the last chunks": _case(sort_beside_heavy_rows),
    "gather, pandas with `columns=` beside long values": _case(one_column_in_pandas),
    "gather, 20 batches from 1M rows with one null inner list": _case(batches_with_a_null_inner_list),
    **{
        f"gather, the first six batches of {size} rows, 100 nullable columns": _case(partial(first_wide_batches, size))
        for size in (32, 256)
    },
    "gather, `to_pandas` of ragged tokens": _case(ragged_to_pandas),
    "gather, a `map` in memory": _case(map_in_memory),
}
