"""PyTorch's side of the benchmark. For each line `NAME FILE`, it checks frit's result and prints its own times."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load_file
from torch.nn import functional as F

import cnn
from timing import serve_blocks

KERNELS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["matmul", "matmul-odd", "matmul-wide", "matmul-row"], torch.matmul),
    "matmul-tn": lambda a, b: a.T @ b,
    "matmul-nt": lambda a, b: a @ b.T,
    "matmul-tt": lambda a, b: a.T @ b.T,
    "conv2d": lambda x, w: F.conv2d(x, w, padding=1),
    "conv2d-input-grad": lambda x, w, g: torch.nn.grad.conv2d_input(x.shape, w, g, padding=1),
    "conv2d-weight-grad": lambda x, w, g: torch.nn.grad.conv2d_weight(x, w.shape, g, padding=1),
    "conv2d-stride-2": lambda x, w: F.conv2d(x, w, stride=2, padding=1),
    "conv2d-depthwise": lambda x, w: F.conv2d(x, w, padding=1, groups=128),
    **dict.fromkeys(["softmax", "softmax-10", "softmax-50304"], lambda x: x.softmax(-1)),
    "max-pool": lambda x: F.max_pool2d(x, 2),
    "strided-scale": lambda x: torch.mul(x.T, 1.5, out=torch.empty_like(x)),
    "chain": lambda x, y, b: F.gelu(x * y + b) * x.sigmoid() - y,
    "copy": lambda x: x * 1,
}


def prepare_cnn(saved: dict[str, Any]) -> tuple[Any, Callable[[int], Any]]:
    images, labels = saved.pop("images"), saved.pop("labels")
    net = cnn.network(torch.nn).to(images.device)
    net.load_state_dict(saved)
    step = cnn.stepper(torch.nn, net, torch.optim.AdamW(net.parameters(), fused=True), images, labels)
    return torch.stack([step(i % 2) for i in range(4)]), step


def prepare_kernel(kernel: Callable[..., Any], saved: dict[str, Any]) -> tuple[Any, Callable[[int], Any]]:
    inputs = [saved[name] for name in sorted(saved)]
    count = min(max((200 << 20) // sum(x.nbytes for x in inputs), 1), 12)
    sets = [[torch.randn_like(x) for x in inputs] for _ in range(count)]
    return kernel(*inputs), lambda i: kernel(*sets[i % count])


def main(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("this PyTorch has no CUDA device to compare a GPU with; --alone times frit without it")
    torch.backends.cudnn.benchmark = True
    print("ready", flush=True)
    for line in sys.stdin:
        name, path = line.rstrip("\n").split(maxsplit=1)
        torch.backends.cudnn.allow_tf32 = name == "cnn"
        saved = {key: value.to(device, copy=True) for key, value in load_file(path).items()}
        theirs = saved.pop("result")
        ours, call = prepare_cnn(saved) if name == "cnn" else prepare_kernel(KERNELS[name], saved)
        error = float((theirs.double() - ours).norm() / ours.double().norm())
        if not error < (2e-3 if name == "cnn" else 1e-4):
            sys.exit(f"{name}: frit's result differs from PyTorch's by {error:.2g}")
        serve_blocks(call, torch.cuda.synchronize if device == "cuda" else lambda: None, f"PyTorch {torch.__version__}")


if __name__ == "__main__":
    main(sys.argv[1])
