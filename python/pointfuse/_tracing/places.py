"""Where the elements of traced arrays lie: buffers, and views of them."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]
DType = np.dtype[Any]

REPEATED = (-1, 0)
"""In `Region.axes`, an axis that moves along none of the source's."""


class Region(NamedTuple):
    """A view of a source array that slices, transposes and broadcasting can make."""

    starts: Shape
    """The position in the source of its first element."""
    axes: tuple[tuple[int, int], ...]
    """For each of its own axes, the source's axis that it moves along, and the step."""
    shape: Shape

    @staticmethod
    def whole(shape: Shape) -> "Region":
        return Region((0,) * len(shape), tuple([(axis, 1) for axis in range(len(shape))]), shape)

    @staticmethod
    def of_axes(shape: Shape, axes: Sequence[int | None]) -> "Region":
        """The axes of a source in this order. None is a new axis, and one that is left out is read at 0."""
        moves = tuple(REPEATED if axis is None else (axis, 1) for axis in axes)
        return Region((0,) * len(shape), moves, tuple(1 if axis is None else shape[axis] for axis in axes))

    @staticmethod
    def of_ranges(ranges: Sequence[range]) -> "Region":
        moves = tuple((axis, own.step) for axis, own in enumerate(ranges))
        return Region(tuple(own.start for own in ranges), moves, tuple(map(len, ranges)))

    @staticmethod
    def broadcasting(source: Shape, shape: Shape) -> "Region":
        if len(source) > len(shape) or any(own not in (1, extent) for own, extent in zip(source[::-1], shape[::-1])):
            raise ValueError(f"could not broadcast input array from shape {source} into shape {shape}")
        new = len(shape) - len(source)
        moves = [(axis, 1) if own == shape[new + axis] else REPEATED for axis, own in enumerate(source)]
        return Region((0,) * len(source), (REPEATED,) * new + tuple(moves), shape)

    def select(self, inner: "Region") -> "Region":
        """A region of this region, as one of the source."""
        starts = list(self.starts)
        for (axis, step), start in zip(self.axes, inner.starts):
            if step:
                starts[axis] += step * start
        moves = [(self.axes[axis][0], self.axes[axis][1] * step) if step else REPEATED for axis, step in inner.axes]
        return Region(tuple(starts), tuple(moves), inner.shape)

    @functools.lru_cache(maxsize=1024)  # noqa: B019 (it holds only small tuples)
    def ranges(self) -> Sequence[range]:
        """The positions that it has along each axis of the source, in increasing order."""
        ranges = [range(start, start + 1) for start in self.starts]
        for (axis, step), extent in zip(self.axes, self.shape):
            if step and extent != 1:
                positions = range(self.starts[axis], self.starts[axis] + step * extent, step)
                ranges[axis] = positions[::-1] if step < 0 else positions
        return ranges

    def within(self, outer: "Region") -> "Region | None":
        """The same elements as a region of `outer`, if that has them all."""
        if self == outer:
            return Region.whole(self.shape)
        if not all(map(_contains, outer.ranges(), self.ranges())):
            return None
        own_axes = {axis: (at, step) for at, (axis, step) in enumerate(outer.axes) if step}
        starts = [(self.starts[axis] - outer.starts[axis]) // step if step else 0 for axis, step in outer.axes]
        moves = [
            (own_axes[axis][0], step // own_axes[axis][1]) if step and extent > 1 else REPEATED
            for (axis, step), extent in zip(self.axes, self.shape)
        ]
        return Region(tuple(starts), tuple(moves), self.shape)


def _contains(outer: range, inner: range) -> bool:
    return inner[0] in outer and inner[-1] in outer and (len(inner) == 1 or inner.step % outer.step == 0)


def _may_meet(a: range, b: range) -> bool:
    if a.start >= b.stop or b.start >= a.stop:
        return False
    return a.step == b.step == 1 or a[0] <= b[-1] and b[0] <= a[-1] and (a[0] - b[0]) % math.gcd(a.step, b.step) == 0


def without(ranges: Sequence[range], hole: Sequence[range]) -> list[Sequence[range]]:
    """Boxes that have all of a box that is outside a hole. Each has a range for each axis."""
    if not all(map(_may_meet, ranges, hole)):
        return [ranges]
    if any(gap.step != 1 and not _contains(gap, own) for own, gap in zip(ranges, hole)):
        return [ranges]
    boxes: list[Sequence[range]] = []
    rest = list(ranges)
    for axis, (own, gap) in enumerate(zip(ranges, hole)):
        before, through = (len(range(own.start, stop, own.step)) for stop in (gap[0], gap[-1] + 1))
        boxes += [[*rest[:axis], side, *rest[axis + 1 :]] for side in (own[:before], own[through:]) if side]
        rest[axis] = own[before:through]
        if not rest[axis]:
            break
    return boxes


def packed(shape: Shape, itemsize: int, order: Sequence[int] | None = None) -> Shape:
    """The strides of an array without gaps. `order` lists its axes from the slowest, and is row-major by default."""
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = itemsize
        itemsize *= shape[axis] or 1
    return tuple(strides)


def order_of(shape: Shape, strides: Shape) -> list[int] | None:
    """The axes of an array from the slowest in memory, unless that is their own order."""
    moving = [axis for axis, extent in enumerate(shape) if extent > 1 and strides[axis]]
    ordered = sorted(moving, key=lambda axis: -abs(strides[axis]))
    if ordered == moving:
        return None
    rest = iter(ordered)
    return [next(rest) if axis in moving else axis for axis in range(len(shape))]


class Buffer:
    """The memory of one array: an argument, a captured array, a constant table, or one that the function made."""

    __slots__ = (
        "address",
        "dtype",
        "is_frozen",
        "is_stored",
        "origin",
        "pieces",
        "repeats",
        "sharers",
        "source",
        "version",
    )

    def __init__(self, dtype: DType, source: tuple[str, Any] | None = None, origin: int = 0) -> None:
        self.dtype = dtype
        self.source = source
        """How a plan gets the array, unless it must make it."""
        self.origin = origin
        """What its elements depend on, as in `Node.origin`."""
        self.address = 0
        """Where an argument or a captured array starts."""
        self.sharers: tuple[Buffer, ...] = (self,)
        """The buffers that may have some of the same bytes."""
        self.pieces: list[Any] = []
        """The values that were last written to it, and where. The newest is last."""
        self.is_stored = True
        """Whether its elements are in memory. Otherwise its only piece says how to compute them all."""
        self.is_frozen = False
        """Whether it has a view that the trace does not know of, so that it must not change."""
        self.repeats = False
        """Whether two of its elements may have the same bytes."""
        self.version = 0
        """How many times it or a sharer has been changed."""


class Place(NamedTuple):
    """A view of a buffer. The offset and the strides are in bytes."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape
    region: Region | None
    """The same view by positions in the buffer, unless it has split or joined axes."""
    whole: Shape
    """The shape of the buffer."""

    @staticmethod
    def of(buffer: Buffer, shape: Shape, strides: Shape) -> "Place":
        """All of a buffer."""
        return Place(buffer, 0, shape, strides, Region.whole(shape), shape)

    @staticmethod
    def new(shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> "Place":
        return Place.of(Buffer(dtype), shape, packed(shape, dtype.itemsize, order))

    @property
    def is_whole(self) -> bool:
        return self.shape == self.whole and self.region == Region.whole(self.shape)

    def is_packed(self, order: Sequence[int] | None = None) -> bool:
        wanted = packed(self.shape, self.buffer.dtype.itemsize, order)
        return 0 in self.shape or all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, wanted))

    def order(self) -> list[int] | None:
        return order_of(self.shape, self.strides)

    def select(self, region: Region) -> "Place":
        offset = self.offset + sum([start * stride for start, stride in zip(region.starts, self.strides)])
        strides = tuple([self.strides[axis] * step if step else 0 for axis, step in region.axes])
        own = self.region.select(region) if self.region else None
        return Place(self.buffer, offset, region.shape, strides, own, self.whole)

    def restrided(self, shape: Shape, strides: Shape) -> "Place":
        return self._replace(shape=shape, strides=strides, region=None)

    def reshaped(self, shape: Shape) -> "Place | None":
        """The same elements in row-major order, unless no strides can give them so."""
        long_axes = [axis for axis, extent in enumerate(self.shape) if extent != 1]
        if [extent for extent in shape if extent != 1] == [self.shape[axis] for axis in long_axes]:
            kept = iter(long_axes)
            return self.select(Region.of_axes(self.shape, [None if extent == 1 else next(kept) for extent in shape]))
        if 0 in shape:
            return self.restrided(shape, (0,) * len(shape))
        # From the last axis on, each new axis takes its elements from a run that has one stride.
        strides, left, stride = [], 1, 0
        for extent in reversed(shape):
            while left % extent:
                axis = long_axes.pop()
                if left > 1 and self.strides[axis] != left * stride:
                    return None
                stride, left = stride if left > 1 else self.strides[axis], left * self.shape[axis]
            strides.append(stride)
            stride, left = stride * extent, left // extent
        return self.restrided(shape, tuple(reversed(strides)))

    def span(self) -> tuple[int, int]:
        """The addresses of its first byte and of the one after its last."""
        low = high = self.buffer.address + self.offset
        for extent, stride in zip(self.shape, self.strides):
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        return (low, low) if 0 in self.shape else (low, high + self.buffer.dtype.itemsize)

    def interleaves(self, other: "Place") -> bool:
        """Whether the spans of the two meet."""
        if other.buffer not in self.buffer.sharers:
            return False
        (low, high), (other_low, other_high) = self.span(), other.span()
        return low < other_high and other_low < high

    def may_overlap(self, other: "Place") -> bool:
        # Different positions in an argument may be the same bytes, but then it cannot be written.
        if self.buffer is not other.buffer or not self.region or not other.region:
            return self.interleaves(other)
        if not self.shape and not other.shape:
            return self.offset == other.offset
        return (
            0 not in self.shape
            and 0 not in other.shape
            and all(map(_may_meet, self.region.ranges(), other.region.ranges()))
        )

    @property
    def elements(self) -> tuple[Any, ...]:
        """All that decides which bytes it has, and in which order."""
        return self.buffer, self.offset, self.shape, self.strides

    def is_same(self, other: "Place") -> bool:
        return self.elements == other.elements

    def may_repeat(self) -> bool:
        """Whether two of its elements may have the same bytes."""
        reach = self.buffer.dtype.itemsize
        for stride, extent in sorted((abs(stride), n) for stride, n in zip(self.strides, self.shape) if n > 1):
            if stride < reach:
                return True
            reach += stride * (extent - 1)
        return False
