"""Rewrites `sum(x[mask])` as `sum(x, where=mask)`, for arrays whose labels or chunks must line up with the mask's.

Only types tell a mask from an array of positions, so this comes before any other look at a function's steps.
"""

from functools import partial
from typing import Any

import numpy as np

from . import _dispatch, _native, _outline
from ._lazy import load
from ._memo import per_function
from ._native import Function, Node, Step

_UNLIKE = "for labelled and Dask arrays, `x[mask]` needs a mask like `x`: write `where=` instead"


def resolved(function: Function, values: list[Any]) -> Function:
    """The function without such selections, for these arguments."""
    return _without_masks(function, tuple(map(_type_and_rank, function.inputs, values))) or function


def _type_and_rank(name: str, value: Any) -> tuple[np.dtype[Any], int]:
    if _dispatch.layer_of(value) == "pointfuse._arrow":
        return load("pointfuse._arrow").read(name, value).dtype, 1
    value = _dispatch.array_like(name, value)
    return _dispatch.dtype_of(value), np.ndim(value)


@per_function
def _without_masks(function: Function, types_and_ranks: tuple[tuple[np.dtype[Any], int], ...]) -> Function | None:
    """The rewritten function, or None if it has no selections."""
    outline, stand_ins = _outline.of(function), [np.zeros(1, dtype) for dtype, _ in types_and_ranks]
    steps, ranks = outline.steps, outline.ranks([rank for _, rank in types_and_ranks])
    items = {at: outline.items(step.operands[1]) for at, step in enumerate(steps) if step.name == "index"}
    indices = {at: own[0] for at, own in items.items() if len(own) == 1 and steps[own[0]].kind != "notation"}
    indices = {at: index for at, index in indices.items() if ranks[index] and steps[index].within is None}
    if not indices:
        return None

    def body(nodes: list[Node]) -> list[Node]:
        return _native.apply_by_steps(function, nodes, {}, list(indices.values()))

    types = _native.derive(function, function.inputs, body)._output_types(stand_ins)
    masks = {at: index for (at, index), dtype in zip(indices.items(), types, strict=True) if dtype.kind == "b"}
    if not masks:
        return None
    # This refuses a selection anywhere but under a reduction.
    function._output_types(stand_ins)
    replacements: _outline.Replacements = {at: (steps[at].operands, lambda nodes: nodes[0]) for at in masks}

    def mask_of(at: int, known: list[list[int]]) -> list[int] | None:
        return [at] if at in masks else None if steps[at].kind == "element-wise" else []

    selections: list[list[int]] = outline.propagate(mask_of, lambda found: max(found, default=[]))
    in_keys = outline.reached(step.operands[0] for step in steps if step.name in ("keys", "group_count"))
    for at in in_keys & masks.keys():
        if ranks[masks[at]] != ranks[steps[at].operands[0]]:
            raise ValueError(_UNLIKE)
        replacements[at] = [masks[at], steps[at].operands[0]], partial(Node.call, "only_where")
    for at, step in enumerate(steps):
        for selection in selections[step.operands[0]] if step.kind == "reduction" else []:
            mask = masks[selection]
            if ranks[mask] != ranks[steps[selection].operands[0]] or ranks[mask] > 1 and step.axes is not None:
                raise ValueError(_UNLIKE)
            if step.name in _outline.PLACES:
                raise ValueError(
                    f"for labelled and Dask arrays, `{step.name}` cannot take `x[mask]`: "
                    "write `where=mask`, which gives a position in `x`"
                )
            replacements[at] = [mask, *step.operands], partial(_reduced_where, step)
    return _outline.rewritten(function, replacements, function._dims)


def _reduced_where(step: Step, nodes: list[Node]) -> Node:
    mask, terms, *keys = nodes
    return _outline.remade(step, [Node.call("only_where", [mask, terms]), *keys], step.axes, step.keepdims)
