"""NumPy's masked arrays."""

from typing import Any

import numpy as np

from . import _dispatch, _stages
from ._dispatch import Outs, Settings, Shape, is_masked
from ._native import Function


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    if out is not None and not all(map(is_masked, out)):
        raise TypeError("`out` must be a masked array if an input is, or the mask would be lost")
    if function._has_reductions:
        function._describe(_data(function, values), settings.shape)
    results = _stages.run(function, values, out, settings, _reduce, _elementwise)
    return out or [result[()] if result.ndim == 0 else result for result in results]


def joint_mask(values: list[Any], shape: Shape) -> Any:
    """A new mask of this shape that is set wherever any value's is, or `nomask` if none has one."""
    masks = [value.mask for value in values if is_masked(value) and value.mask is not np.ma.nomask]
    if not masks:
        return np.ma.nomask
    joint = np.array(np.broadcast_to(masks[0], shape), order="K" if masks[0].shape == shape else "C")
    for mask in masks[1:]:
        joint |= mask
    return joint


def _data(function: Function, values: list[Any]) -> list[Any]:
    unmasked = (value.data if is_masked(value) else value for value in values)
    return list(map(_dispatch.plain, function.inputs, unmasked))


def _cleared(data: list[Any], values: list[Any]) -> list[Any]:
    """The data of these values, with zero in each array of integers wherever any value is masked."""
    is_integers = [isinstance(array, np.ndarray) and array.dtype.kind in "iu" for array in data]
    if not any(is_integers):
        return data
    mask = joint_mask(values, np.broadcast_shapes(*map(np.shape, data)))
    return [np.where(mask, 0, array) if clear else array for array, clear in zip(data, is_integers, strict=True)]


def _elementwise(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    data, out_data = _data(function, values), out and [array.data for array in out]
    # What lies under a mask may overflow. A run that overwrites an argument has no second try.
    in_place = any(np.may_share_memory(array, value) for array in out_data or () for value in data)
    if in_place:
        data = _cleared(data, values)
    try:
        results = _dispatch.run(function, data, out_data, settings)
    except OverflowError:
        if in_place:
            raise
        results = _dispatch.run(function, _cleared(data, values), out_data, settings)
    masks = [joint_mask(values, result.shape) for result in results]
    if out is None:
        return [np.ma.MaskedArray(result, mask) for result, mask in zip(results, masks, strict=True)]
    for array, mask in zip(out, masks, strict=True):
        array.mask = mask
    return out


def _reduce(stage: _stages.Stage, values: list[Any], settings: Settings) -> Any:
    data = _data(stage.operand, values)
    [(dtype, shape)] = stage.operand._describe(data, settings.shape)
    mask = joint_mask(values, shape)
    if mask is np.ma.nomask:
        return _dispatch.run(stage.whole(stage.axis), data, None, settings)[0]
    if stage.operation in ("amin", "amax"):
        neutral = (np.ma.minimum_fill_value if stage.operation == "amin" else np.ma.maximum_fill_value)(dtype)
    else:
        neutral = stage.operation in ("prod", "all")
    return np.ma.MaskedArray(*_dispatch.run(stage.skipping(), [*data, mask, np.array(neutral, dtype)], None, settings))
