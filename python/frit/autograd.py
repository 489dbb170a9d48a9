"""Gradients without `backward`, derivatives of functions, checkpoints and users' own rules."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, overload

from . import _core, _errors, _rerun
from ._handle import raw, raw_or_none
from ._runtime import no_grad
from ._tensor import Tensor, wrap
from .nn._parameter import Cell

__all__ = ["Function", "FunctionContext", "checkpoint", "grad", "gradcheck", "hvp", "jacobian", "jvp", "vjp"]

type Tensors = Tensor | Sequence[Tensor]
type MaybeTensors = Tensor | Sequence[Tensor | None]


def _listed(tensors: Any) -> list[Any]:
    return list(tensors) if isinstance(tensors, Sequence) else [tensors]


def _raws(tensors: Tensors) -> list[Any]:
    return [raw(tensor) for tensor in _listed(tensors)]


def _raws_or_none(tensors: MaybeTensors | None) -> list[Any]:
    return [] if tensors is None else [raw_or_none(tensor) for tensor in _listed(tensors)]


def _wrapped(values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(None if value is None else wrap(value) for value in values)


def _shaped_like(inputs: Tensors, values: Sequence[Any]) -> Any:
    return _wrapped(values) if isinstance(inputs, Sequence) else _wrapped(values)[0]


def _native(function: Callable[..., Tensor]) -> Callable[[Sequence[Any]], Any]:
    def call(values: Sequence[Any]) -> Any:
        result = function(*map(wrap, values))
        if not isinstance(result, Tensor):
            raise _errors.AutogradError(f"the function must return one tensor, not {type(result).__name__}")
        return raw(result)

    return call


def _gradient_function(function: Callable[..., Tensor], argnums: int | Sequence[int]) -> Callable[..., Any]:
    def gradient(*args: Any, **kwargs: Any) -> Any:
        def of_chosen(*chosen: Tensor) -> Tensor:
            arguments = list(args)
            for place, tensor in zip(_listed(argnums), chosen, strict=True):
                arguments[place] = tensor
            return function(*arguments, **kwargs)

        return vjp(of_chosen, [args[i] for i in argnums] if isinstance(argnums, Sequence) else args[argnums])[1]

    return gradient


@overload
def grad(outputs: Callable[..., Tensor], /, *, argnums: int | Sequence[int] = 0) -> Callable[..., Any]: ...
@overload
def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: MaybeTensors | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
) -> tuple[Any, ...]: ...
def grad(
    outputs: Any,
    inputs: Any = None,
    grad_outputs: MaybeTensors | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
    argnums: int | Sequence[int] = 0,
) -> Any:
    """The gradients of `outputs` by `inputs`, as in PyTorch; or, for a scalar function, its gradient as a function."""
    if callable(outputs):
        return _gradient_function(outputs, argnums if inputs is None else inputs)
    inputs = inputs if isinstance(inputs, Tensor | None) else list(inputs)
    seeds = _raws_or_none(grad_outputs)
    return _wrapped(_core.grad(_raws(outputs), _raws(inputs), seeds, bool(retain_graph), create_graph, allow_unused))


def vjp(func: Callable[..., Tensor], inputs: Tensors, v: Tensor | None = None) -> tuple[Tensor, Any]:
    """The function's value, and `v` times its Jacobian by each input. A value with one element needs no `v`."""
    value, gradients = _core.vjp(_native(func), _raws(inputs), raw_or_none(v))
    return wrap(value), _shaped_like(inputs, gradients)


def jvp(func: Callable[..., Tensor], inputs: Tensors, v: MaybeTensors) -> tuple[Tensor, Tensor]:
    """The function's value, and its derivative in the direction `v`."""
    value, tangent = _core.jvp(_native(func), _raws(inputs), _raws_or_none(v))
    return wrap(value), wrap(tangent)


def hvp(func: Callable[..., Tensor], inputs: Tensors, v: MaybeTensors) -> tuple[Tensor, Any]:
    """A scalar function's value, and its Hessian times `v`."""
    value, products = _core.hvp(_native(func), _raws(inputs), _raws_or_none(v))
    return wrap(value), _shaped_like(inputs, products)


def jacobian(func: Callable[..., Tensor], inputs: Tensors) -> Any:
    """For each input, the derivatives of a real value, in the value's shape followed by the input's."""
    return _shaped_like(inputs, _core.jacobian(_native(func), _raws(inputs)))


def gradcheck(
    func: Callable[..., Tensor],
    inputs: Tensors,
    *,
    eps: float | None = None,
    atol: float | None = None,
    rtol: float = 1e-3,
    order: int = 1,
) -> bool:
    """Compares gradients, with `order=2` also theirs, with central differences. Raises if they differ."""
    _core.gradcheck(_native(func), _raws(inputs), eps, atol, rtol, order)
    return True


class _Input(NamedTuple):
    number: int


def _without_tensors(item: Any, values: list[Any]) -> Any:
    """A copy of nested lists, tuples and dicts, whose tensors go to `values`."""
    if isinstance(item, Tensor) and not isinstance(item, Cell):
        values.append(raw(item))
        return _Input(len(values) - 1)
    if type(item) is dict:
        return {key: _without_tensors(value, values) for key, value in item.items()}
    return type(item)(_without_tensors(each, values) for each in item) if type(item) in (list, tuple) else item


def _with_tensors(pattern: Any, values: Sequence[Any]) -> Any:
    if isinstance(pattern, _Input):
        return wrap(values[pattern.number])
    if type(pattern) is dict:
        return {key: _with_tensors(value, values) for key, value in pattern.items()}
    return type(pattern)(_with_tensors(each, values) for each in pattern) if type(pattern) in (list, tuple) else pattern


def checkpoint[Result](function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    """Calls a function that saves nothing, and runs again in the backward pass on the values that it first saw."""
    first: list[Any] | None = [args, kwargs]
    attributes = _rerun.Attributes()
    inputs: list[Any] = []
    # The tape holds `run`, which therefore holds neither the caller's tensors nor the result.
    pattern = _without_tensors((args, kwargs), inputs)

    def run(values: Sequence[Any]) -> None:
        if first is not None:
            first.append(function(*first[0], **first[1]))
            return
        again, named = _with_tensors(pattern, values)
        with attributes.restored():
            function(*again, **named)

    try:
        _core.checkpoint(run, inputs)
        result: Result = (first or [])[-1]
    finally:
        first = None
    return result


class FunctionContext:
    """Carries values from a `Function`'s `forward` to its `backward`. It takes any attribute."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self.saved_tensors = _wrapped(_raws_or_none(tensors))


class Function:
    """An operation with a gradient of the user's own, as in PyTorch: write `forward` and `backward`, call `apply`."""

    forward: Callable[..., Any]
    backward: Callable[..., Any]

    @classmethod
    def apply(cls, *args: Any) -> Any:
        places = [i for i, value in enumerate(args) if isinstance(value, Tensor)]
        inputs = [raw(args[i]) for i in places]
        context = FunctionContext(tuple(isinstance(value, Tensor) and value.requires_grad for value in args))
        with no_grad():
            result = cls.forward(context, *args)
        results = list(result) if isinstance(result, tuple) else [result]
        taped = [i for i, value in enumerate(results) if isinstance(value, Tensor)]
        outputs = [raw(results[i]) for i in taped]
        saved = [raw_or_none(tensor) for tensor in context.saved_tensors]
        # A saved result is handed back with its place on the tape, so that second derivatives pass through it.
        among_outputs = [
            None
            if value is None or value.requires_grad()
            else next((i for i, output in enumerate(outputs) if output.same(value)), None)
            for value in saved
        ]
        counts = len(args), len(results)

        def rule(_: Sequence[Any], values: Sequence[Any], gradients: Sequence[Any]) -> list[Any]:
            context.saved_tensors = _wrapped(
                [own if i is None else values[i] for own, i in zip(saved, among_outputs, strict=True)]
            )
            by_place = dict(zip(taped, map(wrap, gradients), strict=True))
            try:
                shares = _listed(cls.backward(context, *map(by_place.get, range(counts[1]))))
            finally:
                context.saved_tensors = ()
            if len(shares) != counts[0]:
                raise _errors.AutogradError(
                    f"{cls.__name__}.backward returned {len(shares)} gradients for {counts[0]} arguments"
                )
            return [raw_or_none(shares[i]) for i in places]

        for i, value in zip(taped, _core.with_gradient(outputs, inputs, rule), strict=True):
            results[i] = wrap(value)
        return tuple(results) if isinstance(result, tuple) else results[0]
