"""Times the corpus of NumPy code under `pointfuse.compile`, beside plain NumPy and parallel Numba on the same source.

usage: tracing.py [prepare] [first] [small] [large] [NAME...]

`prepare` fills Numba's cache, which takes many minutes. `first` times first calls, each in a new process.
"""

import copy
import importlib
import inspect
import json
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba as nb
import numpy as np

import pointfuse as pf
from timing import report, settle

sys.path.insert(0, str(Path(__file__).parents[1] / "python" / "tests"))
CORPUS = importlib.import_module("corpus")
importlib.import_module("corpus_of_kernels")
EXAMPLES = CORPUS.EXAMPLES
SIZES = {"small": 1024, "large": 1 << 20}
SECONDS = {"small": 0.01, "large": 0.05}
# For each function, whether Numba compiles it in parallel, only serially, or not at all.
MODES = Path(nb.config.CACHE_DIR or Path(__file__).parents[1] / "target") / "numba-modes.json"


def arguments(name: str, size: str) -> list[Any]:
    return list(EXAMPLES[name][1](CORPUS.Data(SIZES[size])))


def with_numba(name: str, mode: str, cache: bool = True) -> Callable[..., Any]:
    function = EXAMPLES[name][0]
    for helper in map(function.__globals__.get, function.__code__.co_names):
        if inspect.isfunction(helper):
            nb.extending.register_jitable(helper)
    jitted: Callable[..., Any] = nb.njit(function, parallel=mode == "parallel", cache=cache)
    defaults = [own.default for own in inspect.signature(function).parameters.values()][len(arguments(name, "small")) :]
    # Numba is far slower to call if an argument is left out.
    return (lambda *given: jitted(*given, *defaults)) if defaults else jitted


def known_modes() -> dict[str, str | None]:
    return dict(json.loads(MODES.read_text())) if MODES.exists() else {}


def prepare(name: str) -> None:
    for mode in ["parallel", "serial", None] if name not in known_modes() else []:
        try:
            if mode:
                with_numba(name, mode)(*arguments(name, "small"))
        except Exception:  # noqa: BLE001, S112 (Numba has many ways to refuse)
            continue
        MODES.write_text(json.dumps(known_modes() | {name: mode}))
        return


def median_time(function: Callable[..., Any], given: list[Any], seconds: float) -> float:
    """The median nanoseconds of a call. Arrays that it changes are put back in between."""
    own = copy.deepcopy(given)
    function(*own)
    changed = [(a, b) for a, b in zip(own, given) if isinstance(a, np.ndarray) and not np.array_equal(a, b)]
    times: list[int] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        for array, original in changed:
            np.copyto(array, original)
        start = time.perf_counter_ns()
        function(*own)
        times.append(time.perf_counter_ns() - start)
    return statistics.median_low(times)


def agree(plain: Callable[..., Any], jitted: Callable[..., Any], given: list[Any]) -> bool:
    """Whether both change their arguments alike. Parallel Numba drops or reorders some assignments to views."""
    ours, theirs = copy.deepcopy(given), copy.deepcopy(given)
    plain(*ours), jitted(*theirs)
    return all(np.allclose(a, b, equal_nan=True) for a, b in zip(ours, theirs) if isinstance(a, np.ndarray))


def later_calls(name: str, size: str) -> dict[str, float]:
    function, given, mode = EXAMPLES[name][0], arguments(name, size), known_modes().get(name)
    runs = {"NumPy": function, "ours": pf.compile(function)}
    if mode and agree(function, jitted := with_numba(name, mode), given):
        runs["Numba"] = jitted
    times = {library: median_time(run, given, SECONDS[size]) for library, run in runs.items()}
    if mode:
        settle()
    return times


def first_call(name: str, library: str) -> float:
    """The nanoseconds from the decorator to the first result, in this process, which has compiled nothing yet."""
    given, start = arguments(name, "small"), time.perf_counter_ns()
    (pf.compile(EXAMPLES[name][0]) if library == "ours" else with_numba(name, library, cache=False))(*given)
    return time.perf_counter_ns() - start


def first_calls(name: str) -> dict[str, float]:
    def in_new_process(library: str) -> float:
        return float(subprocess.check_output([sys.executable, __file__, "--first", name, library]))

    mode = known_modes().get(name)
    return {"ours": in_new_process("ours")} | ({"Numba": in_new_process(mode)} if mode else {})


def summarise(section: str, rows: dict[str, dict[str, float]]) -> None:
    for peer in ["NumPy", "Numba"]:
        ratios = {name: times[peer] / times["ours"] for name, times in rows.items() if peer in times}
        if ratios:
            behind = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items() if ratio < 1)
            mean, least = statistics.geometric_mean(ratios.values()), min(ratios.values())
            print(f"{section}: {mean:.2f}x {peer} over {len(ratios)}, least {least:.2f}x. {behind}", file=sys.stderr)


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore")
    if words[:1] == ["--first"]:
        return print(first_call(*words[1:]))
    names = [word for word in words if word in EXAMPLES] or list(EXAMPLES)
    for section in [word for word in words if word not in EXAMPLES] or ["prepare", "first", *SIZES]:
        rows = {}
        for name in names:
            if section == "prepare":
                prepare(name)
            else:
                rows[name] = first_calls(name) if section == "first" else later_calls(name, section)
                report(f"tracing, {section}", name, rows[name])
        summarise(section, rows)


if __name__ == "__main__":
    main(sys.argv[1:])
