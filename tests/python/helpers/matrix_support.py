"""What the tests of matrix functions, decompositions and polynomials share."""

import numpy as np
import pytest

import frit
from support import has, is_sampled, values

LIMITS = {"float32": 2e-5, "complex64": 2e-5, "float64": 1e-12, "complex128": 1e-12}


def draw(shape, dtype="float64", seed=0):
    """Numbers in double precision that `dtype` holds exactly."""
    rng = np.random.default_rng(seed)
    data = rng.normal(size=shape) + (1j * rng.normal(size=shape) if "complex" in dtype else 0)
    return rounded(data, dtype)


def rounded(data, dtype):
    return np.asarray(data).astype(dtype).astype(np.promote_types(dtype, "float64"))


def tensor(data, dtype=None, **options):
    return frit.asarray(np.asarray(data, dtype), **options)


def assert_near(actual, expected, limit):
    """Each matrix, or else the whole, is within `limit` of its largest element."""
    found, expected = values(actual), values(expected)
    assert found.shape == expected.shape
    axes = (-2, -1) if expected.ndim > 1 else None
    error, scale = (np.abs(x).max(axes, initial=0) for x in (found - expected, expected))
    assert np.all(error <= limit * scale), error / scale


@pytest.fixture
def dtypes(device, request):
    """A software GPU compiles slowly, so it gets real numbers only."""
    return ["float32"] if is_sampled(device, request.config) else [dtype for dtype in LIMITS if has(device, dtype)]
