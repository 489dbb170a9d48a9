"""Containers, initialisers, freezing, tied weights and the summary."""

import math
import textwrap

import numpy as np
import pytest
import torch
from scipy import stats

import frit
from frit import nn
from support import assert_close, assert_equal, counting


def test_lists_are_edited_as_in_pytorch():
    def edited(nn):
        layers = nn.ModuleList(nn.Linear(1, size) for size in (1, 2, 3))
        layers.insert(1, nn.Linear(1, 4))
        layers += [nn.Linear(1, 5), nn.Linear(1, 6)]
        layers.append(layers.pop(0))
        del layers[1:3]
        both = layers + nn.ModuleList([nn.PReLU(7)])
        return [(key, tuple(value.shape)) for key, value in both.state_dict().items()]

    assert edited(nn) == edited(torch.nn)


def test_dicts_are_edited_as_in_pytorch():
    def edited(nn):
        layers = nn.ModuleDict({"b": nn.Linear(1, 1), "a": nn.Linear(1, 2), "gone": nn.ReLU()})
        layers["b"] = nn.PReLU(3)
        layers.update([("c", layers.pop("a"))])
        layers.update(nn.ModuleDict({"größe": nn.Linear(1, 4)}))
        del layers["gone"]
        assert layers.b is layers["b"]
        with pytest.raises(KeyError):
            layers["training"]
        shapes = [(key, tuple(value.shape)) for key, value in layers.state_dict().items()]
        return shapes, list(layers), len(layers), "a" in layers, [type(layer).__name__ for layer in layers.values()]

    assert edited(nn) == edited(torch.nn)
    for key in ["", "a.b", 3, "keys", "training"]:
        with pytest.raises(frit.ValueError, match="the name"):
            nn.ModuleDict()[key] = nn.ReLU()


def test_gains_are_pytorchs():
    for arguments in [
        ["linear"],
        ["conv_transpose2d"],
        ["sigmoid"],
        ["tanh"],
        ["relu"],
        ["selu"],
        ["leaky_relu"],
        ["leaky_relu", 2],
    ]:
        assert nn.init.calculate_gain(*arguments) == pytest.approx(torch.nn.init.calculate_gain(*arguments), rel=1e-15)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "relu"}),
        ("kaiming_normal_", {"a": 2}),
        ("kaiming_uniform_", {"mode": "fan_out", "nonlinearity": "tanh"}),
        ("xavier_normal_", {"gain": 3}),
        ("orthogonal_", {"gain": 2}),
    ],
)
def test_initialisers_draw_from_pytorchs_distributions(name, settings):
    ours = getattr(nn.init, name)(nn.Parameter(frit.zeros(200, 30, 3)), **settings)
    theirs = getattr(torch.nn.init, name)(torch.zeros(200, 30, 3), **settings)
    assert ours.requires_grad
    assert stats.ks_2samp(ours.numpy().ravel(), theirs.numpy().ravel()).pvalue > 1e-3
    assert getattr(nn.init, name)(frit.zeros(0, 3), **settings).shape == (0, 3)


@pytest.mark.parametrize(
    ("a", "b"), [(-1, 2), (0.8, 1.3), (2.5, math.inf), (-40, -39), (-math.inf, math.inf), (5, 5.01)]
)
def test_trunc_normal_is_right_in_tails_and_narrow_ranges(device, a, b):
    drawn = nn.init.trunc_normal_(frit.zeros(5000), 1, 2, a, b).numpy()
    assert a <= drawn.min() and drawn.max() <= b
    assert stats.kstest(drawn, stats.truncnorm((a - 1) / 2, (b - 1) / 2, 1, 2).cdf).pvalue > 1e-3


def assert_orthonormal(shape):
    matrix = nn.init.orthogonal_(frit.zeros(shape), gain=2).numpy().reshape(shape[0], -1).astype(np.float64) / 2
    products = matrix @ matrix.T if shape[0] <= matrix.shape[1] else matrix.T @ matrix
    np.testing.assert_allclose(products, np.eye(len(products)), atol=2e-6)


def test_orthogonal_rows_or_columns(device):
    for shape in [(3, 2, 4), (7, 3), (1, 1)]:
        assert_orthonormal(shape)


def test_orthogonal_stays_accurate_and_favours_no_sign():
    with frit.autocast(frit.bfloat16):
        assert_orthonormal((300, 300))
    corners = [nn.init.orthogonal_(frit.zeros(3, 3))[2, 2].item() for _ in range(300)]
    assert stats.kstest(corners, stats.uniform(-1, 2).cdf).pvalue > 1e-3


def test_fixed_patterns_and_sparse_columns(device):
    for name, shape, extra in [("eye_", (3, 5), ()), ("dirac_", (4, 3, 4), (2,)), ("dirac_", (3, 2, 3, 1, 2), ())]:
        assert_equal(
            getattr(nn.init, name)(frit.ones(shape), *extra), getattr(torch.nn.init, name)(torch.ones(shape), *extra)
        )
    drawn = nn.init.sparse_(frit.zeros(10, 400), 0.25, std=2).numpy()
    assert ((drawn == 0).sum(0) == 3).all()
    assert stats.chisquare((drawn == 0).sum(1)).pvalue > 1e-3
    assert drawn[drawn != 0].std() == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.init.eye_(x), "needs a matrix"),
        (lambda x: nn.init.dirac_(x, 4), "4 groups do not divide"),
        (lambda x: nn.init.orthogonal_(frit.zeros(3)), "two axes or more"),
        (lambda x: nn.init.sparse_(frit.zeros(2, 2), 1.5), "between 0 and 1"),
        (lambda x: nn.init.trunc_normal_(x, a=1, b=0), "not empty"),
        (lambda x: nn.init.trunc_normal_(x, mean=math.nan), "not empty"),
        (lambda x: nn.init.trunc_normal_(x, std=0), "positive deviation"),
        (lambda x: nn.init.kaiming_normal_(x, mode="both"), "fan_in, fan_out"),
        (lambda x: nn.init.calculate_gain("gelu"), "not one of linear"),
    ],
)
def test_initialisers_name_the_cause(call, message):
    with pytest.raises(frit.Error, match=message):
        call(frit.zeros(2, 3, 4))


def test_a_frozen_body_costs_no_backward_work_and_stays_as_it_is(device):
    body, head = nn.Sequential(nn.Linear(4, 8), nn.Mish(), nn.Linear(8, 8)), nn.Linear(8, 2)
    optimizer = frit.optim.AdamW([*body.parameters(), *head.parameters()])
    body.requires_grad_(False)
    before = body.state_dict()

    def backward_kernels(features):
        optimizer.zero_grad()
        loss = head(features).sum()
        frit.eval(loss)
        with counting() as counted:
            loss.backward()
            frit.synchronize()
        return counted.kernels_launched

    assert backward_kernels(body(frit.randn(3, 4))) == backward_kernels(frit.randn(3, 8))
    optimizer.step()
    assert all(weight.grad is None and (weight == before[key]).all() for key, weight in body.named_parameters())
    head(body.requires_grad_()(frit.randn(3, 4))).sum().backward()
    optimizer.step()
    assert all((weight != before[key]).any() for key, weight in body.named_parameters())


def language_model(nn):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(300, 4)
            self.parts = nn.ModuleDict({"rnn": nn.GRU(4, 4), "unused": nn.PReLU()})
            self.head = nn.Sequential(nn.Dropout(0), nn.Linear(4, 300, bias=False))
            self.head[1].weight = self.embed.weight

        def forward(self, tokens):
            return self.head(self.parts["rnn"](self.embed(tokens))[0])

    return Model()


def test_tied_weights_stay_tied_and_take_one_step(device):
    theirs = language_model(torch.nn)
    ours = language_model(nn).to("cpu").clone().to(device)
    ours.load_state_dict({key: frit.asarray(value.numpy()) for key, value in theirs.state_dict().items()})
    assert ours.head[1].weight is ours.embed.weight
    for library, model in [(frit, ours), (torch, theirs)]:
        optimizer = library.optim.SGD(model.parameters(), lr=0.1)
        library.nn.functional.cross_entropy(model(library.arange(5)), library.arange(1, 6)).backward()
        optimizer.step()
    for key, value in theirs.state_dict().items():
        assert_close(ours.state_dict()[key], value)


def test_the_summary_shows_shapes_counts_and_ties():
    model = language_model(nn)
    model.parts["rnn"].requires_grad_(False)
    tokens = frit.zeros(5, 2).long()
    with counting() as counted:
        found = nn.summary(model, tokens)
        frit.synchronize()
    assert str(found) == textwrap.dedent("""\
        Layer                Output       Parameters  Trainable  Tied to
        Model                [5, 2, 300]       1,321      1,201
          embed: Embedding   [5, 2, 4]         1,200      1,200
          parts: ModuleDict                      121          1
            rnn: GRU         [5, 2, 4]           120          0
            unused: PReLU                          1          1
          head: Sequential   [5, 2, 300]       1,200      1,200
            0: Dropout       [5, 2, 4]
            1: Linear        [5, 2, 300]       1,200      1,200  embed.weight
        Parameters: 1,321 (1,201 trainable, 120 frozen). Buffers: 0.""")
    assert found.parameters == sum(weight.numel() for weight in language_model(torch.nn).parameters())
    assert found.layers[3] == ("parts.rnn", "GRU", 2, (5, 2, 4), 120, 0, "")
    assert "Output" not in str(nn.summary(model))
    assert counted.kernels_launched == 0


class Restless(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.ModuleDict({"a\x1b[2J\n\x9b": nn.Dropout().eval()})
        self.register_buffer("calls", frit.zeros(()))
        self.register_buffer("history", frit.zeros(1))

    def forward(self, x, fails=False):
        self.calls += 1
        self.history = frit.concat([self.history, frit.rand(1)])
        return {"total": x.view(7) if fails else x.sum(0)}


def test_the_summary_leaves_no_trace_even_after_an_error():
    model, x = Restless(), frit.zeros(2, 3)
    found = nn.summary(model, x)
    with pytest.raises(frit.ShapeError):
        nn.summary(model, x, fails=True)
    assert (found.layers[0].output_shape, found.buffers) == ((3,), 2)
    assert r"a\x1b[2J\x0a\x9b: Dropout" in str(found)
    assert (model.calls.item(), model.history.shape) == (0, (1,))
    assert [module.training for module in model.modules()] == [True, True, False]
    assert frit.is_grad_enabled() and not model._hooks
    drawn = frit.rand(3)
    frit.manual_seed(0)
    assert_equal(drawn, frit.rand(3))
