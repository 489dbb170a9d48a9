"""A network and its training. As a program, it compiles them for PyTorch's own devices, without `frit.torch`."""

import contextlib
import copy
import sys

import torch
from torch import nn
from torch.nn import functional

import frit


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
        self.words = nn.Embedding(10, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True)
        self.unused = nn.Parameter(torch.ones(3))

    def forward(self, images, words):
        x = torch.cat([self.image(images).flatten(2).transpose(1, 2), self.words(words)], 1)
        logits = self.layer(x + torch.arange(x.shape[1], device=x.device)[:, None] / 9) @ self.words.weight.T
        return functional.cross_entropy(logits[:, -3:].flatten(0, 1), words.flatten()), logits


def train(model, run, where, sizes):
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    generator = torch.Generator().manual_seed(1)
    losses = []
    for size in sizes:
        images, words = (
            torch.randn(size, 3, 6, 6, generator=generator),
            torch.randint(10, (size, 3), generator=generator),
        )
        optimizer.zero_grad()
        loss, _ = run(images.to(where), words.to(where))
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses), model.state_dict()


def check_against_eager(where):
    reference = Network()
    model, sizes = copy.deepcopy(reference).to(where), [4, 4, 5, 4, 5, 4]
    found = train(model, torch.compile(model, backend="frit", fullgraph=True), where, sizes)
    expected = train(reference, reference, "cpu", sizes)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4, check_device=False)


def check_order_without_waits(where):
    """PyTorch writes each input just before frit reads it, and reuses its memory just after."""
    function = torch.compile(lambda x, weight: (x @ weight).square().mean(), backend="frit")
    weight, results = torch.eye(512, device=where, requires_grad=True), []
    for number in range(12):
        if number == 4:
            waits = frit.stats().waits
        x = torch.full((2048, 512), float(number), device=where)
        for _ in range(3):
            x = x @ weight.detach()
        loss = function(x, weight)
        results.append(torch.stack([loss.detach(), torch.autograd.grad(loss, weight)[0].sum() / 1024]))
    assert frit.stats().waits == waits
    torch.testing.assert_close(torch.stack(results).cpu(), torch.arange(12.0).square()[:, None].expand(12, 2))


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    frit.set_strict(True)
    check_against_eager(sys.argv[1])
    with torch.cuda.stream(torch.cuda.Stream()) if sys.argv[1] == "cuda" else contextlib.nullcontext():
        check_order_without_waits(sys.argv[1])
