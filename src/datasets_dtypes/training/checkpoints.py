"""The file in a `Trainer`'s checkpoint that holds the position of one rank's stream."""

import json
import warnings
from dataclasses import asdict, dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ..adapters.resuming.buffer_states import as_json


VERSION = 1
_NAME = "stream_state_{rank}.json"
_WAY_OUT = "pass ignore_data_skip=True to start the stream again"


@dataclass(frozen=True)
class Readers:
    """The processes that read the stream. A position holds only for the same ones."""

    ranks: int
    workers: int
    sharing: str  # how the ranks share the stream: "none", "batches", "shards" or "rows"


@dataclass(frozen=True)
class Run:
    """One call of `train`."""

    name: str
    readers: Readers
    stream: list[str]  # its sources and steps, as this rank has them


@dataclass(frozen=True)
class Position:
    """The pass, as `set_epoch` counts them, and the place within it."""

    epoch: int
    is_at_end: bool
    loader: dict[str, Any] | None  # torchdata's state, or None on a rank that gets its batches from the first

    @classmethod
    def at_start(cls, epoch: int) -> "Position":
        return cls(epoch, is_at_end=False, loader={})  # torchdata takes an empty state as the start


def write(folder: Path, rank: int, mark: str, run: Run, position: Position) -> None:
    """Add one rank's file to the checkpoint that has this mark."""
    saved = {
        "version": VERSION,
        "mark": mark,
        "readers": asdict(run.readers),
        "stream": run.stream,
        "position": asdict(position),
    }
    text = as_json(saved)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _NAME.format(rank=rank)).write_text(text, encoding="utf-8")


def read(folder: Path, rank: int, mark: str, run: Run) -> Position | None:
    """Return one rank's position. Warn and return None if no rank's file has the checkpoint's mark."""
    path = folder / _NAME.format(rank=rank)
    for candidate in [path, *folder.glob(_NAME.format(rank="*"))]:
        if (saved := _contents(candidate, mark)) is not None:
            _check_readers(folder, Readers(**saved["readers"]), run.readers)  # which raises if the ranks were fewer
            if candidate != path:
                raise ValueError(f"{path} is missing. Resume from a complete checkpoint, or {_WAY_OUT}.")
            _check_stream(folder, saved["stream"], run.stream)
            return Position(**saved["position"])
    warnings.warn(
        f"{path} is missing, damaged or from another checkpoint, so this run resumes as under a plain Trainer. "
        "That reads the stream again from its start, and after the first pass it goes on at the wrong rows.",
        stacklevel=2,
    )
    return None


def _contents(path: Path, mark: str) -> dict[str, Any] | None:
    """Return what a file holds, or None if it is missing, cut off, or left over from an overwritten checkpoint."""
    try:
        saved: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, json.JSONDecodeError):
        return None
    if saved["version"] > VERSION:
        raise ValueError(f"{path} is from a later release. Run `pip install --upgrade datasets-dtypes`.")
    return saved if saved["mark"] == mark else None


def _check_stream(folder: Path, saved: list[str], stream: list[str]) -> None:
    for before, now in zip_longest(saved, stream, fillvalue="no further step"):
        if before != now:
            raise ValueError(
                f"The stream that saved {folder} had {before}, where this one has {now}. "
                f"Resume with the same shards and steps, or {_WAY_OUT}."
            )


def _check_readers(folder: Path, saved: Readers, readers: Readers) -> None:
    if saved.ranks != readers.ranks:
        raise ValueError(
            f"{folder} was saved by {saved.ranks} rank(s), and this run has {readers.ranks}. "
            f"Resume with {saved.ranks}, or {_WAY_OUT}."
        )
    if saved.workers != readers.workers:
        raise ValueError(
            f"{folder} was saved with dataloader_num_workers={saved.workers}, and this run has {readers.workers}. "
            f"Resume with {saved.workers}, or {_WAY_OUT}."
        )
    if saved.sharing != readers.sharing:
        raise ValueError(
            f"The ranks that saved {folder} shared the stream by {saved.sharing}, and these share it by "
            f"{readers.sharing}. Resume with the same dispatch_batches, split_batches and shards, or {_WAY_OUT}."
        )
