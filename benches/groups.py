"""Times sums by groups and histograms beside their fastest peers. Prints each row as a line of JSON.

    python benches/groups.py [WORD ...]

A word chooses the rows that have it in their names. Times are medians, in nanoseconds for a job of 2^23 elements.
Results must agree before anything is timed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba as nb
import numpy as np
import polars as pl

import pointfuse as pf
from timing import Run, in_turn, is_chosen, report

RANDOM = np.random.default_rng(1)
POINTS = 1 << 23
JIT = nb.njit(parallel=True, fastmath=True)


def numba_sums(x: Any, keys: Any, groups: int, threads: int) -> Any:
    tables = np.zeros((threads, groups + 16))
    for thread in nb.prange(threads):
        own, share = tables[thread], slice(len(x) * thread // threads, len(x) * (thread + 1) // threads)
        for key, value in zip(keys[share], x[share]):
            own[key] += value
    for thread in range(1, threads):
        tables[0] += tables[thread]
    return tables[0, :groups]


def numba_histogram(x: Any, bins: int, lo: float, hi: float, threads: int) -> Any:
    """Unlike NumPy and pointfuse, it may miss the bin of an element that is within a rounding of an edge."""
    tables, scale = np.zeros((threads, bins + 16), np.int64), bins / (hi - lo)
    for thread in nb.prange(threads):
        own = tables[thread]
        for value in x[len(x) * thread // threads : len(x) * (thread + 1) // threads]:
            if lo <= value <= hi:
                own[min(int((value - lo) * scale), bins - 1)] += 1
    return tables.sum(0)[:bins]


def sums(groups: int, order: str = "", dtype: str = "f8") -> dict[str, Run]:
    x, keys = RANDOM.standard_normal(POINTS).astype(dtype), RANDOM.integers(0, groups, POINTS)
    if order:
        keys = np.sort(keys) if order == "sorted" else np.where(RANDOM.random(POINTS) < 0.99, 7, keys)
    runs: dict[str, Run] = {
        "ours": partial(pf.compile("input x, k, n; sum(x, by=k, groups=n)", backend="cpu"), x, keys, groups),
        "Numba": partial(JIT(numba_sums), x, keys, groups, nb.get_num_threads()),
        "NumPy": partial(np.bincount, keys, x, groups),
    }
    assert all(np.allclose(run(), runs["ours"]()) for run in runs.values())
    frame = pl.DataFrame({"x": x, "k": keys})
    return runs | {"Polars": lambda: frame.group_by("k").sum()}


def histogram(dtype: str) -> dict[str, Run]:
    x = RANDOM.standard_normal(POINTS).astype(dtype)
    runs: dict[str, Run] = {
        "ours": partial(pf.compile("histogram(x, 256, range=(-4, 4))[0]", backend="cpu"), x),
        "Numba": partial(JIT(numba_histogram), x, 256, -4.0, 4.0, nb.get_num_threads()),
        "NumPy": lambda: np.histogram(x, 256, (-4, 4))[0],
    }
    assert all(np.array_equal(run(), runs["ours"]()) for run in runs.values())
    return runs


JOBS: dict[str, Callable[[], dict[str, Run]]] = {
    "sums of 1,000 groups, f64": partial(sums, 1000),
    "sums of 1,000 groups, f32": partial(sums, 1000, dtype="f4"),
    "the same sorted, f64": partial(sums, 1000, "sorted"),
    "the same with 99% in one group, f64": partial(sums, 1000, "skewed"),
    "sums of 10 groups, f64": partial(sums, 10),
    "sums of 100,000 groups, f64": partial(sums, 100_000),
    "sums of 10,000,000 groups, f64": partial(sums, 10_000_000),
    "histogram of 256 bins, f64": partial(histogram, "f8"),
    "histogram of 256 bins, f32": partial(histogram, "f4"),
}

if __name__ == "__main__":
    for name, job in JOBS.items():
        if is_chosen(name):
            report("groups", name, in_turn(job(), 0.25))
