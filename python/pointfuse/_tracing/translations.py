"""Python's operators, and NumPy's and SciPy's functions, as operations of the language. Both tracers use these."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._compile import compile
from .._native import Function, Node, tuple_functions

# Each of Python's operators, and NumPy's name for it.
ARITHMETIC = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"}
ARITHMETIC |= {"mod": "mod", "pow": "power", "lshift": "left_shift", "rshift": "right_shift", "matmul": "matmul"}
ARITHMETIC |= {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
COMPARISONS = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal"}
COMPARISONS |= {"ne": "not_equal"}
UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}


def node(value: Any) -> Node:
    """A node as it is, or the constant for a number."""
    if isinstance(value, Node):
        return value
    if not isinstance(value, (np.generic, np.ndarray)):
        return Node(value)
    if value.ndim > 0 or type(value) is not np.ndarray and isinstance(value, np.ndarray):
        raise TypeError("a traced function cannot capture an array: make it a parameter")
    return Node.call(value.dtype.name, [Node(value.item())])


def apply(name: str, *operands: Any) -> Node:
    """The language's operation with this name."""
    return Node.call(name, [operand if type(operand) is Node else node(operand) for operand in operands])


@functools.cache
def _parsed(text: str, count: int) -> Function:
    return compile(text, list("xyz"[:count]), backend="cpu")


def formula(text: str, *operands: Any) -> Node:
    """The result of a formula whose inputs are `x`, `y` and `z`."""
    return _parsed(text, len(operands))._apply(list(map(node, operands)))[0]


def broadcast(value: Any, like: Any) -> Node:
    """The value, with the axes of another as well as its own."""
    return formula("where(isnan(y), x, x)", value, like)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Node:
    for name, bound in [("max", a_min), ("max", min), ("min", a_max), ("min", max)]:
        a = a if bound is None else apply(name, a, bound)
    return node(a)


def clip_as_pandas(a: Any, a_min: Any = None, a_max: Any = None, *, sorts: bool) -> Node:
    """pandas ignores a bound that is NaN. If `sorts`, it swaps bounds that are the wrong way round."""
    if sorts and a_min is not None and a_max is not None:
        a_min, a_max = formula("where(x > y, y, x)", a_min, a_max), formula("where(x > y, x, y)", a_min, a_max)
    for text, bound in [("where(x < y, y, x)", a_min), ("where(x > y, y, x)", a_max)]:
        a = a if bound is None else formula(text, a, bound)
    return node(a)


def _round(a: Any, decimals: int = 0) -> Node:
    return apply("round", a, operator.index(decimals))


MOST_EXACT_DIGITS = 22
"""A `float64` holds the powers of ten up to this one exactly, which `round_as_python` needs."""


def round_as_python(number: Any, digits: int) -> Node:
    """Python rounds the exact value, so a product that only rounds to a half is no tie."""
    text = """product = x*y; lost = fma(x, y, -product); nearest = round(product)
        nearest = where(abs(product - nearest) == 0.5 and lost != 0, product + sign(lost)/2, nearest)
        where(abs(product) < 2^53, nearest/y, x)"""
    return formula(text, number, 10.0**digits)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Node:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = apply("where", condition, choice, default)
    return node(default)


def _polyval(p: Any, x: Any) -> Node:
    first, *rest = p
    if not rest:
        return broadcast(first, x)
    return node(functools.reduce(lambda value, term: apply("add", apply("multiply", value, x), term), rest, first))


def _like(name: str) -> Callable[..., Node]:
    return lambda a, dtype=None: apply(name, a if dtype is None else apply(np.dtype(dtype).name, a))


def _lambertw(x: Any, branch: Any, _tolerance: float = 0) -> Node:
    """SciPy's is complex. Off the real branches it is NaN here."""
    w = apply("lambertw", x, branch if isinstance(branch, Node) else int(branch))
    return formula("complex(x, where(isnan(x), x, 0))", w)


def _each_result(name: str, *operands: Any) -> tuple[Node, ...]:
    return tuple(apply(result, *operands) for result in SEVERAL_RESULTS[name])


SEVERAL_RESULTS = dict(tuple_functions(), divmod=["floor_divide", "mod"])
"""For each ufunc that has several results, the operations that give them."""

_NAMESAKES = ["where", "real", "imag", "angle", "fix", "conj", "conjugate", "copy", "nan_to_num", "sinc", "i0"]

ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(apply, name) for name in _NAMESAKES},
    **{name: functools.partial(_each_result, name) for name in SEVERAL_RESULTS},
    "astype": lambda x, dtype: apply(np.dtype(dtype).name, x),
    "clip": _clip,
    "round": _round,
    "around": _round,
    "select": _select,
    "polyval": _polyval,
    "zeros_like": _like("zeros_like"),
    "ones_like": _like("ones_like"),
    "positive": node,
    "reciprocal": lambda x: formula("1 / x", x),
    "float_power": lambda x, y: formula("like(f64(0), x) ** y", x, y),
    "heaviside": lambda x, y: formula("where(x == 0, y, max(sign(x), 0.0))", x, y),
    "_riemann_zeta": functools.partial(apply, "zeta"),
    "_zeta": functools.partial(apply, "hurwitz_zeta"),
    "_lambertw": _lambertw,
    "yn": lambda n, x: formula("yv(trunc(x), y)", n, x),
    "kn": lambda n, x: formula("kv(trunc(x), y)", n, x),
    "erfcinv": lambda x: formula("-ndtri(x / 2) * sqrt(0.5)", x),
}
"""The element-wise functions, apart from ufuncs that have the name of one of the language's operations."""


def operation(name: str, *operands: Any, **options: Any) -> Any:
    """The element-wise function that NumPy or SciPy has under this name."""
    return ELEMENTWISE[name](*operands, **options) if name in ELEMENTWISE else apply(name, *operands)


RENAMED_REDUCTIONS = {"min": "amin", "max": "amax"}
"""NumPy's reductions that the language has under another name."""

COMBINING = {"sum": "add", "prod": "multiply", "amin": "minimum", "amax": "maximum"}
"""For each reduction that takes an `initial` value, the ufunc that combines two of its terms."""

REDUCING_UFUNCS = {ufunc: name for name, ufunc in COMBINING.items()} | {"logical_or": "any", "logical_and": "all"}
"""The reduction that `ufunc.reduce` is."""
