"""Where a load cannot widen its types, as with declared features, a cast that damages a value is an error."""

from collections.abc import Collection
from contextlib import closing
from functools import cache, partial

import numpy as np
import pyarrow as pa

from datasets.features.features import Features, get_nested_type
from datasets.table import table_cast

from ...arrays import layout
from ...features import foreign_types, kinds
from ...features.kinds import ByName
from ...features.widening import NoExactType, Widener
from ...mode import flag
from ..copies import shallow_copy
from ..internals import Builder, Keyed
from ..seam_kinds import UpstreamCall, around
from . import csv_ints, csv_text, data_files, json_files, load_errors, loaders


def checked_for_cast(self: Builder, pa_table: pa.Table) -> pa.Table:
    """Return a table that a Parquet, Arrow or JSON loader is about to cast, unless that would damage it silently."""
    features = self.info.features
    if not (features and flag.mode().writes_exactly):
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
        if kinds.has_part(features.get(name), kinds.is_narrow_float):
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
    try:
        data_files.Reading(builder).check_fit(
            Widener(features=features), foreign_types.with_raw_uuids(table, features)
        )
    except NoExactType as loss:
        raise load_errors.for_column(loss.column, loss.reason) from None


@around
def checks_csv_numbers(call: UpstreamCall) -> Keyed:
    """Give declared ints their nulls, and refuse a number that pandas would wrap or make infinite."""
    builder = call["self"]
    if not (call.mode.writes_exactly and loaders.is_upstreams(builder)):
        return call.run()  # type: ignore[no-any-return]
    floats = [name for name, feature in (builder.config.features or {}).items() if kinds.is_narrow_float(feature)]
    ints = csv_ints.declared_types(builder)
    return _checked_chunks(call, floats, ints) if floats or ints else csv_text.closing_its_file(call.run())


def _checked_chunks(call: UpstreamCall, floats: list[str], ints: dict[str, pa.DataType]) -> Keyed:
    builder = call["self"]
    argument, files = data_files.tracked_files(call.given)
    read = call.replacing(self=_inferring(builder, ints), **{argument: files})
    tables = csv_text.closing_its_file(read())
    with closing(tables), closing(csv_text.SecondReading(builder)) as second_reading:
        for key, table in tables:
            file = data_files.current_file(files)
            as_text = cache(partial(second_reading.as_text, file, data_files.chunk_number(key)))
            columns = dict(zip(table.column_names, table.columns))
            for name in filter(ints.__contains__, table.column_names):
                columns[name] = csv_ints.exact(builder, name, columns[name], ints[name], as_text, file)
            table = builder._cast_table(pa.table(columns))
            for name in floats:
                # pandas parses a cell straight into its declared float, so only the text shows an overflow.
                if any(np.isinf(layout.filled(chunk)[0]).any() for chunk in table[name].chunks):
                    load_errors.check_overflow(name, as_text()[name], table[name].type)
            yield key, table


def _inferring(builder: Builder, names: Collection[str]) -> Builder:
    """Return a CSV loader that lets pandas find the types of these columns, and that casts nothing."""
    declared = builder.config.features or {}
    others = Features({name: feature for name, feature in declared.items() if name not in names})
    config = shallow_copy(builder.config, features=others)
    return shallow_copy(builder, config=config, _cast_table=lambda table: table)
