"""Tables that wait for their final type, in memory or in a file with no name."""

import shutil
import tempfile
from collections import deque
from collections.abc import Iterator
from typing import IO

import pyarrow as pa


class InMemory:
    def __init__(self) -> None:
        self._tables: deque[pa.Table] = deque()

    def append(self, table: pa.Table) -> None:
        self._tables.append(table)

    def drain(self) -> Iterator[pa.Table]:
        while self._tables:
            yield self._tables.popleft()


class OnDisk:
    """Arrow streams, one after another. The system removes the file, however the process ends."""

    def __init__(self, written: IO[bytes], folder: str) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)
        shutil.copyfileobj(written, self._file, 1 << 20)

    def append(self, table: pa.Table) -> None:
        with pa.ipc.new_stream(self._file, table.schema) as stream:
            stream.write_table(table.combine_chunks())

    def drain(self) -> Iterator[pa.Table]:
        with self._file as file:
            end = file.tell()
            file.seek(0)
            while file.tell() < end:
                for batch in pa.ipc.open_stream(file):
                    yield pa.Table.from_batches([batch])
