"""The seams of the group `writing` that are in streams."""

from ...seam_kinds import STREAM, Decorate, Guard, Prepare, Seam, for_options
from . import (
    combining,
    common_types,
    formatting,
    functions,
    positions,
    routes,
    row_tables,
    shuffling,
    slices,
    stream_rows,
)


_SHUFFLE = "BufferShuffledExamplesIterable"
SEAMS: list[Seam] = [
    *for_options(
        Decorate(STREAM, "_concatenate_iterable_datasets", combining.combines_any_types),
        Decorate(STREAM, "_interleave_iterable_datasets", combining.combines_any_types),
        Guard(STREAM, "FormattedExamplesIterable.iter_arrow", routes.withholds_tables, None),
        Guard(STREAM, "FormattedExamplesIterable.__iter__", routes.is_ours, formatting.iterate),
        Prepare(STREAM, "MappedExamplesIterable._iter", ("self",), functions.with_row_wrapper),
        Decorate(STREAM, "IterableDataset.iter", slices.iterates_in_batches),
    ),
    Prepare(STREAM, "FormattedExamplesIterable.__init__", ("features",), combining.with_marks),
    Prepare(STREAM, "FormattedExamplesIterable._iter_arrow", ("self",), row_tables.with_exact_tables),
    Decorate(STREAM, "MappedExamplesIterable._iter_arrow", slices.maps_tables),
    Prepare(STREAM, "StepExamplesIterable._iter_arrow", ("self",), slices.with_unsliced_source, since=(4, 8)),
    Decorate(STREAM, "IterableDataset.state_dict", positions.marks_state),
    Decorate(STREAM, "IterableDataset.load_state_dict", positions.loads_state),
    Decorate(STREAM, "IterableDataset._prepare_ex_iterable_for_iteration", positions.resumes_at_the_next_row),
    Guard(STREAM, "IterableDataset._resolve_features", row_tables.needs_inference, row_tables.with_inferred_features),
    Decorate(STREAM, "_apply_feature_types_on_example", stream_rows.holds_to_features),
    Guard(STREAM, "_convert_to_arrow", row_tables.are_ours, row_tables.tables_from_rows),
    Decorate(STREAM, "RebatchedArrowExamplesIterable._iter_arrow", common_types.joins_any_types),
    # Earlier releases shuffle in another way, and are left as they are.
    Prepare(STREAM, "IterableDataset.shuffle", ("buffer_size",), shuffling.plain_size, since=(5, 1)),
    Decorate(STREAM, f"{_SHUFFLE}.__iter__", shuffling.shuffles_rows, since=(5, 1)),
    Decorate(STREAM, f"{_SHUFFLE}._iter_arrow", shuffling.shuffles_tables, since=(5, 1)),
    Guard(STREAM, f"{_SHUFFLE}.load_state_dict", shuffling.has_position, shuffling.load_quietly, since=(5, 1)),
]
