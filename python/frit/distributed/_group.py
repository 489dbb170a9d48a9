"""Groups of processes."""

from __future__ import annotations

from .. import _errors
from .._components import native_distributed
from .._core import Device

__all__ = ["Group", "Mesh", "local_device", "local_rank", "set_timeout", "world"]


class Group:
    """Some of a job's processes, which are its ranks. All of them make the same collective calls in the same order."""

    _group: native_distributed.Group

    def __init__(self) -> None:
        raise _errors.ValueError("get a group from world(), a Mesh, or another group's split")

    @property
    def rank(self) -> int:
        return int(self._group.rank())

    @property
    def size(self) -> int:
        return int(self._group.size())

    def split(self, color: int, key: int = 0) -> Group:
        """The group of the ranks that give the same `color`, which is 0 or more, ordered by `key` and then by rank."""
        return _adopted(self._group.split(color, key))

    def share_of(self, total: int) -> slice:
        """This rank's part of `total` items. The parts differ by at most one item, and the first are the longer."""
        return slice(*self._group.share_of(total))

    def __deepcopy__(self, memo: object) -> Group:
        return self

    def __repr__(self) -> str:
        return f"Group(rank={self.rank}, size={self.size})"


def _adopted(handle: native_distributed.Group) -> Group:
    group = object.__new__(Group)
    group._group = handle
    return group


def raw_group(group: Group | None) -> native_distributed.Group:
    """The extension's group; for None, the world."""
    if not isinstance(group, Group | None):
        raise _errors.DTypeError(f"needs a frit.distributed.Group, not {type(group).__name__}")
    return native_distributed.world() if group is None else group._group


def world() -> Group:
    """All processes of the job; without a launcher, this one alone. The first call starts MPI."""
    return _adopted(native_distributed.world())


def local_rank() -> int:
    """This process's number among those of its machine."""
    return int(native_distributed.local_rank())


def local_device() -> Device:
    """A device of the kind of `best_device()`. The ranks of a machine take its devices in turn."""
    device: Device = native_distributed.local_device()
    return device


def set_timeout(seconds: float) -> None:
    """Sets how long a rank waits for others before it ends the job; by default FRIT_DISTRIBUTED_TIMEOUT, or 600."""
    native_distributed.set_timeout(seconds)


class Mesh:
    """The world as a grid, and this rank's group along each axis. `data` is by default what the other two leave.

    Neighbouring ranks, which tend to share a machine, make up a tensor group; a pipeline's are furthest apart.
    """

    def __init__(self, *, data: int | None = None, tensor: int = 1, pipeline: int = 1) -> None:
        self.data, self.tensor, self.pipeline = map(_adopted, native_distributed.mesh(data, tensor, pipeline))
