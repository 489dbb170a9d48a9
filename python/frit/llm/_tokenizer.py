"""Text to tokens and back."""

from __future__ import annotations

from .._components import native_llm
from .._io import PathLike
from ._native import Ids, Messages, token, tokens, turns, utf8


class Tokenizer:
    """A byte-level BPE tokenizer, from a folder's tokenizer.json and chat template, or from that file alone."""

    _native: native_llm.Tokenizer

    def __init__(self, path: PathLike) -> None:
        self._native = native_llm.Tokenizer(path)

    @property
    def vocab_size(self) -> int:
        """One more than the highest id."""
        return int(self._native.vocab_size())

    def encode(self, text: str, *, add_special_tokens: bool = True, split_special_tokens: bool = False) -> list[int]:
        """The tokens of `text`. With `split_special_tokens`, the spelling of a special token is ordinary text."""
        return list(self._native.encode(utf8(text), add_special_tokens, split_special_tokens))

    def decode(self, ids: Ids, *, skip_special_tokens: bool = False) -> str:
        """The text of `ids`, with U+FFFD for bytes that are not UTF-8."""
        return str(self._native.decode(tokens(ids), skip_special_tokens))

    def apply_chat_template(self, messages: Messages, *, add_generation_prompt: bool = False) -> list[int]:
        """The tokens of a conversation. Special-token text inside a message stays text."""
        return list(self._native.apply_chat_template(turns(messages), add_generation_prompt))


class DecodeStream:
    """Decodes tokens as they come. Together, the pieces are what `Tokenizer.decode` gives."""

    def __init__(self, tokenizer: Tokenizer, *, skip_special_tokens: bool = False) -> None:
        self._native = native_llm.DecodeStream(tokenizer._native, skip_special_tokens)

    def step(self, id: int) -> str:
        """The characters that `id` completes."""
        return str(self._native.step(token(id)))

    def finish(self) -> str:
        """U+FFFD if the last character is unfinished, and otherwise nothing."""
        return str(self._native.finish())
