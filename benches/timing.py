"""How the benchmarks time calls, and the lines of JSON that they report in."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

Run = Callable[[], Any]

TURNS = 5


def is_chosen(name: str) -> bool:
    """Whether a row is to be timed. Each word on the command line chooses the rows that have it in their names."""
    return not sys.argv[1:] or any(word in name for word in sys.argv[1:])


def median_time(run: Run, seconds: float) -> float:
    """The median nanoseconds of a call."""
    times: list[float] = []
    deadline, batch = time.perf_counter() + seconds, 1
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter_ns()
        for _ in range(batch):
            run()
        times.append((time.perf_counter_ns() - start) / batch)
        batch = 20 if times[-1] < 20_000 else 1
    return statistics.median_low(times)


def settle() -> None:
    """Waits until no library's threads are spinning. OpenMP's may for 200 ms."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def in_turn(runs: dict[str, Run], seconds: float) -> dict[str, float]:
    """The median of several turns of each library, so that all meet the same changes in the machine's load."""
    turns: dict[str, list[float]] = {library: [] for library in runs}
    for _ in range(TURNS):
        for library, run in runs.items():
            # A peer that is far behind another needs no second look.
            best = min(
                (min(times) for peer, times in turns.items() if times and peer not in ("ours", "copy")), default=0
            )
            if library == "ours" or not turns[library] or min(turns[library]) < 3 * best:
                settle()
                turns[library].append(median_time(run, seconds / TURNS))
    return {library: statistics.median(times) for library, times in turns.items()}


def report(section: str, name: str, times: dict[str, float], count: int = 1, **more: float) -> None:
    """Prints a row, given each library's nanoseconds for so many elements."""
    peers = {library: whole / count for library, whole in times.items()}
    print(json.dumps({"section": section, "name": name, "ours": peers.pop("ours"), "peers": peers, **more}), flush=True)
