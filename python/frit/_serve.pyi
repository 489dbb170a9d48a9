"""Written by tools/generate_stubs.py from the built extension module."""

from collections.abc import Sequence

import frit._llm

class Models:
    def __init__(self) -> None: ...
    @property
    def language(self) -> frit._llm.Model | None: ...
    @language.setter
    def language(self, arg: frit._llm.Model | None) -> None: ...
    @property
    def embedder(self) -> frit._llm.Embedder | None: ...
    @embedder.setter
    def embedder(self, arg: frit._llm.Embedder | None) -> None: ...
    @property
    def transcriber(self) -> frit._llm.Transcriber | None: ...
    @transcriber.setter
    def transcriber(self, arg: frit._llm.Transcriber | None) -> None: ...

class Server:
    def __init__(
        self,
        arg0: Models,
        arg1: str,
        arg2: int,
        arg3: str,
        arg4: str,
        arg5: frit._llm.SchedulerOptions,
        arg6: int,
        arg7: int,
        arg8: int,
        arg9: Sequence[str],
        arg10: Sequence[str],
        arg11: int,
        /,
    ) -> None: ...
    def port(self) -> int: ...
    def url(self) -> str: ...
    def stop(self) -> None: ...
