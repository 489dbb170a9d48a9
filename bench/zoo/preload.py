"""What every worker needs, imported once by the process that they are forked from. Nothing here may start CUDA."""

import contextlib
import importlib

MODELS = ("llama", "qwen3", "gemma2", "mixtral", "bert", "t5", "whisper", "clip")
MODULES = ["zoo.worker", "torch._dynamo", "timm", *(f"transformers.models.{name}.modeling_{name}" for name in MODELS)]

for module in MODULES:
    with contextlib.suppress(Exception):  # The jobs that need it will report why.
        importlib.import_module(module)
