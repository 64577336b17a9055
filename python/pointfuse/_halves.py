"""The *halves*: NumPy's `float16`, and the `bfloat16` that the package `ml_dtypes` adds to it."""

from typing import Any

import numpy as np

from ._lazy import load

SINGLE = np.dtype(np.float32)
"""The type that halves are computed in."""


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and dtype.name == "bfloat16"


def is_half(dtype: np.dtype[Any]) -> bool:
    return dtype.char == "e" or is_bfloat16(dtype)


def kind_of(dtype: np.dtype[Any]) -> str:
    """The letter of its kind. To NumPy, `bfloat16` is raw bytes, and here it is a float."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def default_fill(array: Any) -> Any:
    """The usual `fill_value` of a masked array. NumPy's own does not suit a half."""
    return np.inf if is_half(array.dtype) else np.ma.default_fill_value(array)


def masked(data: Any, mask: Any, fill: Any = None) -> Any:
    return np.ma.MaskedArray(
        data, mask, fill_value=default_fill(data) if fill is None and is_half(data.dtype) else fill
    )


def bfloat16() -> Any:
    try:
        return load("ml_dtypes").bfloat16
    except ImportError:
        raise TypeError("a result is bfloat16, which NumPy lacks: install `ml_dtypes`, or write `f32(...)`") from None
