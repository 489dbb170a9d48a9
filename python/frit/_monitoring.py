"""Ways to watch a long job."""

from typing import Self, SupportsFloat

from . import _core
from ._io import PathLike

__all__ = ["ProgressBar", "SummaryWriter"]


class SummaryWriter:
    """Writes a new TensorBoard event file into a folder, which is made if need be.

    `purge_step` makes TensorBoard forget what the folder's earlier files have from that step on, as after a crash.
    """

    def __init__(self, log_dir: PathLike, *, purge_step: int | None = None) -> None:
        self._native = _core.SummaryWriter(log_dir, purge_step)

    def add_scalar(self, tag: str, scalar_value: SupportsFloat, global_step: int = 0) -> None:
        """Adds a point to the curve `tag`. It is in the file when this returns."""
        self._native.add_scalar(tag, float(scalar_value), global_step)


class ProgressBar:
    """A bar with the rate and the time left, drawn if standard error is a terminal. A `with` block erases it."""

    def __init__(self, label: str, total: int, *, unit: str = "it", initial: int = 0, enabled: bool = True) -> None:
        self._native = _core.ProgressBar(label, total, unit, initial, enabled)

    def update(self, done: int) -> None:
        """Says how much is done by now."""
        self._native.update(done)

    def set_note(self, note: str) -> None:
        """Sets a text that follows the figures."""
        self._native.set_note(note)

    def clear(self) -> None:
        """Erases the bar until the next `update`, so that something else can be printed."""
        self._native.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()
