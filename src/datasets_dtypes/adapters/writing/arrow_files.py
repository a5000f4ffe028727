"""Rewrite an Arrow file, or a buffer, in wider features, a batch at a time."""

import os
import secrets
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from typing import Any

import pyarrow as pa
from fsspec import AbstractFileSystem

from datasets.filesystems import rename

from ...features.widening import Widener


def schema_of(filesystem: AbstractFileSystem, path: str) -> pa.Schema:
    with filesystem.open(path, "rb") as file:
        return pa.ipc.open_stream(file).schema


def tables_in(filesystem: AbstractFileSystem, path: str) -> Generator[pa.Table, None, None]:
    with filesystem.open(path, "rb") as file:
        yield from _tables(file)


def _tables(file: Any) -> Iterator[pa.Table]:
    # While it is written, a file holds one Arrow stream for each type that its rows have had.
    end = file.seek(0, os.SEEK_END)
    file.seek(0)
    while file.tell() < end:
        for batch in pa.ipc.open_stream(file):
            yield pa.Table.from_batches([batch])


def _write(file: Any, tables: Iterable[pa.Table], widener: Widener, schema: pa.Schema) -> int:
    growth = 0
    with pa.ipc.new_stream(file, schema) as stream:
        for table in tables:
            widened = pa.Table.from_arrays(widener.cast(table).columns, schema=schema)
            stream.write_table(widened)
            growth += widened.nbytes - table.nbytes
    return growth


def rewrite(filesystem: AbstractFileSystem, path: str, widener: Widener, schema: pa.Schema) -> int:
    """Return by how many bytes the tables have grown. A failure leaves the file as it was."""
    wider = f"{path}.{secrets.token_hex(4)}.incomplete"
    try:
        with filesystem.open(wider, "wb") as file, closing(tables_in(filesystem, path)) as tables:
            growth = _write(file, tables, widener, schema)
        rename(filesystem, wider, path)
    finally:
        with suppress(FileNotFoundError):
            filesystem.rm_file(wider)
    return growth


def rewritten(buffer: pa.Buffer, widener: Widener, schema: pa.Schema) -> pa.Buffer:
    wider = pa.BufferOutputStream()
    _write(wider, _tables(pa.BufferReader(buffer)), widener, schema)
    return wider.getvalue()
