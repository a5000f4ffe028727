"""The `ArrowWriter` of a job: it converts exactly, and widens what it has written."""

import os
import sys
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pyarrow as pa

from datasets.arrow_writer import ArrowWriter
from datasets.features.features import Features, get_nested_type

from ...arrays import layout
from ...features import map_notices
from ...features.kinds import Feature
from ...mode import changes
from . import arrow_files
from .batches import Batches, stored_value
from .job import Job, JobFeatures, JobFingerprint, LeftAlone, dry_run


KeyedRow = tuple[Mapping[str, object], object]


def adopt(
    self: ArrowWriter, features: Features | None, fingerprint: str | None
) -> tuple[ArrowWriter, Features | None]:
    """Make a new writer ours if its arguments carry a job. Return the arguments for its `__init__`."""
    carrier = fingerprint if isinstance(fingerprint, JobFingerprint) else features
    if not isinstance(carrier, (JobFingerprint, JobFeatures)) or type(self) is not ArrowWriter:
        return self, features
    job = carrier.job
    writer: Any = self
    writer.__class__ = DryRunWriter if job.is_dry_run else ExactWriter
    writer.begin(job)
    if not job.is_dry_run or carrier is fingerprint:
        return self, features
    return self, None if job.target is None else Features(features)


def _has_rows(batch: Mapping[str, Any]) -> bool:
    """Return whether any column has a row. Columns of other lengths are refused later."""
    return not batch or any(map(_length, batch.values()))


def _length(column: Any) -> int:
    column = stored_value(column)
    return int(column.nrows()) if hasattr(column, "nrows") else len(column)  # a RaggedTensor has no length


class ExactWriter(ArrowWriter):  # type: ignore[misc]
    current_examples: list[KeyedRow]
    current_rows: list[pa.Table]
    pa_writer: pa.RecordBatchStreamWriter | None
    _schema: pa.Schema | None
    _features: Features | None

    def begin(self, job: Job) -> None:
        self.job = job
        self.planned_features = dict(job.target or job.source or job.widener.features)
        self.stream_schema: pa.Schema | None = None
        self.needs_rewriting = False
        self.first_features: Features | None = None  # of the file's first Arrow stream, once it has two
        self.rows_at_last_check = 0
        self.error_at_start = sys.exc_info()[1]

    @cached_property
    def batches(self) -> Batches:
        # These are made at the first write, since a library that wraps `__init__` may have set other features.
        if self.planned_features and self._features and self._features != self.planned_features:
            self.job.follow(Features(self._features))
        return Batches(self.job)

    def write_examples_on_file(self) -> None:
        rows = [row for row, _ in self.current_examples]
        self.current_examples = []
        if rows:
            self._append(self.batches.from_rows(rows))

    def write_batch(self, batch_examples: Mapping[str, object], *_args: object, **_kwargs: object) -> None:
        self.write_examples_on_file()
        if _has_rows(batch_examples):
            self._append(self.batches.from_columns(batch_examples))

    def write_rows_on_file(self) -> None:
        rows = self.current_rows
        self.current_rows = []
        if rows:
            self._append(self.batches.from_single_rows(rows))

    def write_table(self, pa_table: pa.Table, writer_batch_size: int | None = None) -> None:
        self.write_rows_on_file()
        if self.batches.job.target is not None:
            self._append(pa_table)
        elif len(pa_table) or not pa_table.num_columns:
            self._append(self.batches.from_table(pa_table))
        elif not self.batches.has_started:  # an empty batch decides no type, unless no rows follow
            self._features = JobFeatures(self.batches.features_of(pa_table.schema), self.job)

    def _append(self, table: pa.Table) -> None:
        if self.job.target is None:
            self._follow_widener()
        bytes_before = self._num_bytes
        super().write_table(table)
        has_doubled = self._num_bytes.bit_length() > max(bytes_before.bit_length(), 23)
        if self._path is None and has_doubled:  # the allocator would keep the outgrown buffer for a while
            pa.default_memory_pool().release_unused()

    def _follow_widener(self) -> None:
        """Start a new Arrow stream, after the old one, if the features have changed."""
        widener = self.job.widener
        if self.stream_schema is widener.schema:
            return
        if self.pa_writer is not None:
            self.first_features = self.first_features or self._features
            self.pa_writer.close()
            self.pa_writer = None
            self.needs_rewriting = True
        self.stream_schema = widener.schema
        self._features = JobFeatures(widener.features, self.job)
        self._schema = None
        self.update_features = False
        if self.needs_rewriting and self.job.source:
            self._check_written()

    def _check_written(self) -> None:
        # A long `map` should fail now, and not at its end. No row is checked more than twice, on average.
        if self._num_examples >= 2 * self.rows_at_last_check and self._path and os.path.exists(self._path):
            self.rows_at_last_check = self._num_examples
            self.stream.flush()
            for table in arrow_files.tables_in(self._fs, self._path):
                self.job.widener.cast(table)

    def finalize(self, *args: object, **kwargs: object) -> tuple[int, int]:
        if sys.exc_info()[1] not in (None, self.error_at_start):
            self.close()  # the caller is cleaning up, and another error would hide the first
            return self._num_examples, self._num_bytes
        try:
            self.write_rows_on_file()
            self.write_examples_on_file()
            if self.batches.has_started and self.job.target is None:
                self._follow_widener()
        except Exception:
            self.close()  # Windows cannot delete an open file, and that error would hide this one
            raise
        map_notices.notice(self._features or {}, self.job.stock_features)
        super().finalize(*args, **kwargs)
        if self.needs_rewriting and self._schema is not None:
            self._rewrite(self._schema)
        return self._num_examples, self._num_bytes

    def _rewrite(self, schema: pa.Schema) -> None:
        if self._path is not None:
            self._num_bytes += arrow_files.rewrite(self._fs, self._path, self.job.widener, schema)
            return
        # A buffer cannot be written again. `map` opens its first stream, and the job then puts this in its place.
        self.job.widened_buffer = arrow_files.rewritten(self.stream.getvalue(), self.job.widener, schema)
        self._features = self.first_features


class DryRunWriter(ArrowWriter):  # type: ignore[misc]
    """Writes as stock does, and converts each batch for the job too, to say what will change."""

    current_examples: list[KeyedRow]

    def begin(self, job: Job) -> None:
        self.job = job
        self.batches = Batches(job)

    def write_examples_on_file(self) -> None:
        rows = [row for row, _ in self.current_examples]
        self.current_examples = [(_as_returned(row), key) for row, key in self.current_examples]
        super().write_examples_on_file()
        if rows:
            with dry_run():
                self.batches.from_rows(rows)

    def write_batch(self, batch_examples: Mapping[str, object], *args: object, **kwargs: object) -> None:
        is_own_call = bool(self.current_examples)  # some releases write their waiting rows this way
        super().write_batch(_as_returned(batch_examples), *args, **kwargs)
        if not is_own_call and _has_rows(batch_examples):
            with dry_run():
                self.batches.from_columns(batch_examples)

    def finalize(self, *args: object, **kwargs: object) -> tuple[int, int]:
        counts: tuple[int, int] = super().finalize(*args, **kwargs)
        features = self.job.widener.features
        foreseen = {name: feature for name, feature in features.items() if self._is_foreseen(name, feature)}
        changes.announce_types(self._features, foreseen)
        return counts

    def _is_foreseen(self, name: str, feature: Feature) -> bool:
        # Here the function got int64 and float32, so its results do not show which dtypes it would return.
        if not self.job.reads_tensors or self.job.source.get(name, feature) == feature:
            return True
        types = {type for _, type in layout.leaf_types(get_nested_type(feature))}
        is_as_read = not types.isdisjoint([pa.int64(), pa.int32(), pa.float32(), pa.float64()])
        return not is_as_read or map_notices.differ_in_kind(feature, self._features[name])


def _as_returned(values: Mapping[str, object]) -> dict[str, object]:
    return {name: value.returned if isinstance(value, LeftAlone) else value for name, value in values.items()}
