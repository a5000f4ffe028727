"""`load_dataset` on many files, whose types agree or do not."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import datasets

from .case import Case


ROWS_A_FILE = 1000
WRITERS = {
    "parquet": pq.write_table,
    "csv": pyarrow.csv.write_csv,
    "json": lambda table, path: table.to_pandas().to_json(path, orient="records", lines=True),
}


def load(kind: str, count: int, last_is_wider: bool, folder: Path):
    path = folder / f"files-{kind}-{count}-{last_is_wider}"
    if not path.exists():
        path.mkdir()
        numbers = np.arange(ROWS_A_FILE)
        table = pa.table({"id": numbers, "score": numbers, "text": [f"word {number} " * 8 for number in numbers]})
        wider = table.set_column(1, "score", pa.array(numbers + 0.5))
        for number in range(count):
            WRITERS[kind](wider if last_is_wider and number == count - 1 else table, path / f"{number:04}.{kind}")
    return partial(datasets.load_dataset, kind, data_files=str(path / "*"), download_mode="force_redownload")


_case = partial(Case, has_peak=True, is_comparable=False)
CASES = {
    **{f"loading 200 {kind} files that agree": _case(partial(load, kind, 200, False)) for kind in WRITERS},
    "loading 1,000 parquet files, the last wider (stock: all agree)": _case(
        partial(load, "parquet", 1000, True), on_stock=partial(load, "parquet", 1000, False)
    ),
}
