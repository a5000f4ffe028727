"""Work on whole tables after `shuffle`, `filter`, `sort` or `select`."""

import io
import json

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import datasets
from datasets import Dataset, concatenate_datasets

from . import oracle, strategies
from .helpers import column, mode, seeded


def contents(table):
    return table.schema.types, repr([oracle.python_values(each) for each in table.columns])


def described(dataset):
    return dataset.features, contents(dataset.data.table)


def flattened(dataset, _):
    return described(dataset.flatten_indices(writer_batch_size=50))


def saved(dataset, folder):
    dataset.save_to_disk(folder, num_shards=2)
    return described(datasets.load_from_disk(folder)), json.loads((folder / "state.json").read_text())


def as_parquet(dataset, _):
    dataset.to_parquet(file := io.BytesIO(), batch_size=100)
    parquet = pq.ParquetFile(file)
    return contents(parquet.read()), [parquet.metadata.row_group(at).num_rows for at in range(parquet.num_row_groups)]


JOBS = [
    flattened,
    saved,
    as_parquet,
    lambda dataset, _: contents(dataset.with_format("arrow")[:]),
    lambda dataset, _: repr(list(dataset.iter(40))),
    lambda dataset, _: described(dataset.with_format("arrow").map(lambda table: table, batched=True, batch_size=300)),
    lambda dataset, _: dataset.train_test_split(0.5, seed=0)["test"]._fingerprint,
]


@seeded(200)
@given(
    strategies.tables(min_rows=1),
    st.sampled_from([1, 30, 300]),
    st.sampled_from(["in chunks", "in one chunk", "in files"]),
    st.sampled_from([3, 30, 700]),
    st.sampled_from(JOBS),
)
def test_results_equal_stocks(tmp_path_factory, dataset, copies, layout, count, job):
    with mode(True):
        try:
            dataset = concatenate_datasets([dataset] * min(copies, 30))
            if layout != "in chunks":
                dataset = Dataset(
                    pa.concat_tables([dataset.data.table] * -(-copies // 30)).combine_chunks(), dataset.info
                )
            if layout == "in files":
                dataset.save_to_disk(folder := tmp_path_factory.mktemp("source"), num_shards=min(3, len(dataset)))
                dataset = datasets.load_from_disk(folder)
            rows = np.random.default_rng(0).integers(0, len(dataset), count)  # with repeats
            stock = job(dataset.select(rows), tmp_path_factory.mktemp("stock"))
        except (ValueError, TypeError, AttributeError, pa.ArrowException):
            assume(False)
    assert job(dataset.select(rows), tmp_path_factory.mktemp("ours")) == stock


def chats(count):
    return [[{"role": "user", "content": "é" * (number % 7) or None}] * (number % 3) for number in range(count)]


@pytest.mark.parametrize("shards", [1, 3])
def test_many_short_strings_from_several_files(tmp_path, shards):
    values = chats(60_000)
    column(values).save_to_disk(tmp_path, num_shards=shards)
    rows = np.random.default_rng(0).integers(0, len(values), 4000)
    tables = list(datasets.load_from_disk(tmp_path).select(rows).with_format("arrow").iter(1000))
    for table in tables:
        table.validate(full=True)
    assert pa.concat_tables(tables)["x"].to_pylist() == [values[row] for row in rows]
    assert tables[-1]["x"].num_chunks == 1


def test_images_and_exports():
    images = [PIL.Image.new("L", (1, 1), number) for number in range(50)]
    dataset = Dataset.from_dict({"image": images, "n": range(50)}).shuffle(seed=0)
    assert [row["image"].getpixel((0, 0)) == row["n"] for row in dataset.flatten_indices()] == [True] * 50
    numbers = dataset.remove_columns("image")

    def results():
        numbers.to_csv(csv := io.BytesIO())
        numbers.to_json(lines := io.BytesIO())
        others = numbers.unique("n"), numbers.sort("n")[:], numbers.filter(lambda row: row["n"] % 2)[:]
        return csv.getvalue(), lines.getvalue(), numbers.to_pandas().to_dict(), others

    with mode(True):
        stock = results()
    assert results() == stock


def test_legacy_mode_still_slices_each_row():
    dataset = column(range(100)).shuffle(seed=0).with_format("arrow")
    assert dataset[:]["x"].num_chunks == 1
    with mode(True):
        assert dataset[:]["x"].num_chunks == 100


def test_the_number_of_shards_is_stocks(tmp_path):
    dataset = column(chats(3000)).shuffle(seed=0)
    with mode(True):
        dataset.save_to_disk(tmp_path / "stock", max_shard_size=20_000)
    dataset.save_to_disk(tmp_path / "ours", max_shard_size=20_000)
    stock, ours = (sorted(file.name for file in (tmp_path / name).glob("*.arrow")) for name in ("stock", "ours"))
    assert ours == stock and len(ours) > 1


@pytest.mark.parametrize("nest", [lambda x: {"id": x}, lambda x: [{"id": x}], lambda x: {"a": {"ids": [x]}}])
def test_a_null_does_not_make_floats_of_other_rows_in_pandas(nest):
    dataset = Dataset.from_dict({"x": [nest(n or None) for n in range(200)], "n": range(200)}).shuffle(seed=0)
    with mode(True):
        stock = repr(dataset.to_pandas()["x"].tolist())
    assert repr(dataset.to_pandas()["x"].tolist()) == repr(dataset.with_format("pandas")[:]["x"].tolist()) == stock
    assert "199.0" not in stock


def test_each_column_is_copied_or_sliced_by_the_bytes_of_the_chosen_rows():
    blobs = [b"x"] * 900 + [b"x" * 50_000] * 100
    dataset = Dataset.from_dict({"blob": blobs, "nested": [[{"a": each}] for each in blobs], "n": range(1000)})

    def chunks(rows):
        table = dataset.select(rows).with_format("arrow")[:]
        assert table["blob"].to_pylist() == [blobs[row] for row in rows]
        return [each.num_chunks for each in table.columns]

    assert chunks(range(99, -1, -1)) == [1, 1, 1]
    assert chunks(range(999, 899, -1)) == [100, 100, 1]


def test_work_on_some_columns_gives_stocks_results():
    dataset = Dataset.from_dict({"k": np.arange(300) % 7, "t": list(map(str, range(300))), "n": range(300)})
    dataset = dataset.shuffle(seed=0)

    def results():
        return [
            dataset.sort(["k", "n"], reverse=[True, False])[:],
            dataset.sort(column_names="t")[:],
            dataset.filter(lambda k: k > 3, input_columns="k")[:],
            dataset.map(lambda k: {"m": k}, input_columns="k", remove_columns=["k", "t"])[:],
            dataset.map(lambda k: None, input_columns="k", remove_columns=["t"])[:],
            dataset.with_format("pandas", columns=["n", "k"])[:50].to_dict(),
            dataset.with_format("arrow", columns=["t"])[[5, 3] * 20].to_pydict(),
        ]

    with mode(True):
        stock = results()
    assert results() == stock


SHAPES = {
    "flat struct": lambda number: {"a": number, "b": str(number)},
    "wide struct": lambda number: {name: f"{name}{number}" for name in "abcdefgh"},
    "chat": lambda number: [{"content": str(number)}] * (number % 3),
    "long text": lambda number: f"{number:4}" * 500,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_rows_of_one_chunk_on_both_sides_of_each_threshold(shape):
    values = [None if number % 11 == 0 else SHAPES[shape](number) for number in range(500)]
    dataset = column(values)
    for count in (24, 32, 199, 200, 511, 512, 4095, 4096):
        rows = np.random.default_rng(count).integers(0, len(values), count)
        copied = dataset.select(rows).with_format("arrow")[:]["x"]
        assert copied.to_pylist() == [values[row] for row in rows]
        assert count < 32 or copied.num_chunks == 1


@pytest.mark.parametrize("format", ["arrow", "pandas"])
@pytest.mark.parametrize("columns", [None, ["n"]])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_one_row_of_a_table_format_is_stocks(format, columns, is_shuffled):
    part = Dataset.from_dict({"n": [1, None, 3], "x": chats(3)})
    dataset = concatenate_datasets([part, part.select([]), part]).rename_column("x", "chat")
    dataset = (dataset.shuffle(seed=0) if is_shuffled else dataset).with_format(format, columns)
    for key in range(-6, 6):
        with mode(True):
            stock = dataset[key]
        assert dataset[key].equals(stock, **({"check_metadata": True} if format == "arrow" else {}))
    with pytest.raises(IndexError, match="Invalid key: 6"):
        dataset[6]
