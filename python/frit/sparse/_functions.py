"""Functions of sparse matrices, and their files."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from .. import _core, _errors
from .._arguments import DeviceLike, options
from .._core import DType
from .._handle import raw, raw_or_none
from .._io import PathLike
from .._tensor import Tensor, wrap
from ._matrix import Matrix, choice, raw_matrix, wrap_matrix


def tril(a: Matrix, k: int = 0) -> Matrix:
    """The entries on and below the diagonal k."""
    return wrap_matrix(raw_matrix(a).tril(k))


def triu(a: Matrix, k: int = 0) -> Matrix:
    """The entries on and above the diagonal k."""
    return wrap_matrix(raw_matrix(a).triu(k))


def sampled_matmul(pattern: Matrix, x: Tensor, y: Tensor) -> Matrix:
    """The dense product of x and y, computed only at the entries of `pattern`."""
    return wrap_matrix(raw_matrix(pattern).sampled_matmul(raw(x), raw(y)))


def solve_triangular(
    a: Matrix, b: Tensor, *, lower: bool = True, unit_diagonal: bool = False, check: bool = True
) -> Tensor:
    """Solves with one triangle of a. `check` waits for the values, to raise if they are singular or not finite."""
    return wrap(raw_matrix(a).solve_triangular(raw(b), lower, unit_diagonal, check))


def norm(a: Matrix, ord: float | Literal["fro"] | None = None, axis: int | None = None) -> Tensor:
    """The matrix norm "fro", 1 or inf; along an axis, the vector norms 2, 1 or inf."""
    euclidean = "fro" if axis is None else 2
    kinds = {None: "frobenius", euclidean: "frobenius", 1: "one", math.inf: "infinity"}
    if ord not in kinds:
        raise _errors.ValueError(f"norm: ord must be {euclidean!r}, 1 or inf, not {ord!r}")
    return wrap(raw_matrix(a).norm(_core.SparseNorm[kinds[ord]], axis))


def scale(a: Matrix, rows: Tensor | None = None, columns: Tensor | None = None) -> Matrix:
    """diag(rows) @ a @ diag(columns)."""
    return wrap_matrix(raw_matrix(a).scale(raw_or_none(rows), raw_or_none(columns)))


class Equilibration(NamedTuple):
    matrix: Matrix
    rows: Tensor
    columns: Tensor


def equilibrate(a: Matrix, iterations: int = 10) -> Equilibration:
    """Ruiz's scaling, which brings the largest magnitude in each row and column towards 1, and keeps symmetry."""
    matrix, rows, columns = raw_matrix(a).equilibrate(iterations)
    return Equilibration(wrap_matrix(matrix), wrap(rows), wrap(columns))


def prune_2_4(x: Tensor) -> Matrix:
    """The two elements of largest magnitude among every four neighbours in a row, as CSR."""
    return wrap_matrix(_core.sparse_prune_2_4(raw(x)))


def read_matrix_market(path: PathLike, *, dtype: DType | None = None, device: DeviceLike | None = None) -> Matrix:
    """Reads a Matrix Market file, which may be gzipped, as COO. By default it gives float32 or complex64."""
    return wrap_matrix(_core.read_matrix_market(path, options(dtype, device, False)))


def write_matrix_market(
    a: Matrix,
    path: PathLike,
    *,
    symmetry: Literal["general", "symmetric", "skew-symmetric", "hermitian"] = "general",
    comment: str = "",
) -> None:
    """Writes a Matrix Market file, gzipped if its name ends in ".gz". The matrix must have the symmetry."""
    _core.write_matrix_market(raw_matrix(a), path, choice(_core.SparseSymmetry, symmetry, "symmetry"), comment)
