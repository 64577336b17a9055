"""Fits the coefficients and tables of the maths library, and writes dyn/src/math/fitted/.

    python tools/fit.py            rewrites the files
    python tools/fit.py --check    fails if they differ from what it would write

It needs mpmath. Each fit's comment gives its own error in units of 2^-24 (f32) and 2^-53 (f64).
"""

import argparse
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from mpmath import mp, mpf

from minimax import Curve, Fit, fit, nearest

T = TypeVar("T")

FOLDER = Path(__file__).resolve().parent.parent / "dyn/src/math/fitted"
HEADER = "// Written by tools/fit.py. Do not edit.\n\nuse super::*;\n"


@dataclass(frozen=True)
class Format:
    """A floating-point type."""

    name: str
    bits: int

    def pick(self, single: T, double: T) -> T:
        return single if self.bits == 24 else double

    def word(self, value: mpf) -> int:
        """The bit pattern of the nearest number to `value`."""
        return int.from_bytes(struct.pack(self.pick(">f", ">d"), float(nearest(value, self.bits))))

    def parts(self, value: mpf, count: int) -> list[mpf]:
        """Numbers of falling size whose sum is nearest to `value`."""
        found: list[mpf] = []
        for _ in range(count):
            found.append(nearest(value - sum(found), self.bits))
        return found

    def positive_parts(self, value: mpf, count: int) -> list[mpf]:
        """Like `parts`, with each rounded down, so that none is negative."""
        found: list[mpf] = []
        for _ in range(count):
            found.append(mp.fsub(value, sum(found), prec=self.bits, rounding="f"))
        return found

    def short_parts(self, value: mpf) -> list[mpf]:
        """Two parts, the first so coarse that sums of its products with exponents are exact."""
        head = multiple(value, self.pick(14, 37))
        return [head, nearest(value - head, self.bits)]


F32, F64 = FORMATS = Format("f32", 24), Format("f64", 53)


def multiple(value: mpf, places: int) -> mpf:
    """The nearest multiple of 2^-places."""
    return mp.ldexp(mp.nint(mp.ldexp(value, places)), -places)


def rounding(value: mpf) -> mpf:
    """The largest error of rounding `value`, in units of 2^-bits."""
    return mp.ldexp(1, mp.frexp(value)[1] - 1)


def lucky(start: mpf, curve: Curve) -> mpf:
    """An f64 near `start` at which `curve` is very nearly an f64 too (Gal's accurate tables)."""
    candidates = (nearest(start * (1 + mp.ldexp(i * i, -44)), 53) for i in range(400))
    return min(candidates, key=lambda x: abs(curve(x) - nearest(curve(x), 53)))


def listed(items: Sequence[str], indent: int, per_line: int = 4) -> str:
    lines = (", ".join(items[i : i + per_line]) for i in range(0, len(items), per_line))
    return "[\n" + "".join(f"{' ' * (indent + 4)}{line},\n" for line in lines) + " " * indent + "]"


def numbers(values: Sequence[mpf], indent: int = 4) -> str:
    items = [repr(float(value)) for value in values]
    return f"[{', '.join(items)}]" if len(items) <= 4 else listed(items, indent)


def table(name: str, form: Format, words: Sequence[int], indent: int) -> str:
    items = [f"0x{word:0{form.pick(8, 16)}x}" for word in words]
    body = listed(items, indent, form.pick(8, 4))
    return f'Table {{ name: "{name.lower()}_{form.name}", words: Words::{form.pick("U32", "U64")}(&{body}) }}'


def both(name: str, about: str, kind: str, entries: Sequence[str]) -> str:
    return f"/// {about}\npub const {name}: Both<{kind}> = Both(\n    {entries[0]},\n    {entries[1]},\n);\n"


def errors(worst: Sequence[mpf]) -> str:
    return "Error " + " and ".join(f"{float(mp.ldexp(e, form.bits)):.2g}" for e, form in zip(worst, FORMATS)) + "."


def constant(name: str, about: str, parts: Callable[[Format], list[mpf]]) -> str:
    return both(name, about, f"[f64; {len(parts(F64))}]", [numbers(parts(form)) for form in FORMATS])


def tables(name: str, about: str, values: Callable[[Format], list[mpf]]) -> str:
    entries = ["&" + table(name, form, [form.word(value) for value in values(form)], 4) for form in FORMATS]
    return both(name, about, "&Table", entries)


def double_table(name: str, about: str, words: Sequence[int]) -> str:
    return f"/// {about}\npub const {name}: &Table = &{table(name, F64, words, 0)};\n"


def fitted(name: str, about: str, make: Callable[[Format], Fit]) -> str:
    fits = [make(form) for form in FORMATS]
    about = f"{about} {errors([each.error for each in fits])}"
    if len(fits[0].denominator) == 1:
        return both(name, about, "&[f64]", [f"&{numbers(each.numerator)}" for each in fits])
    pairs = [f"[&{numbers(each.numerator)}, &{numbers(each.denominator)}]" for each in fits]
    return both(name, about, "[&[f64]; 2]", pairs)


def odd(name: str, curve: Curve, reach: tuple[float, float], terms: tuple[int, int]) -> str:
    """Fits `curve(r) = r + r^3 P(r^2)` for `r` up to `reach`, by relative error."""

    def rest(z: mpf) -> mpf:
        return (curve(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    def make(form: Format) -> Fit:
        span = (0, mpf(form.pick(*reach)) ** 2)
        return fit(rest, lambda z: z / (1 + z * rest(z)), span, form.bits, form.pick(*terms))

    return fitted(name, f"({name.lower()}(r) - r) / r^3, in r^2.", make)


def exponentials() -> Iterator[str]:
    yield constant("LN_2", "ln 2 in two parts.", lambda form: form.parts(mp.ln2, 2))
    yield constant("LN_2_SHORT", "ln 2, with a short first part.", lambda form: form.short_parts(mp.ln2))
    steps = [mpf(2) ** (mpf(j) / 16) for j in range(16)]
    words = [F64.word(step) - (j << 48) for j, step in enumerate(steps)]
    yield double_table("EXP_STEP", "The bits of 2^(j/16), less j << 48.", words)
    words = [F64.word(step / nearest(step, 53) - 1) for step in steps]
    yield double_table("EXP_STEP_TAIL", "The relative error of each step.", words)

    def power(form: Format, rate: mpf) -> Fit:
        reach = 1.001 * mp.ln2 / rate / form.pick(2, 32)
        return fit(lambda r: mp.expm1(rate * r) / r, lambda r: r / mp.exp(rate * r), (-reach, reach), form.bits, 6)

    yield fitted("EXP", "(e^r - 1) / r.", lambda form: power(form, mpf(1)))
    yield fitted("EXP2", "(2^r - 1) / r.", lambda form: power(form, mp.ln2))
    yield fitted(
        "EXPM1",
        "(e^r - 1 - r) / r^2.",
        lambda form: fit(
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r**2 / mp.expm1(r),
            (-0.347, 0.347),
            form.bits,
            form.pick(5, 11),
        ),
    )
    yield odd("SINH", mp.sinh, (0.347, 0.347), (2, 5))
    yield fitted(
        "COSH",
        "(cosh(r) - 1) / r^2, in r^2.",
        lambda form: fit(lambda z: (mp.cosh(mp.sqrt(z)) - 1) / z, lambda z: z, (0, 0.1205), form.bits, form.pick(3, 5)),
    )
    yield odd("TANH", mp.tanh, (0.1733, 0.1733), (3, 6))


def logarithms() -> Iterator[str]:
    def centres(form: Format) -> list[mpf]:
        count, one = form.pick((8, 4), (16, 9))
        return [1 + mpf(j - one) / (count if j > one else 2 * count) for j in range(count)]

    inverses = [c if c == 1 else lucky(1 / c, mp.log) for c in centres(F64)]
    yield double_table("LOG_INVERSE", "About 1/c for each interval's centre c.", [F64.word(x) for x in inverses])
    yield double_table("LOG_CENTRE", "-log of each inverse.", [F64.word(-mp.log(x)) for x in inverses])
    yield fitted(
        "LOG",
        "(log(1 + r) - r) / r^2.",
        lambda form: fit(
            lambda r: (mp.log1p(r) - r) / r**2,
            lambda r: r**2 / mp.log1p(r),
            form.pick((-0.28125, 0.4375), (-0.0295, 0.03125)),
            form.bits,
            8,
        ),
    )

    def half_logs(form: Format, part: int) -> list[mpf]:
        return [form.short_parts(mp.log(c))[part] / 2 for c in centres(form)]

    yield tables("HALF_LOG", "A short first part of log(c) / 2 for each centre.", lambda form: half_logs(form, 0))
    yield tables("HALF_LOG_TAIL", "The rest of it.", lambda form: half_logs(form, 1))
    yield odd("ATANH", mp.atanh, (1 / 32, 1 / 64), (2, 4))
    yield constant("LOG2_E", "1 / ln 2 in two parts.", lambda form: form.parts(1 / mp.ln2, 2))
    yield constant("LOG10_E", "1 / ln 10 in two parts.", lambda form: form.parts(1 / mp.ln10, 2))
    yield constant("LOG10_2", "log10(2) in two positive parts.", lambda form: form.positive_parts(mp.log10(2), 2))
    yield fitted(
        "CBRT",
        "A first guess at the cube root on [1, 2].",
        lambda form: fit(mp.cbrt, lambda x: 1 / mp.cbrt(x), (1, 2), form.bits, form.pick(3, 7)),
    )


def circular() -> Iterator[str]:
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


def special() -> Iterator[str]:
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="compare instead of writing")
    groups = {group.__name__: group for group in (exponentials, logarithms, circular, special)}
    parser.add_argument("--only", choices=groups, help="one file")
    options = parser.parse_args()
    stale = False
    for name in [options.only] if options.only else groups:
        path = FOLDER / f"{name}.rs"
        text = "\n".join([HEADER, *groups[name]()])
        if not options.check:
            path.write_text(text)
        elif path.read_text() != text:
            print(f"{path} is not what the fitter writes", file=sys.stderr)
            stale = True
    return int(stale)


if __name__ == "__main__":
    sys.exit(main())
