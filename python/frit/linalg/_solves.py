"""Linear systems and inverses. A right-hand side with one axis is a vector, and with more it holds matrices."""

from typing import Any, NamedTuple

from .. import _core
from .._arguments import choice
from .._handle import raw
from .._tensor import Tensor, wrap

__all__ = ["LeastSquares", "cho_solve", "inv", "lstsq", "lu_solve", "pinv", "solve", "solve_banded", "solve_triangular"]


class LeastSquares(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def tolerance(rtol: float | Tensor | None) -> Any:
    if rtol is None:
        return None
    return raw(rtol) if isinstance(rtol, Tensor) else float(rtol)


def _transposition(op: str, trans: int | str) -> int:
    return choice(f"{op}: trans", str(trans), ("N", "T", "C"), {"0": "N", "1": "T", "2": "C"})


def solve(x1: Tensor, x2: Tensor, /, *, check: bool = True) -> Tensor:
    """Solves `x1 @ x = x2` for a square matrix."""
    return wrap(_core.linalg.solve(raw(x1), raw(x2), check))


def lu_solve(factors: tuple[Tensor, Tensor], b: Tensor, /, trans: int | str = 0, *, check: bool = True) -> Tensor:
    """Solves `a @ x = b` with `lu_factor(a)`. With `trans` 1 or "T" the matrix is transposed, and with 2 or "C" adjoint."""
    lu, pivots = factors
    return wrap(_core.linalg.lu_solve(raw(lu), raw(pivots), raw(b), _transposition("lu_solve", trans), check))


def cho_solve(factor: Tensor | tuple[Tensor, bool], b: Tensor, /, *, upper: bool = False, check: bool = True) -> Tensor:
    """Solves `a @ x = b` with `cholesky(a, upper=upper)`, or with SciPy's pair of a factor and whether it is lower."""
    if isinstance(factor, tuple):
        factor, upper = factor[0], not factor[1]
    return wrap(_core.linalg.cho_solve(raw(factor), raw(b), upper, check))


def solve_triangular(
    a: Tensor, b: Tensor, /, trans: int | str = 0, lower: bool = False, unit_diagonal: bool = False, *, check: bool = True
) -> Tensor:
    """Solves `a @ x = b` with one triangle of `a`. `trans` is as for `lu_solve`."""
    turn = _transposition("solve_triangular", trans)
    return wrap(_core.linalg.solve_triangular(raw(a), raw(b), lower, turn, unit_diagonal, check))


def solve_banded(l_and_u: tuple[int, int], ab: Tensor, b: Tensor, /, *, check: bool = True) -> Tensor:
    """Solves `a @ x = b` for `a[i, j] = ab[u + i - j, j]`, with `l` diagonals below the main one and `u` above."""
    lower, upper = l_and_u
    return wrap(_core.linalg.solve_banded(lower, upper, raw(ab), raw(b), check))


def lstsq(a: Tensor, b: Tensor, /, *, rtol: float | Tensor | None = None, check: bool = True) -> LeastSquares:
    """The shortest `x` among those that bring `a @ x` closest to `b`. `rtol` is as for `matrix_rank`."""
    return LeastSquares(*map(wrap, _core.linalg.lstsq(raw(a), raw(b), tolerance(rtol), check)))


def pinv(x: Tensor, /, *, rtol: float | Tensor | None = None, check: bool = True) -> Tensor:
    """The Moore-Penrose pseudo-inverse. `rtol` is as for `matrix_rank`."""
    return wrap(_core.linalg.pinv(raw(x), tolerance(rtol), check))


def inv(x: Tensor, /, *, check: bool = True) -> Tensor:
    """The inverse."""
    return wrap(_core.linalg.inv(raw(x), check))
