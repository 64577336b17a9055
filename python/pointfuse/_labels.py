"""Arrays whose axes have names, which broadcast and reduce by name. pandas and xarray are built on it."""

import string
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from . import _dispatch, _native, _stages
from ._dispatch import Outs, Settings
from ._native import Function

Dims = tuple[Hashable, ...]
Wrap = Callable[[Any, Dims, Hashable], Any]
"""Makes a library's object of a result, its dimensions and its name."""


@dataclass
class Labelled:
    data: Any
    dims: Dims
    orders: tuple[Dims, ...] = ()
    """The dimensions of the xarray arguments that it is or comes from. A result takes the order of its axes from the
    arrays that have any. Other axes follow in the call's order."""

    def along(self, dims: Dims) -> Any:
        """A view with these axes, of length 1 where the array lacks one."""
        if self.dims in ((), dims):
            return self.data
        ordered = self.data.transpose([self.dims.index(dim) for dim in dims if dim in self.dims])
        return ordered[tuple(slice(None) if dim in self.dims else None for dim in dims)]


def run(
    function: Function, values: list[Any], out: Outs, settings: Settings, dims: Dims, wrap: Wrap, names: list[Hashable]
) -> list[Any]:
    """Runs over values of which some are `Labelled`. `names` has each result's name."""
    if settings.shape:
        raise TypeError("`shape` cannot be given with labelled arrays, whose labels decide the shape")
    labelled = label_all(function, values, dims)
    if function._has_reductions:
        _check(function, labelled, len(dims))
    results = _stages.run(function, labelled, out, settings, partial(_reduce, dims), partial(_elementwise, dims))

    def entries(data: Any, own: Dims, name: Hashable) -> Any:
        """A matrix becomes nested tuples, since its axes have no labels."""
        return wrap(data, own, name) if data.ndim == len(own) else tuple(entries(row, own, name) for row in data)

    return out or [entries(result.data, result.dims, name) for result, name in zip(results, names, strict=False)]


def result_names(function: Function, given: dict[str, Hashable]) -> list[Hashable]:
    """The name of each result, given those of the labelled arguments by input.

    A result has the name of its variable. One without a variable has the name that the arguments share, if they do.
    """
    shared = next(iter(given.values())) if len(set(given.values())) == 1 else None

    def name(output: str) -> Hashable:
        if output in function.inputs:
            return given.get(output)
        return shared if output.rstrip(string.digits) == "result" else output

    return list(map(name, function.outputs))


def label_all(function: Function, values: list[Any], dims: Dims) -> list[Labelled]:
    """The arguments, of which those without labels get the last of `dims`, as in NumPy."""
    orders = [order for value in values if isinstance(value, Labelled) for order in value.orders]
    return [_label(name, value, dims, orders) for name, value in zip(function.inputs, values, strict=True)]


def _label(name: str, value: Any, dims: Dims, orders: list[Dims]) -> Labelled:
    if isinstance(value, Labelled):
        return value
    if hasattr(value, "dims") or hasattr(value, "axes"):
        raise TypeError(f"`{name}` is a {type(value).__name__}, whose labels cannot be matched to the other inputs'")
    data = _dispatch.array_like(name, value)
    ndim = getattr(data, "ndim", 0)
    if ndim > len(dims):
        raise ValueError(f"`{name}` has {ndim} axes, and there are labels for only {len(dims)}")
    own, most = dims[len(dims) - ndim :], max(map(len, orders), default=0)
    if ndim and data.size > 1 and any(order[-ndim:] != own for order in orders if len(order) == most):
        raise ValueError(
            f"`{name}` has no labels, and the order of the other inputs would decide which dimensions it lies along: "
            "make it a DataArray"
        )
    return Labelled(data, own)


_OVER_ALL_AXES: WeakKeyDictionary[Function, Function] = WeakKeyDictionary()


def _check(function: Function, values: list[Labelled], ndim: int) -> None:
    """Makes the checks that no single stage can, on stand-ins that broadcast whichever axes are reduced."""

    def stand_in(data: Any) -> Any:
        if np.isscalar(data):
            return data
        return np.broadcast_to(np.zeros((), data.dtype), (1 if data.size == 1 else 2,) * ndim)

    # Stand-ins have no names, so a reduction along a named dimension runs over them all.
    if function._dims and function not in _OVER_ALL_AXES:
        body = partial(function._apply, axes=[None] * len(function._dims))
        _OVER_ALL_AXES[function] = _native.trace(function.inputs, body, function._options)
    _OVER_ALL_AXES.get(function, function)._describe([stand_in(value.data) for value in values], ())


def _joint(values: list[Labelled], dims: Dims) -> Dims:
    leading = [dim for value in values if value.orders for dim in value.dims]
    return tuple(dict.fromkeys(leading + [dim for dim in dims if any(dim in value.dims for value in values)]))


def _elementwise(dims: Dims, function: Function, values: list[Labelled], out: Outs, settings: Settings) -> list[Any]:
    own = _joint(values, dims)
    if any(isinstance(array, Labelled) and set(array.dims) != set(own) for array in out or []):
        raise ValueError(f"`out` must have the dimensions {own}")
    arrays = out and [array.along(own) if isinstance(array, Labelled) else array for array in out]
    results = _dispatch.run(function, [value.along(own) for value in values], arrays, settings)
    return [Labelled(result, own) for result in results]


def _reduce(dims: Dims, stage: _stages.Stage, values: list[Labelled], settings: Settings) -> Labelled:
    own = _joint(values, dims)
    orders = tuple(dict.fromkeys(order for value in values for order in value.orders))
    axis = _axis(stage, own, orders)
    axes = tuple(range(len(own))) if axis is None else (axis,)
    [result] = _dispatch.run(stage.whole(axis), [value.along(own) for value in values], None, settings)
    kept = tuple(dim for at, dim in enumerate(own) if at not in axes)
    return Labelled(np.squeeze(result, axes) if stage.keepdims else result, kept, orders)


def _axis(stage: _stages.Stage, own: Dims, orders: tuple[Dims, ...]) -> int | None:
    """Where the dimension to reduce is among the operand's own."""
    if stage.dim is not None:
        if stage.dim not in map(str, own):
            raise ValueError(f"`{stage.operation}` has no dimension `{stage.dim}` to reduce: its operand has {own}")
        return list(map(str, own)).index(stage.dim)
    if stage.axis is None:
        return None
    [axis] = stage.axes(len(own))
    for order in orders:
        # The number means one dimension, whichever array comes first, only if they all begin alike.
        beginning = [dim for dim in order if dim in own][: axis + 1]
        if tuple(beginning) != own[: len(beginning)]:
            raise ValueError(
                f"`axis={stage.axis}` is ambiguous for arrays with the dimensions {' and '.join(map(str, orders))}: "
                f'name the dimension, as in `dim="{max(orders, key=len)[0]}"`'
            )
    return axis
