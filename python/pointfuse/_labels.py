"""Arrays whose axes have names, which broadcast and reduce by name. pandas and xarray are built on it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from . import _dispatch, _stages
from ._dispatch import Outs, Settings
from ._native import Function

Dims = tuple[Hashable, ...]


@dataclass
class Labelled:
    data: Any
    dims: Dims
    leads: bool = False
    """Whether a result takes the order of its axes from this array. Other axes follow in the call's order."""

    def along(self, dims: Dims) -> Any:
        """A view with these axes, of length 1 where the array lacks one."""
        if self.dims in ((), dims):
            return self.data
        ordered = self.data.transpose([self.dims.index(dim) for dim in dims if dim in self.dims])
        return ordered[tuple(slice(None) if dim in self.dims else None for dim in dims)]


def run(
    function: Function, values: list[Any], out: Outs, settings: Settings, dims: Dims, wrap: Callable[[Any, Dims], Any]
) -> list[Any]:
    """Runs over values of which some are `Labelled`. The others have the last of `dims`, as in NumPy."""
    if settings.shape:
        raise TypeError("`shape` cannot be given with labelled arrays, whose labels decide the shape")
    labelled = [_label(name, value, dims) for name, value in zip(function.inputs, values, strict=True)]
    if function._has_reductions:
        _check(function, labelled, len(dims))
    results = _stages.run(function, labelled, out, settings, partial(_reduce, dims), partial(_elementwise, dims))

    def entries(data: Any, own: Dims) -> Any:
        """A matrix becomes nested tuples, since its axes have no labels."""
        return wrap(data, own) if data.ndim == len(own) else tuple(entries(row, own) for row in data)

    return out or [entries(result.data, result.dims) for result in results]


def _label(name: str, value: Any, dims: Dims) -> Labelled:
    if isinstance(value, Labelled):
        return value
    if hasattr(value, "dims") or hasattr(value, "axes"):
        raise TypeError(f"`{name}` is a {type(value).__name__}, whose labels cannot be matched to the other inputs'")
    data = _dispatch.array_like(name, value)
    ndim = getattr(data, "ndim", 0)
    if ndim > len(dims):
        raise ValueError(f"`{name}` has {ndim} axes, and there are labels for only {len(dims)}")
    return Labelled(data, dims[len(dims) - ndim :])


def _check(function: Function, values: list[Labelled], ndim: int) -> None:
    """Makes the checks that no single stage can, on stand-ins that broadcast whichever axes are reduced."""

    def stand_in(data: Any) -> Any:
        if np.isscalar(data):
            return data
        return np.broadcast_to(np.zeros((), data.dtype), (1 if data.size == 1 else 2,) * ndim)

    function._describe([stand_in(value.data) for value in values], ())


def _joint(values: list[Labelled], dims: Dims) -> Dims:
    leading = [dim for value in values if value.leads for dim in value.dims]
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
    axes = stage.axes(len(own))
    [result] = _dispatch.run(stage.whole(), [value.along(own) for value in values], None, settings)
    kept = tuple(dim for axis, dim in enumerate(own) if axis not in axes)
    return Labelled(np.squeeze(result, axes) if stage.keepdims else result, kept, any(value.leads for value in values))
