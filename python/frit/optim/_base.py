"""The base class of all optimizers: parameter groups and state dicts."""

import contextlib
import functools
import itertools
import numbers
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .. import _core, _errors
from .._creation import asarray
from .._handle import raw
from .._tensor import Tensor, wrap
from ..nn._parameter import Parameter
from ._packing import pack, unpack

type Params = Iterable[Parameter] | Iterable[dict[str, Any]]

_OPTIONAL_SETTINGS = ("initial_lr", "decoupled_weight_decay")


def _settings(group: Mapping[str, Any], names: Iterable[str]) -> dict[str, float]:
    """A group's numbers, as the extension names them."""
    settings = {name: group[name] for name in names if name != "betas"}
    if "betas" in names:
        settings["beta1"], settings["beta2"] = group["betas"][:2]
    return {name: float(value) for name, value in settings.items()}


def _snapshot(value: Any) -> Any:
    return wrap(raw(value).detach()) if isinstance(value, Tensor) else value


def _with_valid_gradients(step: Callable[..., Any]) -> Callable[..., Any]:
    """Plain writes cannot be skipped on the device, so gradients that depend on a bad index have to raise first."""

    @functools.wraps(step)
    def checked(self: "Optimizer", *args: Any, **kwargs: Any) -> Any:
        _core.check_gradients([param._variable for param in self._parameters()])
        return step(self, *args, **kwargs)

    return checked


class Optimizer:
    """The base of optimizers. A derived class writes `step`, over `param_groups` and `state`."""

    _checks_on_device = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "step" in vars(cls) and not cls._checks_on_device:
            cls.step = _with_valid_gradients(cls.step)  # type: ignore[method-assign]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_counterpart", "_native")}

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
        # The caller's own dict, as in PyTorch, so that changing it later counts.
        param_group.update(self.defaults | param_group, params=params)
        self.param_groups.append(param_group)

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

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of what is kept and of the groups' settings, in PyTorch's form."""
        state, count = self.state, itertools.count()
        return {
            "state": {
                number: {name: _snapshot(value) for name, value in state[param].items()}
                for number, param in enumerate(self._parameters())
                if state.get(param)
            },
            "param_groups": [group | {"params": [next(count) for _ in group["params"]]} for group in self.param_groups],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes the state of an optimizer of this kind, frit's or PyTorch's. A mismatch changes nothing."""
        if not {"state", "param_groups"} <= state_dict.keys():
            raise _errors.ValueError("load_state_dict: an optimizer's state has 'state' and 'param_groups'")
        groups = state_dict["param_groups"]
        sizes, own_sizes = ([len(group["params"]) for group in each] for each in (groups, self.param_groups))
        problems = [] if sizes == own_sizes else [f"its groups have {sizes} parameters, not {own_sizes}"]
        for place, group in enumerate(groups):
            problems += [f"missing: param_groups.{place}.{name}" for name in self.defaults if name not in group]
        listed = [number for group in groups for number in group["params"]]
        problems += [f"unexpected: state.{number!r}" for number in sorted(state_dict["state"].keys() - set(listed))]
        if problems:
            raise _errors.ValueError("\n  ".join(["load_state_dict: the state does not fit the optimizer:", *problems]))
        self._load_state([state_dict["state"].get(number, {}) for number in listed])
        for own, group in zip(self.param_groups, groups, strict=True):
            params = own["params"]
            own.clear()
            own.update(group, params=params)

    def _load_state(self, states: list[Mapping[str, Any]]) -> None:
        self._state = defaultdict(dict, {
            param: {
                name: _snapshot(asarray(value, device=param.device)) if hasattr(value, "__dlpack__") else value
                for name, value in state.items()
            }
            for param, state in zip(self._parameters(), states, strict=True)
            if state
        })  # fmt: skip

    def _parameters(self) -> list[Parameter]:
        return [param for group in self.param_groups for param in group["params"]]

    def _setting_names(self) -> list[str]:
        return [name for name, value in self.defaults.items() if name == "betas" or isinstance(value, numbers.Real)]

    def _push(self, native: _core.Optimizer) -> _core.Optimizer:
        """Gives an optimizer of the extension the groups as they are now."""
        names = self._setting_names()
        native.clear_groups()
        for group in self.param_groups:
            settings = _settings(group, names + [name for name in _OPTIONAL_SETTINGS if name in group])
            native.add_group([param._variable for param in group["params"]], settings)
        return native

    def _pull(self, native: Any) -> None:
        """Takes back the settings that a schedule or a checkpoint has changed."""
        for group, settings in zip(self.param_groups, native.settings(), strict=True):
            if "betas" in self.defaults:
                group["betas"] = (settings.pop("beta1"), settings.pop("beta2"), *group["betas"][2:])
            group.update({name: value for name, value in settings.items() if group.get(name) != value})

    @functools.cached_property
    def _counterpart(self) -> Any:
        """What the extension's schedules and trainer work on. This one calls back into Python."""
        optimizer: Optimizer = weakref.proxy(self)

        def step() -> None:
            with optimizer._called_back():
                optimizer.step()

        def save() -> dict[str, Any]:
            with optimizer._called_back():
                return pack(optimizer.state_dict())

        def load(tensors: Mapping[str, _core.Tensor]) -> None:
            with optimizer._called_back():
                optimizer.load_state_dict(unpack(tensors))

        variables = [param._variable for param in self._parameters()]
        return _core.PythonOptimizer(variables, _settings(self.defaults, self._setting_names()), step, save, load)

    @contextlib.contextmanager
    def _lent(self) -> Iterator[Any]:
        """Around a call into the extension, which has the groups meanwhile."""
        native = self._push(self._counterpart)
        try:
            yield native
        finally:
            self._pull(native)

    @contextlib.contextmanager
    def _called_back(self) -> Iterator[None]:
        """Around Python code that runs within `_lent`, and may read or change the groups."""
        self._pull(self._counterpart)
        try:
            yield
        finally:
            self._push(self._counterpart)
