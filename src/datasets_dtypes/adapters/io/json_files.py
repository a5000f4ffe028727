"""Keep the JSON loader from rounding numbers, and from reading declared text as dates or numbers."""

import io
import sys
from collections.abc import Iterator
from contextlib import closing
from contextvars import ContextVar
from itertools import chain
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ...arrays import layout
from ...features import json_text, kinds
from ...mode import changes, flag
from .. import internals
from ..seam_kinds import UpstreamCall
from . import load_errors


# The names of two attributes that we set on builders.
UNDECLARED = "has_undeclared_features"
KNOWN_FEATURES = "known_features"  # a function that returns the features of the files read so far

# The features of the file that is being read. The loader does not pass them to its parsers.
_features: ContextVar[Any] = ContextVar("json_features", default=None)


def is_undeclared(builder: internals.Builder) -> bool:
    """Return whether the builder's features were inferred from its files.

    The features of agent traces count as declared, since the loader sets them itself.
    """
    if not getattr(builder, UNDECLARED, False) or getattr(builder.config, "features", None) is not None:
        return False
    traces = getattr(sys.modules.get("datasets.packaged_modules.json.json"), "AGENT_TRACES_FEATURES", None)
    return traces is None or builder.info.features != traces


def shares_features(call: UpstreamCall) -> Iterator[Any]:
    """Let the JSON parsers see the load's features while each table is read."""
    builder = call["self"]
    tables = call.run()
    keeps_text = is_undeclared(builder)  # under a declared Json feature, text is JSON already
    known = getattr(builder, KNOWN_FEATURES, dict)
    with closing(tables):
        while True:
            token = _features.set(known() or builder.info.features)
            try:
                with json_text.keeping_text(keeps_text):
                    item = next(tables, None)
            finally:
                _features.reset(token)
            if item is None:
                return
            yield item


def _as_declared(type: pa.DataType, feature: Any) -> pa.DataType:
    """Return `type`, with strings for the timestamps that Arrow saw in text."""
    if kinds.is_text(feature):
        return layout.retyped(type, lambda each: pa.string() if pa.types.is_timestamp(each) else each)
    if isinstance(type, pa.StructType) and isinstance(feature, dict):
        return pa.struct([each.with_type(_as_declared(each.type, feature.get(each.name))) for each in type])
    if layout.is_list(type) and (item := kinds.item_of(feature)) is not None:
        return pa.list_(_as_declared(type.value_type, item))
    return type


class ArrowJson:
    """Replaces `pyarrow.json` in the loader, and parses again where Arrow has inferred a type that changes values."""

    def __getattr__(self, name: str) -> Any:
        return getattr(pyarrow.json, name)

    def read_json(self, source: io.BytesIO, **options: Any) -> pa.Table:
        table = pyarrow.json.read_json(source, **options)
        if not flag.mode().writes_exactly:
            return table
        features = _features.get() or {}
        types = {field.name: _as_declared(field.type, features.get(field.name)) for field in table.schema}
        suspects = [name for name in table.column_names if load_errors.has_long_floats(table[name])]
        if suspects and _spells_a_long_int(source.getvalue()):
            rows = list(json_text.documents(source.getvalue()))
            for name in suspects:
                cells = [row.get(name) for row in rows]
                types[name] = _with_long_ints(types[name], cells, _declared_feature(name), name)
        if list(types.values()) == table.schema.types:
            return table
        source.seek(0)
        parse_options = pyarrow.json.ParseOptions(explicit_schema=pa.schema(types))
        return pyarrow.json.read_json(source, **{**options, "parse_options": parse_options})


def _spells_a_long_int(text: bytes) -> bool:
    """Return whether the text may hold an int of 16 digits or more. A file of large floats is then parsed once."""
    found = pc.match_substring_regex(pa.array([text], pa.large_binary()), r"[^0-9.][0-9]{16,}[^0-9.eE]")
    return bool(found[0].as_py())


def _with_long_ints(type: pa.DataType, values: list[Any], declared: Any, name: str) -> pa.DataType:
    """Return a column's type with uint64 where Arrow has rounded its ints. Raise if they do not fit that."""
    values = [value for value in values if value is not None]
    if isinstance(type, pa.StructType):
        fields = []
        for field in type:
            within = [value.get(field.name) for value in values]
            feature = kinds.fields_of(declared).get(field.name)
            fields.append(field.with_type(_with_long_ints(field.type, within, feature, name)))
        return pa.struct(fields)
    if layout.is_list(type):
        items = list(chain.from_iterable(values))
        return pa.list_(_with_long_ints(type.value_type, items, kinds.item_of(declared), name))
    may_round = "float" in str(getattr(declared, "dtype", ""))  # since the user has asked for floats
    if type != pa.float64() or may_round:
        return type
    rounded = next(filter(load_errors.is_rounded_in_floats, values), None)
    if rounded is None:
        return type
    if all(isinstance(value, int) and 0 <= value < 2**64 for value in values):
        return pa.uint64()
    raise load_errors.for_long_int(name, rounded)


def _declared_feature(name: str) -> Any:
    return None if json_text.keeps_text() else (_features.get() or {}).get(name)


def reads_exactly(call: UpstreamCall) -> pd.DataFrame:
    """Let pandas find the columns and the dates, and replace its numbers and declared text with exact ones."""
    source = call["path_or_buf"]
    if call.extra_keywords() or not hasattr(source, "read"):
        return call.run()
    if not isinstance(source, io.StringIO):  # a file cannot always be read twice
        source = io.StringIO(source.read())
    text = source.getvalue()
    with json_text.paused_gc():
        frame = call.replacing(path_or_buf=source)()
        exact = list(_exact_columns(frame, text))
    for position, values in exact:
        if not call.mode.warns:
            frame.isetitem(position, values)
        elif (old := frame.dtypes.iloc[position]).kind in "iu" and values.dtype.kind == "f":
            changes.announce_type(str(frame.columns[position]), old.numpy_dtype, "float64")
    return frame


def _as_objects(data: list[object] | dict[str, object]) -> pd.DataFrame:
    # For a dict of dicts and for a flat list, pandas makes floats of ints beside a null, even with dtype=object.
    frame = pd.DataFrame(data, dtype=object)
    if isinstance(data, dict):
        for name, column in data.items():
            if isinstance(column, dict):
                frame[name] = pd.Series(list(map(column.get, frame.index)), frame.index, dtype=object)
    elif frame.shape[1] == 1 and not {dict, list} & set(map(type, data)):
        frame[0] = pd.Series(data, dtype=object)
    return frame


def _exact_columns(frame: pd.DataFrame, text: str) -> Iterator[tuple[int, Any]]:
    exact = _as_objects(json_text.loads(text))
    features = _features.get() or {}
    is_unnamed = frame.columns.tolist() == [0] and len(features) == 1  # the loader names it afterwards
    for position, (name, dtype) in enumerate(frame.dtypes.items()):
        cells = exact.iloc[:, position]
        feature = features.get(next(iter(features)) if is_unnamed else str(name))
        if pd.api.types.is_object_dtype(dtype):
            yield position, cells.to_numpy()
        elif dtype.kind in "iuf" or kinds.is_text(feature):
            try:
                array = pa.array(cells, from_pandas=True)
            except (pa.ArrowException, OverflowError):  # numbers among text, or long ints
                if flag.mode().warns:
                    continue
                numbers = [None if cell != cell else cell for cell in cells]
                found = pa.float64() if dtype.kind == "f" else pa.null()
                if _with_long_ints(found, numbers, _declared_feature(str(name)), str(name)) == pa.uint64():
                    yield position, pd.arrays.ArrowExtensionArray(pa.array(numbers, pa.uint64()))
                continue
            if array.type in (pa.int64(), pa.float64()) or (array.type == pa.string() and kinds.is_text(feature)):
                yield position, pd.arrays.ArrowExtensionArray(array)


def with_objects_as_text(table: pa.Table, features: kinds.ByName) -> pa.Table:
    # The loader stores objects under a string feature as JSON text.
    for position, field in enumerate(table.schema):
        if isinstance(field.type, pa.StructType) and features.get(field.name) == kinds.TEXT:
            texts = [None if row is None else json_text.dumps(row) for row in table.column(position).to_pylist()]
            table = table.set_column(position, field.name, pa.array(texts, pa.string()))
    return table
