"""Polynomials in one and two variables by Chebyshev interpolation.

That is within a bit or two of minimax and far quicker to find. It also chooses its own degree, from a tolerance.
"""

import functools
from collections.abc import Callable, Sequence

from mpmath import mp, mpf

from .minimax import Curve

Span = tuple[mpf, mpf]


@functools.cache
def _cosines(count: int) -> list[list[mpf]]:
    """Each Chebyshev polynomial at each of `count` nodes."""
    values = [mp.cospi(mpf(step) / (2 * count)) for step in range(4 * count)]
    return [[values[degree * (2 * node + 1) % (4 * count)] for node in range(count)] for degree in range(count)]


def nodes(span: Span, count: int) -> list[mpf]:
    low, high = span
    return [(low + high + (high - low) * node) / 2 for node in _cosines(count)[1]]


def _series(values: Sequence[mpf]) -> list[mpf]:
    """The Chebyshev series that has these values at the nodes."""
    count = len(values)
    return [mp.fdot(values, row) * (2 if degree else 1) / count for degree, row in enumerate(_cosines(count))]


def _truncated(series: list[mpf], tolerance: float) -> list[mpf]:
    kept = max((degree + 1 for degree, term in enumerate(series) if abs(term) > tolerance), default=0)
    assert kept < len(series) - 1, "there are too few nodes for the tolerance"
    return series[:kept]


def _powers(series: Sequence[mpf], span: Span) -> list[mpf]:
    """A Chebyshev series on `span` as a polynomial, lowest power first. This is Clenshaw's recurrence."""
    low, high = map(mpf, span)
    slope, intercept = 2 / (high - low), (low + high) / (low - high)
    near = far = [mpf(0)] * len(series)
    for degree, term in reversed(list(enumerate(series))):
        times_node = [intercept * own + slope * lower for own, lower in zip(near, [0, *near])]
        near, far = [(2 if degree else 1) * a - b for a, b in zip(times_node, far)], near
        near[0] += term
    return near


def interpolate(curve: Curve, span: Span, tolerance: float, count: int = 20) -> list[mpf]:
    """The polynomial that leaves out only terms below `tolerance`. It samples `curve` at `count` points."""
    return _powers(_truncated(_series([curve(x) for x in nodes(span, count)]), tolerance), span)


def interpolate_surface(
    surface: Callable[[mpf, mpf], mpf], spans: tuple[Span, Span], tolerance: float, counts: tuple[int, int]
) -> list[list[mpf]]:
    """The same in two variables: for each power of the first, a polynomial in the second."""
    outer, inner = map(nodes, spans, counts)
    columns = [_series([surface(a, b) for a in outer]) for b in inner]
    rows = [_truncated(_series(row), tolerance) for row in zip(*columns)]
    assert not rows[-1], "there are too few nodes for the tolerance"
    rows = [_powers(row, spans[1]) for row in rows if row]
    assert sorted(rows, key=len, reverse=True) == rows
    columns = [_powers([row[power] for row in rows if power < len(row)], spans[0]) for power in range(len(rows[0]))]
    return [[column[power] for column in columns if power < len(column)] for power in range(len(rows))]
