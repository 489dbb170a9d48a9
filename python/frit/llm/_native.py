"""Arguments as the extension module takes them."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _errors
from .._tensor import Tensor

type Ids = Iterable[int] | NDArray[np.integer] | Tensor
type Messages = Iterable[Mapping[str, str]]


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


def turns(messages: Messages) -> list[tuple[bytes, bytes]]:
    given = list(messages)
    for message in given:
        if not isinstance(message, Mapping) or set(message) != {"role", "content"}:
            raise _errors.ValueError(f"a message is a dict of just 'role' and 'content', not {message!r:.60}")
    return [(utf8(message["role"]), utf8(message["content"])) for message in given]
