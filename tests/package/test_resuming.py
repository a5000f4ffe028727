"""A stream that `dataloader` has read resumes at its next row, whoever reads on."""

import inspect
import json
import re
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

import datasets
from datasets import IterableDataset
from datasets_dtypes import dataloader
from datasets_dtypes.seams.digests import release_of

from ..behaviour.helpers import column, epoch_with_stops, generated, mode, need, seeded


ROWS = 50
RESUMES_BUFFERS = release_of(datasets.__version__) >= (5, 1)  # on earlier releases, a buffer is refilled as in stock
ONE_SHARD = {
    name: 1 for name in inspect.signature(IterableDataset.shuffle).parameters if name.endswith("input_shards")
}
STREAMS = {
    "one shard": lambda ds: ds.to_iterable_dataset(),
    "shards": lambda ds: ds.to_iterable_dataset(4),
    "shuffled": lambda ds: ds.to_iterable_dataset(4).shuffle(seed=0, buffer_size=7),
    "shuffled shard by shard": lambda ds: ds.to_iterable_dataset(4).shuffle(seed=0, buffer_size=7, **ONE_SHARD),
    "selected": lambda ds: ds.shuffle(seed=0).to_iterable_dataset(2),
    "skipped": lambda ds: ds.to_iterable_dataset(2).skip(3),
    "mapped": lambda ds: ds.to_iterable_dataset(2).map(lambda row: row, features=ds.features),
    "generator": lambda ds: generated(ds.to_list(), ds.features),
}
SIZES = st.sampled_from([1, 3, 8, 16])


def plain_loader(stream, size, **keywords):
    return need("torch").utils.data.DataLoader(stream, size, **keywords)


def numbers(batches):
    return [number for batch in batches for number in batch["x"].tolist()]


def stream(name):
    return STREAMS[name](column(range(ROWS))).with_format("torch")


def in_turns(name, turns):
    """What each reader sees, when each resumes the state of the one before."""
    seen = []
    state = None
    for make, size, count in turns:
        source = stream(name)
        if state is not None:
            source.load_state_dict(state)
        batches = iter(make(source, size))
        seen.append(numbers(islice(batches, count)))
        state = source.state_dict() if seen[-1] else state
    return seen


TURN = st.tuples(st.sampled_from([dataloader, plain_loader]), SIZES, st.integers(1, 5))


@seeded(200)
@given(st.sampled_from(list(STREAMS)), st.lists(TURN, min_size=2, max_size=3))
def test_a_resume_sees_the_rows_that_would_have_followed(name, turns):
    turns[-1] = (*turns[-1][:2], None)
    with mode(True):
        expected = in_turns(name, [(plain_loader, size, count) for _, size, count in turns])
        if name.startswith("shuffled") and RESUMES_BUFFERS:
            rows = iter(numbers(plain_loader(stream(name), 1)))
            expected = [list(islice(rows, count and count * size)) for _, size, count in turns]
    assert in_turns(name, turns) == expected


def in_batches(source, size):
    return source.iter(size)


@seeded(100)
@given(st.sampled_from(["one shard", "shards"]), st.permutations([dataloader, plain_loader, in_batches]), st.data())
def test_iter_and_the_loaders_resume_each_other(name, readers, data):
    turns = [(make, data.draw(SIZES), count) for make, count in zip(readers, [1, 2, None])]
    assert sum(in_turns(name, turns), []) == list(range(ROWS))


def rest_in_turns(epoch, head, size):
    """The other rows of an epoch that two workers gave in batches of 4, as they give them in batches of `size`."""
    shares = [numbers(epoch[worker::2]) for worker in range(2)]
    rests = [[number for number in share if number not in head] for share in shares]
    return [number for start in range(0, ROWS, size) for rest in rests for number in rest[start : start + size]]


@pytest.mark.one_environment
@pytest.mark.parametrize("name", ["shards", "shuffled shard by shard"])
@pytest.mark.parametrize("stop, size", [(2, 3), (4, 8)])
def test_the_workers_of_both_loaders_resume_each_other(name, stop, size):
    stateful = need("torchdata.stateful_dataloader").StatefulDataLoader

    def ours(size):
        loader = dataloader(stream(name), size)
        return stateful(loader.dataset, size, collate_fn=loader.collate_fn, num_workers=2)

    def stocks(size):
        return stateful(stream(name), size, num_workers=2)

    def resumed(first, second):
        loader = first(4)
        head = numbers(islice(loader, stop))
        state = loader.state_dict()
        loader = second(size)
        loader.load_state_dict(state)
        return head, numbers(loader)

    with mode(True):
        expected = resumed(stocks, stocks)
        if name.startswith("shuffled") and RESUMES_BUFFERS:
            expected = expected[0], rest_in_turns(list(stocks(4)), expected[0], size)
    assert resumed(ours, ours) == resumed(ours, stocks) == resumed(stocks, ours) == expected


@pytest.mark.one_environment
def test_each_rank_reads_and_maps_its_own_shards():
    accelerate = need("accelerate")
    accelerate.PartialState(cpu=True)
    calls = []
    seen = []
    for rank in range(2):
        source = column(range(40)).to_iterable_dataset(4).map(lambda row: calls.append(row["x"]) or row)
        loader = accelerate.data_loader.prepare_data_loader(
            dataloader(source, 4), None, 2, rank, dispatch_batches=False
        )
        seen += numbers(loader)
    assert sorted(calls) == sorted(seen) == list(range(40))


@pytest.mark.one_environment
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("stop", [3, 12])  # by then one worker has run out
def test_the_pass_after_one_that_torchdata_resumed_is_whole(workers, stop):
    stateful = need("torchdata.stateful_dataloader").StatefulDataLoader

    def make():
        ours = dataloader(column(range(ROWS)).to_iterable_dataset(3), 4)
        return stateful(
            ours.dataset, 4, collate_fn=ours.collate_fn, num_workers=workers, persistent_workers=workers > 0
        )

    first, second = make(), make()
    head = numbers(islice(first, stop))
    second.load_state_dict(first.state_dict())
    assert sorted(head + numbers(second)) == sorted(numbers(second)) == list(range(ROWS))


def test_a_streams_state_holds_until_a_pass_of_its_epoch_has_ended():
    first, second = stream("one shard"), stream("one shard")
    first.set_epoch(1)
    next(iter(dataloader(first, 8)))
    second.load_state_dict(first.state_dict())
    assert len(numbers(dataloader(second, 8))) == ROWS  # the epoch before
    second.set_epoch(1)
    assert numbers(islice(dataloader(second, 2), 1)) == [8, 9]
    assert [len(list(second)) for _ in range(2)] == [ROWS - 8] * 2  # stock's rule
    assert [len(numbers(dataloader(second, 8))) for _ in range(2)] == [ROWS - 8, ROWS]


UNSHUFFLED = ["one shard", "shards", "skipped", "mapped", "generator"]
if release_of(datasets.__version__) < (4, 8, 5):  # whose own state skips the rest of a chunk after a `map`
    UNSHUFFLED.remove("mapped")


@seeded(100)
@given(st.sampled_from(UNSHUFFLED), st.lists(st.tuples(SIZES, st.integers(0, 9)), min_size=2, max_size=6))
def test_each_row_comes_once_however_often_a_stream_stops(name, stops):
    seen = []
    state = None
    for size, count in [*stops, (8, None), (3, None), (16, None)]:
        source = stream(name)
        loader = dataloader(source, size)
        if state is not None:
            loader.dataset.load_state_dict(state)
        seen += numbers(islice(loader, count))
        state = json.loads(json.dumps(loader.dataset.state_dict()))
    assert seen == list(range(3 * (name == "skipped"), ROWS))


@pytest.mark.one_environment
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@seeded(12)
@given(
    st.sampled_from(["shards", "mapped"]),
    st.integers(2, 3),
    SIZES,
    st.lists(st.integers(1, 12), min_size=3, max_size=4),
)
def test_each_row_comes_once_however_often_workers_stop(name, workers, size, stops):
    stateful = need("torchdata.stateful_dataloader").StatefulDataLoader

    def make_loader():
        ours = dataloader(stream(name), size)
        return stateful(ours.dataset, size, collate_fn=ours.collate_fn, num_workers=workers)

    assert sorted(numbers(epoch_with_stops(make_loader, stops))) == list(range(ROWS))


@pytest.mark.parametrize("read, size", [(plain_loader, 1), (in_batches, 4)], ids=["rows", "batches"])
def test_a_state_from_stock_needs_the_line_that_its_error_gives(read, size):
    with mode(True):
        first = stream("one shard")
        head = numbers(islice(read(first, 4), 2))
        state = first.state_dict()
    resumed = stream("one shard")
    resumed.load_state_dict(state)
    with pytest.raises(ValueError, match=re.escape(line := f'state["_rows_per_chunk"] = {size}')):
        list(dataloader(resumed, 4))
    exec(line)
    resumed.load_state_dict(state)
    assert head + numbers(dataloader(resumed, 4)) == list(range(ROWS))


def test_a_state_from_stock_resumes_where_rows_and_batches_agree():
    with mode(True):
        first = stream("shards")
        head = numbers(islice(plain_loader(first, 13), 1))  # the whole of the first shard
        state = first.state_dict()
    resumed = stream("shards")
    resumed.load_state_dict(state)
    assert head + numbers(dataloader(resumed, 1)) == list(range(ROWS))


@pytest.mark.skipif(not RESUMES_BUFFERS, reason="earlier releases count a stream with no features in another way")
@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("steps", [[], ["shuffle"]], ids=str)
def test_dataloader_resumes_a_plain_loop_over_a_file(tmp_path, is_cached, steps):
    need("torch")
    from .write_release import from_file

    first = from_file(tmp_path, "csv", False, steps)
    rows = iter(first)
    list(islice(rows, 25))
    second = from_file(tmp_path, "csv", is_cached, steps)
    second.load_state_dict(first.state_dict())
    assert [n for batch in dataloader(second, 4) for n in batch["n"].tolist()] == [row["n"] for row in rows]
