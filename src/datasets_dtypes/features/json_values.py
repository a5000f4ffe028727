"""Convert Arrow columns to the Python values that `to_json` writes.

`to_pylist` would not do: older releases of pyarrow take longer for it than pandas for the whole export.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from ..arrays import arrow_bugs, contents, layout
from ..arrays.casts import Array
from . import json_text


Parents = tuple[Literal["list", "struct"], ...]  # what an array lies within, from the outermost

_VALUE_OPTIONS = ("date_format", "date_unit", "double_precision")
# Within these years each release of pandas can look up a zone's offset. Other times are written in UTC.
_YEARS_WITH_OFFSETS = np.array(["1678", "2262"], "datetime64[s]")


def is_time(type: pa.DataType) -> bool:
    """Return whether pandas writes the type as milliseconds. A time of day is text there too."""
    return pa.types.is_timestamp(type) or pa.types.is_date(type) or pa.types.is_duration(type)


def records(names: Sequence[str], columns: Sequence[list[Any]]) -> Iterator[dict[str, Any]]:
    blank = dict.fromkeys(names)  # a copy has its full size at once, which counts for many columns
    for values in zip(*columns):
        row = blank.copy()
        row.update(zip(names, values))
        yield row


class Converter:
    """Floats and times are exact, unless the options of `to_json` say how pandas is to write them."""

    def __init__(self, orient: str | None, options: Mapping[str, Any], decodes_json: bool) -> None:
        self.orient = orient
        self.options = options
        self.decodes_json = decodes_json
        self.force_ascii = bool(options.get("force_ascii", True))
        self.rounds_floats = "double_precision" in options
        self.writes_times = options.get("date_format") is None and "date_unit" not in options

    def is_same_in_pandas(self, column: pa.ChunkedArray) -> bool:
        """Return whether pandas would write the values that `column` returns."""
        types = [type for _, type in layout.leaf_types(column.type)]
        if layout.holds_extension(column.type) or (self.writes_times and any(map(is_time, types))):
            return False
        if any(map(pa.types.is_floating, types)) and not self.rounds_floats:
            return False
        # pandas may make floats of ints beside a null.
        return not any(each.null_count and pa.types.is_integer(each.type) for _, each in contents.leaves(column))

    def column(self, column: pa.ChunkedArray) -> list[Any]:
        values = []
        for chunk in layout.chunks_of(column):
            values += self._values(chunk, ())
        return values

    def _values(self, array: pa.Array, parents: Parents) -> list[Any]:
        is_json = self.decodes_json and layout.is_json(array.type)
        array = layout.unwrap(array)
        values = self._parsed(array) if is_json else self._ignoring_nulls(array, parents)
        if array.null_count:
            for position in np.flatnonzero(layout.missing(array)).tolist():
                values[position] = None
        return values

    def _ignoring_nulls(self, array: pa.Array, parents: Parents) -> list[Any]:
        """Return a value for each row. That of a null row can be anything."""
        type = array.type
        values: list[Any]
        if self._is_exact_number(type):
            values = _numbers(array).tolist()
        elif layout.is_text(type) or pa.types.is_null(type):
            values = array.to_numpy(zero_copy_only=False).tolist()
            if self.force_ascii:
                values = json_text.escaped_ahead(values)
        elif layout.is_bytes(type):
            values = [(value or b"").decode() for value in array.to_numpy(zero_copy_only=False)]
        elif layout.is_list(type):
            values = self._lists(array, parents)
        elif isinstance(array, pa.StructArray):
            values = self._structs(array, parents)
        elif is_time(type) and self.writes_times:
            values = _times(array)
        else:
            values = self._as_pandas_writes(array, parents)
        return values

    def _is_exact_number(self, type: pa.DataType) -> bool:
        return layout.number_dtype(type) is not None and not (self.rounds_floats and pa.types.is_floating(type))

    def _structs(self, structs: pa.StructArray, parents: Parents) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = [{} for _ in range(len(structs))]
        for field, child in zip(structs.type, structs.flatten()):
            name = field.name
            for row, value in zip(rows, self._values(child, (*parents, "struct"))):
                row[name] = value
        return rows

    def _lists(self, lists: pa.Array, parents: Parents) -> list[Any]:
        flat = arrow_bugs.flatten(lists)
        items: Array | list[Any]
        if self._is_exact_number(flat.type) and not flat.null_count:
            items = _numbers(flat)  # orjson prints arrays, which spares an object for each number
        else:
            items = self._values(flat, (*parents, "list"))
        offsets = layout.offsets_of(layout.lengths(lists)).tolist()
        return [items[start:end] for start, end in pairwise(offsets)]

    def _parsed(self, texts: pa.Array) -> list[Any]:
        values = list(map(_parse, texts.to_numpy(zero_copy_only=False)))
        if self.rounds_floats:
            values = json.loads(pd.io.json.ujson_dumps(values, double_precision=self.options["double_precision"]))
        return values

    def _as_pandas_writes(self, array: pa.Array, parents: Parents) -> list[Any]:
        """Return what pandas writes for these values. For times, that depends on their parents and on `orient`."""
        for parent in reversed(parents):
            if parent == "struct":
                array = pa.StructArray.from_arrays([array], ["field"])
            else:
                array = layout.from_lengths(np.array([len(array)]), array, large=True)
        frame = pa.table({"column": array}).to_pandas()
        options = {name: value for name, value in self.options.items() if name in _VALUE_OPTIONS}
        if self.orient == "table":
            values = [row["column"] for row in _parse(frame.to_json(orient="table", **options))["data"]]
        else:
            index = self.options.get("index") if self.orient == "split" else True
            values = [row[0] for row in _parse(frame.to_json(orient="split", index=index, **options))["data"]]
        for parent in parents:
            values = [value["field"] for value in values] if parent == "struct" else values[0]
        return values


def _parse(text: str | None) -> Any:
    """Return the value of a `Json` cell. As on stock, text that is no JSON stands for itself."""
    if text is None:
        return None
    with suppress(ValueError):
        return json_text.loads(text)
    with suppress(ValueError):
        return json.loads(text)  # which takes ints of over 64 bits
    return text


def _numbers(array: pa.Array) -> Array:
    numbers = layout.values_view(array, np.dtype(layout.number_dtype(array.type)))
    # orjson would print float32 with fewer digits, which a reader takes for another float64.
    return numbers.astype(np.float64, copy=False) if numbers.dtype.kind == "f" else numbers


def _times(array: pa.Array) -> list[Any]:
    """Return timestamps and dates as ISO 8601 text, and durations as counts of their unit."""
    type = array.type
    times = array.to_numpy(zero_copy_only=False)
    values: Array
    if pa.types.is_duration(type):
        values = times.view(np.int64)
    elif pa.types.is_date(type):
        values = np.datetime_as_string(times, "D")
    elif isinstance(type, pa.TimestampType) and type.tz:
        values = _with_offsets(times, type.tz)
    else:
        values = np.datetime_as_string(times)
    values = values.astype(object)
    values[np.isnat(times)] = None  # pandas takes the smallest int64 for a null
    return list(values)


def _with_offsets(times: Array, zone: str) -> Array:
    # pandas looks up the zone, since Arrow has no time zone database on Windows.
    seconds = times.astype("datetime64[s]")
    has_offset = (seconds >= _YEARS_WITH_OFFSETS[0]) & (seconds < _YEARS_WITH_OFFSETS[1])
    utc = seconds[has_offset]
    local = pa.array(utc, pa.timestamp("s", zone)).to_pandas().dt.tz_localize(None).to_numpy()
    offsets = np.zeros(len(times), "timedelta64[m]")  # ISO 8601 has no seconds in an offset
    offsets[has_offset] = local - utc
    minutes, positions = np.unique(offsets.view(np.int64), return_inverse=True)
    suffixes = [f"{'-' if each < 0 else '+'}{abs(each) // 60:02}:{abs(each) % 60:02}" for each in minutes]
    return np.char.add(np.datetime_as_string(times + offsets), np.array(suffixes, str)[positions])
