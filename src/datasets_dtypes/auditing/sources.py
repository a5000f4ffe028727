"""Anything that can be audited, as splits of Arrow tables."""

import glob
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import datasets
from datasets.features.features import generate_from_arrow_type
from datasets.table import table_cast


BATCH_ROWS = 1000
_ARROW = (".arrow", ".arrows", ".stream", ".feather", ".ipc")
_UNTYPED = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".txt")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


class SourceError(ValueError):
    """A source that is missing, damaged or unsupported."""


@dataclass(frozen=True)
class Split:
    name: str | None
    tables: Iterator[tuple[pa.Table, Any]]  # each with its features
    rows: int | None


def _untyped(what: str) -> SourceError:
    return SourceError(
        f"{what}: CSV, JSON and text declare no dtypes. "
        "Load it with your features and call datasets_dtypes.audit(dataset)."
    )


def from_dataset(dataset: Any, split: str | None) -> list[Split]:
    if isinstance(dataset, Mapping):
        if split is not None and split not in dataset:
            raise SourceError(f"there is no split {split!r}. The splits are {list(map(str, dataset))}.")
        return [_split(each, str(name)) for name, each in dataset.items() if split in (None, name)]
    if not isinstance(dataset, (datasets.Dataset, datasets.IterableDataset)):
        raise TypeError(
            f"audit takes a Dataset, an IterableDataset or a dict of them, not {type(dataset).__name__}. "
            "For a path or a Hub name, run `datasets-dtypes audit`."
        )
    if split is not None and split != str(dataset.split):
        raise SourceError(f"there is no split {split!r}, since the source is a single dataset. Leave it out.")
    return [_split(dataset, None)]


def _split(dataset: Any, name: str | None) -> Split:
    dataset = dataset._resolve_features() if isinstance(dataset, datasets.IterableDataset) else dataset
    features, rows = dataset.features, getattr(dataset, "num_rows", None)
    tables = dataset.with_format("arrow").iter(BATCH_ROWS) if rows != 0 else [features.arrow_schema.empty_table()]
    return Split(name, ((table, features) for table in tables), rows)


def from_names(names: Sequence[str], split: str | None, config: str | None) -> list[Split]:
    """A `save_to_disk` folder, a folder of data files, a Hub name, or any number of files and patterns."""
    first = Path(names[0]).expanduser()
    if len(names) == 1 and any((first / name).is_file() for name in ("state.json", "dataset_dict.json")):
        return from_dataset(datasets.load_from_disk(str(first), keep_in_memory=False), split)
    is_file_name = any(suffix.lower() in (".parquet", *_ARROW, *_UNTYPED) for suffix in first.suffixes)
    if len(names) == 1 and (
        first.is_dir() or (not first.exists() and not is_file_name and _HUB_NAME.fullmatch(names[0]))
    ):
        builder = datasets.load_dataset_builder(str(first) if first.is_dir() else names[0], config)
        if builder.name in ("csv", "json", "text"):
            raise _untyped(names[0])
        return from_dataset(builder.as_streaming_dataset(), split)

    files = [file for name in names for file in _files(name)]
    if split is not None:
        raise SourceError(f"there is no split {split!r}, since the source is a list of files. Leave it out.")
    return [Split(None, (item for file in files for item in _read(file)), None)]


def _files(name: str) -> list[Path]:
    path = Path(name).expanduser()
    files = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))
    if not files:
        raise SourceError(f"{name}: no such file or folder.")
    for file in files:
        if file.suffix.lower() not in (".parquet", *_ARROW):
            if any(suffix.lower() in _UNTYPED for suffix in file.suffixes):
                raise _untyped(str(file))
            raise SourceError(f"{file}: not a Parquet or Arrow file, nor a folder made by save_to_disk.")
    return files


def _read(file: Path) -> Iterator[tuple[pa.Table, Any]]:
    try:
        with pa.memory_map(str(file)) as handle:
            schema, batches = _open(file, handle)
            features, is_empty = _features(file, schema), True
            for batch in batches:
                batch.validate(full=True)  # damaged offsets would lead the readers outside the buffers
                for start in range(0, len(batch), BATCH_ROWS):
                    is_empty = False
                    yield (
                        table_cast(pa.Table.from_batches([batch.slice(start, BATCH_ROWS)]), features.arrow_schema),
                        features,
                    )
            if is_empty:
                yield features.arrow_schema.empty_table(), features
    except (pa.ArrowException, OSError) as error:
        raise SourceError(f"{file} is damaged or unreadable: {error}") from error


def _open(file: Path, handle: Any) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    if file.suffix.lower() == ".parquet":
        parquet = pq.ParquetFile(handle, buffer_size=1 << 20, pre_buffer=False)
        return parquet.schema_arrow, parquet.iter_batches(BATCH_ROWS, use_threads=False)
    if handle.read_at(6, 0) == b"ARROW1":
        reader = pa.ipc.open_file(handle)
        return reader.schema, (reader.get_batch(index) for index in range(reader.num_record_batches))
    reader = pa.ipc.open_stream(handle)
    return reader.schema, iter(reader)


def _features(file: Path, schema: pa.Schema) -> Any:
    for field in schema:
        try:
            generate_from_arrow_type(field.type)
        except ValueError:
            raise SourceError(f"{file}: datasets has no feature for column {field.name!r} ({field.type}).") from None
    return datasets.Features.from_arrow_schema(schema)
