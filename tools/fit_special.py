"""Writes src/special/coefficients.hpp: the polynomials behind frit::special, fitted to mpmath's values."""

import subprocess
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]

HEADER = Path(__file__).parents[1] / "src/special/coefficients.hpp"
NODES = 64
TOLERANCES = (4e-8, 2e-16)  # For float32 and float64, relative to the function's largest value.
UNIFORM_ORDER = 18

type Real = Any
type Function = Callable[[Real], Real]


def chebyshev_series(function: Function, low: Real, high: Real) -> list[Real]:
    angles = [mp.pi * (j + 0.5) / NODES for j in range(NODES)]
    samples = [(angle, function((low + high + (high - low) * mp.cos(angle)) / 2)) for angle in angles]
    return [sum(y * mp.cos(k * angle) for angle, y in samples) * (2 if k else 1) / NODES for k in range(NODES)]


def truncated_powers(series: list[Real], tolerance: float) -> list[Real]:
    """The fewest terms of a Chebyshev series that meet `tolerance`, as the coefficients of powers."""
    size = sum(map(abs, series))
    count = next(n for n in range(NODES - 8) if sum(map(abs, series[n:])) < tolerance * size)
    powers = [mp.mpf(0)] * count
    previous, current = [0, 1], [1]  # T(-1) is T(1).
    for weight in series[:count]:
        for k, coefficient in enumerate(current[:count]):
            powers[k] += weight * coefficient
        previous, current = current, [2 * a - b for a, b in zip([0, *current], [*previous, 0, 0], strict=False)]
    if sum(map(abs, powers)) > 2 * size:
        raise ArithmeticError("Horner's rule would cancel; shorten the interval")
    return powers


def wave(waves: Callable[[Real], tuple[Real, Real, Real]], part: Function, t: Real) -> Real:
    """A part of the slowly varying c in first + i second = c exp(i phase)."""
    first, second, phase = waves(t)
    return part(mp.mpc(first, second) * mp.expj(-phase))


def bessel_waves(order: int, t: Real) -> tuple[Real, Real, Real]:
    return mp.besselj(order, 1 / t) / mp.sqrt(t), mp.bessely(order, 1 / t) / mp.sqrt(t), 1 / t


def airy_waves(order: int, t: Real) -> tuple[Real, Real, Real]:
    x = t ** (mp.mpf(-2) / 3)
    scale = x ** (0.25 - order / 2)
    return mp.airybi(-x, order) * scale, mp.airyai(-x, order) * scale, 2 / (3 * t)


def fresnel_waves(t: Real) -> tuple[Real, Real, Real]:
    x = 1 / mp.sqrt(t)
    return (mp.fresnelc(x) - 0.5) * x, (mp.fresnels(x) - 0.5) * x, mp.pi / (2 * t)


def scaled_airy(function: Callable[[Real, int], Real], sign: int, order: int, t: Real) -> Real:
    return function(t**-2, order) * t ** (order - 0.5) * mp.exp(sign * 2 / (3 * t**3))


def erfc_denominator(t: Real) -> Real:
    x = 3 / t - 3
    return (mp.exp(-x * x) / mp.erfc(x) - 1) / x


def erfinv_ratio(w: Real) -> Real:
    y = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(y) / y


def stirling(t: Real) -> Real:
    x = 1 / mp.sqrt(t)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def of_root(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


def y0_near(x: Real) -> Real:
    return mp.bessely(0, x) - 2 / mp.pi * mp.log(x) * mp.besselj(0, x)


def y1_near(x: Real) -> Real:
    return (mp.bessely(1, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(1, x) - 1 / x)) / x


def scaled_bessel(function: Callable[[int, Real], Real], sign: int, order: int, t: Real) -> Real:
    return function(order, 1 / t) * mp.exp(sign / t) / mp.sqrt(t)


def fits() -> Iterator[tuple[str, str, Function, float, float]]:
    """The name, description, function and interval of each."""
    yield "erfc_denominator", "(exp(-x^2) / erfc(x) - 1) / x in 3 / (3 + x)", erfc_denominator, 0, 1
    yield "erfinv_centre", "erfinv(y) / y in -log(1 - y^2)", erfinv_ratio, 0, 4
    yield "erfinv_tail", "erfinv(y) / y in sqrt(-log(1 - y^2))", lambda s: erfinv_ratio(s * s), 2, 6.0625
    yield "gamma_near", "(1 / gamma(1 + t) - 1) / (t (t - 1))", lambda t: (mp.rgamma(1 + t) - 1) / (t * t - t), 0, 2
    yield "stirling", "x times what Stirling's formula lacks of gammaln(x), in 1 / x^2", stirling, 0, 0.25
    yield "atanh_rest", "(atanh(s) - s) / s^3 in s^2", of_root(lambda s: (mp.atanh(s) - s) / s**3), 0, 0.25
    yield "j0_near", "(J0(x) - 1) / x^2 in x^2", of_root(lambda x: (mp.besselj(0, x) - 1) / x**2), 0, 16
    yield "j1_near", "J1(x) / x in x^2", of_root(lambda x: mp.besselj(1, x) / x), 0, 16
    yield "y0_near", "Y0(x) - 2 / pi log(x) J0(x) in x^2", of_root(y0_near), 0, 16
    yield "y1_near", "(Y1(x) - 2 / pi (log(x) J1(x) - 1 / x)) / x in x^2", of_root(y1_near), 0, 16
    k0_near = of_root(lambda x: mp.besselk(0, x) + mp.log(x / 2) * mp.besseli(0, x))
    yield "k0_near", "K0(x) + log(x / 2) I0(x) in x^2", k0_near, 0, 4
    k1_near = of_root(lambda x: x * (mp.besselk(1, x) - mp.log(x / 2) * mp.besseli(1, x)))
    yield "k1_near", "x (K1(x) - log(x / 2) I1(x)) in x^2", k1_near, 0, 4
    for n, mark, p in ((0, "", ""), (1, "'", "p")):
        power = "x^(-1/4)" if n else "x^(1/4)"
        yield f"i{n}_far", f"I{n}(x) sqrt(x) exp(-x) in 1 / x", partial(scaled_bessel, mp.besseli, -1, n), 0, 0.125
        yield f"k{n}_far", f"K{n}(x) sqrt(x) exp(x) in 1 / x", partial(scaled_bessel, mp.besselk, 1, n), 0, 0.5
        decaying, growing = partial(scaled_airy, mp.airyai, 1, n), partial(scaled_airy, mp.airybi, -1, n)
        yield f"ai{p}_far", f"Ai{mark}(x) {power} exp(2/3 x^(3/2)) in 1 / sqrt(x)", decaying, 0, 1
        yield f"bi{p}_far", f"Bi{mark}(x) {power} exp(-2/3 x^(3/2)) in 1 / sqrt(x)", growing, 1 / 11, 0.375
        for name, part in (("real", mp.re), ("imag", mp.im)):
            about = f"{name}((J{n} + i Y{n})(x) sqrt(x) exp(-i x)) in 1 / x"
            yield f"bessel{n}_{name}", about, partial(wave, partial(bessel_waves, n), part), 0, 0.25
            about = f"{name}((Bi{mark} + i Ai{mark})(-x) {power} exp(-2/3 i x^(3/2))) in x^(-3/2)"
            yield f"airy{n}_{name}", about, partial(wave, partial(airy_waves, n), part), 0, 0.256
    for name, part in (("real", mp.re), ("imag", mp.im)):
        about = f"{name}((C + i S - (1 + i) / 2)(x) x exp(-i pi x^2 / 2)) in 1 / x^2"
        yield f"fresnel_{name}", about, partial(wave, fresnel_waves, part), 0, 0.45


def uniform_expansion() -> list[Fraction]:
    """The series of z / w, where w w' = z (1 + alpha w - beta w^2).

    Its term k is a sum of multiples of alpha^(k - 2 j) beta^j. So with alpha = 1 it is a polynomial in beta, which is
    held as a dictionary from j.
    """
    type Polynomial = dict[int, Fraction]

    def combined(*products: tuple[Fraction | int, Polynomial, Polynomial]) -> Polynomial:
        total: Polynomial = {}
        for weight, left, right in products:
            for i, a in left.items():
                for j, b in right.items():
                    total[i + j] = total.get(i + j, 0) + weight * a * b
        return total

    one, beta = {0: Fraction(1)}, {1: Fraction(1)}
    ratio, square, inverse = [one], [one], [one]  # The series of w / z, of its square, and of z / w.
    for k in range(1, UNIFORM_ORDER + 1):
        weight = Fraction(2, k + 2)
        square.append(combined((weight, ratio[k - 1], one), (-weight, square[k - 2] if k > 1 else {}, beta)))
        cross = [(Fraction(-1, 2), ratio[i], ratio[k - i]) for i in range(1, k)]
        ratio.append(combined((Fraction(1, 2), square[k], one), *cross))
        inverse.append(combined(*((-1, ratio[i], inverse[k - i]) for i in range(1, k + 1))))
    return [term.get(j, Fraction(0)) for k, term in enumerate(inverse) for j in range(k // 2 + 1)]


def array(name: str, numbers: list[Real], digits: int) -> str:
    items = ", ".join(f"{float(number):.{digits - 1}e}" for number in numbers)
    return f"inline constexpr std::array {name}{{{items}}};\n"


def main() -> None:
    mp.mp.dps = 50
    text = "// Written by tools/fit_special.py.\n#pragma once\n\n#include <array>\n\n"
    text += '#include "special/series.hpp"\n\nnamespace frit::special::fits {\n'
    for name, about, function, low, high in fits():
        series = chebyshev_series(function, mp.mpf(low), mp.mpf(high))
        single, double = (truncated_powers(series, tolerance) for tolerance in TOLERANCES)
        print(f"{name}: {len(single)} and {len(double)} coefficients")
        text += f"\n// {about}\n{array(f'{name}_f32', single, 9)}{array(f'{name}_f64', double, 17)}"
        text += f"inline constexpr Fit {name}{{{low}, {high}, {name}_f32, {name}_f64}};\n"
    text += "\n// The multiples of alpha^(k - 2 j) beta^j in term k of the uniform expansion, by k and then by j.\n"
    text += array("uniform_expansion", uniform_expansion(), 17)
    HEADER.write_text(text + "\n}  // namespace frit::special::fits\n", encoding="utf-8")
    subprocess.run(["clang-format", "-i", HEADER], check=True)


if __name__ == "__main__":
    main()
