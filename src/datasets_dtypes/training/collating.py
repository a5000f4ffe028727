"""Turn the rows or columns of a batch into one tensor for each column, and pad the ragged ones."""

import math
import sys
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ..adapters.gather import access
from ..adapters.reading.formatter import Conversion
from ..arrays import casts, layout, paths, plan
from ..arrays.backends import Jax
from ..arrays.casts import Array
from ..arrays.gather.table_index import TableIndex
from ..arrays.options import Options
from ..features import kinds
from ..features.reader import Reader
from . import advice, causal, ragged, rows
from .padding import Padded, Padding, Tokenizer


Batch = dict[str, Any]
FORMATS = ("torch", "numpy", "jax")


@dataclass(eq=False)
class Collator(access.Columns):
    """A collate function for any rows. Under `dataloader` it reads whole columns, and never builds the rows."""

    padding: Padding
    format: str = "torch"
    is_for_loader: bool = False  # if so, batches equal those of torch's default collate
    is_causal: bool = False
    _sizes_of_other_labels: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.is_causal and self.padding.tokenizer is None and "input_ids" not in self.padding.named:
            raise ValueError("causal=True makes labels of the padded input_ids. Pass pad=tokenizer too.")

    @property
    def tokenizer(self) -> Tokenizer | None:
        # `Trainer` saves this with the model.
        return self.padding.tokenizer

    @tokenizer.setter
    def tokenizer(self, tokenizer: Tokenizer | None) -> None:
        self.padding.tokenizer = tokenizer

    def __call__(self, batch: Sequence[Any] | Mapping[str, object]) -> MutableMapping[str, Any]:
        self.padding.follow_tokenizer()
        are_bare = not isinstance(batch, Mapping) and rows.are_bare(batch)
        columns = self._ids_alone(batch) if are_bare else self._columns_of(batch)
        for name in ("label", "label_ids") if self._matches_transformers and not self.is_causal else ():
            if name in columns:
                columns["labels"] = columns.pop(name)
        padded: dict[str, Padded] = {}
        # Labels come last: the lengths of input_ids tell labels of tokens from multi-hot labels.
        in_order = sorted(columns, key="labels".__eq__)
        done = {name: self._column(name, columns[name], padded) for name in in_order}
        result = {name: done[name] for name in columns}
        if self.padding.named:
            self.padding.check_names(path for path, _ in paths.walk(result, kinds.fields_of))
        self._check_token_aligned(result, padded)
        if self.is_causal:
            result["labels"] = self._causal_labels(result, padded)
        if not are_bare:  # transformers makes no mask for bare lists of ids
            self._add_attention_mask(result, padded)
        self._add_masks(result, padded)
        if self._matches_transformers and self.format == "torch" and "transformers" in sys.modules:
            encoding: MutableMapping[str, Any] = sys.modules["transformers"].BatchEncoding(result)  # for `.to(device)`
            return encoding
        return result

    def _ids_alone(self, batch: Any) -> dict[str, Any]:
        if not self.is_causal:
            raise TypeError("Each row must be a dict of columns. Only causal=True takes bare lists of ids.")
        return {"input_ids": list(batch)}

    def _columns_of(self, batch: Sequence[Any] | Mapping[str, object]) -> dict[str, Any]:
        columns = dict(batch if isinstance(batch, Mapping) else rows.columns_of(batch, self))
        if self.is_causal and self.tokenizer is not None:
            for name in causal.DROPPED_COLUMNS:
                if name not in self.padding.named:
                    columns.pop(name, None)
        return columns

    @property
    def _matches_transformers(self) -> bool:
        return bool(self.padding.of_tokenizer) and not self.is_for_loader

    def from_index(self, reader: Reader, index: TableIndex, names: Sequence[str], rows: Array) -> dict[str, object]:
        """Gather lists of numbers straight into the padded array."""
        finished: dict[str, object] = {}
        for name in names if self.is_for_loader and (self.padding.named or self.padding.of_tokenizer) else ():
            type = index.types[name]
            runs = index.runs(name, rows) if self.padding.can_pad_lists(name, type) else None
            if runs is not None:
                leaf = reader.leaf(name, type)
                if (padded := self.padding.pad_runs(leaf, runs)) is not None:
                    padded.values = reader.export(leaf, padded.values)
                    finished[name] = padded
        return finished

    def from_arrow(self, conversion: Conversion, name: str, array: layout.ArrowColumn, as_row: bool) -> object:
        """Pad lists of numbers straight from Arrow, without making a tensor for each row."""
        if self.is_for_loader and self.padding.can_pad_lists(name, array.type) and not array.null_count:
            leaf = conversion.reader.leaf(name, array.type)
            if (padded := self.padding.pad_lists(leaf, layout.joined(array))) is not None:
                padded.values = conversion.reader.export(leaf, padded.values)
                return padded
        return conversion.column(name, array, as_row)

    def _column(self, path: str, values: Any, padded: dict[str, Padded]) -> object:
        if type(values) is not Padded:
            if (fields := self._fields(path, values)) is not None:
                return {name: self._column(f"{path}.{name}", each, padded) for name, each in fields.items()}
            if not self._is_padded(path, values, padded):
                return self._stacked(path, values)
            values = self.padding.pad_rows(path, values, widens_ints=self._matches_transformers)
        padded[path] = values
        return self._exported(path, values.values)

    def _fields(self, path: str, values: Any) -> dict[str, list[Any]] | None:
        """Return the fields of a struct, or of a list of structs that is padded."""
        if _is_stacked(values):
            return None
        first = values[0]
        if type(first) is dict:
            are_alike = all(type(row) is dict and row.keys() == first.keys() for row in values)
            return {name: [row[name] for row in values] for name in first} if are_alike else None
        if not any(f"{name}.".startswith(f"{path}.") for name in self.padding.named):
            return None
        if not all(isinstance(row, (list, np.ndarray)) and getattr(row, "ndim", 1) for row in values):
            return None
        item = next((row[0] for row in values if len(row)), None)
        if type(item) is not dict:
            return None
        return {name: [[each and each[name] for each in row] for row in values] for name in item}

    def _is_padded(self, path: str, values: Any, padded: Mapping[str, Padded]) -> bool:
        if self.padding.value_for(path) is None:
            return False
        if self.padding.may_be_multi_hot(path):
            return self._are_token_labels(values, padded.get("input_ids"))
        # A struct's name stands for those of its fields that hold lists of numbers.
        return path in self.padding.named or path in self.padding.of_tokenizer or advice.are_lists_of_numbers(values)

    def _are_token_labels(self, values: Any, tokens: Padded | None) -> bool:
        """Return whether each token has a label. Class numbers, floats and multi-hot labels are not padded."""
        if type(values[0]) is int or not advice.are_lists_of_numbers(values):
            return False
        lengths = list(map(len, values))
        if len(set(lengths)) > 1 or not lengths[0]:
            return True
        try:
            stacked = ragged.as_array(values if _is_stacked(values) else [ragged.as_array(row) for row in values])
        except ValueError:  # ragged within, as for multiple choices
            return True
        if ragged.numpy_dtype(stacked).kind not in "iu":
            return False
        is_multi_hot = stacked.ndim == 2 and stacked.min() >= 0 and stacked.max() <= 1
        if self.padding.length is not None and not is_multi_hot:  # `pad_to` promises one shape for all batches
            return True
        size = stacked.shape[-1]
        if tokens is None or (tokens.lengths != size).any():
            self._sizes_of_other_labels.add(size)  # a later batch may have as many tokens by chance
        return size not in self._sizes_of_other_labels

    def _stacked(self, path: str, values: Any) -> object:
        if _is_stacked(values):
            return self._exported(path, values)
        values = list(values)
        if not self.is_for_loader and set(map(type, values)) == {int} and max(map(abs, values)) < 2**63:
            return self._exported(path, np.array(values, np.int64))
        try:
            if self.is_for_loader and not self.padding.may_be_multi_hot(path):
                return _torch().utils.data.default_collate(_with_torch_strides(values))
            if advice.is_text(values):
                return values
            stacked = _stack(values)
        except (KeyError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(
                f"Column {path!r} does not make a batch. {advice.for_column(path, values, self.padding)} ({error})"
            ) from None
        return self._exported(path, stacked)

    def _exported(self, path: str, values: Any) -> object:
        if self._matches_transformers:
            values = _in_model_dtypes(path, values)
        if self.format == "torch":
            return values if ragged.is_torch(values) else _torch().from_numpy(_for_torch(values))
        values = np.asarray(ragged.as_array(values))
        return values if self.format == "numpy" else _jax_reader(Jax().settings()).format_value(path, values)

    def _check_token_aligned(self, batch: Batch, padded: Mapping[str, Padded]) -> None:
        """Raise if a column that has a value for each token, such as `bbox`, is shorter than the padded tokens."""
        for name in advice.tokenizer_pad_values(self.tokenizer, batch):
            if name in padded or "input_ids" not in padded:
                continue
            if batch[name].shape[1] < batch["input_ids"].shape[1]:
                raise ValueError(
                    f"Column {name!r} is shorter than the padded input_ids. "
                    f"Pad it too, with {advice.pad_argument(name, self.padding)}."
                )

    def _add_attention_mask(self, batch: Batch, padded: Mapping[str, Padded]) -> None:
        if self.padding.makes_attention_mask and "input_ids" in padded and "attention_mask" not in batch:
            mask = self.padding.value_mask(padded["input_ids"]).astype(np.int64)
            batch["attention_mask"] = self._mask("attention_mask", mask, padded["input_ids"])

    def _add_masks(self, batch: Batch, padded: Mapping[str, Padded]) -> None:
        for name, mask_name in self.padding.masks.items():
            source = next((each for path, each in padded.items() if f"{path}.".startswith(f"{name}.")), None)
            if source is None:
                raise ValueError(f"masks= names {name!r}, which is not padded. Use one of {list(padded)}.")
            if mask_name in batch:
                raise ValueError(f"masks= would overwrite the column {mask_name!r}. Choose another name.")
            batch[mask_name] = self._mask(mask_name, self.padding.axis_mask(source), source)

    def _causal_labels(self, batch: Batch, padded: Mapping[str, Padded]) -> object:
        if "input_ids" not in padded:
            raise ValueError(
                f"causal=True needs a column 'input_ids', and the rows have {list(batch)}. Tokenize first."
            )
        tokens = padded["input_ids"]
        ids = _on_host(tokens.values)
        targets = _on_host(batch["labels"]) if hasattr(batch.get("labels"), "dtype") else None
        if "labels" in batch and (targets is None or targets.shape != ids.shape or targets.dtype.kind not in "iu"):
            return batch["labels"]  # these are not labels of tokens
        is_token = self.padding.value_mask(tokens)
        if "attention_mask" in batch and (mask := _on_host(batch["attention_mask"])).shape == ids.shape:
            is_token = np.logical_and(is_token, mask)
        elif self.tokenizer is not None:
            is_token = np.logical_and(is_token, causal.are_tokens(ids, self.tokenizer))
        return self._mask("labels", causal.labels(ids if targets is None else targets, is_token), tokens)

    def _mask(self, name: str, mask: Array, source: Padded) -> object:
        exported: Any = self._exported(name, mask)
        if ragged.is_torch(source.values) and ragged.is_torch(exported):
            return exported.to(source.values.device)
        return exported


@cache
def _torch() -> Any:
    return import_module("torch")


@cache
def _jax_reader(_has_x64: object) -> Reader:
    return Reader(plan.Planner(Options(), Jax()))


def _on_host(values: Any) -> Array:
    array: Array = values.numpy(force=True) if ragged.is_torch(values) else np.asarray(values)
    return array


def _has_torch_strides(values: Array) -> bool:
    """Return whether torch takes these strides. NumPy calls an axis of size 1 contiguous whatever its stride is."""
    return min(values.strides, default=0) >= 0 and math.gcd(*values.strides) % values.itemsize == 0


def _for_torch(values: Array) -> Array:
    """Return the array, or a copy if its memory cannot be that of a contiguous tensor."""
    is_usable = values.flags.writeable and values.flags.c_contiguous and _has_torch_strides(values)
    return values if is_usable else values.copy()


def _with_torch_strides(row: Any) -> Any:
    """Copy each array whose strides torch's default collate refuses, such as a flipped image."""
    if type(row) is np.ndarray and row.dtype.kind in "biufc":
        return row if _has_torch_strides(row) else row.copy()
    if type(row) is list and row and type(row[0]) in (list, np.ndarray):
        return list(map(_with_torch_strides, row))
    return row


def _is_stacked(values: Any) -> bool:
    return hasattr(values, "dtype") and (not isinstance(values, np.ndarray) or values.dtype.kind in "biuf")


def _stack(rows: list[Any]) -> Any:
    if ragged.is_torch(rows[0]):
        return _torch().stack(rows)
    if any(map(np.ma.is_masked, rows)):
        raise ValueError("it holds a masked value")
    stacked = ragged.as_array(rows)
    if stacked.dtype.kind not in "biufc":
        raise TypeError(f"its values are of dtype {stacked.dtype}")
    return stacked


def _in_model_dtypes(path: str, values: Any) -> Any:
    """Cast to int64 and float32, which transformers' collators give."""
    if type(values) is np.ndarray and values.dtype == np.int64:
        return values
    stored = ragged.numpy_dtype(values)
    wanted = np.dtype({"i": "int64", "u": "int64", "f": "float32"}.get(stored.kind, stored))
    values = ragged.as_array(values)
    if ragged.is_torch(values):
        return values.to(getattr(_torch(), wanted.name))
    try:
        return casts.cast(values, wanted)
    except casts.ValueDoesNotFit as error:
        raise ValueError(
            f"Column {path!r} holds {error.value!r}, which {wanted} cannot hold. "
            "To keep each column's dtype, pass a dict to pad= in place of the tokenizer."
        ) from None
