"""Kinds that transformers and timm lack. Each is written once, for `torch` and `frit`, and returns its loss."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch

from zoo.models import Batch, Task, diffusion


def own_task(model: Callable[[Any], Any], batch: Callable[[], Batch]) -> Task:
    return Task(model, batch, lambda net, inputs: net(**inputs))


def perceptron(nn: Any, *widths: int) -> Any:
    return nn.Sequential(*(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())))


def unet(width: int, batch: int, side: int) -> Task:
    shape = (batch, 3, side, side)
    return own_task(
        lambda library: diffusion.denoiser(library, width),
        lambda: dict(images=torch.randn(shape), noise=torch.randn(shape), times=torch.rand(batch)),
    )


def nerf(width: int, rays: int, samples: int) -> Task:
    """Eight layers with a skip, a colour that depends on the view, and volume rendering."""

    def model(library: Any) -> Any:
        nn = library.nn

        class Model(nn.Module):  # type: ignore[misc,name-defined]
            def __init__(self) -> None:
                super().__init__()
                self.register_buffer("octaves", 2.0 ** library.linspace(0, 9, 10))
                self.early, self.late = perceptron(nn, 63, *[width] * 5), perceptron(nn, width + 63, *[width] * 3)
                self.density, self.features = nn.Linear(width, 1), nn.Linear(width, width)
                self.shade, self.colour = perceptron(nn, width + 27, width // 2), nn.Linear(width // 2, 3)

            def encoded(self, x: Any, octaves: int) -> Any:
                angles = (x[..., None] * self.octaves[:octaves]).flatten(-2)
                return library.concat([x, angles.sin(), angles.cos()], dim=-1)

            def forward(self, origins: Any, directions: Any, depths: Any, pixels: Any) -> Any:
                points = self.encoded(origins[:, None] + depths[:, :-1, None] * directions[:, None], 10)
                hidden = self.late(library.concat([self.early(points).float(), points], dim=-1))
                views = self.encoded(directions, 4)[:, None].expand(rays, samples, 27)
                shaded = self.shade(library.concat([self.features(hidden).float(), views], dim=-1))
                density = nn.functional.softplus(self.density(hidden)[..., 0].float())
                thickness = density * (depths[:, 1:] - depths[:, :-1])
                weights = (thickness - thickness.cumsum(1)).exp() * (1 - (-thickness).exp())
                rendered = (weights[..., None] * self.colour(shaded).sigmoid()).sum(1)
                return nn.functional.mse_loss(rendered, pixels)

        return Model()

    def batch() -> Batch:
        directions = torch.nn.functional.normalize(torch.randn(rays, 3), dim=1)
        depths = 2 + 4 * (torch.arange(samples + 1) + torch.rand(rays, samples + 1)) / samples
        origins = 0.3 * torch.randn(rays, 3) - 4 * directions
        return dict(origins=origins, directions=directions, depths=depths, pixels=directions.square())

    return own_task(model, batch)


def stencil(steps: int, shots: int, side: int) -> Task:
    """The wave equation by finite differences, whose field of speeds is fitted to the last state."""

    def model(library: Any) -> Any:
        nn = library.nn

        class Model(nn.Module):  # type: ignore[misc,name-defined]
            def __init__(self) -> None:
                super().__init__()
                self.speeds = nn.Parameter(0.1 * library.randn(side, side))

            def forward(self, start: Any, observed: Any) -> Any:
                courant_squared = 0.4 * self.speeds.sigmoid()  # Stable below a half.
                before = now = start
                for _ in range(steps):
                    wide = nn.functional.pad(now, (1, 1, 1, 1))
                    around = wide[:, :-2, 1:-1] + wide[:, 2:, 1:-1] + wide[:, 1:-1, :-2] + wide[:, 1:-1, 2:]
                    before, now = now, 2 * now - before + courant_squared * (around - 4 * now)
                return nn.functional.mse_loss(now, observed)

        return Model()

    return own_task(model, lambda: {name: torch.randn(shots, side, side) for name in ("start", "observed")})


def recommender(tables: int, rows: int, width: int, batch: int) -> Task:
    """In the manner of DLRM. The first table has `rows`, and each next one two thirds as many."""
    sizes = [int(rows * (2 / 3) ** table) for table in range(tables)]

    def model(library: Any) -> Any:
        nn = library.nn

        class Model(nn.Module):  # type: ignore[misc,name-defined]
            def __init__(self) -> None:
                super().__init__()
                self.tables = nn.ModuleList(nn.Embedding(size, width) for size in sizes)
                self.bottom = perceptron(nn, 13, 512, 256, width)
                self.top, self.head = perceptron(nn, width + (tables + 1) ** 2, 1024, 512, 256), nn.Linear(256, 1)

            def forward(self, numbers: Any, categories: Any, clicks: Any) -> Any:
                dense = self.bottom(numbers).float()
                features = library.stack(
                    [dense, *(table(categories[:, i]) for i, table in enumerate(self.tables))], dim=1
                )
                products = (features @ features.transpose(1, 2)).flatten(1).float() / width
                logits = self.head(self.top(library.concat([dense, products], dim=1)))
                return nn.functional.binary_cross_entropy_with_logits(logits[:, 0].float(), clicks)

        return Model()

    def impressions() -> Batch:
        numbers = torch.randn(batch, 13)
        popular_first = (torch.rand(batch, tables) ** 3 * torch.tensor(sizes)).long()
        return dict(numbers=numbers, categories=popular_first, clicks=(numbers[:, 0] > 0.5).float())

    return own_task(model, impressions)


def recurrence(width: int, batch: int, length: int) -> Task:
    """A language model whose LSTM cell, with a layer norm, is spelled out in a Python loop."""
    vocabulary = 10 * width

    def model(library: Any) -> Any:
        nn = library.nn

        class Model(nn.Module):  # type: ignore[misc,name-defined]
            def __init__(self) -> None:
                super().__init__()
                self.words, self.head = nn.Embedding(vocabulary, width), nn.Linear(width, vocabulary)
                self.from_input, self.from_state = nn.Linear(width, 4 * width), nn.Linear(width, 4 * width, bias=False)
                self.norm = nn.LayerNorm(4 * width)

            def forward(self, words: Any, following: Any) -> Any:
                embedded = self.words(words)
                state = cell = library.zeros_like(embedded[0])
                states = []
                for driven in self.from_input(embedded).chunk(length):
                    write, keep, show, candidate = self.norm(driven[0] + self.from_state(state)).chunk(4, -1)
                    cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
                    state = show.sigmoid() * cell.tanh()
                    states.append(state)
                return nn.functional.cross_entropy(self.head(library.concat(states)), following.flatten())

        return Model()

    def text() -> Batch:
        words = torch.randint(vocabulary, (length + 1, batch))
        return dict(words=words[:-1], following=words[1:])

    return own_task(model, text)
