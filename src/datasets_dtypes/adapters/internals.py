"""What we rely on in `datasets` beyond its documented API: the shapes of its objects, and each name.

Binding checks `NEEDS`, and leaves out the groups of seams whose names have moved.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import pyarrow as pa

from ..arrays.casts import Array


if TYPE_CHECKING:
    from fsspec import AbstractFileSystem
    from typing_extensions import Self

    from datasets import BuilderConfig, DatasetInfo, SplitGenerator

Features = Mapping[str, Any]
State = dict[str, Any]  # of a stream, or of one of its steps
Keyed = Iterator[tuple[Any, Any]]  # a stream's rows or tables, each with its key


class Table(Protocol):
    table: pa.Table
    _batches: list[pa.RecordBatch]
    _offsets: Array

    def select(self, names: list[str]) -> "Table": ...
    def fast_slice(self, offset: int, length: int) -> pa.Table: ...
    def fast_gather(self, indices: Array) -> pa.Table: ...


class Info(Protocol):
    features: Any


class Dataset(Protocol):
    _data: Table
    _indices: Table | None
    _info: Info
    _format_type: str | None
    _format_kwargs: dict[str, Any]
    _format_columns: list[str] | None
    _output_all_columns: bool
    _fingerprint: str
    cache_files: list[dict[str, str]]

    def __len__(self) -> int: ...
    def _get_cache_file_path(self, fingerprint: str) -> str: ...
    def __getitem__(self, key: Any) -> Any: ...
    def with_format(self, *args: Any, **kwargs: Any) -> "Self": ...
    def set_format(self, *args: Any, **kwargs: Any) -> None: ...
    def map(self, *args: Any, **kwargs: Any) -> "Self": ...


class Column(Protocol):
    source: Any  # a dataset, or the column of which this is a field
    column_name: str
    features: object

    def __getitem__(self, key: Any) -> Any: ...


class Formatter(Protocol):
    features: Features | None
    token_per_repo_id: object

    def format_row(self, pa_table: pa.Table) -> Any: ...
    def format_column(self, pa_table: pa.Table) -> Any: ...
    def format_batch(self, pa_table: pa.Table) -> Any: ...
    def recursive_tensorize(self, data_struct: Any) -> Any: ...


class Builder(Protocol):
    name: str
    dataset_name: str
    config: "BuilderConfig"
    config_id: str
    info: "DatasetInfo"
    _fs: "AbstractFileSystem"
    _output_dir: str
    _cache_dir: str
    _legacy_relative_data_dir: str | None
    _generate_tables: Callable[..., Keyed]
    _cast_table: Callable[..., pa.Table]

    def _build_cache_dir(self) -> str: ...
    def _relative_data_dir(self) -> str: ...
    def _split_generators(self, dl_manager: object) -> "list[SplitGenerator]": ...


class Exporter(Protocol):
    dataset: Dataset
    batch_size: int


class Formatting(Protocol):
    format_type: str | None


class Step(Protocol):
    """One of the iterables that a stream is a chain of."""

    features: Any
    is_typed: bool
    iter_arrow: Callable[[], Keyed] | None

    def __iter__(self) -> Keyed: ...


class ArrowStep(Step, Protocol):
    generate_tables_fn: Callable[..., Keyed]


class ChainedStep(Step, Protocol):
    ex_iterable: Any

    def _iter_arrow(self) -> Keyed: ...


class RebatchedStep(ChainedStep, Protocol):
    batch_size: int | None
    _state_dict: State


class FormattedStep(ChainedStep, Protocol):
    formatting: Any
    token_per_repo_id: object


class MappedStep(ChainedStep, Protocol):
    formatting: Any
    function: Any
    input_columns: list[str] | None
    batched: bool


class Stream(Protocol):
    _ex_iterable: Step
    _formatting: Any
    _info: Info
    _state_dict: State
    _starting_state_dict: State | None
    _token_per_repo_id: object
    column_names: list[str] | None

    def __iter__(self) -> Iterator[Any]: ...
    def _prepare_ex_iterable_for_iteration(self, batch_size: int = 1, drop_last_batch: bool = False) -> Any: ...
    def _head(self) -> dict[str, list[Any]]: ...
    def _resolve_features(self) -> "Self": ...
    def with_format(self, type: str | None) -> "Self": ...
    def cast(self, features: Features) -> "Self": ...
    def map(self, *args: Any, **kwargs: Any) -> "Self": ...


class Need(NamedTuple):
    """Names that must lie within a module or a class, or that a function's code must mention."""

    module: str  # within `datasets`
    owner: str  # "" for the module itself
    names: str  # separated by spaces
    since: tuple[int, ...] = (4, 0)  # the first release that has them
    before: tuple[int, ...] = (6,)  # the first that lacks them


_DATASET = "arrow_dataset"
_STREAM = "iterable_dataset"
_FEATURES = "features.features"
_LOADERS = ("Parquet", "Arrow", "Json", "Csv")
_JSON_LOADER = "packaged_modules.json.json"
_FORMAT_STATE = Need(_DATASET, "Dataset.__init__", "_format_type _format_kwargs _format_columns _output_all_columns")
_INFO = Need(_DATASET, "DatasetInfoMixin.__init__", "_info")
_DATA = Need(_DATASET, "Dataset.__init__", "_data _indices")
_FINGERPRINT = Need(_DATASET, "Dataset.__init__", "_fingerprint")
_CONVERSION = [
    Need(_FEATURES, "", "generate_from_arrow_type get_nested_type require_decoding require_storage_cast"),
    Need(_FEATURES, "", "cast_to_python_objects decode_nested_example encode_nested_example"),
    Need("table", "", "cast_array_to_feature"),
    Need("arrow_writer", "TypedSequence", "get_inferred_type"),
    Need("arrow_writer", "TypedSequence.__init__", "try_type"),
]


def _formatter(module: str, name: str, keywords: str) -> list[Need]:
    return [
        Need(f"formatting.{module}", name, "_tensorize _recursive_tensorize recursive_tensorize _consolidate"),
        Need(f"formatting.{module}", f"{name}.__init__", keywords),
    ]


# By group of seams. A group also needs those that it builds on, which the table of seams names.
NEEDS: dict[str, list[Need]] = {
    "reading": [
        *_formatter("np_formatter", "NumpyFormatter", "np_array_kwargs"),
        *_formatter("torch_formatter", "TorchFormatter", "torch_tensor_kwargs"),
        *_formatter("jax_formatter", "JaxFormatter", "jnp_array_kwargs"),
        *_formatter("tf_formatter", "TFFormatter", "tf_tensor_kwargs"),
        Need("formatting.formatting", "NumpyArrowExtractor", "_arrow_array_to_numpy"),
        Need("formatting.formatting", "NumpyArrowExtractor.extract_batch", "pa_table"),
        Need("formatting.formatting", "Formatter", "numpy_arrow_extractor"),
        Need("formatting.formatting", "Formatter.__init__", "token_per_repo_id"),
        Need(_FEATURES, "", "require_decoding"),
        Need(_FEATURES, "_ArrayXDExtensionType", "ndims"),
        Need("fingerprint", "", "format_kwargs_for_fingerprint"),
        Need("builder", "BuilderConfig", "create_config_id"),
        Need(_DATASET, "Dataset._map_single", "shard"),
        Need(_DATASET, "Dataset.__init__", "_format_type"),
    ],
    "options": [
        _FORMAT_STATE,
        _INFO,
        Need(_FEATURES, "", "get_nested_type"),
        Need("formatting", "", "get_format_type_from_alias"),
        Need("config", "", "DATASET_STATE_JSON_FILENAME"),
        _FINGERPRINT,
    ],
    "gather": [
        _FORMAT_STATE,
        _INFO,
        _DATA,
        Need(_DATASET, "Dataset", "_getitem"),
        Need(_DATASET, "Column.__init__", "column_name"),
        Need("table", "IndexedTableMixin.__init__", "_batches _offsets"),
        Need("table", "IndexedTableMixin", "fast_slice fast_gather"),
        Need("formatting", "", "_FORMAT_TYPES format_table get_formatter query_table"),
        Need("formatting.formatting", "", "key_to_query_type _query_table_with_indices_mapping"),
        Need("formatting.formatting", "", "CustomFormatter PythonArrowExtractor PythonFormatter"),
        Need("formatting.formatting", "Formatter", "python_arrow_extractor"),
        Need("formatting.formatting", "Formatter.__init__", "python_features_decoder"),
    ],
    "writing": [
        *_CONVERSION,
        _INFO,
        _FORMAT_STATE,
        _DATA,
        _FINGERPRINT,
        Need(_DATASET, "", "get_indices_from_mask_function _concatenate_map_style_datasets"),
        Need(_DATASET, "Dataset._map_single", "input_columns remove_columns try_original_type rank"),
        Need(_DATASET, "Dataset.map", "<lambda> _concatenate_map_style_datasets"),
        Need("formatting", "", "get_formatter"),
        Need("formatting.formatting", "LazyDict.__init__", "keys_to_format pa_table"),
        Need("arrow_writer", "ArrowWriter.__init__", "_features _schema _path _fs _num_examples _num_bytes"),
        Need("arrow_writer", "ArrowWriter.__init__", "pa_writer current_examples current_rows update_features"),
        Need("arrow_writer", "ArrowWriter", "write_examples_on_file write_rows_on_file write_batch"),
        Need(_DATASET, "Dataset", "_get_cache_file_path"),
        Need(_FEATURES, "", "_fix_for_backward_compatible_features _align_features _check_if_features_can_be_aligned"),
        Need("builder", "ArrowBasedBuilder", "_prepare_split_single _generate_tables _split_generators"),
        Need("builder", "DatasetBuilder", "_download_and_prepare"),
        Need("builder", "DatasetBuilder.__init__", "_output_dir _fs config_id dataset_name"),
        Need("naming", "", "filenames_for_dataset_split"),
        Need("utils.track", "tracked_list.__init__", "last_item"),
        *(Need(f"packaged_modules.{name.lower()}.{name.lower()}", name, "_cast_table") for name in _LOADERS),
        Need(_JSON_LOADER, "Json._generate_tables", "files_iterables", since=(4, 5)),
        Need(_STREAM, "", "_rename_columns_fn _convert_to_arrow _apply_feature_types_on_example"),
        Need(_STREAM, "", "_concatenate_iterable_datasets _interleave_iterable_datasets"),
        Need(_STREAM, "", "_batch_fn", since=(4, 3)),
        Need(_STREAM, "IterableDataset.batch", "batch_fn", before=(4, 3)),
        Need(_STREAM, "IterableDataset", "_prepare_ex_iterable_for_iteration _resolve_features _head"),
        Need(_STREAM, "IterableDataset.__init__", "_ex_iterable _formatting _token_per_repo_id"),
        Need(_STREAM, "IterableDataset.state_dict", "_state_dict"),
        Need(_STREAM, "IterableDataset.load_state_dict", "_starting_state_dict"),
        Need(_STREAM, "RebatchedArrowExamplesIterable", "_init_state_dict"),
        Need(_STREAM, "FormattingConfig", "is_table"),
        Need(_STREAM, "_BaseExamplesIterable", "iter_arrow is_typed"),
        Need(_STREAM, "ArrowExamplesIterable.__init__", "generate_tables_fn"),
        Need(_STREAM, "RebatchedArrowExamplesIterable.__init__", "ex_iterable"),
        Need(_STREAM, "BufferShuffledExamplesIterable.__init__", "ex_iterable"),
        Need(_STREAM, "RebatchedArrowExamplesIterable.__init__", "force_convert_to_arrow", since=(4, 8, 3)),
        Need(_STREAM, "CyclingMultiSourcesExamplesIterable.__init__", "ex_iterables"),
        Need(_STREAM, "FormattedExamplesIterable", "_iter_arrow"),
        Need(_STREAM, "FormattedExamplesIterable.__init__", "ex_iterable token_per_repo_id"),
        Need(_STREAM, "MappedExamplesIterable", "_iter _iter_arrow"),
        Need(_STREAM, "MappedExamplesIterable.__init__", "ex_iterable input_columns"),
        Need(_STREAM, "FilteredExamplesIterable", "mask_column_name"),
        Need(_STREAM, "FilteredExamplesIterable.__init__", "mask_function"),
        Need("table", "", "table_cast cast_table_to_features"),
        Need(_DATASET, "Dataset.cast", "table_cast"),
        Need("utils.tf_utils", "np_get_batch", "columns_to_np_types"),
    ],
    "io": [
        Need(_JSON_LOADER, "", "ujson_loads ujson_dumps pandas_read_json"),
        Need(_JSON_LOADER, "Json", "_cast_table"),
        Need(_JSON_LOADER, "Json._generate_tables", "paj"),
        _DATA,
        Need("formatting", "", "query_table"),
        Need("io.json", "JsonDatasetWriter._batch_json", "to_json_kwargs _indices"),
        Need("io.csv", "CsvDatasetWriter", "_batch_csv"),
    ],
}
