"""Where a load cannot widen its types, as with declared features, a cast that damages a value is an error."""

import pyarrow as pa

from datasets.features.features import get_nested_type
from datasets.table import table_cast

from ...features import foreign_types, kinds
from ...features.kinds import ByName
from ...features.widening import NoExactType, Widener
from ..internals import Builder
from . import data_files, json_files, load_errors, loaders


def checked_for_cast(self: Builder, pa_table: pa.Table) -> pa.Table:
    """Return a table that a Parquet, Arrow or JSON loader is about to cast, unless that would damage it silently."""
    features = self.info.features
    if not features:
        return pa_table
    if self.name == "json":
        pa_table = json_files.with_objects_as_text(pa_table, features)
    if not loaders.is_upstreams(self):
        return pa_table
    if not json_files.is_undeclared(self):
        _check_overflow(pa_table, features)
    elif self.name == "parquet" and not loaders.infers_features(self):
        _check_unless_refused(self, pa_table)
    return pa_table


def _check_overflow(table: pa.Table, features: ByName) -> None:
    for name, column in zip(table.column_names, table.columns):
        if kinds.has_dtype(features.get(name), "float16", "float32"):
            load_errors.check_overflow(name, column, get_nested_type(features[name]))


def _check_unless_refused(builder: Builder, table: pa.Table) -> None:
    # Under `on_bad_files=`, stock skips a file that its cast refuses. The other files must fit exactly.
    features = builder.info.features
    if table.schema.equals(features.arrow_schema):
        return
    try:
        table_cast(table, features.arrow_schema)
    except (pa.ArrowException, TypeError, ValueError):
        return
    table = foreign_types.with_raw_uuids(table, features)
    try:
        data_files.Reading(builder).check_fit(Widener(features=features), table)
    except NoExactType as loss:
        raise load_errors.for_column(loss.column, loss.reason) from None
