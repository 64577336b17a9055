"""The operators, methods and attributes of traced values, and the built-in functions that treat them specially."""

import builtins
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._halves import kind_of
from . import builders, calls, functions, indexing, reductions
from .elementwise import as_python, call_ufunc, choose, operate
from .functions import FOLLOWED
from .real import can_be_real, changed_at_each_call, real, settled
from .refusals import OUTSIDE, THREAD, refuse
from .translations import ARITHMETIC, COMPARISONS, MOST_EXACT_DIGITS, UNARY
from .values import (
    DTYPES_OF_NUMBERS,
    TracedArray,
    TracedScalar,
    TracedSelection,
    TracedValue,
    active,
    cast,
    node_of,
    refuse_selection,
    scalar,
)

# A product of matrices is not element-wise, so it has methods of its own.
_ARITHMETIC = {name: ufunc for name, ufunc in ARITHMETIC.items() if name != "matmul"} | {"divmod": "divmod"}
OPERATORS = {*_ARITHMETIC, *[f"r{name}" for name in _ARITHMETIC], *COMPARISONS, *UNARY, "matmul", "rmatmul"}

_NUMERIC = (TracedValue, int, float, complex, np.generic, np.ndarray, list, tuple, range)
_AS_FUNCTIONS = {*reductions.PARAMETERS, *FOLLOWED, "argsort", "put"} & set(dir(np.ndarray))


def _give(classes: type | tuple[type, ...], name: str = "") -> Callable[[Any], Any]:
    """A decorator that makes a function a method of these classes, under this name or else its own."""

    def add(method: Any) -> Any:
        for kind in classes if isinstance(classes, tuple) else (classes,):
            setattr(kind, name or getattr(method, "fget", method).__name__, method)
        return method

    return add


_ARRAYS = (TracedArray, TracedSelection)


def _add_operator(name: str, ufunc: Any) -> None:
    plain = divmod if name == "divmod" else getattr(operator, f"__{name}__")

    def binary(self: Any, other: Any, is_reflected: bool = False) -> Any:
        if not isinstance(other, _NUMERIC):
            # An array is compared with None element by element, and a number may meet a class such as `Fraction`.
            if other is None and name in ("eq", "ne") and self.ndim:
                return FOLLOWED["full_like"](self, name == "ne", bool)
            if type(self) is not TracedScalar or other is None or name != "mul" and isinstance(other, str):
                return NotImplemented
        elif not (type(self) is TracedScalar and isinstance(other, (list, tuple, range)) and _repeats(self, name)):
            return operate(ufunc, plain, (other, self) if is_reflected else (self, other))
        return plain(other, real(self)) if is_reflected else plain(real(self), other)

    if name in UNARY:
        _give(TracedValue, f"__{name}__")(lambda self: operate(ufunc, plain, (self,)))
        return
    _give(TracedValue, f"__{name}__")(binary)
    if name in _ARITHMETIC:
        _give(TracedValue, f"__r{name}__")(lambda self, other: binary(self, other, True))
        _give(_ARRAYS, f"__i{name}__")(lambda self, other: call_ufunc(ufunc, (self, other), out=self))


def _repeats(number: TracedScalar, name: str) -> bool:
    """Whether an operator between a number and a list is Python's own, as in `[0] * n`."""
    return number.is_python or name == "mul"


for _name, _ufunc in (_ARITHMETIC | COMPARISONS | UNARY).items():
    _add_operator(_name, getattr(np, _ufunc))

_METHODS: dict[str, Callable[..., Any]] = {
    "__matmul__": reductions.matmul,
    "__rmatmul__": lambda self, other: reductions.matmul(other, self),
    "__imatmul__": lambda self, other: reductions.matmul(self, other, out=self),
    "__array_ufunc__": lambda self, ufunc, method, /, *args, **kwargs: calls.call_method_of_ufunc(
        ufunc, method, args, kwargs
    ),
    "__array_function__": lambda self, function, types, args, kwargs: calls.call(function, args, kwargs),
    "__array_namespace__": lambda self, api_version=None: active().outside.from_library(np),
    "__array__": lambda self, dtype=None, copy=None: (
        np.array(real(self), dtype, copy=True) if copy else np.asarray(real(self), dtype)
    ),
    "__copy__": lambda self: self if type(self) is TracedScalar else self.copy("K"),
    "__deepcopy__": lambda self, memo: self.__copy__(),
    "__contains__": lambda self, value: bool((self == value).any()),
    "__float__": lambda self: float(_single(self)),
    "__complex__": lambda self: complex(_single(self)),
    "__int__": lambda self: int(_single(self)),
    "__index__": lambda self: operator.index(_single(self)),
    "__floor__": lambda self: calls.call(math.floor, (self,), {}),
    "__ceil__": lambda self: calls.call(math.ceil, (self,), {}),
    "__trunc__": lambda self: calls.call(math.trunc, (self,), {}),
    "copy": lambda self, order="C": self if type(self) is TracedScalar else FOLLOWED["copy"](self, order),
    "flatten": lambda self, order="C": functions.ravel(self, order).copy(),
    "reshape": lambda self, *shape, **options: functions.reshape(
        self, shape[0] if len(shape) == 1 else shape, **options
    ),
    "transpose": lambda self, *axes: functions.transpose(
        self, axes[0] if len(axes) == 1 and not np.isscalar(axes[0]) else axes or None
    ),
    "astype": functions.astype,
    "conj": lambda self: self if self.dtype.kind != "c" else operate(np.conjugate, complex.conjugate, (self,)),
    "conjugate": lambda self: self.conj(),
    "fill": lambda self, value: indexing.assign_all(self, value),
    "sort": lambda self, *args, **kwargs: changed_at_each_call(self, lambda x: x.sort(*args, **kwargs)),
    "tolist": lambda self: (
        [item.tolist() if isinstance(item, TracedValue) else item.item() for item in self]
        if self.ndim
        else as_python(self)
    ),
    "to_device": lambda self, device: self,
}
_ATTRIBUTES: dict[str, Callable[[Any], Any]] = {
    "T": functions.transpose,
    "mT": lambda self: self.swapaxes(-1, -2),
    "size": lambda self: math.prod(self.shape),
    "itemsize": lambda self: self.dtype.itemsize,
    "nbytes": lambda self: self.size * self.itemsize,
    "device": lambda self: "cpu",
}
for _name, _method in _METHODS.items():
    _give(TracedValue, _name)(_method)
for _name, _method in _ATTRIBUTES.items():
    _give(TracedValue, _name)(property(_method))
for _name in ["real", "imag"]:
    _give(TracedValue, _name)(
        property(FOLLOWED[_name], lambda self, value, name=_name: indexing.assign_all(getattr(self, name), value))  # type: ignore[misc]
    )

_give(TracedArray, "__getitem__")(indexing.get)
_give(TracedArray, "__setitem__")(indexing.assign)
_give(TracedSelection, "__getitem__")(indexing.get_selected)
_give(TracedSelection, "__setitem__")(indexing.assign_selected)
_give(TracedScalar, "__getitem__")(lambda self, index: functions.asarray(self)[index])
_give(TracedScalar, "__hash__")(lambda self: hash(real(self)))
_give(_ARRAYS, "__hash__")(None)
_give(TracedSelection, "__len__")(lambda self: real(self.shape[0]))


@_give(TracedValue, "__getattr__")
def _attribute(self: Any, name: str) -> Any:
    if name in _AS_FUNCTIONS:
        return lambda *args, **kwargs: calls.call(getattr(np, name), (self, *args), kwargs)
    if name.startswith("_") or not hasattr(self.plain_class, name):
        raise AttributeError(f"'{self.plain_class.__name__}' object has no attribute '{name}'")
    if type(self) is TracedScalar:
        return getattr(real(self), name)
    refuse(f"an array's `{name}` cannot be compiled", OUTSIDE)


@_give(TracedValue, "__setattr__")
def _set_attribute(self: Any, name: str, value: Any) -> None:
    try:
        object.__setattr__(self, name, value)
    except AttributeError:
        refuse(f"setting an array's `{name}` cannot be compiled", "make a new array, as in `x = x.reshape(...)`")


@_give(TracedValue)  # type: ignore[misc]
@property
def shape(self: Any) -> tuple[Any, ...]:
    if type(self) is TracedScalar:
        return ()
    active().has_seen_sizes = True
    if type(self) is TracedArray:
        return self.place.shape
    count = reductions.reduce("count_nonzero", TracedArray(active().hold(self.mask)))
    return (as_python(count), *self.full.shape[len(self.mask.shape) :])


class _Flags:
    def __init__(self, array: TracedArray) -> None:
        active().has_seen_sizes = True
        self.c_contiguous = self.contiguous = not array.part and array.place.is_packed()
        self.f_contiguous = not array.part and array.place.is_packed(range(array.ndim)[::-1])
        self.fnc = self.f_contiguous and not self.c_contiguous

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name.lower())

    def __getattr__(self, name: str) -> Any:
        refuse(f"an array's flag `{name}` cannot be compiled", OUTSIDE)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "writeable":
            self.__getattr__(name)
        vars(self)[name] = value


_give(TracedArray, "flags")(property(_Flags))


@_give(TracedArray)
def __len__(self: Any) -> int:
    if not self.ndim:
        raise TypeError("len() of unsized object")
    return self.shape[0]  # type: ignore[no-any-return]


@_give(TracedValue)
def __iter__(self: Any) -> Any:
    if type(self) is TracedSelection:
        return iter(real(self)) if can_be_real(self) else refuse_selection("a loop over a selection")
    if not self.ndim:
        raise TypeError(f"'{self.plain_class.__name__}' object is not iterable")

    def rows() -> Iterator[Any]:
        for at in range(self.shape[0]):
            active().count()
            yield self[at]

    return rows()


def _check_single(value: Any, advice: str) -> None:
    if value.ndim and (type(value) is TracedSelection or value.size != 1):
        refuse("this needs a single number, and has an array", advice)


def _single(value: Any, is_branch: bool = False) -> Any:
    _check_single(value, "write NumPy's functions for those of `math`, and `astype` for `int` and `float`")
    return real(value[(0,) * value.ndim] if type(value) is TracedArray else value, is_branch)


@_give(TracedValue)
def __bool__(self: Any) -> bool:
    _check_single(self, "write `np.where` for `if`, `&` and `|` for `and` and `or`, and `np.maximum` for `max`")
    return bool(_single(self.astype(bool), is_branch=True))


@_give(TracedValue)
def item(self: Any, *index: Any) -> Any:
    if not index and self.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    if not index:
        return as_python(self)
    if len(index) > 1:
        return as_python(self[index])
    return as_python(self[index[0]] if type(index[0]) is tuple else self.ravel()[index[0]])


@_give(TracedValue)
def __round__(self: Any, ndigits: Any = None) -> Any:
    if ndigits is None and type(self) is TracedScalar:
        return as_python(FOLLOWED["round"](self), int)
    if type(self) is not TracedScalar or not self.is_python:
        return FOLLOWED["round"](self, ndigits or 0)
    if self.plain_class is not float or not 0 <= (ndigits := operator.index(ndigits)) <= MOST_EXACT_DIGITS:
        return round(real(self), ndigits)
    return scalar(active().map((builders.rounded, ndigits, True), [self.node], self.dtype), is_python=True)


def _shown(self: Any, show: Callable[[Any], str]) -> str:
    if self._trace is not THREAD.trace:
        return "<a value of a call that was traced>"
    return f"<array of {self.dtype}>" if self.ndim else show(real(self))


_give(TracedValue, "__repr__")(lambda self: _shown(self, repr))
_give(TracedValue, "__str__")(lambda self: _shown(self, str))
_give(TracedValue, "__format__")(lambda self, form: _shown(self, lambda value: format(value, form)))


# Built-in functions


def _convert(kind: type, *args: Any, **kwargs: Any) -> Any:
    args = tuple(map(settled, args))
    if kind is complex and len(args) == 2 and any(isinstance(part, TracedValue) for part in args):
        parts = [node_of(_convert(float, part)) for part in args]
        return scalar(active().map((builders.operation, "complex"), parts, DTYPES_OF_NUMBERS[complex]), is_python=True)
    if len(args) != 1 or not isinstance(args[0], TracedValue) or args[0].dtype.kind == "c" and kind is not complex:
        return kind(*args, **kwargs)
    _check_single(args[0], f"write `.astype({kind.__name__})`")
    return as_python(args[0], kind)


def _extreme(name: str, *args: Any, **kwargs: Any) -> Any:
    """`min` or `max`. Among numbers of one kind it needs no branch."""
    if len(args) == 1 and not kwargs and isinstance(args[0], _ARRAYS) and args[0].ndim == 1:
        x = args[0]
        if type(x) is TracedSelection or kind_of(x.dtype) != "f":
            return reductions.call(name, x)
        # Python's passes over NaN, unless that comes first.
        return functions.where(x[0] != x[0], x[0], reductions.call(f"nan{name}", x))[()]
    if len(args) == 1 and isinstance(args[0], (list, tuple)) and len(args[0]) > 1:
        args = tuple(args[0])
    args = tuple(map(settled, args))
    classes = {getattr(value, "plain_class", type(value)) for value in args}
    is_one_kind = len(classes) == 1 and np.ndarray not in classes or classes <= {float, np.float64}
    if kwargs or len(args) < 2 or not is_one_kind or not any(type(value) is TracedScalar for value in args):
        return getattr(builtins, name)(*args, **kwargs)
    best = args[0]
    for value in args[1:]:
        is_better, node = node_of(value < best if name == "min" else value > best), node_of(best)
        best = scalar(
            choose(is_better, cast(node_of(value), node.dtype), node, node.dtype), classes <= {*DTYPES_OF_NUMBERS}
        )
    return best


def _total(name: str, iterable: Any, /, *start: Any, **kwargs: Any) -> Any:
    """`sum`, `any` or `all`."""
    is_long = type(iterable) is TracedSelection or type(iterable) is TracedArray and iterable.ndim and len(iterable) > 4
    if not is_long or start or kwargs or name != "sum" and iterable.ndim > 1:
        return getattr(builtins, name)(iterable, *start, **kwargs)
    total = reductions.call(name, iterable, 0)
    return total if name == "sum" else as_python(total)


BUILTINS: dict[Any, Callable[..., Any]] = {kind: functools.partial(_convert, kind) for kind in (int, float, complex)}
BUILTINS |= {function: functools.partial(_extreme, function.__name__) for function in (min, max)}
BUILTINS |= {function: functools.partial(_total, function.__name__) for function in (sum, any, all)}
BUILTINS[len] = lambda value, /: value.shape[0] if type(value) is TracedSelection else len(value)
"""What a traced function calls in the place of each."""
