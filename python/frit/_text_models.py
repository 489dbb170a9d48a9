"""From texts to embeddings, labels and other texts."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple, Unpack

from . import _errors
from ._arguments import DeviceLike
from ._components import native_llm
from ._core import DType
from ._io import PathLike
from ._models import native_options
from ._tensor import Tensor, wrap
from .llm import _generation
from .llm._native import Ids, tokens, utf8

type Texts = str | Iterable[str]


def encoded(texts: Texts) -> list[bytes]:
    return [utf8(text) for text in ([texts] if isinstance(texts, str) else texts)]


def _rows(texts: Texts, text_pairs: Texts | None = None) -> tuple[list[bytes], list[bytes]]:
    firsts, seconds = encoded(texts), encoded(() if text_pairs is None else text_pairs)
    if text_pairs is not None and len(seconds) != len(firsts):
        raise _errors.ValueError(f"there are {len(firsts)} texts, but {len(seconds)} second texts")
    return firsts, seconds


class Embedder:
    """A sentence-transformers model. It batches texts by length, so pass as many as you have in one call."""

    def __init__(
        self,
        name: PathLike,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        revision: str = "main",
        local_files_only: bool = False,
        progress: bool = True,
    ) -> None:
        options = native_options(device, dtype, revision, local_files_only, progress)
        self._native = native_llm.Embedder(os.fsdecode(name), options)
        self.name: str = self._native.name()
        self.dimension: int = self._native.dimension()
        self.max_length: int = self._native.max_length()

    def embed(self, texts: Texts, text_pairs: Texts | None = None) -> Tensor:
        """Float32 [texts, dimension], on the CPU. A lone string is a list of one."""
        return wrap(self._native.embed(*_rows(texts, text_pairs)))

    def tokenize(self, texts: Texts) -> list[list[int]]:
        """The tokens that `embed` gives the model for each text, with the special ones."""
        return self._native.tokenize(encoded(texts))

    def embed_tokens(self, rows: Iterable[Ids]) -> Tensor:
        """`embed` for such rows, which have from 1 to `max_length` tokens."""
        return wrap(self._native.embed_tokens([tokens(row) for row in rows]))


class Prediction(NamedTuple):
    label: str
    score: float


class Classifier:
    """A sequence classification model with its tokenizer. It batches texts as `Embedder` does."""

    def __init__(
        self,
        name: PathLike,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        revision: str = "main",
        local_files_only: bool = False,
        progress: bool = True,
    ) -> None:
        options = native_options(device, dtype, revision, local_files_only, progress)
        self._native = native_llm.Classifier(os.fsdecode(name), options)
        self.labels: tuple[str, ...] = tuple(self._native.labels())
        self.max_length: int = self._native.max_length()

    def scores(self, texts: Texts, text_pairs: Texts | None = None) -> Tensor:
        """Float32 [texts, labels], on the CPU: probabilities, or a regression model's values."""
        return wrap(self._native.scores(*_rows(texts, text_pairs)))

    def classify(self, texts: Texts, text_pairs: Texts | None = None) -> list[Prediction]:
        """Each text's label with the highest score."""
        return [Prediction(found.label, found.score) for found in self._native.classify(*_rows(texts, text_pairs))]


class TextToText:
    """A T5 model with its tokenizer."""

    def __init__(
        self,
        name: PathLike,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        revision: str = "main",
        local_files_only: bool = False,
        progress: bool = True,
    ) -> None:
        options = native_options(device, dtype, revision, local_files_only, progress)
        self._native = native_llm.TextToText(os.fsdecode(name), options)

    def generate(self, prompts: Texts, **options: Unpack[_generation.GenerateOptions]) -> list[str]:
        """The text that each prompt leads to, by default of at most 256 tokens. A lone string is a list of one."""
        return self._native.generate(encoded(prompts), _generation.native_options(options))
