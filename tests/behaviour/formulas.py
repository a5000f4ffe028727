"""Seeded formulas over narrow columns, and what a `map` stores for them. It also runs as a script, on stock."""

import operator
import pickle
import random
import sys
import warnings

import numpy as np
import pandas as pd
import scipy.signal

from datasets import Dataset


NARROW = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "float16"]
ON_ANY = [operator.neg, abs, lambda x: x * 3, lambda x: 100 - x, lambda x: x + 300, lambda x: x * x, lambda x: x // 2]
THROUGH_NUMPY = [
    lambda x: x * 2,
    lambda x: np.cumsum(x, axis=-1),
    lambda x: np.minimum(x + 100, 127),
    lambda x: (pd.DataFrame(np.atleast_2d(x)) * 5).to_numpy().reshape(x.shape),
    lambda x: pd.Series(x.ravel()).diff().fillna(0).to_numpy().astype(x.dtype).reshape(x.shape),
    lambda x: np.apply_along_axis(lambda row: scipy.signal.correlate(row, row, "same", "direct"), -1, x),
]


def draw_formula(rng):
    """Steps in the format's own tensors, and then perhaps some that leave it through `np.asarray`."""
    first = rng.choices(ON_ANY, k=rng.randrange(3))
    join = rng.choice([operator.add, operator.sub, operator.mul])
    last = rng.choices(THROUGH_NUMPY, k=rng.randrange(3))

    def formula(a, b):
        for step in first:
            a = step(a)
        value = join(a, b)
        for step in last:
            value = step(np.asarray(value))
        return value

    return formula


def stored_values(format, dtype, seed):
    rng = random.Random(f"{format}{dtype}{seed}")
    highest = 200 if dtype == "float16" else min(np.iinfo(dtype).max, 2**20)
    numbers = [0, 1, 2, 7, highest // 2, highest, *[-highest] * (dtype[0] != "u")]
    pair = np.reshape(rng.choices(numbers, k=24), (2, 4, 3)).astype(dtype)
    formula = draw_formula(rng)
    # Stock rounds floats to the column that they overwrite, and lets them overflow it.
    name = "y" if dtype == "float16" else rng.choice(["y", "a"])
    dataset = Dataset.from_dict({"a": pair[0], "b": pair[1]})
    results = []
    for source in (dataset, dataset.to_iterable_dataset()):
        for batched in (False, True):
            mapped = source.with_format(format).map(lambda row: {name: formula(row["a"], row["b"])}, batched=batched)
            results.append([np.asarray(row[name]).tolist() for row in mapped.with_format(None)])
    return results


def all_stored_values(format, count):
    # JAX without x64 has nothing wider for uint32.
    dtypes = [dtype for dtype in NARROW if (format, dtype) != ("jax", "uint32")]
    return {(dtype, seed): stored_values(format, dtype, seed) for dtype in dtypes for seed in range(count)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    assert "datasets_dtypes" not in sys.modules
    with open(sys.argv[1], "wb") as file:
        pickle.dump(all_stored_values(sys.argv[2], int(sys.argv[3])), file)
