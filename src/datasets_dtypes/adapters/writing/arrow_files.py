"""Rewrite an Arrow file in wider features, a batch at a time."""

import os
import secrets
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
from fsspec import AbstractFileSystem

from datasets.filesystems import rename

from ...features.widening import Widener


def schema_of(filesystem: AbstractFileSystem, path: str) -> pa.Schema:
    with filesystem.open(path, "rb") as file:
        return pa.ipc.open_stream(file).schema


def tables_in(filesystem: AbstractFileSystem, path: str) -> Iterator[pa.Table]:
    """While it is written, a file holds one Arrow stream for each type that its rows have had."""
    with filesystem.open(path, "rb") as file:
        end = file.seek(0, os.SEEK_END)
        file.seek(0)
        while file.tell() < end:
            for batch in pa.ipc.open_stream(file):
                yield pa.Table.from_batches([batch])


def rewrite(filesystem: AbstractFileSystem, path: str, widener: Widener, schema: pa.Schema) -> int:
    """Return by how many bytes the tables have grown. A failure leaves the file as it was."""
    growth = 0
    wider = f"{path}.{secrets.token_hex(4)}.incomplete"
    try:
        with filesystem.open(wider, "wb") as file, pa.ipc.new_stream(file, schema) as stream:
            for table in tables_in(filesystem, path):
                widened = pa.Table.from_arrays(widener.cast(table).columns, schema=schema)
                stream.write_table(widened)
                growth += widened.nbytes - table.nbytes
        rename(filesystem, wider, path)
    finally:
        with suppress(FileNotFoundError):
            filesystem.rm_file(wider)
    return growth
