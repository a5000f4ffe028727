"""Which columns are padded, with what, and to which shape."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Protocol, TypeAlias

import numpy as np
import pyarrow as pa
import torch

from ..arrays import casts, layout, leaf_values, plan
from ..arrays.runs import Runs


IGNORED_LABEL = -100  # torch's losses skip it
Nest: TypeAlias = "torch.Tensor | list[Nest]"  # a row: one tensor, or a list of parts that differ in shape


class Tokenizer(Protocol):
    @property
    def pad_token_id(self) -> int | None: ...


def values_for(tokenizer: Tokenizer) -> dict[str, float]:
    if tokenizer.pad_token_id is None:
        raise ValueError("The tokenizer has no pad token. Give it one: tokenizer.pad_token = tokenizer.eos_token.")
    return {
        "input_ids": tokenizer.pad_token_id,
        "token_type_ids": getattr(tokenizer, "pad_token_type_id", 0),
        "attention_mask": 0,
        "special_tokens_mask": 1,
        "labels": IGNORED_LABEL,
    }


@dataclass(frozen=True)
class Padding:
    values: Mapping[str, float]  # by column, or by the dotted name of a field
    side: str = "right"
    multiple: int = 1
    axis: int | None = None
    is_from_tokenizer: bool = False  # its columns may be absent, and its labels may be no sequences
    _ragged_axes: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))

    def check_names(self, known: Iterable[str]) -> None:
        if self.is_from_tokenizer:
            return
        known = list(known)
        for name in self.values:
            if name not in known:
                raise ValueError(f"pad= names {name!r}, which is not a column. Use one of {known}.")

    def applies_to(self, name: str, rows: Sequence[object]) -> bool:
        if name not in self.values:
            return False
        if not self.is_from_tokenizer or name != "labels":
            return True
        return all(map(_is_sequence_of_ints, rows))

    def width(self, longest: int) -> int:
        return -(-longest // self.multiple) * self.multiple

    def value(self, name: str, dtype: casts.DType, limits: casts.Limits | None = None) -> np.generic:
        if limits is None and casts.holds(dtype, self.values[name]):
            exact: np.generic = dtype.type(self.values[name])
            return exact
        value = np.array([self.values[name]])
        try:
            if value.dtype.kind not in "biuf" or dtype.kind not in "biuf":
                raise casts.ValueDoesNotFit(value)
            if limits:
                limits.check(value)
            fitted: np.generic = casts.cast(value, dtype)[0]
        except casts.ValueDoesNotFit:
            raise ValueError(
                f"Column {name!r} is read as {dtype}, which cannot hold its pad value {self.values[name]!r}. "
                f"Choose another, or widen the column with with_format(dtype={{{name!r}: ...}})."
            ) from None
        return fitted

    def suits_lists(self, name: str, type: pa.DataType) -> bool:
        """Whether `of_lists` can pad a column of this type."""
        if name not in self.values or not layout.is_list(type):
            return False
        dtype = layout.number_dtype(type.value_type)
        if self.is_from_tokenizer and name == "labels":
            return dtype is not None and dtype.kind in "iu"
        return dtype is not None

    def of_runs(self, leaf: plan.Leaf, runs: Runs) -> casts.Array | None:
        """Lists of numbers, straight from the mapped file. None if a cast has to check them."""
        if leaf.limits or leaf.nulls == "mask" or not (leaf.dtype == leaf.stored or leaf.stored.kind in "iu"):
            return None
        if not np.can_cast(leaf.stored, leaf.dtype):
            return None
        lengths = (runs.stops - runs.starts) // leaf.stored.itemsize
        width = self.width(int(lengths.max()))
        windows = runs.windows(width * leaf.stored.itemsize, at_end=self.side == "left")
        if windows is None:
            return None
        padded = windows.view(leaf.stored).astype(leaf.dtype, copy=False)
        np.putmask(padded, self._gaps(lengths, width), self.value(leaf.path, leaf.dtype))
        return padded

    def _gaps(self, lengths: casts.Array, width: int) -> casts.Array:
        """Where the padding goes. Each row is cut from one pattern, which is quicker than comparing each place."""
        pattern = np.zeros(2 * width, bool)
        if self.side == "right":
            pattern[width:] = True
            starts = width - lengths
        else:
            pattern[:width] = True
            starts = lengths
        rows: casts.Array = np.ndarray(width + 1, f"V{width}", pattern, strides=1)[starts]
        return rows.view(bool).reshape(len(lengths), width)

    def of_lists(self, leaf: plan.Leaf, lists: pa.Array) -> casts.Array:
        """Lists of numbers, straight from Arrow."""
        values = leaf_values.read(leaf, layout.flatten(lists))
        lengths = layout.lengths(lists).astype(np.int32)
        places = np.arange(self.width(int(lengths.max())), dtype=np.int32)
        padded = np.full((len(lists), len(places)), self.value(leaf.path, values.dtype, leaf.limits))
        if self.side == "left":
            places = places[::-1].copy()
        padded[places < lengths[:, None]] = values
        return padded

    def of_rows(self, name: str, values: Iterable[object]) -> torch.Tensor:
        """Rows of any number of dimensions, which may also be ragged within."""
        try:
            rows = [_as_nest(row) for row in values]
            lengths = _lengths_by_axis(rows)
        except (RuntimeError, TypeError, ValueError) as error:
            raise ValueError(
                f"Column {name!r} cannot be padded, since its rows are not all lists of numbers, nested equally deep. "
                f"Filter out its null rows, or leave it out of pad=. ({error})"
            ) from None
        shape = [max(each, default=0) for each in lengths]
        for axis in self._rounded_axes(name, lengths):
            shape[axis] = self.width(shape[axis])
        tensors = [tensor for _, tensor in _parts(rows) if isinstance(tensor, torch.Tensor)]
        # An empty Python list has no dtype of its own.
        tensors = [tensor for tensor in tensors if tensor.numel()] or tensors
        dtype = reduce(torch.promote_types, {tensor.dtype for tensor in tensors})
        value = self.value(name, _in_numpy(dtype)).item()
        padded = tensors[0].new_full((len(rows), *shape), value, dtype=dtype)
        for target, row in zip(padded, rows):
            self._place(row, target)
        return padded

    def _rounded_axes(self, name: str, lengths: list[set[int]]) -> set[int]:
        if self.axis is not None:
            if not -len(lengths) <= self.axis < len(lengths):
                raise ValueError(f"pad_axis={self.axis} is no axis of {name!r}, whose rows have {len(lengths)}.")
            return {self.axis}
        # Earlier batches count, since the rows of this one may agree by chance.
        self._ragged_axes[name].update(axis for axis, each in enumerate(lengths) if len(each) > 1)
        return {axis for axis in self._ragged_axes[name] if axis < len(lengths)} or {0}

    def _place(self, row: Nest, target: torch.Tensor) -> None:
        if isinstance(row, list):
            for part, within in zip(row, target[self._span(len(row))]):
                self._place(part, within)
        elif row.numel():
            target[tuple(map(self._span, row.shape))] = row

    def _span(self, length: int) -> slice:
        return slice(length) if self.side == "right" else slice(-length, None)


def _is_sequence_of_ints(row: object) -> bool:
    """Labels for each token. One label a row is a scalar, and several are floats."""
    try:
        tensor = torch.as_tensor(row)
    except (RuntimeError, TypeError, ValueError):
        return False
    return tensor.ndim > 0 and not (tensor.is_floating_point() and tensor.numel())


def _as_nest(row: object) -> Nest:
    if isinstance(row, np.ndarray) and row.dtype == object:
        row = row.tolist()
    if isinstance(row, (list, tuple)) and row and (isinstance(row[0], (list, tuple)) or np.ndim(row[0])):
        return [_as_nest(part) for part in row]
    tensor = torch.as_tensor(row)
    if not tensor.ndim:
        raise ValueError(f"it holds the scalar {tensor.item()!r}")
    return tensor


def _parts(rows: list[Nest], axis: int = 0) -> Iterator[tuple[int, Nest]]:
    """Each row, and each list or tensor within one, with the axis that it runs along."""
    for row in rows:
        yield axis, row
        if isinstance(row, list):
            yield from _parts(row, axis + 1)


def _lengths_by_axis(rows: list[Nest]) -> list[set[int]]:
    lengths: dict[int, set[int]] = defaultdict(set)
    depths = set()
    for first_axis, part in _parts(rows):
        shape = (len(part),) if isinstance(part, list) else tuple(part.shape)
        if isinstance(part, torch.Tensor) and part.numel():
            depths.add(first_axis + len(shape))
        for axis, length in enumerate(shape, first_axis):
            if length or 0 not in shape[: axis - first_axis]:  # within an empty list, 0 stands for any length
                lengths[axis].add(length)
            else:
                lengths.setdefault(axis, set())
    if len(depths) > 1:
        raise ValueError(f"they have {min(depths)} and {max(depths)} dimensions")
    return list(lengths.values())


def _in_numpy(dtype: torch.dtype) -> casts.DType:
    name = str(dtype).removeprefix("torch.")
    return np.dtype("float32" if name.startswith(("bf", "float8")) else name)
