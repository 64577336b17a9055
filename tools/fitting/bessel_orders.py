"""Bessel functions of any order."""

import functools
from collections.abc import Callable, Iterator

from mpmath import mp, mpc, mpf

from .bessel import hankel_factor, scaled_k
from .chebyshev import interpolate, interpolate_surface
from .minimax import Curve
from .writing import F64, double_constant, double_polynomial, double_surface, double_table

DEBYE_TERMS = 16


def series() -> Iterator[str]:
    def even(m: mpf) -> mpf:
        return ((mp.gamma(1 + m) + mp.gamma(1 - m)) / 2 - 1) / m**2

    def odd(m: mpf) -> mpf:
        return (mp.gamma(1 + m) - mp.gamma(1 - m)) / (2 * m)

    def in_square(name: str, about: str, curve: Curve, reach: float) -> str:
        coefficients = interpolate(lambda z: curve(mp.sqrt(z)), (0, reach**2), 1e-17)
        return double_polynomial(name, f"{about}. It is in m^2, up to m = {reach}.", coefficients)

    yield in_square("GAMMA_EVEN", "The even part of gamma(1 + m) - 1, over m^2", even, 0.5)
    yield in_square("GAMMA_ODD", "Its odd part, over m", odd, 0.5)
    yield in_square("SINH_RATIO", "(sinh(m) / m - 1) / m^2", lambda m: (mp.sinh(m) / m - 1) / m**2, 1)


def surface(name: str, about: str, function: Callable[[mpf, mpf], mpf], low: int, high: int) -> str:
    """A function of an order up to 1/2 and of an x from `low` to `high`, in the variables of bessel/surfaces.rs."""
    middle = 0.25 / low + 0.5 / (high + low)
    spans = (0, 0.25), (1 / mpf(high + low) - middle, 1 / mpf(2 * low) - middle)
    rows = interpolate_surface(lambda z, t: function(mp.sqrt(z), 1 / (t + middle) - low), spans, 4e-18, (10, 25))
    return double_surface(name, about, rows)


def surfaces() -> Iterator[str]:
    value = functools.cache(hankel_factor)

    def slope(order: mpf, x: mpf) -> mpc:
        return hankel_factor(order + 1, x) - 1j * order / x * value(order, x)

    yield surface("HANKEL_P", "P - 1, of DLMF 10.17.5.", lambda order, x: value(order, x).real - 1, 2, 32)
    yield surface("HANKEL_Q", "Its imaginary counterpart, Q.", lambda order, x: value(order, x).imag, 2, 32)
    yield surface("HANKEL_S", "The same for the derivative, S.", lambda order, x: slope(order, x).imag, 2, 32)

    k = functools.cache(lambda order, x: scaled_k(order, x) * mp.sqrt(2 * x / mp.pi))
    yield double_constant("ROOT_HALF_PI", "The square root of pi / 2", mp.sqrt(mp.pi / 2))
    yield surface("K_VALUE", "K e^x sqrt(2 x / pi) - 1.", lambda order, x: k(order, x) - 1, 1, 28)
    yield surface("K_SLOPE", "The same of -K'.", lambda order, x: k(order + 1, x) - order / x * k(order, x) - 1, 1, 28)


def debye() -> Iterator[str]:
    """Coefficient j of polynomial k is that of p^(k + 2j) in U_k(p) or V_k(p), by DLMF 10.41.9."""
    values = [[mpf(1)]]
    for k in range(DEBYE_TERMS):
        following = [mpf(0)] * (k + 2)
        for j, coefficient in enumerate(values[k]):
            power = mpf(k + 2 * j)
            following[j] += coefficient * (power / 2 + 1 / (8 * (power + 1)))
            following[j + 1] -= coefficient * (power / 2 + 5 / (8 * (power + 3)))
        values.append(following)
    slopes = [
        [c * (1 + 2 * (k + 2 * j)) / (1 - 2 * (k + 2 * j)) for j, c in enumerate(row)] for k, row in enumerate(values)
    ]
    for name, rows, letter in [("VALUE", values, "U"), ("SLOPE", slopes, "V")]:
        yield double_surface(f"DEBYE_{name}_ODD", f"{letter}_k(p) / p^k in p^2, for k = 1, 3, ...", rows[1::2])
        yield double_surface(f"DEBYE_{name}_EVEN", "The same for k = 2, 4, ...", rows[2::2])
    angles = [F64.parts(mp.atan(mpf(j) / 16), 2) for j in range(16)]
    yield double_table("SIXTEENTH_ANGLE", "atan(j / 16).", [F64.word(hi) for hi, _ in angles])
    yield double_table("SIXTEENTH_ANGLE_TAIL", "The rest of it.", [F64.word(lo) for _, lo in angles])


def definitions() -> Iterator[str]:
    with mp.workprec(128):
        yield from series()
        yield from surfaces()
        yield from debye()
