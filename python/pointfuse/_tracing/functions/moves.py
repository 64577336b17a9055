"""Functions that join arrays, move their elements or look them up."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import builders, indexing
from ..elementwise import Operands
from ..graph import UNSET
from ..indexing import WHOLE
from ..real import real, run_at_each_call
from ..reductions import axes_of
from ..values import (
    F64,
    I64,
    TracedSelection,
    active,
    array,
    cast,
    node_of,
    result,
    shape_of,
    stacked,
)
from .making import asarray, astype, extents_of, filled
from .pointwise import clip
from .table import FOLLOWED, follows
from .views import broadcast_to, ravel, reshape, whole_array


@follows("stack")
def _stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    nodes = list(map(node_of, arrays))
    [axis] = axes_of(axis, len(nodes[0].shape) + 1)
    return array(stacked([node if dtype is None else cast(node, np.dtype(dtype)) for node in nodes], axis))


@follows("concatenate concat")
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    parts = [whole_array(part) if axis is not None else ravel(part) for part in arrays]
    if not all(part.ndim for part in parts):
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    [axis], shapes = axes_of(axis or 0, parts[0].ndim), list(map(shape_of, parts))
    if len({(len(shape), *shape[:axis], *shape[axis + 1 :]) for shape in shapes}) > 1:
        raise ValueError("all the input array dimensions except for the concatenation axis must match exactly")
    dtype = np.result_type(*[part.dtype for part in parts]) if dtype is None else np.dtype(dtype)
    if len(parts) > 1 and all(shape[axis] == 1 for shape in shapes):
        return _stack([part[(*[WHOLE] * axis, 0, ...)] for part in parts], axis, dtype=dtype)
    shape = (*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])
    orders = [part.place.order() for part in parts]
    whole, start = filled(shape, UNSET, dtype, orders[0] if orders.count(orders[0]) == len(orders) else None), 0
    for part, own in zip(parts, shapes):
        whole[(*[WHOLE] * axis, slice(start, start := start + own[axis]))] = part
    return whole


@follows("roll")
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = whole_array(a)
    if axis is None and a.ndim != 1:
        return reshape(_roll(ravel(a), shift), a.place.shape)
    node, shifts = a.node, [0] * a.ndim
    if node.kind == "move" and node.detail[0] is builders.roll:
        node, shifts = node.operands[0], list(node.detail[1])
    for offset, own in np.broadcast(np.array(extents_of(shift)), np.array(extents_of(0 if axis is None else axis))):
        shifts[axes_of(own, a.ndim)[0]] += int(offset)
    # The shorter way round leaves more of the array away from the edges.
    shifts = [(offset + n // 2) % n - n // 2 if n else 0 for offset, n in zip(shifts, node.shape)]
    if any(shifts):
        node = active().add("move", (builders.roll, tuple(shifts)), (node,), node.shape, node.dtype)
    return array(node, a.place.order())


@follows("repeat")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a, repeats = whole_array(a) if axis is not None else ravel(a), real(repeats)
    [axis], shape = axes_of(axis or 0, a.ndim), a.place.shape
    if np.ndim(repeats) or repeats < 1:
        return _take(a, np.repeat(np.arange(shape[axis]), repeats), axis)
    spread = broadcast_to(a[(*[WHOLE] * (axis + 1), None)], (*shape[: axis + 1], repeats, *shape[axis + 1 :]))
    return reshape(array(spread.node), (*shape[:axis], shape[axis] * repeats, *shape[axis + 1 :]))


@follows("take")
def _take(a: Any, indices: Any, axis: Any = None, *, mode: Any = "raise") -> Any:
    a = whole_array(a) if axis is not None else ravel(a)
    [axis], indices = axes_of(axis or 0, a.ndim), indices if type(indices) is TracedSelection else whole_array(indices)
    extent, indices = a.place.shape[axis], astype(indices, I64, casting="same_kind")
    indices = indices if mode == "raise" else indices % extent if mode == "wrap" else clip(indices, 0, extent - 1)
    return result(node_of(a[(*[WHOLE] * axis, indices)])) if not indices.ndim else a[(*[WHOLE] * axis, indices)]


@follows("take_along_axis")
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr = whole_array(arr) if axis is not None else ravel(arr)
    [axis], shape = axes_of(axis or 0, arr.ndim), arr.place.shape
    if len(shape_of(indices)) != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    positions = [array(indexing.arange(n))[(..., *[None] * (arr.ndim - 1 - own))] for own, n in enumerate(shape)]
    return arr[(*positions[:axis], indices, *positions[axis + 1 :])]


def _by_table(name: str, dtype: Any, x: Any, arrange: Callable[[Any], list[Any]], **options: Any) -> Any:
    """A function that gives an element for each of `x`. `arrange` puts the node of `x` among the other operands."""
    operands = Operands([x if type(x) is TracedSelection else whole_array(x)])
    [node] = operands.items
    active().has_seen_sizes = True
    builder = (builders.function, name, dtype, tuple(options.items()))
    return operands.result(active().add("move", builder, tuple(arrange(node)), node.shape, dtype))  # type: ignore[union-attr]


@follows("searchsorted")
def _searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    dtype = np.result_type(node_of(a).dtype, asarray(v).dtype)
    return _by_table("searchsorted", I64, v, lambda x: [cast(node_of(a), dtype), cast(x, dtype)], side=side)


@follows("interp")
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    knots, heights = cast(node_of(xp), F64), node_of(fp)
    if len(knots.shape) != 1 or knots.shape != heights.shape or not knots.shape[0]:
        raise ValueError("fp and xp must have one axis and the same length, and cannot be empty")
    dtype, ends = np.result_type(heights.dtype, F64), {"left": left, "right": right}
    given = {key: cast(node_of(end), dtype) for key, end in ends.items() if end is not None}
    return _by_table("interp", dtype, x, lambda x: [x, knots, heights, *given.values()], **dict.fromkeys(given, ...))


# More values than this are left to NumPy, rather than compared one by one.
_MOST_TESTS = 32


@follows("isin")
def _isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    tests = ravel(test_elements)
    if not 0 < tests.size <= _MOST_TESTS:
        return run_at_each_call(np.isin, [element, tests], {"invert": bool(invert)})
    found = functools.reduce(operator.or_, [asarray(element) == test for test in tests])
    return asarray(~found if invert else found)


FOLLOWED["nonzero"] = indexing.nonzero
FOLLOWED["flatnonzero"] = lambda a: indexing.nonzero(ravel(a))[0]
