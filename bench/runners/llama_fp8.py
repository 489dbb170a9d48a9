"""A Llama's training step in 8-bit floats, against frit's own bfloat16.

As a program it trains in each precision on the bytes of this manual, and prints the losses.
"""

import argparse
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import frit
from frit import nn
from frit.nn import functional as F

ROOT = Path(__file__).parents[2]
BYTES, HEAD_SIZE = 256, 64
LAYERS, WIDTH = 4, 2048
SCALES: dict[str, Any] = {"bfloat16": None, "float8-tensor": "tensor", "float8-row": "row"}


class Block(nn.Module):
    """At width 2,048, a layer of Llama 3.2 1B."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.query, self.mix = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(width, width // 4, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(width, 4 * width, bias=False) for _ in range(2))
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, x: frit.Tensor) -> frit.Tensor:
        normed = self.norm1(x)
        layers = self.query, self.key, self.value
        q, k, v = (layer(normed).view(*x.shape[:2], -1, HEAD_SIZE).transpose(1, 2) for layer in layers)
        attended = F.scaled_dot_product_attention(F.rotary(q), F.rotary(k), v, is_causal=True, enable_gqa=True)
        x = x + self.mix(attended.transpose(1, 2).reshape(x.shape))
        normed = self.norm2(x)
        result: frit.Tensor = x + self.down(F.silu(self.gate(normed)) * self.up(normed))
        return result


def trainer(precision: str, layers: int, width: int) -> tuple[Callable[[frit.Tensor], frit.Tensor], Any]:
    """The loss of windows of bytes, and the optimizer. The output layer stays in bfloat16, as is usual."""
    frit.manual_seed(0)
    body = nn.Sequential(nn.Embedding(BYTES, width), *(Block(width) for _ in range(layers)), nn.RMSNorm(width, 1e-5))
    head = nn.Linear(width, BYTES, bias=False)
    parameters = [*body.parameters(), *head.parameters()]
    for parameter in parameters:
        if parameter.ndim == 2:
            nn.init.normal_(parameter, 0, 0.02)

    def loss_of(windows: frit.Tensor) -> frit.Tensor:
        with frit.autocast(frit.bfloat16, float8=SCALES[precision]):
            features = body(windows[:, :-1])
        with frit.autocast(frit.bfloat16):
            return F.cross_entropy(head(features).flatten(0, 1), windows[:, 1:].flatten())

    return loss_of, frit.optim.AdamW(parameters, lr=1e-4, betas=(0.9, 0.95))


def step(loss_of: Callable[[frit.Tensor], frit.Tensor], optimizer: Any, windows: frit.Tensor) -> frit.Tensor:
    optimizer.zero_grad()
    loss = loss_of(windows)
    loss.backward()
    nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
    optimizer.step()
    return loss.detach()


def serve(device: str, precision: str) -> None:
    """One side of the benchmark, on 8 x 2,048 tokens."""
    from timing import serve_blocks

    frit.set_default_device(device)
    loss_of, optimizer = trainer(precision, LAYERS, WIDTH)
    batches = [frit.randint(0, BYTES, (8, 2049)) for _ in range(4)]
    frit.eval(*batches)
    serve_blocks(lambda i: step(loss_of, optimizer, batches[i % 4]), frit.synchronize)


def manual() -> Any:
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    return np.frombuffer(b"".join(page.read_bytes() for page in pages), np.uint8).astype(np.int64)


def losses(precision: str, options: argparse.Namespace) -> tuple[float, float]:
    """The mean over the last tenth of the steps, and on windows that no step has seen."""
    text, length = manual(), options.context + 1
    random = np.random.default_rng(0)
    windows = random.permutation(text[: len(text) // length * length].reshape(-1, length))
    unseen, seen = np.split(windows, [8 * options.batch])
    loss_of, optimizer = trainer(precision, options.layers, options.width)
    history = []
    for i in range(1, options.steps + 1):
        progress = i / options.steps
        optimizer.param_groups[0]["lr"] = options.lr * min(10 * progress, 0.55 + 0.45 * math.cos(math.pi * progress))
        history.append(step(loss_of, optimizer, frit.asarray(random.choice(seen, options.batch))).item())
    with frit.no_grad():
        held_out = [loss_of(frit.asarray(batch)).item() for batch in np.split(unseen, 8)]
    return float(np.mean(history[-max(options.steps // 10, 1) :])), float(np.mean(held_out))


def main() -> None:
    if sys.argv[1:2] == ["--serve"]:
        return serve(*sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="by default the best one present")
    for name, default in {"steps": 300, "layers": LAYERS, "width": WIDTH, "batch": 16, "context": 256}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--lr", type=float, default=1e-4)
    options = parser.parse_args()
    frit.set_default_device(options.device or frit.best_device())
    print(f"{'':16}{'training':>20}{'held out':>20}")
    first = None
    for precision in SCALES:
        found = losses(precision, options)
        first = first or found
        cells = (f"{loss:.4f} ({loss / usual - 1:+.2%})" for loss, usual in zip(found, first, strict=True))
        print(f"{precision:16}" + "".join(f"{cell:>20}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
