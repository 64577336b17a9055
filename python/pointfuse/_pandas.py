"""pandas' `Series` and `DataFrame`."""

from typing import Any

import numpy as np
import pandas as pd

from . import _labels
from ._dispatch import Outs, Settings, is_masked
from ._labels import Dims, Labelled
from ._native import Function


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    if any(map(_is_labelled, out or [])):
        raise TypeError("`out` cannot be a pandas object: assign the result instead")
    # As in pandas, a Series beside a DataFrame lies along its columns.
    dims = ("index", "columns") if any(isinstance(value, pd.DataFrame) for value in values) else ("index",)
    labels: dict[Any, tuple[str, Any]] = {}
    unwrapped = []
    for name, value in zip(function.inputs, values, strict=True):
        if _is_labelled(value):
            own = dims[-value.ndim :]
            for dim, index in zip(own, value.axes, strict=True):
                first, known = labels.setdefault(dim, (name, index))
                if not index.equals(known):
                    hint = "align them first, as `.align` and `.reindex_like` do"
                    raise ValueError(f"`{first}` and `{name}` have different labels along the {dim}: {hint}")
            value = Labelled(_to_numpy(value), own)
        unwrapped.append(value)
    names = {value.name if isinstance(value, pd.Series) else None for value in values if _is_labelled(value)}
    title = names.pop() if len(names) == 1 else None

    def wrap(data: Any, own: Dims) -> Any:
        axes = [labels[dim][1] for dim in own]
        if not own:
            return pd.NA if data is np.ma.masked else data
        if len(own) == 1:
            return pd.Series(_from_numpy(data), *axes, name=title, copy=False)
        if is_masked(data):
            return pd.DataFrame(dict(enumerate(map(_from_numpy, data.T))), axes[0]).set_axis(axes[1], axis=1)
        return pd.DataFrame(data, *axes, copy=False)

    return _labels.run(function, unwrapped, out, settings, dims, wrap)


def _is_labelled(value: Any) -> bool:
    return isinstance(value, (pd.Series, pd.DataFrame))


def _to_numpy(value: Any) -> Any:
    """Its numbers, as a masked array if they can be `NA`."""
    dtypes = [value.dtype] if value.ndim == 1 else list(value.dtypes)
    if not any(hasattr(dtype, "numpy_dtype") for dtype in dtypes):
        return value.to_numpy()
    common = np.result_type(*(getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes))
    if common.kind not in "biufc":
        return value.to_numpy()
    return np.ma.MaskedArray(value.to_numpy(common, na_value=common.type(0)), value.isna().to_numpy())


def _from_numpy(data: Any) -> Any:
    """A column in which masked elements are `NA`. pandas has no nullable complex type, so those are NaN."""
    if not is_masked(data):
        return data
    if data.dtype.kind == "c":
        return data.filled(np.nan)
    nullable = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}.get(data.dtype.kind, pd.arrays.IntegerArray)
    return nullable(data.data, np.ma.getmaskarray(data))
