"""pandas types each chunk of a CSV file on its own, so "007" in a column of text can arrive as 7."""

import sys
from collections.abc import Collection, Generator
from contextlib import closing
from itertools import islice

import pyarrow as pa

from ...arrays import layout
from ..internals import Builder


def parsed_columns(table: pa.Table) -> list[str]:
    """The columns in which pandas found numbers or bools."""
    columns = zip(table.column_names, table.columns)
    return [name for name, array in columns if _is_parsed(array)]


def _is_parsed(array: pa.ChunkedArray) -> bool:
    return layout.number_dtype(array.type) is not None and array.null_count < len(array)


def text_columns(table: pa.Table) -> list[str]:
    return [field.name for field in table.schema if layout.is_text(field.type)]


def chunks(builder: Builder, file: object, dtype: type | None) -> Generator[pa.Table, None, None]:
    pandas = sys.modules[type(builder).__module__].pd  # the loader's own, which opens remote and packed files
    with closing(pandas.read_csv(file, iterator=True, dtype=dtype, **builder.config.pd_read_csv_kwargs)) as reader:
        for frame in reader:
            yield pa.Table.from_pandas(frame)


def first_respelled(builder: Builder, file: object, name: str) -> tuple[object, object] | None:
    """The first cell of a column that does not print as it is written, and what pandas made of it."""
    with closing(chunks(builder, file, str)) as written, closing(chunks(builder, file, None)) as parsed:
        for texts, values in zip(written, parsed):
            if name not in parsed_columns(values):
                continue
            for text, value in zip(texts[name].to_pylist(), values[name].to_pylist()):
                if value is not None and text != str(value):
                    return text, value
    return None


class SecondReading:
    """Follows a loader through its files, and reads a file again, as text, once one of its chunks needs that."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._file: object = None
        self._chunks: Generator[pa.Table, None, None] | None = None
        self._position = 0

    def with_text(self, table: pa.Table, text_names: Collection[str], file: object, chunk_number: int) -> pa.Table:
        names = [name for name in parsed_columns(table) if name in text_names]
        if not names:
            return table
        if self._chunks is None or self._file != file or chunk_number < self._position:
            self.close()
            self._file = file
            self._chunks = chunks(self.builder, file, str)
            self._position = 0
        as_text = next(islice(self._chunks, chunk_number - self._position, None))
        self._position = chunk_number + 1
        columns = dict(zip(table.column_names, table.columns))
        columns.update((name, as_text[name]) for name in names)
        return pa.table(columns)

    def close(self) -> None:
        if self._chunks is not None:
            self._chunks.close()
