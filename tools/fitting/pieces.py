"""Piecewise polynomials in f64, as dyn/src/math/special/pieces.rs reads them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from mpmath import mp, mpf

from .chebyshev import Span, interpolate
from .minimax import Curve, nearest
from .writing import F64, table

TOLERANCE = 2.0**-56
"""Of each term that is left out, beside the function."""
NEARLY_ZERO = mpf(2) ** -200
"""Stands for 0, where a curve may have only a limit."""


@dataclass(frozen=True)
class Layout:
    """`count` pieces from 0 on. They cut each octave of x + `offset` into 2^`bits` equal parts."""

    offset: float
    bits: int
    count: int

    def edges(self) -> list[mpf]:
        parts = 1 << self.bits
        steps = (divmod(piece, parts) for piece in range(self.count + 1))
        return [self.offset * (2**octave * (1 + mpf(part) / parts) - 1) for octave, part in steps]


@dataclass
class Tail:
    """A last piece that has no end. It is in the variable x^-`power`, and its `curve` tends to `limit`."""

    curve: Curve
    power: int
    limit: mpf


def _piece(curve: Curve, span: Span, origin: mpf, at_origin: mpf) -> list[mpf]:
    """The origin, what rounding takes from the constant term, and the coefficients."""
    low, high = (end - origin for end in span)

    def slope(distance: mpf) -> mpf:
        with mp.workprec(128):
            return (curve(origin + distance) - at_origin) / distance

    is_root = abs(at_origin) < 1e-15
    size = abs(slope((low + high) / 2)) if is_root else abs(at_origin) / max(-low, high)
    first, residue = F64.parts(mp.chop(at_origin, 1e-40), 2)
    return [origin, residue, first, *interpolate(slope, (low, high), TOLERANCE * size, 22)]


def pieces(
    name: str,
    about: str,
    layout: Layout,
    curve_from: Callable[[mpf], Curve],
    tail: Tail | None = None,
    roots: Sequence[mpf] = (),
    start: int = 0,
) -> str:
    """`curve_from` gives the curve of the piece that starts at a place. The variable is `start` more than that place."""
    edges, found = layout.edges(), []
    for low, high in pairwise(edges[:-1] if tail else edges):
        curve, low, high = curve_from(low), low + start, high + start
        middle = (low + high) / 2
        origins = [nearest(root, 53) for root in roots if abs(root - middle) < high - low]
        origin = mpf(0) if low * high == 0 and not origins else [*origins, middle][0]
        found.append(_piece(curve, (low, high), origin, curve(origin or NEARLY_ZERO)))
    if tail:
        reach = (edges[-2] + start) ** -tail.power
        found.append(_piece(lambda u: tail.curve(1 / mp.root(u, tail.power)), (0, reach), mpf(0), tail.limit))
    # The low bits of a number's exponent and the high bits of its fraction choose an entry.
    first = (F64.word(layout.offset) >> (52 - layout.bits)) % layout.count
    columns = zip_longest(*found[-first:], *found[:-first], fillvalue=0)
    origins_table, residues, *powers = (
        table(f"{name}{n}", F64, list(map(F64.word, column)), 4) for n, column in enumerate(columns)
    )
    return (
        f"/// {about}\npub const {name}: &Pieces = &Pieces {{\n"
        f"    offset: {float(layout.offset)},\n    bits: {layout.bits},\n    last: {float(edges[-2])},\n"
        f"    origins: {origins_table},\n    residues: {residues},\n    coefficients: &[{', '.join(powers)}],\n}};\n"
    )
