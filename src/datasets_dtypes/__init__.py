"""Make Hugging Face `datasets` return the dtypes that its features declare.

Installing the package is enough. These functions are for training batches, for the migration, and for where the
import hook cannot run.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .activation import Status, install, status, uninstall


if TYPE_CHECKING:
    from torch.utils.data import DataLoader

    from datasets import Dataset, IterableDataset

    from .auditing.report import Report
    from .loading.padding import Tokenizer

__all__ = ["Status", "audit", "dataloader", "install", "status", "uninstall"]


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
    pad: "Mapping[str, float] | Tokenizer | None" = None,
    pad_side: str | None = None,
    pad_to_multiple_of: int | None = None,
    pad_axis: int | None = None,
    **kwargs: Any,
) -> "DataLoader[Any]":
    """A torch `DataLoader` over a dataset or a stream, whose batches are read whole and equal the default collate's.

    `pad` is a tokenizer, or maps each ragged column to the value with which it is padded to the batch's longest row.
    The other keywords are those of `DataLoader`. With no format and no `collate_fn`, `ds` is read as torch.
    """
    from .loading import loader

    padding = loader.padding_for(pad, pad_side, pad_to_multiple_of, pad_axis)
    return loader.build(ds, batch_size, shuffle, padding, kwargs)
