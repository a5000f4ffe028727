"""What can be told about a stream from its chain of steps, before any row is read."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeGuard

from datasets import iterable_dataset as upstream
from datasets.features.features import List, require_decoding
from datasets.formatting import get_formatter

from ..arrays.backends import BACKENDS
from ..mode import flag
from . import internals
from .internals import FormattedStep, Step
from .options.stream_options import keywords_of


def sources(step: Step) -> Sequence[Step]:
    return [step.ex_iterable] if hasattr(step, "ex_iterable") else getattr(step, "ex_iterables", ())


def is_rebatched(step: object) -> TypeGuard[internals.RebatchedStep]:
    return isinstance(step, upstream.RebatchedArrowExamplesIterable)


def is_formatting(step: object) -> TypeGuard[FormattedStep]:
    return isinstance(step, upstream.FormattedExamplesIterable)


def is_filter(step: object) -> bool:
    return hasattr(step, "mask_function")


def takes_tables(step: Any) -> bool:
    formatting = getattr(step, "formatting", None)
    return bool(formatting and formatting.is_table)


def is_tensor_format(formatting: internals.Formatting | None) -> bool:
    return formatting is not None and formatting.format_type in BACKENDS


def is_our_format(formatting: internals.Formatting | None) -> bool:
    """Return whether we make this format's tensors: in the new mode, or for options that stock lacks."""
    return is_tensor_format(formatting) and (flag.mode().is_declared or bool(keywords_of(formatting)))


def follows_our_format(step: Step) -> bool:
    """Return whether an earlier step is in our format, so that the rows may still be unformatted."""
    return any(is_our_format(getattr(each, "formatting", None)) or follows_our_format(each) for each in sources(step))


def yields_tensors(step: Any) -> bool:
    """Return whether stock's rows are tensors here: a function has had them, and no features were applied since."""
    if is_formatting(step) and step.features and not step.ex_iterable.is_typed:
        return False
    return (hasattr(step, "function") and is_our_format(step.formatting)) or any(map(yields_tensors, sources(step)))


def yields_arrow(step: Any) -> bool:
    # Some releases offer Arrow for any rebatched step, by converting its rows one at a time.
    while is_rebatched(step) and not getattr(step, "force_convert_to_arrow", False):
        step = step.ex_iterable
        if isinstance(step, upstream.BufferShuffledExamplesIterable) and not step.iter_arrow:
            return yields_arrow(step.ex_iterable)  # there, only that conversion keeps the place to resume from
    return bool(step.iter_arrow)


def own_function(step: Any) -> Any:
    """Return a step's function, if it is one with which `datasets` itself moves values around."""
    function: Any = getattr(step, "mask_function", None) or getattr(step, "function", None)
    function = function.func if isinstance(function, partial) else function
    return function if getattr(function, "__module__", None) == upstream.__name__ else None


def known_features(step: Any) -> dict[str, Any]:
    """Return the last features known before `step`.

    A `map` forgets them, though most columns pass through it untouched.
    """
    if features := getattr(step, "features", None):
        return dict(features)
    known = {name: feature for source in sources(step) for name, feature in known_features(source).items()}
    function = own_function(step)
    if function is None:  # a user's function may return what its `map` removes, so only `select_columns` counts
        return {name: feature for name, feature in known.items() if name in getattr(step, "column_names", known)}
    if function.__name__ in ("_batch_fn", "batch_fn"):  # a local function, at first
        return {name: List(feature) for name, feature in known.items()}
    new_names = step.function.keywords["column_mapping"] if function is upstream._rename_columns_fn else {}
    kept = {name: feature for name, feature in known.items() if name not in (step.remove_columns or ())}
    return kept | {new: known[old] for old, new in new_names.items() if old in known}


def last_tensor_map(step: Any) -> Any:
    """Return the format of the last `map` with a user's function in a tensor format, since features were known."""
    if getattr(step, "is_typed", False):
        return None
    is_users_map = hasattr(step, "function") and own_function(step) is None and not is_filter(step)
    if is_users_map and is_our_format(step.formatting):
        return step.formatting
    return next(filter(None, map(last_tensor_map, sources(step))), None)


def decoded_columns(step: Step) -> set[str]:
    return {name for name, feature in known_features(step).items() if require_decoding(feature)}


def formatter_for(formatting: internals.Formatting, features: Any = None, token_per_repo_id: object = None) -> Any:
    options = keywords_of(formatting)
    return get_formatter(formatting.format_type, features=features, token_per_repo_id=token_per_repo_id, **options)
