"""The signatures that several of the extension's functions share, so that mypy checks the wrappers made from them."""

from collections.abc import Callable, Sequence

from . import _core
from ._core import DType, Tensor, Variable

type Sizes = Sequence[int]
type Axes = Sequence[int] | None
type Pair = tuple[Tensor, Tensor]

type Unary = Callable[[Tensor], Tensor]
type Binary[Operand] = Callable[[Operand, Operand], Tensor]
type Reduce[Axis] = Callable[[Tensor, Axis, bool], Tensor]
type Total = Callable[[Tensor, Axes, bool, DType | None], Tensor]
type Spread = Callable[[Tensor, Axes, float, bool], Tensor]
type Scan = Callable[[Tensor, int, DType | None, bool], Tensor]
type Sort = Callable[[Tensor, int, bool], Tensor]
type FourierOverAxes = Callable[[Tensor, Axes, Axes, int], Tensor]
type Draw[*Parameters] = Callable[[*Parameters, _core.random.Options], Tensor]
type QuasiRandom = Callable[[int, int, _core.random.SequenceOptions], Tensor]

type Conv = Callable[[Tensor, Tensor, Tensor | None, Sizes, str, Sizes, Sizes, int, int], Tensor]
type ConvTranspose = Callable[[Tensor, Tensor, Tensor | None, Sizes, Sizes, Sizes, int, Sizes], Tensor]
type MaxPool = Callable[[Tensor, Sizes, Sizes, Sizes, Sizes, bool], Pair]
type AvgPool = Callable[[Tensor, Sizes, Sizes, Sizes, bool, bool, int | None], Tensor]
type AdaptivePool[Result] = Callable[[Tensor, Sizes], Result]
type RunningNorm = Callable[
    [Tensor, Sequence[Variable | None], Tensor | None, Tensor | None, bool, float | None, float], Tensor
]

type SolverOptions = tuple[Tensor | None, float, float, int | None, _core.solvers.LinearOperator | None, bool]
type Krylov = Callable[[_core.solvers.LinearOperator, Tensor, SolverOptions], tuple[Tensor, int, float, bool]]
