"""Programs for several ranks that use `torch.distributed` on the PyTorch device."""

import copy

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import frit
import frit.torch
from pytorch_support import assert_same, counting, mlp, seeded, step
from ranks_support import refused


def check_collectives(place):
    rank, size = dist.get_rank(), dist.get_world_size()
    every = seeded(size, size * 2, 3)

    def own(dtype=torch.float32):
        return every[rank].to(place, dtype, copy=True)

    def blank(*shape):
        return torch.empty(shape, device=place)

    ops = dist.ReduceOp
    for op, total in [
        (ops.SUM, every.sum(0)),
        (ops.AVG, every.mean(0)),
        (ops.MAX, every.amax(0)),
        (ops.MIN, every.amin(0)),
        (ops.PRODUCT, every.prod(0)),
    ]:
        x, share, listed = own(), blank(2, 3), blank(2, 3)
        dist.reduce_scatter_tensor(share, x, op)
        dist.reduce_scatter(listed, list(x.chunk(size)), op)
        dist.all_reduce(x.T, op, async_op=True).wait()
        assert_same([x, share, listed], [total, *[total.chunk(size)[rank]] * 2])
    counts, flags = own(torch.int64), own() > 0
    dist.all_reduce(counts)
    dist.all_reduce(flags, ops.MAX)
    assert_same([counts, flags], [every.long().sum(0), (every > 0).any(0)])

    x, reduced, joined, swapped, mine = own(), own(), blank(size * size * 2, 3), own(), own()
    pieces, gathered = ([own() for _ in range(size)] for _ in range(2))
    dist.all_gather(pieces, x)
    dist.all_gather_into_tensor(joined, x)
    dist.gather(x, gathered if rank == 0 else None, 0)
    dist.scatter(mine, [2 * piece for piece in pieces] if rank == 0 else None, 0)
    dist.all_to_all_single(swapped, x)
    dist.reduce(reduced, 0)
    dist.broadcast(x, size - 1)
    assert_same([pieces, joined, mine, x], [list(every), every.flatten(0, 1), 2 * every[rank], every[-1]])
    assert_same(swapped, every.chunk(size, 1)[rank].flatten(0, 1))
    if rank == 0:
        assert_same([gathered, reduced], [list(every), every.sum(0)])
    if size > 1:
        sent = dist.isend(own(), (rank + 1) % size)
        dist.recv(x, (rank - 1) % size)
        sent.wait()
        assert_same(x, every[rank - 1])


def check_objects():
    rank, size = dist.get_rank(), dist.get_world_size()
    names, settings, mine = [None] * size, [{"rank": rank}], [None]
    dist.all_gather_object(names, "x" * rank)
    dist.broadcast_object_list(settings, size - 1)
    dist.scatter_object_list(mine, names[::-1], 0)
    assert (names, settings, mine) == (["x" * i for i in range(size)], [{"rank": size - 1}], [names[~rank]])
    dist.barrier(dist.new_group())


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.heads = mlp(4, 8, 3), nn.ModuleList(nn.Linear(3, 2) for _ in range(8))

    def forward(self, x, head):
        return self.heads[head](self.trunk(x))


def check_training(**options):
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(rank)
    model = DistributedDataParallel(mlp(4, 8, 2).to("frit"), **options)
    torch.manual_seed(0)
    alone = mlp(4, 8, 2)
    optimizer, alone_optimizer = (torch.optim.AdamW(net.parameters(), 0.01) for net in (model, alone))
    losses, expected = [], []
    for number in range(7):
        x = seeded(size, 4, 4, seed=number)
        with counting() as grown:
            losses.append(step(model, optimizer, x[rank].to("frit")))
        expected.append(step(alone, alone_optimizer, x))
    assert (grown.plans_run, grown.plans_built) == (1, 0), grown
    losses = torch.stack(losses)
    dist.all_reduce(losses, dist.ReduceOp.AVG)
    assert_same([losses, model.module.state_dict()], [torch.stack(expected), alone.state_dict()])


def check_accumulation_and_unused_parameters():
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    alone, x = Branching(), seeded(2, size, 5, 4)
    model = DistributedDataParallel(copy.deepcopy(alone).to("frit"), find_unused_parameters=True)
    for _ in range(2):
        with model.no_sync():
            model(x[0, rank].to("frit"), 0).sum().backward()
        model(x[1, rank].to("frit"), 1 + rank).sum().backward()
        for other in range(size):
            ((alone(x[0, other], 0) + alone(x[1, other], 1 + other)).sum() / size).backward()
        assert_same(*[[parameter.grad for parameter in net.parameters()] for net in (model, alone)])
        model.zero_grad(), alone.zero_grad()


def check_buffers():
    model = DistributedDataParallel(nn.BatchNorm1d(3).to("frit"))
    for _ in range(3):
        model(seeded(4, 3, seed=dist.get_rank()).to("frit")).sum().backward()
    model.eval()(torch.zeros(2, 3, device="frit"))
    alone = nn.BatchNorm1d(3)
    for _ in range(3):
        alone(seeded(4, 3))
    assert_same(model.module.state_dict(), alone.state_dict())


def everything(*backend):
    if frit.default_device().type != "cpu":
        frit.torch.use(frit.default_device())
    frit.set_strict(True)
    dist.init_process_group(*backend)
    rank, size = dist.get_rank(), dist.get_world_size()
    assert (rank, size) == (frit.distributed.world().rank, frit.distributed.world().size)
    check_collectives("frit")
    check_collectives("cpu")
    check_objects()
    check_training()
    check_training(device_ids=[0], gradient_as_bucket_view=True, static_graph=True)
    check_accumulation_and_unused_parameters()
    check_buffers()
    if size > 1:
        refused(ValueError, "environment variable", dist.new_group, backend="gloo")
        if rank == 0:
            refused(NotImplementedError, "all ranks", dist.new_group, [0])
        mismatched = nn.ParameterList([torch.ones(1)] * (1 + rank)).to("frit")
        refused(RuntimeError, "same model across all ranks", DistributedDataParallel, mismatched)
    unread = torch.ones(3, device="frit")
    dist.all_reduce(unread)
    if rank == 0:
        assert unread.tolist() == [size] * 3
    dist.destroy_process_group()
