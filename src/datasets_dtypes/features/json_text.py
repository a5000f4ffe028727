"""JSON text with every digit of its floats. Apart from those, it is read and written as pandas' ujson does."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import interop
from ..mode import flag


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode
_KEYWORD_AS_KEY = re.compile(r'"(?:null|true|false)":')
_LONE_SURROGATE = re.compile(r"\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]")
_LONG_NUMBER = re.compile(r"\d{19}")
_NOT_BLANK = re.compile(r"\S")
_keeps_text = ContextVar("keeps_text", default=False)
_CONSTANTS = {"NaN": None, "Infinity": math.inf, "-Infinity": -math.inf}


def loads(text: str | bytes) -> Any:
    try:
        return pd.io.json.ujson_loads(text, precise_float=True)
    except ValueError:  # which it also raises for a float below 2.2e-308
        value = pd.io.json.ujson_loads(text)
        with suppress(ValueError):
            value = json.loads(text, strict=False, parse_constant=_CONSTANTS.get)
        return value


def dumps(value: object) -> str:
    try:
        text = _encode(value)
    except (TypeError, ValueError):
        text = _encode(_in_json_types(value))
    else:
        if _KEYWORD_AS_KEY.search(text):  # ujson writes the key None as "None"
            text = _encode(_in_json_types(value))
    if "\\ud" in text and _LONE_SURROGATE.search(text):
        pd.io.json.ujson_dumps(value)  # for it to refuse what it could not read back
    return text.replace("/", "\\/")


def readable_dumps(value: object) -> str:
    """Return the value as JSON, but refuse an int of over 64 bits, which a `Json` column could not read back."""
    text = dumps(value)
    if _LONG_NUMBER.search(text):
        loads(text)
    return text


def documents(text: bytes) -> Iterator[Any]:
    """Yield the values of JSON Lines with each digit of their ints. As for Arrow, a value may span lines."""
    decoded = text.decode("utf-8-sig", "replace")
    decoder = json.JSONDecoder(strict=False)
    start = 0
    while found := _NOT_BLANK.search(decoded, start):
        value, start = decoder.raw_decode(decoded, found.start())
        yield value


def keeps_text() -> bool:
    return _keeps_text.get()


@contextmanager
def keeping_text(is_on: bool = True) -> Iterator[None]:
    # While stock makes JSON of a column of mixed kinds, "2" stays text. Never hold it across a `yield`.
    token = _keeps_text.set(is_on)
    try:
        yield
    finally:
        _keeps_text.reset(token)


def encodes_text_as_text(json_encode_field: Callable[..., object]) -> Callable[..., object]:
    @wraps(json_encode_field)
    def wrapper(example: object, json_field_path: list[str]) -> object:
        if not json_field_path and example is not None and flag.mode().writes_exactly:
            # Stock tries to parse each value, which only text can pass.
            if _keeps_text.get() or not isinstance(example, (str, bytes)):
                return dumps(example)
        return json_encode_field(example, json_field_path)

    return wrapper


def _in_json_types(value: Any) -> Any:
    if interop.is_array(value) and not isinstance(value, pd.Series):
        value = interop.unpack(value)
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufOSU":
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key.decode() if type(key) is bytes else str(key): _in_json_types(each) for key, each in value.items()}
    if isinstance(value, (list, tuple, set)):
        return list(map(_in_json_types, value))
    return value if isinstance(value, (str, int)) else json.loads(pd.io.json.ujson_dumps(value, double_precision=15))


def loads_exactly(ujson_loads: Callable[..., Any]) -> Callable[..., Any]:
    return _in_place_of(ujson_loads, loads)


def dumps_exactly(ujson_dumps: Callable[..., str]) -> Callable[..., str]:
    return _in_place_of(ujson_dumps, dumps)


def _in_place_of(stock: Callable[..., Any], exact: Callable[[Any], Any]) -> Callable[..., Any]:
    @wraps(stock)
    def wrapper(value: Any, **options: Any) -> Any:
        return exact(value) if not options and flag.mode().writes_exactly else stock(value, **options)

    return wrapper
