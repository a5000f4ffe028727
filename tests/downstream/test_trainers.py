"""TRL and sentence-transformers give the same loss in both modes. They run with `make test-downstream`."""

import pytest
import sentence_transformers
import transformers
import trl

from datasets import Dataset

from ..behaviour.helpers import mode
from ..package.test_training import SMALL, TEXTS, bert, make_tokenizer


ARGUMENTS = {"per_device_train_batch_size": 4, "max_steps": 3, "learning_rate": 0.01, "bf16": False, "use_cpu": True}
ARGUMENTS.update(report_to=[], save_strategy="no", disable_tqdm=True)


def chat_tokenizer():
    tokenizer = make_tokenizer(transformers)
    tokenizer.eos_token = "[SEP]"
    tokenizer.chat_template = "{% for turn in messages %}{{ turn.content }} [SEP] {% endfor %}"
    return tokenizer


def llama(head, **config):
    config = transformers.LlamaConfig(vocab_size=16, pad_token_id=0, bos_token_id=2, eos_token_id=3, **SMALL, **config)
    return getattr(transformers, f"LlamaFor{head}")(config)


def turns(role, texts):
    return [[{"role": role, "content": text}] for text in texts]


def preferences():
    answers = {"chosen": turns("assistant", TEXTS[::-1]), "rejected": turns("assistant", TEXTS[1:] + TEXTS[:1])}
    return Dataset.from_dict({"prompt": turns("user", TEXTS), **answers})


def sft(folder, **options):
    chats = [first + second for first, second in zip(turns("user", TEXTS), turns("assistant", TEXTS[::-1]))]
    config = trl.SFTConfig(folder, max_length=12, **options, **ARGUMENTS)
    dataset = Dataset.from_dict({"messages": chats})
    return trl.SFTTrainer(llama("CausalLM"), config, train_dataset=dataset, processing_class=chat_tokenizer())


def packed_sft(folder):
    return sft(folder, packing=True, packing_strategy="wrapped")


def dpo(folder):
    config = trl.DPOConfig(folder, precompute_ref_log_probs=True, **ARGUMENTS)
    models = llama("CausalLM"), llama("CausalLM")
    return trl.DPOTrainer(*models, args=config, train_dataset=preferences(), processing_class=chat_tokenizer())


def reward(folder):
    model, config = llama("SequenceClassification", num_labels=1), trl.RewardConfig(folder, **ARGUMENTS)
    return trl.RewardTrainer(model, config, train_dataset=preferences(), processing_class=chat_tokenizer())


def similarity(folder):
    bert(transformers, "MaskedLM").bert.save_pretrained(folder)
    make_tokenizer(transformers).save_pretrained(folder)
    model = sentence_transformers.SentenceTransformer(folder, device="cpu")
    dataset = Dataset.from_dict({"a": TEXTS, "b": TEXTS[::-1], "score": [0.1 * number for number in range(8)]})
    arguments = sentence_transformers.SentenceTransformerTrainingArguments(folder, **ARGUMENTS)
    return sentence_transformers.SentenceTransformerTrainer(model, arguments, dataset)


@pytest.mark.parametrize("job", [sft, packed_sft, dpo, reward, similarity])
def test_the_loss_is_the_same_in_both_modes(tmp_path, job):
    losses = []
    for flag in (True, False):
        with mode(flag):
            transformers.set_seed(0)
            losses.append(job(str(tmp_path / str(flag))).train().training_loss)
    assert losses[0] == losses[1] and 0 < losses[0] < float("inf")


def test_float64_labels_and_embeddings_in_sentence_transformers(tmp_path):
    trainer = similarity(str(tmp_path))
    dataset = Dataset.from_dict({"a": TEXTS, "label": [[0.1] * 16] * 8}).with_format("torch")
    assert str(trainer.data_collator([dataset[0]])["label"].dtype) == "torch.float64"
    with pytest.raises(RuntimeError, match="expected m1 and m2 to have the same dtype"):
        trainer.model.similarity(trainer.model.encode(TEXTS), dataset["label"][:])
    labels = dataset.with_format("torch", float_dtype="float32")["label"][:]
    assert trainer.model.similarity(trainer.model.encode(TEXTS), labels).shape == (8, 8)
