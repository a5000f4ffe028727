"""The tables of the CSV loader. pandas types each chunk alone, so "007" can arrive as 7 and a long id as a float."""

import sys
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

import datasets.builder
from datasets.features.features import Features, Value, get_nested_type, require_storage_cast

from ...features import kinds
from ...features.kinds import ByName
from ..internals import Builder, Keyed
from ..seam_kinds import UpstreamCall
from . import csv_files, csv_ints, json_files, load_errors, loaders
from .csv_files import CsvFile


Tables = Generator[pa.Table, None, None]
_NARROW_FLOATS = (pa.float16(), pa.float32())


def reads_exactly(call: UpstreamCall) -> Keyed:
    builder = call["self"]
    if not loaders.is_upstreams(builder):
        return call.run()  # type: ignore[no-any-return]
    if known := getattr(builder, json_files.KNOWN_FEATURES, None):
        return _keyed_tables(call, partial(inferred_tables, known=known))
    if numbers := declared_numbers(builder):
        return _keyed_tables(call, partial(declared_tables, numbers=numbers, features=builder.config.features))
    return call.run()  # type: ignore[no-any-return]


def _keyed_tables(call: UpstreamCall, read: Callable[[CsvFile], Tables]) -> Keyed:
    builder = call["self"]
    shards = call.get("files_iterables")
    if shards is None:  # before datasets 4.5, each file is a shard
        shards = ([path] for path in chain.from_iterable(call["files"]))
    key = getattr(datasets.builder, "Key", lambda *numbers: numbers)  # a tuple before datasets 4.4.2
    for shard_number, paths in enumerate(shards):
        for path in paths:
            try:
                with closing(read(CsvFile.of(builder, path))) as tables:
                    for chunk_number, table in enumerate(tables):
                        yield key(shard_number, chunk_number), builder._cast_table(table)
            except ValueError as error:  # pandas does not name the file
                sys.modules[type(builder).__module__].logger.error(f"Failed to read file '{path}': {error!r}")
                raise


def declared_numbers(builder: Builder) -> dict[str, pa.DataType]:
    """Return the types of the int, float16 and float32 columns that `features=` or a dataset card declares."""
    if json_files.is_undeclared(builder):
        return {}
    index = builder.config.index_col
    hides_text = builder.config.converters or (index is not None and index is not False)
    numbers = narrow_or_int(builder.config.features or builder.info.features or {})
    return {name: type for name, type in numbers.items() if pa.types.is_floating(type) or not hides_text}


def narrow_or_int(features: ByName) -> dict[str, pa.DataType]:
    """Return the types of the columns that pandas can wrap, round or overflow."""
    types = {name: feature.pa_type for name, feature in features.items() if isinstance(feature, Value)}
    return {name: type for name, type in types.items() if pa.types.is_integer(type) or type in _NARROW_FLOATS}


def inferred_tables(file: CsvFile, known: Callable[[], ByName]) -> Tables:
    """Yield each chunk with exact ints, and with text in the columns that the `known` features have as text."""
    with closing(file.tables()) as tables:
        for table in tables:
            features = known()
            columns = dict(zip(table.column_names, table.columns))
            changed = {}
            for name, column in columns.items():
                if not kinds.is_text(features.get(name)):
                    exact = csv_ints.inferred(file, name, column)
                else:
                    exact = file.texts(name) if csv_files.is_parsed(column) else column
                if exact is not column:
                    changed[name] = exact
            yield pa.table(columns | changed) if changed else table


def declared_tables(file: CsvFile, numbers: dict[str, pa.DataType], features: Features | None) -> Tables:
    """Yield each chunk with these `numbers` checked. `features` is None where only a dataset card declares them."""
    ints = {name: type for name, type in numbers.items() if pa.types.is_integer(type)}
    typing: dict[str, object] = {}
    if features:
        typing["dtype"] = _pandas_dtypes(file, {name: features[name] for name in features if name not in ints})
    if features and ints:
        typing["dtype_backend"] = "numpy_nullable"  # so that ints beside an empty cell stay ints
    with closing(file.tables(**typing)) as tables:
        for table in tables:
            columns = dict(zip(table.column_names, table.columns))
            for name in filter(numbers.__contains__, table.column_names):
                columns[name] = _declared_column(file, name, columns[name], numbers[name], bool(features))
            yield pa.table(columns)


def _declared_column(
    file: CsvFile, name: str, column: pa.ChunkedArray, type: pa.DataType, has_features: bool
) -> pa.ChunkedArray:
    if pa.types.is_floating(type):
        load_errors.check_overflow(name, column, type, file.path)
        return column.cast(type) if has_features and column.type == pa.float64() else column
    if has_features and column.null_count:  # which stock refuses
        if file.has_row_labels:  # so the other cells have moved to the left
            way_out = "If the rows end in a separator, pass index_col=False. Otherwise name each cell with names=."
            raise load_errors.for_column(name, "the first row has more cells than the header", file.path, way_out)
        column = csv_ints.beside_nulls(file, name, column, type)
    return csv_ints.declared(file, name, column, type)


def _pandas_dtypes(file: CsvFile, features: ByName) -> dict[str | int, object]:
    dtypes: dict[str | int, object] = {name: _pandas_dtype(feature) for name, feature in features.items()}
    if file.options.get("header", 0) is None and file.options.get("names") is None:  # pandas numbers the columns
        floats = [name for name in features if name.isdecimal() and dtypes[name] is np.float64]
        dtypes.update(dict.fromkeys(map(int, floats), np.float64))
    return dtypes


def _pandas_dtype(feature: kinds.Feature) -> object:
    if require_storage_cast(feature):
        return object
    if kinds.is_text(feature):
        return str  # under `object`, pandas' python engine reads "007" as 7
    if isinstance(feature, Value) and feature.pa_type in _NARROW_FLOATS:
        return np.float64  # in which an overflow shows
    return get_nested_type(feature).to_pandas_dtype()
