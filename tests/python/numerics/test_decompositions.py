"""Tensor decompositions against NumPy, and by their residuals and orthogonality."""

import numpy as np
import pytest
import scipy.linalg
import torch

import frit
from frit import linalg
from matrix_support import LIMITS, assert_near, draw, rounded, tensor
from matrix_support import dtypes as dtypes
from support import adjoint, counting

DECOMPOSE = {"hosvd": linalg.hosvd, "tucker": linalg.tucker, "cp": linalg.cp, "tensor_train": linalg.tensor_train}
each_decomposition = pytest.mark.parametrize("name", DECOMPOSE)


def of_rank(rank, sizes, dtype="float64", seed=0):
    factors = [np.linalg.qr(draw((size, rank), dtype, seed + i)).Q + 0.1 for i, size in enumerate(sizes)]
    modes = "abcde"[: len(sizes)]
    return rounded(np.einsum(f"r,{'r,'.join(modes)}r->{modes}", 1.0 + np.arange(rank), *factors), dtype)


def unfolded(x, mode):
    return np.moveaxis(x, mode, 0).reshape(x.shape[mode], -1)


def residual(parts, x):
    return np.linalg.norm(linalg.reconstruct(parts).numpy() - x) / np.linalg.norm(x)


def assert_orthonormal(matrix, limit):
    assert_near(adjoint(matrix) @ matrix, np.eye(matrix.shape[1]), limit)


def test_products(device, dtypes):
    for dtype in dtypes:
        a, b, x = draw((2, 3, 4), dtype), draw((5, 4), dtype, 1), draw((2, 4, 4, 4), dtype, 2)
        found = linalg.khatri_rao(tensor(a, dtype), tensor(b, dtype))
        assert_near(found, np.stack([scipy.linalg.khatri_rao(matrix, b) for matrix in a]), LIMITS[dtype])
        for matrix, axis, equation in [(b, 2, "pj,nijk->nipk"), (a, 1, "npi,nijk->npjk"), (a, -1, "npk,nijk->nijp")]:
            found = linalg.mode_product(tensor(x, dtype), tensor(matrix, dtype), axis)
            assert_near(found, np.einsum(equation, matrix, x), LIMITS[dtype])


@each_decomposition
def test_low_rank_is_recovered(device, dtypes, name):
    for dtype in dtypes:
        x = of_rank(2, (4, 4, 4), dtype)
        with counting() as counts:
            parts = DECOMPOSE[name](tensor(x, dtype), 2)
        assert counts.cpu_fallbacks == 0
        assert linalg.reconstruct(parts).dtype == frit.DType[dtype]
        assert residual(parts, x) < LIMITS[dtype] * 5


@each_decomposition
@pytest.mark.parametrize("sizes", [(5,), (4, 3), (3, 5, 2, 4)], ids=str)
def test_batches_of_any_scale(name, sizes):
    rank = min(len(sizes), 2)
    x = np.stack([of_rank(rank, sizes, seed=i) * scale for i, scale in enumerate([1, 1e200, 1e-200, 0])])
    found = linalg.reconstruct(DECOMPOSE[name](tensor(x), rank, batch_axes=1))
    assert_near(found.reshape(4, 1, -1), x.reshape(4, 1, -1), 1e-10)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_hosvd_and_tucker(dtype):
    x, ranks = draw((6, 5, 4), dtype), (3, 2, 2)
    assert residual(linalg.hosvd(tensor(x)), x) < 1e-14
    first, best = linalg.hosvd(tensor(x), ranks), linalg.tucker(tensor(x), ranks, max_iterations=2000)
    for mode, rank in enumerate(ranks):
        expected, found = np.linalg.svd(unfolded(x, mode)).U[:, :rank], first.factors[mode].numpy()
        assert_near(found @ adjoint(found), expected @ adjoint(expected), 1e-12)
        assert_orthonormal(best.factors[mode].numpy(), 1e-14)
    assert best.core.shape == ranks
    assert best.fit.converged
    assert best.fit.residual == pytest.approx(residual(best, x), rel=1e-12)
    assert best.fit.residual < residual(first, x) - 0.01
    # At the end, no factor can do better for the others.
    u, v, _ = (factor.numpy().conj() for factor in best.factors)
    kept = np.linalg.svdvals(unfolded(np.einsum("ijk,ia,jb->abk", x, u, v), 2))[:2]
    assert np.linalg.norm(best.core.numpy()) == pytest.approx(np.linalg.norm(kept), rel=1e-10)
    assert_orthonormal(linalg.tucker(tensor(x), (6, 1, 2)).factors[0].numpy(), 1e-14)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_cp_takes_least_squares_steps(dtype):
    x = draw((4, 5, 3), dtype)
    factors = [draw((size, 3), dtype, size) for size in x.shape]
    parts = linalg.cp(tensor(x), 3, initial=[tensor(factor) for factor in factors], max_iterations=3, tolerance=0)
    for mode in [0, 1, 2] * 3:
        others = scipy.linalg.khatri_rao(*factors[:mode], *factors[mode + 1 :])
        factors[mode] = np.linalg.lstsq(others, unfolded(x, mode).T)[0].T
    assert_near(linalg.reconstruct(parts), np.einsum("ir,jr,kr->ijk", *factors), 1e-11)
    assert parts.fit == (pytest.approx(residual(parts, x)), 3, False)
    assert_near(parts.weights, np.sort(np.prod([np.linalg.norm(f, axis=0) for f in factors], 0))[::-1], 1e-11)
    for factor in parts.factors:
        assert_near(np.linalg.norm(factor.numpy(), axis=0), np.ones(3), 1e-14)


def test_cp_of_a_rank_beyond_the_sizes():
    x = of_rank(1, (3, 2, 2))
    parts = linalg.cp(tensor(x), 6)
    assert residual(parts, x) < 1e-10
    assert parts.weights.tolist() == linalg.cp(tensor(x), 6).weights.tolist()


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_tensor_train(dtype):
    def ranks(train):
        return [core.shape[-1] for core in train.cores]

    x = draw((3, 4, 5, 2), dtype)
    exact = linalg.tensor_train(tensor(x))
    assert (ranks(exact), residual(exact, x) < 1e-14) == ([3, 10, 2, 1], True)
    for core in exact.cores[:-1]:
        assert_orthonormal(core.numpy().reshape(-1, core.shape[-1]), 1e-14)
    cut = linalg.tensor_train(tensor(x), (3, 4, 2))
    lost = np.linalg.svdvals(x.reshape(12, 10))[4:]
    assert residual(cut, x) == pytest.approx(np.linalg.norm(lost) / np.linalg.norm(x), rel=1e-12)
    assert 0.05 < residual(linalg.tensor_train(tensor(x), tolerance=0.5), x) <= 0.5
    assert ranks(linalg.tensor_train(tensor(of_rank(2, x.shape, dtype) + 1e-6 * x), tolerance=1e-3)) == [2, 2, 2, 1]


def test_tensor_train_finds_its_ranks(device):
    train = linalg.tensor_train(tensor(of_rank(2, (4, 4, 4)), "float32"), tolerance=1e-3)
    assert [core.shape for core in train.cores] == [(1, 4, 2), (2, 4, 2), (2, 4, 1)]


@each_decomposition
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_gradients(name, dtype):
    options = {"max_iterations": 2, "tolerance": 0} if name in ("tucker", "cp") else {}
    frit.gradcheck(lambda x: linalg.reconstruct(DECOMPOSE[name](x, 2, **options)), [tensor(draw((3, 3, 2), dtype))])


@each_decomposition
def test_gradients_at_exactly_low_rank(name):
    options = {"max_iterations": 2, "tolerance": 0} if name in ("tucker", "cp") else {}
    frit.gradcheck(lambda x: linalg.reconstruct(DECOMPOSE[name](x, 1, **options)), [tensor(np.ones((3, 3, 2)))])


def test_gradient_of_a_truncation(device, dtypes):
    for dtype in dtypes:
        a, seed = draw((4, 4), dtype), draw((4, 4), dtype, 1)
        x, reference = tensor(a, dtype, requires_grad=True), torch.tensor(a, requires_grad=True)
        linalg.reconstruct(linalg.tensor_train(x, 2)).backward(tensor(seed, dtype))
        u, s, vh = torch.linalg.svd(reference)
        (u[:, :2] * s[:2] @ vh[:2]).backward(torch.tensor(seed))
        assert_near(x.grad, reference.grad, 5 * LIMITS[dtype])


def test_second_derivatives():
    frit.gradcheck(lambda x: linalg.reconstruct(linalg.hosvd(x, 1)), [tensor(draw((3, 2)))], order=2)


def test_empty_tensors(device):
    x = frit.zeros((3, 0, 2))
    for parts in (linalg.hosvd(x), linalg.tucker(x, (1, 0, 1)), linalg.cp(x, 2), linalg.tensor_train(x, tolerance=0.1)):
        assert linalg.reconstruct(parts).shape == x.shape
    for decompose in DECOMPOSE.values():
        assert linalg.reconstruct(decompose(frit.zeros((0, 3, 2)), 1, batch_axes=1)).shape == (0, 3, 2)


@each_decomposition
def test_bad_input_is_reported(name):
    decompose, x = DECOMPOSE[name], np.ones((3, 2, 2))
    with pytest.raises(frit.ValueError, match=f"{name}: the rank"):
        decompose(tensor(x), -1)
    with pytest.raises(frit.ShapeError, match="has no mode"):
        decompose(tensor(x), 1, batch_axes=3)
    x[2, 0, 1] = np.nan
    with pytest.raises(frit.LinAlgError, match=rf"{name}: the tensor at batch index \[2\] holds NaN"):
        decompose(tensor(x), 1, batch_axes=1)


def test_parts_that_do_not_fit_are_reported():
    x, matrix = frit.ones((3, 2, 2)), frit.ones((4, 3))
    for call, message in [
        (lambda: linalg.khatri_rao(x, matrix), "as many columns"),
        (lambda: linalg.mode_product(x, matrix, 1), "does not fit axis 1"),
        (lambda: linalg.tucker(x, (1, 1)), "needs one rank, or 3"),
        (lambda: linalg.cp(x, 3, initial=[matrix] * 3), r"initial factor 0 needs shape \[3, 3\]"),
        (lambda: linalg.reconstruct(linalg.CP(frit.ones(2), [matrix])), "does not fit 2 weights"),
        (lambda: linalg.reconstruct(linalg.TensorTrain([x])), "those at the ends must be 1"),
    ]:
        with pytest.raises(frit.ShapeError, match=message):
            call()
