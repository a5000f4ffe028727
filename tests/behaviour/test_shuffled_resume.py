"""A shuffled stream resumes at the very next row. The oracle is the stream that stock reads without a stop."""

import asyncio
import json
import logging
import pickle
import random
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datasets
from datasets import Array2D, Dataset, Features, IterableDataset, List, Value
from datasets.distributed import split_dataset_by_node

from .helpers import epoch_with_stops, mode, need, seeded


pytestmark = pytest.mark.skipif(
    tuple(map(int, datasets.__version__.split(".")[:2])) < (5, 1), reason="earlier releases are left as they are"
)
FEATURES = Features(n=Value("int64"))


def count_through(shards):
    for shard in shards:
        yield from ({"n": number} for number in shard)


def source(kind, first, rows, shards):
    if kind == "tables":
        return Dataset.from_dict({"n": range(first, first + rows)}).to_iterable_dataset(shards)
    parts = [part.tolist() for part in np.array_split(np.arange(first, first + rows), shards)]
    features = FEATURES if kind == "typed rows" else None
    return IterableDataset.from_generator(count_through, features=features, gen_kwargs={"shards": parts})


def twice(batch):
    return {"n": [each for number in batch["n"] for each in (number, -number)]}


def in_arrow(stream):
    not_by_five = stream.with_format("arrow").filter(
        lambda table: pc.not_equal(pc.bit_wise_and(table["n"], 7), 5), batched=True, batch_size=6
    )
    return not_by_five.with_format(None)


def mixed(stream, **keywords):
    other = source("tables", 5000, 40, 2).shuffle(seed=5, buffer_size=6)
    return datasets.interleave_datasets([stream, other], **keywords)


STEPS = {
    "map": lambda stream: stream.map(lambda row: {"n": row["n"] + 1000}),
    "map with indices": lambda stream: stream.map(lambda row, at: {"n": row["n"] * 500 + at}, with_indices=True),
    "batched map": lambda stream: stream.map(twice, batched=True, batch_size=4),
    "filter": lambda stream: stream.filter(lambda row: row["n"] % 3),
    "arrow filter": in_arrow,
    "batch": lambda stream: stream.batch(3).map(lambda row: {"n": sum(row["n"])}),
    "skip": lambda stream: stream.skip(5),
    "take": lambda stream: stream.take(70),
    "repeat": lambda stream: stream.repeat(2),
    "select": lambda stream: stream.select_columns("n"),
    "mix": lambda stream: mixed(stream, probabilities=[0.7, 0.3], seed=1),
    "mix to the end": lambda stream: mixed(stream, stopping_strategy="all_exhausted"),
    "concatenate": lambda stream: datasets.concatenate_datasets([stream, source("tables", 7000, 9, 1)]),
    "shuffle": lambda stream: stream.shuffle(seed=2, buffer_size=9),
    "shuffle one shard": lambda stream: stream.shuffle(seed=3, buffer_size=4, max_buffer_input_shards=1),
}
SOME_STEPS = st.lists(st.sampled_from(list(STEPS)), max_size=2)
PLANS = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["tables", "tables", "rows", "typed rows"]),
        "shards": st.sampled_from([1, 2, 4, 6]),
        "before": SOME_STEPS,
        "buffer_size": st.sampled_from([1, 2, 3, 7, 20, 50, 1000]),
        "input_shards": st.sampled_from([1, 3, 10]),
        "after": SOME_STEPS,
        "rank": st.sampled_from([None, None, 0, 1]),
        "epoch": st.sampled_from([0, 0, 3]),
        "format": st.sampled_from([None, "numpy"]),
    }
).filter(lambda plan: [*plan["before"], *plan["after"]].count("arrow filter") < 2)  # stock can fail on two of those


def build(plan):
    stream = source(plan["kind"], 0, 120, plan["shards"])
    for name in plan["before"]:
        stream = STEPS[name](stream)
    stream = stream.shuffle(seed=0, buffer_size=plan["buffer_size"], max_buffer_input_shards=plan["input_shards"])
    for name in plan["after"]:
        stream = STEPS[name](stream)
    if plan["rank"] is not None:
        stream = split_dataset_by_node(stream, plan["rank"], 2)
    stream = stream.with_format(plan["format"])
    stream.set_epoch(plan["epoch"])
    return stream


def read(stream, batch_size=None, count=None):
    if batch_size is None:
        return [int(row["n"]) for row in islice(stream, count)]
    return [int(number) for batch in islice(stream.iter(batch_size), count) for number in batch["n"]]


def in_turns(make, turns):
    seen = []
    state = None
    for batch_size, count in turns:
        stream = make()
        if state is not None:
            stream.load_state_dict(state)
        rows = read(stream, batch_size, count)
        seen += rows
        state = json.loads(json.dumps(stream.state_dict(), sort_keys=True))
    return seen


SIZES = st.sampled_from([None, None, 1, 4, 11])


@seeded(150)
@given(PLANS, st.lists(st.tuples(SIZES, st.integers(1, 25)), min_size=1, max_size=3), SIZES)
def test_the_rows_are_those_of_a_stream_that_never_stopped(plan, stops, last_size):
    with mode(True):
        expected = read(build(plan))
    assert read(build(plan)) == expected
    assert in_turns(lambda: build(plan), [*stops, (last_size, None), (None, None)]) == expected


@pytest.mark.one_environment
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@seeded(10)
@given(PLANS, st.integers(2, 3), st.lists(st.integers(1, 6), min_size=2, max_size=2))
def test_workers_resume_too(plan, workers, stops):
    stateful = need("torchdata.stateful_dataloader").StatefulDataLoader

    def numbers(batches):
        return [number for batch in batches for number in batch["n"].tolist()]

    with mode(True):
        expected = numbers(stateful(build(plan), 3, num_workers=workers))
    batches = epoch_with_stops(lambda: stateful(build(plan), 3, num_workers=workers), stops)
    assert numbers(batches) == expected


@pytest.mark.parametrize("steps", [["map"], ["filter"], ["batched map", "shuffle"], ["shuffle one shard", "map"]])
@pytest.mark.parametrize("format", [None, "numpy"])
@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_that_gets_only_the_tables_of_a_concatenation(steps, format, rank):
    def make():
        stream = STEPS["concatenate"](source("typed rows", 0, 9, 1)).with_format(format)
        for name in steps:
            stream = STEPS[name](stream)
        return split_dataset_by_node(stream, rank, 2)

    with mode(True):
        expected = read(make())
    for stop in range(1, len(expected)):
        assert in_turns(make, [(None, stop), (None, None)]) == expected


@pytest.mark.one_environment
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_workers_whose_shares_have_other_steps_than_the_whole_stream():
    stateful = need("torchdata.stateful_dataloader").StatefulDataLoader

    def make_loader():
        stream = STEPS["concatenate"](STEPS["map"](source("rows", 0, 12, 1)))
        return stateful(STEPS["map"](stream.shuffle(seed=0, buffer_size=4, max_buffer_input_shards=1)), num_workers=2)

    with mode(True):
        expected = [int(batch["n"]) for batch in make_loader()]
    assert [int(batch["n"]) for batch in epoch_with_stops(make_loader, [3, 4])] == expected


def stopped(stream, rows):
    read(stream, count=rows)
    return stream.state_dict()


def resumed(stream, state):
    stream.load_state_dict(state)
    return read(stream)


def plain(kind="tables", buffer_size=40, **keywords):
    return source(kind, 0, 600, 3).shuffle(buffer_size=buffer_size, **(keywords or {"seed": 0}))


def test_parquet_files_with_columns_of_many_types(tmp_path):
    features = Features(
        n=Value("int64"), text=Value("string"), pair=List(Value("int8"), 2), grid=Array2D((1, 2), "uint8")
    )
    for file in range(3):
        rows = [{"n": n, "text": str(n), "pair": [n % 9, 1], "grid": [[n % 7, 2]]} for n in range(file, 300, 3)]
        pq.write_table(Dataset.from_list(rows, features).data.table, tmp_path / f"{file}.parquet", row_group_size=17)

    def make():
        files = {"data_files": str(tmp_path / "*.parquet"), "split": "train", "cache_dir": str(tmp_path / "cache")}
        return datasets.load_dataset("parquet", **files, streaming=True).shuffle(seed=0, buffer_size=20)

    with mode(True):
        expected = list(make())
    stream = make()
    stream.load_state_dict(stopped(make(), 211))
    assert list(stream) == expected[211:]


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.Philox, np.random.SFC64])
def test_any_generator_gives_a_state_that_json_takes(bits):
    def make():
        return plain(generator=np.random.Generator(bits(0)))

    assert in_turns(make, [(None, 333), (None, None)]) == read(make())


@pytest.mark.parametrize("kind", ["tables", "rows"])
def test_stock_resumes_our_state_as_its_own_and_we_resume_stock_state_as_it_does(kind):
    ours = stopped(plain(kind), 333)
    with mode(True):
        stock_state = stopped(plain(kind), 333)
        expected = resumed(plain(kind), stock_state)
        assert resumed(plain(kind), ours) == expected
    assert {name: ours[name] for name in stock_state} == stock_state
    assert resumed(plain(kind), stock_state) == expected


def test_stock_and_we_load_each_others_state_in_the_middle_of_an_uncut_table():
    def make():
        return split_dataset_by_node(STEPS["map"](STEPS["concatenate"](source("rows", 0, 9, 1))), 1, 2)

    ours = stopped(make(), 3)
    with mode(True):
        stock_state = stopped(make(), 3)
        assert resumed(make(), ours) == []
    assert {name: ours[name] for name in stock_state} == stock_state
    assert resumed(make(), stock_state) == []
    assert resumed(make(), ours) == list(range(8003, 8009))


def test_stock_state_part_of_the_state_moves_on_after_a_resume():
    stream = plain("rows")
    stream.load_state_dict(stopped(plain("rows"), 200))
    ours = stopped(stream, 133)
    with mode(True):
        assert resumed(plain("rows"), ours) == resumed(plain("rows"), stopped(plain("rows"), 333))


def test_a_position_is_dropped_once_stock_has_read_on():
    stream = plain("rows", seed=0, max_buffer_input_shards=1)
    stream.load_state_dict(stopped(plain("rows", seed=0, max_buffer_input_shards=1), 100))
    with mode(True):
        later = stopped(stream, 200)
        expected = resumed(stream, later)
    assert resumed(stream, later) == expected


@pytest.mark.parametrize("kind", ["tables", "rows"])
@pytest.mark.parametrize("other", [{"seed": 1}, {"buffer_size": 41}], ids=str)
def test_another_shuffle_resumes_as_on_stock_and_says_so(kind, other, log):
    state = stopped(plain(kind), 333)
    assert len(resumed(plain(kind), state)) == 600 - 333 and "refilled" not in log.text
    rows = resumed(plain(kind, **other), state)
    assert "refilled" in log.text
    with mode(True):
        assert rows == resumed(plain(kind, **other), state)


@pytest.mark.parametrize("rows", [0, 30, 250, 290])
def test_a_source_that_has_shrunk_resumes_as_on_stock(rows):
    def make(count):
        return source("rows", 0, count, 1).shuffle(seed=0, buffer_size=40)

    state = stopped(make(600), 333)
    with mode(True):
        expected = resumed(make(rows), state)
    assert resumed(make(rows), state) == expected


@pytest.mark.parametrize("buffer_size, input_shards", [(10, 10), (300, 10), (300, 1)])
@pytest.mark.parametrize("stop", [1_001, 10_000])
def test_a_resume_reads_few_rows_again_and_its_state_is_small(buffer_size, input_shards, stop):
    mapped = []

    def make():
        stream = source("tables", 0, 12_000, 2).with_format("arrow")
        stream = stream.map(lambda table: mapped.append(len(table)) or table, batched=True, batch_size=5)
        return stream.shuffle(seed=0, buffer_size=buffer_size, max_buffer_input_shards=input_shards)

    first = make()
    list(islice(first, stop))
    state = first.state_dict()
    second = make()
    second.load_state_dict(state)
    mapped.clear()
    assert isinstance(next(iter(second)), pa.Table)
    assert sum(mapped) <= 20 * buffer_size and len(json.dumps(state)) < 12_000


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("datasets"), "propagate", True)
    return caplog


def kept_by(keep, kind, shards):
    stream = source("tables", 0, 900, shards)
    if kind == "rows":
        stream = stream.filter(lambda row: keep(row["n"]))
    elif kind == "batches":
        stream = stream.filter(lambda batch: list(map(keep, batch["n"])), batched=True, batch_size=16)
    else:
        stream = stream.with_format("arrow")
        stream = stream.filter(lambda table: pa.array(map(keep, table["n"].to_pylist())), batched=True, batch_size=16)
    return stream.with_format(None).shuffle(seed=0, buffer_size=40)


@pytest.mark.parametrize("kind", ["rows", "batches", "tables"])
@pytest.mark.parametrize("shards", [1, 3])
def test_a_filter_that_drops_what_it_has_seen_loses_no_more_than_on_stock(kind, shards, log):
    def rows_seen():
        seen = set()

        def make():
            return kept_by(lambda number: number not in seen and not seen.add(number), kind, shards)

        first = make()
        rows = read(first, count=400)
        return rows + resumed(make(), first.state_dict())

    ours = rows_seen()
    assert "differs from the one whose state was saved" in log.text
    with mode(True):
        stock_state = rows_seen()
    assert len(set(ours)) == len(ours) >= len(stock_state)


@pytest.mark.parametrize("seed", range(25))
def test_a_random_filter_is_noticed_and_repeats_no_row(seed, log):
    draws = random.Random(seed)

    def make():
        return kept_by(lambda number: draws.random() < 0.5, "rows", 1)

    first = make()
    rows = read(first, count=300)
    rows += resumed(make(), first.state_dict())
    assert "differs from the one whose state was saved" in log.text
    assert len(set(rows)) == len(rows)


def test_an_async_function_before_the_shuffle():
    async def add_one(row):
        await asyncio.sleep(0)
        return {"n": row["n"] + 1}

    def make():
        return source("rows", 0, 200, 1).map(add_one).shuffle(seed=0, buffer_size=8, max_buffer_input_shards=1)

    assert in_turns(make, [(None, 77), (None, None)]) == read(make())


@pytest.mark.parametrize("kind", ["tables", "rows"])
@pytest.mark.parametrize("size, same", [(np.int64(35), 35), (2e2, 200), (float("inf"), float("inf"))], ids=str)
def test_a_buffer_size_that_is_no_python_int(kind, size, same, tmp_path):
    with mode(True):
        expected = read(plain(kind, same))
    assert in_turns(lambda: plain(kind, size), [(None, 333), (None, None)]) == expected
    torch = need("torch")
    torch.save(stopped(plain(kind, size), 333), tmp_path / "state")
    assert resumed(plain(kind, size), torch.load(tmp_path / "state", weights_only=True)) == expected[333:]


def test_a_pickle_of_a_stream_that_is_to_resume():
    stream = plain()
    stream.load_state_dict(stopped(plain(), 333))
    assert read(pickle.loads(pickle.dumps(stream))) == read(plain())[333:]
