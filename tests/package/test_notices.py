"""Which lines a process logs while nobody has set the flag."""

import logging
import re

import numpy as np
import pytest

import datasets
from datasets_dtypes.mode import flag

from ..behaviour.helpers import column, need


@pytest.fixture
def lines(monkeypatch, caplog):
    """Return a function that gives the lines so far."""
    monkeypatch.delattr(datasets.config, "LEGACY_DTYPES")
    monkeypatch.setattr(flag, "said", set())
    monkeypatch.setattr(logging.getLogger("datasets"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("datasets"), "propagate", False)
    caplog.set_level(logging.WARNING, "datasets")
    return lambda: caplog.messages


@pytest.mark.parametrize("read", [lambda dataset: dataset[:], lambda dataset: dataset.filter(lambda row: True)])
@pytest.mark.parametrize(
    "dtypes, announced",
    [
        (["int32", "uint32", "uint8", "int16"], ["int32", "uint8"]),
        (["uint32", "float16"], ["uint32", "float16"]),
        (["int16", "int32", "uint8"], ["int16"]),
    ],
)
def test_a_wide_column_does_not_use_up_the_line_of_a_narrow_one(lines, read, dtypes, announced):
    for dtype in dtypes:
        read(column(np.ones(1, dtype), name=dtype).with_format("numpy"))
    assert [re.search(r"olumn '(\w+)'", line)[1] for line in lines()] == announced


@pytest.mark.parametrize(
    "format, first, result, words",
    [
        ("numpy", 1, "float64", "float64"),
        ("numpy", 2**60 + 1, "object", "object"),
        ("torch", 1, "torch.float64", "float64"),
        ("torch", 2**60 + 1, "list", "a list of int64 and None"),
    ],
)
def test_ints_with_nulls_are_announced_as_they_were_read(lines, format, first, result, words):
    need(format)
    read = column([first, None]).with_format(format)[:]["x"]
    assert str(getattr(read, "dtype", type(read).__name__)) == result
    (line,) = lines()
    assert f"is read as {words} in the {format} format" in line
