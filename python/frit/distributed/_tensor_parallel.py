"""The ranks of a group work on the same examples, each with a part of a layer.

Between such layers all of them hold the same values, so they need the same weights and random state to begin with.
"""

from typing import Any

from .. import _errors
from .._components import native_distributed
from .._handle import raw
from .._tensor import Tensor, wrap
from ..nn import Linear, Module, MultiheadAttention, Parameter
from ..nn._native import NativeLayer
from ._group import Group, raw_group
from ._native import NativeClass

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
        native_distributed.split_parameter(
            parameter._variable, axis, raw_group(group), native_distributed.Split(parts, unit)
        )


def copy_to_group(x: Tensor, group: Group) -> Tensor:
    """`x`, which all ranks hold and each uses for its own share. Its gradient is summed."""
    return wrap(native_distributed.copy_to_group(raw(x), raw_group(group)))


def reduce_from_group(x: Tensor, group: Group) -> Tensor:
    """The sum of the ranks' partial results. Its gradient is passed on as it is."""
    return wrap(native_distributed.reduce_from_group(raw(x), raw_group(group)))


def scatter_to_group(x: Tensor, axis: int, group: Group, *, parts: int = 1, unit: int = 1) -> Tensor:
    """This rank's share of an axis of `x`, which all ranks hold."""
    return wrap(
        native_distributed.scatter_to_group(raw(x), axis, raw_group(group), native_distributed.Split(parts, unit))
    )


def gather_from_group(x: Tensor, axis: int, total: int, group: Group, *, parts: int = 1, unit: int = 1) -> Tensor:
    """The reverse of `scatter_to_group`: joins the shares of an axis of size `total`."""
    return wrap(
        native_distributed.gather_from_group(
            raw(x), axis, total, raw_group(group), native_distributed.Split(parts, unit)
        )
    )


def _require_plain(layer: Module, kind: type[Module]) -> None:
    """A derived layer's own `forward` would be lost."""
    if not isinstance(layer, kind) or type(layer).forward is not kind.forward:
        raise _errors.DTypeError(f"needs a frit.nn.{kind.__name__}, not {type(layer).__name__}")


class _ParallelLinear(NativeLayer):
    in_features: int
    out_features: int
    group: Group
    weight: Parameter
    bias: Parameter | None

    def _take_place_of(self, layer: Linear) -> None:
        self.weight, self.bias = layer.weight, layer.bias
        self.in_features, self.out_features = layer.in_features, layer.out_features

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, group={self.group}"


class ColumnParallelLinear(_ParallelLinear):
    """Takes the place of `layer`. Each rank computes a share of the output features."""

    _native = NativeClass("ColumnParallelLinear")

    def __init__(
        self, layer: Linear, group: Group, *, parts: int = 1, unit: int = 1, gather_output: bool = False
    ) -> None:
        _require_plain(layer, Linear)
        self._take(
            native_distributed.ColumnParallelLinear.new(
                layer, raw_group(group), native_distributed.Split(parts, unit), bool(gather_output)
            )
        )
        self._take_place_of(layer)


class RowParallelLinear(_ParallelLinear):
    """Takes the place of `layer`. Each rank reads a share of the input features, and all get the whole output."""

    _native = NativeClass("RowParallelLinear")

    def __init__(
        self, layer: Linear, group: Group, *, parts: int = 1, unit: int = 1, input_is_parallel: bool = True
    ) -> None:
        _require_plain(layer, Linear)
        self._take(
            native_distributed.RowParallelLinear.new(
                layer, raw_group(group), native_distributed.Split(parts, unit), bool(input_is_parallel)
            )
        )
        self._take_place_of(layer)


class ParallelAttention(MultiheadAttention):
    """Takes the place of `layer`. Each rank computes some heads, and `num_heads` counts its own."""

    _native = NativeClass("ParallelAttention")

    def __init__(self, layer: MultiheadAttention, group: Group) -> None:
        _require_plain(layer, MultiheadAttention)
        own = dict(vars(layer))
        self._take(native_distributed.ParallelAttention.new(layer, raw_group(group)))
        projection: Any = self.out_proj
        projection._take_place_of(layer.out_proj)
        vars(self).update(own, out_proj=projection)
        self.num_heads = len(range(layer.num_heads)[group.share_of(layer.num_heads)])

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
        return super().forward(
            query, key, value, key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal
        )
