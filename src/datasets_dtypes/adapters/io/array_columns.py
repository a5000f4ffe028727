"""Array2D to Array5D in pandas: columns that can be compared by their dtype, and so joined and masked."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...arrays import casts
from ...mode import flag


def dtype_fields(dtype_class: Any) -> property:
    # pandas wants a tuple of names. Stock gives one name, so pandas looks up each of its letters.
    original = dtype_class._metadata
    return property(lambda _: (original,) if isinstance(original, str) and flag.mode().is_declared else original)


def joined(cls: Any, columns: Sequence[Any]) -> Any:
    # Stock joins only columns of one length, and makes each of the others a single cell.
    blocks = [column._data for column in columns]
    if len({(block.dtype, block.shape[1:]) for block in blocks}) == 1:
        return cls(np.concatenate(blocks))
    return cls(casts.objects([row for block in blocks for row in block]))


def fills_only_gaps(indices: Sequence[int], allow_fill: bool) -> bool:
    # A mask asks to fill gaps with NaN, though it has none. Stock fails in casting that NaN to an int.
    return allow_fill and (not flag.mode().is_declared or bool((np.asarray(indices) < 0).any()))
