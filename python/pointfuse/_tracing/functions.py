"""NumPy's and SciPy's functions that are not ufuncs. Each takes what the library's function of its name does."""

import functools
import math
import operator
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from .._halves import is_half
from . import builders, halves, indexing, reductions
from .elementwise import Operands, call_ufunc, common_type, deliver, must_apply
from .graph import UNSET, broadcast_shapes
from .indexing import WHOLE
from .places import Place, Region, Shape
from .real import changed_at_each_call, has_traced, real, run_at_each_call, settled
from .reductions import axes_of, reduce
from .refusals import refuse
from .values import (
    BOOL,
    F64,
    I64,
    TracedArray,
    TracedScalar,
    TracedSelection,
    active,
    adopted,
    array,
    cast,
    is_supported,
    node_of,
    result,
    scalar,
    shape_of,
    stacked,
)

FOLLOWED: dict[str, Callable[..., Any]] = {}
"""By the name of a function within `numpy`, or by its whole name if it is SciPy's."""

F = TypeVar("F", bound=Callable[..., Any])


def follows(names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        FOLLOWED.update(dict.fromkeys(names.split(), function))
        return function

    return register


FOLLOWED |= {name: functools.partial(reductions.call, name) for name in reductions.PARAMETERS}
FOLLOWED |= {"dot": reductions.dot, "linalg.norm": reductions.norm, "nonzero": indexing.nonzero}


# Making arrays


def _shape(shape: Any) -> Shape:
    active().has_seen_sizes = True
    return tuple(
        map(operator.index, shape if isinstance(shape, (tuple, list)) or getattr(shape, "ndim", None) else [shape])
    )


def _order(a: Any, order: Any, rank: int) -> list[int] | None:
    """The order of axes in memory for an array that is made from `a`."""
    own = a.place.order() if type(a) is TracedArray and a.ndim == rank else None
    backwards = list(reversed(range(rank)))
    return backwards if order == "F" or order == "A" and own == backwards else own if order in ("K", None) else None


@follows("asarray asanyarray from_dlpack")
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, device: Any = None) -> Any:
    dtype = None if dtype is None else np.dtype(dtype)
    if type(a) is TracedSelection:
        return (
            a
            if not copy and (dtype is None or dtype == a.dtype)
            else TracedSelection(cast(a.node, dtype or a.dtype), a.mask)
        )
    can_stay = type(a) is TracedArray and not copy and (dtype is None or dtype == a.dtype)
    if can_stay and (order not in ("C", "F") or not a.part and a.place.is_packed(_order(a, order, a.ndim))):
        active().has_seen_sizes |= order is not None
        return a
    if copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    node = node_of(a)
    active().has_seen_sizes |= order in ("C", "F") and len(node.shape) > 1 or not node.shape
    return array(node if dtype is None else cast(node, dtype.newbyteorder("=")), _order(a, order, len(node.shape)))


@follows("array")
def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: Any = 0, ndmin: int = 0
) -> Any:
    made = asarray(object, dtype, None if order == "K" else order, copy=copy)
    return made[(None,) * (ndmin - made.ndim)] if ndmin > made.ndim else made


@follows("astype")
def astype(x: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: Any = True, copy: Any = True) -> Any:
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {x.dtype!r} to {np.dtype(dtype)!r} according to the rule {casting!r}"
        )
    if type(x) is TracedScalar:
        return scalar(halves.stored(active(), cast(x.node, np.dtype(dtype))))
    if type(x) is TracedArray and copy and x.dtype == dtype and halves.is_implied(x.node):
        x = array(halves.stored(active(), x.node), x.place.order())
    return asarray(x, np.dtype(dtype), None if order == "K" else order, copy=bool(copy) or None)


FOLLOWED["copy"] = lambda a, order="K", subok=False: _array(a, order=order)
FOLLOWED["ascontiguousarray"] = lambda a, dtype=None: _array(a, dtype, copy=None, order="C", ndmin=1)
FOLLOWED["asfortranarray"] = lambda a, dtype=None: _array(a, dtype, copy=None, order="F", ndmin=1)


def _filled(shape: Shape, value: Any, dtype: Any, order: list[int] | None) -> Any:
    dtype = node_of(value).dtype if dtype is None else np.dtype(dtype)
    if not is_supported(dtype) or not dtype.isnative:
        return np.full(shape, real(value), dtype)
    if min(shape, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    node = active().literal(value, dtype) if value is UNSET else cast(node_of(value), dtype, wraps=True)
    active().has_seen_sizes = True
    return array(active().broadcast(node, shape), order)


@follows("full")
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Any:
    shape = _shape(shape)
    return _filled(shape, fill_value, dtype, _order(None, order, len(shape)))


@follows("full_like")
def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", subok: Any = 1, shape: Any = None, device: Any = None
) -> Any:
    if type(a) is TracedSelection and shape is None:
        return TracedSelection(_filled(a.node.shape, fill_value, dtype or a.dtype, None).node, a.mask)
    a = asarray(a)
    shape = a.place.shape if shape is None else _shape(shape)
    return _filled(
        shape, fill_value, a.dtype.newbyteorder("=") if dtype is None else dtype, _order(a, order, len(shape))
    )


def _add_maker(name: str, value: int) -> None:
    def make(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Any:
        return _full(shape, value, F64 if dtype is None else dtype, order)

    FOLLOWED[name], FOLLOWED[f"{name}_like"] = make, lambda a, *args, **options: _full_like(a, value, *args, **options)


for _name, _value in [("zeros", 0), ("ones", 1), ("empty", UNSET)]:
    _add_maker(_name, _value)
FOLLOWED["ndarray"] = FOLLOWED["empty"]


@follows("arange")
def _arange(*args: Any, **options: Any) -> Any:
    args, options = real((args, options))
    if options or len(args) != 1 or type(args[0]) is not int or args[0] <= 4096:
        return adopted(np.arange(*args, **options))
    return array(indexing.arange(args[0]))


MAKERS = {"full", "zeros", "ones", "empty", "ndarray", "arange"}
"""These are followed even if no argument is traced, so that they take no memory."""


# Views


@follows("transpose permute_dims")
def transpose(a: Any, axes: Any = None) -> Any:
    if type(a) is not TracedArray and getattr(a, "ndim", 2) < 2:
        return a
    a = _whole(a)
    order = list(reversed(range(a.ndim))) if axes is None else axes_of(list(axes), a.ndim)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    return a.at(a.place.select(Region.of_axes(a.place.shape, order)))


def _whole(a: Any) -> Any:
    """An array that is not a selection."""
    return a if type(a) is TracedArray else array(node_of(a))


@follows("swapaxes")
def _swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    a = _whole(a)
    order, [first], [second] = list(range(a.ndim)), axes_of(axis1, a.ndim), axes_of(axis2, a.ndim)
    order[first], order[second] = second, first
    return transpose(a, order)


@follows("reshape")
def reshape(a: Any, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: Any = None) -> Any:
    a, shape = _whole(a), _shape(newshape if shape is None else shape)
    size = math.prod(a.place.shape)
    if shape.count(-1) == 1 and math.prod(shape):
        shape = tuple(size // -math.prod(shape) if extent == -1 else extent for extent in shape)
    if math.prod(shape) != size or min(shape, default=0) < 0:
        raise ValueError(f"cannot reshape array of size {size} into shape {shape}")
    if _order(a, order or "C", a.ndim) and a.ndim > 1 or order == "F" and len(shape) > 1:
        return transpose(reshape(transpose(a), shape[::-1], copy=copy))
    place = None if copy else a.place.reshaped(shape)
    return a.at(place) if place else reshape(asarray(a, order="C", copy=copy is not False), shape)


@follows("ravel")
def ravel(a: Any, order: Any = "C") -> Any:
    if type(a) is TracedSelection and a.ndim == 1:
        return a
    a = _whole(a)
    return reshape(asarray(transpose(a, _order(a, order or "C", a.ndim) or range(a.ndim)), order="C"), -1)


@follows("squeeze")
def _squeeze(a: Any, axis: Any = None) -> Any:
    if type(a) is TracedScalar:
        return scalar(a.node)
    a = _whole(a)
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
    a = _whole(array)
    return _read_only(a, a.place.select(Region.broadcasting(a.place.shape, _shape(shape))))


@follows("broadcast_arrays")
def _broadcast_arrays(*args: Any, subok: Any = False) -> Any:
    shape = broadcast_shapes(list(map(shape_of, args)))
    active().has_seen_sizes = True
    return tuple(_whole(a) if shape_of(a) == shape else broadcast_to(a, shape) for a in args)


@follows("diagonal")
def _diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    a, offset = _whole(a), operator.index(offset)
    pair = axes_of((axis1, axis2), a.ndim)
    a = transpose(a, [*[own for own in range(a.ndim) if own not in pair], *pair])[
        ..., max(-offset, 0) :, max(offset, 0) :
    ]
    shape, strides = a.place.shape, a.place.strides
    return _read_only(a, a.place.restrided((*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:]))))


@follows("diag")
def _diag(v: Any, k: Any = 0) -> Any:
    v, k = _whole(v), operator.index(k)
    if v.ndim != 1:
        return _diagonal(v, k) if v.ndim == 2 else run_at_each_call(np.diag, [v, k], {})
    square = _full([len(v) + abs(k)] * 2, 0, v.dtype)
    indexing.assign_all(square.at(_diagonal(square, k).place), v)
    return square


@follows("insert")
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    return run_at_each_call(np.insert, [arr, real(obj), values, real(axis)], {})


@follows("trace")
def _trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None) -> Any:
    return reductions.call("sum", _diagonal(a, offset, axis1, axis2), -1, dtype, out)


@follows("lib.stride_tricks.sliding_window_view")
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    x, windows = _whole(x), _shape(window_shape)
    shape, strides = list(x.place.shape), x.place.strides
    axes = range(x.ndim) if axis is None else [axes_of(own, x.ndim)[0] for own in _shape(axis)]
    for own, window in zip(axes, windows, strict=True):
        if not 0 < window <= shape[own]:
            raise ValueError("window shape cannot be larger than input array shape")
        shape[own] -= window - 1
    return _read_only(x, x.place.restrided((*shape, *windows), (*strides, *[strides[own] for own in axes])))


def part_of(name: str, val: Any) -> Any:
    """`real` or `imag`."""
    a = val if isinstance(val, (TracedArray, TracedScalar, TracedSelection)) else _whole(val)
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


# Joining and moving


@follows("stack")
def _stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    nodes = list(map(node_of, arrays))
    [axis] = axes_of(axis, len(nodes[0].shape) + 1)
    return array(stacked([node if dtype is None else cast(node, np.dtype(dtype)) for node in nodes], axis))


@follows("concatenate concat")
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    parts = [_whole(part) if axis is not None else ravel(part) for part in arrays]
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
    whole, start = _filled(shape, UNSET, dtype, orders[0] if orders.count(orders[0]) == len(orders) else None), 0
    for part, own in zip(parts, shapes):
        whole[(*[WHOLE] * axis, slice(start, start := start + own[axis]))] = part
    return whole


@follows("roll")
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = _whole(a)
    if axis is None and a.ndim != 1:
        return reshape(_roll(ravel(a), shift), a.place.shape)
    node, shifts = a.node, [0] * a.ndim
    if node.kind == "move" and node.detail[0] is builders.roll:
        node, shifts = node.operands[0], list(node.detail[1])
    for offset, own in np.broadcast(np.array(_shape(shift)), np.array(_shape(0 if axis is None else axis))):
        shifts[axes_of(own, a.ndim)[0]] += int(offset)
    # The shorter way round leaves more of the array away from the edges.
    shifts = [(offset + n // 2) % n - n // 2 if n else 0 for offset, n in zip(shifts, node.shape)]
    if any(shifts):
        node = active().add("move", (builders.roll, tuple(shifts)), (node,), node.shape, node.dtype)
    return array(node, a.place.order())


@follows("repeat")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a, repeats = _whole(a) if axis is not None else ravel(a), real(repeats)
    [axis], shape = axes_of(axis or 0, a.ndim), a.place.shape
    if np.ndim(repeats) or repeats < 1:
        return _take(a, np.repeat(np.arange(shape[axis]), repeats), axis)
    spread = broadcast_to(a[(*[WHOLE] * (axis + 1), None)], (*shape[: axis + 1], repeats, *shape[axis + 1 :]))
    return reshape(array(spread.node), (*shape[:axis], shape[axis] * repeats, *shape[axis + 1 :]))


@follows("take")
def _take(a: Any, indices: Any, axis: Any = None, *, mode: Any = "raise") -> Any:
    a = _whole(a) if axis is not None else ravel(a)
    [axis], indices = axes_of(axis or 0, a.ndim), indices if type(indices) is TracedSelection else _whole(indices)
    extent, indices = a.place.shape[axis], astype(indices, I64, casting="same_kind")
    indices = indices if mode == "raise" else indices % extent if mode == "wrap" else _clip(indices, 0, extent - 1)
    return result(node_of(a[(*[WHOLE] * axis, indices)])) if not indices.ndim else a[(*[WHOLE] * axis, indices)]


@follows("take_along_axis")
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr = _whole(arr) if axis is not None else ravel(arr)
    [axis], shape = axes_of(axis or 0, arr.ndim), arr.place.shape
    if len(shape_of(indices)) != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    positions = [array(indexing.arange(n))[(..., *[None] * (arr.ndim - 1 - own))] for own, n in enumerate(shape)]
    return arr[(*positions[:axis], indices, *positions[axis + 1 :])]


def _by_table(name: str, dtype: Any, x: Any, arrange: Callable[[Any], list[Any]], **options: Any) -> Any:
    """A function that gives an element for each of `x`. `arrange` puts the node of `x` among the other operands."""
    operands = Operands([x if type(x) is TracedSelection else _whole(x)])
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


@follows("isin")
def _isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    tests = ravel(test_elements)
    if not 0 < tests.size <= 32:
        return run_at_each_call(np.isin, [element, tests], {"invert": bool(invert)})
    found = functools.reduce(operator.or_, [asarray(element) == test for test in tests])
    return asarray(~found if invert else found)


# Element-wise work


@follows("where")
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return indexing.nonzero(condition)
    operands = Operands([condition, *choices])
    test, a, b = operands.items
    dtype = common_type(operands.types[1:])
    if dtype.kind in "iu":
        # A number that the arrays' type cannot hold widens it, so that it does not wrap.
        limits = np.iinfo(dtype)
        dtype = I64 if any(type(x) is int and not limits.min <= x <= limits.max for x in (a, b)) else dtype
    made = operands.result(must_apply("where", [test, a, b], [BOOL, dtype, dtype], dtype))
    return made if made.ndim else asarray(made)


@follows("select")
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    dtype = common_type(Operands([*choicelist, default]).types)
    chosen = asarray(default, dtype)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        chosen = where(condition, asarray(choice, dtype), chosen)
    return chosen


@follows("clip")
def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = settled(a_min if min is None else min), settled(a_max if max is None else max)
    a = asarray(a) if getattr(a, "ndim", 1) else scalar(node_of(a))
    if a.dtype.kind in "iu":
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    steps: list[tuple[Any, list[Any]]] = [
        (ufunc, [bound]) for ufunc, bound in [(np.maximum, low), (np.minimum, high)] if bound is not None
    ]
    for ufunc, bound in steps or [(np.positive, [])]:
        a = call_ufunc(ufunc, [a, *bound])
    return a if out is None else deliver(a.node, out, a.dtype, name="clip")


@follows("round around")
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    operands = Operands([asarray(a)])
    node: Any = operands.items[0]
    dtype = F64 if node.dtype == BOOL else node.dtype
    working = halves.working_type(dtype)
    node = active().map((builders.rounded, operator.index(decimals), False), [cast(node, working)], working)
    node = halves.implied(active(), node, dtype)
    return operands.result(node) if out is None else deliver(node, out, dtype)


@follows("nan_to_num")
def _nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    made = asarray(x, copy=bool(copy) or None)
    if made.dtype.kind in "fc":
        limits = np.finfo(made.dtype)
        if type(made) is TracedArray and halves.is_implied(made.node):
            # Rounding may make an element infinite.
            made.assign(made.node)
        for part in [made.real, made.imag] if made.dtype.kind == "c" else [made]:
            fixed = where(part == np.inf, limits.max if posinf is None else posinf, where(np.isnan(part), nan, part))
            deliver(where(part == -np.inf, limits.min if neginf is None else neginf, fixed).node, part, F64)
    return made if made.ndim else made[()]


@follows("copyto")
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    own = Operands([src]).types[0]
    dtype = common_type([own, dst.dtype]) if isinstance(own, type) else own
    deliver(cast(node_of(src), dtype), dst, dtype, casting, "copyto", where)


@follows("fill_diagonal")
def _fill_diagonal(a: Any, val: Any, wrap: Any = False) -> None:
    if a.ndim != 2 or wrap or shape_of(val):
        changed_at_each_call(a, np.fill_diagonal, val, bool(wrap))
    elif a.place.buffer.is_stored:
        indexing.assign_all(a.at(_diagonal(a).place), val)
    else:
        rows, columns = (array(indexing.arange(n)) for n in a.place.shape)
        a[rows[:, None] == columns] = val


def _add_running(name: str, ufunc: Any) -> None:
    def running(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        return reductions.accumulate(ufunc, ravel(a) if axis is None else a, axis or 0, dtype, out)

    FOLLOWED[name] = running


_add_running("cumsum", np.add)
_add_running("cumprod", np.multiply)
FOLLOWED["vdot"] = lambda a, b: reductions.dot(call_ufunc(np.conjugate, [ravel(a)]), ravel(b))
FOLLOWED["inner"] = lambda a, b: reductions.dot(a, _swapaxes(b, -1, -2) if len(shape_of(b)) > 1 else b)
FOLLOWED["ptp"] = lambda a, axis=None, *, keepdims=False: (
    reduce("amax", a, axis, keepdims=keepdims) - reduce("amin", a, axis, keepdims=keepdims)
)
FOLLOWED["flatnonzero"] = lambda a: indexing.nonzero(ravel(a))[0]


# A longer kernel is left to NumPy, whose work on each element is then worth its overhead.
_MOST_TAPS = 32


@follows("convolve")
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    series, kernel = _whole(a), _whole(v)
    is_short = series.ndim == kernel.ndim == 1 and 0 < len(kernel) <= min(len(series), _MOST_TAPS)
    if not is_short or mode not in ("full", "same", "valid") or np.result_type(series.dtype, kernel.dtype).kind != "f":
        return run_at_each_call(np.convolve, [series, kernel, mode], {})
    taps, length = len(kernel), len(series)
    # Each position is a sum over the taps that lie on the series. Only near the ends are those not all of them.
    first = {"full": 0, "same": (taps - 1) // 2, "valid": taps - 1}[mode]
    stop = {"full": length + taps - 1, "same": first + length, "valid": length}[mode]
    inside = sum(kernel[tap] * series[taps - 1 - tap : length - tap] for tap in range(taps))
    if mode == "valid" or taps == 1:
        return inside
    head = run_at_each_call(np.convolve, [series[: taps - 1], kernel], {})[first : taps - 1]
    tail = run_at_each_call(np.convolve, [series[1 - taps :], kernel], {})[taps - 1 :][: stop - length]
    return concatenate([head, inside, tail])


@follows("angle")
def _angle(z: Any, deg: Any = False) -> Any:
    z = asarray(z)
    angle = call_ufunc(np.arctan2, [z.imag, z.real] if z.dtype.kind == "c" else [0, z])
    return angle * (180 / math.pi) if deg else angle


@follows("broadcast")
def _broadcast(*args: Any) -> Any:
    """It serves to find a shape, and its elements are not the arguments'."""
    active().has_seen_sizes = True
    shape = broadcast_shapes(list(map(shape_of, args)))
    return SimpleNamespace(shape=shape, ndim=len(shape), size=math.prod(shape))


# Groups and distributions


@follows("bincount")
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    keys = astype(_whole(x), I64, casting="safe")
    if keys.ndim != 1 or weights is not None and shape_of(weights) != keys.shape:
        raise ValueError("the keys must have one axis, and the weights must have their length")
    # The length of the result follows from the data, so the function has looked at that.
    count = operator.index(call_ufunc(np.maximum, [reduce("amax", keys, initial=-1) + 1, minlength]))
    terms, dtype = (node_of(True), I64) if weights is None else (cast(node_of(weights), F64), F64)
    builder = (builders.function, "sum", dtype, (("by", ...), ("groups", count)))
    return array(active().add("reduction", builder, (terms, keys.node), (count,), dtype))


@follows("histogram")
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    if isinstance(bins, str):
        refuse("the number of bins would depend on the data", "give `bins` as a number, or as the edges")
    x, count = node_of(a), None if shape_of(bins) else operator.index(bins)
    if count is not None and count < 1 or weights is not None and shape_of(weights) != x.shape:
        raise ValueError("`bins` must be positive, and `weights` must have the shape of the data")
    if is_half(x.dtype) or weights is not None and is_half(node_of(weights).dtype):
        # NumPy rounds the edges to the half, and counts between those.
        return run_at_each_call(np.histogram, [a, count or bins, real(range), density, weights], {})
    ends = [] if range is None or count is None else list(range)
    edges = np.result_type(common_type(Operands([result(x), *ends]).types), 1.0) if count else node_of(bins).dtype
    totals = I64 if weights is None else node_of(weights).dtype
    operands = (x, *[node_of(bins)] * (not count), *[cast(node_of(end), edges) for end in ends])
    operands += () if weights is None else (node_of(weights),)
    length = count or shape_of(bins)[0] - 1
    active().has_seen_sizes = True

    def output(at: int, dtype: Any) -> Any:
        builder = (builders.histogram, at, dtype, count, bool(ends), bool(density))
        return array(active().add("reduction", builder, operands, (length + at,), dtype))

    return output(0, F64 if density else totals), output(1, edges)


def _add_normal(name: str, of_score: Callable[[Any, Any], Any]) -> None:
    def method(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
        x, scale = asarray(x, F64), asarray(scale, F64)
        made = of_score(x, scale) + loc if name == "ppf" else of_score((x - loc) / scale, scale)
        return where(scale > 0, made, math.nan)[()]

    FOLLOWED[f"scipy.stats.norm.{name}"] = method


def _special(name: str, x: Any) -> Any:
    return call_ufunc(getattr(sys.modules["scipy.special"], name), [x])


_add_normal("pdf", lambda z, scale: np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) / scale)
_add_normal("logpdf", lambda z, scale: -(z**2) / 2 - math.log(math.sqrt(2 * math.pi)) - np.log(scale))
_add_normal("cdf", lambda z, scale: _special("ndtr", z))
_add_normal("sf", lambda z, scale: _special("ndtr", -z))
_add_normal("ppf", lambda p, scale: _special("ndtri", p) * scale)


@follows("i0")
def _i0(x: Any) -> Any:
    node = reductions.inexact(x)
    return asarray(result(must_apply("i0", [node], [node.dtype], node.dtype)))


@follows("scipy.special.logsumexp")
def _logsumexp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce("logsumexp", result(reductions.inexact(a)), axis, keepdims=keepdims)


@follows("scipy.special.softmax")
def _softmax(x: Any, axis: Any = None) -> Any:
    weights = call_ufunc(np.exp, [x - reduce("amax", x, axis, keepdims=True)])
    return weights / reduce("sum", weights, axis, keepdims=True)


@follows("scipy.special.log_softmax")
def _log_softmax(x: Any, axis: Any = None) -> Any:
    top = reduce("amax", x, axis, keepdims=True)
    shifted = x - where(call_ufunc(np.isfinite, [top]), top, 0)
    return shifted - call_ufunc(np.log, [reduce("sum", call_ufunc(np.exp, [shifted]), axis, keepdims=True)])


@follows("scipy.special.polygamma")
def _polygamma(n: Any, x: Any) -> Any:
    operands = Operands([asarray(x, F64)])
    return asarray(operands.result(must_apply("polygamma", [operator.index(n), *operands.items], [None, F64], F64)))


@follows("sinc")
def _sinc(x: Any) -> Any:
    operands = Operands([asarray(x)])
    dtype = np.result_type(operands.types[0], 1.0)
    return operands.result(must_apply("sinc", operands.items, [dtype], dtype))


@follows("scipy.special.zeta")
def _zeta(x: Any, q: Any = None, out: Any = None) -> Any:
    ufuncs = sys.modules["scipy.special._ufuncs"]
    return call_ufunc(ufuncs._riemann_zeta, [x], out=out) if q is None else call_ufunc(ufuncs._zeta, [x, q], out=out)


@follows("scipy.special.lambertw")
def _lambertw(z: Any, k: Any = 0, tol: Any = 1e-8) -> Any:
    operands = Operands([z])
    if np.dtype(operands.types[0]).kind == "c" or type(k) is not int or k not in (0, -1):
        return call_ufunc(sys.modules["scipy.special._ufuncs"]._lambertw, [z, asarray(k, I64), tol])
    return operands.result(must_apply("_lambertw", [*operands.items, k], [F64, None], np.dtype(complex)))
