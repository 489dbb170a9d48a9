"""The domains that docs/numerics/special.md promises for frit.special, as seeded samples with SciPy's values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special as sp

from frit import special


class Draw:
    """Samples for one dtype. `by_width` picks a bound for float32 or for float64."""

    def __init__(self, dtype, count):
        self.single, self.count, self.rng = dtype == "float32", count, np.random.default_rng(0)

    def by_width(self, single, double):
        return single if self.single else double

    def even(self, low, high):
        return self.rng.uniform(low, high, self.count)

    def spread(self, low, high):
        return np.exp(self.even(np.log(low), np.log(high)))

    def mix(self, *samples):
        return np.choose(self.rng.integers(len(samples), size=self.count), samples)

    def signed(self, sample):
        return self.mix(sample, -sample)

    def positive(self, high=None):
        """All magnitudes, and densely where the methods meet. Halves hit the very thresholds."""
        wide = self.spread(self.by_width(1e-37, 1e-300), high or self.by_width(1e37, 1e300))
        return self.mix(wide, self.even(0, 10), self.even(0, min(high or 200, 200)), np.ceil(self.even(0, 80)) / 4)

    def probability(self):
        tail = self.spread(self.by_width(1e-10, 1e-100), 0.5)
        return self.mix(tail, self.even(0, 1), 1 - self.spread(self.by_width(1e-7, 1e-15), 0.5))

    def shape(self, low, high):
        return self.mix(self.spread(low, high), self.spread(max(low, 0.3), 50), np.ceil(self.even(0, 44)) / 2)


@dataclass
class Case:
    name: str
    draw: Callable
    # What errors are measured against where the value is smaller: the function's size around its zeros.
    floor: Callable = lambda *_: 0
    # Results below this, in float32 and float64, are measured against it.
    least: tuple = (1e-32, 1e-290)
    reference: Callable | None = None
    part: int | None = None

    def __str__(self):
        return self.name if self.part is None else f"{self.name}{self.part}"

    def pick(self, function, operands):
        return function(*operands) if self.part is None else function(*operands)[self.part]

    def run(self, *operands):
        return self.pick(getattr(special, self.name), operands)

    def expect(self, *operands):
        with np.errstate(all="ignore"):
            return self.pick(self.reference or getattr(sp, self.name), operands)


def gamma_point(d):
    a = d.shape(1e-6, 1e5)
    near = np.abs(a + np.sqrt(a) * d.even(-8, 8))
    x = d.mix(near, near, a * d.spread(0.05, 5), d.spread(1e-30, 1e4), d.even(0, 4))
    return a, np.where(a < 200, x, near)  # SciPy loses digits in the far tails of larger shapes.


def beta_point(d):
    a, b = d.shape(1e-6, 1e4), d.shape(1e-6, 1e4)
    near = sp.expit(np.log(a / b) + np.sqrt(1 / (a + 1) + 1 / (b + 1)) * d.even(-7, 7))
    return a, b, d.mix(near, near, d.even(0, 1), d.probability())


def beta_quantile(d):
    return d.shape(0.1, 1e4), d.shape(0.1, 1e4), np.maximum(d.probability(), 1e-12)  # SciPy's fails far below.


def beta_operands(d):
    return tuple(d.mix(d.spread(1e-6, 1e2), d.even(0, 10), d.even(-15, 15)) for _ in range(2))


def beta_floor(a, b):
    """With negative operands, the zeros are where a + b is a pole of gamma."""
    with np.errstate(all="ignore"):
        return np.where(a + b < 0, np.abs(sp.beta(a, b) / np.sin(np.pi * (a + b))), 0)


def wave_floor(x):
    return np.where(np.abs(x) > 0.5, 0.5 / np.sqrt(np.abs(x)), 0)


def airy_point(d):
    return (d.mix(d.even(-10, 10), d.even(-128, d.by_width(27, 102)), -d.spread(1e-9, d.by_width(128, 300))),)


def airy_floor(part):
    return lambda x: np.where(x < 0, 0.5 * np.maximum(-x, 1) ** (0.25 if part % 2 else -0.25), 0)


def parameter(d):
    return d.mix(d.even(0, 1), 1 - d.spread(d.by_width(1e-7, 2e-16), 1), -d.positive())


TAILS = (1e-10, 1e-100)

CASES = [
    Case("erf", lambda d: (d.signed(d.positive()),)),
    Case("erfc", lambda d: (d.mix(d.signed(d.positive()), d.even(-5, 28)),)),
    Case("erfinv", lambda d: (d.signed(d.probability()),)),
    Case("gamma", lambda d: (d.signed(d.positive()),)),
    Case("gammaln", lambda d: (d.signed(d.positive(1e35)),), floor=lambda x: np.where(x < 0, 1 - x, 0)),
    Case("digamma", lambda d: (d.signed(d.positive()),), floor=lambda x: np.log(2 + np.abs(x))),
    Case("beta", beta_operands, floor=beta_floor, least=TAILS),
    Case("betaln", lambda d: (d.shape(1e-6, 1e2), d.shape(1e-6, 1e2)), floor=lambda a, b: 1),
    Case("gammainc", gamma_point, least=TAILS),
    Case("gammaincc", gamma_point, least=TAILS),
    Case("betainc", beta_point, least=TAILS),
    Case("gammaincinv", lambda d: (d.shape(0.1, 1e5), d.probability()), least=TAILS),
    Case("gammainccinv", lambda d: (d.shape(0.1, 1e5), d.probability()), least=TAILS),
    Case("betaincinv", beta_quantile, least=TAILS),
    # SciPy's functions of a fixed order round the phase of a large argument; those of any order do not.
    Case("j0", lambda d: (d.signed(d.positive(1e9)),), floor=wave_floor, reference=lambda x: sp.jv(0, x)),
    Case("j1", lambda d: (d.signed(d.positive(1e9)),), floor=wave_floor, reference=lambda x: sp.jv(1, x)),
    Case("y0", lambda d: (d.positive(1e8),), floor=wave_floor, reference=lambda x: sp.yv(0, x)),
    Case("y1", lambda d: (d.positive(1e8),), floor=wave_floor, reference=lambda x: sp.yv(1, x)),
    Case("i0", lambda d: (d.signed(d.positive(700)),)),
    Case("i1", lambda d: (d.signed(d.positive(700)),)),
    Case("k0", lambda d: (d.positive(),)),
    Case("k1", lambda d: (d.positive(),)),
    Case("ellipk", lambda d: (parameter(d),)),
    Case("ellipe", lambda d: (parameter(d),)),
    *(Case("airy", airy_point, floor=airy_floor(part), part=part) for part in range(4)),
    *(Case("fresnel", lambda d: (d.signed(d.positive(1e3)),), part=part) for part in range(2)),
]
