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
    is_single = isinstance(inputs, (str, sympy.Symbol))
    arguments = [_entries(argument) for argument in ([] if inputs is None else [inputs] if is_single else inputs)]
    names = _Names([entry for _, entries in arguments for entry in entries])

    def order(found: list[str]) -> list[str]:
        return sorted(found, key=_natural) if inputs is None else names.listed

    groups = [None if shape == () else len(entries) for shape, entries in arguments]
    compiled = _native.from_sympy(expressions, names.of, order, options)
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
