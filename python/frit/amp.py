"""Mixed precision, with PyTorch's names."""

from collections.abc import Mapping
from typing import Any

from . import _core
from ._arguments import DeviceLike
from ._creation import asarray
from ._handle import raw
from ._runtime import autocast
from ._tensor import Tensor, wrap
from .optim._base import Optimizer
from .optim._optimizers import _NativeOptimizer

__all__ = ["GradScaler", "autocast"]


class GradScaler:
    """Keeps float16 gradients from vanishing: scales the loss up, and skips the steps whose gradients overflow.

    With frit's own optimizers, only `get_scale` waits for the device.
    """

    def __init__(
        self,
        device: DeviceLike | None = None,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if device is not None:
            _core.Device(device)  # Only checked: the scale goes wherever the loss is.
        self._settings: dict[str, Any] = dict(
            init_scale=init_scale, growth_factor=growth_factor, backoff_factor=backoff_factor
        )
        self._settings |= dict(growth_interval=growth_interval, enabled=enabled)
        self._native = _core.GradScaler(*self._settings.values())
        self._stand_ins: dict[Optimizer, _core.Optimizer] = {}  # For the parameters of optimizers written in Python.

    def _counterpart(self, optimizer: Optimizer) -> _core.Optimizer:
        if isinstance(optimizer, _NativeOptimizer):
            return optimizer._synced()
        if optimizer not in self._stand_ins:
            self._stand_ins[optimizer] = _core.built_in_optimizer(
                "SGD", [p._variable for p in optimizer._parameters()], {}
            )
        return self._stand_ins[optimizer]

    def scale(self, outputs: Tensor) -> Tensor:
        """The loss to call `backward` on."""
        return wrap(self._native.scale(raw(outputs)))

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divides the gradients by the scale, so that they can be clipped. Otherwise `step` does it."""
        self._native.unscale(self._counterpart(optimizer))

    def step(self, optimizer: Optimizer) -> None:
        """Steps the optimizer, unless a gradient is infinite or NaN."""
        counterpart = self._counterpart(optimizer)
        if type(optimizer).step is _NativeOptimizer.step:
            self._native.step(counterpart)
            return
        if self._native.overflowed(counterpart) is None:
            self._native.unscale(counterpart)
        overflowed = self._native.overflowed(counterpart)
        if overflowed is None or not wrap(overflowed):
            optimizer.step()

    def update(self) -> None:
        """Adjusts the scale, once every optimizer has stepped."""
        self._native.update()
        self._stand_ins.clear()

    def get_scale(self) -> float:
        return float(self._native.get_scale())

    def state_dict(self) -> dict[str, Tensor]:
        """The scale, and the steps since it last changed."""
        return {name: wrap(value) for name, value in self._native.state_dict().items()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes frit's state or PyTorch's, which also has the settings."""
        names = ("growth_factor", "backoff_factor", "growth_interval")
        settings = self._settings | {name: state_dict[name] for name in names if name in state_dict}
        native = _core.GradScaler(*settings.values())
        native.load_state_dict({
            name: raw(value if isinstance(value, Tensor) else asarray(value, device="cpu"))
            for name, value in state_dict.items()
        })  # fmt: skip
        self._native, self._settings = native, settings
