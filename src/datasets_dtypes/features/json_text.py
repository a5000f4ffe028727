"""Read and write JSON text with every digit of its floats, and otherwise as `datasets` does with pandas' ujson."""

import gc
import io
import json
import marshal
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache, wraps
from json.encoder import encode_basestring_ascii as _quote_in_ascii
from typing import Any

import numpy as np
import orjson
import pandas as pd

from ..arrays import interop


# Translated with this table, an int of 19 digits or more holds `_LONG_INT`, and the decimals of a float do not.
_DIGITS_AS_ZEROS = re.sub(rb"[^0.]", b" ", re.sub(rb"\d", b"0", bytes(range(256))))
_LONG_INT = b" " + b"0" * 19
_LONG_ESCAPE = re.compile(rb"\\U.{8}")
_NOT_BLANK = re.compile(r"\S")
_keeps_text = ContextVar("keeps_text", default=False)
_CONSTANTS = {"NaN": None, "Infinity": math.inf, "-Infinity": -math.inf}


def loads(text: str | bytes) -> Any:
    try:
        encoded = text.encode() if isinstance(text, str) else text
        if type(encoded) is bytes and not _may_hold_long_int(encoded):  # orjson rounds ints of over 64 bits
            if len(encoded) < 100_000:
                return orjson.loads(encoded)
            with paused_gc():
                return orjson.loads(encoded)
    except ValueError:  # ujson also takes NaN, a trailing comma and a bare tab
        pass
    try:
        return pd.io.json.ujson_loads(text, precise_float=True)
    except ValueError:  # which it also raises for a float below 2.2e-308
        value = pd.io.json.ujson_loads(text)
        with suppress(ValueError):
            value = json.loads(text, strict=False, parse_constant=_CONSTANTS.get)
        return value


@contextmanager
def paused_gc() -> Iterator[None]:
    """Pause the garbage collector. Before Python 3.12 it takes three quarters of the time of parsing a large file."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _may_hold_long_int(text: bytes) -> bool:
    return (b" " + text).translate(_DIGITS_AS_ZEROS).find(_LONG_INT) >= 0


def encode(values: Iterable[object], option: int = 0, force_ascii: bool = True) -> bytes:
    """Return the JSON of one value after the other, with text escaped as by pandas. `option` has orjson's flags."""
    result = io.BytesIO()  # a list would keep the spare 4 KB that orjson allocates for each value
    for value in values:
        try:
            text = orjson.dumps(value, option=option)
        except TypeError:  # such as an int of over 64 bits, a key that is no text, or over 255 levels
            text = _encode_with_stdlib(value, option)
        result.write(_escape_non_ascii(text) if force_ascii and not text.isascii() else text)
    return result.getvalue().replace(b"/", b"\\/")


def escaped_ahead(texts: Iterable[str | None]) -> list[object]:
    """Return the strings for `encode`, with those escaped that are not ASCII. That is quicker than afterwards."""
    return [
        text if text is None or text.isascii() or "\x7f" in text else orjson.Fragment(_quote_in_ascii(text))
        for text in texts  # pandas leaves DEL as it is, and Python does not
    ]


def _encode_with_stdlib(value: object, option: int) -> bytes:
    indent = 2 if option & orjson.OPT_INDENT_2 else None
    text = json.dumps(_in_json_types(value), ensure_ascii=False, indent=indent, separators=(",", ":")).encode()
    return text + b"\n" if option & orjson.OPT_APPEND_NEWLINE else text


def _escape_non_ascii(text: bytes) -> bytes:
    # Python's codec writes \xe9, \u4e2d or \U0001f600, and JSON has only the second form. Meanwhile a NUL, which
    # JSON never holds, stands in for each escaped backslash. The checks for single bytes spare slower searches.
    if b"\\" in text:
        text = text.replace(b"\\\\", b"\0")
    escaped = text.decode().encode("ascii", "backslashreplace")
    if 0xC2 in text or 0xC3 in text:  # in UTF-8, these start the characters below U+0100
        escaped = escaped.replace(b"\\x", b"\\u00")
    if b"U" in escaped:
        escaped = _LONG_ESCAPE.sub(lambda found: _surrogate_pair(found[0]), escaped)
    return escaped.replace(b"\0", b"\\\\")


@lru_cache(maxsize=4096)
def _surrogate_pair(escape: bytes) -> bytes:
    return _quote_in_ascii(escape.decode("unicode_escape")).strip('"').encode()


def dumps(value: Any) -> str:
    """Return any Python object as JSON."""
    try:
        marshal.dumps(value, 2)  # the quickest check for built-in types. orjson writes dates and enums its own way
    except ValueError:
        value = _in_json_types(value)
    return encode([value]).decode()


def readable_dumps(value: object) -> str:
    """Return the value as JSON, but refuse an int of over 64 bits, which a `Json` column could not read back."""
    text = dumps(value)
    if _may_hold_long_int(text.encode()):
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
    """Have `datasets` store "2" in a `Json` column as text, and not as a number. Never hold this across a `yield`."""
    token = _keeps_text.set(is_on)
    try:
        yield
    finally:
        _keeps_text.reset(token)


def encodes_text_as_text(json_encode_field: Callable[..., object]) -> Callable[..., object]:
    @wraps(json_encode_field)
    def wrapper(example: object, json_field_path: list[str]) -> object:
        if not json_field_path and example is not None:
            # Stock tries to parse each value, which only text can pass.
            if _keeps_text.get() or not isinstance(example, (str, bytes)):
                return dumps(example)
        return json_encode_field(example, json_field_path)

    return wrapper


def _in_json_types(value: Any) -> Any:
    if isinstance(value, orjson.Fragment):
        return orjson.loads(orjson.dumps(value))
    if interop.is_array(value) and not isinstance(value, pd.Series):
        value = interop.unpack(value)
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufOSU":
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {_key_text(key): _in_json_types(each) for key, each in value.items()}
    if isinstance(value, (list, tuple, set)):
        return list(map(_in_json_types, value))
    return value if isinstance(value, (str, int)) else json.loads(pd.io.json.ujson_dumps(value, double_precision=15))


def _key_text(key: object) -> str:
    if isinstance(key, str):
        return str.__str__(key)  # `str` would give an enum's name
    return key.decode() if type(key) is bytes else str(key)
