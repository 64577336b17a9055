"""A function to measure, the regions that its arguments are drawn from, and the errors that are found."""

import math
import random
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mpmath import mp, mpc, mpf

import pointfuse as pf

Draw = Callable[[random.Random], Any]
"""Gives an argument, or a tuple of them all."""


@dataclass
class Row:
    formula: str
    """Ours, with the arguments in the order in which it first names them."""
    peer: Callable[..., Any]
    exact: Callable[..., Any]
    """The value in mpmath's numbers."""
    regions: dict[str, Draw]
    bound: float
    """The most ULP that the tests allow."""
    floor: Callable[..., Any] = lambda *_: 0
    """Given the arguments, a size. A smaller result is measured in the ULP of that size."""


def even(low: float, high: float) -> Draw:
    return lambda rng: rng.uniform(low, high)


def spread(low: float, high: float) -> Draw:
    """Even in the logarithm. Both ends have the same sign."""
    return lambda rng: math.copysign(2 ** rng.uniform(math.log2(abs(low)), math.log2(abs(high))), low)


def whole(low: int, high: int) -> Draw:
    return lambda rng: rng.randint(low, high)


def signed(size: Draw) -> Draw:
    return lambda rng: rng.choice([-1, 1]) * size(rng)


def near(centre: float, reach: float = 0.1) -> Draw:
    """At any distance up to `reach`, on either side."""
    return lambda rng: centre + signed(spread(1e-16, reach))(rng)


def each(*draws: Draw) -> Draw:
    return lambda rng: tuple(draw(rng) for draw in draws)


def plane(real: Draw, imaginary: Draw) -> Draw:
    return lambda rng: complex(real(rng), imaginary(rng))


@dataclass
class Cases:
    """Arguments from one region, and what the results must be."""

    arguments: list[Any]
    """An array for each."""
    exact: list[Any]
    floors: list[Any]
    precision: str


def cases(row: Row, region: str, precision: str, count: int) -> Cases:
    """Seeded cases in `float32` or `float64`, without those whose arguments that cannot hold."""
    rng = random.Random(row.formula + region)
    drawn = [row.regions[region](rng) for _ in range(count)]
    columns = [np.array(column) for column in zip(*[own if type(own) is tuple else (own,) for own in drawn])]
    types: dict[str, Any] = {"f": precision, "c": np.result_type(precision, np.complex64), "i": np.int64}
    with np.errstate(all="ignore"):
        rounded = [column.astype(types[column.dtype.kind]) for column in columns]
    is_held = np.all([np.isfinite(own) & ((own != 0) | (given == 0)) for own, given in zip(rounded, columns)], axis=0)
    found = Cases([column[is_held] for column in rounded], [], [], precision)
    for point in zip(*[column.tolist() for column in found.arguments]):
        # Formulas cancel by up to twice as many digits as a large argument has.
        with mp.workprec(160 + 2 * max(0, *[math.frexp(abs(own))[1] for own in point])):
            point = tuple(own if type(own) is int else mp.mpmathify(own) for own in point)
            found.exact.append(mp.mpmathify(row.exact(*point)))
            found.floors.append(abs(row.floor(*point)))
    return found


def _distance(actual: float, exact: Any, size: Any, form: Any) -> float:
    """In ULP of `size`. An infinity counts as the number after the largest, and so does all that is beyond it."""
    if math.isnan(actual) or mp.isnan(exact):
        return 0.0 if math.isnan(actual) and mp.isnan(exact) else math.inf
    beyond = mp.ldexp(1, form.maxexp)
    first, second = (max(-beyond, min(beyond, mpf(own))) for own in (actual, exact))
    exponent = mp.frexp(min(max(size, mpf(float(form.tiny))), mpf(float(form.max))))[1]
    return float(mp.ldexp(abs(first - second), form.nmant + 1 - exponent))


def errors(results: Sequence[Any], of: Cases) -> list[float]:
    """The error of each result, in ULP. For a complex one, they are those of its larger part."""
    found, form = [], np.finfo(of.precision)
    with np.errstate(all="ignore"), mp.workprec(160):
        results = np.asarray(results).astype(np.result_type(of.precision, np.complex64)).tolist()
        for actual, exact, floor in zip(results, map(mpc, of.exact), of.floors):
            size = floor if not mp.isfinite(exact) else max(abs(exact.real), abs(exact.imag), floor)
            parts = [(actual.real, exact.real), (actual.imag, exact.imag)]
            found.append(max(_distance(*part, size, form) for part in parts))
    return found


def ours(row: Row, of: Cases) -> list[float]:
    # A whole argument is given as a float, since an `int64` would make the result `float64`.
    arguments = [own.astype(of.precision) if own.dtype.kind == "i" else own for own in of.arguments]
    function = pf.compile(row.formula, backend="cpu")
    return errors(function(**dict(zip(function.inputs, arguments))), of)


def peers(row: Row, of: Cases) -> list[float]:
    with warnings.catch_warnings(action="ignore"):
        return errors(row.peer(*of.arguments), of)
