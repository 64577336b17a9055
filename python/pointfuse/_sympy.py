"""The shape of SymPy's results and the names of its inputs. The expressions themselves are walked in Rust."""

import cmath
import re
from typing import Any

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from . import _native
from ._compile import Options
from ._native import Function

_ARRAYS = (sympy.MatrixBase, sympy.MatrixExpr, sympy.NDimArray)
_SEQUENCES = (list, tuple, sympy.Tuple)
# Enough for rounding to `float64` to give the nearest number.
_DIGITS = 30


def compile_expressions(source: Any, inputs: Any, options: Options) -> Function:
    several = isinstance(source, _SEQUENCES)
    results = [_entries(result) for result in (source if several else [source])]
    expressions = [(entry, shape != ()) for shape, entries in results for entry in entries]
    if isinstance(inputs, (set, frozenset)):
        raise TypeError("`inputs` must be in an order, which a set is not")
    is_single = isinstance(inputs, (str, sympy.Symbol, sympy.IndexedBase, sympy.MatrixSymbol))
    given = [] if inputs is None else [inputs] if is_single else inputs
    arguments = [((), [own]) if isinstance(own, sympy.MatrixSymbol) else _entries(own) for own in given]
    listed = [entry for _, entries in arguments for entry in entries]
    names = _Names(listed)

    def order(found: list[str]) -> list[str]:
        return sorted(found, key=_natural) if inputs is None else names.listed

    groups = [None if shape == () else len(entries) for shape, entries in arguments]
    compiled = _native.from_sympy(expressions, names.of, set(listed), order, options)
    return compiled._with_form([shape for shape, _ in results], several, groups)


def _entries(value: Any) -> tuple[tuple[int, ...], list[Any]]:
    """The shape of a matrix, an array, nested lists or a single expression, and its entries in row-major order."""
    if isinstance(value, sympy.MatrixExpr):
        value = value.as_explicit()
    if isinstance(value, _ARRAYS):
        value = value.tolist()
    if not isinstance(value, _SEQUENCES):
        return (), [value.item() if isinstance(value, np.number) else value]
    rows = [_entries(row) for row in value]
    if len({shape for shape, _ in rows}) != 1:
        raise ValueError("a list inside a list, like a matrix, must have rows of one length and cannot be empty")
    return (len(rows), *rows[0][0]), [entry for _, entries in rows for entry in entries]


def value_of(constant: Any) -> complex | None:
    """The value of an expression without symbols, unless it is not a finite number."""
    if not isinstance(constant, sympy.Expr):
        return None
    try:
        value = complex(constant.evalf(_DIGITS))
    except (TypeError, ValueError, ArithmeticError):
        return None
    return value if cmath.isfinite(value) else None


def equivalent(value: Any) -> Any:
    """Something to compile in the place of an object: its number if it is a constant, or its entries written out."""
    if isinstance(value, (sympy.Trace, sympy.Determinant)):
        return value.func(value.arg.as_explicit()).doit()
    number = value_of(value) if isinstance(value, sympy.Expr) and not value.free_symbols else None
    return number if number is None or number.imag else number.real


def array_and_indices(element: Any) -> tuple[Any, bool, list[Any]]:
    """The array that an element is of, whether that is a matrix of one row or column, and the indices within it."""
    array, *indices = element.args
    if not isinstance(array, (sympy.IndexedBase, sympy.MatrixSymbol)):
        raise TypeError(f"`{element}` cannot be compiled: work it out with `.doit()`")
    if isinstance(array, sympy.MatrixSymbol) and 1 in array.shape:
        return array, True, [indices[0] + indices[1]]
    return array, False, indices


def limits_of(series: Any) -> list[tuple[Any, ...]]:
    """The variable and the two ends of each loop of a `Sum` or a `Product`."""
    if any(end.is_infinite for _, *ends in series.limits for end in ends):
        raise TypeError(f"`{series}` cannot be compiled: give it a last term, or work it out with `.doit()`")
    return list(map(tuple, series.limits))


def _natural(name: str) -> list[Any]:
    """Sorts as the alphabet does, but `x2` before `x10`."""
    return [[int(part) if at % 2 else part.lower() for at, part in enumerate(re.split(r"(\d+)", name))], name]


class _Names:
    """Names the objects that stand for inputs.

    Each object among `inputs` is an input of its own. Any other is the input with its name, whatever its assumptions.
    """

    def __init__(self, listed: list[Any]) -> None:
        self._known: dict[Any, str] = {}
        self._taken = {value for value in listed if isinstance(value, str)}
        self._shared: set[str] = set()
        """The names that more than one listed object or dummy has."""
        self._readers: dict[str, Any] = {}
        """The object that stands for each name in the expressions."""
        self.listed = [value if isinstance(value, str) else self._distinct(value) for value in listed]

    def of(self, value: Any) -> str:
        """The input for an object in the expressions."""
        if value in self._known or isinstance(value, sympy.Dummy):
            name = self._distinct(value)
        elif isinstance(value, (AppliedUndef, sympy.Derivative)):
            raise TypeError(f"`{value}` cannot be compiled: work it out with `.doit()`, or list it among `inputs`")
        else:
            name = _printed(value)
        is_ambiguous = name in self._shared and value not in self._known
        if is_ambiguous or self._readers.setdefault(name, value) != value:
            raise TypeError(
                f"two different symbols are named `{name}`, perhaps with other assumptions: "
                "use one of them throughout, or list both among `inputs`"
            )
        return name

    def _distinct(self, value: Any) -> str:
        """A name that no other listed object or dummy has."""
        if value not in self._known:
            name = _printed(value)
            while name in self._taken:
                self._shared.add(name)
                name += "_"
            self._taken.add(name)
            self._known[value] = name
        return self._known[value]


def _printed(value: Any) -> str:
    return str(value.name if isinstance(value, sympy.Symbol) and not isinstance(value, sympy.Dummy) else value)
