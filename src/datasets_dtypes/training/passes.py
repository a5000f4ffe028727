"""A `Trainer`'s passes over a stream: where they stand, and how they go on from there.

accelerate's loader wraps a torch loader, reads one step ahead in it, and keeps its `state_dict` from before that.
`use_stateful_dataloader=True` would put torchdata's loader there. We put a subclass there, since in accelerate 1.16:

- that loader starts its workers when it is built, before the pass is set or a state is loaded;
- where the first rank reads for all, the state is from within the step that was read ahead, so a resume loses batches;
- where the ranks share out rows, the state has no position of the stream.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import torch
from accelerate import PartialState
from accelerate.data_loader import DataLoaderDispatcher, IterableDatasetShard
from accelerate.utils import broadcast_object_list
from torchdata.stateful_dataloader import StatefulDataLoader

from . import trainer_streams
from .checkpoints import Position, Readers, Run


_LOADER_OPTIONS = (
    "batch_size",
    "collate_fn",
    "drop_last",
    "generator",
    "multiprocessing_context",
    "num_workers",
    "pin_memory",
    "prefetch_factor",
    "timeout",
    "worker_init_fn",
)


class Passes:
    """Follows the loader of one call of `train`. After a resume, the first pass has a loader of its own."""

    def __init__(self, loader: Any) -> None:
        self.run = Run(_shared_name(), _readers_of(loader), trainer_streams.outline_of(loader.dataset))
        self._loader = _make_stateful(loader, loader.persistent_workers)
        self._first_loader = loader
        self._resumed_at_end: Position | None = None

    def position(self, is_cut_short: bool) -> Position:
        """Return the position after the last batch that the trainer has taken."""
        if self._loader.base_dataloader.epoch is not None:
            loader = self._loader
        elif self._resumed_at_end is not None:
            return self._resumed_at_end
        else:
            loader = self._first_loader
        position = Position(loader.base_dataloader.epoch, loader.end_of_dataloader, loader.state_dict()["loader"])
        return replace(position, is_at_end=True) if is_cut_short else position

    def follow_first_pass(self, loader: Any) -> Any:
        """Follow the loader that a resumed trainer reads before it returns to its own."""
        self._first_loader = _make_stateful(loader, keeps_workers=False)
        return loader

    def resume(self, position: Position, skip_batches: Callable[[Any, int], Any]) -> Iterable[Any]:
        """Return the rest of a position's pass, and number the later passes from there."""
        self._loader.base_dataloader.next_epoch = position.epoch + 1
        if position.is_at_end:
            self._resumed_at_end = position
            return []
        # accelerate fills up a pass's last batch from the first that it has seen. So it sees the true first one again.
        repeats_first_step = self.run.readers.sharing == "batches"
        loader = self.follow_first_pass(skip_batches(self._loader, 1 if repeats_first_step else 0))
        loader.base_dataloader.next_epoch = position.epoch
        loader.base_dataloader.repeats_first_step = repeats_first_step
        loader.load_state_dict({"loader": position.loader})
        rest: Iterable[Any] = loader
        return rest


def _shared_name() -> str:
    """Return a name that all ranks of this run have, and no other run, whatever its seeds."""
    names: list[str] = broadcast_object_list([uuid.uuid4().hex])
    return names[0]


def _readers_of(loader: Any) -> Readers:
    ranks = PartialState().num_processes
    if ranks == 1:
        sharing = "none"
    elif isinstance(loader, DataLoaderDispatcher):
        sharing = "batches"
    elif isinstance(loader.dataset, IterableDatasetShard):
        sharing = "rows"
    else:
        sharing = "shards"
    return Readers(ranks, loader.num_workers, sharing)


def _make_stateful(loader: Any, keeps_workers: bool) -> Any:
    is_joining = isinstance(loader, DataLoaderDispatcher) and not (loader.split_batches or loader.submesh_tp)
    batches_per_step = PartialState().num_processes if is_joining else 1
    loader.base_dataloader = _StepLoader(loader.base_dataloader, batches_per_step, keeps_workers)
    loader.use_stateful_dataloader = True
    loader.dl_state_dict = loader.base_dataloader.state_dict()
    return loader


class _StepLoader(StatefulDataLoader):  # type: ignore[misc]
    """A loader whose state is that after its last whole step: the batches that accelerate takes at one time."""

    def __init__(self, like: Any, batches_per_step: int, keeps_workers: bool) -> None:
        options = {name: getattr(like, name) for name in _LOADER_OPTIONS}
        super().__init__(trainer_streams.private_copy(like.dataset), persistent_workers=keeps_workers, **options)
        self.batches_per_step = batches_per_step
        self.repeats_first_step = False
        self.epoch: int | None = None
        self.next_epoch: int | None = None  # set after a resume, since the trainer then counts from 0 again
        self._start: dict[str, Any] | None = None
        self._after_step: dict[str, Any] | None = None

    def state_dict(self) -> dict[str, Any]:
        return {"loader": self._after_step}  # nested, since accelerate edits the counts that it finds at the top

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._start = state["loader"]

    def __iter__(self) -> Iterator[Any]:
        stream = trainer_streams.stream_of(self.dataset)
        if self.next_epoch is not None:
            stream.set_epoch(self.next_epoch)
            self.next_epoch += 1
        self.epoch = stream.epoch
        self._after_step = self._start
        repeated = []
        if self._start is not None:
            if self.repeats_first_step:
                repeated = list(islice(super().__iter__(), self.batches_per_step))
            super().load_state_dict(self._start)
            self._start = None
        # Workers that persist draw one seed for all passes, and the run that we resume has drawn it.
        has_drawn_seed = self.persistent_workers and self.next_epoch is not None
        with torch.random.fork_rng(devices=[], enabled=has_drawn_seed):
            batches = super().__iter__()
        if not self.persistent_workers:
            super().load_state_dict({})  # torchdata lets go of the iterator, so that its workers end with the pass
        return chain(repeated, self._noting_steps(batches))

    def _noting_steps(self, batches: Any) -> Iterator[Any]:
        for count, batch in enumerate(batches, 1):
            if count % self.batches_per_step == 0:
                self._after_step = batches.state_dict()
            yield batch
