"""`to_json` with every digit, and `to_csv` with every value."""

import copy
import json
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datasets.formatting import query_table
from datasets.table import InMemoryTable

from ...arrays import layout
from ...mode import flag
from .. import internals


Batch = Callable[[internals.Exporter, tuple[Any, ...]], bytes]


class _Digits:
    """pandas writes at most 15 decimals. So it is given numbers as marked strings, whose quotes are cut afterwards."""

    def __init__(self) -> None:
        self.mark = secrets.token_urlsafe(6)

    def column(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        marks_ints = layout.loses_in_floats(column)
        has_floats = any(pa.types.is_floating(type) for _, type in layout.leaf_types(column.type))
        if not (marks_ints or has_floats or layout.holds_extension(column.type)):
            return column
        # A slice of lists would bring along all the values of its chunk.
        chunks = [pa.concat_arrays([chunk]) for chunk in layout.chunks_of(column)]
        return pa.chunked_array(
            [layout.rebuilt(each, lambda values: self._values(values, marks_ints), _is_json) for each in chunks]
        )

    def _values(self, values: pa.Array, marks_ints: bool) -> pa.Array:
        if _is_json(values.type):
            return pa.array(map(self._json, values.storage.to_pylist()), pa.string())
        if marks_ints and pa.types.is_integer(values.type):
            return pc.binary_join_element_wise(self.mark, values.cast(pa.string()), self.mark, "")
        if not pa.types.is_floating(values.type):
            return values
        values = values.cast(pa.float64())
        text = values.cast(pa.string())
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        end = pc.if_else(pc.is_finite(values), pc.if_else(is_whole, f".0{self.mark}", self.mark), None)
        return pc.binary_join_element_wise(self.mark, text, end, "")

    def _json(self, text: str | None) -> str | None:
        with suppress(TypeError, ValueError):
            value = json.loads(text, parse_float=self._marked)  # type: ignore[arg-type]
            return json.dumps(self._marked(value) if type(value) is int else value)
        return text

    def _marked(self, number: object) -> str:
        return f"{self.mark}{number}{self.mark}"

    def unquoted(self, text: bytes) -> bytes:
        return text.replace(f'"{self.mark}'.encode(), b"").replace(f'{self.mark}"'.encode(), b"")


def _is_json(type: pa.DataType) -> bool:
    return getattr(type, "extension_name", None) == "arrow.json"


def writes_all_digits(batch_json: Batch) -> Batch:
    @wraps(batch_json)
    def wrapper(self: internals.Exporter, args: tuple[Any, ...]) -> bytes:
        offset, orient, _, options = args
        if "double_precision" in options or not flag.writes_exactly():
            return batch_json(self, args)
        dataset, digits = self.dataset, _Digits()
        table = query_table(dataset._data, slice(offset, offset + self.batch_size), indices=dataset._indices)
        marked = pa.Table.from_arrays(list(map(digits.column, table.columns)), names=table.column_names)
        if dataset._indices is not None:
            with suppress(pa.ArrowException):  # rows that were gathered one by one are slow to convert
                marked = marked.combine_chunks()
        twin: Any = copy.copy(self)
        twin.dataset = SimpleNamespace(data=InMemoryTable(marked), _indices=None, features=dataset._info.features)
        text = digits.unquoted(batch_json(twin, (0, *args[1:])))
        if orient != "table":
            return text
        # Its schema would call the numbers strings.
        return batch_json(self, args).partition(b'"data":')[0] + b"".join(text.partition(b'"data":')[1:])

    return wrapper


def writes_all_values(batch_csv: Batch) -> Batch:
    @wraps(batch_csv)
    def wrapper(self: internals.Exporter, args: tuple[Any, ...]) -> bytes:
        if not flag.writes_exactly():
            return batch_csv(self, args)
        with np.printoptions(threshold=sys.maxsize, floatmode="unique"):  # a list is written as NumPy prints it
            return batch_csv(self, args)

    return wrapper
