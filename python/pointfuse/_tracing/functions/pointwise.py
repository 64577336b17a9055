"""Element-wise functions that are not ufuncs."""

import math
import operator
from typing import Any

import numpy as np

from .. import builders, halves, indexing, reductions
from ..elementwise import Operands, call_ufunc, common_type, deliver, must_apply
from ..real import changed_at_each_call, settled
from ..values import (
    BOOL,
    F64,
    I64,
    TracedArray,
    active,
    array,
    cast,
    node_of,
    result,
    scalar,
    shape_of,
)
from .making import asarray
from .table import follows
from .views import diagonal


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
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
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
        indexing.assign_all(a.at(diagonal(a).place), val)
    else:
        rows, columns = (array(indexing.arange(n)) for n in a.place.shape)
        a[rows[:, None] == columns] = val


@follows("angle")
def _angle(z: Any, deg: Any = False) -> Any:
    z = asarray(z)
    angle = call_ufunc(np.arctan2, [z.imag, z.real] if z.dtype.kind == "c" else [0, z])
    return angle * (180 / math.pi) if deg else angle


@follows("i0")
def _i0(x: Any) -> Any:
    node = reductions.inexact(x)
    return asarray(result(must_apply("i0", [node], [node.dtype], node.dtype)))


@follows("sinc")
def _sinc(x: Any) -> Any:
    operands = Operands([asarray(x)])
    dtype = np.result_type(operands.types[0], 1.0)
    return operands.result(must_apply("sinc", operands.items, [dtype], dtype))
