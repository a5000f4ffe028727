"""What runs on stock and changes no value there runs here, with equal values and the same features.

Legacy mode stands in for stock, to which `test_against_stock` holds it. Plain Python says what the values should be.
"""

import datetime
import math
import warnings
from dataclasses import dataclass
from decimal import Decimal

import pandas as pd
import pyarrow as pa
from hypothesis import assume, given
from hypothesis import strategies as st

from datasets import Dataset, Features, IterableDataset, concatenate_datasets

from ..behaviour.helpers import mode, need, seeded
from .shared import closed_list


TEXT = st.sampled_from(["", "a", "7", "é b"])
TURN = st.fixed_dictionaries({"role": TEXT, "content": TEXT | st.none()}, optional={"name": TEXT})
LEAVES = [
    st.booleans(),
    st.integers(0, 1),
    st.integers(-300, 300) | st.just(2**40),
    st.sampled_from([0.5, 2.0, 0.1, math.nan]),
    st.sampled_from([0, 3, 0.5, 2.0]),
    TEXT,
    st.sampled_from([b"", b"a"]),
    st.sampled_from([Decimal("1.5"), Decimal("20.25")]),
    st.dates(datetime.date(1999, 1, 1), datetime.date(2001, 1, 1)),
    st.datetimes(datetime.datetime(1999, 1, 1), datetime.datetime(2001, 1, 1)),
    st.lists(TURN, max_size=2),
    st.sets(st.integers(0, 3), max_size=1),
    st.tuples(st.integers(0, 3), st.integers(0, 3)),
]
KINDS = st.recursive(
    st.sampled_from([*LEAVES, *(leaf | st.none() for leaf in LEAVES)]),
    lambda inner: (
        inner.map(lambda item: st.lists(item, max_size=2) | st.none())
        | inner.map(lambda item: st.fixed_dictionaries({"a": item}, optional={"b": TEXT}))
        | inner.map(lambda item: st.fixed_dictionaries({"a": item}) | st.none())
    ),
    max_leaves=2,
)
ROWS = 4
COLUMNS = KINDS.flatmap(lambda kind: st.lists(kind, min_size=ROWS, max_size=ROWS))
TENSORS, FRAMES = ("numpy", "torch", "jax", "tensorflow"), ("pandas", "polars", "arrow")


def as_rows(values):
    return [{"n": number, "x": value} for number, value in enumerate(values)]


def yield_rows(values):
    yield from as_rows(values)


WAYS_IN = {
    "from_dict": lambda x, features: Dataset.from_dict({"n": range(ROWS), "x": x}, features),
    "from_list": lambda x, features: Dataset.from_list(as_rows(x), features),
    "from_generator": lambda x, features: Dataset.from_generator(yield_rows, features, gen_kwargs={"values": x}),
    "from_pandas": lambda x, features: Dataset.from_pandas(pd.DataFrame(as_rows(x)), features),
    "add_column": lambda x, features: Dataset.from_dict({"n": range(ROWS)}).add_column(
        "x", x, feature=features and features["x"]
    ),
    "add_item": lambda x, features: Dataset.from_list(as_rows(x)[:-1], features).add_item(as_rows(x)[-1]),
    "generator stream": lambda x, features: IterableDataset.from_generator(
        yield_rows, features, gen_kwargs={"values": tuple(x)}
    ),
    "arrow stream": lambda x, features: Dataset.from_list(as_rows(x), features).to_iterable_dataset(),
}


@dataclass
class Case:
    values: list
    others: list
    way_in: str
    is_declared: bool
    format: str | None
    step: str
    batched: bool
    size: int
    processes: int | None

    def expected(self):
        rows = as_rows(self.values)
        return {
            "copy": [{**row, "y": row["x"]} for row in rows],
            "add": [{**row, "y": other} for row, other in zip(rows, self.others)],
            "overwrite": as_rows(self.others),
            "repeat": [row for row in rows for _ in range(2)],
            "filter": rows[1:],
            "concatenate": rows * 2,
        }.get(self.step, rows)

    def run(self):
        with mode(True):
            features = Dataset.from_list(as_rows(self.values)).features if self.is_declared else None
        source = WAYS_IN[self.way_in](self.values, features and Features(features))
        result = self.apply(source.with_format(self.format)).with_format(None)
        return list(result), result.features

    def apply(self, source):
        if self.step == "concatenate":
            return concatenate_datasets([source, source])
        sizes = {"batch_size": self.size}
        if isinstance(source, Dataset):
            sizes.update(writer_batch_size=self.size, num_proc=self.processes)
        if self.step == "filter":
            return source.filter(lambda _, numbers: [n > 0 for n in numbers], with_indices=True, batched=True, **sizes)
        if self.step == "repeat":
            return source.map(_repeated, batched=True, **sizes)
        return source.map(self.function(), with_indices=True, batched=self.batched, **sizes)

    def function(self):
        step, others, format, batched = self.step, self.others, self.format, self.batched

        def function(item, numbers):
            if step == "identity":
                return item
            if step == "copy":
                return _with_column(item, "y", item["x"])
            new = [others[number] for number in (numbers if batched else [numbers])]
            return _with_column(item, "y" if step == "add" else "x", new if batched or format in FRAMES else new[0])

        return function


def _with_column(item, name, values):
    if isinstance(item, pd.DataFrame):
        return item.assign(**{name: values})
    if isinstance(item, pa.Table):
        return pa.table({**dict(zip(item.column_names, item.columns)), name: values})
    if hasattr(item, "with_columns"):
        return item.with_columns(need("polars").Series(name, values))
    return {name: values}


def _repeated(batch):
    places = [number for number in range(len(batch["n"])) for _ in range(2)]
    if isinstance(batch, (pd.DataFrame, pa.Table)):
        return batch.take(places).reset_index(drop=True) if isinstance(batch, pd.DataFrame) else batch.take(places)
    if hasattr(batch, "with_columns"):
        return batch[places]
    return {name: [values[place] for place in places] for name, values in batch.items()}


def plain(value, gaps_in_structs=False, gaps_in_lists=False, depth=0):
    """What a user takes for the same value: a tuple for a list, None for a missing key, 2 for 2.0."""
    value = value.numpy() if hasattr(value, "numpy") else value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        fields = {key: plain(each, gaps_in_structs, gaps_in_lists, depth + 1) for key, each in value.items()}
        return {key: each for key, each in fields.items() if each is not None}
    if isinstance(value, (list, tuple, set)):
        return [plain(each, gaps_in_structs, gaps_in_lists, depth) for each in value]
    is_gap = gaps_in_lists or (gaps_in_structs and depth > 1)  # a row is a dict too
    return (None if is_gap else "NaN") if value != value else value


# The guide's entries that can change a feature while no value changes, and the column in which each may do so.
ALLOWED = {
    "Values of another kind overwrite a column": lambda case, name: (case.step, name) == ("overwrite", "x"),
    "Later rows need a wider type": lambda case, name: (
        case.step in ("add", "copy", "repeat") and (case.size < ROWS or case.processes or not case.batched)
    ),
    "Arrays are stored in their own dtype": lambda case, name: (
        case.format in TENSORS and case.step in ("copy", "repeat")
    ),
    "`map` keeps the feature of a column that it leaves alone": lambda case, name: (
        case.format is not None and name != "y" and case.step in ("identity", "copy", "add", "repeat", "overwrite")
    ),
}

JAX_REFUSES, NULL_FIELDS = "JAX refuses an int that needs 64 bits", "A null number or date in a struct is NaN or NaT"

CASES = st.builds(
    Case,
    COLUMNS,
    COLUMNS,
    st.sampled_from(list(WAYS_IN)),
    st.booleans(),
    st.sampled_from([None, None, None, "numpy", "pandas", *TENSORS, *FRAMES]),
    st.sampled_from(["identity", "copy", "add", "overwrite", "repeat", "filter", "concatenate"]),
    st.booleans(),
    st.sampled_from([1, 3, 1000]),
    st.sampled_from([None] * 15 + [2]),
)


@seeded(400)
@given(CASES)
def test_what_works_on_stock_works_here(case):
    assume(case.processes is None or case.format not in ("jax", "tensorflow", "polars"))  # they hang after a fork
    if case.format in (*TENSORS, "polars"):
        need(case.format)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            with mode(True):
                stock_rows, stock_features = case.run()
        except Exception:
            assume(False)
        assume(plain(stock_rows) == plain(case.expected()))
        try:
            rows, features = case.run()
        except ValueError as error:
            assert case.format == "jax" and "jax_enable_x64" in str(error), JAX_REFUSES
            return
    if case.format in TENSORS and case.step in ("copy", "repeat"):
        in_lists_too = case.way_in == "generator stream"
        assert plain(rows, True, in_lists_too) == plain(stock_rows, True, in_lists_too), NULL_FIELDS
    else:
        assert plain(rows) == plain(stock_rows)
    for name, feature in (stock_features or {}).items():
        assert features[name] == feature or any(allows(case, name) for allows in ALLOWED.values()), name


def test_the_guide_lists_each_allowed_difference():
    assert {*ALLOWED, JAX_REFUSES, NULL_FIELDS} <= set(closed_list())
