"""The pull request alone, beside the release: the data on which it could lose."""

import io
from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image

import datasets

from . import data
from .case import Case


ROWS, BATCH = 4000, 32


def _pictures() -> datasets.Dataset:
    file = io.BytesIO()
    PIL.Image.fromarray(data.arrays("images")["x"][0].T).save(file, "PNG")
    features = datasets.Features({"x": datasets.Image()})
    return datasets.Dataset.from_dict({"x": [{"bytes": file.getvalue(), "path": None}] * ROWS}, features)


def _dataset(name: str, folder: Path) -> datasets.Dataset:
    if name == "pictures":
        return _pictures()
    if name == "one chunk":
        return datasets.Dataset(data.table("tokens").rename_columns(["input_ids"]), fingerprint=name)
    dataset = datasets.load_from_disk(data.save(folder, name))
    return dataset.rename_column("x", "input_ids") if name in ("tokens", "ragged") else dataset


def read(name: str, how: str, folder: Path):
    dataset = _dataset(name, folder).with_format("torch")
    order = np.random.default_rng(0).permutation(len(dataset))[:ROWS]
    keys = {
        "rows": range(ROWS // 8),
        "batches": [slice(start, start + BATCH) for start in range(0, ROWS, BATCH)],
        "shuffled": order.reshape(-1, BATCH).tolist(),
    }[how]

    def run():
        for key in keys:
            result = dataset[key]
        return result

    return run


DATA = {
    "fixed tokens": "tokens",
    "ragged tokens": "ragged",
    "tokens in one large chunk": "one chunk",
    "strings": "strings",
    "structs": "structs",
    "images": "pictures",
}
WAYS = ("rows", "batches", "shuffled")
CASES = {
    f"at the tag, {label}, {how}": Case(partial(read, name, how), is_for_tag=True, has_peak=True, is_comparable=False)
    for label, name in DATA.items()
    for how in WAYS
}
