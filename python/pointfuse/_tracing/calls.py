"""Calls of NumPy's, SciPy's and `math`'s functions from a traced function, and how each is followed."""

import functools
import inspect
import math
import operator
import re
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from .._halves import kind_of
from . import builders, decisions, functions, reductions
from .elementwise import as_python, call_ufunc, must_apply
from .functions import FOLLOWED, MAKERS, asarray
from .real import can_be_real, changed_at_each_call, real, run_at_each_call, settled
from .refusals import OUTSIDE, refuse
from .values import (
    F64,
    TracedArray,
    TracedScalar,
    TracedValue,
    active,
    adopted,
    has_traced,
    node_of,
    refuse_function,
    replaced,
    scalar,
    shape_of,
    traced_in,
)

# NumPy writes these in Python, over functions that are followed, so its own code is traced.
_BY_SOURCE = """allclose append array_equal array_split atleast_1d atleast_2d atleast_3d average column_stack cross diff
    dsplit dstack expand_dims fix flip fliplr flipud gradient hsplit hstack isclose iscomplex isneginf isposinf isreal kron
    matrix_transpose meshgrid moveaxis outer pad piecewise polyval rollaxis rot90 split tile trapezoid trapz tril triu
    unstack vsplit vstack"""

# These are not compiled: their library runs them at each call. They are listed by how many of their arguments are data.
# The others must be known in the trace, since the shape of the result may follow from them.
_BY_DATA_ARGUMENTS = {
    1: """sort argsort partition argpartition unwrap vander ediff1d delete block linalg.inv linalg.det linalg.slogdet
        linalg.cholesky linalg.eigh linalg.eigvalsh fft.fft fft.ifft fft.rfft fft.irfft fft.fft2 fft.ifft2 fft.rfft2
        fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn fft.fftshift fft.ifftshift scipy.special.factorial
        scipy.spatial.distance.pdist""",
    2: """correlate cov corrcoef tensordot digitize polyfit choose linalg.solve scipy.special.comb scipy.signal.convolve
        scipy.signal.convolve2d scipy.signal.fftconvolve scipy.spatial.distance.cdist""",
    3: "scipy.signal.lfilter",
    64: "einsum",
}
_AT_EACH_CALL = {name: count for count, names in _BY_DATA_ARGUMENTS.items() for name in names.split()}
# So are SciPy's filters of pictures, and the methods of its distributions that give a number for each element.
_FILTER = re.compile(r"scipy\.ndimage\.(\w+_filter(1d)?|(convolve|correlate)(1d)?|laplace|sobel|prewitt)")
_DISTRIBUTION = re.compile(r"scipy\.stats\.\w+\.((log)?(pdf|pmf|cdf|sf)|ppf|isf)")
# The functions of `math` that mean the same as the language's of their names.
_OF_MATH = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh degrees erf erfc exp exp2 expm1
    fabs floor fmod gamma hypot isfinite isinf isnan lgamma log log10 log1p log2 pow radians sin sinh
    sqrt tan tanh trunc"""
# These change their first argument.
_CHANGING = {"put", "putmask", "place", "put_along_axis"}


@functools.cache
def _names() -> dict[int, str]:
    """The name of each of NumPy's functions that has a way of its own, by its address. `fft` is loaded only when used."""
    names = [name for name in [*FOLLOWED, *_BY_SOURCE.split(), *_AT_EACH_CALL, *_CHANGING] if "." not in name]
    return {id(vars(np)[name]): name for name in reversed(names) if name in vars(np)}


def _name_of(function: Any) -> str:
    """Its name within `numpy`, or its whole name if it is in another library."""
    if name := _names().get(id(function)):
        return name
    name = getattr(function, "__name__", type(function).__name__)
    for module in ("numpy.linalg", "numpy.fft", "numpy.lib.stride_tricks", "scipy.special", "numpy"):
        if vars(sys.modules.get(module, sys)).get(name) is function:
            return f"{module}.{name}".removeprefix("numpy.")
    if _DISTRIBUTION.fullmatch(own := f"scipy.stats.{getattr(getattr(function, '__self__', None), 'name', '')}.{name}"):
        return own
    public = str(getattr(function, "__module__", None) or "").partition("._")[0]
    return f"{public}.{getattr(function, '__qualname__', name)}".removeprefix(".")


def _shown(name: str) -> str:
    return name if name.startswith(("scipy.", "numpy.", "math.")) else f"numpy.{name}"


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What a library's function gives."""
    if isinstance(function, np.ufunc):
        return call_method_of_ufunc(function, "__call__", args, kwargs)
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return call_method_of_ufunc(function.__self__, function.__name__, args, kwargs)
    name, traced = _name_of(function), list(traced_in((args, kwargs)))
    if not traced and name not in MAKERS:
        return adopted(function(*args, **kwargs))
    if getattr(function, "__self__", None) is math:
        return _call_math(function, args, kwargs)
    if isinstance(function, type) and issubclass(function, np.generic) and len(args) == 1:
        made = asarray(args[0], function, copy=True)
        return made if made.ndim else made[()]
    if name in FOLLOWED and _takes(FOLLOWED[name], args, kwargs):
        return FOLLOWED[name](*args, **kwargs)
    if name in _CHANGING and type(args[0]) is TracedArray and not kwargs:
        return changed_at_each_call(args[0], function, *args[1:])
    source = getattr(function, "_implementation", function)
    is_helper = active().library_call and name.rpartition(".")[2].startswith("_")
    if name not in _AT_EACH_CALL and isinstance(source, FunctionType) and (is_helper or name in _BY_SOURCE.split()):
        return _follow_source(source, name, args, kwargs)
    count = _AT_EACH_CALL.get(name) or (2 if _FILTER.fullmatch(name) else 0)
    may_change = any(not decisions.is_constant(active(), own.node) and own.ndim for own in traced_in(args[:count]))
    if "out" not in kwargs and not may_change and all(map(can_be_real, traced)):
        return _call_now(function, name, args, kwargs, traced)
    if _DISTRIBUTION.fullmatch(name):
        return run_at_each_call(function, args, kwargs)
    if count and not kwargs.keys() & {"out", "output"}:
        return run_at_each_call(function, [*args[:count], *real(args[count:])], real(kwargs))
    if not isinstance(source, FunctionType) or name in FOLLOWED:
        refuse(f"`{_shown(name)}` cannot be compiled{' with these arguments' * (name in FOLLOWED)}", OUTSIDE)
    return _follow_source(source, name, args, kwargs)


def _takes(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether it has parameters for these arguments. `kwargs` loses those that only spell out a default."""
    if not kwargs and len(args) < 2:
        return True
    if kwargs.get("out", 0) is None:
        del kwargs["out"]
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


_signature = functools.cache(inspect.signature)


def _follow_source(source: FunctionType, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    trace = active()
    outer, trace.library_call = trace.library_call, trace.library_call or _shown(name)
    try:
        return trace.outside.copy_of(source, None)(*args, **kwargs)
    except (AttributeError, TypeError):
        refuse_function(name)
    finally:
        trace.library_call = outer


def _call_now(function: Any, name: str, args: Any, kwargs: Any, traced: list[TracedValue]) -> Any:
    """Calls a function with the real values of its arguments, which later calls of the trace must then have too."""
    try:
        made = function(*real(args), **real(kwargs))
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        refuse_function(_shown(name))
    # The arguments were read-only, so a result that is too may be a view of one.
    views: list[bool] = []
    replaced(made, np.ndarray, lambda own: views.append(not own.flags.writeable))
    for value in traced:
        if any(views) and type(value) is TracedArray:
            value.place.buffer.is_frozen = True
    return adopted(made)


def call_method_of_ufunc(ufunc: Any, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not has_traced(args, kwargs):
        return adopted(getattr(ufunc, method)(*args, **kwargs))
    if method == "__call__" and ufunc is np.matmul and kwargs.keys() <= {"out"}:
        return reductions.matmul(*args, **kwargs)
    if method == "__call__" and ufunc.signature is None and _takes(call_ufunc, (ufunc, args), kwargs):
        if _name_of(ufunc) not in (ufunc.__name__, f"scipy.special.{ufunc.__name__}"):
            refuse(f"`{ufunc.__name__}` cannot be compiled, since it is not NumPy's or SciPy's", OUTSIDE)
        return call_ufunc(ufunc, args, **kwargs)
    if method == "outer":
        first = asarray(args[0])[(..., *[None] * len(shape_of(args[1])))]
        return call_method_of_ufunc(ufunc, "__call__", (first, asarray(args[1])), kwargs)
    if method == "at" and type(args[0]) is TracedArray:
        return changed_at_each_call(args[0], ufunc.at, *args[1:])
    if method in ("reduce", "accumulate"):
        return (reductions.reduce_by if method == "reduce" else reductions.accumulate)(ufunc, *args, **kwargs)
    if method != "__call__" or "out" in kwargs or len(args) > ufunc.nin:
        refuse(f"this use of `numpy.{ufunc.__name__}` cannot be compiled", OUTSIDE)
    return run_at_each_call(ufunc, args, real(kwargs))


def _call_math(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """One of `math`'s functions. If the language has it, new numbers need no new trace."""
    name, args = function.__name__, tuple(map(settled, args))
    if any(isinstance(value, TracedValue) and value.ndim for value in args):
        refuse(f"`math.{name}` takes no array", "write NumPy's function of that name")
    if name == "log" and len(args) == 2:
        return operator.truediv(*[call(math.log, (value,), {}) for value in args])
    are_real = all(isinstance(x, (TracedValue, int, float, np.number)) and node_of(x).dtype.kind != "c" for x in args)
    if are_real and has_traced(args) and not kwargs:
        dtypes = (F64,) * len(args)
        if name in ("floor", "ceil", "trunc") and kind_of(args[0].dtype) != "f":
            return as_python(args[0], int)
        if (dtype := builders.type_given((builders.operation, name), dtypes)) is not None and name in _OF_MATH.split():
            made = scalar(must_apply(name, list(map(node_of, args)), dtypes, dtype))
            return as_python(made, int if name in ("floor", "ceil", "trunc") else None)
    return function(*real(args), **real(kwargs))


class Library:
    """Stands for a library's function, or for an object such as `numpy.mgrid`, so that its calls can be followed."""

    def __init__(self, real: Any) -> None:
        self.__wrapped__ = real

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(self.__wrapped__, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return active().outside.from_library(getattr(self.__wrapped__, name))

    def __getitem__(self, index: Any) -> Any:
        items = index if type(index) is tuple else (index,)
        if (
            self.__wrapped__ in (np.r_, np.c_)
            and has_traced(index)
            and not any(isinstance(x, (str, slice)) for x in items)
        ):
            if self.__wrapped__ is np.c_:
                return call(np.column_stack, (items,), {})
            dtype = call(
                np.result_type, tuple(x if np.isscalar(x) or type(x) is TracedScalar else asarray(x) for x in items), {}
            )
            return functions.concatenate([call(np.atleast_1d, (asarray(x),), {}) for x in items], dtype=dtype)
        return adopted(self.__wrapped__[real(index)])
