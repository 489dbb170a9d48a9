"""Written by tools/generate_stubs.py from the built extension module."""

from collections.abc import Sequence

import frit._llm

class Server:
    def __init__(
        self,
        arg0: frit._llm.Model,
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
        /,
    ) -> None: ...
    def port(self) -> int: ...
    def url(self) -> str: ...
    def stop(self) -> None: ...
