"""All that a function reaches from outside its own code: arguments, global variables, closures and attributes.

The trace runs a copy of the function whose every way out leads here. Each object that it reads gets a *guard*, which
says how a later call finds the object and what it must be like, and the function gets a traced value or a stand-in.
"""

import builtins
import dis
import enum
import functools
import itertools
import os
import sys
from collections.abc import Callable, Mapping
from numbers import Number
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .._native import Function
from . import methods
from .calls import Library
from .graph import ARGUMENT, CAPTURED, Trace
from .objects import ABSENT, Appender, Module, NumberList, NumberTuple, StandIn, built_ins, real_of
from .places import Buffer, Place
from .real import real
from .refusals import SUPPORTED, refuse
from .values import DTYPES_OF_NUMBERS, TracedArray, TracedScalar, is_supported, traced_in

Path = tuple[Any, ...]
"""How to find an object: `given` and the object, or `position`, `item` or `attribute`, its owner's position and a key."""

# The first objects that are found are the arguments and the keywords, which have no guards.
_UNGUARDED = 2
_VALUES = (str, bytes, Number, np.generic, np.dtype, range, slice, frozenset, type(None), type(...))
_STANDARD_FOLDER = os.path.dirname(os.__file__)


def library_of(value: Any) -> str | None:
    """`numeric` for what belongs to NumPy, SciPy or `math`, and `standard` for the rest of Python's own and for ours."""
    owner = value.__self__ if isinstance(value, (MethodType, BuiltinFunctionType)) else value
    if isinstance(owner, np.ufunc) or type(owner).__module__.startswith("scipy.stats") and callable(owner):
        return "numeric"
    if isinstance(value, BuiltinFunctionType) and not isinstance(owner, (ModuleType, type(None))):
        return None
    if isinstance(value, FunctionType):
        return _library_named(str(value.__globals__.get("__name__")))
    if isinstance(value, (ModuleType, type, BuiltinFunctionType)):
        return _library_named(value.__name__ if isinstance(value, ModuleType) else str(value.__module__))
    is_function = callable(value) and (hasattr(value, "_implementation") or "cython" in type(value).__name__)
    is_maker = type(value).__module__.endswith("index_tricks_impl")
    return _library_named(str(value.__module__)) if is_function or is_maker else None


@functools.cache
def _library_named(module: str) -> str | None:
    top = module.partition(".")[0]
    if top in ("numpy", "scipy", "math"):
        return "standard" if module.startswith("numpy.random") else "numeric"
    file = getattr(sys.modules.get(top), "__file__", None) or _STANDARD_FOLDER
    return (
        "standard"
        if top == "pointfuse" or top in sys.stdlib_module_names and file.startswith(_STANDARD_FOLDER)
        else None
    )


@functools.lru_cache(maxsize=256)
def _callees(code: CodeType) -> frozenset[int]:
    """The offsets of the instructions that load a function in order to call it: they start where a call does."""
    starts = [(line, column) for line, _, column, _ in code.co_positions()]
    names = [dis.opname[operation] for operation in code.co_code[::2]]
    of_calls = {start for start, name in zip(starts, names) if name.startswith("CALL") and start[1] is not None}
    return frozenset(2 * at for at, start in enumerate(starts) if start in of_calls)


@functools.lru_cache(maxsize=256)
def _only_appends_to(code: CodeType, name: str) -> bool:
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("PUSH_NULL", "EXTENDED_ARG")]
    uses = [after.argval for step, after in itertools.pairwise(steps) if step.argval == name]
    return set(uses) == {"append"} and not any(isinstance(constant, CodeType) for constant in code.co_consts)


class _Globals(dict[str, Any]):
    """The global variables of a function's copy. The dictionary itself holds only those that the function assigns."""

    def __init__(self, outside: "Outside", real: dict[str, Any], is_users: bool) -> None:
        super().__init__(__builtins__=outside.builtins, __name__=real.get("__name__"))
        self.outside, self.real, self.is_users = outside, real, is_users
        self._read: dict[str, Any] = {}
        self._position: int | None = None

    def __missing__(self, name: str) -> Any:
        frame = sys._getframe(1)
        if name not in self.real:
            return self.outside.as_callee(vars(builtins)[name], frame)
        value = self.real[name]
        if not self.is_users:
            return self.outside.as_callee(self.outside.from_library(value), frame)
        if type(value) is list and _only_appends_to(frame.f_code, name):
            return Appender(self.outside, value, name)
        if name not in self._read:
            self._position = self._position or self.outside.given(self.real)
            self._read[name] = self.outside.read(("item", self._position, name), value, name)
        return self.outside.as_callee(self._read[name], frame)


class Outside:
    """What one call has read from outside the function, and what it has changed there.

    Without a trace, it only makes guards, and leaves arrays, numbers and libraries as they are.
    """

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], history: dict[str, Any]) -> None:
        self.trace: Trace | None = None
        self.found: list[Any] = [args, kwargs]
        self.guards: list[tuple[Path, tuple[Any, ...]]] = []
        """One for each object that is found, after the first two."""
        self.arrays: dict[int, Place] = {}
        self.numbers: dict[int, int] = {}
        """The origin of each number that is traced, by its position."""
        self.changes: list[Callable[[], Any]] = []
        """What the function does to the objects outside it, other than to arrays. It is done when the trace has ended."""
        self.is_reusable = True
        self.builtins = vars(builtins) | {"__import__": self._import}
        self._history = history
        """By name, the value that each captured number has had in every trace, or None if it has changed."""
        self._known: dict[int, tuple[int, Any]] = {}
        """The position of each object that has an identity, and what the function has for it, by its address."""
        self._stand_ins: dict[int, Any] = {}
        self._namespaces: dict[int, _Globals] = {}
        self._cells: dict[int, CellType] = {}
        self._watched: list[Callable[[], None]] = []
        """Each notes a change, if the function has made one to its copy of a container."""
        self._callees = built_ins(self)

    def note(self, path: Path, value: Any, *test: Any) -> int:
        """Adds a guard, and gives the position of its object."""
        self.guards.append((path, test))
        self.found.append(value)
        return len(self.found) - 1

    def retest(self, position: int, *test: Any) -> None:
        """Gives the guard of the object at this position another test."""
        path, _ = self.guards[position - _UNGUARDED]
        self.guards[position - _UNGUARDED] = path, test

    def given(self, value: Any) -> int:
        return self.note(("given", value), value, "is", value)

    def position_of(self, value: Any) -> int | None:
        """Where the object was found that the function has this in the place of."""
        return next((position for position, own in self._known.values() if own is value), None)

    def read(self, path: Path, value: Any, name: str, is_argument: bool = False) -> Any:
        """What the function gets for an object. `name` is how its code would spell it."""
        kind = type(value)
        if id(value) in self._known:
            position, own = self._known[id(value)]
            self.note(path, value, "is found", position)
            return own
        is_number = kind in (int, float, complex) or _is_numpy_number(value)
        if self.trace and is_number and (kind is not int or -(2**63) <= value < 2**63):
            # A captured number is a constant until it has been seen to change.
            if not is_argument and repr(self._history.setdefault(name, value)) != repr(value):
                self._history[name] = None
            if is_argument or self._history[name] is None:
                return self._number(self.trace, path, value)
        if isinstance(value, _VALUES):
            self.note(path, value, "equals", value)
            return value
        if kind is tuple and not is_argument and all(isinstance(item, (str, int, type(None))) for item in value):
            self.note(path, value, "is", value)
            return value
        library = library_of(value)
        if library or isinstance(value, (enum.Enum, Function)) and not hasattr(value, "_variants") or _is_kept(value):
            self.note(path, value, "is", value)
            return self.from_library(value) if library else value
        return self._read_object(path, value, name, is_argument)

    def _number(self, trace: Trace, path: Path, value: Any) -> TracedScalar:
        position = self.note(path, value, *(["integer"] if type(value) is int else ["class", type(value)]))
        origin = self.numbers[position] = CAPTURED << len(self.numbers) + 1
        if not isinstance(value, np.generic):
            return TracedScalar(trace.number(position, DTYPES_OF_NUMBERS[type(value)], origin), is_python=True)
        return TracedScalar(trace.load(Place.of(Buffer(value.dtype, ("scalar", position), origin), (), ())))

    def _read_object(self, path: Path, value: Any, name: str, is_argument: bool) -> Any:
        kind = type(value)

        def attribute(key: str) -> Any:
            return self.read(("attribute", position, key), getattr(value, key), f"{name}.{key}", is_argument)

        if isinstance(value, np.ndarray):
            return self._array(path, value, name, is_argument)
        if kind in (tuple, list, dict) or isinstance(value, tuple) and hasattr(value, "_make"):
            return self._container(path, value, name, is_argument)
        if kind is set:
            self.note(path, value, "equals", seen := set(value))
            own: Any = set(value)
            self._watched.append(
                lambda: None if own == seen else self.change(lambda: value.symmetric_difference_update(own ^ seen))
            )
            return own
        if hasattr(kind, "__array__") and not isinstance(value, type):
            if self.trace is None:
                # A formula cannot hold it, but may hold a number that is taken from it. So it is never taken to be the same.
                self.note(path, value, "absent")
                return value
            refuse(f"`{name}` is a {kind.__name__}, which cannot be compiled here", "use the NumPy array that it holds")
        position = self.note(
            path, value, *(["is", value] if isinstance(value, (type, ModuleType)) else ["class", kind])
        )
        if isinstance(value, FunctionType):
            return self.copy_of(value, position, is_argument)
        if isinstance(value, Function) or kind.__name__ == "_lru_cache_wrapper":
            return attribute("__wrapped__")
        if isinstance(value, MethodType) and isinstance(value.__func__, (FunctionType, Function)):
            return MethodType(attribute("__func__"), attribute("__self__"))
        if isinstance(value, functools.partial):
            return functools.partial(attribute("func"), *attribute("args"), **attribute("keywords"))
        is_compiled = kind.__name__ in ("method-wrapper", "cython_function_or_method")
        if is_compiled or isinstance(value, (BuiltinFunctionType, MethodType)):
            return functools.partial(self.call_unseen, value)
        own = StandIn(self, value, position, name, is_argument)
        self._known[id(value)] = position, own
        return own

    def call_unseen(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls compiled code that may read or change anything, so that the trace serves this call alone."""
        self.is_reusable = False
        value = function(*map(real_of, real(args)), **real(kwargs))
        return self.read(("given", value), value, getattr(function, "__name__", "a result"))

    def _array(self, path: Path, value: Any, name: str, is_argument: bool) -> Any:
        if self.trace is None:
            seen = value.dtype, value.shape, value.tobytes()
            self.note(path, value, "passes", lambda now: (now.dtype, now.shape, now.tobytes()) == seen)
            return value
        if type(value) is not np.ndarray or not is_supported(value.dtype):
            what = f"holds {value.dtype}" if type(value) is np.ndarray else f"is a {type(value).__name__}"
            refuse(
                f"`{name}` {what}, which is not supported",
                f"use a plain array of {SUPPORTED}",
            )
        position = self.note(path, value, "array")
        buffer = Buffer(value.dtype, ("found", position), ARGUMENT if is_argument else CAPTURED)
        buffer.address = value.__array_interface__["data"][0]
        place = Place.of(buffer, value.shape, value.strides)
        (low, high), buffer.repeats = place.span(), place.may_repeat()
        for other in self.arrays.values():
            if low < other.span()[1] and other.span()[0] < high:
                buffer.sharers += (other.buffer,)
                other.buffer.sharers += (buffer,)
                buffer.origin |= other.buffer.origin
        self.arrays[position] = place
        own = TracedArray(place, value.flags.writeable)
        self._known[id(value)] = position, own
        return own

    def _container(self, path: Path, value: Any, name: str, is_argument: bool) -> Any:
        """A copy that holds traced values."""
        kind = type(value)
        position = self.note(path, value, *(["keys", list(value)] if kind is dict else ["length", kind, len(value)]))
        keys = list(value) if kind is dict else range(len(value))
        step = "position" if isinstance(value, tuple) else "item"
        is_direct_argument = path[0] != "given" and path[1] < _UNGUARDED
        is_numbers = self.trace and is_direct_argument and kind is not dict and _holds_numbers(value)
        own: Any = {} if kind is dict else NumberList() if is_numbers and kind is list else []
        if not isinstance(value, tuple):
            self._known[id(value)] = position, own
        items = [self.read((step, position, key), value[key], f"{name}[{key!r}]", is_argument) for key in keys]
        if isinstance(value, tuple):
            return (
                self._with_followed_methods(kind)._make(items)
                if kind is not tuple
                else (NumberTuple if is_numbers else tuple)(items)
            )
        own.update(zip(keys, items)) if kind is dict else own.extend(items)

        def note_change() -> None:
            now = list(own.values()) if kind is dict else own
            has_other_items = len(now) != len(items) or any(a is not b for a, b in zip(now, items))
            if has_other_items or kind is dict and list(own) != keys:
                new = [self.stored(item, name) for item in now]
                self.change(lambda: (value.clear(), value.update(zip(own, new)) if kind is dict else value.extend(new)))

        self._watched.append(note_change)
        return own

    def _with_followed_methods(self, kind: Any) -> Any:
        """A class of named tuples, or if it has methods of its own, a subclass with copies of them."""
        members = {key: own for base in kind.__mro__[::-1] for key, own in vars(base).items()}
        functions = {key: own.fget if isinstance(own, property) else own for key, own in members.items()}
        copies = {
            key: self.read(("given", own), own, key)
            for key, own in functions.items()
            if isinstance(own, FunctionType) and not library_of(own) and key != "__new__"
        }
        copies = {key: property(own) if isinstance(members[key], property) else own for key, own in copies.items()}
        return type(kind.__name__, (kind,), copies | {"_plain_class": kind}) if copies else kind

    def stored(self, value: Any, name: str) -> Any:
        """The real object for one that the function leaves outside itself."""
        if (position := self.position_of(value)) is not None:
            return self.found[position]
        if self.trace and any(own.ndim or own.node.origin & (ARGUMENT | CAPTURED) for own in traced_in(value)):
            refuse(
                f"the function keeps a result in `{name}`, and only arrays can be changed by a compiled function",
                "return the result, or write it into an array that is there already, as in `x[...] = result`",
            )
        return real_of(real(value) if self.trace else value)

    def change(self, make: Callable[[], Any]) -> None:
        self.changes.append(make)
        self.is_reusable = False

    def note_changes(self) -> None:
        """Looks for what the function has assigned in its copies of containers, cells and global variables."""
        for note_change in self._watched:
            note_change()
        for namespace in self._namespaces.values():
            for name in namespace.keys() - {"__builtins__", "__name__", "__warningregistry__"}:
                value = self.stored(namespace[name], name)
                if namespace.real.get(name, ABSENT) is not value:
                    self.change(functools.partial(namespace.real.__setitem__, name, value))

    def copy_of(self, function: FunctionType, position: int | None, is_argument: bool = False) -> FunctionType:
        """The copy of a function that the trace runs. A library's has no position, and what it reads gets no guards."""
        code, is_users = function.__code__, position is not None

        def attribute(key: str) -> Any:
            value = getattr(function, key)
            return (
                self.read(("attribute", position, key), value, f"{function.__name__}.{key}")
                if value and is_users
                else value
            )

        if id(function.__globals__) not in self._namespaces:
            self._namespaces[id(function.__globals__)] = _Globals(self, function.__globals__, is_users)
        cells = function.__closure__ or ()
        new = [(at, cell) for at, cell in enumerate(cells) if id(cell) not in self._cells]
        self._cells |= {id(cell): CellType() for _, cell in new}
        own = FunctionType(
            code, self._namespaces[id(function.__globals__)], closure=tuple(self._cells[id(x)] for x in cells)
        )
        own.__name__ = function.__name__
        if position is not None:
            self._known[id(function)] = position, own
            self.note(("attribute", position, "__code__"), code, "is", code)
            if is_argument:
                self.note(("attribute", position, "__globals__"), function.__globals__, "is", function.__globals__)
        if vars(function).keys() - {"__wrapped__", "__signature__"}:
            own.__dict__ = attribute("__dict__")
        own.__defaults__, own.__kwdefaults__ = attribute("__defaults__"), attribute("__kwdefaults__")
        closure = self.note(("attribute", position, "__closure__"), cells, "class", tuple) if new and is_users else None
        for at, cell in new:
            self._fill(cell, closure and self.note(("position", closure, at), cell, "class", CellType), code, at)
        return own

    def _fill(self, cell: CellType, position: int | None, code: CodeType, at: int) -> None:
        own, name = self._cells[id(cell)], code.co_freevars[at]
        try:
            value = cell.cell_contents
        except ValueError:
            return
        if position is None:
            own.cell_contents = self.from_library(value)
        elif type(value) is list and _only_appends_to(code, name):
            own.cell_contents = Appender(self, value, name)
        else:
            own.cell_contents = first = self.read(("attribute", position, "cell_contents"), value, name)

            def note_change() -> None:
                if own.cell_contents is not first:
                    self.change(functools.partial(setattr, cell, "cell_contents", self.stored(own.cell_contents, name)))

            self._watched.append(note_change)

    def from_library(self, value: Any) -> Any:
        """What the function gets for something of a library's, which is taken never to change."""
        if self.trace is None or isinstance(value, type):
            return value
        if id(value) not in self._stand_ins:
            if library_of(value) != "numeric":
                return value
            self._stand_ins[id(value)] = Module(self, value) if isinstance(value, ModuleType) else Library(value)
        return self._stand_ins[id(value)]

    def as_callee(self, value: Any, frame: Any) -> Any:
        """What a frame gets for a name. Only to be called is a class such as `float` replaced, so `is` stays true."""
        if self.trace is None or not isinstance(value, (type, BuiltinFunctionType)):
            return value
        if frame.f_lasti not in _callees(frame.f_code):
            return value
        if isinstance(value, type) and (
            value in (np.ndarray, np.broadcast) or issubclass(value, (np.number, np.bool_))
        ):
            return Library(value)
        return methods.BUILTINS.get(value) or self._callees.get(value, value)

    def _import(self, name: str, globals: Any = None, *args: Any) -> Any:
        module = __import__(name, getattr(globals, "real", globals), *args)
        return (
            self.read(("given", module), module, name)
            if getattr(globals, "is_users", True)
            else self.from_library(module)
        )

    def finished_guards(self, has_any_size: bool = False) -> list[tuple[Path, tuple[Any, ...]]]:
        """The guards, with the tests of arrays and numbers that only the whole trace can tell."""
        if trace := self.trace:
            for position, place in self.arrays.items():
                self.retest(position, "array", self.found[position], place.buffer in trace.written, not has_any_size)
            for position, origin in self.numbers.items():
                if origin & trace.fixed:
                    self.retest(position, "equals", self.found[position])
        return self.guards

    def spacings(self) -> list[dict[str, int]]:
        """For each array that is written and each other one: that they lie apart, or just as they do now."""
        spacings, written = [], self.trace.written if self.trace else ()
        for first, a in self.arrays.items():
            for second, b in self.arrays.items():
                if first < second and (a.buffer in written or b.buffer in written):
                    distance, is_within = b.buffer.address - a.buffer.address, b.buffer in a.buffer.sharers
                    (a_low, a_high), (b_low, b_high) = a.span(), b.span()
                    least, most = (0, 0) if is_within else (a_low - b_high + 1, a_high - b_low - 1)
                    ends = {"least": distance + least, "most": distance + most}
                    spacings.append({"first": first, "second": second, "is_within": is_within} | ends)
        return spacings


def _is_numpy_number(value: Any) -> bool:
    return isinstance(value, np.generic) and value.dtype.kind != "b" and is_supported(value.dtype)


def _is_kept(value: Any) -> bool:
    """Whether the function must have the object itself: a logger, or a class whose objects are not plain ones."""
    is_unusual_class = isinstance(value, type) and issubclass(value, (BaseException, tuple, enum.Enum, Mapping, list))
    return is_unusual_class or type(value).__module__ == "logging"


def _holds_numbers(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_holds_numbers, value))
    return isinstance(value, (int, float, complex, np.number))
