"""Cost against the size of the dataset: time and memory at 10 and 100 times the rows, and over 2**31 values."""

import os
import statistics
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from . import data, selections, worker


FACTORS = (1, 10, 100)
NAMES = ("tokens", "tabular")
FIRST_ACCESSES = 15


def _median_seconds(calls) -> float:
    times = []
    for call in calls:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def growth(folder: Path, name: str, factor: int) -> dict[str, float]:
    import datasets
    import datasets_dtypes

    path = data.save(folder, name, factor)

    def first_access(key):
        """On a dataset that has just been opened, with its pages in the page cache but not yet mapped."""
        dataset = datasets.load_from_disk(path).with_format("numpy")
        return lambda: dataset[key]

    dataset = datasets.load_from_disk(path).with_format("numpy").shuffle(seed=0)
    loader = datasets_dtypes.dataloader(dataset.with_format("torch"), 256)
    worker.touch_mapped_files()
    anonymous, began = [], time.perf_counter()
    for number, _ in enumerate(loader):
        if number in (len(loader) // 10, len(loader) - 1):
            anonymous.append(worker.memory("RssAnon"))
    first_epoch = (time.perf_counter() - began) / len(loader)

    keys = np.random.default_rng(0).integers(0, len(dataset), (500, 256))
    in_ram = [np.concatenate([array] * factor) for array in data.arrays(name).values()]
    return {
        "first batch": _median_seconds(first_access(key.tolist()) for key in keys[:FIRST_ACCESSES]),
        "`dataloader` batch, first epoch": first_epoch,
        "shuffled batch": _median_seconds(lambda key=key: dataset[key] for key in keys.tolist()),
        "NumPy indexing in RAM": _median_seconds(lambda key=key: [array[key] for array in in_ram] for key in keys),
        "epoch bytes": anonymous[-1] - anonymous[0],
    }


def audit_memory(folder: Path, factor: int) -> int:
    """The most private memory that the process holds during an audit."""
    import datasets
    import datasets_dtypes

    dataset, samples, done = datasets.load_from_disk(data.save(folder, "tokens", factor)), [], threading.Event()

    def sample() -> None:
        while not done.wait(0.002):
            samples.append(worker.memory("RssAnon"))

    threading.Thread(target=sample, daemon=True).start()
    datasets_dtypes.audit(dataset)
    done.set()
    return max(samples)


def long_list_column(folder: Path) -> dict[str, float]:
    """A uint8 list column of more than 2**31 values, in which each row has a value of its own."""
    import datasets

    rows, width, path = 33_000, 65_536, folder / "long.arrow"
    marks = (np.arange(rows) % 251).astype("uint8")
    with pa.ipc.new_stream(str(path), pa.schema({"x": pa.list_(pa.uint8())})) as writer:
        for chunk in marks.reshape(-1, 1000):
            writer.write_table(pa.table({"x": data.lists(np.repeat(chunk[:, None], width, axis=1))}))
    dataset = datasets.Dataset.from_file(str(path)).with_format("numpy")
    values, peak = worker.peak_growth(lambda: dataset["x"][:])
    picks = [rows - 1, 0, 32_768]
    assert values.shape == (rows, width) and values.dtype == "uint8" and values.size > 2**31
    assert (values.min(axis=1) == marks).all() and (values.max(axis=1) == marks).all()
    assert (dataset[picks]["x"] == marks[picks, None]).all()
    return {"values": values.size, "peak": peak / values.nbytes}


def after_shuffle(folder: Path, name: str, job: str, factor: int) -> tuple[float, int]:
    """The seconds of the work, and its peak memory."""
    call = selections.work(name, job, True, folder, selections.ROWS * factor)
    peak = worker.peak_growth(call)[1]
    return min(_median_seconds([call]) for _ in range(2)), peak


def hook_seconds() -> float:
    """The time of the line in the `.pth` file, as Python's own import profiler reports it."""
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}

    def once() -> float:
        lines = subprocess.run([sys.executable, "-X", "importtime", "-c", ""], env=env, capture_output=True, text=True)
        return next(int(line.split("|")[1]) for line in lines.stderr.splitlines() if "_datasets_dtypes_hook" in line)

    return statistics.median(once() for _ in range(21)) / 1e6


def check_seconds() -> float:
    """What reading the digests, and comparing the installed `datasets` with them, adds to its import."""
    import datasets
    from datasets_dtypes.seams import choosing, digests

    def check() -> None:
        digests.tested.cache_clear()
        installed = digests.Installed(Path(datasets.__file__).parent, datasets.__version__)
        for modules in map(choosing.modules_of, choosing.GROUPS):
            assert not installed.changed(modules, installed.closest(modules))

    return _median_seconds([check] * 21)


def measure(folder: Path) -> tuple:
    def ask(*request):
        with worker.Worker(folder, stock=False, module=__name__) as process:
            return process.ask(*request)

    sizes = {(name, factor): ask("growth", name, factor) for name in NAMES for factor in FACTORS}
    shuffled = {
        (name, job): [ask("shuffled", name, job, factor) for factor in (1, 10)]
        for name in ("tokens", "chats")
        for job in ("save_to_disk", "to_parquet", "batched map")
    }
    return sizes, ask("long"), (hook_seconds(), check_seconds()), ask("audit", 10) / ask("audit", 1), shuffled


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    commands = {"growth": growth, "long": long_list_column, "audit": audit_memory, "shuffled": after_shuffle}
    worker.serve({name: partial(command, folder) for name, command in commands.items()})
