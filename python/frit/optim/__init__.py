"""Optimizers and schedules, with PyTorch's arguments, defaults and arithmetic."""

from . import lr_scheduler
from ._base import Optimizer
from ._optimizers import SGD, Adam, AdamW, RMSprop

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
