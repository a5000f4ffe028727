"""The benchmark datasets: memory-mapped from `save_to_disk`, in chunks of 1,000 rows."""

from pathlib import Path

import numpy as np
import pyarrow as pa


def lists(array: np.ndarray) -> pa.Array:
    values = pa.array(array.ravel())
    for size in reversed(array.shape[1:]):
        values = pa.ListArray.from_arrays(np.arange(0, len(values) + 1, size, dtype="int32"), values)
    return values


def arrays(name: str) -> dict[str, np.ndarray]:
    """The columns of a rectangular dataset, in RAM."""
    rng = np.random.default_rng(0)
    return {
        "floats": lambda: {"x": rng.random(1_000_000)},
        "embeddings": lambda: {"x": rng.random((20_000, 384), dtype="float32")},
        "images": lambda: {"x": rng.integers(0, 256, (2_000, 3, 32, 32), dtype="uint8")},
        "tabular": lambda: {f"x{number}": rng.random(200_000) for number in range(16)},
        "tokens": lambda: {"x": rng.integers(0, 30_000, (20_000, 128), dtype="int32")},
    }[name]()


def table(name: str) -> pa.Table:
    if name in RECTANGULAR:
        return pa.table({column: lists(array) for column, array in arrays(name).items()})
    rng, rows = np.random.default_rng(0), 20_000
    offsets = np.append(0, rng.integers(8, 128, rows).cumsum()).astype("int32")
    numbers = rng.integers(0, 30_000, offsets[-1], dtype="int32")
    column = {
        "ragged": lambda: pa.ListArray.from_arrays(offsets, numbers),
        "strings": lambda: pa.array([f"word {number} " * (1 + number % 8) for number in numbers[:rows]]),
        "nullable": lambda: pa.array(numbers[:rows], mask=rng.random(rows) < 0.1),
        "scores": lambda: pa.array(numbers[:rows] / 7),
        "bools": lambda: pa.array(numbers[:rows] % 2 == 0),
        "times": lambda: pa.array(numbers[:rows].astype("datetime64[us]")),
        "points": lambda: pa.StructArray.from_arrays([numbers[:rows] / 2, numbers[:rows] / 4], ["a", "b"]),
        "structs": lambda: pa.StructArray.from_arrays([numbers[:rows], numbers[:rows] / 4], ["id", "score"]),
        "text": lambda: pa.array([f"word {number} " * (4 + number % 32) for number in numbers[:rows]]),
        "chats": lambda: pa.array([_chat(number) for number in numbers[:rows]]),
    }[name]()
    return pa.table({"x": column})


def _chat(number: int) -> list[dict[str, str]]:
    return [{"role": role, "content": f"word {number} " * 6} for role in ("user", "assistant")] * (1 + number % 2)


RECTANGULAR = ("floats", "embeddings", "images", "tabular", "tokens")
IRREGULAR = ("ragged", "strings", "nullable", "structs")


def save(folder: Path, name: str, times: int = 1) -> Path:
    import datasets

    path = folder / f"{name}-{times}"
    if not path.exists():
        datasets.Dataset(pa.concat_tables([table(name)] * times), fingerprint=path.name).save_to_disk(path)
    return path
