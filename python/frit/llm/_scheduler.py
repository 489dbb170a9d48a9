"""Continuous batching, a step at a time."""

import threading
from dataclasses import dataclass
from typing import Unpack

from .._components import native_llm
from ._generation import EngineOptions, GenerateOptions, Update, native_options, native_scheduling, update_of
from ._model import Model
from ._native import Ids, tokens


@dataclass(frozen=True)
class SchedulerStats:
    running: int
    waiting: int
    cache_bytes: int
    cache_bytes_used: int
    steps: int
    prompt_tokens: int
    generated_tokens: int
    preemptions: int
    cached_tokens: int = 0
    cache_bytes_kept: int = 0
    drafted_tokens: int = 0
    accepted_tokens: int = 0


class Scheduler:
    """Runs many requests at once. They join and leave between any two steps."""

    def __init__(
        self,
        model: Model,
        *,
        max_batch: int = 32,
        prefill_chunk: int = 512,
        max_cache_bytes: int = 4 << 30,
        **options: Unpack[EngineOptions],
    ) -> None:
        scheduling = native_scheduling(options, max_batch, prefill_chunk, max_cache_bytes)
        self._native = native_llm.Scheduler(model._native, scheduling)
        self._lock = threading.Lock()  # A step releases the GIL.
        self.context_length: int = self._native.context_length()

    def check(self, ids: Ids, **options: Unpack[GenerateOptions]) -> None:
        """Raises what `add` would."""
        self._native.check(tokens(ids), native_options(options))

    def add(self, ids: Ids, **options: Unpack[GenerateOptions]) -> int:
        """Queues a request, and returns its number."""
        with self._lock:
            return int(self._native.add(tokens(ids), native_options(options)))

    def cancel(self, request: int) -> bool:
        """Drops a request at whatever stage. False if it has ended already."""
        with self._lock:
            return bool(self._native.cancel(request))

    def step(self) -> list[Update]:
        """Runs the model once: a token for each request that is past its prompt, and a chunk of the others' prompts."""
        with self._lock:
            return [update_of(update) for update in self._native.step()]

    def idle(self) -> bool:
        """Whether every request has ended."""
        with self._lock:
            return bool(self._native.idle())

    def stats(self) -> SchedulerStats:
        with self._lock:
            return SchedulerStats(*self._native.stats())
