"""Whatever takes `ds["c"]` on stock takes it here, and gives an equal result apart from the declared dtype.

Legacy mode stands in for stock, to which `test_legacy_mode` holds it.
"""

import collections
import datetime
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from datasets import Array2D, ClassLabel

from ..behaviour.helpers import FORMATS, column, mode, need, run_script


DAYS = [datetime.datetime(2020, 1, day) for day in (1, 2, 2, 4)]
# Each value is exact in float32, so that stock changes none.
COLUMNS = {
    "bools": ([True, False, True, False], None),
    "ints": ([0, 2, 1, 2], None),
    "int8": ([0, 2, 1, 2], "int8"),
    "uint8": ([0, 2, 1, 2], "uint8"),
    "int32": ([0, 2, 1, 2], "int32"),
    "labels": ([0, 1, 1, 0], ClassLabel(num_classes=2)),
    "floats": ([0.5, 2.0, 1.25, 2.0], None),
    "float32": ([0.5, 2.0, 1.25, 2.0], "float32"),
    "nulls": ([1.5, None, 2.0, 2.0], None),
    "text": (["a", "bc", "a", "d"], None),
    "times": (DAYS, None),
    "dates": ([day.date() for day in DAYS], None),
    "single values": ([[1], [2], [0], [2]], None),
    "vectors": ([[0.5, 1.0], [2.0, 0.0], [1.0, 1.0], [3.0, 0.5]], None),
    "int vectors": ([[1, 2], [3, 0], [1, 1], [0, 2]], None),
    "ragged": ([[1], [2, 3], [], [0]], None),
    "grids": ([[[1, 2]], [[3, 4]], [[0, 1]], [[2, 2]]], Array2D((1, 2), "int16")),
    "structs": ([{"a": 1}, {"a": 2}, {"a": 0}, {"a": 2}], None),
}
TARGETS = [0, 1, 1, 0]


def in_torch():
    torch = need("torch")
    names = "tensor as_tensor asarray Tensor LongTensor FloatTensor IntTensor DoubleTensor BoolTensor stack cat"
    return {
        **{name: getattr(torch, name) for name in names.split()},
        "tensor with a dtype": lambda c: torch.tensor(c, dtype=torch.float32),
        "new_tensor": lambda c: torch.zeros(1).new_tensor(c),
        "a list of columns": lambda c: torch.LongTensor([c, c]),
        "stack of its list": lambda c: torch.stack(list(c)),
        "cat of its list": lambda c: torch.cat(list(c)),
        "pad_sequence": lambda c: torch.nn.utils.rnn.pad_sequence(list(c)),
        "default_collate": torch.utils.data.default_collate,
        "DataLoader": lambda c: list(torch.utils.data.DataLoader(c, 2)),
        "sampler": lambda c: torch.utils.data.WeightedRandomSampler(c, 2).weights,
    }


def in_numpy():
    names = "array asarray stack vstack hstack concatenate unique bincount mean sum max argmax argsort shape".split()
    return {
        **{name: getattr(np, name) for name in [*names, "nanmean", "cumsum", "diff", "median", "isnan"]},
        "array with a dtype": lambda c: np.array(c, dtype="float32"),
        "fromiter": lambda c: np.fromiter(c, float),
        "a sum with an array": lambda c: np.ones(1) + c,
        "choice": lambda c: np.random.default_rng(0).choice(c, 3),
    }


def in_pandas():
    return {
        **{name: getattr(pd, name) for name in ("Series", "DataFrame", "Index", "Categorical", "array", "isna")},
        "a dict of columns": lambda c: pd.DataFrame({"x": c, "n": TARGETS}),
        "a named frame": lambda c: pd.DataFrame(c, columns=["x"]),
        "assign": lambda c: pd.DataFrame({"n": TARGETS}).assign(x=c),
        "to_datetime": pd.to_datetime,
        "get_dummies": lambda c: pd.get_dummies(c).to_numpy(),
    }


def in_polars():
    polars = need("polars")
    return {"Series": polars.Series, "a dict of columns": lambda c: polars.DataFrame({"x": c})}


def in_pyarrow():
    return {"pa.array": pa.array, "table": lambda c: pa.table({"x": c}), "typed": lambda c: pa.array(c, pa.float64())}


def in_sklearn():
    metrics = need("sklearn.metrics")
    preprocessing = need("sklearn.preprocessing")
    selection = need("sklearn.model_selection")
    tree = need("sklearn.tree").DecisionTreeClassifier
    return {
        "accuracy": lambda c: metrics.accuracy_score(c, c),
        "squared error": lambda c: metrics.mean_squared_error(c, c),
        "LabelEncoder": lambda c: preprocessing.LabelEncoder().fit_transform(c),
        "MinMaxScaler": lambda c: preprocessing.MinMaxScaler().fit_transform(c),
        "split": lambda c: selection.train_test_split(c, random_state=0),
        "as inputs": lambda c: tree(random_state=0).fit(c, TARGETS).predict(c),
        "as targets": lambda c: tree(random_state=0).fit(np.eye(4), c).predict(np.eye(4)),
    }


def in_python():
    return {
        **{function.__name__: function for function in (list, sum, max, sorted, len, json.dumps)},
        "reversed": lambda c: list(reversed(c)),
        "count": lambda c: c.count(c[1]),
        "Counter": lambda c: sum(collections.Counter(c).values()),
        "pickle": lambda c: list(pickle.loads(pickle.dumps(c))),
    }


def plain(value):
    """Nested lists of Python values, with floats at float32's precision."""
    if isinstance(value, pd.DataFrame):
        value = value.to_numpy()
    if isinstance(value, pa.Table):
        value = value.to_pydict()
    if hasattr(value, "get_columns"):
        value = value.get_columns()
    if isinstance(value, (pd.Timestamp, datetime.date)) or getattr(getattr(value, "dtype", 0), "kind", 0) == "M":
        return np.asarray(value).astype("datetime64[s]").astype(str).tolist()
    for method in ("to_pylist", "tolist", "to_list", "numpy"):
        if hasattr(value, method):
            return plain(getattr(value, method)())
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(plain, value))
    if value is pd.NA or value != value:
        return None
    return round(value, 5) if isinstance(value, float) else value


LIBRARIES = [in_torch, in_numpy, in_pandas, in_polars, in_pyarrow, in_sklearn, in_python]
# Under a tensor format NumPy takes the column for the array that it is, and no longer for a list.
AS_AN_ARRAY = {
    ("diff", "uint8"): [2, 255, 1],
    **dict.fromkeys([("bincount", kind) for kind in ("floats", "float32", "dates")], TypeError),  # stock truncates
}
# pandas hashes torch's tensors by their address, so its result differs from run to run, on stock too.
BY_ADDRESS = ("Categorical", "get_dummies")


# pyarrow reads freed memory there, and can crash the process.
UNSAFE_ON_STOCK = [(name, kind) for name in ("pa.array", "table") for kind in ("times", "dates")]


def outcome(function, dataset):
    try:
        return plain(function(dataset["x"]))
    except Exception as error:
        return type(error)


@pytest.mark.one_environment
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", [None, *FORMATS])
def test_what_takes_a_column_on_stock_takes_it_here(format, record_property):
    need(format or "numpy")
    functions = [(name, function) for library in LIBRARIES for name, function in library().items()]
    functions = [(name, function) for name, function in functions if format != "torch" or name not in BY_ADDRESS]
    differences = []
    compared = 0
    for kind, (values, feature) in COLUMNS.items():
        dataset = column(values, feature).with_format(format)
        for name, function in functions:
            if format is not None and (name, kind) in UNSAFE_ON_STOCK:
                continue
            with mode(True):
                expected = outcome(function, dataset)
            if isinstance(expected, type):
                continue
            if format is not None:
                expected = AS_AN_ARRAY.get((name, kind), expected)
            compared += 1
            if (result := outcome(function, dataset)) != expected:
                differences.append(f"{name} of {kind}: {result!r:.120}, and on stock {expected!r:.80}")
    record_property("compared", compared)
    assert compared > 400 and not differences, "\n".join(differences)


def test_pyarrow_reads_no_freed_memory_in_a_column_of_times(tmp_path):
    script = """
        import contextlib, datetime, datasets, pyarrow as pa
        ds = datasets.Dataset.from_dict({"x": [datetime.datetime(2020, 1, 1)] * 4}).with_format("numpy")
        with contextlib.suppress(pa.ArrowException):
            pa.array(ds["x"])
        print("alive")
    """
    assert run_script(tmp_path, script, PYTHONMALLOC="debug").split() == ["alive"]
