"""The lines of the pull requests that stand alone. `speed.py` says how to read them."""

from typing import Optional

from datasets import Dataset
from datasets.features.features import _ArrayXD, require_decoding
from datasets.formatting import Formatter, get_formatter
from datasets.iterable_dataset import FormattingConfig


def in_flatten_indices(self, features):
    # Copy the stored values, and not what a format or a transform makes of them. `transmit_format` restores that.
    # With no format, the writer also checks and encodes them for the new features.
    dataset = self.with_format("arrow" if features is None else None)


def in_column(_MAX_BATCH_ROWS, _MAX_BATCH_BYTES):
    # Iteration reads this far ahead at most. The bytes are those of rows of the mean size.
    _MAX_BATCH_ROWS = 256
    _MAX_BATCH_BYTES = 64 << 10


def _can_read_in_batches(self) -> bool:
    """Tell whether a batch holds the same values as its rows, with nothing decoded ahead of its turn."""
    if not isinstance(self.source, Dataset) or self.source._format_type is not None:
        return False
    # An ArrayXD goes through NumPy, where a null changes the other rows of its batch.
    return not require_decoding(self.features) and not isinstance(self.features, _ArrayXD)


def _iter_in_batches(self):
    source = self.source._fast_select_column(self.column_name)
    row_bytes = source.data.nbytes // max(source.data.num_rows, 1)
    rows_that_fit = self._MAX_BATCH_BYTES // max(row_bytes, 1)
    batch_size = max(1, min(rows_that_fit, self._MAX_BATCH_ROWS))
    for batch in source.iter(batch_size):
        yield from batch[self.column_name]


def in_column_iter(self):
    if self._can_read_in_batches():
        yield from self._iter_in_batches()
        return


def in_formatting_config():
    format_kwargs: Optional[dict] = None  # a default on the class, so that older pickles have it too


def make_formatter(self, **kwargs) -> Formatter:
    return get_formatter(self.format_type, **kwargs, **(self.format_kwargs or {}))


def in_with_format(type, format_kwargs):
    if "columns" in format_kwargs or "output_all_columns" in format_kwargs:
        raise TypeError("The format of an IterableDataset applies to all its columns. Use `select_columns` first.")
    formatting = FormattingConfig(format_type=type, format_kwargs=format_kwargs)
    if format_kwargs:
        formatting.make_formatter()  # so that a format that takes no keywords fails here, and not at the first row


def in_batch(self):
    format_kwargs = (self._formatting and self._formatting.format_kwargs) or {}


def in_concatenate(dsets):
    all_format_kwargs = [dset._formatting.format_kwargs or {} for dset in dsets]
    has_same_kwargs = all(format_kwargs == all_format_kwargs[0] for format_kwargs in all_format_kwargs)
