"""The one table of what is bound where. Each group imports its own adapters, so that it can fail alone."""

from ..mode import flag
from .kinds import Decorate, Group, Guard, Method, Prepare, Property, Seam, Setting


_EXTRACTOR = "formatting.formatting"
_DATASET = "arrow_dataset"
_STREAM = "iterable_dataset"
_FORMATTERS = {"np": "NumpyFormatter", "torch": "TorchFormatter", "jax": "JaxFormatter", "tf": "TFFormatter"}


def _reading() -> list[Seam]:
    from ..adapters.reading import fingerprints, formatter

    steps = [
        ("_tensorize", formatter.converts_values, formatter.tensorize),
        ("recursive_tensorize", formatter.converts_nests, formatter.tensorize),
        ("format_row", formatter.converts_tables, formatter.format_row),
        ("format_column", formatter.converts_tables, formatter.format_column),
        ("format_batch", formatter.converts_tables, formatter.format_batch),
    ]
    return [
        Setting("config", "__getattr__", flag.attach),
        Prepare(_EXTRACTOR, "NumpyArrowExtractor.extract_column", ("pa_table",), formatter.with_wide_tokens),
        Prepare(_EXTRACTOR, "NumpyArrowExtractor.extract_batch", ("pa_table",), formatter.with_wide_tokens),
        Guard(_EXTRACTOR, "NumpyArrowExtractor._arrow_array_to_numpy", flag.declared, formatter.extract_array),
        *(
            Guard(f"formatting.{prefix}_formatter", f"{name}.{step}", when, call)
            for prefix, name in _FORMATTERS.items()
            for step, when, call in steps
        ),
        Prepare("fingerprint", "format_kwargs_for_fingerprint", ("kwargs",), fingerprints.salt_transform),
        Prepare("builder", "BuilderConfig.create_config_id", ("config_kwargs",), fingerprints.salt_generator),
    ]


def _options() -> list[Seam]:
    from ..adapters.options import format_state, signatures

    return [
        Decorate(_DATASET, "Dataset.with_format", signatures.shows_options),
        Decorate("dataset_dict", "DatasetDict.with_format", signatures.shows_options),
        Decorate(_DATASET, "Dataset.set_format", format_state.checks_options),
        *(
            Decorate(_DATASET, f"Dataset.{name}", format_state.options_follow_columns)
            for name in ("flatten", "remove_columns", "rename_column", "rename_columns", "select_columns")
        ),
    ]


def _saving() -> list[Seam]:
    from ..adapters.options import pickling, saving

    return [
        Decorate(_DATASET, "Dataset.save_to_disk", saving.saves_options),
        Decorate(_DATASET, "Dataset.load_from_disk", saving.loads_options),
        Method(_DATASET, "Dataset.__getstate__", pickling.state_for_any_release),
        Prepare(_DATASET, "Dataset.__setstate__", ("state",), pickling.state_with_options),
    ]


def _gather() -> list[Seam]:
    from ..adapters.reading import access, column

    return [
        Guard(_DATASET, "Dataset._getitem", access.can_read, access.getitem),
        Guard(_DATASET, "Dataset.__getitems__", access.can_read, access.getitems),
        Guard(_DATASET, "Column.__getitem__", column.can_read, column.getitem),
        Property(_DATASET, "Column.__array_struct__", column.array_struct),
        Property(_DATASET, "Column.__array_interface__", column.array_interface),
    ]


def _python() -> list[Seam]:
    from ..adapters.reading import access, python_format

    return [
        Guard(_DATASET, "Dataset._getitem", python_format.can_read, python_format.getitem),
        Guard(_DATASET, "Dataset.__getitems__", python_format.can_split, access.getitems),
    ]


def _shapes() -> list[Seam]:
    from ..features import arrow_tensors

    return [
        Guard(
            "features.features", "generate_from_arrow_type", arrow_tensors.is_tensor_type, arrow_tensors.feature_for
        ),
        Decorate("table", "cast_array_to_feature", arrow_tensors.keeps_shapes),
    ]


def _writing() -> list[Seam]:
    from ..adapters.writing import entries

    return [
        Prepare(_DATASET, "Dataset.from_dict", ("mapping", "features"), entries.prepare_dict),
        Prepare(_DATASET, "Dataset.from_pandas", ("df",), entries.prepare_frame),
        Prepare(_DATASET, "Dataset.add_column", ("column", "feature"), entries.prepare_column),
        Prepare(_DATASET, "Dataset.add_item", ("item",), entries.prepare_item),
    ]


def _map() -> list[Seam]:
    from ..adapters.writing import dataset_map, generators, shards, writer

    return [
        Prepare("arrow_writer", "ArrowWriter.__init__", ("self",), writer.adopt),
        Decorate(_DATASET, "Dataset._map_single", dataset_map.keeps_values),
        Decorate(_DATASET, "Dataset.class_encode_column", dataset_map.ignores_format),
        Decorate(_DATASET, "Dataset.align_labels_with_mapping", dataset_map.ignores_format),
        Decorate(_DATASET, "Dataset.map", shards.widens_shards),
        Prepare(_DATASET, "_concatenate_map_style_datasets", ("dsets",), shards.widened_shards),
        Decorate("dataset_dict", "DatasetDict.map", shards.widens_splits),
        Decorate("builder", "GeneratorBasedBuilder._prepare_split_single", generators.keeps_values),
        Decorate("builder", "GeneratorBasedBuilder._prepare_split", generators.widens_files),
    ]


def _streams() -> list[Seam]:
    from ..adapters.options import signatures
    from ..adapters.streams import meeting, steps, stream_options

    return [
        Decorate(_DATASET, "Dataset.to_iterable_dataset", stream_options.streams_options),
        Decorate("dataset_dict", "IterableDatasetDict.with_format", stream_options.takes_options),
        Decorate(_STREAM, "IterableDataset.with_format", stream_options.takes_options),
        Decorate("dataset_dict", "IterableDatasetDict.with_format", signatures.shows_options),
        Decorate(_STREAM, "IterableDataset.with_format", signatures.shows_options),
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
        Guard(_STREAM, "_apply_feature_types_on_example", flag.writes_exactly, steps.apply_features),
        Guard(_STREAM, "_convert_to_arrow", steps.converts_rows, steps.tables_from_rows),
        Decorate(_STREAM, "RebatchedArrowExamplesIterable._iter_arrow", meeting.joins_any_types),
        Decorate(_STREAM, "BufferShuffledExamplesIterable._iter_arrow", meeting.joins_any_types, since=(5, 1)),
        Prepare(_STREAM, "_concatenate_iterable_datasets", ("dsets",), meeting.concatenated),
        Prepare(_STREAM, "_interleave_iterable_datasets", ("datasets",), meeting.interleaved),
    ]


def _warnings() -> list[Seam]:
    from ..adapters.writing import rehearsal

    return [
        *(
            Decorate(_DATASET, f"Dataset.{name}", rehearsal.rehearses_entry)
            for name in ("from_dict", "from_pandas", "add_column", "add_item")
        ),
        Decorate(_DATASET, "Dataset._map_single", rehearsal.rehearses_shard),
        Decorate("builder", "GeneratorBasedBuilder._prepare_split_single", rehearsal.rehearses_generator),
        Prepare("arrow_writer", "ArrowWriter.__init__", ("self", "features"), rehearsal.adopt),
        Prepare(_STREAM, "_apply_feature_types_on_example", ("example",), rehearsal.rehearsed_example),
    ]


def _casts() -> list[Seam]:
    from ..adapters.exact import casting

    return [
        Prepare(_DATASET, "Dataset._map_single", ("function",), casting.checked_function),
        Prepare("table", "cast_table_to_features", ("table",), casting.checked_table),
        Prepare("utils.tf_utils", "np_get_batch", ("collate_fn",), casting.checked_collate),
    ]


def _pandas() -> list[Seam]:
    from ..adapters.exact import nullable_ints

    return [
        *(
            Decorate(_EXTRACTOR, f"PandasArrowExtractor.extract_{part}", nullable_ints.extracts_exactly)
            for part in ("row", "column", "batch")
        ),
        Decorate(_DATASET, "Dataset.to_pandas", nullable_ints.exports_exactly),
    ]


def _json() -> list[Seam]:
    from ..adapters.exact import json_files
    from ..features import json_text

    wrappers, loader = "utils.json|packaged_modules.json.json", "packaged_modules.json.json"
    return [
        Decorate(wrappers, "ujson_loads", json_text.loads_exactly),
        Decorate(wrappers, "ujson_dumps", json_text.dumps_exactly),
        Decorate(loader, "pandas_read_json", json_files.reads_exactly),
        Setting(loader, "paj", json_files.arrow_json),
        Decorate(loader, "Json._generate_tables", json_files.shares_features),
        Prepare(loader, "Json._cast_table", ("pa_table",), json_files.with_exact_text),
    ]


def _exports() -> list[Seam]:
    from ..adapters.exact import exports

    return [
        Decorate("io.json", "JsonDatasetWriter._batch_json", exports.writes_all_digits),
        Decorate("io.csv", "CsvDatasetWriter._batch_csv", exports.writes_all_values),
    ]


GROUPS = [
    Group("reading", _reading),
    Group("options", _options, builds_on=("reading",)),
    Group("saving", _saving, builds_on=("options",)),
    Group("gather", _gather, builds_on=("reading",)),
    Group("python", _python, builds_on=("gather",)),
    Group("shapes", _shapes, builds_on=("reading",)),
    Group("writing", _writing, builds_on=("shapes",)),
    Group("map", _map, builds_on=("writing",)),
    Group("streams", _streams, builds_on=("options", "writing")),
    Group("warnings", _warnings, builds_on=("map", "streams")),
    Group("casts", _casts, builds_on=("writing",)),
    Group("pandas", _pandas, builds_on=("reading",)),
    Group("json", _json, builds_on=("writing",)),
    Group("exports", _exports, builds_on=("json",)),
]
