"""Times the Python module beside its peers. Install a release build, numexpr, SymPy and symjit first.

small     1,000 elements, formula already seen
first     a new formula of 30 operations on 200 rows, from text to result
large     2^23 elements beside the Rust API, with and without `out`
jacobian  the Jacobian of gravitating bodies' accelerations, compiled and evaluated
"""

import argparse
import itertools
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from timeit import Timer
from typing import Any

import numexpr
import numpy as np
import symjit
import sympy

import pointfuse as pf

# The text is the same for pointfuse, numexpr and NumPy.
WORKLOADS = {
    "add": ("f4", "a + b"),
    "three operations": ("f8", "a*b + 2*c"),
    "poly": ("f8", "((0.25*x + 0.75)*x - 1.5)*x - 2 + a*x"),
    "ten operations": ("f8", "(a*b + c)*(a - b) + (b*c - 1.5)*a + c*0.5"),
    "trig": ("f8", "sin(a)**2 + cos(b)**2*exp(-a*b)"),
    "haversine": ("f8", "12742*arcsin(sqrt(sin((c - a)/2)**2 + cos(a)*cos(c)*sin((d - b)/2)**2))"),
    "gelu": ("f4", "0.5*x*(1 + tanh(0.7978845608*(x + 0.044715*x**3)))"),
    "wave": ("f4", "exp(-0.1*sqrt(x*x + y*y))*sin(4*arctan2(y, x) + 3*log(1 + x*x + y*y))"),
    "pow": ("f8", "a**b + log(a)*tanh(b)"),
    "complex": ("c16", "exp(z)*(z*z + 1)/(z - 2) + sqrt(z)"),
    "loss": ("f8", "sum((y - 2*exp(-0.3*x)*cos(3*x))**2)"),
}
RANDOM = np.random.default_rng(0)


def inputs(formula: str, dtype: str, length: int) -> dict[str, Any]:
    names = pf.compile(formula).inputs
    draws = RANDOM.random((len(names), 2 if dtype == "c16" else 1, length))
    return {name: (re + 1j * im[0] if im else re).astype(dtype) for name, (re, *im) in zip(names, draws)}


def race(entries: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The median of each entry's own timings. They take turns, after one turn that is not counted."""
    turns = [[entry() for entry in entries.values()] for _ in range(rounds + 1)][1:]
    return dict(zip(entries, map(statistics.median, zip(*turns))))


def timed(statement: str | Callable[[], object], calls: int = 1, **names: Any) -> Callable[[], float]:
    timer = Timer(statement, globals={**vars(np), **names})
    return lambda: timer.timeit(calls) / calls


def show(title: str, times: Mapping[str, float], ours: str, unit: float) -> None:
    cells = (f"{name} {seconds / unit:.4g} ({seconds / times[ours]:.2f}x)" for name, seconds in times.items())
    print(f"{title:24}", "  ".join(cells), flush=True)


def small(_: argparse.Namespace) -> None:
    print("microseconds a call")
    for title, (dtype, text) in WORKLOADS.items():
        values = inputs(text, dtype, 1000)
        names = values | {"pf": pf, "numexpr": numexpr, "values": values, "f": pf.compile(text, list(values))}
        statements = {
            "evaluate": f"pf.evaluate({text!r}, values)",
            "from the caller": f"pf.evaluate({text!r})",
            "compiled": f"f({', '.join(values)})",
            "NumPy": text,
            "numexpr": f"numexpr.evaluate({text!r}, values)",
        }
        entries = {name: timed(statement, 200, **names) for name, statement in statements.items()}
        show(title, race(entries, 15), "evaluate", 1e-6)


def first(_: argparse.Namespace) -> None:
    print("microseconds from a new formula to its result")
    templates = {
        "arithmetic": "((a*K + b)*(a - b*0.3) + c/(1 + a*a))*(b - c*1.7) + (a*b*c - 2.5)/(c*c + b + 3) - (a + b)*(c + 0.1)*a + b*4 - c",
        "with maths": "sin(a*K + b)*(a - b*0.3) + exp(-c/(1 + a*a))*(b - c*1.7) + sqrt(a*b*c + 2.5)/(c*c + b + 3) - log(a + b)*a + 1",
    }  # fmt: skip
    constants = itertools.count(1001)
    for title, template in templates.items():
        values = inputs(template.replace("K", "1"), "f8", 200)

        def once(run: Callable[[Any], object], prepare: Callable[[str], Any], template: str = template) -> float:
            return timed(partial(run, prepare(template.replace("K", f"0.{next(constants)}"))))()

        def jitted(expression: Any, values: dict[str, Any] = values) -> object:
            return symjit.compile_func(sympy.symbols(list(values)), expression)(*values.values())

        entries = {
            "pointfuse": partial(once, partial(pf.evaluate, variables=values), str),
            "numexpr": partial(once, partial(numexpr.evaluate, local_dict=values), str),
            "symjit": partial(once, jitted, sympy.sympify),
        }
        # Each has a run of turns, as in a search over formulas.
        show(title, {name: race({name: entry}, 200)[name] for name, entry in entries.items()}, "pointfuse", 1e-6)


def large(arguments: argparse.Namespace) -> None:
    build = ["cargo", "bench", "--bench", "python", "--no-run", "--message-format", "json"]
    if arguments.rust is None:
        lines = subprocess.check_output(build, cwd=Path(__file__).parent, text=True).splitlines()
        [arguments.rust] = filter(None, (json.loads(line).get("executable") for line in lines))
    print("nanoseconds an element")
    length, pipe = 1 << 23, subprocess.PIPE
    with subprocess.Popen([arguments.rust, "serve"], stdin=pipe, stdout=pipe, text=True) as rust:

        def ask(request: str) -> float:
            assert rust.stdout
            print(request, file=rust.stdin, flush=True)
            return float(rust.stdout.readline())

        def better_of_two(entry: Callable[[], float]) -> Callable[[], float]:
            return lambda: min(entry(), entry())

        for title in ["add", "poly", "trig", "gelu"]:
            dtype, text = WORKLOADS[title]
            values = inputs(text, dtype, length)
            for output, out in [("kept", np.zeros(length, dtype)), ("fresh", None)]:
                entries: dict[str, Callable[[], float]] = {
                    "Python": better_of_two(timed(partial(pf.evaluate, text, values, out))),
                    "Rust": partial(ask, f"f{8 * int(dtype[1:])} {length} {output} {text}"),
                }
                peer = timed(partial(numexpr.evaluate, text, values, out=out, casting="same_kind"))
                show(
                    f"{title}, {output} output", race(entries, 21) | race({"numexpr": peer}, 3), "Python", length * 1e-9
                )


def gravity(bodies: int) -> tuple[list[Any], Any]:
    """The bodies' coordinates, and the derivative of each acceleration by each."""
    here, there = sympy.Matrix(sympy.symbols("p:3")), sympy.Matrix(sympy.symbols("q:3"))
    gap = there - here
    pull = (gap / (gap.dot(gap) + sympy.Rational(1, 100)) ** sympy.Rational(3, 2)).jacobian(there)
    places = [sympy.symbols(f"x{body}_:3") for body in range(bodies)]
    blocks = {
        (a, b): (1 + b / bodies) * pull.xreplace(dict(zip([*here, *there], places[a] + places[b])))
        for a, b in itertools.permutations(range(bodies), 2)
    }

    def entry(row: int, column: int) -> Any:
        (a, i), (b, j) = divmod(row, 3), divmod(column, 3)
        return blocks[a, b][i, j] if a != b else sympy.Add(*(-blocks[a, c][i, j] for c in range(bodies) if c != a))

    return [symbol for place in places for symbol in place], sympy.Matrix(3 * bodies, 3 * bodies, entry)


def jacobian(arguments: argparse.Namespace) -> None:
    symbols, matrix = gravity(arguments.bodies)
    print(f"{matrix.shape} entries, {sympy.count_ops(matrix)} operations; milliseconds")
    point = RANDOM.random(len(symbols)).tolist()
    compilers: dict[str, Callable[[], Any]] = {
        "pointfuse": lambda: pf.compile(matrix, symbols),
        "symjit": lambda: symjit.compile_func(symbols, list(matrix), enable_simd512=True),
        "lambdify": lambda: sympy.lambdify(symbols, matrix, cse=True),
    }
    functions, times = {}, {}
    for name, compiler in compilers.items():
        started = time.perf_counter()
        functions[name] = compiler()
        # The second call on numbers is the one that makes our scalar code.
        results = [functions[name](*point) for _ in range(2)]
        times[name] = time.perf_counter() - started
        np.testing.assert_allclose(np.ravel(results[1]), functions["pointfuse"](*point).ravel(), rtol=1e-9, atol=1e-9)
    show("compile and call twice", times, "pointfuse", 1e-3)
    entries = {name: timed(partial(function, *point), 5) for name, function in functions.items()}
    entries["symjit.apply"] = timed(partial(functions["symjit"].apply, np.array(point)), 5)
    show("one point", race(entries, 21), "pointfuse", 1e-3)
    for count in [100, 1000, 10_000]:
        points = list(RANDOM.random((len(symbols), count)))
        entries = {name: timed(partial(functions[name], *points)) for name in ["pointfuse", "symjit"]}
        show(f"{count} points", race(entries, 7), "pointfuse", 1e-3)


if __name__ == "__main__":
    suites = {suite.__name__: suite for suite in [small, first, large, jacobian]}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--bodies", type=int, default=16, help="for jacobian")
    parser.add_argument("--rust", help="for large: python.rs already built, instead of building it")
    options = parser.parse_args()
    suites[options.suite](options)
