"""A cast in which a finite value overflows is refused."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets import List, Value

from .helpers import column, seeded, stored


@seeded(40)
@given(
    st.sampled_from([(70000.0, "float16"), (-1e39, "float32"), (70000, "float16"), (300, "int8"), (-1, "uint64")]),
    st.lists(st.sampled_from(["list", "struct"]), max_size=3),
    st.booleans(),
)
def test_a_cast_that_overflows(case, levels, is_streamed):
    (value, dtype), harmless = case, type(case[0])(1)
    feature, values = Value(dtype), [harmless, None, value]
    for level in levels:
        feature, values = (
            (List(feature), [[x] for x in values]) if level == "list" else ({"a": feature}, [{"a": x} for x in values])
        )
    dataset = column(values)
    source = dataset.to_iterable_dataset().with_format("numpy") if is_streamed else dataset
    with pytest.raises(ValueError, match="Column 'x'") as error:
        list(source.cast_column("x", feature))
    assert repr(case[0]) in str(error.value)
    assert stored(dataset.select([1, 0]).cast_column("x", feature)) == values[1::-1]


def test_a_cast_keeps_infinity_and_rounds():
    assert stored(column([math.inf, 0.1]).cast_column("x", Value("float32"))) == [math.inf, float(np.float32(0.1))]


@pytest.mark.parametrize("dtype, fits, overflows", [("bfloat16", 1e38, 1e39), ("float8_e4m3fn", 448.0, 1000.0)])
def test_small_floats_in_torch(torch, dtype, fits, overflows):
    dataset = column([fits, overflows]).with_format("torch", dtype=dtype)
    assert dataset[0]["x"].item() == torch.tensor(fits).to(getattr(torch, dtype)).item()
    with pytest.raises(ValueError, match=f"Column 'x' holds .*{dtype}"):
        dataset[:]


def test_int4_in_jax(jax):
    dataset = column([7, 100]).with_format("jax", dtype=jax.numpy.int4)
    assert int(dataset[0]["x"]) == 7
    with pytest.raises(ValueError, match="Column 'x' holds 100"):
        dataset[:]


def test_to_tf_dataset(tf):
    assert next(iter(column([5], "uint64").to_tf_dataset(1)))["x"].numpy().tolist() == [5]
    with pytest.raises(tf.errors.OpError, match=f"Column 'x'.*{2**63 + 5}"):
        list(column([2**63 + 5], "uint64").to_tf_dataset(1))
