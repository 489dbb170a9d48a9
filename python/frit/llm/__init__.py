"""Language models: Llama, Qwen, Gemma and others, from a Hugging Face folder or repository, or a GGUF file."""

from ._generation import CallOptions, EngineOptions, GenerateOptions, TokenLogprob, Update
from ._grammar import Grammar
from ._model import Model, load, quantize, resolve
from ._scheduler import Scheduler, SchedulerStats
from ._tokenizer import DecodeStream, Tokenizer

__all__ = [
    "CallOptions", "DecodeStream", "EngineOptions", "GenerateOptions", "Grammar", "Model", "Scheduler",
    "SchedulerStats", "TokenLogprob", "Tokenizer", "Update", "load", "quantize", "resolve",
]  # fmt: skip
