"""In `map` and `filter`, arithmetic on narrow dtypes is exact or an `OverflowError`."""

import copy
import math
import operator
import pickle
import random

import numpy as np
import pandas as pd
import PIL.Image
import pytest

from datasets import Dataset

from .helpers import column, dtype_name, examples, mode, need, stored


NARROW = [(format, dtype) for format in ("numpy", "torch") for dtype in ("int8", "uint8", "int16", "int32", "float16")]
NARROW += [("numpy", "uint16"), ("numpy", "uint32")]  # which torch reads as int64
REFUSED = {"expected_exception": OverflowError, "match": r"does not fit .*(int|float)_dtype=.*dtype=None"}
each_format = pytest.mark.parametrize("format", ["numpy", "torch"])


def in_place(operation):
    def apply(left, right):
        return operation(copy.deepcopy(left), right)

    return apply


def where(left, right):
    if hasattr(left, "where"):
        return left.where(left > 1, right)
    return np.where(left > 1, left, right)[()] if hasattr(left, "dtype") else left if left > 1 else right


BINARY = [
    operator.add,
    operator.sub,
    operator.mul,
    where,
    *map(in_place, [operator.iadd, operator.isub, operator.imul]),
]
UNARY = [operator.neg, abs, lambda x: x**2, lambda x: x**3, lambda x: 3 - x, lambda x: 2 * x]
ON_INTS = [lambda x: x << 3, lambda x: x // 2, lambda x: x % 5]


def draw_formula(rng, dtype, depth):
    """A function of two values, and of a function that sees each step's result."""
    if depth == 0:
        position = rng.randrange(2)
        return lambda values, see: values[position]
    left = draw_formula(rng, dtype, depth - 1)
    if rng.random() < 0.4:
        unary = rng.choice(UNARY + ON_INTS * (dtype != "float16"))
        return lambda values, see: see(unary(left(values, see)))
    binary = rng.choice(BINARY)
    if rng.random() < 0.5:
        constant = rng.choice([1, 2, 7, 100, 300, -1, -100])
        return lambda values, see: see(binary(left(values, see), see(constant)))
    right = draw_formula(rng, dtype, rng.randrange(depth))
    return lambda values, see: see(binary(left(values, see), right(values, see)))


@pytest.mark.parametrize("seed", range(examples(8)))
@pytest.mark.parametrize("format, dtype", NARROW)
def test_a_formula_is_exact_or_refused(format, dtype, seed):
    need(format)
    rng = random.Random(f"{format}{dtype}{seed}")
    limits = np.finfo(dtype) if dtype == "float16" else np.iinfo(dtype)
    lowest, highest = int(limits.min), int(limits.max)
    for _ in range(12):
        numbers = [0, 1, 2, 3, 5, 9] + rng.choice(
            [[], [], [highest // 2, lowest // 2], [lowest, highest, math.isqrt(highest)]]
        )
        shape = rng.choice([(3,), (3, 2)])
        pair = np.reshape(rng.choices(numbers, k=2 * math.prod(shape)), (2, *shape)).astype(dtype)
        formula = draw_formula(rng, dtype, rng.randint(1, 3))
        steps = []

        def see(value, steps=steps):
            steps.append(value)
            return float(np.float16(value)) if dtype == "float16" and abs(value) <= highest else value

        exact = [formula(values, see) for values in zip(*pair.reshape(2, -1).tolist())]
        source = Dataset.from_dict({"a": pair[0], "b": pair[1]})
        source = rng.choice([source, source.to_iterable_dataset()])
        batched = rng.random() < 0.5

        def run(source=source, formula=formula, batched=batched, **options):
            mapped = source.with_format(format, **options).map(
                lambda item: {"y": formula((item["a"], item["b"]), lambda value: value)}, batched=batched
            )
            results = next(mapped.with_format(format, dtype=None).iter(3))["y"]
            return np.ravel(np.asarray(results)).tolist(), dtype_name(results), mapped.features

        try:
            result = run()
        except OverflowError:
            assert not all(lowest <= step <= highest for step in steps)
            continue
        except TypeError:  # NumPy 1 widens for a negative constant, and then refuses to store that in place
            with pytest.raises(TypeError, match="Cannot cast ufunc"):
                run(dtype=None)
            continue
        # NumPy 1 computes with a float16 scalar in float64, so there some steps are not rounded.
        unrounded = max(map(abs, steps)) * 2e-3 if np.__version__.startswith("1.") else 1e-12
        assert result[0] == (pytest.approx(exact, rel=2e-3, abs=unrounded) if dtype == "float16" else exact)
        assert result == run(dtype=None)  # plain values, as in 0.3.0


def mapped(values, function, format="numpy", **options):
    dataset = column([values]).with_format(format, **options)
    return stored(dataset.map(lambda row: {"y": function(row["x"])}), "y")[0]


def assigned(x):
    x[0] = np.int64([300])[0]
    return x


def added_at(x):
    np.add.at(x, [0, 0], 100)
    return x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ x,
        lambda x: x.dot(x),
        lambda x: np.dot(x, x),
        lambda x: np.diff(x),
        lambda x: np.outer(x, x),
        lambda x: np.einsum("i,i", x, x),
        lambda x: np.convolve(x, x),
        lambda x: np.ptp(x),
        lambda x: np.stack([x, x])[1, :1].copy() * 2,
        lambda x: np.concatenate([x, x]).reshape(2, 2).T + x[0],
        lambda x: np.add(x, x, out=np.zeros(2, "int64")),
        lambda x: np.add.outer(x, x),
        lambda x: operator.add(*map(abs, x)),
        lambda x: x.max() - x.min(),
        lambda x: np.pad(x, 1, constant_values=300),
        lambda x: np.percentile(x, 50),
        lambda x: np.exp(x),
        assigned,
        added_at,
    ],
)
def test_numpy_functions_are_checked(function):
    with pytest.raises(**REFUSED):
        mapped(np.int8([100, -100]), function)
    mapped(np.int8([100, -100]), function, int_dtype="int64")


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ x,
        lambda x: x.diff(),
        lambda x: x.add_(x),
        lambda x: x.add(x, alpha=2),
        lambda x: x.square(),
        lambda x: x > 300,
        lambda x: x.masked_fill(x > 0, 300),
        lambda x: need("torch").stack([x, x]).T[0] * 2,
        lambda x: x.to("cpu").numpy() * 2,
        lambda x: 1 << x[:1] // 10,
        lambda x: sum(each.abs() for each in x),
    ],
)
def test_torch_functions_are_checked(torch, function):
    with pytest.raises(**REFUSED):
        mapped(np.int8([100, -100]), function, "torch")
    mapped(np.int8([100, -100]), function, "torch", int_dtype="int64")


@each_format
@pytest.mark.parametrize("function", [lambda x: x.sum(), lambda x: (x * x).mean(), lambda x: x @ x])
def test_float16_is_checked(format, function):
    need(format)
    with pytest.raises(OverflowError, match='does not fit float16.*float_dtype="float32"'):
        mapped(np.float16([60000, 60000]), function, format)
    assert mapped(np.float16([np.inf, 1]), function, format) == np.inf


@each_format
def test_what_is_meant_is_not_refused(format):
    library = need(format)
    values = np.uint8([200, 3])

    def as_int8(x):
        return x.astype("int8") if format == "numpy" else x.to(library.int8)

    assert mapped(values, lambda x: ~x, format) == [55, 252]
    assert mapped(values, lambda x: x ^ 255 & x, format) == [0, 0]
    assert mapped(values, lambda x: as_int8(x) * 3, format) == [88, 9]
    assert mapped(values, lambda x: x.sum() * 1000, format) == 203000
    assert mapped(values, lambda x: np.array(x.tolist(), "uint8") * 2, format) == [144, 6]
    for options in ({"dtype": None}, {"dtype": {"x": "uint8"}}, {"int_dtype": "uint8"}):
        assert mapped(values, lambda x: x * 2, format, **options) == [144, 6]
    for flag in (True, "reading", format):
        with mode(flag):
            assert mapped(values, lambda x: x * 2, format) == [400, 6]
    with mode("writing"), pytest.raises(**REFUSED):
        mapped(values, lambda x: x * 2, format)


@each_format
@pytest.mark.parametrize("is_stream", [False, True])
def test_values_are_checked_at_any_depth(format, is_stream):
    need(format)
    dataset = column([[{"a": np.uint8([1])}, {"a": np.uint8([2, 200])}]])
    source = (dataset.to_iterable_dataset() if is_stream else dataset).with_format(format)
    with pytest.raises(OverflowError, match="400 does not fit uint8") as caught:
        list(source.filter(lambda x: x[1]["a"][1] + x[1]["a"][1] > 0, input_columns="x"))
    assert str(caught.traceback[-1].path) == __file__


def test_decoded_images_are_as_in_stock():
    dataset = column([PIL.Image.new("L", (1, 1), 200)]).with_format("numpy")
    assert stored(dataset.map(lambda row: {"y": row["x"] * 2}), "y") == [[[144]]]


def classes_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return set().union(*map(classes_in, value))
    return {type(value).__module__.partition(".")[0]}


@each_format
@pytest.mark.parametrize("batched", [False, True])
def test_no_checked_value_leaves_the_function(format, batched):
    need(format)
    dataset = Dataset.from_dict({"x": np.int16([[1, 2]]), "n": np.int8([1])}).with_format(format)

    def function(item):
        item.update(y=item["x"] + 1, z=[{"a": each} for each in item["x"]], m=item["n"] * 2)
        assert classes_in(pickle.loads(pickle.dumps(item))) == {format} and "Checked" not in repr(item)
        return item

    stream = dataset.to_iterable_dataset().map(function, batched=batched)
    for source in (stream, stream.with_format(None), dataset.map(function, batched=batched)):
        assert classes_in(list(source)) <= {format, "builtins"}
    assert classes_in(dataset[0]) == classes_in(dataset[:]) == {format}


def with_tokenizer(x):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefg"]
    return need("transformers").BertTokenizer(vocab=dict(zip(words, range(12)))).decode(x[0, 0] % 12)


def with_processor(x):
    return need("transformers").ViTImageProcessorPil(size={"height": 2, "width": 2})(x)["pixel_values"][0]


def with_module(x):
    torch = need("torch")
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Embedding(256, 2), torch.nn.Linear(2, 1))
    return model(torch.as_tensor(x).int()).detach()


LIBRARIES = {
    "PIL": lambda x: np.asarray(PIL.Image.fromarray(np.asanyarray(x)).resize((2, 2))),
    "OpenCV": lambda x: need("cv2").GaussianBlur(np.asanyarray(x), (3, 3), 0),
    "SciPy": lambda x: need("scipy.ndimage").sobel(x) + need("scipy.signal").resample(x, 5),
    "scikit-learn": lambda x: need("sklearn.preprocessing").StandardScaler().fit_transform(x[0]),
    "pandas": lambda x: pd.DataFrame(np.asanyarray(x[0])).groupby(0).sum().diff().fillna(0).to_numpy(),
    "Numba": lambda x: need("numba").njit(lambda a, b: a.sum() + b)(np.asanyarray(x), np.asanyarray(x)[0, 0, 0]),
    "jax": lambda x: need("jax").jit(lambda a, b: a + b)(np.asanyarray(x), np.asanyarray(x)[0, 0, 0]),
    "tokenizer": with_tokenizer,
    "image processor": with_processor,
    "torch module": with_module,
}


@pytest.mark.one_environment
@each_format
@pytest.mark.parametrize("library", LIBRARIES)
def test_other_libraries_run_as_on_plain_values(library, format):
    need(format)
    pixels = np.random.default_rng(0).integers(0, 256, (5, 5, 3), "uint8")
    assert mapped(pixels, LIBRARIES[library], format) == mapped(pixels, LIBRARIES[library], format, dtype=None)
