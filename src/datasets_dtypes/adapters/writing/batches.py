"""What a function or a generator returned -> one Arrow table, in the features that its job has so far."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from datasets.features.features import Features, get_nested_type

from ...arrays import layout
from ...features import kinds, map_notices, to_arrow, widening
from ...features.fit import Rule
from ...features.kinds import NULL, ByName, Feature
from ...features.widening import Column
from .job import Job, LeftAlone


_ARRAY_CLASSES = {each for each in vars(pa).values() if isinstance(each, type) and issubclass(each, pa.Array)}
_STORED_CLASSES = {LeftAlone, pa.ChunkedArray, *_ARRAY_CLASSES}


class ColumnMismatch(KeyError, ValueError):
    """Stock raises the first for a column too many, and the second for one too few."""

    def __str__(self) -> str:
        return str(self.args[0])


def _mismatch(names: Collection[str], expected: Collection[str]) -> ColumnMismatch:
    return ColumnMismatch(f"A batch has the columns {list(names)}, but the features have {list(expected)}.")


class Batches:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.has_started = False
        self._last_schema = pa.schema([])
        self._last_features: ByName = {}
        self._settled_schema: pa.Schema | None = None  # the widener's, once more tables of it can teach it nothing

    def from_rows(self, rows: Sequence[Mapping[str, object]]) -> pa.Table:
        names = self._in_order(rows[0].keys())
        return self._table({name: self._cells(name, [row[name] for row in rows]) for name in names})

    def from_columns(self, batch: Mapping[str, object]) -> pa.Table:
        names = self._in_order(batch.keys())
        return self._table({name: self._column(name, stored_value(batch[name])) for name in names})

    def from_single_rows(self, tables: Sequence[pa.Table]) -> pa.Table:
        if all(table.schema.equals(tables[0].schema) for table in tables):
            return self.from_table(pa.concat_tables(tables))
        for table in tables if self.job.source else ():
            if set(table.column_names) != set(tables[0].column_names):
                raise _mismatch(table.column_names, tables[0].column_names)
        if self.job.target is not None:
            return widening.concatenated(tables)
        tables = [self.from_table(table) for table in tables]
        return pa.concat_tables(map(self.job.widener.cast, tables))

    def from_table(self, table: pa.Table) -> pa.Table:
        if self.job.target is not None:
            return table
        widener = self.job.widener
        if self._settled_schema is widener.schema and table.schema.equals(widener.schema):
            return table
        if self.has_started and not widener.features.keys() >= set(table.column_names):
            raise _mismatch(table.column_names, widener.features)
        self.has_started = True
        features = self.features_of(table.schema)
        widener.include(table, features)
        if widener.is_settled_on(features):
            self._settled_schema = widener.schema
        return widener.cast(table)

    def features_of(self, schema: pa.Schema) -> ByName:
        if not schema.equals(self._last_schema):
            features = Features.from_arrow_schema(schema)
            known = self.job.source or self.job.widener.features
            for field in schema:
                if field.name in known and get_nested_type(known[field.name]) == field.type:
                    features[field.name] = known[field.name]
            self._last_schema = schema
            self._last_features = features
        return self._last_features

    def _in_order(self, names: Collection[str]) -> list[str]:
        """Return the known columns first. Only the first batch may differ from them."""
        if self.job.target is not None:
            known = self.job.target
        elif self.has_started:
            known = self.job.widener.features
        else:
            known = self.job.widener.features or self.job.source
        is_undeclared = self.job.target is not None and not known.keys() >= set(names)
        if is_undeclared or (self.has_started and known.keys() != set(names)):
            raise _mismatch(names, known)
        return [*(name for name in known if name in names), *(name for name in names if name not in known)]

    def _table(self, columns: dict[str, Column]) -> pa.Table:
        table = pa.Table.from_arrays([column.array for column in columns.values()], names=list(columns))
        if self.job.gives_notice and not self.has_started:
            for name, column in columns.items():
                self.job.stock_features[name] = map_notices.stock_feature(column, self._tried(name))
        self.has_started = True
        if self.job.target is not None:
            return table
        for name, column in columns.items():
            self.job.widener.include_column(name, column)
        return self.job.widener.cast(table)

    def _cells(self, name: str, cells: list[object]) -> Column:
        """Join the new values and the unchanged rows, which come as Arrow arrays of one row, into one column."""
        if _STORED_CLASSES.isdisjoint(map(type, cells)):
            return self._column(name, cells)
        chunks: list[pa.Array] = []
        values = []
        is_new = []
        for cell in map(stored_value, cells):
            if type(cell) is pa.ChunkedArray and len(cell) == 1:
                cell = cell.chunk(0) if cell.num_chunks == 1 else layout.joined(cell)
            if isinstance(cell, pa.Array) and len(cell) == 1:
                chunks.append(cell)
                is_new.append(False)
            else:
                values.append(cell)
                is_new.append(True)
        if not chunks:
            return self._column(name, values)
        stored = self._column(name, pa.chunked_array(chunks))
        if not values:
            return stored
        return widening.merged(name, [stored, self._column(name, values)], is_new, self._previous(name))

    def _previous(self, name: str) -> Feature | None:
        return self.job.source.get(name) if self.job.target is None else None

    def _tried(self, name: str) -> Feature | None:
        previous = self._previous(name)
        return previous if self.job.tries_old_type and previous != NULL else None

    def _column(self, name: str, values: object) -> Column:
        mixed_as_json = self.job.rules.mixed_as_json
        if self.job.target is not None:
            return to_arrow.column(name, values, self.job.target[name], mixed_as_json=mixed_as_json)
        previous = self._previous(name)
        if isinstance(values, pa.ChunkedArray) and previous is not None and get_nested_type(previous) == values.type:
            return Column(values, previous)
        if mixed_as_json and (structs := self._as_known_structs(name, values)):
            return structs
        return self._inferred(name, values, mixed_as_json)

    def _inferred(self, name: str, values: object, mixed_as_json: bool) -> Column:
        tried = self._tried(name)
        column = to_arrow.column(
            name,
            values,
            tried,
            Rule.PREVIOUS,
            narrow_tokens=True,
            mixed_as_json=mixed_as_json,
            keeps_text=self.job.decodes_json,
        )
        previous = self._previous(name)
        if tried is None and previous is not None:
            return Column(column.array, kinds.of_type(column.array.type, previous))
        return column

    def _as_known_structs(self, name: str, values: object) -> Column | None:
        # Dicts that differ in their keys would be JSON, though the struct of the earlier rows may hold them all.
        known = self.job.widener.features.get(name)
        if not kinds.has_part(known, lambda part: isinstance(part, dict)) or kinds.has_part(known, kinds.is_json):
            return None
        with suppress(pa.ArrowException, TypeError, ValueError):
            column = self._inferred(name, values, mixed_as_json=False)
            if not kinds.has_part(self.job.widener.common(name, known, column.feature), kinds.is_json):
                return column
        return None


def stored_value(value: object) -> object:
    return value.stored if isinstance(value, LeftAlone) else value
