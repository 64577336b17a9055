"""Runs a function one reduction at a time, for arrays that need reductions done their own way."""

import secrets
from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from ._compile import compile
from ._dispatch import Outs, Settings
from ._native import Function, Reduction


class Stage:
    """A reduction, with the functions that are derived from it, each compiled once."""

    def __init__(self, reduction: Reduction) -> None:
        self.name, self.operation, self.operand = reduction.name, reduction.operation, reduction.operand
        self.axis, self.keepdims = reduction.axis, reduction.keepdims
        self.partial = cache(reduction.partial)
        self.combining = cache(reduction.combining)

    def axes(self, ndim: int) -> tuple[int, ...]:
        """The axes that it reduces in an operand that has so many."""
        if self.axis is None:
            return tuple(range(ndim))
        if not -ndim <= self.axis < ndim:
            raise ValueError(f"there is no axis {self.axis} to reduce in an array of {ndim} axes")
        return (self.axis % ndim,)


_SPLITS: WeakKeyDictionary[Function, tuple[list[Stage], list[Function]]] = WeakKeyDictionary()
_COPY = compile("x")


def run(
    function: Function,
    values: list[Any],
    out: Outs,
    settings: Settings,
    reduce: Callable[[Stage, list[Any], Settings], Any],
    elementwise: Callable[[Function, list[Any], Outs, Settings], list[Any]],
) -> list[Any]:
    """The function's results, given a way to run a reduction and a way to run a function that has none."""
    if function._is_random and settings.seed is None:
        settings = settings._replace(seed=secrets.randbits(64))
    if not function._has_reductions:
        return elementwise(function, values, out, settings)
    if function not in _SPLITS:
        reductions, outputs = function._split()
        _SPLITS[function] = [Stage(reduction) for reduction in reductions], outputs
    stages, outputs = _SPLITS[function]
    known = dict(zip(function.inputs, values, strict=True))
    for stage in stages:
        operand = stage.operand
        own = settings if operand._is_random else settings._replace(shape=())
        known[stage.name] = reduce(stage, [known[name] for name in operand.inputs], own)

    def compute(part: Function, into: Outs) -> Any:
        spans_run = part._is_random or part.inputs == function.inputs
        return elementwise(
            part, [known[name] for name in part.inputs], into, settings if spans_run else settings._replace(shape=())
        )[0]

    if len(outputs) == 1:
        return [compute(outputs[0], out)]
    results = [compute(part, None) for part in outputs]
    if out is None:
        return results
    # Written only now, since one of them may overlap an input of the next.
    return [elementwise(_COPY, [result], [array], Settings())[0] for result, array in zip(results, out, strict=True)]
