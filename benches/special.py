"""Times the special functions beside SciPy's, and the draws beside NumPy's, on one thread. Prints each row as a line of JSON.

    python benches/special.py [WORD ...]

A word chooses the rows that have it in their names. Times are medians, in nanoseconds for each of 2^20 values in random
order, with the output given. Results must agree before anything is timed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

import pointfuse as pf
from timing import Run, in_turn, is_chosen, report

RANDOM = np.random.default_rng(1)
POINTS = 1 << 20


@dataclass
class Job:
    """A formula, SciPy's function, and the range of each argument. The type of a range's ends is the argument's."""

    formula: str
    peer: Callable[..., Any]
    ranges: list[tuple[Any, Any]]

    def title(self) -> str:
        return f"`{self.formula}`, " + ", ".join(f"{low:g} to {high:g}" for low, high in self.ranges)

    def runs(self) -> dict[str, Run]:
        arguments = [drawn(low, high) for low, high in self.ranges]
        function = pf.compile(self.formula, backend="cpu")
        named = dict(zip(function.inputs, arguments))
        ours, theirs = function(**named), self.peer(*arguments)
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-11, err_msg=self.title())
        options = {"out": theirs} if isinstance(self.peer, np.ufunc) else {}
        return {"ours": partial(function, **named, out=ours), "SciPy": partial(self.peer, *arguments, **options)}


def drawn(low: Any, high: Any) -> Any:
    if isinstance(low, complex):
        return drawn(low.real, high.real) + 1j * drawn(low.imag, high.imag)
    return RANDOM.integers(low, high + 1, POINTS) if isinstance(low, int) else RANDOM.uniform(low, high, POINTS)


BESSEL = ["j0", "j1", "y0", "y1", "i0", "i1", "k0", "k1", "i0e", "i1e", "k0e", "k1e"]
ORDERS = [
    [(0.0, 10.0), (0.0, 50.0)],
    [(0.0, 3.0), (0.0, 2.0)],
    [(-20.0, 20.0), (1.0, 20.0)],
    [(0.0, 3.0), (50.0, 600.0)],
    [(0.0, 300.0), (100.0, 400.0)],
]

JOBS = [
    *(Job(f"{name}(x)", getattr(special, name), [(0.0, high)]) for name in BESSEL for high in (4.0, 50.0)),
    *(Job(f"{name}(v, x)", getattr(special, name), ranges) for name in ("jv", "yv", "iv", "kv") for ranges in ORDERS),
    *(Job("airy(x)", special.airy, [ends]) for ends in [(-2.0, 2.0), (-10.0, 10.0), (-100.0, 100.0)]),
    Job("lambertw(x)", lambda x: special.lambertw(x).real, [(0.0, 50.0)]),
    Job("lambertw(x, -1)", lambda x: special.lambertw(x, -1).real, [(-0.36, 0.0)]),
    Job("gammainc(a, x)", special.gammainc, [(0.5, 10.0), (0.0, 20.0)]),
    Job("gammainc(a, x)", special.gammainc, [(10.0, 200.0), (10.0, 200.0)]),
    Job("gammaincc(a, x)", special.gammaincc, [(0.5, 10.0), (0.0, 20.0)]),
    Job("gammaincc(a, x)", special.gammaincc, [(0.0, 2.0), (0.0, 2.0)]),
    Job("betainc(a, b, x)", special.betainc, [(0.5, 10.0), (0.5, 10.0), (0.0, 1.0)]),
    Job("betainc(a, b, x)", special.betainc, [(10.0, 1000.0), (10.0, 1000.0), (0.3, 0.7)]),
    Job("wofz(z)", special.wofz, [(-5 + 0j, 5 + 5j)]),
    Job("wofz(z)", special.wofz, [(-100 + 0j, 100 + 100j)]),
    Job("voigt_profile(x, sigma, gamma)", special.voigt_profile, [(-10.0, 10.0), (0.1, 2.0), (0.1, 2.0)]),
    Job("erf(z)", special.erf, [(-3 - 3j, 3 + 3j)]),
    Job("gamma(z)", special.gamma, [(-10 - 10j, 10 + 10j)]),
    *[Job(f"{name}(a, b)", getattr(special, name), [(0.1, 20.0), (0.1, 20.0)]) for name in ("beta", "betaln")],
    Job("binom(n, k)", special.binom, [(0, 10), (0, 3)]),
    Job("binom(n, k)", special.binom, [(50, 100), (0, 50)]),
    *[
        Job(f"{name}(x)", getattr(special, name), [span])
        for span, names in {
            (-10.0, 10.0): "erfcx erfi dawsn log_ndtr expit digamma expi zeta sinc",
            (0.0, 30.0): "digamma exp1 zeta",
            (0.0, 1.0): "logit ellipk ellipe",
        }.items()
        for name in names.split()
    ],
    Job("sici(x)", special.sici, [(0.0, 30.0)]),
    Job("zeta(s, q)", special.zeta, [(1.1, 10.0), (0.1, 10.0)]),
    Job("logaddexp(x, y)", np.logaddexp, [(-10.0, 10.0), (-10.0, 10.0)]),
    *[Job(f"{name}(x, y)", getattr(special, name), [(0.0, 10.0), (0.0, 10.0)]) for name in ("xlogy", "xlog1py")],
    *[
        Job(f"eval_{name}(n, x)", getattr(special, f"eval_{name}"), [degrees, (-1.0, 1.0)])
        for name in ("legendre", "chebyt", "hermite", "laguerre")
        for degrees in [(5, 5), (0, 50)]
    ],
]

DRAWS: dict[str, Callable[[], Any]] = {
    "exponential()": partial(RANDOM.standard_exponential, POINTS),
    "standard_gamma(2.5)": partial(RANDOM.standard_gamma, 2.5, POINTS),
    "poisson(4)": partial(RANDOM.poisson, 4, POINTS),
    "poisson(100)": partial(RANDOM.poisson, 100, POINTS),
    "integers(0, 1000)": partial(RANDOM.integers, 0, 1000, POINTS),
}

if __name__ == "__main__":
    pf.set_num_threads(1)
    for job in JOBS:
        if is_chosen(job.title()):
            report("special", job.title(), in_turn(job.runs(), 0.1), POINTS)
    for formula, peer in DRAWS.items():
        if is_chosen(formula):
            runs: dict[str, Run] = {"ours": partial(pf.compile(formula, backend="cpu"), shape=POINTS), "NumPy": peer}
            report("draws", f"`{formula}`", in_turn(runs, 0.1), POINTS)
