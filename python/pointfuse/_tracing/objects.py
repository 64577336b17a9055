"""Stand-ins for the objects that a traced function reaches, other than arrays, numbers and plain containers."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from . import functions
from .calls import Library
from .methods import OPERATORS
from .values import TracedValue

if TYPE_CHECKING:
    from .outside import Outside

ABSENT: Any = object()


class Module:
    """Stands for a module of NumPy or SciPy, or for `math`."""

    __slots__ = ("__dict__", "__wrapped__", "_outside")

    def __init__(self, outside: "Outside", real: ModuleType) -> None:
        self._outside, self.__wrapped__, self.__name__ = outside, real, real.__name__

    def __getattr__(self, name: str) -> Any:
        value = self._outside.from_library(getattr(self.__wrapped__, name))
        if isinstance(value, type):
            return self._outside.as_callee(value, sys._getframe(1))
        setattr(self, name, value)
        return value


class Appender:
    """Stands for a captured list that the function only appends to. Like `print`, that happens only in a trace."""

    def __init__(self, outside: "Outside", real: list[Any], name: str) -> None:
        self.append = lambda value: outside.changes.append(functools.partial(real.append, outside.stored(value, name)))


class NumberList(list[Any]):
    """An argument that is a list of numbers. It is a list to index and to loop over, and an array to compute with."""

    _plain_class = list

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(functions.asarray(self), name)


class NumberTuple(tuple[Any, ...]):
    """The same for a tuple, except that it keeps the operators that tuples have."""

    _plain_class = tuple
    __getattr__ = NumberList.__getattr__


def _add_array_operator(kind: Any, name: str) -> None:
    plain = getattr(kind._plain_class, name, None)

    def is_plain_beside(other: Any) -> bool:
        """Whether the operator is the container's own. So `+` joins a list that is not an argument, as usual."""
        if kind is NumberList:
            return type(other) is list
        repeats = type(other) is int and "mul" in name
        return isinstance(other, tuple) or plain is not None and (other is None or repeats)

    def operator(self: Any, *other: Any) -> Any:
        if other and is_plain_beside(other[0]):
            return plain(self, *other) if plain else NotImplemented
        return getattr(functions.asarray(self), name)(*other)

    setattr(kind, name, operator)


for _name in OPERATORS:
    _add_array_operator(NumberList, f"__{_name}__")
    _add_array_operator(NumberTuple, f"__{_name}__")
NumberTuple.__hash__ = tuple.__hash__  # type: ignore[method-assign]


class _Original(NamedTuple):
    """What a stand-in stands for."""

    outside: "Outside"
    real: Any
    position: int | None
    """Where the guards find it, unless the function has made it."""
    name: str
    is_argument: bool


class StandIn:
    """Stands for any other object, class or module. Its dictionary has the attributes that have been read or set."""

    __slots__ = ("__dict__", "_pointfuse")

    def __init__(self, outside: "Outside", real: Any, position: int | None, name: str, is_argument: bool) -> None:
        object.__setattr__(self, "_pointfuse", _Original(outside, real, position, name, is_argument))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._pointfuse.real)

    def __getattr__(self, key: str) -> Any:
        outside, real, position, name, is_argument = self._pointfuse
        kind = real if isinstance(real, type) else type(real)
        is_own = real is not kind and key in getattr(real, "__dict__", ())
        if not is_own and (member := _member(self, kind.__mro__, key)) is not ABSENT:
            return member
        if position is None:
            return getattr(class_stand_in(outside, kind), key)
        try:
            value = getattr(real, key)
        except AttributeError:
            outside.note(("attribute", position, key), None, "absent")
            raise
        vars(self)[key] = outside.read(("attribute", position, key), value, f"{name}.{key}", is_argument)
        return outside.as_callee(vars(self)[key], sys._getframe(1))

    def __setattr__(self, key: str, value: Any) -> None:
        outside, real, position, name, _ = self._pointfuse
        member = getattr(type(real), key, None)
        if isinstance(member, property) and isinstance(member.fset, FunctionType):
            outside.read(("given", member.fset), member.fset, key)(self, value)
        elif vars(self).get(key, ABSENT) is not value:
            if position is not None:
                outside.change(functools.partial(setattr, real, key, outside.stored(value, f"{name}.{key}")))
            vars(self)[key] = value

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        outside, real, _, name, _ = self._pointfuse
        if not isinstance(real, type):
            return _special(self, "__call__", *args, **kwargs)
        if _overrides(real, "__new__") or isinstance(type(real).__call__, FunctionType):
            return outside.call_unseen(real, *args, **kwargs)
        made = StandIn(outside, object.__new__(real), None, name, False)
        if (start := _member(made, real.__mro__, "__init__")) is not ABSENT:
            start(*args, **kwargs)
        return made

    def __getitem__(self, key: Any) -> Any:
        outside, real, position, name, is_argument = self._pointfuse
        is_container = isinstance(real, (Mapping, Sequence)) and not isinstance(type(real).__getitem__, FunctionType)
        if not is_container or position is None or type(key) not in (int, str):
            return _special(self, "__getitem__", key)
        try:
            value = real[key]
        except LookupError:
            outside.note(("item", position, key), None, "absent")
            raise
        return outside.read(("item", position, key), value, f"{name}[{key!r}]", is_argument)

    def __bool__(self) -> bool:
        kind = type(self._pointfuse.real)
        key = next((key for key in ("__bool__", "__len__") if hasattr(kind, key)), None)
        return key is None or bool(_special(self, key))

    def __hash__(self) -> int:
        return hash(_fixed(self))

    def __eq__(self, other: object) -> Any:
        if not _overrides(self.__class__, "__eq__"):
            return _fixed(self) is real_of(other)
        return _special(self, "__eq__", other)

    def __repr__(self) -> str:
        return f"<{type(self._pointfuse.real).__name__}>"


def _overrides(kind: type, key: str) -> bool:
    return getattr(kind, key) is not getattr(object, key)


def _fixed(own: StandIn) -> Any:
    """The real object, which later calls must then have too."""
    outside, real, position, _, _ = own._pointfuse
    if position is not None:
        outside.retest(position, "is", real)
    return real


def _member(own: StandIn, classes: Sequence[type], key: str) -> Any:
    """A method or a property that the first of these classes has in Python, as it is for the stand-in."""
    outside, real = own._pointfuse.outside, own._pointfuse.real
    member = next((vars(kind)[key] for kind in classes if key in vars(kind)), None)
    function = getattr(member, "fget", None) or getattr(member, "__func__", None) or member
    function = member.func if isinstance(member, functools.cached_property) else function
    is_property = isinstance(member, (property, functools.cached_property))
    if not isinstance(function, FunctionType) or is_property and isinstance(real, type):
        return ABSENT
    owner = next(kind for kind in classes if key in vars(kind))
    outside.note(
        ("attribute", outside.given(owner), key),
        None,
        "is" if function is member or is_property else "class",
        getattr(owner, key) if function is member or is_property else type(getattr(owner, key)),
    )
    copy = outside.copy_of(function, outside.given(function))
    if isinstance(member, classmethod):
        return MethodType(copy, own if isinstance(real, type) else class_stand_in(outside, type(real)))
    if isinstance(member, staticmethod) or isinstance(real, type):
        return copy
    return copy(own) if is_property else MethodType(copy, own)


def _special(own: StandIn, key: str, /, *args: Any, **kwargs: Any) -> Any:
    outside, real = own._pointfuse.outside, own._pointfuse.real
    if not isinstance(real, type) and (method := _member(own, type(real).__mro__, key)) is not ABSENT:
        return method(*args, **kwargs)
    if not hasattr(type(real), key):
        if key.strip("_") in OPERATORS:
            return NotImplemented
        raise TypeError(f"'{type(real).__name__}' object does not support `{key}`")
    return outside.call_unseen(getattr(real, key), *args, **kwargs)


for _name in [
    *OPERATORS - {"eq", "ne"},
    "len",
    "iter",
    "next",
    "contains",
    "setitem",
    "enter",
    "exit",
    "float",
    "index",
]:
    setattr(StandIn, f"__{_name}__", functools.partialmethod(_special, f"__{_name}__"))


def class_stand_in(outside: "Outside", kind: type) -> Any:
    return outside.read(("given", kind), kind, kind.__name__)


def real_of(value: Any) -> Any:
    if type(value) is StandIn:
        return value._pointfuse.real
    if type(value) in (Library, Module):
        return value.__wrapped__
    return tuple(map(real_of, value)) if type(value) is tuple else value


def plain_class(value: Any) -> Any:
    """The class that the plain function would have found."""
    return (
        value.plain_class if isinstance(value, TracedValue) else getattr(type(value), "_plain_class", value.__class__)
    )


class _Super:
    def __init__(self, kind: Any, own: StandIn) -> None:
        classes = own.__class__.__mro__
        self._pointfuse = own, classes[classes.index(real_of(kind)) + 1 :]

    def __getattribute__(self, key: str) -> Any:
        own, classes = object.__getattribute__(self, "_pointfuse")
        member = _member(own, classes, key)
        return member if member is not ABSENT else (lambda: None) if key == "__init__" else getattr(classes[0], key)


def built_ins(outside: "Outside") -> dict[Any, Callable[..., Any]]:
    """What a traced function calls in the place of the built-in functions that would see through a stand-in."""

    def parent(*args: Any) -> Any:
        frame = sys._getframe(1)
        kind, own = args or (frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]])
        return _Super(kind, own) if type(own) is StandIn else super(real_of(kind), own)

    def class_of(*args: Any) -> Any:
        if len(args) != 1:
            return type(*args)
        return class_stand_in(outside, args[0].__class__) if type(args[0]) is StandIn else plain_class(args[0])

    def has(value: Any, name: str) -> bool:
        is_plain = isinstance(value, (TracedValue, NumberList, NumberTuple))
        return hasattr(plain_class(value) if is_plain else value, name)

    def is_instance(value: Any, kinds: Any) -> bool:
        if isinstance(value, TracedValue):
            return issubclass(value.plain_class, real_of(kinds))
        return isinstance(real_of(value) if type(value) is not tuple else value, real_of(kinds))

    calls: dict[Any, Any] = {
        super: parent,
        type: class_of,
        hasattr: has,
        isinstance: is_instance,
        issubclass: lambda kind, kinds: issubclass(real_of(kind), real_of(kinds)),
        callable: lambda value: callable(real_of(value)),
    }
    return calls
