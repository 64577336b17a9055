"""Reductions, running totals and products of matrices."""

import functools
import math
import operator
from typing import Any

import numpy as np

from .._halves import SINGLE, is_bfloat16, is_half
from . import builders, halves
from .elementwise import as_node, call_ufunc, deliver, must_apply, with_trailing_axes
from .graph import Node, broadcast_shapes
from .places import DType
from .real import real, run_at_each_call
from .translations import COMBINING, REDUCING_UFUNCS, RENAMED_REDUCTIONS
from .values import (
    BOOL,
    F64,
    I64,
    TracedArray,
    TracedSelection,
    active,
    array,
    cast,
    node_of,
    refuse_selection,
    result,
    shape_of,
    stacked,
)

# Each of NumPy's reductions, and the parameters that it takes by position after the array.
_TOTAL, _EXTREME = "axis dtype out keepdims initial where", "axis out keepdims initial where"
_SPREAD, _ORDER = "axis dtype out ddof keepdims", "axis out overwrite_input"
PARAMETERS = {"sum": _TOTAL, "prod": _TOTAL, "mean": "axis dtype out keepdims", "var": _SPREAD, "std": _SPREAD}
PARAMETERS |= {"min": _EXTREME, "max": _EXTREME, "argmin": "axis out", "argmax": "axis out"}
PARAMETERS |= {"median": f"{_ORDER} keepdims", "quantile": f"q {_ORDER} method keepdims"}
PARAMETERS |= {"percentile": PARAMETERS["quantile"]}
PARAMETERS |= {f"nan{name}": parameters for name, parameters in PARAMETERS.items()}
PARAMETERS |= {"amin": _EXTREME, "amax": _EXTREME, "any": "axis out keepdims", "all": "axis out keepdims"}
PARAMETERS |= {"count_nonzero": "axis"}

_COMBINING = COMBINING | {"nansum": "add", "nanprod": "multiply", "nanmin": "fmin", "nanmax": "fmax"}
_NEEDING_ELEMENTS = {"amin", "amax", "nanmin", "nanmax", "argmin", "argmax", "nanargmin", "nanargmax"}
_FOR_COMPLEX = {"sum", "prod", "mean", "var", "std", "any", "all", "count_nonzero"}
_ABSENT: Any = np._NoValue

# A product of matrices whose sums have more terms than this, and that has more terms in all, is left to NumPy's BLAS.
_MOST_TERMS = 4
_MOST_PRODUCTS = 512
# So is a matrix that is in memory times a vector, if the sums have more terms than this.
_MOST_TERMS_IN_ROWS = 128


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    """Axes counted from the first, or NumPy's error."""
    axes = []
    for own in map(operator.index, axis if isinstance(axis, (tuple, list)) else [axis]):
        if not -rank <= own < rank:
            raise np.exceptions.AxisError(own, rank)
        axes.append(own % rank)
    if len(set(axes)) < len(axes):
        raise ValueError("duplicate value in 'axis'")
    return tuple(axes)


@functools.cache
def _type_of(name: str, own: DType, dtype: DType | None, level: type | None = None) -> DType:
    """The type that NumPy gives a reduction of the type `own`. `level` is the class of a quantile's `q`."""
    options = {} if dtype is None else {"dtype": dtype}
    levels = [] if level is None else [[0.5] if level is list else level(0.5)]
    made: DType = np.asarray(getattr(np, name)(np.ones(2, own), *levels, **options)).dtype
    return made


def call(name: str, a: Any, *args: Any, **options: Any) -> Any:
    """NumPy's reduction with this name."""
    options |= zip(PARAMETERS[name].split(), args)
    options = {key: value for key, value in options.items() if value is not _ABSENT and value is not None}
    options.pop("overwrite_input", None)
    if "correction" in options:
        options["ddof"] = options.pop("correction")
    out, name = options.pop("out", None), RENAMED_REDUCTIONS.get(name, name)
    is_complex = (a.dtype if type(a) is TracedSelection else node_of(a).dtype).kind == "c"
    is_unusual = options.keys() - {"q", "axis", "dtype", "keepdims", "initial", "where", "ddof"}
    if is_unusual and options.get("method") == "linear" and len(is_unusual) == 1:
        del options["method"]
    elif is_unusual or is_complex and name not in _FOR_COMPLEX:
        return _into(out, run_at_each_call(getattr(np, name), [a], _with_real_settings(options)))
    return _into(out, reduce(name, a, **options))


def _with_real_settings(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value if key in ("where", "weights", "mean") else real(value) for key, value in options.items()}


def _into(out: Any, value: Any) -> Any:
    if out is not None and shape_of(out) != shape_of(value):
        raise ValueError(f"`out` has the shape {shape_of(out)}, and the result has {shape_of(value)}")
    return value if out is None else deliver(node_of(value), out, value.dtype, "unsafe")


def reduce(
    name: str,
    a: Any,
    axis: Any = None,
    *,
    dtype: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
    ddof: Any = 0,
    q: Any = None,
) -> Any:
    """The language's reduction with this name, with NumPy's types."""
    selection = a if type(a) is TracedSelection else None
    node = selection.node if selection is not None else node_of(a)
    rank = selection.ndim if selection is not None else len(node.shape)
    axes = tuple(range(rank)) if axis is None or not rank and axis in (0, -1) else axes_of(axis, rank)
    keepdims, mask = bool(keepdims), None if where is True else cast(node_of(where), BOOL)
    if selection is not None:
        joined, is_across = len(selection.mask.shape), 0 in axes
        if mask or is_across and (keepdims or "arg" in name):
            refuse_selection(f"this `{name}` of a selection")
        axes = (*range(joined * is_across), *[own + joined - 1 for own in axes if own])
        mask = with_trailing_axes(selection.mask, len(node.shape)) if is_across else None
    active().has_seen_sizes |= initial is not None
    needs_elements = name in _NEEDING_ELEMENTS and initial is None
    if needs_elements and (any(not node.shape[own] for own in axes) or mask and not reduce("any", array(mask))):
        raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
    options: dict[str, Any] = {"axis": axes[0] if len(axes) == 1 else axes, "keepdims": keepdims}
    shape = tuple(1 if own in axes else n for own, n in enumerate(node.shape) if keepdims or own not in axes)
    level: Any = None
    if q is not None:
        q = real(q)
        level = type(q) if np.isscalar(q) else list
        if np.ndim(q) > 1 or not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= (100 if "percentile" in name else 1))):
            return run_at_each_call(getattr(np, name), [a, q], {"axis": real(axis), "keepdims": keepdims})
        options[""], shape = tuple(map(float, q)) if np.ndim(q) else float(q), np.shape(q) + shape
    wanted = None if dtype is None else np.dtype(dtype)
    dtype = node.dtype if name == "logsumexp" else _type_of(name, node.dtype, wanted, level)
    if q is not None and node.dtype.kind == "f":
        node = cast(node, halves.working_type(dtype))
    if wanted is not None:
        node, dtype = cast(node, wanted), I64 if wanted.kind in "iu" and wanted.itemsize < 8 else dtype
    if is_half(node.dtype):
        node = cast(node, halves.working_type(node.dtype))
    made, dtype = dtype, halves.working_type(dtype)
    if not axes:
        node, options = with_trailing_axes(node, len(node.shape) + 1), options | {"axis": -1, "keepdims": False}
        mask = mask and with_trailing_axes(mask, len(mask.shape) + 1)
    if name.endswith(("var", "std")):
        options["ddof"] = real(ddof)
    if initial is not None and name not in ("sum", "prod", "nansum", "nanprod"):
        if 0 in node.shape:
            return result(active().broadcast(cast(node_of(initial), made), shape))
        if mask:
            node, mask = must_apply("where", [mask, node, node_of(initial)], [BOOL, dtype, dtype], dtype), None
    operands = (node, active().broadcast(mask, node.shape)) if mask else (node,)
    builder = (builders.function, name, dtype, tuple((options | {"where": ...} if mask else options).items()))
    node = active().add("reduction", builder, operands, shape, dtype)
    if initial is not None:
        node = node_of(call_ufunc(getattr(np, _COMBINING[name]), [result(node), result(cast(node_of(initial), dtype))]))
    node = halves.implied(active(), node, made)
    return TracedSelection(node, selection.mask) if selection is not None and not is_across else result(node)


_REDUCING = REDUCING_UFUNCS | {"fmin": "nanmin", "fmax": "nanmax"}
_RUNNING = {"add": "cumsum", "multiply": "cumprod", "minimum": "cummin", "maximum": "cummax"}


def reduce_by(ufunc: Any, a: Any, axis: Any = 0, dtype: Any = None, out: Any = None, *args: Any, **options: Any) -> Any:
    """`ufunc.reduce`."""
    options |= zip(["keepdims", "initial", "where"], args)
    out = out[0] if type(out) is tuple else out
    if ufunc.__name__ in _REDUCING and (dtype is None or ufunc in (np.add, np.multiply)):
        return call(_REDUCING[ufunc.__name__], a, axis=axis, dtype=dtype, out=out, **options)
    return _into(out, run_at_each_call(ufunc.reduce, [a, real(axis), dtype], _with_real_settings(options)))


def accumulate(ufunc: Any, a: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    node, name = node_of(a), _RUNNING.get(ufunc.__name__)
    [axis], out = axes_of(axis, len(node.shape)), out[0] if type(out) is tuple else out
    made = ufunc.accumulate(np.ones(2, node.dtype), dtype=dtype).dtype
    builder = (builders.function, name, made, (("axis", 0),))
    if made == BOOL or not name or builders.type_given(builder, (made,)) is None:
        like = np.broadcast_to(np.zeros((), made), node.shape)
        return _into(out, run_at_each_call(ufunc.accumulate, [a, axis, dtype], {}, like))
    working = halves.working_type(made)
    builder = (builders.function, name, working, (("axis", axis),))
    node = halves.implied(
        active(), active().add("reduction", builder, (cast(node, working),), node.shape, working), made
    )
    return _into(out, result(node, a.place.order() if type(a) is TracedArray else None))


def matmul(a: Any, b: Any, out: Any = None) -> Any:
    def widened(x: Any) -> Any:
        """Unlike `dot`, this function of NumPy's has no form for `bfloat16`."""
        return x.astype(SINGLE) if hasattr(x, "dtype") and is_bfloat16(x.dtype) else x

    return _product(widened(a), widened(b), out)


def _product(a: Any, b: Any, out: Any) -> Any:
    if TracedSelection in (type(a), type(b)) and a.ndim == b.ndim == 1:
        return reduce("sum", call_ufunc(np.multiply, [a, b]))
    x, y = node_of(a), node_of(b)
    if not x.shape or not y.shape:
        raise ValueError("matmul: an operand does not have enough dimensions")
    terms, other = x.shape[-1], y.shape[-2:][0]
    if terms != other:
        raise ValueError(f"shapes {x.shape} and {y.shape} not aligned: {terms} != {other}")
    active().has_seen_sizes = True
    dtype, out = np.result_type(x.dtype, y.dtype), out[0] if type(out) is tuple else out
    shape = (*broadcast_shapes([x.shape[:-2], y.shape[:-2]]), *x.shape[-2:-1], *y.shape[1:][-1:])
    left, right = array(x), array(y)
    if dtype.kind in "fc" and terms > _MOST_TERMS and math.prod(shape) * terms > _MOST_PRODUCTS:
        # With a vector, the work that makes the matrix can be fused with the sums, which is worth more than BLAS.
        matrices = [own for own in (x, y) if len(own.shape) > 1 and math.prod(own.shape) > terms]
        if len(matrices) == 2 or terms > _MOST_TERMS_IN_ROWS and any(own.viewed.kind == "load" for own in matrices):
            return _into(
                out, run_at_each_call(np.matmul, [left, right], {}, np.broadcast_to(np.zeros((), dtype), shape))
            )

    def total(a: Any, b: Any, axis: int) -> Any:
        return reduce("any" if dtype == BOOL else "sum", call_ufunc(np.multiply, [a, b]), axis)

    if len(y.shape) == 1:
        return _into(out, total(left, right, -1))
    if len(y.shape) == 2 and 1 < y.shape[1] <= _MOST_TERMS and terms <= _MOST_TERMS:
        # A small matrix, as in a change of colours or of axes, is written out column by column.
        columns = [node_of(total(left, right[:, at], -1)) for at in range(y.shape[1])]
        return _into(out, array(stacked(columns, len(shape) - 1)))
    return _into(out, total(left[..., None], right[..., None, :, :] if len(x.shape) > 1 else right, -2))


def dot(a: Any, b: Any, out: Any = None) -> Any:
    ranks = [value.ndim if type(value) is TracedSelection else len(shape_of(value)) for value in (a, b)]
    if 0 in ranks:
        return _into(out, call_ufunc(np.multiply, [result(node_of(a)), result(node_of(b))]))
    return _product(a, b, out) if ranks[1] <= 2 else _into(out, run_at_each_call(np.dot, [a, b], {}))


def inexact(a: Any) -> Node:
    node = node_of(a)
    return node if node.dtype.kind in "fc" else as_node(node, F64)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x, ord = x if type(x) is TracedSelection else result(inexact(x)), real(ord)
    count = x.ndim if axis is None else len(axes_of(axis, x.ndim))
    if ord is None or (ord, count) in ((2, 1), ("fro", 2)):
        squares = x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x
        return call_ufunc(np.sqrt, [reduce("sum", squares, axis, keepdims=keepdims)])
    if count != 1 or isinstance(ord, str):
        return run_at_each_call(np.linalg.norm, [x, ord, real(axis), keepdims], {})
    if abs(ord) == math.inf:
        return reduce("amax" if ord > 0 else "amin", abs(x), axis, keepdims=keepdims, initial=0 if ord > 0 else None)
    terms = (x != 0).astype(abs(x).dtype) if ord == 0 else abs(x) if ord == 1 else abs(x) ** ord
    total = reduce("sum", terms, axis, keepdims=keepdims)
    return total if ord in (0, 1) else total ** (1 / float(ord))
