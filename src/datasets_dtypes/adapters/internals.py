"""The shapes of the objects of `datasets` that we rely on. `seams/table.py` names the modules that they are in."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa

from ..arrays.casts import Array


if TYPE_CHECKING:
    from fsspec import AbstractFileSystem
    from typing_extensions import Self

    from datasets import BuilderConfig, DatasetInfo, SplitGenerator

Features = Mapping[str, Any]
# The keywords of the format "custom", for a transform with a format. Pickles hold them.
TRANSFORM_FUNCTION = "transform_function"
TRANSFORM_FORMAT = "transform_format"
TRANSFORM_OPTIONS = "transform_options"

State = dict[str, Any]  # of a stream, or of one of its steps
Keyed = Iterator[tuple[Any, Any]]  # a stream's rows or tables, each with its key


class Table(Protocol):
    table: pa.Table
    _batches: list[pa.RecordBatch]
    _offsets: Array

    def select(self, names: list[str]) -> "Table": ...
    def fast_slice(self, offset: int, length: int) -> pa.Table: ...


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

    def __iter__(self) -> Iterator[Any]: ...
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
    info: "DatasetInfo"
    _fs: "AbstractFileSystem"
    _output_dir: str
    _cache_dir: str
    _cache_downloaded_dir: str
    dl_manager: object  # None unless the files are being prepared, or have been
    base_path: str | None
    token: object
    storage_options: dict[str, Any]
    _legacy_relative_data_dir: str | None
    _generate_tables: Callable[..., Keyed]
    _cast_table: Callable[..., pa.Table]

    def as_dataset(self) -> Any: ...
    def _build_cache_dir(self) -> str: ...
    def _relative_data_dir(self) -> str: ...
    def _split_generators(self, dl_manager: object) -> "list[SplitGenerator]": ...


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
    _state_dict: State

    def _iter_arrow(self) -> Keyed: ...


class ShuffledStep(ChainedStep, Protocol):
    buffer_size: int
    generator: np.random.Generator

    def state_dict(self) -> State: ...


class RebatchedStep(ChainedStep, Protocol):
    batch_size: int | None


class FormattedStep(ChainedStep, Protocol):
    formatting: Any
    token_per_repo_id: Mapping[str, Any]


class MappedStep(ChainedStep, Protocol):
    formatting: Any
    function: Any
    input_columns: list[str] | None
    remove_columns: list[str] | None
    batched: bool


class Stream(Protocol):
    _ex_iterable: Step
    _formatting: Any
    _info: Info
    _state_dict: State
    _starting_state_dict: State | None
    _token_per_repo_id: dict[str, Any]
    column_names: list[str] | None
    epoch: int

    def __iter__(self) -> Iterator[Any]: ...
    def _prepare_ex_iterable_for_iteration(self, batch_size: int = 1, drop_last_batch: bool = False) -> Any: ...
    def _head(self) -> dict[str, list[Any]]: ...
    def _resolve_features(self) -> "Self": ...
    def with_format(self, type: str | None) -> "Self": ...
    def cast(self, features: Features) -> "Self": ...
    def map(self, *args: Any, **kwargs: Any) -> "Self": ...
