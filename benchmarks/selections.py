"""Work after `shuffle`, on 100,000 memory-mapped rows."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

import datasets

from . import data
from .case import Case


ROWS = 100_000
DATA = {"tokens": "tokens", "text": "text", "a table of numbers": "tabular", "chats": "chats"}
CONTIGUOUS, TAKE = "contiguous", "Table.take"


def dataset(folder: Path, name: str, rows: int = ROWS) -> datasets.Dataset:
    path = folder / f"selection-{name}-{rows}"
    if not path.exists():
        part = data.table(name)
        table = pa.concat_tables([part] * -(-rows // len(part))).slice(0, rows)
        keys = pa.array(np.random.default_rng(0).permutation(rows))
        datasets.Dataset(table.append_column("key", keys), fingerprint=path.name).save_to_disk(path)
    return datasets.load_from_disk(path)


def jobs(ds: datasets.Dataset, folder: Path) -> dict:
    file = str(folder / "selection.arrow")
    to_file = {"cache_file_name": file, "new_fingerprint": "new"}
    count = {"batched": True, "load_from_cache_file": False, **to_file}
    return {
        "flatten_indices": lambda: (Path(file).unlink(missing_ok=True), ds.flatten_indices(**to_file)),
        "save_to_disk": lambda: ds.save_to_disk(folder / "selection"),
        "to_parquet": lambda: ds.to_parquet(folder / "selection.parquet"),
        "batched map": lambda: ds.map(lambda batch: {"y": batch["key"]}, **count),
        "to_pandas": ds.to_pandas,
        "sort": lambda: ds.sort("key", load_from_cache_file=False),
    }


def work(name: str, job: str, is_shuffled: bool, folder: Path, rows: int = ROWS):
    ds = dataset(folder, name, rows)
    return jobs(ds.shuffle(seed=0, keep_in_memory=True) if is_shuffled else ds, folder)[job]


def take(name: str, folder: Path):
    table = dataset(folder, name).data.table.combine_chunks()
    return partial(table.take, np.random.default_rng(0).permutation(ROWS))


JOBS = list(jobs(datasets.Dataset, Path()))
CASES = {
    f"after shuffle, {label}, {job}": Case(
        partial(work, name, job, True),
        {CONTIGUOUS: partial(work, name, job, False), TAKE: partial(take, name)},
        is_comparable=False,
    )
    for label, name in DATA.items()
    for job in JOBS
}
