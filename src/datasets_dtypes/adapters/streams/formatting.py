"""Run a formatting step. A stream is formatted at its end and around each user function, and nowhere between."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from datasets import iterable_dataset as upstream

from ...arrays import arrow_bugs
from .. import steps
from ..copies import format_of, shallow_copy
from ..internals import FormattedStep, Keyed, Stream
from ..options import stream_options
from ..reading import formatter
from ..resuming import uncut_tables
from ..seam_kinds import UpstreamCall
from . import row_tables, stream_rows
from .row_formatter import RowFormatter


def iterates_rows(call: UpstreamCall) -> Any:
    """Return what a formatting step yields to the reader, or to a step that is not in a tensor format."""
    step: FormattedStep = call["self"]
    if steps.is_our_format(step.formatting):
        return _tensors_of_tables(step) if steps.yields_arrow(step.ex_iterable) else _tensors_of_rows(step)
    if step.ex_iterable.iter_arrow:
        return call.run()
    if steps.is_tensor_format(step.formatting):
        return _stock_tensors_with_warnings(step) if call.mode.warns else call.run()
    return _python_rows(step) if steps.follows_our_format(step) else call.run()


def withholds_tables(step: FormattedStep) -> bool:
    """Return whether a formatting step must not hand its Arrow tables on for stock to format."""
    return steps.is_our_format(step.formatting)


def iterates_in_batches(call: UpstreamCall) -> Any:
    """Return the batches of `iter`: our tensors, or tables that are safe for the `take` of `push_to_hub`."""
    stream: Stream = call["self"]
    if steps.is_our_format(stream._formatting):
        return _tensor_batches(stream, call["batch_size"], call["drop_last_batch"])
    batches = call.run()
    if format_of(stream) != "arrow" or not call.mode.is_declared:
        return batches
    return (table for _, table in arrow_bugs.safe_for_take(enumerate(batches)))


def _tensor_batches(stream: Stream, batch_size: int, drop_last_batch: bool) -> Iterator[Any]:
    step = stream._prepare_ex_iterable_for_iteration(batch_size=batch_size, drop_last_batch=drop_last_batch)
    if steps.yields_arrow(step.ex_iterable):
        table_formatter = _table_formatter(step)
        for _, table in _tables(step):
            yield table_formatter.format_batch(table)
    else:
        rows = RowFormatter(step.formatting, step)
        for _, batch in row_tables.batched(unformatted_rows(step), batch_size, drop_last_batch):
            yield {name: rows.format(name, values, batched=True) for name, values in batch.items()}


def unformatted_rows(step: FormattedStep, is_held: bool = True) -> Keyed:
    """Return the step's rows under its features, unformatted.

    With `is_held`, the caller keeps a row while it asks for the next, so a generator's row is copied.
    """
    has_tables = steps.yields_arrow(step.ex_iterable)
    if has_tables and steps.is_rebatched(step.ex_iterable):  # which keeps the position within a table
        return _rows_of_tables(step)
    if uncut_tables.are_read_by(step):
        return uncut_tables.rows(step, _rows_of_tables)
    # Nothing could keep a position within a table, so the source itself yields its rows.
    return _rows_of_examples(step, are_from_tables=has_tables, is_held=is_held)


def _tensors_of_tables(step: FormattedStep) -> Keyed:
    table_formatter = _table_formatter(step)
    for key, table in _tables(step):
        for index in range(len(table)):
            yield key, table_formatter.format_row(table if len(table) == 1 else table.slice(index, 1))


def _tensors_of_rows(step: FormattedStep) -> Keyed:
    rows = RowFormatter(step.formatting, step)
    wrap = getattr(step.formatting, "wrap_row", RowFormatter.format_row)
    for key, row in unformatted_rows(step, is_held=wrap is not RowFormatter.format_row):
        yield key, wrap(rows, row)


def _stock_tensors_with_warnings(step: FormattedStep) -> Keyed:
    rows = RowFormatter(step.formatting, step)
    for key, row in _python_rows(step):
        formatted = rows.formatter.recursive_tensorize(row)
        for name, value in row.items():
            rows.announce(name, value, formatted[name])
        yield key, formatted


def _python_rows(step: FormattedStep) -> Keyed:
    for key, example in step.ex_iterable:
        row = stream_rows.as_python(example)
        if step.features and not step.ex_iterable.is_typed:
            tokens = step.token_per_repo_id
            row = upstream._apply_feature_types_on_example(row, step.features, token_per_repo_id=tokens)
        yield key, row


def _declared_features(step: FormattedStep) -> Any:
    return step.features or (step.ex_iterable.features if step.ex_iterable.is_typed else None)


def _table_formatter(step: FormattedStep) -> Any:
    features = _declared_features(step)
    table_formatter = steps.formatter_for(step.formatting, features, step.token_per_repo_id)
    if not features:
        formatter.promote(table_formatter)
    return table_formatter


def _tables(step: FormattedStep) -> Keyed:
    return _checked(step, step._iter_arrow() if step.features else step.ex_iterable.iter_arrow())


def _rows_of_tables(step: FormattedStep) -> Keyed:
    source = stream_rows.Source(_declared_features(step), step.token_per_repo_id)
    for key, table in _tables(step):
        for row in source.from_table(table):
            yield key, row


def _rows_of_examples(step: FormattedStep, are_from_tables: bool, is_held: bool) -> Keyed:
    examples = _with_exact_rows(step.ex_iterable) if are_from_tables else step.ex_iterable
    is_decoded = step.ex_iterable.is_typed and not are_from_tables
    features = _declared_features(step)
    if not features:
        for key, example in _checked(step, examples):
            yield key, stream_rows.detached(example) if is_held else example
        return
    source = stream_rows.Source(features, step.token_per_repo_id)
    for key, example in _checked(step, examples):
        yield key, source.from_example(example, is_decoded)


def _with_exact_rows(step: Any) -> Any:
    """Return a copy of these steps whose Arrow tables become Python rows without loss."""
    if hasattr(step, "generate_tables_fn"):
        return shallow_copy(step, generate_tables_fn=stream_rows.ExactTables(step.generate_tables_fn))
    if hasattr(step, "ex_iterable"):
        return shallow_copy(step, ex_iterable=_with_exact_rows(step.ex_iterable))
    if hasattr(step, "ex_iterables"):
        return shallow_copy(step, ex_iterables=list(map(_with_exact_rows, step.ex_iterables)))
    return step


def _checked(step: FormattedStep, items: Iterable[tuple[Any, Any]]) -> Keyed:
    """Pass rows or tables on, after checking the first against options that `with_format` could not check."""
    if getattr(step.formatting, "is_checked", True) or steps.follows_our_format(step):
        return iter(items)
    items = iter(items)
    return chain(map(partial(_checked_item, step), islice(items, 1)), items)


def _checked_item(step: FormattedStep, keyed: tuple[Any, Any]) -> tuple[Any, Any]:
    _, item = keyed
    stream_options.check_first_row(step.formatting, item.column_names if isinstance(item, pa.Table) else item)
    return keyed
