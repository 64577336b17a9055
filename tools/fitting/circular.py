"""Circular functions and their inverses."""

from collections.abc import Iterator, Sequence

from mpmath import mp, mpf

from .minimax import Curve, Fit, fit
from .writing import F64, FORMATS, Format, both, constant, double_table, fitted, lucky, multiple, odd, rounding, table


def definitions() -> Iterator[str]:
    yield constant("HALF_PI", "pi/2 in three positive parts.", lambda form: form.positive_parts(mp.pi / 2, 3))

    def turns(form: Format) -> str:
        rows, step, first = form.pick((16, 8, 17), (32, 32, 28))
        rests = [mp.ldexp(1 / (2 * mp.pi), first + step * j + 1 - form.bits) for j in range(rows)]
        rests = [rest - mp.nint(rest) for rest in rests]
        columns = []
        for part in range(4):
            chunks = [multiple(rest, form.bits * (part + 1)) if part < 3 else rest for rest in rests]
            rests = [rest - chunk for rest, chunk in zip(rests, chunks)]
            columns.append(table(f"turns{part}", form, [form.word(chunk) for chunk in chunks], 4))
        return f"&[{', '.join(columns)}]"

    with mp.workprec(1400):
        entries = [turns(form) for form in FORMATS]
    yield both("TURNS", "In four parts, what is left of 2^n / 2pi after whole turns.", "&[Table; 4]", entries)

    def even(form: Format, curve: Curve, weight: Curve, terms: int, extra: Sequence[mpf] = ()) -> Fit:
        """Fits `curve(r) = 1 + r^2 P(r^2)` on the range of a reduced angle."""
        span, squares = (0, form.pick(0.792, 0.7854) ** 2), [r * r for r in extra]
        rest = lambda z: (curve(mp.sqrt(z)) - 1) / z
        return fit(rest, lambda z: z * weight(mp.sqrt(z)), span, form.bits, terms, extra=squares)

    # Before their last rounding, sin and cos must be within one unit in the last place. The weights
    # measure a fit against what the earlier roundings leave of that in f64, which is very little.
    def sin_weight(r: mpf) -> mpf:
        used = rounding(r) * mp.cos(r) + (rounding(r * r) * r + rounding(r**3)) / 6 + r**3 * (1 + r * r / 16) / 8
        return r / (2 * rounding(mp.sin(r)) - used)

    def cos_weight(r: mpf) -> mpf:
        return 1 / (1 - (rounding(r) + rounding(r * r) / (2 * r)) * mp.sin(r) - r * r / 4 - r**4 / 32)

    tightest = [r for n in range(1, 5) for r in (mpf(2) ** -n, mp.asin(mpf(2) ** -n) * (1 - 1e-9))]
    yield fitted(
        "SIN",
        "(sin(r) - r) / r^3, in r^2.",
        lambda form: even(form, mp.sinc, form.pick(mp.sec, sin_weight), form.pick(3, 6), tightest),
    )
    yield fitted(
        "COS",
        "(cos(r) - 1) / r^2, in r^2.",
        lambda form: even(form, mp.cos, form.pick(mp.sec, cos_weight), form.pick(3, 6), [mpf(0.5), mpf(0.70711)]),
    )
    yield fitted(
        "COT",
        "(r cot(r) - 1) / r^2, in r^2.",
        lambda form: even(form, lambda r: r * mp.cot(r), mp.sec, form.pick(4, 9)),
    )

    def sinc(z: mpf) -> mpf:
        return mp.sinpi(mp.sqrt(z)) / mp.sqrt(z)

    yield fitted(
        "SIN_PI",
        "sin(pi r) / r, in r^2, for r up to 1/2.",
        lambda form: fit(sinc, lambda z: 1 / sinc(z), (0, 0.25), form.bits, form.pick(5, 9)),
    )
    anchors = [mpf(0)] + [lucky((j + 0.25) / mpf(15.9), mp.atan) for j in range(1, 16)]
    yield double_table("ATAN_ANCHOR", "A point in each sixteenth of [0, 1].", [F64.word(x) for x in anchors])
    yield double_table("ATAN_ANGLE", "The arctangent of each anchor.", [F64.word(mp.atan(x)) for x in anchors])
    yield odd("ATAN", mp.atan, (1, 0.06), (8, 5))
    yield odd("ASIN", mp.asin, (0.5, 0.5), (5, 12))
