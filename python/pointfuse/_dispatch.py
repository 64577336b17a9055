"""Calls whose arguments are not all plain numbers and NumPy arrays.

Each layer unwraps one library's objects, runs what is inside them through the layers below, and wraps the results.
"""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._native import Function

Shape = tuple[int, ...]
Outs = list[Any] | None

_DLPACK_CPU = 1


@dataclass(frozen=True)
class Settings:
    seed: int | None = None
    shape: Shape = ()
    shard: tuple[Shape, Shape] | None = None
    """Where the run lies in a larger one, and the shape of that."""


def _instances(module: str, *classes: str) -> Callable[[Any], bool]:
    """Recognises a library's objects without importing it."""
    return lambda value: any(isinstance(value, getattr(sys.modules.get(module), name, ())) for name in classes)


is_tensor = _instances("torch", "Tensor")
is_masked = _instances("numpy.ma", "MaskedArray")


def is_lent(value: Any) -> bool:
    """Whether it is an array to be read through DLPack."""
    if isinstance(value, np.ndarray):
        return False
    return is_tensor(value) or hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] != _DLPACK_CPU


_LAYERS = {
    "._trace": _instances("pointfuse._trace", "Value"),
    "._xarray": _instances("xarray", "DataArray", "Variable"),
    "._pandas": _instances("pandas", "Series", "DataFrame"),
    "._dask": _instances("dask.array", "Array"),
    "._masked": is_masked,
}


def call(function: Function, values: list[Any], out: Outs, seed: int | None, shape: Shape) -> Any:
    """What calling the function returns."""
    results = run(function, values, out, Settings(seed, shape))
    return tuple(results) if function._form[1] else results[0]


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    """The function's arrays of results, in the kind of container that the arguments have."""
    everything = values + (out or [])
    layer = next((name for name, claims in _LAYERS.items() if any(map(claims, everything))), None)
    if layer is None and any(map(is_lent, everything)):
        layer = "._dlpack"
    if layer is not None:
        results: list[Any] = importlib.import_module(layer, __package__).run(function, values, out, settings)
        return results
    arrays = None if out is None else [writable(array) for array in out]
    results = function._run(list(map(plain, function.inputs, values)), arrays, *vars(settings).values())
    return out or results


def plain(name: str, value: Any) -> Any:
    """A plain number or a NumPy array with the same values, and the same memory if it can be shared."""
    if isinstance(value, (int, np.generic)) or type(value) in (float, complex):
        return value
    if isinstance(value, float):
        return float(value)
    _refuse_lossy(name, value)
    array = np.asarray(value)
    if array.dtype == object and array.ndim == 0:
        raise TypeError(f"`{name}` is a {type(value).__name__}, which is neither a number nor an array")
    return array


def writable(array: Any) -> Any:
    """A plain view of an array that is given as `out`."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"`out` must be an array, not a {type(array).__name__}")
    _refuse_lossy("out", array)
    return np.asarray(array)


def _refuse_lossy(name: str, value: Any) -> None:
    """Refuses an object that means more than its numbers, or that converting would compute."""
    kind = type(value)
    has_own_arithmetic = isinstance(value, np.ndarray) and kind.__array_ufunc__ is not np.ndarray.__array_ufunc__
    if has_own_arithmetic or hasattr(kind, "units") or hasattr(kind, "__dask_graph__") or hasattr(kind, "data_vars"):
        raise TypeError(f"`{name}` is a {kind.__name__}, which is not supported: pass the array that it holds")
