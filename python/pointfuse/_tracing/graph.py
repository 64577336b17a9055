"""The record of one call: values that never change, and the writes that put them in memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, Literal, NamedTuple

import numpy as np

from .._compile import Options
from . import builders
from .places import REPEATED, Buffer, DType, Place, Region, Shape
from .refusals import OUTSIDE, refuse

MOST_OPERATIONS = 50_000
"""A trace that is longer is refused, unless `limits` allows more operations. Making one of this length takes about two seconds."""

# Only so many writes to an array are remembered. A read of what older ones wrote goes to memory.
_MOST_PIECES = 8

ARGUMENT, CAPTURED = 1, 2
"""In an origin, the bits for arrays that are arguments and for captured ones. Each number has a higher bit."""

Kind = Literal["literal", "number", "load", "view", "map", "reduction", "move"]


class Node:
    """The elements that an array had at one time.

    Its `detail` is a literal's value, a number's position among the objects that the guards find, a load's place, or a
    view's region. For the other kinds it is a function of `builders`, with the arguments that come before the operands.
    """

    __slots__ = ("detail", "dtype", "kind", "operands", "origin", "shape")

    def __init__(self, kind: Kind, detail: Any, operands: tuple["Node", ...], shape: Shape, dtype: DType) -> None:
        self.kind, self.detail, self.operands, self.shape, self.dtype = kind, detail, operands, shape, dtype
        self.origin = 0
        """What it depends on, as bits. A constant has none."""
        for operand in operands:
            self.origin |= operand.origin

    @property
    def viewed(self) -> "Node":
        """The node that it is a view of, or else itself."""
        return self.operands[0] if self.kind == "view" else self


class Store(NamedTuple):
    """Writes a node to a place of the same shape and type."""

    place: Place
    operands: tuple[Node]


class Update(NamedTuple):
    """Calls a Python function with real arrays: the operands, and then the places, which it may read and change."""

    function: Callable[..., Any]
    places: tuple[Place, ...]
    operands: tuple[Node, ...]


Event = Node | Store | Update


@dataclass(slots=True)
class Piece:
    """One write to a buffer."""

    place: Place
    node: Node
    is_intact: bool = True
    """Whether no later write has changed a part of it."""


class Trace:
    """All that one call has done so far."""

    def __init__(self, options: Options, found: list[Any], code: CodeType | None) -> None:
        self.options = options
        self.found = found
        """The real objects that the function has read, as the guards will find them."""
        self.events: list[Event] = []
        self.written: set[Buffer] = set()
        """The arguments and captured arrays that it changes."""
        self.fixed = 0
        """The numbers whose values the function has looked at, as an origin."""
        self.known: dict[Node, Any] = {}
        """The real value of each node that has been worked out."""
        self.decisions: list[tuple[Any, bytes]] = []
        """For each value that later calls must give too, the plan that computes it, and its bytes."""
        self.constants: list[Any] = []
        """The literals and tables, which two traces of a function must agree on."""
        self.has_seen_sizes = False
        """Whether it may be right only for arrays of these very sizes."""
        self.code = code
        self.refusal: TypeError | None = None
        self.library_call = ""
        """The name of the library's function whose code is being followed, if any."""
        self.outside: Any = None
        self._operations = 0
        self._most_operations = max(MOST_OPERATIONS, dict(options["limits"]).get("operations", 0))
        self._nodes: dict[Any, Node] = {}

    @property
    def is_too_long(self) -> bool:
        return self._operations > self._most_operations

    def count(self, operations: int = 1) -> None:
        self._operations += operations
        if self._operations > self._most_operations:
            refuse(
                f"the function takes more than {self._most_operations:,} operations, since each step of a loop is compiled",
                "compile one time step and call it in a loop, or replace a loop over elements by slices",
            )

    def add(self, kind: Kind, detail: Any, operands: tuple[Node, ...], shape: Shape, dtype: DType) -> Node:
        """A node, which is an earlier one if that is the same."""
        key = (kind, detail, operands)
        node = self._nodes.get(key)
        if node is None:
            node = self._nodes[key] = Node(kind, detail, operands, shape, dtype)
            self.events.append(node)
        if kind != "view":
            self.count()
        return node

    def _leaf(self, key: Any, kind: Kind, detail: Any, shape: Shape, dtype: DType, origin: int) -> Node:
        node = self._nodes.get(key)
        if node is None:
            node = self._nodes[key] = Node(kind, detail, (), shape, dtype)
            node.origin = origin
            self.events.append(node)
        return node

    def literal(self, value: complex, dtype: DType) -> Node:
        # As text, 0.0 differs from -0.0, and NaN is the same as itself.
        self.constants.append(text := repr(value))
        return self._leaf((text, dtype), "literal", value, (), dtype, 0)

    def number(self, position: int, dtype: DType, origin: int) -> Node:
        return self._leaf(position, "number", position, (), dtype, origin)

    def table(self, array: np.ndarray[Any, Any]) -> Node:
        """A constant with the elements that a real array has now."""
        if not array.shape:
            return self.literal(array.item(), array.dtype.newbyteorder("="))
        # An axis that repeats its elements is stored once.
        once = array[tuple(slice(None) if stride or not array.size else slice(1) for stride in array.strides)]
        once = np.array(once, once.dtype.newbyteorder("="), order="K")
        self.constants.append(once)
        node = self.load(Place.of(Buffer(once.dtype, ("constant", once)), once.shape, once.strides))
        self.known[node] = once
        return node if once.shape == array.shape else self.broadcast(node, array.shape)

    def load(self, place: Place) -> Node:
        buffer = place.buffer
        self._store_contents(buffer)
        dtype = buffer.dtype if buffer.dtype.isnative else buffer.dtype.newbyteorder("=")
        return self._leaf((place.elements, buffer.version), "load", place, place.shape, dtype, buffer.origin)

    def view(self, node: Node, region: Region) -> Node:
        if region.shape == node.shape and region == Region.whole(node.shape):
            return node
        if 0 in region.shape:
            return self.table(np.empty(region.shape, node.dtype))
        if node.kind == "view":
            return self.view(node.operands[0], node.detail.select(region))
        if not region.shape and not node.origin and node in self.known:
            return self.table(self.known[node][(*region.starts, ...)])
        if node.kind == "move" and node.detail[0] is builders.stack:
            axis = node.detail[1]
            if len(region.ranges()[axis]) == 1:
                moves = tuple(
                    REPEATED if own in (axis, -1) else (own - (own > axis), step) for own, step in region.axes
                )
                starts = region.starts[:axis] + region.starts[axis + 1 :]
                return self.view(node.operands[region.starts[axis]], Region(starts, moves, region.shape))
        return self.add("view", region, (node,), region.shape, node.dtype)

    def broadcast(self, node: Node, shape: Shape) -> Node:
        return node if node.shape == shape else self.view(node, Region.broadcasting(node.shape, shape))

    def map(self, builder: tuple[Any, ...], operands: Sequence[Node], dtype: DType) -> Node:
        """An element-wise operation."""
        shape = broadcast_shapes([node.shape for node in operands])
        # A number that fills an array, as in `zeros`, is used as the number that it is.
        plain = tuple([node if node.viewed.shape else node.viewed for node in operands])
        own = broadcast_shapes([node.shape for node in plain])
        return self.broadcast(self.add("map", builder, plain, own, dtype), shape)

    def stack(self, items: Sequence[Node], axis: int) -> Node:
        shape = items[0].shape
        whole = (*shape[:axis], len(items), *shape[axis:])
        return self.add("move", (builders.stack, axis), tuple(items), whole, items[0].dtype)

    def hold(self, node: Node, order: Sequence[int] | None = None) -> Place:
        """A new array with these elements. They reach memory only if something needs them there."""
        place = Place.new(node.shape, node.dtype, order)
        place.buffer.pieces, place.buffer.is_stored = [Piece(place, node)], False
        return place

    def read(self, place: Place) -> Node:
        """The elements that a place has now."""
        buffer = place.buffer
        if not buffer.is_stored and place is buffer.pieces[0].place:
            return buffer.pieces[0].node  # type: ignore[no-any-return]
        if 0 in place.shape:
            return self.table(np.empty(place.shape, buffer.dtype))
        for piece in reversed(buffer.pieces):
            if piece.place.may_overlap(place):
                return self._from_piece(piece, place) or self.load(place)
        return self.load(place)

    def _from_piece(self, piece: Piece, place: Place) -> Node | None:
        """The elements at a place in terms of the last write that reached it, unless loading them is better."""
        source = piece.node.viewed.kind
        if source == "load" and place.buffer.source:
            return None
        if piece.place.is_same(place):
            return piece.node
        if not piece.is_intact and source not in ("load", "literal"):
            return None
        if place.region and piece.place.region:
            inner = place.region.within(piece.place.region)
            return inner and self.view(piece.node, inner)
        has_all = not place.buffer.is_stored and math.prod(place.shape) == math.prod(place.whole)
        if has_all and place.is_packed() and piece.place.is_packed():
            return self.add("move", (builders.reshape, place.shape), (piece.node,), place.shape, piece.node.dtype)
        return None

    def write(self, place: Place, node: Node) -> None:
        """Assigns elements that have the type of the place."""
        node, buffer = self.broadcast(node, place.shape), place.buffer
        if 0 in place.shape:
            return
        self._begin_change(place, node.origin)
        if buffer.source is None and place.is_whole:
            buffer.pieces, buffer.is_stored = [Piece(place, node)], False
            return
        self._store_contents(buffer)
        self.events.append(Store(place, (node,)))
        for piece in buffer.pieces:
            piece.is_intact = piece.is_intact and not piece.place.may_overlap(place)
        buffer.pieces = [*buffer.pieces[1 - _MOST_PIECES :], Piece(place, node)]
        if buffer.source is None and len(place.shape) == len(place.whole) - 1:
            self._stack_layers(place)

    def update(self, function: Callable[..., Any], operands: Sequence[Node], places: Sequence[Place]) -> None:
        """Has a Python function change some places, at each call."""
        origin = 0
        for source in (*operands, *(place.buffer for place in places)):
            origin |= source.origin  # type: ignore[attr-defined]
        for place in places:
            self._store_contents(place.buffer)
            self._begin_change(place, origin)
            place.buffer.pieces = []
        self.events.append(Update(function, tuple(places), tuple(operands)))

    def _begin_change(self, place: Place, origin: int) -> None:
        buffer = place.buffer
        self.count()
        if buffer.is_frozen:
            refuse("this changes an array that shares its memory with another in a way that is not followed", OUTSIDE)
        if buffer.repeats or not place.region and place.may_repeat():
            refuse("this changes an array whose elements share their memory", "change a `.copy()` of it")
        if buffer.source:
            self.written.add(buffer)
        for sharer in buffer.sharers:
            sharer.version += 1
            sharer.origin |= origin | buffer.origin
            if sharer is not buffer:
                sharer.pieces = []

    def _store_contents(self, buffer: Buffer) -> None:
        if not buffer.is_stored:
            [piece], buffer.is_stored = buffer.pieces, True
            buffer.origin |= piece.node.origin
            if piece.node.viewed.detail is not UNSET and 0 not in piece.place.shape:
                self.events.append(Store(piece.place, (piece.node,)))

    def _stack_layers(self, last: Place) -> None:
        """If the last writes have filled an array layer by layer, as in `out[..., k] = `, makes it one value again."""
        buffer, whole = last.buffer, last.whole
        for axis, extent in enumerate(whole):
            layer = Region.of_axes(whole, [own for own in range(len(whole)) if own != axis])
            pieces = buffer.pieces[-extent:]
            if all(piece.place.region and piece.place.region[1:] == layer[1:] for piece in pieces):
                layers = {piece.place.region.starts[axis]: piece.node for piece in pieces}
                if len(layers) == extent:
                    strides = (*last.strides[:axis], _stride_between(pieces, axis), *last.strides[axis:])
                    node = self.stack([layers[at] for at in range(extent)], axis)
                    buffer.pieces, buffer.is_stored = [Piece(Place.of(buffer, whole, strides), node)], False
                    return


class _Unset(int):
    """The 0 that an array from `numpy.empty` starts with, which need not be written to memory."""

    def __repr__(self) -> str:
        return "unset"


UNSET = _Unset()


def _stride_between(layers: list[Piece], axis: int) -> int:
    return next(
        (piece.place.offset for piece in layers if piece.place.region and piece.place.region.starts[axis] == 1), 0
    )


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    result: Shape = ()
    for shape in shapes:
        if shape and shape != result:
            try:
                result = np.broadcast_shapes(result, shape) if result else shape
            except ValueError:
                listed = " ".join(map(str, shapes))
                raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None
    return result
