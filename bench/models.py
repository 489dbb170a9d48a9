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


def cnn(nn: Any) -> Any:
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10)),
    )


def gpt(library: Any, config: Gpt) -> Any:
    """The model of examples/gpt.hpp. It returns one row of logits for each token."""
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
