"""Written by tools/generate_stubs.py from the built extension module."""

from collections.abc import Callable, Sequence
from typing import overload

import frit._core

class LinearOperator:
    @overload
    def __init__(self, arg: frit._core.SparseMatrix, /) -> None: ...
    @overload
    def __init__(self, arg: frit._core.Tensor, /) -> None: ...
    def shape(self) -> tuple[int, ...]: ...
    def dtype(self) -> frit._core.DType: ...
    def device(self) -> frit._core.Device: ...
    def matvec(self, arg: frit._core.Tensor, /) -> frit._core.Tensor: ...
    def adjoint(self) -> LinearOperator: ...

def function_operator(
    arg0: Sequence[int],
    arg1: Callable[[frit._core.Tensor], frit._core.Tensor],
    arg2: Callable[[frit._core.Tensor], frit._core.Tensor] | None,
    arg3: frit._core.DType | None,
    arg4: frit._core.Device | None,
) -> LinearOperator: ...
def jacobi_preconditioner(arg: frit._core.SparseMatrix, /) -> LinearOperator: ...
def ilu(arg0: frit._core.SparseMatrix, arg1: int, /) -> LinearOperator: ...
def ichol(arg0: frit._core.SparseMatrix, arg1: float, /) -> LinearOperator: ...
def amg(arg0: frit._core.SparseMatrix, arg1: float, arg2: int, arg3: int, /) -> LinearOperator: ...
def cg(
    arg0: LinearOperator,
    arg1: frit._core.Tensor,
    arg2: tuple[frit._core.Tensor | None, float, float, int | None, LinearOperator | None, bool],
    /,
) -> tuple[frit._core.Tensor, int, float, bool]: ...
def minres(
    arg0: LinearOperator,
    arg1: frit._core.Tensor,
    arg2: tuple[frit._core.Tensor | None, float, float, int | None, LinearOperator | None, bool],
    /,
) -> tuple[frit._core.Tensor, int, float, bool]: ...
def bicgstab(
    arg0: LinearOperator,
    arg1: frit._core.Tensor,
    arg2: tuple[frit._core.Tensor | None, float, float, int | None, LinearOperator | None, bool],
    /,
) -> tuple[frit._core.Tensor, int, float, bool]: ...
def cgs(
    arg0: LinearOperator,
    arg1: frit._core.Tensor,
    arg2: tuple[frit._core.Tensor | None, float, float, int | None, LinearOperator | None, bool],
    /,
) -> tuple[frit._core.Tensor, int, float, bool]: ...
def qmr(
    arg0: LinearOperator,
    arg1: frit._core.Tensor,
    arg2: tuple[frit._core.Tensor | None, float, float, int | None, LinearOperator | None, bool],
    /,
) -> tuple[frit._core.Tensor, int, float, bool]: ...
def gmres(
    arg0: LinearOperator,
    arg1: frit._core.Tensor,
    arg2: tuple[frit._core.Tensor | None, float, float, int | None, LinearOperator | None, bool],
    arg3: int,
    /,
) -> tuple[frit._core.Tensor, int, float, bool]: ...
def lgmres(
    arg0: LinearOperator,
    arg1: frit._core.Tensor,
    arg2: tuple[frit._core.Tensor | None, float, float, int | None, LinearOperator | None, bool],
    arg3: int,
    arg4: int,
    /,
) -> tuple[frit._core.Tensor, int, float, bool]: ...
def jacobi(
    arg0: frit._core.SparseMatrix,
    arg1: frit._core.Tensor,
    arg2: tuple[frit._core.Tensor | None, float, float, int | None, LinearOperator | None, bool],
    arg3: float,
    /,
) -> tuple[frit._core.Tensor, int, float, bool]: ...
def sor(
    arg0: frit._core.SparseMatrix,
    arg1: frit._core.Tensor,
    arg2: tuple[frit._core.Tensor | None, float, float, int | None, LinearOperator | None, bool],
    arg3: float,
    /,
) -> tuple[frit._core.Tensor, int, float, bool]: ...
def eigsh(
    arg0: LinearOperator,
    arg1: int,
    arg2: bool | int | float | complex | None,
    arg3: int,
    arg4: frit._core.Tensor | None,
    arg5: int | None,
    arg6: int | None,
    arg7: float,
) -> tuple[frit._core.Tensor, frit._core.Tensor]: ...
def eigs(
    arg0: LinearOperator,
    arg1: int,
    arg2: bool | int | float | complex | None,
    arg3: int,
    arg4: frit._core.Tensor | None,
    arg5: int | None,
    arg6: int | None,
    arg7: float,
) -> tuple[frit._core.Tensor, frit._core.Tensor]: ...
def svds(
    arg0: LinearOperator,
    arg1: int,
    arg2: int,
    arg3: frit._core.Tensor | None,
    arg4: int | None,
    arg5: int | None,
    arg6: float,
) -> tuple[frit._core.Tensor, frit._core.Tensor, frit._core.Tensor]: ...

class Factorization:
    def shape(self) -> tuple[int, ...]: ...
    def nnz(self) -> int: ...
    def solve(self, arg0: frit._core.Tensor, arg1: int, /) -> frit._core.Tensor: ...
    def inverse(self) -> LinearOperator: ...
    def refactor(self, arg: frit._core.SparseMatrix, /) -> Factorization: ...

def splu(arg: frit._core.SparseMatrix, /) -> Factorization: ...
def cholesky(arg: frit._core.SparseMatrix, /) -> Factorization: ...
def qr(arg: frit._core.SparseMatrix, /) -> Factorization: ...
