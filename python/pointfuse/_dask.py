"""Dask arrays: a task for each chunk, and a tree of tasks for each reduction."""

import math
import operator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np

from . import _dispatch, _missing, _stages
from ._compile import compile
from ._dispatch import Outs, Settings, Shape, is_masked
from ._native import Function

Chunks = tuple[Shape, ...]

_MEAN = compile("input total, count; where(count > 0, total / like(total, count), null)")


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    if out is not None:
        raise TypeError("`out` cannot be used with Dask arrays: pass the result to `dask.array.store`")
    values = list(map(_chunked, function.inputs, values))
    _describe(function, values, settings)
    if function._has_missing_words and not _has_masks(values):
        # What a reduction passes on may be missing, although the results of such a call cannot be.
        settings = settings._replace(gives_masks=False)
    return _stages.run(function, values, None, settings, _reduce, _elementwise)


def _chunked(name: str, value: Any) -> Any:
    """A number as it is, and any array as a Dask array without empty chunks."""
    if not isinstance(value, da.Array):
        value = _dispatch.shaped(name, value)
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
    settings: Settings
    bounds: Chunks
    """Where the chunks along each axis start, and where the last one ends."""

    def __call__(self, _grid: Any, *blocks: Any, block_id: Shape) -> list[Any]:
        arrays = iter(blocks)
        values = [self.numbers[at] if at in self.numbers else next(arrays) for at in range(len(self.function.inputs))]
        places = list(zip(self.bounds, block_id, strict=True))
        shape = tuple(bounds[at + 1] - bounds[at] for bounds, at in places)
        shard = tuple(bounds[at] for bounds, at in places), tuple(bounds[-1] for bounds in self.bounds)
        return _dispatch.run(self.function, values, None, self.settings._replace(shape=shape, shard=shard))


def _map(function: Function, values: list[Any], settings: Settings, shape: Shape) -> Any:
    """An array with the chunks of the broadcast arguments, each of which really holds a list of results."""
    arrays = [value for value in values if isinstance(value, da.Array)]
    numbers = {at: value for at, value in enumerate(values) if not isinstance(value, da.Array)}
    axes = tuple(range(len(shape)))
    common, arrays = da.unify_chunks(*(part for array in arrays for part in (array, axes[len(axes) - array.ndim :])))
    chunks = tuple(common[axis] if sum(common.get(axis, (-1,))) == shape[axis] else "auto" for axis in axes)
    # Its chunks take no memory. It gives tasks to the axes that only `shape` has.
    grid = da.empty(shape, chunks=chunks)
    bounds = tuple((0, *accumulate(sizes)) for sizes in grid.chunks)
    task = _Task(function, numbers, settings, bounds)
    is_masked_result = _has_masks(arrays) if settings.gives_masks is None else settings.gives_masks
    meta = _meta(len(shape), float, is_masked_result)
    return da.map_blocks(task, grid, *arrays, chunks=grid.chunks, meta=meta, token="pointfuse")


def _meta(ndim: int, dtype: Any, has_mask: bool) -> Any:
    """What tells Dask the class and the type of an array's chunks."""
    return (np.ma.zeros if has_mask else np.zeros)((0,) * ndim, dtype)


def _has_masks(values: list[Any]) -> bool:
    return any(is_masked(getattr(value, "_meta", None)) for value in values)


def _pick(lists: Any, position: int, dtype: Any, chunks: Chunks) -> Any:
    """One of the results of `_map`, which may have more axes in front."""
    meta = _meta(len(chunks), dtype, is_masked(lists._meta))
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
    settings: Settings

    def __call__(self, shares: Any, axis: Any, keepdims: bool) -> Any:
        return _dispatch.run(self.keeping if keepdims else self.dropping, [shares], None, self.settings)[0]


def _reduce(stage: _stages.Stage, values: list[Any], settings: Settings) -> Any:
    [(_, shape)] = _describe(stage.operand, values, settings)
    # A single masked number would lose its type, so what is passed on stays a masked array if it can be missing.
    can_be_missing = _has_masks(values) or _missing.flagged(stage.operand, (), "mask", False).has_flags[0]
    settings = settings._replace(gives_masks=can_be_missing or None)
    axes, lists = stage.axes(len(shape)), _map(stage.partial(), values, settings, shape)
    chunks = tuple((1,) * len(sizes) if axis in axes else sizes for axis, sizes in enumerate(lists.chunks))
    # The extreme of a chunk is NaN if there was nothing else. A sum that is NaN is a result, and must not be skipped.
    skips_nan = settings.skips_nan and stage.operation in ("amin", "amax")
    combiner = _Combiner(
        stage.combining(True), stage.combining(False), Settings(skips_nan=skips_nan, gives_masks=settings.gives_masks)
    )

    def combine(position: int, dtype: Any) -> Any:
        partials = _pick(lists, position, dtype, chunks)
        return da.reduction(
            partials, combiner, combiner, axes, stage.keepdims, dtype, name="pointfuse", meta=partials._meta
        )

    totals = [combine(at, dtype) for at, (dtype, _) in enumerate(_describe(stage.partial(), values, settings))]
    if stage.operation != "mean":
        return totals[0]
    return _elementwise(_MEAN, totals, None, Settings(gives_masks=settings.gives_masks))[0]
