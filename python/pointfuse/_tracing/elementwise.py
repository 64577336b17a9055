"""Ufuncs and operators. NumPy decides each type, and the operands are cast to it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._halves import is_half
from . import builders, halves
from .graph import Node, broadcast_shapes
from .places import DType, Region
from .real import real, run_at_each_call, settled
from .refusals import SUPPORTED, refuse
from .translations import COMPARISONS, SEVERAL_RESULTS
from .values import (
    BOOL,
    DTYPES_OF_NUMBERS,
    F64,
    I64,
    U64,
    TracedArray,
    TracedScalar,
    TracedSelection,
    active,
    array,
    cast,
    is_supported,
    node_of,
    refuse_selection,
    replaced,
    result,
    scalar,
)

Operand = Node | bool | int | float | complex
"""A node, or a Python number that is written in the function."""

_COMPARISONS = set(COMPARISONS.values())
# On integers narrower than 64 bits these give `int64`, so that they do not wrap.
_WIDENING = {"add", "subtract", "multiply", "negative", "power", "square", "left_shift", "absolute"}
# What NumPy means by these, when all the operands are booleans.
_OF_BOOLEANS = {"add": "logical_or", "maximum": "logical_or", "multiply": "logical_and", "minimum": "logical_and"}


class Operands:
    """The operands of an element-wise function, and what its result is made from: an array, a scalar or a selection."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = values = list(map(settled, values))
        self._selection = next((value for value in values if type(value) is TracedSelection), None)
        self.items: list[Operand] = [self.item(value) for value in values]
        self.types: list[Any] = list(map(_type_of, values, self.items))
        """For each, its dtype, or the class of a Python number, which gives way to the others' types."""

    def item(self, value: Any) -> Operand:
        if type(value) in DTYPES_OF_NUMBERS:
            return value  # type: ignore[no-any-return]
        if self._selection is None:
            return node_of(value)
        ndim = max(getattr(own, "ndim", 0) for own in self._values)
        return beside_mask(value, self._selection.mask, ndim - 1)

    def result(self, node: Node) -> Any:
        if self._selection is not None:
            return TracedSelection(node, self._selection.mask)
        if len(node.shape) < 2:
            return result(node)
        # As in NumPy, it has its axes in the order in memory that the operands agree on.
        places = [value.place for value in self._values if type(value) is TracedArray]
        orders = [place.order() for place in places if place.shape == node.shape and 0 not in place.strides]
        return result(node, orders[0] if orders and orders.count(orders[0]) == len(orders) else None)


def beside_mask(value: Any, mask: Node, trailing: int) -> Node:
    """A value as it lines up with a selection by this mask, which has so many more axes."""
    if type(value) is not TracedSelection:
        node = node_of(value)
        if len(node.shape) == trailing + 1 and node.shape[0] == 1:
            return active().view(node, Region.of_axes(node.shape, range(1, trailing + 1)))
        if len(node.shape) > trailing:
            refuse_selection("combining a selection with a whole array")
        return node
    if value.mask is not mask or value.ndim != trailing + 1:
        refuse_selection("combining selections by different masks")
    return value.node


def with_trailing_axes(node: Node, ndim: int) -> Node:
    own = len(node.shape)
    return active().view(node, Region.of_axes(node.shape, [*range(own), *[None] * (ndim - own)]))


def _type_of(value: Any, item: Operand) -> Any:
    kind: Any = type(item)
    if isinstance(item, Node):
        kind = value.plain_class if type(value) is TracedScalar and value.is_python else item.dtype
    return BOOL if kind is bool else kind


def common_type(types: Sequence[Any]) -> DType:
    return np.result_type(*[kind(0) if isinstance(kind, type) else kind for kind in types])


def as_node(item: Operand, dtype: DType, wraps: bool = False) -> Node:
    """An operand in this type. A Python number that it cannot hold is NumPy's error."""
    if isinstance(item, Node):
        return cast(item, dtype, wraps)
    with np.errstate(over="ignore"):
        return active().literal(np.array(item, dtype).item(), dtype)


def apply(name: str, items: Sequence[Operand], dtypes: Sequence[DType | None], dtype: DType) -> Node | None:
    """The operation on operands of these types, if the language has it. An operand without a type keeps its own."""
    if any(own is not None and is_half(own) for own in (*dtypes, dtype)):
        working = [None if own is None else halves.working_type(own) for own in dtypes]
        node = apply(name, items, working, halves.working_type(dtype))
        return node and halves.implied(active(), node, dtype)
    operands = [item if own is None else as_node(item, own) for item, own in zip(items, dtypes)]
    numbers = [_number_in(operand) for operand in operands]
    # A literal can be plain beside a value of its own type. The compiler then knows it, as in `x**2`.
    computed = {item.dtype for item, number in zip(operands, numbers) if number is None and isinstance(item, Node)}
    is_plain = [
        number is not None and (own is None or own in computed and own.kind != "c")
        for number, own in zip(numbers, dtypes)
    ]
    nodes = [operand for operand, plain in zip(operands, is_plain) if not plain and isinstance(operand, Node)]
    builder: tuple[Any, ...] = (builders.operation, name)
    if any(is_plain):
        literals = tuple([(number, repr(number)) if plain else None for number, plain in zip(numbers, is_plain)])
        active().constants.append(repr(literals))
        builder = (builders.with_literals, name, literals)
    # The value of a plain float never changes the type, so one answer serves for all of them.
    probe = (builders.operation, name) if dtype.kind == "f" and all(own is not None for own in dtypes) else builder
    given = builders.type_given(probe, tuple(dtypes if probe is not builder else [node.dtype for node in nodes]))
    return None if given is None else cast(active().map(builder, nodes, given), dtype)


def _number_in(operand: Operand) -> Any:
    if isinstance(operand, Node):
        return operand.dtype.type(operand.detail).item() if operand.kind == "literal" else None
    return operand


def must_apply(name: str, items: Sequence[Operand], dtypes: Sequence[DType | None], dtype: DType) -> Node:
    node = apply(name, items, dtypes, dtype)
    if node is None:
        refuse(f"`{name}` cannot be compiled for {dtype.name}", "convert its operands")
    return node


def choose(condition: Node, a: Operand, b: Operand, dtype: DType) -> Node:
    return must_apply("where", [condition, a, b], [BOOL, dtype, dtype], dtype)


@functools.cache
def _loop(ufunc: Any, types: tuple[Any, ...], dtype: DType | None, casting: str) -> tuple[DType, ...]:
    """The types that NumPy computes a ufunc in: those of its operands, and then of its results."""
    options = {"signature": (None,) * ufunc.nin + (dtype,) * ufunc.nout} if dtype is not None else {}
    loop = ufunc.resolve_dtypes((*types, *[None] * ufunc.nout), casting=casting, **options)
    # NumPy also picks `float16` for a maths function of bytes, where nobody has asked for so few digits.
    has_halves = any(isinstance(own, np.dtype) and is_half(own) for own in (*types, dtype))
    return tuple(F64 if own == np.float16 and not has_halves else own for own in loop)


def call_ufunc(
    ufunc: Any,
    values: Sequence[Any],
    *,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    subok: bool = True,
    order: str = "K",
) -> Any:
    if out is ...:
        made = call_ufunc(ufunc, values, where=where, dtype=dtype, casting=casting)
        return replaced(made, (TracedScalar, np.generic), lambda own: array(node_of(own)))
    if len(values) > ufunc.nin:
        values, out = values[: ufunc.nin], tuple(values[ufunc.nin :])
    targets = out if type(out) is tuple else (out,) * ufunc.nout
    name, operands = ufunc.__name__, Operands(values)
    if (
        name == "power"
        and operands.types[1] is int
        and type(values[1]) is TracedScalar
        and getattr(values[0], "ndim", 0)
    ):
        # A whole power of an array is far quicker if the compiler knows it.
        operands = Operands([values[0], real(values[1])])
    loop = _loop(ufunc, tuple(operands.types), None if dtype is None else np.dtype(dtype), casting)
    nodes = _compute(name, operands, loop, ufunc.nin, is_stored=targets[0] is not None)
    if nodes is None:
        shape = broadcast_shapes([getattr(item, "shape", ()) for item in operands.items])
        like = tuple(np.broadcast_to(np.zeros((), own), shape) for own in loop[ufunc.nin :])
        arguments = [result(as_node(item, own)) for item, own in zip(operands.items, loop)]
        made = run_at_each_call(ufunc, arguments, {}, like)
        nodes = [own.node for own in made]
    results = [
        operands.result(node) if target is None else deliver(node, target, own, casting, name, where)
        for node, target, own in zip(nodes, targets, loop[ufunc.nin :])
    ]
    return results[0] if ufunc.nout == 1 else tuple(results)


def _compute(name: str, operands: Operands, loop: tuple[DType, ...], count: int, is_stored: bool) -> list[Node] | None:
    items, dtype = operands.items, loop[count]
    dtypes: list[DType | None] = list(loop[:count])
    if name in SEVERAL_RESULTS:
        results = [apply(part, items, dtypes, dtype) for part in SEVERAL_RESULTS[name]]
        return None if results[0] is None else [node for node in results if node is not None]
    if len(loop) > count + 1:
        return None
    if name == "_lambertw" or name.startswith("eval_") and np.dtype(operands.types[0]).kind == "f":
        # SciPy has complex branches, and degrees that are not whole. Formulas have neither.
        return None
    if name in _COMPARISONS and loop[0].kind == "O":
        # This is how NumPy compares two of Python's integers.
        loop = (I64, I64, BOOL)
    if not all(map(is_supported, loop)):
        refuse(f"`{name}` cannot be compiled for these types", f"use {SUPPORTED}")
    kind = loop[0].kind
    if is_half(loop[0]) and name == "nextafter":
        return None
    if is_half(loop[0]) and name in _COMPARISONS:
        # A plain number is rounded first, so that `x == 0.1` finds the elements that were stored from 0.1.
        items = [as_node(item, loop[0]) if isinstance(own, type) else item for item, own in zip(items, operands.types)]
    if name in _COMPARISONS and kind in "iu" and any(isinstance(item, Node) for item in items):
        # The language compares integers exactly, whatever their types.
        dtypes = [None if type(item) is int or isinstance(item, Node) else BOOL for item in items]
    elif kind == "b":
        name = _OF_BOOLEANS.get(name, name)
    elif name == "power" and kind in "iu" and type(items[1]) is int and items[1] < 0 and not is_stored:
        dtypes, dtype = [F64, F64], F64
    elif name == "power" and kind == "c" and type(items[1]) in (int, float):
        dtypes[1] = None
    elif name in _WIDENING and kind in "iu" and dtype.itemsize < 8 and (name, kind) != ("absolute", "u"):
        if is_stored:
            items = [as_node(item, dtype) for item in items]
        dtype = U64 if is_stored and kind == "u" else I64
        dtypes = [dtype] * count
    node = apply(name, items, dtypes, dtype)
    return None if node is None else [cast(node, loop[count], wraps=True) if is_stored else node]


def deliver(node: Node, out: Any, dtype: DType, casting: Any = "same_kind", name: str = "", where: Any = True) -> Any:
    """Writes a result of this type to `out`."""
    if not isinstance(out, (TracedArray, TracedSelection)):
        raise TypeError("return arrays must be of ArrayType")
    if not np.can_cast(dtype, out.dtype, casting):
        message = f"Cannot cast ufunc {name!r} output from {dtype!r} to {out.dtype!r} with casting rule {casting!r}"
        raise TypeError(message)
    if isinstance(out, TracedSelection):
        if where is not True:
            refuse_selection("`where` beside a selection")
        out.replace(node)
        return out
    if where is not True:
        own = out.node
        node = choose(node_of(where), cast(node, own.dtype, wraps=True), own, own.dtype)
    out.assign(node)
    return out


def operate(ufunc: Any, plain: Callable[..., Any], values: Sequence[Any]) -> Any:
    """An operator. Among Python's numbers it gives one of those."""
    if not all(type(value) in DTYPES_OF_NUMBERS or type(value) is TracedScalar and value.is_python for value in values):
        return call_ufunc(ufunc, values)
    values = list(map(settled, values))
    classes = [getattr(value, "plain_class", type(value)) for value in values]
    if ufunc is np.power and float not in classes and complex not in classes:
        values[1] = real(values[1])
    if not any(type(value) is TracedScalar for value in values):
        return plain(*values)
    # Python's own error, if it has no such operation for these classes.
    plain(*[kind(1) for kind in classes])
    if ufunc not in (np.bitwise_and, np.bitwise_or, np.bitwise_xor):
        values = [as_python(value, int) if kind is bool else value for value, kind in zip(values, classes)]
    made = call_ufunc(ufunc, values)
    return tuple(map(as_python, made)) if type(made) is tuple else as_python(made)


def as_python(value: Any, kind: type | None = None) -> Any:
    """A single number as one of Python's, of this class or else of the nearest."""
    node = node_of(value)
    if node.shape:
        node = active().view(node, Region.of_axes(node.shape, []))
    dtype = DTYPES_OF_NUMBERS[kind or type(node.dtype.type(0).item())]
    return scalar(cast(node, dtype), is_python=True)
