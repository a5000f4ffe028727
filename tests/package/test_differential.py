"""What runs on stock and changes no value there runs here, with equal values and the same features.

Legacy mode stands in for stock, to which `test_legacy_mode` holds it. Plain Python says what the values should be.
"""

import datetime
import io
import json
import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import pandas as pd
import PIL.Image
import pyarrow as pa
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

import datasets
from datasets import Dataset, Features, IterableDataset, List, Value, concatenate_datasets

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
    st.sampled_from([np.int16(1), np.int16(300)]),
    st.sampled_from([np.float32(0.5), np.float32(2)]),
    st.sampled_from([np.array([1, 2]), np.array([3]), np.array([])]),
    st.sampled_from([np.float32([0.5]), np.float32([1, 2])]),
    st.sampled_from([{"a": math.inf, "b": "7"}, {"a": 1.0}]),
]
IMAGES = st.sampled_from([0, 9]).map(lambda shade: PIL.Image.new("L", (2, 1), shade))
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
COLUMNS = st.one_of(*[KINDS] * 3, st.sampled_from([*LEAVES, IMAGES, IMAGES])).flatmap(
    lambda kind: st.lists(kind, min_size=ROWS, max_size=ROWS)
)
TENSORS, FRAMES = ("numpy", "torch", "jax", "tensorflow"), ("pandas", "polars", "arrow")


def as_rows(values):
    return [{"n": number, "x": value} for number, value in enumerate(values)]


def yield_rows(values):
    yield from as_rows(values)


WAYS_IN = {
    "from_dict": lambda x, features: Dataset.from_dict({"n": range(ROWS), "x": x}, features),
    "from_list": lambda x, features: Dataset.from_list(as_rows(x), features),
    "from_generator": lambda x, features: Dataset.from_generator(
        yield_rows, features, gen_kwargs={"values": tuple(x)}
    ),
    "from_pandas": lambda x, features: Dataset.from_pandas(pd.DataFrame(as_rows(x)), features),
    "add_column": lambda x, features: Dataset.from_dict({"n": range(ROWS)}).add_column(
        "x", x, feature=features and features["x"]
    ),
    "add_item": lambda x, features: Dataset.from_list(as_rows(x)[:-1], features).add_item(as_rows(x)[-1]),
    "generator stream": lambda x, features: IterableDataset.from_generator(
        yield_rows, features, gen_kwargs={"values": tuple(x)}
    ),
    "arrow stream": lambda x, features: Dataset.from_list(as_rows(x), features).to_iterable_dataset(),
    "sharded stream": lambda x, features: Dataset.from_list(as_rows(x), features).to_iterable_dataset(3),
}
JSON = datasets.Json() if hasattr(datasets, "Json") else None


@dataclass
class Case:
    values: list
    others: list
    way_in: str
    declared: str | None  # the features of the source
    target: str | None  # those of the `map`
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
            "drop": rows[1:],
            "concatenate": rows * 2,
        }.get(self.step, rows)

    def source(self):
        features = None
        if self.declared == "as Json":
            features = Features({"n": Value("int64"), "x": JSON})
        elif self.declared:
            features = inferred(as_rows(self.values))
        return WAYS_IN[self.way_in](self.values, features)

    def run(self):
        result = self.apply(self.source().with_format(self.format)).with_format(None)
        return list(result), result.features

    def apply(self, source):
        if self.step == "concatenate":
            return concatenate_datasets([source, source])
        keywords = {"batch_size": self.size}
        if isinstance(source, Dataset):
            keywords.update(writer_batch_size=self.size, num_proc=self.processes)
        if self.step == "filter":
            return source.filter(_after_the_first, with_indices=True, batched=True, **keywords)
        if self.target:
            keywords["features"] = inferred(self.expected())
        if self.step in ("repeat", "drop"):
            return source.map(self.selection(), with_indices=True, batched=True, **keywords)
        return source.map(self.function(), with_indices=True, batched=self.batched, **keywords)

    def selection(self):
        """With batches of one row, "drop" returns an empty one."""
        if self.step == "repeat":
            return lambda batch, numbers: _rows_at(batch, sorted([*range(len(numbers))] * 2))
        return lambda batch, numbers: _rows_at(batch, [place for place, number in enumerate(numbers) if number])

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
        polars = need("polars")
        try:
            return item.with_columns(polars.Series(name, values))
        except polars.exceptions.PanicException as panic:  # which is no Exception
            raise ValueError(values) from panic
    return {name: values}


def _after_the_first(_, numbers):
    return [number > 0 for number in numbers]


def _rows_at(batch, places):
    if isinstance(batch, pd.DataFrame):
        return batch.take(places).reset_index(drop=True)
    if isinstance(batch, pa.Table):
        return batch.take(pa.array(places, pa.int64()))
    if hasattr(batch, "with_columns"):
        return batch[places]
    return {name: [values[place] for place in places] for name, values in batch.items()}


def inferred(rows):
    """The features that stock finds for these rows in one batch."""
    with mode(True):
        return Dataset.from_list(rows).features


def plain(value, has_gaps=False):
    """What a user takes for the same value: a tuple for a list, None for a missing key, 2 for 2.0."""
    value = np.asarray(value) if isinstance(value, PIL.Image.Image) else value
    value = value.numpy() if hasattr(value, "numpy") else value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        fields = {key: plain(each, has_gaps) for key, each in value.items()}
        return {key: each for key, each in fields.items() if each is not None}
    if isinstance(value, (list, tuple, set)):
        return [plain(each, has_gaps) for each in value]
    return (None if has_gaps else "NaN") if value != value else value


def leaves(feature, path=()):
    """The innermost features, by the fields and lists that lead to them."""
    if isinstance(feature, dict):
        return {key: leaf for name, each in feature.items() for key, leaf in leaves(each, (*path, name)).items()}
    if isinstance(feature, (List, datasets.LargeList)):
        return leaves(feature.feature, (*path, type(feature).__name__))
    return {path: feature}


def values_at(value, path):
    if not path:
        return [value]
    if value is None:
        return []
    if path[0] in ("List", "LargeList"):
        return [leaf for each in value for leaf in values_at(each, path[1:])]
    return values_at(value.get(path[0]), path[1:])


def kind(leaf):
    return getattr(leaf, "dtype", "").split("(")[0].removeprefix("large_").rstrip("0123456789")


LEFT_ALONE = "`map` keeps the feature of a column that it leaves alone"
OWN_DTYPE = "Arrays are stored in their own dtype"
OTHER_KIND = "Values of another kind overwrite a column"
LATER_ROWS = "Later rows need a wider type"
JAX_REFUSES = "JAX refuses an int that needs 64 bits"
NULL_ITEMS = "A null number in a list of a generator stream is NaN"


def in_place_of_stocks(case, name):
    """The guide's entry that lets a column's feature differ from stock's, and the leaves that it then has."""
    assert not case.target or case.step in ("filter", "concatenate"), "no entry changes declared features"
    source = source_leaves(case, "x" if name == "y" else name)
    if (case.step, name) == ("add", "y") and "array(" in repr(case.others):  # which never become JSON
        return OWN_DTYPE, leaves(inferred(as_rows(retyped(case.others)))["x"])
    if (case.step, name) == ("add", "y"):
        return LATER_ROWS, in_one_batch(case, "y")
    if (case.step, name) == ("overwrite", "x"):
        if any(plain(new) == plain(old) for new, old in zip(case.others, case.values)) and JSON in source.values():
            return LEFT_ALONE, source
        return OTHER_KIND, {**source, **overwritten(case, source)}
    has_new_rows = case.step == "repeat" or (case.step == "drop" and case.size > 1)
    if name != "y" and not has_new_rows:
        return LEFT_ALONE, source
    if JSON in source.values():  # decoded, and then of the types that its values have
        source = {**leaves(inferred(as_rows(map(decoded, case.values)))["x"]), **source}
    if case.format in TENSORS:
        return OWN_DTYPE, {path: as_read(case, name, path, leaf) for path, leaf in source.items()}
    return LATER_ROWS, {**in_one_batch(case, name), **source}


def decoded(value):
    """As it comes back from JSON, which knows Python's numbers only."""
    if isinstance(value, (list, tuple, set, np.ndarray)):
        return list(map(decoded, value))
    if isinstance(value, dict):
        return {key: decoded(each) for key, each in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def source_leaves(case, name):
    with mode(True):
        source = (case if case.declared else replace(case, values=retyped(case.values))).source()
        return leaves((source.features or concatenate_datasets([source]).features)[name])


def retyped(values):
    """An empty array has no say in a type, so beside arrays of int64 it counts as one of them."""

    def as_ints(value):
        if isinstance(value, dict):
            return {key: as_ints(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(as_ints, value))
        return value.astype("int64") if isinstance(value, np.ndarray) and not value.size else value

    return as_ints(values) if re.search(r"array\(\[\d[,\]]", repr(values)) else values


def in_one_batch(case, name):
    case = replace(case, values=retyped(case.values), others=retyped(case.others))
    with mode(True):
        return leaves(replace(case, size=1000, batched=True, processes=None).run()[1][name])


def overwritten(case, source):
    """Python values of the old kind, and nulls, keep the old type. Other values bring their own."""
    own = in_one_batch(replace(case, step="add"), "y")
    if JSON in own.values():  # which only a new column becomes
        own = leaves(inferred(as_rows(retyped(case.others)))["x"])
    result = {}
    for path, leaf in own.items():
        is_typed = any(isinstance(each, np.generic) for value in case.others for each in values_at(value, path))
        is_alike = kind(leaf) == kind(source.get(path)) and not is_typed
        result[path] = source.get(path, leaf) if is_alike or leaf == Value("null") else leaf
    return result


def as_read(case, name, path, leaf):
    has_nulls = name != "n" and any(each is None for value in case.values for each in values_at(value, path))
    if kind(leaf) == "int" and has_nulls:
        return Value("float64")
    if kind(leaf) in ("int", "float") and case.format == "jax":
        return Value(leaf.dtype.replace("64", "32"))
    return leaf


def adding(values):
    return Case([0] * ROWS, values, "from_dict", None, None, None, "add", True, 3, None)


CASES = st.builds(
    Case,
    COLUMNS,
    COLUMNS,
    st.sampled_from(list(WAYS_IN)),
    st.sampled_from([None, None, "as inferred", "as inferred", "as Json" if JSON else None]),
    st.sampled_from([None, None, None, "as inferred"]),
    st.sampled_from([None, None, None, "numpy", "pandas", *TENSORS, *FRAMES]),
    st.sampled_from(["identity", "copy", "add", "overwrite", "repeat", "drop", "filter", "concatenate"]),
    st.booleans(),
    st.sampled_from([1, 3, 1000]),
    st.sampled_from([None] * 15 + [2]),
)


@pytest.mark.filterwarnings("ignore")
def test_what_works_on_stock_works_here(record_property):
    counts = Counter()

    @seeded(400)
    @given(CASES)
    @example(adding([{"a": math.inf, "b": "7"}] * 3 + [{"a": 1.0}]))
    @example(adding([np.array([1, 2])] * 3 + [np.array([])]))
    def search(case):
        counts[compare(case)] += 1

    search()
    record_property("compared", ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))
    assert counts[AS_STOCK] > counts.total() / 3


AS_STOCK = "equal to stock"


def error_of_stocks_step(case):
    """Where only we can make the source, stock's `map` can still fail on it."""
    source = case.source()
    try:
        with mode(True):
            list(case.apply(source.with_format(case.format)))
    except Exception as error:
        return error


def where_stock_raises(case, stocks_error):
    """Stock's kind of error, or one of ours that names the column, or what plain Python says."""
    try:
        rows, features = case.run()
    except Exception as error:
        if type(error) is type(stocks_error):
            return "refused as by stock"
        if isinstance(error, (ValueError, TypeError, pa.ArrowException)) and re.match(r"Column '\w+'", str(error)):
            return "refused by name, where stock raises"
        if case.declared == "as Json" and type(error) is UnicodeDecodeError and "PIL.Image" in repr(case.values):
            return "refused as stock refuses bytes in Json"
        if type(error) is not type(error_of_stocks_step(case)):
            raise
        return "refused as by stock"
    expected = case.expected()
    # Json has no dates, decimals, bytes or infinity, on stock either.
    if case.declared == "as Json" or "Json" in repr(features):
        assume(all(is_json(value) for value in case.values))
        assume(plain(list(case.source())) == plain(as_rows(case.values)))  # it parses the text "7", as in stock
    if case.format in FRAMES:  # whose results have no feature to decode a new image by
        rows = [{name: opened(value) for name, value in row.items()} for row in rows]
    has_gaps = case.format in (*TENSORS, "pandas") or case.way_in == "from_pandas"  # where NaN stands for a null
    assert plain(rows, has_gaps=has_gaps) == plain(expected, has_gaps=has_gaps)
    return "exact where stock raises"


def opened(value):
    is_image = isinstance(value, dict) and value.keys() == {"bytes", "path"}
    return PIL.Image.open(io.BytesIO(value["bytes"])) if is_image else value


def is_json(value):
    try:
        return bool(json.dumps(plain(value), allow_nan=False)) and "NaN" not in repr(plain(value))
    except (TypeError, ValueError):
        return False


def compare(case):
    assume(case.processes is None or case.format not in ("jax", "tensorflow", "polars"))  # they hang after a fork
    assume(case.format != "polars" or int(pa.__version__.split(".")[0]) >= 21)  # stock aborts the process there
    if case.format in (*TENSORS, "polars"):
        need(case.format)
    try:
        with mode(True):
            source_rows = list(case.source())
            stock_rows, stock_features = case.run()
    except Exception as error:
        return where_stock_raises(case, error)
    assume(not case.target or Value("null") not in leaves(dict(stock_features or {})).values())  # nobody declares it
    assume(plain(source_rows) == plain(as_rows(case.values)) and plain(stock_rows) == plain(case.expected()))
    try:
        rows, features = case.run()
    except ValueError as error:
        assert case.format == "jax" and "jax_enable_x64" in str(error) and str(2**40) in str(error), JAX_REFUSES
        return "refused by JAX"
    if case.format in TENSORS and case.step in ("copy", "repeat", "drop") and case.way_in == "generator stream":
        assert plain(rows, has_gaps=True) == plain(stock_rows, has_gaps=True), NULL_ITEMS
    else:
        assert plain(rows) == plain(stock_rows)
    for name, feature in (stock_features or {}).items():
        if features[name] != feature:
            entry, expected = in_place_of_stocks(case, name)
            stock = leaves(feature)
            changed = {path: leaf for path, leaf in leaves(features[name]).items() if leaf != stock.get(path)}
            assert changed and changed == {path: expected.get(path) for path in changed}, (name, entry, feature)
    return AS_STOCK


def test_the_guide_lists_each_allowed_difference():
    assert {LEFT_ALONE, OWN_DTYPE, OTHER_KIND, LATER_ROWS, JAX_REFUSES, NULL_ITEMS} <= set(closed_list())
