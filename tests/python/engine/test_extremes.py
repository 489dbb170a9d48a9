"""Numbers at the ends of a dtype's range, and spellings that the two peers read differently."""

import copy
import operator
import random

import numpy as np
import pytest
import scipy.spatial.distance
import scipy.stats
import torch

import frit
from frit import nn
from support import assert_close, assert_equal, is_sampled, to_frit

F = nn.functional
DATA = np.float32([[1, 2, 7, -3], [2, -1, 5, 4], [0.5, 3, 1, 1]])
SQUARING = {
    "norm": (frit.linalg.norm, np.linalg.norm),
    "norm of order 3": (lambda x: frit.linalg.vector_norm(x, ord=3, axis=1), lambda x: np.linalg.norm(x, 3, 1)),
    "norm of order -2": (lambda x: frit.linalg.vector_norm(x, ord=-2, axis=1), lambda x: np.linalg.norm(x, -2, 1)),
    "std": (lambda x: frit.std(x, axis=1), lambda x: x.std(1)),
    "normalize": (lambda x: F.normalize(x, eps=0), lambda x: x / np.linalg.norm(x, axis=1, keepdims=True)),
    "corrcoef": (frit.corrcoef, np.corrcoef),
    "skew": (lambda x: frit.skew(x, axis=1), lambda x: scipy.stats.skew(x, 1)),
    "kurtosis": (lambda x: frit.kurtosis(x, axis=1), lambda x: scipy.stats.kurtosis(x, 1)),
    "euclidean": (frit.pdist, scipy.spatial.distance.pdist),
    "cosine": (lambda x: frit.pdist(x, metric="cosine"), lambda x: scipy.spatial.distance.pdist(x, "cosine")),
}


@pytest.mark.parametrize("name", SQUARING)
def test_squares_do_not_leave_the_range_before_the_result(device, name):
    ours, theirs = SQUARING[name]
    for scale in (1e25, 1e-25):
        x = DATA * np.float32(scale)
        assert_close(ours(frit.asarray(x)), theirs(x.astype(np.float64)))


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm", "group_norm"])
def test_normalizing_huge_numbers(device, name):
    arguments = [2] if name == "group_norm" else [(4,)]
    theirs = (torch.tensor(DATA) * 1e25).double().requires_grad_()
    ours = to_frit(theirs.float(), requires_grad=True)
    results = [getattr(lib.nn.functional, name)(x, *arguments) for lib, x in ((frit, ours), (torch, theirs))]
    for result in results:
        result[0, 1].backward()
    assert_close(*results)
    assert_close(ours.grad * 1e25, theirs.grad * 1e25, least_scale=1)


@pytest.mark.parametrize(("scale", "shift"), [(1e25, 0), (1, 1e3)])
def test_group_norm_of_channels_last_images_far_from_one(device, scale, shift):
    theirs = (torch.randn(2, 7, 9, 6) * scale + shift).double().requires_grad_()
    ours = to_frit(theirs.float(), requires_grad=True)
    results = [lib.nn.functional.group_norm(x.permute(0, 3, 1, 2), 2) for lib, x in ((frit, ours), (torch, theirs))]
    for result in results:
        result[0, 1, 2].sum().backward()
    # A float32 mean of 1,000 is itself rounded by up to 3e-5.
    assert_close(*results, least_scale=shift / 50)
    assert_close(ours.grad * scale, theirs.grad * scale, least_scale=max(1, shift / 50))


def test_norms_at_the_ends_of_float64():
    for scale in (1e200, 1e-200):
        assert_close(
            frit.linalg.vector_norm(frit.asarray(DATA.astype(np.float64) * scale), axis=1) / scale,
            np.linalg.norm(DATA.astype(np.float64), axis=1),
        )


GRADIENTS = {
    "norm": lambda lib, x: lib.linalg.norm(x),
    "std": lambda lib, x: lib.std(x, dim=1),
    "polar factor": lambda lib, x: (parts := lib.linalg.svd(x, full_matrices=False))[0] @ parts[2],
    "atan2": lambda lib, x: lib.atan2(x[0], x[1]),
    "asinh": lambda lib, x: lib.asinh(x),
}


@pytest.mark.parametrize("scale", [1e25, 1e-25])
@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients_at_extreme_scales(name, scale):
    theirs = (torch.tensor(DATA) * scale).double().requires_grad_()
    ours = to_frit(theirs.float(), requires_grad=True)
    for lib, x in ((frit, ours), (torch, theirs)):
        GRADIENTS[name](lib, x).reshape(-1)[-1].backward()
    assert_close(ours.grad, theirs.grad)


def test_whole_numbers_keep_their_digits(device):
    for ends in [(0, 26, 23), (-7, 7, 6), (2**40 + 1, 2**40 + 9, 3), (0, 2**24 + 1, 2), (5, 9, 1), (0, 1, 0)]:
        assert_equal(frit.linspace(*ends, dtype=frit.int64), np.linspace(*ends, dtype=np.int64))
    assert frit.linspace(0, 2**63 - 1, 2, dtype=frit.int64).tolist() == [0, 2**63 - 1]
    assert frit.arange(2.0**30 + 1, 2.0**30 + 3, dtype=frit.int32).tolist() == [2**30 + 1, 2**30 + 2]


def test_counts_do_not_wrap():
    huge = frit.ones(1, dtype=frit.int8).expand(2**56)
    for call in (lambda: frit.repeat(frit.ones(4), frit.full((4,), 2**62)), lambda: frit.concat([huge] * 256)):
        with pytest.raises(frit.ShapeError):
            call()


def test_no_compiler_simplifies_nan_or_rounding_away(device):
    x, small, one = frit.asarray([np.nan, -np.inf]), frit.asarray([0.1]), frit.asarray([1.0])
    assert (x - x).isnan().all() and ((x > 0).float() * x).isnan().all() and (x * 0).isnan().all()
    assert ((small + one) - one).item() == (np.float32(0.1) + np.float32(1)) - np.float32(1)


@pytest.mark.parametrize("name", ["Adam", "AdamW", "RMSprop"])
def test_small_gradients_of_float16_parameters(device, name, pytestconfig):
    for gradient in [1e-4] if is_sampled(device, pytestconfig) else [1e-4, 1e-2, 1e3]:
        ours, theirs = nn.Parameter(frit.ones(1, dtype=frit.float16)), nn.Parameter(frit.ones(1))
        for p in (ours, theirs):
            p.grad = frit.full_like(p, gradient)
            getattr(frit.optim, name)([p], lr=1e-2).step()
        assert_close(ours, theirs)


def test_huge_gradients():
    p = nn.Parameter(frit.ones(2))
    p.grad = frit.asarray([3e30, 4e30])
    frit.optim.RMSprop([p], centered=True).step()
    assert p.isfinite().all() and nn.utils.clip_grad_norm_([p], 5).item() == pytest.approx(5e30)
    assert p.grad.tolist() == pytest.approx([3, 4])


def test_a_row_that_a_large_number_masks_wholly(device):
    inputs = [torch.randn(1, 2, 64, 16, requires_grad=True) for _ in range(3)]
    ours, mask = [to_frit(x, requires_grad=True) for x in inputs], torch.zeros(64, 64)
    mask[3] = -1e9
    query, key, value = inputs
    (torch.softmax(query @ key.mT / 4 + mask, -1) @ value).square().sum().backward()
    F.scaled_dot_product_attention(*ours, to_frit(mask)).square().sum().backward()
    for mine, theirs in zip(ours, inputs, strict=True):
        assert_close(mine.grad, theirs.grad)


def test_reading_a_value_changes_no_bit_in_deterministic_mode():
    frit.set_deterministic(True)
    x, gradients = frit.randn(16, 6, 29), []
    for reads in (False, True):
        weight = frit.ones(6, requires_grad=True)
        y = F.group_norm(x, 6, weight)
        if reads:
            y.numpy()
        (y * x).sum().backward()
        del y
        gradients.append(weight.grad.numpy())
    assert_equal(*gradients)


PYTORCH_SPELLINGS = [
    lambda lib, x: lib.max(x, dim=1),
    lambda lib, x: lib.min(x, 0, keepdim=True),
    lambda lib, x: lib.sort(x, dim=0, descending=True),
    lambda lib, x: [lib.std(x, dim=1), lib.var(x, 0, keepdim=True), lib.var(x, dim=0, correction=0)],
]


@pytest.mark.parametrize("call", PYTORCH_SPELLINGS)
def test_dim_has_pytorch_s_meaning(call):
    for ours, theirs in zip(call(frit, frit.asarray(DATA)), call(torch, torch.tensor(DATA)), strict=True):
        assert_close(ours, theirs)


def test_calls_that_could_mean_either_raise():
    with pytest.raises(frit.ValueError, match="empty dim"):
        frit.sum(frit.ones(2), dim=())
    with pytest.raises(frit.ValueError, match="multinomial"):
        frit.multinomial(frit.asarray([np.nan, 1]), 1).tolist()


def complex_adam(lib):
    p = lib.nn.Parameter(lib.asarray(np.complex64([1 + 2j])))
    p.grad = lib.asarray(np.complex64([3 - 0.5j]))
    lib.optim.Adam([p], lr=0.1).step()
    return p


def momentum_turned_on_later(lib):
    p = lib.nn.Parameter(lib.ones(1))
    optimizer = lib.optim.SGD([p], lr=0.1)
    for momentum in (0, 0.9, 0.9):
        optimizer.param_groups[0]["momentum"], p.grad = momentum, lib.ones(1)
        optimizer.step()
    return p


def copied_with_its_parameter(lib):
    original = lib.nn.Parameter(lib.ones(1))
    p, optimizer = copy.deepcopy((original, lib.optim.SGD([original], lr=0.1)))
    p.grad = lib.ones(1)
    optimizer.step()
    return lib.stack([p, original])


def decoupled_decay_from_a_state(lib):
    saved = torch.optim.Adam([torch.ones(1)], lr=0.1, weight_decay=0.5, decoupled_weight_decay=True).state_dict()
    p = lib.nn.Parameter(lib.ones(1))
    optimizer, p.grad = lib.optim.Adam([p]), lib.ones(1)
    optimizer.load_state_dict(saved)
    optimizer.step()
    return p


def no_warm_up(lib):
    optimizer, schedules = lib.optim.SGD([lib.nn.Parameter(lib.ones(1))], lr=0.1), lib.optim.lr_scheduler
    parts = [schedules.LinearLR(optimizer, 0.1, total_iters=0), schedules.CosineAnnealingLR(optimizer, 5)]
    schedules.SequentialLR(optimizer, parts, [0])
    return lib.asarray(optimizer.param_groups[0]["lr"])


@pytest.mark.parametrize(
    "program",
    [complex_adam, momentum_turned_on_later, copied_with_its_parameter, decoupled_decay_from_a_state, no_warm_up],
)
def test_optimizers_as_in_pytorch(program):
    assert_close(program(frit), program(torch))


def test_random_expressions_keep_their_nans(device, pytestconfig):
    special = np.float32([np.nan, np.inf, -np.inf, 0, 1, -2])
    inputs = [grid.ravel() for grid in np.meshgrid(special, special)]
    steps = [
        *(operator.add, operator.sub, operator.mul, operator.truediv),
        *(lambda a, b: -a, lambda a, b: (a > 0) * b, lambda a, b: a * 2.0, lambda a, b: abs(a)),
    ]
    for seed in range(4 if is_sampled(device, pytestconfig) else 40):
        results = []
        for values in ([frit.asarray(x) for x in inputs], list(inputs)):
            chance = random.Random(seed)
            with np.errstate(all="ignore"):
                for _ in range(16):
                    values.append(chance.choice(steps)(*chance.choices(values[:2] + values[-2:], k=2)))
            results.append(values)
        for ours, theirs in zip(*results, strict=True):
            assert_equal(np.isnan(ours.numpy()), np.isnan(theirs))


@pytest.mark.parametrize("is_masked", [False, True])
def test_attention_with_very_low_scores_has_finite_gradients(device, is_masked):
    """These make cuDNN before 9.26 give NaN on Hopper."""
    query, key, value = (frit.randn(1, 1, 64, 64) / 10 for _ in range(3))
    query[..., 0], key[..., 0] = 2, -500
    query = query.bfloat16().requires_grad_()
    mask = frit.tril(frit.ones(64, 64)) > 0 if is_masked else None
    F.scaled_dot_product_attention(query, key.bfloat16(), value.bfloat16(), mask).sum().backward()
    assert query.grad.isfinite().all()
