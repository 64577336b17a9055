"""The tails of the gamma and beta distributions in mpmath's numbers, also where mpmath's own series are too slow."""

from collections.abc import Callable
from itertools import pairwise

from mpmath import mp, mpf
from mpmath.calculus.quadrature import GaussLegendre

LARGE = 1000
"""From this size of parameter on, a tail is integrated."""
NODES = GaussLegendre(mp).calc_nodes(4, 120)


def _lower_and_upper(log_density: Callable[[mpf], mpf], x: mpf, slope: mpf, bend: mpf) -> tuple[mpf, mpf]:
    """Integrates away from the peak. The `slope` and `bend` are the first two derivatives of the logarithm at `x`."""
    step = (-1 if slope > 0 else 1) / (abs(slope) + mp.sqrt(-bend))
    if log_density(x) + mp.log(abs(step)) < -800:
        tail = mpf(0)
    else:
        tail = (
            abs(step)
            * mp.fsum(
                weight * (high - low) / 2 * mp.exp(log_density(x + step * (low + high + (high - low) * node) / 2))
                for low, high in pairwise([0, 3, 8, 20, 55])
                for node, weight in NODES
            ).real
        )
    return (tail, 1 - tail) if slope > 0 else (1 - tail, tail)


def gamma_tails(a: mpf, x: mpf) -> tuple[mpf, mpf]:
    if a >= LARGE:
        whole = mp.loggamma(a)
        return _lower_and_upper(lambda t: (a - 1) * mp.log(t) - t - whole, x, (a - 1) / x - 1, (1 - a) / x**2)
    if x > 4 * LARGE:
        return mpf(1), mpf(0)
    return _with_complement(lambda: x**a * mp.exp(-x) * mp.hyp1f1(1, a + 1, x) * mp.rgamma(a + 1))


def _with_complement(lower: Callable[[], mpf]) -> tuple[mpf, mpf]:
    for bits in (0, 300, 1100):
        with mp.extraprec(bits):
            found = lower()
            if 1 - found > mp.ldexp(1, -80 - bits):
                break
    return found, 1 - found


def beta_tails(a: mpf, b: mpf, x: mpf) -> tuple[mpf, mpf]:
    if x == 0:
        return mpf(0), mpf(1)
    if x > 0.5:
        return beta_tails(b, a, 1 - x)[::-1]
    if min(a, b) >= LARGE:
        whole, slope = mp.log(mp.beta(a, b)), (a - 1) / x - (b - 1) / (1 - x)
        bend = (1 - a) / x**2 + (1 - b) / (1 - x) ** 2
        return _lower_and_upper(lambda t: (a - 1) * mp.log(t) + (b - 1) * mp.log1p(-t) - whole, x, slope, bend)
    if b * x > 4 * LARGE:
        return mpf(1), mpf(0)

    def lower() -> mpf:
        series = mp.hyper([a + b, 1], [a + 1], x, maxterms=10**6)
        return mp.exp(a * mp.log(x) + b * mp.log1p(-x)) * series / (a * mp.beta(a, b))

    return _with_complement(lower)
