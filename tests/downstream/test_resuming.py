"""With `ResumesStreams`, a killed and resumed `SFTTrainer` does what a plain one does that never stopped."""

import gc
from contextlib import suppress

import pytest
import torch
import transformers
import trl

from datasets import Dataset
from datasets_dtypes import ResumesStreams

from ..package.test_training import WORDS
from ..package.trainer_runs import Killed
from .test_trainers import ARGUMENTS, chat_tokenizer, llama


@pytest.fixture(scope="module", autouse=True)
def _little_garbage():
    gc.freeze()  # each `train` collects garbage, which takes longer than its steps
    yield
    gc.unfreeze()


class Resuming(ResumesStreams, trl.SFTTrainer):
    pass


class SavesAndDies(transformers.TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_end(self, args, state, control, **_):
        control.should_save = state.global_step == self.step

    def on_step_begin(self, args, state, control, **_):
        if state.global_step == self.step:
            raise Killed


def run(kind, folder, options, start=0, stop=None):
    """The batches of a run from the checkpoint of step `start`, and its last weights."""
    texts = [f"{first} {second} {first}" for first in WORDS[:5] for second in WORDS[5:]]
    stream = Dataset.from_dict({"text": texts}).to_iterable_dataset(4)
    stream = stream.shuffle(seed=0, buffer_size=4)
    config = trl.SFTConfig(str(folder), **{**ARGUMENTS, "max_steps": 12, **options})
    transformers.set_seed(0)
    model = llama("CausalLM")
    trainer = kind(model, config, train_dataset=stream, processing_class=chat_tokenizer())
    trainer.add_callback(SavesAndDies(stop))

    batches = []
    training_step = trainer.training_step

    def noting_step(model, inputs, *others):
        batches.append(inputs["input_ids"].tolist())
        return training_step(model, inputs, *others)

    trainer.training_step = noting_step
    with suppress(Killed):
        trainer.train(str(folder / f"checkpoint-{start}") if start else None)
    return batches, model.state_dict()


# A pass has seven batches, unless they are packed.
CASES = {
    "the first pass": ([3], {}),
    "a later pass": ([9], {}),
    "a pass's last batch": ([7], {}),
    "twice in a row": ([2, 3], {}),
    "workers": ([1, 9], {"dataloader_num_workers": 2}),
    "accumulation": ([1, 3, 5], {"gradient_accumulation_steps": 3}),
    "packed": ([1, 3, 6], {"packing": True, "packing_strategy": "wrapped", "max_length": 7}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_same_batches_and_weights(tmp_path, name):
    stops, options = CASES[name]
    expected_batches, expected_weights = run(trl.SFTTrainer, tmp_path, options)
    batches = []
    for start, stop in zip([0, *stops], [*stops, None]):
        more, weights = run(Resuming, tmp_path, options, start, stop)
        batches += more
    assert batches == expected_batches and len(batches) >= 12
    torch.testing.assert_close(weights, expected_weights, rtol=0, atol=0)
