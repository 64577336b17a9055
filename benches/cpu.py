"""Times pointfuse on the CPU beside its Python peers, and prints each row as a line of JSON.

    python benches/cpu.py SECTION[:ROW/...] ...

Times are medians, in nanoseconds for each element. Results must agree before anything is timed.
"""

import itertools
import json
import os
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

import pointfuse as pf
from libraries import PEERS, Unsupported, Work, ours
from timing import Run, in_turn, report
from workloads import ARITHMETIC, LARGE, LAYOUTS, NAMED, REDUCTIONS, SMALL_LAYOUTS, random_formula, uniform, work

Row = tuple[str, Callable[[], Work], Iterable[str]]

COMPILERS = ["Numba", "JAX", "torch.compile"]


def named(formulas: dict[str, tuple[str, str]], count: int, peers: Iterable[str], fresh: bool = False) -> Iterator[Row]:
    return ((name, partial(work, *formula, count, fresh), peers) for name, formula in formulas.items())


def random_formulas() -> Iterator[Row]:
    dtypes = ["float64", "float32", "complex128", "complex64", "int64"]
    for seed, (dtype, operations) in enumerate(itertools.product(dtypes, [6, 12, 24, 48])):
        kind = np.dtype(dtype).kind
        make = partial(
            work, dtype, random_formula(random.Random(seed), kind, operations), LARGE // (8 if kind == "c" else 2)
        )
        # torch.compile makes no code of its own for complex numbers.
        yield f"{dtype}, {operations} nodes", make, ["NumPy", "Numba", "JAX", "symjit"] if kind == "c" else COMPILERS


def sizes() -> Iterator[Row]:
    for power in range(9):
        peers = ["NumPy", "numexpr", "Numba", "torch.compile"] if power < 8 else ["torch.compile"]
        yield f"10^{power}", partial(work, "float32", "a*exp(-b*b)+1", 10**power), peers


def indices() -> Iterator[Row]:
    """The formulas of the JSON file that SPECTRAL_INDICES names, on bands of 2^20 pixels."""
    with open(os.environ["SPECTRAL_INDICES"], encoding="utf-8") as file:
        formulas = {name: ("float32", formula) for name, formula in json.load(file).items()}
    return named(formulas, 1 << 20, ["NumPy", "numexpr"])


SECTIONS: dict[str, Callable[[], Iterator[Row]]] = {
    "large": lambda: named(NAMED, LARGE, PEERS),
    "fresh": lambda: named(
        {name: NAMED[name] for name in ["add", "poly", "trig"]}, LARGE, ["NumPy", "numexpr", "torch.compile"], True
    ),
    "small": lambda: named(ARITHMETIC | NAMED, 1000, ["NumPy", "numexpr"], True),
    "tiny": lambda: ((name, make, ["NumPy"]) for name, make in SMALL_LAYOUTS.items()),
    "interpreter": lambda: named(NAMED, LARGE, ["numexpr"]),
    "avx2": lambda: named(NAMED, LARGE, COMPILERS),
    "random": random_formulas,
    "sizes": sizes,
    "layouts": lambda: ((name, make, ["NumPy", *COMPILERS]) for name, make in LAYOUTS.items()),
    "reductions": lambda: ((name, make, ["NumPy", *COMPILERS]) for name, make in REDUCTIONS.items()),
    "indices": indices,
}


def agrees(result: Any, expected: Any) -> bool:
    tolerance = 2e-3 if expected.real.dtype == np.float32 else 1e-6
    close = np.isclose(np.asarray(result).reshape(expected.shape), expected, tolerance, tolerance, equal_nan=True)
    # Where a formula cancels, the peers' last bits show.
    return bool(np.mean(close) > 0.999)


def measure(section: str, name: str, job: Work, peers: Iterable[str]) -> None:
    runs = {"ours": ours(job, "interpreter" if section == "interpreter" else "cpu")}
    for peer in peers:
        try:
            runs[peer] = PEERS[peer](job)
        except Unsupported:
            continue
        # What another library left in the output must not pass for this one's result.
        if not job.fresh:
            job.out().fill(0)
        if not agrees(runs[peer](), job.expected):
            if peer == "NumPy" or not agrees(PEERS["NumPy"](job)(), job.expected):
                sys.exit(f"NumPy disagrees on {name}: {job.formula}")
            print(f"{peer} is left out of {name}: it disagrees with NumPy", file=sys.stderr)
            del runs[peer]
    if section == "large":
        return beside_limits(name, job, runs)
    report(section, name, in_turn(runs, 0.02 if section == "indices" else 0.2), job.points)


def beside_limits(name: str, job: Work, runs: dict[str, Run]) -> None:
    import machine

    if not machine.IS_MEASURABLE:
        return report("large", name, in_turn(runs, 0.2), job.points)
    copy, copied = machine.copy(job)
    times = in_turn(runs | {"copy": copy}, 0.2)
    moved, bandwidth = sum(array.nbytes for array in [job.expected, *job.arrays.values()]), copied / times.pop("copy")
    fmas = times["ours"] / job.points / machine.multiply_add()
    report("large", name, times, job.points, copy=bandwidth, share=moved / times["ours"] / bandwidth, fmas=fmas)


def first_calls() -> None:
    """A formula of 30 operations that no cache has seen, on 200 rows, from its text to its result."""
    import numexpr
    import symjit
    import sympy

    arrays = {"x": uniform("float64", 200, 0), "y": uniform("float64", 200, 1)}
    functions = ["sin", "exp", "log", "cos", "tanh", "sin"]
    texts = (" + ".join(f"{f}(x*0.{i}1{n}1 + y)*x" for i, f in enumerate(functions)) for n in itertools.count())
    # symjit takes expressions, so SymPy's parsing is left out of its time.
    expressions = itertools.cycle([sympy.sympify(next(texts)) for _ in range(20)])
    symbols = sympy.symbols("x y")
    runs: dict[str, Run] = {
        "ours": lambda: pf.evaluate(next(texts), arrays),
        "numexpr": lambda: numexpr.evaluate(next(texts), arrays, {}),
        "symjit": lambda: symjit.compile_func(symbols, next(expressions))(*arrays.values()),
    }
    report("first", "a new formula on 200 rows", in_turn(runs, 0.2))


def main() -> None:
    np.seterr(all="ignore")
    for argument in sys.argv[1:]:
        section, _, chosen = argument.partition(":")
        if section == "first":
            first_calls()
            continue
        for name, make, peers in SECTIONS[section]():
            if not chosen or name in chosen.split("/"):
                measure(section, name, make(), peers)


if __name__ == "__main__":
    main()
