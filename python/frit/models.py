"""Well-known models, with the state-dict keys of their published weights."""

from typing import ClassVar

from . import _core, nn
from ._arguments import DeviceLike, options
from ._core import DType
from ._finetune import Adapter, FinetunePlan, finetune
from ._image_models import ImageClassifier, ImageEmbedder, ImageProcessor
from ._models import Model, ModelOutput, create, load
from ._speech import Segment, Transcriber, Transcript, decode_audio, read_audio
from ._tensor import Tensor
from ._text_models import Classifier, Embedder, Prediction, TextToText
from .nn._native import NativeLayer, NativeModule

__all__ = [
    "Adapter", "BasicBlock", "Bottleneck", "Classifier", "Embedder", "FinetunePlan", "ImageClassifier", "ImageEmbedder",
    "ImageProcessor", "Model", "ModelOutput", "Prediction", "ResNet", "Segment", "TextToText", "Transcriber",
    "Transcript", "create", "decode_audio", "finetune", "load", "read_audio", "resnet",
]  # fmt: skip


class _Block(NativeLayer):
    _native: ClassVar[type[_core.BasicBlock | _core.Bottleneck]]

    def __init__(
        self,
        in_channels: int,
        width: int,
        stride: int = 1,
        *,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        self._take(self._native.new(in_channels, width, stride, options(dtype, device)))


class BasicBlock(_Block):
    """Two 3 x 3 convolutions with a shortcut around them."""

    _native = _core.BasicBlock


class Bottleneck(_Block):
    """A 3 x 3 convolution between two 1 x 1 ones, with a shortcut around them. It gives 4 * `width` channels."""

    _native = _core.Bottleneck


class ResNet(NativeModule):
    """He and others' residual network of depth 18, 34, 50, 101 or 152, with the keys of torchvision and timm."""

    _native = _core.ResNet
    conv1: nn.Conv2d
    bn1: nn.BatchNorm2d
    layer1: nn.Sequential
    layer2: nn.Sequential
    layer3: nn.Sequential
    layer4: nn.Sequential
    fc: nn.Linear

    def __init__(
        self,
        depth: int,
        num_classes: int = 1000,
        *,
        zero_init_residual: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        self._take(_core.ResNet.new(depth, num_classes, bool(zero_init_residual), options(dtype, device)))

    def features(self, images: Tensor) -> Tensor:
        """What `fc` sees of images [N, 3, H, W]: [N, 512], or from depth 50 on [N, 2048]."""
        return _core.ResNet.features(self, images)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.fc(self.features(images))  # A subclass may have its own `features`.
        return logits


def resnet(
    depth: int,
    num_classes: int = 1000,
    *,
    zero_init_residual: bool = False,
    device: DeviceLike | None = None,
    dtype: DType | None = None,
) -> ResNet:
    """A `ResNet` with fresh weights."""
    return ResNet(depth, num_classes, zero_init_residual=zero_init_residual, device=device, dtype=dtype)
