"""Which loads are widened: those of upstream's own loaders, with no declared features and only tested options."""

import dataclasses
from functools import cache

import datasets
from datasets.features.features import Features
from datasets.info import DatasetInfo

from ...mode import flag
from ..copies import shallow_copy
from ..internals import Builder
from . import json_files


_TESTED_OPTIONS = {
    "parquet": {"batch_size", "columns", "filters"},
    "arrow": set(),
    "json": {"chunksize", "encoding", "field", "on_mixed_types"},
    "csv": {
        *("sep", "delimiter", "quotechar", "quoting", "escapechar", "comment", "encoding", "engine", "chunksize"),
        *("header", "names", "column_names", "usecols", "skiprows", "nrows", "skipinitialspace", "on_bad_lines"),
        *("na_values", "keep_default_na", "decimal", "thousands", "float_precision"),
    },
}


def note_declaration(self: Builder, info: DatasetInfo | None, features: Features | None) -> DatasetInfo | None:
    # Later on, a builder's features may also be those of its first file, or of an earlier load.
    if features is None and getattr(info, "features", None) is None:
        vars(self)[json_files.UNDECLARED] = True
    return info


def is_upstreams(builder: Builder) -> bool:
    return getattr(builder, "name", None) in _TESTED_OPTIONS and is_upstreams_class(type(builder))


def is_upstreams_class(cls: type) -> bool:
    # The class for a folder or a Hub dataset is made on the fly, and takes the module of its base.
    return all(base.__module__.partition(".")[0] in ("datasets", "builtins") for base in cls.__mro__)


def infers_features(builder: Builder) -> bool:
    if not (flag.writes_exactly() and is_upstreams(builder) and json_files.is_undeclared(builder)):
        return False
    config_class: type = type(builder.config)
    untested = _defaults(config_class, builder.name)
    return all(_is_default(getattr(builder.config, name), default) for name, default in untested.items())


@cache
def _defaults(config_class: type, loader: str) -> dict[str, object]:
    """Return the defaults of the options that our tests do not cover."""
    covered = {field.name for field in dataclasses.fields(datasets.BuilderConfig)} | _TESTED_OPTIONS[loader]
    return {field.name: field.default for field in dataclasses.fields(config_class) if field.name not in covered}


def _is_default(value: object, default: object) -> bool:
    return type(value) is type(default) and value == default


def with_features(builder: Builder, features: Features | None) -> Builder:
    return shallow_copy(builder, info=shallow_copy(builder.info, features=features))
