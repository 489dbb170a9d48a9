"""What a generated text must match."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from .. import _errors
from .._components import native_llm
from ._native import Ids, token, tokens, utf8
from ._tokenizer import Tokenizer


class HasJsonSchema(Protocol):
    """A Pydantic model's class."""

    def model_json_schema(self) -> Mapping[str, Any]: ...


type JsonSchema = Mapping[str, Any] | str | HasJsonSchema


def schema_text(schema: JsonSchema) -> bytes:
    if isinstance(schema, str):
        return utf8(schema)
    try:
        return utf8(json.dumps(schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema))
    except (TypeError, ValueError, RecursionError) as error:
        raise _errors.ValueError(f"JSON schema: it is not JSON: {error}") from None


class Grammar:
    """What a generated text must match. At each step, the tokens that cannot continue a match are masked."""

    def __init__(self, grammar: native_llm.Grammar) -> None:
        self._native = grammar

    @staticmethod
    def json_schema(tokenizer: Tokenizer, schema: JsonSchema) -> Grammar:
        """JSON that fits a schema: a dict, its text, or a Pydantic model. An unsupported one raises `ValueError`."""
        return Grammar(native_llm.Grammar.json_schema(tokenizer._native, schema_text(schema)))

    @staticmethod
    def json_object(tokenizer: Tokenizer) -> Grammar:
        """Any JSON object."""
        return Grammar(native_llm.Grammar.json_object(tokenizer._native))

    @staticmethod
    def literal(tokenizer: Tokenizer, text: str) -> Grammar:
        """Exactly this text, in any tokens but special ones."""
        return Grammar(native_llm.Grammar.literal(tokenizer._native, utf8(text)))

    @staticmethod
    def token(tokenizer: Tokenizer, id: int) -> Grammar:
        """Exactly this token, which may be a special one."""
        return Grammar(native_llm.Grammar.token(tokenizer._native, token(id)))

    @staticmethod
    def any_text(tokenizer: Tokenizer) -> Grammar:
        """Any text without special tokens."""
        return Grammar(native_llm.Grammar.any_text(tokenizer._native))

    @staticmethod
    def text_until(tokenizer: Tokenizer, marker: str) -> Grammar:
        """Any text up to and including the first `marker`. The marker may be the spelling of a special token."""
        return Grammar(native_llm.Grammar.text_until(tokenizer._native, utf8(marker)))

    @staticmethod
    def text_without(tokenizer: Tokenizer, marker: str, *, only_at_start: bool = False) -> Grammar:
        """Any text without `marker`. With `only_at_start`, any that does not start with it, white space aside."""
        return Grammar(native_llm.Grammar.text_without(tokenizer._native, utf8(marker), only_at_start))

    @staticmethod
    def sequence(parts: Iterable[Grammar]) -> Grammar:
        """Each part in turn. There must be at least one, and all must have the same tokenizer."""
        return Grammar(native_llm.Grammar.sequence([part._native for part in parts]))

    @staticmethod
    def choice(alternatives: Iterable[Grammar]) -> Grammar:
        """Any one of the alternatives."""
        return Grammar(native_llm.Grammar.choice([each._native for each in alternatives]))

    @staticmethod
    def repeat(part: Grammar, least: int = 0, most: int | None = None) -> Grammar:
        """`part`, from `least` to `most` times; by default without limit."""
        return Grammar(native_llm.Grammar.repeat(part._native, least, most))

    def is_for(self, tokenizer: Tokenizer) -> bool:
        """Whether it was made for the same tokens as `tokenizer` has."""
        return bool(self._native.is_for(tokenizer._native))

    def matches(self, ids: Ids) -> bool:
        """Whether `ids`, without an end token, are a whole match."""
        return bool(self._native.matches(tokens(ids)))
