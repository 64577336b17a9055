"""What a traced function holds in the place of arrays and numbers. `methods` gives them NumPy's operators and methods."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from .._halves import is_half, kind_of
from .._native import FormulaError
from . import builders, halves
from .graph import Node, Trace
from .places import DType, Place, Shape, order_of
from .refusals import OUTSIDE, SUPPORTED, THREAD, refuse

BOOL, I64, U64, F64, C128 = map(np.dtype, ["bool", "int64", "uint64", "float64", "complex128"])
DTYPES_OF_NUMBERS: dict[type, DType] = {bool: BOOL, int: I64, float: F64, complex: C128}
CLASSES_OF_NUMBERS = {dtype.kind: kind for kind, dtype in DTYPES_OF_NUMBERS.items()}

_OUTLIVED = "a traced value is used outside the call that it was made for"


def is_supported(dtype: DType) -> bool:
    return dtype.kind in "biu" or dtype.char in "fdFD" or is_half(dtype)


def active() -> Trace:
    trace: Trace | None = THREAD.trace
    if trace is None:
        raise FormulaError(_OUTLIVED)
    return trace


class TracedValue:
    __slots__ = ("_trace",)
    _trace: Trace
    plain_class: Any
    """The class of what the plain function would have."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, index: Any) -> Any: ...
        def __len__(self) -> int: ...

    @property
    def node(self) -> Node:
        """Its elements at this time."""
        self._check_active()
        return self._read()

    def _check_active(self) -> None:
        if self._trace is not THREAD.trace:
            raise FormulaError(_OUTLIVED)

    def _read(self) -> Node:
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return len(self.node.shape)


class TracedScalar(TracedValue):
    """One of NumPy's scalars, or a Python number."""

    __slots__ = ("_node", "is_python", "plain_class")

    def __init__(self, node: Node, is_python: bool = False) -> None:
        self._trace, self._node, self.is_python = THREAD.trace, node, is_python
        self.plain_class = CLASSES_OF_NUMBERS[node.dtype.kind] if is_python else node.dtype.type

    def _read(self) -> Node:
        return self._node


class TracedArray(TracedValue):
    """A NumPy array, which may share its buffer with others."""

    __slots__ = ("is_writable", "part", "place")
    plain_class = np.ndarray

    def __init__(self, place: Place, is_writable: bool = True, part: str = "") -> None:
        self._trace, self.place, self.is_writable = THREAD.trace, place, is_writable
        self.part = part
        """`real` or `imag`, if it is a view of that part of complex numbers."""

    def _read(self) -> Node:
        node = self._trace.read(self.place)
        return self._trace.map((builders.operation, self.part), [node], self.dtype) if self.part else node

    @property
    def dtype(self) -> DType:
        return np.finfo(self.place.buffer.dtype).dtype if self.part else self.place.buffer.dtype

    @property
    def ndim(self) -> int:
        return len(self.place.shape)

    def at(self, place: Place) -> "TracedArray":
        """Another view of its buffer."""
        self._trace.has_seen_sizes = True
        return TracedArray(place, self.is_writable, self.part)

    def check_writable(self) -> None:
        if not self.is_writable:
            raise ValueError("assignment destination is read-only")
        self._check_active()

    def assign(self, node: Node) -> None:
        """Writes elements, which are converted as an assignment does that."""
        self.check_writable()
        trace = self._trace
        node = halves.stored(trace, cast(node, self.dtype.newbyteorder("="), wraps=True))
        trace.has_seen_sizes = True
        if self.part:
            text = "complex(y, imag(x))" if self.part == "real" else "complex(real(x), y)"
            whole = trace.read(self.place)
            node = trace.map((builders.formula, text), [whole, node], whole.dtype)
        trace.write(self.place, node)


class TracedSelection(TracedValue):
    """The array `x[mask]`, whose length depends on the data. Its node has all the elements, selected or not."""

    __slots__ = ("full", "is_shared", "mask", "positions")
    plain_class = np.ndarray

    def __init__(self, full: Node, mask: Node, positions: int | None = None) -> None:
        self._trace, self.full = THREAD.trace, full
        self.mask = mask
        """It has the first axes of `full`."""
        self.positions = positions
        """The axis along which its elements are their own positions, as `nonzero` gives them."""
        self.is_shared = False
        """Whether it is a view of another or has one. Those are not followed, so it must not change."""

    def _read(self) -> Node:
        return self.full

    @property
    def ndim(self) -> int:
        return len(self.full.shape) - len(self.mask.shape) + 1

    def replace(self, full: Node) -> None:
        if self.is_shared:
            refuse_selection("changing a view of a selection")
        full = halves.stored(self._trace, cast(full, self.full.dtype, wraps=True))
        self.full = self._trace.broadcast(full, self.full.shape)
        self.positions = None


def refuse_selection(what: str) -> NoReturn:
    refuse(
        f"{what} cannot be compiled, since the length of `x[mask]` depends on the data",
        "compute on whole arrays and choose with `np.where(mask, a, b)`, or select last",
    )


def scalar(node: Node, is_python: bool = False) -> Any:
    """The number for a node without axes. That of a literal is real."""
    if node.kind != "literal":
        return TracedScalar(node, is_python)
    number = node.dtype.type(node.detail)
    return number.item() if is_python else number


def array(node: Node, order: list[int] | None = None) -> TracedArray:
    return TracedArray(active().hold(node, order))


def result(node: Node, order: list[int] | None = None) -> Any:
    """What a NumPy function returns: a new array, or a scalar if there are no axes."""
    return array(node, order) if node.shape else scalar(node)


def shape_of(value: Any) -> Shape:
    return value.place.shape if type(value) is TracedArray else node_of(value).shape


def node_of(value: Any) -> Node:
    """The elements of anything that `numpy.asarray` takes."""
    if isinstance(value, TracedValue):
        if type(value) is TracedSelection:
            refuse_selection("this use of a selection")
        return value.node
    if isinstance(value, (list, tuple)) and has_traced(value):
        return stacked(list(map(node_of, value)), 0)
    real = np.asanyarray(value)
    if type(real) is not np.ndarray or not is_supported(real.dtype):
        kind = f"{real.dtype.name} values" if real.dtype != object and real is value else f"a {type(value).__name__}"
        refuse(f"computing with {kind} cannot be compiled", f"use {SUPPORTED}")
    return active().table(real)


# More arrays than this are written into a new one layer by layer, rather than stacked in one node.
_MOST_STACKED = 16


def stacked(items: list[Node], axis: int) -> Node:
    if len({item.shape for item in items}) > 1:
        raise ValueError("all input arrays must have the same shape")
    trace, dtype = active(), np.result_type(*{item.dtype for item in items})
    items = [cast(item, dtype) for item in items]
    trace.has_seen_sizes = True
    if len(items) <= _MOST_STACKED:
        return trace.stack(items, axis)
    whole: Any = TracedArray(Place.new((*items[0].shape[:axis], len(items), *items[0].shape[axis:]), dtype))
    for at, item in enumerate(items):
        whole[(*[slice(None)] * axis, at, ...)].assign(item)
    return whole.node  # type: ignore[no-any-return]


def cast(node: Node, dtype: DType, wraps: bool = False) -> Node:
    """The elements in another type. An integer that it cannot hold saturates, unless it `wraps`."""
    if node.dtype == dtype:
        return node
    trace = active()
    if not is_supported(dtype):
        refuse(f"{dtype.name} values cannot be compiled", f"use {SUPPORTED}")
    if node.dtype.kind == "c" and dtype.kind not in "cb":
        node = trace.map((builders.operation, "real"), [node], np.finfo(node.dtype).dtype)
        return cast(node, dtype)
    is_exact = np.can_cast(node.dtype, dtype)
    if node.kind == "literal" and (is_exact or kind_of(dtype) in "bfc"):
        with np.errstate(all="ignore"):
            return trace.literal(dtype.type(node.dtype.type(node.detail)).item(), dtype)
    if is_half(node.dtype):
        return cast(halves.widened(trace, node), dtype)
    if wraps and not is_exact and node.dtype.kind in "iu" and dtype.kind in "iu":
        return trace.map((builders.wrapped, dtype), [node], dtype)
    return trace.map((builders.operation, dtype.name), [node], dtype)


def traced_in(value: Any) -> Iterator[TracedValue]:
    """The traced values within tuples, lists, slices and dictionaries."""
    if isinstance(value, TracedValue):
        yield value
    elif isinstance(value, (tuple, list, dict, slice)):
        parts = value.values() if isinstance(value, dict) else _bounds(value) if isinstance(value, slice) else value
        for part in parts:
            if not isinstance(part, (int, float)):
                yield from traced_in(part)


def has_traced(*values: Any) -> bool:
    return any(True for _ in traced_in(values))


def replaced(value: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """The value with each object of this class changed, also within tuples, lists, slices and dictionaries."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, (tuple, list)):
        items = [replaced(item, kind, change) for item in value]
        return value._make(items) if hasattr(value, "_make") else items if isinstance(value, list) else tuple(items)
    if isinstance(value, slice):
        return slice(*replaced(_bounds(value), kind, change))
    return {key: replaced(item, kind, change) for key, item in value.items()} if type(value) is dict else value


def _bounds(part: slice) -> tuple[Any, Any, Any]:
    return part.start, part.stop, part.step


def adopted(real: Any) -> Any:
    """What a library has returned, with a traced array for each real one, so that traced values can be put in it."""

    def adopt(own: np.ndarray[Any, Any]) -> Any:
        if type(own) is not np.ndarray or not is_supported(own.dtype):
            return own
        order = order_of(own.shape, own.strides)
        made = array(active().table(own), order)
        made.place.buffer.is_frozen = not own.flags.writeable
        return made

    return replaced(real, np.ndarray, adopt)


def refuse_function(name: str) -> NoReturn:
    refuse(f"`{name}` cannot be compiled", OUTSIDE)
