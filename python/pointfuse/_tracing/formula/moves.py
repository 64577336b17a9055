"""NumPy's views, look-ups and shifts, written as operations of the language."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._dispatch import Shape
from ..._native import Node, ShapeOf
from ..translations import node
from .kinds import Kind, Library

# A captured table is written into the formula, number by number.
_MOST_CAPTURED = 4096

SHAPE_OF = "shape of"
"""In the arguments of a step, a pair of this and a value stands for that value's shape."""


def _array(value: Any) -> Node:
    """A node, a number, or a table that the function has captured."""
    if isinstance(value, tuple):
        return Node.call_with("stack", tuple(map(_array, value)))
    if type(value) is not np.ndarray or not value.ndim:
        return node(value)
    if value.size > _MOST_CAPTURED:
        raise TypeError(
            f"a traced function cannot capture a table of more than {_MOST_CAPTURED} numbers: make it a parameter"
        )
    numbers = Node.call_with("stack", tuple(value.ravel().tolist()))
    return Node.call(
        value.dtype.name, [numbers if value.ndim == 1 else Node.call_with("reshape", numbers, value.shape)]
    )


def _plain(value: Any) -> Any:
    """An axis, an offset, a bound or a shape, without NumPy's own integers."""
    if isinstance(value, tuple):
        return ShapeOf(value[1]) if _is_shape(value) else tuple(map(_plain, value))
    if isinstance(value, slice):
        return slice(*_plain((value.start, value.stop, value.step)))
    return value.item() if isinstance(value, np.generic) else value


def _is_shape(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str) and value[0] == SHAPE_OF


def _getitem(a: Node, *items: Any) -> Node:
    return a.at(tuple(_array(item) if isinstance(item, (tuple, np.ndarray)) else _plain(item) for item in items))


def _reshape(a: Any, shape: Any) -> Node:
    return Node.call_with("reshape", _array(a), _plain(shape))


def _transpose(a: Any, axes: Any = None) -> Node:
    return Node.call_with("transpose", _array(a), _plain(axes))


def _take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Node:
    return Node.call_with("take", _array(a), _array(indices), axis=_plain(axis), mode=mode)


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Node:
    return Node.call_with("interp", _array(x), _array(xp), _array(fp), _plain(left), _plain(right))


def _isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Node:
    found = Node.call_with("isin", _array(element), _array(test_elements))
    return Node.call("logical_not", [found]) if invert else found


MOVES: dict[str, Callable[..., Node]] = {
    "getitem": _getitem,
    "extent": lambda a, axis: a.extent(axis),
    "size": lambda a: Node.call_with("size", a),
    "transpose": _transpose,
    "reshape": _reshape,
    "ravel": lambda a: Node.call_with("ravel", _array(a)),
    "broadcast_to": lambda array, shape: Node.call_with("broadcast_to", _array(array), _plain(shape)),
    "stack": lambda arrays, axis=0: Node.call_with("stack", tuple(map(_array, arrays)), axis=_plain(axis)),
    "roll": lambda a, shift, axis=None: Node.call_with("roll", _array(a), _plain(shift), axis=_plain(axis)),
    "take": _take,
    "take_along_axis": lambda arr, indices, axis=-1: Node.call_with(
        "take_along_axis", _array(arr), _array(indices), axis=axis
    ),
    "searchsorted": lambda a, v, side="left": Node.call_with("searchsorted", _array(a), _array(v), side=side),
    "interp": _interp,
    "isin": _isin,
}
"""Each takes what NumPy's function of that name does."""

VIEWS = {"getitem", "transpose", "reshape", "ravel", "broadcast_to"}
"""Those whose results may have the memory of their first operands."""


def kind_of(name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Kind:
    """The kind of a move's result. `args` and `options` have a `Kind` for each traced value.

    A real slice or shape would not fit a sample, so this goes by rule. A result without labels has extents of 1.
    """
    given = inspect.signature(MOVES[name]).bind(*args, **options)
    given.apply_defaults()
    first, *rest = given.args
    if name in ("extent", "size"):
        return Kind("python", (), np.dtype(int))
    if name == "getitem" and isinstance(first, Kind):
        if (
            len(rest) == 1
            and isinstance(rest[0], Kind)
            and rest[0].dtype == bool
            and not (first.is_labelled and len(first.shape) > 1)
        ):
            return first
        if first.library == "xarray" and all(_is_whole_axis(item) or _shape(item) == () for item in rest):
            return first._replace(shape=_indexed(first.shape, rest))
    if name in _KEEPING_LABELS and isinstance(first, Kind) and first.is_labelled:
        what = "indexing" if name == "getitem" else f"`{name}`"
        raise TypeError(f"{what} of a labelled array cannot be traced, since it goes by label: pass the plain array")
    own = _shape(first) or ()
    match name:
        case "getitem":
            shape = _indexed(own, rest)
        case "take" if len(own) == 1 or rest[1] is None:
            shape = _shape(rest[0]) or ()
        case "take":
            shape = (1,) * (len(own) - 1 + len(_shape(rest[0]) or ()))
        case "searchsorted":
            shape = _shape(rest[0]) or ()
        case "reshape" | "broadcast_to":
            shape = (1,) * len(rest[0][1].shape if _is_shape(rest[0]) else rest[0] if type(rest[0]) is tuple else [0])
        case "roll" | "interp" | "isin":
            shape = own
        case _:
            shape = (1,) * (1 if name == "ravel" else len(own))
    dtype = _DTYPES.get(name, first.dtype if isinstance(first, Kind) else float)
    libraries = [value.library for value in given.args if isinstance(value, Kind)]
    kept = ["dask", "torch", "polars"] if name == "getitem" else ["dask", "torch"]
    library: Library = next((library for library in libraries if library in kept), "numpy")
    return Kind(library if shape or library in ("dask", "torch") else "scalar", shape, np.dtype(dtype))


_KEEPING_LABELS = {"getitem", "transpose", "reshape", "ravel", "take", "take_along_axis"}
_DTYPES = {"searchsorted": int, "interp": float, "isin": bool}


def _shape(value: Any) -> Shape | None:
    """The shape of a value's sample, unless it is notation."""
    if isinstance(value, Kind):
        return value.shape
    if isinstance(value, tuple):
        return (1,) * (1 + max(len(_shape(item) or ()) for item in value))
    return None if value is None or value is ... or isinstance(value, slice) else (1,) * np.ndim(value)


def _is_whole_axis(item: Any) -> bool:
    return item is ... or isinstance(item, slice) and item == slice(None)


def _indexed(shape: Shape, items: list[Any]) -> Shape:
    """The shape of the sample of `x[items]`."""
    shapes = list(map(_shape, items))
    stand_ins = [
        slice(None) if isinstance(item, slice) else item if own is None else np.zeros(own, int)
        for item, own in zip(items, shapes)
    ]
    try:
        result: Shape = np.empty(shape)[tuple(stand_ins)].shape
    except IndexError as error:
        raise TypeError(f"the traced function's index does not fit these arguments: {error}") from None
    selects = all(own == () or _is_whole_axis(item) for item, own in zip(items, shapes))
    finds_elements = None not in shapes and len(items) == len(shape)
    return result if selects or finds_elements else (1,) * len(result)
