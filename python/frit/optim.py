"""Optimizers, with PyTorch's arguments, defaults and arithmetic."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any

from . import _core, _errors
from ._runtime import enable_grad
from ._tensor import Tensor
from .nn._parameter import Parameter

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]

type Params = Iterable[Parameter] | Iterable[dict[str, Any]]


class Optimizer:
    """The base of optimizers. A derived class writes `step`, over `param_groups` and `state`."""

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.param_groups: list[dict[str, Any]] = []
        self._state: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        items: list[Any] = [params] if isinstance(params, Tensor) else list(params)
        if not items:
            raise _errors.ValueError("optimizer: there are no parameters")
        for group in items if isinstance(items[0], dict) else [{"params": items}]:
            self.add_param_group(group)

    @property
    def state(self) -> Mapping[Tensor, Any]:
        """What is kept for each parameter."""
        return self._state

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds parameters; settings that the group leaves out are the optimizer's."""
        given = param_group["params"]
        params = [given] if isinstance(given, Tensor) else list(given)
        if not all(isinstance(param, Parameter) for param in params):
            raise _errors.ValueError("optimizer: it updates only frit.nn.Parameter objects; wrap the tensor in one")
        everything = [*self._parameters(), *params]
        if len(set(map(id, everything))) != len(everything):
            raise _errors.ValueError("optimizer: a parameter is listed twice")
        self.param_groups.append(self.defaults | param_group | {"params": params})

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the gradients, or sets them to zero."""
        for param in self._parameters():
            if set_to_none:
                param.grad = None
            elif param.grad is not None:
                param.grad.zero_()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates every parameter that has a gradient."""
        raise _errors.Error(f"{type(self).__name__} has no step method")

    def _parameters(self) -> list[Parameter]:
        return [param for group in self.param_groups for param in group["params"]]


class _NativeOptimizer(Optimizer):
    def __init__(self, params: Params, defaults: dict[str, Any], native: Any, *checked: float) -> None:
        super().__init__(params, defaults)
        self._native = native([param._cell for param in self._parameters()], *checked)

    @property
    def state(self) -> Mapping[Tensor, Any]:
        """A read-only snapshot of what is kept for each parameter."""
        states = {param: self._native.state(param._cell) for param in self._parameters()}
        return MappingProxyType(
            {
                param: MappingProxyType({name: param._view(value) for name, value in state.items()})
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

    def _synced(self) -> Any:
        """The extension's optimizer, with the groups as they are now."""
        self._native.clear_groups()
        for group in self.param_groups:
            settings = {name: group[name] for name in self.defaults}
            if "betas" in settings:
                settings["beta1"], settings["beta2"] = settings.pop("betas")
            self._native.add_group(
                [param._cell for param in group["params"]], {name: float(value) for name, value in settings.items()}
            )
        return self._native


class SGD(_NativeOptimizer):
    """Stochastic gradient descent."""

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
        defaults = dict(lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay, nesterov=nesterov)
        super().__init__(params, defaults | {"maximize": maximize}, _core.SGD, *defaults.values())


class Adam(_NativeOptimizer):
    """Adam, whose weight decay is added to the gradient."""

    _native_type = _core.Adam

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
    ) -> None:
        defaults = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize)
        super().__init__(params, defaults, self._native_type, lr, *betas, eps, weight_decay)


class AdamW(Adam):
    """Adam, whose weight decay shrinks the parameters directly."""

    _native_type = _core.AdamW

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
