"""Time by kernel."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from . import _core
from ._core import Device

__all__ = ["KernelTime", "Profile", "profile"]


class KernelTime(NamedTuple):
    name: str
    device: Device
    calls: int
    seconds: float


class Profile:
    """The kernels that ran inside `with frit.profile()`."""

    def __init__(self) -> None:
        self._native = _core.Profile()

    def kernels(self) -> list[KernelTime]:
        """The kernels by name, the costliest first."""
        return [KernelTime(*fields) for fields in self._native.kernels()]

    def table(self, rows: int = 30) -> str:
        """The first rows of `kernels()`, and the total, as text."""
        return str(self._native.table(max(rows, 0)))

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a JSON trace that Perfetto opens."""
        self._native.save_trace(path)

    def __str__(self) -> str:
        return self.table()


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """A context that times this thread's kernels. They run one at a time meanwhile, and each plan is waited for."""
    result = Profile()
    result._native.start()
    try:
        yield result
    finally:
        result._native.stop()
