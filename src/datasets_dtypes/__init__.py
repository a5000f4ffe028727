"""Make Hugging Face `datasets` return the dtypes that its features declare.

Installing the package is enough. These functions are for training batches, for the migration, and for where the
import hook cannot run.
"""

from collections.abc import Callable, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

from .activation import Status, install, status, uninstall
from .training.trainer import ResumesStreams


if TYPE_CHECKING:
    from torch.utils.data import DataLoader

    from datasets import Dataset, IterableDataset

    from .auditing.report import Report
    from .training.padding import Pad

__all__ = ["ResumesStreams", "Status", "audit", "collator", "dataloader", "install", "status", "uninstall"]


def audit(dataset: Any, format: str | None = None, *, split: str | None = None, limit: int | None = None) -> "Report":
    """Report how legacy dtypes and declared dtypes differ on a dataset, a stream, or a dict of either.

    `format` defaults to the dataset's own tensor format, or else numpy. `limit` is the most rows to read of a split.
    """
    from .auditing.scan import scan  # late, so that importing this package does not import `datasets`

    return scan(dataset, format, split, limit)


def dataloader(
    ds: "Dataset | IterableDataset",
    batch_size: int = 1,
    shuffle: bool = False,
    *,
    pad: "Pad" = None,
    pad_side: str | None = None,
    pad_to_multiple_of: int | None = None,
    pad_to: int | None = None,
    pad_axis: int | None = None,
    masks: Mapping[str, str] | None = None,
    causal: bool = False,
    **kwargs: Any,
) -> "DataLoader[Any]":
    """Return a torch `DataLoader` over a dataset or a stream, which reads each batch whole.

    The batches equal those of the default collate. It pads as `collator` does, but keeps the names and dtypes of the
    columns. The other keywords are those of `DataLoader`.
    With no format and no `collate_fn`, `ds` is read as torch.
    """
    from .training import loader
    from .training.padding import Padding

    padding = Padding(pad, pad_side, pad_to_multiple_of, pad_to, pad_axis, masks)
    return loader.build(ds, batch_size, shuffle, padding, causal, kwargs)


def collator(
    pad: "Pad" = None,
    *,
    pad_side: str | None = None,
    pad_to_multiple_of: int | None = None,
    pad_to: int | None = None,
    pad_axis: int | None = None,
    masks: Mapping[str, str] | None = None,
    causal: bool = False,
    format: str = "torch",
) -> Callable[[Any], MutableMapping[str, Any]]:
    """Return a function that makes a padded batch of a list of rows or a dict of columns, for `Trainer` or a loop.

    `pad` maps each ragged column to the value that it is padded with. A tokenizer in its place gives the batches of
    transformers' `DataCollatorWithPadding`, and a list of the two pads the columns of both. `masks` maps a padded
    column to the name of a new one, which is true where that is not padding. `causal` adds `labels`: the
    `input_ids`, with -100 for padding. `format` is "torch", "numpy" or "jax".
    """
    from .training import collating
    from .training.padding import Padding

    if format not in collating.FORMATS:
        raise ValueError(f"format={format!r} is unknown. Use one of {', '.join(map(repr, collating.FORMATS))}.")
    padding = Padding(pad, pad_side, pad_to_multiple_of, pad_to, pad_axis, masks)
    return collating.Collator(padding, format, is_causal=causal)
