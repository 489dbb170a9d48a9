"""Preconditioners, against their definitions and by the iterations that they leave."""

import numpy as np
import pytest
import scipy.sparse as sp

import frit
from frit.sparse import from_scipy
from frit.sparse import linalg as sl
from solver_problems import (
    definite,
    dense,
    draw,
    dtypes_for,
    error,
    general,
    is_single,
    neumann,
    poisson,
    second_differences,
)
from support import counting, has, is_sampled

MAKERS = [sl.jacobi_preconditioner, sl.ilu, sl.ichol, sl.amg]


def incomplete_product(a, level):
    """L @ U of ILU(level), by dense elimination."""
    size, factors = a.shape[0], dense(a)
    levels = np.where(factors != 0, 0, np.inf)
    for k in range(size):
        levels[levels > level] = np.inf
        levels[k + 1 :, k + 1 :] = np.minimum(levels, levels[:, [k]] + levels[[k]] + 1)[k + 1 :, k + 1 :]
    for k in range(size):
        factors[k + 1 :, k] /= factors[k, k]
        factors[k + 1 :, k + 1 :] -= np.outer(factors[k + 1 :, k], factors[k, k + 1 :])
        factors[levels > level] = 0
    return (np.tril(factors, -1) + np.eye(size)) @ np.triu(factors)


def test_each_is_the_inverse_of_its_definition(device, pytestconfig):
    for dtype in dtypes_for(device, pytestconfig):
        a, spd, b = general(7, dtype), definite(7, dtype), draw(49, dtype)
        for m, product in [
            (sl.jacobi_preconditioner(from_scipy(a)), np.diag(a.diagonal())),
            *((sl.ilu(from_scipy(a), level), incomplete_product(a, level)) for level in (0, 1, 3)),
            (sl.ilu(from_scipy(a.tocsc()), 49), dense(a)),
            (sl.ichol(from_scipy(spd)), incomplete_product(spd, 0)),
            (sl.ichol(from_scipy(spd), shift=0.5), incomplete_product(spd + sp.diags_array(spd.diagonal() / 2), 0)),
            (sl.amg(from_scipy(a)), dense(a)),
        ]:
            assert (m.device, m.dtype.name) == (device, dtype)
            limit = 1e-6 if is_single(dtype) else 1e-13
            assert error(m @ frit.asarray(b), np.linalg.solve(product, b)) < limit
            assert error(m.H @ frit.asarray(b), np.linalg.solve(product.conj().T, b)) < limit


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_multigrid_cycle_has_its_adjoint_and_keeps_definiteness(dtype):
    identity = frit.asarray(np.eye(64))
    m = sl.amg(from_scipy(general(8, dtype)), max_coarse=3)
    assert error(m.H @ identity, (m @ identity).numpy().conj().T) < 1e-13
    for degree in (1, 2, 5):
        cycle = (sl.amg(from_scipy(definite(8, dtype)), max_coarse=3, degree=degree) @ identity).numpy()
        assert error(cycle, cycle.conj().T) < 1e-13
        assert np.linalg.eigvalsh(cycle).min() > 0


def test_multigrid_keeps_the_iterations_few_on_every_grid(device, pytestconfig):
    dtype, rtol = ("float64", 1e-8) if has(device, "float64") else ("float32", 1e-4)
    sides = [20] if is_sampled(device, pytestconfig) else [50, 300] if device.type == "cpu" else [50, 1000]
    for side in sides:
        a, b = poisson(side), draw(side * side, dtype)
        matrix = from_scipy(a.astype(dtype))
        with counting() as grown:
            found = sl.cg(matrix, frit.asarray(b), rtol=rtol, M=sl.amg(matrix))
        assert found.iterations <= 20
        assert error(a @ found.x.numpy(), b) < 1.1 * rtol
        assert grown.cpu_fallbacks == 0


def jumping_diffusion(side):
    step = sp.diags_array([1.0, -1.0], offsets=[0, -1], shape=(side + 1, side))
    gradient = sp.vstack([sp.kron(step, sp.eye_array(side)), sp.kron(sp.eye_array(side), step)])
    return gradient.T @ sp.diags_array(np.where(np.arange(gradient.shape[0]) // (9 * side) % 2, 1e4, 1)) @ gradient


@pytest.mark.parametrize(
    "make",
    [
        lambda: poisson(60, stretch=1e-3),
        lambda: jumping_diffusion(60),
        lambda: sp.kronsum(poisson(15), second_differences(15)),
        lambda: neumann(60),
        lambda: sp.block_diag([neumann(40)] + [neumann(2)] * 300),
        lambda: sp.block_diag([poisson(40), sp.eye_array(500)]),
        lambda: sp.diags_array(np.arange(1.0, 500)),
    ],
    ids=["anisotropic", "jumps", "3-d", "singular", "components", "fixed rows", "diagonal"],
)
def test_multigrid_serves_harder_problems(make):
    a = make().tocsr()
    b = a @ draw(a.shape[0])
    found = sl.cg(from_scipy(a), frit.asarray(b), rtol=1e-8, M=sl.amg(from_scipy(a)))
    assert found.iterations <= 25
    assert error(a @ found.x.numpy(), b) < 1.1e-8


@pytest.mark.parametrize("make", MAKERS)
def test_unfit_matrices_are_refused(make):
    assert (make(from_scipy(sp.csr_array((0, 0)))) @ frit.zeros(0)).shape == (0,)
    with pytest.raises(frit.ShapeError, match="square"):
        make(frit.sparse.from_dense(np.ones((2, 3))))
    with pytest.raises(frit.LinAlgError, match="row 1"):
        make(frit.sparse.from_dense(np.diag([1.0, 0.0, 1.0])))
    with pytest.raises(frit.LinAlgError, match="row 2"):
        make(frit.sparse.from_dense(np.diag([1.0, 1.0, np.nan])))


def test_bad_options():
    a = frit.sparse.from_dense([[1.0, 2.0], [2.0, 1.0]])
    with pytest.raises(frit.LinAlgError, match="pivot of row 1 is -3; the matrix is not positive definite"):
        sl.ichol(a)
    for make, name, value in [
        (sl.ilu, "level", -1),
        (sl.ichol, "shift", -1),
        (sl.amg, "theta", 2),
        (sl.amg, "max_coarse", 0),
        (sl.amg, "degree", 0),
    ]:
        with pytest.raises(frit.ValueError, match=name):
            make(a, **{name: value})
