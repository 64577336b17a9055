"""Functions that make arrays."""

import operator
from typing import Any

import numpy as np

from .. import halves, indexing
from ..graph import UNSET
from ..places import Shape
from ..real import real
from ..values import (
    F64,
    TracedArray,
    TracedScalar,
    TracedSelection,
    active,
    adopted,
    array,
    cast,
    is_supported,
    node_of,
    scalar,
)
from .table import FOLLOWED, follows


def extents_of(shape: Any) -> Shape:
    """A shape, or any other argument that is an integer or several, as real integers."""
    active().has_seen_sizes = True
    return tuple(
        map(operator.index, shape if isinstance(shape, (tuple, list)) or getattr(shape, "ndim", None) else [shape])
    )


def order_for(a: Any, order: Any, rank: int) -> list[int] | None:
    """The order of axes in memory for an array that is made from `a`."""
    own = a.place.order() if type(a) is TracedArray and a.ndim == rank else None
    backwards = list(reversed(range(rank)))
    return backwards if order == "F" or order == "A" and own == backwards else own if order in ("K", None) else None


@follows("asarray asanyarray from_dlpack")
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, device: Any = None) -> Any:
    dtype = None if dtype is None else np.dtype(dtype)
    can_stay = isinstance(a, (TracedArray, TracedSelection)) and not copy and (dtype is None or dtype == a.dtype)
    if type(a) is TracedSelection:
        return a if can_stay else TracedSelection(cast(a.node, dtype or a.dtype), a.mask)
    if can_stay and (order not in ("C", "F") or not a.part and a.place.is_packed(order_for(a, order, a.ndim))):
        active().has_seen_sizes |= order is not None
        return a
    if copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    node = node_of(a)
    active().has_seen_sizes |= order in ("C", "F") and len(node.shape) > 1 or not node.shape
    return array(node if dtype is None else cast(node, dtype.newbyteorder("=")), order_for(a, order, len(node.shape)))


@follows("array")
def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: Any = 0, ndmin: int = 0
) -> Any:
    made = asarray(object, dtype, None if order == "K" else order, copy=copy)
    return made[(None,) * (ndmin - made.ndim)] if ndmin > made.ndim else made


@follows("astype")
def astype(x: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: Any = True, copy: Any = True) -> Any:
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {x.dtype!r} to {np.dtype(dtype)!r} according to the rule {casting!r}"
        )
    if type(x) is TracedScalar:
        return scalar(halves.stored(active(), cast(x.node, np.dtype(dtype))))
    if type(x) is TracedArray and copy and x.dtype == dtype and halves.is_implied(x.node):
        x = array(halves.stored(active(), x.node), x.place.order())
    return asarray(x, np.dtype(dtype), None if order == "K" else order, copy=bool(copy) or None)


FOLLOWED["copy"] = lambda a, order="K", subok=False: _array(a, order=order)
FOLLOWED["ascontiguousarray"] = lambda a, dtype=None: _array(a, dtype, copy=None, order="C", ndmin=1)
FOLLOWED["asfortranarray"] = lambda a, dtype=None: _array(a, dtype, copy=None, order="F", ndmin=1)


def filled(shape: Shape, value: Any, dtype: Any, order: list[int] | None) -> Any:
    dtype = node_of(value).dtype if dtype is None else np.dtype(dtype)
    if not is_supported(dtype) or not dtype.isnative:
        return np.full(shape, real(value), dtype)
    if min(shape, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    node = active().literal(value, dtype) if value is UNSET else cast(node_of(value), dtype, wraps=True)
    active().has_seen_sizes = True
    return array(active().broadcast(node, shape), order)


@follows("full")
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Any:
    shape = extents_of(shape)
    return filled(shape, fill_value, dtype, order_for(None, order, len(shape)))


@follows("full_like")
def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", subok: Any = 1, shape: Any = None, device: Any = None
) -> Any:
    if type(a) is TracedSelection and shape is None:
        return TracedSelection(filled(a.node.shape, fill_value, dtype or a.dtype, None).node, a.mask)
    a = asarray(a)
    shape = a.place.shape if shape is None else extents_of(shape)
    return filled(
        shape, fill_value, a.dtype.newbyteorder("=") if dtype is None else dtype, order_for(a, order, len(shape))
    )


def _add_maker(name: str, value: int) -> None:
    def make(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Any:
        return full(shape, value, F64 if dtype is None else dtype, order)

    FOLLOWED[name], FOLLOWED[f"{name}_like"] = make, lambda a, *args, **options: _full_like(a, value, *args, **options)


for _name, _value in [("zeros", 0), ("ones", 1), ("empty", UNSET)]:
    _add_maker(_name, _value)
FOLLOWED["ndarray"] = FOLLOWED["empty"]


# A longer range is computed where it is used.
_LONGEST_TABLE = 4096


@follows("arange")
def _arange(*args: Any, **options: Any) -> Any:
    args, options = real((args, options))
    if options or len(args) != 1 or type(args[0]) is not int or args[0] <= _LONGEST_TABLE:
        return adopted(np.arange(*args, **options))
    return array(indexing.arange(args[0]))


MAKERS = {"full", "zeros", "ones", "empty", "ndarray", "arange"}
"""These are followed even if no argument is traced, so that they take no memory."""
