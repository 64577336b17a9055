"""Logarithms and the cube root."""

from collections.abc import Iterator

from mpmath import mp, mpf

from .minimax import fit
from .writing import F64, Format, constant, double_table, fitted, lucky, odd, tables


def definitions() -> Iterator[str]:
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
