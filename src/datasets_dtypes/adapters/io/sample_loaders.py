"""WebDataset and the folder loaders, which take their types from the first samples and force the others into them."""

import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...features import fit, kinds
from ...features.sample_checks import SampleChecks
from ..internals import Builder, Keyed
from ..seam_kinds import UpstreamCall
from . import csv_loader, json_files, load_errors, loaders
from .csv_files import CsvFile


_FOLDER_MODULE = "datasets.packaged_modules.folder_based_builder.folder_based_builder"
_METADATA_ROWS = 10_000  # in a chunk, as upstream reads them


def _has_declared_features(builder: Builder) -> bool:
    if hasattr(builder.config, "features"):  # a folder loader, which ignores the features of a dataset card
        return builder.config.features is not None
    return not json_files.is_undeclared(builder)


def has_uint64(builder: Builder) -> bool:
    """Return whether one of these loaders needs our writer: stock's fails at a Python int from 2**63 up."""
    is_covered = builder.name == "webdataset" or hasattr(builder, "_read_metadata")
    if not (is_covered and loaders.is_upstreams_class(type(builder))):
        return False
    return kinds.has_dtype(dict(builder.info.features or {}), "uint64")


def checks_samples(call: UpstreamCall) -> Keyed:
    builder = call["self"]
    return _checked(builder, call.run()) if loaders.is_upstreams_class(type(builder)) else call.run()


def _checked(builder: Builder, samples: Any) -> Keyed:
    is_declared = _has_declared_features(builder)
    is_stored = builder.dl_manager is not None
    checks = SampleChecks(is_declared, is_stored).by_name(builder.info.features or {})
    with closing(samples):
        for key, sample in samples:
            for name, check in checks.items():
                try:
                    if (value := sample.get(name)) is not None:
                        check(value)
                except fit.DoesNotFit as misfit:
                    reason = misfit.reason if is_declared else f"{misfit.reason}, the type of the first samples"
                    way_out = load_errors.DECLARE_ANOTHER if is_declared else load_errors.DECLARE
                    raise load_errors.for_column(name, reason, sample.get("__url__"), way_out) from None
            yield key, sample


def reads_metadata(call: UpstreamCall) -> Iterator[pa.Table]:
    """Parse a folder's metadata as the CSV and JSON loaders parse their files."""
    builder = call["self"]
    if call["metadata_ext"] == ".csv" and loaders.is_upstreams_class(type(builder)):
        return _csv_tables(builder, call["metadata_file"])
    return json_files.shares_features(call)


def _csv_tables(builder: Builder, path: str) -> Iterator[pa.Table]:
    pandas = sys.modules[_FOLDER_MODULE].pd  # the loader's own, which opens remote and packed files
    file = CsvFile(path, pandas.read_csv, {"chunksize": _METADATA_ROWS})
    if features := builder.config.features:
        tables = csv_loader.declared_tables(file, csv_loader.narrow_or_int(features), features)
    else:
        known = builder.info.features if json_files.is_undeclared(builder) else None
        tables = csv_loader.inferred_tables(file, partial(dict, known or {}))
    wanted = builder.config.filters
    if isinstance(wanted, list):
        wanted = pq.filters_to_expression(wanted)
    with closing(tables):
        for table in tables:
            if wanted is not None:
                table = table.filter(wanted)
            if len(table):
                yield table
