"""Every rank trains the model on other examples. Apply these after tensor and pipeline parallelism."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from .. import _errors
from .._components import native_distributed
from ..data import DataLoader
from ..nn import Module
from ._collectives import traffic
from ._group import Group, raw_group
from ._native import Mirrors

__all__ = ["broadcast_parameters", "data_parallel", "fully_shard", "gathered", "no_sync", "sharded"]


class _ShardedForward:
    """Stands in for a module's `forward`, which it calls with the whole parameters."""

    def __init__(self, forward: Callable[..., Any], mirror: Any) -> None:
        self._forward, self.mirror = forward, mirror

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with contextlib.closing(native_distributed.Gathered(self.mirror)):
            return self._forward(*args, **kwargs)

    def __reduce__(self) -> NoReturn:
        raise _errors.ValueError("a sharded module cannot be copied or pickled; use full_state_dict")


def broadcast_parameters(model: Module, root: int = 0, group: Group | None = None) -> None:
    """Gives every rank the parameters and buffers of the rank `root`."""
    native_distributed.broadcast_parameters(Mirrors()[model], root, raw_group(group))


def data_parallel[M: Module](
    model: M,
    group: Group | None = None,
    *,
    bucket_bytes: int = 8 << 20,
    broadcast_buffers: bool = True,
    find_unused_parameters: bool = False,
) -> M:
    """Broadcasts the model, and returns it. From then on, `backward` averages its gradients over the ranks.

    A parameter that no rank has used gets zeros, or with `find_unused_parameters` no gradient.
    """
    native_distributed.data_parallel(
        Mirrors()[model], raw_group(group), bucket_bytes, broadcast_buffers, find_unused_parameters
    )
    return model


@contextlib.contextmanager
def no_sync() -> Iterator[None]:
    """A context in which this thread's backward passes only accumulate. The next one after it averages the sums."""
    with contextlib.closing(native_distributed.NoSync()):
        yield


def sharded(loader: DataLoader, group: Group | None = None) -> DataLoader:
    """A loader of this rank's part of each of the batches of `loader`, in the first rank's order."""
    if not isinstance(loader, DataLoader):
        raise _errors.DTypeError(f"sharded: needs a frit.data.DataLoader, not {type(loader).__name__}")
    own = copy.copy(loader)
    own._loader = native_distributed.sharded(loader._loader, raw_group(group))
    return own


def fully_shard[M: Module](
    model: M, group: Group | None = None, *, blocks: Iterable[Module] | None = None, broadcast_buffers: bool = True
) -> M:
    """FSDP: like `data_parallel`, but each rank keeps only a shard of each parameter, gradient and optimizer state.

    A module has its whole parameters while it is called. The `blocks` are gathered one at a time; by default they are
    the items of the outermost lists and sequences. All other parameters are gathered together.
    """
    mirrors = Mirrors()
    chosen = None if blocks is None else [mirrors[block] for block in blocks]
    calls = traffic().calls
    native_distributed.fully_shard(mirrors[model], raw_group(group), chosen, broadcast_buffers)
    if traffic().calls > calls:  # A rank that is alone has left the model as it was.
        for module in model.modules():
            module.forward = _ShardedForward(module.forward, mirrors[module])
    return model


@contextlib.contextmanager
def gathered(module: Module) -> Iterator[None]:
    """A context in which a sharded module has the whole parameters that a call of it would have. Writes are kept."""
    with contextlib.ExitStack() as stack:
        if isinstance(module.forward, _ShardedForward):
            stack.callback(native_distributed.Gathered(module.forward.mirror).close)
        yield
