"""The peer's side of the ONNX rows: ONNX Runtime on the CPU, and PyTorch eager on a GPU."""

import json
import os
import shutil
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from timing import serve_blocks
from workloads import models

LENGTH = 128
TOKEN_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


class MiniLM(torch.nn.Module):  # type: ignore[misc]
    """The architecture of all-MiniLM-L6-v2."""

    def __init__(self) -> None:
        import transformers

        super().__init__()
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
        self.bert = transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False)

    def forward(self, *inputs: Any) -> Any:
        return self.bert(**dict(zip(TOKEN_INPUTS, inputs, strict=True))).last_hidden_state


def seeded(name: str) -> Any:
    torch.manual_seed(0)
    net = models.resnet(torch.nn, 50) if "resnet50" in name else MiniLM()
    # An exporter stores equal tensors once, which would spare memory traffic.
    for value in net.state_dict().values():
        if value.ndim == 1:
            value += 0.02 * torch.rand_like(value)
    return net.eval()


def draw_inputs(name: str, batch: int) -> dict[str, Any]:
    if "resnet50" in name:
        return {"images": torch.randn(batch, 3, 224, 224)}
    lengths = torch.randint(LENGTH // 2, LENGTH, (batch, 1))
    tokens = torch.randint(1000, 30000, (batch, LENGTH))
    return dict(zip(TOKEN_INPUTS, (tokens, (torch.arange(LENGTH) < lengths).long(), tokens * 0), strict=True))


def copy_published(path: str) -> bool:
    import huggingface_hub

    try:
        shutil.copyfile(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    except OSError as error:
        print(f"MiniLM has seeded weights, since the published file is out of reach: {error}", file=sys.stderr)
        return False
    return True


def prepare(name: str, path: str, device: str) -> None:
    """Writes the inputs to `path` and the model to `path.onnx`."""
    torch.manual_seed(1)
    save_file(draw_inputs(name, int(name.rsplit("-", 1)[1])), path)
    if device == "cpu" and "minilm" in name and copy_published(f"{path}.onnx"):
        return
    export(name, path, {0: "batch"})


def export(name: str, path: str, dynamic_axes: dict[int, str]) -> None:
    examples = draw_inputs(name, 2)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            seeded(name),
            tuple(examples.values()),
            f"{path}.onnx",
            input_names=list(examples),
            output_names=["output"],
            dynamic_axes=dict.fromkeys([*examples, "output"], dynamic_axes),
            opset_version=17,
            dynamo=False,
        )


def open_session(path: str) -> tuple[Any, dict[str, str]]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", len(os.sched_getaffinity(0))))
    session = onnxruntime.InferenceSession(f"{path}.onnx", options, providers=["CPUExecutionProvider"])
    return session, {"library": "ONNX Runtime", "version": onnxruntime.__version__}


def by_onnxruntime(path: str, inputs: dict[str, Any]) -> tuple[Callable[[int], Any], dict[str, str]]:
    session, facts = open_session(path)
    arrays = {key: value.numpy() for key, value in inputs.items()}
    return lambda _: session.run(None, arrays)[0], facts


def by_pytorch(name: str, inputs: dict[str, Any], device: str) -> tuple[Callable[[int], Any], dict[str, str]]:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    net = seeded(name).to(device)
    arguments = [inputs[key].to(device) for key in draw_inputs(name, 1)]
    return lambda _: net(*arguments), {"library": "PyTorch", "version": str(torch.__version__)}


def serve(name: str, path: str, device: str) -> None:
    inputs = load_file(path)
    theirs = inputs.pop("result").double()
    call, facts = by_onnxruntime(path, inputs) if device == "cpu" else by_pytorch(name, inputs, device)
    ours = torch.as_tensor(call(0)).cpu().double()
    error = float((theirs - ours).norm() / ours.norm())
    if not error < 1e-4:
        sys.exit(f"{name}: frit's result differs from {facts['library']}'s by {error:.2g}")
    serve_blocks(call, torch.cuda.synchronize if device == "cuda" else lambda: None, json.dumps(facts))
