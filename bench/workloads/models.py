"""The training workloads, for any library with PyTorch's interface."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Gpt:
    layers: int
    width: int
    heads: int
    vocabulary: int
    context: int
    batch: int
    mixed: bool = False


GPTS = {
    "gpt-small": Gpt(4, 256, 4, 256, 128, 16),
    "gpt2": Gpt(12, 768, 12, 50304, 1024, 8, mixed=True),
    "gpt2-f32": Gpt(12, 768, 12, 50304, 1024, 8),
}


@dataclass(frozen=True)
class ResNet:
    depth: int
    mixed: bool

    def batch(self, device: str) -> int:
        return 16 if device == "cpu" else 128


RESNETS = {"resnet18": ResNet(18, mixed=False), "resnet50": ResNet(50, mixed=True)}


def resnet(nn: Any, depth: int, classes: int = 1000) -> Any:
    """torchvision's layout and keys, with its ReLU and its sum in place."""
    counts = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}[depth]
    expansion = 1 if depth < 50 else 4

    def conv_and_norm(taken: int, made: int, size: int, stride: int) -> tuple[Any, Any]:
        return nn.Conv2d(taken, made, size, stride, size // 2, bias=False), nn.BatchNorm2d(made)

    class Block(nn.Module):  # type: ignore[misc]
        def __init__(self, taken: int, width: int, stride: int) -> None:
            super().__init__()
            made = width * expansion
            basic = [(taken, width, 3, stride), (width, made, 3, 1)]
            bottleneck = [(taken, width, 1, 1), (width, width, 3, stride), (width, made, 1, 1)]
            self.pairs = [conv_and_norm(*sizes) for sizes in (basic if depth < 50 else bottleneck)]
            for number, (conv, norm) in enumerate(self.pairs, 1):
                self.add_module(f"conv{number}", conv)
                self.add_module(f"bn{number}", norm)
            self.downsample = nn.Sequential(*(conv_and_norm(taken, made, 1, stride) if taken != made else ()))

        def forward(self, x: Any) -> Any:
            y = x
            for conv, norm in self.pairs:
                y = norm(conv(y if y is x else y.relu_()))
            return y.add_(self.downsample(x)).relu_()

    net = nn.Sequential()
    for name, layer in zip(("conv1", "bn1"), conv_and_norm(3, 64, 7, 2), strict=True):
        net.add_module(name, layer)
    net.add_module("pool", nn.Sequential(nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)))
    taken = 64
    for stage, count in enumerate(counts):
        width = 64 << stage
        rest = (Block(width * expansion, width, 1) for _ in range(count - 1))
        net.add_module(f"layer{stage + 1}", nn.Sequential(Block(taken, width, 2 if stage else 1), *rest))
        taken = width * expansion
    net.add_module("mean", nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()))
    net.add_module("fc", nn.Linear(taken, classes))
    return net


def cnn(nn: Any) -> Any:
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10)),
    )


def gpt(library: Any, config: Gpt) -> Any:
    """GPT-2 with the keys of examples/gpt.hpp. It returns one row of logits for each token."""
    nn, functional, width = library.nn, library.nn.functional, config.width

    class Block(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.norm1, self.qkv, self.mix = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.norm2, self.up, self.down = (
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width),
                nn.Linear(4 * width, width),
            )

        def forward(self, x: Any) -> Any:
            parts = self.qkv(self.norm1(x)).view(*x.shape[:2], 3, config.heads, -1)
            # Each library takes the three apart in its fastest way.
            thirds = parts.unbind(2) if hasattr(parts, "unbind") else [parts[:, :, i] for i in range(3)]
            attended = functional.scaled_dot_product_attention(
                *(part.transpose(1, 2) for part in thirds), is_causal=True
            )
            x = x + self.mix(attended.transpose(1, 2).reshape(x.shape))
            return x + self.down(functional.gelu(self.up(self.norm2(x)), approximate="tanh"))

    class Model(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.tokens, self.positions = nn.Embedding(config.vocabulary, width), nn.Embedding(config.context, width)
            self.blocks = nn.ModuleList(Block() for _ in range(config.layers))
            self.norm = nn.LayerNorm(width)
            for name, parameter in self.named_parameters():
                adds = name.endswith(("mix.weight", "down.weight"))
                if parameter.ndim == 2:
                    nn.init.normal_(parameter, 0, 0.02 / math.sqrt(2 * config.layers) if adds else 0.02)
                if name.endswith("bias"):
                    nn.init.zeros_(parameter)

        def forward(self, tokens: Any) -> Any:
            x = self.tokens(tokens) + self.positions(library.arange(tokens.shape[1], device=tokens.device))
            for block in self.blocks:
                x = block(x)
            return functional.linear(self.norm(x), self.tokens.weight).flatten(0, 1)

    return Model()


def loss_function(
    nn: Any, net: Any, precision: Callable[[], Any] = contextlib.nullcontext
) -> Callable[[Any, Any], Any]:
    def loss(inputs: Any, targets: Any) -> Any:
        with precision():
            return nn.functional.cross_entropy(net(inputs), targets)

    return loss


def stepper(loss_of: Callable[[Any, Any], Any], optimizer: Any, inputs: Any, targets: Any) -> Callable[[int], Any]:
    """A function that takes a step on one of the batches, in turn, and returns its loss."""

    def step(i: int) -> Any:
        optimizer.zero_grad()
        loss = loss_of(inputs[i % len(inputs)], targets[i % len(inputs)])
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step
