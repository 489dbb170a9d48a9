"""Statistics and distances, with the arguments of NumPy and SciPy."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _core, _errors
from ._arguments import Ints, axes, choice
from ._core import DType
from ._handle import DOUBLE_PRECISION, Operand, operand, raw, raw_beside, raw_or_none
from ._host import from_host
from ._manipulation import concat
from ._tensor import Tensor, wrap

__all__ = [
    "Mode", "cdist", "corrcoef", "cov", "histogram", "kurtosis", "median", "mode", "pdist", "percentile", "quantile",
    "skew", "squareform",
]  # fmt: skip

_METHODS = ("linear", "lower", "higher", "nearest", "midpoint")
_METRICS = (
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "cosine",
    "hamming",
    "jaccard",
    "minkowski",
    "chebyshev",
    "correlation",
)


class Mode(NamedTuple):
    mode: Tensor
    count: Tensor  # type: ignore[assignment]


def skew(x: Tensor, /, axis: Ints | None = 0, bias: bool = True, *, keepdims: bool = False) -> Tensor:
    """The skewness. It is NaN where all elements are equal."""
    return wrap(_core.skew(raw(x), axes(axis), bias, keepdims))


def kurtosis(
    x: Tensor, /, axis: Ints | None = 0, fisher: bool = True, bias: bool = True, *, keepdims: bool = False
) -> Tensor:
    """The kurtosis, less 3 if `fisher`."""
    return wrap(_core.kurtosis(raw(x), axes(axis), fisher, bias, keepdims))


def _quantiles(percent: bool, x: Tensor, q: Any, axis: Ints | None, method: str, keepdims: bool) -> Tensor:
    shares = operand(q) if isinstance(q, Tensor | int | float) else from_host(q, DType.float64, "cpu")
    return wrap(_core.quantile(percent, raw(x), shares, axes(axis), choice("the method", method, _METHODS), keepdims))


def quantile(
    x: Tensor,
    /,
    q: Operand | Sequence[float],
    axis: Ints | None = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    """The quantiles at `q` in [0, 1], whose axes come first."""
    return _quantiles(False, x, q, axis, method, keepdims)


def percentile(
    x: Tensor,
    /,
    q: Operand | Sequence[float],
    axis: Ints | None = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    """`quantile` with `q` in [0, 100]."""
    return _quantiles(True, x, q, axis, method, keepdims)


def median(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The middle element, or the mean of the two in the middle."""
    return wrap(_core.median(raw(x), axes(axis), keepdims))


def mode(x: Tensor, /, axis: Ints | None = 0, *, keepdims: bool = False) -> Mode:
    """The smallest of the most common values, and how often it occurs."""
    return Mode(*map(wrap, _core.mode(raw(x), axes(axis), keepdims)))


def histogram(
    x: Tensor,
    /,
    bins: int | Sequence[float] | Tensor = 10,
    range: tuple[float, float] | None = None,
    density: bool = False,
    weights: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The counts in so many equal bins, or between ascending edges, and the edges."""
    is_double = raw(x).dtype() in DOUBLE_PRECISION
    edges = raw_beside(x, bins, DType.float64 if is_double else None)
    low, high = range or (0, 0)
    limits = None if range is None else (float(low), float(high))
    counts, edges = _core.histogram(raw(x), edges, limits, raw_or_none(weights), density)
    return wrap(counts), wrap(edges)


def _variables(x: Tensor, y: Tensor | None, rowvar: bool) -> _core.Tensor:
    if y is None:
        return raw(x)
    return raw(
        concat(
            [part if part.ndim > 1 else part.reshape((1, -1) if rowvar else (-1, 1)) for part in (x, y)],
            int(not rowvar),
        )
    )


def cov(
    x: Tensor,
    /,
    y: Tensor | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: float | None = None,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """The covariance matrix of the rows, or unless `rowvar` the columns, of `x` and `y`."""
    correction = int(not bias) if ddof is None else ddof
    return wrap(_core.cov(_variables(x, y, rowvar), rowvar, correction, raw_or_none(fweights), raw_or_none(aweights)))


def corrcoef(x: Tensor, /, y: Tensor | None = None, rowvar: bool = True) -> Tensor:
    """Pearson's correlation coefficients."""
    return wrap(_core.corrcoef(_variables(x, y, rowvar), rowvar))


def _metric(name: str | None, p: float | None) -> tuple[int, float]:
    name = ("euclidean" if p is None else "minkowski") if name is None else name
    number = choice("the metric", name, _METRICS, {"cityblock": "manhattan"})
    if p is not None and name != "minkowski":
        raise _errors.ValueError(f"the metric {name!r} has no p; use 'minkowski'")
    return number, 2.0 if p is None else p


def cdist(x1: Tensor, x2: Tensor, /, metric: str | None = None, *, p: float | None = None) -> Tensor:
    """The distances between the rows of `x1` and `x2`: by default "euclidean", or with `p` "minkowski"."""
    return wrap(_core.cdist(raw(x1), raw(x2), *_metric(metric, p)))


def pdist(x: Tensor, /, metric: str | None = None, *, p: float | None = None) -> Tensor:
    """The distances between each row of a matrix and the rows after it, as a vector."""
    return wrap(_core.pdist(raw(x), *_metric(metric, p)))


def squareform(x: Tensor, /) -> Tensor:
    """The symmetric matrix for a result of `pdist`, or the other way round."""
    return wrap(_core.squareform(raw(x)))
