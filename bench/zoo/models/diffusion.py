"""A diffusion U-Net in the manner of DDPM, for any library with PyTorch's interface."""

from typing import Any


def denoiser(library: Any, width: int) -> Any:
    """Three levels, with attention on the lowest. It returns the error of its guess at the noise."""
    nn, functional = library.nn, library.nn.functional
    widths, time_width = (width, 2 * width, 2 * width), 4 * width

    def convolution(taken: int, made: int) -> Any:
        return nn.Sequential(nn.GroupNorm(min(32, width // 4), taken), nn.SiLU(), nn.Conv2d(taken, made, 3, padding=1))

    class Attention(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self, channels: int) -> None:
            super().__init__()
            self.norm = nn.GroupNorm(min(32, width // 4), channels)
            self.project, self.merge = nn.Linear(channels, 3 * channels), nn.Linear(channels, channels)

        def forward(self, x: Any) -> Any:
            batch, channels = x.shape[:2]
            projected = self.project(self.norm(x).flatten(2).transpose(1, 2))
            heads = (part.reshape(batch, -1, channels // 64, 64).transpose(1, 2) for part in projected.chunk(3, -1))
            mixed = functional.scaled_dot_product_attention(*heads).transpose(1, 2).reshape(batch, -1, channels)
            return x + self.merge(mixed).transpose(1, 2).reshape(x.shape)

    class Block(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self, taken: int, made: int, attends: bool) -> None:
            super().__init__()
            self.first, self.second = convolution(taken, made), convolution(made, made)
            self.time = nn.Linear(time_width, made)
            self.shortcut = nn.Identity() if taken == made else nn.Conv2d(taken, made, 1)
            self.attention = Attention(made) if attends else nn.Identity()

        def forward(self, x: Any, time: Any) -> Any:
            hidden = self.first(x) + self.time(time)[:, :, None, None]
            return self.attention(self.shortcut(x) + self.second(hidden))

    class Model(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.register_buffer("frequencies", 1e-4 ** library.linspace(0, 1, width // 2))
            self.time = nn.Sequential(
                nn.Linear(width, time_width), nn.SiLU(), nn.Linear(time_width, time_width), nn.SiLU()
            )
            self.stem, self.head = nn.Conv2d(3, width, 3, padding=1), convolution(width, 3)
            self.down = nn.ModuleList(map(Block, (width, *widths), widths, (False, False, True)))
            self.shrink = nn.ModuleList(nn.Conv2d(channels, channels, 3, 2, 1) for channels in widths[:-1])
            self.middle = Block(widths[-1], widths[-1], True)
            joined = (4 * width, 4 * width, 3 * width)
            self.up = nn.ModuleList(map(Block, joined, widths[::-1], (True, False, False)))
            self.grow = nn.ModuleList(nn.Conv2d(channels, channels, 3, padding=1) for channels in widths[:0:-1])

        def forward(self, images: Any, noise: Any, times: Any) -> Any:
            angles = 1000 * times[:, None] * self.frequencies
            time = self.time(library.concat([angles.sin(), angles.cos()], dim=1))
            phase = (times * library.pi / 2)[:, None, None, None]
            x, skips = self.stem(phase.cos() * images + phase.sin() * noise), []
            for level, block in enumerate(self.down):
                x = block(self.shrink[level - 1](x) if level else x, time)
                skips.append(x)
            x = self.middle(x, time)
            for level, block in enumerate(self.up):
                x = self.grow[level - 1](functional.interpolate(x, scale_factor=2.0)) if level else x
                x = block(library.concat([x, skips.pop()], dim=1), time)
            return functional.mse_loss(self.head(x).float(), noise)

    return Model()
