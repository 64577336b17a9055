"""Dask arrays: a task for each chunk, and a tree of tasks for each reduction."""

import math
import operator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from . import _dispatch, _masked, _stages
from ._compile import compile
from ._dispatch import Outs, Settings, Shape, is_masked
from ._native import Function

Chunks = tuple[Shape, ...]

_MEAN = compile("input total, count; total / like(total, count)")


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    if out is not None:
        raise TypeError("`out` cannot be used with Dask arrays: pass the result to `dask.array.store`")
    values = list(map(_chunked, function.inputs, values))
    _describe(function, values, settings)
    return _stages.run(function, values, None, settings, _reduce, _elementwise)


def _chunked(name: str, value: Any) -> Any:
    """A number as it is, and any array as a Dask array without empty chunks."""
    if not isinstance(value, da.Array):
        value = _dispatch.array_like(name, value)
        return value if np.isscalar(value) else da.from_array(value, asarray=False)
    if math.isnan(value.size):
        raise ValueError(f"the sizes of the chunks of `{name}` are unknown: call its `compute_chunk_sizes` first")
    return value.rechunk(tuple(tuple(filter(None, sizes)) or (0,) for sizes in value.chunks))


def _describe(function: Function, values: list[Any], settings: Settings) -> list[tuple[np.dtype[Any], Shape]]:
    """Checks a call on stand-ins that take no memory, and gives the type and shape of each result."""
    stand_ins = [np.broadcast_to(np.zeros((), v.dtype), v.shape) if isinstance(v, da.Array) else v for v in values]
    return function._describe(stand_ins, settings.shape)


@dataclass
class _Task:
    """Runs a function on one chunk of its arrays."""

    function: Function
    numbers: dict[int, Any]
    """The arguments that are not arrays, by position."""
    seed: int | None
    bounds: Chunks
    """Where the chunks along each axis start, and where the last one ends."""
    counted: tuple[int, ...] | None
    """For a mean, the axes along which to count the elements, as one more result."""

    def __call__(self, _grid: Any, *blocks: Any, block_id: Shape) -> list[Any]:
        arrays = iter(blocks)
        values = [self.numbers[at] if at in self.numbers else next(arrays) for at in range(len(self.function.inputs))]
        places = list(zip(self.bounds, block_id, strict=True))
        shape = tuple(bounds[at + 1] - bounds[at] for bounds, at in places)
        shard = tuple(bounds[at] for bounds, at in places), tuple(bounds[-1] for bounds in self.bounds)
        results = _dispatch.run(self.function, values, None, Settings(self.seed, shape, shard))
        if self.counted is not None:
            present = np.broadcast_to(~_masked.joint_mask(values, shape), shape)
            results.append(present.sum(self.counted, np.int64, keepdims=True))
        return results


def _map(
    function: Function, values: list[Any], settings: Settings, shape: Shape, counted: tuple[int, ...] | None = None
) -> Any:
    """An array with the chunks of the broadcast arguments, each of which really holds a list of results."""
    arrays = [value for value in values if isinstance(value, da.Array)]
    numbers = {at: value for at, value in enumerate(values) if not isinstance(value, da.Array)}
    axes = tuple(range(len(shape)))
    common, arrays = da.unify_chunks(*(part for array in arrays for part in (array, axes[len(axes) - array.ndim :])))
    chunks = tuple(common[axis] if sum(common.get(axis, (-1,))) == shape[axis] else "auto" for axis in axes)
    # Its chunks take no memory. It gives tasks to the axes that only `shape` has.
    grid = da.empty(shape, chunks=chunks)
    bounds = tuple((0, *accumulate(sizes)) for sizes in grid.chunks)
    task = _Task(function, numbers, settings.seed, bounds, counted)
    metas = sorted((array._meta for array in arrays), key=is_masked)
    meta = meta_from_array((metas or [grid._meta])[-1], len(shape))
    return da.map_blocks(task, grid, *arrays, chunks=grid.chunks, meta=meta, token="pointfuse")


def _pick(lists: Any, position: int, dtype: Any, chunks: Chunks) -> Any:
    """One of the results of `_map`, which may have more axes in front."""
    meta = meta_from_array(lists._meta, len(chunks), dtype)
    front = list(range(len(chunks) - lists.ndim))
    return da.map_blocks(operator.getitem, lists, position, chunks=chunks, new_axis=front, dtype=dtype, meta=meta)


def _elementwise(function: Function, values: list[Any], _out: Outs, settings: Settings) -> list[Any]:
    results, leading = _describe(function, values, settings), function._form[0]
    lists = _map(function, values, settings, results[0][1][len(leading[0]) :])
    return [
        _pick(lists, position, dtype, tuple((extent,) for extent in leading[position]) + lists.chunks)
        for position, (dtype, _) in enumerate(results)
    ]


@dataclass
class _Combiner:
    """Combines the results of several chunks, which Dask has laid side by side."""

    keeping: Function
    dropping: Function
    """The reduction with the reduced axes kept, and without them."""

    def __call__(self, shares: Any, axis: Any, keepdims: bool) -> Any:
        return _dispatch.run(self.keeping if keepdims else self.dropping, [shares], None, Settings())[0]


def _reduce(stage: _stages.Stage, values: list[Any], settings: Settings) -> Any:
    [(_, shape)] = _describe(stage.operand, values, settings)
    [(dtype, _)] = _describe(stage.partial(), values, settings)
    axes, is_mean = stage.axes(len(shape)), stage.operation == "mean"
    lists = _map(stage.partial(), values, settings, shape, axes if is_mean else None)
    chunks = tuple((1,) * len(sizes) if axis in axes else sizes for axis, sizes in enumerate(lists.chunks))

    def combine(position: int, dtype: Any) -> Any:
        partials = _pick(lists, position, dtype, chunks)
        combiner = _Combiner(stage.combining(True), stage.combining(False))
        return da.reduction(
            partials, combiner, combiner, axes, stage.keepdims, dtype, name="pointfuse", meta=partials._meta
        )

    total = combine(0, dtype)
    return _elementwise(_MEAN, [total, combine(1, np.int64)], None, Settings())[0] if is_mean else total
