"""Schedules of the learning rate, with PyTorch's arguments, defaults and arithmetic."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, SupportsFloat

from .. import _core, _errors
from .._arguments import choice
from .._core import DType
from .._creation import asarray
from .._handle import raw
from .._tensor import wrap
from ._base import Optimizer

__all__ = [
    "CosineAnnealingLR", "LRScheduler", "LambdaLR", "LinearLR", "OneCycleLR", "ReduceLROnPlateau", "SequentialLR",
    "StepLR",
]  # fmt: skip

type PerGroup = float | Sequence[float]
type Factor = Callable[[int], float]


def _per_group(values: PerGroup) -> list[float]:
    return [float(value) for value in values] if isinstance(values, Sequence) else [float(values)]


class LRScheduler:
    """The base of the schedules. An "epoch" is whatever lies between two calls of `step`.

    For one of your own, give `LambdaLR` a function.
    """

    def __init__(self, optimizer: Optimizer, native: Any = None, *arguments: object) -> None:
        if not callable(native):
            raise _errors.ValueError("LRScheduler: for a schedule of your own, give LambdaLR a function")
        if not isinstance(optimizer, Optimizer):
            raise _errors.ValueError(f"{type(self).__name__}: needs a frit optimizer, not {type(optimizer).__name__}")
        self.optimizer = optimizer
        with optimizer._lent() as counterpart:
            self._native = native(counterpart, *arguments)

    def step(self) -> None:
        """Sets the next rates. Call it after the optimizer's `step`."""
        with self.optimizer._lent():
            self._native.step()

    @property
    def last_epoch(self) -> int:
        return int(self._native.last_epoch())

    def get_last_lr(self) -> list[float]:
        """Each group's rate, as the schedule last set it."""
        return list(self._native.get_last_lr())

    def state_dict(self) -> dict[str, Any]:
        """The place in the schedule. The rates themselves are in the optimizer's state."""
        return {name: wrap(value).tolist() for name, value in self._native.state_dict().items() if "." not in name}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes the state of a schedule, frit's or PyTorch's, that was made with the same arguments."""
        self._native.load_state_dict(self._flattened(state_dict))

    def _flattened(self, state: Mapping[str, Any]) -> dict[str, Any]:
        own = LRScheduler.state_dict(self)
        given = {"base_lrs": own["base_lrs"]} | dict(state)  # Some of PyTorch's have no use for those.
        return {name: raw(asarray(given[name], DType.float64, "cpu")) for name in own if name in given}


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        super().__init__(optimizer, _core.StepLR, step_size, gamma)


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine, over `T_max` epochs."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        super().__init__(optimizer, _core.CosineAnnealingLR, T_max, eta_min)


class LinearLR(LRScheduler):
    """Scales the rate by a factor that moves in a straight line, as for a warm-up."""

    def __init__(
        self, optimizer: Optimizer, start_factor: float = 1 / 3, end_factor: float = 1.0, total_iters: int = 5
    ) -> None:
        super().__init__(optimizer, _core.LinearLR, start_factor, end_factor, total_iters)


class LambdaLR(LRScheduler):
    """Sets the rate to the initial one times a function of the epoch; each group may have its own."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor]) -> None:
        factors = list(lr_lambda) if isinstance(lr_lambda, Sequence) else [lr_lambda] * len(optimizer.param_groups)
        super().__init__(optimizer, _core.LambdaLR, factors)


class OneCycleLR(LRScheduler):
    """Raises the rate to `max_lr`, and lowers it far below its start by the last step."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: Literal["cos", "linear"] = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
    ) -> None:
        if total_steps is None:
            if epochs is None or steps_per_epoch is None or min(epochs, steps_per_epoch) < 1:
                raise _errors.ValueError("OneCycleLR: needs total_steps, or positive epochs and steps_per_epoch")
            total_steps = epochs * steps_per_epoch
        anneal = choice("OneCycleLR: anneal_strategy", anneal_strategy, ["cos", "linear"])
        super().__init__(
            optimizer, _core.OneCycleLR, _per_group(max_lr), total_steps, pct_start, anneal, cycle_momentum,
            _per_group(base_momentum), _per_group(max_momentum), div_factor, final_div_factor, three_phase,
        )  # fmt: skip


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for more than `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: Literal["rel", "abs"] = "rel",
        cooldown: int = 0,
        min_lr: PerGroup = 0,
        eps: float = 1e-8,
    ) -> None:
        direction = choice("ReduceLROnPlateau: mode", mode, ["min", "max"])
        scale = choice("ReduceLROnPlateau: threshold_mode", threshold_mode, ["rel", "abs"])
        super().__init__(
            optimizer, _core.ReduceLROnPlateau, direction, factor, patience, threshold, scale, cooldown,
            _per_group(min_lr), eps,
        )  # fmt: skip

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        """Judges an epoch by its metric."""
        with self.optimizer._lent():
            self._native.judge(float(metrics))


class SequentialLR(LRScheduler):
    """Runs schedules one after another, such as a warm-up and then a cosine; each starts from the initial rate."""

    def __init__(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int]) -> None:
        self._schedulers = list(schedulers)
        super().__init__(optimizer, _core.SequentialLR, [part._native for part in schedulers], list(milestones))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [part.state_dict() for part in self._schedulers]}

    def _flattened(self, state: Mapping[str, Any]) -> dict[str, Any]:
        states = state.get("_schedulers", [])
        if len(states) != len(self._schedulers):
            raise _errors.ValueError(f"load_state_dict: the state has {len(states)} parts, not {len(self._schedulers)}")
        return super()._flattened(state) | {
            f"_schedulers.{place}.{name}": value
            for place, part in enumerate(self._schedulers)
            for name, value in part._flattened(states[place]).items()
        }
