"""Seeded datasets and what is read from them. Run as a script, it pickles the outcomes of the `datasets` at hand."""

import datetime
import pickle
import random
import sys
import warnings

import numpy as np
import pyarrow as pa

import datasets
from datasets import Array2D, ClassLabel, Dataset, Features, LargeList, List, Value


ROWS = 6
FORMATS = ["numpy", "numpy", "torch", "torch", "jax", "tensorflow"]
LEAVES = {
    "bool": [True, False],
    "int8": [-128, 0, 100],
    "uint8": [0, 255],
    "int16": [-300, 7],
    "uint16": [1, 65535],
    "int32": [2**24 + 1, -5],
    "uint32": [2**32 - 1, 3],
    "int64": [2**40 + 1, -1, 0],
    "uint64": [2**40 + 1, 2],
    "float16": [0.5, -1.0],
    "float32": [0.25, -3.0],
    "float64": [0.1, 1700000000.123, -2.0],
    "string": ["a", ""],
    "binary": [b"ab"],
    "duration[s]": [datetime.timedelta(seconds=3)],
    "timestamp[s]": [datetime.datetime(2020, 1, 2)],
}


def draw_feature(rng, depth=0):
    kind = rng.choice(["value"] * (2 + 2 * depth) + ["list", "list", "large", "fixed", "grid", "struct", "label"])
    if kind == "value" or depth > 1:
        return Value(rng.choice(list(LEAVES)))
    if kind == "label":
        return ClassLabel(num_classes=2)
    if kind == "grid":
        return Array2D((rng.choice([2, 2, None]), 2), rng.choice(list(LEAVES)[:12]))
    inner = draw_feature(rng, depth + 1)
    return {"list": List(inner), "large": LargeList(inner), "fixed": List(inner, 2), "struct": {"a": inner}}[kind]


def draw_value(rng, feature, nulls, is_ragged):
    def items(inner, length):
        length = length or (rng.randrange(3) if is_ragged else 2)
        return [draw_value(rng, inner, nulls, is_ragged) for _ in range(length)]

    if rng.random() < nulls:
        return None
    if isinstance(feature, dict):
        return {"a": draw_value(rng, feature["a"], nulls, is_ragged)}
    if isinstance(feature, Array2D):
        count = feature.shape[0] or rng.randrange(1, 3)
        return [rng.choices(LEAVES[feature.dtype], k=2) for _ in range(count)]
    if isinstance(feature, (List, LargeList)):
        return items(feature.feature, max(getattr(feature, "length", 0), 0))
    return rng.randrange(2) if isinstance(feature, ClassLabel) else rng.choice(LEAVES[feature.dtype])


def draw_dataset(rng):
    """A dataset of one column, cut from a longer one in chunks, and its values."""
    name = rng.choice(["x", "x", "x", "input_ids"])
    feature = draw_feature(rng)
    if name == "input_ids":
        feature = rng.choice([Value("int32"), List(Value("int32")), Array2D((2, 2), "int32")])
    nulls = rng.choice([0, 0, 0.2])
    is_ragged = rng.random() < 0.5
    values = [draw_value(rng, feature, nulls, is_ragged) for _ in range(ROWS + 2)]
    whole = Dataset.from_dict({name: values}, Features({name: feature}))
    chunks = whole.data.table.slice(1, ROWS).to_batches(rng.choice([1, 4, ROWS]))
    dataset = Dataset(pa.Table.from_batches(chunks), fingerprint="drawn")
    order = rng.choice([list(range(ROWS)), rng.sample(range(ROWS), ROWS)])
    return dataset.select(order), name, [values[1 + place] for place in order]


def plain(value):
    """Nested lists and dicts of Python values, and the set of the dtypes that they came in."""
    if hasattr(value, "to_list") and hasattr(value, "row_splits"):
        return value.to_list(), {value.dtype.name}
    if isinstance(value, dict):
        inner, dtypes = plain(value["a"])
        return {"a": inner}, dtypes
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object and value.ndim):
        parts = list(map(plain, value))
        return [inner for inner, _ in parts], set().union(*(dtypes for _, dtypes in parts))
    if not hasattr(value, "dtype"):
        return value, set()
    array = np.asarray(value)
    return array.tolist(), {array.dtype.name} if array.dtype.kind in "biuf" and array.size else set()


def exactly(value):
    """With each container, dtype and shape, and whether it can be written to."""
    if isinstance(value, dict):
        return {name: exactly(field) for name, field in value.items()}
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object and value.ndim):
        return type(value).__name__, getattr(value, "shape", None), list(map(exactly, value))
    is_writable = isinstance(value, np.ndarray) and value.flags.writeable
    described = [type(value).__name__, getattr(value, "dtype", None), getattr(value, "shape", None), plain(value)[0]]
    return repr(described), is_writable


def reads(dataset, name, format, rng):
    """For each way of reading: a function that gives a list of batches."""
    formatted = dataset.with_format(format)
    stream = dataset.to_iterable_dataset()
    batched = rng.random() < 0.5

    def rows(source):
        return [[row[name]] for row in source]

    def batches(source):
        return [batch[name] for batch in source.iter(2)]

    def stored(source, column=name):
        return [source.with_format(None).to_dict()[column]]

    def keep(item):
        return [True] * 2 if batched else True

    sizes = {"batched": batched, "batch_size": 2}
    generator = datasets.IterableDataset.from_generator(dataset.__iter__, dataset.features)
    sources = {
        "tables": stream,
        "tables with no features": datasets.IterableDataset(stream._ex_iterable),
        "Python rows": generator,
        "Python rows with no features": datasets.IterableDataset.from_generator(dataset.__iter__),
    }
    steps = {
        "alone": lambda source: source,
        "map": lambda source: source.map(lambda item: {name: item[name]}, **sizes),
        "map with features": lambda source: source.map(lambda item: item, features=dataset.features, **sizes),
        "filter": lambda source: source.filter(keep, **sizes),
    }

    def streamed(source, step, read, is_formatted_first):
        source = sources[source].with_format(format if is_formatted_first else None)
        return lambda: read(steps[step](source).with_format(format))

    streams = {
        f"{source} and {step}": streamed(source, step, rng.choice([rows, batches]), rng.random() < 0.6)
        for source in sources
        for step in rng.sample(list(steps), 2)
    }
    return {
        "rows": lambda: rows(formatted),
        "batches": lambda: batches(formatted),
        "column": lambda: [formatted[name][:]],
        "no rows": lambda: [formatted[:0][name]],
        "map": lambda: stored(formatted.map(lambda item: item, **sizes)),
        "map to a new column": lambda: stored(formatted.map(lambda item: {"y": item[name]}, **sizes), "y"),
        "filter": lambda: batches(formatted.filter(keep, **sizes)),
        "stream rows": lambda: rows(stream.with_format(format)),
        "stream batches": lambda: batches(stream.with_format(format)),
        "stream map": lambda: batches(stream.with_format(format).map(lambda item: item, **sizes)),
        "stream map, then format": lambda: batches(stream.map(lambda item: item, **sizes).with_format(format)),
        "stream filter": lambda: rows(stream.with_format(format).filter(keep, **sizes)),
        "stream rename": lambda: batches(stream.rename_column(name, "y").rename_column("y", name).with_format(format)),
        "generator": lambda: batches(generator.with_format(format)),
        **streams,
    }


def outcomes(count):
    found = {}
    for seed in range(count):
        rng = random.Random(seed)
        try:
            dataset, name, values = draw_dataset(rng)
        except (pa.ArrowException, TypeError, ValueError):
            continue  # the release cannot store every drawn value, and the tag stores as it does
        format = rng.choice(FORMATS)
        for way, read in reads(dataset, name, format, rng).items():
            try:
                batches = read()
                result = list(map(plain, batches))
                exact = exactly(batches)
            except Exception as error:
                result = repr(error)[:200]
                exact = type(error).__name__
            label = f"{seed}, {format}, {way}, {dataset.features}"
            found[label] = [] if way == "no rows" else values, result, exact
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with open(sys.argv[1], "wb") as file:
        pickle.dump((datasets.__file__, outcomes(int(sys.argv[2]))), file)
