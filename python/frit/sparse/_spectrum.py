"""A few eigenvalues or singular values of a linear operator."""

from __future__ import annotations

from .. import _core
from .._arguments import choice
from .._handle import number, raw_or_none
from .._tensor import Tensor, wrap
from ._operators import OperatorLike, raw_operator

__all__ = ["eigs", "eigsh", "svds"]


def _which(name: str) -> int:
    return choice("which", name, ["LM", "SM", "LR", "SR", "LI", "SI"], {"LA": "LR", "SA": "SR"})


def eigsh(
    A: OperatorLike,
    k: int = 6,
    *,
    sigma: float | None = None,
    which: str = "LM",
    v0: Tensor | None = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: float = 0.0,
    return_eigenvectors: bool = True,
) -> tuple[Tensor, Tensor] | Tensor:
    """Ascending eigenvalues of a Hermitian operator, and eigenvectors. `which` is LM, SM, LA or SA."""
    shift = None if sigma is None else number(sigma)
    w, v = _core.solvers.eigsh(raw_operator(A), k, shift, _which(which), raw_or_none(v0), ncv, maxiter, tol)
    return (wrap(w), wrap(v)) if return_eigenvectors else wrap(w)


def eigs(
    A: OperatorLike,
    k: int = 6,
    *,
    sigma: complex | None = None,
    which: str = "LM",
    v0: Tensor | None = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: float = 0.0,
    return_eigenvectors: bool = True,
) -> tuple[Tensor, Tensor] | Tensor:
    """Complex eigenvalues, the most wanted first, and eigenvectors. `which` is LM, SM, LR, SR, LI or SI."""
    shift = None if sigma is None else number(sigma)
    w, v = _core.solvers.eigs(raw_operator(A), k, shift, _which(which), raw_or_none(v0), ncv, maxiter, tol)
    return (wrap(w), wrap(v)) if return_eigenvectors else wrap(w)


def svds(
    A: OperatorLike,
    k: int = 6,
    *,
    ncv: int | None = None,
    tol: float = 0.0,
    which: str = "LM",
    v0: Tensor | None = None,
    maxiter: int | None = None,
    return_singular_vectors: bool = True,
) -> tuple[Tensor, Tensor, Tensor] | Tensor:
    """(u, s, vh) for the largest (LM) or smallest (SM) singular values, which ascend."""
    u, s, vh = _core.solvers.svds(raw_operator(A), k, _which(which), raw_or_none(v0), ncv, maxiter, tol)
    return (wrap(u), wrap(s), wrap(vh)) if return_singular_vectors else wrap(s)
