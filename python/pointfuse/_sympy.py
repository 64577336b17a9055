"""The shape of SymPy's results and the names of its inputs. The expressions themselves are walked in Rust."""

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


def _natural(name: str) -> list[Any]:
    """Sorts as the alphabet does, but `x2` before `x10`."""
    return [[int(part) if at % 2 else part.lower() for at, part in enumerate(re.split(r"(\d+)", name))], name]


class _Names:
    """Names the objects that stand for inputs. Symbols with one name are one input, except dummies."""

    def __init__(self, listed: list[Any]) -> None:
        self._known: dict[Any, str] = {}
        self._dummies: set[str] = set()
        self._listed = set(listed)
        self.listed = [value if isinstance(value, str) else self.of(value) for value in listed]

    def of(self, value: Any) -> str:
        if value not in self._known:
            self._known[value] = self._new(value)
        return self._known[value]

    def _new(self, value: Any) -> str:
        if isinstance(value, sympy.Dummy):
            name = str(value)
            while name in self._dummies:
                name += "_"
            self._dummies.add(name)
            return name
        if isinstance(value, sympy.Symbol):
            return str(value.name)
        if isinstance(value, (AppliedUndef, sympy.Derivative)) and value not in self._listed:
            raise TypeError(f"`{value}` cannot be compiled: work it out with `.doit()`, or list it among `inputs`")
        return str(value)
