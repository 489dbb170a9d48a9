"""Models in the ONNX format."""

from ._export import export as export
from ._model import Model as Model
from ._model import ValueInfo as ValueInfo
from ._model import inspect_file as inspect_file
from ._model import load as load
