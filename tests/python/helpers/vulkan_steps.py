"""Programs that test_vulkan.py runs in processes of their own, since a device reads its settings when it is opened."""

import sys

import numpy as np

import frit
from frit import nn

F = nn.functional


def train():
    """Prints the losses of a network with each kind of heavy kernel, under autocast."""
    draw = np.random.default_rng(0)
    images = frit.asarray(draw.normal(size=(2, 8, 6, 6)).astype(np.float32))
    labels = frit.asarray(draw.integers(0, 10, 72))
    layers = nn.ModuleList([nn.Conv2d(8, 16, 3, padding=1), nn.Embedding(10, 16), nn.LayerNorm(16), nn.Linear(16, 10)])
    state = {name: draw.normal(0, 0.2, x.shape).astype(np.float32) for name, x in layers.state_dict().items()}
    layers.load_state_dict({name: frit.asarray(x) for name, x in state.items()})
    convolve, embed, norm, head = layers
    optimizer = frit.optim.AdamW(layers.parameters(), 0.02)
    for _ in range(4):
        optimizer.zero_grad()
        with frit.autocast(frit.float16):
            x = convolve(images).permute(0, 2, 3, 1).reshape(2, 1, 36, 16)
            x = F.scaled_dot_product_attention(x, x, x, is_causal=True).reshape(72, 16)
            loss = F.cross_entropy(head(norm(x + embed(labels))), labels)
        loss.backward()
        optimizer.step()
        print(loss.item())


def use_every_width():
    """Prints results that lone narrow elements, 64-bit integers and atomics lead to."""
    places = frit.asarray([0, 2, 2, 0, 2])
    for dtype in (frit.int8, frit.int16, frit.int64, frit.float16, frit.bfloat16, frit.float32):
        x = frit.arange(-7, 8).to(dtype).reshape(3, 5)
        print(*(x.T[::2] * 3).flatten().tolist())
        for how in ("sum", "amax"):
            print(*frit.scatter_reduce(x[:, 0], 0, places, x[2], how).tolist())
    print(*(frit.asarray([2**40 + 3, -(2**35)]) * 1001 // 7 % 1_000_003).tolist())


def decode(folder):
    print(*frit.llm.load(folder).generate([5, 6, 7], max_new_tokens=4, temperature=0, ignore_eos=True))


if __name__ == "__main__":
    frit.set_default_device(sys.argv[1])
    train()
    use_every_width()
    for folder in sys.argv[2:]:
        decode(folder)
