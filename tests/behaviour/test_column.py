"""`ds["c"]` and `ds["c"]["field"]`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets import List, Value

from . import oracle, strategies
from .helpers import check, column, mode, seeded


@seeded(60)
@given(dataset=strategies.tables(st.fixed_dictionaries({"a": strategies.features}), min_rows=1))
def test_a_field_reads_as_a_column(fmt, dataset):
    type = dataset.data["x"].type["a"].type
    rows = [row and row["a"] for row in oracle.python_values(dataset.data["x"])]
    field = dataset.with_format(fmt)["x"]["a"]
    oracle.assert_reads_as(field[:], oracle.batch(type, rows), fmt)
    oracle.assert_reads_as(field[[]], oracle.batch(type, []), fmt)
    oracle.assert_reads_as(field[0], oracle.batch(type, rows[:1])[0], fmt)
    if fmt == "numpy":
        oracle.assert_reads_as(np.asarray(field), oracle.batch(type, rows), fmt)


def test_a_column_as_an_array(fmt):
    dataset = column([[1, 2]], List(Value("int16")))
    check(np.asarray(dataset.with_format(fmt)["x"]), [[1, 2]], "int16")
    check(np.asarray(dataset.with_format(fmt)["x"], dtype="float32"), [[1, 2]], "float32")
    check(np.asarray(dataset.with_format(fmt).select([])["x"]), np.empty((0, 0)), "int16")
    with mode(True):
        assert not hasattr(dataset.with_format(fmt)["x"], "__array_struct__")


@pytest.mark.parametrize("feature", [Value("int16"), Value("string"), Value("bool"), Value("timestamp[s]")])
def test_a_flat_column_has_an_array_method(feature):
    dataset = column([1, 0]).cast_column("x", feature).with_format("numpy")
    np.testing.assert_array_equal(dataset["x"].__array__(), dataset[:]["x"], strict=True)


def test_a_column_of_vectors_goes_into_pandas():
    vectors = column(np.ones((3, 2), "float32")).with_format("numpy")["x"]
    assert pd.DataFrame({"x": vectors}).shape == (3, 1) and np.asarray(vectors).dtype == "float32"
