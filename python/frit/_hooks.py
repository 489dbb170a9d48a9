"""Gradient hooks that the garbage collector can see through."""

import weakref
from collections.abc import Callable
from typing import Any, Protocol

from . import _core


class HookHandle(Protocol):
    def remove(self) -> None: ...


class _Link:
    """What the graph holds in place of a hook."""

    def __init__(self, owner: "Hooks") -> None:
        self.owner = weakref.ref(owner)
        self.hook: Callable[[Any], Any] | None = None

    def __call__(self, gradient: Any) -> Any:
        owner = self.owner()
        hook = self.hook or (owner and owner.hooks.get(self))
        return hook(gradient) if hook else None


class _Handle:
    def __init__(self, link: _Link, native: Any) -> None:
        self._link, self._native = weakref.ref(link), native

    def remove(self) -> None:
        link = self._link()
        owner = link and link.owner()
        if link and owner:
            owner.hooks.pop(link, None)
        self._native.remove()


class Hooks:
    """The hooks on one place on the tape. Its tensor owns them, so that a hook that refers back to the tensor or to its
    module is an ordinary cycle. A graph that outlives the tensor takes them over."""

    def __init__(self, alias: Any) -> None:
        self._alias = alias
        self._place = alias.place_on_tape()
        self.hooks: dict[_Link, Callable[[Any], Any]] = {}

    def is_current(self) -> bool:
        """False once a write has given the tensor another place."""
        return bool(self._alias.is_at(self._place))

    def add(self, hook: Callable[[Any], Any]) -> HookHandle:
        link = _Link(self)
        native = _core.register_hook(self._alias.read(), link)
        self.hooks[link] = hook
        return _Handle(link, native)

    def __del__(self) -> None:
        if self.hooks and self._alias.shares(self._place):
            for link, hook in self.hooks.items():
                link.hook = hook
