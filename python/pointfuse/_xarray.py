"""xarray's `DataArray` and `Variable`."""

from collections.abc import Hashable, Iterable
from typing import Any

import xarray as xr

from . import _dispatch, _labels
from ._axes import Dims
from ._dispatch import Outs, Settings
from ._labels import Labelled
from ._native import Function


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    arrays = [xr.DataArray(value) for value in values + (out or []) if _is_labelled(value)]
    try:
        xr.align(*arrays, join="exact", copy=False)
    except ValueError as error:
        raise ValueError(f"the inputs' labels differ, so align them first, as `xarray.align` does: {error}") from None
    coords = xr.merge([array.coords.to_dataset() for array in arrays], compat="minimal", join="exact").coords
    given = zip(function.inputs, values, strict=True)
    names = {key: getattr(value, "name", None) for key, value in given if _is_labelled(value)}

    def wrap(data: Any, dims: Dims, name: Hashable) -> Any:
        own = coords.to_dataset().drop_vars([key for key, coord in coords.items() if not set(coord.dims) <= set(dims)])
        return xr.DataArray(xr.Variable(dims, data), own.coords, name=name)

    dims, titles = _joint_dims(arrays), _labels.result_names(function, names)
    results = _labels.run(function, _unwrap(values), out and _unwrap(out), settings, dims, wrap, titles)
    return out or results


def layout(function: Function, values: list[Any]) -> tuple[Dims, list[Dims]]:
    """The dimensions of a call, and those of each argument."""
    dims = _joint_dims(filter(_is_labelled, values))
    return dims, [value.dims for value in _labels.label_all(function, _unwrap(values), dims)]


def _joint_dims(arrays: Iterable[Any]) -> Dims:
    return tuple(dict.fromkeys(dim for array in arrays for dim in array.dims))


def _is_labelled(value: Any) -> bool:
    return isinstance(value, (xr.DataArray, xr.Variable))


def _unwrap(values: list[Any]) -> list[Any]:
    return [Labelled(_data(value), value.dims, is_ordered=True) if _is_labelled(value) else value for value in values]


def _data(array: Any) -> Any:
    """What a DataArray holds, which may be one of pandas' nullable arrays."""
    return _dispatch.shaped("", array.data) if _dispatch.layer_of(array.data) else array.data
