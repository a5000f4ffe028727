"""The seams of the group `io`."""

from ...features import json_text
from ...mode import flag
from ..reading import fingerprints
from ..seam_kinds import (
    DATASET,
    FEATURES,
    FORMATTING,
    STREAM,
    Around,
    Decorate,
    Guard,
    Prepare,
    Seam,
    Setting,
    only_if,
)
from . import (
    array_columns,
    builders,
    csv_loader,
    data_files,
    exports,
    json_files,
    loader_casts,
    loaders,
    nullable_ints,
    prepared,
    sample_loaders,
)


_LOADERS = {name: f"packaged_modules.{name}.{name}" for name in ("arrow", "csv", "json", "parquet")}
_JSON_WRAPPERS = f"utils.json|{_LOADERS['json']}"
_FOLDERS = "packaged_modules.folder_based_builder.folder_based_builder"
_WEBDATASET = "packaged_modules.webdataset.webdataset"
_STEPS_OF_A_SPLIT = "ArrowBasedBuilder._get_examples_iterable_for_split"

# These also say in warning mode what will change.
_WRITERS: list[Seam] = only_if(
    flag.checks_writes,
    Around("builder", "GeneratorBasedBuilder._prepare_split_single", builders.runs_a_job),
    Around("builder", "ArrowBasedBuilder._prepare_split_single", builders.runs_a_job),
    Around(_LOADERS["json"], "pandas_read_json", json_files.reads_exactly),
    Around("io.json", "JsonDatasetWriter._batch_json", exports.writes_exact_json),
)
_LOADS: list[Seam] = only_if(
    flag.writes_exactly,
    Prepare("builder", "BuilderConfig.create_config_id", ("config_kwargs",), fingerprints.salt_generator),
    Prepare("builder", "DatasetBuilder.__init__", ("info",), loaders.note_declaration),
    Around("builder", "DatasetBuilder._use_legacy_cache_dir_if_possible", prepared.finds_own_folder),
    Around("builder", "DatasetBuilder.download_and_prepare", prepared.prepares_apart),
    Around("builder", "DatasetBuilder._download_and_prepare", builders.widens_files),
    Prepare("builder", "DatasetBuilder.as_dataset", ("self",), prepared.with_own_folder),
    Prepare("builder", _STEPS_OF_A_SPLIT, ("split_generator",), data_files.note_first_files),
    Prepare(STREAM, "ArrowExamplesIterable.__iter__", ("self",), data_files.with_watched_files),
    Prepare(STREAM, "ArrowExamplesIterable._iter_arrow", ("self",), data_files.with_watched_files),
    *(
        Prepare(_LOADERS[name], f"{name.title()}._cast_table", ("pa_table",), loader_casts.checked_for_cast)
        for name in ("arrow", "json", "parquet")
    ),
    Around(_LOADERS["csv"], "Csv._generate_tables", csv_loader.reads_exactly),
    Around(_LOADERS["json"], "Json._generate_tables", json_files.shares_features),
    Setting(_LOADERS["json"], "paj", lambda _loader: json_files.ArrowJson()),
    Around(_WEBDATASET, "WebDataset._generate_examples", sample_loaders.checks_samples),
    Around(_FOLDERS, "FolderBasedBuilder._generate_examples", sample_loaders.checks_samples),
    Around(_FOLDERS, "FolderBasedBuilder._read_metadata", sample_loaders.reads_metadata),
    Setting(_FOLDERS, "paj", lambda _loader: json_files.ArrowJson()),
)
_EXPORTS: list[Seam] = only_if(
    flag.writes_exactly,
    *(
        Around(FORMATTING, f"PandasArrowExtractor.extract_{part}", nullable_ints.extracts_exactly)
        for part in ("row", "column", "batch")
    ),
    Around(DATASET, "Dataset.to_pandas", nullable_ints.exports_exactly),
    Around("io.csv", "CsvDatasetWriter._batch_csv", exports.writes_all_values),
    Decorate("utils.json", "json_encode_field", json_text.encodes_text_as_text, since=(4, 7)),
)
SEAMS = [
    *_WRITERS,
    *_LOADS,
    *_EXPORTS,
    Guard(_JSON_WRAPPERS, "ujson_loads", flag.writes_exactly, json_text.loads),
    Guard(_JSON_WRAPPERS, "ujson_dumps", flag.writes_exactly, json_text.dumps),
    Setting(FEATURES, "PandasArrayExtensionDtype._metadata", array_columns.dtype_fields),
    Guard(FEATURES, "PandasArrayExtensionArray._concat_same_type", flag.is_declared, array_columns.joined),
    Prepare(FEATURES, "PandasArrayExtensionArray.take", ("allow_fill",), array_columns.fills_only_gaps),
]
