"""Format the rows of a stream that has no Arrow tables, for a function or for the reader."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from datasets.features.features import Image, require_decoding

from ...arrays import casts, interop
from ...arrays.layout import ArrowColumn
from ...arrays.options import AS_STORED
from ...features import fit, kinds, number_types, to_arrow
from ...features.kinds import Feature
from ...features.reader import Reader
from .. import internals, steps
from ..internals import Step
from ..reading import formatter
from . import stream_rows


_NOT_FOR_ARROW = (TypeError, ValueError, OverflowError, pa.ArrowException)
_WIDER_OPTIONS = {"uint64": "int_dtype='int64'", "float32": "float_dtype='float64'"}


class RowFormatter:
    """Formats the rows of `step`. An array brings its own dtype, and a Python value gets its last known feature's.

    Where the step has no features, narrow numbers are promoted. So no row's values decide a dtype.
    """

    def __init__(self, formatting: internals.Formatting, step: Step, is_for_function: bool = False) -> None:
        features = steps.known_features(step)
        self.features = {name: kinds.storage_feature(feature) for name, feature in features.items()}
        self.decoded = steps.decoded_columns(step)
        # The formatter's features serve only its notice, which names the narrow columns.
        undecoded = {name: feature for name, feature in features.items() if name not in self.decoded}
        self.formatter = steps.formatter_for(formatting, undecoded if step.is_typed else None)
        self.options = formatter.conversion_for(self.formatter).reader.options
        # The reader gets an array that a function made of an image in that image's dtype.
        self.image_formatter = self.formatter if is_for_function else steps.formatter_for(formatting)
        self.promotes_images = False
        if not step.is_typed:
            formatter.promote(self.formatter)
            for name, feature in self.features.items():
                self.features[name] = number_types.as_in_python(feature, partial(self._unless_named, name))

    def _unless_named(self, name: str, field: str, dtype: casts.DType) -> casts.DType | None:
        """Return the promoted dtype for a field's Python numbers, or None if an option must get them unrounded."""
        is_named = self.options.named_dtypes(name + field, self.options.float_dtype)
        return None if is_named else casts.PROMOTED.get(dtype, dtype)

    def format_row(self, row: Mapping[str, Any]) -> dict[str, object]:
        conversion = formatter.conversion_for(self.formatter)
        return {name: self._format(conversion, name, value, batched=False) for name, value in row.items()}

    def format(self, name: str, value: Any, batched: bool) -> object:
        return self._format(formatter.conversion_for(self.formatter), name, value, batched)

    def _format(self, conversion: formatter.Conversion, name: str, value: Any, batched: bool) -> object:
        if conversion.is_declared:
            has_items = batched or type(value) is list or getattr(value, "ndim", 0) > 0
            return self._declared(conversion.reader if has_items else conversion.row_reader, name, value, batched)
        try:
            arrow_type = self._column(name, value if batched else [value]).type
        except _NOT_FOR_ARROW:
            arrow_type = pa.null()
        if conversion.is_touched(name, arrow_type):
            return self._declared(conversion.reader, name, value, batched)
        if conversion.reader.options.nulls == "raise":
            self._declared(conversion.reader, name, value, batched)
        result = conversion.stock_value({name: value})[name]
        self.announce(name, value, result, batched)
        return result

    def announce(self, name: str, value: object, legacy: object, batched: bool = False) -> None:
        conversion = formatter.conversion_for(self.formatter)
        conversion.announce(name, legacy, lambda: self._declared(conversion.declared_reader, name, value, batched))

    def _declared(self, reader: Reader, name: str, value: Any, batched: bool) -> object:
        feature = self.features.get(name)
        if name in self.decoded:
            cells = [self._decoded(reader, name, feature, cell) for cell in (value if batched else [value])]
            return reader.backend.stack(cells) if batched else cells[0]
        if batched:
            if reader.backend.name != "numpy" and all(map(reader.backend.is_tensor, value)):
                stacked = reader.backend.stack(value)
                return reader.format_value(name, stacked if reader.backend.is_tensor(stacked) else value)
        elif (formatted := self._without_arrow(reader, name, feature, value)) is not None:
            return formatted
        elif value is None and feature is None:
            value = reader.options.fill_by_path.get(name, reader.options.fill)
        try:
            array = self._column(name, value if batched else [value])
        except _NOT_FOR_ARROW as error:
            cause = error.__cause__
            if isinstance(cause, fit.DoesNotFit) and cause.target in (pa.uint64(), pa.float32()):
                dtype = "uint64" if cause.target == pa.uint64() else "float32"
                raise ValueError(
                    f"Column {name + cause.path!r} holds {cause.value!r}, which does not fit {dtype}, the dtype of "
                    f"its other rows. Pass {_WIDER_OPTIONS[dtype]} to with_format."
                ) from None
            return reader.format_value(name, value)  # a stream may carry what Arrow cannot
        return reader.column(name, array, as_row=not batched)

    def _column(self, name: str, values: list[Any]) -> ArrowColumn:
        feature = None if name in self.decoded else self.features.get(name)
        is_cast = bool(self.options.named_dtypes(name, self.options.int_dtype) - {AS_STORED})
        rule = fit.Rule.PREVIOUS
        return to_arrow.column(name, values, feature, rule, encodes_objects=False, keeps_dtypes=not is_cast).array

    def _decoded(self, reader: Reader, path: str, feature: Feature | None, value: object) -> object:
        """Return a value with images or the like within it. What lies beside them follows its feature."""
        if not require_decoding(feature):
            array = to_arrow.column(path, [value], feature, fit.Rule.PREVIOUS).array
            return reader.column(path, array, as_row=True)
        if isinstance(feature, dict) and isinstance(value, Mapping):
            return {key: self._decoded(reader, f"{path}.{key}", feature.get(key), each) for key, each in value.items()}
        if (item := kinds.item_of(feature)) is not None and isinstance(value, list):
            return reader.backend.stack([self._decoded(reader, path, item, each) for each in value])
        if self.promotes_images and interop.is_image(value):
            is_promoted = self.options.named_dtypes(path, self.options.int_dtype) <= {"int64"}
            return stream_rows.detached(reader.format_value(path, value), promotes=is_promoted)
        if isinstance(feature, Image):
            reader = formatter.conversion_for(self.image_formatter).reader
        return reader.format_value(path, value)

    def _without_arrow(self, reader: Reader, name: str, feature: Feature | None, value: Any) -> object:
        """Return a plain value of one row in the format, or None if only Arrow can tell its type."""
        if (number := _as_number(feature, value)) is not None:
            return reader.numbers(reader.number_leaf(name, number.dtype), number)
        if stream_rows.is_text(feature, value):
            is_packed = reader.backend.name == "numpy" and not value.endswith("\0")
            return np.str_(value) if is_packed else reader.backend.strings(value)
        numbers = value if _is_typed_numbers(value) else stream_rows.as_numbers(feature, value)
        return None if numbers is None else reader.format_value(name, numbers)


def _as_number(feature: Feature | None, value: Any) -> casts.Array | None:
    """Return a number as an array of no dimension, if its dtype is plain to see."""
    if isinstance(value, np.generic):
        return np.array(value) if casts.is_plain_number(value.dtype) else None
    if feature is None:
        return np.array(value) if type(value) in (bool, int, float) and abs(value) < 2**63 else None
    dtype = stream_rows.scalar_dtype(feature, value)
    return None if dtype is None else np.array(value, dtype)


def _is_typed_numbers(value: object) -> bool:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "biufc" and value is not np.ma.masked
    return interop.is_array(value) and type(value).__module__.startswith(("torch", "jax"))
