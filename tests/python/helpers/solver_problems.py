"""Matrices for the tests of the sparse solvers, in SciPy's form."""

import numpy as np
import scipy.sparse as sp

import frit
from support import has, is_sampled

DTYPES = ["float32", "complex64", "float64", "complex128"]


def dtypes_for(device, config, sample=("float32",)):
    """A software GPU compiles slowly, so it gets only `sample`."""
    return [name for name in (sample if is_sampled(device, config) else DTYPES) if has(device, name)]


def is_single(dtype):
    return dtype in ("float32", "complex64")


def second_differences(size):
    return sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(size, size))


def poisson(side, stretch=1.0):
    return sp.kronsum(second_differences(side), stretch * second_differences(side), format="csr")


def neumann(side):
    a = poisson(side)
    return (a - sp.diags_array(a.sum(axis=1))).tocsr()


def draw(shape, dtype="float64", seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *np.atleast_1d(shape)))
    return (real + 1j * imaginary if "complex" in dtype else real).astype(dtype)


def scattered(shape, dtype="float64", density=0.1, seed=0):
    present = np.random.default_rng(seed + 1).random(shape) < density
    return sp.csr_array(draw(shape, dtype, seed) * present)


def general(side, dtype="float64"):
    """Diagonally dominant, and far from Hermitian."""
    a = poisson(side)
    noise = np.tanh(draw(a.nnz)) + ("complex" in dtype) * 1j * np.tanh(draw(a.nnz, seed=1))
    a = sp.csr_array((a.data + 0.4 * (noise if "complex" in dtype else noise.real), a.indices, a.indptr))
    return (a + 2 * sp.eye_array(side * side)).astype(dtype)


def definite(side, dtype="float64"):
    a = general(side, dtype)
    return ((a + a.conj().T) / 2).tocsr().astype(dtype)


def dense(a):
    """In double precision."""
    return a.toarray().astype(np.result_type(a.dtype, np.float64))


def error(actual, expected):
    actual = actual.numpy() if isinstance(actual, frit.Tensor) else actual
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
