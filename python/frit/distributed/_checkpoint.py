"""Checkpoints for loops of your own; a `Trainer` writes the same format. Every rank of the world makes these calls."""

import contextlib

from .._components import native_distributed
from .._io import PathLike
from .._tensor import Tensor, wrap
from ..nn import Module
from ..optim import Optimizer
from ._native import Mirrors

__all__ = ["full_state_dict", "load_checkpoint", "save_checkpoint"]


def full_state_dict(model: Module) -> dict[str, Tensor]:
    """The whole parameters and buffers on the CPU, as a model that is not split would load them."""
    values = native_distributed.full_state_dict(Mirrors(saved_only=True)[model])
    return {name: wrap(values[name]) for name in model._saved_variables()}


def save_checkpoint(path: PathLike, model: Module, optimizer: Optimizer | None = None) -> None:
    """Each rank writes its pieces, and the earlier checkpoint stays valid until all have.

    `frit.load` reads the result as whole tensors.
    """
    with contextlib.nullcontext() if optimizer is None else optimizer._lent() as lent:
        native_distributed.save_checkpoint(path, Mirrors(saved_only=True)[model], lent)


def load_checkpoint(path: PathLike, model: Module, optimizer: Optimizer | None = None) -> None:
    """Reads this rank's pieces, however the model was split when it was saved. A mismatch changes nothing."""
    with contextlib.nullcontext() if optimizer is None else optimizer._lent() as lent:
        native_distributed.load_checkpoint(path, Mirrors(saved_only=True)[model], lent)
