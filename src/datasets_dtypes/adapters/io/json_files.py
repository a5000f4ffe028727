"""The JSON loader: numbers that pandas would round, and text that pandas or Arrow would take for something else."""

import io
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import wraps
from types import ModuleType
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.json

from ...arrays import layout
from ...features import json_text, kinds
from ...mode import changes, flag
from .. import internals


# Attributes of builders.
UNDECLARED = "has_undeclared_features"
KNOWN_FEATURES = "known_features"  # a function that gives those of the files so far

# Of the file that is being read, since the loader does not tell its parsers.
_features: ContextVar[Any] = ContextVar("json_features", default=None)


def is_undeclared(builder: internals.Builder) -> bool:
    """Whether the builder's features are only what its files hold. Those of agent traces are the loader's own."""
    if not getattr(builder, UNDECLARED, False) or getattr(builder.config, "features", None) is not None:
        return False
    traces = getattr(sys.modules.get("datasets.packaged_modules.json.json"), "AGENT_TRACES_FEATURES", None)
    return traces is None or builder.info.features != traces


def shares_features(generate_tables: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    @wraps(generate_tables)
    def wrapper(self: internals.Builder, *args: object, **kwargs: object) -> Iterator[Any]:
        tables = generate_tables(self, *args, **kwargs)
        keeps_text = is_undeclared(self)  # under a declared Json feature, text is JSON already
        known = getattr(self, KNOWN_FEATURES, dict)
        while True:
            token = _features.set((known() or self.info.features) if flag.writes_exactly() else None)
            try:
                with json_text.keeping_text(keeps_text):
                    item = next(tables, None)
            finally:
                _features.reset(token)
            if item is None:
                return
            yield item

    return wrapper


def _as_declared(type: pa.DataType, feature: Any) -> pa.DataType:
    """`type`, with strings for the timestamps that Arrow saw in text."""
    if kinds.is_text(feature):
        return layout.retyped(type, lambda each: pa.string() if pa.types.is_timestamp(each) else each)
    if isinstance(type, pa.StructType) and isinstance(feature, dict):
        return pa.struct([each.with_type(_as_declared(each.type, feature.get(each.name))) for each in type])
    if layout.is_list(type) and (item := kinds.item_of(feature)) is not None:
        return pa.list_(_as_declared(type.value_type, item))
    return type


class _ArrowJson:
    """Stands in for `pyarrow.json` in the loader."""

    def __getattr__(self, name: str) -> Any:
        return getattr(pyarrow.json, name)

    def read_json(self, source: io.BytesIO, **options: Any) -> pa.Table:
        table = pyarrow.json.read_json(source, **options)
        found = pa.struct(list(table.schema))
        if (declared := _as_declared(found, _features.get())) == found:
            return table
        source.seek(0)
        parse_options = pyarrow.json.ParseOptions(
            explicit_schema=pa.schema(map(declared.field, range(declared.num_fields)))
        )
        return pyarrow.json.read_json(source, **{**options, "parse_options": parse_options})


def arrow_json(_loader: ModuleType) -> _ArrowJson:
    return _ArrowJson()


def reads_exactly(read_json: Callable[..., pd.DataFrame]) -> Callable[..., pd.DataFrame]:
    """pandas still decides on the columns, and on dates and numbers in undeclared text."""

    @wraps(read_json)
    def wrapper(path_or_buf: Any, **options: Any) -> pd.DataFrame:
        if options or not hasattr(path_or_buf, "read") or not (flag.writes_exactly() or flag.warns()):
            return read_json(path_or_buf, **options)
        text = path_or_buf.read()
        frame = read_json(io.StringIO(text))
        for position, values in _exact_columns(frame, text):
            if not flag.warns():
                frame.isetitem(position, values)
            elif (old := frame.dtypes.iloc[position]).kind in "iu" and values.dtype.kind == "f":
                changes.announce_type(str(frame.columns[position]), old.numpy_dtype, "float64")
        return frame

    return wrapper


def _as_objects(data: list[object] | dict[str, object]) -> pd.DataFrame:
    """In two layouts pandas makes floats of ints beside a null, though it is asked for objects."""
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
            except (pa.ArrowException, OverflowError):  # numbers among text, or beyond int64
                continue
            if array.type in (pa.int64(), pa.float64()) or (array.type == pa.string() and kinds.is_text(feature)):
                yield position, pd.arrays.ArrowExtensionArray(array)


def with_exact_text(self: internals.Builder, pa_table: pa.Table) -> pa.Table:
    if not (flag.writes_exactly() and self.info.features):
        return pa_table
    return with_objects_as_text(pa_table, self.info.features)


def with_objects_as_text(table: pa.Table, features: kinds.ByName) -> pa.Table:
    """The loader stores objects under a string feature as JSON text."""
    for position, field in enumerate(table.schema):
        if isinstance(field.type, pa.StructType) and features.get(field.name) == kinds.TEXT:
            texts = [None if row is None else json_text.dumps(row) for row in table.column(position).to_pylist()]
            table = table.set_column(position, field.name, pa.array(texts, pa.string()))
    return table
