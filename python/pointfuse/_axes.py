"""Works out which labelled dimensions each value of a function has, and rewrites the function to go by them.

The engine knows only positions. So every labelled array is given an axis for each dimension of the call, in one order,
with length 1 where it lacks that dimension. A reduction keeps the axis that it reduces. Then broadcasting by position is
broadcasting by name, and the whole function is one run.

A slice, a reshape or a stack goes by position, so its result has no labels. Such a value is *positional*. So is an input
without labels beside such moves, and a *table*: an input that is only ever looked up in, sliced or measured.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from . import _dims, _outline
from ._memo import per_function
from ._native import Function, Node, Step
from ._outline import CUMULATIVE, MEASURES, Outline

Dims = tuple[Hashable, ...]


class Argument(NamedTuple):
    """What is known of an argument."""

    dims: Dims
    is_ordered: bool = False
    """Whether it is xarray's. A result takes the order of its axes from those; any other axes follow in the call's."""
    rank: int = 0
    """The number of its axes, if it is positional."""
    has_labels: bool = False
    """Whether it is a table that has labels."""


class Plan(NamedTuple):
    function: Function
    order: Dims
    """The dimension that each axis of its arguments stands for."""
    results: list[Dims | None]
    """The dimensions of each output, in the order that the user gets them in, unless it is positional."""
    pairs: frozenset[tuple[int, int]] = frozenset()
    """The tables whose elements meet by position, and which must therefore have the same labels."""


class _Value(NamedTuple):
    dims: frozenset[Hashable] = frozenset()
    ordered: frozenset[int] = frozenset()
    """The xarray arguments that it comes from. Of those that have the same dimensions, the first stands for all."""
    rank: int = 0
    """The number of its axes, if it is positional."""
    source: int | None = None
    """The labelled argument that it is a view of, if it is positional."""


def _selects(outline: Outline, step: Step, ranks: list[int]) -> bool:
    """Whether a step takes one position along some axes and all along the rest, as `x[0]` and `x[:, k]` may."""

    def is_simple(item: int) -> bool:
        part = outline.steps[item]
        if part.name == "slice":
            return all(outline.steps[bound].name == "None" for bound in part.operands)
        return part.name == "..." or part.kind != "notation" and not ranks[item]

    return step.name == "index" and all(map(is_simple, outline.items(step.operands[1])))


def _ends_roll(outline: Outline, step: Step) -> bool:
    """Whether a step is the last of a `roll` without an axis, which flattens an array, shifts it and restores its shape."""
    steps = outline.steps
    if step.name != "reshape" or steps[step.operands[1]].name != "shape":
        return False
    inner = steps[step.operands[0]]
    while inner.name == "shift":
        inner = steps[inner.operands[0]]
    return inner.name == "reshape" and inner.operands[0] == steps[step.operands[1]].operands[0]


def _keeps_places(step: Step, ranks: list[int]) -> bool:
    """Whether a step works along an axis, and gives an element for each of its operand's."""
    return step.name == "shift" or step.name in CUMULATIVE and (bool(step.axes) or ranks[step.operands[0]] == 1)


def tables(function: Function, of_inputs: Sequence[int]) -> set[int]:
    """The positions of the inputs whose labels, if they have any, reach no result. `of_inputs` are their ranks."""
    outline = _outline.of(function)
    ranks = outline.ranks(of_inputs)

    def followed(at: int) -> Sequence[int]:
        step = outline.steps[at]
        if step.kind != "move" or step.name in ("scan", "keys") or _keeps_places(step, ranks):
            return step.operands
        if _ends_roll(outline, step):
            return step.operands[1:]
        return step.operands[:1] if ranks[at] and _selects(outline, step, ranks) else outline.indices(step, ranks) or []

    named = [at for at, step in enumerate(outline.steps) if step.axes and _dims.name_of(step.axes[0], function._dims)]
    # Terms meet their keys by label, wherever the result goes.
    grouped = [at for at, step in enumerate(outline.steps) if _outline.has_keys(step)]
    reached = (outline.steps[at] for at in outline.reached(outline.outputs + named + grouped, followed))
    return set(range(len(of_inputs))) - {step.number for step in reached if step.name == "input"}


@per_function
def plan(function: Function, dims: Dims, arguments: tuple[Argument, ...]) -> Plan:
    """How to run a function that is not element-wise in a call that has these dimensions."""
    return _Planner(function, dims, arguments).plan()


class _Planner:
    def __init__(self, function: Function, dims: Dims, arguments: tuple[Argument, ...]) -> None:
        self._function, self._outline, self._dims, self._arguments = function, _outline.of(function), dims, arguments
        self._ranks = self._outline.ranks([len(given.dims) or given.rank for given in arguments])
        self._order = dims
        if not function._is_random:
            # The largest array is reduced in its own order, which is quickest. Draws go by the order of the results.
            largest = max((given.dims for given in arguments), key=len)
            self._order = (*(dim for dim in dims if dim not in largest), *largest)
        self._replacements: _outline.Replacements = {}
        self._pairs: set[tuple[int, int]] = set()
        self._inputs = [self._input(position, given) for position, given in enumerate(arguments)]
        self._whole = self._meet([value for value in self._inputs if value.dims])
        self._draw = _Value() if function._has_moves else self._whole

    def plan(self) -> Plan:
        values, outline = self._outline.propagate(self._special, self._meet), self._outline
        if self._function._has_moves and self._function._is_random:
            # Beside moves, draws have the shape of all the values that they meet.
            self._draw = self._meet([value for value, is_random in zip(values, self._are_random()) if is_random])
            values = outline.propagate(self._special, self._meet)
        results = [self._whole if spans else values[at] for at, spans in zip(outline.outputs, outline.spans_run)]
        function = _outline.rewritten(self._function, self._replacements)
        dims = [None if result.rank else self._dims_of(result) for result in results]
        return Plan(function, self._order, dims, frozenset(self._pairs))

    def _are_random(self) -> list[bool]:
        """For each step, whether it is a draw or element-wise work on one."""

        def special(at: int, _known: list[bool]) -> bool | None:
            step = self._outline.steps[at]
            return step.name == "draw" or (None if step.kind == "element-wise" else False)

        return self._outline.propagate(special, any)

    def _input(self, position: int, given: Argument) -> _Value:
        if given.rank:
            return _Value(rank=given.rank, source=position if given.has_labels else None)
        return _Value(frozenset(given.dims), frozenset([self._arguments.index(given)] if given.is_ordered else []))

    def _orders(self, value: _Value) -> list[Dims]:
        return [self._arguments[position].dims for position in sorted(value.ordered)]

    def _dims_of(self, value: _Value) -> Dims:
        candidates = (dim for order in [*self._orders(value), self._dims] for dim in order)
        return tuple(dict.fromkeys(dim for dim in candidates if dim in value.dims))

    def _meet(self, values: list[_Value]) -> _Value:
        """What an element-wise step makes of its operands."""
        joint = _Value(frozenset().union(*(v.dims for v in values)), frozenset().union(*(v.ordered for v in values)))
        rank, sources = max((v.rank for v in values), default=0), [v.source for v in values if v.source is not None]
        if not rank:
            return joint
        if not joint.dims:
            self._pairs.update((sources[0], source) for source in sources if source != sources[0])
            return _Value(rank=rank, source=sources[0] if sources else None)
        if sources:
            raise ValueError(
                f"a view of `{self._function.inputs[sources[0]]}` has lost its labels, so it cannot meet a value that has "
                "some: write `shift`, or pass the arrays without labels"
            )
        # As in NumPy, it lies along the last axes, provided that there is no doubt which those are.
        orders = [self._dims_of(joint), *(order for order in self._orders(joint) if set(order) >= joint.dims)]
        if any(order[-rank:] != self._order[-rank:] for order in orders) or rank > len(joint.dims):
            raise ValueError(
                f"an array without labels cannot be lined up with the dimensions {orders[0]}: give it labels"
            )
        return joint

    def _special(self, at: int, known: list[_Value]) -> _Value | None:
        step = self._outline.steps[at]
        if (scan := self._outline.scan_of(step)) is not None:
            return self._in_scan(scan, step, known)
        if step.kind == "element-wise":
            return (
                self._inputs[step.number or 0] if step.name == "input" else self._draw if step.name == "draw" else None
            )
        if step.kind == "notation" or step.name == "scan":
            return _Value()
        operand = known[step.operands[0]]
        if step.name in ("keys", "group_count"):
            return operand if step.name == "keys" else _Value()
        if _outline.has_keys(step):
            operand = self._meet([operand, known[step.operands[1]]])
            if operand.dims:
                return self._group(at, step, operand, known)
            if not any(_dims.name_of(axis, self._function._dims) for axis in step.axes or ()):
                return self._positional(at, operand.source if step.keepdims else None)
        if step.kind == "reduction" or _keeps_places(step, self._ranks):
            if not operand.rank:
                return self._reduce(at, step, operand) if step.kind == "reduction" else self._shift(at, step, known)
            if step.axes and (name := _dims.name_of(step.axes[0], self._function._dims)):
                raise ValueError(
                    f"`{step.name}` has no dimension `{name}` to work along: its operand has lost its labels"
                )
            return None if step.kind == "move" else self._positional(at, operand.source)
        return self._move(at, step, known)

    def _positional(self, at: int, source: int | None) -> _Value:
        return _Value(rank=self._ranks[at], source=source) if self._ranks[at] else _Value()

    def _reduce(self, at: int, step: Step, operand: _Value) -> _Value:
        named = [dim for axis in step.axes or () for dim in self._dims_along(step, axis, operand)]
        reduced = operand.dims if step.axes is None else set(named)
        if len(reduced) < len(named):
            raise ValueError(f"`{step.name}` names an axis twice")
        as_seen = [dim for dim in self._dims_of(operand) if dim in reduced]
        if step.name in _outline.PLACES and as_seen != sorted(reduced, key=self._order.index):
            raise ValueError(f"`{step.name}` over {as_seen} is ambiguous here: give the arrays one order of dimensions")
        left = operand.dims - reduced
        axes = sorted(map(self._order.index, reduced)) if left else None
        self._replacements[at] = step.operands, lambda nodes: _outline.remade(step, nodes, axes, bool(left))
        return operand._replace(dims=left)

    def _group(self, at: int, step: Step, joint: _Value, known: list[_Value]) -> _Value:
        """A reduction by groups, whose terms and keys are `joint` together. Groups have no labels."""
        # The order of the axes is that of the terms, unless the keys add some.
        terms = known[step.operands[0]]
        leader = terms if terms.dims == joint.dims else joint
        reduced = joint.dims if step.axes is None else {self._dim_along(step, axis, leader) for axis in step.axes}
        if step.keepdims or reduced == joint.dims:
            axes = None if reduced == joint.dims else sorted(map(self._order.index, reduced))
            self._replacements[at] = step.operands, lambda nodes: _outline.remade(step, nodes, axes, step.keepdims)
            return joint if step.keepdims else _Value(rank=1)
        own, reads = self._dims_of(leader), [step.operands[0], *self._outline.steps[step.operands[1]].operands[:2]]
        if not self._begin_alike(leader, len(own)):
            raise ValueError(f"the result by groups has no labels, and the order of the dimensions {own} is in doubt")
        have_dims = [bool(known[read].dims) for read in reads]

        def grouped(nodes: list[Node]) -> Node:
            terms, keys, count = (_without_gaps(x, self._order, own) if has else x for x, has in zip(nodes, have_dims))
            return Node.call_with(step.name, terms, by=keys, groups=count, axis=tuple(sorted(map(own.index, reduced))))

        self._replacements[at] = reads, grouped
        return _Value(rank=len(own) - len(reduced) + 1)

    def _shift(self, at: int, step: Step, known: list[_Value]) -> _Value:
        """A shift or a cumulative function."""
        axes = [self._order.index(self._dim_along(step, axis, known[step.operands[0]])) for axis in step.axes or [0]]
        self._replacements[at] = step.operands, lambda nodes: _outline.remade(step, nodes, axes)
        return self._meet([known[operand] for operand in step.operands])

    def _in_scan(self, at: int, part: Step, known: list[_Value]) -> _Value | None:
        """A `state` or the `while` of the scan whose `scan` step is `at`. The latter has all that the scan reads."""
        scan, value = self._outline.steps[at], known[part.operands[1]]
        if part.name == "while" and value.dims:
            axes = [self._order.index(self._dim_along(scan, axis, value)) for axis in scan.axes or ()]
            self._replacements[at] = [], lambda _: _outline.remade(scan, [], axes)
        return None

    def _dims_along(self, step: Step, axis: int, operand: _Value) -> list[Hashable]:
        """The same as `_dim_along` for a reduction, one of whose axes may stand for several dimensions."""
        if (name := _dims.name_of(axis, self._function._dims)) is None:
            return [self._dim_along(step, axis, operand)]
        return [self._dim_named(step, each, operand) for each in _dims.each_of(name)]

    def _dim_named(self, step: Step, name: str, operand: _Value) -> Hashable:
        own = self._dims_of(operand)
        if name not in map(str, own):
            raise ValueError(f"`{step.name}` has no dimension `{name}` to work along: its operand has {own}")
        return own[list(map(str, own)).index(name)]

    def _dim_along(self, step: Step, axis: int, operand: _Value) -> Hashable:
        """The dimension that one of a step's axes stands for, among those of its operand."""
        own, name = self._dims_of(operand), _dims.name_of(axis, self._function._dims)
        if name is not None:
            return self._dim_named(step, name, operand)
        if not -len(own) <= axis < len(own):
            raise ValueError(f"there is no axis {axis} for `{step.name}` in an array of {len(own)} axes")
        if not self._begin_alike(operand, axis % len(own) + 1):
            orders = self._orders(operand)
            raise ValueError(
                f"`axis={axis}` is ambiguous for arrays with the dimensions {' and '.join(map(str, orders))}: "
                f'name the dimension, as in `dim="{max(orders, key=len)[0]}"`'
            )
        return own[axis]

    def _begin_alike(self, value: _Value, count: int) -> bool:
        """Whether so many of a value's dimensions are the first, whichever of its arrays comes first."""
        own = self._dims_of(value)
        beginnings = ([dim for dim in order if dim in own][:count] for order in self._orders(value))
        return all(tuple(beginning) == own[: len(beginning)] for beginning in beginnings)

    def _move(self, at: int, step: Step, known: list[_Value]) -> _Value:
        """A move other than a shift. It must see each labelled array with just the axes that the user sees."""
        outline, first = self._outline, step.operands[0]
        if step.axes and _dims.name_of(step.axes[0], self._function._dims):
            raise ValueError(f"`{step.name}` goes by position, so it takes `axis` and not `dim`")
        indices, selection = outline.indices(step, self._ranks), _Value()
        if step.name in MEASURES:
            result = _Value()
        elif indices is not None:
            result = self._meet([known[index] for index in indices])._replace(source=None)
        elif known[first].dims and _selects(outline, step, self._ranks):
            result = selection = known[first]._replace(dims=frozenset(self._selected(step, known[first])))
        else:
            result = self._by_position(at, step, known)
        if known[first].dims:
            self._show_as_seen(at, step, known[first], selection)
        return result

    def _by_position(self, at: int, step: Step, known: list[_Value]) -> _Value:
        """A move that keeps no labels, unless it ends a roll."""
        outline, last = self._outline, step.operands[-1]
        listed = outline.steps[last].operands if outline.steps[last].name == "shape" else outline.items(last) or [last]
        others = [known[item] for item in listed]
        own = self._dims_of(others[0])
        if step.name == "stack" and own and all(value == others[0] for value in others):
            if not self._begin_alike(others[0], len(own)):
                raise ValueError(f"`stack` goes by position, and the order of the dimensions {own} is in doubt")

            def stacked(items: list[Node]) -> Node:
                seen = tuple(item if own == self._order else _without_gaps(item, self._order, own) for item in items)
                return Node.call_with("stack", seen, axis=(step.axes or [0])[0])

            self._replacements[at] = listed, stacked
        # Otherwise only the first operand can be rearranged, and in these the engine's axes must be the user's already.
        elif not all(self._is_as_seen(value) for value in others if value.dims):
            raise ValueError(
                f"`{step.name}` goes by position, so its arrays must have all the dimensions, in one order"
            )
        if _ends_roll(outline, step):
            return others[0]
        viewed = others if step.name == "stack" else [known[step.operands[0]]]
        return self._positional(at, self._meet(list(map(self._without_labels, viewed))).source)

    def _is_as_seen(self, value: _Value) -> bool:
        return self._dims_of(value) == self._order and self._begin_alike(value, len(self._order))

    def _without_labels(self, value: _Value) -> _Value:
        if not value.dims:
            return value
        source = next(position for position, given in enumerate(self._arguments) if value.dims & set(given.dims))
        return _Value(rank=len(value.dims), source=source)

    def _selected(self, step: Step, operand: _Value) -> list[Hashable]:
        """The dimensions that a selection leaves."""
        names = [self._outline.steps[item].name for item in self._outline.items(step.operands[1])]
        gap = names.index("...") if "..." in names else len(names)
        filled = names[:gap] + ["slice"] * (len(operand.dims) - len(names) + names.count("...")) + names[gap + 1 :]
        return [dim for dim, name in zip(self._dims_of(operand), filled, strict=False) if name == "slice"]

    def _show_as_seen(self, at: int, step: Step, operand: _Value, selection: _Value) -> None:
        """Has a move read its first operand with the user's axes, and gives a `selection` of it the engine's again."""
        own, order = self._dims_of(operand), self._order
        if (
            len(own) != self._ranks[step.operands[0]]
            and step.name != "size"
            or not self._begin_alike(operand, len(own))
        ):
            raise ValueError(f"`{step.name}` goes by position, and the order of the dimensions {own} is in doubt")
        left = tuple(dim for dim in own if dim in selection.dims)

        def moved(nodes: list[Node]) -> Node:
            seen = nodes[0] if own == order else _without_gaps(nodes[0], order, own)
            if step.name == "extent":
                return seen.extent(self._outline.steps[step.operands[1]].number or 0)
            result = _outline.remade(step, [seen, *nodes[1:]], step.axes)
            return result if left in ((), order) else _with_gaps(result, left, order)

        if step.name == "extent" and self._outline.steps[step.operands[1]].name != "literal":
            raise ValueError("the axis of a labelled array's `shape` must be a literal")
        self._replacements[at] = step.operands, moved


def _transposed(node: Node, axes: list[int]) -> Node:
    return Node.call_with("transpose", node, tuple(axes))


def _without_gaps(node: Node, order: Dims, own: Dims) -> Node:
    """A value that has an axis for each of `order`, with just the axes of its own dimensions."""
    kept = [dim for dim in order if dim in own]
    return _transposed(node.at(tuple(slice(None) if dim in own else 0 for dim in order)), list(map(kept.index, own)))


def _with_gaps(node: Node, own: Dims, order: Dims) -> Node:
    """The reverse of that."""
    ordered = _transposed(node, [own.index(dim) for dim in order if dim in own])
    return ordered.at(tuple(slice(None) if dim in own else None for dim in order))
