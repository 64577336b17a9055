"""Compiles a Python function by calling it once, with values that record what is done to them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from . import _native
from ._compile import Options
from ._dispatch import Outs, Settings
from ._native import Function, Node

_REDUCTIONS = {"sum": "sum", "prod": "prod", "mean": "mean", "any": "any", "all": "all"}
_REDUCTIONS |= {"min": "amin", "amin": "amin", "max": "amax", "amax": "amax"}
_REDUCING_UFUNCS = {"add": "sum", "multiply": "prod", "minimum": "amin", "maximum": "amax"}
_REDUCING_UFUNCS |= {"logical_or": "any", "logical_and": "all"}


class Value(NDArrayOperatorsMixin):
    """Stands for an array while a function is traced."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *operands: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method == "reduce" and name in _REDUCING_UFUNCS:
            return _reduce(_REDUCING_UFUNCS[name], operands[0], options.pop("axis", 0), **options)
        [target] = options.pop("out", [None])
        if method != "__call__" or options or not isinstance(target, Value | None):
            raise TypeError(f"`{name}` can be traced only as a plain call, with no options and no array as `out`")
        result = _COMPOSITES.get(name, functools.partial(_apply, name))(*operands)
        if target is None:
            return result
        target.node = result.node
        return target

    def __array_function__(self, function: Callable[..., Any], _types: Any, args: Any, kwargs: Any) -> Any:
        return _function(function.__name__)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        """An array's methods, such as `sum` and `clip`, are NumPy's functions of the same names."""
        if name in ("real", "imag"):
            return _apply(name, self)
        if hasattr(np.ndarray, name) and (name in _REDUCTIONS or name in _COMPOSITES):
            return functools.partial(_function(name), self)
        raise AttributeError(f"a traced value has no `{name}`: it stands for arrays of any shape and type")

    def __round__(self, ndigits: int = 0) -> "Value":
        return _round(self, ndigits)

    def _refuse(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise TypeError(
            "a traced value has no number yet: write `numpy.where` for `if`, `&` and `|` for `and` and `or`, "
            "and NumPy's functions for those of `math` and for `min` and `max`"
        )

    __bool__ = __float__ = __complex__ = __index__ = _refuse

    def __array__(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise TypeError("a traced value cannot go into an array: use it as it is, and return several as a tuple")


def _function(name: str) -> Callable[..., Any]:
    if name in _REDUCTIONS:
        return functools.partial(_reduce, _REDUCTIONS[name])
    if name not in _COMPOSITES:
        raise TypeError(f"`numpy.{name}` cannot be traced: formulas lack it")
    return _COMPOSITES[name]


def _node(value: Any) -> Node:
    if isinstance(value, Value):
        return value.node
    if not isinstance(value, (np.generic, np.ndarray)):
        return Node(value)
    if value.ndim > 0:
        raise TypeError("a traced function cannot capture an array: make it a parameter")
    return Node.call(value.dtype.name, [Node(value.item())])


def _apply(name: str, *operands: Any) -> Value:
    return Value(Node.call(name, list(map(_node, operands))))


def _reduce(name: str, a: Any, axis: int | None = None, *, keepdims: bool = False, dtype: None = None) -> Value:
    if dtype is not None or isinstance(axis, tuple):
        raise TypeError(f"`{name}` can be traced over one axis or over all, and without `dtype`")
    return Value(_node(a).reduce(name, axis, keepdims))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for name, bound in [("max", a_min), ("max", min), ("min", a_max), ("min", max)]:
        a = a if bound is None else _apply(name, a, bound)
    return a


def _round(a: Any, decimals: int = 0) -> Value:
    if decimals == 0:
        return _apply("round", a)
    scale = 10.0 ** abs(decimals)
    rounded: Value = _apply("round", a * scale) / scale if decimals > 0 else _apply("round", a / scale) * scale
    return rounded


def _var(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Value:
    return _reduce("mean", _apply("abs2", a - _reduce("mean", a, axis, keepdims=True)), axis, keepdims=keepdims)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _apply("where", condition, choice, default)
    return default


def _logaddexp(x: Any, y: Any) -> Value:
    gap = _apply("where", x == y, 0, -abs(x - y))
    return _apply("add", np.maximum(x, y), np.log1p(np.exp(gap)))


# NumPy's and SciPy's functions that are not ufuncs with the name of one of the language's operations.
_COMPOSITES: dict[str, Callable[..., Any]] = {
    **{
        name: functools.partial(_apply, name) for name in ["where", "real", "imag", "angle", "fix", "conj", "conjugate"]
    },
    "astype": lambda x, dtype: _apply(np.dtype(dtype).name, x),
    "clip": _clip,
    "round": _round,
    "around": _round,
    "select": _select,
    "var": _var,
    "std": lambda *args, **kwargs: np.sqrt(_var(*args, **kwargs)),
    "copy": lambda x: Value(x.node),
    "positive": lambda x: Value(x.node),
    "reciprocal": lambda x: 1 / x,
    "float_power": lambda x, y: _apply("pow", _apply("like", _apply("f64", 0), x), y),
    "divmod": lambda x, y: (x // y, x % y),
    "heaviside": lambda x, y: _apply("where", x == 0, y, np.maximum(np.sign(x), 0.0)),
    "sinc": lambda x: _apply("where", x == 0, 1, np.sin(np.pi * x) / (np.pi * x)),
    "logaddexp": _logaddexp,
    "polyval": lambda p, x: functools.reduce(lambda value, coefficient: value * x + coefficient, p),
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "zeros_like": lambda x: _apply("where", True, 0, x),
    "ones_like": lambda x: _apply("where", True, 1, x),
}


def compile_function(source: Callable[..., Any], options: Options) -> Function:
    names, defaults, keywords = _parameters(source)
    several = False

    def body(nodes: list[Node]) -> list[Node]:
        nonlocal several
        values = dict(zip(names, map(Value, nodes), strict=True))
        named = {name: values.pop(name) for name in keywords}
        result = source(*values.values(), **named)
        several = isinstance(result, (tuple, list))
        return list(map(_node, result if several else [result]))

    traced = _native.trace(names, body, options)
    compiled = traced._with_form([()] * len(traced.outputs), several, defaults=defaults)
    functools.update_wrapper(compiled, source, updated=())
    return compiled


def _parameters(source: Callable[..., Any]) -> tuple[list[str], dict[str, Any], list[str]]:
    """The parameters that are inputs, their defaults, and those of them to pass by name.

    A parameter whose default is not a number is an option of the function, and keeps that default.
    """
    if isinstance(source, np.ufunc):
        return list("xyz"[: source.nin]), {}, []
    names, defaults, keywords = [], {}, []
    skipped = False
    for name, parameter in inspect.signature(source).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(f"a traced function must name each of its inputs, and this one takes `{parameter}`")
        if parameter.default is not parameter.empty:
            if not isinstance(parameter.default, (int, float, complex, np.number)):
                skipped = True
                continue
            defaults[name] = parameter.default
        names.append(name)
        if skipped or parameter.kind == parameter.KEYWORD_ONLY:
            keywords.append(name)
    return names, defaults, keywords


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    """Inlines a compiled function that a traced one calls."""
    if out is not None or settings != Settings():
        raise TypeError("`out`, `seed` and `shape` cannot be given inside a traced function")
    outputs = map(Value, function._apply(list(map(_node, values))))

    def entries(axes: tuple[int, ...]) -> Any:
        return tuple(entries(axes[1:]) for _ in range(axes[0])) if axes else next(outputs)

    return list(map(entries, function._form[0]))
