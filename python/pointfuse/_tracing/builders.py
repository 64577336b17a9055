"""Writes the operations of a trace in the language. Each function takes its settings first, and then its operands."""

import functools
from typing import Any

import numpy as np

from .. import _native
from .._compile import default_options
from .._native import Function, Node
from . import translations
from .places import DType, Region, Shape

formula, operation = translations.formula, translations.operation


def literal(value: complex, dtype: str) -> Node:
    return Node.call(dtype, [Node(value)])


def with_literals(name: str, literals: tuple[Any, ...], *operands: Node) -> Any:
    """An element-wise function with plain numbers among its operands.

    `literals` has None for each node. For each number it has the value and its text, which tells 0.0 from -0.0.
    """
    rest = iter(operands)
    return operation(name, *[next(rest) if number is None else number[0] for number in literals])


def implied_rounding(half: str, x: Node) -> Node:
    return Node.call(half, [x])


def rounded(decimals: int, as_python: bool, x: Node) -> Node:
    return translations.round_as_python(x, decimals) if as_python else translations.apply("round", x, decimals)


def wrapped(dtype: DType, x: Node) -> Node:
    """An integer in another type, modulo the size of that."""
    mask, half = 2 ** (8 * dtype.itemsize) - 1, 2 ** (8 * dtype.itemsize - 1)
    if dtype == np.int64:
        return formula(f"where(x >= {half}, -i64(~x) - 1, i64(x))", x)
    low_bits = f"x & {mask}" if dtype.kind == "u" else f"xor(i64(x & {mask}), {half}) - {half}"
    return formula(f"{dtype.name}({low_bits})", x)


def view(region: Region, x: Node) -> Node:
    moving = [(axis, step, extent) for (axis, step), extent in zip(region.axes, region.shape) if step]
    index: list[Any] = list(region.starts)
    for axis, step, extent in moving:
        stop = index[axis] + step * extent
        index[axis] = slice(index[axis], stop if stop >= 0 else None, step)
    x, order = x.at(tuple(index)) if index else x, [axis for axis, _, _ in moving]
    if order != sorted(order):
        x = Node.call_with("transpose", x, tuple(map(sorted(order).index, order)))
    if len(moving) == len(region.shape):
        return x
    return spread(region.shape, x.at(tuple(slice(None) if step else None for _, step in region.axes)))


def spread(shape: Shape, x: Node) -> Node:
    return Node.call_with("broadcast_to", x, shape)


def reshape(shape: Shape, x: Node) -> Node:
    return Node.call_with("reshape", x, shape)


def stack(axis: int, *items: Node) -> Node:
    return Node.call_with("stack", items, axis=axis)


def arange(count: int) -> Node:
    return Node.call("i64", [Node.call_with("arange", count)])


def roll(shifts: Shape, x: Node) -> Node:
    """`shifts` has one for each axis."""
    axes = tuple(axis for axis, shift in enumerate(shifts) if shift)
    return Node.call_with("roll", x, tuple(shifts[axis] for axis in axes), axis=axes)


def look_up(is_indexed: tuple[bool, ...], table: Node, *indices: Node) -> Node:
    """`is_indexed` tells for each axis whether it takes the next of the indices, or is kept."""
    rest = iter(indices)
    return table.at(tuple(next(rest) if indexed else slice(None) for indexed in is_indexed))


def function(name: str, dtype: DType, options: tuple[tuple[str, Any], ...], *operands: Node) -> Node:
    """One of the language's functions of whole arrays, with its result in this type.

    An option whose value is `...` takes one of the last operands. One whose name is empty comes by position.
    """
    count = len(operands) - sum(value is ... for _, value in options)
    rest = iter(operands[count:])
    given = {key: next(rest) if value is ... else value for key, value in options}
    extra = [given.pop("")] if "" in given else []
    result = Node.call_with(name, *operands[:count], *extra, **given)
    # A cast would fail on a sum that is too large, even if it is only divided.
    return result if dtype == np.int64 and name in ("sum", "prod") else Node.call(dtype.name, [result])


def histogram(
    output: int, dtype: DType, bins: int | None, has_range: bool, density: bool, x: Node, *rest: Node
) -> Node:
    """The counts or the edges. The operands are the edges, the ends of the range and the weights, as far as given."""
    given = iter(rest)
    options: dict[str, Any] = {"bins": bins or next(given), "range": (next(given), next(given)) if has_range else None}
    return Node.call(dtype.name, [x.histogram(**options, density=density, weights=next(given, None))[output]])


def output_of(
    compiled: Function, output: int, literals: tuple[Any, ...], dtype: DType, shape: Shape, *operands: Node
) -> Node:
    """An output of a formula, which has this type and shape. `literals` are as in `with_literals`."""
    rest = iter(operands)
    result = compiled._apply([next(rest) if number is None else Node(number[0]) for number in literals])[output]
    return spread(shape, Node.call(dtype.name, [result]))


@functools.cache
def type_given(builder: tuple[Any, ...], dtypes: tuple[DType, ...]) -> DType | None:
    """The type that the language gives an element-wise operation, unless it lacks it for these types."""
    try:
        names = [f"x{at}" for at in range(len(dtypes))]
        compiled = _native.trace(names, lambda nodes: [builder[0](*builder[1:], *nodes)], default_options("cpu"))
        return compiled._output_types([np.empty(1, dtype) for dtype in dtypes])[0]
    except (TypeError, ValueError):
        return None
