"""Columns of a batch -> what torch's default collate makes of its rows, with ragged columns padded."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import default_collate

from ..adapters.reading.formatter import Conversion
from ..arrays import casts, layout, leaf_values, plan


class _Padded(NamedTuple):
    values: Any


@dataclass(frozen=True)
class Collator:
    pad: Mapping[str, Any]
    pad_side: str
    multiple: int

    def check_names(self, columns: Iterable[str]) -> None:
        if unknown := self.pad.keys() - set(columns):
            raise ValueError(f"pad= names {sorted(unknown)[0]!r}, which is not a column. Use one of {list(columns)}.")

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        if self.pad:
            self.check_names(batch)
        return {name: self._column(name, values) for name, values in batch.items()}

    def _column(self, name: str, values: Any) -> Any:
        if type(values) is _Padded:
            return torch.as_tensor(values.values)
        if type(values) is np.ndarray and values.dtype.kind in "biuf":
            values = torch.as_tensor(values if values.flags.writeable else values.copy())
        if name in self.pad:
            return self._pad_tensors(name, values)
        if isinstance(values, torch.Tensor):
            return values
        try:
            return default_collate(list(values))
        except (RuntimeError, TypeError) as error:
            fix = (
                f"Its rows differ in length: give it a value to pad with, as in pad={{{name!r}: 0}}."
                if "equal size" in str(error)
                else "Replace its nulls with fill_null=, or leave it out with with_format(columns=)."
            )
            raise ValueError(f"Column {name!r} does not make a batch. {fix} ({error})") from None

    def read_column(self, conversion: Conversion, name: str, array: Any, as_row: bool = False) -> Any:
        """Pad lists of numbers straight from Arrow, with no tensor for each row."""
        if name in self.pad and layout.is_list(array.type) and not array.null_count:
            leaf = plan.innermost(conversion.reader.plan(name, array.type))
            if layout.number_dtype(array.type.value_type) is not None and isinstance(leaf, plan.Leaf):
                lists = layout.joined(array)
                return _Padded(conversion.reader.export(leaf, self._pad_lists(leaf, lists)))
        return conversion.column(name, array, as_row)

    def _pad_lists(self, leaf: plan.Leaf, lists: pa.Array) -> casts.Array:
        values, lengths = leaf_values.read(leaf, layout.flatten(lists)), layout.lengths(lists)
        places = np.arange(self._width(int(lengths.max())), dtype=np.int32)
        padded = np.full((len(lists), len(places)), self._value(leaf.path, values.dtype, leaf.limits))
        places = places if self.pad_side == "right" else places[::-1].copy()
        padded[places < lengths.astype(np.int32)[:, None]] = values
        return padded

    def _pad_tensors(self, name: str, values: Any) -> Any:
        try:
            rows = [torch.as_tensor(row) for row in values]
            longest = max(rows, key=len)
            if any(len(row) and row.shape[1:] != longest.shape[1:] for row in rows):
                raise ValueError("they differ in more than their first dimension")
        except (RuntimeError, TypeError, ValueError) as error:
            raise ValueError(
                f"Column {name!r} cannot be padded, since its rows are not all lists of numbers or of equal arrays. "
                f"Filter out its null rows, or leave it out of pad=. ({error})"
            ) from None
        dtype = longest.dtype
        for other in {row.dtype for row in rows if len(row)} - {dtype}:
            dtype = torch.promote_types(dtype, other)
        in_numpy = str(dtype).removeprefix("torch.")
        value = self._value(name, np.dtype("float32" if in_numpy.startswith(("bf", "float8")) else in_numpy))
        shape = (len(rows), self._width(len(longest)), *longest.shape[1:])
        padded = longest.new_full(shape, value.item(), dtype=dtype)
        for target, row in zip(padded, rows):
            if len(row):
                target[slice(len(row)) if self.pad_side == "right" else slice(-len(row), None)] = row
        return padded

    def _width(self, longest: int) -> int:
        return -(-longest // self.multiple) * self.multiple

    def _value(self, name: str, dtype: casts.DType, limits: casts.Limits | None = None) -> Any:
        value = np.array([self.pad[name]])
        try:
            if value.dtype.kind not in "biuf" or dtype.kind not in "biuf":
                raise casts.ValueDoesNotFit(value)
            if limits:
                limits.check(value)
            return casts.cast(value, dtype)[0]
        except casts.ValueDoesNotFit:
            raise ValueError(
                f"Column {name!r} is read as {dtype}, which cannot hold its pad value {self.pad[name]!r}. "
                f"Choose another, or widen the column with with_format(dtype={{{name!r}: ...}})."
            ) from None
