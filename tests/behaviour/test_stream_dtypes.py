"""The features and the format of a stream decide its dtypes, and no row does."""

import numpy as np
import pyarrow as pa
import pytest

from datasets import (
    Array2D,
    Dataset,
    Features,
    Image,
    IterableDataset,
    List,
    Value,
    concatenate_datasets,
    interleave_datasets,
)

from .helpers import check, column, dtype_name, each_way, generated, mode, need


TIME = 1700000000.123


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
@pytest.mark.parametrize(
    "values, factor, dtype",
    [
        (np.uint8([0, 127, 150]), 2, "int64"),
        (np.uint8([150, 1, 0]), 2, "int64"),
        (np.float16([0, 1001, 60000]), 3, "float32"),
        (np.float16([0, 1, 2]), 2.0**-40, "float32"),
        (np.float32([0, 1, 2]), 3, "float32"),
        (np.float64([0, 1, TIME]), 3, "float64"),
    ],
)
def test_without_features_each_row_is_promoted(fmt, format, shape, values, factor, dtype):
    expected = values.reshape(shape).astype(dtype) * factor
    stream = mapped(values.reshape(shape), factor, format).with_format(fmt)
    assert read(stream) == [(dtype, row) for row in expected.tolist()]
    assert read(stream.iter(2)) == [(dtype, expected[:2].tolist()), (dtype, expected[2:].tolist())]


def test_the_tables_of_a_function_are_promoted_for_a_tensor_format():
    def widen(frame):
        return frame.astype("int64") * 2 if frame["x"][0] > 99 else frame

    stream = stream_of(np.uint8([1, 200])).with_format("pandas").map(widen)
    assert read(stream.with_format("numpy")) == [("int64", 1), ("int64", 400)]


def test_a_generators_arrays_are_promoted():
    stream = generated([{"x": np.float16([1])}, {"x": np.float32([1e-9])}])
    assert read(stream.with_format("numpy")) == [("float32", [1]), ("float32", [np.float32(1e-9)])]
    assert read(stream.with_format("numpy", dtype=None))[0] == ("float16", [1])


def test_a_frameworks_own_tensor_keeps_its_dtype_as_on_stock(torch):
    stream = stream_of(np.uint8([[1]])).with_format("torch").map(lambda row: {"x": row["x"].to(torch.uint8)})
    stream = stream.map(lambda row: {"seen": str(row["x"].dtype)})
    assert [(row["seen"], row["x"].dtype) for row in stream] == [("torch.uint8", torch.uint8)]
    assert read(stream.with_format("numpy")) == [("int64", [1])]


def test_an_image_stays_uint8_whether_or_not_a_function_flips_it(fmt):
    need("PIL")
    images = stream_of([np.uint8([[0, 1]]), np.uint8([[2, 3]])], Image()).with_format("numpy")
    flipped = images.map(lambda row: {"x": row["x"][:, ::-1]} if row["x"][0, 0] else {})
    rows = flipped.rename_column("x", "y").with_format(fmt)
    assert [(dtype_name(row["y"]), np.ravel(row["y"]).tolist()) for row in rows] == [
        ("uint8", [0, 1]),
        ("uint8", [3, 2]),
    ]


@pytest.mark.parametrize(
    "first",
    [
        lambda s: s.map(lambda row: {"x": np.array(row["x"])}),
        lambda s: s.with_format("numpy").map(lambda row: {"x": row["x"][:, :1]}),
        lambda s: s.with_format("numpy").map(lambda row: {"y": 1}),
        lambda s: s.with_format("numpy").filter(lambda row: True),
        lambda s: s.with_format("numpy").map(lambda row: {}, features=s.features),
    ],
    ids=["python", "crop", "untouched", "filter", "features"],
)
def test_a_later_numpy_function_gets_an_image_wide_as_on_stock(first):
    need("PIL")
    images = stream_of([np.uint8([[200]])], Image())
    assert read(first(images).with_format("numpy").map(lambda row: {"x": row["x"] + 100})) == [("int64", [[300]])]
    assert read(first(images).with_format("numpy", dtype=None).map(lambda row: {"x": row["x"] + 1})) == [
        ("uint8", [[201]])
    ]


@pytest.mark.parametrize("is_filtered", [False, True])
def test_an_image_is_decoded_afresh_for_a_function_after_rename_column_as_on_stock(is_filtered):
    need("PIL")
    images = stream_of([np.uint8([[200]])], Image()).with_format("numpy").rename_column("x", "y")
    if is_filtered:
        images = images.filter(lambda row: True)
    assert read(images.rename_column("y", "x").map(lambda row: {"x": row["x"] + 1})) == [("uint8", [[201]])]


@pytest.mark.parametrize("skipped", [lambda row: {}, lambda row: row], ids=["left out", "returned"])
@pytest.mark.parametrize("first", [lambda s: s.map(lambda row: {}), lambda s: s.filter(lambda row: True)])
def test_the_images_that_a_later_function_skips_do_not_wrap_the_others_in_workers(first, skipped):
    need("PIL")
    torch = need("torch")
    images = stream_of([np.uint8([[0]]), np.uint8([[200]])], Image()).with_format("numpy")
    stream = first(images).map(lambda row: {"x": row["x"] + 100} if row["x"].any() else skipped(row))
    assert read(stream) == [("int64", [[0]]), ("int64", [[300]])]
    (batch,) = torch.utils.data.DataLoader(stream, batch_size=2, num_workers=1)
    assert batch["x"].tolist() == [[[0]], [[300]]]


def test_a_batched_numpy_function_gets_images_wide_as_on_stock():
    need("PIL")
    images = stream_of([np.uint8([[0]]), np.uint8([[200]])], Image()).with_format("numpy")
    brighter = images.map(lambda b: {"x": b["x"] + 100} if b["x"].any() else {}, batched=True, batch_size=1)
    assert read(brighter) == [("int64", [[0]]), ("int64", [[300]])]
    assert read(images.filter(lambda batch: (batch["x"] + 100 > 255).ravel(), batched=True)) == [("uint8", [[200]])]


@pytest.mark.parametrize("batched", [False, True])
def test_the_fields_beside_a_wide_image_go_on_as_they_came(batched):
    need("PIL")
    feature = {"image": Image(), "n": Value("int64"), "time": Value("float64")}
    rows = [{"image": np.uint8([[200]]), "n": n, "time": TIME} for n in (2**60 + 1, None)]
    stream = stream_of(rows, feature).with_format("numpy", float_dtype="float32").filter(lambda row: True)
    cells = [row["x"] for row in stream.map(lambda row: {}, batched=batched).with_format(None)]
    assert [(cell["n"], cell["time"]) for cell in cells] == [(2**60 + 1, TIME), (None, TIME)]
    assert [dtype_name(cell["image"]) for cell in cells] == ["int64", "int64"]


@pytest.mark.parametrize(
    "pixels, options",
    [(np.uint8([[200]]), {"int_dtype": "int8"}), (np.float32([[0.1]]), {"float_dtype": "float16"})],
)
def test_int_dtype_and_float_dtype_do_not_apply_to_the_images_of_a_later_function(pixels, options):
    need("PIL")
    images = stream_of([pixels], Image()).with_format("numpy", **options)
    assert read(images.filter(lambda row: True).map(lambda row: {})) == [(pixels.dtype.name, pixels.tolist())]


@pytest.mark.parametrize(
    "drop",
    [lambda s: s.remove_columns("x"), lambda s: s.select_columns("y"), lambda s: s.rename_column("x", "z")],
    ids=["remove", "select", "rename"],
)
def test_a_new_column_is_not_rounded_to_the_float32_that_once_had_its_name(drop):
    stream = drop(stream_of(np.float32([0.5])).map(lambda row: {"y": 1}))
    assert read(stream.map(lambda row: {"x": 0.1}).with_format("numpy")) == [("float64", 0.1)]


def test_a_negative_int_beside_uint64_arrays_is_an_error_in_any_batch():
    stream = stream_of(np.uint64([0, 5])).with_format("numpy").map(lambda row: {"x": row["x"] or -1})
    for rows in (stream, stream.iter(2)):
        with pytest.raises(ValueError, match="'x' holds -1, which does not fit uint64"):
            list(rows)


@pytest.mark.parametrize(
    "flag, options, dtype",
    [
        (False, {"int_dtype": "int32"}, "int32"),
        (False, {"dtype": {"x": "int16"}}, "int16"),
        (False, {"dtype": "float32"}, "float32"),
        (False, {"dtype": None}, "int64"),
        ("narrow", {}, "int64"),
        ("reading", {}, "int64"),
    ],
)
def test_an_option_or_the_flag_names_the_dtype(format, flag, options, dtype):
    with mode(flag):
        stream = mapped(np.uint8([[0], [150]]), 2, format).with_format("numpy", **options)
        assert read(stream) == [(dtype, [0]), (dtype, [300])]


def test_a_named_dtype_is_exact_or_an_error():
    stream = stream_of([{"a": np.int8(1)}, {"a": np.int8(100)}]).map(lambda row: {"x": {"a": 2 * row["x"]["a"]}})
    assert [row["x"]["a"] for row in stream.with_format("numpy", dtype={"x": "int16"})] == [2, 200]
    with pytest.raises(ValueError, match="'x.a'.*200"):
        list(stream.with_format("numpy", int_dtype="int8"))


@pytest.mark.parametrize("wrap", [lambda number: number, lambda number: [number]], ids=["flat", "list"])
class TestPythonNumbers:
    @staticmethod
    def over(dtype, wrap, numbers):
        source = Dataset.from_dict({"x": np.array([wrap(0)] * len(numbers), dtype)}).to_iterable_dataset()
        return source.map(lambda _, index: {"x": wrap(numbers[index])}, with_indices=True)

    @pytest.mark.parametrize("dtype", ["float16", "float32"])
    def test_floats_over_narrow_floats_are_float32_whatever_their_size(self, wrap, dtype):
        stream = self.over(dtype, wrap, [0.5, 1e-60, 1e60]).with_format("numpy")
        assert read(stream.take(2)) == [("float32", wrap(0.5)), ("float32", wrap(0.0))]
        check(next(stream.iter(2))["x"], [wrap(0.5), wrap(0.0)], "float32")
        with pytest.raises(ValueError, match=r"'x' holds 1e\+60.*float_dtype='float64'"):
            list(stream)
        assert read(stream.with_format("numpy", float_dtype="float64"))[2] == ("float64", wrap(1e60))

    @pytest.mark.parametrize("options", [{"dtype": None}, {"float_dtype": "float64"}, {"dtype": {"x": "float64"}}])
    def test_an_option_keeps_floats_exact(self, wrap, options):
        stream = self.over("float32", wrap, [TIME]).with_format("numpy", **options)
        assert read(stream) == [("float64", wrap(TIME))]

    @pytest.mark.parametrize("step", [lambda s: s, lambda s: s.with_format("numpy").filter(lambda row: True)])
    def test_exports_and_joins_keep_floats_exact(self, wrap, step):
        stream = step(self.over("float32", wrap, [0.5] * 5 + [TIME])).with_format(None)
        for result in (stream, concatenate_datasets([stream, stream])):
            assert next(result.with_format("arrow").iter(6))["x"].to_pylist() == [wrap(0.5)] * 5 + [wrap(TIME)]

    def test_uint64_stays(self, wrap):
        assert read(self.over("uint64", wrap, [1, 2**64 - 1]).with_format("numpy")) == [
            ("uint64", wrap(1)),
            ("uint64", wrap(2**64 - 1)),
        ]

    @pytest.mark.parametrize("numbers", [[-1, 4], [4, -1]])
    def test_a_negative_int_over_uint64_is_an_error_wherever_it_stands(self, wrap, numbers):
        stream = self.over("uint64", wrap, numbers).with_format("numpy")
        for rows in (stream, stream.iter(2)):
            with pytest.raises(ValueError, match="'x' holds -1, which does not fit uint64.*int_dtype='int64'"):
                list(rows)
        assert read(stream.with_format("numpy", int_dtype="int64")) == [("int64", wrap(each)) for each in numbers]


def doubled_if_large(row):
    # In NumPy 1, `* 2` would widen a scalar.
    return {"x": row["x"] + row["x"]} if np.ravel(row["x"])[0] > 9 else {}


@pytest.mark.parametrize("shape", [(2,), (2, 1)])
class TestWhatAFunctionLeavesAlone:
    @pytest.mark.parametrize("stored, wide", [("uint8", "int64"), ("float16", "float32"), ("float32", "float32")])
    @pytest.mark.parametrize("format", ["numpy", "torch"])
    def test_has_the_dtype_of_what_it_changes(self, shape, stored, wide, format):
        need(format)
        source = stream_of(np.array([1, 100], stored).reshape(shape))
        expected = np.array([1, 200]).reshape(shape).tolist()
        for options, dtype in (({}, wide), ({"dtype": None}, stored)):
            stream = source.with_format(format, **options).map(doubled_if_large)
            assert read(stream.with_format(format, dtype=None)) == [(dtype, row) for row in expected]
            assert read(stream.with_format(None)) == [(dtype, row) for row in expected]
            tables = stream.with_format("arrow").iter(1)
            assert [np.ravel(table["x"].to_numpy()[0]).dtype for table in tables] == [dtype, dtype]

    @pytest.mark.parametrize("options, dtype", [({}, "int64"), ({"dtype": None}, "int8")])
    def test_also_beside_input_columns(self, shape, options, dtype):
        source = Dataset.from_dict({"x": np.ones(shape, "int8"), "n": [1, 2]}).to_iterable_dataset()
        stream = source.with_format("numpy", **options).map(lambda n: {"n": n + 1}, input_columns="n")
        assert {dtype_name(row["x"]) for row in stream} == {dtype}
        assert {dtype_name(row["x"]) for row in stream.with_format(None)} == {dtype}


@each_way
@pytest.mark.parametrize(
    "feature, rows, type",
    [
        (Value("float32"), [0.5, 1.5, None, 2.5], pa.float32()),
        (Value("int64"), [1, 2, None, 2**53 + 1], pa.int64()),
        (List(Value("float32")), [[0.5], [], None, [None, 2.5]], pa.list_(pa.float32())),
        (List(Value("int8")), [[1], [2], None, [3]], pa.list_(pa.int64())),
        ({"a": Value("float16"), "s": Value("string")}, [{"a": 0.5, "s": "x"}] * 3 + [None], None),
    ],
)
def test_nulls_that_a_function_leaves_alone_stay_and_change_no_tables_type(batched, feature, rows, type):
    stream = stream_of(rows, feature).with_format("numpy").map(lambda item: item, batched=batched, batch_size=2)
    table = pa.concat_tables([*stream.with_format("arrow").iter(1), *stream.with_format("arrow").iter(2)])
    assert table["x"].to_pylist() == rows * 2
    assert table["x"].type == (type or pa.struct({"a": pa.float32(), "s": pa.string()}))


@pytest.mark.parametrize("format", ["numpy", "torch", "jax"])
@pytest.mark.parametrize("options", [{"dtype": None}, {"dtype": {"x": None}, "float_dtype": "float32"}])
def test_dtype_none_keeps_float16_through_any_step(format, options):
    need(format)  # JAX runs without x64 here
    for source in (generated([{"x": np.float16([0.5])}]), stream_of(np.float16([0.5]))):
        stream = source.with_format(format, **options).map(lambda row: {"n": 1}).filter(lambda row: True)
        assert [dtype_name(row["x"]) for row in stream] == ["float16"]


def test_a_result_that_equals_its_input_is_not_taken_for_it():
    stream = (
        stream_of([0.0, 1.0]).with_format("numpy", float_dtype="float32").map(lambda row: {"x": row["x"] + row["x"]})
    )
    assert [table["x"].type for table in stream.with_format("arrow").iter(1)] == [pa.float32()] * 2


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

    @pytest.mark.parametrize("wrap", [lambda array: array, lambda array: {"a": array, "s": "text"}])
    @pytest.mark.parametrize(
        "step",
        [
            lambda s: s.filter(lambda row: True),
            lambda s: s.map(lambda n: {"n": n + 1}, input_columns="n"),
            lambda s: s.rename_column("n", "m"),
        ],
        ids=["filter", "input columns", "rename"],
    )
    def test_gets_a_generators_array_wide_after_a_formatted_step(self, wrap, step):
        def add(row):
            return {"x": (row["x"]["a"] if isinstance(row["x"], dict) else row["x"]) + 100}

        stream = step(generated([{"x": wrap(np.uint8([200])), "n": 1}]).with_format("numpy"))
        assert read(stream.with_format(None).map(add)) == [("int64", [300])]


@each_way
@pytest.mark.parametrize("step", [lambda s: s, lambda s: s.shuffle(seed=0), lambda s: s.rename_column("n", "m")])
@pytest.mark.parametrize("keeper", ["features", "dtype=None"])
def test_features_or_dtype_none_keep_narrow_dtypes(fmt, batched, step, keeper):
    features = Features({"x": Array2D((2, 2), "uint8"), "f": {"h": List(Value("float16"))}, "n": Value("int8")})
    rows = [{"x": [[1, 2], [3, 255]], "f": {"h": [0.5, 0.25]}, "n": -1}] * 3
    options = {"dtype": None} if keeper == "dtype=None" else {}
    stream = Dataset.from_list(rows, features).to_iterable_dataset().with_format("numpy", **options)

    def flip(item):
        fields = [{"h": each["h"][:1]} for each in item["f"]] if batched else {"h": item["f"]["h"][:1]}
        return {"x": item["x"][..., ::-1], "f": fields}

    flipped = stream.map(flip, batched=batched, features=features if keeper == "features" else None)
    for row in step(flipped).rename_column("x", "y").with_format(fmt, **options):
        check(row["y"], [[2, 1], [255, 3]], "uint8")
        check(row["f"]["h"], [0.5], "float16")
        check(row.get("n", row.get("m")), -1, "int8")


@pytest.mark.parametrize("join", [concatenate_datasets, interleave_datasets])
class TestJoinedStreams:
    """Their features come from the first five rows of each."""

    def test_a_late_row_needs_no_wider_type(self, format, join):
        joined = join([mapped(np.uint8([[0]] * 5 + [[150]]), 2, format)] * 2).with_format("numpy")
        assert joined.features == Features(x=List(Value("int64")))
        assert read(joined.filter(lambda row: True))[-1] == ("int64", [300])

    def test_a_later_function_gets_no_rounded_float(self, format, join):
        joined = join([mapped(np.float16([[1]] * 5 + [[1001]]), 3, format)] * 2)
        for later in (None, "numpy"):
            assert list(joined.with_format(later).map(lambda row: {"y": float(row["x"][0])}))[-1]["y"] == 3003


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_generators_list_of_floats_gets_its_declared_dtype(fmt, dtype):
    features = Features({"x": List(Value(dtype))})
    check(next(iter(generated([{"x": [0.1, -np.inf]}], features).with_format(fmt)))["x"], [0.1, -np.inf], dtype)


def test_a_generators_float_that_overflows_its_declared_dtype_is_an_error():
    with pytest.raises(ValueError, match="'x'.*70000.0 does not fit float16"):
        list(generated([{"x": [1.0, 70000.0]}], Features({"x": List(Value("float16"))})).with_format("numpy"))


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
