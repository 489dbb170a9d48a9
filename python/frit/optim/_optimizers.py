"""Optimizers, with PyTorch's arguments, defaults and arithmetic."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar

from .. import _core
from .._creation import asarray
from .._handle import raw
from .._runtime import enable_grad
from .._tensor import Tensor, read_only
from ._base import Optimizer, Params, _settings

_SNAPSHOT = "an optimizer's state is a snapshot, so a write would be lost; use load_state_dict, or clone()"


class _NativeOptimizer(Optimizer):
    """The C++ optimizer named `_kind` checks the settings, and does the work."""

    _checks_on_device = True
    _kind: ClassVar[str]

    def __init__(self, params: Params, **defaults: Any) -> None:
        super().__init__(params, defaults)
        self._make_native()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_kept": self.state_dict()["state"]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        kept = vars(self).pop("_kept")
        self._make_native()
        self._load_state([kept.get(number, {}) for number in range(len(self._parameters()))])

    def _make_native(self) -> None:
        variables = [param._variable for param in self._parameters()]
        self._native = _core.built_in_optimizer(self._kind, variables, _settings(self.defaults, self.defaults))
        if all(getattr(type(self), name) is getattr(_NativeOptimizer, name) for name in ("step", "state_dict")):
            self._counterpart = self._native

    @property
    def state(self) -> Mapping[Tensor, Any]:
        """A read-only snapshot of what is kept for each parameter."""
        states = {param: self._native.state(param._variable) for param in self._parameters()}
        return MappingProxyType(
            {
                param: MappingProxyType(
                    {name: read_only(value, _SNAPSHOT, param._variable) for name, value in state.items()}
                )
                for param, state in states.items()
                if state
            }
        )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates every parameter that has a gradient, and runs the recorded work as one plan."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        self._synced().step()
        return loss

    def _synced(self) -> _core.Optimizer:
        """The extension's optimizer, with the groups as they are now."""
        return self._push(self._native)

    def _setting_names(self) -> list[str]:
        return list(self.defaults)

    def _load_state(self, states: list[Mapping[str, Any]]) -> None:
        native = self._synced()
        flat = {name: value for name, value in native.state_dict().items() if not name.startswith("state.")}
        for number, state in enumerate(states):
            for name, value in state.items():
                if value is not None:
                    tensor = value if isinstance(value, Tensor) else asarray(value, device="cpu")
                    flat[f"state.{number}.{name}"] = raw(tensor)
        native.load_state_dict(flat)


class SGD(_NativeOptimizer):
    """Stochastic gradient descent."""

    _kind = "SGD"

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )


class Adam(_NativeOptimizer):
    """Adam, whose weight decay is added to the gradient."""

    _kind = "Adam"

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize)
        if decoupled_weight_decay:
            defaults["decoupled_weight_decay"] = True
        super().__init__(params, **defaults)


class AdamW(Adam):
    """Adam, whose weight decay shrinks the parameters directly."""

    _kind = "AdamW"

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)


class RMSprop(_NativeOptimizer):
    """Divides each gradient by the root of its running mean square or, if `centered`, of its running variance."""

    _kind = "RMSprop"

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            alpha=alpha,
            eps=eps,
            weight_decay=weight_decay,
            momentum=momentum,
            centered=centered,
            maximize=maximize,
        )
