"""pandas' `Series` and `DataFrame`."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from . import _dispatch, _labels, _nullable
from ._axes import Dims
from ._dispatch import Outs, Settings, is_masked
from ._labels import Labelled
from ._native import Function

# Beyond this, `float64` does not hold every integer.
_EXACT = 2**53


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    if any(map(_is_labelled, out or [])):
        raise TypeError("`out` cannot be a pandas object: assign the result instead")
    labelled = {name: value for name, value in zip(function.inputs, values, strict=True) if _is_labelled(value)}
    tables = {function.inputs[at] for at in _labels.tables(function, values)}
    aligned = {name: value for name, value in labelled.items() if name not in tables}
    dims = _joint_dims(aligned.values())
    labels = _common_labels(aligned, dims)
    dtypes = {name: [value.dtype] if value.ndim == 1 else value.dtypes.tolist() for name, value in labelled.items()}
    groups = _columns_by_type([dtypes[name] for name, value in aligned.items() if value.ndim == 2])
    if len(groups) > 1 and not (out or not function._is_element_wise or function._is_random or function._has_matrix):
        return _run_by_groups(function, values, settings, groups)

    def wrap(data: Any, own: Dims, name: Hashable) -> Any:
        axes = [labels[dim] for dim in own]
        if not own:
            return _nullable.wrapped(data, settings)
        if len(own) == 1:
            return pd.Series(_nullable.wrapped(data, settings), *axes, name=name, copy=False)
        if is_masked(data):
            columns = {at: _nullable.wrapped(column, settings) for at, column in enumerate(data.T)}
            return pd.DataFrame(columns, axes[0]).set_axis(axes[1], axis=1)
        return pd.DataFrame(data, *axes, copy=False)

    def unwrap(name: str, value: Any) -> Any:
        if (
            value.ndim == len(dims) == 1
            and not isinstance(dtypes[name][0], np.dtype)
            and _dispatch.layer_of(value.array)
        ):
            return _nullable.unwrapped(name, value.array)
        return _to_numpy(name, value, set(dtypes[name]))

    unwrapped = [
        Labelled(unwrap(name, value), dims[-value.ndim :], is_table=name in tables) if name in labelled else value
        for name, value in zip(function.inputs, values, strict=True)
    ]
    names = {key: value.name if value.ndim == 1 else None for key, value in aligned.items()}

    def match(a: int, b: int) -> bool:
        first, second = values[a].axes, values[b].axes
        return len(first) == len(second) and all(map(pd.Index.equals, first, second))

    return _labels.run(function, unwrapped, out, settings, dims, wrap, _labels.result_names(function, names), match)


def layout(function: Function, values: list[Any]) -> tuple[Dims, list[Dims | None]]:
    """The dimensions of a call, and those of each argument."""
    tables = _labels.tables(function, values)
    dims = _joint_dims(value for at, value in enumerate(values) if at not in tables)
    stand_ins = [
        Labelled(None, dims[-x.ndim :], is_table=at in tables) if _is_labelled(x) else x for at, x in enumerate(values)
    ]
    return dims, _labels.layout(function, stand_ins, dims)


def _is_labelled(value: Any) -> bool:
    return isinstance(value, (pd.Series, pd.DataFrame))


def _joint_dims(values: Iterable[Any]) -> Dims:
    """As in pandas, a Series beside a DataFrame lies along its columns."""
    return ("index", "columns") if any(isinstance(value, pd.DataFrame) for value in values) else ("index",)


def _common_labels(labelled: dict[str, Any], dims: Dims) -> dict[Hashable, Any]:
    """The labels along each dimension, which all the arguments must share."""
    labels: dict[Hashable, tuple[str, Any]] = {}
    for name, value in labelled.items():
        for dim, index in zip(dims[-value.ndim :], value.axes, strict=True):
            first, known = labels.setdefault(dim, (name, index))
            if not index.equals(known):
                hint = "align them first, as `.align` and `.reindex_like` do"
                raise ValueError(f"`{first}` and `{name}` have different labels along the {dim}: {hint}")
    return {dim: index for dim, (_, index) in labels.items()}


def _columns_by_type(dtypes: list[list[Any]]) -> list[list[int]]:
    """The positions of the frames' columns, in groups within which each frame has one type."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for at, column in enumerate(zip(*dtypes, strict=True)):
        groups.setdefault(column, []).append(at)
    return list(groups.values())


def _run_by_groups(function: Function, values: list[Any], settings: Settings, groups: list[list[int]]) -> list[Any]:
    """Runs an element-wise function on each group of columns in its own types, as pandas does."""
    order = np.argsort(np.concatenate(groups))

    def part(name: str, value: Any, columns: list[int]) -> Any:
        if _is_labelled(value):
            return value.take(columns, axis=value.ndim - 1)
        value = _dispatch.shaped(name, value)
        if np.shape(value)[-1:] in ((), (1,)):
            return value
        if value.shape[-1] != len(order):
            raise ValueError(f"`{name}` has the shape {value.shape}, which does not fit {len(order)} columns")
        return value[..., columns]

    parts = [
        run(function, [part(*given, columns) for given in zip(function.inputs, values, strict=True)], None, settings)
        for columns in groups
    ]
    return [pd.concat(frames, axis=1).take(order, axis=1) for frames in zip(*parts, strict=True)]


def _to_numpy(name: str, value: Any, dtypes: set[Any]) -> Any:
    """Its numbers, as a masked array if they can be `NA`."""
    for dtype in dtypes:
        _dispatch.refuse_own_order(name, dtype)
    array = _converted(value, dtypes)
    if array.dtype.kind in "fc" and any(dtype.kind not in "fc" for dtype in dtypes):
        _refuse_rounding(name, value if value.ndim == 2 else value.to_frame())
    return array


def _converted(value: Any, dtypes: set[Any]) -> Any:
    if not any(hasattr(dtype, "numpy_dtype") for dtype in dtypes):
        return value.to_numpy()
    common = np.result_type(*(getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes))
    if common.kind not in "biufc":
        return value.to_numpy()
    return np.ma.MaskedArray(value.to_numpy(common, na_value=common.type(0)), value.isna().to_numpy())


def _refuse_rounding(name: str, frame: Any) -> None:
    """Refuses integers that would change as floats, beside other columns or in a categorical with gaps."""
    for label, column in frame.items():
        numbers = getattr(column.dtype, "categories", column)
        if numbers.dtype.kind in "iu" and ((numbers > _EXACT) | (numbers < -_EXACT)).any():
            raise TypeError(
                f"`{name}` would have to be read as float64, which rounds the integers of `{label}`: "
                "pass that column by itself, or convert it first"
            )
