"""Reading and assigning `x[index]`: views, masks and look-ups."""

import operator
from typing import Any

import numpy as np

from . import builders, decisions
from .elementwise import as_node, beside_mask, choose, must_apply, with_trailing_axes
from .graph import ARGUMENT, CAPTURED, Node, broadcast_shapes
from .places import REPEATED, Region, Shape
from .real import changed_at_each_call, real, settled
from .values import (
    BOOL,
    DTYPES_OF_NUMBERS,
    I64,
    TracedArray,
    TracedScalar,
    TracedSelection,
    TracedValue,
    active,
    array,
    cast,
    node_of,
    refuse_selection,
    replaced,
    result,
    scalar,
)

WHOLE = slice(None)
_WRONG_INDEX = "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean arrays are valid indices"


def _items(index: Any, looks_up: bool) -> list[Any]:
    """The items of an index. Each is an integer, a slice, None, `...`, a node or a selection.

    If `looks_up`, a traced integer stays a node. Otherwise the function has looked at its value.
    """
    index = index if isinstance(index, tuple) else (index,)
    if type(first := index[0] if index else None) is TracedSelection:
        # All that `nonzero` gave is the same as its mask.
        rank = len(first.mask.shape)
        axes = [item.positions for item in index[:rank] if type(item) is TracedSelection and item.mask is first.mask]
        if axes == list(range(rank)):
            index = (array(first.mask), *index[rank:])
    items = []
    for item in index:
        if not (item is None or item is ... or type(item) in (int, slice, TracedSelection)):
            item = node_of(np.empty(0, int) if isinstance(item, (list, tuple)) and not item else settled(item))
            if item.dtype.kind not in "biu":
                raise IndexError(_WRONG_INDEX)
            is_number = not item.shape and item.dtype != BOOL
            if is_number and (not looks_up or decisions.is_constant(active(), item)):
                item = int(decisions.value_of(active(), item))
        items.append(item)
    return items


def _is_mask(item: Any) -> bool:
    return isinstance(item, (Node, TracedSelection)) and item.dtype == BOOL


def _spelt_out(items: list[Any], rank: int) -> list[Any]:
    """The items with a slice for each axis that they leave out."""
    used = sum(len(x.shape) if type(x) is Node and _is_mask(x) else x is not None and x is not ... for x in items)
    if used > rank:
        raise IndexError(f"too many indices for array: array is {rank}-dimensional, but {used} were indexed")
    dots = [at for at, item in enumerate(items) if item is ...] or [len(items)]
    if len(dots) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    return [*items[: dots[0]], *[WHOLE] * (rank - used), *items[dots[0] + 1 :]]


def _region(shape: Shape, items: list[Any]) -> Region:
    starts: list[int] = []
    axes, extents = [], []
    for item in items:
        axis = len(starts)
        if item is None:
            axes.append(REPEATED)
            extents.append(1)
        elif type(item) is slice:
            positions = range(*item.indices(shape[axis]))
            starts.append(positions.start if positions else 0)
            axes.append((axis, positions.step if len(positions) > 1 else 1))
            extents.append(len(positions))
        elif -shape[axis] <= item < shape[axis]:
            starts.append(item % shape[axis])
        else:
            raise IndexError(f"index {item} is out of bounds for axis {axis} with size {shape[axis]}")
    return Region(tuple(starts), tuple(axes), tuple(extents))


def _is_basic(items: list[Any]) -> bool:
    return not any(isinstance(item, (Node, TracedSelection)) for item in items)


def _gives_one_element(index: Any, rank: int) -> bool:
    items = index if isinstance(index, tuple) else (index,)
    return len(items) == rank and all(isinstance(item, (int, np.integer, TracedScalar)) for item in items)


def get(x: TracedArray, index: Any) -> Any:
    given = _items(index, _gives_one_element(index, x.ndim))
    items = _spelt_out(given, x.ndim)
    if _is_basic(items):
        view = x.at(x.place.select(_region(x.place.shape, items)))
        return view if view.ndim or any(item is ... for item in given) else scalar(view.node)
    if masked := _masked(x, items):
        return TracedSelection(masked[0].node, masked[1])
    return _look_up(x, _with_positions(items, x.place.shape))


def _masked(x: TracedArray, items: list[Any]) -> tuple[TracedArray, Node] | None:
    """For an index that is a mask and then plain items, the view that those give, and the mask."""
    mask = items[0]
    if type(mask) is not Node or mask.dtype != BOOL or not _is_basic(items[1:]):
        return None
    _check_mask(mask, x.place.shape, 0)
    return x.at(x.place.select(_region(x.place.shape, [*[WHOLE] * len(mask.shape), *items[1:]]))), mask


def _check_mask(mask: Node, shape: Shape, first: int) -> None:
    for axis, (own, extent) in enumerate(zip(mask.shape, shape[first:]), first):
        if own != extent:
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis}; "
                f"size of axis is {extent} but size of corresponding boolean axis is {own}"
            )


def _with_positions(items: list[Any], shape: Shape) -> list[Any]:
    """The items with the positions that each mask selects in its place. That needs the mask's real elements."""
    spelt: list[Any] = []
    for item in items:
        if not _is_mask(item):
            spelt.append(item)
        elif type(item) is not Node or item.origin & ARGUMENT or not item.shape:
            refuse_selection("a mask that is not the first index")
        else:
            _check_mask(item, shape, sum(own is not None for own in spelt))
            spelt += map(node_of, np.nonzero(real(array(item))))
    return spelt


def _look_up(x: TracedArray, items: list[Any]) -> Any:
    trace = active()
    is_indexed = tuple(item is not None and type(item) is not slice for item in items)
    table = x.at(x.place.select(_region(x.place.shape, [WHOLE if a else b for a, b in zip(is_indexed, items)]))).node
    indices = [trace.literal(item, I64) if type(item) is int else item for a, item in zip(is_indexed, items) if a]
    selection = next((index for index in indices if type(index) is TracedSelection), None)
    if selection is not None:
        # An index that is not selected may be out of range.
        trailing, mask = selection.ndim - 1, with_trailing_axes(selection.mask, len(selection.full.shape))
        values = [index if type(index) is TracedSelection else result(index) for index in indices]
        indices = [choose(mask, beside_mask(value, selection.mask, trailing), 0, I64) for value in values]
    try:
        found = broadcast_shapes([index.shape for index in indices])
    except ValueError:
        shapes = " ".join(str(index.shape) for index in indices)
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes}"
        ) from None
    # As in NumPy, the indices' axes take their place if they are side by side, and otherwise come first.
    first = is_indexed.index(True)
    before = first if all(is_indexed[first : first + len(indices)]) else 0
    kept = [extent for indexed, extent in zip(is_indexed, table.shape) if not indexed]
    if selection is not None and before:
        refuse_selection("an index that is a selection and not the first")
    shape = (*kept[:before], *found, *kept[before:])
    node = trace.add("move", (builders.look_up, is_indexed), (table, *indices), shape, table.dtype)
    return TracedSelection(node, selection.mask) if selection is not None else result(node)


def assign(x: TracedArray, index: Any, value: Any) -> None:
    x.check_writable()
    own = index if isinstance(index, tuple) else (index,)
    varies = any(type(item) is TracedScalar and item.node.origin & (ARGUMENT | CAPTURED) for item in own)
    items = _spelt_out(_items(index, looks_up=varies), x.ndim)
    if _is_basic(items):
        return assign_all(x.at(x.place.select(_region(x.place.shape, items))), value)
    first = next(at for at, item in enumerate(items) if not _is_basic([item]))
    is_number = not isinstance(value, (list, tuple)) and not getattr(value, "ndim", 0)
    mask = items[first]
    if masked := _masked(x, items):
        view = masked[0]
        trailing = view.ndim - len(mask.shape)
        if type(value) is TracedSelection or len(node_of(value).shape) <= trailing:
            node = _converted(value, view) if is_number else beside_mask(value, mask, trailing)
            return _assign_where(view, mask, node)
    elif is_number and type(mask) is Node and _is_mask(mask) and _is_basic(items[first + 1 :]):
        view = x.at(
            x.place.select(_region(x.place.shape, [*items[:first], *[WHOLE] * len(mask.shape), *items[first + 1 :]]))
        )
        leading = sum(type(item) is not int for item in items[:first])
        _check_mask(mask, view.place.shape, leading)
        mask = active().view(mask, Region.of_axes(mask.shape, [*[None] * leading, *range(len(mask.shape))]))
        return _assign_where(view, mask, _converted(value, view))
    index = replaced(tuple(items), Node, result)
    changed_at_each_call(x, operator.setitem, replaced(index, slice, real), value)


def _converted(value: Any, x: TracedValue) -> Node:
    dtype = x.dtype.newbyteorder("=")
    value = settled(value)
    return as_node(value, dtype) if type(value) in DTYPES_OF_NUMBERS else cast(node_of(value), dtype, wraps=True)


def assign_all(x: TracedArray, value: Any) -> None:
    """`x[...] = value`."""
    if type(value) is TracedArray and value.place.is_same(x.place) and value.part == x.part:
        return
    node = _converted(value, x)
    extra = len(node.shape) - x.ndim
    if extra > 0 and node.shape[:extra] == (1,) * extra:
        node = active().view(node, Region.of_axes(node.shape, range(extra, len(node.shape))))
    x.assign(node)


def _assign_where(x: TracedArray, mask: Node, node: Node) -> None:
    old = x.node
    node = active().broadcast(cast(node, old.dtype, wraps=True), old.shape) if node.shape else node
    x.assign(choose(with_trailing_axes(mask, x.ndim), cast(node, old.dtype, wraps=True), old, old.dtype))


def get_selected(x: TracedSelection, index: Any) -> Any:
    """`x[index]` for a selection: by one more mask, or along its later axes."""
    if narrower := _narrowed(x, index):
        return TracedSelection(x.node, narrower, x.positions)
    items = _spelt_out(_items(index, looks_up=False), x.ndim)
    if not _is_basic(items) or items[0] != WHOLE:
        refuse_selection("indexing a selection")
    region = _region(x.full.shape, [*[WHOLE] * len(x.mask.shape), *items[1:]])
    view = TracedSelection(active().view(x.node, region), x.mask)
    view.is_shared = x.is_shared = True
    return view


def assign_selected(x: TracedSelection, index: Any, value: Any) -> None:
    narrower = _narrowed(x, index)
    if narrower is None:
        refuse_selection("assigning to a part of a selection")
    node = cast(beside_mask(value, narrower, x.ndim - 1), x.dtype, wraps=True)
    x.replace(choose(with_trailing_axes(narrower, len(x.full.shape)), node, x.node, x.dtype))


def _narrowed(x: TracedSelection, index: Any) -> Node | None:
    if type(index) is not TracedSelection or index.dtype != BOOL or index.ndim != 1:
        return None
    return must_apply("logical_and", [x.mask, beside_mask(index, x.mask, 0)], [BOOL, BOOL], BOOL)


def arange(count: int) -> Node:
    active().has_seen_sizes = True
    return active().add("move", (builders.arange, count), (), (count,), I64)


def nonzero(a: Any) -> tuple[TracedSelection, ...]:
    trace, mask = active(), cast(node_of(a), BOOL)
    rank = len(mask.shape)
    along = [
        Region((0,), tuple((0, 1) if at == axis else REPEATED for at in range(rank)), mask.shape)
        for axis in range(rank)
    ]
    return tuple(
        TracedSelection(trace.view(arange(mask.shape[axis]), region), mask, axis) for axis, region in enumerate(along)
    )
