"""Scans and cumulative functions of Dask arrays. Each task takes some series whole, so the values are those of one call."""

from functools import partial
from typing import Any

import dask
import numpy as np

from . import _outline
from ._chunks import chunked, is_chunked
from ._native import Function, Node, Step
from ._stages import Cuts, Part


def aligned(function: Function, of_inputs: tuple[int, ...]) -> Function:
    """The same function, in which all that a scan reads broadcasts together, as the arguments of a task must."""
    outline = _outline.of(function)
    steps, ranks, replacements = outline.steps, outline.ranks(of_inputs), _outline.Replacements()
    tests = {step.operands[0]: at for at, step in enumerate(steps) if step.name == "while"}
    for at, step in enumerate(steps):
        if step.name in _outline.CUMULATIVE and not step.axes and ranks[step.operands[0]] != 1:
            replacements[at] = step.operands, partial(_along_all, step)
        if step.name == "state":
            header, first, _ = step.operands
            axis = _axis(outline, tests[header], ranks)
            if axis and -axis <= ranks[first] < ranks[tests[header]]:
                replacements[at] = [first], partial(_with_axis, axis)
    return _outline.rewritten(function, replacements) if replacements else function


def _along_all(step: Step, operands: list[Node]) -> Node:
    return _outline.remade(step, [Node.call_with("ravel", *operands)], [0])


def _with_axis(axis: int, operands: list[Node]) -> Node:
    return operands[0].at((..., None, *[slice(None)] * (-1 - axis)))


def _axis(outline: _outline.Outline, at: int, ranks: list[int]) -> int | None:
    """The axis, counted from the end, that a step walks along, if it is a cumulative function or a scan's `while`."""
    step = outline.steps[at]
    if step.name == "while" and (scan := outline.scan_of(step)) is not None:
        step = outline.steps[scan]
    elif step.name not in _outline.CUMULATIVE:
        return None
    [axis] = step.axes or [0]
    return axis if axis < 0 else axis - ranks[at]


def in_whole_series(values: list[Any], cuts: Cuts, part: Part) -> list[Any]:
    """The arguments of a part, with one chunk along each axis that it scans."""
    axes = {axis for at in part.steps if (axis := _axis(cuts.outline, at, cuts.ranks))}
    if not axes or not any(map(is_chunked, values)):
        return values
    return [_rechunked(chunked(value), axes) if np.ndim(value) else value for value in values]


def _rechunked(array: Any, axes: set[int]) -> Any:
    own = {axis for axis in range(array.ndim) if axis - array.ndim in axes}
    if all(array.numblocks[axis] == 1 for axis in own):
        return array
    series = array.itemsize * int(np.prod([array.shape[axis] for axis in own]))
    if series > dask.utils.parse_bytes(dask.config.get("array.chunk-size")):
        raise ValueError(
            f"over Dask arrays, a scan or a cumulative function needs each series in one task, and one has {series} bytes: "
            f"if that is meant, give it one chunk with `.rechunk({dict.fromkeys(own, -1)})`"
        )
    return array.rechunk({axis: -1 if axis in own else "auto" for axis in range(array.ndim)})
