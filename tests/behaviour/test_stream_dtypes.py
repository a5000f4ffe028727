"""One pass over a stream gives a column one dtype, and only its end narrows."""

import numpy as np
import pyarrow as pa
import pytest

from datasets import (
    Array2D,
    Dataset,
    Features,
    IterableDataset,
    List,
    Value,
    concatenate_datasets,
    interleave_datasets,
)

from .helpers import check, column, dtype_name, each_way, generated, mode, need


def stream_of(values, feature=None):
    return column(values, feature).to_iterable_dataset()


def times(factor, format):
    """A function that multiplies `x`, as a user of that format would write it."""
    if format is None:
        # Old releases of pyarrow give NumPy's float16 in the python format, as they do on stock.
        return lambda row: {"x": (np.array(np.array(row["x"]).tolist()) * factor).tolist()}
    if format == "numpy":  # in NumPy 1, a Python int makes a single float32 a float64
        return lambda row: {"x": row["x"] * row["x"].dtype.type(factor)}
    return lambda row: {"x": row["x"] * factor}


def mapped(values, factor, format):
    return stream_of(values).with_format(format).map(times(factor, format))


def read(stream):
    return [(dtype_name(row["x"]), np.asarray(row["x"]).tolist()) for row in stream]


@pytest.fixture(params=[None, "numpy", "torch"])
def format(request):
    """The format in which a function runs."""
    if request.param:
        need(request.param)
    return request.param


@pytest.mark.parametrize("shape", [(3,), (3, 1), (3, 1, 1)])
class TestTheFirstRowDecides:
    def test_a_later_int_that_does_not_fit_is_refused(self, fmt, format, shape):
        rows = iter(mapped(np.uint8([1, 127, 150]).reshape(shape), 2, format).with_format(fmt))
        check(next(rows)["x"], np.full(shape[1:], 2), "uint8")
        check(next(rows)["x"], np.full(shape[1:], 254), "uint8")
        with pytest.raises(ValueError, match=rf"Column 'x' holds 300, which uint8.*'{fmt}', int_dtype='int64'"):
            next(rows)

    def test_a_later_float_is_rounded_but_does_not_overflow(self, fmt, format, shape):
        rows = iter(mapped(np.float16([1, 1001, 60000]).reshape(shape), 3, format).with_format(fmt))
        check(next(rows)["x"], np.full(shape[1:], 3), "float16")
        check(next(rows)["x"], np.full(shape[1:], 3004), "float16")
        with pytest.raises(ValueError, match="Column 'x' holds 180000.0, which float16.*float_dtype='float32'"):
            next(rows)

    @pytest.mark.parametrize(
        "values, dtype", [(np.uint8([150, 1, 0]), "int64"), (np.float16([1001, 1, 60000]), "float32")]
    )
    def test_after_a_first_row_that_does_not_fit_all_are_promoted(self, fmt, format, shape, values, dtype):
        expected = values.reshape(shape).astype(dtype) * 3
        assert read(mapped(values.reshape(shape), 3, format).with_format(fmt)) == [
            (dtype, row) for row in expected.tolist()
        ]


@pytest.mark.parametrize(
    "flag, options, dtype",
    [
        (False, {"int_dtype": "int64"}, "int64"),
        (False, {"dtype": {"x": "int16"}}, "int16"),
        (False, {"dtype": "float32"}, "float32"),
        ("narrow", {}, "int64"),
        ("reading", {}, "int64"),
    ],
)
def test_an_option_or_the_flag_leaves_nothing_to_refuse(format, flag, options, dtype):
    with mode(flag):
        stream = mapped(np.uint8([[1], [150]]), 2, format).with_format("numpy", **options)
        assert read(stream) == [(dtype, [2]), (dtype, [300])]


def test_an_option_for_a_struct_holds_for_its_fields():
    stream = stream_of([{"a": np.int8(1)}, {"a": np.int8(100)}]).map(lambda row: {"x": {"a": 2 * row["x"]["a"]}})
    assert [row["x"]["a"] for row in stream.with_format("numpy", dtype={"x": "int16"})] == [2, 200]
    with pytest.raises(ValueError, match="Column 'x.a' holds 200, which int8"):
        list(stream.with_format("numpy"))


@pytest.mark.parametrize("name, dtype", [("input_ids", "int32"), ("attention_mask", "int8"), ("x", "uint16")])
def test_what_torch_reads_as_int64_anyway_is_never_refused(torch, name, dtype):
    stream = Dataset.from_dict({name: np.array([[0], [1]], dtype)}).to_iterable_dataset().with_format("torch")
    assert [row[name].tolist() for row in stream.map(lambda row: {name: row[name] << 40})] == [[0], [2**40]]


def test_a_reader_of_batches_promotes_the_one_that_does_not_fit(format):
    stream = mapped(np.uint8([[1], [2], [3], [150], [4]]), 2, format).with_format("numpy")
    assert read(stream.iter(2)) == [("uint8", [[2], [4]]), ("int64", [[6], [300]]), ("uint8", [[8]])]


def test_each_pass_decides_anew():
    factors = iter([1, 1, 300, 1])
    stream = stream_of(np.uint8([[1], [2]])).with_format("numpy").map(lambda row: {"x": row["x"] * next(factors)})
    assert read(stream) == [("uint8", [1]), ("uint8", [2])]
    assert read(stream) == [("int64", [300]), ("int64", [2])]


def test_a_null_decides_nothing_and_an_empty_list_keeps_the_type():
    def doubled(row):
        return {"x": row["x"] and [2 * each for each in row["x"]]}

    feature = List(Value("uint8"))
    _, second = stream_of([None, [200]], feature).map(doubled).with_format("numpy")
    check(second["x"], [400], "int64")
    with pytest.raises(ValueError, match="'x' holds 400"):  # `pad_sequence` takes its dtype from an empty row too
        list(stream_of([[], [200]], feature).map(doubled).with_format("numpy"))


class TestRowsThatAFunctionGivesOtherDtypes:
    @staticmethod
    def where_large(change, values):
        stream = stream_of(np.uint8(values)).with_format("numpy")
        return stream.map(lambda row: {"x": change(row["x"])} if row["x"][0] > 99 else {})

    def test_all_of_them_keep_it(self):
        assert read(self.where_large(lambda x: x.astype("int16"), [[100], [101]])) == [
            ("int16", [100]),
            ("int16", [101]),
        ]

    def test_ints_follow_the_first_row(self):
        assert read(self.where_large(lambda x: (x * 3).astype("int16"), [[100], [1]])) == [
            ("int16", [300]),
            ("int16", [1]),
        ]
        with pytest.raises(ValueError, match="'x' holds 300, which uint8"):
            list(self.where_large(lambda x: (x * 3).astype("int16"), [[1], [100]]))

    def test_floats_stay_floats_unless_a_stack_would_wrap_them(self):
        assert read(self.where_large(lambda x: x / 8, [[1], [100]])) == [("uint8", [1]), ("float64", [12.5])]
        assert read(self.where_large(lambda x: x / 8, [[100], [1]])) == [("float64", [12.5]), ("int64", [1])]
        with pytest.raises(ValueError, match="'x' holds 350.0, which uint8"):
            list(self.where_large(lambda x: x * 3.5, [[1], [100]]))

    @pytest.mark.parametrize(
        "name, change",
        [("y", lambda x: x * np.float32(1e-10)), ("x", lambda x: x + np.float64([1e-4]))],
        ids=["a new column", "float64"],
    )
    def test_only_promoted_floats_over_their_own_column_are_rounded(self, name, change):
        stream = stream_of(np.float16([[1], [300]])).with_format("numpy")
        result = stream.map(lambda row: {name: change(row["x"]) if row["x"][0] > 1 else row["x"]})
        with pytest.raises(ValueError, match=f"'{name}' holds .*which float16.*float_dtype="):
            list(result)

    def test_a_generators_floats_are_not_rounded_to_its_first_row(self):
        stream = generated([{"x": np.float16([1])}, {"x": np.float32([1e-9])}]).with_format("numpy")
        with pytest.raises(ValueError, match="'x' holds .*which float16"):
            list(stream)
        check(next(stream.iter(2))["x"], [[1], [1e-9]], "float32")

    def test_an_input_under_another_name(self):
        stream = stream_of(np.uint8([[1], [200]])).with_format("numpy")
        with pytest.raises(ValueError, match="'y' holds 400, which uint8"):
            list(stream.map(lambda row: {"y": row["x"] if row["x"][0] == 1 else row["x"] * 2}))

    def test_a_function_that_got_no_promoted_array_means_its_int64(self):
        source = stream_of(np.uint8([[1]]))
        for stream in (source, source.with_format("numpy", dtype=None)):
            result = stream.map(lambda row: {"x": np.array(row["x"], "int64")})
            assert read(result.with_format("numpy")) == [("int64", [1])]

    def test_the_tables_of_a_function(self):
        def widen(frame):
            return frame.astype("int64") * 2 if frame["x"][0] > 99 else frame

        def result(values):
            return stream_of(np.uint8(values)).with_format("pandas").map(widen).with_format("numpy")

        assert read(result([200, 1])) == [("int64", 400), ("int64", 1)]
        with pytest.raises(ValueError, match="'x' holds 400, which uint8"):
            list(result([1, 200]))

    def test_uint64_that_turns_negative(self):
        def result(values):
            return stream_of(np.uint64(values)).map(lambda row: {"x": row["x"] - 1}).with_format("numpy")

        assert read(result([0, 5])) == [("int64", -1), ("int64", 4)]
        with pytest.raises(ValueError, match="'x' holds -1, which uint64"):
            list(result([5, 0]))


LATER_FUNCTIONS = {
    None: lambda row: {"x": [each + 100 for each in row["x"]]},
    "numpy": lambda row: {"x": row["x"] + 100},
    "torch": lambda row: {"x": row["x"] + 100},
    "pandas": lambda frame: frame.assign(x=[each + 100 for each in frame["x"]]),
    "arrow": lambda table: pa.table({"x": [table["x"][0].values.to_numpy() + 100]}),
}


class TestALaterFunction:
    @pytest.fixture(params=LATER_FUNCTIONS)
    def later(self, request):
        if request.param == "torch":
            need("torch")
        return request.param

    def test_gets_no_narrow_array(self, format, later):
        for stream in (mapped(np.uint8([[200, 7]]), 1, format), mapped(np.uint8([[100, 3]]), 2, format)):
            (row,) = stream.with_format(later).map(LATER_FUNCTIONS[later]).with_format("numpy")
            check(row["x"][0], 300, "int64")

    def test_gets_no_rounded_float(self, format, later):
        first = mapped(np.float16([[1001]]), 3, format)
        assert read(first.with_format(later).map(LATER_FUNCTIONS[later]).with_format("numpy"))[0][1] == [3103]

    def test_leaves_the_narrowing_to_the_end(self, format, later):
        first = mapped(np.uint8([[1], [2]]), 2, format)
        result = first.with_format(later).map(LATER_FUNCTIONS[later]).with_format("numpy")
        assert read(result) == [("uint8", [102]), ("uint8", [104])]
        assert next(result.with_format("arrow").iter(2))["x"].type == pa.list_(pa.uint8())


def test_a_generators_array_that_a_formatted_function_left_alone_does_not_wrap_in_the_next():
    stream = generated([{"x": np.uint8([200])}]).with_format("numpy").filter(lambda row: True).with_format(None)
    assert read(stream.map(lambda row: {"x": row["x"] + 100})) == [("int64", [300])]
    assert read(stream.map(lambda row: {"x": row["x"] + 1}).with_format("numpy")) == [("uint8", [201])]


def test_a_numpy_function_gets_python_floats_exactly():
    stream = stream_of(np.float16([[1]])).map(lambda row: {"x": [0.1]}).with_format("numpy")
    assert [row["y"] for row in stream.map(lambda row: {"y": repr(row["x"].tolist())})] == ["[0.1]"]


@each_way
@pytest.mark.parametrize("step", [lambda s: s, lambda s: s.shuffle(seed=0), lambda s: s.rename_column("n", "m")])
def test_crops_flips_and_untouched_columns_keep_their_dtype(fmt, batched, step):
    features = Features({"x": Array2D((2, 2), "uint8"), "f": {"h": List(Value("float16"))}, "n": Value("int8")})
    rows = [{"x": [[1, 2], [3, 255]], "f": {"h": [0.5, 0.25]}, "n": -1}] * 3
    stream = Dataset.from_list(rows, features).to_iterable_dataset().with_format("numpy")

    def flip(item):
        fields = [{"h": each["h"][:1]} for each in item["f"]] if batched else {"h": item["f"]["h"][:1]}
        return {"x": item["x"][..., ::-1], "f": fields}

    for row in step(stream.map(flip, batched=batched)).rename_column("x", "y").with_format(fmt):
        check(row["y"], [[2, 1], [255, 3]], "uint8")
        check(row["f"]["h"], [0.5], "float16")
        check(row.get("n", row.get("m")), -1, "int8")


@pytest.mark.parametrize("join", [concatenate_datasets, interleave_datasets])
class TestJoinedStreams:
    """Their features come from the first five rows of each."""

    def test_only_the_end_refuses(self, format, join):
        joined = join([mapped(np.uint8([[1]] * 5 + [[150]]), 2, format)] * 2).with_format("numpy")
        assert joined.features == Features(x=List(Value("uint8")))
        with pytest.raises(ValueError, match="'x' holds 300, which uint8.*int_dtype="):
            list(joined.filter(lambda row: True))
        assert read(joined.with_format("numpy", int_dtype="int64"))[-1] == ("int64", [300])
        assert read(joined.map(lambda row: {"x": row["x"] // 2}))[-1] == ("uint8", [150])

    def test_a_later_function_gets_no_rounded_float(self, format, join):
        joined = join([mapped(np.float16([[1]] * 5 + [[1001]]), 3, format)] * 2)
        for later in (None, "numpy"):
            assert list(joined.with_format(later).map(lambda row: {"y": float(row["x"][0])}))[-1]["y"] == 3003


def reusing(buffer):
    for number in (1, 2):
        buffer[0] = number
        yield {"x": buffer, "field": {"x": [buffer]}}


@pytest.mark.parametrize("buffer", [np.zeros(1), np.zeros(1, "int32"), [0]], ids=["float64", "int32", "list"])
@pytest.mark.parametrize(
    "step",
    [
        lambda s: s,
        lambda s: s.map(lambda batch: {}, batched=True),
        lambda s: s.filter(lambda row: True).shuffle(seed=0),
    ],
    ids=["iter", "batched map", "shuffle"],
)
def test_a_generator_may_reuse_what_it_yields(buffer, step):
    stream = IterableDataset.from_generator(lambda: reusing(buffer)).with_format("numpy")
    batch = next(step(stream).iter(2))
    assert sorted(batch["x"].tolist()) == [[1], [2]]
    assert sorted(each["x"].tolist() for each in batch["field"]) == [[[1]], [[2]]]
