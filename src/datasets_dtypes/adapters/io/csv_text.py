"""pandas types each chunk of a CSV file on its own: "007" among text can arrive as 7, and a long id as a float."""

import inspect
import sys
from collections.abc import Collection, Generator
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import pyarrow as pa
from pandas.io.parsers import TextFileReader

from ...arrays import layout
from ..internals import Builder
from . import load_errors


def parsed_columns(table: pa.Table) -> list[str]:
    """Return the columns in which pandas found numbers or bools."""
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


def closing_its_file(tables: Generator[Any, None, None]) -> Generator[Any, None, None]:
    """Yield the tables of the CSV loader's own generator, and close the file at hand if that is stopped early.

    The loader never closes pandas' reader, which is part of a cycle and so waits for the collector.
    """
    try:
        for item in tables:  # `yield from` would end the generator before its reader is found
            yield item
    finally:
        for value in inspect.getgeneratorlocals(tables).values():
            if isinstance(value, TextFileReader):
                value.close()
        tables.close()


def first_respelled(builder: Builder, file: object, name: str) -> tuple[object, object] | None:
    """Return the first cell of a column that does not print as it is written, and what pandas made of it."""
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

    def exact(self, table: pa.Table, text_names: Collection[str], file: object, chunk_number: int) -> pa.Table:
        """Return a chunk with text for the columns that are known to be text, and with each digit of its ints."""
        columns = dict(zip(table.column_names, table.columns))
        texts = [name for name in parsed_columns(table) if name in text_names]
        long = [name for name in columns if name not in texts and load_errors.has_long_floats(columns[name])]
        if not texts and not long:
            return table
        as_text = self.as_text(file, chunk_number)
        columns.update((name, as_text[name]) for name in texts)
        columns.update((name, self._with_all_digits(name, columns[name], as_text[name])) for name in long)
        return pa.table(columns)

    def _with_all_digits(self, name: str, floats: pa.ChunkedArray, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        cells = [None if value is None else text for value, text in zip(floats.to_pylist(), texts.to_pylist())]
        ints = [self._int_in(cell) for cell in cells]
        changed = [exact for exact, value in zip(ints, floats.to_pylist()) if exact is not None and exact != value]
        if not changed:
            return floats
        if ints.count(None) == cells.count(None):
            for type in (pa.int64(), pa.uint64()):
                with suppress(OverflowError, pa.ArrowInvalid):
                    return pa.chunked_array([pa.array(ints, type)])
        for exact in filter(load_errors.is_rounded_in_floats, changed):
            raise load_errors.for_long_int(name, exact, self._file)
        # float64 holds each of them, and pandas 2 has only parsed them roughly.
        values = [value if exact is None else float(exact) for exact, value in zip(ints, floats.to_pylist())]
        return pa.chunked_array([pa.array(values, pa.float64())])

    def _int_in(self, text: str | None) -> int | None:
        with suppress(ValueError):
            return int((text or "").replace(self.builder.config.thousands or "", ""))
        return None

    def as_text(self, file: object, chunk_number: int) -> pa.Table:
        if self._chunks is None or self._file != file or chunk_number < self._position:
            self.close()
            self._file = file
            self._chunks = chunks(self.builder, file, str)
            self._position = 0
        as_text = next(islice(self._chunks, chunk_number - self._position, None))
        self._position = chunk_number + 1
        return as_text

    def close(self) -> None:
        if self._chunks is not None:
            self._chunks.close()
