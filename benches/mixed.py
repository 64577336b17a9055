"""Times the random whole jobs of random_jobs.py beside NumPy, JAX and torch.compile. Prints each row as a line of JSON.

    python benches/mixed.py [--sizes 1e2 1e6] [--seeds 0 20] [--peers NumPy JAX] [--rust PROGRAM] [--command PROGRAM]

Each call makes its own output. Times are medians, in nanoseconds an element. Results must agree before anything is timed.
The Rust program is the one that `cargo bench --no-run --bench mixed` builds. The command's time runs from its start to
its exit, and its peer is NumPy between `numpy.load` and `numpy.save`.
"""

import argparse
import re
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pointfuse as pf
from random_jobs import Job, job
from timing import Run, in_turn, report

SHARED = ["sin", "exp", "tanh", "log1p", "abs", "sqrt", "where", "roll", "amax", "cumsum", "nanmean"]


def names(library: Any, cummax: Callable[..., Any], totals: Callable[..., Any]) -> dict[str, Any]:
    """The functions that jobs call. `totals` adds up some values by their keys, for so many groups."""

    def mean(v: Any, by: Any = None, groups: int = 0, **options: Any) -> Any:
        if by is None:
            return library.mean(v, **options)
        keys, values = by.reshape(-1), v.reshape(-1)
        return (totals(keys, values, groups) / totals(keys, library.ones_like(values), groups))[by]

    return {name: getattr(library, name) for name in SHARED} | {"mean": mean, "cummax": cummax}


def numpy_function(job: Job) -> Any:
    return job.function(names(np, np.maximum.accumulate, lambda k, v, n: np.bincount(k, v, n).astype(v.dtype)))


def by_numpy(job: Job) -> Run:
    return partial(numpy_function(job), *job.arguments.values())


def by_jax(job: Job) -> Run:
    import jax

    jax.config.update("jax_enable_x64", True)
    function = jax.jit(job.function(names(jax.numpy, jax.lax.cummax, lambda k, v, n: jax.ops.segment_sum(v, k, n))))
    arguments = list(map(jax.numpy.asarray, job.arguments.values()))
    return lambda: function(*arguments).block_until_ready()


def by_torch(job: Job) -> Run:
    import torch

    own = names(torch, lambda v, axis: v.cummax(axis)[0], lambda k, v, n: v.new_zeros(n).index_add(0, k, v))
    # PyTorch has no negative steps, and takes bytes in brackets for a mask.
    lines = [line.replace("[::-1]", ".flip(0)").replace("[:, ::-1]", ".flip(1)") for line in job.lines]
    function = Job([re.sub(r"bytes\d+", r"\g<0>.int()", line) for line in lines], job.arguments).function(own)
    return partial(torch.compile(function, dynamic=False), *map(torch.from_numpy, job.arguments.values()))


PEERS = {"NumPy": by_numpy, "JAX": by_jax, "torch.compile": by_torch}


def check(expected: Any, actual: Any, job: Job) -> None:
    """The peers add up long runs of f32 one term after another, so they need a loose tolerance."""
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=0.02, atol=0.02, err_msg=job.formula)


def through_rust(program: str, job: Job, folder: Path) -> float:
    arguments = []
    for name, array in job.arguments.items():
        array.tofile(folder / name)
        dtype = "bool" if array.dtype == bool else f"{array.dtype.kind}{8 * array.itemsize}"
        arguments += [name, dtype, ",".join(map(str, array.shape))]
    return float(subprocess.check_output([program, job.formula, *arguments], cwd=folder))


def through_command(program: str, job: Job, folder: Path) -> dict[str, float]:
    paths, output, function = (
        [folder / f"{name}.npy" for name in job.arguments],
        folder / "out.npy",
        numpy_function(job),
    )
    for path, array in zip(paths, job.arguments.values()):
        np.save(path, array)

    def ours() -> None:
        output.unlink(missing_ok=True)
        bindings = [f"{path.stem}={path}" for path in paths]
        subprocess.run([program, "eval", job.formula, *bindings, "-o", output], check=True)

    def script() -> None:
        output.unlink(missing_ok=True)
        np.save(output, function(*(np.load(path, mmap_mode="r") for path in paths)))

    ours()
    check(np.load(output), by_numpy(job)(), job)
    return in_turn({"ours": ours, "NumPy": script}, 0.1)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--sizes", type=float, nargs="+", default=[1e2, 1e4, 1e6, 1e7, 1e8])
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 12], help="the first seed of each size, and how many")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--rust")
    parser.add_argument("--command")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", category=RuntimeWarning)
    for size in map(int, options.sizes):
        first = options.seeds[0] + 1000 * len(str(size))
        for seed in range(first, first + options.seeds[1]):
            work = job(seed, size)
            array = work.arguments["like0"]
            name = f"{seed}, {array.dtype} {array.shape}: {'; '.join(work.lines[1:])}"
            runs: dict[str, Run] = {"ours": partial(pf.compile(work.formula), **work.arguments)}
            runs |= {peer: PEERS[peer](work) for peer in options.peers}
            for peer in options.peers:
                check(runs["ours"](), runs[peer](), work)
            times = in_turn(runs, 0.25)
            report(f"whole jobs, {size:,}", name, times, array.size)
            with tempfile.TemporaryDirectory() as folder:
                if options.rust:
                    times["ours"] = through_rust(options.rust, work, Path(folder))
                    report(f"whole jobs through Rust, {size:,}", name, times, array.size)
                # A small job is all start-up, which the script is spared.
                if options.command and size >= 10**6:
                    times = through_command(options.command, work, Path(folder))
                    report(f"whole jobs through the command, {size:,}", name, times, array.size)


if __name__ == "__main__":
    main()
