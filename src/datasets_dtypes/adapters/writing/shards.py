"""Bring results that were written apart to a common type: the shards of `num_proc`, and the splits of a dict."""

import inspect
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any

import pyarrow as pa

from datasets.features.features import Features
from datasets.fingerprint import Hasher

from ...features import surprises, widening
from ...features.widening import Promotion, Widener
from ...mode import flag
from ..internals import Dataset


# For the `map` that is running, since it joins its shards with the function behind `concatenate_datasets`.
_for_shards: ContextVar[tuple[Any, Promotion] | None] = ContextVar("for_shards", default=None)


def _promotion(signature: inspect.Signature, *args: Any, **kwargs: Any) -> Promotion | None:
    """How this call of `map` finds common types, or None if it is not to."""
    arguments = signature.bind(*args, **kwargs)
    arguments.apply_defaults()
    if arguments.arguments["features"] is not None or not flag.writes_exactly():
        return None
    return Promotion(mixed_as_json=arguments.arguments.get("on_mixed_types") == "use_json")


def widens_shards(map: Callable[..., Dataset]) -> Callable[..., Dataset]:
    signature = inspect.signature(map)

    @wraps(map)
    def wrapper(self: Dataset, *args: Any, **kwargs: Any) -> Dataset:
        promotion = _promotion(signature, self, *args, **kwargs)
        token = _for_shards.set(promotion and (self._info.features, promotion))
        try:
            return map(self, *args, **kwargs)
        finally:
            _for_shards.reset(token)

    return wrapper


def widened_shards(dsets: list[Dataset], axis: int) -> list[Dataset]:
    settings = _for_shards.get()
    if settings is None or axis != 0:
        return dsets
    widener = Widener(*settings)
    for shard in filter(len, dsets):
        widener.meet(widening.columns_of(shard._data.table, shard._info.features))
    if first := next(filter(len, dsets), None):
        surprises.notice(widener.features, first._info.features)
    return [_widened(shard, widener) for shard in dsets]


def widens_splits(map: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(map)

    @wraps(map)
    def wrapper(self: dict[str, Dataset], *args: Any, **kwargs: Any) -> Any:
        result = map(self, *args, **kwargs)
        if promotion := _promotion(signature, self, *args, **kwargs):
            alike = defaultdict(list)
            for name in (name for name in self if len(result[name])):
                first = next(other for other in self if self[other]._info.features == self[name]._info.features)
                alike[first, frozenset(result[name]._info.features)].append(name)
            for (first, _), names in alike.items():
                splits = _widened_splits([result[name] for name in names], self[first]._info.features, promotion)
                result.update(zip(names, splits))
        return result

    return wrapper


def _widened_splits(splits: Sequence[Dataset], previous: Any, promotion: Promotion) -> list[Dataset]:
    """Splits need not agree, so a column with no exact common type stays as each split has it."""
    common = {}
    for name, feature in splits[0]._info.features.items():
        if any(split._info.features[name] != feature for split in splits):
            widener = Widener(previous, promotion._replace(is_strict=True))
            with suppress(widening.NoCommonType, pa.ArrowInvalid):
                for split in splits:
                    widener.meet({name: widening.Column(split._data.table[name], split._info.features[name])})
                for chunk in (chunk for split in splits for chunk in split._data.table[name].chunks):
                    widener.cast_column(name, chunk)
                common.update(widener.features)
    results = []
    for split in splits:
        widener = Widener()
        widener.features = {**split._info.features, **common}
        results.append(_widened(split, widener))
    return results


def _widened(dataset: Dataset, widener: Widener) -> Dataset:
    features = Features(widener.features)
    if features == dataset._info.features or not len(dataset):
        return dataset
    fingerprint = Hasher.hash([dataset._fingerprint, features])
    files, file = [each["filename"] for each in dataset.cache_files], None
    if files:  # named by their times too, since a `map` that ignores its cache writes new rows under the old name
        name = Hasher.hash([fingerprint, [os.stat(each).st_mtime_ns for each in files]])
        file = os.path.join(os.path.dirname(files[0]), f"cache-{name}.arrow")
    result = dataset.with_format("arrow").map(
        widener.cast,
        batched=True,
        features=features,
        new_fingerprint=fingerprint,
        cache_file_name=file,
        desc="Widening",
    )
    return result.with_format(
        dataset._format_type,
        dataset._format_columns,
        dataset._output_all_columns,
        format_kwargs=dataset._format_kwargs,
    )
