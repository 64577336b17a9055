"""Bessel's and Airy's functions. Where one oscillates, its error is measured against the height of its waves."""

import itertools
import random
from collections.abc import Callable
from functools import partial
from typing import Any

from mpmath import mp, mpf
from scipy import special

from .rows import Draw, Row, each, even, near, signed, spread, whole


def besselk(order: Any, x: mpf) -> mpf:
    """From 1 on this is the trapezoidal rule on DLMF 10.32.9, since mpmath can take seconds there."""
    if x < 1:
        return mp.besselk(order, x)
    peak, step = mp.asinh(order / x), min(mpf(0.12), 0.45 / mp.sqrt(mp.hypot(order, x)))
    top = order * peak - x * mp.cosh(peak)

    def side(step: mpf) -> mpf:
        exponents = (order * t - x * mp.cosh(t) - top for t in itertools.count(peak + step, step))
        return mp.fsum(map(mp.exp, itertools.takewhile(lambda exponent: exponent > -60, exponents)))

    return (side(-step) + 1 + side(step)) * step / 2 * mp.exp(top)


def height(order: Any, x: mpf) -> Any:
    """About that of the waves of J and Y. At a negative order, their last zero may lie before the waves."""
    order, x, is_reflected = abs(order), abs(x), order < 0 and order % 1
    if x > order + 0.5:
        return mp.sqrt(2 / mp.pi) / mp.root(x * x - order * order + mp.cbrt(order) ** 4, 4)
    return mp.besselj(order, x) if is_reflected else 0


def near_zeros(zeros: Any) -> Draw:
    return lambda rng: near(rng.choice(zeros.tolist()))(rng)


def beside_order(orders: Draw, ratio: float, distance: Draw) -> Draw:
    def draw(rng: random.Random) -> tuple[float, float]:
        order = orders(rng)
        return order, ratio * order + distance(rng)

    return draw


def scaled(function: Callable[[mpf], mpf], sign: int) -> Callable[[mpf], mpf]:
    return lambda x: function(x) * mp.exp(sign * abs(x))


TINY = spread(1e-320, 0.1)


def of_order(n: int) -> list[Row]:
    def row(name: str, exact: Callable[..., Any], regions: dict[str, Draw], bound: float, **more: Any) -> Row:
        return Row(f"{name}(x)", getattr(special, name), exact, regions, bound, **more)

    j = {
        "tiny": signed(TINY),
        "middle": even(-12, 12),
        "zeros": near_zeros(special.jn_zeros(n, 9)),
        "huge": spread(12, 1e300),
    }
    y = {"tiny": TINY, "middle": even(0, 8), "zeros": near_zeros(special.yn_zeros(n, 4)), "huge": spread(8, 1e20)}
    i = {"tiny": signed(TINY), "middle": even(-30, 30)}
    k = {"tiny": TINY, "small": even(0, 3), "middle": even(3, 16)}
    return [
        row(f"j{n}", partial(mp.besselj, n), j, 4, floor=partial(height, n)),
        row(f"y{n}", partial(mp.bessely, n), y, 4, floor=partial(height, n)),
        row(f"i{n}", partial(mp.besseli, n), i | {"large": even(30, 709)}, 3),
        row(f"k{n}", partial(besselk, n), k | {"large": even(16, 750)}, 3),
        row(f"i{n}e", scaled(partial(mp.besseli, n), -1), i | {"huge": spread(30, 1e300)}, 2),
        row(f"k{n}e", scaled(partial(besselk, n), 1), k | {"huge": spread(16, 1e300)}, 3),
    ]


ANY_ORDER = {
    "tiny": each(even(-3, 3), spread(1e-300, 0.1)),
    "small": each(even(0, 20), even(0, 2)),
    "middle": each(even(0, 50), even(2, 40)),
    "whole": each(whole(-9, 9), even(0, 12)),
    "negative": each(even(-40, 0), even(0, 60)),
    "large": each(even(0, 500), even(0, 500)),
}
WAVES = {"turning": beside_order(even(60, 500), 1, even(-60, 80)), "huge": each(even(-30, 30), spread(1e3, 1e30))}
# Along this line the modified functions of a large order neither overflow nor vanish.
IN_RANGE = {"high": beside_order(spread(1e3, 1e5), 0.6627434, even(-200, 200))}


def cancelling(order: Any, x: mpf) -> Any:
    """At a negative order, I is a sum that may have a zero. This is the size of its terms there."""
    return mp.besseli(-order, x) if order < 0 else 0


def airy(index: int) -> Row:
    derivative = index % 2
    return Row(
        f"airy(x)[{index}]",
        lambda x: special.airy(x)[index],
        partial([mp.airyai, mp.airybi][index // 2], derivative=derivative),
        {"middle": even(-12, 12), "above": even(12, 103), "below": spread(-12, -1e6)},
        bound=4,
        floor=lambda x: max(-x, 1) ** (0.5 * derivative - 0.25) / mp.sqrt(mp.pi) if x < 0 else 0,
    )


ROWS = [
    *itertools.chain(*zip(of_order(0), of_order(1))),
    Row("jv(v, x)", special.jv, mp.besselj, ANY_ORDER | WAVES, bound=8, floor=height),
    Row("yv(v, x)", special.yv, mp.bessely, ANY_ORDER | WAVES, bound=10, floor=height),
    Row(
        "iv(v, x)",
        special.iv,
        lambda v, x: mp.besseli(abs(v) if v % 1 == 0 else v, x),
        ANY_ORDER,
        bound=8,
        floor=cancelling,
    ),
    Row("kv(v, x)", special.kv, besselk, ANY_ORDER | IN_RANGE, bound=8),
    *map(airy, range(4)),
]
