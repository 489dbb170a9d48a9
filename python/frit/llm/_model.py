"""Loading a model, and generating with it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Unpack

from .._arguments import DeviceLike
from .._components import native_llm
from .._core import Device, DType
from .._io import PathLike
from .._tensor import Tensor, wrap
from ._generation import CallOptions, GenerateOptions, OnUpdate, native_call, native_options, reporter
from ._native import Ids, Messages, tokens, turns
from ._tokenizer import Tokenizer


class Model:
    """A language model, which `load` returns. Any number of threads may use one."""

    def __init__(self, model: native_llm.Model) -> None:
        self._native = model
        self.name: str = model.name()
        self.device: Device = model.device()
        self.vocab_size: int = model.vocab_size()
        self.context_length: int = model.context_length()
        self.eos_token_ids: tuple[int, ...] = tuple(model.eos_token_ids())
        self.adapter_names: tuple[str, ...] = tuple(model.adapter_names())

    def __repr__(self) -> str:
        return f"<frit.llm.Model {self.name!r} on {self.device}>"

    @property
    def tokenizer(self) -> Tokenizer:
        """Raises `FileError`, with the reason, if the model has no tokenizer that frit can read."""
        tokenizer = object.__new__(Tokenizer)
        tokenizer._native = self._native.tokenizer()
        return tokenizer

    def generation_defaults(self, **otherwise: Unpack[GenerateOptions]) -> GenerateOptions:
        """`otherwise`, with the sampling settings that the model's generation_config.json has."""
        found = self._native.generation_defaults(native_options(otherwise))
        return {
            **otherwise,
            "temperature": found.temperature,
            "top_k": found.top_k,
            "top_p": found.top_p,
            "min_p": found.min_p,
            "repetition_penalty": found.repetition_penalty,
        }

    def generate(self, ids: Ids, *, on_update: OnUpdate | None = None, **options: Unpack[CallOptions]) -> list[int]:
        """Continues `ids`, and returns the new ids, with the end token if one came."""
        choosing, scheduling = native_call(options)
        return list(self._native.generate(tokens(ids), choosing, reporter(on_update), scheduling))

    def generate_batch(
        self,
        prompts: Iterable[Ids],
        *,
        on_update: OnUpdate | None = None,
        max_batch: int = 32,
        prefill_chunk: int = 512,
        max_cache_bytes: int = 4 << 30,
        **options: Unpack[CallOptions],
    ) -> list[list[int]]:
        """`generate` for each prompt, with continuous batching."""
        choosing, scheduling = native_call(
            options, max_batch=max_batch, prefill_chunk=prefill_chunk, max_cache_bytes=max_cache_bytes
        )
        lists = [tokens(ids) for ids in prompts]
        return list(self._native.generate_batch(lists, choosing, reporter(on_update), scheduling))

    def chat(self, messages: Messages, *, on_update: OnUpdate | None = None, **options: Unpack[CallOptions]) -> str:
        """The assistant's answer to messages such as `{"role": "user", "content": "Hello"}`."""
        choosing, scheduling = native_call(options)
        return str(self._native.chat(turns(messages), choosing, reporter(on_update), scheduling))

    def logits(self, ids: Ids) -> Tensor:
        """The float32 logits of the token after each of `ids`, as `[length, vocab_size]` on the model's device."""
        return wrap(self._native.logits(tokens(ids)))


def resolve(name: PathLike, *, revision: str = "main", local_files_only: bool = False, progress: bool = True) -> Path:
    """The folder that has a model's files: `name` itself, or the repository of that name once it is in the cache."""
    return Path(native_llm.resolve(os.fsdecode(name), revision, local_files_only, progress))


def load(
    name: PathLike,
    device: DeviceLike | None = None,
    dtype: DType | None = None,
    *,
    revision: str = "main",
    local_files_only: bool = False,
    progress: bool = True,
    adapters: Mapping[str, PathLike] | None = None,
) -> Model:
    """Loads a model from a folder, a GGUF file, or a repository such as "openai-community/gpt2".

    Unless told otherwise, it computes in the dtype of the stored weights with tensor cores, and else in float32.
    `adapters` has the folders of LoRA adapters, by the names that the option `adapter` takes.
    """
    chosen = None if device is None else Device(device)
    folders = {key: Path(folder) for key, folder in (adapters or {}).items()}
    return Model(native_llm.load(os.fsdecode(name), chosen, dtype, revision, local_files_only, progress, folders))


def quantize(
    name: PathLike,
    target: PathLike,
    bits: int = 8,
    group_size: int = 32,
    *,
    revision: str = "main",
    local_files_only: bool = False,
    progress: bool = True,
) -> None:
    """Writes a model with quantized weights to a new or empty folder, which `load` reads."""
    native_llm.quantize(os.fsdecode(name), Path(target), bits, group_size, revision, local_files_only, progress)
