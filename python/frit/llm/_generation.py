"""What a request asks for, and what it is told."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from .. import _errors
from .._components import native_llm


class GenerateOptions(TypedDict, total=False):
    """The keywords that choose tokens. Penalties come first, then the temperature, `top_k` and `top_p`."""

    max_new_tokens: int | None  # By default, as many as the context holds.
    temperature: float  # By default 0, which takes the likeliest token.
    top_k: int
    top_p: float
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    seed: int | None
    stop: str | Sequence[str]
    ignore_eos: bool
    is_chat: bool


@dataclass(frozen=True, slots=True)
class Update:
    """What a step has added to one request. The last update has a `finish_reason`, and only it can lack a token."""

    request: int
    token: int | None
    text: str
    finish_reason: Literal["stop", "length", "error"] | None
    error: Exception | None = None


type OnUpdate = Callable[[Update], object]


def native_options(options: GenerateOptions) -> native_llm.GenerateOptions:
    converted = native_llm.GenerateOptions()
    for name, value in options.items():
        if name not in GenerateOptions.__optional_keys__:
            raise TypeError(
                f"unexpected keyword {name!r}; the options are {', '.join(GenerateOptions.__annotations__)}"
            )
        try:
            if value is not None:
                setattr(converted, name, [value] if name == "stop" and isinstance(value, str) else value)
        except TypeError:
            raise _errors.ValueError(f"generate: {name} cannot be {value!r:.60}") from None
    return converted


def update_of(update: native_llm.Update) -> Update:
    try:
        update.raise_error()
    except Exception as error:
        return Update(update.request, None, "", "error", error)
    reason = update.finish_reason()
    return Update(update.request, update.token, update.text, None if reason is None else "length" if reason else "stop")


def reporter(on_update: OnUpdate | None) -> Callable[[Any], object] | None:
    return None if on_update is None else lambda update: on_update(update_of(update))
