"""Times each maths function beside PyTorch (real) or NumPy (complex), on one thread and in the cache.

    python benches/maths.py [FUNCTION ...]

Both sides get 8,192 uniform random elements and a preallocated output. Times are medians, in ns per element.
"""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

ELEMENTS = 8192
REPEATS = 41
BENCH = ["cargo", "bench", "--quiet", "--bench", "maths", "--", "serve"]

REAL_RANGES = {
    (-10.0, 10.0): "exp exp2 expm1 sin cos tan atan sinh cosh tanh asinh atan2 hypot fmod",
    (0.01, 10.0): "log log2 log10 log1p pow lgamma",
    (-1.0, 1.0): "asin acos atanh erfinv",
    (1.0, 10.0): "acosh",
    (-4.0, 4.0): "erf erfc ndtr",
    (0.0, 1.0): "ndtri",
}
COMPLEX_RANGES = {(-3.0, 3.0): "sqrt exp log log10 pow sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"}
BINARY = {"atan2", "hypot", "fmod", "pow"}


def median_time(call: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter_ns()
        call()
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times) / ELEMENTS


def peer(name: str, dtype: str, low: float, high: float) -> float:
    parts = np.random.default_rng(0).uniform(low, high, (2, 2 if name in BINARY else 1, ELEMENTS))
    if dtype.startswith("complex"):
        arrays = (parts[0] + 1j * parts[1]).astype(dtype)
        return median_time(partial(getattr(np, name), *arrays, out=np.empty_like(arrays[0])))
    tensors = [torch.tensor(part.astype(dtype)) for part in parts[0]]
    function = getattr(torch, name, None) or getattr(torch.special, name)
    return median_time(partial(function, *tensors, out=torch.empty_like(tensors[0])))


def compare(server: "subprocess.Popen[str]", name: str, dtype: str, low: float, high: float) -> tuple[float, float]:
    """Our time and the peer's: the better of three alternating rounds each."""
    assert server.stdin and server.stdout
    ours, theirs = [], []
    for _ in range(3):
        print(f"{dtype};{low};{high};{name}({'x, y' if name in BINARY else 'x'})", file=server.stdin, flush=True)
        ours.append(float(server.stdout.readline()))
        theirs.append(peer(name, dtype, low, high))
    return min(ours), min(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("functions", nargs="*", help="all of them by default")
    chosen = parser.parse_args().functions
    torch.set_num_threads(1)
    print(f"PyTorch {torch.__version__} ({torch.backends.cpu.get_cpu_capability()}), NumPy {np.__version__}")
    groups = [("PyTorch", REAL_RANGES, "float32", "float64"), ("NumPy", COMPLEX_RANGES, "complex64", "complex128")]
    root = Path(__file__).parent.parent
    with subprocess.Popen(BENCH, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for title, ranges, *dtypes in groups:
            print("\n| Function |", *(f"{dtype} | {title} | Ratio |" for dtype in dtypes))
            print("|---" * 7 + "|")
            ratios = []
            for (low, high), names in ranges.items():
                for name in (name for name in names.split() if name in chosen or not chosen):
                    times = [compare(server, name, dtype, low, high) for dtype in dtypes]
                    ratios += [theirs / ours for ours, theirs in times]
                    print(f"| {name} |", *(f"{a:.2f} | {b:.2f} | {b / a:.1f} |" for a, b in times))
            if ratios:
                print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
