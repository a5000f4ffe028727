"""The file in a `Trainer`'s checkpoint that says where one rank's stream stands."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any


VERSION = 1
_NAME = "stream_state_{rank}.json"
_WAY_OUT = "pass ignore_data_skip=True to start the stream again"


@dataclass(frozen=True)
class Readers:
    """Who reads the stream. A position means nothing to other readers."""

    ranks: int
    workers: int
    sharing: str  # how the ranks share the stream: "none", "batches", "shards" or "rows"


@dataclass(frozen=True)
class Position:
    """The pass, as `set_epoch` counts them, and the place within it."""

    epoch: int
    is_at_end: bool
    loader: dict[str, Any] | None  # torchdata's state, unless this rank has read nothing


def write(folder: Path, rank: int, readers: Readers, position: Position) -> None:
    """Add one rank's file to a checkpoint."""
    saved = {"version": VERSION, "readers": asdict(readers), "position": asdict(position)}
    text = json.dumps(saved)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _NAME.format(rank=rank)).write_text(text, encoding="utf-8")


def read(folder: Path, rank: int, readers: Readers) -> Position | None:
    """Return one rank's position, or None if the checkpoint has no rank's."""
    path = folder / _NAME.format(rank=rank)
    if path.exists():
        return _position_in(path, readers)
    of_another_rank = next(folder.glob(_NAME.format(rank="*")), None)
    if of_another_rank is None:
        return None
    _position_in(of_another_rank, readers)  # which raises if the ranks were fewer
    raise ValueError(f"{path} is missing. Resume from a complete checkpoint, or {_WAY_OUT}.")


def _position_in(path: Path, readers: Readers) -> Position:
    saved = json.loads(path.read_text(encoding="utf-8"))
    if saved["version"] > VERSION:
        raise ValueError(f"{path} is from a later release. Run `pip install --upgrade datasets-dtypes`.")
    _check_readers(path.parent, Readers(**saved["readers"]), readers)
    return Position(**saved["position"])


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
