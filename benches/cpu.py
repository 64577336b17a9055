"""Times pointfuse on the CPU beside its Python peers, and prints each row as a line of JSON.

    python benches/cpu.py SECTION[:ROW,...] ...

Times are medians, in nanoseconds for each element. Results must agree before anything is timed.
"""

import itertools
import json
import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

import pointfuse as pf
from libraries import PEERS, Run, Unsupported, Work, ours

LARGE = 1 << 23
TURNS = 5
OPTION = (
    "S = 50 + 50*a; K = 50 + 50*b; T = c + 0.25; s = 0.3*sqrt(T); d = (log(S/K) + 0.065*T)/s;"
    "0.5*S*(1 + erf(d*0.7071067811865476)) - 0.5*K*exp(-0.02*T)*(1 + erf((d - s)*0.7071067811865476))"
)
WORKLOADS = {
    "add": ("float32", "a+b"),
    "poly": ("float64", "((0.25*x+0.75)*x-1.5)*x-2+a*x"),
    "bands": ("uint16", "(a-b)/(a+b)"),
    "trig": ("float64", "sin(a)**2+cos(b)**2*exp(-a*b)"),
    "haversine": ("float64", "12742*arcsin(sqrt(sin((c-a)/2)**2+cos(a)*cos(c)*sin((d-b)/2)**2))"),
    "option": ("float64", OPTION),
    "gelu": ("float32", "0.5*x*(1+tanh(0.7978845608*(x+0.044715*x**3)))"),
    "wave": ("float32", "exp(-0.1*sqrt(x*x+y*y))*sin(4*arctan2(y,x)+3*log(1+x*x+y*y))"),
    "pow": ("float64", "a**b+log(a)*tanh(b)"),
    "complex": ("complex128", "exp(z)*(z*z+1)/(z-2)+sqrt(z)"),
    "loss": ("float64", "sum((y-2*exp(-0.3*x)*cos(3*x))**2)"),
}

Row = tuple[str, Callable[[], Work], Iterable[str]]


def uniform(dtype: str, shape: int | tuple[int, ...], seed: int) -> Any:
    values = 1 - np.random.default_rng(seed).random(shape)
    if dtype.startswith("complex"):
        values = values + 1j * uniform("float64", shape, seed + 100)
    return (values * 10_000 + 1 if "int" in dtype else values).astype(dtype)


def work(dtype: str, formula: str, count: int) -> Callable[[], Work]:
    inputs = pf.compile(formula).inputs
    return lambda: Work(formula, {name: uniform(dtype, count, seed) for seed, name in enumerate(inputs)})


def workloads(count: int, peers: Iterable[str]) -> Iterator[Row]:
    return ((name, work(dtype, formula, count), peers) for name, (dtype, formula) in WORKLOADS.items())


def random_formula(rng: random.Random, operations: int) -> str:
    """A tree of arithmetic and maths functions whose values stay moderate."""
    if operations <= 0:
        return rng.choice("abc")
    if rng.random() < 0.4:
        forms = ["sin({})", "cos({})", "tanh({})", "arctan({})", "exp(-abs({}))", "log(1+abs({}))", "sqrt(abs({}))"]
        return rng.choice([*forms, f"{rng.random():.3f}*({{}})"]).format(random_formula(rng, operations - 1))
    left = rng.randrange(operations)
    form = rng.choice(["({}+{})", "({}-{})", "({}*{})", "({}*{})", "({}/(1+abs({})))"])
    return form.format(random_formula(rng, left), random_formula(rng, operations - 1 - left))


def random_formulas() -> Iterator[Row]:
    for seed in range(8):
        dtype, operations = ["float64", "float32"][seed % 2], 6 << seed // 2
        formula = random_formula(random.Random(seed), operations)
        yield (
            f"seed {seed}, {operations} nodes, {dtype}",
            work(dtype, formula, LARGE // 2),
            ["Numba", "JAX", "torch.compile"],
        )


def sizes() -> Iterator[Row]:
    for power in [0, 2, 4, 5, 6, 8]:
        peers = ["NumPy", "numexpr", "Numba", "torch.compile"] if power < 8 else ["torch.compile"]
        yield f"10^{power}", work("float32", "a*exp(-b*b)+1", 10**power), peers


def layouts() -> Iterator[Row]:
    def array(*shape: int, seed: int = 0) -> Any:
        return uniform("float64", shape, seed)

    cases: dict[str, Callable[[], Work]] = {
        "strided": lambda: Work("a*b+1", {"a": array(LARGE)[::2], "b": array(LARGE // 2)}),
        "transposed": lambda: Work("a*b+1", {"a": array(2048, 2048).T, "b": array(2048, 2048, seed=1)}),
        "row and column": lambda: Work("sin(a)*cos(b)", {"a": array(2048), "b": array(2048, 1)}),
        "inner axis of 3": lambda: Work("a*b+1", {"a": array(1 << 20, 3), "b": array(3)}),
        "column beside 3": lambda: Work("a*b+1", {"a": array(1 << 20, 3), "b": array(1 << 20, 1)}),
        "sum": lambda: Work("sum(a*a)", {"a": array(LARGE)}),
        "sum of rows": lambda: Work("sum(a*a, axis=1)", {"a": array(2048, 2048)}),
        "sum of columns": lambda: Work("sum(a*a, axis=0)", {"a": array(2048, 2048)}),
        "sum of rows of 3": lambda: Work("sum(a*a, axis=1)", {"a": array(1 << 20, 3)}),
        "sum of 3 columns": lambda: Work("sum(a*a, axis=0)", {"a": array(1 << 20, 3)}),
        "sum of rows of 50": lambda: Work("sum(a*a, axis=1)", {"a": array(1 << 16, 50)}),
    }
    return ((name, make, ["NumPy", "Numba", "JAX", "torch.compile"]) for name, make in cases.items())


def indices() -> Iterator[Row]:
    """The formulas of the JSON file that SPECTRAL_INDICES names, on bands of 2^20 pixels."""
    with open(os.environ["SPECTRAL_INDICES"], encoding="utf-8") as file:
        formulas = json.load(file)
    return ((name, work("float32", formula, 1 << 20), ["NumPy", "numexpr"]) for name, formula in formulas.items())


SECTIONS: dict[str, Callable[[], Iterator[Row]]] = {
    "large": lambda: workloads(LARGE, PEERS),
    "small": lambda: workloads(1000, ["NumPy", "numexpr"]),
    "interpreter": lambda: workloads(LARGE, ["numexpr"]),
    "avx2": lambda: workloads(LARGE, ["Numba", "JAX", "torch.compile"]),
    "random": random_formulas,
    "sizes": sizes,
    "layouts": layouts,
    "indices": indices,
}


def agrees(result: Any, expected: Any) -> bool:
    tolerance = 2e-3 if expected.dtype == np.float32 else 1e-6
    close = np.isclose(np.asarray(result).reshape(expected.shape), expected, tolerance, tolerance, equal_nan=True)
    # Where a formula cancels, the peers' last bits show.
    return bool(np.mean(close) > 0.999)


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
            best = min((min(times) for peer, times in turns.items() if times and peer != "ours"), default=0)
            if library == "ours" or not turns[library] or min(turns[library]) < 3 * best:
                settle()
                turns[library].append(median_time(run, seconds / TURNS))
    return {library: statistics.median(times) for library, times in turns.items()}


def report(section: str, name: str, ours: float, peers: dict[str, float], **more: float) -> None:
    print(json.dumps({"section": section, "name": name, "ours": ours, "peers": peers, **more}), flush=True)


def measure(section: str, name: str, job: Work, peers: Iterable[str]) -> None:
    runs = {"ours": ours(job, "interpreter" if section == "interpreter" else "cpu")}
    for peer in peers:
        try:
            runs[peer] = PEERS[peer](job)
        except Unsupported:
            continue
        if not agrees(runs[peer](), job.expected):
            if peer == "NumPy" or not agrees(PEERS["NumPy"](job)(), job.expected):
                sys.exit(f"NumPy disagrees on {name}: {job.formula}")
            print(f"{peer} is left out of {name}: it disagrees with NumPy", file=sys.stderr)
            del runs[peer]
        count = max(array.size for array in [job.expected, *job.arrays.values()])
    times = {library: whole / count for library, whole in in_turn(runs, 0.01 if section == "indices" else 0.2).items()}
    moved = sum(array.nbytes for array in [job.expected, *job.arrays.values()]) / count
    report(section, name, times.pop("ours"), times, bytes=moved)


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
    times = in_turn(runs, 0.2)
    report("first", "a new formula on 200 rows", times.pop("ours"), times)


def main() -> None:
    np.seterr(all="ignore")
    for argument in sys.argv[1:]:
        section, _, chosen = argument.partition(":")
        if section == "first":
            first_calls()
            continue
        for name, make, peers in SECTIONS[section]():
            if not chosen or name in chosen.split(","):
                measure(section, name, make(), peers)


if __name__ == "__main__":
    main()
