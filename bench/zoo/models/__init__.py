"""A model with its data. Both are made on PyTorch's CPU from a seed, so that every side starts from the same."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from zoo.catalogue import MODELS

Batch = dict[str, Any]


@dataclass(frozen=True)
class Task:
    model: Callable[[Any], Any]  # Given `torch` or, for the models of `own`, `frit`.
    batch: Callable[[], Batch]
    loss: Callable[[Any, Batch], Any]


def task_of(name: str, on_cpu: bool) -> Task:
    entry = MODELS[name]
    task: Task = getattr(importlib.import_module(f"zoo.models.{entry.module}"), name)(**entry.sizes(on_cpu))
    return task


def seeded(task: Task) -> tuple[Any, list[Batch]]:
    torch.manual_seed(0)
    batches = [task.batch() for _ in range(2)]
    return task.model(torch).train(), batches
