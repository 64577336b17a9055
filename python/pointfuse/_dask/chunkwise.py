"""Runs a function on each chunk of some Dask arrays."""

import math
import operator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize, overlap

from .. import _dispatch, _missing, _native
from .._compile import compile
from .._dispatch import Settings, Shape, is_masked
from .._native import Function, Node

Chunks = tuple[Shape, ...]

COPY = compile("x")

_ELEMENT_BYTES = 8
"""What an element is taken to need, where the size of a chunk is chosen."""
_PAST_ANY_END = 2**62


class Halo(NamedTuple):
    """What a chunk needs of its neighbours along one axis."""

    depth: int | None
    """How many elements on each side, unless no bound is known."""
    wraps: bool
    """Whether the first chunk and the last are neighbours."""


@dataclass
class Work:
    """A function and its arguments.

    Its inputs are `values`, which broadcast together, then `tables`, of which each task gets the whole. Then come two
    for each of `halos`: where the chunk itself starts and stops along that axis of what the task is given.
    """

    function: Function
    values: list[Any]
    settings: Settings
    tables: list[Any] = field(default_factory=list)
    halos: dict[int, Halo] = field(default_factory=dict)
    """By axis, counted from the end as -1, -2 and so on."""

    @property
    def has_masks(self) -> bool:
        return any(map(has_mask, self.values + self.tables))

    def whole_arguments(self) -> list[Any]:
        """The arguments that would do all the work in one call."""
        return self.values + self.tables + [0, _PAST_ANY_END] * len(self.halos)

    def describe(self) -> list[tuple[np.dtype[Any], Shape]]:
        """Checks the call on stand-ins that take no memory, and gives the type and shape of each result."""
        flagged = self.flagged()
        return flagged.function._describe(self._stand_ins(flagged), self.settings.shape)[: len(flagged.has_flags)]

    def output_types(self, unrounded: bool = False) -> list[np.dtype[Any]]:
        flagged = self.flagged()
        stand_ins = [np.asarray(x) if isinstance(x, np.generic) else x for x in self._stand_ins(flagged)]
        return flagged.function._output_types(stand_ins, unrounded=unrounded)[: len(self.function.outputs)]

    def _stand_ins(self, flagged: _missing.Flagged) -> list[Any]:
        """Arguments for the function that takes flags. The type of a shift depends on whether its operand has a mask."""
        values = self.whole_arguments()
        return list(map(_stand_in, values)) + [False] * (len(flagged.function.inputs) - len(values))

    def stored_as(self, dtypes: list[np.dtype[Any]]) -> "Work":
        """The same work, with a cast for each output that has another type."""
        function, own = self.function, self.output_types()

        def body(nodes: list[Node]) -> list[Node]:
            outputs = zip(function._apply(nodes), own, dtypes, strict=True)
            return [node if old == new else Node.call(new.name, [node]) for node, old, new in outputs]

        return self if own == dtypes else replace(self, function=_native.derive(function, function.inputs, body))

    def unrounded(self) -> "Work":
        """The same work, for results that other work reads. None of them is rounded to a half."""
        return self.stored_as(self.output_types(unrounded=True))

    def flagged(self) -> _missing.Flagged:
        masks: list[_missing.Flags] = ["mask" if has_mask(value) else None for value in self.whole_arguments()]
        return _missing.flagged(self.function, tuple(masks), "mask", False)


def most_bytes() -> int:
    """How large Dask lets a chunk be."""
    return int(dask.utils.parse_bytes(dask.config.get("array.chunk-size")))


def _stand_in(value: Any) -> Any:
    """A plain argument of the same type and shape, which takes no new memory."""
    if is_chunked(value):
        return np.broadcast_to(np.zeros((), value.dtype), value.shape)
    return np.ma.getdata(value) if is_masked(value) else value


def is_chunked(value: Any) -> bool:
    return isinstance(value, da.Array)


def chunked(value: Any) -> Any:
    """Any array as a Dask array without empty chunks."""
    if not is_chunked(value):
        return da.from_array(np.asanyarray(value), asarray=False)
    return value.rechunk(tuple(tuple(filter(None, sizes)) or (0,) for sizes in value.chunks))


def has_mask(value: Any) -> bool:
    return is_masked(value._meta if is_chunked(value) else value)


def meta(ndim: int, dtype: Any, has_mask: bool) -> Any:
    """What tells Dask the class and the type of an array's chunks."""
    return (np.ma.zeros if has_mask else np.zeros)((0,) * ndim, dtype)


@dataclass
class _Task:
    """Runs a function on one chunk of its arrays."""

    function: Function
    numbers: dict[int, Any]
    """The arguments that are not arrays, by position."""
    settings: Settings
    bounds: Chunks
    """Where the chunks along each axis start, and where the last one ends."""
    halos: dict[int, Halo]

    def __call__(self, _grid: Any, *blocks: Any, block_id: Shape) -> list[Any]:
        arrays = iter(blocks)
        count = len(self.numbers) + len(blocks)
        values = [self.numbers[at] if at in self.numbers else next(arrays) for at in range(count)]
        places = list(zip(self.bounds, block_id, strict=True))
        shape = tuple(bounds[at + 1] - bounds[at] for bounds, at in places)
        for axis, (depth, wraps) in self.halos.items():
            start = (depth or 0) if wraps or block_id[axis] else 0
            values += [start, start + shape[axis]]
        shard = tuple(bounds[at] for bounds, at in places), tuple(bounds[-1] for bounds in self.bounds)
        settings = self.settings if self.function._has_moves else self.settings._replace(shape=shape, shard=shard)
        return _dispatch.run(self.function, values, None, settings)


def map_chunks(work: Work, shape: Shape, whole_axes: Shape = ()) -> Any:
    """An array of this shape with the chunks of the broadcast arguments, each of which really holds a list of results.

    Along `whole_axes` it has one chunk.
    """
    given = work.values + work.tables
    numbers = {at: value for at, value in enumerate(given) if np.isscalar(value)}
    arrays, axes = [chunked(value) for value in work.values if not np.isscalar(value)], tuple(range(len(shape)))
    common, arrays = da.unify_chunks(*(part for array in arrays for part in (array, axes[len(axes) - array.ndim :])))
    chunks = [common[axis] if sum(common.get(axis, (-1,))) == shape[axis] else "auto" for axis in axes]
    if any(chunks[axis] != (shape[axis],) for axis in whole_axes):
        chunks = _with_whole_axes(chunks, shape, whole_axes)
        arrays = [_rechunked(array, chunks, shape) for array in arrays]
    halos = dict(work.halos)
    for axis, halo in work.halos.items():
        chunks[axis], halos[axis] = _room_for(halo, axis, chunks[axis], shape[axis])
    # Its chunks take no memory. It gives tasks to the axes that only `shape` has.
    grid = da.empty(shape, chunks=tuple(chunks))
    if halos:
        arrays = [_with_halos(array, grid, halos) for array in arrays]
    tables = [
        dask.delayed(x, traverse=False) if not is_chunked(x) else x.to_delayed().item()
        for x in work.tables
        if not np.isscalar(x)
    ]
    bounds = tuple((0, *accumulate(sizes)) for sizes in grid.chunks)
    task = _Task(work.function, numbers, work.settings, bounds, halos)
    gives_masks = work.has_masks if work.settings.gives_masks is None else work.settings.gives_masks
    return da.map_blocks(
        task, grid, *arrays, *tables, chunks=grid.chunks, meta=meta(len(shape), float, gives_masks), token="pointfuse"
    )


def _with_whole_axes(chunks: list[Any], shape: Shape, whole_axes: Shape) -> list[Any]:
    """Chunks that hold all of these axes, and so little of the others that they are not too large for Dask."""
    most = most_bytes() // _ELEMENT_BYTES
    terms = math.prod(shape[axis] for axis in whole_axes)
    if terms > most:
        raise ValueError(
            f"over Dask arrays, a median or a quantile needs all its {terms} elements in one task: "
            f"if that is meant, give those axes one chunk, with `.rechunk({dict.fromkeys(whole_axes, -1)})`"
        )
    joined = [(shape[axis],) if axis in whole_axes else sizes for axis, sizes in enumerate(chunks)]
    if "auto" not in joined and math.prod(map(max, joined)) <= most:
        return joined
    wanted = tuple(-1 if axis in whole_axes else "auto" for axis in range(len(shape)))
    return list(da.core.normalize_chunks(wanted, shape, dtype=np.dtype(f"V{_ELEMENT_BYTES}")))


def _rechunked(array: Any, chunks: list[Any], shape: Shape) -> Any:
    """The array in these chunks of a shape, but for the axes along which it is broadcast."""
    own = [axis for axis in range(-array.ndim, 0) if array.shape[axis] == shape[axis]]
    return array.rechunk({array.ndim + axis: chunks[axis] for axis in own})


def _room_for(halo: Halo, axis: int, sizes: Any, length: int) -> tuple[Shape, Halo]:
    """Chunks along an axis that are no shorter than the halo, and the halo that they need."""
    if sizes != "auto" and len(sizes) > 1 and halo.depth is None:
        raise ValueError(
            f"over Dask arrays, it cannot be told how far a `shift` along axis {axis} reaches: "
            f"give that axis one chunk, with `.rechunk({{{axis}: -1}})`"
        )
    if sizes != "auto" and halo.depth is not None and halo.depth < length:
        sizes = ensure_minimum_chunksize(halo.depth, sizes)
        if len(sizes) > 1:
            return sizes, halo
    return (length,), Halo(0, False)


def _with_halos(array: Any, grid: Any, halos: dict[int, Halo]) -> Any:
    """The array in the grid's chunks, each extended into its neighbours."""
    own = [axis for axis in halos if -axis <= array.ndim and array.shape[axis] == grid.shape[axis]]
    array = array.rechunk({array.ndim + axis: grid.chunks[axis] for axis in own})
    depths = {array.ndim + axis: halos[axis].depth for axis in own if halos[axis].depth}
    boundaries = {
        axis: "periodic" if axis in depths and halos[axis - array.ndim].wraps else "none" for axis in range(array.ndim)
    }
    return overlap(array, depths, boundaries, allow_rechunk=False) if depths else array


def pick(lists: Any, position: int, dtype: Any, chunks: Chunks) -> Any:
    """One of the results of `map_chunks`, which may have more axes in front."""
    front = list(range(len(chunks) - lists.ndim))
    sample = meta(len(chunks), dtype, is_masked(lists._meta))
    return da.map_blocks(operator.getitem, lists, position, chunks=chunks, new_axis=front, dtype=dtype, meta=sample)


def run(work: Work) -> list[Any]:
    """The results of a function that reduces nothing."""
    results, leading = work.describe(), work.function._leading
    lists = map_chunks(work, results[0][1][len(leading[0]) :])
    return [
        pick(lists, position, dtype, tuple((extent,) for extent in leading[position]) + lists.chunks)
        for position, (dtype, _) in enumerate(results)
    ]
