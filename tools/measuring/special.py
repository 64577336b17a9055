"""The special functions, other than Bessel's and Airy's."""

import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np
from mpmath import mp
from scipy import special

from .rows import Draw, Row, each, even, near, plane, signed, spread, whole
from .tails import beta_tails, gamma_tails

TINY, HUGE = spread(1e-320, 1e-3), spread(1e3, 1e308)
SMALL, LARGE = spread(1e-30, 1e-2), spread(1e2, 1e30)


def below_one(gap: Draw) -> Draw:
    return lambda rng: 1 - gap(rng)


def near_branch_point(rng: random.Random) -> float:
    return float(spread(1e-16, 0.1)(rng) - 1 / math.e)


def lambertw(x: Any, branch: int) -> Any:
    """Rounding to `float32` may take an argument beyond the branch point."""
    return mp.lambertw(x, branch) if x > -1 / mp.e else mp.nan


def wofz(z: Any) -> Any:
    # Each part is to have its own digits.
    with mp.extraprec(120):
        return mp.exp(-z * z) * mp.erfc(-1j * z)


def erfcx(x: Any) -> Any:
    return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi) if x > 30 else mp.exp(x * x) * mp.erfc(x)


def log_ndtr(x: Any) -> Any:
    return mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2


def voigt_profile(x: Any, sigma: Any, gamma: Any) -> Any:
    return wofz(mp.mpc(x, gamma) / (sigma * mp.sqrt(2))).real / (sigma * mp.sqrt(2 * mp.pi))


def hurwitz_zeta(s: Any, q: Any) -> Any:
    # mpmath's error is absolute.
    with mp.extraprec(int(s * max(0, mp.log(abs(q), 2)))):
        return mp.zeta(s, q)


def around_mean(shape: Draw, deviations: float) -> Draw:
    """A gamma distribution's shape, and a point within so many standard deviations of its mean."""

    def draw(rng: random.Random) -> tuple[float, float]:
        a = shape(rng)
        return a, a + a * math.expm1(rng.uniform(-deviations, deviations) / math.sqrt(a))

    return draw


def around_beta_mean(first: Draw, second: Draw, deviations: float) -> Draw:
    def draw(rng: random.Random) -> tuple[float, float, float]:
        a, b = first(rng), second(rng)
        odds = a / b * math.exp(rng.uniform(-deviations, deviations) * math.sqrt(1 / a + 1 / b))
        return a, b, odds / (1 + odds)

    return draw


def polynomial(name: str, exact: Callable[..., Any], inside: Draw, end: Draw, highest: int) -> Row:
    regions = {
        "low degrees": each(whole(0, 20), inside),
        "high degrees": each(whole(20, highest), inside),
        "near an end": each(whole(0, 100), end),
        "tiny": each(whole(0, 100), signed(SMALL)),
        "outside": each(whole(0, 40), signed(spread(1, 1e12))),
    }
    return Row(f"{name}(n, x)", getattr(special, name), exact, regions, 1)


GAMMA_TAILS = {
    "middle": each(even(0, 20), even(0, 30)),
    "small shapes": each(spread(1e-4, 1), spread(1e-4, 5)),
    "tiny shapes": each(spread(1e-300, 1e-4), spread(1e-6, 50)),
    "tiny points": each(spread(1e-4, 5), TINY),
    "tails": each(spread(1, 500), spread(0.1, 1500)),
    "near the mean": around_mean(spread(10, 1e4), 4),
    "large shapes": around_mean(spread(1e3, 1e30), 35),
}
BETAS = {
    "middle": each(even(0, 20), even(0, 20)),
    "large": each(spread(1, 600), spread(1, 600)),
    "tiny": each(TINY, spread(1e-300, 100)),
    "lopsided": each(spread(1e-3, 10), spread(100, 1e100)),
    "negative": each(even(-30, 30), even(-30, 0)),
}
SINE_INTEGRALS = {"middle": even(0, 30), "tiny": TINY, "large": spread(30, 1e30)}

ROWS = [
    Row(
        "expit(x)",
        special.expit,
        lambda x: 1 / (1 + mp.exp(-x)),
        {"middle": even(-20, 20), "tail": even(-700, -20), "subnormal": even(-746, -700), "tiny": signed(TINY)},
        2,
    ),
    Row(
        "logit(p)",
        special.logit,
        lambda p: mp.log(p / (1 - p)),
        {"middle": even(0, 1), "near 0": TINY, "near 1/2": near(0.5), "near 1": below_one(spread(1e-7, 0.1))},
        2,
    ),
    Row(
        "logaddexp(x, y)",
        np.logaddexp,
        lambda x, y: max(x, y) + mp.log1p(mp.exp(-abs(x - y))),
        {"middle": each(even(-20, 20), even(-20, 20)), "near 0": each(signed(SMALL), even(-100, 0))},
        3,
        lambda x, y: max(abs(max(x, y)), mp.exp(-abs(x - y)) / 2),
    ),
    Row(
        "xlogy(x, y)",
        special.xlogy,
        lambda x, y: x * mp.log(y),
        {
            "middle": each(even(-9, 9), even(0, 9)),
            "extreme": each(signed(spread(1e-300, 1e300)), spread(1e-320, 1e308)),
        },
        1,
    ),
    Row(
        "xlog1py(x, y)",
        special.xlog1py,
        lambda x, y: x * mp.log1p(y),
        {"middle": each(even(-9, 9), even(-1, 9)), "small": each(LARGE, signed(SMALL)), "huge": each(SMALL, HUGE)},
        1,
    ),
    Row("sinc(x)", np.sinc, mp.sincpi, {"near 0": even(-0.5, 0.5), "middle": even(-9, 9), "large": spread(9, 1e17)}, 3),
    Row(
        "erfcx(x)",
        special.erfcx,
        erfcx,
        {"middle": even(0, 15), "negative": even(-27, 0), "near 0": even(-1, 1), "huge": spread(10, 1e308)},
        3,
    ),
    Row("erfi(x)", special.erfi, mp.erfi, {"middle": even(-3, 3), "large": even(3, 27), "tiny": signed(TINY)}, 3),
    Row(
        "dawsn(x)",
        special.dawsn,
        lambda x: x * mp.hyp1f1(1, 1.5, -x * x),
        {"middle": even(-15, 15), "near 0": even(-1, 1), "tiny": signed(TINY), "huge": spread(10, 1e308)},
        2,
    ),
    Row(
        "log_ndtr(x)",
        special.log_ndtr,
        log_ndtr,
        {"middle": even(-5, 5), "upper": even(5, 39), "lower": spread(-5, -1e155)},
        4,
    ),
    Row(
        "wofz(z)",
        special.wofz,
        wofz,
        {
            "middle": plane(even(-8, 8), even(0, 8)),
            "near 0": plane(signed(spread(1e-9, 1)), signed(spread(1e-9, 1))),
            "near the axis": plane(even(-30, 30), SMALL),
            "far": plane(signed(spread(1, 1e30)), spread(1, 1e30)),
            "below": plane(even(-30, 30), even(-27, 0)),
        },
        8,
        lambda z: mp.exp(-z * z) if z.imag < 0 else 0,
    ),
    Row(
        "voigt_profile(x, sigma, gamma)",
        special.voigt_profile,
        voigt_profile,
        {
            "middle": each(even(-10, 10), even(0.1, 3), even(0, 3)),
            "nearly normal": each(even(-30, 30), even(0.5, 3), SMALL),
            "nearly Cauchy": each(even(-10, 10), spread(1e-14, 0.1), spread(1e-3, 10)),
        },
        10,
    ),
    Row(
        "erf(z)",
        special.erf,
        mp.erf,
        {
            "middle": plane(even(-4, 4), even(-4, 4)),
            "near 0": plane(signed(spread(1e-4, 1)), signed(spread(1e-4, 1))),
            "far": plane(even(-30, 30), even(-26, 26)),
        },
        8,
        lambda z: min(abs(z), 1),
    ),
    Row(
        "gamma(z)",
        special.gamma,
        mp.gamma,
        {
            "middle": plane(even(-10, 10), even(-10, 10)),
            "near the axis": plane(even(-170, 170), signed(SMALL)),
            "near 0": plane(signed(SMALL), signed(SMALL)),
            "tall": plane(even(-5, 5), even(-400, 400)),
            "far": plane(even(-120, 160), even(-150, 150)),
        },
        200,
    ),
    Row(
        "digamma(x)",
        special.digamma,
        mp.digamma,
        {
            "middle": even(-1, 15),
            "near roots": lambda rng: near(rng.choice([1.4616321449683622, -0.5040830082644554]), 0.4)(rng),
            "tiny": signed(spread(1e-307, 0.1)),
            "huge": spread(10, 1e308),
            "negative": spread(-1, -1e6),
        },
        8,
        lambda x: mp.log(2 - x) if x < -1 else 0,
    ),
    Row("beta(a, b)", special.beta, mp.beta, BETAS, 6),
    Row(
        "betaln(a, b)",
        special.betaln,
        lambda a, b: mp.log(abs(mp.beta(a, b))),
        BETAS | {"huge": each(LARGE, LARGE)},
        3,
        lambda a, b: 1,
    ),
    Row(
        "binom(n, k)",
        special.binom,
        mp.binomial,
        {
            "whole": lambda rng: (float(n := rng.randint(0, 60)), float(rng.randint(0, n))),
            "large": lambda rng: (n := rng.uniform(0, 1000), rng.uniform(0, n)),
            "lopsided": each(spread(100, 1e30), even(0, 10)),
            "negative": each(even(-30, 30), even(-30, 30)),
            "series": each(even(-3, 3), lambda rng: float(round(spread(1, 1e6)(rng)))),
        },
        6,
    ),
    Row("gammainc(a, x)", special.gammainc, lambda a, x: gamma_tails(a, x)[0], GAMMA_TAILS, 20),
    Row("gammaincc(a, x)", special.gammaincc, lambda a, x: gamma_tails(a, x)[1], GAMMA_TAILS, 20),
    Row(
        "betainc(a, b, x)",
        special.betainc,
        lambda a, b, x: beta_tails(a, b, x)[0],
        {
            "middle": each(even(0, 20), even(0, 20), even(0, 1)),
            "small": each(spread(1e-4, 2), spread(1e-4, 2), even(0, 1)),
            "near 0": each(spread(1e-3, 10), spread(1e-3, 1e6), spread(1e-320, 0.1)),
            "near 1": each(spread(1e-3, 1e6), spread(1e-20, 3), below_one(spread(1e-7, 0.1))),
            "near the mean": around_beta_mean(spread(5, 2000), spread(5, 2000), 5),
            "lopsided": around_beta_mean(spread(1, 100), spread(1e3, 1e30), 5),
            "large": around_beta_mean(spread(1e3, 1e20), spread(1e3, 1e20), 30),
        },
        30,
    ),
    *[
        Row(
            f"{name}(m)",
            getattr(special, name),
            getattr(mp, name),
            {
                "middle": even(0, 1),
                "near 1": below_one(spread(1e-16, 0.1)),
                "negative": spread(-1e-3, -1e300),
                "near 0": even(-3, 0),
            },
            2,
        )
        for name in ("ellipk", "ellipe")
    ],
    Row(
        "expi(x)",
        special.expi,
        mp.ei,
        {
            "middle": even(-3, 3),
            "large": even(-70, 70),
            "far": even(-745, 717),
            "tiny": signed(TINY),
            "near its root": near(0.3725074107813666),
        },
        2,
    ),
    Row("exp1(x)", special.exp1, mp.e1, {"middle": even(0, 3), "large": spread(3, 745), "tiny": TINY}, 2),
    Row("sici(x)[0]", lambda x: special.sici(x)[0], mp.si, SINE_INTEGRALS, 2),
    Row("sici(x)[1]", lambda x: special.sici(x)[1], mp.ci, SINE_INTEGRALS, 4, lambda x: 1 / x if x > 2 else 0),
    Row(
        "lambertw(x)",
        lambda x: special.lambertw(x).real,
        lambda x: lambertw(x, 0),
        {
            "middle": even(-0.36, 5),
            "near the branch": near_branch_point,
            "tiny": signed(TINY),
            "huge": spread(5, 1e308),
        },
        1,
    ),
    Row(
        "lambertw(x, -1)",
        lambda x: special.lambertw(x, -1).real,
        lambda x: lambertw(x, -1),
        {"middle": even(-0.36, 0), "near the branch": near_branch_point, "tiny": spread(-1e-320, -1e-3)},
        1,
    ),
    Row(
        "zeta(s)",
        special.zeta,
        lambda s: mp.inf if s == 1 else mp.zeta(s),
        {
            "middle": even(0, 10),
            "large": even(10, 70),
            "near 1": near(1),
            "near 0": signed(SMALL),
            "negative": even(-30, 0),
            "far": even(-270, -30),
        },
        6,
    ),
    Row(
        "zeta(s, q)",
        special.zeta,
        hurwitz_zeta,
        {
            "middle": each(even(1, 10), even(0, 10)),
            "near 1": each(lambda rng: 1 + spread(1e-7, 1)(rng), spread(1e-6, 1e12)),
            "large": each(spread(2, 40), spread(0.1, 1e3)),
            "negative": each(lambda rng: 2.0 * rng.randint(1, 4), even(-20, 0)),
        },
        4,
    ),
    polynomial("eval_legendre", mp.legendre, even(-1, 1), near(1), 500),
    polynomial("eval_chebyt", mp.chebyt, even(-1, 1), near(1), 500),
    polynomial("eval_hermite", mp.hermite, even(-8, 8), even(5, 20), 300),
    polynomial("eval_laguerre", lambda n, x: mp.laguerre(n, 0, x), even(0, 60), spread(1e-6, 1), 500),
]
