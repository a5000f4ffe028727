"""What is measured, and the contenders in reading."""

import itertools
from functools import partial
from pathlib import Path

import numpy as np

import datasets

from . import at_tag, data, everyday, files, gathering, loading, selections, streams, writing
from .case import PULL_REQUEST, Case, load


def whole(name: str, folder: Path, format: str | None = "numpy"):
    dataset = load(folder, name, format)
    return lambda: dataset["x"][:]


def numpy_copy(name: str, folder: Path):
    return data.arrays(name)["x"].copy


def polars(name: str, folder: Path):
    import polars as pl

    column, shape = load(folder, name).data["x"], data.arrays(name)["x"].shape[1:]

    def convert():
        series = pl.from_arrow(column, rechunk=False)
        return (series.cast(pl.Array(_leaf(series.dtype), shape)) if shape else series).to_numpy(writable=True)

    return convert


def _leaf(dtype):
    return _leaf(dtype.inner) if hasattr(dtype, "inner") else dtype


def ray(name: str, folder: Path):
    from ray.data._internal.arrow_ops.transform_pyarrow import to_numpy

    column = load(folder, name).data["x"]
    return lambda: _stacked(to_numpy(column, zero_copy_only=False))


def _stacked(array: np.ndarray) -> np.ndarray:
    """Ray leaves a list column as an object array of rows."""
    if array.dtype != object:
        return array
    return np.stack([_stacked(row) for row in array] if array[0].dtype == object else array)


def awkward(name: str, folder: Path):
    import awkward as ak

    column = load(folder, name).data["x"]
    return lambda: ak.to_numpy(ak.from_arrow(column), allow_missing=False)


def requests(rows: int, size: int | None):
    """Random batches, or single rows, without end. The first is the one whose result is compared."""
    picks = np.random.default_rng(1).integers(0, rows, (64, size or 1))
    return itertools.cycle(picks.tolist() if size else picks[:, 0].tolist())


def shuffled(name: str, size: int | None, folder: Path, format: str | None = "numpy", shuffle: bool = True, **options):
    dataset = load(folder, name).with_format(format, **options)
    dataset = dataset.shuffle(seed=0, keep_in_memory=True) if shuffle else dataset
    keys = requests(len(dataset), size)
    return lambda: dataset[next(keys)]


def under_torch_part(folder: Path):
    read = shuffled("tabular", 256, folder, "torch")

    def call():
        datasets.config.LEGACY_DTYPES = "torch"
        batch = read()
        datasets.config.LEGACY_DTYPES = False
        return batch

    return call


def numpy_index(name: str, folder: Path, as_lists: bool = False):
    arrays = data.arrays(name)
    rows = len(next(iter(arrays.values())))
    order, picks = np.random.default_rng(0).permutation(rows), requests(rows, 256)
    keys = itertools.cycle([order[next(picks)] for _ in range(64)])

    def index():
        key = next(keys)
        return {column: array[key].tolist() if as_lists else array[key] for column, array in arrays.items()}

    return index


def epoch(source):
    import torch

    def run():
        loader = torch.utils.data.DataLoader(source, 256, shuffle=True, generator=torch.Generator().manual_seed(0))
        for batch in loader:
            pass
        return batch["x"] if isinstance(batch, dict) else batch[0]

    return run


def tensor_dataset(folder: Path):
    import torch

    return epoch(torch.utils.data.TensorDataset(torch.from_numpy(data.arrays("tokens")["x"])))


def as_array(folder: Path):
    dataset = load(folder, "tokens")
    return lambda: np.asarray(dataset["x"])


def copying_map(name: str, format: str | None, folder: Path, batched: bool = True, **options):
    dataset = load(folder, name, None).with_format(format, **options)
    dataset = dataset if batched else dataset.select(range(2000))
    copy = (
        (lambda table: table.append_column("y", table["x"])) if format == "arrow" else (lambda rows: {"y": rows["x"]})
    )
    file = str(folder / "mapped.arrow")
    return lambda: dataset.map(copy, batched=batched, cache_file_name=file, load_from_cache_file=False).data["y"]


def images_tensor(folder: Path):
    import torch

    tensor = torch.from_numpy(data.arrays("images")["x"])
    return lambda: datasets.Dataset.from_dict({"x": tensor}).data["x"]


def declared_tokens(folder: Path):
    columns, features = data.arrays("tokens"), datasets.Features({"x": datasets.List(datasets.Value("int32"))})
    return lambda: datasets.Dataset.from_dict(columns, features).data["x"]


def ready_table(name: str, folder: Path):
    table = data.table(name)
    return lambda: datasets.Dataset(table).data["x"]


def stream(name: str, how: str, folder: Path, format: str | None = "numpy"):
    dataset = load(folder, name, None).select(range(1000))
    rows = tuple(dataset)
    generated = partial(datasets.IterableDataset.from_generator, lambda: iter(rows))
    source = (
        generated(dataset.features if "features" in how else None)
        if "generator" in how
        else dataset.to_iterable_dataset()
    )
    source = source.with_format(format)
    if "map" in how:
        source = source.map(lambda item: {"y": item["x"]}, batched="batched" in how)
    return lambda: list(source.iter(256) if "batches" in how else source)[-1]


def iterate(name: str, format: str | None, folder: Path):
    dataset = load(folder, name, format).select(range(1000))
    return lambda: list(dataset)[-1]


def python_lists(folder: Path):
    columns = load(folder, "ragged", None)[:]
    return lambda: datasets.Dataset.from_dict(columns).data["x"]


def whole_column(name: str, reference: str) -> Case:
    peers = {"Polars": polars, "Ray Data": ray, "Awkward": awkward, "NumPy copy": numpy_copy}
    others = {peer: partial(peers[peer], name) for peer in sorted(peers, key=lambda peer: peer != reference)}
    return Case(partial(whole, name), others, whole_column=True, trees=PULL_REQUEST, has_peak=True)


def random_rows(name: str) -> Case:
    return Case(partial(shuffled, name, 256), {"NumPy indexing": partial(numpy_index, name)})


def mapped(name: str, **options) -> Case:
    return Case(partial(copying_map, name, "numpy", **options), {"arrow format": partial(copying_map, name, "arrow")})


GATHERED = {"bools": "bools", "times": "timestamps", "nullable": "ints with nulls", "points": "a struct of two floats"}
REFERENCED = {
    "whole column, 1M float64": whole_column("floats", "Polars"),
    "whole column, 20,000 x 384 float32": whole_column("embeddings", "NumPy copy"),
    "whole column, 2,000 x 3x32x32 uint8": whole_column("images", "Polars"),
    "256 shuffled rows, 16 float64 columns": random_rows("tabular"),
    "256 shuffled rows, 128 int32 tokens": random_rows("tokens"),
    "256 shuffled rows, images": random_rows("images"),
    **{
        f"256 shuffled rows, {label}": Case(
            partial(shuffled, name, 256), {"a float column": partial(shuffled, "scores", 256)}, is_comparable=False
        )
        for name, label in GATHERED.items()
    },
    **{
        f"python format, 256 shuffled rows, {name}": Case(
            partial(shuffled, name, 256, format=None), {"NumPy and tolist": partial(numpy_index, name, as_lists=True)}
        )
        for name in ("tabular", "tokens")
    },
    "torch part of the flag, 256 shuffled rows": Case(
        under_torch_part,
        {
            "the two options": partial(
                shuffled, "tabular", 256, format="torch", float_dtype="float32", int_dtype="int64"
            )
        },
    ),
    "ds[i], tokens": Case(
        partial(shuffled, "tokens", None, shuffle=False),
        {"arrow format": partial(shuffled, "tokens", None, format="arrow", shuffle=False)},
    ),
    "DataLoader epoch, tokens": Case(
        lambda folder: epoch(load(folder, "tokens", "torch")), {"TensorDataset": tensor_dataset}
    ),
    "np.asarray(ds['x']), tokens": Case(as_array, {"ds['x'][:]": partial(whole, "tokens")}),
    "batched map, images": mapped("images"),
    "batched map, images, with dtype=None": mapped("images", dtype=None),
    "batched map, 1M float64": mapped("floats"),
    "from_dict, image tensor": Case(images_tensor, {"Dataset(table)": partial(ready_table, "images")}),
    "from_dict, declared tokens": Case(declared_tokens, {"Dataset(table)": partial(ready_table, "tokens")}),
}

STREAMS = ("rows", "batches", "map", "batched map", "generator", "generator with features", "generator, map")
AGAINST_STOCK = {
    **{f"whole column, {name}": Case(partial(whole, name)) for name in data.IRREGULAR},
    **{
        f"{size} shuffled rows, {name}": Case(partial(shuffled, name, size))
        for name in ("tabular", "tokens", *data.IRREGULAR)
        for size in (1, 8, 32, 256)
        if size < 256 or name in data.IRREGULAR
    },
    **{f"iterating, {name}": Case(partial(iterate, name, "numpy")) for name in ("floats", "tokens", *data.IRREGULAR)},
    **{
        f"{format}, {size} shuffled rows, {name}": Case(partial(shuffled, name, size, format=format))
        for format in ("torch", "jax")
        for name, size in (("tokens", 1), ("tokens", 256), ("ragged", 32))
    },
    **{
        f"map by row, {name}": Case(partial(copying_map, name, "numpy", batched=False))
        for name in ("floats", "tokens")
    },
    **{f"stream, {how}, {name}": Case(partial(stream, name, how)) for how in STREAMS for name in ("floats", "tokens")},
}

OTHER_FORMATS = {
    **{
        f"{format or 'python'} format, {label}": Case(partial(shuffled, "tokens", size, format=format))
        for format in (None, "pandas", "arrow")
        for label, size in (("ds[i]", None), ("256 shuffled rows", 256))
        if format or not size
    },
    **{
        f"python format, {size} shuffled rows, {name}": Case(partial(shuffled, name, size, format=None))
        for name in ("tabular", "strings", "structs")
        for size in (1, 8)
    },
    "python format, iterating": Case(partial(iterate, "tokens", None)),
    "python format, map by row": Case(partial(copying_map, "tokens", None, batched=False)),
    "python format, batched map": Case(partial(copying_map, "ragged", None)),
    "python format, from_dict": Case(python_lists),
    "arrow format, batched map": Case(partial(copying_map, "floats", "arrow")),
    "python format, generator stream": Case(partial(stream, "tokens", "generator with features", format=None)),
    "arrow format, generator stream": Case(partial(stream, "tokens", "generator", format="arrow")),
}

CASES = {**REFERENCED, **loading.CASES, **AGAINST_STOCK, **OTHER_FORMATS, **writing.CASES, **writing.JSON}
CASES.update({**files.CASES, **selections.CASES, **gathering.CASES, **at_tag.CASES, **streams.CASES})
CASES.update({**everyday.REFERENCED, **everyday.TRAINER, **everyday.NARROW})
