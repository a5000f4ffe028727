"""The mixin for transformers' `Trainer`. It imports no library until training starts, since the package imports it."""

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any


if TYPE_CHECKING:
    from transformers import Trainer as _Trainer

    from .passes import Passes
else:
    _Trainer = object


# A checkpoint's mark lies among the states of callbacks, the one place in trainer_state.json that takes a new key.
_MARK_KEY = "ResumesStreams"


class ResumesStreams(_Trainer):  # type: ignore[misc]
    """Makes a `Trainer` save where its stream stands in each checkpoint, and resume from there.

    Name it before the trainer among the bases: `class MyTrainer(ResumesStreams, transformers.Trainer)`.
    """

    _stream_checkpoint: str | Path | None = None
    _stream_passes: "Passes | None" = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        is_trainer = hasattr(cls, "get_train_dataloader")
        later_bases = cls.__mro__[cls.__mro__.index(ResumesStreams) + 1 :]
        if is_trainer and not any(hasattr(base, "get_train_dataloader") for base in later_bases):
            raise TypeError(f"Name ResumesStreams before the trainer: class {cls.__name__}(ResumesStreams, Trainer).")

    def train(self, resume_from_checkpoint: str | Path | bool | None = None, *others: Any, **keywords: Any) -> Any:
        """Train as the base class does, and note the checkpoint, which `get_resumed_dataloader` is not told."""
        from transformers.trainer_utils import get_last_checkpoint

        if resume_from_checkpoint is True:
            self._stream_checkpoint = get_last_checkpoint(self.args.output_dir)
        else:
            self._stream_checkpoint = resume_from_checkpoint or None
        try:
            return super().train(resume_from_checkpoint, *others, **keywords)
        finally:
            self._stream_passes = None

    def set_initial_training_values(self, args: Any, dataloader: Any, *others: Any, **keywords: Any) -> Any:
        """Start to follow the training loader. It comes by here also if a subclass builds its own."""
        from . import trainer_streams

        self._stream_passes = None
        if trainer_streams.can_be_followed(dataloader):
            self._check_libraries()
            from .passes import Passes

            self._stream_passes = Passes(dataloader)
        return super().set_initial_training_values(args, dataloader, *others, **keywords)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        """Return the batches that are left of the pass in which the checkpoint was saved."""
        from . import checkpoints

        skip_batches = super().get_resumed_dataloader
        passes = self._stream_passes
        if passes is None or self._stream_checkpoint is None:
            return skip_batches(dataloader, num_batches)
        mark = self.state.stateful_callbacks.get(_MARK_KEY)
        position = checkpoints.read(Path(self._stream_checkpoint), self.args.process_index, mark, passes.run)
        if position is None:
            return passes.follow_first_pass(skip_batches(dataloader, num_batches))
        return passes.resume(position, skip_batches)

    def _save_checkpoint(self, model: Any, trial: Any, *others: Any, **keywords: Any) -> Any:
        from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

        from . import checkpoints

        # Our file comes first, so that the checkpoint is never complete, or uploaded, without it.
        passes = self._stream_passes
        if passes is not None:
            folder = Path(self._get_output_dir(trial), f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}")
            position = passes.position(is_cut_short=self.control.should_epoch_stop)
            # The step is part of the mark, since a plain trainer that resumes hands the mark on to its checkpoints.
            mark = f"{passes.run.name}-{self.state.global_step}"
            self.state.stateful_callbacks[_MARK_KEY] = mark
            checkpoints.write(folder, self.args.process_index, mark, passes.run, position)
        return super()._save_checkpoint(model, trial, *others, **keywords)

    def _load_callback_state(self) -> None:
        """Hide the mark meanwhile, or the trainer would warn that it has no such callback."""
        mark = self.state.stateful_callbacks.pop(_MARK_KEY, None)
        super()._load_callback_state()
        if mark is not None:
            self.state.stateful_callbacks[_MARK_KEY] = mark

    def _check_libraries(self) -> None:
        if not hasattr(super(), "get_resumed_dataloader"):
            raise ImportError(
                "ResumesStreams needs a transformers whose Trainer has get_resumed_dataloader. "
                "Run `pip install --upgrade transformers`."
            )
        if importlib.util.find_spec("torchdata") is None:
            raise ImportError("ResumesStreams needs torchdata. Run `pip install torchdata`.")
