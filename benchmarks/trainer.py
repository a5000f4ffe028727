"""The time from `train(resume_from_checkpoint=...)` to the first batch, on a stream of many files."""

import contextlib
import gc
import io
import json
import tempfile
import time
from pathlib import Path
from statistics import mean

import torch
import transformers

import datasets
from datasets_dtypes import ResumesStreams

from .report import times


FILES = 250
ROWS_PER_FILE = 500
BATCH = 100
STEPS = (100, 1000)
NEARBY = range(5)  # several stops for each, since the shuffle's rounds to read again differ from one to the next


class _Resuming(ResumesStreams, transformers.Trainer):
    pass


class _FirstBatch(Exception):
    pass


class _Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def forward(self, length: torch.Tensor) -> dict:
        return {"loss": (length * self.weight).mean()}


class _SavesAtStops(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **_) -> None:
        control.should_save = any(state.global_step - step in NEARBY for step in STEPS)


class _StopsAtFirstBatch(transformers.TrainerCallback):
    def on_step_begin(self, args, state, control, **_) -> None:
        raise _FirstBatch


def paragraph() -> str:
    """Measure both trainers at a position and at ten times it, and return the figures as Markdown."""
    gc.collect()
    gc.freeze()  # each `train` collects garbage, which would hide the difference behind the libraries' objects
    with tempfile.TemporaryDirectory() as temporary, contextlib.redirect_stdout(io.StringIO()):
        folder = Path(temporary)
        _write_files(folder)
        _trainer(_Resuming, folder, _SavesAtStops()).train()
        near, far = [mean(_seconds(_Resuming, folder, step + offset) for offset in NEARBY) for step in STEPS]
        plain_near, plain_far = [_seconds(transformers.Trainer, folder, step) for step in STEPS]
    gc.unfreeze()
    return (
        "### Resuming a `Trainer`\n\n"
        f"On a shuffled stream of {FILES} files, a `Trainer` with `ResumesStreams` that resumes at row "
        f"{STEPS[0] * BATCH:,} has its first batch after {near:.2f} s, and a plain one after {plain_near:.2f} s. "
        f"At row {STEPS[1] * BATCH:,} they take {far:.2f} s and {plain_far:.2f} s, which is {times(far / near)} and "
        f"{times(plain_far / plain_near)} the time.\n"
    )


def _write_files(folder: Path) -> None:
    for number in range(FILES):
        lines = [json.dumps({"text": f"row {row} of file {number}"}) for row in range(ROWS_PER_FILE)]
        (folder / f"{number:03}.jsonl").write_text("\n".join(lines), encoding="utf-8")


def _trainer(kind: type, folder: Path, callback: transformers.TrainerCallback) -> transformers.Trainer:
    stream = datasets.load_dataset("json", data_files=str(folder / "*.jsonl"), split="train", streaming=True)
    stream = stream.shuffle(seed=0, buffer_size=200).map(lambda row: {"length": len(row["text"])})
    arguments = transformers.TrainingArguments(
        str(folder),
        per_device_train_batch_size=BATCH,
        max_steps=STEPS[-1] + len(NEARBY),
        report_to=[],
        disable_tqdm=True,
        use_cpu=True,
    )
    return kind(_Model(), arguments, train_dataset=stream, callbacks=[callback])


def _seconds(kind: type, folder: Path, step: int) -> float:
    trainer = _trainer(kind, folder, _StopsAtFirstBatch())
    start = time.perf_counter()
    with contextlib.suppress(_FirstBatch):
        trainer.train(str(folder / f"checkpoint-{step}"))
    return time.perf_counter() - start
