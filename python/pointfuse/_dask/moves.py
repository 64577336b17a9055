"""Views and look-ups of Dask arrays, as Dask's own lazy operations."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from .. import _dispatch
from .._compile import compile
from .._dispatch import Settings, Shape
from .._native import Function, Step
from .._outline import Outline
from . import chunkwise
from .chunkwise import COPY, Work, chunked, is_chunked


def whole(table: Any) -> Any:
    """The table of a look-up in one chunk, provided that it is no larger than Dask lets a chunk be."""
    if not is_chunked(table) or table.npartitions == 1:
        return table
    if table.nbytes > chunkwise.most_bytes():
        raise ValueError(
            f"over Dask arrays, a look-up needs its whole table in every task, and this one has {table.nbytes} bytes: "
            "if that is meant, give it one chunk with `.rechunk(-1)`"
        )
    return table.rechunk(-1)


def move(outline: Outline, step: Step, value: Callable[[int], Any], alone: Work, reads: list[int]) -> Any:
    """The result of a step, given the value of any other. `alone` takes just this step, on the values of `reads`."""

    def written(at: int) -> Any:
        """An operand as Python would write it."""
        part = outline.steps[at]
        match part.name:
            case "None" | "...":
                return None if part.name == "None" else ...
            case "slice":
                return slice(*map(written, part.operands))
            case "tuple" | "()":
                return tuple(map(written, outline.items(at)))
            case "shape":
                return np.shape(value(part.operands[0]))
        found = value(at)
        return found.item() if isinstance(found, np.generic) or type(found) is np.ndarray and not found.ndim else found

    [(dtype, shape)], first = alone.describe(), step.operands[0]
    match step.name:
        case "extent":
            return value(first).shape[written(step.operands[1])]
        case "size" | "ndim":
            return getattr(value(first), step.name)
        case "bin_count":
            return len(value(first)) - 1
        case "arange":
            return da.arange(shape[0], dtype=dtype)
        case "transpose":
            return da.transpose(chunked(value(first)), written(step.operands[1]))
        case "broadcast_to":
            return broadcast(chunked(value(first)), shape)
        case "reshape":
            return _reshape(chunked(value(first)), shape)
        case "stack":
            return _stack([value(item) for item in outline.items(first)], (step.axes or [0])[0], dtype, shape, alone)
    index = written(step.operands[1])
    if step.name == "take":
        index = (*[slice(None)] * _axis(step, value(first)), index)
    if step.name in ("index", "take") and _suits_dask(index):
        return chunked(value(first)[index])
    if first in (outline.items(step.operands[1]) or step.operands[1:]):
        raise ValueError("over Dask arrays, an array cannot be its own index here")
    return _look_up(step, alone, reads.index(first), index)


def _axis(step: Step, array: Any) -> int:
    return (step.axes or [0])[0] % int(np.ndim(array))


def _is_position(item: Any) -> bool:
    return item is not None and item is not ... and not isinstance(item, slice)


def _suits_dask(items: tuple[Any, ...]) -> bool:
    """Whether Dask's own indexing means what NumPy's does: for integers and slices, or for one plain list among slices."""
    positions = list(filter(_is_position, items))
    is_list = len(positions) == 1 and type(positions[0]) is np.ndarray and positions[0].ndim == 1
    return is_list or all(isinstance(position, int) for position in positions)


def broadcast(array: Any, shape: Shape) -> Any:
    """Unlike Dask's own function, it keeps a mask."""
    return array if array.shape == shape else chunkwise.run(Work(COPY, [array], Settings(shape=shape)))[0]


def _reshape(array: Any, shape: Shape) -> Any:
    try:
        return array.reshape(shape)
    except NotImplementedError:
        # Dask can merge axes or split them, but not both in one step.
        return array.ravel().reshape(shape)


def _stack(items: list[Any], axis: int, dtype: np.dtype[Any], shape: Shape, alone: Work) -> Any:
    each = shape[: axis % len(shape)] + shape[axis % len(shape) + 1 :]
    settings = Settings(shape=each, gives_masks=alone.settings.gives_masks)
    return da.stack([chunkwise.run(Work(_cast(dtype.name), [item], settings))[0] for item in items], axis)


@functools.cache
def _cast(dtype: str) -> Function:
    return compile(f"{dtype}(x)")


def _look_up(step: Step, alone: Work, table_position: int, index: Any) -> Any:
    """Gives each task a chunk of the indices and the whole table, or for `take_along_axis` all of it along the axis.

    The axes of the result are numbered from 0. The table's other axes have negative numbers, so Dask joins their chunks.
    """
    [(dtype, shape)], table = alone.describe(), alone.values[table_position]
    result_axes, end_of_indices = tuple(range(len(shape))), len(shape)
    if step.name == "take_along_axis":
        table_axes = tuple(-1 if axis == _axis(step, table) else axis for axis in result_axes)
    else:
        table, table_axes = whole(table), tuple(range(-np.ndim(table), 0))
    if step.name in ("index", "take"):
        end_of_indices = _axes_before(index, np.ndim(table)) + max(map(np.ndim, filter(_is_position, index)))
    arguments: list[Any] = []
    for position, given in enumerate(alone.values):
        if position == table_position:
            arguments += [chunked(table), table_axes]
        elif np.isscalar(given):
            arguments += [given, None]
        else:
            arguments += [chunked(given), result_axes[end_of_indices - np.ndim(given) : end_of_indices]]
    covered = {axis for axes in arguments[1::2] for axis in axes or ()}
    new_axes = {axis: shape[axis] for axis in result_axes if axis not in covered}
    meta = chunkwise.meta(len(shape), dtype, bool(alone.settings.gives_masks))
    task = _Task(alone.function, alone.settings)
    return da.blockwise(
        task, result_axes, *arguments, new_axes=new_axes, concatenate=True, meta=meta, token="pointfuse"
    )


def _axes_before(items: tuple[Any, ...], rank: int) -> int:
    """How many axes of `x[items]` come before those of its arrays of positions. None do unless these are neighbours."""
    places = [at for at, item in enumerate(items) if _is_position(item)]
    if places[-1] - places[0] >= len(places):
        return 0
    in_ellipsis = rank - sum(item is not None and item is not ... for item in items)
    return sum(in_ellipsis if item is ... else 1 for item in items[: places[0]])


@dataclass
class _Task:
    function: Function
    settings: Settings

    def __call__(self, *values: Any) -> Any:
        return _dispatch.run(self.function, list(values), None, self.settings)[0]
