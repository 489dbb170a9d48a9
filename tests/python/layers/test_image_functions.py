"""Sampling at a grid, wide resizing filters and non-maximum suppression."""

import itertools
import math

import pytest
import torch
from torch.nn import functional as T

import frit
from frit.nn import functional as F
from support import assert_close, assert_equal, to_frit


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_every_padding_gives_pytorchs_values_and_gradients(mode):
    for padding, corners, size in itertools.product(["zeros", "border", "reflection"], [False, True], [(5, 7), (1, 2)]):
        theirs = [torch.randn(2, 3, *size).double(), 2 * torch.randn(2, 4, 6, 2).double()]
        ours = [to_frit(x, requires_grad=True) for x in theirs]
        actual = F.grid_sample(*ours, mode, padding, corners)
        expected = T.grid_sample(*(x.requires_grad_() for x in theirs), mode, padding, corners)
        actual.square().sum().backward()
        expected.square().sum().backward()
        assert_close(actual, expected)
        for mine, other in zip(ours, theirs, strict=True):
            assert_close(mine.grad, other.grad, least_scale=1)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_sampling_has_second_derivatives(mode):
    inputs = [frit.randn(shape, dtype=frit.float64, requires_grad=True) for shape in [(1, 2, 3, 4), (1, 2, 3, 2)]]
    assert frit.gradcheck(lambda x, grid: F.grid_sample(x, grid, mode), inputs, order=2)


def test_padding_with_zeros_shows_nothing_of_the_edge(device):
    image = frit.full((1, 1, 2, 2), math.nan)
    grid = frit.asarray([[[[5.0, 0], [math.inf, 0], [0, -math.inf]]]])
    assert F.grid_sample(image, grid).tolist() == [[[[0, 0, 0]]]]


def test_the_identity_grid_has_a_gradient_and_keeps_its_digits_under_autocast(device):
    image, theta = torch.randn(1, 2, 4, 512), torch.eye(2, 3)[None]
    ours = to_frit(theta, requires_grad=True)
    with frit.autocast(frit.bfloat16):
        same = F.grid_sample(to_frit(image), F.affine_grid(ours, image.shape))
    assert_close(same, image.double())
    same.square().sum().backward()
    assert ours.grad.abs().min().item() > 0


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_wide_filters_resize_as_pytorchs_do(mode):
    x = torch.randn(1, 2, 7, 12).double()
    requests = [{"size": (1, 30)}, {"size": (7, 5)}, {"scale_factor": 0.3}, {"scale_factor": (2.6, 0.9)}]
    for request, antialias, corners in itertools.product(requests, [False, True], [False, True]):
        options = request | {"mode": mode, "antialias": antialias, "align_corners": corners}
        assert_close(F.interpolate(to_frit(x), **options), T.interpolate(x, **options))


def greedy_suppression(boxes, scores, threshold):
    areas, kept = (boxes[:, 2:] - boxes[:, :2]).prod(1), []
    for i in scores.argsort(descending=True, stable=True).tolist():
        sides = torch.minimum(boxes[kept, 2:], boxes[i, 2:]) - torch.maximum(boxes[kept, :2], boxes[i, :2])
        shared = sides.clamp(min=0).prod(1)
        if not (shared / (areas[kept] + areas[i] - shared) > threshold).any():
            kept.append(i)
    return torch.tensor(kept, dtype=torch.int64)


@pytest.mark.parametrize("count", [0, 1, 1500])
def test_suppression_keeps_what_the_greedy_loop_keeps(device, count):
    corners = torch.randint(0, 100, (count, 2)).float()
    boxes = torch.cat([corners, corners + torch.randint(0, 30, (count, 2))], 1)
    scores = torch.randint(0, 200, (count,)).float()
    assert_equal(F.nms(to_frit(boxes), to_frit(scores), 0.3141), greedy_suppression(boxes, scores, 0.3141))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.grid_sample(x, x), "does not fit shape"),
        (lambda x: F.grid_sample(x, x[..., :2], padding_mode="wrap"), "not one of zeros"),
        (lambda x: F.grid_sample(x[:, :, :0], x[..., :2]), "without pixels"),
        (lambda x: F.affine_grid(x[0], (2, 1, 4, 4)), "needs theta"),
        (lambda x: F.nms(x[0, 0], x[0, 0, 0], 0.5), "needs boxes"),
        (lambda x: F.rotary(x, width=4), "within that of shape"),
        (lambda x: F.rotary(x, width=2, frequencies=x[0, 0, 0]), "needs 1 frequencies"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(frit.Error, match=message):
        call(frit.zeros(1, 1, 2, 3))
