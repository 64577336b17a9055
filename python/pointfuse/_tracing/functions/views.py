"""Functions that give a view of an array, or tell its shape and type."""

import functools
import math
import operator
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import builders, indexing, reductions
from ..elementwise import Operands, common_type
from ..graph import broadcast_shapes
from ..places import Place, Region
from ..real import real, run_at_each_call
from ..reductions import axes_of
from ..values import (
    TracedArray,
    TracedScalar,
    TracedSelection,
    active,
    array,
    has_traced,
    node_of,
    scalar,
    shape_of,
)
from .making import asarray, extents_of, full, order_for
from .table import FOLLOWED, follows


@follows("transpose permute_dims")
def transpose(a: Any, axes: Any = None) -> Any:
    if type(a) is not TracedArray and getattr(a, "ndim", 2) < 2:
        return a
    a = whole_array(a)
    order = list(reversed(range(a.ndim))) if axes is None else axes_of(list(axes), a.ndim)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    return a.at(a.place.select(Region.of_axes(a.place.shape, order)))


def whole_array(a: Any) -> Any:
    """An array that is not a selection."""
    return a if type(a) is TracedArray else array(node_of(a))


@follows("swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    a = whole_array(a)
    order, [first], [second] = list(range(a.ndim)), axes_of(axis1, a.ndim), axes_of(axis2, a.ndim)
    order[first], order[second] = second, first
    return transpose(a, order)


@follows("reshape")
def reshape(a: Any, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: Any = None) -> Any:
    a, shape = whole_array(a), extents_of(newshape if shape is None else shape)
    size = math.prod(a.place.shape)
    if shape.count(-1) == 1 and math.prod(shape):
        shape = tuple(size // -math.prod(shape) if extent == -1 else extent for extent in shape)
    if math.prod(shape) != size or min(shape, default=0) < 0:
        raise ValueError(f"cannot reshape array of size {size} into shape {shape}")
    if order_for(a, order or "C", a.ndim) and a.ndim > 1 or order == "F" and len(shape) > 1:
        return transpose(reshape(transpose(a), shape[::-1], copy=copy))
    place = None if copy else a.place.reshaped(shape)
    return a.at(place) if place else reshape(asarray(a, order="C", copy=copy is not False), shape)


@follows("ravel")
def ravel(a: Any, order: Any = "C") -> Any:
    if type(a) is TracedSelection and a.ndim == 1:
        return a
    a = whole_array(a)
    return reshape(asarray(transpose(a, order_for(a, order or "C", a.ndim) or range(a.ndim)), order="C"), -1)


@follows("squeeze")
def _squeeze(a: Any, axis: Any = None) -> Any:
    if type(a) is TracedScalar:
        return scalar(a.node)
    a = whole_array(a)
    shape = a.place.shape
    gone = [own for own, n in enumerate(shape) if n == 1] if axis is None else axes_of(axis, a.ndim)
    if any(shape[own] != 1 for own in gone):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return reshape(a, [n for own, n in enumerate(shape) if own not in gone])


def _read_only(a: Any, place: Place) -> Any:
    view = a.at(place)
    view.is_writable = False
    return view


@follows("broadcast_to")
def broadcast_to(array: Any, shape: Any, subok: Any = False) -> Any:
    a = whole_array(array)
    return _read_only(a, a.place.select(Region.broadcasting(a.place.shape, extents_of(shape))))


@follows("broadcast_arrays")
def _broadcast_arrays(*args: Any, subok: Any = False) -> Any:
    shape = broadcast_shapes(list(map(shape_of, args)))
    active().has_seen_sizes = True
    return tuple(whole_array(a) if shape_of(a) == shape else broadcast_to(a, shape) for a in args)


@follows("diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    a, offset = whole_array(a), operator.index(offset)
    pair = axes_of((axis1, axis2), a.ndim)
    others = [own for own in range(a.ndim) if own not in pair]
    a = transpose(a, [*others, *pair])[..., max(-offset, 0) :, max(offset, 0) :]
    shape, strides = a.place.shape, a.place.strides
    return _read_only(a, a.place.restrided((*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:]))))


@follows("diag")
def _diag(v: Any, k: Any = 0) -> Any:
    v, k = whole_array(v), operator.index(k)
    if v.ndim != 1:
        return diagonal(v, k) if v.ndim == 2 else run_at_each_call(np.diag, [v, k], {})
    square = full([len(v) + abs(k)] * 2, 0, v.dtype)
    indexing.assign_all(square.at(diagonal(square, k).place), v)
    return square


@follows("insert")
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    return run_at_each_call(np.insert, [arr, real(obj), values, real(axis)], {})


@follows("trace")
def _trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None) -> Any:
    return reductions.call("sum", diagonal(a, offset, axis1, axis2), -1, dtype, out)


@follows("lib.stride_tricks.sliding_window_view")
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    x, windows = whole_array(x), extents_of(window_shape)
    shape, strides = list(x.place.shape), x.place.strides
    axes = range(x.ndim) if axis is None else [axes_of(own, x.ndim)[0] for own in extents_of(axis)]
    for own, window in zip(axes, windows, strict=True):
        if not 0 < window <= shape[own]:
            raise ValueError("window shape cannot be larger than input array shape")
        shape[own] -= window - 1
    return _read_only(x, x.place.restrided((*shape, *windows), (*strides, *[strides[own] for own in axes])))


def part_of(name: str, val: Any) -> Any:
    """`real` or `imag`."""
    a = val if isinstance(val, (TracedArray, TracedScalar, TracedSelection)) else whole_array(val)
    if a.dtype.kind != "c" and name == "real":
        return a
    if type(a) is TracedArray and a.dtype.kind == "c":
        return TracedArray(a.place, a.is_writable, name)
    node = active().map(
        (builders.operation, name if a.dtype.kind == "c" else "zeros_like"), [a.node], np.zeros(1, a.dtype).real.dtype
    )
    if type(a) is TracedSelection:
        made = TracedSelection(node, a.mask)
        made.is_shared = a.is_shared = True
        return made
    return scalar(node, a.is_python) if type(a) is TracedScalar else TracedArray(active().hold(node), is_writable=False)


FOLLOWED |= {name: functools.partial(part_of, name) for name in ["real", "imag"]}
FOLLOWED["shape"] = lambda a: asarray(a).shape
FOLLOWED["ndim"] = lambda a: asarray(a).ndim
FOLLOWED["size"] = lambda a, axis=None: asarray(a).size if axis is None else asarray(a).shape[axis]
FOLLOWED["isscalar"] = lambda element: type(element) is TracedScalar
FOLLOWED["iterable"] = lambda y: isinstance(y, (list, tuple, dict)) or bool(y.ndim)
FOLLOWED["iscomplexobj"] = lambda x: asarray(x).dtype.kind == "c"
FOLLOWED["isrealobj"] = lambda x: asarray(x).dtype.kind != "c"
FOLLOWED["result_type"] = lambda *values: common_type(
    [Operands([x]).types[0] if has_traced(x) else x if not isinstance(x, type) else np.dtype(x) for x in values]
)


@follows("broadcast")
def _broadcast(*args: Any) -> Any:
    """It serves to find a shape, and its elements are not the arguments'."""
    active().has_seen_sizes = True
    shape = broadcast_shapes(list(map(shape_of, args)))
    return SimpleNamespace(shape=shape, ndim=len(shape), size=math.prod(shape))
