"""Where a trace meets code that needs real values: that code is given them now, or is run again at each call."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import decisions
from .graph import ARGUMENT, CAPTURED, Node
from .places import Place
from .refusals import OUTSIDE, refuse
from .values import (
    TracedArray,
    TracedScalar,
    TracedSelection,
    TracedValue,
    active,
    is_supported,
    node_of,
    replaced,
    scalar,
    traced_in,
)


def can_be_real(value: TracedValue) -> bool:
    """Whether it is likely to be the same in later calls, and quick to compare."""
    node = value.node
    origin = node.origin | (value.mask.origin if isinstance(value, TracedSelection) else 0)
    return not origin & ARGUMENT and (not origin & CAPTURED or math.prod(node.shape) <= decisions.MOST_COMPARED)


def real(value: Any, is_branch: bool = False) -> Any:
    """The value, with the real array or number in the place of each traced one. The arrays are read-only."""

    def of(own: TracedValue) -> Any:
        trace, node = active(), own.node
        if node.shape and not can_be_real(own):
            refuse("this needs a real array, and has one that is computed from the arguments", OUTSIDE)
        elements = decisions.value_of(trace, node, is_branch).view()
        elements.flags.writeable = False
        if isinstance(own, TracedSelection):
            return elements[decisions.value_of(trace, own.mask)]
        if isinstance(own, TracedScalar):
            return elements.item() if own.is_python else elements[()]
        return elements

    return replaced(value, TracedValue, of)


def settled(value: Any) -> Any:
    """A Python number as a real one, if the function has already looked at all that it comes from."""
    is_settled = type(value) is TracedScalar and value.is_python and decisions.is_constant(active(), value.node)
    return real(value) if is_settled else value


class _Hole:
    """Stands for a traced value among the arguments of a function that is run at each call."""

    def __init__(self, position: int, value: TracedValue | None = None) -> None:
        self.position, self.is_scalar = position, isinstance(value, TracedScalar)
        self.is_python = isinstance(value, TracedScalar) and value.is_python

    def fill(self, arrays: Sequence[np.ndarray[Any, Any]]) -> Any:
        own = arrays[self.position]
        return own.item() if self.is_python else own[()] if self.is_scalar else own


def _deferred(arguments: Any) -> tuple[list[Node], Callable[[Sequence[Any]], Any]]:
    """The nodes within some arguments, and a function that puts real arrays in their places."""
    nodes: list[Node] = []

    def hole(value: TracedValue) -> _Hole:
        nodes.append(node_of(value))
        return _Hole(len(nodes) - 1, value)

    template = replaced(replaced(arguments, np.ndarray, np.copy), TracedValue, hole)
    if all(type(item) is _Hole and not item.is_scalar for item in template):
        return nodes, lambda arrays: arrays[: len(template)]
    return nodes, lambda arrays: replaced(template, _Hole, lambda own: own.fill(arrays))


def changed_at_each_call(target: TracedArray, change: Callable[..., Any], *arguments: Any) -> None:
    """Has each call do `change(target, *arguments)` with real arrays."""
    target.check_writable()
    nodes, filled = _deferred(arguments)
    part = target.part

    def run(*arrays: Any) -> None:
        change(getattr(arrays[-1], part) if part else arrays[-1], *filled(arrays))

    active().has_seen_sizes = True
    active().update(run, nodes, [target.place])


def run_at_each_call(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], like: Any = None
) -> Any:
    """The results of a function that is not compiled. Their shapes must follow from those of its arguments.

    `like` has the shapes and types of the results. Without it, the function is tried on samples.
    """
    nodes, filled = _deferred([*args, *kwargs.values()])
    names, count = list(kwargs), len(args)

    def call(arrays: Sequence[Any], **more: Any) -> Any:
        values = filled(arrays)
        return function(*values[:count], **dict(zip(names, values[count:])), **more)

    is_sampled = like is None
    if is_sampled:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            like = call([_sample(node) for node in nodes])
    places: list[Place] = []
    views: list[Place] = []

    def room_for(model: Any) -> Any:
        if not is_supported(model.dtype):
            refuse(f"{model.dtype.name} values cannot be compiled", "use float32 or float64")
        places.append(Place.new(model.shape, model.dtype))
        if is_sampled and isinstance(model, np.ndarray) and not model.flags.writeable:
            # It is a view of a sample, as `einsum` may give.
            views.append(places[-1])
        return TracedArray(places[-1]) if isinstance(model, np.ndarray) else _Hole(len(places) - 1)

    results = replaced(like, (np.ndarray, np.generic), room_for)
    takes_out = isinstance(function, np.ufunc) and len(places) == 1

    def run(*arrays: Any) -> Any:
        made = call(arrays, out=arrays[-1]) if takes_out else call(arrays)
        if type(made) is np.ndarray and (takes_out or made.shape == arrays[-1].shape):
            # The plan takes this array in the place of its own, which saves a copy.
            return None if takes_out else made
        outs = iter(arrays[len(nodes) :])
        replaced(made, (np.ndarray, np.generic), lambda own: np.copyto(next(outs), own, casting="no"))
        return None

    trace = active()
    trace.has_seen_sizes = True
    trace.update(run, nodes, places)
    if views:
        for place in views + [own.place for own in traced_in((args, kwargs)) if type(own) is TracedArray]:
            place.buffer.is_frozen = True
    return replaced(results, _Hole, lambda hole: scalar(trace.read(places[hole.position])))


def _sample(node: Node) -> np.ndarray[Any, Any]:
    """An array like it that no function objects to: a square matrix can be inverted."""
    is_square = len(node.shape) > 1 and node.shape[-1] == node.shape[-2]
    return np.broadcast_to(np.eye(node.shape[-1], dtype=node.dtype) if is_square else node.dtype.type(1), node.shape)
