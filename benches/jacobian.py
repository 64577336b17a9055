"""Compiles and evaluates the Jacobian of gravitating bodies' accelerations, beside symjit and lambdify.

    python benches/jacobian.py

Each row is a line of JSON.
"""

import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import symjit
import sympy

import pointfuse as pf
from timing import Run, in_turn, report

BODIES = 16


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


def main() -> None:
    (symbols, matrix), random = gravity(BODIES), np.random.default_rng(0)
    point = random.random(len(symbols)).tolist()
    compilers: dict[str, Callable[[], Any]] = {
        "ours": lambda: pf.compile(matrix, symbols),
        "symjit": lambda: symjit.compile_func(symbols, list(matrix), enable_simd512=True),
        "lambdify": lambda: sympy.lambdify(symbols, matrix, cse=True),
    }
    functions: dict[str, Any] = {}
    times: dict[str, float] = {}
    for name, compiler in compilers.items():
        started = time.perf_counter_ns()
        functions[name] = compiler()
        # The second call on numbers is the one that makes our scalar code.
        results = [functions[name](*point) for _ in range(2)]
        times[name] = time.perf_counter_ns() - started
        np.testing.assert_allclose(np.ravel(results[1]), functions["ours"](*point).ravel(), rtol=1e-9, atol=1e-9)
    report("jacobian", "compile and call twice", times)
    runs: dict[str, Run] = {name: partial(function, *point) for name, function in functions.items()}
    # `apply` reuses one buffer for its results, which is symjit's fastest way.
    report(
        "jacobian", "one point", in_turn(runs | {"symjit": partial(functions["symjit"].apply, np.array(point))}, 0.2)
    )
    for count in [100, 10_000]:
        points = list(random.random((len(symbols), count)))
        runs = {name: partial(functions[name], *points) for name in ["ours", "symjit"]}
        report("jacobian", f"{count:,} points", in_turn(runs, 0.2))


if __name__ == "__main__":
    main()
