import contextlib
import importlib
import math
import os
import subprocess
import sys
import textwrap
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, Phase, settings

import datasets
from datasets import Dataset, Features, IterableDataset, Value


FORMATS = ["numpy", "torch", "jax", "tensorflow"]
NUMBERS = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()


def examples(count):
    """EXAMPLES_FACTOR scales each search."""
    return math.ceil(count * float(os.environ.get("EXAMPLES_FACTOR", "1")))


def seeded(count):
    """The same examples on every run."""
    return settings(
        max_examples=examples(count),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.explicit, Phase.generate],  # shrinking takes minutes, and the examples are small
    )


def need(module):
    """Import an optional library, or skip. With REQUIRE_FRAMEWORKS set, a missing one is a failure."""
    if os.environ.get("REQUIRE_FRAMEWORKS"):
        return importlib.import_module(module)
    return pytest.importorskip(module)


def column(values, feature=None, name="x"):
    feature = Value(feature) if isinstance(feature, str) else feature
    return Dataset.from_dict({name: values}, features=None if feature is None else Features({name: feature}))


def stored(dataset, name="x"):
    """The Python values of a column, as Arrow has them."""
    chunks = dataset.with_format("arrow")[:][name].chunks
    return [value for chunk in chunks for value in getattr(chunk, "storage", chunk).to_pylist()]


def _yield_rows(rows):
    yield from rows


def generated(rows, features=None):
    return IterableDataset.from_generator(_yield_rows, features=features, gen_kwargs={"rows": tuple(rows)})


def dtype_name(tensor):
    return getattr(tensor.dtype, "name", None) or str(tensor.dtype).removeprefix("torch.")


def check(actual, values, dtype):
    assert dtype_name(actual) == dtype
    np.testing.assert_array_equal(np.asarray(actual), np.array(values, dtype=dtype), strict=True)


def in_chunks(array, size):
    return pa.chunked_array([array.slice(start, size) for start in range(0, len(array), size)], array.type)


@contextlib.contextmanager
def mode(value):
    before, datasets.config.LEGACY_DTYPES = datasets.config.LEGACY_DTYPES, value
    try:
        yield
    finally:
        datasets.config.LEGACY_DTYPES = before


def run_script(folder, source, *args, python=(sys.executable,), status=0, **environment):
    """Run `source` in a new process and return what it printed."""
    script = folder / "script.py"
    script.write_text(textwrap.dedent(source), encoding="utf-8")
    env = {**os.environ, "USE_TORCH": "auto" if "torch" in source else "0", **environment}
    command = [*map(str, python), str(script), *map(str, args)]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stderr


def as_stock(job):
    """The rows of a job, which must equal stock's, as must its features."""
    with mode(True):
        stock = job()
    result = job()
    assert result.features == stock.features
    assert repr(result.data.table.to_pylist()) == repr(stock.data.table.to_pylist())
    return stored(result)


with_json = pytest.mark.skipif(not hasattr(datasets, "Json"), reason="this release has no Json feature")
each_way = pytest.mark.parametrize("batched", [False, True])


def epoch_with_stops(make_loader, stops):
    """The batches of one epoch. After each count in `stops`, a new loader resumes from the state of the last."""
    seen = []
    state = None
    for count in [*stops, None]:
        loader = make_loader()
        if state is not None:
            loader.load_state_dict(state)
        batches = list(islice(loader, count))
        seen += batches
        state = loader.state_dict()
        if len(batches) != count:  # torchdata starts a new epoch from a state that was saved after the end
            break
    return seen
