"""Times jobs with rows, neighbours and look-ups beside Numba, torch.compile and JAX. Prints each row as a line of JSON.

    python benches/moves.py [WORD ...]

Times are medians, in nanoseconds for the whole job. Results must agree before anything is timed.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numba as nb
import numpy as np
import torch

import pointfuse as pf
from timing import Run, in_turn, is_chosen, report

jax.config.update("jax_enable_x64", True)
RANDOM = np.random.default_rng(1)
POINTS = 1 << 23
AZIMUTH, ALTITUDE = math.radians(315), math.radians(45)


@dataclass
class Job:
    formula: str
    arguments: dict[str, Any]
    loops: Callable[..., None]
    """What a user of Numba would write. It takes the arguments and an output."""
    arrays: Callable[..., Any]
    """The same on whole arrays. It takes PyTorch or JAX's NumPy, and the arguments."""
    calls: int = 1


def picture(rows: int = 2048, columns: int = 4096) -> Any:
    return RANDOM.random((rows, columns), np.float32)


def softmax() -> Job:
    def loops(x: Any, out: Any) -> None:
        for i in nb.prange(len(x)):
            largest, total = x[i].max(), np.float32(0)
            for j in range(x.shape[1]):
                out[i, j] = math.exp(x[i, j] - largest)
                total += out[i, j]
            out[i] /= total

    formula = "e = exp(x - amax(x, axis=-1, keepdims=true)); e / sum(e, axis=-1, keepdims=true)"
    return Job(formula, {"x": picture()}, loops, lambda xp, x: (torch if xp is torch else jax.nn).softmax(x, -1))


def standardising() -> Job:
    def loops(x: Any, out: Any) -> None:
        for i in nb.prange(len(x)):
            total = squares = np.float32(0)
            for j in range(x.shape[1]):
                total += x[i, j]
            mean = total / np.float32(x.shape[1])
            for j in range(x.shape[1]):
                squares += (x[i, j] - mean) * (x[i, j] - mean)
            spread = np.float32(math.sqrt(squares / x.shape[1]))
            for j in range(x.shape[1]):
                out[i, j] = (x[i, j] - mean) / spread

    def arrays(xp: Any, x: Any) -> Any:
        centred = x - x.mean(-1)[:, None]
        return centred / xp.sqrt((centred * centred).mean(-1))[:, None]

    formula = "d = x - mean(x, axis=-1, keepdims=true); d / sqrt(mean(d*d, axis=-1, keepdims=true))"
    return Job(formula, {"x": picture()}, loops, arrays)


def light(xp: Any, at: Any, cell: Any) -> Any:
    east = (at(-1, 1) + 2 * at(0, 1) + at(1, 1) - at(-1, -1) - 2 * at(0, -1) - at(1, -1)) / (8 * cell)
    north = (at(-1, -1) + 2 * at(-1, 0) + at(-1, 1) - at(1, -1) - 2 * at(1, 0) - at(1, 1)) / (8 * cell)
    slope, facing = xp.arctan(xp.sqrt(east * east + north * north)), xp.arctan2(-east, -north)
    lit = math.sin(ALTITUDE) * xp.cos(slope) + math.cos(ALTITUDE) * xp.sin(slope) * xp.cos(AZIMUTH - facing)
    return xp.where(lit > 0, lit, 0)


def hillshade() -> Job:
    def loops(z: Any, cell: float, azimuth: float, altitude: float, out: Any) -> None:
        two, scale, towards = np.float32(2), np.float32(8 * cell), np.float32(azimuth)
        high, low = np.float32(math.sin(altitude)), np.float32(math.cos(altitude))
        for i in nb.prange(len(z)):
            up, row, down = z[max(i - 1, 0)], z[i], z[min(i + 1, len(z) - 1)]
            for j in range(len(row)):
                w, e = max(j - 1, 0), min(j + 1, len(row) - 1)
                east = (up[e] + two * row[e] + down[e] - up[w] - two * row[w] - down[w]) / scale
                north = (up[w] + two * up[j] + up[e] - down[w] - two * down[j] - down[e]) / scale
                slope, facing = math.atan(math.sqrt(east * east + north * north)), math.atan2(-east, -north)
                out[i, j] = max(0, high * math.cos(slope) + low * math.sin(slope) * math.cos(towards - facing))

    def arrays(xp: Any, z: Any, cell: float, *_: float) -> Any:
        rows, columns = z.shape
        wide = torch.nn.functional.pad(z[None], (1,) * 4, "replicate")[0] if xp is torch else xp.pad(z, 1, "edge")
        return light(xp, lambda i, j: wide[1 + i : rows + 1 + i, 1 + j : columns + 1 + j], cell)

    formula = (Path(__file__).parent.parent / "examples/hillshade.pf").read_text()
    return Job(formula, {"z": picture(), "cell": 0.5, "azimuth": AZIMUTH, "altitude": ALTITUDE}, loops, arrays)


def average(rows: int, columns: int, calls: int) -> Job:
    def loops(u: Any, out: Any) -> None:
        for i in nb.prange(len(out)):
            for j in range(out.shape[1]):
                around = u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2]
                out[i, j] = (around + u[i + 1, j + 1]) * np.float32(0.2)

    def arrays(_: Any, u: Any) -> Any:
        return (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + u[1:-1, 1:-1]) * 0.2

    formula = "(u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + u[1:-1, 1:-1]) * 0.2"
    return Job(formula, {"u": picture(rows, columns)}, loops, arrays, calls)


def gravity() -> Job:
    def loops(p: Any, m: Any, out: Any) -> None:
        x, y, z = p[:, 0].copy(), p[:, 1].copy(), p[:, 2].copy()
        for i in nb.prange(len(p)):
            ax = ay = az = 0.0
            for j in range(len(p)):
                dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
                r2 = dx * dx + dy * dy + dz * dz + 0.01
                pull = m[j] / (r2 * math.sqrt(r2))
                ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
            out[i, 0], out[i, 1], out[i, 2] = ax, ay, az

    def arrays(xp: Any, p: Any, m: Any) -> Any:
        d = p[None] - p[:, None]
        r2 = (d * d).sum(-1)[..., None] + 0.01
        return (d * (m[:, None] / (r2 * xp.sqrt(r2)))).sum(1)

    formula = """d = p[None] - p[:, None]; r2 = sum(d*d, axis=-1, keepdims=true) + 0.01
        sum(d * (m[:, None] / (r2 * sqrt(r2))), axis=1)"""
    return Job(formula, {"p": RANDOM.random((3000, 3)), "m": RANDOM.random(3000)}, loops, arrays)


def table() -> Job:
    def loops(t: Any, k: Any, out: Any) -> None:
        for i in nb.prange(len(k)):
            out[i] = t[k[i]]

    arguments = {"t": RANDOM.random(256, np.float32), "k": RANDOM.integers(0, 256, POINTS, np.uint8)}
    return Job("t[k]", arguments, loops, lambda xp, t, k: t[k.int() if xp is torch else k])


def embedding() -> Job:
    def loops(v: Any, k: Any, p: Any, out: Any) -> None:
        for i in nb.prange(len(k)):
            row = v[k[i]]
            for j in range(len(row)):
                out[i, j] = row[j] * np.float32(16) + p[j]

    arguments = {"v": picture(50_000, 256), "k": RANDOM.integers(0, 50_000, POINTS // 256), "p": picture(1, 256)[0]}
    return Job("v[k] * 16 + p", arguments, loops, lambda _, v, k, p: v[k] * 16 + p)


def interp() -> Job:
    def loops(x: Any, xp: Any, fp: Any, out: Any) -> None:
        slopes = (fp[1:] - fp[:-1]) / (xp[1:] - xp[:-1])
        for i in nb.prange(len(x)):
            at = min(max(x[i], xp[0]), xp[-1])
            knot = np.searchsorted(xp[1:-1], at, "right")
            out[i] = slopes[knot] * (at - xp[knot]) + fp[knot]

    def arrays(library: Any, x: Any, xp: Any, fp: Any) -> Any:
        at = library.clip(x, xp[0], xp[-1])
        knot = library.searchsorted(xp[1:-1], at, side="right")
        return ((fp[1:] - fp[:-1]) / (xp[1:] - xp[:-1]))[knot] * (at - xp[knot]) + fp[knot]

    arguments = {"x": RANDOM.random(POINTS), "xp": np.sort(RANDOM.random(64)), "fp": RANDOM.random(64)}
    return Job("interp(x, xp, fp)", arguments, loops, arrays)


JOBS: dict[str, Callable[[], Job]] = {
    "softmax": softmax,
    "standardising": standardising,
    "hillshade": hillshade,
    "five-point average": partial(average, 2048, 4096, 1),
    "the same on 256 by 256, 200 calls": partial(average, 256, 256, 200),
    "the same on 64 by 64, 200 calls": partial(average, 64, 64, 200),
    "gravity": gravity,
    "a table by u8": table,
    "rows of a matrix": embedding,
    "interp": interp,
}


def runs_of(title: str, job: Job) -> dict[str, Run]:
    given = list(job.arguments.values())
    ours = pf.compile(job.formula, list(job.arguments), backend="cpu")
    out = ours(*given)
    runs: dict[str, Run] = {"ours": partial(ours, *given, out=out)}
    for name, parallel in [("Numba", True), ("Numba, one thread", False)][: 1 + (job.calls > 1)]:
        runs[name] = partial(nb.njit(parallel=parallel, fastmath=True, error_model="numpy")(job.loops), *given, out)
    tensors = [torch.from_numpy(value) if isinstance(value, np.ndarray) else value for value in given]
    torch.compiler.reset()
    compiled = torch.compile(lambda out, *tensors: out.copy_(job.arrays(torch, *tensors)), dynamic=False)
    runs["torch.compile"] = partial(compiled, torch.from_numpy(out), *tensors)
    if job.formula.startswith("e = exp"):
        runs["PyTorch"] = partial(torch.softmax, *tensors, -1, out=torch.from_numpy(out))
    # The last result is donated, so that its memory is used again.
    jitted = jax.jit(lambda _, *arrays: job.arrays(jax.numpy, *arrays), donate_argnums=0, keep_unused=True)
    last, placed = [jax.numpy.array(out)], jax.device_put(given)

    def with_jax() -> Any:
        last[0] = jitted(last[0], *placed).block_until_ready()
        return last[0]

    runs["JAX"] = with_jax
    expected = out.copy()
    for name, run in list(runs.items()):
        out.fill(0)
        result = run()
        if not np.allclose(out if result is None else result, expected, 1e-3, 1e-4):
            assert name == "JAX", f"{name} disagrees"
            print(f"JAX is left out of {title}: it disagrees", file=sys.stderr)
            del runs[name]
    return runs


def main() -> None:
    for name in filter(is_chosen, JOBS):
        job = JOBS[name]()
        report("moves", name, {library: job.calls * time for library, time in in_turn(runs_of(name, job), 0.3).items()})


if __name__ == "__main__":
    main()
