"""Accuracy over whole ranges, exact conversions, and random numbers."""

import operator

import numpy as np
import pytest
import torch
from scipy import special, stats

import frit
from frit.nn import functional as F
from support import assert_close, assert_equal, has, to_frit


def spread(low, high, signed=True):
    sizes = np.geomspace(low, high, 20001)
    return np.concatenate([sizes, -sizes]) if signed else sizes


# The function, its inputs, and the largest relative error in units of 2^-23.
FUNCTIONS = [
    ("exp", spread(1e-9, 8), 8),
    ("exp", spread(8, 87), 80),  # A GPU rounds x log2(e) first.
    ("expm1", spread(1e-30, 8), 8),
    ("log", spread(1e-37, 1e38, False), 4),
    ("log", 1 + spread(1e-7, 0.5), 4),
    ("log2", spread(1e-37, 1e38, False), 4),
    ("log1p", np.concatenate([spread(1e-30, 0.999), spread(1, 1e38, False)]), 4),
    ("sqrt", spread(1e-37, 1e38, False), 1),
    ("reciprocal", spread(1e-37, 1e37), 1),
    *((name, spread(1e-20, 1e38), 4) for name in ["sin", "cos", "atan", "tanh", "erf", "asinh"]),
    *((name, spread(1e-20, 1), 4) for name in ["asin", "acos"]),
    *((name, spread(1e-20, 8), 8) for name in ["sinh", "cosh"]),
    ("acosh", 1 + spread(1e-7, 1e38, False), 4),
    ("atanh", spread(1e-20, 0.9999), 4),
]


@pytest.mark.parametrize(("name", "inputs", "units"), FUNCTIONS, ids=[row[0] for row in FUNCTIONS])
def test_relative_error(device, name, inputs, units):
    inputs = inputs.astype(np.float32)
    reference = special.erf if name == "erf" else getattr(np, name)
    result = getattr(frit, name)(frit.asarray(inputs)).numpy()
    np.testing.assert_allclose(result, reference(inputs.astype(np.float64)), rtol=units * 2.0**-23)


def test_exact_results_are_exact(device):
    n = np.arange(1, 4097, dtype=np.float32)
    assert_equal(frit.asarray(n * n[::-1]) / frit.asarray(n), n[::-1])
    assert_equal(frit.sqrt(frit.asarray(n * n)), n)
    assert_equal(frit.log2(frit.asarray(2.0 ** np.arange(-120, 120), dtype=frit.float32)), np.arange(-120, 120))


def test_float_division_follows_numpy(device):
    values = np.array([0, -0.0, 0.1, -1, 3, 7.5, -1e-20, 1e10, 3e38, np.inf, -np.inf, np.nan], np.float32)
    a, b = values[:, None], values[None]
    with np.errstate(all="ignore"):
        for name in ["remainder", "floor_divide", "divide", "atan2"]:
            result = getattr(frit, name)(frit.asarray(a), frit.asarray(b)).numpy()
            expected = getattr(np, name)(a, b)
            if name == "floor_divide":  # The array API standard differs from NumPy here.
                expected = np.where(np.isinf(a) | np.isinf(b), a / b, expected)
            np.testing.assert_allclose(result, expected, rtol=3e-7, atol=1.2e-38, err_msg=name)


SIGNED = [
    *("abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos", "cosh", "exp", "exp2", "expm1"),
    *("floor", "log", "log1p", "log2", "log10", "negative", "reciprocal", "round", "sin", "sinh", "sqrt", "square"),
    *(
        "tan",
        "tanh",
        "trunc",
        "add",
        "subtract",
        "multiply",
        "divide",
        "remainder",
        "pow",
        "atan2",
        "copysign",
        "hypot",
    ),
    *("logaddexp", "sign"),
]


@pytest.mark.parametrize("name", SIGNED)
def test_zeros_and_infinities_have_the_right_sign(device, name):
    for dtype in [dtype for dtype in ["float32", "float64"] if has(device, dtype)]:
        values = np.array([0, -0.0, 0.25, -0.25, 1, -1, 2, -3, np.inf, -np.inf, np.nan], dtype)
        inputs = [values[:, None], values][: getattr(getattr(np, name), "nin", 1)]
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(*inputs)
        result = getattr(frit, name)(*map(frit.asarray, inputs)).numpy()
        np.testing.assert_allclose(result, expected, rtol=1e-6)
        np.testing.assert_array_equal(result[inputs[0].ravel() == 0] == 1, expected[inputs[0].ravel() == 0] == 1)
        np.testing.assert_array_equal(np.signbit(result) | np.isnan(result), np.signbit(expected) | np.isnan(result))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_floats_convert_exactly(device, dtype):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(getattr(torch, dtype)).float()
    every = every[(every.abs() > 1e-37) | (every == 0) | every.isnan()]
    ties = (every[1:] + every[:-1]) / 2
    inputs = torch.cat([every, ties, ties.nextafter(ties * 2), ties.nextafter(ties * 0), torch.tensor([65520, 1e9])])
    narrow = to_frit(inputs).to(frit.DType[dtype])
    in_registers = narrow.float()
    frit.eval(narrow, in_registers)
    for result in (narrow.float(), in_registers):
        assert_equal(result, inputs.to(getattr(torch, dtype)).float())


def test_int64_arithmetic_uses_all_bits(device):
    generator = np.random.default_rng(0)
    a, b = (generator.integers(-(2**63), 2**63, 4000) >> generator.integers(0, 63, 4000) for _ in range(2))
    b[b == 0] = 1
    x, y = frit.asarray(a), frit.asarray(b)
    for name in ["add", "subtract", "multiply", "floor_divide", "remainder", "maximum", "less", "bitwise_xor"]:
        assert_equal(getattr(frit, name)(x, y), getattr(np, name)(a, b))
    assert_equal(x << (y & 63), a << (b & 63))
    assert_equal(x >> (y & 63), a >> (b & 63))
    assert_equal(x.sum(), a.sum())
    assert_equal(x.float(), a.astype(np.float32))
    assert_equal((x // 2).float().long(), (a // 2).astype(np.float32).astype(np.int64))


def test_creation(device):
    assert_equal(frit.arange(10, -3, -4), np.arange(10, -3, -4))
    assert_equal(frit.arange(2**40, 2**40 + 3), np.arange(2**40, 2**40 + 3))
    assert_close(frit.arange(0, 1, 0.1), np.arange(0, 1, 0.1))
    assert_close(frit.linspace(-1, 3, 7), np.linspace(-1, 3, 7))
    assert_equal(frit.linspace(2, 3, 1), [2])
    assert_equal(frit.eye(2, 3), np.eye(2, 3))
    assert_equal(frit.full(2, 0.5, dtype=frit.bool), [True, True])


def philox(seed, stream, position):
    """Philox4x32-10, as published by Salmon, Moraes, Dror and Shaw."""
    x, key = [position % 2**32, position >> 32, stream % 2**32, stream >> 32], [seed % 2**32, seed >> 32]
    for _ in range(10):
        low, high = divmod(0xD2511F53 * x[0], 2**32), divmod(0xCD9E8D57 * x[2], 2**32)
        x = [high[0] ^ x[1] ^ key[0], high[1], low[0] ^ x[3] ^ key[1], low[1]]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return x


def test_draws_are_philox_counted_at_the_call(device, mode):
    assert philox(0, 0, 0) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    frit.manual_seed(2**40 + 5)
    draws = [frit.rand(37), frit.rand(37)]
    for stream in (1, 0):
        assert_equal(
            draws[stream], [(philox(2**40 + 5, stream, i // 2)[i % 2 * 2 + 1] >> 8) / 2**24 for i in range(37)]
        )


def test_uniform_and_integer_draws_match_the_cpu(device):
    def draws(place):
        frit.manual_seed(7)
        return frit.uniform(5000, -0.3, 1.7, device=place), frit.randint(-5, 10**12, 5000, device=place)

    for here, on_cpu in zip(draws(device), draws("cpu"), strict=True):
        assert_equal(here, on_cpu)


def test_distributions(device):
    assert stats.kstest(frit.uniform(100_000, 2, 5).numpy(), "uniform", (2, 3)).pvalue > 1e-3
    assert stats.kstest(frit.normal(100_000, 1, 3).numpy(), stats.norm(1, 3).cdf).pvalue > 1e-3
    assert stats.kstest(frit.randn(100_000, dtype=frit.float64, device="cpu").numpy(), "norm").pvalue > 1e-3
    assert stats.chisquare(np.bincount(frit.randint(0, 7, 70_000).numpy())).pvalue > 1e-3
    assert frit.rand(100_000, dtype=frit.bfloat16).max().item() < 1


def test_dropout_scales_and_its_gradient_has_the_same_mask(device, mode):
    x = frit.ones(50_000, requires_grad=True)
    y = F.dropout(x, 0.2)
    y.sum().backward()
    assert_equal(x.grad, y)
    assert set(np.unique(y.numpy())) == {0, 1.25}
    assert abs(y.mean().item() - 1) < 0.01
    assert (F.dropout(x, 0.2) != y).any()
    assert_equal(F.dropout(x, 1.0), np.zeros(50_000))
    assert_equal(F.dropout(x, 0.2, training=False), x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_cpus_remainder_and_floor_division_are_numpys_to_the_bit(dtype):
    """Near a multiple of the divisor, the rounded quotient is one too large."""
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    special = np.array([0, 1, 0.3, limits.smallest_subnormal, limits.tiny, limits.max, np.inf, np.nan], dtype)
    pairs = [np.stack(np.meshgrid(*[np.concatenate([special, -special])] * 2)).reshape(2, -1).repeat(16, axis=1)]
    for bits in (1, 4, 12, limits.nmant - 1, limits.nmant + 3):
        for scale in (1, limits.tiny, limits.max / 2.0 ** (bits + 4)):
            b = (rng.normal(size=2000) * scale).astype(dtype)
            multiples = (b * rng.integers(-(2**bits), 2**bits, 2000)).astype(dtype)
            pairs += [np.stack([a, b]) for a in (multiples, np.nextafter(multiples, 0), multiples + b / 3)]
    a, b = np.concatenate(pairs, axis=1)
    for operation in (operator.mod, operator.floordiv):
        with np.errstate(all="ignore"):
            expected = operation(a, b)
            if operation is operator.floordiv:  # The array API standard differs from NumPy here.
                expected = np.where(np.isinf(a) | np.isinf(b), a / b, expected)
        found = operation(frit.asarray(a), frit.asarray(b)).numpy()
        np.testing.assert_array_equal(found, expected)
        assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()
