"""Values whose type is a half, and that are computed in `float32`.

NumPy rounds after each operation. Here an operation gives a node of `float32`, and its result is an *implied rounding*
of that: a node of the half's type. Memory, and code that is not traced, get the rounded elements. A later operation
reads the node behind it instead, so what is kept between runs is `float32` too.
"""

from .._halves import SINGLE, is_half
from . import builders
from .graph import Node, Trace
from .places import DType

# The moves that only choose among the elements of their operands.
_CHOOSING = (builders.look_up, builders.reshape, builders.roll, builders.stack)


def working_type(dtype: DType) -> DType:
    return SINGLE if is_half(dtype) else dtype


def implied(trace: Trace, node: Node, dtype: DType) -> Node:
    """A result of the type `dtype`, which has been computed in the working type of that."""
    return trace.map((builders.implied_rounding, dtype.name), [node], dtype) if is_half(dtype) else node


def is_implied(node: Node) -> bool:
    """Whether some of its elements are those of an implied rounding."""
    if not is_half(node.dtype):
        return False
    if node.kind == "view" or node.kind == "move" and node.detail[0] in _CHOOSING:
        return any(map(is_implied, node.operands))
    return node.kind == "map" and node.detail[0] is builders.implied_rounding


def widened(trace: Trace, node: Node) -> Node:
    """The elements of a half as `float32`, before any implied rounding."""
    if not is_implied(node):
        return trace.map((builders.operation, SINGLE.name), [node], SINGLE)
    if node.kind == "map":
        return node.operands[0]
    operands = tuple(widened(trace, own) if is_half(own.dtype) else own for own in node.operands)
    if node.kind == "view":
        return trace.view(operands[0], node.detail)
    return trace.add("move", node.detail, operands, node.shape, SINGLE)


def stored(trace: Trace, node: Node) -> Node:
    """The elements as an array of their type holds them. Later operations see that they have been rounded."""
    if not is_implied(node):
        return node
    return trace.map((builders.operation, node.dtype.name), [widened(trace, node)], node.dtype)
