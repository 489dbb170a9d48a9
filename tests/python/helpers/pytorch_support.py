"""What the tests of the PyTorch device share."""

import contextlib
from itertools import pairwise
from types import SimpleNamespace

import torch
from torch import nn

import frit


def seeded(*shape, seed=0, **options):
    """Random numbers that do not depend on the device that they go to."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), **options)


def assert_same(ours, expected, tolerance=1e-4):
    torch.testing.assert_close(ours, expected, rtol=tolerance, atol=tolerance, check_device=False, equal_nan=True)


def assert_as_on_cpu(program, tolerance=1e-4):
    """`program` takes the name of a device. It must make its random numbers on the CPU."""
    results = []
    for place in ("frit", "cpu"):
        torch.manual_seed(0)
        results.append(program(place))
    assert_same(*results, tolerance)


def mlp(*sizes):
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.Tanh())]
    return nn.Sequential(*layers[:-1])


def step(model, optimizer, x):
    optimizer.zero_grad()
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    return loss.detach()


@contextlib.contextmanager
def counting():
    """Yields an object that afterwards holds how much each of frit's counters grew."""
    torch.frit.synchronize()
    before, grown = frit.stats(), SimpleNamespace()
    yield grown
    vars(grown).update({name: frit.stats()[name] - before[name] for name in before._fields})
