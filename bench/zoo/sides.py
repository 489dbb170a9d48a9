"""Each side's training step, and its ways to wait for the device and to read its memory."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from zoo.jobs import PEER_SIDES, Job, Settings
from zoo.models import Batch, Task, seeded, task_of

Step = Callable[[int], Any]


@dataclass(frozen=True)
class Side:
    step: Step
    synchronize: Callable[[], object]
    reset_peak: Callable[[], object]
    peak_bytes: Callable[[], int | None]
    frit: Any = None


def training_step(library: Any, task: Task, model: Any, batches: list[Batch], autocast: Callable[[], Any]) -> Step:
    optimizer = library.optim.AdamW(model.parameters())

    def step(number: int) -> Any:
        optimizer.zero_grad()
        with autocast():
            loss = task.loss(model, batches[number % len(batches)])
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def pytorch_step(job: Job, device: str, **compilation: str) -> Step:
    task = task_of(job.name, job.on_cpu)
    model, batches = seeded(task)
    model.to(device)
    model = torch.compile(model, **compilation) if compilation else model
    batches = [{name: tensor.to(device) for name, tensor in batch.items()} for batch in batches]
    return training_step(torch, task, model, batches, lambda: torch.autocast(device, torch.bfloat16, not job.on_cpu))


def peer(job: Job, settings: Settings) -> Side:
    torch.backends.cudnn.benchmark = True
    step = pytorch_step(job, job.device, **({"mode": settings.inductor_mode} if job.side == "inductor" else {}))
    if job.on_cpu:
        return Side(step, lambda: None, lambda: None, lambda: None)
    return Side(step, torch.cuda.synchronize, torch.cuda.reset_peak_memory_stats, torch.cuda.max_memory_allocated)


def frit_device(job: Job, frit: Any) -> Side:
    importlib.import_module("frit.torch").use(job.device)
    step = pytorch_step(job, "frit", **({"backend": "frit"} if job.side == "frit-compiled" else {}))
    return Side(step, torch.frit.synchronize, torch.frit.reset_peak_memory_stats, torch.frit.max_memory_allocated, frit)


def frit_api(job: Job, frit: Any) -> Side:
    def converted(tensors: Batch) -> Batch:
        return {name: frit.asarray(tensor.numpy(), device=job.device, copy=True) for name, tensor in tensors.items()}

    frit.set_default_device(job.device)
    task = task_of(job.name, job.on_cpu)
    original, batches = seeded(task)
    model = task.model(frit)
    model.load_state_dict(converted(original.state_dict()))
    dtype = None if job.on_cpu else frit.bfloat16
    step = training_step(frit, task, model, [converted(batch) for batch in batches], lambda: frit.autocast(dtype))
    return Side(step, frit.synchronize, frit.reset_peak_bytes, lambda: frit.stats().peak_bytes, frit)


def prepared(job: Job, settings: Settings, kernel_cache: str | None) -> Side:
    if job.side in PEER_SIDES:
        return peer(job, settings)
    frit = importlib.import_module("frit")
    if kernel_cache:
        frit.set_kernel_cache(kernel_cache)
    return frit_api(job, frit) if job.side == "frit-api" else frit_device(job, frit)
