"""The arguments that `dataloader` and `collator` share, checked."""

from collections.abc import Mapping, Sequence
from typing import Protocol, TypeAlias

from .padding import IGNORED_LABEL, Padding


class Tokenizer(Protocol):
    @property
    def pad_token_id(self) -> int | None: ...


Pad: TypeAlias = Mapping[str, float] | Tokenizer | Sequence[Mapping[str, float] | Tokenizer] | None


def padding_for(
    pad: Pad,
    side: str | None,
    multiple: int | None,
    length: int | None,
    axis: int | None,
    masks: Mapping[str, str] | None,
) -> Padding:
    named, tokenizer = _split(pad)
    if side is None:
        side = getattr(tokenizer, "padding_side", "right")
    if side not in ("left", "right"):
        raise ValueError(f"pad_side={side!r} is unknown. Use 'left' or 'right'.")
    for option, value in {"pad_to_multiple_of": multiple, "pad_to": length}.items():
        if value is not None and not (isinstance(value, int) and value > 0):
            raise ValueError(f"{option}={value!r} must be a positive int.")
    if length and multiple and length % multiple:
        raise ValueError(f"pad_to={length} is no multiple of pad_to_multiple_of={multiple}. Pass one of the two.")
    if axis is not None and not isinstance(axis, int):
        raise ValueError(f"pad_axis={axis!r} must be an int.")
    if masks is not None and not isinstance(masks, Mapping):
        raise TypeError(f"masks={masks!r} must map columns to new names, as in masks={{'points': 'is_real'}}.")
    if (length or masks) and not named and tokenizer is None:
        raise ValueError("pad_to= and masks= apply to the columns that pad= names, as in pad={'input_ids': 0}.")
    return Padding(
        named=named,
        of_tokenizer={} if tokenizer is None else _values_for(tokenizer),
        side=side,
        multiple=multiple or 1,
        length=length,
        axis=axis,
        masks=dict(masks or {}),
        makes_attention_mask=tokenizer is not None and _takes_attention_mask(tokenizer),
    )


def _split(pad: Pad) -> tuple[dict[str, float], Tokenizer | None]:
    named: dict[str, float] = {}
    tokenizer: Tokenizer | None = None
    for part in pad if isinstance(pad, (list, tuple)) else [pad]:
        if isinstance(part, Mapping):
            named.update(part)
        elif hasattr(part, "pad_token_id") and tokenizer is None:
            tokenizer = part
        elif part is not None:
            raise TypeError(
                f"pad={pad!r} must be a tokenizer, map columns to values, as in pad={{'input_ids': 0}}, "
                "or be a list of one tokenizer and such a dict."
            )
    return named, tokenizer


def _takes_attention_mask(tokenizer: Tokenizer) -> bool:
    return "attention_mask" in getattr(tokenizer, "model_input_names", ["attention_mask"])


def _values_for(tokenizer: Tokenizer) -> dict[str, float]:
    if tokenizer.pad_token_id is None:
        raise ValueError("The tokenizer has no pad token. Give it one: tokenizer.pad_token = tokenizer.eos_token.")
    return {
        "input_ids": tokenizer.pad_token_id,
        "token_type_ids": getattr(tokenizer, "pad_token_type_id", 0),
        "attention_mask": 0,
        "special_tokens_mask": 1,
        "labels": IGNORED_LABEL,
    }
