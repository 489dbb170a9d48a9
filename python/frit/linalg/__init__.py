"""Linear algebra on batches of real or complex matrices: the array API's extension, and more under SciPy's names.

With `check`, a call waits for its result, and raises `LinAlgError` with the batch index if a matrix is not finite,
singular or indefinite, or if an iteration does not converge. Without it nothing waits, and that matrix's results are
NaN.
"""

# ruff: noqa: F403
from .._errors import LinAlgError as LinAlgError
from .._manipulation import matrix_transpose as matrix_transpose
from .._products import matmul as matmul
from .._products import tensordot as tensordot
from .._products import vecdot as vecdot
from ._basics import *
from ._decompositions import *
from ._factorizations import *
from ._functions import *
from ._measures import *
from ._solves import *
