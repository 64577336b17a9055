"""Seeded random whole jobs, each a few steps on a matrix `v`.

A job's text is both a formula and Python code, so every library runs the same steps.
"""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

STEPS = {
    "maths": [
        "sin(v) * 0.5 + {like}",
        "exp(-v * v) - {like}",
        "where(v > 0, v, 0.1 * v)",
        "v * {like} + {row}",
        "tanh(v) * {column}",
        "log1p(abs(v))",
    ],
    "view": ["v[1:] - v[:-1]", "v[:, 1:] - v[:, :-1]", "v[:, ::2]", "v[::2]", "v.T", "v[:, ::-1]", "v[::-1]"],
    "look-up": ["{table}[{bytes}] * v", "v[{rows}]", "v[:, {columns}]", "v + {table}[{keys}]"],
    "neighbours": [
        "roll(v, 1, 1) + roll(v, -1, 1) - 2 * v",
        "(roll(v, 1, 0) + roll(v, -1, 0) + roll(v, 1, 1) + roll(v, -1, 1)) / 4",
        "v[1:-1, 1:-1] - (v[2:, 2:] + v[:-2, :-2]) / 2",
    ],
    "reduction": [
        "v - mean(v, axis=1, keepdims=True)",
        "v - mean(v, axis=0, keepdims=True)",
        "v / (1 + amax(abs(v), axis=1, keepdims=True))",
        "v / sqrt(1 + mean(v * v))",
        "exp(tanh(v)) / mean(exp(tanh(v)), axis=1, keepdims=True)",
    ],
    "scan": ["cumsum(v, axis=1) / {width}", "cumsum(v, axis=0) / {height}", "v - cummax(v, axis=1)"],
    "groups": ["v - mean(v, by={keys}, groups=100, keepdims=True)"],
    "missing": [
        "where({mask}, v, nanmean(where({mask}, v, nan), axis=0, keepdims=True))",
        "where({mask}, v, nanmean(where({mask}, v, nan)))",
    ],
}
ENDINGS = ["v", "v", "v", "mean(v * v)", "mean(v, axis=1)", "amax(v, axis=0)"]


@dataclass
class Job:
    lines: list[str]
    arguments: dict[str, Any]

    @property
    def formula(self) -> str:
        return "; ".join(self.lines)

    def function(self, names: dict[str, Any]) -> Any:
        """The job as a Python function of its arguments, in which `names` are the library's functions."""
        body = "".join(f"    {line}\n" for line in self.lines[:-1])
        scope = {"nan": math.nan, **names}
        exec(f"def job({', '.join(self.arguments)}):\n{body}    return {self.lines[-1]}", scope)  # noqa: S102
        return scope["job"]


class _Operands:
    """Makes an argument for each name that a step asks for, to suit the present shape of `v`."""

    def __init__(self, seed: int, shape: tuple[int, ...], dtype: str) -> None:
        self.random, self.shape, self.dtype = np.random.default_rng(seed), shape, dtype
        self.arguments: dict[str, Any] = {}
        self.step = 0

    def __getitem__(self, kind: str) -> str:
        (rows, columns), draw = self.shape, self.random
        if kind in ("width", "height"):
            return str(float(columns if kind == "width" else rows))
        name = f"{kind}{self.step}"
        if name not in self.arguments:
            shapes: dict[str, Any] = {"like": self.shape, "row": columns, "column": (rows, 1), "table": 256}
            makers: dict[str, Callable[[], Any]] = {
                "bytes": lambda: draw.integers(0, 256, self.shape, np.uint8),
                "keys": lambda: draw.integers(0, 100, self.shape, np.int32),
                "rows": lambda: draw.permutation(rows),
                "columns": lambda: draw.permutation(columns),
                "mask": lambda: draw.integers(0, 20, self.shape, np.uint8) > 0,
            }
            self.arguments[name] = (
                makers[kind]() if kind in makers else draw.random(shapes[kind], np.dtype(self.dtype)) - 0.5
            )
        return name


def _shape_after(step: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    is_slicing = "{" not in step and step.startswith(("v[", "v.T"))
    first_term = step.split(" - ")[0]
    return tuple(eval(first_term, {"v": np.broadcast_to(0, shape)}).shape) if is_slicing else shape


def job(seed: int, size: int) -> Job:
    """A job of two to four steps on about so many elements."""
    choose = random.Random(seed)
    columns = choose.choice([math.isqrt(size), math.isqrt(size), 7, 30, 300, size // 12])
    columns = min(max(columns, 7), size // 7)
    operands = _Operands(seed, (size // columns, columns), choose.choice(["float32", "float64"]))
    lines = [f"v = {operands['like']}"]
    for kind in choose.choices(list(STEPS), [3, 2, 2, 2, 3, 1, 1, 1], k=choose.randint(2, 4)):
        step = choose.choice(STEPS[kind])
        if 0 not in (shape := _shape_after(step, operands.shape)):
            operands.step += 1
            lines.append("v = " + step.format_map(operands))
            operands.shape = shape
    return Job([*lines, choose.choice(ENDINGS)], operands.arguments)
