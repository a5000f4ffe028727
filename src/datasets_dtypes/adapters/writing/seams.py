"""The seams of the group `writing` that serve datasets."""

from functools import partial

from ...features import foreign_types
from ...mode import flag
from ..reading import formatter
from ..reading.seams import in_each_formatter
from ..seam_kinds import DATASET, FEATURES, FORMATTING, Around, Decorate, Guard, Prepare, Seam, for_options, only_if
from . import casting, dataset_map, entries, extractor, joining, large, writer


SEAMS: list[Seam] = [
    # The formatters' inner steps, which streams and subclasses call on Python values.
    *in_each_formatter(Guard("", "_tensorize", formatter.converts_values, formatter.tensorize)),
    *in_each_formatter(Guard("", "recursive_tensorize", formatter.converts_nests, formatter.tensorize)),
    Guard(FORMATTING, "NumpyArrowExtractor._arrow_array_to_numpy", flag.is_declared, extractor.extract_array),
    Guard(FEATURES, "generate_from_arrow_type", foreign_types.is_foreign, foreign_types.feature_for),
    Decorate("table", "cast_array_to_feature", foreign_types.casts_any_type),
    Around("fingerprint", "generate_fingerprint", large.hashes_in_parts),
    *for_options(
        Around(DATASET, "Dataset.map", dataset_map.starts_a_job),
        Around(DATASET, "Dataset._map_single", dataset_map.runs_the_job),
        Prepare("arrow_writer", "ArrowWriter.__init__", ("self", "features"), writer.adopt),
        Around(DATASET, "_concatenate_map_style_datasets", joining.joins_any_types),
    ),
    *only_if(
        flag.is_declared,
        Prepare(FORMATTING, "NumpyArrowExtractor.extract_column", ("pa_table",), extractor.with_wide_tokens),
        Prepare(FORMATTING, "NumpyArrowExtractor.extract_batch", ("pa_table",), extractor.with_wide_tokens),
        Prepare(DATASET, "Dataset.from_polars", ("df",), entries.with_exact_arrow),
        Around(DATASET, "Dataset.class_encode_column", dataset_map.ignores_format),
        Around(DATASET, "Dataset.align_labels_with_mapping", dataset_map.ignores_format),
    ),
    *only_if(
        flag.checks_writes,
        Prepare("table", "cast_table_to_features", ("table",), casting.checked_table),
        Around(DATASET, "Dataset.from_dict", partial(entries.converts, entries.convert_dict)),
        Around(DATASET, "Dataset.from_pandas", partial(entries.converts, entries.convert_frame)),
        Around(DATASET, "Dataset.add_column", partial(entries.converts, entries.convert_column)),
        Around(DATASET, "Dataset.add_item", partial(entries.converts, entries.convert_item)),
    ),
    *only_if(
        flag.writes_exactly,
        Prepare("utils.tf_utils", "np_get_batch", ("collate_fn",), casting.checked_collate),
        Decorate("arrow_writer", "ArrowWriter._write_table|ArrowWriter.write_table", large.writes_in_parts),
        Around(DATASET, "Dataset.batch", dataset_map.ignores_transform),
        Around("dataset_dict", "DatasetDict.map", joining.widens_splits),
    ),
]
