"""Times the special functions beside SciPy's, on one thread. Prints each row as a line of JSON.

    python benches/special.py [WORD ...]

A word chooses the rows that have it in their names. Times are medians, in nanoseconds for each of 2^20 values in random
order, with the output given. Results must agree before anything is timed.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

import pointfuse as pf
from timing import Run, in_turn, report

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
        ours, theirs = function(*arguments), self.peer(*arguments)
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-11, err_msg=self.title())
        options = {"out": theirs} if isinstance(self.peer, np.ufunc) else {}
        return {"ours": partial(function, *arguments, out=ours), "SciPy": partial(self.peer, *arguments, **options)}


def drawn(low: Any, high: Any) -> Any:
    if isinstance(low, complex):
        return drawn(low.real, high.real) + 1j * drawn(low.imag, high.imag)
    return RANDOM.integers(low, high + 1, POINTS) if isinstance(low, int) else RANDOM.uniform(low, high, POINTS)


JOBS = [
    Job("erfc(x)", special.erfc, [(-4.0, 4.0)]),
]

if __name__ == "__main__":
    pf.set_num_threads(1)
    for job in JOBS:
        if not sys.argv[1:] or any(word in job.title() for word in sys.argv[1:]):
            report("special", job.title(), in_turn(job.runs(), 0.1), POINTS)
