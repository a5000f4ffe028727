"""Make Arrow tables of a stream's Python rows, and infer features from them."""

from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from datasets.features.features import Features, require_decoding, require_storage_cast

from ....features import encode, number_types, to_arrow
from ....features.fit import Rule
from ....features.kinds import Feature
from ....features.number_types import FLOAT64
from ....mode import flag
from ...copies import StepProxy, shallow_copy
from ...internals import FormattedStep, Keyed, Step, Stream
from . import pass_dtypes, steps, stream_rows
from .promotions import Promotions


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
    known = _last_types(iterable)
    if steps.makes_tables_for_a_function(iterable):  # in which narrow numbers would wrap, where stock's do not
        known = {name: number_types.as_in_python(feature) for name, feature in known.items()}
    for keys, batch in batched(iterable, batch_size, drop_last_batch):
        key = "_".join(map(str, keys)) if batch_size and batch_size > 0 else "all"
        arrays = [_array(name, values, known.get(name)) for name, values in batch.items()]
        yield key, pa.Table.from_arrays(arrays, names=list(batch))


def _array(name: str, values: list[Any], feature: Feature | None) -> pa.Array | pa.ChunkedArray:
    if feature is None:
        return to_arrow.array(name, values, None, Rule.PREVIOUS)
    return stream_rows.exact_column(name, values, feature, FLOAT64).array


def _last_types(step: Step) -> dict[str, Feature]:
    known = steps.known_features(step).items()
    return {name: stream_rows.storage_feature(feature) for name, feature in known if not require_decoding(feature)}


def with_exact_tables(self: FormattedStep) -> FormattedStep:
    """Return a copy of a formatting step whose tables have its features, or else their last known narrow types."""
    source = self.ex_iterable
    if not (steps.is_rebatched(source) and flag.mode().writes_exactly):
        return self
    if self.features and not source.ex_iterable.iter_arrow:
        rows = partial(_encoded_rows, self.features, source.ex_iterable)
        encoded = StepProxy(source.ex_iterable, iter_rows=rows, features=self.features)
        return shallow_copy(self, ex_iterable=shallow_copy(source, ex_iterable=encoded))
    if not self.features and self.formatting and self.formatting.is_table:
        return shallow_copy(self, ex_iterable=StepProxy(source, _iter_arrow=partial(_narrowed_tables, source)))
    return self


def _encoded_rows(features: Any, step: Step) -> Keyed:
    plain = {name: feature for name, feature in features.items() if not require_storage_cast(feature)}
    for key, row in step:
        yield key, {**row, **encode.FOR_TENSOR_STREAM.example(plain, row)}


def _narrowed_tables(step: Any) -> Keyed:
    promoted = Promotions(step)
    for key, table in step._iter_arrow():
        yield key, pass_dtypes.narrowed_table(table, promoted)


def needs_inference(stream: Stream) -> bool:
    return stream._info.features is None and not stream._ex_iterable.is_typed and are_ours(stream._ex_iterable)


def with_inferred_features(stream: Stream) -> Any:
    known = _last_types(stream._ex_iterable)
    head = stream.with_format(None)._head()
    promoted = Promotions(stream._ex_iterable)
    features = {}
    for name, values in head.items():
        column = stream_rows.exact_column(name, values, known.get(name), FLOAT64)
        features[name] = pass_dtypes.retyped(column.feature, pass_dtypes.exact_dtypes(name, column.array, promoted))
    return stream.cast(Features(features))
