"""Workloads that are written only in Python, for any library with PyTorch's interface."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from workloads import models


def vit(library: Any) -> Any:
    """ViT-Ti/16, from the library's stock encoder layer."""
    nn, width = library.nn, 192

    class Model(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.patches = nn.Conv2d(3, width, 16, 16)
            self.token = nn.Parameter(library.randn(1, 1, width) * 0.02)
            self.positions = nn.Parameter(library.randn(1, 197, width) * 0.02)
            options = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
            self.blocks = nn.Sequential(
                *(nn.TransformerEncoderLayer(width, 3, 4 * width, **options) for _ in range(12))
            )
            self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 1000)

        def forward(self, images: Any) -> Any:
            x = self.patches(images).flatten(2).transpose(1, 2)
            x = library.concat([self.token.expand(x.shape[0], 1, width), x], dim=1) + self.positions
            return self.head(self.norm(self.blocks(x)[:, 0]))

    return Model()


def unet(library: Any) -> Any:
    """Four levels of 32 to 256 channels, with transposed convolutions on the way up."""
    nn, widths = library.nn, (32, 64, 128, 256)

    def twice(taken: int, made: int) -> Any:
        return nn.Sequential(
            *(nn.Conv2d(taken, made, 3, padding=1, bias=False), nn.BatchNorm2d(made), nn.ReLU()),
            *(nn.Conv2d(made, made, 3, padding=1, bias=False), nn.BatchNorm2d(made), nn.ReLU()),
        )

    class Model(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.down = nn.ModuleList(map(twice, (3, *widths), widths))
            self.grow = nn.ModuleList(nn.ConvTranspose2d(width, width // 2, 2, 2) for width in widths[:0:-1])
            self.up = nn.ModuleList(twice(width, width // 2) for width in widths[:0:-1])
            self.head = nn.Conv2d(widths[0], 21, 1)

        def forward(self, x: Any) -> Any:
            skips: list[Any] = []
            for level in self.down:
                skips.append(level(nn.functional.max_pool2d(skips[-1], 2) if skips else x))
            x = skips.pop()
            for grow, level in zip(self.grow, self.up, strict=True):
                x = level(library.concat([skips.pop(), grow(x)], dim=1))
            return self.head(x)

    return Model()


def lstm(library: Any) -> Any:
    """Two layers of 650 over 10,000 words: the usual medium model of the Penn Treebank."""
    nn = library.nn

    class Model(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.words, self.head = nn.Embedding(10_000, 650), nn.Linear(650, 10_000)
            self.recurrent = nn.LSTM(650, 650, 2, batch_first=True)

        def forward(self, tokens: Any) -> Any:
            return self.head(self.recurrent(self.words(tokens))[0]).flatten(0, 1)

    return Model()


def experts(library: Any, grouped: bool) -> Any:
    """Two layers of eight gated experts, of which each token takes two. PyTorch always loops over masks."""
    nn, functional, width, inner, count = library.nn, library.nn.functional, 512, 1024, 8

    def gated(both: Any) -> Any:
        gate, up = both.chunk(2, dim=-1)
        return functional.silu(gate) * up

    class Layer(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.norm, self.router = nn.LayerNorm(width), nn.Linear(width, count, bias=False)
            self.up = nn.Parameter(library.randn(count, width, 2 * inner) * 0.02)
            self.down = nn.Parameter(library.randn(count, inner, width) * 0.02)

        def by_masks(self, x: Any, weights: Any, choices: Any) -> Any:
            total = library.zeros_like(x)
            for number, (up, down) in enumerate(zip(self.up, self.down, strict=True)):
                mask = choices == number
                rows, places = library.nonzero(mask) if library.__name__ == "frit" else library.where(mask)
                results = gated(x[rows] @ up) @ down * weights[rows, places, None]
                total.scatter_add_(0, rows[:, None].expand(-1, width), results)
            return total

        def by_groups(self, x: Any, weights: Any, choices: Any) -> Any:
            order = library.argsort(choices.flatten())
            sizes = functional.one_hot(choices.flatten(), count).sum(0)
            hidden = gated(library.grouped_matmul(x[order // 2], self.up, sizes))
            results = library.grouped_matmul(hidden, self.down, sizes)[library.argsort(order)]
            return (results.view(-1, 2, width) * weights[:, :, None]).sum(1)

        def forward(self, x: Any) -> Any:
            normed = self.norm(x)
            weights, choices = self.router(normed).float().softmax(-1).topk(2)
            mix = self.by_groups if grouped and library.__name__ == "frit" else self.by_masks
            return x + mix(normed, weights / weights.sum(-1, keepdim=True), choices)

    return nn.Sequential(nn.Embedding(1024, width), nn.Flatten(0, 1), Layer(), Layer(), nn.Linear(width, 1024))


def images(library: Any, batch: int, side: int, classes: int, *labels: int) -> tuple[Any, Any]:
    return library.randn(4, batch, 3, side, side), library.randint(0, classes, (4, batch, *labels))


def words(library: Any, vocabulary: int, batch: int, length: int) -> tuple[Any, Any]:
    return library.randint(0, vocabulary, (4, batch, length)), library.randint(0, vocabulary, (4, batch * length))


@dataclass(frozen=True)
class Workload:
    model: Callable[[Any], Any]
    batches: Callable[[Any, bool], tuple[Any, Any]]  # Four of inputs and targets, given whether they are for the CPU.
    varies: bool = False
    warm_up: int = 4
    mixed: bool = False


VARYING = Workload(
    lambda library: models.gpt(library, models.Gpt(4, 256, 4, 256, 256, 8)),
    lambda library, _: words(library, 256, 8, 256),
    varies=True,
)
EXPERTS = Workload(
    lambda library: experts(library, grouped=False),
    lambda library, _: words(library, 1024, 8, 512),
    warm_up=64,
    mixed=True,
)
WORKLOADS = {
    "vit": Workload(vit, lambda library, on_cpu: images(library, 8 if on_cpu else 128, 224, 1000)),
    "unet": Workload(unet, lambda library, on_cpu: images(library, 4 if on_cpu else 32, 128, 21, 128, 128)),
    "lstm": Workload(lstm, lambda library, _: words(library, 10_000, 20, 35)),
    "gpt-varying": VARYING,
    "gpt-varying-later": replace(VARYING, warm_up=3 * 192),
    "gpt-varying-bf16": replace(VARYING, mixed=True),
    "experts-masks": EXPERTS,
    "experts-grouped": replace(EXPERTS, model=lambda library: experts(library, grouped=True)),
}


class Truncated:
    """Batches whose length differs on every step, and takes 192 values from 64 to 256 before one comes again.

    Each pair of steps has 320 tokens, so that the two sides do equal work whichever pairs they time.
    """

    def __init__(self, batches: Any) -> None:
        self.batches, self.pairs = batches, 0

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, i: int) -> Any:
        self.pairs += 1 - i % 2
        shorter = 64 + self.pairs * 59 % 96
        whole = self.batches[i]
        cut = whole.reshape(8, 256)[:, : 320 - shorter if i % 2 else shorter]
        return cut if whole.ndim == 2 else cut.reshape(-1)


def timing_of(name: str) -> dict[str, Any]:
    """Arguments for `serve_blocks`."""
    workload = WORKLOADS.get(name)
    return {"multiple": 2 if workload.varies else 1, "warm_up": workload.warm_up} if workload else {}


def in_turn(name: str, batches: Any) -> Any:
    return Truncated(batches) if name in WORKLOADS and WORKLOADS[name].varies else batches
