"""Streams and events. All work runs in the order in which it was recorded, so every stream is the same one."""

import time
from typing import Any, Self

import torch

from .. import _torch


class Event(torch._C.Event):  # type: ignore[misc]
    """A point in the work. Recording one with `enable_timing` waits for the device, and reads the host's clock."""

    def __new__(cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> Self:
        if interprocess:
            raise NotImplementedError("frit has no events that other processes can wait for")
        event: Self = super().__new__(cls, "frit")
        return event

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        self._is_timed = enable_timing
        self._is_pending = False
        self._seconds: float | None = None

    def record(self, stream: Any = None) -> None:
        self._is_pending = True
        if self._is_timed:
            self.synchronize()
            self._seconds = time.perf_counter()

    def wait(self, stream: Any = None) -> None:
        pass

    def synchronize(self) -> None:
        if self._is_pending:
            self._is_pending = False
            _torch.synchronize()

    def query(self) -> bool:
        self.synchronize()
        return True

    def elapsed_time(self, end_event: "Event") -> float:
        """In milliseconds."""
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("elapsed_time: both events must be made with enable_timing=True, and recorded")
        return 1000 * (end_event._seconds - self._seconds)


class Stream(torch.Stream):  # type: ignore[misc]
    """The device's one stream."""

    def __new__(cls, device: Any = None, priority: int = 0) -> Self:
        stream: Self = super().__new__(cls, "frit")
        return stream

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        pass

    def synchronize(self) -> None:
        _torch.synchronize()

    def query(self) -> bool:
        _torch.synchronize()
        return True

    def record_event(self, event: Any = None) -> Any:
        event = Event() if event is None else event
        event.record(self)
        return event

    def wait_event(self, event: Any) -> None:
        pass

    def wait_stream(self, stream: Any) -> None:
        pass
