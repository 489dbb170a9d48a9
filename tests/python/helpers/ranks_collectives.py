"""Programs that every rank runs to check collectives. Each rank can work out what the others hold."""

import os
import signal
import sys
import threading
import time

import numpy as np

import frit
from frit import distributed as dist
from ranks_support import close, host, refused

REDUCE = {"sum": np.sum, "mean": np.mean, "min": np.min, "max": np.max}


def of_all(shape, seed=0):
    return np.random.default_rng(seed).standard_normal((dist.world().size, *shape)).astype(np.float32)


def share(x, rank, axis=0):
    return np.array_split(x, dist.world().size, axis)[rank]


def values():
    rank, size = dist.world().rank, dist.world().size
    for shape in [(2 * size, 5), (size + 1, 4), (1, 3), (0, 2), (size * 70_001, 2)]:
        every = of_all(shape)
        x = frit.asarray(every[rank].T.copy()).T
        for op, reduce in REDUCE.items():
            close(dist.all_reduce(x, op), reduce(every, 0))
            for axis in (0, -1):
                close(dist.reduce_scatter(x, op, axis=axis), share(reduce(every, 0), rank, axis))
        for axis in (0, 1):
            close(dist.all_gather(x, axis=axis), np.concatenate(every, axis), 0)
            own = frit.asarray(share(every[0], rank, axis))
            close(dist.all_gather(own, axis=axis, total=shape[axis]), every[0], 0)
        close(dist.broadcast(x, size - 1), every[-1], 0)
        if shape[0] % size == 0:
            close(dist.all_to_all(x), np.concatenate([share(each, rank) for each in every]), 0)
    assert dist.all_reduce(frit.asarray(rank + 1.0)).item() == size * (size + 1) / 2
    dist.barrier()
    if frit.default_device().type == "cuda" and "OMPI_COMM_WORLD_SIZE" in os.environ:
        has_own_gpu = size <= sum(info.device.type == "cuda" for info in frit.devices())
        assert (dist.traffic().nccl_calls > 0) == (size == 1) or has_own_gpu


def dtypes():
    rank, size = dist.world().rank, dist.world().size
    for dtype in frit.DType:
        if dtype in (frit.float64, frit.complex128) and "float64" not in frit.__array_namespace_info__().dtypes():
            continue
        if dtype.name.startswith("float8"):
            every = np.ones((size, 3), np.float32)
        elif "int" in dtype.name:
            limits = np.iinfo(dtype.name)
            every = np.random.default_rng(0).integers(limits.min, limits.max, (size, 200), dtype.name)
        else:
            every = np.round(4 * of_all([200])) * (1 + 2j if dtype.is_complex else 1)
            every = every > 2 if dtype == frit.bool else every
        x = frit.asarray(every[rank], dtype=dtype)
        wide = (lambda y: y.float()) if dtype.name.startswith("float8") else (lambda y: y)
        for op in ["sum"] + ["min", "max"] * (not dtype.is_complex):
            result = dist.all_reduce(x, op)
            assert result.dtype == dtype
            assert np.array_equal(host(wide(result)), REDUCE[op](every, 0).astype(every.dtype)), (dtype, op)
        assert np.array_equal(host(wide(dist.all_gather(x))), every.ravel()), dtype
        assert np.array_equal(host(wide(dist.broadcast(x))), every[0]), dtype
    for holder in range(size):
        x = frit.asarray([np.nan if rank == holder else 1.0, np.inf, -np.inf, 3e38])
        for op in ("min", "max", "mean"):
            np.testing.assert_allclose(dist.all_reduce(x, op).numpy(), [np.nan, np.inf, -np.inf, 3e38], 1e-6)


def gradients():
    """Against one process that has every rank's tensor, and sums their losses."""
    rank, size = dist.world().rank, dist.world().size
    rows = dist.world().share_of(size + 1)

    def shares(x, axis=0):
        return [frit.take(x, frit.asarray(share(np.arange(x.shape[axis]), r)), axis=axis) for r in range(size)]

    cases = [
        (dist.all_to_all, lambda xs: [frit.concat([x[r : r + 1] for x in xs]) for r in range(size)]),
        (lambda x: dist.broadcast(x, size - 1), lambda xs: [xs[-1]] * size),
        (lambda x: dist.all_gather(x, axis=1), lambda xs: [frit.concat(list(xs), axis=1)] * size),
        (
            lambda x: dist.all_gather(x[:, rows], axis=1, total=size + 1),
            lambda xs: [frit.concat([shares(x, 1)[r] for r, x in enumerate(xs)], axis=1)] * size,
        ),
    ]
    for op in REDUCE:
        reduce = getattr(frit, op)
        cases += [
            (lambda x, op=op: dist.all_reduce(x, op), lambda xs, f=reduce: [f(xs, axis=0)] * size),
            (lambda x, op=op: dist.reduce_scatter(x, op, axis=1), lambda xs, f=reduce: shares(f(xs, axis=0), 1)),
        ]
    for spread, alone in cases:
        every = frit.asarray(np.round(2 * of_all([size, size + 1]))).requires_grad_()  # With ties.
        x = every[rank].detach().requires_grad_()
        total = sum(((r + 1) * frit.sin(y)).sum() for r, y in enumerate(alone(every)))
        (expected,) = frit.grad([total], [every], create_graph=True)
        (found,) = frit.grad([((rank + 1) * frit.sin(spread(x))).sum()], [x], create_graph=True)
        close(found, expected[rank])
        close(frit.grad([(found * found).sum()], [x])[0], frit.grad([(expected * expected).sum()], [every])[0][rank])


def order():
    """Ranks flush in other places, drop results, and use other devices."""
    rank, size = dist.world().rank, dist.world().size
    frit.set_eager(rank == 2)
    for step in range(3):
        x = frit.full((100,), float(rank + step))
        first = dist.all_reduce(x)
        dist.all_reduce(x * 100, "max")
        if rank == 0:
            first.sum().item()
        second = dist.all_reduce(x.to("cpu") * 2 if rank == 1 else x * 2)
        third = dist.all_gather(x[:1])
        total = size * step + size * (size - 1) / 2
        reads = [(third, np.arange(size) + step), (second, np.full(100, 2 * total)), (first, np.full(100, total))]
        for result, expected in reads[:: -1 if rank % 2 else 1]:
            close(result, expected, 0)
    in_thread = []
    thread = threading.Thread(target=lambda: in_thread.append(dist.broadcast(frit.asarray([rank + 7]))))
    thread.start()
    thread.join()
    assert in_thread[0].tolist() == [7]
    last = dist.all_reduce(x)  # The others end without reading it.
    if rank == 0:
        close(last, np.full(100, total), 0)


def are_nodes_of_one_plan():
    x = frit.ones(64, 64)
    for _ in range(3):
        frit.eval()
        before = frit.stats()
        with frit.profile() as profile:
            early = dist.all_reduce(x * 2)
            result = early + x @ x
            frit.eval(result)
    after = frit.stats()
    assert (after.plans_run - before.plans_run, after.plans_built - before.plans_built) == (1, 0)
    assert any("wait for a collective" in kernel.name for kernel in profile.kernels())
    with frit.profile() as profile:
        early = dist.all_reduce(x)
        frit.eval()
    assert len(profile.kernels()) == 2, profile  # Its start and its end, and no copy.
    close(result, np.full((64, 64), 64 + 2 * dist.world().size), 0)


def messages():
    rank, size = dist.world().rank, dist.world().size
    following, previous = (rank + 1) % size, (rank - 1) % size
    every = of_all([300_000])
    x = frit.asarray(every[rank])
    for sent, tag in [(x, 0), (x[:3] * 2, 5), (x + 1, 0), (x[:0], 0), (frit.asarray([[rank]]), 0)]:
        dist.send(sent, following, tag=tag)
    close(dist.receive(previous, tag=5), every[previous][:3] * 2, 0)
    first, second = dist.receive_like(x, previous), dist.receive_like(x, previous)
    close(second, every[previous] + 1, 0)
    close(first, every[previous], 0)
    assert dist.receive(previous).shape == (0,)
    assert dist.receive(previous, device="cpu").tolist() == [[previous]]

    for receive in (dist.receive, lambda source: dist.receive_like(x[:2], source, differentiable=True)):
        leaf = frit.asarray([1.0, 2.0]).requires_grad_()
        link = dist.send(leaf * leaf, following, differentiable=True)
        (link + (rank + 1) * receive(previous).sum()).backward()
        close(leaf.grad, np.array([2, 4]) * (following + 1), 0)
    refused(frit.ValueError, "this rank itself", dist.send, x, rank)
    refused(frit.ValueError, f"has no rank {size}", dist.receive, size)
    refused(frit.ValueError, "the tag -1", dist.send, x, following, tag=-1)
    refused(frit.AutogradError, "needs no gradient", dist.send, x, following, differentiable=True)


def groups():
    world = dist.world()
    assert (world.size, dist.local_rank(), dist.local_device()) == (8, world.rank, frit.best_device())
    mesh = dist.Mesh(tensor=2, pipeline=2)
    own = frit.asarray([world.rank])
    for group, bit in [(mesh.tensor, 1), (mesh.data, 2), (mesh.pipeline, 4)]:
        assert dist.all_gather(own, group).tolist() == [world.rank & ~bit, world.rank | bit]
    assert (
        dist.all_gather(own, world.split(world.rank % 3, -world.rank)).tolist() == [*range(world.rank % 3, 8, 3)][::-1]
    )
    assert dist.all_reduce(own, group=world.split(world.rank)).tolist() == [world.rank]
    before = dist.traffic()
    frit.eval(dist.all_reduce(frit.ones(800)), dist.all_gather(frit.ones(10)))
    assert dist.traffic() == (before.calls + 2, 0, before.bytes_sent + 2 * 7 * 400 + 7 * 40)
    refused(frit.ValueError, "do not divide the world's 8", dist.Mesh, tensor=3)
    refused(frit.ValueError, "do not make the world's 8", dist.Mesh, data=2, tensor=2)
    refused(frit.ShapeError, "do not divide the first axis", dist.all_to_all, frit.ones(9))
    refused(frit.ShapeError, "is not the share of 9", dist.all_gather, frit.ones(3), total=9)
    refused(frit.AxisError, "out of range", dist.reduce_scatter, frit.ones(()))
    refused(frit.DTypeError, "does not take int64", dist.all_reduce, own, "mean")
    refused(frit.ValueError, "op", dist.all_reduce, own, "product")
    refused(frit.ShapeError, "too many for one call", dist.broadcast, frit.ones(1, dtype=frit.uint8).expand(2**31))
    assert dist.all_reduce(own).tolist() == [28]


def goes_wrong(how):
    """Rank 1 is at fault. The timeout is long where the fault must be found without it."""
    dist.barrier()
    dist.set_timeout(2 if how in ("hangs", "never sends") else 200)
    x = frit.ones(3)
    if dist.world().rank != 1:
        (dist.receive_like(x, 1) if "send" in how else dist.all_reduce(x)).numpy()
    elif how == "throws":
        raise RuntimeError("a fault of its own")
    elif how == "dies":
        os.kill(os.getpid(), signal.SIGKILL)
    elif how == "leaves":
        sys.exit()
    elif how in ("hangs", "never sends"):
        time.sleep(200)
    else:
        calls = {
            "shape": lambda: dist.all_reduce(frit.ones(1, 3)),
            "dtype": lambda: dist.all_reduce(x.half()),
            "operator": lambda: dist.all_reduce(x, "max"),
            "collective": lambda: dist.broadcast(x),
            "sends another shape": lambda: dist.send(frit.ones(4), 0),
        }
        frit.eval(calls[how]())
        time.sleep(200)
