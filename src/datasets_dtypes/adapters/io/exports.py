"""`to_json` with every digit, and `to_csv` with every value."""

import json
import re
import secrets
import sys
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datasets.formatting import query_table
from datasets.table import InMemoryTable

from ...arrays import contents, layout
from .. import internals
from ..copies import shallow_copy
from ..seam_kinds import UpstreamCall, around


_LONG_INT = re.compile(r"\d{19}")
_TEXT = pa.large_string()  # a batch of images has over 2 GB of digits


class _Digits:
    """pandas writes at most 15 decimals. So it is given numbers as marked strings, whose quotes are cut afterwards."""

    def __init__(self, is_indented: bool) -> None:
        self.mark = secrets.token_urlsafe(6)
        self.is_indented = is_indented

    def table(self, table: pa.Table) -> pa.Table:
        columns = table.columns
        flat = self._flat_floats({at: each for at, each in enumerate(columns) if pa.types.is_floating(each.type)})
        marked = [flat[at] if at in flat else self._column(each) for at, each in enumerate(columns)]
        return pa.Table.from_arrays(marked, names=table.column_names)

    def _flat_floats(self, columns: dict[int, pa.ChunkedArray]) -> dict[int, pa.Array]:
        """Print the floats all at once, and as bytes.

        pandas keeps those in one block, however many columns there are.
        """
        if not columns:
            return {}
        doubles = [each if each.type == pa.float64() else each.cast(pa.float64()) for each in columns.values()]
        joined = pa.concat_arrays([chunk for each in doubles for chunk in layout.chunks_of(each)])
        texts = self._values(joined, marks_ints=False).view(pa.large_binary())
        rows = len(doubles[0])
        return {at: texts.slice(number * rows, rows) for number, at in enumerate(columns)}

    def _column(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_primitive(column.type) and not column.null_count:
            return column
        types = [type for _, type in layout.leaf_types(column.type)]
        marks_ints = any(map(pa.types.is_integer, types)) and _has_null_ints(column)
        has_floats = any(map(pa.types.is_floating, types))
        if not (marks_ints or has_floats or layout.holds_extension(column.type)):
            return column
        # A slice of lists would bring along all the values of its chunk.
        chunks = [pa.concat_arrays([chunk]) for chunk in layout.chunks_of(column)]
        mark = partial(self._values, marks_ints=marks_ints)
        return pa.chunked_array([layout.rebuilt(each, mark, self._is_one_text) for each in chunks])

    def _is_one_text(self, type: pa.DataType) -> bool:
        # A whole list of floats is one string for pandas, unless it has to lay the list out.
        is_vector = layout.is_list(type) and pa.types.is_floating(type.value_type)
        return layout.is_json(type) or (is_vector and not self.is_indented)

    def _values(self, values: pa.Array, marks_ints: bool) -> pa.Array:
        if layout.is_json(values.type) and not _decodes_json():
            return layout.unwrap(values)
        if layout.is_json(values.type):
            return pa.array(map(self._json, layout.unwrap(values).to_pylist()), pa.string())
        if layout.is_list(values.type):
            items = layout.rebuilt(values, _float_texts).cast(pa.large_list(_TEXT))
            return _join(f"{self.mark}[", pc.binary_join(items, pa.scalar(",", _TEXT)), f"]{self.mark}")
        if marks_ints and pa.types.is_integer(values.type):
            return _join(self.mark, values.cast(_TEXT), self.mark)
        return _join(self.mark, _float_texts(values), self.mark) if pa.types.is_floating(values.type) else values

    def _json(self, text: str | None) -> str | None:
        if text is None:
            return None
        with suppress(ValueError):
            parse_int = self._marked if _LONG_INT.search(text) else None  # which pandas cannot parse
            value = json.loads(text, parse_float=self._marked, parse_int=parse_int)
            return json.dumps(self._marked(value) if type(value) is int else value)
        return text

    def _marked(self, number: object) -> str:
        return f"{self.mark}{number}{self.mark}"

    def unquoted(self, text: bytes) -> bytes:
        return text.replace(f'"{self.mark}'.encode(), b"").replace(f'{self.mark}"'.encode(), b"")


def _decodes_json() -> bool:
    # Before datasets 4.8.5, a Json value is exported as its text.
    return hasattr(sys.modules["datasets.io.json"], "json_decode_field")


def _join(*parts: Any) -> pa.Array:
    texts = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    joined: pa.Array = pc.call_function("binary_join_element_wise", texts)
    return joined


def _float_texts(values: pa.Array) -> pa.Array:
    values = values.cast(pa.float64())
    text = values.cast(_TEXT)
    is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    text = pc.if_else(is_whole, _join(text, ".0"), text) if is_whole.true_count else text
    is_finite = pc.is_finite(values)
    return text if is_finite.true_count == len(values) else pc.if_else(is_finite, text, "null").fill_null("null")


def _has_null_ints(column: pa.ChunkedArray) -> bool:
    # pandas may make floats of those.
    return bool(column.null_count or column.type.num_fields) and any(
        values.null_count and pa.types.is_integer(values.type) for _, values in contents.leaves(column)
    )


@around
def writes_all_digits(call: UpstreamCall) -> Any:
    offset, *others = call["args"]
    orient, _, options = others
    if "double_precision" in options or not call.mode.writes_exactly:
        return call.run()
    exporter: internals.Exporter = call["self"]
    dataset = exporter.dataset
    digits = _Digits(bool(options.get("indent")))
    table = query_table(dataset._data, slice(offset, offset + exporter.batch_size), indices=dataset._indices)
    marked = digits.table(table)
    if dataset._indices is not None:
        with suppress(pa.ArrowException):  # large rows come one by one, and are slow to convert
            marked = marked.combine_chunks()
    batch = SimpleNamespace(data=InMemoryTable(marked), _indices=None, features=dataset._info.features)
    export = call.replacing(self=shallow_copy(exporter, dataset=batch), args=(0, *others))
    text = digits.unquoted(export())
    if orient != "table":
        return text
    # Its schema would call the numbers strings.
    return call.run().partition(b'"data":')[0] + b"".join(text.partition(b'"data":')[1:])


@around
def writes_all_values(call: UpstreamCall) -> Any:
    if not call.mode.writes_exactly:
        return call.run()
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):  # a list is written as NumPy prints it
        return call.run()
