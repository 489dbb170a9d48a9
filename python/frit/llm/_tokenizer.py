"""Text to tokens and back."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from .. import _errors
from .._arguments import DeviceLike
from .._components import native_llm
from .._core import Device
from .._io import PathLike
from .._tensor import Tensor, wrap
from ._native import Ids, Messages, Tools, json_text, token, tokens, turns, utf8

type Texts = str | Iterable[str]
type Side = Literal["left", "right"]


def _rows(texts: Texts) -> list[bytes]:
    return [utf8(text) for text in ([texts] if isinstance(texts, str | bytes) else texts)]


def _chosen[Choice: enum.Enum](choices: type[Choice], name: str, value: str) -> Choice:
    if value not in choices.__members__:
        raise _errors.ValueError(f"{name} must be one of {', '.join(choices.__members__)}, not {value!r}")
    return choices[value]


class Tokenizer:
    """A BPE, WordPiece or Unigram tokenizer, from a model's folder, a GGUF file or a tokenizer.json alone."""

    _native: native_llm.Tokenizer

    def __init__(self, path: PathLike) -> None:
        self._native = native_llm.Tokenizer(path)

    @property
    def vocab_size(self) -> int:
        """One more than the highest id."""
        return int(self._native.vocab_size())

    @property
    def pad_token_id(self) -> int:
        """What batches are padded with: the `pad_token`, or without one the `eos_token`."""
        return int(self._native.pad_token_id())

    @property
    def model_max_length(self) -> int | None:
        """The most tokens that the model takes, if the folder's configuration says."""
        return self._native.model_max_length()

    def __call__(
        self,
        text: Texts,
        text_pair: Texts | None = None,
        *,
        padding: Literal[True, "longest", "max_length"] = True,
        truncation: bool | Literal["longest_first", "only_first", "only_second"] = False,
        max_length: int | None = None,
        pad_to_multiple_of: int | None = None,
        padding_side: Side | None = None,
        truncation_side: Side | None = None,
        add_special_tokens: bool = True,
        split_special_tokens: bool = False,
        return_token_type_ids: bool | None = None,
        device: DeviceLike | None = None,
    ) -> dict[str, Tensor]:
        """`input_ids` and `attention_mask`, with a padded row for each text. Pairs also get `token_type_ids`."""
        if padding not in (True, "longest", "max_length"):
            raise _errors.ValueError(f"padding must be True, 'longest' or 'max_length', not {padding!r}")
        firsts, seconds = _rows(text), [] if text_pair is None else _rows(text_pair)
        if text_pair is not None and len(seconds) != len(firsts):
            raise _errors.ValueError(f"there are {len(firsts)} texts, but {len(seconds)} second texts")
        strategy = truncation if isinstance(truncation, str) else "longest_first" if truncation else "do_not_truncate"
        options = native_llm.BatchOptions()
        options.truncation = _chosen(native_llm.Truncation, "truncation", strategy)
        options.pad_to_max_length = padding == "max_length"
        options.add_special_tokens, options.split_special_tokens = add_special_tokens, split_special_tokens
        if max_length is not None:
            options.max_length = max_length
        if pad_to_multiple_of is not None:
            options.pad_to_multiple_of = pad_to_multiple_of
        if padding_side is not None:
            options.padding_side = _chosen(native_llm.Side, "padding_side", padding_side)
        if truncation_side is not None:
            options.truncation_side = _chosen(native_llm.Side, "truncation_side", truncation_side)
        if device is not None:
            options.device = Device(device)
        ids, mask, types = map(wrap, self._native.encode_batch(firsts, seconds, options))
        has_types = text_pair is not None if return_token_type_ids is None else return_token_type_ids
        return {"input_ids": ids, "attention_mask": mask} | ({"token_type_ids": types} if has_types else {})

    def encode(self, text: str, *, add_special_tokens: bool = True, split_special_tokens: bool = False) -> list[int]:
        """The tokens of `text`. With `split_special_tokens`, the spelling of a special token is ordinary text."""
        return list(self._native.encode(utf8(text), add_special_tokens, split_special_tokens))

    def decode(self, ids: Ids, *, skip_special_tokens: bool = False, is_continuation: bool = False) -> str:
        """The text of `ids`, with U+FFFD for bytes that are not UTF-8. A continuation keeps its first space."""
        return str(self._native.decode(tokens(ids), skip_special_tokens, is_continuation))

    def token_bytes(self, id: int) -> bytes:
        """The bytes that a token stands for inside a text. They need not be whole characters."""
        return bytes(self._native.token_bytes(token(id)))

    def apply_chat_template(
        self,
        messages: Messages,
        *,
        add_generation_prompt: bool = False,
        tools: Tools | None = None,
        template_arguments: Mapping[str, Any] | None = None,
    ) -> list[int]:
        """The tokens of a conversation, as transformers makes them. Special-token text in a message or tool stays text.

        `template_arguments` are further variables for the template, such as `enable_thinking`.
        """
        definitions, arguments = [json_text(tool) for tool in tools or ()], json_text(template_arguments or {})
        return list(self._native.apply_chat_template(turns(messages), add_generation_prompt, definitions, arguments))


class DecodeStream:
    """Decodes tokens as they come. Together, the pieces are what `Tokenizer.decode` gives."""

    def __init__(
        self, tokenizer: Tokenizer, *, skip_special_tokens: bool = False, is_continuation: bool = False
    ) -> None:
        self._native = native_llm.DecodeStream(tokenizer._native, skip_special_tokens, is_continuation)

    def step(self, id: int) -> str:
        """The characters that `id` completes."""
        return str(self._native.step(token(id)))

    def finish(self) -> str:
        """U+FFFD if the last character is unfinished, and otherwise nothing."""
        return str(self._native.finish())
