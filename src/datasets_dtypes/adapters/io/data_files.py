"""Read Parquet, Arrow, JSON and CSV files in their own types, where stock forces each into those of the first."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from typing import Any

import pyarrow as pa

import datasets
from datasets.exceptions import DatasetGenerationError
from datasets.features.features import Features
from datasets.table import table_cast
from datasets.utils.track import tracked_list

from ...arrays import layout
from ...features import foreign_types, kinds, load_widening
from ...features.kinds import ByName
from ...features.widening import Column, NoExactType, Rules, Widener
from ..copies import shallow_copy
from ..internals import ArrowStep, Builder, Keyed
from ..streams.stream_rows import ExactTables
from . import csv_files, csv_loader, json_files, load_errors, loaders
from .csv_files import CsvFile


_FILE_LISTS = ("files_iterables", "files")  # among the arguments of their `_generate_tables`
_FIRST_FILES = "first_files"  # an attribute of builders


def rules_of(builder: Builder) -> Rules:
    return Rules(mixed_as_json=getattr(builder.config, "on_mixed_types", None) == "use_json")


class Reading:
    """One pass over a loader's files, which sees each table in its own types and knows which file it is from."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.file: object = None
        self.cast_error = ""  # the message for the first cast between kinds, raised if the load is widened too
        self._single_rows = 0  # how many of the last tables had one row
        self._schema = pa.schema([])
        self._features = Features()
        self._arrow_schema = self._schema

    def widened_tables(self, load: load_widening.LoadWidener, /, **arguments: object) -> Keyed:
        """Yield each table in the features that the load has once it includes that table."""
        with closing(self.own_tables(arguments, lambda: load.widener.features)) as tables:
            for key, table in tables:
                self._single_rows = self._single_rows + 1 if len(table) == 1 else 0
                table = load.include(*self._with_features(table))
                if load.first_cast is not None and not self.cast_error:
                    self.cast_error = str(self.error(load.first_cast))
                yield key, table

    def checked_tables(self, /, **arguments: object) -> Keyed:
        """Yield stock's tables until one does not fit the first types, which a stream or a Parquet writer keeps."""
        first = self.builder.info.features
        widener = Widener(features=first)
        with closing(self.own_tables(arguments, lambda: widener.features)) as tables:
            for key, table in tables:
                first = first or Features.from_arrow_schema(table.schema)
                widener.features = first
                yield key, self._checked(widener, table)

    def _checked(self, widener: Widener, table: pa.Table) -> pa.Table:
        if self.builder.name == "json":
            table = json_files.with_objects_as_text(table, widener.features)
        try:
            self.check_fit(widener, table)
        except NoExactType as loss:
            raise self.error(loss) from None
        try:
            return self.builder._cast_table(table)
        except load_widening.REFUSALS as refusal:
            if (misfit := self._first_misfit(table, widener.features)) is None:
                raise
            raise self.error(misfit) from refusal

    def _first_misfit(self, table: pa.Table, known: ByName) -> NoExactType | None:
        """Return why stock's cast refuses a table, which its own error does not say for a new field."""
        for name, feature in _features_of(table.schema).items():
            if name not in known:
                return NoExactType(name, f"the first rows have only the columns {list(known)}")
            try:
                table_cast(table.select([name]), Features({name: known[name]}).arrow_schema)
            except load_widening.REFUSALS:
                return NoExactType(name, f"it holds {feature}, and the first rows have {known[name]}")
        return None

    def check_fit(self, widener: Widener, table: pa.Table) -> None:
        table, features = self._with_features(table)
        for name, array in zip(table.column_names, table.columns):
            load_widening.check_fit(widener, name, Column(array, features[name]))

    def cast_by_stock(self, table: pa.Table, features: Features) -> pa.Table:
        """Return the loader's own cast, or the writer's if the loader has found no features."""
        if self.builder.info.features is None and self._single_rows > 1:
            raise pa.ArrowInvalid("The writer joins tables of one row before it casts them.")
        if self.builder.info.features is not None and self.builder.name == "json":
            table = json_files.with_objects_as_text(table, features)
        cast: pa.Table = table_cast(table, features.arrow_schema)
        return cast

    def error(self, cause: NoExactType) -> DatasetGenerationError:
        return load_errors.for_column(cause.column, cause.reason, self.file)

    def first_table(self, dl_manager: object) -> pa.Table:
        """Read the first table of the first split again, in its own types."""
        first_split = self.builder._split_generators(dl_manager)[0]
        with closing(self.own_tables(first_split.gen_kwargs, dict)) as tables:
            return next((table for _, table in tables), pa.table({}))

    def error_with_file(self, widener: Widener, dl_manager: object, cause: NoExactType) -> DatasetGenerationError:
        """Read the files again to find the one that does not fit, and return an error that names it."""
        final = Widener(features={cause.column: widener.features.get(cause.column, kinds.NULL)})
        for split in self.builder._split_generators(dl_manager):
            with closing(self.own_tables(split.gen_kwargs, dict)) as tables:
                for _, table in tables:
                    try:
                        self.check_fit(final, table)
                    except NoExactType:
                        return self.error(cause)
        self.file = "a later file"
        return self.error(cause)

    def own_tables(self, arguments: Mapping[str, Any], known: Callable[[], ByName]) -> Generator[Any, None, None]:
        """Yield the keys and tables, each in its own types. Where the `known` features are text, so is the table.

        Close the result, since an error's traceback would keep the file at hand open.
        """
        name = _file_list_in(arguments)
        files = arguments[name]
        if type(files) is list:
            files = tracked_list(files)  # which knows its current file
        without_cast = loaders.with_features(self.builder, None)._cast_table
        reader = shallow_copy(self.builder, _cast_table=without_cast, **{json_files.KNOWN_FEATURES: known})
        tables: Any = reader._generate_tables(**{**arguments, name: files})
        with closing(tables):
            for key, table in tables:
                self.file = _current_file(files)
                if not table.schema.equals(self._arrow_schema):  # a schema made from features has no UUID type
                    table = foreign_types.with_raw_uuids(table, known())
                yield key, table

    def _with_features(self, table: pa.Table) -> tuple[pa.Table, Features]:
        # Dictionaries, maps and the like become the types that their features have.
        if not table.schema.equals(self._schema, check_metadata=True):  # which holds the names of class labels
            self._schema = table.schema
            self._features = _features_of(table.schema)
            self._arrow_schema = self._features.arrow_schema
        if not table.schema.equals(self._arrow_schema):
            table = table_cast(table, self._arrow_schema)
        return table, self._features


def _features_of(schema: pa.Schema) -> Features:
    try:
        return Features.from_arrow_schema(schema)
    except ValueError:  # datasets 4.0 has no feature for views, but casts them in a later file
        plain: dict[pa.DataType, pa.DataType] = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
        fields = [field.with_type(plain.get(field.type, field.type)) for field in schema]
        return Features.from_arrow_schema(pa.schema(fields).with_metadata(schema.metadata or {}))


class _UntypedReading(Reading):
    """A stream with no features, such as one of CSV files. Each table keeps its own types, but text stays text."""

    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        self.texts: dict[str, kinds.Feature] = {}
        self.files_with_numbers: dict[str, dict[object, None]] = {}  # by column
        self.has_seen_first_file = builder.name != "csv"

    def checked_tables(self, /, **arguments: object) -> Keyed:
        self._learn_from_first_file(arguments)
        with closing(self.own_tables(arguments, lambda: self.texts)) as tables:
            for key, table in tables:
                self._note_kinds(table)
                yield key, table

    def _note_kinds(self, table: pa.Table) -> None:
        """Remember which columns are text, and in which files the others were read as numbers."""
        for name, feature in self._with_features(table)[1].items():
            if kinds.has_part(feature, kinds.is_text) and name not in self.texts:
                self._check_earlier_numbers(name)
                self.texts[name] = feature
        if self.builder.name == "csv":
            for name in csv_files.parsed_columns(table):
                self.files_with_numbers.setdefault(name, {})[self.file] = None

    def _learn_from_first_file(self, arguments: Mapping[str, Any]) -> None:
        # A worker, or a stream that is shuffled or resumed, may start at another file.
        if self.has_seen_first_file:
            return
        self.has_seen_first_file = True
        first = next(iter(getattr(self.builder, _FIRST_FILES, ())), None)
        if first is None or first == next(iter(arguments[_file_list_in(arguments)][0]), None):
            return
        with closing(csv_loader.inferred_tables(CsvFile.of(self.builder, first), dict)) as chunks:
            table = next(chunks, pa.table({}))
        self.texts.update((field.name, kinds.TEXT) for field in table.schema if layout.is_text(field.type))

    def _check_earlier_numbers(self, name: str) -> None:
        for file in self.files_with_numbers.get(name, ()):
            if cell := csv_files.first_respelled(CsvFile.of(self.builder, file), name):
                raise self.error(NoExactType(name, f"it is text, but {cell[0]!r} in {file} was read as {cell[1]!r}"))


def _file_list_in(arguments: Mapping[str, object]) -> str:
    return next(name for name in _FILE_LISTS if name in arguments)


def _current_file(files: object) -> object:
    while (item := getattr(files, "last_item", None)) is not None:
        files = item
    return files


def note_first_files(self: Builder, split_generator: "datasets.SplitGenerator") -> "datasets.SplitGenerator":
    # The first CSV file says which columns of a stream are text.
    if loaders.infers_features(self) and self.name == "csv":
        files = split_generator.gen_kwargs[_file_list_in(split_generator.gen_kwargs)]
        vars(self).setdefault(_FIRST_FILES, files[0] if files else ())
    return split_generator


def with_watched_files(self: ArrowStep) -> ArrowStep:
    """Return a copy of a stream's first step, if that reads files with no declared features. Both share one state."""
    is_exact = isinstance(self.generate_tables_fn, ExactTables)
    generate = getattr(self.generate_tables_fn, "generate_tables") if is_exact else self.generate_tables_fn
    builder = getattr(generate, "__self__", None)
    if builder is None or not loaders.infers_features(builder):
        return self
    reading = _UntypedReading(builder) if builder.info.features is None else Reading(builder)
    watched = ExactTables(reading.checked_tables) if is_exact else reading.checked_tables
    return shallow_copy(self, generate_tables_fn=watched)
