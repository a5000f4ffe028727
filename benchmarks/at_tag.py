"""The pull request alone, beside the release: the data on which it could lose."""

import io
from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image

import datasets

from . import data
from .case import PULL_REQUEST, Case


ROWS, BATCH = 4000, 32


def _pictures() -> datasets.Dataset:
    file = io.BytesIO()
    PIL.Image.fromarray(data.arrays("images")["x"][0].T).save(file, "PNG")
    features = datasets.Features({"x": datasets.Image()})
    return datasets.Dataset.from_dict({"x": [{"bytes": file.getvalue(), "path": None}] * ROWS}, features)


def _dataset(name: str, folder: Path) -> datasets.Dataset:
    if name == "pictures":
        return _pictures()
    if name == "sound":
        rng = np.random.default_rng(0)
        path = folder / name
        if not path.exists():
            clips = [rng.random(rng.integers(8_000, 24_000), "float32") for _ in range(ROWS)]
            datasets.Dataset.from_dict({"x": clips}).save_to_disk(path)
        return datasets.load_from_disk(path)
    if name == "one chunk":
        return datasets.Dataset(data.table("tokens").rename_columns(["input_ids"]), fingerprint=name)
    dataset = datasets.load_from_disk(data.save(folder, name))
    return dataset.rename_column("x", "input_ids") if name in ("tokens", "ragged") else dataset


def read(name: str, format: str, how: str, folder: Path):
    dataset = _dataset(name, folder).with_format(format)
    if how == "DataLoader":
        return _epoch(dataset.select(range(ROWS // 2)))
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


def _epoch(dataset: datasets.Dataset):
    """The rows are not collated, since the default collate takes no ragged ones."""
    import torch

    loader = torch.utils.data.DataLoader(dataset, BATCH, shuffle=True, collate_fn=len)
    return lambda: sum(loader)


def filtered_stream(format: str, how: str, folder: Path):
    stream = datasets.load_from_disk(data.save(folder, "floats")).select(range(500)).to_iterable_dataset()
    stream = stream.filter(lambda row: row["x"] > 0.1).with_format(format)
    return lambda: list(stream if how == "rows" else stream.iter(BATCH))[-1]


DATA = {
    "fixed tokens": "tokens",
    "ragged tokens": "ragged",
    "flat numbers": "scores",
    "tokens in one large chunk": "one chunk",
    "strings": "strings",
    "structs": "structs",
    "images": "pictures",
    "ragged sound": "sound",
}
READS = {f"{label}, in {format}": (name, format) for format in ("torch", "numpy") for label, name in DATA.items()}
WAYS = ("rows", "batches", "shuffled", "DataLoader")
CASES = {
    f"at the tag, {label}, {how}": Case(partial(read, name, format, how), trees=PULL_REQUEST, is_comparable=False)
    for label, (name, format) in READS.items()
    for how in (WAYS if format == "torch" and name in ("tokens", "ragged", "scores") else WAYS[:3])
}


STREAMS = {f"filtered streams of scalars, in {format}": format for format in ("torch", "numpy")}
CASES |= {
    f"at the tag, {label}, {how}": Case(partial(filtered_stream, format, how), trees=PULL_REQUEST, is_comparable=False)
    for label, format in STREAMS.items()
    for how in WAYS[:2]
}
