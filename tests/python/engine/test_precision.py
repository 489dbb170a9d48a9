"""Autocast, TF32, the gradient scaler and clipping."""

import math
import threading

import numpy as np
import pytest
import torch

import frit
from frit.nn import functional as F
from support import assert_close, assert_equal, counting, to_frit, values


@pytest.mark.parametrize("dtype", [frit.bfloat16, frit.float16])
def test_autocast_follows_pytorchs_lists(device, dtype):
    x, images = frit.rand(4, 4), frit.rand(1, 4, 4, 4)
    narrow = x.to(dtype)
    with frit.autocast(dtype):
        products = [x @ x, F.linear(x, x, x[0]), F.conv2d(images, images), F.scaled_dot_product_attention(x, x, x)]
        untouched = [narrow * 2, F.gelu(narrow), narrow.mean(), narrow.tanh()]
        wide = [
            narrow.exp(),
            narrow.log(),
            narrow**2,
            narrow**1.5,
            narrow.sum(),
            narrow.softmax(0),
            narrow + x,
            x.sin(),
        ]
        wide += [F.layer_norm(narrow, 4), F.rms_norm(narrow, 4), F.mse_loss(narrow, narrow), F.log_softmax(narrow, 0)]
        wide += [F.cross_entropy(narrow, frit.arange(4)), narrow.prod(), frit.rsqrt(narrow)]
        assert (x.long() @ x.long()).dtype == frit.int64
        with frit.autocast(dtype, enabled=False):
            wide.append(x @ x)
    assert {y.dtype for y in products + untouched} == {dtype} and {y.dtype for y in [*wide, x @ x]} == {frit.float32}
    assert_equal(products[0], narrow @ narrow)


def test_autocast_belongs_to_one_thread_and_takes_only_16_bit_floats():
    seen = []
    with frit.autocast(frit.bfloat16):
        thread = threading.Thread(target=lambda: seen.append(frit.autocast_dtype()))
        thread.start()
        thread.join()
        assert (frit.ones(2, 2).double() @ frit.ones(2, 2).double()).dtype == frit.float64
    assert seen == [None] and frit.autocast_dtype() is None
    for wrong in (frit.float32, "cuda"):
        with pytest.raises(frit.DTypeError, match="bfloat16"), frit.autocast(wrong):
            pass


def test_master_weights_stay_wide(device):
    layer, x = frit.nn.Linear(32, 16), frit.randn(8, 32)
    with frit.autocast(frit.float16):
        layer(x).float().square().sum().backward()
    weight, bias = (torch.tensor(values(p)).half().double().requires_grad_() for p in layer.parameters())
    torch.nn.functional.linear(torch.tensor(values(x)).half().double(), weight, bias).square().sum().backward()
    assert layer.weight.grad.dtype == frit.float32
    assert_close(layer.weight.grad, weight.grad, "float16")


def test_tf32_is_off_unless_asked_for(device):
    a, images, filters = torch.randn(256, 256), torch.randn(8, 64, 16, 16), torch.randn(64, 64, 3, 3)
    exact = [a.double() @ a.double(), torch.conv2d(images.double(), filters.double())]

    def record():
        return [to_frit(a) @ to_frit(a), F.conv2d(to_frit(images), to_frit(filters))]

    plain = record()
    frit.set_tf32(matmul=True, convolution=True)
    for strict, loose, wanted in zip(plain, record(), exact, strict=True):
        errors = [np.linalg.norm(values(x) - values(wanted)) / wanted.norm().item() for x in (strict, loose)]
        assert errors[0] < 2e-6 and errors[1] < 1e-3 and (errors[1] > 2e-5) == (device.type == "cuda")


class HandWritten(frit.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    def step(self):
        with frit.no_grad():
            for p in self.param_groups[0]["params"]:
                p -= self.defaults["lr"] * p.grad


@pytest.mark.parametrize("kinds", [(frit.optim.Adam, torch.optim.Adam), (HandWritten, torch.optim.SGD)])
def test_scaler_follows_pytorch(device, kinds):
    settings = {"init_scale": 8.0, "growth_interval": 2}
    ours, theirs = frit.nn.Parameter(frit.ones(3)), torch.nn.Parameter(torch.ones(3))
    sides = [
        (ours, kinds[0]([ours], lr=0.1), frit.amp.GradScaler(device, **settings), frit.nn),
        (theirs, kinds[1]([theirs], lr=0.1), torch.amp.GradScaler("cpu", **settings), torch.nn),
    ]
    for i, factor in enumerate([1, math.inf, 2, 3, 1, math.nan, 1, 1]):
        for parameter, optimizer, scaler, nn in sides:
            optimizer.zero_grad()
            scaler.scale((parameter * parameter).sum() * factor).backward()
            if i % 2:
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_([parameter], 2)
            scaler.step(optimizer)
            scaler.update()
        assert sides[0][2].get_scale() == sides[1][2].get_scale()
        assert_close(ours, theirs)
    resumed = frit.amp.GradScaler()
    resumed.load_state_dict(sides[0][2].state_dict())
    assert resumed.get_scale() == sides[1][2].get_scale()


def test_scaler_refuses_a_wrong_order():
    parameter = frit.nn.Parameter(frit.ones(3))
    optimizer, scaler = frit.optim.SGD([parameter]), frit.amp.GradScaler()
    with pytest.raises(frit.ValueError, match="needs a step"):
        scaler.update()
    scaler.unscale_(optimizer)
    with pytest.raises(frit.ValueError, match="unscaled already"):
        scaler.unscale_(optimizer)


@pytest.mark.parametrize(("limit", "kind"), [(1, 2), (1e6, 2), (1, 1), (0.5, 3), (0.5, math.inf)])
def test_clipping_follows_pytorch(device, limit, kind):
    theirs = [
        torch.zeros(shape, dtype=torch.float64, requires_grad=True)
        for shape in [(3, 5), (), (0,), (70000,), (40000,), (2,)]
    ]
    ours = [to_frit(x.float(), requires_grad=True) for x in theirs]
    for mine, reference in zip(ours[:-1], theirs, strict=False):
        reference.grad = torch.randn(reference.shape).double()
        mine.grad = to_frit(reference.grad.float())
    expected = torch.nn.utils.clip_grad_norm_([x for x in theirs if x.numel()], limit, kind)
    assert_close(frit.nn.utils.clip_grad_norm_(ours, limit, kind), expected)
    for mine, reference in zip(ours[:-1], theirs, strict=False):
        assert_close(mine.grad, reference.grad)


def test_a_scaled_and_clipped_step_is_one_plan_of_few_kernels(device, default_limits):
    def kernels_for(count):
        params = [frit.nn.Parameter(frit.randn(8 * (i + 1))) for i in range(count)]
        optimizer, scaler = frit.optim.AdamW(params), frit.amp.GradScaler()
        scaler.scale(params[0].sum())
        for _ in range(2):
            for p in params:
                p.grad = frit.randn(p.shape)
            with counting() as grown:
                scaler.unscale_(optimizer)
                frit.nn.utils.clip_grad_norm_(params, 1)
                scaler.step(optimizer)
                scaler.update()
        assert grown.plans_run == 1
        return grown.kernels_launched

    # Eight bindings split each update into kernels that depend on each other, which no batch can join.
    assert kernels_for(24) <= (4 * 24 if default_limits and device.type == "webgpu" else 8)


def test_autocast_adds_few_kernels_for_the_weights(device, default_limits):
    def step(depth, dtype):
        frit.manual_seed(0)
        weights = [frit.nn.Parameter(frit.randn(32, 32) / 6) for _ in range(depth)]
        optimizer, x = frit.optim.SGD(weights, lr=0.5), frit.randn(32, 32).bfloat16()
        before = [values(weight).copy() for weight in weights]
        with counting() as grown, frit.profile() as profile:
            with frit.autocast(dtype):
                for weight in weights:
                    x = x @ weight
            x.backward(x.detach())
            optimizer.step()
        for weight, old in zip(weights, before, strict=True):
            assert_close(weight, old - 0.5 * values(weight.grad))
        return grown.kernels_launched - sum(k.calls for k in profile.kernels() if k.name.startswith("matmul"))

    besides_products = [step(depth, frit.bfloat16) for depth in (4, 12)]
    assert besides_products[0] == besides_products[1] or device.type == "cpu"
