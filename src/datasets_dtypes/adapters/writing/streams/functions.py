"""Call the function of a stream's `map` or `filter`. Its results go on as they are, and are not narrowed."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from datasets.formatting import get_formatter

from ....arrays.casts import PROMOTED
from ....mode import flag
from ...copies import StepProxy, shallow_copy
from ...internals import Keyed, MappedStep
from ...options.stream_options import keywords_of
from ...reading import formatter
from .. import calls, frame_results
from . import formatting, promotions, routes, steps, stream_rows, uncut_tables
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


def with_frame_wrapper(self: MappedStep) -> MappedStep:
    """Return a copy of a step in the pandas or polars format, whose function leaves untouched columns as stored."""
    if not (self.formatting and self.formatting.format_type in ("pandas", "polars") and flag.mode().writes_exactly):
        return self
    if self.input_columns is not None or steps.own_function(self) is not None:
        return self
    function = _FrameCall(self).wrap(self.function)
    return shallow_copy(self, formatting=type(self.formatting)("arrow"), function=function)


def _rows_for_a_function(step: MappedStep) -> Keyed:
    rows = formatting.unformatted_rows(step.ex_iterable)
    if step.ex_iterable.is_typed or keywords_of(step.formatting):
        return rows
    notes = promotions.notes_of(step)
    return ((key, _marked_as_unpromoted(row, notes)) for key, row in rows)


def _marked_as_unpromoted(row: Row, notes: promotions.Notes) -> Row:
    """Mark the narrow arrays of a row, in case the function leaves them to a later one in the python format."""
    marked = {}
    for name, value in row.items():
        if type(value) is np.ndarray and value.dtype in PROMOTED:
            marked[name] = value.view(stream_rows.UnpromotedArray)
            notes[name, "", PROMOTED[value.dtype]] = value.dtype
    return {**row, **marked} if marked else row


def _with_positions_in_tables(step: MappedStep) -> MappedStep:
    source = step.ex_iterable
    if not routes.has_uncut_tables(source):
        return step
    return shallow_copy(step, ex_iterable=StepProxy(source, iter_rows=partial(uncut_tables.rows, source, iter)))


class _RowCall(calls.Call[Row]):
    def __init__(self, step: MappedStep) -> None:
        rows = RowFormatter(step.formatting, step.ex_iterable)
        super().__init__(rows.formatter, step.input_columns, steps.known_features(step.ex_iterable), step.features)
        self.format = partial(rows.format, batched=step.batched)
        self.removed = set(step.remove_columns or ())
        self.notes = promotions.notes_of(step)

    def read(self, source: Row, names: Sequence[str] | None) -> Row:
        return {name: self.format(name, source[name]) for name in names or source}

    def finish(self, source: Row, handed: calls.Handed, output: object) -> object:
        if not isinstance(output, Mapping):
            return output
        # As in stock, an input that was edited in place goes on edited, also if it is not returned.
        unreturned = {name: value for name, value in handed.values.items() if name not in output}
        candidates = {name: value for name, value in unreturned.items() if name not in self.removed}
        candidates.update(output)
        # A number travels as a Python value, which any feature can encode. A decoded value does not.
        compared = (handed.notes.keys() & candidates.keys()) - (self.retyped & self.media & output.keys())
        kept = self.left_alone(source, handed.notes, candidates, compared)
        values = {}
        for name in {**output, **candidates}:
            if name not in kept:
                values[name] = candidates[name]
            elif name in output:
                values[name] = source[name]
        if handed.promoted and self.mode.writes_exactly:
            self._note_promotions(handed, {name: value for name, value in values.items() if name not in kept})
        if output is not handed.inputs:
            return values
        source.clear()  # `remove_columns` applies to a function's result only if that is its input
        source.update(values)
        return source

    def _note_promotions(self, handed: calls.Handed, changed: Row) -> None:
        """Note the narrow dtypes of the column that each value overwrites, or of the input that it is."""
        leaves = defaultdict(list)
        for path, leaf in handed.promoted.items():
            leaves[_column_of(path, handed.values)].append(leaf)
        backend = formatter.conversion_for(self.formatter).reader.backend
        for name, origin in handed.origins(changed).items():
            for leaf in leaves.get(origin, ()):
                # Under another name, an input has the dtype that a read gives.
                narrow = leaf.stored if origin == name else backend.default_dtype(leaf.stored)
                self.notes[name, leaf.path.removeprefix(origin), leaf.dtype] = narrow


def _column_of(path: str, columns: Container[str]) -> str:
    while path not in columns and "." in path:
        path = path.rpartition(".")[0]
    return path


class _FrameCall(calls.Call[pa.Table]):
    def __init__(self, step: MappedStep) -> None:
        frame_formatter = get_formatter(step.formatting.format_type)
        super().__init__(frame_formatter, None, steps.known_features(step.ex_iterable), step.features)
        self.mask_name: str | None = getattr(step, "mask_column_name", None)

    def read(self, source: pa.Table, names: Sequence[str] | None) -> object:
        return self.formatter.format_batch(source)

    def finish(self, source: pa.Table, handed: calls.Handed, output: object) -> object:
        if self.mask_name is not None and isinstance(output, pa.Table):
            return source.append_column(self.mask_name, output[self.mask_name])
        return frame_results.to_table(output, source, self.formatter.format_batch, self.retyped)
