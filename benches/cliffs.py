"""Looks for sizes and shapes at which an operation is far slower than usual. Prints each row as a line of JSON.

    python benches/cliffs.py [known] [scaling]

`known` times cases that a naive plan makes very slow, beside NumPy, in nanoseconds for the whole job. `scaling` times each
operation on a usual shape and on shapes that are ten times as large in one way, in nanoseconds an element. Its peer is
the usual shape.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import pointfuse as pf
from timing import Run, in_turn, median_time, report

RANDOM = np.random.default_rng(2)


def repeated_sine(x: Any, k: Any) -> Any:
    for _ in range(1000):
        k = np.sin(k)
    return x * k


def running_sums(x: Any) -> Any:
    y, s = x, 0.0
    for _ in range(3000):
        y = y * x + 1
        s = s + y.sum()
    return s


def centred(x: Any) -> Any:
    for _ in range(4000):
        x = x - x.mean()
    return x


SINE = "for i in 0..1000 { k = sin(k) }; x*k"
SUMS = "y = x; s = 0.0\n" + "y = y*x + 1; s = s + sum(y)\n" * 3000 + "s"
KNOWN: dict[str, tuple[str, Callable[..., Any], Callable[[], dict[str, Any]]]] = {
    "a loop on a number": (SINE, repeated_sine, lambda: {"x": RANDOM.random(10**6), "k": 0.5}),
    "a loop on a column": (
        SINE,
        repeated_sine,
        lambda: {"x": RANDOM.random((1000, 1000)), "k": RANDOM.random((1000, 1))},
    ),
    "3,000 sums on a Series": (SUMS, running_sums, lambda: {"x": pd.Series(RANDOM.random(1000))}),
    "centring 4,000 times": ("x = x - mean(x)\n" * 4000 + "x", centred, lambda: {"x": RANDOM.random(1000)}),
    "a sum of 11 transposed axes": ("sum(a, axis=10)", lambda a: a.sum(10), lambda: {"a": RANDOM.random((4,) * 11).T}),
    "i64 // 7": ("a // 7", lambda a: a // 7, lambda: {"a": RANDOM.integers(-(2**62), 2**62, 10**7)}),
    "amax of u8": ("amax(a)", lambda a: a.max(), lambda: {"a": RANDOM.integers(0, 256, 1 << 23, np.uint8)}),
}

OPERATIONS = [
    "x * x + 1",
    "x.T + 1",
    "x[::-1, ::-1] + 1",
    "x[k[:, 0] % len(x)]",
    "x[0][k % x.shape[1]]",
    "roll(x, 1, 1) + roll(x, 1, 0)",
    *(f"{name}(x, axis={axis})" for name in ["sum", "prod", "argmax", "var", "median", "cumsum"] for axis in (0, 1)),
    "x - mean(x, axis=0)",
    "x - mean(x, axis=1, keepdims=true)",
    "sum(x, by=k)",
    "histogram(x, 100, (0, 1))",
]
USUAL = (1000, 1000)
OTHERS = [(10_000, 1000), (1000, 10_000), (100_000, 10), (10, 100_000)]


def known() -> None:
    for name, (formula, plainly, make) in KNOWN.items():
        arguments = make()
        ours: Run = partial(pf.compile(formula), **arguments)
        np.testing.assert_allclose(ours(), plainly(**arguments), atol=1e-9)
        report("cliffs", name, in_turn({"ours": ours, "NumPy": partial(plainly, **arguments)}, 0.25))


def scaling() -> None:
    arrays = {shape: {"x": RANDOM.random(shape), "k": RANDOM.integers(0, 1000, shape)} for shape in [USUAL, *OTHERS]}

    def time(function: Any, shape: tuple[int, int]) -> float:
        run = partial(function, **{name: arrays[shape][name] for name in function.inputs})
        run()
        return median_time(run, 0.02) / (shape[0] * shape[1])

    for formula in OPERATIONS:
        function = pf.compile(formula)
        usual = time(function, USUAL)
        for shape in OTHERS:
            report("scaling", f"{formula}, {shape}", {"ours": time(function, shape), str(USUAL): usual})


if __name__ == "__main__":
    for section in sys.argv[1:] or ["known", "scaling"]:
        {"known": known, "scaling": scaling}[section]()
