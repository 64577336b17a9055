"""Makes one formula of a Python function that is to be fitted."""

from typing import Any

import numpy as np

from .. import _native
from .._native import Function
from . import TracedFunction, _Call, runs
from .graph import Node
from .places import Place


def as_formula(
    function: TracedFunction, parameters: list[str], variables: dict[str, Any]
) -> tuple[Function, dict[str, Any]]:
    """The formula, which has the parameters among its inputs, and a value for each of the others."""
    for name in [*function.inputs, *parameters]:
        if (name in function.inputs) != (name in parameters or name in variables):
            raise ValueError(f"`{name}` must be a named argument of the model, and have either a start or data")
    try:
        return function._formula(), variables
    except TypeError:
        if not all(isinstance(value, np.ndarray | np.generic | int | float) for value in variables.values()):
            raise
    return _for_these_arrays(function, parameters, variables)


def _for_these_arrays(
    function: TracedFunction, parameters: list[str], variables: dict[str, Any]
) -> tuple[Function, dict[str, Any]]:
    """Traces a call on the real arrays, in which a function can do more, such as unpack one or read captured ones."""
    stand_ins = {name: np.ones(()) for name in parameters}
    values = variables | stand_ins
    by_position = [name for name, own in function._parameters.items() if own.kind is own.POSITIONAL_ONLY]
    args = tuple(values.pop(name) for name in by_position if name in values)
    call = _Call(function, args, values, has_out=False)
    if call.error:
        raise call.error
    if call.node is None:
        raise TypeError("a model to fit must return one array, which it computes from its arguments")
    found, names = call.outside.found, {id(value): name for name, value in stand_ins.items()}
    run = runs.compiled([call.node], _home, call.trace.options)
    if call.trace.written or call.trace.decisions or not all(isinstance(x, int) or x.buffer.source for x in run.inputs):
        raise TypeError(
            "a model to fit must be one formula: it cannot branch on a value, change an argument or fill an array in "
            "parts. Write `numpy.where` instead"
        )
    arguments = [found[own] if isinstance(own, int) else _elements(own, found) for own in run.inputs]
    inputs = [names.get(id(value), f"array {at}") for at, value in enumerate(arguments)]
    data = {name: value for name, value in zip(inputs, arguments) if name not in stand_ins}
    everything = [*parameters, *data]
    traced: Any = run.function

    def renamed(nodes: list[Any]) -> list[Any]:
        return list(traced._apply([nodes[everything.index(name)] for name in inputs]))

    return _native.trace(everything, renamed, call.trace.options), data


def _home(node: Node) -> Place | None:
    """Where a node is in memory, if it is a part of an array."""
    if node.kind == "view" and node.viewed.kind == "load" and node.viewed.shape:
        return node.viewed.detail.select(node.detail)  # type: ignore[no-any-return]
    return node.detail if node.kind == "load" else None


def _elements(place: Place, found: list[Any]) -> Any:
    """The real elements at a place."""
    kind, which = place.buffer.source  # type: ignore[misc]
    whole = which if kind == "constant" else found[which]
    if not np.ndim(whole):
        return whole
    first = np.lib.stride_tricks.as_strided(whole, (2,), (place.offset,))[1:]
    return np.lib.stride_tricks.as_strided(first, place.shape, place.strides, writeable=False)
