"""Random tensors, drawn on their device, with NumPy's names. The functions here use the sequence of `manual_seed`.

Parameters are numbers or tensors, and broadcast. `size`, `dtype` and `device` default to theirs. A number outside its
domain raises; in a tensor it gives NaN, or -1 in a count.
"""

import secrets
from collections.abc import Sequence
from typing import Any, TypedDict, Unpack, overload

from . import _core, _signatures
from ._arguments import DeviceLike, Ints, ints
from ._core import Device, DType
from ._handle import Handle, Operand, operand, raw
from ._host import from_host
from ._tensor import Tensor, wrap

__all__ = [
    "Generator", "Placement", "bernoulli", "beta", "binomial", "categorical", "chisquare", "default_rng", "dirichlet",
    "exponential", "f", "gamma", "halton", "integers", "laplace", "latin_hypercube", "multinomial",
    "multivariate_normal", "normal", "permutation", "poisson", "random", "sobol", "standard_normal", "standard_t",
    "uniform", "wishart",
]  # fmt: skip

type _Parameter = Operand | Sequence[Any]
type _Array = Tensor | Sequence[Any]

_native = _core.random


class Placement(TypedDict, total=False):
    dtype: DType | None
    device: DeviceLike | None


def _placed(dtype: DType | None = None, device: DeviceLike | None = None) -> tuple[DType | None, Device | None]:
    return dtype, None if device is None else Device(device)


def _parameter(value: Any, place: Placement) -> Any:
    if isinstance(value, Handle | int | float):
        return operand(value)
    return from_host(
        value, DType.float64 if place.get("dtype") == DType.float64 else DType.float32, place.get("device")
    )


class Generator:
    """A sequence of random numbers of its own. Without a seed, it takes one from the operating system."""

    def __init__(self, seed: int | None = None) -> None:
        self._generator = _native.Generator(secrets.randbits(64) if seed is None else seed % 2**64)

    @property
    def state(self) -> tuple[int, int]:
        """The seed and the number of draws so far. Assigning it goes back there."""
        state: tuple[int, int] = self._generator.state()
        return state

    @state.setter
    def state(self, state: tuple[int, int]) -> None:
        self._generator.set_state(*state)

    def __getstate__(self) -> tuple[int, int]:
        return self.state

    def __setstate__(self, state: tuple[int, int]) -> None:
        self._generator = _native.Generator(0)
        self.state = state

    def _options(self, size: Ints | None, place: Placement) -> _core.random.Options:
        return _native.Options(None if size is None else ints(size), *_placed(**place), self._generator)

    @overload
    def _draw(
        self, function: _signatures.Draw[Any], parameters: tuple[object], size: Ints | None, place: Placement
    ) -> Tensor: ...
    @overload
    def _draw(
        self,
        function: _signatures.Draw[Any, Any],
        parameters: tuple[object, object],
        size: Ints | None,
        place: Placement,
    ) -> Tensor: ...
    def _draw(self, function: Any, parameters: Sequence[Any], size: Ints | None, place: Placement) -> Tensor:
        return wrap(function(*(_parameter(value, place) for value in parameters), self._options(size, place)))

    def _sequence(
        self, function: _signatures.QuasiRandom, n: int, d: int, scramble: bool, skip: int, place: Placement
    ) -> Tensor:
        return wrap(function(n, d, _native.SequenceOptions(scramble, skip, *_placed(**place), self._generator)))

    def random(self, size: Ints | None = None, **place: Unpack[Placement]) -> Tensor:
        """Uniform in [0, 1)."""
        return self.uniform(0, 1, size, **place)

    def uniform(
        self, low: _Parameter = 0, high: _Parameter = 1, size: Ints | None = None, **place: Unpack[Placement]
    ) -> Tensor:
        """Uniform in [low, high)."""
        return self._draw(_native.uniform, (low, high), size, place)

    def standard_normal(self, size: Ints | None = None, **place: Unpack[Placement]) -> Tensor:
        """Normal with mean 0 and standard deviation 1."""
        return self.normal(0, 1, size, **place)

    def normal(
        self, loc: _Parameter = 0, scale: _Parameter = 1, size: Ints | None = None, **place: Unpack[Placement]
    ) -> Tensor:
        """Normal with the mean `loc` and the standard deviation `scale`."""
        return self._draw(_native.normal, (loc, scale), size, place)

    def exponential(self, scale: _Parameter = 1, size: Ints | None = None, **place: Unpack[Placement]) -> Tensor:
        """Exponential with the mean `scale`."""
        return self._draw(_native.exponential, (scale,), size, place)

    def laplace(
        self, loc: _Parameter = 0, scale: _Parameter = 1, size: Ints | None = None, **place: Unpack[Placement]
    ) -> Tensor:
        """Laplace's double exponential."""
        return self._draw(_native.laplace, (loc, scale), size, place)

    def gamma(
        self, shape: _Parameter, scale: _Parameter = 1, size: Ints | None = None, **place: Unpack[Placement]
    ) -> Tensor:
        """Gamma with the mean `shape * scale`."""
        return self._draw(_native.gamma, (shape, scale), size, place)

    def beta(self, a: _Parameter, b: _Parameter, size: Ints | None = None, **place: Unpack[Placement]) -> Tensor:
        """Beta with the mean a / (a + b)."""
        return self._draw(_native.beta, (a, b), size, place)

    def chisquare(self, df: _Parameter, size: Ints | None = None, **place: Unpack[Placement]) -> Tensor:
        """Chi-squared with `df` degrees of freedom."""
        return self._draw(_native.chisquare, (df,), size, place)

    def standard_t(self, df: _Parameter, size: Ints | None = None, **place: Unpack[Placement]) -> Tensor:
        """Student's t with `df` degrees of freedom."""
        return self._draw(_native.standard_t, (df,), size, place)

    def f(self, dfnum: _Parameter, dfden: _Parameter, size: Ints | None = None, **place: Unpack[Placement]) -> Tensor:
        """Fisher's F."""
        return self._draw(_native.f, (dfnum, dfden), size, place)

    def dirichlet(self, alpha: _Array, size: Ints | None = None, **place: Unpack[Placement]) -> Tensor:
        """Shares along the last axis of `alpha` that sum to 1."""
        return self._draw(_native.dirichlet, (alpha,), size, place)

    def multivariate_normal(
        self, mean: _Array, cov: _Array, size: Ints | None = None, **place: Unpack[Placement]
    ) -> Tensor:
        """Normal vectors. The covariance must be symmetric and positive semi-definite."""
        return self._draw(_native.multivariate_normal, (mean, cov), size, place)

    def wishart(self, df: float, scale: _Array, size: Ints | None = None, **place: Unpack[Placement]) -> Tensor:
        """Matrices with the mean `df * scale`."""
        return self._draw(_native.wishart, (df, scale), size, place)

    def integers(
        self, low: int, high: int | None = None, size: Ints | None = None, **place: Unpack[Placement]
    ) -> Tensor:
        """Integers in [low, high), or in [0, low)."""
        return wrap(_native.integers(*((0, low) if high is None else (low, high)), self._options(size, place)))

    def bernoulli(self, p: _Parameter = 0.5, size: Ints | None = None, **place: Unpack[Placement]) -> Tensor:
        """True with the probability `p`."""
        return self._draw(_native.bernoulli, (p,), size, place)

    def poisson(self, lam: _Parameter = 1, size: Ints | None = None, **place: Unpack[Placement]) -> Tensor:
        """Poisson counts with the mean `lam`."""
        return self._draw(_native.poisson, (lam,), size, place)

    def binomial(self, n: _Parameter, p: _Parameter, size: Ints | None = None, **place: Unpack[Placement]) -> Tensor:
        """The successes in `n` trials that each have the probability `p`."""
        return self._draw(_native.binomial, (n, p), size, place)

    def multinomial(self, n: _Parameter, pvals: _Array, size: Ints | None = None, **place: Unpack[Placement]) -> Tensor:
        """How many of `n` trials fall to each class along the last axis of the weights `pvals`."""
        return self._draw(_native.multinomial, (n, pvals), size, place)

    def categorical(self, weights: Tensor, count: int = 1, replacement: bool = True) -> Tensor:
        """`count` classes for each row of `weights`. It is -1 where none can be drawn."""
        return wrap(_native.categorical(raw(weights), count, replacement, self._generator))

    def permutation(self, x: int | Tensor, axis: int = 0, **place: Unpack[Placement]) -> Tensor:
        """The numbers below `x`, or the slices of a tensor along an axis, in a random order."""
        if isinstance(x, Tensor):
            return wrap(_native.shuffled(raw(x), axis, self._generator)).to(**place)
        return wrap(_native.permutation(x, self._options(None, place)))

    def sobol(self, n: int, d: int, *, scramble: bool = True, skip: int = 0, **place: Unpack[Placement]) -> Tensor:
        """`n` points of Sobol's sequence in `d` dimensions, after the first `skip`."""
        return self._sequence(_native.sobol, n, d, scramble, skip, place)

    def halton(self, n: int, d: int, *, scramble: bool = True, skip: int = 0, **place: Unpack[Placement]) -> Tensor:
        """`n` points of Halton's sequence in `d` dimensions, after the first `skip`."""
        return self._sequence(_native.halton, n, d, scramble, skip, place)

    def latin_hypercube(self, n: int, d: int, *, scramble: bool = True, **place: Unpack[Placement]) -> Tensor:
        """`n` points with one in each of `n` strata on every axis; unscrambled, at their centres."""
        return self._sequence(_native.latin_hypercube, n, d, scramble, 0, place)


def default_rng(seed: int | None = None) -> Generator:
    """NumPy's way to make a `Generator`."""
    return Generator(seed)


_shared = Generator(0)
_shared._generator = _native.Generator()

bernoulli = _shared.bernoulli
beta = _shared.beta
binomial = _shared.binomial
categorical = _shared.categorical
chisquare = _shared.chisquare
dirichlet = _shared.dirichlet
exponential = _shared.exponential
f = _shared.f
gamma = _shared.gamma
halton = _shared.halton
integers = _shared.integers
laplace = _shared.laplace
latin_hypercube = _shared.latin_hypercube
multinomial = _shared.multinomial
multivariate_normal = _shared.multivariate_normal
normal = _shared.normal
permutation = _shared.permutation
poisson = _shared.poisson
random = _shared.random
sobol = _shared.sobol
standard_normal = _shared.standard_normal
standard_t = _shared.standard_t
uniform = _shared.uniform
wishart = _shared.wishart
