"""Times the same formulas through Rust and through the command, and prints each row as a line of JSON.

    python benches/interfaces.py RUST_PEERS COMMAND

The command's time is from its start to its exit, with .npy files in the page cache. Its peer is numexpr between
`numpy.load` and `numpy.save` in this process, so Python's start does not count.
"""

import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numexpr
import numpy as np

from libraries import PEERS, ours
from timing import TURNS, Run, in_turn, median_time, report, settle
from workloads import LARGE, NAMED, work

JOBS = [(name, count) for name in ["add", "poly", "trig", "gelu"] for count in [1000, LARGE]]


def rust(program: str) -> None:
    with subprocess.Popen([program, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        for name, count in JOBS:
            dtype, formula = NAMED[name]
            job = work(dtype, formula, count)
            peer = "NumPy" if count < LARGE else "torch.compile"
            runs, turns = [ours(job), PEERS[peer](job)], []
            for _ in range(TURNS):
                settle()
                print(dtype, count, formula, file=server.stdin, flush=True)
                turns.append([float(server.stdout.readline()), *(median_time(run, 0.04) for run in runs)])
            own, python, theirs = map(statistics.median, zip(*turns))
            report("rust", f"{name}, {count:,}", {"ours": own, peer: theirs}, count, python=python / count)


def script(formula: str, paths: dict[str, Path], output: Path) -> None:
    arrays = {name: np.load(path, mmap_mode="r") for name, path in paths.items()}
    output.unlink(missing_ok=True)
    np.save(output, numexpr.evaluate(formula, arrays, {}))


def invoke(arguments: list[str], output: Path) -> None:
    output.unlink(missing_ok=True)
    subprocess.run([*arguments, "-o", output], check=True)


def command(program: str, folder: Path) -> None:
    for name, count in JOBS:
        job, output = work(*NAMED[name], count), folder / "out.npy"
        paths = {column: folder / f"{column}.npy" for column in job.arrays}
        for column, path in paths.items():
            np.save(path, job.arrays[column])
        own = partial(invoke, [program, "eval", job.formula, *(f"{column}={path}" for column, path in paths.items())])
        own(output)
        np.testing.assert_array_equal(np.load(output), job.expected)
        runs: dict[str, Run] = {"ours": partial(own, output)}
        # A small job is all start-up, which the script is spared.
        if count == LARGE:
            runs["numexpr"] = partial(script, job.formula, paths, output)
        report("command", f"{name}, {count:,}", in_turn(runs, 0.2))


if __name__ == "__main__":
    rust(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        command(sys.argv[2], Path(scratch))
