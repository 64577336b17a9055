"""Reductions, running totals, products, convolutions and histograms."""

import functools
import operator
from typing import Any

import numpy as np

from ..._halves import is_half
from .. import builders, reductions
from ..elementwise import Operands, call_ufunc, common_type
from ..real import real, run_at_each_call
from ..reductions import reduce
from ..refusals import refuse
from ..values import (
    F64,
    I64,
    active,
    array,
    cast,
    node_of,
    result,
    shape_of,
)
from .making import astype
from .moves import concatenate
from .table import FOLLOWED, follows
from .views import ravel, swapaxes, whole_array

FOLLOWED |= {name: functools.partial(reductions.call, name) for name in reductions.PARAMETERS}
FOLLOWED |= {"dot": reductions.dot, "linalg.norm": reductions.norm}


def _add_running(name: str, ufunc: Any) -> None:
    def running(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        return reductions.accumulate(ufunc, ravel(a) if axis is None else a, axis or 0, dtype, out)

    FOLLOWED[name] = running


_add_running("cumsum", np.add)
_add_running("cumprod", np.multiply)
FOLLOWED["vdot"] = lambda a, b: reductions.dot(call_ufunc(np.conjugate, [ravel(a)]), ravel(b))
FOLLOWED["inner"] = lambda a, b: reductions.dot(a, swapaxes(b, -1, -2) if len(shape_of(b)) > 1 else b)
FOLLOWED["ptp"] = lambda a, axis=None, *, keepdims=False: (
    reduce("amax", a, axis, keepdims=keepdims) - reduce("amin", a, axis, keepdims=keepdims)
)


# A longer kernel is left to NumPy, whose work on each element is then worth its overhead.
_MOST_TAPS = 32


@follows("convolve")
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    series, kernel = whole_array(a), whole_array(v)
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


@follows("bincount")
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    keys = astype(whole_array(x), I64, casting="safe")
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
