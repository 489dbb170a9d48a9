"""Matrices and measures for the tests of linear algebra."""

import numpy as np
import pytest

import frit
from support import adjoint, has

DTYPES = ["float32", "complex64", "float64", "complex128"]


def epsilon(dtype):
    return float(np.finfo(dtype).eps)


def wide(x):
    x = x.numpy() if isinstance(x, frit.Tensor) else np.asarray(x)
    return x.astype(np.result_type(x.dtype, np.float64))


def drawn(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    imaginary = 1j * rng.standard_normal(shape) if dtype.startswith("complex") else 0
    return (rng.standard_normal(shape) + imaginary).astype(dtype)


def with_spectrum(shape, dtype, values, hermitian=False):
    """Matrices with these singular values, or eigenvalues."""
    *batch, m, n = shape
    u = np.linalg.qr(wide(drawn((*batch, m, min(m, n)), dtype, 1))).Q
    v = u if hermitian else np.linalg.qr(wide(drawn((*batch, n, min(m, n)), dtype, 2))).Q
    a = (u * values) @ adjoint(v)
    return ((a + adjoint(a)) / 2 if hermitian else a).astype(dtype)


def positive_definite(shape, dtype):
    return with_spectrum(shape, dtype, np.linspace(1, 5, shape[-1]), hermitian=True)


def assert_near(actual, expected, dtype, units=20, scale=None):
    """Within so many roundings of the largest element, for each doubling of the size."""
    actual, expected = wide(actual), wide(expected)
    assert actual.shape == expected.shape
    if expected.size:
        scale = np.abs(expected).max() if scale is None else scale
        bound = units * np.log2(2 + max(expected.shape, default=1)) * epsilon(dtype) * scale
        error = float(np.abs(actual - expected).max())
        assert error <= float(bound), f"an error of {error:.3g} exceeds {bound:.3g}"


def assert_orthonormal(q, dtype):
    q = wide(q)
    assert_near(adjoint(q) @ q, np.broadcast_to(np.eye(q.shape[-1]), (*q.shape[:-2], *q.shape[-1:] * 2)), dtype)


def over_devices(metafunc, cases, sample):
    """Gives each `case` to each device in each of its dtypes. A software GPU gets those that `sample` numbers."""
    rows = [
        pytest.param(device, case, dtype, id=f"{device}-{dtype}-{case}".replace(" ", ""))
        for device in metafunc.config.devices
        for i, case in enumerate(cases)
        for dtype in DTYPES
        if has(device, dtype) and (device not in metafunc.config.sampled_devices or i in sample.get(dtype, ()))
    ]
    metafunc.parametrize(("device", "case", "dtype"), rows, indirect=["device"])
