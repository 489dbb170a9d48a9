"""The training loop."""

import contextlib
import weakref
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from . import _core, _errors
from ._arguments import choice
from ._core import DType
from ._handle import raw
from ._io import PathLike
from ._tensor import Tensor
from .data import DataLoader
from .data._collate import Packed, unpacked
from .nn._module import Module
from .optim import Optimizer
from .optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

__all__ = ["BatchLoss", "FitResult", "Trainer", "TrainingReport"]


class BatchLoss(NamedTuple):
    """What a loss function makes of one batch.

    `loss` is the mean over the batch, and each metric is averaged over its elements. `weight` says how much the batch
    counts beside others; by default its number of examples.
    """

    loss: Tensor
    metrics: Mapping[str, Tensor] = MappingProxyType({})
    weight: float | None = None


class TrainingReport(NamedTuple):
    """The epoch, from 1, the optimizer's steps so far, and the means since the last report of this kind."""

    epoch: int
    step: int
    metrics: dict[str, float]


class FitResult(NamedTuple):
    history: list[dict[str, float]]
    best_epoch: int | None
    steps: int
    stopped_early: bool
    interrupted: bool


type LossFunction = Callable[[Any, Any], Tensor | BatchLoss | tuple[Tensor, Mapping[str, Tensor]]]
type Callback = Callable[[TrainingReport], object]


@contextlib.contextmanager
def _evaluation_mode(model: Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, was_training in modes:
            module.training = was_training


def _native_loader(loader: object) -> Any:
    if not isinstance(loader, DataLoader):
        raise _errors.ValueError(f"Trainer: needs a frit.data.DataLoader, not {type(loader).__name__}")
    return loader._loader


def _native_schedule(scheduler: LRScheduler | None) -> Any:
    if scheduler is not None and type(scheduler).step not in (LRScheduler.step, ReduceLROnPlateau.step):
        raise _errors.ValueError("Trainer: it cannot call a schedule's own step method; give LambdaLR a function")
    return None if scheduler is None else scheduler._native


class Trainer:
    """Trains `model` on `loss_fn(model, batch)`, which returns the loss, `(loss, metrics)` or a `BatchLoss`.

    A batch is what the loader yields. docs/learning/training.md describes the options.
    """

    def __init__(
        self,
        model: Module,
        optimizer: Optimizer,
        loss_fn: LossFunction,
        *,
        epochs: int = 1,
        accumulate: int = 1,
        autocast: DType | None = None,
        max_grad_norm: float | None = None,
        step_scheduler: LRScheduler | None = None,
        epoch_scheduler: LRScheduler | None = None,
        monitor: str | None = None,
        mode: Literal["min", "max"] = "min",
        min_delta: float = 0,
        patience: int | None = None,
        best_weights: PathLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: int = 0,
        log_every: int = 50,
        log_dir: PathLike | None = None,
        progress: bool = True,
        on_log: Callback | None = None,
        on_epoch: Callback | None = None,
    ) -> None:
        self._model, self._optimizer, self._loss_fn = model, optimizer, loss_fn
        self._schedulers = (step_scheduler, epoch_scheduler)
        self._callbacks = (on_log, on_epoch)
        # The extension must not own what may refer to this trainer, or neither would ever be freed.
        trainer: Trainer = weakref.proxy(self)
        self._shown = _core.ModuleTree([], [], [])
        options = _core.TrainerOptions(
            epochs, accumulate, autocast, max_grad_norm, _native_schedule(step_scheduler),
            _native_schedule(epoch_scheduler), monitor or "", choice("Trainer: mode", mode, ["min", "max"]), min_delta,
            patience, best_weights or "", checkpoint or "", checkpoint_every, log_every, log_dir or "", progress,
            lambda *fields: trainer._report(*fields), on_log is not None, on_epoch is not None,
        )  # fmt: skip
        self._native = _core.Trainer(self._shown, optimizer._counterpart, lambda *batch: trainer._loss(*batch), options)

    def fit(self, training: DataLoader | int, validation: DataLoader | None = None) -> FitResult:
        """Trains until the last epoch is done, going on from wherever this trainer or its checkpoint has come to.

        With a number for `training`, an epoch calls the loss function that often, with `None` as the batch.
        """
        source = training if isinstance(training, int) else _native_loader(training)
        held_out = [] if validation is None else [_native_loader(validation)]
        if not self._model.training:
            self._model.train()
        with self._lent():
            return FitResult(*self._native.fit(source, *held_out).fields())

    def evaluate(self, loader: DataLoader) -> dict[str, float]:
        """The means over `loader`, in evaluation mode and without gradients."""
        with self._lent():
            return dict(self._native.evaluate(_native_loader(loader)))

    def stop(self) -> None:
        """Makes `fit` write its checkpoint and return after the present step. A signal handler may call it."""
        self._native.stop()

    def save_checkpoint(self, path: PathLike) -> None:
        """Writes the model, optimizer, schedules, scaler, random state, history and place in the epoch."""
        with self._lent():
            self._native.save_checkpoint(path)

    def load_checkpoint(self, path: PathLike) -> None:
        """Takes all that back, and `fit` goes on from there. A file that does not fit changes nothing."""
        with self._lent():
            self._native.load_checkpoint(path)

    def _show_variables(self) -> None:
        self._shown.variables = [
            (name, variable._variable) for name, variable in self._model._saved_variables().items()
        ]

    @contextlib.contextmanager
    def _lent(self) -> Iterator[None]:
        self._show_variables()
        with self._optimizer._lent():
            yield

    def _loss(self, batch: Packed | None, is_training: bool) -> tuple[Any, dict[str, Any], float | None]:
        with self._optimizer._called_back(), contextlib.nullcontext() if is_training else _evaluation_mode(self._model):
            result = self._loss_fn(self._model, batch and unpacked(batch))
        self._show_variables()  # A module may have replaced a buffer.
        loss, metrics, weight = BatchLoss(*result) if isinstance(result, tuple) else BatchLoss(result)
        if not isinstance(metrics, Mapping) or not all(isinstance(name, str) for name in metrics):
            raise _errors.ValueError("Trainer: the metrics must be a dict of tensors by name")
        return (
            raw(loss),
            {name: raw(value) for name, value in metrics.items()},
            None if weight is None else float(weight),
        )

    def _report(self, is_epoch: bool, epoch: int, step: int, metrics: dict[str, float]) -> None:
        if callback := self._callbacks[is_epoch]:
            with self._optimizer._called_back():
                callback(TrainingReport(epoch, step, metrics))
            self._show_variables()
