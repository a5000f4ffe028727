"""Convert for the four tensor formatters with one `Reader`. In legacy mode, columns with no option go to stock."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

import pyarrow as pa

from ...arrays import options, plan
from ...arrays.backends import BACKENDS, Backend
from ...features.reader import Reader
from ...mode import changes, flag
from .. import internals
from ..copies import shallow_copy


_FORMATS = {"NumpyFormatter": "numpy", "TorchFormatter": "torch", "JaxFormatter": "jax", "TFFormatter": "tensorflow"}
_STEPS = ("recursive_tensorize", "numpy_arrow_extractor", "_tensorize", "_recursive_tensorize", "_consolidate")
_ENTRIES = attrgetter("format_row", "format_column", "format_batch")


class _Stock(NamedTuple):
    """One of the four formatters. All but its public interface is found out, so that any release will do."""

    cls: Any
    format: str
    steps: Callable[[type], tuple[Any, ...]]
    keywords_attribute: str  # in which it keeps the keywords of `with_format`


@cache
def _stock_of(cls: type) -> _Stock | None:
    """Return which of the four formatters `cls` is or derives from, if any."""
    for base in cls.__mro__:
        if base.__name__ in _FORMATS and base.__module__.startswith("datasets."):
            steps = attrgetter(*(name for name in _STEPS if hasattr(base, name)))
            probe = {"dtype": None}
            attribute = next(name for name, value in vars(base(**probe)).items() if value == probe)
            return _Stock(base, _FORMATS[base.__name__], steps, attribute)
    return None


def _stock(formatter: internals.Formatter) -> _Stock:
    stock = _stock_of(formatter.__class__)
    assert stock is not None
    return stock


@lru_cache(maxsize=64)
def are_stock(steps: tuple[Any, ...]) -> bool:
    """Judge the functions by where their code was written, which `functools.wraps` does not disguise."""
    modules = (
        step.__module__ if isinstance(step, type) else getattr(step, "__globals__", {}).get("__name__")
        for step in steps
    )
    return all(str(module).partition(".")[0] in ("datasets", "datasets_dtypes") for module in modules)


def _overrides_a_step(formatter: internals.Formatter) -> bool:
    return not are_stock(_stock(formatter).steps(formatter.__class__))


def is_untouched(cls: type) -> bool:
    """Return whether this is one of the four formatters, with no method patched."""
    stock = _stock_of(cls)
    return stock is not None and stock.cls is cls and are_stock(stock.steps(cls) + _ENTRIES(cls))


def _format_of(formatter: internals.Formatter) -> tuple[str, Mapping[str, Any]]:
    stock = _stock(formatter)
    return stock.format, vars(formatter).get(stock.keywords_attribute) or {}


def is_needed(format: str | None, keywords: Mapping[str, Any]) -> bool:
    """Return whether anything but stock's own code is called for."""
    return not flag.mode().is_legacy or options.any_new(format, keywords)


def converts_values(formatter: internals.Formatter) -> bool:
    return flag.mode().is_declared or options.any_new(*_format_of(formatter))


def converts_tables(formatter: internals.Formatter) -> bool:
    # If a subclass or a patch overrides one of stock's steps, values still go through those, one by one.
    return is_needed(*_format_of(formatter)) and not _overrides_a_step(formatter)


def converts_nests(formatter: internals.Formatter) -> bool:
    return converts_values(formatter) and not _overrides_a_step(formatter)


def format_row(formatter: internals.Formatter, table: pa.Table) -> dict[str, Any]:
    return conversion_for(formatter).table(table, as_row=True)


def format_column(formatter: internals.Formatter, table: pa.Table) -> object:
    return conversion_for(formatter).column(table.schema.field(0).name, table.column(0), as_row=False)


def format_batch(formatter: internals.Formatter, table: pa.Table) -> dict[str, Any]:
    return conversion_for(formatter).table(table, as_row=False)


def tensorize(formatter: internals.Formatter, value: Any) -> object:
    conversion = conversion_for(formatter)
    if not isinstance(value, Mapping):
        return conversion.reader.format_value("", value)
    return {name: conversion.reader.format_value(name, each) for name, each in value.items()}


def conversion_for(formatter: internals.Formatter) -> "Conversion":
    known: Conversion | None = vars(formatter).get("_conversion")
    if known is None or not known.is_current() or known.stock.features is not formatter.features:
        known = Conversion(formatter, None if known is None else known.promotion)
        vars(formatter)["_conversion"] = known
    return known


def promote(formatter: internals.Formatter, promotion: plan.Promotion = plan.Promotion()) -> None:
    """Have a new formatter give narrow numbers in a wide dtype: for a function, or for a stream with no features."""
    if is_tensor_formatter(formatter) and is_needed(*_format_of(formatter)):
        vars(formatter)["_conversion"] = Conversion(formatter, promotion)


def is_tensor_formatter(formatter: internals.Formatter) -> bool:
    return _stock_of(formatter.__class__) is not None


class Conversion:
    """What one formatter does in one mode."""

    def __init__(self, formatter: internals.Formatter, promotion: plan.Promotion | None) -> None:
        self.promotion = promotion
        self.stock_class = _stock(formatter).cls
        format, keywords = _format_of(formatter)
        passed_on = {name: value for name, value in keywords.items() if name not in options.NAMES}
        device = {"device": vars(formatter).get("device")} if format == "jax" else {}
        backend = BACKENDS[format]({**passed_on, **device})
        parsed = options.parse(keywords)
        check_backend(parsed, backend)

        self.mode = flag.mode()
        self.settings = backend.settings()
        self.is_declared = self.mode.is_declared
        if promotion is None and self.mode.promotes:
            promotion = plan.Promotion()
        planner = plan.Planner(parsed, backend, formatter.features or {}, promotion=promotion)
        tokens = formatter.token_per_repo_id
        has_part = format in self.mode.casting_formats
        self.reader = Reader(replace(planner, legacy=has_part or not self.is_declared), tokens)
        self.row_reader = self.reader
        if has_part and format == "numpy":
            self.row_reader = Reader(replace(planner, legacy=True, for_rows=True), tokens)
            self.row_reader.promoted = self.reader.promoted
        self.declared_reader = Reader(planner, tokens, quiet=True) if self.mode.warns else self.reader
        self._probed: set[str] = set()
        self._announced: set[str] = set()

        self.stock = shallow_copy(formatter, _conversion=None)
        if parsed.dtype is not None:
            is_foreign = options.is_new(format, "dtype", keywords["dtype"])
            passed_on["dtype"] = backend.own_dtype(parsed.dtype) if is_foreign else keywords["dtype"]
        setattr(self.stock, _stock(formatter).keywords_attribute, passed_on)

    def is_current(self) -> bool:
        return self.mode is flag.mode() and self.settings == self.reader.backend.settings()

    def table(self, table: pa.Table, as_row: bool) -> dict[str, Any]:
        return {name: self.column(name, array, as_row) for name, array in zip(table.column_names, table.columns)}

    def column(self, name: str, array: pa.Array | pa.ChunkedArray, as_row: bool) -> object:
        if not self.is_declared and not self.is_touched(name, array.type):
            return self._legacy_column(name, array, as_row)
        return (self.row_reader if as_row else self.reader).column(name, array, as_row)

    def is_touched(self, name: str, type: pa.DataType) -> bool:
        node = self.reader.planner.plan(name, type, self.reader.features.get(name))
        return any(leaf.touched for leaf in plan.leaves_of(node))

    def _legacy_column(self, name: str, array: pa.Array | pa.ChunkedArray, as_row: bool) -> object:
        if self.reader.options.nulls == "raise":
            self.reader.column(name, array, as_row)
        result = self._stock_column(name, array, as_row)
        self.announce(name, result, partial(self.declared_reader.column, name, array, as_row))
        if self.mode.warns and as_row and name not in self._probed:
            # Stock keeps the dtype of some rows and changes that of their batches.
            self._probed.add(name)
            with suppress(TypeError, RuntimeError):
                self._legacy_column(name, array, as_row=False)
        return result

    def _stock_column(self, name: str, array: pa.Array | pa.ChunkedArray, as_row: bool) -> object:
        method = self.stock_class.format_row if as_row else self.stock_class.format_batch
        with flag.forced(True):
            return method(self.stock, pa.table([array], names=[name]))[name]

    def stock_value(self, value: object) -> Any:
        with flag.forced(True):
            return self.stock_class.recursive_tensorize(self.stock, value)

    def announce(self, name: str, legacy: object, read_declared: Callable[[], Any]) -> None:
        if self.mode.warns and name not in self._announced:
            if changes.announce(self.reader.backend.name, name, legacy, read_declared):
                self._announced.add(name)


def check_backend(parsed: options.Options, backend: Backend) -> None:
    """Refuse the options that this format lacks."""
    for name in (parsed.dtype, parsed.int_dtype, parsed.float_dtype, *parsed.dtype_by_path.values()):
        if name not in (None, options.AS_STORED):
            backend.own_dtype(str(name))
    if backend.name != "numpy" and parsed.nulls == "mask":
        raise ValueError(
            f"nulls='mask' needs the numpy format. In the {backend.name} format use 'nan' or 'raise', or fill_null=."
        )
    if backend.name != "numpy" and not parsed.writable:
        raise ValueError(f"writable=False needs the numpy format. Leave it out in the {backend.name} format.")
