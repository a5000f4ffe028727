"""A state resumes at its row whether or not its files were loaded whole since, which gives a stream its features."""

import copy
import json
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import datasets
from datasets.distributed import split_dataset_by_node

from .helpers import mode, need


pytestmark = pytest.mark.skipif(
    tuple(map(int, datasets.__version__.split(".")[:2])) < (5, 1), reason="earlier releases lose rows in most steps"
)
FILES = 4
ROWS = 30  # in each file
SMALL_TABLES = {
    "csv": {"chunksize": 11},
    "json": {"chunksize": 100},
    "text": {"chunksize": 30},
    "parquet": {"batch_size": 11},
    "arrow": {},
}


def write(format, path, numbers):
    table = pa.table({"text": [f"r{number}" for number in numbers]})
    if format == "parquet":
        pq.write_table(table, path)
    elif format == "arrow":
        with pa.ipc.new_stream(str(path), table.schema) as writer:
            writer.write_table(table, max_chunksize=11)
    elif format == "json":
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    else:
        header = "text\n" if format == "csv" else ""
        path.write_text(header + "".join(f"r{number}\n" for number in numbers))


@pytest.fixture(scope="module")
def stream_of(tmp_path_factory):
    """Give a function that returns the files' stream, beside an empty cache or one that has them prepared."""
    folder = tmp_path_factory.mktemp("files")
    streams = {}
    for format, options in SMALL_TABLES.items():
        files = [folder / f"{number}.{format}" for number in range(FILES)]
        for number, path in enumerate(files):
            write(format, path, range(number * ROWS, (number + 1) * ROWS))
        keywords = {"data_files": list(map(str, files)), "split": "train", **options}
        datasets.load_dataset(format, cache_dir=str(folder / "cached"), **keywords)
        for cache in ("empty", "cached"):
            streams[format, cache] = datasets.load_dataset(
                format, cache_dir=str(folder / cache), streaming=True, **keywords
            )
    assert streams["csv", "empty"].features is None and streams["csv", "cached"].features is not None
    return lambda format, cache: copy.deepcopy(streams[format, cache])


def upper(stream):
    return stream.map(lambda row: {"text": row["text"].upper()})


def doubled(stream):
    return stream.map(lambda batch: {"text": batch["text"] * 2}, batched=True, batch_size=7)


def filtered(stream):
    return stream.filter(lambda row: not row["text"].endswith("3"))


def shuffled(stream, **keywords):
    return stream.shuffle(seed=0, buffer_size=20, **keywords)


STEPS = {
    "none": lambda stream: stream,
    "map": upper,
    "batched map": doubled,
    "filter": filtered,
    "filter, map": lambda stream: upper(filtered(stream)),
    "select, skip": lambda stream: stream.select_columns("text").skip(4),
    "rank": lambda stream: split_dataset_by_node(upper(stream), 1, 2),
    "shuffle": shuffled,
    "shuffle, map": lambda stream: upper(shuffled(stream)),
    "shuffle one shard, map": lambda stream: upper(shuffled(stream, max_buffer_input_shards=1)),
    "map, shuffle": lambda stream: shuffled(doubled(stream)),
    "mix": lambda stream: datasets.interleave_datasets([upper(stream), doubled(stream)]),
    "concatenate, shuffle": lambda stream: shuffled(datasets.concatenate_datasets([upper(stream), doubled(stream)])),
}
each_change = pytest.mark.parametrize("before, after", [("empty", "cached"), ("cached", "empty")])


def texts(stream, count=None):
    return [row["text"] for row in islice(stream, count)]


def state_after(stream, count):
    texts(stream, count)
    return json.loads(json.dumps(stream.state_dict()))


def loaded(stream, state):
    stream.load_state_dict(state)
    return stream


@each_change
@pytest.mark.parametrize("format, steps", [*(("csv", name) for name in STEPS), *((f, "map") for f in SMALL_TABLES)])
def test_a_state_resumes_at_its_row_and_so_does_the_next(stream_of, format, steps, before, after):
    def make(cache):
        return STEPS[steps](stream_of(format, cache))

    with mode(True):
        expected = texts(make(before))
    for stop in (1, 37):
        second = loaded(make(after), state_after(make(before), stop))
        assert texts(second) == expected[stop:]
        later = state_after(second, 15)
        assert texts(loaded(make(before), later)) == texts(loaded(make(after), later)) == expected[stop + 15 :]


@each_change
@pytest.mark.parametrize("format, steps", [*(("csv", name) for name in STEPS), *((f, "none") for f in SMALL_TABLES)])
def test_a_state_of_stock_resumes_as_it_does_beside_its_own_cache(stream_of, format, steps, before, after):
    with mode(True):
        state = state_after(STEPS[steps](stream_of(format, before)), 37)
        expected = texts(loaded(STEPS[steps](stream_of(format, before)), state))
    assert texts(loaded(STEPS[steps](stream_of(format, after)), state)) == expected != []


@each_change
def test_batches_resume_too(stream_of, before, after):
    first = stream_of("csv", before)
    list(islice(first.iter(8), 5))
    batches = loaded(stream_of("csv", after), first.state_dict()).iter(6)
    assert [text for batch in batches for text in batch["text"]] == [f"r{n}" for n in range(40, FILES * ROWS)]


@each_change
@pytest.mark.one_environment
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("steps", ["none", "shuffle, map", "concatenate, shuffle"])
def test_workers_resume_too(stream_of, steps, before, after):
    stateful = need("torchdata.stateful_dataloader").StatefulDataLoader

    def make(cache):
        return stateful(STEPS[steps](stream_of("csv", cache)), 5, num_workers=2)

    first = make(before)
    batches = iter(first)
    list(islice(batches, 7))
    second = loaded(make(after), first.state_dict())
    assert list(second) == list(batches) != []


def test_a_state_that_counts_rows_resumes_in_a_tensor_format(stream_of):
    state = state_after(stream_of("csv", "empty"), 37)
    resumed = loaded(stream_of("csv", "empty").with_format("numpy"), state)
    assert texts(resumed) == [f"r{n}" for n in range(37, FILES * ROWS)]


def test_a_state_that_counts_rows_is_refused_in_a_table_format(stream_of):
    state = state_after(stream_of("csv", "empty"), 37)
    with pytest.raises(ValueError, match="cannot be placed in the arrow format"):
        next(iter(loaded(stream_of("csv", "cached").with_format("arrow"), state)))


def test_the_next_epoch_is_whole(stream_of):
    resumed = loaded(stream_of("csv", "cached"), state_after(stream_of("csv", "empty"), 37))
    assert len(texts(resumed)) == FILES * ROWS - 37
    resumed.set_epoch(1)
    assert len(texts(resumed)) == FILES * ROWS
