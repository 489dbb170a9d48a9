"""LSTM and GRU layers against PyTorch's, and the kernels that they take."""

import math
import pickle

import pytest
import torch

import frit
from frit import nn
from support import assert_close, assert_equal, counting, to_frit


def twins(name, *sizes, **settings):
    ours, theirs = getattr(nn, name)(*sizes, **settings), getattr(torch.nn, name)(*sizes, **settings)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert repr(ours) == repr(theirs)
    ours.load_state_dict({key: to_frit(value) for key, value in theirs.state_dict().items()})
    return ours, theirs.double()


def flat(result):
    return [part for item in result for part in flat(item)] if isinstance(result, tuple) else [result]


def compare(ours, theirs, shape, used=slice(None), precision="float32"):
    x = torch.randn(shape)
    x_ours, x_theirs = to_frit(x, requires_grad=True), x.double().requires_grad_()
    results = list(zip(flat(ours(x_ours)), flat(theirs(x_theirs)), strict=True))
    seeds = [torch.randn(wanted.shape) for _, wanted in results[used]]
    sum((found * to_frit(seed)).sum() for (found, _), seed in zip(results[used], seeds, strict=True)).backward()
    sum((wanted * seed).sum() for (_, wanted), seed in zip(results[used], seeds, strict=True)).backward()
    for found, wanted in results:
        assert_close(found, wanted, precision)
    for own, other in zip([x_ours, *ours.parameters()], [x_theirs, *theirs.parameters()], strict=True):
        assert_close(own.grad, other.grad, precision, least_scale=other.grad.abs().max().item())


@pytest.mark.parametrize(
    ("name", "shape", "settings"),
    [
        ("LSTM", (3, 6, 5), {"num_layers": 2, "batch_first": True, "bidirectional": True, "proj_size": 4}),
        ("LSTM", (6, 3, 5), {"num_layers": 3, "bias": False}),
        ("LSTM", (3, 5), {"batch_first": True}),
        ("GRU", (1, 5), {"bias": False, "bidirectional": True}),
        ("LSTMCell", (5,), {}),
        ("GRUCell", (3, 5), {}),
    ],
)
def test_each_option_matches_pytorch(name, shape, settings):
    compare(*twins(name, 5, 7, **settings), shape)


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_stacked_layers_match_pytorch(device, name):
    compare(*twins(name, 5, 7, num_layers=2, bidirectional=True), (6, 3, 5))


@pytest.mark.parametrize("part", range(3))
def test_each_result_alone_has_a_gradient(part):
    compare(*twins("LSTM", 5, 7), (6, 3, 5), slice(part, part + 1))


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
@pytest.mark.parametrize("deterministic", [False, True])
def test_long_and_wide_sequences_match(name, deterministic):
    frit.set_deterministic(deterministic)
    compare(*twins(name, 33, 130), (150, 17, 33))


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_dropout_acts_between_layers_while_training(device, name):
    ours, theirs = twins(name, 5, 7, num_layers=2, dropout=1.0)
    compare(ours.eval(), theirs.eval(), (6, 3, 5))
    x = torch.randn(6, 3, 5)
    for found, wanted in zip(flat(ours.train()(to_frit(x))), flat(theirs.train()(x.double())), strict=True):
        assert_close(found, wanted)


@pytest.mark.parametrize(("name", "dtype"), [("LSTM", frit.bfloat16), ("GRU", frit.float16)])
def test_autocast_runs_them_in_16_bits(device, name, dtype):
    ours, theirs = twins(name, 5, 8)
    ours.register_forward_hook(lambda layer, args, result: dtypes.update(part.dtype for part in flat(result)))
    dtypes = set()
    with frit.autocast(dtype):
        compare(ours, theirs, (6, 3, 5), precision=dtype.name)
    assert dtypes == {dtype}
    assert ours.weight_hh_l0.grad.dtype == frit.float32


def test_saturated_gates_and_empty_batches(device):
    for name in ["LSTM", "GRU"]:
        ours, _ = twins(name, 5, 7)
        x = (frit.randn(6, 3, 5) * 1e4).requires_grad_()
        ours(x)[0].sum().backward()
        assert all(frit.isfinite(leaf.grad).all() for leaf in [x, *ours.parameters()])
        ours.zero_grad()
        output = ours(frit.zeros(6, 0, 5))[0]
        assert output.shape == (6, 0, 7)
        output.sum().backward()
        assert not ours.weight_hh_l0.grad.any()


def test_a_sequence_may_be_fed_in_pieces_or_checkpointed():
    layer, x = nn.LSTM(5, 7), frit.randn(6, 3, 5)
    layer(x)[0].sum().backward()
    wanted = layer.weight_hh_l0.grad.numpy()
    layer.zero_grad()
    first, state = layer(x[:3])
    (first.sum() + layer(x[3:], state)[0].sum()).backward()
    assert_close(layer.weight_hh_l0.grad, wanted)
    layer.zero_grad()
    frit.autograd.checkpoint(lambda given: layer(given)[0], x).sum().backward()
    assert_close(layer.weight_hh_l0.grad, wanted)


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_a_step_takes_one_product_and_one_fused_kernel_each_way(device, name, default_limits):
    layer = getattr(nn, name)(5, 7)

    def kernels(steps, trains):
        x = frit.randn(steps, 3, 5)
        frit.eval(x)
        layer.zero_grad()
        with counting() as counted:
            loss = layer.requires_grad_(trains)(x)[0].sum()
            if trains:
                loss.backward()
            frit.eval(loss)
        return counted.kernels_launched

    # Under WebGPU's default limits a kernel has eight bindings, so the fused one is cut into several.
    most = 4 if default_limits and device.type == "webgpu" else 1
    assert 2 * 4 <= kernels(10, False) - kernels(6, False) <= (1 + most) * 4
    assert 4 * 4 <= kernels(10, True) - kernels(6, True) <= 2 * (1 + most) * 4


def test_they_start_as_in_pytorch_and_pickle():
    layer = nn.LSTM(30, 100, 2, proj_size=40)
    for weight in layer.parameters():
        assert 0.97 < abs(weight).max().item() * math.sqrt(100) <= 1
    x = frit.randn(2, 30)
    assert_equal(pickle.loads(pickle.dumps(layer))(x)[0], layer(x)[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.LSTM(3, 0), "must all be positive"),
        (lambda: nn.LSTM(3, 4, proj_size=4), "below hidden_size 4"),
        (lambda: nn.GRU(3, 4, proj_size=2), "only an LSTM"),
        (lambda: nn.GRU(3, 4, 2, dropout=1.5), "between 0 and 1"),
        (lambda: nn.LSTM(3, 4)(frit.zeros(5, 2, 4)), r"LSTM: needs an input \[length, batch, 3\]"),
        (lambda: nn.LSTM(3, 4)(frit.zeros(0, 2, 3)), "has no steps"),
        (lambda: nn.LSTM(3, 4)(frit.zeros(5, 2, 3), frit.zeros(2, 2, 4)), r"pair \(h, c\)"),
        (lambda: nn.GRU(3, 4, 2)(frit.zeros(5, 3), frit.zeros(2, 1, 4)), r"h of shape \[2, 4\], not \[2, 1, 4\]"),
        (lambda: nn.GRUCell(3, 4)(frit.zeros(5, 2, 3)), r"GRUCell: needs an input \[batch, 3\]"),
        (lambda: nn.LSTMCell(3, 4)(frit.zeros(2, 3).long()), "floating-point"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(frit.Error, match=message):
        call()
