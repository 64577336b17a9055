"""Unwraps the arrays of a fit, lines labelled ones up with the observations, and labels the results."""

import operator
import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from . import _dispatch
from ._lazy import load

_PANDAS, _XARRAY = "pointfuse._pandas", "pointfuse._xarray"


def _unwrapped(name: str, value: Any) -> Any:
    """A number, a plain or masked array, or an array that is lent, with the same values."""
    layer = _dispatch.layer_of(value)
    if layer == _XARRAY:
        return _unwrapped(name, value.data)
    if layer == _PANDAS:
        dtypes = [value.dtype] if value.ndim == 1 else value.dtypes.tolist()
        is_plain = all(isinstance(dtype, np.dtype) for dtype in dtypes)
        return value.to_numpy() if is_plain else value.to_numpy(float, na_value=np.nan)
    if layer == "pointfuse._dask":
        raise TypeError(f"`{name}` is a Dask array: `.compute()` it, or call `fit` on each block with `map_blocks`")
    return load(layer).argument(name, value) if layer == "pointfuse._dlpack" else _dispatch.shaped(name, value)


class Frame:
    """The observations, which the other arrays are lined up with. These have no labels."""

    def __init__(self, y: Any, axis: Any) -> None:
        self.y = y
        self.coordinates: Any = {}
        """What may give a variable that is not given otherwise."""
        axes = range(np.ndim(y)) if axis is None else axis if isinstance(axis, tuple | list) else [axis]
        self.axes = list(map(self._position, axes))

    def _position(self, axis: Hashable) -> int:
        if isinstance(axis, str):
            raise TypeError(f"`y` has no dimension named `{axis}`: give `axis` as a number")
        return operator.index(axis)  # type: ignore[arg-type]

    def _kept_axes(self) -> list[int]:
        return [axis for axis in range(self.y.ndim) if axis not in self.axes and axis - self.y.ndim not in self.axes]

    def observed(self) -> tuple[Any, Any]:
        """The observations, and which of them are present unless all are."""
        array = _unwrapped("y", self.y)
        if _dispatch.is_masked(array):
            return np.asarray(array.data), None if array.mask is np.ma.nomask else np.asarray(~array.mask)
        return np.asarray(array) if isinstance(array, int | float | complex) else array, None

    def array(self, name: str, value: Any, is_for_fits: bool = False) -> Any:
        """Another argument, with NaN where it is missing. It has a value for each observation, or else for each fit."""
        array = _unwrapped(name, self._lined_up(name, value, is_for_fits))
        if not _dispatch.is_masked(array):
            return array
        return np.asarray(array.astype(np.result_type(array, float)).filled(np.nan) if array.mask.any() else array.data)

    def _lined_up(self, name: str, value: Any, is_for_fits: bool) -> Any:
        return value

    def labelled(self, values: Any, name: str) -> Any:
        """A result that has a value for each fit."""
        return values

    def labelled_matrices(self, matrices: Any, names: list[str]) -> Any:
        return matrices


class _PandasFrame(Frame):
    def _position(self, axis: Hashable) -> int:
        return super()._position({"index": 0, "columns": 1}.get(axis, axis) if isinstance(axis, str) else axis)

    def _lined_up(self, name: str, value: Any, is_for_fits: bool) -> Any:
        if _dispatch.layer_of(value) != _PANDAS:
            return value
        labels, kept = self.y.axes, self._kept_axes()
        if value.ndim == 2 == len(labels) and all(own.equals(known) for own, known in zip(value.axes, labels)):
            return value
        # A Series lies along the axis that has its labels. If both have them, its purpose decides.
        for axis in sorted(range(len(labels)), key=lambda axis: (axis in kept) != is_for_fits):
            if value.ndim == 1 and value.index.equals(labels[axis]):
                return _unwrapped(name, value).reshape([-1 if own == axis else 1 for own in range(len(labels))])
        raise ValueError(f"the labels of `{name}` differ from those of `y`: align them first, or pass `.to_numpy()`")

    def labelled(self, values: Any, name: str) -> Any:
        kept = [self.y.axes[axis] for axis in self._kept_axes()]
        return sys.modules["pandas"].Series(values, *kept, name=name, copy=False) if kept else values


class _XarrayFrame(Frame):
    def __init__(self, y: Any, axis: Any) -> None:
        super().__init__(sys.modules["xarray"].DataArray(y), axis)
        self.coordinates = {name: self.y.coords[name] for name in self.y.coords}
        self._dims = [self.y.dims[axis] for axis in self._kept_axes()]
        self._coords = {name: own for name, own in self.y.coords.items() if set(own.dims) <= set(self._dims)}

    def _position(self, axis: Hashable) -> int:
        is_name = isinstance(axis, str) and axis in self.y.dims
        return super()._position(self.y.dims.index(axis) if is_name else axis)

    def _lined_up(self, name: str, value: Any, is_for_fits: bool) -> Any:
        if _dispatch.layer_of(value) != _XARRAY or not set(value.dims) <= set(self.y.dims):
            return value
        xarray = sys.modules["xarray"]
        try:
            _, value = xarray.align(self.y, xarray.DataArray(value), join="exact", copy=False)
        except ValueError as error:
            raise ValueError(f"the labels of `{name}` differ from those of `y`, so align them first: {error}") from None
        return value.variable.set_dims(self.y.dims)

    def labelled(self, values: Any, name: str) -> Any:
        return sys.modules["xarray"].DataArray(values, self._coords, self._dims, name) if self._dims else values

    def labelled_matrices(self, matrices: Any, names: list[str]) -> Any:
        axes = {"cov_i": names, "cov_j": names}
        dims = [*self._dims, *axes]
        return sys.modules["xarray"].DataArray(matrices, self._coords | axes, dims) if self._dims else matrices


def frame_of(y: Any, axis: Any) -> Frame:
    layer = _dispatch.layer_of(y)
    return (_PandasFrame if layer == _PANDAS else _XarrayFrame if layer == _XARRAY else Frame)(y, axis)
