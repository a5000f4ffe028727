"""Work with no tensor format, `Trainer`'s batches, large rows, and a `map` on narrow columns."""

import itertools
from functools import partial
from pathlib import Path

import numpy as np

import datasets

from . import data
from .case import Case, load


SIZES = (1, 2, 8, 32, 64, 256)


def _keys(rows: int, size: int):
    return itertools.cycle(np.random.default_rng(1).integers(0, rows, (64, size)).tolist())


def _saved(folder: Path, name: str, make) -> datasets.Dataset:
    if not (folder / name).exists():
        datasets.Dataset.from_dict(make()).save_to_disk(folder / name)
    return datasets.load_from_disk(folder / name)


def on_column(use, name: str, folder: Path):
    numbers = np.arange(100_000) % 7
    column = _saved(folder, name, lambda: {"x": numbers if name == "labels" else numbers / 7})["x"]
    return partial(use, column)


def by_index(is_column: bool, folder: Path):
    dataset = load(folder, "scores", None).shuffle(seed=0)
    source = dataset["x"] if is_column else dataset
    return lambda: [source[number] for number in range(200)]


def as_tensor(read, folder: Path):
    import torch

    split = load(folder, "scores", None).train_test_split(0.1, seed=0)["test"]
    return lambda: torch.tensor(read(split["x"]))


def _tokenized(folder: Path) -> datasets.Dataset:
    def make():
        ids = data.table("ragged")["x"].to_pylist()
        masks = {
            name: [[value] * len(row) for row in ids] for name, value in [("attention_mask", 1), ("token_type_ids", 0)]
        }
        return {"input_ids": ids, **masks, "label": [len(row) % 2 for row in ids]}

    return _saved(folder, "tokenized", make)


def tokenized_rows(size: int, folder: Path):
    dataset = _tokenized(folder)
    keys = _keys(len(dataset), size)
    return lambda: dataset.__getitems__(next(keys))


def for_trainer(size: int, is_stock: bool, folder: Path):
    import transformers

    import datasets_dtypes

    tokenizer = transformers.BertTokenizer(vocab={"[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3, "[MASK]": 4})
    collate = (transformers.DataCollatorWithPadding if is_stock else datasets_dtypes.collator)(tokenizer)
    read = tokenized_rows(size, folder)
    return lambda: collate(read())


def for_causal_model(size: int, is_stock: bool, folder: Path):
    import transformers

    import datasets_dtypes

    tokenizer = transformers.BertTokenizer(vocab={"[UNK]": 1, "[CLS]": 2, "[SEP]": 3, "[MASK]": 4, "[PAD]": 2**30})
    if is_stock:
        collate = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    else:
        collate = datasets_dtypes.collator(tokenizer, causal=True)
    dataset = _tokenized(folder).select_columns(["input_ids", "attention_mask"])
    keys = _keys(len(dataset), size)
    return lambda: collate(dataset.__getitems__(next(keys)))


def images(way: str, folder: Path):
    dataset = load(folder, "images").shuffle(seed=0, keep_in_memory=True)
    if way != "format":
        dataset = dataset.with_transform(lambda batch: batch, **({"format": "numpy"} if way == "arrays" else {}))
    keys = _keys(len(dataset), 64)
    return lambda: dataset[next(keys)]


def mapped_stream(reader: str, folder: Path):
    import torch

    import datasets_dtypes

    stream = load(folder, "tokens", None).select(range(4096)).to_iterable_dataset()
    stream = stream.map(lambda batch: {"n": [len(row) for row in batch["x"]]}, batched=True).with_format("torch")
    read = {
        "dataloader": datasets_dtypes.dataloader,
        "DataLoader": torch.utils.data.DataLoader,
        "iter": type(stream).iter,
    }
    return lambda: list(read[reader](stream, 256))[-1]


def _large_rows(name: str) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    if name == "activations":
        return [rng.random((rng.integers(64, 512), 512), "float32") for _ in range(200)]
    return [rng.integers(0, 256, (*rng.integers(128, 256, 2), 3), "uint8") for _ in range(200)]


def large_rows(name: str, folder: Path):
    dataset = _saved(folder, name, lambda: {"x": _large_rows(name)}).with_format("numpy")
    keys = _keys(len(dataset), 16)
    return lambda: dataset[next(keys)]


def copied_rows(name: str, folder: Path):
    rows = _large_rows(name)
    keys = _keys(len(rows), 16)
    return lambda: {"x": [rows[number].copy() for number in next(keys)]}


def narrow_map(format: str, function, batched: bool, folder: Path):
    def make():
        return {"x": data.arrays("images")["x"].reshape(2000, -1) // 4, "n": np.arange(2000, dtype="int16")}

    dataset = _saved(folder, "pixels", make).select(range(2000 if batched else 500)).with_format(format)
    return lambda: dataset.map(function, batched=batched, keep_in_memory=True, load_from_cache_file=False)


REFERENCED = {
    **{
        f"python format, {label}(ds['x']), {name}": Case(
            partial(on_column, use, name), {"`[:]`": partial(on_column, lambda column: column[:], name)}
        )
        for label, use in [("list", list), ("np.array", np.array)]
        for name in ("labels", "fractions")
    },
    "python format, column[i]": Case(partial(by_index, True), {"ds[i]": partial(by_index, False)}),
    "python format, torch.tensor(column)": Case(
        partial(as_tensor, lambda column: column), {"its `[:]`": partial(as_tensor, lambda column: column[:])}
    ),
    "64 shuffled images under a transform": Case(
        partial(images, "arrays"),
        {"the numpy format": partial(images, "format")},
        on_stock=partial(images, "lists"),
        is_comparable=False,
    ),
    "dataloader, a stream with a batched map": Case(
        partial(mapped_stream, "dataloader"),
        {"the stream's iter": partial(mapped_stream, "iter")},
        on_stock=partial(mapped_stream, "DataLoader"),
    ),
    **{
        f"16 shuffled rows, {label}": Case(
            partial(large_rows, name), {"a copy of each row": partial(copied_rows, name)}
        )
        for name, label in [("activations", "(n, 512) activations"), ("photos", "images of many sizes, as lists")]
    },
}
TRAINER = {
    **{f"tokenized rows, read, {size}": Case(partial(tokenized_rows, size)) for size in SIZES},
    **{
        f"tokenized rows, read and padded, {size}": Case(
            partial(for_trainer, size, False), on_stock=partial(for_trainer, size, True)
        )
        for size in SIZES
    },
    **{
        f"tokenized rows, the same with causal labels, {size}": Case(
            partial(for_causal_model, size, False), on_stock=partial(for_causal_model, size, True)
        )
        for size in SIZES
    },
}
FUNCTIONS = {
    "left alone": lambda item: item,
    "a new column": lambda item: {"y": item["x"] * 2 + 1},
    "overwritten": lambda item: {"x": item["x"] * 2 + 1},
    "arithmetic on scalars": lambda item: {"y": item["n"] * 2 + 1},
}
WAYS = [(format, way) for format in ("numpy", "torch") for way in ("batch", "row")]
NARROW = {
    f"narrow map, {label}, {format} by {way}": Case(
        partial(narrow_map, format, function, way == "batch"), has_peak=True
    )
    for label, function in FUNCTIONS.items()
    for format, way in WAYS
}
