"""An HTTP server with OpenAI's API."""

import weakref
from collections.abc import Iterable
from typing import Self, Unpack

from . import _errors
from ._components import native_serve
from .llm import Model
from .llm._generation import EngineOptions, native_scheduling
from .models import Embedder, Transcriber

__all__ = ["Server"]


class Server:
    """Serves a model on threads of its own, until `stop` or the end of a `with` block. Port 0 takes a free one.
    An `embedder` and a `transcriber` may be served beside it."""

    def __init__(
        self,
        model: Model | Embedder | Transcriber,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        api_key: str | None = None,
        model_name: str | None = None,
        max_batch: int = 32,
        prefill_chunk: int = 512,
        max_cache_bytes: int = 4 << 30,
        max_queue: int = 256,
        max_body_bytes: int = 2 << 20,
        drain_timeout: float = 30.0,
        allowed_hosts: str | Iterable[str] = (),
        allowed_origins: str | Iterable[str] = (),
        max_audio_bytes: int = 25 << 20,
        embedder: Embedder | None = None,
        transcriber: Transcriber | None = None,
        **options: Unpack[EngineOptions],
    ) -> None:
        models = native_serve.Models()
        for each in (model, embedder, transcriber):
            if each is None:
                continue
            role = (
                "language" if isinstance(each, Model) else "embedder" if isinstance(each, Embedder) else "transcriber"
            )
            if getattr(models, role) is not None:
                raise _errors.ValueError(f"serve: there can be only one {type(each).__name__}")
            setattr(models, role, each._native)
        scheduling = native_scheduling(options, max_batch, prefill_chunk, max_cache_bytes)
        limits = max_queue, max_body_bytes, round(1000 * drain_timeout)
        hosts, origins = (
            [names] if isinstance(names, str) else list(names) for names in (allowed_hosts, allowed_origins)
        )
        server = native_serve.Server(
            models, host, port, api_key or "", model_name or "", scheduling, *limits, hosts, origins, max_audio_bytes
        )
        self.port: int = server.port()
        self.url: str = server.url()
        self._stop = weakref.finalize(self, server.stop)  # The destructor would wait with the GIL held.

    def stop(self) -> None:
        """Refuses new requests, gives the others `drain_timeout` seconds to finish, and closes."""
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
