"""Arguments as the extension module takes them."""

import json
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _errors
from .._tensor import Tensor

type Ids = Iterable[int] | NDArray[np.integer] | Tensor
type Messages = Iterable[Mapping[str, Any]]
type Tools = Iterable[Mapping[str, Any]]

_MESSAGE_KEYS = ("role", "content", "tool_calls", "tool_call_id", "name", "reasoning_content", "thinking", "reasoning")


def token(value: int) -> int:
    number = operator.index(value)
    if not -(2**31) <= number < 2**31:
        raise _errors.ValueError(f"{number} is not a token")
    return number


def tokens(ids: Ids) -> list[int]:
    if isinstance(ids, str):
        raise _errors.DTypeError("needs token ids, not text; convert it with tokenizer.encode")
    values: Any = ids.tolist() if hasattr(ids, "tolist") else ids
    try:
        return [token(value) for value in values]
    except TypeError:
        raise _errors.DTypeError(f"needs a flat sequence of token ids, not {ids!r:.60}") from None


def utf8(text: str) -> bytes:
    if not isinstance(text, str):
        raise _errors.DTypeError(f"needs a string, not {type(text).__name__}")
    return text.encode(errors="surrogatepass")


def json_text(value: object) -> bytes:
    def plain(other: object) -> dict[Any, Any]:
        if not isinstance(other, Mapping):
            raise TypeError(f"it holds a {type(other).__name__}")
        return dict(other)

    try:
        return utf8(json.dumps(value, ensure_ascii=False, default=plain))
    except (TypeError, ValueError, RecursionError) as error:
        raise _errors.ValueError(f"chat: a message, a tool or an argument is not JSON: {error}") from None


def turns(messages: Messages) -> bytes:
    given = list(messages)
    for message in given:
        # A template might read another key, and would not get it.
        if not isinstance(message, Mapping) or any(message[key] for key in message if key not in _MESSAGE_KEYS):
            raise _errors.ValueError(f"a message is a dict of {', '.join(_MESSAGE_KEYS[:6])}, not {message!r:.60}")
    return json_text(given)
