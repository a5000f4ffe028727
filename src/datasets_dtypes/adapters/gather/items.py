"""Pick the reader for `ds[key]`, by the format of the dataset."""

from typing import Any

from ...arrays.backends import BACKENDS
from .. import internals
from . import access, python_format, query


def can_read(dataset: internals.Dataset, key: object) -> bool:
    return query.can_read(dataset, key) or access.can_read(dataset, key)


def getitem(dataset: internals.Dataset, key: object) -> object:
    if dataset._format_type in BACKENDS:
        return access.getitem(dataset, key)
    read = python_format.read if dataset._format_type in (None, "custom") else query.read
    return read(dataset, key, dataset._format_columns, dataset._output_all_columns)


def can_read_items(dataset: internals.Dataset) -> bool:
    # Stock splits a transform's batch into rows, since a transform can return any type.
    return dataset._format_type is None or access.can_read(dataset)


def getitems(dataset: internals.Dataset, keys: list[int]) -> list[dict[str, Any]]:
    """Return the rows of a `DataLoader` batch.

    Iterating splits a tensor in one call, where indexing takes a call for each row.
    """
    batch = dataset[keys]
    return [dict(zip(batch, row)) for row in zip(*batch.values())]
