"""Calls whose arguments are not all plain numbers and NumPy arrays.

Each layer unwraps one library's objects, runs what is inside them through the layers below, and wraps the results.
"""

import functools
from collections import deque
from typing import Any, NamedTuple, cast

import numpy as np

from . import _halves, _missing
from ._lazy import is_subclass, load
from ._native import Function

Shape = tuple[int, ...]
Outs = list[Any] | None

_DLPACK_CPU = 1
_SEQUENCES = (list, tuple, deque)
# These classes have no layer. Saying so first spares a small call several microseconds.
_COMMONEST = frozenset([np.ndarray, float, int, list])


class Settings(NamedTuple):
    seed: int | None = None
    shape: Shape = ()
    shard: tuple[Shape, Shape] | None = None
    """Where the run lies in a larger one, and the shape of that."""
    skips_nan: bool | None = None
    """Whether reductions take NaN for missing. If it is None, they do for the data of pandas and xarray."""
    gives_masks: bool | None = None
    """Whether results are masked arrays. If it is None, they are if an argument is, apart from single numbers."""

    def skipping_nan(self) -> "Settings":
        """The settings for the data of pandas and xarray."""
        return self._replace(skips_nan=True) if self.skips_nan is None else self


_NULLABLE_KINDS = ["Integer", "Floating", "Boolean", "ArrowExtension"]
# Outermost first: each layer's module, and the module and names of the classes that it unwraps.
_LAYERS = {
    "pointfuse._tracing.inlining": [("pointfuse._tracing.values", "TracedValue")],
    "pointfuse._tracing.formula": [("pointfuse._tracing.formula", "Value")],
    "pointfuse._polars": [("polars", "Expr")],
    "pointfuse._xarray": [("xarray", "DataArray"), ("xarray", "Variable")],
    "pointfuse._pandas": [("pandas", "Series"), ("pandas", "DataFrame")],
    "pointfuse._dask": [("dask.array", "Array")],
    "pointfuse._nullable": [("pandas.arrays", f"{kind}Array") for kind in _NULLABLE_KINDS],
    "pointfuse._arrow": [],
    "pointfuse._masked": [("numpy.ma", "MaskedArray")],
    "pointfuse._dlpack": [("torch", "Tensor"), ("cupy", "ndarray")],
}
# Those that can find a dimension by its name.
_NAMING_LAYERS = {"pointfuse._tracing.formula", "pointfuse._xarray", "pointfuse._pandas"}


@functools.lru_cache(maxsize=256)
def layer_of_class(kind: type) -> str | None:
    for layer, classes in _LAYERS.items():
        if any(is_subclass(kind, module, name) for module, name in classes):
            return layer
    return "pointfuse._arrow" if hasattr(kind, "__arrow_c_array__") or hasattr(kind, "__arrow_c_stream__") else None


def layer_of(value: Any) -> str | None:
    kind: type = type(value)
    if kind in _COMMONEST:
        return None
    layer = layer_of_class(kind)
    if layer is None and hasattr(kind, "array") and hasattr(getattr(value, "dtype", None), "numpy_dtype"):
        # One class of pandas' Index serves every type.
        return layer_of(value.array)
    if layer is None and hasattr(kind, "__dlpack_device__") and not isinstance(value, np.ndarray):
        return None if value.__dlpack_device__()[0] == _DLPACK_CPU else "pointfuse._dlpack"
    return layer


def is_masked(value: Any) -> bool:
    return layer_of(value) == "pointfuse._masked"


def ndim(value: Any) -> int:
    """The number of an argument's axes. It converts no column to find that."""
    return 1 if layer_of(value) == "pointfuse._arrow" else np.ndim(value)


def dtype_of(value: Any) -> np.dtype[Any]:
    """The type of its elements, or `float64` if that is no matter or not plain to see."""
    if layer_of(value) == "pointfuse._pandas" and value.ndim == 2:
        dtypes = set(value.dtypes.tolist())
        dtype = dtypes.pop() if len(dtypes) == 1 else None
    else:
        dtype = getattr(value, "dtype", type(value))
    dtype = np.dtype(dtype) if isinstance(dtype, type) else getattr(dtype, "numpy_dtype", dtype)
    return dtype if isinstance(dtype, np.dtype) and _halves.kind_of(dtype) in "biufc" else np.dtype(float)


def is_lent(value: Any) -> bool:
    """Whether it is an array to be read through DLPack."""
    return layer_of(value) == "pointfuse._dlpack"


def call(function: Function, values: list[Any], out: Outs, seed: int | None, shape: Shape) -> Any:
    """What calling the function returns."""
    layers, settings = set(map(layer_of, values)), Settings(seed, shape)
    if "pointfuse._polars" in layers:
        return load("pointfuse._polars").call(function, values, out, settings)
    if function._recording is None or layers & {"pointfuse._tracing.formula", "pointfuse._tracing.inlining"}:
        results = run(function, values, out, settings)
    else:
        results = load("pointfuse._tracing.formula.replay").run(function, function._recording, values, out, settings)
    return tuple(results) if function._several else results[0]


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    """The function's arrays of results, in the kind of container that the arguments have."""
    needed = set(map(layer_of, values + (out or [])))
    if settings.gives_masks:
        needed.add("pointfuse._masked")
    if function._dims and needed.isdisjoint(_NAMING_LAYERS):
        raise ValueError(f"no argument has a dimension named `{function._dims[0]}`: for a plain array write `axis`")
    layer = next(filter(needed.__contains__, _LAYERS), None)
    if settings.skips_nan and layer in (None, "pointfuse._dlpack"):
        function = _missing.skipping_nan(function)
    if function._has_moves and layer in ("pointfuse._xarray", "pointfuse._pandas", "pointfuse._dask"):
        function = load("pointfuse._selections").resolved(function, values)
    if layer is not None:
        return cast("list[Any]", load(layer).run(function, values, out, settings))
    arrays = None if out is None else [writable(array) for array in out]
    arguments = list(map(plain, function.inputs, values))
    results = function._run(arguments, arrays, settings.seed, settings.shape, settings.shard)
    return out or results


def plain(name: str, value: Any) -> Any:
    """A plain number or a NumPy array with the same values, and the same memory if it can be shared."""
    if isinstance(value, (int, np.generic)) or type(value) in (np.ndarray, float, complex):
        return value
    if isinstance(value, float):
        return float(value)
    _refuse_lossy(name, value)
    array = np.from_dlpack(value) if _speaks_only_dlpack(value) else np.asarray(value)
    if array.dtype == object and array.ndim == 0:
        raise TypeError(f"`{name}` is a {type(value).__name__}, which is neither a number nor an array")
    if isinstance(value, _SEQUENCES) and _nests_layers(value, array.ndim):
        raise TypeError(f"`{name}` is a list of arrays that would lose their masks, labels or places: stack them first")
    return array


def _nests_layers(items: Any, axes: int) -> bool:
    """Whether sequences that make an array of so many axes hold, at any depth, an array that is more than its numbers."""
    if axes == 1:
        return "pointfuse._masked" in map(layer_of_class, set(map(type, items)))
    return any(layer_of(item) or isinstance(item, _SEQUENCES) and _nests_layers(item, axes - 1) for item in items)


def array_like(name: str, value: Any) -> Any:
    """The same as `plain`, except that an array which has a layer of its own is left for that."""
    return value if layer_of(value) else plain(name, value)


def shaped(name: str, value: Any) -> Any:
    """The same as `array_like`, except that a column becomes a NumPy array, which can take more axes."""
    layer = layer_of(value)
    if layer == "pointfuse._nullable":
        return shaped(name, load(layer).unwrapped(name, value))
    return load(layer).to_numpy(name, value) if layer == "pointfuse._arrow" else array_like(name, value)


def writable(array: Any) -> Any:
    """A plain view of an array that is given as `out`."""
    if not isinstance(array, np.ndarray) and not _speaks_only_dlpack(array):
        raise TypeError(f"`out` must be an array, not a {type(array).__name__}")
    _refuse_lossy("out", array)
    return np.asarray(array) if isinstance(array, np.ndarray) else np.from_dlpack(array)


def _speaks_only_dlpack(value: Any) -> bool:
    return hasattr(value, "__dlpack__") and not hasattr(value, "__array__")


def refuse_own_order(name: str, dtype: Any) -> None:
    """Refuses the type of an ordered categorical whose order is not that of its numbers."""
    if getattr(dtype, "ordered", False) and not dtype.categories.is_monotonic_increasing:
        raise TypeError(f"`{name}` has categories in an order of their own: pass its `.cat.codes`, or convert it")


def _refuse_lossy(name: str, value: Any) -> None:
    """Refuses an object that means more than its numbers, or that converting would compute."""
    refuse_own_order(name, getattr(value, "dtype", None))
    kind = type(value)
    has_own_arithmetic = isinstance(value, np.ndarray) and kind.__array_ufunc__ is not np.ndarray.__array_ufunc__
    if has_own_arithmetic or hasattr(kind, "units") or hasattr(kind, "__dask_graph__") or hasattr(kind, "data_vars"):
        raise TypeError(f"`{name}` is a {kind.__name__}, which is not supported: pass the array that it holds")
