"""PyTorch's side of the benchmark. For each line `NAME FILE`, it checks frit's result and prints its own times."""

import gc
import json
import sys
from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load_file
from torch.nn import functional as F

from peers import finetuning_peer, llm_peer, numerics_peer, onnx_peer, pipelines_peer
from timing import serve_blocks
from workloads import further_models, models, pipelines


def attention_gradients(query: Any, key: Any, value: Any, incoming: Any) -> Any:
    q, k, v = (x.detach().requires_grad_() for x in (query, key, value))
    return torch.autograd.grad(F.scaled_dot_product_attention(q, k, v, is_causal=True), (q, k, v), incoming)[0]


KERNELS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["matmul", "matmul-odd", "matmul-wide", "matmul-row", "matmul-bf16", "matmul-f16"], torch.matmul),
    "matmul-tn": lambda a, b: a.T @ b,
    "matmul-nt": lambda a, b: a @ b.T,
    "matmul-tt": lambda a, b: a.T @ b.T,
    "conv2d": lambda x, w: F.conv2d(x, w, padding=1),
    "conv2d-input-grad": lambda x, w, g: torch.nn.grad.conv2d_input(x.shape, w, g, padding=1),
    "conv2d-weight-grad": lambda x, w, g: torch.nn.grad.conv2d_weight(x, w.shape, g, padding=1),
    "conv2d-stride-2": lambda x, w: F.conv2d(x, w, stride=2, padding=1),
    "conv2d-depthwise": lambda x, w: F.conv2d(x, w, padding=1, groups=128),
    "depthwise-input-grad": lambda x, w, g: torch.nn.grad.conv2d_input(x.shape, w, g, padding=1, groups=128),
    "depthwise-weight-grad": lambda x, w, g: torch.nn.grad.conv2d_weight(x, w.shape, g, padding=1, groups=128),
    "conv3d": lambda x, w: F.conv3d(x, w, padding=1),
    "conv-transpose": lambda x, w: F.conv_transpose2d(x, w, stride=2, padding=1),
    "avg-pool": lambda x: F.avg_pool2d(x, 2),
    **dict.fromkeys(["softmax", "softmax-10", "softmax-50304"], lambda x: x.softmax(-1)),
    "max-pool": lambda x: F.max_pool2d(x, 2),
    "strided-scale": lambda x: torch.mul(x.T, 1.5, out=torch.empty_like(x)),
    "chain": lambda x, y, b: F.gelu(x * y + b) * x.sigmoid() - y,
    "copy": lambda x: x * 1,
    **dict.fromkeys(["attention", "attention-bf16"], attention_gradients),
    "sum-all": lambda x: x.sum(),
    "sum-columns": lambda x: x.sum(0),
    "sum-rows": lambda x: x.sum(1),
    **dict.fromkeys(["cumsum", "cumsum-columns"], lambda x: x.cumsum(0)),
    "cumsum-rows": lambda x: x.cumsum(1),
    **dict.fromkeys(["sort", "sort-rows"], lambda x: x.sort().values),
    "topk": lambda x: x.topk(100).values,
    "topk-rows": lambda x: x.topk(10).values,
    **dict.fromkeys(["gather", "gather-rows"], lambda x, i: x.gather(-1, i)),
    "scatter-sum": lambda x, i, values: x.scatter_reduce(0, i, values, "sum"),
    "scatter-max": lambda x, i, values: x.scatter_reduce(0, i, values, "amax"),
    "normal": torch.randn_like,
}


# Adam's first steps follow the gradients' signs, so rounding shows in the later losses of a deep network.
TOLERANCES = {"cnn": 2e-3, "gpt2": 1e-2, "resnet18": 5e-3, "resnet50": 2e-2, "attention-bf16": 1e-2, "normal": 2e-3}
TOLERANCES |= {"gpt-varying-bf16": TOLERANCES["gpt2"], "matmul-bf16": 4e-3, "matmul-f16": 5e-4}
TOLERANCES |= dict.fromkeys(["experts-masks", "experts-grouped"], TOLERANCES["gpt2"])


def prepare_step(name: str, saved: dict[str, Any], compiled: bool) -> tuple[Any, Callable[[int], Any]]:
    inputs, targets = saved.pop("inputs"), saved.pop("targets")
    config = models.GPTS.get(name) or models.RESNETS.get(name)
    with (device := inputs.device):
        if isinstance(config, models.ResNet):
            # Tensor cores and oneDNN want the channels innermost, and cuDNN's float32 kernels outermost.
            layout = torch.channels_last if config.mixed or inputs.is_cpu else torch.contiguous_format
            net = models.resnet(torch.nn, config.depth).to(memory_format=layout)
            inputs = [batch.contiguous(memory_format=layout) for batch in inputs]
        elif name in further_models.WORKLOADS:
            net = further_models.WORKLOADS[name].model(torch)
            inputs, targets = further_models.in_turn(name, inputs), further_models.in_turn(name, targets)
        else:
            net = models.cnn(torch.nn) if config is None else models.gpt(torch, config)
    net.load_state_dict(saved)
    saved.clear()
    work = config or further_models.WORKLOADS.get(name)
    mixed = work is not None and work.mixed
    loss = models.loss_function(torch.nn, net, lambda: torch.autocast(device.type, torch.bfloat16, mixed))
    if compiled:
        torch.compiler.reset()
        loss = torch.compile(loss, mode="reduce-overhead")
    step = models.stepper(loss, torch.optim.AdamW(net.parameters(), fused=True), inputs, targets)
    return torch.stack([step(i % 2).clone() for i in range(4)]), step


def prepare_kernel(kernel: Callable[..., Any], saved: dict[str, Any]) -> tuple[Any, Callable[[int], Any]]:
    inputs = [saved[name] for name in sorted(saved)]
    count = min(max((200 << 20) // sum(x.nbytes for x in inputs), 1), 12)
    sets = [[torch.randn_like(x) if x.is_floating_point() else x.clone() for x in inputs] for _ in range(count)]
    return kernel(*inputs), lambda i: kernel(*sets[i % count])


def serve(name: str, path: str, device: str, compiled: bool) -> None:
    if name.startswith(("onnx-", "llama-")):
        with torch.inference_mode():
            (onnx_peer if name.startswith("onnx-") else llm_peer).serve(name, path, device)
        return
    if name.startswith("lora-"):
        finetuning_peer.serve(name, path, device)
        return
    if name in pipelines.NAMES:
        pipelines_peer.serve(name, path, device)
        return
    if name in numerics_peer.SCIPY:
        numerics_peer.serve(name, path, device)
        return
    if name == "jpeg-loader":
        from peers import jpeg_loader_peer  # Only it needs Pillow.

        jpeg_loader_peer.serve(path)
        return
    torch.backends.cudnn.allow_tf32 = name == "cnn"
    saved = {key: value.to(device, copy=True) for key, value in load_file(path).items()}
    theirs = saved.pop("result")
    ours, call = prepare_kernel(KERNELS[name], saved) if name in KERNELS else prepare_step(name, saved, compiled)
    if name == "normal":  # Only the distributions can agree.
        theirs, ours = (x.sort().values for x in (theirs, ours))
    error = float((theirs.double() - ours).norm() / ours.double().norm())
    if not error < TOLERANCES.get(name, 1e-4):
        sys.exit(f"{name}: frit's result differs from PyTorch's by {error:.2g}")
    facts = {"version": torch.__version__}
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        call(0)
        facts["peak_bytes"] = torch.cuda.max_memory_allocated()
    synchronize = torch.cuda.synchronize if device == "cuda" else lambda: None
    serve_blocks(call, synchronize, json.dumps(facts), **further_models.timing_of(name))


def main(device: str, mode: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("this PyTorch has no CUDA device to compare a GPU with; --alone times frit without it")
    torch.backends.cudnn.benchmark = True
    print("{}", flush=True)
    for line in sys.stdin:
        name, path = line.rstrip("\n").split(maxsplit=1)
        serve(name, path, device, mode == "compiled")
        gc.collect()
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main(*sys.argv[1:])
