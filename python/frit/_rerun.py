"""Keeps modules' attributes as they were for the second run of a checkpointed function."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

_MISSING = object()


class Attributes:
    """The values that modules' attributes had when it was made, for those that have been assigned since."""

    def __init__(self) -> None:
        self._earlier: dict[tuple[int, str], tuple[weakref.ref[Any], Any]] = {}
        self._thread: int | None = None  # While a function runs again: only that thread's assignments count.
        with _lock:
            live.add(self)

    def _note(self, owner: Any, name: str) -> None:
        value = vars(owner).get(name, _MISSING)
        # An attribute that is new stays, as a cache does, unless the second run makes it.
        counts = value is not _MISSING if self._thread is None else self._thread == threading.get_ident()
        known = self._earlier.get((id(owner), name))
        if counts and (known is None or known[0]() is not owner):
            self._earlier[id(owner), name] = weakref.ref(owner), value

    def _entries(self) -> list[tuple[Any, str, Any]]:
        found = ((ref(), name, value) for (_, name), (ref, value) in list(self._earlier.items()))
        return [entry for entry in found if entry[0] is not None]

    def _put_back(self) -> None:
        for owner, name, value in self._entries():
            if value is _MISSING:
                vars(owner).pop(name, None)
            else:
                vars(owner)[name] = value

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """Within it the attributes are as they were. What is assigned there is undone."""
        present = Attributes()
        present._thread = threading.get_ident()
        for owner, name, _ in self._entries():
            present._note(owner, name)
        self._put_back()
        try:
            yield
        finally:
            present._put_back()
            with _lock:
                live.discard(present)


_lock = threading.RLock()
live: weakref.WeakSet[Attributes] = weakref.WeakSet()


def note_assignment(owner: Any, name: str) -> None:
    with _lock:
        watchers = list(live)
    reruns = [each for each in watchers if each._thread == threading.get_ident()]
    for each in reruns or watchers:
        each._note(owner, name)
