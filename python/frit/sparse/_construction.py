"""Making sparse matrices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core, _errors
from .._arguments import DeviceLike, options
from .._core import DType
from .._creation import asarray
from .._handle import raw
from .._tensor import Tensor
from ._matrix import Matrix, wrap_matrix

type Data = Tensor | ArrayLike


def host_indices(indices: Data) -> _core.Tensor:
    """Indices go no further than the host, which analyses them."""
    if isinstance(indices, Tensor):
        return raw(indices)
    array = np.asarray(indices)
    return raw(asarray(array if array.size else array.astype(np.int64), device="cpu"))


def _values(data: Data, dtype: DType | None, device: DeviceLike | None) -> _core.Tensor:
    if isinstance(data, Tensor) and dtype is None and device is None:
        return raw(data)
    return raw(asarray(data, dtype=dtype, device=device))


def csr_matrix(
    arrays: tuple[Data, Data, Data],
    shape: tuple[int, int],
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Matrix:
    """A matrix from (data, indices, indptr). Indices are checked, entries sorted, and duplicates summed."""
    data, indices, indptr = _three("csr_matrix", arrays)
    return wrap_matrix(
        _core.sparse_csr(_values(data, dtype, device), host_indices(indices), host_indices(indptr), shape)
    )


def csc_matrix(
    arrays: tuple[Data, Data, Data],
    shape: tuple[int, int],
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Matrix:
    """Like `csr_matrix`, by columns."""
    data, indices, indptr = _three("csc_matrix", arrays)
    return wrap_matrix(
        _core.sparse_csc(_values(data, dtype, device), host_indices(indices), host_indices(indptr), shape)
    )


def _three(op: str, arrays: tuple[Data, Data, Data]) -> tuple[Data, Data, Data]:
    if not isinstance(arrays, tuple) or len(arrays) != 3:
        raise _errors.ValueError(f"{op}: needs (data, indices, indptr); see also coo_matrix, from_dense and from_scipy")
    return arrays


def coo_matrix(
    arrays: tuple[Data, tuple[Data, Data]],
    shape: tuple[int, int],
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Matrix:
    """A matrix from (data, (row, col)). Indices are checked, entries sorted, and duplicates summed."""
    if not isinstance(arrays, tuple) or len(arrays) != 2 or len(arrays[1]) != 2:
        raise _errors.ValueError("coo_matrix: needs (data, (row, col)); see also from_dense and from_scipy")
    data, (rows, columns) = arrays
    return wrap_matrix(_core.sparse_coo(_values(data, dtype, device), host_indices(rows), host_indices(columns), shape))


def from_dense(x: Data, *, dtype: DType | None = None, device: DeviceLike | None = None) -> Matrix:
    """The elements that are not zero, as CSR."""
    return wrap_matrix(_core.sparse_from_dense(_values(x, dtype, device)))


def from_scipy(matrix: Any, *, dtype: DType | None = None, device: DeviceLike | None = None) -> Matrix:
    """A copy of SciPy's sparse matrix or array. Formats other than CSC and COO become CSR."""
    if not hasattr(matrix, "tocsr") or isinstance(matrix, Matrix):
        raise _errors.DTypeError(f"from_scipy: needs one of SciPy's sparse matrices, not {type(matrix).__name__}")
    if len(matrix.shape) != 2:
        raise _errors.ShapeError(f"from_scipy: needs 2 dimensions, not the shape {list(matrix.shape)}")
    if matrix.format == "coo":
        return coo_matrix((matrix.data, (matrix.row, matrix.col)), matrix.shape, dtype=dtype, device=device)
    make, matrix = (csc_matrix, matrix) if matrix.format == "csc" else (csr_matrix, matrix.tocsr())
    used = slice(matrix.nnz)  # SciPy's arrays may have room for more.
    return make((matrix.data[used], matrix.indices[used], matrix.indptr), matrix.shape, dtype=dtype, device=device)


def identity(n: int, *, dtype: DType | None = None, device: DeviceLike | None = None) -> Matrix:
    return wrap_matrix(_core.sparse_identity(n, options(dtype, device, False)))


def diags(
    diagonals: Data | Sequence[Data],
    offsets: int | Sequence[int] = 0,
    shape: tuple[int, int] | None = None,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Matrix:
    """The CSR matrix with these diagonals. A number fills its diagonal; by default the first one gives the shape."""
    given: Any = diagonals
    if hasattr(offsets, "__len__"):
        given, places = list(given), list(map(operator.index, np.asarray(offsets)))
    else:
        given, places = [given], [operator.index(offsets)]
    beside = next((each for each in given if isinstance(each, Tensor)), None)
    place = beside.device if device is None and beside is not None else device
    vectors = [_values(each, dtype, place) for each in given]
    if shape is None:
        if not vectors or not places or len(vectors[0].shape()) != 1:
            raise _errors.ValueError("diags: needs a shape, unless the first diagonal is a vector")
        size = vectors[0].shape()[0] + abs(places[0])
        shape = (size, size)
    return wrap_matrix(_core.sparse_diags(vectors, places, shape))
