"""The sparse matrix type."""

from __future__ import annotations

import enum
from typing import Any, Literal, cast, overload

from .. import _core, _errors
from .._arguments import DeviceLike
from .._core import Device, DType
from .._handle import Operand, operand, raw
from .._tensor import Tensor, read_only, wrap

type Format = Literal["csr", "csc", "coo"]


def wrap_matrix(value: _core.SparseMatrix) -> Matrix:
    """A `Matrix` around the extension's."""
    matrix = object.__new__(Matrix)
    matrix._value = value
    return matrix


def raw_matrix(matrix: object) -> _core.SparseMatrix:
    """The extension's matrix, which C++ takes as a `sparse::Matrix`."""
    if not isinstance(matrix, Matrix):
        raise _errors.DTypeError(
            f"needs a frit.sparse.Matrix, not {type(matrix).__name__}; convert it with from_scipy or from_dense"
        )
    return matrix._value


def choice[Member: enum.Enum](enumeration: type[Member], name: str, what: str) -> Member:
    """The member of one of the extension's enumerations. Users write its underscores as hyphens."""
    members = {member.name.replace("_", "-"): member for member in enumeration}
    if name not in members:
        raise _errors.ValueError(f"{what} must be one of {', '.join(members)}, not {name!r}")
    return members[name]


def _read_only(value: _core.Tensor) -> Tensor:
    return read_only(value, "a sparse matrix is immutable; use with_values, or clone() its tensors first")


def _rebuild(values: Tensor, rows: Tensor, columns: Tensor, shape: tuple[int, int], format: Format) -> Matrix:
    matrix = wrap_matrix(_core.sparse_coo(raw(values.detach()), raw(rows), raw(columns), shape))
    return matrix.asformat(format).with_values(values)


class Matrix:
    """An immutable sparse matrix, whose entries are in order and distinct. `csr_matrix` and its kin make one."""

    __slots__ = ("_value",)
    __array_ufunc__ = None  # NumPy then leaves `number * matrix` to the matrix.
    _value: _core.SparseMatrix

    def __init__(self) -> None:
        raise _errors.ValueError(
            "make a sparse matrix with csr_matrix, csc_matrix, coo_matrix, from_dense or from_scipy"
        )

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self._value.shape()
        return rows, columns

    @property
    def nnz(self) -> int:
        """The number of stored entries, which may include zeros."""
        return int(self._value.nnz())

    @property
    def format(self) -> Format:
        return cast(Format, self._value.format().name)

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @property
    def device(self) -> Device:
        return self.data.device

    @property
    def data(self) -> Tensor:
        """The entries' values, in the format's order. `with_values` makes a matrix with others."""
        return _read_only(self._value.values())

    @property
    def indptr(self) -> Tensor:
        """Where each row starts among the entries, and where the last one ends. For CSC, each column."""
        return _read_only(self._value.indptr())

    @property
    def indices(self) -> Tensor:
        """Each entry's column. For CSC, its row."""
        return _read_only(self._value.indices())

    @property
    def row(self) -> Tensor:
        return _read_only(self._value.row_indices())

    @property
    def col(self) -> Tensor:
        return _read_only(self._value.column_indices())

    def with_values(self, values: Tensor) -> Matrix:
        """The same pattern with other values. Nothing is analysed again or waited for."""
        return wrap_matrix(self._value.with_values(raw(values)))

    def asformat(self, format: Format) -> Matrix:
        return wrap_matrix(self._value.to_format(choice(_core.SparseFormat, format, "format")))

    def tocsr(self) -> Matrix:
        return self.asformat("csr")

    def tocsc(self) -> Matrix:
        return self.asformat("csc")

    def tocoo(self) -> Matrix:
        return self.asformat("coo")

    def to(self, target: DType | DeviceLike) -> Matrix:
        """The matrix in another dtype, or on another device."""
        if isinstance(target, DType):
            return wrap_matrix(self._value.cast(target))
        return wrap_matrix(self._value.move(Device(target)))

    def astype(self, dtype: DType) -> Matrix:
        return wrap_matrix(self._value.cast(dtype))

    def to_dense(self) -> Tensor:
        return wrap(self._value.to_dense())

    toarray = to_dense

    def to_scipy(self) -> Any:
        """A copy as SciPy's sparse array of the same format."""
        import scipy.sparse  # frit does not depend on it.

        values = self.data.detach()
        values = values.to(DType.float32) if self.dtype.itemsize < 4 else values
        if self.format == "coo":
            return scipy.sparse.coo_array((values.numpy(), (self.row.numpy(), self.col.numpy())), self.shape, copy=True)
        kind = scipy.sparse.csr_array if self.format == "csr" else scipy.sparse.csc_array
        return kind((values.numpy(), self.indices.numpy(), self.indptr.numpy()), self.shape, copy=True)

    @property
    def T(self) -> Matrix:
        """The transpose, which copies nothing: CSR and COO become CSC, and CSC becomes CSR."""
        return wrap_matrix(self._value.transpose())

    def transpose(self) -> Matrix:
        return self.T

    def conj(self) -> Matrix:
        return wrap_matrix(self._value.conj())

    def eliminate_zeros(self) -> Matrix:
        """A matrix of the entries that are not zero."""
        return wrap_matrix(self._value.eliminate_zeros())

    def diagonal(self, k: int = 0) -> Tensor:
        return wrap(self._value.diagonal(k))

    def sum(self, axis: int | None = None) -> Tensor:
        return wrap(self._value.sum(axis))

    def mean(self, axis: int | None = None) -> Tensor:
        return wrap(self._value.mean(axis))

    def max(self, axis: int | None = None) -> Tensor:
        return wrap(self._value.max(axis))

    def min(self, axis: int | None = None) -> Tensor:
        return wrap(self._value.min(axis))

    def maximum(self, other: Matrix) -> Matrix:
        return wrap_matrix(self._value.maximum(raw_matrix(other)))

    def minimum(self, other: Matrix) -> Matrix:
        return wrap_matrix(self._value.minimum(raw_matrix(other)))

    @overload
    def __matmul__(self, other: Matrix) -> Matrix: ...
    @overload
    def __matmul__(self, other: Tensor) -> Tensor: ...
    def __matmul__(self, other: Matrix | Tensor) -> Matrix | Tensor:
        if isinstance(other, Matrix):
            return wrap_matrix(self._value.matmul_sparse(other._value))
        return wrap(self._value.matmul(raw(other)))

    def __rmatmul__(self, other: Tensor) -> Tensor:
        return wrap(self._value.matmul_from_left(raw(other)))

    def __add__(self, other: Matrix) -> Matrix:
        return wrap_matrix(self._value.add(raw_matrix(other)))

    def __sub__(self, other: Matrix) -> Matrix:
        return wrap_matrix(self._value.subtract(raw_matrix(other)))

    def __mul__(self, other: Matrix | Operand) -> Matrix:
        """The element-wise product."""
        if isinstance(other, Matrix):
            return wrap_matrix(self._value.multiply_sparse(other._value))
        return wrap_matrix(self._value.multiply(operand(other)))

    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> Matrix:
        return wrap_matrix(self._value.divide(operand(other)))

    def __neg__(self) -> Matrix:
        return wrap_matrix(self._value.negative())

    def __abs__(self) -> Matrix:
        return wrap_matrix(self._value.abs())

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (wrap(self._value.values()), self.row, self.col, self.shape, self.format)

    def __repr__(self) -> str:
        sizes = f"shape={self.shape}, nnz={self.nnz}"
        return f"Matrix(format={self.format}, {sizes}, dtype={self.dtype.name}, device={self.device})"
