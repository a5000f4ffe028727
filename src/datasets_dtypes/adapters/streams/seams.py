"""The seams that format a stream and choose its dtypes."""

from ...mode import flag
from ..resuming.seams import SHUFFLE
from ..seam_kinds import STREAM, Around, Decorate, Guard, Prepare, Seam, for_options, only_if
from . import combining, common_types, formatting, functions, row_tables, stream_rows


SEAMS: list[Seam] = [
    Prepare(STREAM, "FormattedExamplesIterable.__init__", ("features",), combining.with_inferred_marks),
    Guard(STREAM, "IterableDataset._resolve_features", row_tables.needs_inference, row_tables.with_inferred_features),
    Decorate(STREAM, "_apply_feature_types_on_example", stream_rows.holds_to_features, acts=flag.checks_writes),
    Guard(STREAM, "_convert_to_arrow", row_tables.are_ours, row_tables.tables_from_rows),
    *for_options(
        Around(STREAM, "_concatenate_iterable_datasets", combining.combines_any_types),
        Around(STREAM, "_interleave_iterable_datasets", combining.combines_any_types),
        Guard(STREAM, "FormattedExamplesIterable.iter_arrow", formatting.withholds_tables, lambda _step: None),
        Around(STREAM, "FormattedExamplesIterable.__iter__", formatting.iterates_rows),
        Prepare(STREAM, "MappedExamplesIterable._iter", ("self",), functions.with_row_wrapper),
        Around(STREAM, "IterableDataset.iter", formatting.iterates_in_batches),
    ),
    *only_if(
        flag.is_declared,
        Around(STREAM, "MappedExamplesIterable._iter_arrow", functions.maps_tables),
        Prepare(STREAM, "StepExamplesIterable._iter_arrow", ("self",), common_types.with_safe_source, since=(4, 8)),
        Around(STREAM, f"{SHUFFLE}._iter_arrow", common_types.shuffles_any_types, since=(5, 1)),
    ),
    *only_if(
        flag.writes_exactly,
        Prepare(STREAM, "FormattedExamplesIterable._iter_arrow", ("self",), row_tables.with_exact_tables),
        Around(STREAM, "RebatchedArrowExamplesIterable._iter_arrow", common_types.joins_any_types),
    ),
]
