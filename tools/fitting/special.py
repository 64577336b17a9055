"""The error function and the gamma function."""

from collections.abc import Iterator
from itertools import pairwise

from mpmath import mp, mpf

from .minimax import Fit, fit, nearest
from .writing import FORMATS, Format, both, constant, errors, fitted, multiple, table, tables


def erf_pieces() -> Iterator[str]:
    def origins(form: Format) -> list[mpf]:
        count, density = form.pick((8, 1.875), (16, 2.578125))
        return [max(mpf(0), multiple((j - mpf(0.5)) / density, 12)) for j in range(count + 1)]

    def piece(form: Format, start: mpf, end: mpf) -> Fit:
        terms = form.pick(7, 13)
        if start > 0:
            span = (-0.001, end - start + 0.001)
            return fit(lambda d: mp.erf(start + d), lambda d: 1 / mp.erf(start + d), span, form.bits, terms)
        first = fit(lambda d: mp.erf(d) / d, lambda d: d / mp.erf(d), (0, end + 0.001), form.bits, terms - 1)
        return Fit([mpf(0), *first.numerator], first.denominator, first.error)

    yield tables("ERF_ORIGIN", "Where each piece of erf starts.", lambda form: origins(form)[:-1])
    entries, worst = [], []
    for form in FORMATS:
        ends = origins(form)
        pieces = [piece(form, start, end) for start, end in pairwise(ends)]
        rows = zip(*(each.numerator for each in pieces))
        columns = [table(f"erf{n}", form, [form.word(c) for c in row], 4) for n, row in enumerate(rows)]
        entries.append(f"&[{', '.join(columns)}]")
        worst.append(max(each.error for each in pieces))
    yield both("ERF", f"For each power, its coefficient in each piece. {errors(worst)}", "&[Table]", entries)


def definitions() -> Iterator[str]:
    yield from erf_pieces()

    def scaled(x: mpf) -> mpf:
        return mp.erfc(x) * mp.exp(x * x)

    yield fitted(
        "ERFC",
        "R in erfc(x) = exp(-x^2) / (1 + x (sqrt(pi) - R(x))).",
        lambda form: fit(
            lambda x: nearest(mp.sqrt(mp.pi), form.bits) - (1 / scaled(x) - 1) / x,
            lambda x: x * scaled(x),
            (0, form.pick(10.2, 27.4)),
            form.bits,
            *form.pick((4, 4), (10, 10)),
            focus=-2,
        ),
    )

    def inverse(goal: mpf) -> mpf:
        """The y whose log(erfc(y)) is `goal`."""
        y = mp.sqrt(-goal)
        for _ in range(9):
            ratio = scaled(y)
            y += (mp.log(ratio) - y * y - goal) * ratio * mp.sqrt(mp.pi) / 2
        return y

    def slope(w: mpf) -> mpf:
        x = mp.sqrt(-mp.expm1(-w))
        return inverse(mp.log1p(-x)) / x

    yield fitted(
        "ERFINV",
        "R in erfinv(x) = x (sqrt(pi)/2 + w R(w)), with w = -log(1 - x^2).",
        lambda form: fit(
            lambda w: (slope(w) - mp.sqrt(mp.pi) / 2) / w,
            lambda w: w / (0.9 + w / 4.5),
            (0, 9),
            form.bits,
            *form.pick((5, 4), (10, 10)),
        ),
    )
    yield fitted(
        "ERFINV_TAIL",
        "R in erfinv(x) = s - R(s - 3), with s^2 = -log(2 (1 - x)).",
        lambda form: fit(
            lambda d: d + 3 - inverse(-((d + 3) ** 2) - mp.ln2),
            lambda d: 1 / (d + 3),
            (0, form.pick(7.2, 24.3)),
            form.bits,
            *form.pick((4, 3), (10, 9)),
            focus=-2,
        ),
    )

    def rootless(x: mpf) -> mpf:
        return mp.loggamma(x) / ((x - 1) * (x - 2))

    yield fitted(
        "LGAMMA",
        "lgamma(x) / ((x - 1) (x - 2)) on [1/2, 8].",
        lambda form: fit(rootless, lambda x: 1 / rootless(x), (0.5, 8), form.bits, *form.pick((5, 5), (11, 11)), 0),
    )

    def stirling(w: mpf) -> mpf:
        y = 1 / mp.sqrt(w)
        return (mp.loggamma(y) - (y - 0.5) * mp.log(y) + y - mp.log(2 * mp.pi) / 2) * y

    yield fitted(
        "STIRLING",
        "y times the remainder of Stirling's formula, in 1/y^2, from y = 8.",
        lambda form: fit(stirling, mp.sqrt, (0, 1 / 64), form.bits, form.pick(2, 6)),
    )
    yield constant("HALF_LOG_TAU", "log(2 pi) / 2 in two parts.", lambda form: form.parts(mp.log(2 * mp.pi) / 2, 2))
    yield fitted(
        "DIGAMMA_GUESS",
        "Roughly, digamma(1 + x) on [0, 8].",
        lambda form: fit(lambda x: mp.digamma(1 + x), lambda _: mpf(1), (0, 8), form.bits, 2, 1),
    )
    yield tables("FACTORIAL", "j!", lambda form: [mp.factorial(j) for j in range(form.pick(16, 32))])
