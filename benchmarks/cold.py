"""Reads from files that are not in the page cache. The bytes from disk are those of the process's own counters.

`python -m benchmarks.cold FOLDER GB` runs the comparison with Lance on a file of that size, such as one over memory.
"""

import io
import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image
import pyarrow as pa

from . import compare, data, gathering, worker
from .case import OURS, STOCK


BATCH, BATCHES, PAGE = 256, 5, 4096
FORCED = "ours, with DATASETS_DTYPES_PREFETCH=1"
CONTENDERS = (STOCK, OURS, FORCED)


def _chunk(name: str) -> pa.Table:
    rng = np.random.default_rng(0)
    if name == "embeddings":
        return pa.table({"x": data.lists(rng.random((1000, 1024), "float32"))})
    if name == "ragged tokens":
        return pa.table({"x": [rng.integers(0, 30_000, rng.integers(64, 2048), "int32") for _ in range(1000)]})
    PIL.Image.fromarray(rng.integers(0, 256, (64, 64, 3), "uint8")).save(file := io.BytesIO(), "PNG")
    return pa.table({"x": [{"bytes": file.getvalue(), "path": "a.png"}] * 1000})


NAMES = ("embeddings", "ragged tokens", "encoded images")


def _file(folder: Path, name: str, gigabytes: float) -> str:
    chunk = _chunk(name)
    return gathering.write(folder / f"cold-{name}-{gigabytes}.arrow", [chunk] * int(gigabytes * 1e9 / chunk.nbytes))


def _evict(*files) -> None:
    """From this process's maps too, since a mapped page stays in the cache."""
    import ctypes
    import mmap

    for line in Path("/proc/self/maps").read_text().splitlines():
        if line.endswith(".arrow"):
            start, stop = (int(address, 16) for address in line.split()[0].split("-"))
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(stop - start), mmap.MADV_DONTNEED)
    for file in files:
        with open(file, "rb") as opened:
            os.fsync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _disk_bytes() -> int:
    lines = Path("/proc/self/io").read_text().splitlines()
    return int(next(line.split()[1] for line in lines if line.startswith("read_bytes")))


def _cold(call, *files) -> tuple[float, int]:
    _evict(*files)
    before = _disk_bytes()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start, _disk_bytes() - before


def _medians(read, count: int, *files) -> list[float]:
    keys = np.random.default_rng(0).integers(0, count, (BATCHES + 1, BATCH)).tolist()
    read(keys.pop())  # for the code that it loads
    return np.median([_cold(partial(read, key), *files) for key in keys], axis=0).tolist()


def batches(folder: Path, name: str, gigabytes: float, prefetch: str) -> list[float]:
    """The seconds of one shuffled batch, and its bytes from disk in times its rows' own."""
    import datasets

    os.environ["DATASETS_DTYPES_PREFETCH"] = prefetch
    file = _file(folder, name, gigabytes)
    dataset = datasets.Dataset.from_file(file).with_format(None if name == "encoded images" else "numpy")
    seconds, read = _medians(dataset.__getitem__, len(dataset), file)
    chunk = _chunk(name)
    sizes = [max(PAGE, chunk.slice(row, 1).nbytes) for row in range(len(chunk))]
    return [seconds, read / (BATCH * np.mean(sizes))]


def lance_batches(folder: Path, gigabytes: float) -> list[float]:
    import lance

    chunk = _chunk("embeddings")
    vectors = pa.table({"x": chunk["x"].cast(pa.list_(pa.float32(), 1024))})
    parts = vectors.to_batches() * int(gigabytes * 1e9 / chunk.nbytes)
    dataset = lance.write_dataset(pa.RecordBatchReader.from_batches(vectors.schema, parts), folder / "cold.lance")
    seconds, read = _medians(dataset.take, dataset.count_rows(), *(folder / "cold.lance" / "data").iterdir())
    return [seconds, read / (BATCH * PAGE)]


def filter_by_key(folder: Path) -> list[float]:
    """The seconds and the bytes from disk of a `filter` that reads no blob."""
    import datasets

    file = gathering.blobs(folder, [(1000, 15_000)] * 48)
    dataset = datasets.Dataset.from_file(file).shuffle(seed=0, keep_in_memory=True)
    options = {"input_columns": "k", "keep_in_memory": True, "load_from_cache_file": False}
    return list(_cold(lambda: dataset.filter(lambda k: k > 3, **options), file))


def _ask(folder: Path, contender: str, *request):
    with compare.worker_for(folder, OURS if contender == FORCED else contender, "benchmarks.cold") as process:
        return process.ask(*request)


def measure(folder: Path, gigabytes: float = 1) -> dict:
    results = {"filter": {each: _ask(folder, each, "filter") for each in (STOCK, OURS)}}
    for name in NAMES:
        results[name] = {
            each: _ask(folder, each, "batches", name, gigabytes, "1" if each == FORCED else "") for each in CONTENDERS
        }
        os.remove(_file(folder, name, gigabytes))
    return results


def beside_lance(folder: Path, gigabytes: float) -> None:
    results = {each: _ask(folder, each, "batches", "embeddings", gigabytes, "") for each in (STOCK, OURS)}
    os.remove(_file(folder, "embeddings", gigabytes))
    results["Lance"] = _ask(folder, OURS, "lance", gigabytes)
    for contender, (seconds, read) in results.items():
        print(
            f"{contender}: {seconds / results[OURS][0]:.2f}x our time ({seconds * 1e3:.0f} ms), {read:.1f}x the bytes"
        )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if len(sys.argv) > 2:
        beside_lance(folder, float(sys.argv[2]))
    else:
        commands = {"batches": batches, "lance": lance_batches, "filter": filter_by_key}
        worker.serve({name: partial(command, folder) for name, command in commands.items()})
