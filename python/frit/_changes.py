"""Tells compiled functions of the changes to modules and tensors that the extension cannot see."""

import threading
import weakref
from typing import Any

from . import _core


class Reads:
    """The objects that one run of a function has used. Each is under its `id`."""

    def __init__(self) -> None:
        self.modules: dict[int, Any] = {}
        self.new_modules: dict[int, Any] = {}
        self.new_tensors: set[int] = set()
        self.tensors: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class _Thread(threading.local):
    reads: Reads | None = None  # While it records a function.


this_thread = _Thread()
# While these stay the same, a recording need not look at its modules and tensors again.
module_changes = 0
rebindings = 0
closed_over: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def note_module_change() -> None:
    global module_changes
    module_changes += 1


def note_new_module(module: object) -> None:
    if this_thread.reads is not None:
        this_thread.reads.new_modules[id(module)] = module


def note_assignment(module: object, name: str) -> None:
    reads = this_thread.reads
    if reads is not None and id(module) not in reads.new_modules:
        _core.refuse_recording(f"assigns the attribute '{name}' of a {type(module).__name__}")
    note_module_change()


def note_rebinding(tensor: object) -> None:
    """For an assignment to `data`, after which a plain tensor stands for another variable."""
    global rebindings
    _core.refuse_recording("assigns to a tensor's data")
    if id(tensor) in closed_over:
        rebindings += 1
