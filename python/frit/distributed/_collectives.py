"""Collectives. Their gradients are those of the sum of all ranks' losses, so every rank must run the backward pass."""

from typing import Literal, NamedTuple

from .._arguments import DeviceLike, choice
from .._components import native_distributed
from .._core import Device
from .._handle import raw
from .._tensor import Tensor, wrap
from ._group import Group, raw_group

__all__ = [
    "Traffic", "all_gather", "all_reduce", "all_to_all", "barrier", "broadcast", "receive", "receive_like",
    "reduce_scatter", "send", "traffic",
]  # fmt: skip

type ReduceOp = Literal["sum", "mean", "min", "max"]

_OPS = ["sum", "mean", "min", "max"]


class Traffic(NamedTuple):
    """The collectives and messages so far, those that NCCL has carried, and the bytes sent round a ring."""

    calls: int
    nccl_calls: int
    bytes_sent: int


def barrier(group: Group | None = None) -> None:
    """Finishes this thread's work, and waits until every rank has."""
    native_distributed.barrier(raw_group(group))


def all_reduce(x: Tensor, op: ReduceOp = "sum", group: Group | None = None) -> Tensor:
    """Returns the ranks' tensors, combined element by element. Every rank gets the same bits."""
    return wrap(native_distributed.all_reduce(raw(x), choice("all_reduce: op", op, _OPS), raw_group(group)))


def reduce_scatter(x: Tensor, op: ReduceOp = "sum", group: Group | None = None, *, axis: int = 0) -> Tensor:
    """This rank's `share_of` the axis of what `all_reduce` would give."""
    return wrap(
        native_distributed.reduce_scatter(raw(x), choice("reduce_scatter: op", op, _OPS), raw_group(group), axis)
    )


def all_gather(x: Tensor, group: Group | None = None, *, axis: int = 0, total: int | None = None) -> Tensor:
    """Joins the ranks' tensors along an axis. For unequal pieces, each has its `share_of(total)`."""
    return wrap(native_distributed.all_gather(raw(x), raw_group(group), axis, total))


def broadcast(x: Tensor, root: int = 0, group: Group | None = None) -> Tensor:
    """Returns the tensor of the rank `root`. The others give one of the same shape and dtype."""
    return wrap(native_distributed.broadcast(raw(x), root, raw_group(group)))


def all_to_all(x: Tensor, group: Group | None = None) -> Tensor:
    """Cuts the first axis into one equal piece for each rank, and joins the pieces that this rank gets."""
    return wrap(native_distributed.all_to_all(raw(x), raw_group(group)))


def send(x: Tensor, to: int, group: Group | None = None, *, tag: int = 0, differentiable: bool = False) -> Tensor:
    """Sends `x`, and never waits for the receiver. The result is a zero, which can be added to a loss.

    If it is `differentiable`, the receiver's backward pass sends the gradient, and one from the result takes it.
    """
    return wrap(native_distributed.send(raw(x), to, raw_group(group), tag, differentiable))


def receive_like(
    like: Tensor, source: int, group: Group | None = None, *, tag: int = 0, differentiable: bool = False
) -> Tensor:
    """Records the receipt of a tensor with the shape, dtype and device of `like`. The options must be the sender's."""
    return wrap(native_distributed.receive_like(raw(like), source, raw_group(group), tag, differentiable))


def receive(source: int, group: Group | None = None, *, tag: int = 0, device: DeviceLike | None = None) -> Tensor:
    """Receives whatever `source` sends, differentiable or not. It waits until the message is under way."""
    return wrap(native_distributed.receive(source, raw_group(group), tag, None if device is None else Device(device)))


def traffic() -> Traffic:
    """What this process has exchanged so far."""
    return Traffic(*native_distributed.traffic())
