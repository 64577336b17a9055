"""The two floating-point formats, and the Rust items that hold numbers, tables and fits."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from mpmath import mp, mpf

from .minimax import Curve, Fit, fit, nearest

T = TypeVar("T")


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


def double_polynomial(name: str, about: str, coefficients: Sequence[mpf]) -> str:
    return f"/// {about}\npub const {name}: &[f64] = &{numbers(coefficients, 0)};\n"


def double_constant(name: str, about: str, value: mpf) -> str:
    return f"/// {about}, in two parts.\npub const {name}: [f64; 2] = {numbers(F64.parts(value, 2))};\n"


def double_ratio(name: str, about: str, made: Fit) -> str:
    pair = f"[&{numbers(made.numerator, 0)}, &{numbers(made.denominator, 0)}]"
    return f"/// {about} Error {float(made.error):.2g}.\npub const {name}: [&[f64]; 2] = {pair};\n"


def double_surface(name: str, about: str, rows: Sequence[Sequence[mpf]]) -> str:
    """A polynomial whose coefficients are polynomials in a second variable."""
    lines = "".join(f"    &{numbers(row)},\n" for row in rows)
    return f"/// {about}\npub const {name}: &[&[f64]] = &[\n{lines}];\n"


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
