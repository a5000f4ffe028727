"""Format a stream at its end and around each user function, and nowhere between."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, wraps
from itertools import chain, islice
from typing import Any, TypeGuard

import pyarrow as pa

import datasets
from datasets import iterable_dataset as upstream
from datasets.features.features import Features, List, require_decoding, require_storage_cast
from datasets.formatting import get_formatter

from ....arrays.backends import BACKENDS
from ....features import encode, to_arrow
from ....features.fit import Rule
from ....mode import flag
from ... import internals
from ...copies import StepProxy, shallow_copy
from ...internals import FormattedStep, Keyed, MappedStep, Step, Stream
from ...options import stream_options
from ...options.stream_options import keywords_of
from .. import calls, frame_results, job
from . import stream_rows, uncut_tables


Row = dict[str, Any]
WrapRow = Callable[[stream_rows.RowFormatter, Row], Mapping[str, object]]
_KEEPS_POSITIONS = tuple(map(int, datasets.__version__.split(".")[:2])) >= (5, 1)


def _is_tensor(formatting: internals.Formatting | None) -> bool:
    return formatting is not None and formatting.format_type in BACKENDS


def _converts(formatting: internals.Formatting | None) -> bool:
    return _is_tensor(formatting) and (flag.mode().is_declared or bool(keywords_of(formatting)))


def sources(step: Step) -> Sequence[Step]:
    return [step.ex_iterable] if hasattr(step, "ex_iterable") else getattr(step, "ex_iterables", ())


def is_rebatched(step: object) -> TypeGuard[internals.RebatchedStep]:
    return isinstance(step, upstream.RebatchedArrowExamplesIterable)


def is_formatting(step: object) -> TypeGuard[FormattedStep]:
    return isinstance(step, upstream.FormattedExamplesIterable)


def yields_arrow(step: Any) -> bool:
    # Some releases offer Arrow for any rebatched step, by converting its rows one at a time.
    while is_rebatched(step) and not getattr(step, "force_convert_to_arrow", False):
        step = step.ex_iterable
        if isinstance(step, upstream.BufferShuffledExamplesIterable) and not step.iter_arrow:
            return yields_arrow(step.ex_iterable)  # there, only that conversion keeps the place to resume from
    return bool(step.iter_arrow)


def has_uncut_tables(step: Step) -> TypeGuard[FormattedStep]:
    if not (_KEEPS_POSITIONS and is_formatting(step)) or (step.formatting and step.formatting.is_table):
        return False
    return flag.mode().is_declared and bool(step.ex_iterable.iter_arrow) and not is_rebatched(step.ex_iterable)


def _follows_a_conversion(step: Step) -> bool:
    return any(_converts(getattr(each, "formatting", None)) or _follows_a_conversion(each) for each in sources(step))


def own_function(step: Any) -> Any:
    """Return a step's function, if it is one with which `datasets` itself moves values around."""
    function: Any = getattr(step, "mask_function", None) or getattr(step, "function", None)
    function = function.func if isinstance(function, partial) else function
    return function if getattr(function, "__module__", None) == upstream.__name__ else None


def known_features(step: Any) -> dict[str, Any]:
    """Return the last features known before `step`.

    A `map` forgets them, though most columns pass through it untouched.
    """
    if features := getattr(step, "features", None):
        return dict(features)
    known = {name: feature for source in sources(step) for name, feature in known_features(source).items()}
    function = own_function(step)
    if function is upstream._rename_columns_fn:
        names = step.function.keywords["column_mapping"]
        return {**known, **{names[name]: feature for name, feature in known.items() if name in names}}
    if function is not None and function.__name__ in ("_batch_fn", "batch_fn"):  # a local function, at first
        return {name: List(feature) for name, feature in known.items()}
    return known


def formatter_for(formatting: internals.Formatting, features: Any = None, token_per_repo_id: object = None) -> Any:
    return get_formatter(
        formatting.format_type, features=features, token_per_repo_id=token_per_repo_id, **keywords_of(formatting)
    )


def _row_formatter(formatting: internals.Formatting, step: Any) -> stream_rows.RowFormatter:
    return stream_rows.RowFormatter(formatter_for(formatting), known_features(step))


def _declared_features(step: FormattedStep) -> Any:
    return step.features or (step.ex_iterable.features if step.ex_iterable.is_typed else None)


def _checked(step: FormattedStep, items: Iterable[tuple[Any, Any]]) -> Keyed:
    """Pass rows or tables on, after checking the first against options that `with_format` could not check."""
    if getattr(step.formatting, "is_checked", True) or _follows_a_conversion(step):
        return iter(items)
    items = iter(items)
    return chain(map(partial(_checked_item, step), islice(items, 1)), items)


def _checked_item(step: FormattedStep, keyed: tuple[Any, Any]) -> tuple[Any, Any]:
    _, item = keyed
    stream_options.check_first_row(step.formatting, item.column_names if isinstance(item, pa.Table) else item)
    return keyed


def _tables(step: FormattedStep) -> Keyed:
    return _checked(step, step._iter_arrow() if step.features else step.ex_iterable.iter_arrow())


def _with_exact_rows(step: Any) -> Any:
    """Return a copy of the steps from Arrow tables to Python rows, which loses nothing on that way."""
    if hasattr(step, "generate_tables_fn"):
        return shallow_copy(step, generate_tables_fn=stream_rows.ExactTables(step.generate_tables_fn))
    if hasattr(step, "ex_iterable"):
        return shallow_copy(step, ex_iterable=_with_exact_rows(step.ex_iterable))
    if hasattr(step, "ex_iterables"):
        return shallow_copy(step, ex_iterables=list(map(_with_exact_rows, step.ex_iterables)))
    return step


def _rows_of_tables(step: FormattedStep) -> Keyed:
    source = stream_rows.Source(_declared_features(step), step.token_per_repo_id)
    for key, table in _tables(step):
        for row in source.from_table(table):
            yield key, row


def _unformatted_rows(step: FormattedStep) -> Keyed:
    is_arrow = yields_arrow(step.ex_iterable)
    # A resume within a table needs a rebatched step or our position. Older releases have neither before a `filter`.
    if is_arrow and is_rebatched(step.ex_iterable):
        yield from _rows_of_tables(step)
    elif has_uncut_tables(step):
        yield from uncut_tables.rows(step, _rows_of_tables)
    else:
        source = stream_rows.Source(_declared_features(step), step.token_per_repo_id)
        is_decoded = step.ex_iterable.is_typed and not is_arrow
        for key, example in _checked(step, _with_exact_rows(step.ex_iterable) if is_arrow else step.ex_iterable):
            yield key, source.from_example(example, is_decoded) if source.features else example


# FormattedExamplesIterable


def formats_itself(step: FormattedStep) -> bool:
    """Return whether a formatting step must not hand its Arrow tables on for stock to format."""
    return _converts(step.formatting)


def yields_own_rows(step: FormattedStep) -> bool:
    """Return whether the rows of a formatting step are ours to yield."""
    if _converts(step.formatting):
        return True
    if step.ex_iterable.iter_arrow:
        return False
    return flag.mode().warns if _is_tensor(step.formatting) else _follows_a_conversion(step)


def iterate(step: FormattedStep) -> Keyed:
    if not _converts(step.formatting):
        yield from _in_stock_format(step)
    elif yields_arrow(step.ex_iterable):
        formatter = formatter_for(step.formatting, _declared_features(step), step.token_per_repo_id)
        for key, table in _tables(step):
            for index in range(len(table)):
                yield key, formatter.format_row(table if len(table) == 1 else table.slice(index, 1))
    else:
        rows = _row_formatter(step.formatting, step)
        wrap: WrapRow = getattr(step.formatting, "wrap_row", stream_rows.RowFormatter.format_row)
        for key, row in _unformatted_rows(step):
            yield key, wrap(rows, row)


def _in_stock_format(step: FormattedStep) -> Keyed:
    """Yield rows in the python format after a formatted step, or in a tensor format in warning mode."""
    rows = _row_formatter(step.formatting, step) if _is_tensor(step.formatting) else None
    for key, example in step.ex_iterable:
        row = stream_rows.as_python(example)
        if step.features and not step.ex_iterable.is_typed:
            row = upstream._apply_feature_types_on_example(
                row, step.features, token_per_repo_id=step.token_per_repo_id
            )
        if rows is None:
            yield key, row
            continue
        formatted = rows.formatter.recursive_tensorize(row)
        for name, value in row.items():
            rows.announce(name, value, formatted[name])
        yield key, formatted


def holds_to_features(apply_feature_types: Callable[..., Row]) -> Callable[..., Row]:
    """Hold a generator's rows to their features, in the python format."""

    @wraps(apply_feature_types)
    def wrapper(example: Row, features: Features, /, **kwargs: object) -> Row:
        if flag.mode().writes_exactly:
            decoded: Row = features.decode_example(encode.FOR_PYTHON_STREAM.example(features, example), **kwargs)
            return decoded
        if flag.mode().warns:
            with job.dry_run():
                encode.FOR_PYTHON_STREAM.example(features, example)
        return apply_feature_types(example, features, **kwargs)

    return wrapper


def _encoded_rows(features: Any, step: Any) -> Keyed:
    plain = {name: feature for name, feature in features.items() if not require_storage_cast(feature)}
    for key, row in step:
        yield key, {**row, **encode.FOR_TENSOR_STREAM.example(plain, row)}


def with_encoded_rows(self: FormattedStep) -> FormattedStep:
    """Return a copy of a formatting step that applies its features to the rows before it makes tables of them."""
    rebatched = self.ex_iterable
    has_rows = is_rebatched(rebatched) and not rebatched.ex_iterable.iter_arrow
    if not (has_rows and self.features and flag.mode().writes_exactly):
        return self
    source = rebatched.ex_iterable
    encoded = StepProxy(source, iter_rows=partial(_encoded_rows, self.features, source), features=self.features)
    return shallow_copy(self, ex_iterable=shallow_copy(rebatched, ex_iterable=encoded))


# MappedExamplesIterable


def with_row_wrapper(self: MappedStep) -> MappedStep:
    """Return a copy of a `map` or `filter` step that formats rows for its function alone. Both share one state."""
    if not _converts(self.formatting):
        return _with_positions_in_tables(self)
    step = shallow_copy(self, formatting=None)
    if is_formatting(self.ex_iterable):
        step.ex_iterable = StepProxy(self.ex_iterable, iter_rows=partial(_unformatted_rows, self.ex_iterable))
    if own_function(self) is None:
        step.function = _RowCall(self).wrap(self.function)
        step.input_columns = None
    return step


def _with_positions_in_tables(step: MappedStep) -> MappedStep:
    source = step.ex_iterable
    if not has_uncut_tables(source):
        return step
    return shallow_copy(step, ex_iterable=StepProxy(source, iter_rows=partial(uncut_tables.rows, source, iter)))


class _RowCall(calls.Call[Row]):
    def __init__(self, step: MappedStep) -> None:
        rows = _row_formatter(step.formatting, step.ex_iterable)
        super().__init__(rows.formatter, step.input_columns, known_features(step.ex_iterable), step.features)
        self.format = partial(rows.format, batched=step.batched)
        self.removed = set(step.remove_columns or ())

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
                values[name] = self.narrowed(handed, name, candidates[name])
            elif name in output:
                values[name] = source[name]
        if output is not handed.inputs:
            return values
        source.clear()  # `remove_columns` applies to a function's result only if that is its input
        source.update(values)
        return source


class _FrameCall(calls.Call[pa.Table]):
    def __init__(self, step: MappedStep) -> None:
        formatter = get_formatter(step.formatting.format_type)
        super().__init__(formatter, None, known_features(step.ex_iterable), step.features)
        self.mask_name: str | None = getattr(step, "mask_column_name", None)

    def read(self, source: pa.Table, names: Sequence[str] | None) -> object:
        return self.formatter.format_batch(source)

    def finish(self, source: pa.Table, handed: calls.Handed, output: object) -> object:
        if self.mask_name is not None and isinstance(output, pa.Table):
            return source.append_column(self.mask_name, output[self.mask_name])
        return frame_results.to_table(output, source, self.formatter.format_batch, self.retyped)


def with_frame_wrapper(self: MappedStep) -> MappedStep:
    """Wrap the function of a step in the pandas and polars formats."""
    if not (self.formatting and self.formatting.format_type in ("pandas", "polars") and flag.mode().writes_exactly):
        return self
    if self.input_columns is not None or own_function(self) is not None:
        return self
    function = _FrameCall(self).wrap(self.function)
    return shallow_copy(self, formatting=type(self.formatting)("arrow"), function=function)


# IterableDataset


def formats_batches(stream: Stream) -> bool:
    return _converts(stream._formatting)


def iterate_batches(stream: Stream, batch_size: int, drop_last_batch: bool) -> Iterator[Any]:
    step = stream._prepare_ex_iterable_for_iteration(batch_size=batch_size, drop_last_batch=drop_last_batch)
    if yields_arrow(step.ex_iterable):
        formatter = formatter_for(step.formatting, _declared_features(step), step.token_per_repo_id)
        for _, table in _tables(step):
            yield formatter.format_batch(table)
    else:
        rows = _row_formatter(step.formatting, step)
        for _, batch in _batched(_unformatted_rows(step), batch_size, drop_last_batch):
            yield {name: rows.format(name, values, batched=True) for name, values in batch.items()}


def _batched(rows: Iterable[tuple[Any, Any]], size: int | None, drop_last: bool) -> Keyed:
    rows = iter(rows)
    size = size if size and size > 0 else None
    while batch := list(islice(rows, size)):
        if drop_last and size is not None and len(batch) < size:
            return
        names = dict.fromkeys(name for _, row in batch for name in row)
        yield [key for key, _ in batch], {name: [row.get(name) for _, row in batch] for name in names}


def _last_types(step: Any) -> dict[str, Any]:
    known = known_features(step).items()
    return {name: stream_rows.storage_feature(feature) for name, feature in known if not require_decoding(feature)}


def converts_rows(iterable: Any) -> bool:
    return flag.mode().writes_exactly or (flag.mode().is_declared and _follows_a_conversion(iterable))


def tables_from_rows(iterable: Any, batch_size: int | None, drop_last_batch: bool = False) -> Keyed:
    known = _last_types(iterable)
    for keys, batch in _batched(iterable, batch_size, drop_last_batch):
        key = "_".join(map(str, keys)) if batch_size and batch_size > 0 else "all"
        arrays = [to_arrow.array(name, values, known.get(name), Rule.PREVIOUS) for name, values in batch.items()]
        yield key, pa.Table.from_arrays(arrays, names=list(batch))


def infers_features(stream: Stream) -> bool:
    return stream._info.features is None and not stream._ex_iterable.is_typed and converts_rows(stream._ex_iterable)


def with_inferred_features(stream: Stream) -> Any:
    known = _last_types(stream._ex_iterable)
    head = stream.with_format(None)._head()
    columns = {name: to_arrow.column(name, values, known.get(name), Rule.PREVIOUS) for name, values in head.items()}
    return stream.cast(Features({name: column.feature for name, column in columns.items()}))
