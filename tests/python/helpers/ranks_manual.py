"""The manual's examples for several ranks."""

import os

import frit
from frit import distributed as dist
from frit import nn
from manual_support import example
from ranks_support import close


def examples(folder):
    os.chdir(folder)
    x, labels = frit.randn(16, 4), frit.randint(0, 3, (16,))
    run = example(
        "distributed-1",
        Net=lambda: nn.Linear(4, 3),
        classify=lambda net, batch: nn.functional.cross_entropy(net(batch[0]), batch[1]),
        loader=frit.data.DataLoader(frit.data.TensorDataset(x, labels), batch_size=8),
    )
    close(frit.load("run.safetensors")["model.weight"], run.net.weight.tolist())

    x, labels = frit.randn(16, 4), frit.randint(0, 3, (16,))
    block = nn.Module()
    block.attention, block.up, block.down = nn.MultiheadAttention(4, 2), nn.Linear(4, 8), nn.Linear(8, 4)
    expected = block.down(block.up(x)).tolist()
    example("distributed-2", dist=dist, block=block)
    close(block.down(block.up(x)), expected)

    net = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 3))
    expected = nn.functional.cross_entropy(net(x), labels).item()
    run = example("distributed-3", dist=dist, net=net, mesh=dist.Mesh(pipeline=2), inputs=x, targets=labels)
    close(run.pipeline.loss(x, labels, nn.functional.cross_entropy), expected)
