"""Checks that includes point one way, and that only the back ends ask which kind of device they have."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

LIBRARIES = ["nn", "optim", "data", "io", "random", "models"]
# What each folder of src/ may include, besides itself and whatever those may.
USES = {
    "core": [],
    "kernel": ["core"],
    "graph": ["kernel"],
    "plan": ["graph"],
    "backends/cpu": ["kernel"],
    "backends/codegen": ["kernel"],
    "backends/vulkan": ["backends/codegen"],
    "backends/webgpu": ["backends/codegen"],
    "backends/cuda": ["backends/codegen"],
    "backends": ["backends/cpu", "backends/cuda", "backends/vulkan", "backends/webgpu"],
    "tracing": ["core", "api"],
    "ops": ["plan", "autograd", "api", "tracing"],
    "autograd": ["ops"],
    "train": ["io", "optim", "nn"],
    "hub": ["core", "api"],
    "onnx": ["core", "api", "tracing"],
    **{library: ["ops"] + ["random"] * (library != "random") for library in LIBRARIES},
    "data": ["io"],
    "fft": ["ops"],
    "linalg": ["random"],
    "special": ["linalg"],
    "polynomial": ["linalg"],
    "sparse": ["io", "linalg"],
    "nn/graph": ["nn", "sparse"],
    "quant": ["io"],
    "llm": ["quant"],
    "serve": ["core", "api"],
    "distributed": ["train", "nn"],
}
# The public headers that know nothing of tensors belong to core; the others are "api".
CORE_HEADERS = re.compile(r"frit/(export|error|dtype|scalar|device|shape|settings|detail/(?!front_end)\w+)\.hpp")
DEVICE_KIND = re.compile(r"DeviceKind::|\bis_cpu\(\)|[dD]evice(\(\)|_)?(\.|->)kind\(\)|settings\(\)\.cuda_precompile")
# These name devices or say where tensors may lie. They choose no algorithm.
MAY_NAME_DEVICES = re.compile(
    r"src/backends/.*|src/kernel/backend\.hpp|src/core/(device|placement|settings)\..pp|include/frit/device\.hpp"
    r"|src/ops/(recording/record|runtime/print)\.cpp|src/io/dlpack\.cpp|src/onnx/importer/model\.cpp"
    r"|python/bindings/torch/compiled\.cpp|(tests|bench|examples)/.*"
)
# They test parts that the public API reaches only through a whole model.
MAY_USE_INTERNALS = re.compile(r"tests/(cpp/internals|fuzz/(chat_template|schema))\.cpp")


def allowed(layer: str) -> set[str]:
    found, unread = set(), [layer]
    while unread:
        if (name := unread.pop()) not in found:
            found.add(name)
            unread += USES.get(name, [])
    return found


def layer_of(header: str) -> str | None:
    if header.startswith("frit/"):
        return "core" if CORE_HEADERS.fullmatch(header) else "api"
    if header in ("io/file.hpp", "kernel/primitive.hpp"):  # They know nothing of tensors, and components need them.
        return "core"
    if header == "nn/evaluation_mode.hpp":  # It needs only the public API, and the ONNX export needs it.
        return "api"
    return max((layer for layer in USES if header.startswith(f"{layer}/")), key=len, default=None)


def violations(root: Path, files: Iterable[Path]) -> Iterator[str]:
    for file in files:
        top, _, inside = file.relative_to(root).as_posix().partition("/")
        own = layer_of(inside) if top == "src" else None
        if top == "src" and own is None:
            yield f"{file}: its folder is not a known layer"
        source = file.read_text()
        if DEVICE_KIND.search(source) and not MAY_NAME_DEVICES.fullmatch(f"{top}/{inside}"):
            yield f"{file}: tests the kind of a device; ask its back end instead (kernel/capabilities.hpp)"
        for header in re.findall(r'^#include ["<](.+)[">]', source, re.MULTILINE):
            used = layer_of(header)
            if used is None:
                wrong = top == "include" and "." in header  # A vendor's header.
            elif own is not None:
                wrong = used not in allowed(own)
            elif MAY_USE_INTERNALS.fullmatch(f"{top}/{inside}"):
                wrong = False
            else:
                wrong = not header.startswith("frit/") or bool(CORE_HEADERS.fullmatch(inside) and used != "core")
            if wrong:
                yield f"{file}: may not include {header}"
