"""The labels of a causal language model, which is never trained on padding."""

import numpy as np

from ..arrays.casts import Array
from .padding import IGNORED_LABEL, Tokenizer


NO_MODEL_INPUTS = ("special_tokens_mask", "offset_mapping")  # transformers' collator leaves these out


def are_tokens(ids: Array, tokenizer: Tokenizer) -> Array:
    """Return where ids with no attention mask are no padding that their rows brought."""
    is_padding: Array = ids == tokenizer.pad_token_id
    if tokenizer.pad_token_id == getattr(tokenizer, "eos_token_id", None):
        # The first of them ends the text, and from it the model learns to stop.
        follows_another = np.zeros_like(is_padding)
        follows_another[..., 1:] = is_padding[..., :-1]
        is_padding &= follows_another
    return ~is_padding


def labels(targets: Array, is_token: Array) -> Array:
    return np.where(is_token, targets.astype(np.int64, copy=False), IGNORED_LABEL)
