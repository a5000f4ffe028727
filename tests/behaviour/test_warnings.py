"""Warning mode announces what will change in writing, and gives stock's results."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

from datasets import Dataset, Features, Value

from .helpers import column, mode, need


def generate():
    yield {"x": 1.7}


@pytest.mark.parametrize(
    "write, warning",
    [
        (lambda: Dataset.from_dict({"x": pd.Series([1], dtype="int16")}), "will be stored as .*int16"),
        (lambda: Dataset.from_generator(generate, Features({"x": Value("int8")})), "refused.*1.7"),
        (lambda: column([1]).map(lambda _: {"x": 1e39}, features=Features({"x": Value("float32")})), "refused"),
        (lambda: column([1]).add_column("y", [1e39], feature=Value("float32")), "refused.*'y'"),
        (lambda: column([1], "float32").add_item({"x": 1e39}), "refused.*'x'"),
        (lambda: Dataset.from_pandas(pd.DataFrame({"x": [1e39]}), Features({"x": Value("float32")})), "refused"),
    ],
)
def test_warning_mode_covers_each_way_in(write, warning):
    with mode("warn"), pytest.warns(FutureWarning, match=warning):
        warned = write()
    with mode(True):
        stock = write()
    assert (warned.features, warned.to_dict()) == (stock.features, stock.to_dict())


def yield_arrays():
    yield from [{"x": np.int16([1]), "t": "a"}] * 3


@pytest.mark.parametrize("format", [None, "numpy", "torch", "arrow"])
@pytest.mark.parametrize("batched", [False, True])
def test_warning_mode_is_silent_on_writes_that_stay(format, batched):
    need("torch")
    with mode("warn"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dataset = Dataset.from_generator(yield_arrays).with_format(format)
        assert dataset.map(lambda item: item, batched=batched).features == dataset.features
    assert [str(each.message) for each in caught if re.search("stored|refused", str(each.message))] == []
