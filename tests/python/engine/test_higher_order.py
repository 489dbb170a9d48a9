"""Second and forward derivatives of every row of the table, against PyTorch in float64."""

import zlib

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import frit
from support import assert_close, has, is_inexact, to_frit
from table_support import CASES, draw, in_double

# PyTorch has no second derivative of grid_sample, so test_image_functions.py checks it by differences.
DIFFERENTIABLE = [
    case
    for case in CASES
    if case.dtypes[0] in ("float32", "complex64")
    and 0 not in case.constants
    and not case.name.startswith("grid_sample")
]


def first(result):
    return result[0] if isinstance(result, tuple | list) else result


def derivatives(library, function, inputs, seed, directions):
    """The gradient, differentiated along `directions` by the inputs and by the seed. The latter is the forward one."""
    leaves = [x for x in inputs if x.requires_grad]
    gradients = library.autograd.grad(first(function(*inputs)), leaves, seed, create_graph=True, allow_unused=True)
    used = [(g, v) for g, v in zip(gradients, directions, strict=True) if g is not None and g.requires_grad]
    found = [None] * (len(leaves) + 1)
    if used:
        outputs, seeds = zip(*used, strict=True)
        found = library.autograd.grad(outputs, [*leaves, seed], seeds, allow_unused=True)
    return [library.zeros_like(x) if g is None else g for g, x in zip(found, [*leaves, seed], strict=True)]


def pytest_generate_tests(metafunc):
    pairs = [
        pytest.param(device, case, id=f"{device}-{case.name}")
        for device in metafunc.config.devices
        for case in DIFFERENTIABLE[:: 6 if device in metafunc.config.sampled_devices else 1]
    ]
    metafunc.parametrize(("device", "case"), pairs, indirect=["device"])


def test_second_derivatives(device, case):
    torch.manual_seed(zlib.crc32(case.name.encode()))
    double = {"float32": "float64", "complex64": "complex128"}[case.dtypes[0]]
    dtype = getattr(torch, double if has(device, double) else case.dtypes[0])
    shapes = min(case.shapes, key=lambda shapes: torch.Size(shapes[0]).numel())
    drawn = [draw(case, i, shape, dtype, False, shapes) for i, shape in enumerate(shapes)]
    ours = [to_frit(x, requires_grad=case.differentiates(i, x)) for i, x in enumerate(drawn)]
    exact = [in_double(x).requires_grad_(case.differentiates(i, x)) for i, x in enumerate(drawn)]
    value = first(case.run(*ours))
    assert value.requires_grad == is_inexact(value)
    if not value.requires_grad:
        return
    seed = torch.randn(value.shape, dtype=torch.complex64 if value.is_complex() else torch.float32)
    seed = seed.to(getattr(torch, value.dtype.name))
    directions = [torch.randn_like(x).to(own.dtype) for x, own in zip(exact, drawn, strict=True) if x.requires_grad]

    actual = derivatives(frit, case.run, ours, to_frit(seed, requires_grad=True), list(map(to_frit, directions)))
    with sdpa_kernel(SDPBackend.MATH):
        wide = seed.to(first(case.reference(*exact)).dtype).requires_grad_()
        expected = derivatives(torch, case.reference, exact, wide, list(map(in_double, directions)))
    coarsest = max(ours[0].dtype, value.dtype, key=lambda dtype: frit.finfo(dtype).eps).name
    for result, wanted in zip(actual, expected, strict=True):
        # Terms of about this size cancel in it.
        assert_close(result, in_double(wanted), coarsest, least_scale=4 * max(seed.numel() / wanted.numel(), 1) ** 0.5)
