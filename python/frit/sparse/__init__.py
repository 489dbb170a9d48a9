"""Sparse matrices and graphs."""

from ._construction import *
from ._functions import *
from ._matrix import Matrix as Matrix
