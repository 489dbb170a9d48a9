"""Written by tools/generate_stubs.py from the built extension module."""

from collections.abc import Callable
import os
import pathlib

def download(
    arg0: str,
    arg1: str,
    arg2: str,
    arg3: str | os.PathLike,
    arg4: str,
    arg5: str | None,
    arg6: bool,
    arg7: bool,
    arg8: Callable[[int, int], None],
) -> pathlib.Path: ...
