"""Find the stream inside a loader that accelerate has prepared, and copy it with a state of its own."""

import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, cycle, islice
from typing import Any

import torch.utils.data
from accelerate.data_loader import DataLoaderDispatcher, DataLoaderShard, IterableDatasetShard

import datasets
from datasets.iterable_dataset import SelectColumnsIterable

from ..adapters import steps
from ..adapters.copies import shallow_copy
from ..adapters.internals import State, Step
from .sources import StreamSource


def can_be_tracked(loader: Any) -> bool:
    """Return whether a loader reads a stream whose position we can save. Warn if it reads any other stream."""
    dataset = getattr(loader, "dataset", None)
    if not isinstance(dataset, torch.utils.data.IterableDataset):
        return False
    stream = _stream_of(dataset)
    if type(stream).__iter__ is not datasets.IterableDataset.__iter__:
        reason = f"{type(stream).__name__} is not read as a datasets.IterableDataset is"
    elif not isinstance(loader, DataLoaderShard | DataLoaderDispatcher):
        reason = "the loader is not one that accelerator.prepare makes for a CPU or a GPU"
    elif loader.num_workers and not getattr(loader, "in_order", True):
        reason = "dataloader_in_order=False gives the batches no fixed order"
    else:
        return True
    warnings.warn(f"This run will resume as under a plain Trainer, since {reason}.", stacklevel=2)
    return False


def _stream_of(dataset: Any) -> Any:
    """Return the stream itself, which accelerate and `dataloader` may each have wrapped."""
    if isinstance(dataset, IterableDatasetShard):
        dataset = dataset.dataset
    return dataset.stream if isinstance(dataset, StreamSource) else dataset


def outline_of(dataset: Any) -> list[str]:
    """Describe the sources and steps of a loader's stream. A position holds only for a stream with the same ones."""
    return _outline(_stream_of(dataset)._ex_iterable)


def _outline(step: Any) -> list[str]:
    if not steps.sources(step):
        return [f"{step.num_shards} shard(s) of {'tables' if step.iter_arrow else 'rows'}"]
    earlier = [entry for source in steps.sources(step) for entry in _outline(source)]
    # Rebatching and formatting steps depend on whether the stream has features, and a state resumes either way.
    # Selecting columns has no state.
    if steps.is_rebatched(step) or steps.is_formatting(step) or isinstance(step, SelectColumnsIterable):
        return earlier
    name = type(step).__name__.removesuffix("ExamplesIterable")
    batches = f" in batches of {step.batch_size}" if getattr(step, "batched", False) else ""
    tables = " on tables" if steps.takes_tables(step) else ""
    return [*earlier, f"the step {name}{tables}{batches}"]


def private_copy(dataset: Any) -> Any:
    """Return a copy of a loader's dataset whose state no other reader moves.

    A state lives in a stream's steps, and `stream.take(n)` for evaluation has steps in common with `stream.skip(n)`.
    """
    if isinstance(dataset, IterableDatasetShard):
        return _RowsOfRank(private_copy(dataset.dataset), dataset)
    if isinstance(dataset, StreamSource):
        return StreamSource(private_copy(dataset.stream), dataset.batch_size)
    stream = shallow_copy(dataset, _ex_iterable=_copy_of_steps(dataset._ex_iterable))
    stream._epoch = torch.tensor(dataset.epoch).share_memory_()  # shared, so that persistent workers see `set_epoch`
    # This is the state of a worker until its first batch. The original's would be that of the whole stream.
    stream._state_dict = dataset._starting_state_dict or {}
    return stream


def _copy_of_steps(step: Step) -> Step:
    sources: dict[str, Any] = {}
    if "ex_iterable" in vars(step):
        sources["ex_iterable"] = _copy_of_steps(vars(step)["ex_iterable"])
    if "ex_iterables" in vars(step):
        sources["ex_iterables"] = [_copy_of_steps(source) for source in vars(step)["ex_iterables"]]
    return shallow_copy(step, **sources)


class _RowsOfRank(IterableDatasetShard):  # type: ignore[misc]
    """accelerate's share of the rows for one rank, with the state that it lacks.

    It reads a whole round, one batch for each rank, before it yields a row. So the state is exact after each batch.
    """

    def __init__(self, rows: Iterable[Any], like: IterableDatasetShard) -> None:
        super().__init__(
            rows, like.batch_size, like.drop_last, like.num_processes, like.process_index, like.split_batches
        )
        self.start: State | None = None

    def state_dict(self) -> State:
        state: State = self.dataset.state_dict()
        return state

    def load_state_dict(self, state: State) -> None:
        self.start = state

    def __iter__(self) -> Iterator[Any]:
        if self.start is None:
            rows: Iterator[Any] = super().__iter__()
            return rows
        # accelerate fills up a pass's last round from the first that it saw, so read that again and skip it.
        round_size = self.batch_size if self.split_batches else self.batch_size * self.num_processes
        first_round = list(islice(cycle(self.dataset), round_size))
        self.dataset.load_state_dict(self.start)
        self.start = None
        share = _RowsOfRank(chain(first_round, self.dataset), self)
        return islice(share, round_size // self.num_processes, None)
