"""Language models: Llama, Qwen, Gemma and others, from a Hugging Face folder or repository, or a GGUF file."""

from ._chat import AnswerDelta, AnswerParser, ChatFormat, ChatOptions, ChatPrompt, respond
from ._generation import GenerateOptions, Update
from ._grammar import Grammar
from ._model import Model, load, quantize, resolve
from ._scheduler import Scheduler, SchedulerStats
from ._tokenizer import DecodeStream, Tokenizer

__all__ = [
    "AnswerDelta", "AnswerParser", "ChatFormat", "ChatOptions", "ChatPrompt", "respond",
    "DecodeStream", "GenerateOptions", "Grammar", "Model", "Scheduler", "SchedulerStats", "Tokenizer", "Update",
    "load", "quantize", "resolve",
]  # fmt: skip
