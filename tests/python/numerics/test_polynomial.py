"""Polynomials against NumPy."""

import numpy as np
import pytest

import frit
from frit.polynomial import from_roots, poly, polymul, polyval, roots
from matrix_support import LIMITS, assert_near, draw, tensor
from matrix_support import dtypes as dtypes
from support import assert_equal, counting


def assert_same_set(actual, expected, limit):
    assert actual.shape == expected.shape
    distances = np.abs(actual.numpy()[:, None] - expected)
    assert np.all(distances.min(0) <= limit * np.abs(expected))
    assert np.all((distances <= limit * np.abs(expected)).any(1))


def test_polyval(device, dtypes):
    for dtype in dtypes:
        p, x, seed = draw((7, 3, 1), dtype), draw((2, 1, 5), dtype, 1), draw((2, 3, 5), dtype, 2)
        coefficients, points = (tensor(data, dtype, requires_grad=True) for data in (p, x))
        result = polyval(coefficients, points)
        assert_near(result, np.polyval(p, x), LIMITS[dtype])
        result.backward(tensor(seed, dtype))
        slope = np.polyval(p[:-1] * np.arange(6, 0, -1)[:, None, None], x)
        assert_near(points.grad, (seed * slope.conj()).sum(1, keepdims=True), LIMITS[dtype])
        by_power = [(seed * x.conj() ** k).sum((0, 2))[:, None] for k in range(6, -1, -1)]
        assert_near(coefficients.grad, np.stack(by_power), LIMITS[dtype])


def test_polyval_is_one_kernel(device, default_limits):
    p, x = tensor(draw(20), "float32"), frit.rand(1000)
    frit.eval(p, x)
    with counting() as counts:
        result = polyval(p, x * 0.5).exp().numpy()
    # Each coefficient counts as a binding, of which WebGPU's default limits allow eight.
    assert counts.kernels_launched == (4 if default_limits and device.type == "webgpu" else 1)
    assert_near(result, np.exp(np.polyval(draw(20, "float32"), x.numpy() * 0.5)), 1e-5)


def test_polyval_of_numbers_lists_and_high_degrees():
    assert_equal(polyval([1, 2, 3], [0, 10]), np.array([3, 123]))
    assert polyval([1, 2, 3], 1j).item() == 2 + 2j
    assert polyval([0.1, 0], tensor(1.0, "float64")).item() == 0.1
    assert_equal(polyval([], frit.ones(2)), np.zeros(2))
    assert_equal(polyval([4], frit.ones(2)), np.full(2, 4))
    assert polyval(frit.asarray([1, -300, 1], dtype=frit.bfloat16), 300).item() == 1
    p, x = draw(3000), np.linspace(-1, 1, 11)
    assert_near(polyval(tensor(p), tensor(x)), np.polyval(p, x), 1e-13)


def test_polymul(device, dtypes):
    for dtype in dtypes:
        a, b, seed = draw((4, 2), dtype), draw(9, dtype, 1), draw((12, 2), dtype, 2)
        first, second = (tensor(data, dtype, requires_grad=True) for data in (a, b))
        result = polymul(first, second)
        assert_near(result, np.stack([np.polymul(p, b) for p in a.T], 1), LIMITS[dtype])
        result.backward(tensor(seed, dtype))
        assert_near(first.grad, np.stack([np.correlate(g, b) for g in seed.T], 1), LIMITS[dtype])
        assert_near(second.grad, sum(np.correlate(g, p) for g, p in zip(seed.T, a.T, strict=True)), LIMITS[dtype])


def test_polymul_of_integers_infinities_and_nothing():
    assert polymul([2**40, 1], [3, 1]).tolist() == [3 * 2**40, 2**40 + 3, 1]
    assert polymul([1.0, 2, 3], [np.inf, 1]).tolist() == [np.inf, np.inf, np.inf, 3]
    assert polymul([], [1, 2]).tolist() == [0, 0]
    assert polymul(2, [0, 1]).tolist() == [0, 2]


def test_long_products_store_no_pairs():
    a, b = (tensor(draw(3000, seed=i), requires_grad=True) for i in range(2))
    frit.reset_peak_bytes()
    before = frit.stats().bytes_in_use
    polymul(a, b).square().sum().backward()
    assert_near(a.grad, 2 * np.correlate(np.polymul(draw(3000), draw(3000, seed=1)), draw(3000, seed=1)), 1e-12)
    assert frit.stats().peak_bytes - before < 1 << 20


def test_roots_and_back(device, dtypes):
    for dtype in dtypes:
        p = draw((6, 2), dtype)
        with counting() as counts:
            found = roots(tensor(p, dtype))
        assert (counts.cpu_fallbacks, found.device) == (device.type != "cpu", device)
        for i in range(2):
            assert_same_set(found[:, i], np.roots(p[:, i]), LIMITS[dtype])
        assert_near(from_roots(found), p / p[0], LIMITS[dtype])


@pytest.mark.parametrize(
    "p", [[0, 0, 1, -3, 2], [1, -1, 0, 0], [1, 0, 1], np.poly([1e-8, 1, 1e8]), np.poly(np.arange(1, 9))], ids=str
)
def test_roots_of_awkward_polynomials(p):
    assert_same_set(roots(tensor(p, "float64")), np.roots(p), 1e-9)


def test_roots_of_constants_and_bad_polynomials():
    for p in ([], [3], [0, 0], [0, 3]):
        assert roots(p).shape == (0,)
    with pytest.raises(frit.LinAlgError, match=r"roots: the polynomial at batch index \[1\] has a leading coefficient"):
        roots(frit.asarray([[1, 0], [2, 1], [1, 1]]))
    with pytest.raises(frit.LinAlgError, match="roots: the polynomial holds NaN"):
        roots([1, np.nan])
    with pytest.raises(frit.ShapeError, match="roots: needs a vector"):
        roots(frit.asarray(1.0))


def test_poly():
    for n in range(10):
        assert_near(poly(tensor(draw(n))), np.atleast_1d(np.poly(draw(n))), 1e-14)
    unity = np.exp(2j * np.pi * np.arange(256) / 256)
    assert_near(poly(tensor(unity)), np.array([1, *[0] * 255, -1]), 1e-12)
    for dtype in ("float64", "complex128"):
        a = draw((2, 4, 4), dtype)
        assert poly(tensor(a)).dtype == frit.DType[dtype]
        assert_near(poly(tensor(a)), np.stack([np.poly(matrix) for matrix in a], 1), 1e-13)
    with pytest.raises(frit.ShapeError, match="poly: needs square matrices"):
        poly(frit.ones((2, 3)))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (polyval, [(4, 2), (3, 1)]),
        (polyval, [(1,), ()]),
        (polymul, [(2, 2), (4,)]),
        (from_roots, [(5,)]),
        (poly, [(3, 3)]),
        (lambda p: frit.exp(roots(p) / 4).sum(0), [(4, 2)]),
    ],
)
def test_gradients_of_two_orders(function, shapes, dtype):
    frit.gradcheck(function, [tensor(draw(shape, dtype, i + 3)) for i, shape in enumerate(shapes)], order=2)


def test_gradient_of_a_defective_matrix_polynomial():
    frit.gradcheck(poly, [tensor([[2.0, 1], [0, 2]])])
