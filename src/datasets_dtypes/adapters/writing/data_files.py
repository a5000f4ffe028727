"""The Parquet, Arrow, JSON and CSV loaders, which force each file into the types of the first."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import astuple
from functools import partial
from typing import Any

import pyarrow as pa

from datasets.exceptions import DatasetGenerationError
from datasets.features.features import Features, get_nested_type
from datasets.info import DatasetInfo
from datasets.table import table_cast
from datasets.utils.track import tracked_list

from ...features import kinds
from ...features.widening import NoExactType, Rules, Widener
from ...mode import flag, notices
from ..internals import ArrowStep, Builder, Keyed
from ..io import json_files
from . import csv_text


_LOADERS = ("parquet", "arrow", "json", "csv")
_FILE_LISTS = ("files_iterables", "files")  # among the arguments of their `_generate_tables`


def note_declaration(self: Builder, info: DatasetInfo | None, features: Features | None) -> DatasetInfo | None:
    """Later on, a builder's features may also be those of its first file, or of an earlier load."""
    if flag.writes_exactly() and features is None and getattr(info, "features", None) is None:
        vars(self)[json_files.UNDECLARED] = True
    return info


def infers_features(builder: Builder) -> bool:
    return flag.writes_exactly() and getattr(builder, "name", None) in _LOADERS and json_files.is_undeclared(builder)


def rules_of(builder: Builder) -> Rules:
    as_json = getattr(builder.config, "on_mixed_types", None) == "use_json"
    return Rules(mixed_as_json=as_json, keeps_first_type=True)


def _twin(builder: Builder) -> Builder:
    """`copy.copy` of a builder shares its `__dict__`."""
    twin = object.__new__(type(builder))
    vars(twin).update(vars(builder))
    return twin


def with_features(builder: Builder, features: Features | None) -> Builder:
    twin = _twin(builder)
    twin.info = copy.copy(builder.info)
    twin.info.features = features
    return twin


class Reading:
    """One pass over a loader's files, which sees each table in its own types and knows which file it is from."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.file: object = None
        self._schema = pa.schema([])
        self._features = Features()
        self._arrow_schema = self._schema

    def widened_tables(self, widener: Widener, /, **arguments: object) -> Keyed:
        second_reading = csv_text.SecondReading(partial(self._read_as_text, arguments))
        for key, table in self._tables(self._own_types(), arguments):
            if self.builder.name == "csv":
                table = second_reading.with_text(table, widener.features, self.file, _chunk_number(key))
            table, features = self._with_features(table)
            widener.meet(table, features)
            yield key, widener.cast(table)

    def watched_tables(self, /, **arguments: object) -> Keyed:
        """Stock's tables for a stream, with a warning for each column that loses something."""
        own_types = self._own_types()
        widener = Widener(features=self.builder.info.features)
        losses: list[NoExactType] = []

        def cast(table: pa.Table, **keywords: object) -> pa.Table:
            if not table.schema.equals(widener.schema):
                losses.extend(_losses(widener, own_types(table, **keywords)))
            return self.builder._cast_table(table, **keywords)

        for item in self._tables(cast, arguments):
            while losses:
                self._warn(losses.pop(0))
            yield item

    def _warn(self, loss: NoExactType) -> None:
        message = (
            f"Column {loss.column!r} loses something in {self.file}: {loss.reason}. "
            "A stream keeps the types of its first file. Declare wider ones with features=."
        )
        notices.warn_once(("loss", self.builder.config_id, loss.column), message, UserWarning)

    def error(self, cause: NoExactType) -> DatasetGenerationError:
        return DatasetGenerationError(
            f"Column {cause.column!r} cannot be loaded, as {self.file} shows: {cause.reason}. "
            "Declare its type with features=."
        )

    def search(self, widener: Widener, dl_manager: object, cause: NoExactType) -> DatasetGenerationError:
        """The error for files that were read apart, and whose names are not known any more."""
        final = Widener(features={cause.column: widener.features[cause.column]})
        for split in self.builder._split_generators(dl_manager):
            for _, table in self._tables(self._own_types(), split.gen_kwargs):
                if any(_losses(final, table)):
                    return self.error(cause)
        return self.error(cause)

    def _own_types(self) -> Callable[..., pa.Table]:
        """In place of the loader's cast."""
        untyped = with_features(self.builder, None)

        def cast(table: pa.Table, **keywords: object) -> pa.Table:
            if self.builder.name == "json":  # which has objects under a string as text
                table = json_files.with_exact_text(self.builder, table)
            return untyped._cast_table(table, **keywords)

        return cast

    def _tables(self, cast: Callable[..., pa.Table], arguments: Mapping[str, Any]) -> Keyed:
        name = _file_list_in(arguments)
        files = arguments[name]
        if type(files) is list:
            files = tracked_list(files)
        twin = _twin(self.builder)
        twin._cast_table = cast
        for item in twin._generate_tables(**{**arguments, name: files}):
            self.file = _current(files)
            yield item

    def _read_as_text(self, arguments: Mapping[str, Any], file: object, features: kinds.ByName) -> Keyed:
        twin = _twin(self.builder)
        twin.config = copy.copy(self.builder.config)
        twin.config.features = Features(features)
        twin._cast_table = lambda table: table
        return twin._generate_tables(**{**arguments, _file_list_in(arguments): [[file]]})

    def _with_features(self, table: pa.Table) -> tuple[pa.Table, Features]:
        """Dictionaries, maps and the like become the types that their features have."""
        if not table.schema.equals(self._schema):
            self._schema = table.schema
            self._features = Features.from_arrow_schema(table.schema)
            self._arrow_schema = self._features.arrow_schema
        if not table.schema.equals(self._arrow_schema):
            table = table_cast(table, self._arrow_schema)
        return table, self._features


def _file_list_in(arguments: Mapping[str, object]) -> str:
    return next(name for name in _FILE_LISTS if name in arguments)


def _chunk_number(key: Any) -> int:
    """Within its file."""
    _, number = key if isinstance(key, tuple) else astuple(key)
    return int(number)


def _current(files: object) -> object:
    while (item := getattr(files, "last_item", None)) is not None:
        files = item
    return files


def _losses(widener: Widener, table: pa.Table) -> Iterator[NoExactType]:
    for name, array in zip(table.column_names, table.columns):
        if _may_lose(widener, name, array):
            try:
                _try_cast(widener, name, array)
            except NoExactType as loss:
                yield loss
            except (pa.ArrowException, TypeError, ValueError):
                continue  # for stock's own cast to accept or refuse


def _may_lose(widener: Widener, name: str, array: pa.ChunkedArray) -> bool:
    feature = widener.features.get(name)
    return feature is not None and array.type != get_nested_type(feature) and not kinds.has_media(feature)


def _try_cast(widener: Widener, name: str, array: pa.ChunkedArray) -> None:
    """A dictionary or a map loses nothing by becoming the type that its own feature has."""
    column = pa.table({name: array})
    own = Features.from_arrow_schema(column.schema)
    if own[name] != widener.features[name]:
        widener.cast_column(name, table_cast(column, own.arrow_schema)[name])


def with_watched_files(self: ArrowStep) -> ArrowStep:
    """A twin of a stream's first step, if that reads files into the features of the first. Both share one state."""
    builder = getattr(self.generate_tables_fn, "__self__", None)
    if builder is None or not infers_features(builder) or builder.info.features is None:
        return self
    twin = copy.copy(self)
    twin.generate_tables_fn = Reading(builder).watched_tables
    return twin
