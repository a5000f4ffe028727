"""The one table of what is bound where."""

from ..adapters.options import format_state, saving
from ..adapters.reading import access, column, fingerprints, formatter
from ..adapters.streams import steps, stream_options
from ..adapters.writing import dataset_map, entries, writer
from ..features import arrow_tensors
from ..mode import flag
from .kinds import Decorate, Group, Guard, Prepare, Property, Seam, Setting


def _formatter_seams(module: str, name: str) -> list[Seam]:
    module = f"formatting.{module}"
    return [
        Guard(module, f"{name}._tensorize", formatter.converts_values, formatter.tensorize),
        Guard(module, f"{name}.recursive_tensorize", formatter.converts_nests, formatter.tensorize),
        Guard(module, f"{name}.format_row", formatter.converts_tables, formatter.format_row),
        Guard(module, f"{name}.format_column", formatter.converts_tables, formatter.format_column),
        Guard(module, f"{name}.format_batch", formatter.converts_tables, formatter.format_batch),
    ]


_EXTRACTOR = "formatting.formatting"
_DATASET = "arrow_dataset"
_STREAM = "iterable_dataset"

READING = Group(
    "reading",
    [
        Setting("config", "LEGACY_DTYPES", flag.from_environment),
        Guard(_EXTRACTOR, "NumpyArrowExtractor.extract_column", flag.declared, formatter.extract_column),
        Guard(_EXTRACTOR, "NumpyArrowExtractor.extract_batch", flag.declared, formatter.extract_batch),
        Guard(_EXTRACTOR, "NumpyArrowExtractor._arrow_array_to_numpy", flag.declared, formatter.extract_array),
        *_formatter_seams("np_formatter", "NumpyFormatter"),
        *_formatter_seams("torch_formatter", "TorchFormatter"),
        *_formatter_seams("jax_formatter", "JaxFormatter"),
        *_formatter_seams("tf_formatter", "TFFormatter"),
        Prepare("fingerprint", "format_kwargs_for_fingerprint", ("kwargs",), fingerprints.salt_transform),
        Prepare("builder", "BuilderConfig.create_config_id", ("config_kwargs",), fingerprints.salt_generator),
    ],
)

OPTIONS = Group(
    "options",
    [
        Decorate(_DATASET, "Dataset.set_format", format_state.checks_options),
        *(
            Decorate(_DATASET, f"Dataset.{name}", format_state.options_follow_columns)
            for name in ("flatten", "remove_columns", "rename_column", "rename_columns", "select_columns")
        ),
        Decorate(_DATASET, "Dataset.save_to_disk", saving.saves_options),
        Decorate(_DATASET, "Dataset.load_from_disk", saving.loads_options),
        Decorate(_DATASET, "Dataset.to_iterable_dataset", stream_options.streams_options),
        Decorate("dataset_dict", "IterableDatasetDict.with_format", stream_options.takes_options),
        Decorate(_STREAM, "IterableDataset.with_format", stream_options.takes_options),
        *(
            Decorate(_STREAM, f"IterableDataset.{name}", stream_options.keeps_options)
            for name in ("batch", "rename_columns", "select_columns")
        ),
        Decorate(_STREAM, "_concatenate_iterable_datasets", stream_options.keeps_shared_format),
        Decorate(_STREAM, "_interleave_iterable_datasets", stream_options.keeps_shared_format),
        Guard(_STREAM, "FormattedExamplesIterable.iter_arrow", steps.formats_itself, None),
        Guard(_STREAM, "FormattedExamplesIterable.__iter__", steps.iterates, steps.iterate),
        Prepare(_STREAM, "FormattedExamplesIterable._iter_arrow", ("self",), steps.with_encoded_rows),
        Prepare(_STREAM, "MappedExamplesIterable._iter", ("self",), steps.with_row_wrapper),
        Prepare(_STREAM, "MappedExamplesIterable._iter_arrow", ("self",), steps.with_frame_wrapper),
        Guard(_STREAM, "IterableDataset.iter", steps.formats_batches, steps.iterate_batches),
        Guard(_STREAM, "IterableDataset._resolve_features", steps.infers_features, steps.with_inferred_features),
        Guard(_STREAM, "_apply_feature_types_on_example", flag.declared, steps.apply_features),
        Guard(_STREAM, "_convert_to_arrow", flag.declared, steps.tables_from_rows),
    ],
)

WRITING = Group(
    "writing",
    [
        Guard(
            "arrow_writer",
            "ArrowWriter._write_batch|ArrowWriter.write_batch",
            writer.converts,
            writer.write,
        ),
        Prepare(_DATASET, "Dataset.from_dict", ("mapping", "features"), entries.prepare_dict),
        Prepare(_DATASET, "Dataset.from_pandas", ("df",), entries.prepare_frame),
        Prepare(_DATASET, "Dataset.add_column", ("column", "feature"), entries.prepare_column),
        Prepare(_DATASET, "Dataset.add_item", ("item",), entries.prepare_item),
        Prepare(
            _DATASET,
            "Dataset._map_single",
            ("shard", "function", "input_columns", "remove_columns"),
            dataset_map.prepare,
        ),
        Decorate(_DATASET, "Dataset.class_encode_column", dataset_map.ignores_format),
        Decorate(_DATASET, "Dataset.align_labels_with_mapping", dataset_map.ignores_format),
        Decorate("builder", "GeneratorBasedBuilder._prepare_split_single", entries.keeps_generated_values),
        Guard(
            "features.features", "generate_from_arrow_type", arrow_tensors.is_tensor_type, arrow_tensors.feature_for
        ),
        Decorate("table", "cast_array_to_feature", arrow_tensors.keeps_shapes),
    ],
)

GATHER = Group(
    "gather",
    [
        Guard(_DATASET, "Dataset._getitem", access.can_read, access.getitem),
        Guard(_DATASET, "Dataset.__getitems__", access.can_read, access.getitems),
        Guard(_DATASET, "Column.__getitem__", column.can_read, column.getitem),
        Property(_DATASET, "Column.__array__", column.array_method),
    ],
)

GROUPS = [READING, OPTIONS, WRITING, GATHER]
