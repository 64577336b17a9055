"""Turns a finished trace into the work that each call does, with the way to make what the function returns."""

import enum
import functools
import operator
from collections import Counter
from numbers import Number
from typing import Any

import numpy as np

from .._native import Function, Plan
from . import runs
from .graph import Node, Store, Trace
from .objects import StandIn, plain_class
from .outside import Outside
from .places import Buffer, Place
from .refusals import refuse
from .schedule import Scheduler, live_events
from .values import TracedArray, TracedScalar, TracedSelection, TracedValue, adopted, is_supported

Returned = tuple[Any, ...]
"""How to make a result, as the compiled part reads it."""

_CONSTANTS = (type(None), str, bytes, Number, np.generic, np.dtype, range, slice, type, enum.Enum)


def _parts(value: Any) -> list[Any] | None:
    """What a result holds, if it is a container that the function has made."""
    if type(value) is StandIn:
        return list(vars(value).values()) if value._pointfuse.position is None else None
    return list(value.values()) if type(value) is dict else list(value) if isinstance(value, (tuple, list)) else None


def _rebuild(kind: Any, keys: list[Any], *values: Any) -> Any:
    if kind is dict:
        return dict(zip(keys, values))
    if issubclass(kind, tuple):
        return kind._make(values)
    made = object.__new__(kind)
    for key, value in zip(keys, values):
        object.__setattr__(made, key, value)
    return made


class Results:
    def __init__(self, trace: Trace, outside: Outside, value: Any) -> None:
        self._trace, self._outside, self._value = trace, outside, value
        self._slots = runs.Slots()
        self._stores: list[Store] = []
        self._lasting: set[Buffer] = set(trace.written)
        self._described: dict[int, Returned] = {}
        self._views = Counter(own.place.buffer for own in self._arrays_in(value).values())
        self._returned = self._describe(value)

    def _arrays_in(self, value: Any) -> dict[int, TracedArray]:
        if type(value) is TracedArray:
            return {id(value): value}
        return {key: own for part in _parts(value) or () for key, own in self._arrays_in(part).items()}

    def _describe(self, value: Any) -> Returned:
        if type(value) is TracedScalar:
            return ("number" if value.is_python else "scalar", self._new(value.node))
        if type(value) is TracedSelection:
            return ("made", operator.getitem, [("whole", self._new(node)) for node in (value.node, value.mask)])
        if type(value) is not StandIn and isinstance(value, _CONSTANTS):
            if isinstance(value, str) and "<array of " in value:
                refuse("the function returns an array's text", "return the array, and format it outside")
            return ("constant", value)
        if (position := self._outside.position_of(value)) is not None:
            owner = value.place.buffer if type(value) is TracedArray else position
            return ("whole", self._slots.add(owner, ("found", position)))
        if type(value) is TracedArray:
            if id(value) not in self._described:
                self._described[id(value)] = self._array(value)
            return self._described[id(value)]
        if type(value) is np.ndarray:
            return self._array(adopted(value)) if is_supported(value.dtype) else ("made", value.copy, [])
        parts, kind = _parts(value), plain_class(value)
        if parts is None or not (kind in (tuple, list, dict) or hasattr(kind, "_make") or type(value) is StandIn):
            refuse(
                f"the function returns a {kind.__name__}, which cannot be compiled",
                "return arrays and numbers, alone or in tuples, lists and dictionaries",
            )
        described = list(map(self._describe, parts))
        if kind in (tuple, list):
            return (kind.__name__, described)
        keys = list(vars(value) if type(value) is StandIn else value if kind is dict else ())
        if any(isinstance(key, TracedValue) for key in keys):
            refuse("the function returns a dictionary whose keys it has computed", "return a list of pairs")
        return ("made", functools.partial(_rebuild, kind, keys), described)

    def _new(self, node: Node, order: list[int] | None = None) -> int:
        place = Place.new(node.shape, node.dtype, order)
        if 0 not in node.shape:
            self._stores.append(Store(place, (node,)))
        self._lasting.add(place.buffer)
        return self._slots.for_result(place)

    def _array(self, array: TracedArray) -> Returned:
        place, buffer = array.place, array.place.buffer
        if not buffer.source and self._views[buffer] <= 1 and array.is_writable:
            node = array.node
            if node.kind != "load" or node.detail.buffer is not buffer:
                return ("whole", self._new(node, place.order()))
        self._trace.load(place)
        self._lasting.add(buffer)
        slot = self._slots.for_result(place)
        if not buffer.source and array.is_writable and place.is_whole and self._slots.has_layout_of(slot, place):
            whole: Returned = ("whole", slot)
        else:
            whole = ("view", runs.layout(place), (slot, place.offset), array.is_writable)
        return ("made", operator.attrgetter(array.part), [whole]) if array.part else whole

    def plan(self) -> Plan:
        events = live_events([*self._trace.events, *self._stores], self._lasting)
        return self._slots.plan(Scheduler(self._trace, events, self._stores).runs(), self._returned, self._trace.found)

    def for_any_size(self) -> tuple[Function, list[int]] | None:
        """One function that does all the work for arrays of any size, and where its inputs are found, if there is one."""
        trace, value = self._trace, self._value
        outputs = list(value) if type(value) is tuple else [value]
        if trace.has_seen_sizes or trace.decisions or trace.written or len(self._stores) != len(outputs) or not outputs:
            return None
        if not all(type(x) is TracedArray and x.ndim or type(x) is TracedScalar and not x.is_python for x in outputs):
            return None
        nodes = [store.operands[0] for store in self._stores]
        each = [live_events([*trace.events, store], [store.place.buffer])[:-1] for store in self._stores]
        loads = [
            {node.detail.buffer for node in own if isinstance(node, Node) and node.kind == "load" and node.shape}
            for own in each
        ]
        if not all(isinstance(node, Node) and node.kind not in ("view", "move") for own in each for node in own):
            return None
        if any(own != loads[0] for own in loads) or any(
            buffer.source[0] != "found" for buffer in loads[0] if buffer.source
        ):
            return None
        run = runs.compiled(
            nodes, lambda node: node.detail if node.kind == "load" else None, trace.options, has_any_size=True
        )
        positions = [own if isinstance(own, int) else own.buffer.source[1] for own in run.inputs]  # type: ignore[index]
        function: Any = run.function
        return function._with_form([()] * len(nodes), type(value) is tuple), positions
