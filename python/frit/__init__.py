"""Tensors, numerics and deep learning, on the CPU and any GPU. This is an array API namespace."""

import sys as _sys
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _core, _spellings
from . import amp as amp
from . import autograd as autograd
from . import data as data
from . import distributed as distributed
from . import fft as fft
from . import hub as hub
from . import linalg as linalg
from . import llm as llm
from . import models as models
from . import nn as nn
from . import onnx as onnx
from . import optim as optim
from . import polynomial as polynomial
from . import quant as quant
from . import random as random
from . import serve as serve
from . import sparse as sparse
from . import special as special
from ._compile import *
from ._core import Device as Device
from ._core import DType as DType
from ._creation import *
from ._custom_kernel import *
from ._dtypes import *
from ._elementwise import *
from ._errors import *
from ._exchange import *
from ._images import *
from ._indexing import *
from ._inspection import *
from ._io import *
from ._manipulation import *
from ._methods import ValuesAndIndices as ValuesAndIndices
from ._monitoring import *
from ._products import *
from ._profile import *
from ._reduction import *
from ._runtime import *
from ._sorting import *
from ._statistics import *
from ._tensor import API_VERSIONS as _API_VERSIONS
from ._tensor import Tensor as Tensor
from ._trainer import *
from .autograd import checkpoint as checkpoint
from .autograd import grad as grad
from .autograd import gradcheck as gradcheck
from .autograd import hvp as hvp
from .autograd import jacobian as jacobian
from .autograd import jvp as jvp
from .autograd import vjp as vjp

__array_api_version__ = _API_VERSIONS[-1]
__version__: str = _core.version
newaxis = None

_core.set_python_path([folder for folder in _sys.path if isinstance(folder, str) and folder.isprintable()])

if not _TYPE_CHECKING:  # A type checker would take it to mean that every name exists.
    __getattr__ = _spellings.refuse
