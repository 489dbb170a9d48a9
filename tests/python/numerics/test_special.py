"""frit.special against SciPy: values over the documented domains, edges, gradients and fusion."""

import itertools

import numpy as np
import pytest
from scipy import special as sp

import frit
from cuda_support import compiles
from frit import special
from special_cases import CASES, Draw
from support import counting, has, values

TOLERANCE = {"float32": 1e-5, "float64": 1e-12}
EDGES = [-np.inf, -3, -2, -0.5, -0.0, 0, 0.5, 1, 3, np.inf, np.nan]
# A software GPU compiles the gradients of these only.
SAMPLE = ("erfinv", "gammaln", "gammainc", "j1", "ellipe")

SHAPES = [0.3, 1, 2, 4.5, 10, 20, 75]
LINE = [-6.3, -2.5, -0.7, 0, 0.4, 1, 2, 4, 8, 11.5]
POSITIVE = [0.2, 1, 2, 3, 4, 8, 11.5]
PROBABILITIES = [0.02, 0.3, 0.5, 0.9]
# Each operand's values for the gradients. They include the points where methods meet, and equal operands.
GRIDS = {
    **dict.fromkeys(["erf", "erfc", "j0", "j1", "i0", "i1", "airy", "fresnel"], (LINE,)),
    **dict.fromkeys(["y0", "y1", "k0", "k1"], (POSITIVE,)),
    **dict.fromkeys(["gamma", "gammaln", "digamma"], ([-4.4, -0.3, *POSITIVE],)),
    **dict.fromkeys(["ellipk", "ellipe"], ([-40, -1, 0, 0.5, 0.9],)),
    **dict.fromkeys(["beta", "betaln"], ([-1.3, *POSITIVE], POSITIVE)),
    **dict.fromkeys(["gammainc", "gammaincc"], (SHAPES, [*SHAPES, 13, 60])),
    **dict.fromkeys(["gammaincinv", "gammainccinv"], (SHAPES, PROBABILITIES)),
    "betainc": (SHAPES, SHAPES, PROBABILITIES),
    "betaincinv": (SHAPES, SHAPES, [0.02, 0.45, 0.9]),  # SciPy's is too rough for differences at a symmetric median.
    "erfinv": ([-0.9, 0, 0.3],),
}


def pytest_generate_tests(metafunc):
    if {"case", "device"} <= set(metafunc.fixturenames):
        sampled = metafunc.config.sampled_devices if "derivatives" in metafunc.function.__name__ else []
        rows = [
            pytest.param(device, case, id=f"{device}-{case}")
            for device in metafunc.config.devices
            for case in CASES
            if device not in sampled or case.name in SAMPLE
        ]
        metafunc.parametrize(("device", "case"), rows, indirect=["device"])


def widths(device):
    return [dtype for dtype in TOLERANCE if has(device, dtype)]


def tensor(data, dtype="float32", **options):
    return frit.asarray(np.asarray(data, dtype), **options)


def grid(*axes):
    return [np.array(column, float) for column in zip(*itertools.product(*axes), strict=True)]


def assert_within(actual, expected, tolerance, floor=0):
    """Relative to the expected value, or to `floor` where that is larger. NaN and infinities must match."""
    with np.errstate(all="ignore"):
        rounded = expected.astype(values(actual).dtype)
        expected = np.where(np.isinf(rounded), rounded, expected)
        scale = np.maximum(np.abs(expected), floor)
        scale = np.where(np.isfinite(scale) & (scale > 0), scale, 1)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(values(actual) / scale, expected / scale, rtol=0, atol=tolerance)


def differenced(function, input, step=5e-4):
    """The derivative of a NumPy function, by a central difference of sixth order."""

    def derivative(*operands):
        size = step * np.clip(np.abs(operands[input]), 0.1, 1)
        moved = lambda k: function(*(x + k * size * (i == input) for i, x in enumerate(operands)))  # noqa: E731
        return sum(weight * (moved(k) - moved(-k)) for k, weight in ((1, 45), (2, -9), (3, 1))) / (60 * size)

    return derivative


def gradients(result, leaves):
    return frit.autograd.grad(result.sum(), leaves, create_graph=True)


def test_values_over_the_domain(device, case):
    for dtype in widths(device):
        operands = [x.astype(dtype) for x in case.draw(Draw(dtype, 4000))]
        exact = [x.astype(float) for x in operands]
        floor = np.maximum(case.floor(*exact), case.least[dtype == "float64"])
        with counting() as grown:
            assert_within(case.run(*map(frit.asarray, operands)), case.expect(*exact), TOLERANCE[dtype], floor)
        assert grown.cpu_fallbacks == 0


def test_poles_infinities_and_nan(device, case):
    operands = grid(*[EDGES] * len(GRIDS[case.name]))
    expected = case.pick(getattr(sp, case.name), operands)
    # Where SciPy is inconsistent, NaN or a probability outside [0, 1] gives NaN, and a pole of beta gives infinity.
    expected[np.isnan(operands).any(0)] = np.nan
    if case.name == "beta":
        expected[np.isinf(expected) & (operands[1] == -3)] = np.inf
    if "incinv" in case.name or case.name == "gammainccinv":
        y = operands[-1]
        expected[(y < 0) | (y > 1) | ((y == 0.5) & np.isinf(operands).any(0))] = np.nan
    for dtype in widths(device):
        assert_within(case.run(*(tensor(x, dtype) for x in operands)), expected, TOLERANCE[dtype], 0.1)


def test_first_and_second_derivatives(device, case):
    operands = [x.astype("float32").astype(float) for x in grid(*GRIDS[case.name])]
    inputs = range(len(operands))
    size = np.abs(case.expect(*operands))
    # The longest formulas are differentiated twice in one width only, and on a GPU only by their last operand.
    for dtype in widths(device):
        leaves = [tensor(x, dtype, requires_grad=True) for x in operands]
        first = gradients(case.run(*leaves), leaves)
        for i in inputs:
            slope = differenced(case.expect, i)(*operands)
            assert_within(first[i], slope, 5e-5 if dtype == "float32" else 1e-9, 0.1 * size + 1e-3)
            if dtype != widths(device)[-1] or (device.type != "cpu" and i != inputs[-1]):
                continue
            for j, second in enumerate(frit.autograd.grad(first[i].sum(), leaves, retain_graph=True)):
                curvature = differenced(differenced(case.expect, i, 2e-3), j, 2e-3)(*operands)
                assert_within(second, curvature, 2e-4 if dtype == "float32" else 1e-6, size + 1e-2)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_cuda_kernels_compile(case):
    dtype = list(TOLERANCE)[CASES.index(case) % 2]
    compiles(lambda: [case.run(*(tensor(x, dtype) for x in grid(*GRIDS[case.name])))])


def test_factorials_and_values_at_zero_are_exact(device):
    assert special.gamma(frit.arange(1, 12)).tolist() == sp.factorial(np.arange(11)).tolist()
    assert special.gammaln(tensor([1, 2])).tolist() == [0, 0]
    assert [function(frit.zeros(())).item() for function in (special.erfc, special.j0, special.i0)] == [1, 1, 1]


def test_gradients_at_the_ends(device):
    x = tensor([0, 0, 0, 1], requires_grad=True)
    special.gammainc(tensor([0.5, 1, 2, 1]), x).sum().backward()
    assert_within(x.grad, np.array([np.inf, 1, 0, np.exp(-1)]), 1e-5)
    x = tensor([0, 1], requires_grad=True)
    special.betainc(1, 3, x).sum().backward()
    assert x.grad.tolist() == [3, 0]
    x = tensor([-1, 0, 1e30], requires_grad=True)
    special.k0(x).sum().backward()
    assert_within(x.grad, np.array([np.nan, -np.inf, 0]), 0)


def test_a_derivative_of_too_high_an_order_raises():
    a = tensor([2], "float64", requires_grad=True)
    result = special.betainc(a, 3, 0.4)
    with pytest.raises(frit.AutogradError, match="betainc: there is no derivative of so high an order"):
        for _ in range(4):
            (result,) = gradients(result, [a])


def test_forward_mode():
    x = np.array(POSITIVE)
    _, tangent = frit.autograd.jvp(special.gammaln, (tensor(x),), (frit.ones(len(x)),))
    assert_within(tangent, sp.digamma(x), 1e-5, 1)


@pytest.mark.parametrize(
    "function",
    [special.j0, lambda x: special.gammainc(2.5, x), lambda x: sum(special.airy(x)), lambda x: special.lpmv(2, 9, x)],
    ids=["j0", "gammainc", "airy", "lpmv"],
)
def test_a_chain_is_one_kernel(device, function):
    x = tensor(np.linspace(0, 0.4, 1000))
    with counting() as grown:
        result = frit.tanh(function(x * 2 + 0.1)) - x
        frit.eval(result)
    assert grown.kernels_launched == 1


def test_operands_broadcast_and_may_be_strided_empty_or_numbers(device, mode):
    a, x = np.array([[0.5], [3], [40]]), np.linspace(0.1, 50, 12).reshape(4, 3)
    leaf = tensor(a, requires_grad=True)
    result = special.gammainc(leaf, tensor(x).T)
    assert_within(result, sp.gammainc(a, x.T), 1e-5, 1e-10)
    assert gradients(result, [leaf])[0].shape == (3, 1)
    assert special.beta(2, 3).item() == pytest.approx(1 / 12, rel=1e-6)
    assert special.beta(2, 3).device == device
    assert special.gammaincinv(frit.ones(0, 2), 0.5).shape == special.hyp1f1(1, 2, frit.ones(0, 2)).shape == (0, 2)


@pytest.mark.parametrize(("dtype", "tolerance"), [(frit.float16, 1e-3), (frit.bfloat16, 8e-3)])
def test_narrow_floats_compute_in_float32(device, dtype, tolerance):
    x = tensor(np.linspace(990, 1010, 41)).to(dtype)
    result = special.gammainc(1000.3, x)  # Rounded to 16 bits, the number would give another result.
    assert result.dtype == dtype
    assert_within(result, sp.gammainc(1000.3, values(x).astype(float)), tolerance)


def test_bad_operands_are_named():
    assert special.beta(frit.arange(1, 3), tensor([1], "float64")).dtype == frit.float64
    with pytest.raises(frit.DTypeError, match="gamma: is not defined for complex"):
        special.gamma(frit.asarray([1j]))
    with pytest.raises(frit.DTypeError, match="beta: is not defined for complex"):
        special.beta(frit.ones(1), 1j)
    for function in (special.betainc, special.betaincinv, special.hyp1f1):
        with pytest.raises(frit.ShapeError, match=function.__name__):
            function(frit.ones(2), frit.ones(3), 0.5)
        with pytest.raises(frit.DeviceError, match=f"{function.__name__}: tensors are on"):
            function(frit.ones(2), frit.ones(2, device="webgpu"), 0.5)
    with pytest.raises(frit.ValueError, match=r"one whole number, not 2\.5"):
        special.eval_legendre(2.5, frit.ones(1))
    with pytest.raises(frit.ValueError, match="degree 20000 is beyond"):
        special.lpmv(0, 20000, frit.ones(1))
    with pytest.raises(frit.ValueError, match="beyond the range of float32; convert to float64"):
        special.sph_harm_y(400, 150, frit.ones(1), 0)


def test_legendre_functions(device):
    x = np.concatenate([np.linspace(-1, 1, 81), np.cos(np.linspace(0, 0.1, 19))]).astype("float32").astype(float)
    for dtype in widths(device):
        for n in (0, 1, 7, -4, 100):
            assert_within(special.eval_legendre(n, tensor(x, dtype)), sp.eval_legendre(n, x), TOLERANCE[dtype], 1)
        for m, n in ((1, 1), (-3, 6), (2, -5), (20, 24), (4, 3), (-4, 3)):
            expected = sp.lpmv(m, n, x)
            assert_within(special.lpmv(m, n, tensor(x, dtype)), expected, TOLERANCE[dtype], np.abs(expected).max())
    outside = np.array([-2, 1.5, np.nan])
    assert_within(special.eval_legendre(7, tensor(outside)), sp.eval_legendre(7, outside), 1e-5)
    assert_within(special.lpmv(2, 4, tensor(outside)), sp.lpmv(2, 4, outside), 0)


def test_spherical_harmonics(device):
    theta, phi = (x.astype("float32").astype(float) for x in grid(np.linspace(-0.5, 3.5, 33), [-7, 0, 0.3, 6.1]))
    for dtype, (n, m) in itertools.product(widths(device), [(0, 0), (3, -1), (5, 5), (100, 93), (24, 1), (2, 3)]):
        expected = sp.sph_harm_y(n, m, theta, phi)
        result = special.sph_harm_y(n, m, tensor(theta, dtype), tensor(phi, dtype))
        assert_within(result, expected, TOLERANCE[dtype], np.abs(expected).max())


def test_legendre_gradients(device):
    dtype = widths(device)[-1]
    x = np.array([-1, -0.7, 0, 0.25, 0.5, 1])
    leaf = tensor(x, dtype, requires_grad=True)
    result = special.eval_legendre(6, leaf)
    for expected in sp.legendre_p(6, x, diff_n=2)[1:]:
        (result,) = gradients(result, [leaf])
        assert_within(result, expected, TOLERANCE[dtype], 1)
    for m in (2, -3):
        expected = sp.assoc_legendre_p(5, m, x, diff_n=1)[1]
        assert_within(gradients(special.lpmv(m, 5, leaf), [leaf])[0], expected, TOLERANCE[dtype], abs(expected).max())
    angles = grid([0, 0.75, 2], [0.5, -4])
    leaves = [tensor(angle, dtype, requires_grad=True) for angle in angles]
    expected = sp.sph_harm_y(4, 1, *angles, diff_n=1)[1].imag
    assert_within(frit.stack(gradients(special.sph_harm_y(4, 1, *leaves).imag, leaves), -1), expected, 1e-5, 1)


def test_hypergeometric_values(device):
    confluent = grid([-3, -0.5, 0, 1, 7.25], [-4, -1.5, 0, 0.5, 2], [-300, -8, 0, 0.5, 40, np.nan])
    # Among these, parameters differ by integers, series end, and x is at or beyond the singularity.
    gaussian = grid([-3, -0.5, 1, 2.25], [0.5, 2], [1.5, 3, 4], [-50, -1.5, -0.25, 0, 0.5, 0.875, 1])
    for dtype in widths(device):
        for name, operands in (("hyp1f1", confluent), ("hyp2f1", gaussian)):
            result = getattr(special, name)(*(tensor(x, dtype) for x in operands))
            assert (result.device, result.dtype) == (device, frit.DType[dtype])
            assert_within(result, getattr(sp, name)(*operands), TOLERANCE[dtype], 1e-3)
    assert special.hyp2f1(1, 2, tensor([3.5, -2]), tensor([1.5, 0.5])).tolist() == [np.inf, np.inf]


def test_strict_mode_refuses_the_cpu_fallback():
    frit.set_strict(True)
    try:
        with pytest.raises(frit.DeviceError, match="hyp1f1: runs on the CPU"):
            special.hyp1f1(1, 2, frit.ones(1, device="webgpu"))
    finally:
        frit.set_strict(False)


def test_hyp2f1_where_sums_cancel_or_crawl():
    x = np.concatenate([1 - np.logspace(-15, -1, 8), -np.logspace(-3, 200, 8)])
    assert_within(special.hyp2f1(1, 1, 2, tensor(x, "float64")), -np.log1p(-x) / x, 1e-12)
    angle = np.linspace(0.1, 1.5, 8)
    for a in (40, 40.25, 40.5):
        result = special.hyp2f1(a, -a, 0.5, tensor(np.sin(angle) ** 2, "float64"))
        assert_within(result, np.cos(2 * a * angle), 1e-12, 1)


@pytest.mark.parametrize(
    ("name", "parameters"), [("hyp1f1", (1.5, 2.5)), ("hyp1f1", (-2, -3)), ("hyp2f1", (-2, 1.5, 2.5))]
)
def test_hypergeometric_gradients_and_cpu_fallbacks(device, name, parameters):
    function, x = getattr(special, name), np.array([-3, 0, 0.5])
    leaf = tensor(x, requires_grad=True)
    with counting() as grown:
        result = function(*parameters, leaf)
    assert grown.cpu_fallbacks == (device.type != "cpu")
    reference = lambda at: getattr(sp, name)(*parameters, at)  # noqa: E731
    for _ in range(2):
        reference, (result,) = differenced(reference, 0), gradients(result, [leaf])
        assert_within(result, reference(x), 1e-5)
    with pytest.raises(frit.AutogradError, match=f"{name}: there is a gradient by x, but none by the parameters"):
        function(tensor(1, requires_grad=True), *parameters[1:], 0.5).backward()
