"""Times least-squares fits beside their peers. Prints each row as a line of JSON.

    python benches/fits.py [WORD ...]

A word chooses the rows that have it in their names. Times are medians, in nanoseconds for the whole job. Results must
agree before anything is timed. The rows for a GPU need CuPy, and run only if a word names them.
"""

import itertools
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import pointfuse as pf
from timing import Run, in_turn, is_chosen, report

RANDOM = np.random.default_rng(1)
DECAY = "a*exp(-k*t) + c"
START = {"a": 1.0, "k": 0.5, "c": 0.0}


def decay(t: Any, a: Any, k: Any, c: Any) -> Any:
    return a * np.exp(-k * t) + c


def samples(fits: tuple[int, ...], points: int) -> tuple[Any, Any]:
    """Times, and noisy decays whose parameters differ from fit to fit."""
    t = np.linspace(0, 4, points)
    a, k, c = (RANDOM.uniform(lo, hi, (*fits, 1)) for lo, hi in [(1, 3), (0.5, 1.5), (0, 1)])
    return t, decay(t, a, k, c) + 0.02 * RANDOM.standard_normal((*fits, points))


def numba_fits() -> Callable[[Any, Any], Any]:
    """Levenberg-Marquardt for this one model. One loop gives all the sums, and nothing is allocated for a fit.

    It takes no care of NaN, bounds or columns that are nearly parallel, and stops as soon as pointfuse ever does.
    """
    import numba as nb

    jit = nb.njit(fastmath=True, error_model="numpy")

    @jit  # type: ignore[untyped-decorator]
    def sums(t: Any, y: Any, a: float, k: float, c: float) -> Any:
        aa = ak = ac = kk = kc = ga = gk = gc = rss = 0.0
        for i in range(len(t)):
            by_a = np.exp(-k * t[i])
            by_k, r = -a * t[i] * by_a, y[i] - (a * by_a + c)
            aa, ak, ac, kk, kc = aa + by_a * by_a, ak + by_a * by_k, ac + by_a, kk + by_k * by_k, kc + by_k
            ga, gk, gc, rss = ga + by_a * r, gk + by_k * r, gc + r, rss + r * r
        return (aa, ak, ac, kk, kc, float(len(t))), (ga, gk, gc), rss

    @jit  # type: ignore[untyped-decorator]
    def inverse(normal: Any, damping: float) -> Any:
        aa, ak, ac, kk, kc, cc = normal
        aa, kk, cc = aa * (1 + damping), kk * (1 + damping), cc * (1 + damping)
        first = kk * cc - kc * kc, ac * kc - ak * cc, ak * kc - ac * kk
        scale = 1 / (aa * first[0] + ak * first[1] + ac * first[2])
        rest = (aa * cc - ac * ac) * scale, (ak * ac - aa * kc) * scale, (aa * kk - ak * ak) * scale
        return first[0] * scale, first[1] * scale, first[2] * scale, rest[0], rest[1], rest[2]

    @jit  # type: ignore[untyped-decorator]
    def fit_one(t: Any, y: Any, out: Any) -> None:
        a, k, c, damping = 1.0, 0.5, 0.0, 1e-3
        normal, (ga, gk, gc), rss = sums(t, y, a, k, c)
        for _ in range(200):
            aa, ak, ac, kk, kc, cc = inverse(normal, damping)
            da, dk, dc = aa * ga + ak * gk + ac * gc, ak * ga + kk * gk + kc * gc, ac * ga + kc * gk + cc * gc
            if da * ga + dk * gk + dc * gc <= 1e-10 * rss:
                a, k, c = a + da, k + dk, c + dc
                break
            new_normal, gradient, new_rss = sums(t, y, a + da, k + dk, c + dc)
            if new_rss < rss:
                a, k, c, normal, rss, damping = a + da, k + dk, c + dc, new_normal, new_rss, damping / 10
                ga, gk, gc = gradient
            else:
                damping *= 10
        out[0], out[1], out[2], out[3] = a, k, c, rss
        for at, entry in enumerate(inverse(normal, 0.0)):
            out[4 + at] = entry * rss / (len(t) - 3)

    @nb.njit(parallel=True)  # type: ignore[untyped-decorator]
    def run(t: Any, y: Any) -> Any:
        out = np.empty((len(y), 10))
        for fit in nb.prange(len(y)):
            fit_one(t, y[fit], out[fit])
        return out

    return run  # type: ignore[no-any-return]


def many(along_rows: bool = True) -> dict[str, Run]:
    t, y = samples((100_000,), 32)
    data, axis = (y, -1) if along_rows else (y.T.copy(), 0)
    runs: dict[str, Run] = {
        "ours": partial(pf.fit, DECAY, data, {"t": t}, START, axis=axis, backend="cpu"),
        "Numba": partial(numba_fits(), t, y if along_rows else data.T),
    }
    ours, theirs = runs["ours"](), runs["Numba"]()
    assert ours.converged.all() and np.allclose(ours.params["k"], theirs[:, 1], rtol=1e-5)
    assert np.allclose(ours.covariance[:, 1, 1], theirs[:, 7], rtol=1e-4)
    return runs


def one(points: int, is_first: bool = False) -> dict[str, Run]:
    """`curve_fit` runs both as most people call it, and with derivatives that are written by hand."""
    from scipy.optimize import curve_fit

    def slopes(t: Any, a: float, k: float, _: float) -> Any:
        by_a = np.exp(-k * t)
        return np.array([by_a, -a * t * by_a, np.ones_like(t)])

    t, y = samples((), points)
    # A formula that has not been seen before is compiled anew.
    texts = (f"{DECAY} + {count}e-300" for count in itertools.count(points)) if is_first else itertools.repeat(DECAY)
    runs: dict[str, Run] = {
        "ours": lambda: pf.fit(next(texts), y, {"t": t}, START, backend="cpu"),
        "curve_fit": partial(curve_fit, decay, t, y, list(START.values())),
        "curve_fit with jac": partial(curve_fit, decay, t, y, list(START.values()), jac=slopes, col_deriv=True),
    }
    assert np.allclose(list(runs["ours"]().params.values()), runs["curve_fit with jac"]()[0], rtol=1e-4)
    return runs


def on_gpu(is_resident: bool) -> dict[str, Run]:
    import cupy

    t, y = samples((1_000_000,), 32)
    data = cupy.asarray(y) if is_resident else y

    def on_cuda() -> pf.Fit:
        fits = pf.fit(DECAY, data, {"t": t}, START, backend="cuda")
        cupy.cuda.runtime.deviceSynchronize()
        return fits

    runs: dict[str, Run] = {"ours": on_cuda, "our CPU": partial(pf.fit, DECAY, y, {"t": t}, START, backend="cpu")}
    assert np.array_equal(cupy.asnumpy(on_cuda().covariance), runs["our CPU"]().covariance)
    return runs


JOBS: dict[str, Callable[[], dict[str, Run]]] = {
    "100,000 fits to 32 points": many,
    "the same along axis 0": partial(many, along_rows=False),
    "one fit to 32 points": partial(one, 32),
    "one fit to 32 points, first call": partial(one, 32, is_first=True),
    "one fit to 1,000 points": partial(one, 1000),
    "one fit to 1,000,000 points": partial(one, 1_000_000),
    "one fit to 1,000,000 points, first call": partial(one, 1_000_000, is_first=True),
    "GPU: a million fits, resident": partial(on_gpu, True),
    "GPU: a million fits, from the host": partial(on_gpu, False),
}

if __name__ == "__main__":
    for name, job in JOBS.items():
        if is_chosen(name) and (sys.argv[1:] or "GPU" not in name):
            report("fits", name, in_turn(job(), 0.5))
