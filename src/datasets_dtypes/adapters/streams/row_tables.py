"""Make Arrow tables of a stream's Python rows, and infer features from them."""

from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from datasets.features.features import Features, require_decoding, require_storage_cast

from ...arrays import contents, layout, options
from ...arrays.casts import PROMOTED, DType
from ...arrays.layout import ArrowColumn
from ...features import encode, kinds, number_types, plain, to_arrow
from ...features.fit import Rule
from ...features.widening import Column
from ...mode import flag
from .. import steps
from ..copies import StepProxy, shallow_copy
from ..internals import FormattedStep, Keyed, Step, Stream
from ..options.stream_options import keywords_of


def batched(rows: Iterable[tuple[Any, Any]], size: int | None, drop_last: bool) -> Keyed:
    """Yield the keys of each batch of rows, and its columns."""
    rows = iter(rows)
    size = size if size and size > 0 else None
    while batch := list(islice(rows, size)):
        if drop_last and size is not None and len(batch) < size:
            return
        names = dict.fromkeys(name for _, row in batch for name in row)
        yield [key for key, _ in batch], {name: [row.get(name) for _, row in batch] for name in names}


def are_ours(iterable: Step) -> bool:
    """Return whether we make the tables of this step's rows."""
    return flag.mode().writes_exactly or (flag.mode().is_declared and steps.follows_our_format(iterable))


def tables_from_rows(iterable: Any, batch_size: int | None, drop_last_batch: bool = False) -> Keyed:
    columns = _Columns(iterable)
    for keys, batch in batched(iterable, batch_size, drop_last_batch):
        key = "_".join(map(str, keys)) if batch_size and batch_size > 0 else "all"
        arrays = [columns.array(name, values) for name, values in batch.items()]
        yield key, pa.Table.from_arrays(arrays, names=list(batch))


class _Columns:
    """Converts a step's values by their last known types. Where it has no features, Python's numbers have 64 bits."""

    def __init__(self, step: Step) -> None:
        known = steps.known_features(step).items()
        self.known = {name: kinds.storage_feature(each) for name, each in known if not require_decoding(each)}
        self.features = self.known
        if not getattr(step, "is_typed", False):  # a user's own iterable may lack it
            self.features = {name: number_types.as_in_python(each) for name, each in self.known.items()}
        self.tensor_format = steps.last_tensor_map(step)

    def array(self, name: str, values: list[Any]) -> ArrowColumn:
        array = None if name in self.features else plain.to_arrow(values)  # which is quicker for a single row
        return self.column(name, values).array if array is None else array

    def column(self, name: str, values: list[Any]) -> Column:
        column = to_arrow.column(name, values, self.features.get(name), Rule.PREVIOUS)
        if self.tensor_format is None or name not in self.known:
            return column
        leaves = contents.leaves(layout.joined(column.array))
        empty = {field for field, leaf in leaves if leaf.null_count == len(leaf)}
        if not empty:
            return column
        feature = number_types.as_in_python(self.known[name], partial(self._array_dtype, name, empty))
        return to_arrow.column(name, values, feature, Rule.PREVIOUS)

    def _array_dtype(self, name: str, empty: set[str], field: str, dtype: DType) -> DType | None:
        """Return for a field with only nulls the dtype of the arrays that a function has left in the other tables."""
        if field not in empty:
            return None
        named = options.parse(keywords_of(self.tensor_format)).named_dtypes(name + field, None)
        return dtype if options.AS_STORED in named else PROMOTED.get(dtype, dtype)


def with_exact_tables(self: FormattedStep) -> FormattedStep:
    """Return a copy of a formatting step whose Python rows are encoded for its features before they become tables."""
    source = self.ex_iterable
    if not (self.features and steps.is_rebatched(source)) or source.ex_iterable.iter_arrow:
        return self
    rows = partial(_encoded_rows, self.features, source.ex_iterable)
    encoded = StepProxy(source.ex_iterable, iter_rows=rows, features=self.features, is_typed=True)
    return shallow_copy(self, ex_iterable=shallow_copy(source, ex_iterable=encoded))


def _encoded_rows(features: Any, step: Step) -> Keyed:
    uncast = {name: feature for name, feature in features.items() if not require_storage_cast(feature)}
    for key, row in step:
        yield key, {**row, **encode.FOR_TENSOR_STREAM.example(uncast, row)}


def needs_inference(stream: Stream) -> bool:
    return stream._info.features is None and not stream._ex_iterable.is_typed and are_ours(stream._ex_iterable)


def with_inferred_features(stream: Stream) -> Any:
    columns = _Columns(stream._ex_iterable)
    head = stream.with_format(None)._head()
    features = {name: columns.column(name, values).feature for name, values in head.items()}
    return stream.cast(Features(features))
