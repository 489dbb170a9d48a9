"""The back end "frit" of `torch.distributed`, over frit's collectives. They are recorded like any other operation."""

import atexit
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist

from .. import _core, _torch
from .._components import native_distributed as native
from . import pinning
from .fallback import is_frit

_NATIVE_OPS = ["SUM", "AVG", "MIN", "MAX"]  # In the order of frit's own.
_OTHER_OPS = {"PRODUCT": torch.mul, "BAND": torch.bitwise_and, "BOR": torch.bitwise_or, "BXOR": torch.bitwise_xor}


def _exchanged(x: Any, collective: Callable[[_core.Tensor], _core.Tensor]) -> Any:
    """The result is on the frit device. For a CPU tensor, that is frit's CPU."""
    if not is_frit(x.device):
        _torch.override_device(_core.Device("cpu"))
        try:
            x = x.detach().to("frit")
        finally:
            _torch.override_device(None)
    return _torch.recorded(lambda: _torch.wrap(collective(_torch.read(x))))


def _written(targets: Sequence[Any], values: Sequence[Any]) -> Any:
    """Gives the finished work of a collective. Whatever reads the targets is recorded after it."""
    for target, value in zip(targets, values, strict=True):
        target.data.copy_(value.reshape(target.shape))
    future = torch.futures.Future()
    future.set_result(list(targets))
    return torch._C._distributed_c10d._create_work_from_future(future)


def _name_of(options: Any) -> str:
    op = getattr(options, "reduceOp", options)
    return "SUM" if op is None else str(getattr(op, "op", op).name)


class ProcessGroup(dist.ProcessGroup):  # type: ignore[misc]
    """All ranks of the job. The methods' names and arguments are PyTorch's."""

    def __init__(self, group: Any) -> None:
        super().__init__(group.rank(), group.size())
        self._group = group
        self._name = ""

    def getBackendName(self) -> str:
        return "frit"

    def _set_group_name(self, name: str) -> None:
        self._name = name

    @property
    def group_name(self) -> str:
        return self._name

    def _gathered(self, x: Any) -> Any:
        return _exchanged(x[None], lambda value: native.all_gather(value, self._group, 0, None))

    def _reduced(self, x: Any, options: Any) -> Any:
        name = _name_of(options)
        if x.dtype == torch.bool and name in ("SUM", "MAX", "MIN"):
            name = "BAND" if name == "MIN" else "BOR"
        if name in _NATIVE_OPS:
            return _exchanged(x, lambda value: native.all_reduce(value, _NATIVE_OPS.index(name), self._group))
        if name not in _OTHER_OPS:
            raise NotImplementedError(f"frit has no ReduceOp.{name}")
        return functools.reduce(_OTHER_OPS[name], self._gathered(x))

    def _reduced_share(self, x: Any, options: Any) -> Any:
        x, name = x.reshape(self.size(), -1), _name_of(options)
        if name not in _NATIVE_OPS or x.dtype == torch.bool:
            return self._reduced(x, options)[self.rank()]
        return _exchanged(x, lambda value: native.reduce_scatter(value, _NATIVE_OPS.index(name), self._group, 0))

    def _broadcast(self, x: Any, root: int) -> Any:
        return _exchanged(x, lambda value: native.broadcast(value, root, self._group))

    def allreduce(self, tensors: Any, opts: Any = None) -> Any:
        tensors = [tensors] if isinstance(tensors, torch.Tensor) else tensors
        return _written(tensors, [self._reduced(x, opts) for x in tensors])

    def reduce(self, tensors: Any, opts: Any) -> Any:
        totals = [self._reduced(x, opts) for x in tensors]
        return _written(tensors, totals) if self.rank() == opts.rootRank else _written([], [])

    def broadcast(self, tensors: Any, opts: Any) -> Any:
        return _written(tensors, [self._broadcast(x, opts.rootRank) for x in tensors])

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        (targets,), (x,) = outputs, inputs
        if all(target.numel() == x.numel() for target in targets):
            return _written(targets, self._gathered(x))
        pieces = [x if rank == self.rank() else target for rank, target in enumerate(targets)]
        return _written(targets, [self._broadcast(piece, rank) for rank, piece in enumerate(pieces)])

    def all_gather_single(self, output: Any, x: Any, opts: Any = None) -> Any:
        return _written([output], [self._gathered(x)])

    def gather(self, outputs: Any, inputs: Any, opts: Any) -> Any:
        pieces = self._gathered(inputs[0])
        return _written(outputs[0], pieces) if self.rank() == opts.rootRank else _written([], [])

    def scatter(self, outputs: Any, inputs: Any, opts: Any) -> Any:
        pieces = inputs[0] if self.rank() == opts.rootRank else outputs * self.size()
        return _written(outputs, [self._broadcast(torch.stack(pieces), opts.rootRank)[self.rank()]])

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return _written(outputs, [self._reduced_share(torch.stack(pieces), opts) for pieces in inputs])

    def reduce_scatter_single(self, output: Any, x: Any, opts: Any = None) -> Any:
        return _written([output], [self._reduced_share(x, opts)])

    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return _written(outputs, _exchanged(torch.stack(inputs), lambda value: native.all_to_all(value, self._group)))

    def all_to_all_single(self, output: Any, x: Any, output_sizes: Any, sizes: Any, opts: Any = None) -> Any:
        if output_sizes or sizes:
            raise NotImplementedError("all_to_all_single: frit has only equal pieces, so leave the split sizes out")
        return _written([output], [_exchanged(x, lambda value: native.all_to_all(value, self._group))])

    def send(self, tensors: Any, to: int, tag: int) -> Any:
        for x in tensors:
            _exchanged(x, lambda value: native.send(value, to, self._group, tag, False))
        _torch.flush()  # The receiver may be waiting.
        return _written([], [])

    def recv(self, tensors: Any, source: int, tag: int) -> Any:
        def receive(like: _core.Tensor) -> _core.Tensor:
            return native.receive_like(like, source, self._group, tag, False)

        return _written(tensors, [_exchanged(x, receive) for x in tensors])

    def barrier(self, opts: Any = None) -> Any:
        _torch.recorded(lambda: native.barrier(self._group))
        return _written([], [])

    allreduce_coalesced = allreduce
    # Their names before PyTorch 2.13.
    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    alltoall_base = all_to_all_single


class _NoStore(dist.Store):  # type: ignore[misc]
    """MPI connects the ranks. A back end that needs a store gets the error of PyTorch's own rendezvous."""

    def __init__(self, reason: str) -> None:
        super().__init__()
        self._reason = reason

    def set(self, *_: Any) -> Any:
        raise ValueError(self._reason)

    get = add = wait = check = compare_set = set


_no_store = functools.cache(_NoStore)  # C++ does not keep the Python half alive.


def _rendezvous(original: Callable[..., Iterator[Any]], url: str, **options: Any) -> Iterator[Any]:
    """Without the variables that torchrun sets, the ranks are MPI's."""
    try:
        found = next(original(url, **options))
    except ValueError as error:
        found = _no_store(str(error)), native.world().rank(), native.world().size()
    yield found


@functools.cache
def _join_job() -> Any:
    world = native.world()
    if not _torch.has_chosen_device():
        _torch.use_device(native.local_device())
    pinning.allow_pinned_allocations()
    atexit.register(_torch.flush)  # Other ranks may wait for collectives that this one has never read.
    return world


def _create(options: Any, _: Any) -> ProcessGroup:
    world = _join_job()
    if (options.group_rank, options.group_size) == (world.rank(), world.size()):
        return ProcessGroup(world)
    if options.global_ranks_in_group:
        raise NotImplementedError('new_group: a group of the back end "frit" must have all ranks')
    raise RuntimeError(
        f"init_process_group: this is to be rank {options.group_rank} of {options.group_size}, but for MPI it is rank "
        f'{world.rank()} of {world.size()}. The back end "frit" needs `mpirun -n {options.group_size} python ...` in '
        "place of torchrun or torch.multiprocessing.spawn"
    )


def register() -> None:
    dist.Backend.register_backend("frit", _create, extended_api=True, devices=["frit", "cpu"])
    handlers = sys.modules["torch.distributed.rendezvous"]._rendezvous_handlers
    handlers["env"] = functools.partial(_rendezvous, handlers["env"])
