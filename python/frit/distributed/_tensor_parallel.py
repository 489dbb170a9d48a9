"""The ranks of a group work on the same examples, each with a part of a layer.

Between such layers all of them hold the same values, so they need the same weights and random state to begin with.
"""

from .. import _errors
from .._handle import raw
from .._tensor import Tensor, wrap
from ..nn import Linear, Module, MultiheadAttention, Parameter
from ..nn import functional as F
from ._group import Group, raw_group
from ._native import native

__all__ = [
    "ColumnParallelLinear", "ParallelAttention", "RowParallelLinear", "copy_to_group", "gather_from_group",
    "reduce_from_group", "scatter_to_group", "split_parameter",
]  # fmt: skip


def split_parameter(parameter: Parameter | None, axis: int, group: Group, *, parts: int = 1, unit: int = 1) -> None:
    """Keeps only this rank's share of the axis. Clipping and checkpoints know where the rest is.

    The axis holds `parts` things side by side, each shared out, and `unit` neighbours stay together.
    """
    if not isinstance(parameter, Parameter | None):
        raise _errors.DTypeError(f"split_parameter: needs a frit.nn.Parameter, not {type(parameter).__name__}")
    if parameter is not None:
        native().split_parameter(parameter._cell, axis, raw_group(group), native().Split(parts, unit))


def copy_to_group(x: Tensor, group: Group) -> Tensor:
    """`x`, which all ranks hold and each uses for its own share. Its gradient is summed."""
    return wrap(native().copy_to_group(raw(x), raw_group(group)))


def reduce_from_group(x: Tensor, group: Group) -> Tensor:
    """The sum of the ranks' partial results. Its gradient is passed on as it is."""
    return wrap(native().reduce_from_group(raw(x), raw_group(group)))


def scatter_to_group(x: Tensor, axis: int, group: Group, *, parts: int = 1, unit: int = 1) -> Tensor:
    """This rank's share of an axis of `x`, which all ranks hold."""
    return wrap(native().scatter_to_group(raw(x), axis, raw_group(group), native().Split(parts, unit)))


def gather_from_group(x: Tensor, axis: int, total: int, group: Group, *, parts: int = 1, unit: int = 1) -> Tensor:
    """The reverse of `scatter_to_group`: joins the shares of an axis of size `total`."""
    return wrap(native().gather_from_group(raw(x), axis, total, raw_group(group), native().Split(parts, unit)))


def _require_plain(layer: Module, kind: type[Module]) -> None:
    """A derived layer's own `forward` would be lost."""
    if not isinstance(layer, kind) or type(layer).forward is not kind.forward:
        raise _errors.DTypeError(f"needs a frit.nn.{kind.__name__}, not {type(layer).__name__}")


class _ParallelLinear(Module):
    def __init__(self, layer: Linear, group: Group, parts: int, unit: int) -> None:
        super().__init__()
        _require_plain(layer, Linear)
        self.weight, self.bias = layer.weight, layer.bias
        self.in_features, self.out_features = layer.in_features, layer.out_features
        self.group = group
        self._split = {"parts": parts, "unit": unit}

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, group={self.group}"


class ColumnParallelLinear(_ParallelLinear):
    """Takes the place of `layer`. Each rank computes a share of the output features."""

    def __init__(
        self, layer: Linear, group: Group, *, parts: int = 1, unit: int = 1, gather_output: bool = False
    ) -> None:
        super().__init__(layer, group, parts, unit)
        self.gather_output = gather_output
        for parameter in (self.weight, self.bias):
            split_parameter(parameter, 0, group, **self._split)

    def forward(self, input: Tensor) -> Tensor:
        share = F.linear(copy_to_group(input, self.group), self.weight, self.bias)
        if not self.gather_output:
            return share
        return gather_from_group(share, -1, self.out_features, self.group, **self._split)


class RowParallelLinear(_ParallelLinear):
    """Takes the place of `layer`. Each rank reads a share of the input features, and all get the whole output."""

    def __init__(
        self, layer: Linear, group: Group, *, parts: int = 1, unit: int = 1, input_is_parallel: bool = True
    ) -> None:
        super().__init__(layer, group, parts, unit)
        self.input_is_parallel = input_is_parallel
        split_parameter(self.weight, 1, group, **self._split)

    def forward(self, input: Tensor) -> Tensor:
        share = input if self.input_is_parallel else scatter_to_group(input, -1, self.group, **self._split)
        total = reduce_from_group(F.linear(share, self.weight), self.group)
        return total if self.bias is None else (total + self.bias).to(total.dtype)


class ParallelAttention(MultiheadAttention):
    """Takes the place of `layer`. Each rank computes some heads, and `num_heads` counts its own."""

    def __init__(self, layer: MultiheadAttention, group: Group) -> None:
        _require_plain(layer, MultiheadAttention)
        vars(self).update(vars(layer))
        self.group = group
        self._all_heads = layer.num_heads
        vars(self)["out_proj"] = RowParallelLinear(layer.out_proj, group, unit=layer.head_dim)
        self.num_heads = len(range(layer.num_heads)[group.share_of(layer.num_heads)])
        for name, parameter in self._members(Parameter):
            parts = 3 if name.startswith("in_proj") else 1
            split_parameter(parameter, -1 if name.startswith("bias") else 0, group, parts=parts, unit=layer.head_dim)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = False,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The weights are left out unless they are asked for, since the ranks have to exchange them."""
        own_query = copy_to_group(query, self.group)
        own_key = own_query if key is query else copy_to_group(key, self.group)
        own_value = own_key if value is key else copy_to_group(value, self.group)
        if key_padding_mask is not None:
            key_padding_mask = copy_to_group(key_padding_mask, self.group)
        if attn_mask is not None and attn_mask.ndim == 3:
            attn_mask = scatter_to_group(attn_mask, 0, self.group, parts=attn_mask.shape[0] // self._all_heads)
        elif attn_mask is not None:
            attn_mask = copy_to_group(attn_mask, self.group)
        output, weights = super().forward(
            own_query, own_key, own_value, key_padding_mask, need_weights, attn_mask, False, is_causal
        )
        if weights is None:
            return output, None
        weights = gather_from_group(weights, -3, self._all_heads, self.group)
        return output, weights.mean(-3) if average_attn_weights else weights
