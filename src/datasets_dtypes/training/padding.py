"""Which columns are padded, with what, and to which shape."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from ..arrays import arrow_bugs, casts, layout, leaf_values, plan
from ..arrays.gather.runs import Runs
from . import ragged


IGNORED_LABEL = -100  # torch's losses skip it


@dataclass
class Padded:
    values: Any
    lengths: casts.Array  # of the rows, along the padded axis
    axis: int = 0  # within a row
    rows: list[ragged.RaggedRow] | None = None  # if they have several axes


class Tokenizer(Protocol):
    @property
    def pad_token_id(self) -> int | None: ...


Pad: TypeAlias = Mapping[str, float] | Tokenizer | Sequence[Mapping[str, float] | Tokenizer] | None


class Padding:
    """The padding arguments that `dataloader` and `collator` share."""

    def __init__(
        self,
        pad: Pad,
        side: str | None,
        multiple: int | None,
        length: int | None,
        axis: int | None,
        masks: Mapping[str, str] | None,
    ) -> None:
        self.named, self.tokenizer = _split(pad)  # `named` is by column, or by the dotted name of a field
        if side not in (None, "left", "right"):
            raise ValueError(f"pad_side={side!r} is unknown. Use 'left' or 'right'.")
        for option, value in {"pad_to_multiple_of": multiple, "pad_to": length}.items():
            if value is not None and not (isinstance(value, int) and value > 0):
                raise ValueError(f"{option}={value!r} must be a positive int.")
        if length and multiple and length % multiple:
            raise ValueError(f"pad_to={length} is no multiple of pad_to_multiple_of={multiple}. Pass one of the two.")
        if axis is not None and not isinstance(axis, int):
            raise ValueError(f"pad_axis={axis!r} must be an int.")
        if masks is not None and not isinstance(masks, Mapping):
            raise TypeError(f"masks={masks!r} must map columns to new names, as in masks={{'points': 'is_real'}}.")
        if (length or masks) and not self.named and self.tokenizer is None:
            raise ValueError("pad_to= and masks= apply to the columns that pad= names, as in pad={'input_ids': 0}.")
        self.named_side = side
        self.multiple = multiple or 1
        self.length = length
        self.axis = axis
        self.masks = dict(masks or {})
        # `follow_tokenizer` sets these three.
        self.of_tokenizer: Mapping[str, float] = {}  # pad values; a batch may lack these columns
        self.side = "right"
        self.makes_attention_mask = False
        self._ragged_axes: dict[str, set[int]] = defaultdict(set)

    def follow_tokenizer(self) -> None:
        """Read the tokenizer's settings again for each batch, since scripts change them after the collator is made."""
        tokenizer = self.tokenizer
        self.side = self.named_side or getattr(tokenizer, "padding_side", "right")
        if self.side not in ("left", "right"):
            raise ValueError(f"The tokenizer's padding_side={self.side!r} is unknown. Use 'left' or 'right'.")
        if tokenizer is None:
            return
        pad_id = tokenizer.pad_token_id
        if pad_id is None:
            raise ValueError("The tokenizer has no pad token. Give it one: tokenizer.pad_token = tokenizer.eos_token.")
        self.makes_attention_mask = "attention_mask" in getattr(tokenizer, "model_input_names", ["attention_mask"])
        self.of_tokenizer = {
            "input_ids": pad_id,
            "token_type_ids": getattr(tokenizer, "pad_token_type_id", 0),
            "attention_mask": 0,
            "special_tokens_mask": 1,
            "labels": IGNORED_LABEL,
        }

    def check_names(self, known: Iterable[str]) -> None:
        known = list(known)
        for name in self.named:
            if name not in known:
                raise ValueError(f"pad= names {name!r}, which is not a column. Use one of {known}.")

    def value_for(self, path: str) -> float | None:
        """Return the pad value of the column or field itself, or of a struct around it."""
        name = path
        while name and name not in self.named:
            name = name.rpartition(".")[0]
        return self.named[name] if name else self.of_tokenizer.get(path)

    def may_be_multi_hot(self, name: str) -> bool:
        return name == "labels" and name in self.of_tokenizer and name not in self.named

    def _width(self, name: str, longest: int) -> int:
        if self.length is None:
            return -(-longest // self.multiple) * self.multiple
        if longest > self.length:
            raise ValueError(
                f"Column {name!r} has a row of length {longest}, which is over pad_to={self.length}. "
                "Truncate its rows, or raise pad_to."
            )
        return self.length

    def _fill(self, name: str, dtype: casts.DType, limits: casts.Limits | None = None) -> np.generic:
        given: Any = self.value_for(name)
        if limits is None and dtype.kind in "biuf" and casts.holds(dtype, given):
            exact: np.generic = dtype.type(given)
            return exact
        value = np.array([given])
        try:
            if value.dtype.kind not in "biuf" or dtype.kind not in "biuf":
                raise casts.ValueDoesNotFit(value)
            if limits:
                limits.check(value)
            fitted: np.generic = casts.cast(value, dtype)[0]
        except casts.ValueDoesNotFit:
            raise ValueError(
                f"Column {name!r} is read as {dtype}, which cannot hold its pad value {given!r}. "
                f"Choose another, or widen the column with with_format(dtype={{{name!r}: ...}})."
            ) from None
        return fitted

    def can_pad_lists(self, name: str, type: pa.DataType) -> bool:
        """Return whether `pad_runs` and `pad_lists` can pad a column of this type."""
        if self.value_for(name) is None or not layout.is_list(type) or self.axis not in (None, 0, -1):
            return False
        dtype = layout.number_dtype(type.value_type)
        return dtype is not None and (dtype.kind in "iu" or not self.may_be_multi_hot(name))

    def pad_runs(self, leaf: plan.Leaf, runs: Runs) -> Padded | None:
        """Pad lists of numbers straight from the mapped file. Return None if a cast has to check them."""
        if leaf.limits or leaf.nulls == "mask" or not (leaf.dtype == leaf.stored or leaf.stored.kind in "iu"):
            return None
        lengths = (runs.stops - runs.starts) // leaf.stored.itemsize
        if not np.can_cast(leaf.stored, leaf.dtype) or self._may_be_multi_hot_batch(leaf.path, lengths):
            return None
        width = self._width(leaf.path, int(lengths.max()))
        windows = runs.windows(width * leaf.stored.itemsize, at_end=self.side == "left")
        if windows is None:
            return None
        padded = windows.view(leaf.stored).astype(leaf.dtype, copy=False)
        np.putmask(padded, self._length_mask(lengths, width, of_padding=True), self._fill(leaf.path, leaf.dtype))
        return Padded(padded, lengths)

    def pad_lists(self, leaf: plan.Leaf, lists: pa.Array) -> Padded | None:
        """Pad lists of numbers straight from Arrow."""
        lengths = layout.lengths(lists)
        if self._may_be_multi_hot_batch(leaf.path, lengths):
            return None
        values = leaf_values.read(leaf, arrow_bugs.flatten(lists))
        return self._pad_concatenated(leaf.path, values, lengths, leaf.limits)

    def _may_be_multi_hot_batch(self, name: str, lengths: casts.Array) -> bool:
        return self.may_be_multi_hot(name) and lengths.min() == lengths.max()

    def _pad_concatenated(
        self, name: str, values: casts.Array, lengths: casts.Array, limits: casts.Limits | None = None
    ) -> Padded:
        width = self._width(name, int(lengths.max()))
        padded = np.full((len(lengths), width), self._fill(name, values.dtype, limits))
        padded[self._length_mask(lengths, width)] = values
        return Padded(padded, lengths)

    def _length_mask(self, lengths: casts.Array, width: int, of_padding: bool = False) -> casts.Array:
        """Return a mask of shape (rows, width) that is True at the values, or with `of_padding` at the padding.

        Each row is a window into one pattern of True and False, which is faster than comparing indices with lengths.
        """
        if not width:
            return np.zeros((len(lengths), 0), bool)
        is_right = self.side == "right"
        pattern = np.zeros(2 * width, bool)
        pattern[slice(width, None) if is_right == of_padding else slice(width)] = True
        windows: casts.Array = np.ndarray(width + 1, f"V{width}", pattern, strides=1)
        rows: casts.Array = windows[width - lengths if is_right else lengths]
        return rows.view(bool).reshape(len(lengths), width)

    def axis_mask(self, padded: Padded) -> casts.Array:
        """Return a mask of shape (rows, length of the padded axis) that is False at the padding."""
        return self._length_mask(padded.lengths, padded.values.shape[padded.axis + 1])

    def value_mask(self, padded: Padded) -> casts.Array:
        """Return a mask of the batch's whole shape that is False at the padding."""
        if padded.rows is None:
            return self.axis_mask(padded)
        mask = np.zeros(padded.values.shape, bool)
        for row, target in zip(padded.rows, mask):
            ragged.place(row, target, self.side, as_mask=True)
        return mask

    def pad_rows(self, name: str, values: Sequence[Any], widens_ints: bool) -> Padded:
        """Pad rows of any number of dimensions, which may also be ragged within."""
        if self.axis in (None, 0, -1) and ragged.are_int_lists(values) and set(map(type, values)) == {list}:
            counts = list(map(len, values))
            ints = ragged.padded_ints(values, self._width(name, max(counts)), self.value_for(name), self.side)
            if ints is not None:
                return Padded(ints, np.array(counts))
        try:
            rows = [ragged.as_ragged_row(row) for row in values]
            lengths = ragged.lengths_by_axis(rows)
            prototype = ragged.dtype_prototype(rows, are_typed=hasattr(values[0], "dtype"))
        except (RuntimeError, TypeError, ValueError) as error:
            raise ValueError(
                f"Column {name!r} cannot be padded, since its rows are not all lists of numbers, nested equally deep. "
                f"Filter out its null rows, or leave it out of pad=. ({error})"
            ) from None
        if widens_ints and isinstance(prototype, np.ndarray) and casts.PROMOTED.get(prototype.dtype) == np.int64:
            prototype = prototype.astype(np.int64)
        axes = self._padded_axes(name, lengths)
        sizes = np.array([ragged.length_along(row, axes[0]) for row in rows])
        if len(lengths) == 1 and isinstance(prototype, np.ndarray):
            return self._pad_concatenated(name, np.concatenate(rows, dtype=prototype.dtype, casting="unsafe"), sizes)
        shape = [max(each, default=0) for each in lengths]
        for axis in axes:
            shape[axis] = self._width(name, shape[axis])
        fill = self._fill(name, ragged.numpy_dtype(prototype))
        shape.insert(0, len(rows))
        padded = prototype.new_full(shape, fill.item()) if ragged.is_torch(prototype) else np.full(shape, fill)
        for number, row in enumerate(rows):
            ragged.place(row, padded[number], self.side)
        return Padded(padded, sizes, axes[0], rows)

    def _padded_axes(self, name: str, lengths: list[set[int]]) -> list[int]:
        """Return the axes that are rounded up, or brought to the fixed length."""
        is_tokens = name in self.of_tokenizer and name not in self.named
        if self.axis is not None and not (is_tokens and self.named):
            if not -len(lengths) <= self.axis < len(lengths):
                raise ValueError(f"pad_axis={self.axis} is no axis of {name!r}, whose rows have {len(lengths)}.")
            return [self.axis % len(lengths)]
        if is_tokens:
            return [len(lengths) - 1]
        # Axes that were ragged in earlier batches count too, since this batch's rows may have one length by chance.
        self._ragged_axes[name].update(axis for axis, each in enumerate(lengths) if len(each) > 1)
        return sorted(axis for axis in self._ragged_axes[name] if axis < len(lengths)) or [0]


def _split(pad: Pad) -> tuple[dict[str, float], Tokenizer | None]:
    named: dict[str, float] = {}
    tokenizer: Tokenizer | None = None
    for part in pad if isinstance(pad, (list, tuple)) else [pad]:
        if isinstance(part, Mapping):
            named.update(part)
        elif hasattr(part, "pad_token_id") and tokenizer is None:
            tokenizer = part
        elif part is not None:
            raise TypeError(
                f"pad={pad!r} must be a tokenizer, map columns to values, as in pad={{'input_ids': 0}}, "
                "or be a list of one tokenizer and such a dict."
            )
    return named, tokenizer
