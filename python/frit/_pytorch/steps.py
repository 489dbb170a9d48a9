"""An optimizer's step ends a plan. If that does not fit in memory, the whole step is undone."""

import threading
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from .. import _torch
from .fallback import is_frit

_thread = threading.local()


def _is_on_frit(optimizer: Any) -> bool:
    return any(is_frit(parameter.device) for group in optimizer.param_groups for parameter in group["params"])


def _before(optimizer: Any, *_: object) -> None:
    if _is_on_frit(optimizer):
        _thread.states_before = len(optimizer.state)
        _torch.expect_flush()


def _undo_on_host(optimizer: Any, states_before: int) -> None:
    """frit has taken back the writes to its tensors. That leaves new states, and counters on the CPU."""
    for parameter in list(optimizer.state)[states_before:]:
        del optimizer.state[parameter]
    for parameter, state in optimizer.state.items():
        step = state.get("step")
        is_on_host = isinstance(step, int) or (isinstance(step, torch.Tensor) and step.is_cpu)
        if is_on_host and parameter.grad is not None:
            state["step"] -= 1


def _after(optimizer: Any, *_: object) -> None:
    if not _is_on_frit(optimizer):
        return
    # An optimizer that wraps another finds that the inner one has ended the step.
    states_before = _thread.__dict__.pop("states_before", None)
    try:
        _torch.flush()
    except torch.OutOfMemoryError:
        if states_before is not None:
            _undo_on_host(optimizer, states_before)
        raise


def register() -> None:
    register_optimizer_step_pre_hook(_before)
    register_optimizer_step_post_hook(_after)
