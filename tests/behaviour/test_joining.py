"""`concatenate_datasets` and `interleave_datasets`, on datasets and streams."""

from decimal import Decimal

import pytest

from datasets import ClassLabel, Dataset, LargeList, List, Value, concatenate_datasets, interleave_datasets

from .helpers import column, mode


each_join = pytest.mark.parametrize("join", [concatenate_datasets, interleave_datasets])


each_class = pytest.mark.parametrize(
    "kind", [lambda ds: ds, lambda ds: ds.to_iterable_dataset()], ids=["ds", "stream"]
)


@each_join
@each_class
@pytest.mark.parametrize(
    "values, features, common",
    [
        ([1, 2**40], [Value("int32"), Value("int64")], Value("int64")),
        ([0.5, 0.1], [Value("float32"), Value("float64")], Value("float64")),
        ([70000, 0.5], [Value("int32"), Value("float64")], Value("float64")),
        ([[1], [300]], [List(Value("int8")), LargeList(Value("int16"))], LargeList(Value("int16"))),
        ([[], [0.5]], [List(Value("null")), List(Value("float32"))], List(Value("float32"))),
        (
            [{"a": [1]}, {"a": [-1]}],
            [{"a": List(Value("uint8"))}, {"a": List(Value("int8"))}],
            {"a": List(Value("int16"))},
        ),
    ],
)
def test_datasets_take_the_common_type(join, kind, values, features, common):
    joined = join([kind(column([value] * 2, feature)) for value, feature in zip(values, features)])
    rows = [row["x"] for row in joined]
    assert (joined.features["x"], rows[::2] if join is concatenate_datasets else rows[:2]) == (common, values)


@each_join
@each_class
@pytest.mark.parametrize(
    "features", [(Value("int64"), Value("string")), (ClassLabel(names=["a"]), ClassLabel(names=["b", "c"]))]
)
def test_an_error_names_the_cast_that_mends_it(join, kind, features):
    parts = [kind(column([0]).cast_column("x", feature)) for feature in features]
    with pytest.raises(ValueError) as caught:
        join(parts)
    message = str(caught.value)
    assert str(features[0]) in message and f"cast_column('x', {features[1]})" in message
    assert join([part.cast_column("x", features[1]) for part in parts]).features["x"] == features[1]


def test_a_join_that_would_round_is_an_error():
    with pytest.raises(ValueError, match=f"'x'.*{2**60 + 1}"):
        concatenate_datasets([column([2**60 + 1]), column([0.5])])


def test_what_stock_joins_keeps_its_fingerprint():
    parts = [column([1]), column([None]), column([2], name="y")]
    with mode(True):
        stock = concatenate_datasets(parts)
    joined = concatenate_datasets(parts)
    assert (joined.features, joined._fingerprint) == (stock.features, stock._fingerprint)
    with mode("writing"), pytest.raises(ValueError):
        concatenate_datasets([column([1], "int8"), column([1])])


def test_decimals_of_polars_stay_in_128_bits():
    parts = [column([Decimal(text)], f"decimal128(38, {scale})") for text, scale in (("1.5", 1), ("20.25", 2))]
    assert concatenate_datasets(parts).features["x"] == Value("decimal128(38, 2)")


def stream(**columns):
    return Dataset.from_dict(columns).to_iterable_dataset()


def test_stored_and_fresh_tokens_interleave():
    fresh = stream(text=["b"]).map(lambda row: {"input_ids": [2]}, remove_columns="text")
    both = interleave_datasets([stream(input_ids=[[1]]).map(dict), fresh], stopping_strategy="all_exhausted")
    assert [row["input_ids"] for row in both] == [[1], [2]]
