"""How the GPU benchmarks time calls, and print their tables."""

import statistics
import time

import cupy

from timing import Run


def first_and_median(call: Run, warming: float = 0.05) -> list[float]:
    """The seconds that a call takes the first time, and once it has run for a while. It must have ended when it returns."""

    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    cupy.cuda.Stream.null.synchronize()
    first = once()
    for least_runs, least_time in ((3, warming), (11, 0.1)):
        times: list[float] = []
        end = time.perf_counter() + least_time
        while len(times) < least_runs or time.perf_counter() < end:
            times.append(once())
    return [first, statistics.median(times)]


def median(call: Run) -> float:
    return first_and_median(call)[1]


def waiting(call: Run) -> Run:
    """A call of CuPy or PyTorch, which only queues its work, followed by a wait for that."""
    wait = cupy.cuda.Stream.null.synchronize
    return lambda: (call(), wait())


def row(name: str, *cells: object) -> None:
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"{name:<44}" + "".join(f"{text:>14}" for text in texts), flush=True)
