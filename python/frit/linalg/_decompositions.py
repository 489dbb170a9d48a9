"""Decompositions of tensors. The first `batch_axes` axes hold tensors that are decomposed separately."""

from collections.abc import Sequence
from typing import NamedTuple

from .. import _core, _errors
from .._arguments import Ints, ints
from .._handle import raw
from .._tensor import Tensor, wrap

__all__ = [
    "CP", "Fit", "TensorTrain", "Tucker", "cp", "hosvd", "khatri_rao", "mode_product", "reconstruct", "tensor_train",
    "tucker",
]  # fmt: skip

_decompositions = _core.decompositions


class Fit(NamedTuple):
    """How an iteration ended. The residual is relative, and the largest of a batch."""

    residual: float
    iterations: int
    converged: bool


class Tucker(NamedTuple):
    """A core, and for each mode a factor [size, rank] with orthonormal columns."""

    core: Tensor
    factors: Sequence[Tensor]
    fit: Fit | None = None


class CP(NamedTuple):
    """Descending weights, and for each mode a factor [size, rank] with columns of length 1."""

    weights: Tensor
    factors: Sequence[Tensor]
    fit: Fit | None = None


class TensorTrain(NamedTuple):
    """For each mode a core [rank before, size, rank after]. The ranks at both ends are 1."""

    cores: Sequence[Tensor]


def _wrapped(tensors: Sequence[_core.Tensor]) -> list[Tensor]:
    return [wrap(tensor) for tensor in tensors]


def _raw(tensors: Sequence[Tensor]) -> list[_core.Tensor]:
    return [raw(tensor) for tensor in tensors]


def khatri_rao(a: Tensor, b: Tensor, /) -> Tensor:
    """The Kronecker products of matching columns: [..., m, r] and [..., n, r] give [..., m * n, r]."""
    return wrap(_decompositions.khatri_rao(raw(a), raw(b)))


def mode_product(x: Tensor, matrix: Tensor, /, axis: int) -> Tensor:
    """Multiplies each vector along `axis` by `matrix`, whose batch matches the first axes of `x`."""
    return wrap(_decompositions.mode_product(raw(x), raw(matrix), axis))


def hosvd(x: Tensor, /, ranks: Ints = (), *, batch_axes: int = 0) -> Tucker:
    """The higher-order SVD, cut to one rank for each mode, or one for all. Without ranks, it is exact."""
    core, factors = _decompositions.hosvd(raw(x), ints(ranks), batch_axes)
    return Tucker(wrap(core), _wrapped(factors))


def tucker(
    x: Tensor, /, ranks: Ints, *, max_iterations: int = 100, tolerance: float | None = None, batch_axes: int = 0
) -> Tucker:
    """Improves on `hosvd` by higher-order orthogonal iteration, until the residual changes by at most `tolerance`."""
    core, factors, fit = _decompositions.tucker(raw(x), ints(ranks), max_iterations, tolerance, batch_axes)
    return Tucker(wrap(core), _wrapped(factors), Fit(*fit))


def cp(
    x: Tensor,
    /,
    rank: int,
    *,
    max_iterations: int = 500,
    tolerance: float | None = None,
    initial: Sequence[Tensor] = (),
    seed: int = 0,
    batch_axes: int = 0,
) -> CP:
    """Fits a sum of `rank` outer products by alternating least squares, which may end in a local minimum.

    It starts from the `initial` factors, or from each mode's singular vectors, and random columns beyond those.
    """
    weights, factors, fit = _decompositions.cp(raw(x), rank, max_iterations, tolerance, _raw(initial), seed, batch_axes)
    return CP(wrap(weights), _wrapped(factors), Fit(*fit))


def tensor_train(x: Tensor, /, max_ranks: Ints = (), *, tolerance: float = 0.0, batch_axes: int = 0) -> TensorTrain:
    """The tensor train whose ranks are within `max_ranks`, and as low as the relative error `tolerance` allows."""
    return TensorTrain(_wrapped(_decompositions.tensor_train(raw(x), ints(max_ranks), tolerance, batch_axes)))


def reconstruct(parts: Tucker | CP | TensorTrain, /) -> Tensor:
    """The tensor that a decomposition stands for."""
    if isinstance(parts, Tucker):
        return wrap(_decompositions.from_tucker(raw(parts.core), _raw(parts.factors)))
    if isinstance(parts, CP):
        return wrap(_decompositions.from_cp(raw(parts.weights), _raw(parts.factors)))
    if isinstance(parts, TensorTrain):
        return wrap(_decompositions.from_tensor_train(_raw(parts.cores)))
    raise _errors.DTypeError(f"reconstruct: needs a Tucker, a CP or a TensorTrain, not {type(parts).__name__}")
