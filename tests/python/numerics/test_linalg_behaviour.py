"""Linear algebra's errors, dtypes, CPU fallbacks, signatures and threads."""

import concurrent.futures
import inspect
import re

import numpy as np
import pytest

import frit
from cuda_support import compiles
from frit import linalg
from linalg_support import assert_near, drawn, positive_definite, wide
from support import assert_takes_the_same_arguments, counting, run_python


def solving(function):
    return lambda a, **options: function(a, frit.ones(3), **options)


SOLVES = [linalg.inv, *map(solving, [linalg.solve, linalg.solve_triangular, linalg.cho_solve])]
ON_DEVICE = [
    *SOLVES, linalg.lu, linalg.cholesky, linalg.qr, linalg.svd, linalg.svdvals, linalg.eigh, linalg.eigvalsh,
    linalg.det, linalg.slogdet, linalg.pinv, linalg.cond,
    lambda a, **options: linalg.lstsq(a, frit.ones(3), **options).solution,
]  # fmt: skip
FALLBACKS_BUT_ON_CUDA = [linalg.eig, linalg.eigvals]
FALLBACKS = [
    *FALLBACKS_BUT_ON_CUDA, linalg.schur, lambda a, **options: linalg.qz(a, frit.eye(3), **options),
    lambda a, **options: linalg.solve_banded((1, 1), a + 3 * frit.eye(3, 1, k=-1), frit.ones(3), **options),
    lambda a, **options: linalg.eig(a, frit.eye(3), **options),
]  # fmt: skip


def batch_with(value):
    a = np.tile(np.diag(np.array([1, 2, 3], "float32")), (2, 3, 1, 1))
    a[1, 2, 1, 1] = value
    return frit.asarray(a)


def assert_spoils_only_that_matrix(results):
    for result in results if isinstance(results, tuple) else [results]:
        flat = result.numpy().reshape(6, -1)
        assert np.isnan(flat[5]).all()
        assert np.isfinite(flat[:5]).all()


def sample(request, functions):
    return functions[:: 4 if request.node.callspec.params["device"] in request.config.sampled_devices else 1]


def test_input_that_is_not_finite(device, request):
    for function in sample(request, ON_DEVICE + FALLBACKS):
        for value in (np.nan, -np.inf):
            with pytest.raises(frit.LinAlgError, match=r"at batch index \[1, 2\] holds NaN or infinity"):
                function(batch_with(value))
            assert_spoils_only_that_matrix(function(batch_with(value), check=False))
    for value, place in [(np.nan, (1, 0)), (np.inf, (39, 3)), (np.inf, (39, 39)), (np.nan, (39, 38))]:
        a = np.eye(40, dtype="float32")
        a[place] = value
        with pytest.raises(frit.LinAlgError, match="cholesky: the matrix holds NaN"):
            linalg.cholesky(frit.asarray(a))
    with pytest.raises(frit.LinAlgError, match="solve: the right-hand side holds NaN"):
        linalg.solve(frit.eye(2), frit.asarray([1, np.nan]))


def test_singular_and_indefinite_matrices(device):
    for function in SOLVES:
        with pytest.raises(frit.LinAlgError, match=r"at batch index \[1, 2\] is singular"):
            function(batch_with(0))
        assert_spoils_only_that_matrix(function(batch_with(0), check=False))
    for value in (0, -1):
        with pytest.raises(frit.LinAlgError, match=r"cholesky: the matrix at batch index \[1, 2\] is not positive def"):
            linalg.cholesky(batch_with(value))
    assert_spoils_only_that_matrix(linalg.cholesky(batch_with(-1), check=False))
    late = np.eye(40, dtype="float32")
    late[20, 20] = -1
    with pytest.raises(frit.LinAlgError, match="eigh: the matrix b is not positive definite"):
        linalg.eigh(frit.eye(40), frit.asarray(late))
    with pytest.raises(frit.LinAlgError, match="solve_banded: the matrix is singular"):
        linalg.solve_banded((0, 0), frit.zeros(1, 3), frit.ones(3))

    twice = frit.asarray([[3.0, 1, 7], [0.3, 5, 2], [3, 1, 7]])
    assert linalg.det(twice).item() == 0
    assert [x.item() for x in linalg.slogdet(twice)] == [0, -np.inf]
    assert [linalg.cond(twice, 1).item(), linalg.cond(frit.zeros(3, 3)).item()] == [np.inf, np.inf]
    assert sorted(np.abs(linalg.eigvals(frit.eye(2), frit.asarray([[2.0, 0], [0, 0]])).numpy())) == [0.5, np.inf]


def test_unchecked_calls_wait_for_nothing(device):
    with counting() as grown:
        results = [function(batch_with(1), check=False) for function in ON_DEVICE]
    assert grown.plans_run == 0
    del results


def test_cpu_fallbacks_are_listed_and_counted(device, request):
    on_gpu = device.type != "cpu"
    for function in sample(request, FALLBACKS):
        with counting() as grown:
            result = function(batch_with(1))
        has_routine = device.type == "cuda" and function in FALLBACKS_BUT_ON_CUDA
        assert (grown.cpu_fallbacks, result[0].device) == (on_gpu and not has_routine, device)
    frit.set_strict(True)
    try:
        for function in sample(request, ON_DEVICE):
            function(batch_with(1))
        if on_gpu:
            with pytest.raises(frit.DeviceError, match="schur: runs on the CPU"):
                linalg.schur(frit.eye(2))
        if device.type in ("vulkan", "webgpu"):
            with pytest.raises(frit.DeviceError, match="eig: runs on the CPU"):
                linalg.eig(frit.eye(2))
    finally:
        frit.set_strict(False)


def test_bad_arguments():
    square, tall, vector = frit.eye(3), frit.ones(4, 3), frit.ones(3)
    pivots = frit.asarray([0, 1, 2])
    for error, message, call in [
        (frit.ShapeError, "svd: needs a matrix", lambda: linalg.svd(vector)),
        (frit.ShapeError, "inv: needs square matrices, not shape [4, 3]", lambda: linalg.inv(tall)),
        (frit.ShapeError, "right-hand side of shape [4, 3] does not fit", lambda: linalg.solve(square, tall)),
        (frit.ShapeError, "solve's batch", lambda: linalg.solve(frit.ones(2, 3, 3), frit.ones(4, 3, 1))),
        (frit.ShapeError, "differ in size", lambda: linalg.eigh(square, frit.eye(2))),
        (frit.ShapeError, "pivots of shape [2]", lambda: linalg.lu_solve((square, pivots[:2]), vector)),
        (frit.DTypeError, "must be integers", lambda: linalg.lu_solve((square, vector), vector)),
        (frit.LinAlgError, "pivot out of range", lambda: linalg.lu_solve((square, pivots + 1), vector)),
        (frit.ShapeError, "need a row each", lambda: linalg.solve_banded((1, 1), tall, vector)),
        (frit.ValueError, "must not be negative", lambda: linalg.solve_banded((-1, 3), square, vector)),
        (frit.ValueError, "rtol must be at least 0", lambda: linalg.pinv(square, rtol=-1)),
        (frit.ValueError, "no norm of order 3", lambda: linalg.matrix_norm(square, ord=3)),
        (frit.ValueError, "only matrices have", lambda: linalg.norm(vector, "fro")),
        (frit.ValueError, "'economic' is not one of", lambda: linalg.qr(square, mode="economic")),
        (frit.ShapeError, "no condition number", lambda: linalg.cond(frit.ones(0, 0))),
        (frit.ShapeError, "no smallest magnitude", lambda: linalg.vector_norm(vector[:0], ord=-np.inf)),
        (frit.ShapeError, "needs the size 3", lambda: linalg.cross(tall, tall, axis=0)),
        (frit.ShapeError, "too large", lambda: linalg.svd(frit.ones(()).expand(30_000, 30_000))),
    ]:
        with pytest.raises(error, match=re.escape(message)):
            call()


def test_dtypes():
    whole = frit.asarray([[2, 0], [0, 4]])
    for x in (whole, whole > 0, whole.half(), whole.bfloat16()):
        assert (linalg.inv(x).dtype, linalg.eigvals(x).dtype) == (frit.float32, frit.complex64)
    assert linalg.solve(whole.double(), frit.ones(2, dtype=frit.complex64)).dtype == frit.complex128
    assert linalg.svdvals(whole.to(frit.complex128)).dtype == frit.float64
    assert [linalg.matrix_power(whole, n).dtype for n in (0, 2)] == [frit.int64] * 2
    a = drawn((9, 5), "float32")
    with frit.autocast(frit.bfloat16):
        assert_near(linalg.pinv(frit.asarray(a)), np.linalg.pinv(wide(a)), "float32")


def test_a_tolerance_for_each_matrix():
    a = frit.diag(frit.asarray([1, 0.1, 0.01])).expand(3, 3, 3)
    assert linalg.matrix_rank(a, rtol=frit.asarray([0.5, 0.05, 0])).tolist() == [1, 2, 3]


def test_the_standard_signatures():
    import array_api_strict as strict

    names = [name for name in strict.linalg.__all__ if inspect.isfunction(getattr(strict.linalg, name))]
    assert len(names) >= 23
    for name in names:
        assert_takes_the_same_arguments(getattr(linalg, name), getattr(strict.linalg, name))


def test_generated_kernels_compile_for_cuda():

    for dtype in (frit.float32, frit.complex128):
        a = frit.asarray(drawn((4, 20, 20), "float32"), dtype=dtype)
        compiles(lambda a=a: [*linalg.qr(a, check=False), linalg.inv(a, check=False)])


def test_threads_with_their_own_counts_solve_at_once():
    def work(count):
        frit.set_num_threads(count)
        for shape in [(150, 150), (64, 6, 6)] * 3:
            a = positive_definite(shape, "float64")
            assert_near(linalg.inv(frit.asarray(a)), np.linalg.inv(a), "float64")
            assert_near(linalg.eigvalsh(frit.asarray(a)), np.linalg.eigvalsh(a), "float64")

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [1, 2, 3]))


def test_lapack_is_loaded_on_first_use_and_stays_apart_from_another():
    done = run_python("""
        import ctypes, pathlib, sys, frit
        is_loaded = lambda: "libopenblas" in pathlib.Path("/proc/self/maps").read_text()
        frit.ones(3).sum().item()
        print(is_loaded())
        for rival in pathlib.Path(sys.prefix).glob("lib/libmkl_rt.so"):
            ctypes.CDLL(rival, ctypes.RTLD_GLOBAL)
        a = frit.eye(9) + frit.ones(9, 9, dtype=frit.complex64)
        print(round(frit.linalg.eigvalsh(a)[-1].item(), 3), is_loaded())
    """)
    assert done.stdout.split() == ["False", "10.0", "True"], done.stderr
