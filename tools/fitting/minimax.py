"""Near-minimax polynomial and rational fits whose coefficients are floating-point numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mpmath import mp, mpf

mp.prec = 320

Curve = Callable[[mpf], mpf]
ROUNDS = 14


def nearest(value: mpf, bits: int) -> mpf:
    """`value`, rounded to `bits` significant bits."""
    with mp.workprec(bits):
        return +mpf(value)


@dataclass
class Fit:
    """Coefficients, lowest power first, and the worst weighted error at the sampled points."""

    numerator: list[mpf]
    denominator: list[mpf]
    error: mpf


def horner(coefficients: Sequence[mpf], x: mpf) -> mpf:
    total = mpf(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def least_squares(columns: list[list[mpf]], target: list[mpf], bits: int) -> list[mpf]:
    """Solves for the unknowns in order, rounding each so that the later ones make up for it."""
    rows = [[mp.fdot(a, target)] + [mp.fdot(a, b) for b in columns[: i + 1]] for i, a in enumerate(columns)]
    for i in reversed(range(len(rows))):
        for j in range(i):
            factor = rows[i][j + 1] / rows[i][i + 1]
            rows[j] = [own - factor * other for own, other in zip(rows[j], rows[i])]
    solution: list[mpf] = []
    for row in rows:
        solution.append(nearest((row[0] - mp.fdot(row[1:-1], solution)) / row[-1], bits))
    return solution


def fit(
    curve: Curve,
    weight: Curve,
    span: tuple[mpf, mpf],
    bits: int,
    terms: int,
    poles: int = 0,
    focus: float | None = None,
    extra: Sequence[mpf] = (),
) -> Fit:
    """Minimises the largest `weight * |fit - curve|` over `span`, by Lawson's reweighting.

    The denominator has degree `poles` and starts with 1. With a `focus`, the samples are spread
    by the logarithm of their distance from it. The `extra` points are sampled too.
    """
    count = 6 * (terms + poles) + 12
    low, high = (mpf(end) if focus is None else mp.log(end - focus) for end in span)
    points = [(low + high + (low - high) * mp.cospi((i + mpf(0.5)) / count)) / 2 for i in range(count)]
    if focus is not None:
        points = [focus + mp.exp(point) for point in points]
    points += extra
    values = [curve(x) for x in points]
    weights = [abs(weight(x)) for x in points]
    unknowns = sorted([(power, False) for power in range(terms)] + [(power + 1, True) for power in range(poles)])
    basis = [[x**power * (-y if below else 1) for x, y in zip(points, values)] for power, below in unknowns]

    emphasis = [mpf(1)] * len(points)
    divisors = [mpf(1)] * len(points)
    found = []
    for step in range(ROUNDS):
        scales = [w * mp.sqrt(e) / abs(d) for w, e, d in zip(weights, emphasis, divisors)]
        columns = [[s * entry for s, entry in zip(scales, column)] for column in basis]
        target = [s * y for s, y in zip(scales, values)]
        solution = least_squares(columns, target, bits if step >= ROUNDS - 4 else mp.prec)
        numerator = [c for c, (_, below) in zip(solution, unknowns) if not below]
        denominator = [mpf(1)] + [c for c, (_, below) in zip(solution, unknowns) if below]
        divisors = [horner(denominator, x) for x in points]
        errors = [w * abs(horner(numerator, x) / d - y) for x, y, w, d in zip(points, values, weights, divisors)]
        worst = max(errors)
        if step >= ROUNDS - 4:
            found.append(Fit(numerator, denominator, worst))
        # A rational fit first lets its denominator settle.
        if step >= (3 if poles else 0):
            emphasis = [e * (error / worst + 0.01) for e, error in zip(emphasis, errors)]
    return min(found, key=lambda candidate: candidate.error)
