"""Check the arguments of `dataloader`, and build it."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch.utils.data import DataLoader

import datasets

from ..features import kinds
from .collating import Collator
from .padding import Padding, Tokenizer, values_for
from .sources import DatasetSource, StreamSource


def padding_for(
    pad: Mapping[str, float] | Tokenizer | None, side: str | None, multiple: int | None, axis: int | None
) -> Padding:
    if side is None:
        side = getattr(pad, "padding_side", "right")
    if side not in ("left", "right"):
        raise ValueError(f"pad_side={side!r} is unknown. Use 'left' or 'right'.")
    if multiple is not None and not (isinstance(multiple, int) and multiple > 0):
        raise ValueError(f"pad_to_multiple_of={multiple!r} must be a positive int.")
    if axis is not None and not isinstance(axis, int):
        raise ValueError(f"pad_axis={axis!r} must be an int.")
    if pad is None or isinstance(pad, Mapping):
        return Padding(dict(pad or {}), side, multiple or 1, axis)
    if not hasattr(pad, "pad_token_id"):
        raise TypeError(f"pad={pad!r} must be a tokenizer, or map columns to values, as in pad={{'input_ids': 0}}.")
    return Padding(values_for(pad), side, multiple or 1, axis, is_from_tokenizer=True)


def build(
    ds: datasets.Dataset | datasets.IterableDataset,
    batch_size: int,
    shuffle: bool,
    padding: Padding,
    keywords: dict[str, Any],
) -> DataLoader:
    if not isinstance(ds, (datasets.Dataset, datasets.IterableDataset)):
        hint = f" Pick one of its splits, {list(ds)}." if isinstance(ds, dict) else ""
        raise TypeError(f"dataloader takes a Dataset or an IterableDataset, not {type(ds).__name__}.{hint}")
    if shuffle and isinstance(ds, datasets.IterableDataset):
        raise ValueError("A stream cannot be sampled. In place of shuffle=True, pass ds.shuffle(buffer_size=...).")
    collate_fn = keywords.pop("collate_fn", None)
    if collate_fn is not None:
        if padding.values:
            raise ValueError("collate_fn= makes the batch, so pad= would do nothing. Pass one of the two.")
        return DataLoader(ds, batch_size, shuffle, collate_fn=collate_fn, **keywords)
    if batch_size is None:
        raise ValueError("dataloader makes its own batches. For batch_size=None, use DataLoader itself.")

    format = _format_of(ds)
    if format not in (None, "torch", "numpy", "custom"):
        raise ValueError(f"dataloader cannot make torch batches of the {format} format. Use with_format('torch').")
    collator = Collator(padding)
    if format != "custom" and ds.features is not None and _reads_its_columns(ds):
        padding.check_names(_paths(ds.features))
    if isinstance(ds, datasets.IterableDataset):
        return DataLoader(StreamSource(ds, batch_size), batch_size, collate_fn=collator, **keywords)
    if format is None:
        ds = ds.with_format("torch", ds.format["columns"], ds.format["output_all_columns"])
    return DataLoader(DatasetSource(ds), batch_size, shuffle, collate_fn=collator, **keywords)


def _format_of(ds: datasets.Dataset | datasets.IterableDataset) -> str | None:
    if isinstance(ds, datasets.IterableDataset):
        return getattr(ds._formatting, "format_type", None)
    format: str | None = ds.format["type"]
    return format


def _reads_its_columns(ds: datasets.Dataset | datasets.IterableDataset) -> bool:
    """A subclass may add others."""
    return type(ds) in (datasets.Dataset, datasets.IterableDataset)


def _paths(features: kinds.ByName) -> Iterator[str]:
    for name, feature in features.items():
        yield name
        yield from (f"{name}.{path}" for path in _paths(kinds.fields_of(feature)))
