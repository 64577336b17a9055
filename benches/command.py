"""Times whole runs of the `pointfuse` command beside scripts that do the same jobs.

    cargo build --release -p pointfuse-cli
    python benches/command.py [small] [npy] [csv] [render] [--folder DIR]

The command's times are from its start to its exit. The peers run in this process, so neither Python's start
nor their imports count. Inputs are in the page cache, each output is a new file, and times are medians.
Memory is the peak resident set, which is read from Linux's /proc.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import numexpr
import numpy as np
import polars as pl

COMMAND = Path(__file__).resolve().parents[1] / "target/release/pointfuse"


def median_time(run: Callable[[], object], output: Path, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        output.unlink(missing_ok=True)
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_memory(command: list[str]) -> float:
    """In MiB. `wait4` would count this process's own peak, which a child inherits until it executes."""
    peak = 0
    with subprocess.Popen(command) as child:
        while child.poll() is None:
            lines = Path(f"/proc/{child.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))])
            time.sleep(0.005)
    return peak / 1024


def compare(
    job: str, arguments: list[str], output: Path, peers: dict[str, Callable[[], object]], repeats: int, memory: bool
) -> None:
    """Prints each peer's time and then the command's, whose output is left in place."""
    times = {name: median_time(peer, output, repeats) for name, peer in peers.items()}
    command = [str(COMMAND), *arguments, "-o", str(output)]
    ours = median_time(lambda: subprocess.run(command, check=True), output, repeats)
    for name, seconds in times.items():
        print(f"{job:8} {name:18} {seconds * 1e3:9.1f} ms  {seconds / ours:.2f} times as long")
    print(f"{job:8} {'pointfuse':18} {ours * 1e3:9.1f} ms" + (f"  {peak_memory(command):.0f} MiB" if memory else ""))


def small(folder: Path) -> None:
    np.save(folder / "small.npy", np.random.default_rng(1).random(1000))
    arguments = ["eval", "exp(-x*x) * sin(3*x)", f"x={folder / 'small.npy'}"]
    compare("small", arguments, folder / "out.npy", {}, 200, memory=False)


def npy(folder: Path) -> None:
    """Two bands of 512 MiB give a result of 512 MiB."""
    nir, red, output = folder / "nir.npy", folder / "red.npy", folder / "out.npy"
    for seed, path in enumerate([nir, red]):
        if not path.exists():
            np.save(path, np.random.default_rng(seed).random((8192, 16384), np.float32) + np.float32(0.1))

    def with_numpy() -> None:
        n, r = np.load(nir, mmap_mode="r"), np.load(red, mmap_mode="r")
        np.save(output, (n - r) / (n + r))

    def with_numexpr() -> None:
        bands = {"n": np.load(nir, mmap_mode="r"), "r": np.load(red, mmap_mode="r")}
        np.save(output, numexpr.evaluate("(n - r) / (n + r)", bands))

    arguments = ["eval", "(n - r) / (n + r)", f"n={nir}", f"r={red}"]
    compare("npy", arguments, output, {"NumPy": with_numpy, "numexpr": with_numexpr}, 5, memory=True)
    n, r = np.load(nir, mmap_mode="r")[::97], np.load(red, mmap_mode="r")[::97]
    assert np.array_equal(np.load(output, mmap_mode="r")[::97], (n - r) / (n + r))


def csv(folder: Path) -> None:
    """A table of 500 MB with text, whole numbers and decimals gets one more column."""
    table, output, rows = folder / "quotes.csv", folder / "out.csv", 10_300_000
    if not table.exists():
        random = np.random.default_rng(1)
        columns = {
            "id": np.arange(rows),
            "symbol": pl.Series(["ACME", "GLOBEX", "INITECH", "WONKA"]).gather(random.integers(0, 4, rows)),
            "spot": random.uniform(50, 150, rows).round(4),
            "strike": random.uniform(50, 150, rows).round(2),
            "years": random.uniform(0.1, 2, rows).round(6),
            "vol": random.uniform(0.1, 0.6, rows).round(8),
        }
        pl.DataFrame(columns).write_csv(table)
    d1 = (pl.col("spot") / pl.col("strike")).log() / (pl.col("vol") * pl.col("years").sqrt())
    formula = "ln(spot / strike) / (vol * sqrt(years))"
    peers: dict[str, Callable[[], object]] = {
        "Polars": lambda: pl.scan_csv(table).with_columns(d1=d1).sink_csv(output),
        "DuckDB": lambda: duckdb.execute(
            f"COPY (SELECT *, {formula} AS d1 FROM read_csv($table)) TO $output",
            {"table": str(table), "output": str(output)},
        ),
    }
    compare("csv", ["eval", f"d1 = {formula}", "--table", str(table)], output, peers, 3, memory=True)
    written = pl.read_csv(output).select(pl.col("d1"), expected=d1)
    assert len(written) == rows and np.allclose(written["d1"], written["expected"], rtol=1e-12, atol=0)


def render(folder: Path) -> None:
    arguments = ["render", "z*z - 0.8 + 0.156i", "--size", "32768x32768", "--height", "3.2"]
    compare("render", arguments, folder / "out.png", {}, 1, memory=True)


def main() -> None:
    jobs = {job.__name__: job for job in [small, npy, csv, render]}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", choices=jobs, help="the default is all of them")
    parser.add_argument("--folder", type=Path, help="where to keep the inputs between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.jobs or jobs:
            jobs[name](options.folder or Path(scratch))


if __name__ == "__main__":
    main()
