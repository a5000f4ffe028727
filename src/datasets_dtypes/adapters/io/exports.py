"""`to_json` with exact floats and times, and `to_csv` with every value."""

import json
import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa

from datasets.formatting import query_table

from ...arrays import layout
from ...features import json_text, json_values
from ...mode import flag, notices
from .. import internals
from ..seam_kinds import UpstreamCall


_COMPACT = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
_INDENTED = _COMPACT | orjson.OPT_INDENT_2
_SPACE_AFTER_KEY = re.compile(rb'": (?<![\\ ]": )')  # a quote after a backslash or a space ends no key


def writes_exact_json(call: UpstreamCall) -> Any:
    offset, orient, lines, options = call["args"]
    exporter = call["self"]
    dataset: internals.Dataset = exporter.dataset
    # Before datasets 4.8.5, a Json value is exported as its text.
    decodes_json = hasattr(sys.modules["datasets.io.json"], "json_decode_field")
    converter = json_values.Converter(orient, options, decodes_json)
    if call.mode.warns:
        if offset == 0 and converter.writes_times:
            _announce_times(dataset._data.table.schema)
        return call.run()
    table = query_table(dataset._data, slice(offset, offset + exporter.batch_size), indices=dataset._indices)
    is_plain = lines and options.keys() <= {"force_ascii"}
    if not is_plain and all(map(converter.is_same_in_pandas, table.columns)):
        return call.run()  # which is quicker with such options
    if offset == 0:
        pd.DataFrame().to_json(orient=orient, lines=lines, **options)  # so that pandas refuses bad options
    names = table.column_names
    columns = list(map(converter.column, table.columns))
    force_ascii = converter.force_ascii
    indent = options.get("indent")
    if lines and not indent:
        return json_text.encode(json_values.records(names, columns), _COMPACT, force_ascii)
    if orient == "table":
        document = _with_schema(call.run(), names, columns)
    else:
        document = _document(orient, names, columns, options.get("index"))
    if not indent:
        return json_text.encode([document], _COMPACT, force_ascii)
    text = _reindented(json_text.encode([document], _INDENTED, force_ascii), indent)
    if lines:  # as pandas does, drop the brackets of the list and the commas between its rows
        end_of_row = b"\n" + b" " * indent + b"}"
        text = text[1:-2].replace(end_of_row + b",", end_of_row + b"\n") + b"\n"
    return text


def _announce_times(schema: pa.Schema) -> None:
    for field in schema:
        if layout.has_part(field.type, json_values.is_time):
            notices.warn_once(
                f"Column {field.name!r} changes in to_json once LEGACY_DTYPES is off: timestamps and dates will be "
                "ISO 8601 text, and durations a count of their own unit. To keep today's milliseconds, pass "
                f"date_format='epoch', or set {flag.VARIABLE}=writing."
            )


def _document(orient: str | None, names: list[str], columns: list[list[Any]], index: bool | None) -> object:
    """Arrange the columns as `DataFrame.to_json` does for this `orient`."""
    if orient == "records":
        return list(json_values.records(names, columns))
    if orient == "index":
        return _by_row_number(json_values.records(names, columns))
    if orient in ("columns", None):
        return dict(zip(names, map(_by_row_number, columns)))
    rows = list(zip(*columns))
    if orient == "values":
        return rows
    if index is None or index:
        return {"columns": names, "index": list(range(len(rows))), "data": rows}
    return {"columns": names, "data": rows}


def _by_row_number(values: Iterable[object]) -> dict[str, object]:
    return {str(number): value for number, value in enumerate(values)}


def _with_schema(stock_text: bytes, names: list[str], columns: list[list[Any]]) -> object:
    """Return the document of `orient="table"`, with the schema that stock has written."""
    schema = json.loads(stock_text.partition(b'"data":')[0] + b'"data":0}')["schema"]
    if "primaryKey" in schema:
        row_numbers = list(range(len(columns[0]) if columns else 0))
        names = ["level_0" if "index" in names else "index", *names]
        columns = [row_numbers, *columns]
    return {"schema": schema, "data": list(json_values.records(names, columns))}


def _reindented(text: bytes, indent: int) -> bytes:
    """Return orjson's indented text in pandas' style."""
    if b'\\": ' in text or b' ": ' in text:
        text = _SPACE_AFTER_KEY.sub(b'":', text)
    else:  # the same in a third of the time, since no string holds those characters
        text = text.replace(b'": ', b'":')
    done = b"\n"  # orjson indents only by two spaces, so change one level after the other
    while indent != 2 and done + b"  " in text:
        text = text.replace(done + b"  ", done + b" " * indent)
        done += b" " * indent
    return text


def writes_all_values(call: UpstreamCall) -> Any:
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):  # a list is written as NumPy prints it
        return call.run()
