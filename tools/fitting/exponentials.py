"""Exponentials and hyperbolic functions."""

from collections.abc import Iterator

from mpmath import mp, mpf

from .minimax import Fit, fit, nearest
from .writing import F64, Format, constant, double_table, fitted, odd


def definitions() -> Iterator[str]:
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
