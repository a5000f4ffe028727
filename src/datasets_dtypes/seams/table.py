"""The one table of what is bound where. Each group imports its own adapters, so that it can fail alone."""

from dataclasses import replace

from ..mode import flag
from . import self_checks
from .kinds import Decorate, Group, Guard, Method, Prepare, Property, Seam, Setting


_EXTRACTOR = "formatting.formatting"
_DATASET = "arrow_dataset"
_STREAM = "iterable_dataset"
_FEATURES = "features.features"
_FORMATTERS = {
    "formatting.np_formatter": "NumpyFormatter",
    "formatting.torch_formatter": "TorchFormatter",
    "formatting.jax_formatter": "JaxFormatter",
    "formatting.tf_formatter": "TFFormatter",
}
_LOADERS = {name: f"packaged_modules.{name}.{name}" for name in ("arrow", "cache", "csv", "json", "parquet")}


def _for_options(*seams: Seam) -> list[Seam]:
    return [replace(seam, serves_options=True) for seam in seams]


def _in_each_formatter(guard: Guard) -> list[Seam]:
    places = _FORMATTERS.items()
    return _for_options(*(replace(guard, module=module, names=f"{name}.{guard.names}") for module, name in places))


def _reading() -> list[Seam]:
    from ..adapters.reading import formatter

    return [
        Setting("config", "__getattr__", flag.attach),
        *_in_each_formatter(Guard("", "format_row", formatter.converts_tables, formatter.format_row)),
        *_in_each_formatter(Guard("", "format_column", formatter.converts_tables, formatter.format_column)),
        *_in_each_formatter(Guard("", "format_batch", formatter.converts_tables, formatter.format_batch)),
    ]


def without_writing() -> list[Seam]:
    """The part of `reading` that is bound only where `writing` is off."""
    from ..adapters.reading import fingerprints, formatter, without_writing

    return [
        Decorate(_DATASET, "Dataset.map", without_writing.maps_promoted),
        Decorate(_STREAM, "IterableDataset.map", without_writing.steps_promoted),
        Decorate(_STREAM, "IterableDataset.filter", without_writing.steps_promoted),
        Setting(_STREAM, "FormattingConfig.format_type", without_writing.format_name),
        Decorate("formatting", "get_formatter", without_writing.takes_format_names, serves_options=True),
        *_in_each_formatter(Guard("", "recursive_tensorize", formatter.converts_nests, formatter.tensorize)),
        Prepare("fingerprint", "format_kwargs_for_fingerprint", ("kwargs",), fingerprints.salt_transform),
    ]


def _options() -> list[Seam]:
    from ..adapters.options import format_state, pickling, saving, signatures, stream_options

    return _for_options(
        Decorate(_DATASET, "Dataset.with_format", signatures.shows_options),
        Decorate("dataset_dict", "DatasetDict.with_format", signatures.shows_options),
        Decorate(_DATASET, "Dataset.set_format", format_state.checks_options),
        *(
            Decorate(_DATASET, f"Dataset.{name}", format_state.options_follow_columns)
            for name in ("flatten", "remove_columns", "rename_column", "rename_columns", "select_columns")
        ),
        Decorate(_DATASET, "Dataset.save_to_disk", saving.saves_options),
        Decorate(_DATASET, "Dataset.load_from_disk", saving.loads_options),
        Method(_DATASET, "Dataset.__getstate__", pickling.state_for_any_release),
        Prepare(_DATASET, "Dataset.__setstate__", ("state",), pickling.state_with_options),
        Decorate(_DATASET, "Dataset.to_iterable_dataset", stream_options.streams_options),
        Decorate("dataset_dict", "IterableDatasetDict.with_format", stream_options.takes_options),
        Decorate(_STREAM, "IterableDataset.with_format", stream_options.takes_options),
        *(
            Decorate(_STREAM, f"IterableDataset.{name}", stream_options.keeps_options)
            for name in ("batch", "rename_columns", "select_columns")
        ),
    )


def _gather() -> list[Seam]:
    from ..adapters.reading import column, items, python_format, query

    return [
        Guard(_EXTRACTOR, "_query_table_with_indices_mapping", query.can_serve, query.selected_rows),
        Decorate(_DATASET, "Dataset.sort", query.reads_only_its_keys),
        Guard(_FEATURES, "ArrayExtensionArray.to_pylist", python_format.has_open_null, python_format.rows_with_nulls),
        Guard(_DATASET, "Dataset._getitem", items.can_read, items.getitem),
        Guard(_DATASET, "Dataset.__getitems__", items.can_split, items.getitems),
        Guard(_DATASET, "Column.__getitem__", column.can_read, column.getitem),
        Guard(_DATASET, "Column.__iter__", column.can_iterate, column.iterate),
        Property(_DATASET, "Column.__torch_function__", column.torch_function),
        Property(_DATASET, "Column.__array_interface__", column.array_interface),
    ]


def _writing() -> list[Seam]:
    return [*_values(), *_jobs(), *_streams()]


def _values() -> list[Seam]:
    from ..adapters.reading import formatter
    from ..adapters.writing import casting, entries
    from ..features import foreign_types

    return [
        # The formatters' inner steps, which streams and subclasses call on Python values.
        Prepare(_EXTRACTOR, "NumpyArrowExtractor.extract_column", ("pa_table",), formatter.with_wide_tokens),
        Prepare(_EXTRACTOR, "NumpyArrowExtractor.extract_batch", ("pa_table",), formatter.with_wide_tokens),
        Guard(_EXTRACTOR, "NumpyArrowExtractor._arrow_array_to_numpy", flag.declared, formatter.extract_array),
        *_in_each_formatter(Guard("", "_tensorize", formatter.converts_values, formatter.tensorize)),
        *_in_each_formatter(Guard("", "recursive_tensorize", formatter.converts_nests, formatter.tensorize)),
        Guard(_FEATURES, "generate_from_arrow_type", foreign_types.is_foreign, foreign_types.feature_for),
        Decorate("table", "cast_array_to_feature", foreign_types.casts_any_type),
        Prepare("table", "cast_table_to_features", ("table",), casting.checked_table),
        Prepare("utils.tf_utils", "np_get_batch", ("collate_fn",), casting.checked_collate),
        Decorate(_DATASET, "Dataset.from_dict", entries.converts_dict),
        Decorate(_DATASET, "Dataset.from_pandas", entries.converts_frame),
        Prepare(_DATASET, "Dataset.from_polars", ("df",), entries.with_exact_arrow),
        Decorate(_DATASET, "Dataset.add_column", entries.converts_column),
        Decorate(_DATASET, "Dataset.add_item", entries.converts_item),
    ]


def _jobs() -> list[Seam]:
    from ..adapters.reading import fingerprints
    from ..adapters.writing import builders, dataset_map, joining, large, writer

    return [
        Prepare("fingerprint", "format_kwargs_for_fingerprint", ("kwargs",), fingerprints.salt_transform),
        Prepare("builder", "BuilderConfig.create_config_id", ("config_kwargs",), fingerprints.salt_generator),
        *_for_options(
            Decorate(_DATASET, "Dataset.map", dataset_map.starts_a_job),
            Decorate(_DATASET, "Dataset._map_single", dataset_map.runs_the_job),
            Prepare("arrow_writer", "ArrowWriter.__init__", ("self", "features"), writer.adopt),
            Decorate(_DATASET, "_concatenate_map_style_datasets", joining.joins_any_types),
        ),
        Decorate("arrow_writer", "ArrowWriter._write_table|ArrowWriter.write_table", large.writes_in_parts),
        Decorate("fingerprint", "generate_fingerprint", large.hashes_in_parts),
        Decorate(_DATASET, "Dataset.class_encode_column", dataset_map.ignores_format),
        Decorate(_DATASET, "Dataset.align_labels_with_mapping", dataset_map.ignores_format),
        Decorate("dataset_dict", "DatasetDict.map", joining.widens_splits),
        Decorate("builder", "DatasetBuilder._download_and_prepare", builders.widens_files),
        Decorate("builder", "GeneratorBasedBuilder._prepare_split_single", builders.runs_a_job),
    ]


def _streams() -> list[Seam]:
    from ..adapters.streams import combining, meeting, positions, slices, steps

    return [
        *_for_options(
            Decorate(_STREAM, "_concatenate_iterable_datasets", combining.combines_any_types),
            Decorate(_STREAM, "_interleave_iterable_datasets", combining.combines_any_types),
            Guard(_STREAM, "FormattedExamplesIterable.iter_arrow", steps.formats_itself, None),
            Guard(_STREAM, "FormattedExamplesIterable.__iter__", steps.yields_own_rows, steps.iterate),
            Prepare(_STREAM, "MappedExamplesIterable._iter", ("self",), steps.with_row_wrapper),
            Decorate(_STREAM, "IterableDataset.iter", slices.yields_unsliced_batches),
        ),
        Prepare(_STREAM, "FormattedExamplesIterable.__init__", ("features",), combining.with_marks),
        Prepare(_STREAM, "FormattedExamplesIterable._iter_arrow", ("self",), steps.with_encoded_rows),
        Decorate(_STREAM, "MappedExamplesIterable._iter_arrow", slices.maps_tables),
        Prepare(_STREAM, "StepExamplesIterable._iter_arrow", ("self",), slices.with_unsliced_source, since=(4, 8)),
        Decorate(_STREAM, "IterableDataset.state_dict", positions.marks_state),
        Decorate(_STREAM, "IterableDataset._prepare_ex_iterable_for_iteration", positions.resumes_at_the_next_row),
        Guard(_STREAM, "IterableDataset._resolve_features", steps.infers_features, steps.with_inferred_features),
        Decorate(_STREAM, "_apply_feature_types_on_example", steps.holds_to_features),
        Guard(_STREAM, "_convert_to_arrow", steps.converts_rows, steps.tables_from_rows),
        Decorate(_STREAM, "RebatchedArrowExamplesIterable._iter_arrow", meeting.joins_any_types),
        Decorate(_STREAM, "BufferShuffledExamplesIterable._iter_arrow", meeting.shuffles_any_types, since=(5, 1)),
    ]


def _io() -> list[Seam]:
    return [*_files(), *_text()]


def _files() -> list[Seam]:
    from ..adapters.writing import builders, data_files, loaders, prepared

    steps_of_a_split = "ArrowBasedBuilder._get_examples_iterable_for_split"
    return [
        Prepare("builder", "DatasetBuilder.__init__", ("info",), loaders.note_declaration),
        Decorate("builder", "DatasetBuilder.download_and_prepare", prepared.prepares_apart),
        Decorate("builder", "DatasetBuilder._use_legacy_cache_dir_if_possible", prepared.finds_own_folder),
        *(
            Prepare(_LOADERS[name], f"{name.title()}._cast_table", ("pa_table",), data_files.checked_for_cast)
            for name in ("arrow", "json", "parquet")
        ),
        Decorate(_LOADERS["csv"], "Csv._generate_tables", data_files.checks_csv_floats),
        Prepare("builder", "DatasetBuilder.as_dataset", ("self",), prepared.with_own_folder),
        Decorate("builder", "ArrowBasedBuilder._prepare_split_single", builders.runs_a_job),
        Prepare("builder", steps_of_a_split, ("split_generator",), data_files.note_first_files),
        Prepare(_STREAM, "ArrowExamplesIterable.__iter__", ("self",), data_files.with_watched_files),
        Prepare(_STREAM, "ArrowExamplesIterable._iter_arrow", ("self",), data_files.with_watched_files),
    ]


def _text() -> list[Seam]:
    from ..adapters.io import array_columns, exports, json_files, nullable_ints
    from ..features import json_text

    loader = _LOADERS["json"]
    wrappers = f"utils.json|{loader}"
    return [
        *(
            Decorate(_EXTRACTOR, f"PandasArrowExtractor.extract_{part}", nullable_ints.extracts_exactly)
            for part in ("row", "column", "batch")
        ),
        Setting(_FEATURES, "PandasArrayExtensionDtype._metadata", array_columns.dtype_fields),
        Guard(_FEATURES, "PandasArrayExtensionArray._concat_same_type", flag.declared, array_columns.joined),
        Prepare(_FEATURES, "PandasArrayExtensionArray.take", ("allow_fill",), array_columns.fills_only_gaps),
        Decorate(_DATASET, "Dataset.to_pandas", nullable_ints.exports_exactly),
        Decorate(wrappers, "ujson_loads", json_text.loads_exactly),
        Decorate(wrappers, "ujson_dumps", json_text.dumps_exactly),
        Decorate("utils.json", "json_encode_field", json_text.encodes_text_as_text, since=(4, 7)),
        Decorate(loader, "pandas_read_json", json_files.reads_exactly),
        Setting(loader, "paj", json_files.arrow_json),
        Decorate(loader, "Json._generate_tables", json_files.shares_features),
        Decorate("io.json", "JsonDatasetWriter._batch_json", exports.writes_all_digits),
        Decorate("io.csv", "CsvDatasetWriter._batch_csv", exports.writes_all_values),
    ]


_FOR_WRITING = (
    *("arrow_writer", "builder", "exceptions", "filesystems", "fingerprint", "info", "naming"),
    *("packaged_modules.generator.generator", "utils._dill", "utils.tf_utils"),
)
_FOR_IO = (*_LOADERS.values(), "io.csv", "io.json", "utils._filelock", "utils.file_utils", "utils.json", "utils.track")
GROUPS = [
    Group("reading", _reading, ("formatting", _EXTRACTOR, *_FORMATTERS, _FEATURES), (), self_checks.reading),
    Group("options", _options, (_DATASET, _STREAM, "dataset_dict"), ("reading",), self_checks.options),
    Group("gather", _gather, (_DATASET, "table"), ("reading",)),
    Group("writing", _writing, _FOR_WRITING, ("reading", "options", "gather")),
    Group("io", _io, _FOR_IO, ("reading", "options", "gather", "writing")),
]
