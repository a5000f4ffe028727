"""The seams of the group `gather`."""

from ...mode import flag
from ..seam_kinds import DATASET, FEATURES, FORMATTING, Addition, Around, Guard, Seam, only_if
from . import column, items, python_format, query


SEAMS: list[Seam] = only_if(
    flag.is_declared,
    Guard(FORMATTING, "_query_table_with_indices_mapping", query.can_select, query.selected_rows),
    Around(DATASET, "Dataset.sort", query.gathers_only_sort_keys),
    Guard(FEATURES, "ArrayExtensionArray.to_pylist", python_format.has_null_row, python_format.rows_with_nulls),
    Guard(DATASET, "Dataset._getitem", items.can_read, items.getitem),
    Guard(DATASET, "Dataset.__getitems__", items.can_read_items, items.getitems),
    Guard(DATASET, "Column.__getitem__", column.can_read, column.getitem),
    Guard(DATASET, "Column.__iter__", column.can_iterate, column.iterate),
    Addition(DATASET, "Column.__torch_function__", property(column.torch_function)),
    Addition(DATASET, "Column.__array_interface__", property(column.array_interface)),
)
