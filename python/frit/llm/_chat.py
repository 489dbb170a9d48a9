"""Chats with tools, structured answers and reasoning."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Unpack

from .. import _errors
from .._components import native_llm
from ._generation import CallOptions, native_call
from ._grammar import Grammar, JsonSchema, schema_text
from ._model import Model
from ._native import Messages, Tools, json_text, token, turns, utf8
from ._tokenizer import Tokenizer

type DeltaKind = Literal["reasoning", "content", "tool_call", "arguments"]

_KINDS: tuple[DeltaKind, ...] = ("reasoning", "content", "tool_call", "arguments")
_CHOICES = ("auto", "none", "required")


@dataclass(frozen=True, kw_only=True)
class ChatOptions:
    """What an answer may or must hold. The arguments of a strict function, or of a required call, fit their schema."""

    tools: Tools = ()
    tool_choice: Literal["auto", "none", "required"] = "auto"
    required_tool: str | None = None  # The answer must be one call of the function with this name.
    parallel_tool_calls: bool = True
    response_schema: JsonSchema | None = None
    template_arguments: Mapping[str, Any] | None = None  # Further variables, such as `enable_thinking`.


@dataclass(frozen=True, slots=True)
class AnswerDelta:
    """The next piece of an answer. Where a call starts, `text` is the function's name."""

    kind: DeltaKind
    text: str
    call_index: int = 0
    call_id: str = ""


def _native_options(options: ChatOptions | None) -> native_llm.ChatOptions:
    options = options or ChatOptions()
    if options.tool_choice not in _CHOICES:
        raise _errors.ValueError(f"tool_choice must be one of {', '.join(_CHOICES)}, not {options.tool_choice!r:.60}")
    return native_llm.ChatOptions(
        [json_text(tool) for tool in options.tools],
        _CHOICES.index(options.tool_choice),
        utf8(options.required_tool or ""),
        options.parallel_tool_calls,
        b"" if options.response_schema is None else schema_text(options.response_schema),
        json_text(options.template_arguments or {}),
    )


def _delta(delta: native_llm.AnswerDelta) -> AnswerDelta:
    return AnswerDelta(_KINDS[delta.kind()], delta.text, delta.call_index, delta.call_id)


def _deltas(deltas: Iterable[native_llm.AnswerDelta]) -> list[AnswerDelta]:
    return [_delta(delta) for delta in deltas]


def _message(answer: native_llm.Message) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": answer.content if answer.has_content else None}
    if answer.reasoning is not None:
        message["reasoning_content"] = answer.reasoning
    for call in answer.tool_calls:
        function = {"name": call.name, "arguments": call.arguments}
        message.setdefault("tool_calls", []).append({"id": call.id, "type": "function", "function": function})
    return message


class AnswerParser:
    """Splits a generated answer into reasoning, content and tool calls, as it comes. A copy goes on independently."""

    def __init__(self, parser: native_llm.AnswerParser) -> None:
        self._native = parser

    def __copy__(self) -> AnswerParser:
        return AnswerParser(native_llm.AnswerParser(self._native))

    def step(self, text: str, id: int | None = None) -> list[AnswerDelta]:
        """Takes the text and the token of an `Update`. What may be the start of a marker comes with a later step."""
        return _deltas(self._native.step(utf8(text), None if id is None else token(id)))

    def finish(self) -> list[AnswerDelta]:
        """What was still held back. A call that broke off before its arguments is content."""
        return _deltas(self._native.finish())

    @property
    def message(self) -> dict[str, Any]:
        """The answer so far, as OpenAI's API has it."""
        return _message(self._native.message())


@dataclass(frozen=True, slots=True)
class ChatPrompt:
    """What it takes to generate one answer. Also pass `is_chat=True`."""

    tokens: list[int]
    grammar: Grammar | None
    parser: AnswerParser


class ChatFormat:
    """How a model is given tools, and how it writes calls and reasoning, as found from its chat template."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._native = native_llm.ChatFormat(tokenizer._native)

    def prepare(self, messages: Messages, chat: ChatOptions | None = None) -> ChatPrompt:
        """Raises `ValueError` for messages that the template refuses, and for a schema that cannot be enforced."""
        ids, grammar, parser = self._native.prepare(turns(messages), _native_options(chat))
        return ChatPrompt(ids, None if grammar is None else Grammar(grammar), AnswerParser(parser))


def respond(
    model: Model,
    messages: Messages,
    chat: ChatOptions | None = None,
    *,
    on_delta: Callable[[AnswerDelta], object] | None = None,
    **options: Unpack[CallOptions],
) -> dict[str, Any]:
    """The assistant's next message, as OpenAI's API has it: `content`, and any `reasoning_content` or `tool_calls`."""

    def report(delta: native_llm.AnswerDelta) -> None:
        if on_delta is not None:
            on_delta(_delta(delta))

    answer = native_llm.respond(model._native, turns(messages), _native_options(chat), *native_call(options), report)
    return _message(answer)
