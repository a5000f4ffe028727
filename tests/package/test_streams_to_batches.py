"""Random streams with narrow columns reach a batch with the values that plain Python computes, or are refused."""

import random
from dataclasses import dataclass

import numpy as np
import pytest

import datasets_dtypes
from datasets import Array2D, Dataset, Features, List, Value, concatenate_datasets, interleave_datasets

from ..behaviour.helpers import examples, need


ROWS = 8
# Small values and large ones. Each function's result is exact in float16, unless it overflows.
VALUES = {
    "uint8": ([1, 2, 3], [100, 200]),
    "int8": ([1, -2, 3], [-100, 100]),
    "int16": ([1, -2, 3], [-20_000, 30_000]),
    "int32": ([1, -2, 3], [2**30, -(2**31)]),
    "float16": ([1.0, -2.5, 0.25], [40_000.0, -60_000.0]),
}
LAYOUTS = {
    "flat": (Value, lambda number: number),
    "list": (lambda dtype: List(Value(dtype)), lambda number: [number, 1]),
    "ArrayXD": (lambda dtype: Array2D((1, 2), dtype), lambda number: [[number, 1]]),
    "field": (lambda dtype: {"a": List(Value(dtype))}, lambda number: {"a": [number, 1]}),
}
FORMATS = [None, "numpy", "torch"]


def scaled(value, factor):
    if isinstance(value, dict):
        return {"a": scaled(value["a"], factor)}
    return [scaled(each, factor) for each in value] if isinstance(value, list) else value * factor


@dataclass
class Function:
    format: str | None
    factor: int
    is_batched: bool
    only_odd_rows: bool
    is_in_place: bool

    def on_value(self, value, number):
        if self.only_odd_rows and number % 2 == 0:
            return value
        array = value["a"] if isinstance(value, dict) else value
        if self.is_in_place and getattr(array, "ndim", 0):
            array *= self.factor
            return value
        return scaled(value, self.factor)

    def __call__(self, item):
        if self.is_batched:
            return {"x": [self.on_value(*pair) for pair in zip(item["x"], item["n"])]}
        return {"x": self.on_value(item["x"], item["n"])}


def draw(rng):
    """A stream in torch, its dtype, and the values of its column `x` as plain Python has them."""
    dtype = rng.choice(list(VALUES))
    feature_of, value_of = LAYOUTS[rng.choice(list(LAYOUTS))]
    small, large = VALUES[dtype]
    share_of_large = rng.choice([0, 0.2, 0.6])
    values = [value_of(rng.choice(large if rng.random() < share_of_large else small)) for _ in range(ROWS)]
    features = Features({"x": feature_of(dtype), "n": Value("int64")})
    dataset = Dataset.from_dict({"x": values, "n": range(ROWS)}, features)
    values = dataset.with_format("arrow")["x"][:].to_pylist()
    stream = dataset.to_iterable_dataset()
    numbers = list(range(ROWS))
    for _ in range(rng.randint(1, 3)):
        function = Function(rng.choice(FORMATS), rng.choice([1, -1, 2, 4]), *(rng.random() < 0.4 for _ in range(3)))
        stream = stream.with_format(function.format).map(function, batched=function.is_batched, batch_size=3)
        values = list(map(function.on_value, values, numbers))
        join = rng.choice([None, None, None, "concatenate", "interleave"])
        if join == "concatenate":
            stream = concatenate_datasets([stream, stream])
            values, numbers = values * 2, numbers * 2
        elif join == "interleave":
            stream = interleave_datasets([stream, stream], stopping_strategy="all_exhausted")
            values, numbers = ([each for each in items for _ in range(2)] for items in (values, numbers))
    return stream.with_format("torch"), dtype, [each["a"] if isinstance(each, dict) else each for each in values]


def numbers_in(item):
    return item["x"]["a"] if isinstance(item["x"], dict) else item["x"]


def by_a_worker(stream):
    return list(map(numbers_in, need("torch").utils.data.DataLoader(stream, batch_size=4, num_workers=1)))


def by_dataloader(stream):
    return list(map(numbers_in, datasets_dtypes.dataloader(stream, 4, num_workers=1)))


def by_collator(stream):
    return [numbers_in(datasets_dtypes.collator()(list(stream)))]


def by_pad_sequence(stream):
    rows = [numbers_in(row) for row in stream]
    padded = need("torch").nn.utils.rnn.pad_sequence([row.reshape(-1) for row in rows], batch_first=True)
    return [padded.reshape(len(rows), *rows[0].shape)]


def fits(value, dtype):
    limits = np.finfo(dtype) if dtype == "float16" else np.iinfo(dtype)
    return all(float(limits.min) <= each <= float(limits.max) for each in np.ravel(value).tolist())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(examples(30)))
def test_each_batch_has_what_plain_python_computes_unless_the_first_row_decided_otherwise(seed):
    need("torch")
    stream, dtype, expected = draw(random.Random(seed))
    has_late_misfit = fits(expected[0], dtype) and not fits(expected, dtype)
    option = "float_dtype" if dtype == "float16" else "int_dtype"
    for make_batches in (by_a_worker, by_dataloader, by_collator, by_pad_sequence):
        try:
            batches = make_batches(stream)
        except ValueError as error:
            assert has_late_misfit and make_batches is not by_dataloader
            assert "Column 'x" in str(error) and f"{option}=" in str(error)
            batches = make_batches(
                stream.with_format("torch", **{option: "float32" if dtype == "float16" else "int64"})
            )
        assert [row for batch in batches for row in batch.tolist()] == expected
