"""A hand-written loop has the same losses under `dataloader` as under `DataLoader`."""

from functools import partial

import pytest
import torch
import transformers
from torch.utils.data import DataLoader
from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

from datasets_dtypes import dataloader

from ..package import test_training as jobs
from .test_trainers import llama


def losses(make_model, make_loader):
    transformers.set_seed(0)
    model = make_model()
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    result = []
    for _ in range(2):
        for batch in make_loader():
            loss = model(**batch).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            result.append(loss.item())
    assert len(set(result)) == 6
    return result


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("is_stream", [False, True])
def test_padding_by_a_collator_and_by_the_tokenizer(side, is_stream):
    tokenizer = jobs.make_tokenizer(transformers)
    tokenizer.padding_side = side
    collator = transformers.DataCollatorWithPadding(tokenizer)
    ds = jobs.tokenized(transformers, [0, 1] * 4).rename_column("label", "labels")
    ds = ds.to_iterable_dataset(2) if is_stream else ds
    model = partial(jobs.bert, transformers, "SequenceClassification")
    expected = losses(model, partial(DataLoader, ds, 3, not is_stream, collate_fn=collator))
    assert losses(model, partial(dataloader, ds, 3, not is_stream, collate_fn=collator)) == expected
    assert losses(model, partial(dataloader, ds, 3, not is_stream, pad=tokenizer)) == expected


def test_a_collator_of_trl():
    ds = jobs.tokenized(transformers, return_token_type_ids=False)
    collator = DataCollatorForLanguageModeling(pad_token_id=0)
    model = partial(llama, "CausalLM")
    expected = losses(model, partial(DataLoader, ds, 3, collate_fn=collator))
    assert losses(model, partial(dataloader, ds, 3, collate_fn=collator)) == expected
    with_labels = ds.map(lambda row: {"labels": row["input_ids"]})
    assert losses(model, partial(dataloader, with_labels, 3, pad=jobs.make_tokenizer(transformers))) == expected
