"""The `ArrowWriter` of `map` and `from_generator`: it converts exactly, and widens what it has written."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from datasets.arrow_writer import ArrowWriter
from datasets.features.features import Features, get_nested_type

from ...features import encode, fit, surprises, to_arrow, widening
from ...features.fit import Rule
from ...features.widening import NULL, Column
from .. import internals
from . import held


_ARROW = {
    pa.ChunkedArray,
    *(kind for kind in vars(pa).values() if isinstance(kind, type) and issubclass(kind, pa.Array)),
}


class Job(NamedTuple):
    previous: internals.Features | None = None  # the features of the source; None if the user declared the new ones
    tries_old_type: bool = True
    gives_notice: bool = False


class MarkedFeatures(Features):  # type: ignore[misc]
    """Features that make the writer which is given them ours. Their deep copies and pickles are plain `Features`."""

    def __init__(self, features: internals.Features, job: Job) -> None:
        super().__init__(features)
        self.job = job

    def copy(self) -> "MarkedFeatures":
        return MarkedFeatures(super().copy(), self.job)

    def encode_example(self, example: Mapping[str, Any]) -> Mapping[str, Any]:
        return encode.FOR_WRITER.example(self, example) if self.job.previous is None else example


def adopt(self: Any, features: Any) -> Any:
    """Make a new writer an `ExactWriter` if its features are marked. Loaders keep stock's, and so share its cache."""
    if isinstance(features, MarkedFeatures) and type(self) is ArrowWriter:
        self.__class__ = ExactWriter
        self.begin(features.job)
    return self


class ColumnMismatch(KeyError, ValueError):
    """Stock raises the first for a column too many, and the second for one too few."""

    def __str__(self) -> str:
        return str(self.args[0])


class ExactWriter(ArrowWriter):  # type: ignore[misc]
    _features: Any
    pa_writer: Any
    stream: Any

    def begin(self, job: Job) -> None:
        self.job = job
        self.widener: widening.Widener | None = None
        self.held: held.InMemory | held.OnDisk | None = None
        self.rows_to_hold = 0
        self.by_stock: dict[str, Any] = {}  # the features that it would have stored

    @property
    def mixed_as_json(self) -> bool:
        return getattr(self, "on_mixed_types", None) == "use_json"

    def write_examples_on_file(self) -> None:
        rows = [row for row, _ in self.current_examples]
        self.current_examples: list[Any] = []  # first, or `finalize` would fail on them again
        if rows:
            self.write_values({name: [row[name] for row in rows] for name in rows[0]}, are_cells=True)

    def write_batch(self, batch_examples: Mapping[str, Any], *_args: Any, **_kwargs: Any) -> None:
        self.write_examples_on_file()
        first = next(iter(batch_examples.values()), [None])
        if (first.nrows() if hasattr(first, "nrows") else len(first)) > 0:  # a RaggedTensor has no length
            self.write_values(batch_examples, are_cells=False)

    def write_rows_on_file(self) -> None:
        rows = self.current_rows
        self.current_rows: list[pa.Table] = []
        if rows:
            self.write_table(widening.concatenated(rows, self.job.previous))

    def write_table(self, pa_table: pa.Table, writer_batch_size: int | None = None) -> None:
        self.write_rows_on_file()
        if self.job.previous is None:
            return super().write_table(pa_table, writer_batch_size)  # type: ignore[no-any-return]
        if self._path is None:  # it will be held, and the function may reuse the memory behind it
            copies = [
                pa.concat_arrays(column.chunks) if column.num_chunks == 1 else column for column in pa_table.columns
            ]
            pa_table = pa.Table.from_arrays(copies, schema=pa_table.schema).combine_chunks()
        self._write_columns(widening.columns_of(pa_table, self._features_of(pa_table.schema)), {})

    def _features_of(self, schema: pa.Schema) -> internals.Features:
        known = vars(self).get("last_schema")
        if known is None or not known[0].equals(schema):
            features, previous = Features.from_arrow_schema(schema), self.job.previous or {}
            for field in schema:
                if field.name in previous and get_nested_type(previous[field.name]) == field.type:
                    features[field.name] = previous[field.name]
            known = self.last_schema = schema, features
        return known[1]  # type: ignore[no-any-return]

    def write_values(self, batch: Mapping[str, Any], are_cells: bool) -> None:
        is_declared = self.job.previous is None
        known = self.widener.features if self.widener else self._features if is_declared else self.job.previous or {}
        if (is_declared or self.widener) and batch.keys() != known.keys():
            if not is_declared or self.pa_writer or batch.keys() - known.keys():
                raise ColumnMismatch(f"A batch has the columns {list(batch)}, but the features have {list(known)}.")
        names = [*(name for name in known if name in batch), *(name for name in batch if name not in known)]
        columns = {name: (self._cells if are_cells else self._column)(name, batch[name]) for name in names}
        if is_declared:
            super().write_table(pa.table({name: column.array for name, column in columns.items()}))
        else:
            self._write_columns(columns, (self.job.tries_old_type and self.job.previous) or {})

    def _cells(self, name: str, cells: list[Any]) -> Column:
        """Rows come as values, or as Arrow arrays of one row where they were left alone."""
        kinds = set(map(type, cells))
        if kinds.isdisjoint(_ARROW):
            return self._column(name, cells)
        is_new = [type(cell) not in _ARROW or len(cell) != 1 for cell in cells]
        stored = [cell for cell, new in zip(cells, is_new) if not new]
        chunks = [chunk for cell in stored for chunk in getattr(cell, "chunks", [cell])]
        parts = [self._column(name, pa.chunked_array(chunks))] if stored else []
        if len(stored) < len(cells):
            parts.append(self._column(name, [cell for cell, new in zip(cells, is_new) if new]))
        return (
            parts[0] if len(parts) == 1 else widening.merged(name, parts, is_new, (self.job.previous or {}).get(name))
        )

    def _column(self, name: str, values: Any) -> Column:
        is_stored = isinstance(values, pa.ChunkedArray)
        if self.job.previous is None:
            return to_arrow.column(name, values, self._features[name], mixed_as_json=self.mixed_as_json)
        previous = self.job.previous.get(name)
        if is_stored and previous is not None and get_nested_type(previous) == values.type:
            return Column(values, previous)
        tried = previous if self.job.tries_old_type and previous != NULL else None
        array, feature = to_arrow.column(
            name, values, tried, Rule.PREVIOUS, narrow_tokens=True, mixed_as_json=self.mixed_as_json
        )
        return Column(
            array, feature if tried is not None or previous is None else fit.feature_of(array.type, previous)
        )

    def _write_columns(self, columns: dict[str, Column], tried: internals.Features) -> None:
        table = pa.Table.from_arrays([column.array for column in columns.values()], names=list(columns))
        if len(table) == 0 and columns:  # no rows have no say, unless there are no others
            if self.widener is None:
                self._features = MarkedFeatures({name: column.feature for name, column in columns.items()}, self.job)
            return
        is_first = self.widener is None
        if self.widener is None:
            self.widener = widening.Widener(self.job.previous, widening.Promotion(self.mixed_as_json))
            self.held = held.InMemory() if self._path is None else None  # a buffer cannot be written again
            if self.job.gives_notice:
                self.by_stock = {name: surprises.stock_feature(columns[name], tried.get(name)) for name in columns}
        has_changed = self.widener.meet(columns)
        if has_changed or is_first:
            self.common_schema = pa.schema(Features(self.widener.features).type)
        widened = table if table.schema.equals(self.common_schema) else self.widener.cast(table)
        if has_changed and not is_first and self.held is None:
            self._take_back()
        if self.held is None:
            return self._write_final(widened)
        self.held.append(table)
        self._num_bytes += table.nbytes
        self.rows_to_hold -= len(table)
        if self.rows_to_hold <= 0 and self._path is not None:
            self._write_held()

    def _take_back(self) -> None:
        """Hold what was written, and as many rows again. So no row is written more than a few times over."""
        self.pa_writer.close()
        self.stream.close()
        with self._fs.open(self._path, "rb") as written:
            self.held = held.OnDisk(written, os.path.dirname(self._path))
        self.stream, self.pa_writer, self.rows_to_hold = self._fs.open(self._path, "wb"), None, self._num_examples

    def _write_held(self) -> None:
        tables, self.held = self.held, None
        if tables is not None and self.widener is not None:
            self._num_examples: int = 0
            self._num_bytes: int = 0
            for table in tables.drain():
                self._write_final(table if table.schema.equals(self.common_schema) else self.widener.cast(table))

    def _write_final(self, table: pa.Table) -> None:
        if self.pa_writer is None and self.widener is not None:
            self._features, self._schema = MarkedFeatures(self.widener.features, self.job), None
            self.update_features = False
        super().write_table(table)

    def finalize(self, *args: Any, **kwargs: Any) -> Any:
        self.write_rows_on_file()
        self.write_examples_on_file()
        self._write_held()
        surprises.notice(self._features, self.by_stock)
        return super().finalize(*args, **kwargs)
