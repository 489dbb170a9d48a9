"""Every dtype at the ends of its range, against NumPy, and against PyTorch for the floats that NumPy lacks."""

import itertools
import math
import pickle

import numpy as np
import pytest
import torch

import frit
from support import NOT_IN_NUMPY, assert_close, assert_equal, has, to_frit, values

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
EIGHT_BITS = ["float8_e4m3fn", "float8_e5m2"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def extremes(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    fixed = np.array([low, low + 1, high, high - 1, high // 2, high // 2 + 1, 0, 1, 2, 7, max(low, -1)], dtype)
    return np.concatenate([fixed, np.random.default_rng(0).integers(low, high, 22, dtype, endpoint=True)])


def assert_same(actual, expected):
    assert actual.dtype.name == expected.dtype.name
    assert_equal(actual, expected)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_wraps_as_in_numpy(device, mode, dtype):
    a, b = extremes(dtype)[:, None], extremes(dtype)
    x, y = frit.asarray(a), frit.asarray(b)
    names = ["add", "subtract", "multiply", "floor_divide", "remainder", "maximum", "minimum", "less", "greater_equal"]
    results = {name: getattr(frit, name)(x, y) for name in [*names, "equal", "bitwise_and", "bitwise_xor"]}
    for name, result in results.items():
        assert_same(result, getattr(np, name)(a, b))
    for name in ["negative", "abs", "sign", "square", "bitwise_invert"]:
        assert_same(getattr(frit, name)(y), getattr(np, name)(b))
    counts = np.array([0, 1, 3, 7, 8, 31, 32, 63, 64, 100], dtype)
    for name in ["bitwise_left_shift", "bitwise_right_shift", "pow"]:
        assert_same(getattr(frit, name)(x, frit.asarray(counts)), getattr(np, name)(a, counts))
    assert_same((x * y + x) // 3, (a * b + a) // 3)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_reduce_sort_and_scatter_as_in_numpy(device, dtype):
    a = extremes(dtype).reshape(3, 11)
    x = frit.asarray(a)
    for name in ["sum", "prod", "max", "min", "argmax", "argmin", "cumsum", "cumprod", "sort"]:
        assert_same(getattr(frit, name)(x, axis=1), getattr(np, name)(a, axis=1))
    assert_same(frit.sum(x, dtype=x.dtype), a.sum(dtype=dtype))
    assert_same(x @ x.T, a @ a.T)
    assert_same(frit.unique_values(x), np.unique(a))
    assert_same(frit.concat([x[:, ::-2], x], axis=1), np.concatenate([a[:, ::-2], a], axis=1))
    places = np.arange(11) % 4
    for how, function in [("sum", np.add), ("prod", np.multiply), ("amax", np.maximum), ("amin", np.minimum)]:
        expected = a[0].copy()
        function.at(expected, places, a[1])
        assert_same(x[0].scatter_reduce(0, frit.asarray(places), x[1], how), expected)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_convert_as_in_numpy(device, dtype):
    a = extremes(dtype)
    for to in [*INTEGERS, "bool", "float16", "float32", "float64", "complex64"]:
        if has(device, to):
            assert_same(frit.asarray(a).to(frit.DType[to]), a.astype(to))
    whole = np.array([0, 0.9, 100.5, np.iinfo(dtype).max * 0.75, np.iinfo(dtype).min * 0.75], np.float32)
    assert_same(frit.asarray(whole).to(frit.DType[dtype]), whole.astype(dtype))
    assert frit.asarray(a.tolist(), dtype=frit.DType[dtype]).tolist() == a.tolist()
    assert frit.full(2, int(a[2]), dtype=frit.DType[dtype]).tolist() == [a[2]] * 2
    with pytest.raises(frit.ValueError, match="does not fit"):
        frit.asarray([1, int(a[2]) + 1], dtype=frit.DType[dtype])


@pytest.mark.parametrize("dtype", EIGHT_BITS)
def test_every_8_bit_float_converts_as_in_pytorch(device, mode, dtype):
    codes = torch.arange(256, dtype=torch.uint8)
    exact = codes.view(getattr(torch, dtype)).float()
    assert_equal(frit.bitcast(to_frit(codes), frit.DType[dtype]).float(), exact)
    ascending = exact[exact.isfinite()].unique()
    halfway = (ascending[1:] + ascending[:-1]) / 2
    near = torch.cat([exact, halfway, halfway.nextafter(ascending[1:]), halfway.nextafter(ascending[:-1])])
    rounded = to_frit(near).to(frit.DType[dtype])
    assert_equal(rounded, near.to(getattr(torch, dtype)).float())
    assert_equal(
        rounded * 0.5 + 1,
        ((near.to(getattr(torch, dtype)).float() * 0.5).to(getattr(torch, dtype)).float() + 1)
        .to(getattr(torch, dtype))
        .float(),
    )
    beyond = 448 if dtype == "float8_e4m3fn" else math.inf
    assert frit.asarray([1e6, -math.inf]).to(frit.DType[dtype]).tolist() == [beyond, -beyond]


@pytest.mark.parametrize(("left", "right"), [EIGHT_BITS[:1] * 2, EIGHT_BITS])
@pytest.mark.parametrize("out", ["float32", "bfloat16"])
def test_scaled_matmul(device, left, right, out):
    a, b = torch.randn(48, 160).to(getattr(torch, left)), torch.randn(160, 32).to(getattr(torch, right))
    rows, bias = torch.rand(48, 1) + 0.5, torch.randn(32)
    result = frit.scaled_matmul(
        to_frit(a), to_frit(b), to_frit(rows), 0.25, bias=to_frit(bias), out_dtype=frit.DType[out]
    )
    assert result.dtype.name == out
    assert_close(result, a.double() @ b.double() * rows * 0.25 + bias)


@pytest.mark.parametrize("scales", [((), ()), ((48, 1), (1, 32)), ((48, 1), ()), ((48, 32), ())])
def test_scaled_matmul_with_each_kind_of_scale(device, scales):
    a = torch.randint(-4, 5, (48, 160)).to(torch.float8_e5m2)
    b = torch.randint(-4, 5, (160, 32)).to(torch.float8_e4m3fn)
    left, right = (2.0 ** torch.randint(-2, 3, shape) for shape in scales)
    bias = torch.randint(-9, 9, (32,)).bfloat16()
    result = frit.scaled_matmul(*map(to_frit, (a, b, left, right)), bias=to_frit(bias), out_dtype=frit.bfloat16)
    assert_equal(result, (a.float() @ b.float() * left * right + bias).bfloat16().float())


@pytest.mark.parametrize(("left", "right"), [((40, 1040), (1040, 32)), ((2, 5, 9), (9,)), ((3, 0), (0, 2))])
def test_int_matmul(device, left, right):
    a, b = (torch.randint(-128, 128, shape, dtype=torch.int8) for shape in (left, right))
    assert frit.int_matmul(to_frit(a), to_frit(b)).tolist() == (a.long() @ b.long()).tolist()


def test_int_matmul_is_exact_at_the_ends_of_the_range(device):
    a = frit.full((2, 5000), -128, dtype=frit.int8)
    a[:, -1] = 1
    assert frit.int_matmul(a, a.T).tolist() == [[4999 * 128 * 128 + 1] * 2] * 2


@pytest.mark.parametrize("dtype", list(frit.DType), ids=str)
def test_every_dtype_is_described_printed_stored_and_moved(device, dtype, tmp_path):
    if not has(device, dtype.name):
        with pytest.raises(frit.DTypeError, match=f"has no {dtype.name}"):
            frit.ones(2, dtype=dtype)
        return
    x = frit.asarray([[1, 0, 1], [0, 0, 1], [1, 1, 0]], dtype=dtype)
    x[1, [0, 2]] = x[0, :2]
    assert x.T[::-1].tolist() == [[1, 0, 0], [0, 0, 1], [1, 1, 1]]
    assert pickle.loads(pickle.dumps(x)).tolist() == x.tolist()
    assert "1" in repr(x) or "True" in repr(x) or "true" in repr(x)
    if dtype != frit.complex128:  # The format has no name for it.
        frit.save({"x": x}, tmp_path / "x")
        assert (frit.load(tmp_path / "x")["x"].dtype, frit.load(tmp_path / "x")["x"].tolist()) == (dtype, x.tolist())
    if dtype != frit.bool:
        kind = "iinfo" if dtype.name in INTEGERS else "finfo"
        ours, theirs = getattr(frit, kind)(dtype), getattr(torch, kind)(getattr(torch, dtype.name))
        assert all(getattr(ours, field) == getattr(theirs, field) for field in ours._fields[1:])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_nextafter(device, dtype):
    if not has(device, dtype):
        dtype = "float32"
    top = torch.finfo(getattr(torch, dtype)).max
    a = torch.tensor([0.0, -0.0, 1, -1, top, -top, math.inf, -math.inf, math.nan, 0.3], dtype=getattr(torch, dtype))
    result, expected = frit.nextafter(to_frit(a)[:, None], to_frit(a)), torch.nextafter(a[:, None], a)
    bits = {2: "int16", 4: "int32", 8: "int64"}[a.itemsize]
    known = ~expected.isnan()
    assert_equal(frit.isnan(result), ~known)
    assert_equal(frit.bitcast(result, frit.DType[bits])[to_frit(known)], expected.view(getattr(torch, bits))[known])


ODD_PARTS = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 3.0, -3.0, 1e-12, 1e12, -1e12, math.inf, -math.inf, math.nan]
HOLOMORPHIC = [
    "sqrt",
    "exp",
    "log",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "asin",
    "acos",
    "atan",
    "asinh",
    "acosh",
    "atanh",
]


@pytest.mark.parametrize("name", HOLOMORPHIC)
def test_complex_functions_on_their_cuts_and_at_infinity(device, name):
    periodic = name in HOLOMORPHIC[3:9] or name == "exp"
    parts = [part for part in ODD_PARTS if not (periodic and abs(part) == 1e12)]
    z = np.array([complex(*pair) for pair in itertools.product(parts, parts)], np.complex64)
    actual, expected = values(getattr(frit, name)(frit.asarray(z))), getattr(np, name)(z.astype(np.complex128))
    if name == "acosh":  # NumPy's depends on the C library; this is the standard's.
        expected.imag[(z.real == 0) & np.isnan(z.imag)] = math.pi / 2
    if name in ("tanh", "tan"):  # The standard gives the zero at infinity the sign of the angle, not of its sine.
        far, angle = (z.real, z.imag) if name == "tanh" else (z.imag, z.real)
        (expected.imag if name == "tanh" else expected.real)[np.isinf(far)] = np.copysign(0, angle[np.isinf(far)])
    # C leaves the signs open where one part is NaN and the other zero or infinite, or where the angle is unknown.
    open_signs = np.isnan(z) | np.isnan(expected) | (periodic & np.isinf(z.real) & np.isinf(z.imag))
    for ours, theirs in [(actual.real, expected.real), (actual.imag, expected.imag)]:
        np.testing.assert_allclose(np.abs(ours), np.abs(theirs), rtol=2e-5, atol=1e-30)
        np.testing.assert_array_equal(z[~open_signs & (np.signbit(ours) != np.signbit(theirs))], [])


def test_complex_zeros_and_printing(device):
    zeros = frit.asarray([complex(-0.0, 0), 0j])
    assert not np.signbit(np.concatenate([values(f(zeros)) for f in (frit.sign, frit.expm1)]).view(np.float32)).any()
    assert "0.+0.j" in repr(zeros.reshape((1,) * 31 + (2,))).replace(".0", ".")


def test_what_complex_numbers_cannot_do_is_refused():
    z = frit.asarray([1 + 2j])
    assert (z.dtype, (z * frit.ones(1, dtype=frit.float64)).dtype, (frit.ones(1) * 1j).dtype) == (
        frit.complex64,
        frit.complex128,
        frit.complex64,
    )
    for call in [
        lambda: z < z,
        lambda: frit.floor(z),
        lambda: frit.max(z),
        lambda: z.float(),
        lambda: z % 2,
        lambda: frit.ones(1).add_(z),
    ]:
        with pytest.raises(frit.DTypeError, match="complex"):
            call()


@pytest.mark.parametrize("dtype", NOT_IN_NUMPY)
def test_numpy_refuses_the_floats_that_it_lacks(dtype):
    with pytest.raises(frit.DTypeError, match=f"NumPy has no {dtype}"):
        frit.ones(1, dtype=frit.DType[dtype]).numpy()
