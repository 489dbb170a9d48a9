"""Attention, cross-entropy and recurrences as frit's own operations. PyTorch would take them apart before autograd."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from .. import _core, _torch
from .fallback import is_frit
from .schemas import Overload, aten

_definitions = torch.library.Library("frit", "DEF")
for _schema in (
    "attention(Tensor?[] inputs, float p, bool is_causal, float? scale, bool shares_heads, bool learns_mask)",
    "cross_entropy(Tensor?[] inputs, int reduction, int ignored, float smoothing, ScalarType dtype)",
    "linear_in_float8(Tensor?[] inputs, bool by_rows, ScalarType dtype)",
    "recurrence(Tensor?[] inputs, bool is_reversed, bool has_gates, bool is_rectified)",
    "gradients(Tensor token, Tensor?[] gradients, bool[] wanted, bool is_taped)",
):
    _definitions.define(_schema + " -> Tensor?[]")
_ops = torch.ops.frit
_generator = _core.random.Generator()

# It gives its results, and then a token that carries frit's derivative.
type _Call = Callable[[Sequence[Any]], list[Any]]


class _Taped(torch.autograd.Function):  # type: ignore[misc]
    """One call whose derivatives of every order come from frit's tape. Checkpointing may drop and remake its token."""

    @staticmethod
    def forward(context: Any, call: _Call, *inputs: Any) -> tuple[Any, ...]:
        context.call, context.generator = call, None if _torch.is_compiling() else _generator.state()
        *results, token = call(inputs)
        context.save_for_backward(token, *inputs)
        context.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
        saved, *inputs = context.saved_tensors
        wanted = list(context.needs_input_grad[1:])

        def pull(tensors: Sequence[Any], is_taped: bool = True) -> list[Any]:
            token = saved
            if not _torch.has_derivative(getattr(token, "on_frit", token)):  # A hook has moved it to the CPU and back.
                present = _generator.state()
                _generator.set_state(*context.generator)
                try:
                    token = context.call(tensors[: len(inputs)])[-1]
                finally:
                    _generator.set_state(*present)
            return list(_ops.gradients.default(token, tensors[len(inputs) :], wanted, is_taped))

        if torch.is_grad_enabled():
            return None, *_Taped.apply(pull, *inputs, *gradients)
        return None, *pull([*inputs, *gradients], False)[:-1]


def _taped(call: _Call, *inputs: Any) -> Sequence[Any]:
    if torch.is_grad_enabled():
        return tuple(_Taped.apply(call, *inputs))
    return call(inputs)[:-1]


def _attention(
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if not query.dtype == key.dtype == value.dtype or not query.is_floating_point() or (is_causal and mask is not None):
        return NotImplemented
    learns_mask = mask is not None and mask.requires_grad and torch.is_grad_enabled()
    settings = p, is_causal, scale, enable_gqa, learns_mask
    return _taped(lambda inputs: _ops.attention.default(inputs, *settings), query, key, value, mask)[0]


def cross_entropy(
    logits: Any,
    target: Any,
    weight: Any = None,
    reduction: int = 1,
    ignored: int = -100,
    smoothing: float = 0.0,
    *,
    dtype: Any = None,
) -> Any:
    """With a `dtype` for the result, the logits are widened as they are read."""
    if target.dtype not in (torch.int64, logits.dtype) or not logits.numel() or not logits.is_floating_point():
        return NotImplemented
    if weight is not None and weight.requires_grad:
        return NotImplemented
    settings = reduction, ignored, smoothing, dtype or logits.dtype
    return _taped(lambda inputs: _ops.cross_entropy.default(inputs, *settings), logits, target, weight)[0]


def _recurrence(has_gates: bool, is_rectified: bool) -> Callable[..., Any]:
    def through_layers(
        x: Any,
        states: Any,
        weights: Sequence[Any],
        has_biases: bool,
        layers: int,
        p: float,
        is_training: bool,
        is_bidirectional: bool,
        is_batch_first: bool,
    ) -> tuple[Any, ...]:
        states = states if isinstance(states, list | tuple) else [states]
        directions = 2 if is_bidirectional else 1
        each = len(weights) // (layers * directions)
        x = x.transpose(0, 1) if is_batch_first else x
        finals = []
        for layer in range(layers):
            x = torch.dropout(x, p, is_training) if layer else x
            outputs = []
            for direction in range(directions):
                cell = layer * directions + direction
                h, c, *_ = [state[cell] for state in states] + [None]
                own = list(weights[cell * each : (cell + 1) * each])
                own = own if has_biases else [*own[:2], None, None, *own[2:]]
                settings = bool(direction), has_gates, is_rectified
                output, *final = _taped(
                    lambda inputs, settings=settings: _ops.recurrence.default(inputs, *settings),  # type: ignore[misc]
                    *[x, h, c, *own, None][:8],
                )
                outputs.append(output)
                finals.append(final)
            x = torch.cat(outputs, 2)
        return x.transpose(0, 1) if is_batch_first else x, *map(torch.stack, zip(*finals, strict=True))

    return through_layers


def _is_transformed(x: Any) -> bool:
    """Whether a call is being traced, batched or differentiated forwards. Those need PyTorch's own parts."""
    return bool(
        forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
        or (torch._C._dispatch_keys(x).has(torch._C.DispatchKey.Python) and not hasattr(x, "on_frit"))
    )


def _float8_linear(x: Any, weight: Any, bias: Any, by_rows: bool) -> Any:
    place = x.device.type
    is_recorded = is_frit(x.device) or hasattr(x, "on_frit")
    if not is_recorded or _is_transformed(x) or x.dtype not in (torch.float32, torch.float16, torch.bfloat16):
        return torch.nn.functional.linear(x, weight, bias)
    dtype = torch.get_autocast_dtype(place) if torch.is_autocast_enabled(place) else x.dtype
    return _taped(lambda inputs: _ops.linear_in_float8.default(inputs, by_rows, dtype), x, weight, bias)[0]


# As an operation it stays whole in a graph of `torch.compile`.
_definitions.define("float8_linear(Tensor x, Tensor weight, Tensor? bias, bool by_rows) -> Tensor")
_definitions.impl("float8_linear", _float8_linear, "CompositeImplicitAutograd")


class Float8Linear(torch.nn.Linear):  # type: ignore[misc]
    """A linear layer whose three matmuls run in 8-bit floats."""

    by_rows = False

    def forward(self, x: Any) -> Any:
        return torch.ops.frit.float8_linear(x, self.weight, self.bias, self.by_rows)


def decomposition(op: Overload) -> Callable[..., Any]:
    """How PyTorch takes it apart."""
    return functools.partial(op._op_dk, torch._C.DispatchKey.CompositeImplicitAutograd)


def _or_decomposed(op: Overload, function: Callable[..., Any]) -> Callable[..., Any]:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        result = NotImplemented if _is_transformed(args[0]) else function(*args, **kwargs)
        return decomposition(op)(*args, **kwargs) if result is NotImplemented else result

    return kernel


_functions: dict[Overload, Callable[..., Any]] = {
    aten.scaled_dot_product_attention.default: _attention,
    aten.cross_entropy_loss.default: cross_entropy,
    aten.lstm.input: _recurrence(True, False),
    aten.gru.input: _recurrence(True, False),
    aten.rnn_tanh.input: _recurrence(False, False),
    aten.rnn_relu.input: _recurrence(False, True),
}
kernels = {op: _or_decomposed(op, function) for op, function in _functions.items()}
