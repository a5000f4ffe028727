"""`dataloader` against `DataLoader` with the default collate, and against `pad_sequence`."""

import datetime
import decimal
import json
import socket
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datasets
from datasets import Array2D, Dataset, List, Value
from datasets_dtypes import dataloader

from ..behaviour.helpers import NUMBERS, column, generated, mode, need, run_script, seeded


ROWS = 60
SOURCES = {
    "dataset": lambda ds: ds,
    "shuffled": lambda ds: ds.shuffle(seed=0),
    "stream": lambda ds: ds.to_iterable_dataset(3),
    "shuffled stream": lambda ds: ds.to_iterable_dataset(3).shuffle(seed=0, buffer_size=7),
    "mapped stream": lambda ds: ds.to_iterable_dataset().map(lambda row: row, features=ds.features),
    "generator": lambda ds: generated(ds.to_list(), ds.features),
}
SIZES = st.sampled_from([1, 7, 32, 100])


def assert_equal(actual, expected):
    torch = need("torch")
    assert type(actual) is type(expected)
    if isinstance(expected, torch.Tensor):
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    elif isinstance(expected, (dict, list, tuple)):
        assert len(actual) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_equal(actual[key], expected[key])
    else:
        assert actual == expected


@seeded(60)
@given(
    st.sampled_from(NUMBERS),
    st.sampled_from(list(SOURCES)),
    st.sampled_from(
        [{"type": None}, {"type": "torch"}, {"type": "numpy"}, {"type": "torch", "float_dtype": "float16"}]
    ),
    SIZES,
    st.booleans(),
)
def test_batches_equal_the_default_collates(dtype, source, format, size, drop_last):
    torch = need("torch")
    values = np.arange(ROWS * 6).astype(dtype).reshape(ROWS, 2, 3)
    columns = {"n": values[:, 0, 0], "m": values, "input_ids": [[n, 1] for n in range(ROWS)]}
    if (dtype, format["type"]) == ("uint64", "numpy"):  # the default collate takes no uint64 scalar
        columns["n"] = values[:, 0, :1]
    columns.update(text=list(map(str, range(ROWS))), s=[{"a": each, "t": "x"} for each in values[:, 1]])
    ds = SOURCES[source](Dataset.from_dict(columns)).with_format(**format)

    def batches(make, source):
        is_sampled = (
            {"shuffle": True, "generator": torch.Generator().manual_seed(0)} if isinstance(ds, Dataset) else {}
        )
        return list(make(source, size, drop_last=drop_last, **is_sampled))

    expected = batches(torch.utils.data.DataLoader, ds if format["type"] else ds.with_format("torch"))
    assert_equal(batches(dataloader, ds), expected)


@seeded(80)
@given(
    st.lists(st.integers(0, 5), min_size=3, max_size=ROWS),
    st.sampled_from(["bool", "int8", "uint16", "int64", "float16", "float64"]),
    st.sampled_from(list(SOURCES)),
    st.booleans(),
    SIZES,
    st.sampled_from(["left", "right"]),
    st.sampled_from([None, 4]),
)
def test_padding_equals_pad_sequence(lengths, dtype, source, is_matrix, size, side, multiple):
    torch = need("torch")
    rows = [np.arange(length * 2).astype(dtype).reshape(length, 2) for length in lengths]
    ds = (
        column(rows, Array2D((None, 2), dtype))
        if is_matrix
        else column([row[:, 0] for row in rows], List(Value(dtype)))
    )
    ds, value = SOURCES[source](ds), 1 if dtype == "bool" else -100
    tensors = [row["x"] for row in ds.with_format("torch")]
    batches = list(dataloader(ds, size, pad={"x": value}, pad_side=side, pad_to_multiple_of=multiple))
    assert len(batches) == -(-len(rows) // size)
    for number, batch in enumerate(batches):
        part = tensors[number * size :][:size]
        longest = max(part, key=len)
        filler = longest.new_zeros(len(longest) + -len(longest) % (multiple or 1), *longest.shape[1:])
        part = [row.reshape(len(row), *filler.shape[1:]) for row in [*part, filler]]
        expected = torch.nn.utils.rnn.pad_sequence(part, True, value, side)[:-1]
        assert_equal(batch["x"], expected)


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype, read_as", [("int32", "int32"), ("uint8", "int64"), ("int64", "int8"), ("f2", "f4")])
def test_large_batches_are_padded_from_their_files(tmp_path, torch, shards, side, dtype, read_as):
    random = np.random.default_rng(0)
    rows = [random.integers(1, 99, random.integers(0, 40)).astype(dtype) for _ in range(1500)]
    column(rows).save_to_disk(tmp_path, num_shards=shards)
    ds = datasets.load_from_disk(tmp_path).with_format("torch", dtype=np.dtype(read_as))
    batches = np.split(random.permutation(1500), [30, 100, 700, 1400])
    loader = dataloader(ds, batch_sampler=batches * 2, pad={"x": -7}, pad_side=side)
    for numbers, batch in zip(batches * 2, loader, strict=True):
        tensors = [torch.tensor(rows[number].astype(read_as)) for number in numbers]
        assert_equal(batch["x"], torch.nn.utils.rnn.pad_sequence(tensors, True, -7, side))


@pytest.mark.parametrize("source", SOURCES)
def test_a_collator_gets_the_rows_that_it_gets_from_torch(torch, source):
    ds = SOURCES[source](Dataset.from_dict({"x": [[n] * (n % 3) for n in range(9)]}))
    for each in (ds, ds.with_format("torch")):
        expected = list(torch.utils.data.DataLoader(each, 4, collate_fn=lambda rows: rows))
        assert_equal(list(dataloader(each, 4, collate_fn=lambda rows: rows)), expected)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("labels, expected", [([1, 2], [-100, 1, 2]), (3, 3), ([0.5], [0.5])])
def test_padding_from_a_tokenizer(torch, source, labels, expected):
    tokenizer = SimpleNamespace(pad_token_id=9, pad_token_type_id=4, padding_side="left")
    columns = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], [[1, 1]] * 3)
    ds = SOURCES[source](Dataset.from_dict({**columns, "labels": [labels] * 3}))
    (batch,) = dataloader(ds, 3, pad=tokenizer, pad_to_multiple_of=3)
    assert [batch[name][0].tolist() for name in columns] == [[9, 1, 1], [0, 1, 1], [4, 1, 1]]
    assert batch["labels"].tolist() == [expected] * 3
    assert next(iter(dataloader(ds, 2, pad=tokenizer, pad_side="right", pad_to_multiple_of=3)))["input_ids"][0, 2] == 9


@seeded(60)
@given(
    st.lists(st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(1, 3)), min_size=3, max_size=5),
    st.sampled_from(["dataset", "stream", "generator"]),
    st.sampled_from(["left", "right"]),
    st.booleans(),
)
def test_padding_on_any_axes_equals_numpys(shapes, source, side, is_field):
    torch = need("torch")
    rows = [np.arange(np.prod(shape), dtype="f4").reshape(shape) for shape in shapes]
    ds = SOURCES[source](column([{"mel": row, "rate": 1} for row in rows] if is_field else rows))
    (batch,) = dataloader(ds, 5, pad={"x.mel" if is_field else "x": -1}, pad_side=side)
    gaps = np.max(shapes, axis=0) - shapes
    widths = [[(gap, 0) if side == "left" else (0, gap) for gap in each] for each in gaps]
    expected = np.stack([np.pad(row, width, constant_values=-1) for row, width in zip(rows, widths)])
    assert_equal(batch["x"]["mel"] if is_field else batch["x"], torch.tensor(expected))


def test_the_ragged_axis_is_the_one_that_is_rounded(torch):
    ds = column([np.ones((3, frames), "f4") for frames in (2, 5, 6, 6)])
    loader = dataloader(ds, 2, pad={"x": 0}, pad_to_multiple_of=4)
    assert [batch["x"].shape for batch in loader] == [(2, 3, 8)] * 2
    (batch,) = dataloader(ds.select([2, 3]), 2, pad={"x": 0}, pad_to_multiple_of=4, pad_axis=-1)
    assert batch["x"].shape == (2, 3, 8)


def test_a_subclass_reads_its_own_rows(torch):
    class Doubled(Dataset):
        def __getitem__(self, key):
            return {"x": [row * 2 for row in super().__getitem__(key)["x"]]}

    ds = Doubled(column([[1], [2, 3]]).data).with_format("torch")
    assert next(iter(dataloader(ds, 2, pad={"x": 0})))["x"].tolist() == [[2, 0], [4, 6]]


@pytest.mark.parametrize("source", ["dataset", "stream"])
def test_the_loaders_dataset_is_a_dataset(torch, source):
    ds = SOURCES[source](Dataset.from_dict({"n": np.int16([1, 2, 3]), "t": list("abc")}))
    inner = dataloader(ds, 2).dataset
    assert (inner.features, inner.column_names) == (ds.features, ["n", "t"])
    expected = list(torch.utils.data.DataLoader(ds.with_format("torch"), 2))
    assert_equal(list(torch.utils.data.DataLoader(inner, 2)), expected)
    if source == "dataset":
        rows = inner.__getitems__([2, 0])
        assert isinstance(rows, list) and [row["t"] for row in rows] == ["c", "a"]


@pytest.mark.parametrize(
    "value, named, fix",
    [
        (datetime.datetime(2020, 1, 1), "dtype=", lambda ds: ds.with_format("torch", dtype={"x": "int64"})),
        (datetime.timedelta(1), "dtype=", lambda ds: ds.with_format("torch", dtype={"x": "int64"})),
        (decimal.Decimal("1.5"), "cast_column", lambda ds: ds.cast_column("x", Value("float64"))),
        (datetime.time(1), "remove_columns", lambda ds: ds.remove_columns("x")),
        (None, "fill_null=", lambda ds: ds.with_format("torch", fill_null={"x": ""})),
    ],
)
def test_the_fix_that_an_error_names_works(torch, value, named, fix):
    ds = Dataset.from_dict({"x": [value, value or "a"], "n": [1, 2]})
    with pytest.raises(ValueError, match=named):
        list(dataloader(ds, 2))
    assert next(iter(dataloader(fix(ds), 2)))["n"].tolist() == [1, 2]


def test_transforms_samplers_and_legacy_mode(torch):
    ds = column([[1], [2, 3], [4]], List(Value("int16")))
    doubled = ds.with_transform(lambda batch: {"y": [row * 2 for row in batch["x"]], "n": [0] * len(batch["x"])})
    (batch,) = dataloader(doubled, batch_sampler=[np.array([2, 1])], pad={"y": 0})
    assert_equal(batch, {"y": torch.tensor([[4, 4, 0, 0], [2, 3, 2, 3]]), "n": torch.tensor([0, 0])})
    loader = dataloader(ds, 2, sampler=[1, 0], pad={"x": 0})
    assert type(loader) is torch.utils.data.DataLoader and (len(loader), loader.batch_size) == (1, 2)
    for flag in (True, "torch"):
        with mode(flag):
            assert_equal(next(iter(loader))["x"], torch.tensor([[2, 3], [1, 0]]))


def test_a_stream_follows_its_epoch_and_resumes(torch):
    stream = column(range(ROWS)).to_iterable_dataset(6).shuffle(seed=0, buffer_size=5)
    loader = dataloader(stream, 10)
    for epoch in range(2):
        stream.set_epoch(epoch)
        assert torch.cat([batch["x"] for batch in loader]).tolist() == [row["x"] for row in stream]
    stream = column(range(ROWS)).to_iterable_dataset(2)
    next(iter(loader := dataloader(stream, 7)))
    stream.load_state_dict(stream.state_dict())
    assert next(iter(loader))["x"].tolist() == list(range(7, 14))


@pytest.mark.parametrize(
    "values, keywords, message",
    [
        ([[1], [1, 2]], {}, r"Column 'x' .* pad=\{'x': 0\}"),
        ([np.uint8([1]), np.uint8([1, 2])], {"pad": {"x": -100}}, "Column 'x' is read as uint8.*-100.*dtype="),
        ([np.uint8([1]), np.uint8([2])], {"pad": {"x": 0.5}}, "Column 'x' is read as uint8.*0.5"),
        ([[1], None], {"pad": {"x": 0}}, "Column 'x' cannot be padded"),
        ([1, 2], {"pad": {"x": 0}}, "Column 'x' cannot be padded"),
        ([True, None], {}, "Column 'x' .*fill_null="),
        ([1, 2], {"pad": {"y": 0}}, r"'y', which is not a column. Use one of \['x'\]"),
        ([1, 2], {"pad_side": "up"}, "'left' or 'right'"),
        ([1, 2], {"pad_to_multiple_of": 0}, "positive"),
        ([1, 2], {"collate_fn": list, "pad": {"x": 0}}, "Pass one of the two"),
        ([[1], [2]], {"pad": {"x": 0}, "pad_axis": 1}, "pad_axis=1 is no axis of 'x'"),
        ([[1], [2]], {"pad": SimpleNamespace(pad_token_id=None)}, "no pad token"),
    ],
)
def test_errors_name_the_fix(torch, values, keywords, message):
    with pytest.raises(ValueError, match=message):
        list(dataloader(column(values), 2, **keywords))


def test_what_cannot_be_loaded(torch):
    with pytest.raises(TypeError, match="splits.*train"):
        dataloader(datasets.DatasetDict(train=column([1])))
    with pytest.raises(ValueError, match="pandas format"):
        dataloader(column([1]).with_format("pandas"))
    with pytest.raises(ValueError, match="buffer_size"):
        dataloader(column([1]).to_iterable_dataset(), shuffle=True)


SET_UP = """
    import json, sys, numpy as np, torch, datasets, datasets.distributed
    from datasets_dtypes import dataloader

    def sources():
        ragged = [[1] * (n % 3 + 1) for n in range(48)]
        ds = datasets.Dataset.from_dict({"n": np.arange(48, dtype="int16"), "x": ragged})
        return {"dataset": ds, "stream": ds.to_iterable_dataset(4)}

    def seen(loader):
        batches = list(loader)
        assert all(batch["n"].dtype == torch.int16 and batch["x"].shape == (4, 4) for batch in batches)
        return [n for batch in batches for n in batch["n"].tolist()]

    PAD = {"batch_size": 4, "pad": {"x": 0}, "pad_to_multiple_of": 4}
"""


@pytest.mark.parametrize("method", ["fork", "spawn"] if sys.platform == "linux" else ["spawn"])
def test_workers_see_each_row_once(tmp_path, torch, method):
    script = """
    if __name__ == "__main__":
        workers = {"num_workers": 2, "multiprocessing_context": sys.argv[1]}
        print(json.dumps([sorted(seen(dataloader(each, **PAD, **workers))) for each in sources().values()]))
    """
    assert json.loads(run_script(tmp_path, SET_UP + script, method)) == [list(range(48))] * 2


@pytest.mark.one_environment
@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_ranks_see_each_row_once(tmp_path, torch):
    need("accelerate")
    script = """
    import accelerate
    accelerator = accelerate.Accelerator(cpu=True)
    rank, results = accelerator.process_index, {}
    for name, source in sources().items():
        share = datasets.distributed.split_dataset_by_node(source, rank, 2)
        results[f"split {name}"] = seen(dataloader(share, **PAD))
        loader = dataloader(source.cast_column("n", datasets.Value("int32")), shuffle=name == "dataset", **PAD)
        for dispatch in (None, False):
            accelerator.dataloader_config.dispatch_batches = dispatch
            prepared = accelerator.prepare(loader)
            results[f"prepared {name} {dispatch}"] = [n for batch in prepared for n in batch["n"].tolist()]
    dataset = sources()["dataset"]
    results["sampled"] = seen(dataloader(dataset, sampler=torch.utils.data.DistributedSampler(dataset), **PAD))
    with open(f"{rank}.json", "w") as file:
        json.dump(results, file)
    accelerator.end_training()
    """
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    run_script(tmp_path, SET_UP + script, python=torchrun, GLOO_SOCKET_IFNAME="lo")
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert len(first) == 7
    for name in first:
        assert len(first[name]) == 24 and sorted(first[name] + second[name]) == list(range(48)), name
