"""Times scans and cumulative sums beside Numba, NumPy and Polars. Prints each row as a line of JSON.

    python benches/scans.py [WORD ...]

Times are medians, in nanoseconds for the whole job. Results must agree before anything is timed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numba as nb
import numpy as np
import polars as pl

import pointfuse as pf
from timing import Run, in_turn, is_chosen, report

POINTS, SERIES = 1 << 23, 2048


@dataclass
class Job:
    formula: str
    shape: tuple[int, ...]
    loops: Callable[[Any, Any], None]
    """What a user of Numba would write. It takes the argument and an output."""
    others: dict[str, Callable[[Any, Any], Any]] = field(default_factory=dict)


def cumulative_sum() -> Job:
    def loops(x: Any, out: Any) -> None:
        total = 0.0
        for i in range(len(x)):
            total += x[i]
            out[i] = total

    return Job("cumsum(x)", (POINTS,), loops, {"NumPy": lambda x, out: np.cumsum(x, out=out)})


def average(level: float, x: float) -> float:
    return 0.9 * level + 0.1 * x


def recurrence(level: float, x: float) -> float:
    return 0.5 * level + math.exp(-x * level)


STEPS = {average: "0.9*level + 0.1*x", recurrence: "0.5*level + exp(-x*level)"}


def scan(step: Any, axis: int) -> str:
    return f"level = 0; scan(axis={axis}) {{ level = {STEPS[step]} }}; level"


def one_series() -> Job:
    inlined = nb.njit(average, inline="always")

    def loops(x: Any, out: Any) -> None:
        level = 0.0
        for i in range(len(x)):
            out[i] = level = inlined(level, x[i])

    others = {"Polars": lambda x, _: pl.Series(x).ewm_mean(alpha=0.1, adjust=False)}
    return Job(scan(average, 0), (POINTS,), loops, others)


def along_rows(step: Any) -> Job:
    inlined = nb.njit(step, inline="always")

    def loops(x: Any, out: Any) -> None:
        for i in nb.prange(len(x)):
            level = 0.0
            for j in range(x.shape[1]):
                out[i, j] = level = inlined(level, x[i, j])

    return Job(scan(step, 1), (SERIES, POINTS // SERIES), loops)


def down_columns(step: Any) -> Job:
    parts, inlined = nb.get_num_threads(), nb.njit(step, inline="always")

    def loops(x: Any, out: Any) -> None:
        for part in nb.prange(parts):
            start, stop = part * x.shape[1] // parts, (part + 1) * x.shape[1] // parts
            levels = np.zeros(stop - start)
            for i in range(len(x)):
                row, results = x[i, start:stop], out[i, start:stop]
                for j in range(len(levels)):
                    results[j] = levels[j] = inlined(levels[j], row[j])

    return Job(scan(step, 0), (POINTS // SERIES, SERIES), loops)


JOBS: dict[str, Callable[[], Job]] = {
    "cumsum": cumulative_sum,
    "exponential average, one series": one_series,
    "exponential average, 2048 rows": partial(along_rows, average),
    "exponential average, 2048 columns": partial(down_columns, average),
    "recurrence with exp, 2048 rows": partial(along_rows, recurrence),
    "recurrence with exp, 2048 columns": partial(down_columns, recurrence),
}


def time_job(name: str, job: Job) -> None:
    x, function = np.random.default_rng(1).random(job.shape), pf.compile(job.formula)
    out, expected = np.empty_like(x), np.empty_like(x)
    runs: dict[str, Run] = {"ours": lambda: function(x, out=out)}
    for label, fastmath in (("Numba", False), ("Numba with fastmath", True)):
        loops = nb.njit(job.loops, parallel=len(job.shape) > 1, fastmath=fastmath)
        loops(x, expected)
        np.testing.assert_allclose(runs["ours"](), expected, rtol=1e-11)
        runs[label] = partial(loops, x, out)
    runs |= {library: partial(run, x, out) for library, run in job.others.items()}
    report("scans", name, in_turn(runs, 0.5))


if __name__ == "__main__":
    for name, make in JOBS.items():
        if is_chosen(name):
            time_job(name, make())
