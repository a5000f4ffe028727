"""What a benchmark is. Each contender is a function that does its set-up and returns the call to time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

import datasets

from . import data


Setup = Callable[[Path], Callable[[], object]]
STOCK, OURS = "stock", "ours"
FIRST, TAG = "pull-request-1", "pull-request"
PULL_REQUEST = (FIRST, TAG)
FLATTEN_INDICES, COLUMN_ITERATION = "flatten-indices", "column-iteration"
TAGS = (*PULL_REQUEST, FLATTEN_INDICES, COLUMN_ITERATION)


@dataclass(frozen=True)
class Case:
    work: Setup  # timed on stock and with this project
    others: dict[str, Setup] = field(default_factory=dict)  # the first is the reference
    whole_column: bool = False
    trees: tuple[str, ...] = ()  # other code that runs the work too: any of TAGS
    has_peak: bool = False  # whether its memory is measured too
    on_stock: Setup | None = None  # what users of stock run in its place
    is_comparable: bool = True  # False where stock loses digits, or the contenders draw other rows


def load(folder: Path, name: str, format: str | None = "numpy") -> datasets.Dataset:
    return datasets.load_from_disk(data.save(folder, name)).with_format(format)


def values(result: object) -> list[np.ndarray]:
    """All the values of any contender's result, flat, so that results can be compared."""
    if isinstance(result, datasets.Dataset):
        return [np.array([repr(result.with_format(None)[:20]), str(len(result))])]
    if isinstance(result, pa.ChunkedArray):
        while pa.types.is_list(result.type):
            result = pa.chunked_array([chunk.flatten() for chunk in result.chunks])
        return [result.to_numpy()]
    if isinstance(result, pa.Table):
        return [array for column in result.columns for array in values(column)]
    if hasattr(result, "keys"):
        return [array for key in result.keys() for array in values(result[key])]
    if isinstance(result, list) or getattr(result, "dtype", None) == np.dtype(object):
        return [array for item in result for array in values(item)]
    return [np.ravel(np.asarray(result))]
