"""Well-known models, with the state-dict keys of their published weights."""

import math

from . import _errors, nn
from ._arguments import DeviceLike
from ._core import DType
from ._tensor import Tensor
from .nn import functional as F

__all__ = ["ResNet", "resnet"]

_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


class _Maker:
    def __init__(self, zero_init_residual: bool, device: DeviceLike | None, dtype: DType | None) -> None:
        self.zero_init_residual, self.device, self.dtype = zero_init_residual, device, dtype

    def conv(self, taken: int, made: int, size: int, stride: int = 1) -> nn.Conv2d:
        layer = nn.Conv2d(taken, made, size, stride, size // 2, bias=False, device=self.device, dtype=self.dtype)
        nn.init.normal_(layer.weight, 0, math.sqrt(2 / (made * size * size)))
        return layer

    def norm(self, channels: int, ends_block: bool = False) -> nn.BatchNorm2d:
        layer = nn.BatchNorm2d(channels, device=self.device, dtype=self.dtype)
        if ends_block and self.zero_init_residual and layer.weight is not None:
            nn.init.zeros_(layer.weight)
        return layer

    def shortcut(self, taken: int, made: int, stride: int) -> nn.Sequential:
        if taken == made and stride == 1:
            return nn.Sequential()
        return nn.Sequential(self.conv(taken, made, 1, stride), self.norm(made))


class BasicBlock(nn.Module):
    def __init__(self, make: _Maker, taken: int, width: int, stride: int) -> None:
        self.conv1, self.bn1 = make.conv(taken, width, 3, stride), make.norm(width)
        self.conv2, self.bn2 = make.conv(width, width, 3), make.norm(width, ends_block=True)
        self.downsample = make.shortcut(taken, width, stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


class Bottleneck(nn.Module):
    def __init__(self, make: _Maker, taken: int, width: int, stride: int) -> None:
        self.conv1, self.bn1 = make.conv(taken, width, 1), make.norm(width)
        self.conv2, self.bn2 = make.conv(width, width, 3, stride), make.norm(width)
        self.conv3, self.bn3 = make.conv(width, 4 * width, 1), make.norm(4 * width, ends_block=True)
        self.downsample = make.shortcut(taken, 4 * width, stride)

    def forward(self, x: Tensor) -> Tensor:
        narrow = F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))))
        return F.relu(self.bn3(self.conv3(narrow)) + self.downsample(x))


class ResNet(nn.Module):
    """He and others' residual network of depth 18, 34, 50, 101 or 152, with the keys of torchvision and timm."""

    def __init__(
        self,
        depth: int,
        num_classes: int = 1000,
        *,
        zero_init_residual: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        if depth not in _BLOCKS:
            raise _errors.ValueError(f"resnet: the depth {depth} is not 18, 34, 50, 101 or 152")
        make = _Maker(zero_init_residual, device, dtype)
        block, expansion = (BasicBlock, 1) if depth < 50 else (Bottleneck, 4)

        def stage(number: int) -> nn.Sequential:
            width = 64 << number
            first = block(make, width // 2 * expansion, width, 2) if number else block(make, width, width, 1)
            rest = (block(make, width * expansion, width, 1) for _ in range(_BLOCKS[depth][number] - 1))
            return nn.Sequential(first, *rest)

        self.conv1, self.bn1 = make.conv(3, 64, 7, 2), make.norm(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = map(stage, range(4))
        self.fc = nn.Linear(512 * expansion, num_classes, device=device, dtype=dtype)

    def features(self, images: Tensor) -> Tensor:
        """What `fc` sees of images [N, 3, H, W]: [N, 512], or from depth 50 on [N, 2048]."""
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(images))), 3, 2, 1)
        for stage in (self.layer1, self.layer2, self.layer3, self.layer4):
            x = stage(x)
        return x.mean((-2, -1))

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.fc(self.features(images))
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
