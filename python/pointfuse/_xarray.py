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
    tables = _labels.tables(function, values)
    arrays = [xr.DataArray(value) for value in _aligned(values, tables) + list(filter(_is_labelled, out or []))]
    try:
        xr.align(*arrays, join="exact", copy=False)
    except ValueError as error:
        raise ValueError(f"the inputs' labels differ, so align them first, as `xarray.align` does: {error}") from None
    coords = xr.merge([array.coords.to_dataset() for array in arrays], compat="minimal", join="exact").coords
    given = enumerate(zip(function.inputs, values, strict=True))
    names = {
        key: getattr(value, "name", None) for at, (key, value) in given if _is_labelled(value) and at not in tables
    }

    def wrap(data: Any, dims: Dims, name: Hashable) -> Any:
        own = coords.to_dataset().drop_vars([key for key, coord in coords.items() if not set(coord.dims) <= set(dims)])
        return xr.DataArray(xr.Variable(dims, data), own.coords, name=name)

    def match(a: int, b: int) -> bool:
        first, second = (xr.DataArray(values[at]) for at in (a, b))
        shared = set(first.indexes) & set(second.indexes)
        return first.dims == second.dims and all(first.indexes[dim].equals(second.indexes[dim]) for dim in shared)

    dims, titles = _joint_dims(arrays), _labels.result_names(function, names)
    results = _labels.run(
        function, _unwrap(values, tables), out and _unwrap(out, set()), settings, dims, wrap, titles, match
    )
    return out or results


def layout(function: Function, values: list[Any]) -> tuple[Dims, list[Dims | None]]:
    """The dimensions of a call, and those of each argument."""
    tables = _labels.tables(function, values)
    dims = _joint_dims(_aligned(values, tables))
    return dims, _labels.layout(function, _unwrap(values, tables), dims)


def _aligned(values: list[Any], tables: set[int]) -> list[Any]:
    """The arguments whose labels are the call's."""
    return [value for at, value in enumerate(values) if _is_labelled(value) and at not in tables]


def _joint_dims(arrays: Iterable[Any]) -> Dims:
    return tuple(dict.fromkeys(dim for array in arrays for dim in array.dims))


def _is_labelled(value: Any) -> bool:
    return isinstance(value, (xr.DataArray, xr.Variable))


def _unwrap(values: list[Any], tables: set[int]) -> list[Any]:
    return [
        Labelled(_data(value), value.dims, is_ordered=at not in tables, is_table=at in tables)
        if _is_labelled(value)
        else value
        for at, value in enumerate(values)
    ]


def _data(array: Any) -> Any:
    """What a DataArray holds, which may be one of pandas' nullable arrays."""
    return (
        _dispatch.shaped(str(getattr(array, "name", "")), array.data) if _dispatch.layer_of(array.data) else array.data
    )
