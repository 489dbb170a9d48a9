"""What a request asks for, and what it is told."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from .. import _errors
from .._components import native_llm
from ._grammar import Grammar

if TYPE_CHECKING:
    from ._model import Model


class GenerateOptions(TypedDict, total=False):
    """The keywords that choose tokens. Bias, penalties and grammar come first, then the temperature and the cuts."""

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
    min_p: float
    logit_bias: Mapping[int, float] | None
    logprobs: int | None  # Asks for each token's log-probability, with so many alternatives, up to 20.
    prompt_logprobs: bool
    grammar: Grammar | None
    adapter: str | None  # One of the model's `adapter_names`.


class EngineOptions(TypedDict, total=False):
    """The keywords that set the key/value cache and speculative decoding."""

    prefix_cache: bool  # By default on.
    cache_bits: int  # 8 quantizes the keys and values.
    draft_tokens: int  # The most tokens that are guessed ahead. By default none.
    draft_model: Model | None  # Without one, the guesses come from the text so far.


class CallOptions(GenerateOptions, EngineOptions, total=False):
    """The keywords of a model's `generate`, `generate_batch` and `chat`, and of `respond`."""


@dataclass(frozen=True, slots=True)
class TokenLogprob:
    """A token's log-probability before any bias, penalty, grammar or temperature, and the likeliest tokens' there."""

    token: int
    logprob: float
    top: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True, slots=True)
class Update:
    """What a step has added to one request. The last update has a `finish_reason`, and only it can lack a token."""

    request: int
    token: int | None
    text: str
    finish_reason: Literal["stop", "length", "error"] | None
    error: Exception | None = None
    logprobs: tuple[TokenLogprob, ...] = ()  # In the first update those of the prompt, if asked for; then the token's.
    cached_tokens: int = 0  # How many tokens of the prompt came from the prefix cache.


type OnUpdate = Callable[[Update], object]


def check_keywords(options: Mapping[str, object], known: Mapping[str, object]) -> None:
    for name in options:
        if name not in known:
            raise TypeError(f"unexpected keyword {name!r}; the options are {', '.join(known)}")


def assign[Native](target: Native, options: Mapping[str, object]) -> Native:
    """Sets those of the options that `target` has."""
    for name, value in options.items():
        if value is None or not hasattr(target, name):
            continue
        converted = [value] if name == "stop" and isinstance(value, str) else value
        try:
            setattr(target, name, getattr(value, "_native", value) if name in ("grammar", "draft_model") else converted)
        except TypeError:
            raise _errors.ValueError(f"generate: {name} cannot be {value!r:.60}") from None
    return target


def native_options(options: GenerateOptions) -> native_llm.GenerateOptions:
    check_keywords(options, GenerateOptions.__annotations__)
    return assign(native_llm.GenerateOptions(), options)


def native_scheduling(
    options: EngineOptions, max_batch: int, prefill_chunk: int, max_cache_bytes: int
) -> native_llm.SchedulerOptions:
    check_keywords(options, EngineOptions.__annotations__)
    sizes = {"max_batch": max_batch, "prefill_chunk": prefill_chunk, "max_cache_bytes": max_cache_bytes}
    return assign(native_llm.SchedulerOptions(), {**options, **sizes})


def native_call(options: CallOptions, **sizes: int) -> tuple[native_llm.GenerateOptions, native_llm.SchedulerOptions]:
    check_keywords(options, CallOptions.__annotations__)
    return assign(native_llm.GenerateOptions(), options), assign(native_llm.SchedulerOptions(), {**options, **sizes})


def update_of(update: native_llm.Update) -> Update:
    try:
        update.raise_error()
    except Exception as error:
        return Update(update.request, None, "", "error", error, (), update.cached_tokens)
    code = update.finish_reason()
    reason: Literal["stop", "length"] | None = None if code is None else "length" if code else "stop"
    logprobs = tuple(TokenLogprob(each.token, each.logprob, tuple(each.top)) for each in update.logprobs)
    return Update(update.request, update.token, update.text, reason, None, logprobs, update.cached_tokens)


def reporter(on_update: OnUpdate | None) -> Callable[[Any], object] | None:
    return None if on_update is None else lambda update: on_update(update_of(update))
