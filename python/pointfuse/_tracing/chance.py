"""Finds the sources of chance that a Python function may use. A trace would freeze whatever they gave."""

import functools
import itertools
import pickle
import random
import re
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .._lazy import is_subclass
from .._native import Function

DRAWS = (
    "the function draws random numbers or changes from call to call, and a trace would freeze one call: "
    "make the draws a parameter, or write `normal()` or `uniform()` in a formula"
)

# Names that suggest a generator made on the spot, or a clock. A false alarm costs only a second trace.
_SUSPECT = re.compile(r"(^|[._])u?rand|Random|rng|^rvs$|^secrets$|^uuid|^(date)?time$|_counter|^evaluate$")
# The search gives up on what is further away than so many objects, or so many items into a container.
_MOST_OBJECTS = 5000
_MOST_ITEMS = 16
# Attributes that are used without being named: those of calls, and PyTorch's and SciPy's shared generators.
_IMPLICIT = {"__call__", "__wrapped__", "default_generator", "_random_state"}
# The search does not read these libraries' code.
_LIBRARIES = {"numpy", "scipy", "torch", "pointfuse", *sys.stdlib_module_names}
_INERT = (int, float, complex, str, bytes, type(None))


class Chance:
    """What a function can reach through the names in its code, and in the code of the functions that it reaches."""

    def __init__(self, function: Any) -> None:
        self.is_possible = False
        """Whether two calls may differ."""
        self._generators: list[Any] = []
        self._names: set[str] = set()
        self._namespaces: list[dict[str, Any]] = []
        self._seen: dict[int, Any] = {}
        found = [function]
        while found and len(self._seen) < _MOST_OBJECTS:
            for value in found:
                if not isinstance(value, _INERT) and id(value) not in self._seen and len(self._seen) < _MOST_OBJECTS:
                    self._seen[id(value)] = value
                    found.extend(self._visit(value))
            # An attribute may be read by code that was found after its owner.
            names = self._names | _IMPLICIT
            named = (space[name] for space in self._namespaces for name in names if name in space)
            found = [value for value in named if not isinstance(value, _INERT) and id(value) not in self._seen]
        self.is_possible |= bool(self._generators) or any(map(_SUSPECT.search, self._names))

    def states(self) -> bytes:
        """The states of the generators. A draw changes them, even if it repeats the last one's value."""
        return pickle.dumps(list(map(_state, self._generators)))

    def _visit(self, value: Any) -> Iterable[Any]:
        """Takes note of an object, and gives those that it leads to at once."""
        if callable(value):
            self.is_possible |= bool(_SUSPECT.search(str(getattr(value, "__name__", ""))))
        if _state(value) is not None:
            self._generators.append(value)
        elif type(value) is Function:
            self.is_possible |= value._is_random
        elif isinstance(value, FunctionType):
            return self._visit_function(value)
        elif isinstance(value, MethodType):
            return value.__self__, value.__func__
        elif isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        elif isinstance(value, (tuple, list, dict)):
            return list(itertools.islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS))
        elif isinstance(value, type):
            self._namespaces.extend(dict(vars(base)) for base in value.__mro__[:-1])
        elif isinstance(value, ModuleType):
            self._namespaces.append(vars(value))
        elif isinstance(getattr(value, "__dict__", None), dict):
            self._namespaces.append(value.__dict__)
            return type(value), getattr(value, "__self__", None)
        elif callable(value):
            return [getattr(value, "__self__", None)]
        return ()

    def _visit_function(self, function: FunctionType) -> Iterator[Any]:
        if str(function.__globals__.get("__name__")).partition(".")[0] in _LIBRARIES:
            return
        names = set(_names_in(function.__code__))
        self._names |= names
        yield from (function.__defaults__, function.__kwdefaults__)
        # A name that is not a global may be a module that the function imports.
        yield from (function.__globals__.get(name, sys.modules.get(name)) for name in names)
        for cell in function.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:
                pass  # The variable has no value yet.


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _state(value: Any) -> Any:
    """The state of a generator of Python's, NumPy's or PyTorch's, or None for any other object."""
    if isinstance(value, random.Random):
        return random.Random.getstate(value)
    if is_subclass(type(value), "numpy.random", "Generator"):
        return value.bit_generator.state
    if is_subclass(type(value), "numpy.random", "RandomState"):
        return value.get_state(legacy=False)
    return value.get_state().tolist() if is_subclass(type(value), "torch", "Generator") else None
