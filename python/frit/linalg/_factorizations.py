"""Factorizations and eigenproblems."""

from typing import Literal, NamedTuple, overload

from .. import _core
from .._arguments import choice
from .._handle import raw, raw_or_none
from .._tensor import Tensor, wrap

__all__ = [
    "LU", "QR", "QZ", "SVD", "Eig", "LUFactors", "Schur", "cholesky", "eig", "eigh", "eigvals", "eigvalsh", "lu",
    "lu_factor", "qr", "qz", "schur", "svd", "svdvals",
]  # fmt: skip

_FORMS = ("real", "complex")


class LUFactors(NamedTuple):
    lu: Tensor
    pivots: Tensor


class LU(NamedTuple):
    P: Tensor
    L: Tensor
    U: Tensor


class QR(NamedTuple):
    Q: Tensor
    R: Tensor


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class Eig(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class Schur(NamedTuple):
    T: Tensor
    Z: Tensor


class QZ(NamedTuple):
    AA: Tensor
    BB: Tensor
    Q: Tensor
    Z: Tensor


def lu_factor(x: Tensor, /, *, check: bool = True) -> LUFactors:
    """The LU factorization, packed for `lu_solve`. The pivots count from 0. A singular matrix has one too."""
    return LUFactors(*map(wrap, _core.linalg.lu_factor(raw(x), check)))


def lu(x: Tensor, /, *, check: bool = True) -> LU:
    """`x = P @ L @ U` with a permutation, a unit lower triangular factor and an upper triangular one."""
    return LU(*map(wrap, _core.linalg.lu(raw(x), check)))


def cholesky(x: Tensor, /, *, upper: bool = False, check: bool = True) -> Tensor:
    """The lower triangular `L` with `x = L @ adjoint(L)`, or its adjoint. Only that triangle of `x` is read."""
    return wrap(_core.linalg.cholesky(raw(x), upper, check))


@overload
def qr(x: Tensor, /, *, mode: Literal["reduced", "complete"] = "reduced", check: bool = True) -> QR: ...
@overload
def qr(x: Tensor, /, *, mode: Literal["r"], check: bool = True) -> Tensor: ...
def qr(x: Tensor, /, *, mode: str = "reduced", check: bool = True) -> QR | Tensor:
    """`x = Q @ R` with orthonormal columns in `Q`, which is square if "complete". The mode "r" gives `R` alone."""
    q, r = _core.linalg.qr(raw(x), choice("qr: the mode", mode, ("reduced", "complete", "r")), check)
    return wrap(r) if q is None else QR(wrap(q), wrap(r))


def svd(x: Tensor, /, *, full_matrices: bool = True, check: bool = True) -> SVD:
    """`x = U @ diag(S) @ Vh` with descending `S`. With `full_matrices`, `U` and `Vh` are square."""
    return SVD(*map(wrap, _core.linalg.svd(raw(x), full_matrices, check)))


def svdvals(x: Tensor, /, *, check: bool = True) -> Tensor:
    """The singular values, descending."""
    return wrap(_core.linalg.svdvals(raw(x), check))


def eigh(x: Tensor, /, b: Tensor | None = None, *, lower: bool = True, check: bool = True) -> Eig:
    """Ascending eigenvalues and their eigenvectors, from one triangle of a Hermitian matrix.

    With a positive definite `b`, they solve `x @ v = w * b @ v`, and `adjoint(v) @ b @ v` is the identity.
    """
    return Eig(*map(wrap, _core.linalg.eigh(raw(x), raw_or_none(b), lower, check)))


def eigvalsh(x: Tensor, /, b: Tensor | None = None, *, lower: bool = True, check: bool = True) -> Tensor:
    """The eigenvalues of `eigh`."""
    return wrap(_core.linalg.eigvalsh(raw(x), raw_or_none(b), lower, check))


def eig(x: Tensor, /, b: Tensor | None = None, *, check: bool = True) -> Eig:
    """Complex eigenvalues, in no order, and eigenvectors of length 1. With `b`, they solve `x @ v = w * b @ v`."""
    return Eig(*map(wrap, _core.linalg.eig(raw(x), raw_or_none(b), check)))


def eigvals(x: Tensor, /, b: Tensor | None = None, *, check: bool = True) -> Tensor:
    """The eigenvalues of `eig`."""
    return wrap(_core.linalg.eigvals(raw(x), raw_or_none(b), check))


def schur(x: Tensor, /, output: str = "real", *, check: bool = True) -> Schur:
    """`x = Z @ T @ adjoint(Z)` with a unitary `Z`. `T` is upper triangular, but for 2 x 2 blocks in a "real" form."""
    return Schur(*map(wrap, _core.linalg.schur(raw(x), choice("schur: the output", output, _FORMS), check)))


def qz(a: Tensor, b: Tensor, /, output: str = "real", *, check: bool = True) -> QZ:
    """The generalized Schur form: `a = Q @ AA @ adjoint(Z)` and `b = Q @ BB @ adjoint(Z)`."""
    return QZ(*map(wrap, _core.linalg.qz(raw(a), raw(b), choice("qz: the output", output, _FORMS), check)))
