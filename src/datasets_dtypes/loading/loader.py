"""Check the arguments of `dataloader`, and build it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from torch.utils.data import DataLoader

import datasets

from .collating import Collator
from .sources import DatasetSource, StreamSource, collate_stream


def build(
    ds: Any, batch_size: int, shuffle: bool, pad: Any, pad_side: str, multiple: int | None, keywords: dict[str, Any]
) -> Any:
    if not isinstance(ds, (datasets.Dataset, datasets.IterableDataset)):
        hint = f" Pick one of its splits, {list(ds)}." if isinstance(ds, dict) else ""
        raise TypeError(f"dataloader takes a Dataset or an IterableDataset, not {type(ds).__name__}.{hint}")
    if keywords.pop("collate_fn", None) is not None or batch_size is None:
        raise ValueError(
            "dataloader makes its own batches. For collate_fn= or batch_size=None, use DataLoader itself."
        )
    if not isinstance(pad, Mapping):
        raise TypeError(f"pad={pad!r} must map columns to values, as in pad={{'input_ids': 0}}.")
    if pad_side not in ("left", "right"):
        raise ValueError(f"pad_side={pad_side!r} is unknown. Use 'left' or 'right'.")
    if multiple is not None and not (isinstance(multiple, int) and multiple > 0):
        raise ValueError(f"pad_to_multiple_of={multiple!r} must be a positive int.")
    collator = Collator(dict(pad), pad_side, multiple or 1)

    is_stream = isinstance(ds, datasets.IterableDataset)
    format = getattr(ds._formatting, "format_type", None) if is_stream else ds.format["type"]
    if format not in (None, "torch", "numpy", "custom"):
        raise ValueError(f"dataloader cannot make torch batches of the {format} format. Use with_format('torch').")
    if format != "custom" and ds.column_names is not None:
        collator.check_names(ds.column_names)
    if not is_stream:
        ds = ds if format else ds.with_format("torch", ds.format["columns"], ds.format["output_all_columns"])
        return DataLoader(DatasetSource(ds, collator), batch_size, shuffle, collate_fn=collator, **keywords)
    if shuffle:
        raise ValueError("A stream cannot be sampled. In place of shuffle=True, pass ds.shuffle(buffer_size=...).")
    source = StreamSource(ds, collator, batch_size)
    return DataLoader(source, batch_size, collate_fn=partial(collate_stream, collator), **keywords)
