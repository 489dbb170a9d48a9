"""Activations, losses and interpolation as layers, at their kinks and extremes, and under autocast."""

import itertools
import math

import pytest
import torch
from torch.nn import functional as T

import frit
from frit import nn
from frit.nn import functional as F
from support import assert_close, assert_equal, counting, to_frit

ACTIVATIONS = {
    **dict.fromkeys(["SELU", "Softsign", "Mish", "LogSigmoid", "ReLU6", "Hardsigmoid", "Hardswish"], ()),
    **dict.fromkeys(["Tanhshrink", "Softplus", "Hardtanh", "Softshrink", "Hardshrink", "PReLU", "Identity"], ()),
    "ELU": (0.5,),
    "CELU": (2,),
    "Threshold": (0.5, 7),
}
KINKS = [0, -3, 3, -1, 1, 0.5, -0.5, 6, 20, -20, 100, -100, 1e18, -1e18]


def compare(ours, theirs, *inputs):
    """Values and gradients, with a seed that tells the elements apart."""
    own = [to_frit(x, requires_grad=x.is_floating_point() and i == 0) for i, x in enumerate(inputs)]
    exact = [x.double().requires_grad_(i == 0) if x.is_floating_point() else x for i, x in enumerate(inputs)]
    found, wanted = ours(*own), theirs(*exact)
    seed = torch.rand(wanted.shape) + 0.5
    (found * to_frit(seed)).sum().backward()
    (wanted * seed).sum().backward()
    for actual, expected in [(found, wanted), (own[0].grad, exact[0].grad)]:
        torch.testing.assert_close(
            torch.tensor(actual.numpy()), expected.detach().float(), equal_nan=True, rtol=1e-5, atol=1e-6
        )


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_match_at_kinks_and_extremes(device, name):
    ours, theirs = getattr(nn, name)(*ACTIVATIONS[name]), getattr(torch.nn, name)(*ACTIVATIONS[name]).double()
    for training in [True, False]:
        compare(ours.train(training), theirs.train(training), torch.tensor(KINKS))
    assert list(ours.state_dict()) == list(theirs.state_dict())


@pytest.mark.parametrize("name", ["elu", "softplus", "mish", "logsigmoid", "glu"])
def test_second_derivatives_are_finite_far_out(name):
    x = frit.asarray([-200.0, 200.0, 200.0, -200.0], requires_grad=True)
    (slope,) = frit.autograd.grad(getattr(F, name)(x).sum(), [x], create_graph=True)
    assert_close(frit.autograd.grad(slope.sum(), [x])[0], [0, 0, 0, 0], least_scale=1)


def test_small_tails_keep_their_digits(device):
    x = torch.tensor([-30.0, -15, 15, 30])
    right_guesses = F.binary_cross_entropy_with_logits(to_frit(x), to_frit(x > 0), reduction="none")
    for found, wanted in [
        (F.softplus(to_frit(x)), T.softplus(x.double())),
        (F.logsigmoid(to_frit(x)), T.logsigmoid(x.double())),
        (F.mish(to_frit(x)), T.mish(x.double())),
        (right_guesses, T.softplus(-x.double().abs())),
    ]:
        assert found.tolist() == pytest.approx(wanted.tolist(), rel=1e-5, abs=0)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("GLU", {"dim": 2}),
        ("PReLU", {"num_parameters": 3, "init": -0.5}),
        ("Unflatten", {"dim": -2, "unflattened_size": (2, -1)}),
        ("Upsample", {"scale_factor": 2}),
        ("Upsample", {"scale_factor": 1.4, "mode": "bilinear", "recompute_scale_factor": True}),
        ("Upsample", {"size": 7, "mode": "bilinear", "align_corners": True}),
        ("Dropout2d", {"p": 1}),
    ],
)
def test_image_layers_match_in_both_modes(device, name, settings):
    ours, theirs = getattr(nn, name)(**settings), getattr(torch.nn, name)(**settings).double()
    for training in [True, False]:
        compare(ours.train(training), theirs.train(training), torch.randn(2, 3, 4, 6))


def test_dropout2d_drops_whole_channels(device):
    x = frit.ones(50, 40, 2, 3, requires_grad=True)
    y = nn.Dropout2d(0.2)(x)
    y.sum().backward()
    assert_equal(y, y[:, :, :1, :1].expand(x.shape))
    assert_equal(x.grad, y)
    assert set(y.flatten().tolist()) == {0, 1.25}
    assert (y == 0).float().mean().item() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("p", [2, 1, 0.5, 3, math.inf])
def test_normalize_has_a_gradient_at_zero(p):
    x = torch.tensor([[0.0, 0, 0], [0, 3, -4]])
    compare(lambda x: F.normalize(x, p, eps=0.01), lambda x: T.normalize(x, p, eps=0.01), x)


@pytest.mark.parametrize(
    ("name", "inputs", "targets", "settings"),
    [
        ("L1Loss", [0, 1, math.inf], [0, 1], {}),
        ("SmoothL1Loss", [0, 0.5, 1, math.inf, math.nan], [0, 1], {"beta": 0.5}),
        ("SmoothL1Loss", [0, 0.5], [0, 1], {"beta": 0}),
        ("HuberLoss", [0, 2, 3, -math.inf, math.nan], [0, 1], {"delta": 2}),
        ("BCELoss", [0, 1, 1e-30, 0.5], [0, 1, 0.5], {}),
        ("BCEWithLogitsLoss", [0, 200, -200, math.inf, -math.inf, math.nan], [0, 1, 0.5], {}),
        ("KLDivLoss", [-1, -math.inf, math.nan], [0, 1, 0.5, -1], {}),
        ("KLDivLoss", [-1, -math.inf], [0, -1, -math.inf], {"log_target": True}),
    ],
)
def test_losses_match_at_kinks_and_extremes(device, name, inputs, targets, settings):
    ours, theirs = (getattr(library, name)(reduction="none", **settings) for library in (nn, torch.nn))
    compare(ours, theirs, *torch.tensor(list(itertools.product(inputs, targets)), dtype=torch.float32).T)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_weighted_losses_keep_their_weights_as_buffers(device, reduction):
    for name, weights, target in [
        ("NLLLoss", ["weight"], torch.tensor([0, 2, -100, 2])),
        ("BCELoss", ["weight"], torch.rand(4, 3)),
        ("BCEWithLogitsLoss", ["weight", "pos_weight"], torch.rand(4, 3)),
    ]:
        given = {key: torch.rand(3) for key in weights}
        ours = getattr(nn, name)(**{key: to_frit(value) for key, value in given.items()}, reduction=reduction)
        theirs = getattr(torch.nn, name)(**given, reduction=reduction).double()
        assert list(ours.state_dict()) == list(theirs.state_dict())
        compare(ours, theirs, torch.rand(4, 3), target)


def test_nll_loss_reads_only_the_targets(device):
    x = torch.tensor([[-1, -math.inf], [math.nan, -2]])
    for target in [[0, 1], [0, -100], [-100, -100]]:
        compare(F.nll_loss, T.nll_loss, x, torch.tensor(target))


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: F.binary_cross_entropy(x * 3, frit.ones(1, 2)),
        lambda x: F.binary_cross_entropy(x * math.nan, frit.ones(1, 2)),
        lambda x: F.binary_cross_entropy(x, -frit.ones(1, 2)),
        lambda x: F.nll_loss(x, frit.asarray([2])),
    ],
)
def test_values_out_of_range_raise_and_spare_the_weights(device, loss):
    weight = nn.Parameter(frit.full((1, 2), 0.5))
    loss(weight).backward()
    with pytest.raises(frit.IndexError, match=r"nll_loss: class 2|binary_cross_entropy: probability"):
        frit.optim.SGD([weight], lr=1).step()
        frit.synchronize()
    assert weight.tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_positions_are_pytorchs(device, mode):
    sizes = [(14, 46), (2, 82), (26, 22), (4, 41), (3, 9), (5, 35), (9, 1)]
    requests = [(n, {"size": (1, m)}) for n, m in sizes]
    requests += [(n, {"scale_factor": (1, factor)}) for n in [3, 10] for factor in [0.7, 1.3, 2.3, 3.05]]
    for n, request in requests:
        x = torch.arange(float(n)).view(1, 1, 1, n)
        assert_equal(F.interpolate(to_frit(x), mode=mode, **request), T.interpolate(x, mode=mode, **request))


def test_element_wise_layers_and_doubling_take_one_kernel(device):
    x = frit.randn(2, 3, 4, 4)
    frit.eval(x)
    with counting() as chain:
        frit.eval(F.hardswish(F.mish(F.elu(F.softplus(x)))))
    with counting() as doubling:
        frit.eval(F.interpolate(x, scale_factor=2))
    assert (chain.kernels_launched, doubling.kernels_launched) == (1, 1)


def test_autocast_follows_pytorchs_lists():
    x = frit.rand(2, 3, 4).to(frit.bfloat16)
    losses = [F.l1_loss, F.smooth_l1_loss, F.huber_loss, F.kl_div, F.binary_cross_entropy_with_logits]
    with frit.autocast(frit.bfloat16):
        wide = [F.softplus(x), F.normalize(x), F.nll_loss(x, frit.zeros(2, 4).long()), *(loss(x, x) for loss in losses)]
        wide += [F.interpolate(x, 5, mode=mode) for mode in ["nearest", "linear"]]
        narrow = [F.prelu(x.float(), frit.ones(3)), F.elu(x), F.mish(x), F.logsigmoid(x), F.dropout2d(x)]
        with pytest.raises(frit.DTypeError, match="use binary_cross_entropy_with_logits"):
            F.binary_cross_entropy(x, x)
    assert {y.dtype for y in wide} == {frit.float32}
    assert {y.dtype for y in narrow} == {frit.bfloat16}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.celu(x, 0), "alpha must not be 0"),
        (lambda x: F.hardtanh(x, 2, 1), "not at most max_val"),
        (lambda x: F.softshrink(x, -1), "not 0 or more"),
        (lambda x: F.prelu(x, frit.ones(2)), "each of its 3 channels"),
        (lambda x: F.glu(x, 1), "cannot be halved"),
        (lambda x: F.normalize(x, 0), "not positive"),
        (lambda x: F.dropout2d(x[0, 0]), r"needs \[N, C"),
        (lambda x: nn.Unflatten(2, (3, -1))(x), r"\[3, -1\] do not make up axis 2"),
        (lambda x: F.l1_loss(x, x[..., :1]), "l1_loss: shapes .* differ"),
        (lambda x: F.huber_loss(x, x, delta=0), "not positive"),
        (lambda x: F.smooth_l1_loss(x, x, beta=-1), "not 0 or more"),
        (lambda x: F.nll_loss(x, x[:, 0]), "nll_loss: classes must be integers"),
        (lambda x: F.binary_cross_entropy_with_logits(x, x, pos_weight=x[None]), "a pos_weight of shape"),
        (lambda x: F.kl_div(x, x, reduction="all"), "batchmean"),
        (lambda x: F.interpolate(x), "either a size or a scale_factor"),
        (lambda x: F.interpolate(x, 2, 2), "either a size or a scale_factor"),
        (lambda x: F.interpolate(x, (2, 2)), "1 axes to resize, not 2"),
        (lambda x: F.interpolate(x, scale_factor=0.1), "4 elements to 0"),
        (lambda x: F.interpolate(x, scale_factor=math.nan), "cannot resize"),
        (lambda x: F.interpolate(x, 2, mode="bilinear"), "needs the mode linear, not bilinear"),
        (lambda x: F.interpolate(x, 2, mode="bicubic"), "needs the mode linear, not bicubic"),
        (lambda x: F.interpolate(x, 2, mode="lanczos"), "not one of nearest"),
        (lambda x: F.interpolate(x, 2, mode="linear", antialias=True), "needs the mode bilinear or bicubic"),
        (lambda x: F.interpolate(x, 2, align_corners=True), "needs a linear mode"),
        (lambda x: F.interpolate(x[0], 2), "one to three more axes"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(frit.Error, match=message):
        call(frit.zeros(2, 3, 4))
