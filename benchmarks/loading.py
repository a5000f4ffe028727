"""Training batches: one epoch of 100,000 rows from disk, in batches of 256."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import datasets

from . import data
from .case import Case


ROWS, BATCH = 100_000, 256
TIMES = {"tokens": 5, "ragged": 5, "tabular": 1}


def _dataset(folder: Path, name: str) -> datasets.Dataset:
    return datasets.load_from_disk(data.save(folder, name, TIMES[name])).select(range(ROWS)).with_format("torch")


def _epoch(batches):
    def run():
        for batch in batches():
            pass
        return batch

    return run


def _keys() -> np.ndarray:
    return np.array_split(np.random.default_rng(0).permutation(ROWS), range(BATCH, ROWS, BATCH))


def ours(name: str, folder: Path):
    import datasets_dtypes

    pad = {"x": 0} if name == "ragged" else None
    return _epoch(datasets_dtypes.dataloader(_dataset(folder, name), BATCH, shuffle=True, pad=pad).__iter__)


def by_row(name: str, folder: Path):
    import torch

    def pad(rows):
        return torch.nn.utils.rnn.pad_sequence([row["x"] for row in rows], batch_first=True)

    collate = pad if name == "ragged" else None
    return _epoch(torch.utils.data.DataLoader(_dataset(folder, name), BATCH, True, collate_fn=collate).__iter__)


def indexing(name: str, folder: Path):
    dataset, keys = _dataset(folder, name), [key.tolist() for key in _keys()]
    return _epoch(lambda: (dataset[key] for key in keys))


def tensordict(name: str, folder: Path):
    import torch
    from tensordict import TensorDict

    mapped = TensorDict(_dataset(folder, name)[:], [ROWS]).memmap(folder / f"tensordict-{name}")
    return _epoch(torch.utils.data.DataLoader(mapped, BATCH, True, collate_fn=lambda batch: batch).__iter__)


def lance_take(name: str, folder: Path):
    import lance

    table, keys = _dataset(folder, name).data.table, _keys()
    dataset = lance.write_dataset(table, folder / f"lance-{name}", mode="overwrite")
    return _epoch(lambda: (dataset.take(key) for key in keys))


def numpy_padding(folder: Path):
    lists, keys = _dataset(folder, "ragged").data["x"].combine_chunks(), _keys()
    offsets, values = lists.offsets.to_numpy(), lists.values.to_numpy().copy()

    def pad(key):
        starts, lengths = offsets[key], offsets[key + 1] - offsets[key]
        places = np.arange(lengths.max())
        is_filled = places < lengths[:, None]
        padded = np.zeros(is_filled.shape, values.dtype)
        padded[is_filled] = values[(starts[:, None] + places)[is_filled]]
        return padded

    return _epoch(lambda: map(pad, keys))


def _parquet(folder: Path) -> str:
    file = folder / "tokens.parquet"
    if not file.exists():
        pq.write_table(_dataset(folder, "tokens").data.table, file, row_group_size=10_000)
    return str(file)


def _stream(folder: Path) -> datasets.IterableDataset:
    stream = datasets.load_dataset("parquet", data_files=_parquet(folder), split="train", streaming=True)
    return stream.with_format("torch")


def streamed(folder: Path):
    import datasets_dtypes

    return _epoch(datasets_dtypes.dataloader(_stream(folder), BATCH).__iter__)


def streamed_by_row(folder: Path):
    import torch

    return _epoch(torch.utils.data.DataLoader(_stream(folder), BATCH).__iter__)


def parquet_batches(folder: Path):
    read = _epoch(lambda: pq.ParquetFile(_parquet(folder)).iter_batches(BATCH))
    return lambda: read()["x"].flatten().to_numpy()


def _shuffled(name: str, others: dict) -> Case:
    return Case(partial(ours, name), others, on_stock=partial(by_row, name), is_comparable=False)


PEERS = {"ds[indices]": indexing, "TensorDict": tensordict, "Lance": lance_take}
CASES = {
    **{
        f"dataloader, {label}": _shuffled(name, {peer: partial(work, name) for peer, work in PEERS.items()})
        for name, label in (("tokens", "128 int32 tokens"), ("tabular", "16 float64 columns"))
    },
    "dataloader, ragged tokens, padded": _shuffled("ragged", {"NumPy padding": numpy_padding}),
    "dataloader, a Parquet stream": Case(streamed, {"iter_batches": parquet_batches}, on_stock=streamed_by_row),
}
