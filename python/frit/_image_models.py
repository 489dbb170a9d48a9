"""From images to embeddings and labels."""

from __future__ import annotations

import os
from collections.abc import Iterable

from . import _core
from ._arguments import DeviceLike
from ._components import native_llm
from ._core import DType
from ._handle import raw
from ._io import PathLike
from ._models import native_options
from ._tensor import Tensor, wrap
from ._text_models import Prediction, Texts, encoded

type Image = PathLike | Tensor
type Images = Image | Iterable[Image]


def _native(image: Image) -> str | _core.Tensor:
    return raw(image) if isinstance(image, Tensor) else os.fsdecode(image)


def _listed(images: Images) -> list[str | _core.Tensor]:
    if isinstance(images, str | os.PathLike) or (isinstance(images, Tensor) and images.ndim != 4):
        return [_native(images)]
    return [_native(image) for image in images]


class ImageProcessor:
    """Resizes, crops and normalizes as a model's preprocessor_config.json says. It can be a dataset's transform."""

    def __init__(
        self, name: PathLike, *, revision: str = "main", local_files_only: bool = False, progress: bool = True
    ) -> None:
        options = native_options(None, None, revision, local_files_only, progress)
        self._native = native_llm.ImageProcessor(os.fsdecode(name), options)

    def __call__(self, image: Image) -> Tensor:
        """From a file or uint8 [channels, height, width], to one image of a batch of `pixel_values`, on the CPU."""
        return wrap(self._native.process(_native(image)))


class ImageEmbedder:
    """A ViT, DINOv2, ResNet or CLIP model without a head. Images are files, or uint8 [channels, height, width]."""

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
        self._native = native_llm.ImageEmbedder(os.fsdecode(name), options)
        self.dimension: int = self._native.dimension()

    def embed(self, images: Images) -> Tensor:
        """Float32 [images, dimension], on the CPU. A lone image is a list of one."""
        return wrap(self._native.embed(_listed(images)))

    def embed_texts(self, texts: Texts) -> Tensor:
        """CLIP's unit vectors for texts, which can be compared with those for images."""
        return wrap(self._native.embed_texts(encoded(texts)))


class ImageClassifier:
    """An image classification model, or CLIP with `candidate_labels`, each of which replaces the {} of a template."""

    def __init__(
        self,
        name: PathLike,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        candidate_labels: Texts = (),
        hypothesis_template: str | None = None,
        revision: str = "main",
        local_files_only: bool = False,
        progress: bool = True,
    ) -> None:
        options = native_options(device, dtype, revision, local_files_only, progress)
        template = None if hypothesis_template is None else encoded(hypothesis_template)[0]
        self._native = native_llm.ImageClassifier(os.fsdecode(name), options, encoded(candidate_labels), template)
        self.labels: tuple[str, ...] = tuple(self._native.labels())

    def scores(self, images: Images) -> Tensor:
        """Float32 [images, labels], on the CPU: probabilities, or a regression model's values."""
        return wrap(self._native.scores(_listed(images)))

    def classify(self, images: Images) -> list[Prediction]:
        """Each image's label with the highest score."""
        return [Prediction(found.label, found.score) for found in self._native.classify(_listed(images))]
