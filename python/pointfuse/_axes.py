"""Works out which labelled dimensions each value of a function has, and rewrites the function to go by them.

The engine knows only positions. So every labelled array is given an axis for each dimension of the call, in one order,
with length 1 where it lacks that dimension. A reduction keeps the axis that it reduces. Then broadcasting by position is
broadcasting by name, and the whole function is one run.
"""

from collections.abc import Hashable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from . import _dims, _outline
from ._native import Function, Node
from ._outline import Step

Dims = tuple[Hashable, ...]


class Argument(NamedTuple):
    """What is known of an argument."""

    dims: Dims
    is_ordered: bool = False
    """Whether it is xarray's. A result takes the order of its axes from those; any other axes follow in the call's."""


class Plan(NamedTuple):
    function: Function
    order: Dims
    """The dimension that each axis of its arguments stands for."""
    results: list[Dims]
    """The dimensions of each output, in the order that the user gets them in."""


class _Value(NamedTuple):
    dims: frozenset[Hashable] = frozenset()
    ordered: frozenset[int] = frozenset()
    """The xarray arguments that it comes from. Of those that have the same dimensions, the first stands for all."""


def _meet(values: list[_Value]) -> _Value:
    return _Value(frozenset().union(*(v.dims for v in values)), frozenset().union(*(v.ordered for v in values)))


_MOST_PLANS = 64
_PLANS: WeakKeyDictionary[Function, dict[tuple[Dims, tuple[Argument, ...]], Plan]] = WeakKeyDictionary()


def plan(function: Function, dims: Dims, arguments: tuple[Argument, ...]) -> Plan:
    """How to run a function that is not element-wise in a call that has these dimensions."""
    plans = _PLANS.setdefault(function, {})
    found = plans.get((dims, arguments))
    if found is None:
        if len(plans) >= _MOST_PLANS:
            plans.clear()
        found = plans[dims, arguments] = _Planner(function, dims, arguments).plan()
    return found


class _Planner:
    def __init__(self, function: Function, dims: Dims, arguments: tuple[Argument, ...]) -> None:
        self._function, self._outline, self._dims, self._arguments = function, _outline.of(function), dims, arguments
        self._inputs = [
            _Value(frozenset(given.dims), frozenset([arguments.index(given)] if given.is_ordered else []))
            for given in arguments
        ]
        self._whole = _meet(self._inputs)
        self._order = dims
        if not function._is_random:
            # The largest array is reduced in its own order, which is quickest. Draws go by the order of the results.
            largest = max((given.dims for given in arguments), key=len)
            self._order = (*(dim for dim in dims if dim not in largest), *largest)
        self._replacements: _outline.Replacements = {}

    def plan(self) -> Plan:
        values, outline = self._outline.propagate(self._special, _meet), self._outline
        results = [self._whole if spans else values[at] for at, spans in zip(outline.outputs, outline.spans_run)]
        function = _outline.rewritten(self._function, self._replacements)
        return Plan(function, self._order, list(map(self._dims_of, results)))

    def _orders(self, value: _Value) -> list[Dims]:
        return [self._arguments[position].dims for position in sorted(value.ordered)]

    def _dims_of(self, value: _Value) -> Dims:
        candidates = (dim for order in [*self._orders(value), self._dims] for dim in order)
        return tuple(dict.fromkeys(dim for dim in candidates if dim in value.dims))

    def _special(self, at: int, known: list[_Value]) -> _Value | None:
        step = self._outline.steps[at]
        if step.name == "input":
            return self._inputs[step.number or 0]
        if step.name == "draw":
            return self._whole
        return self._reduce(at, step, known[step.operands[0]]) if step.kind == "reduction" else None

    def _reduce(self, at: int, step: Step, operand: _Value) -> _Value:
        left = frozenset() if step.axis is None else operand.dims - {dim := self._dim_along(step, operand)}
        axis = self._order.index(dim) if left else None

        def reduced(nodes: list[Node]) -> Node:
            return nodes[0].reduce(step.name, axis, bool(left))

        self._replacements[at] = step.operands, reduced
        return operand._replace(dims=left)

    def _dim_along(self, step: Step, operand: _Value) -> Hashable:
        """The dimension that a step's axis stands for, among those of its operand."""
        own, name = self._dims_of(operand), _dims.name_of(step.axis, self._function._dims)
        if name is not None:
            if name not in map(str, own):
                raise ValueError(f"`{step.name}` has no dimension `{name}` to work along: its operand has {own}")
            return own[list(map(str, own)).index(name)]
        assert step.axis is not None
        if not -len(own) <= step.axis < len(own):
            raise ValueError(f"there is no axis {step.axis} for `{step.name}` in an array of {len(own)} axes")
        axis, orders = step.axis % len(own), self._orders(operand)
        for order in orders:
            # The number means one dimension, whichever array comes first, only if they all begin alike.
            beginning = [dim for dim in order if dim in own][: axis + 1]
            if tuple(beginning) != own[: len(beginning)]:
                raise ValueError(
                    f"`axis={step.axis}` is ambiguous for arrays with the dimensions {' and '.join(map(str, orders))}: "
                    f'name the dimension, as in `dim="{max(orders, key=len)[0]}"`'
                )
        return own[axis]
