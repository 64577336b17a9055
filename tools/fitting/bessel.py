"""Bessel functions of the orders 0 and 1."""

import functools
from collections.abc import Iterator

from mpmath import mp, mpc, mpf

from .chebyshev import interpolate
from .minimax import Curve
from .pieces import Layout, Tail, pieces
from .writing import double_constant, double_polynomial

TOLERANCE = 1e-17


def scaled_i(order: mpf, x: mpf) -> mpf:
    return mp.besseli(order, x) * mp.exp(-x)


def scaled_k(order: mpf, x: mpf) -> mpf:
    """K times e^x, by the trapezoidal rule on DLMF 10.32.9. From x = 1 on, that is far quicker than mpmath's way."""
    step = min(0.15, 0.5 / mp.sqrt(x))
    points = [k * mpf(step) for k in range(1, int(mp.acosh(1 + 70 / x) / step) + 1)]
    return step * (0.5 + mp.fsum(mp.exp(-2 * x * mp.sinh(t / 2) ** 2) * mp.cosh(order * t) for t in points))


def hankel_factor(order: mpf, x: mpf) -> mpc:
    """J + i Y over the wave that it tends to."""
    return mp.hankel1(order, x) * mp.sqrt(mp.pi * x / 2) * mp.expj(mp.pi * (order / 2 + 0.25) - x)


def in_square(name: str, about: str, reach: int, curve: Curve, tolerance: float = TOLERANCE) -> str:
    coefficients = interpolate(lambda z: curve(mp.sqrt(z)), (0, reach**2), tolerance, 14)
    return double_polynomial(name, f"{about}, in x^2, up to x = {reach}.", coefficients)


def ordinary() -> Iterator[str]:
    yield double_constant("TWO_OVER_PI", "2 / pi", 2 / mp.pi)
    yield double_constant("ROOT_TWO_OVER_PI", "The square root of 2 / pi", mp.sqrt(2 / mp.pi))
    yield in_square("J0_SERIES", "(J0 - 1 + x^2/4) / x^4", 2, lambda x: (mp.j0(x) - 1 + x * x / 4) / x**4, 1e-19)
    yield in_square("J1_SERIES", "(2 J1 / x - 1) / x^2", 2, lambda x: (2 * mp.j1(x) / x - 1) / x**2, 1e-18)
    root = mp.findroot(lambda x: mp.bessely(0, x), 0.8935769662791675)
    yield double_constant("Y0_ROOT_SQUARED", "The square of r, the first zero of Y0", root**2)
    yield double_constant("Y0_ROOT_HALF_LOG", "log(r) / 2", mp.log(root) / 2)
    yield in_square(
        "Y0_SERIES",
        "(Y0 - 2/pi log(x / r) J0) / (x^2 - r^2)",
        2,
        lambda x: (mp.bessely(0, x) - 2 / mp.pi * mp.log(x / root) * mp.j0(x)) / (x * x - root**2),
        1e-18,
    )
    yield in_square(
        "Y1_SERIES",
        "(Y1 - 2/pi (log(x) J1 - 1/x)) / x",
        2,
        lambda x: (mp.bessely(1, x) - 2 / mp.pi * (mp.log(x) * mp.j1(x) - 1 / x)) / x,
        1e-18,
    )
    for order in (0, 1):
        yield from wave(order)


def in_inverse(name: str, about: str, curve: Curve, tolerance: float) -> str:
    coefficients = interpolate(lambda s: curve(s + 0.125), (-0.125, 0.125), tolerance, 28)
    return double_polynomial(name, f"{about}. It is in t - 1/8, with t = 1 / (x + 2).", coefficients)


def wave(order: int) -> Iterator[str]:
    factor = functools.cache(lambda t: hankel_factor(mpf(order), 1 / t - 2))
    for name, about, curve, tolerance in [
        (
            "MODULUS",
            "(|J + i Y| sqrt(x) - sqrt(2/pi)) / t^2",
            lambda t: (abs(factor(t)) - 1) * mp.sqrt(2 / mp.pi) / t**2,
            1e-16,
        ),
        ("PHASE", "What the phase has beyond its linear part, over t", lambda t: mp.arg(factor(t)) / t, 1e-17),
    ]:
        yield in_inverse(f"{name}_{order}", about, curve, tolerance)


def scaled(name: str, about: str, curve: Curve, layout: Layout, limit: mpf, start: int = 0) -> str:
    """The pieces of a function whose product with the root of x tends to `limit`."""
    return pieces(name, about, layout, lambda _: curve, Tail(lambda x: curve(x) * mp.sqrt(x), 1, limit), start=start)


def modified() -> Iterator[str]:
    i0, i1, k0, k1 = (functools.partial(kind, order) for kind in (mp.besseli, mp.besselk) for order in (0, 1))
    yield in_square("I0_SERIES", "(I0 - 1) / x^2", 1, lambda x: (i0(x) - 1) / x**2)
    yield in_square("I1_SERIES", "I1 / x", 1, lambda x: i1(x) / x)
    yield in_square("K0_SERIES", "K0 + log(x) I0", 1, lambda x: k0(x) + mp.log(x) * i0(x))
    yield in_square("K1_SERIES", "(K1 - log(x) I1 - 1/x) / x", 1, lambda x: (k1(x) - mp.log(x) * i1(x) - 1 / x) / x)
    for order in (0, 1):
        i, k = functools.partial(scaled_i, order), functools.partial(scaled_k, order)
        yield scaled(f"I{order}E", f"I{order}(x) exp(-x).", i, Layout(2, 2, 16), 1 / mp.sqrt(2 * mp.pi))
        yield scaled(f"K{order}E", f"K{order}(x) exp(x), from 1 on.", k, Layout(1, 2, 16), mp.sqrt(mp.pi / 2), start=1)


def definitions() -> Iterator[str]:
    with mp.workprec(128):
        yield from ordinary()
        yield from modified()
