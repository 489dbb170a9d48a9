"""Sparse matrices, whose values may be on any device and carry gradients."""

from . import linalg
from ._construction import coo_matrix, csc_matrix, csr_matrix, diags, from_dense, from_scipy, identity
from ._functions import (
    Equilibration,
    equilibrate,
    norm,
    prune_2_4,
    read_matrix_market,
    sampled_matmul,
    scale,
    solve_triangular,
    tril,
    triu,
    write_matrix_market,
)
from ._matrix import Matrix

__all__ = [
    "Equilibration", "Matrix", "coo_matrix", "csc_matrix", "csr_matrix", "diags", "equilibrate", "from_dense",
    "from_scipy", "identity", "linalg", "norm", "prune_2_4", "read_matrix_market", "sampled_matmul", "scale",
    "solve_triangular", "tril", "triu", "write_matrix_market",
]  # fmt: skip
