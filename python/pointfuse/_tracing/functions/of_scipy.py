"""SciPy's functions that are not ufuncs, and its normal distribution."""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import reductions
from ..elementwise import Operands, call_ufunc, must_apply
from ..reductions import reduce
from ..values import (
    F64,
    I64,
    result,
)
from .making import asarray
from .pointwise import where
from .table import FOLLOWED, follows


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
