"""Real Trainer runs on tiny models give the same loss in both modes, with no change to the script."""

import numpy as np
import pytest

from datasets import Dataset
from datasets_dtypes import collator

from ..behaviour.helpers import mode, need


pytestmark = pytest.mark.one_environment

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
WORDS = "the a cat dog sat ran on off mat log".split()
TEXTS = [" ".join(WORDS[start : start + 3 + start % 3]) for start in range(8)]


@pytest.fixture(scope="module")
def hf():
    need("accelerate")
    return need("transformers")


def make_tokenizer(hf):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    return hf.BertTokenizer(vocab={word: number for number, word in enumerate(vocabulary)})


def tokenized(hf, labels=None, **keywords):
    tokenizer = make_tokenizer(hf)
    dataset = Dataset.from_dict({"text": TEXTS, **({} if labels is None else {"label": labels})})
    return dataset.map(lambda batch: tokenizer(batch["text"], **keywords), batched=True, remove_columns="text")


def bert(hf, head, **config):
    return getattr(hf, f"BertFor{head}")(hf.BertConfig(vocab_size=16, **SMALL, **config))


def padded_classification(hf):
    return bert(hf, "SequenceClassification"), tokenized(hf, [0, 1] * 4, padding="max_length", max_length=8), None


def classification(hf):
    return (
        bert(hf, "SequenceClassification"),
        tokenized(hf, [0, 1] * 4),
        hf.DataCollatorWithPadding(make_tokenizer(hf)),
    )


def regression(hf):
    dataset = tokenized(hf, [0.1 * number for number in range(8)], padding="max_length", max_length=8)
    return bert(hf, "SequenceClassification", num_labels=1), dataset, None


def causal_lm(hf):
    config = hf.GPT2Config(vocab_size=16, n_embd=16, n_layer=1, n_head=2, bos_token_id=2, eos_token_id=3)
    dataset = tokenized(hf, padding="max_length", max_length=8).map(lambda row: {"labels": row["input_ids"]})
    return hf.GPT2LMHeadModel(config), dataset, None


def masked_lm(hf):
    collate = hf.DataCollatorForLanguageModeling(make_tokenizer(hf), mlm_probability=0.5)
    return bert(hf, "MaskedLM"), tokenized(hf, return_special_tokens_mask=True), collate


def seq2seq(hf):
    config = hf.T5Config(
        vocab_size=16, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, decoder_start_token_id=0
    )
    model = hf.T5ForConditionalGeneration(config)
    dataset = tokenized(hf, return_token_type_ids=False).map(lambda row: {"labels": row["input_ids"][1:]})
    return model, dataset, hf.DataCollatorForSeq2Seq(make_tokenizer(hf), model)


def token_classification(hf):
    dataset = tokenized(hf).map(lambda row: {"labels": [token % 2 for token in row["input_ids"]]})
    return bert(hf, "TokenClassification"), dataset, hf.DataCollatorForTokenClassification(make_tokenizer(hf))


def speech(extractor, name, samples):
    sounds = Dataset.from_dict({"seed": range(8)})

    def features(row):
        sound = np.random.default_rng(row["seed"]).standard_normal(samples)
        return {name: extractor(sound, sampling_rate=16_000)[name][0], "labels": [5, 6 + row["seed"]]}

    return sounds.map(features, remove_columns="seed")


def wav2vec2(hf):
    convolutions = {"conv_dim": (8, 8), "conv_kernel": (10, 8), "conv_stride": (8, 8)}
    config = hf.Wav2Vec2Config(
        vocab_size=16, num_conv_pos_embedding_groups=2, mask_time_prob=0, **convolutions, **SMALL
    )
    return hf.Wav2Vec2ForCTC(config), speech(hf.Wav2Vec2FeatureExtractor(), "input_values", 1600), None


def whisper(hf):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    halves = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()}
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 3}
    config = hf.WhisperConfig(vocab_size=16, d_model=16, num_mel_bins=8, max_source_positions=50, **halves, **tokens)
    extractor = hf.WhisperFeatureExtractor(feature_size=8, chunk_length=1)
    return hf.WhisperForConditionalGeneration(config), speech(extractor, "input_features", 16_000), None


def train(hf, folder, model, dataset, collate=None):
    quiet = {"report_to": [], "save_strategy": "no", "disable_tqdm": True, "use_cpu": True}
    arguments = hf.TrainingArguments(folder, per_device_train_batch_size=4, max_steps=3, learning_rate=0.01, **quiet)
    return hf.Trainer(model, arguments, data_collator=collate, train_dataset=dataset).train().training_loss


JOBS = [padded_classification, classification, regression, causal_lm, masked_lm, seq2seq, token_classification]


@pytest.mark.parametrize("format", ["torch", "numpy"])
@pytest.mark.parametrize("job", [*JOBS, wav2vec2, whisper])
def test_the_loss_is_the_same_in_both_modes(hf, tmp_path, job, format):
    losses = []
    for flag in (True, False):
        with mode(flag):
            hf.set_seed(0)
            model, dataset, collate = job(hf)
            losses.append(train(hf, tmp_path, model, dataset.with_format(format), collate))
    assert losses[0] == losses[1] and 0 < losses[0] < float("inf")


def test_a_causal_model_trains_to_the_weights_of_transformers_own_collator(hf, tmp_path):
    tokenizer = make_tokenizer(hf)
    weights = []
    for collate in (hf.DataCollatorForLanguageModeling(tokenizer, mlm=False), collator(pad=tokenizer, causal=True)):
        hf.set_seed(0)
        model = causal_lm(hf)[0]
        assert train(hf, tmp_path, model, tokenized(hf), collate) > 0
        weights.append(model.state_dict())
    need("torch").testing.assert_close(*weights, rtol=0, atol=0)
