"""Solvers and eigenvalues of sparse matrices and linear operators, with the names of `scipy.sparse.linalg`."""

from ._direct import *  # noqa: F403
from ._iterative import *  # noqa: F403
from ._operators import *  # noqa: F403
from ._spectrum import *  # noqa: F403
