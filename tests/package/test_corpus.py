import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import datasets

from ..behaviour import oracle
from ..behaviour.helpers import need
from .shared import SHARED, corpus_dataset, every_corpus_file


@every_corpus_file
def test_every_column_reads_right(fmt, file):
    dataset = corpus_dataset(file)
    formatted = dataset.with_format(fmt)
    for name in dataset.column_names:
        type, rows = dataset.data[name].type, oracle.python_values(dataset.data[name])
        oracle.assert_reads_as(formatted[name][:], oracle.batch(type, rows), fmt)
        for index in range(min(len(rows), 20)):
            expected = oracle.batch(type, [rows[index]])[0]
            if isinstance(expected, (np.bool_, np.datetime64)):  # which a column gives as arrays, as in stock
                expected = np.asarray(expected)
            oracle.assert_reads_as(formatted[name][index], expected, fmt)


def with_entries(value):
    """pyarrow gives the entries of a map as tuples."""
    if isinstance(value, tuple):
        value = {"key": value[0], "value": value[1]}
    if isinstance(value, dict):
        return {name: with_entries(each) for name, each in value.items()}
    return list(map(with_entries, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("file", sorted((SHARED / "corpus" / "maps").glob("*")), ids=lambda path: path.name)
def test_maps_read_as_pyarrow_reads_them(tmp_path, file):
    kind = "parquet" if file.suffix == ".parquet" else "arrow"
    table = pq.read_table(file) if kind == "parquet" else pa.ipc.open_stream(file.read_bytes()).read_all()
    dataset = datasets.load_dataset(kind, data_files=str(file), split="train", cache_dir=str(tmp_path))
    assert list(dataset) == with_entries(table.to_pylist())


def numbers_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if hasattr(value, "dtype") and value.dtype.kind in "biufO":
        value = np.asarray(value).tolist()
    if isinstance(value, list):
        return [number for item in value for number in numbers_in(item)]
    return [value] if isinstance(value, (int, float)) and value == value else []


@every_corpus_file
def test_jax_without_x64_is_exact_or_says_so(file):
    need("jax")
    dataset = corpus_dataset(file)
    for name in dataset.column_names:
        exact = numbers_in(oracle.batch(dataset.data[name].type, oracle.python_values(dataset.data[name])))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                read = numbers_in(dataset.with_format("jax")[name][:])
            except ValueError as error:
                assert "jax_enable_x64" in str(error) and max(map(abs, exact)) >= 2**31
                continue
        is_rounded = any("jax_enable_x64" in str(warning.message) for warning in caught)
        assert is_rounded == ("double" in str(dataset.data[name].type))
        assert read == ([float(np.float32(number)) for number in exact] if is_rounded else exact)
