"""Turns groups of nodes into compiled functions, and a list of their runs into a plan that Rust can execute."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._compile import Options
from .._native import Function
from . import builders
from .graph import Node
from .places import Buffer, DType, Place

Step = tuple[tuple[Any, ...] | None, tuple[int, ...]]
"""A function of `builders` with its settings, or None for the next input; and the steps that are its operands."""


class Run(NamedTuple):
    """One call of a compiled function, or of a Python function. An input that is an integer is a number's position."""

    function: Callable[..., Any]
    inputs: list[Place | int]
    outputs: list[Place]


def compiled(
    nodes: Sequence[Node], home_of: Callable[[Node], Place | None], options: Options, has_any_size: bool = False
) -> Run:
    """The function that computes these nodes from those that are in memory, and its inputs. It has no outputs yet.

    It `has_any_size` only if each node reads all the arrays.
    """
    steps: list[Step] = []
    numbers: dict[Node, int] = {}
    inputs: list[Place | int] = []
    is_element_wise, pending = True, list(reversed(nodes))

    def add(builder: tuple[Any, ...] | None, *operands: int) -> int:
        steps.append((builder, operands))
        return len(steps) - 1

    while pending:
        node = pending.pop()
        if node in numbers:
            continue
        if home := home_of(node):
            inputs.append(home)
            numbers[node] = add(None)
        elif node.kind == "number":
            inputs.append(node.detail)
            numbers[node] = add((builders.operation, node.dtype.name), add(None))
        elif node.kind == "literal":
            value = node.detail
            numbers[node] = add((_literal, value, node.dtype.name, repr(value)))
        elif lacking := [operand for operand in node.operands if operand not in numbers]:
            pending += [node, *reversed(lacking)]
        else:
            builder = (builders.view, node.detail) if node.kind == "view" else node.detail
            numbers[node] = add(builder, *[numbers[operand] for operand in node.operands])
            is_element_wise &= node.kind == "map"
    outputs = [numbers[node] for node in nodes]
    if has_any_size:
        outputs = [add((builders.operation, node.dtype.name), numbers[node]) for node in nodes]
    elif len(nodes) > 1 and (not is_element_wise or len({node.shape for node in nodes}) > 1):
        # Without a view, the language would give the outputs the shape of all the inputs together.
        outputs = [add((builders.spread, node.shape), numbers[node]) for node in nodes]
    settings = (options["backend"], options["contract"], options["max_steps"], tuple(options["limits"]))
    return Run(_compile(tuple(steps), tuple(outputs), settings), inputs, [])


def _literal(value: complex, dtype: str, _text: str) -> Any:
    """The text tells apart steps whose values are equal, such as 0.0 and -0.0."""
    return builders.literal(value, dtype)


@functools.lru_cache(maxsize=256)
def _compile(steps: tuple[Step, ...], outputs: tuple[int, ...], settings: tuple[Any, ...]) -> Function:
    def body(inputs: list[_native.Node]) -> list[_native.Node]:
        values: list[_native.Node] = []
        rest = iter(inputs)
        for builder, operands in steps:
            values.append(builder[0](*builder[1:], *[values[at] for at in operands]) if builder else next(rest))
        return [values[at] for at in outputs]

    backend, contract, max_steps, limits = settings
    names = [f"x{at}" for at, (builder, _) in enumerate(steps) if builder is None]
    return _native.trace(names, body, Options(backend=backend, contract=contract, max_steps=max_steps, limits=limits))


@functools.cache
def _model(dtype: DType) -> np.ndarray[Any, Any]:
    return np.empty(0, dtype)


def layout(place: Place) -> tuple[Any, ...]:
    return _model(place.buffer.dtype), place.shape, place.strides


class Slots:
    """The arrays and numbers of a plan. Buffers that the function made share memory if their lives do not overlap."""

    def __init__(self) -> None:
        self.sources: list[tuple[str, Any]] = []
        self._slots: dict[Buffer | int, int] = {}
        self._free: dict[int, list[int]] = {}

    def add(self, owner: Buffer | int, source: tuple[str, Any]) -> int:
        if owner not in self._slots:
            self._slots[owner] = len(self.sources)
            self.sources.append(source)
        return self._slots[owner]

    def for_result(self, place: Place) -> int:
        """The slot of a buffer that outlives the call. If the place is all of it, the array has its layout."""
        own = ("new", layout(place) if place.is_whole else _bytes_of(place))
        return self.add(place.buffer, place.buffer.source or own)

    def has_layout_of(self, slot: int, place: Place) -> bool:
        """Whether the new array in a slot has the shape and the strides of a place."""
        _, (_, shape, strides) = self.sources[slot]
        return bool(shape == place.shape and strides == place.strides)

    def start(self, operand: Place | int) -> tuple[int, int]:
        if isinstance(operand, int):
            return self.add(operand, ("found", operand)), 0
        buffer = operand.buffer
        if buffer not in self._slots and not buffer.source and (free := self._free.get(_size_of(operand))):
            self._slots[buffer] = free.pop()
        if buffer not in self._slots:
            self.add(buffer, buffer.source or ("new", _bytes_of(operand)))
        return self._slots[buffer], operand.offset

    def plan(self, runs: list[Run], returned: tuple[Any, ...], found: list[Any]) -> _native.Plan:
        lasting = set(self._slots)
        ends = {place.buffer: (at, place) for at, run in enumerate(runs) for place in _places(run)}
        routines: dict[Any, int] = {}
        described: list[tuple[Any, ...]] = []
        starts = []
        for at, run in enumerate(runs):
            operands = [*run.inputs, *run.outputs]
            key = (run.function, *[isinstance(x, int) or (x.buffer.dtype, x.shape, x.strides) for x in operands])
            if key not in routines:
                routines[key] = len(described)
                inputs = [None if isinstance(x, int) else layout(x) for x in run.inputs]
                described.append((run.function, inputs, list(map(layout, run.outputs))))
            starts.append((routines[key], list(map(self.start, operands))))
            for buffer in {place.buffer: None for place in _places(run)}:
                end, place = ends[buffer]
                if end == at and not buffer.source and buffer not in lasting:
                    self._free.setdefault(_size_of(place), []).append(self._slots[buffer])
        return _native.Plan(found, self.sources, described, starts, returned)


def _places(run: Run) -> Iterator[Place]:
    return (operand for operand in (*run.inputs, *run.outputs) if not isinstance(operand, int))


def _size_of(place: Place) -> int:
    return math.prod(place.whole) * place.buffer.dtype.itemsize


def _bytes_of(place: Place) -> tuple[Any, ...]:
    """The layout of a flat array that is as large as the buffer."""
    return _model(place.buffer.dtype), (math.prod(place.whole),), (place.buffer.dtype.itemsize,)
