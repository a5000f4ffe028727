"""Call the function of a stream's `map` or `filter`. Its results are passed on unconverted."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import pyarrow as pa

from datasets.formatting import get_formatter

from ...arrays import arrow_bugs
from ...mode import flag
from .. import steps
from ..copies import StepProxy, shallow_copy
from ..internals import Keyed, MappedStep
from ..options.stream_options import keywords_of
from ..resuming import uncut_tables
from ..seam_kinds import UpstreamCall
from ..writing import calls, frame_results
from . import formatting, left_alone, stream_rows
from .row_formatter import RowFormatter


Row = dict[str, Any]


def with_row_wrapper(self: MappedStep) -> MappedStep:
    """Return a copy of a `map` or `filter` step that formats rows for its function alone. Both share one state."""
    if not steps.is_our_format(self.formatting):
        return _with_positions_in_tables(self)
    step = shallow_copy(self, formatting=None)
    if steps.is_formatting(self.ex_iterable):
        step.ex_iterable = StepProxy(self.ex_iterable, iter_rows=partial(_rows_for_a_function, self))
    if steps.own_function(self) is None:
        step.function = _RowCall(self).wrap(self.function)
        step.input_columns = None
    return step


def maps_tables(call: UpstreamCall) -> Keyed:
    """Run a `map` in a table format. A `filter` is such a step too, and applies its mask to what this yields."""
    step: MappedStep = call["self"]
    tables: Keyed = call.replacing(self=_with_frame_wrapper(step))()
    return arrow_bugs.safe_for_take(tables) if steps.is_filter(step) else tables


def _with_frame_wrapper(self: MappedStep) -> MappedStep:
    """Return a copy of a step in the pandas or polars format, whose function leaves untouched columns as stored."""
    if not (self.formatting and self.formatting.format_type in ("pandas", "polars") and flag.mode().writes_exactly):
        return self
    if self.input_columns is not None or steps.own_function(self) is not None:
        return self
    function = _FrameCall(self).wrap(self.function)
    return shallow_copy(self, formatting=type(self.formatting)("arrow"), function=function)


def _rows_for_a_function(step: MappedStep) -> Keyed:
    rows = formatting.unformatted_rows(step.ex_iterable)
    if step.ex_iterable.is_typed or keywords_of(step.formatting) or steps.own_function(step) is None:
        return rows
    # Stock formats the rows for `rename_column` and its like too, so a later function counts on wide arrays.
    decoded = steps.decoded_columns(step.ex_iterable)
    return ((key, _with_wide_arrays(row, decoded)) for key, row in rows)


def _with_wide_arrays(row: Row, decoded: set[str]) -> Row:
    return {name: stream_rows.detached(value, promotes=name not in decoded) for name, value in row.items()}


def _with_positions_in_tables(step: MappedStep) -> MappedStep:
    source = step.ex_iterable
    if not uncut_tables.are_read_by(source):
        return step
    return shallow_copy(step, ex_iterable=StepProxy(source, iter_rows=partial(uncut_tables.rows, source, iter)))


class _RowCall(calls.Call[Row]):
    def __init__(self, step: MappedStep) -> None:
        self.rows = RowFormatter(step.formatting, step.ex_iterable, is_for_function=True)
        known = steps.known_features(step.ex_iterable)
        super().__init__(self.rows.formatter, step.input_columns, known, step.features)
        self.format = partial(self.rows.format, batched=step.batched)
        self.removed = set(step.remove_columns or ())
        self.has_features = bool(step.features)
        self.column = cache(partial(left_alone.Column, rows=self.rows, is_filter=steps.is_filter(step)))
        self.passes_wide_images = not (self.has_features or steps.is_filter(step))
        if step.formatting.format_type == "numpy":  # as in stock, which promotes an image that it formats twice
            self.rows.promotes_images = step.batched or steps.yields_tensors(step.ex_iterable)

    def read(self, source: Row, names: Sequence[str] | None) -> Row:
        return {name: self.format(name, source[name]) for name in names or source}

    def watches(self, source: Row, name: str) -> bool:
        return not (self._passes_formatted(name) and self.column(name).always_goes_on_formatted(source[name]))

    def finish(self, source: Row, given: calls.FunctionInputs, output: object) -> object:
        if not isinstance(output, Mapping):
            return output
        # As in stock, an input that was edited in place goes on edited, also if it is not returned.
        unreturned = {name: value for name, value in given.values.items() if name not in output}
        candidates = {name: value for name, value in unreturned.items() if name not in self.removed}
        candidates.update(output)
        # Under a new feature an image is encoded afresh, so it does not count as left alone.
        compared = (given.notes.keys() & candidates.keys()) - (self.retyped & self.media & output.keys())
        kept = self.left_alone(source, given.notes, candidates, compared)
        values = {}
        for name in {**output, **candidates}:
            if name not in kept:
                values[name] = candidates[name]
            elif self._passes_formatted(name):
                is_computed = candidates[name] is not given.values[name]
                values[name] = self.column(name).choose(source[name], candidates[name], is_computed)
            elif name in self.images and self.passes_wide_images:
                values[name] = left_alone.with_wide_images(source[name], candidates[name])
            elif name in output:
                values[name] = source[name]
        if self.input_columns is not None:
            values.update(self._other_columns(source, {*given.values, *output, *self.removed}))
        if output is not given.item:
            return values
        source.clear()  # `remove_columns` applies to a function's result only if that is its input
        source.update(values)
        return source

    def _passes_formatted(self, name: str) -> bool:
        return not self.has_features and name not in self.rows.decoded

    def _other_columns(self, source: Row, settled: set[str]) -> Row:
        """Return the columns that `input_columns` kept from the function, as if it had left them alone."""
        values = {}
        for name, value in source.items():
            if name not in settled and self._passes_formatted(name) and left_alone.has_numbers(value):
                values[name] = self.column(name).choose(value, self.format(name, value))
        return values


class _FrameCall(calls.Call[pa.Table]):
    def __init__(self, step: MappedStep) -> None:
        frame_formatter = get_formatter(step.formatting.format_type)
        super().__init__(frame_formatter, None, steps.known_features(step.ex_iterable), step.features)
        self.mask_name: str | None = getattr(step, "mask_column_name", None)

    def read(self, source: pa.Table, names: Sequence[str] | None) -> object:
        return self.formatter.format_batch(source)

    def finish(self, source: pa.Table, given: calls.FunctionInputs, output: object) -> object:
        if self.mask_name is not None and isinstance(output, pa.Table):
            return source.append_column(self.mask_name, output[self.mask_name])
        return frame_results.to_table(output, source, self.formatter.format_batch, self.retyped)
