"""Read a source batch by batch, as stored, with legacy dtypes and with declared dtypes."""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from datasets.features.features import generate_from_arrow_type, require_decoding
from datasets.formatting import get_format_type_from_alias, get_formatter
from datasets.utils import tqdm

from ..arrays import arrow_bugs, contents, layout, plan
from ..arrays.backends import BACKENDS, Backend
from ..arrays.layout import ArrowColumn
from ..arrays.options import AS_STORED, Options
from ..features.kinds import Feature
from ..features.reader import Reader
from ..mode import changes, flag
from . import compare, sources
from .report import Field, Report


_MAX_BATCH_BYTES = 8 << 20


def scan(dataset: Any, format: str | None, split: str | None, limit: int | None) -> Report:
    splits = sources.from_dataset(dataset, split)
    if format is None:
        first = next(iter(dataset.values()), None) if isinstance(dataset, dict) else dataset
        own = getattr(first, "_format_type", None) or getattr(getattr(first, "_formatting", None), "format_type", None)
        format = own if own in BACKENDS else "numpy"
    return scan_splits(splits, format, limit)


def scan_splits(splits: list[sources.Split], format: str, limit: int | None) -> Report:
    format = get_format_type_from_alias(format)
    if format not in BACKENDS:
        raise ValueError(f"format={format!r} has no legacy dtypes. Use one of {', '.join(BACKENDS)}.")
    if limit is not None and limit < 1:
        raise ValueError(f"limit={limit!r} reads nothing. Give a positive number of rows.")
    scanner = _Scanner(format)
    rows = 0
    for split in splits:
        total = min((count for count in (split.rows, limit) if count is not None), default=None)
        title = f"Auditing {split.name or 'rows'}"
        with tqdm(total=total, unit=" rows", desc=title, leave=False, disable=None) as bar:
            for table, features in _batches(split, limit):
                for name, array in zip(table.column_names, table.columns):
                    scanner.add(split.name, name, array, features[name])
                rows += len(table)
                bar.update(len(table))
    return Report(format, rows, list(scanner.fields.values()))


def _batches(split: sources.Split, limit: int | None) -> Iterator[tuple[pa.Table, Any]]:
    left = sys.maxsize if limit is None else limit
    for table, features in split.tables:
        table = table.slice(0, min(left, len(table)))
        yield from ((part, features) for part in _small_parts(table))
        if (left := left - len(table)) == 0:
            return


def _small_parts(table: pa.Table) -> Iterator[pa.Table]:
    if len(table) > 1 and max(table.nbytes, _padded_text_bytes(table)) > _MAX_BATCH_BYTES:
        yield from _small_parts(table[: len(table) // 2])
        yield from _small_parts(table[len(table) // 2 :])
    else:
        yield table


def _padded_text_bytes(table: pa.Table) -> int:
    # NumPy makes each string of an array as wide as its longest, at four bytes a character.
    leaves = (values for column in table.columns for _, values in contents.leaves(column))
    texts = [each for each in leaves if layout.is_text(each.type) or layout.is_bytes(each.type)]
    lengths = (pc.call_function("binary_length", [arrow_bugs.with_kernels(each)]) for each in texts)
    longest = max((pc.max(each).as_py() or 0 for each in lengths), default=0)
    return 4 * longest * sum(map(len, texts))


def _without_decoded(array: pa.Array, feature: Feature) -> pa.Array | None:
    # Decoded values are the same in both modes, and slow to make.
    if not require_decoding(feature):
        return array
    if isinstance(feature, dict):
        struct = layout.as_struct(array)
        fields = {name: _without_decoded(struct.field(name), child) for name, child in feature.items()}
        kept = {name: values for name, values in fields.items() if values is not None}
        return pa.StructArray.from_arrays(list(kept.values()), list(kept), mask=array.is_null()) if kept else None
    if not layout.is_list(array.type):
        return None
    values = _without_decoded(arrow_bugs.flatten(array), feature.feature)
    return None if values is None else layout.from_lengths(layout.lengths(array), values)


class _Scanner:
    def __init__(self, format: str) -> None:
        with flag.forced(True):
            self.legacy = get_formatter(format)
        if hasattr(self.legacy, "keeping_only"):  # the fork's formatters, whose own code does not see `forced`
            self.legacy = self.legacy.keeping_only([])
        self.exact = Reader(plan.Planner(Options(dtype=AS_STORED), Backend()))
        self.declared = Reader(plan.Planner(Options(), BACKENDS[format]()), quiet=True)
        self.fields: dict[tuple[str | None, str], Field] = {}

    def add(self, split: str | None, name: str, array: ArrowColumn, feature: Feature) -> None:
        fields = {}
        for leaf in plan.leaves_of(self.exact.planner.plan(name, array.type, feature)):
            is_decoded = leaf.kind == "decoded"
            declared = type(leaf.feature).__name__ if is_decoded else generate_from_arrow_type(leaf.type).dtype
            field = self.fields.setdefault((split, leaf.path), Field(split, leaf.path, declared, is_decoded))
            if not is_decoded:
                fields[leaf.path] = field
        if not fields:
            return
        if require_decoding(feature) and (undecoded := _without_decoded(layout.joined(array), feature)) is not None:
            array = undecoded
        stored = self._stored(name, array)
        for path, field in fields.items():
            field.values += sum(getattr(piece, "size", 1) for piece in stored[path])
        self._add_declared(name, array, fields)
        if len(array):  # with no rows, stock gives float32 for every type
            self._add_legacy(name, array, fields, stored)

    def _stored(self, name: str, array: ArrowColumn) -> dict[str, list[Any]]:
        return compare.values_by_path(name, self.exact.column(name, array))

    def _add_declared(self, name: str, array: ArrowColumn, fields: dict[str, Field]) -> None:
        try:
            column = self.declared.column(name, array)
        except ValueError as error:
            for field in fields.values():
                field.new_error = field.new_error or str(error)
            return
        dtypes = changes.dtypes(name, column)
        by_path = compare.values_by_path(name, column)
        for path, field in fields.items():
            field.new |= dtypes[path]
            field.new_bytes += compare.size_in_bytes(by_path[path])

    def _add_legacy(
        self, name: str, array: ArrowColumn, fields: dict[str, Field], stored: dict[str, list[Any]]
    ) -> None:
        try:
            with flag.forced(True), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                column = self.legacy.format_batch(pa.table([array], names=[name]))[name]
            dtypes = changes.dtypes(name, column)
            by_path = compare.values_by_path(name, column)
            damages = {path: compare.damage(stored[path], by_path[path]) for path in fields}
        except Exception as error:  # each framework fails in its own way, and a failure is a finding
            for field in fields.values():
                field.legacy_error = field.legacy_error or f"{type(error).__name__}: {error}"
            # One row can break a whole batch, so read the rows one at a time to check the others.
            for row in (array.slice(index, 1) for index in range(len(array) if len(array) > 1 else 0)):
                self._add_legacy(name, row, fields, self._stored(name, row))
            return
        for path, field in fields.items():
            field.legacy |= dtypes[path]
            field.legacy_bytes += compare.size_in_bytes(by_path[path])
            field.changed += damages[path].count
            field.worst = max(field.worst, damages[path], key=lambda damage: damage.error)
