"""pandas' arrays whose elements can be `NA`, such as `pd.array([1, None])`."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from . import _dispatch, _halves
from ._dispatch import Outs, Settings, is_masked
from ._native import Function

_MASKED_ARRAYS = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray, "i": pd.arrays.IntegerArray}
_MASKED_ARRAYS["u"] = pd.arrays.IntegerArray


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    if any(map(_is_nullable, out or [])):
        raise TypeError("`out` cannot be a pandas object: assign the result instead")
    values = [unwrapped(name, x) if _is_nullable(x) else x for name, x in zip(function.inputs, values, strict=True)]
    results = _dispatch.run(function, values, out, settings.skipping_nan())
    return out or [wrapped(data, settings) if getattr(data, "ndim", 0) <= 1 else data for data in results]


def _is_nullable(value: Any) -> bool:
    return _dispatch.layer_of(value) == __name__


def unwrapped(name: str, array: Any) -> Any:
    """The masked array or the pyarrow column that has the memory of a nullable array, or of an Index of one."""
    array = getattr(array, "array", array)
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        column, types = array.__arrow_array__(), sys.modules["pyarrow"].types
        if not any(
            test(column.type) for test in (types.is_integer, types.is_floating, types.is_boolean, types.is_null)
        ):
            raise TypeError(
                f'`{name}` holds {array.dtype}, and formulas need plain numbers: write `.astype("Float64")`'
            )
        return column
    # No public method gives these two without a copy.
    return np.ma.MaskedArray(array._data, array._mask)


def wrapped(data: Any, settings: Settings) -> Any:
    """A column or a number with `NA` for what is missing.

    pandas has no nullable complex type, so that has NaN. Nor has it nullable halves, so those become `Float32`.
    """
    if data is None or data is np.ma.masked:
        return pd.NA
    if _dispatch.layer_of(data) == "pointfuse._arrow":
        return pd.arrays.ArrowExtensionArray(sys.modules["pyarrow"].array(data))
    if not is_masked(data):
        return data
    if data.dtype.kind == "c":
        return data.filled(np.nan)
    if _halves.is_half(data.dtype):
        data = np.ma.MaskedArray(data.data.astype(_halves.SINGLE), data.mask)
    mask = np.ma.getmaskarray(data)
    # The engine has masked NaN already, unless it gave no mask or was told not to.
    if data.dtype.kind == "f" and (data.mask is np.ma.nomask or settings.skips_nan is False):
        mask = mask | np.isnan(data.data)
    return _MASKED_ARRAYS[data.dtype.kind](data.data, mask)
