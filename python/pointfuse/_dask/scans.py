"""Scans and cumulative functions of Dask arrays, with the values of one call.

Each task takes some series whole. One series that is too long for that goes through a chain of tasks, each of which hands
the scan's variables to the next.
"""

import math
import operator
import uuid
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from .. import _dispatch, _halves, _outline
from .._dispatch import Settings
from .._native import Function, Node, Step
from . import chunkwise
from .chunkwise import COPY, Work, chunked, is_chunked
from .stages import Cuts, Part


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


def prepared(work: Work, cuts: Cuts, part: Part) -> Work:
    """Work that gives the same result as that of a part, and that can run a chunk at a time."""
    axes = {axis for at in part.steps if (axis := _axis(cuts.outline, at, cuts.ranks))}
    if not axes or not any(map(is_chunked, work.values)):
        return work
    most = chunkwise.most_bytes()
    values = [chunked(value) if np.ndim(value) else value for value in work.values]
    for position, array in enumerate(values):
        own = [axis for axis in range(np.ndim(array)) if axis - array.ndim in axes]
        if all(array.numblocks[axis] == 1 for axis in own):
            continue
        if (series := array.itemsize * math.prod(array.shape[axis] for axis in own)) <= most:
            values[position] = array.rechunk({axis: -1 if axis in own else "auto" for axis in range(array.ndim)})
        elif (result := _in_turn(work.unrounded())) is not None:
            return Work(COPY, [result], work.settings)
        else:
            raise ValueError(
                f"over Dask arrays, this scan or cumulative function needs each series in one task, and one has {series} "
                f"bytes: if that is meant, give it one chunk with `.rechunk({dict.fromkeys(own, -1)})`"
            )
    return replace(work, values=values)


@dataclass
class _Piece:
    """Scans one chunk of a series, and gives its result and the numbers for the next."""

    function: Function
    numbers: dict[int, Any]
    """The arguments that are not Dask arrays, by position."""
    has_masks: list[bool]
    """For each argument, whether the function takes its mask."""
    gives_mask: bool

    def __call__(self, carried: list[Any], *blocks: Any) -> tuple[Any, list[Any]]:
        arrays = iter(blocks)
        values = [self.numbers[at] if at in self.numbers else next(arrays) for at in range(len(self.has_masks))]
        arguments = [np.ma.getdata(value) if has else value for value, has in zip(values, self.has_masks, strict=True)]
        arguments += [np.ma.getmaskarray(value) for value, has in zip(values, self.has_masks, strict=True) if has]
        arguments += [not carried, *(carried or [False] * (len(self.function.inputs) - len(arguments) - 1))]
        result, *rest = _dispatch.run(self.function, arguments, None, Settings())
        if self.gives_mask:
            result = _halves.masked(result, np.broadcast_to(rest.pop(0), result.shape).copy())
        return result, [number.item() for number in rest]


def _in_turn(work: Work) -> Any:
    """The result of work on one series, as a chain of tasks, or None if it cannot be done in pieces."""
    [(dtype, shape)] = work.describe()
    if work.tables or len(shape) != 1 or any(np.shape(value) not in ((), shape) for value in work.values):
        return None
    flagged, has_masks = work.flagged(), list(map(chunkwise.has_mask, work.values))
    samples = [np.zeros((), x.dtype) if isinstance(x, (da.Array, np.ndarray, np.generic)) else x for x in work.values]
    are_columns = [bool(np.ndim(value)) for value in work.values]
    of_masks = [is_column for is_column, has in zip(are_columns, has_masks, strict=True) if has]
    function = flagged.function._in_pieces(samples + [np.zeros((), bool)] * len(of_masks), are_columns + of_masks)
    if function is None:
        return None

    numbers = {at: value for at, value in enumerate(work.values) if not is_chunked(value) and not np.ndim(value)}
    arrays = [chunked(value) for at, value in enumerate(work.values) if at not in numbers]
    common, arrays = da.unify_chunks(*(part for array in arrays for part in (array, (0,) * array.ndim)))
    piece, name = _Piece(function, numbers, has_masks, flagged.has_flags[0]), f"pointfuse-{uuid.uuid4().hex}"
    tasks: dict[Any, Any] = {(f"carried-{name}", 0): []}
    for at in range(len(common[0])):
        both = (f"scan-{name}", at)
        tasks[both] = (piece, (f"carried-{name}", at), *((array.name, *[at] * array.ndim) for array in arrays))
        tasks[name, at], tasks[f"carried-{name}", at + 1] = (operator.getitem, both, 0), (operator.getitem, both, 1)
    graph = HighLevelGraph.from_collections(name, tasks, arrays)
    return da.Array(graph, name, (common[0],), meta=chunkwise.meta(1, dtype, piece.gives_mask))
