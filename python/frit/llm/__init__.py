"""Language models: GPT-2, Llama and Qwen2, from a Hugging Face folder or repository."""

from ._generation import GenerateOptions, Update
from ._model import Model, load, quantize, resolve
from ._scheduler import Scheduler, SchedulerStats
from ._tokenizer import DecodeStream, Tokenizer

__all__ = [
    "DecodeStream", "GenerateOptions", "Model", "Scheduler", "SchedulerStats", "Tokenizer", "Update",
    "load", "quantize", "resolve",
]  # fmt: skip
