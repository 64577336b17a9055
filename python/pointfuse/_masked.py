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


def _elementwise(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    results = _dispatch.run(function, _data(function, values), out and [array.data for array in out], settings)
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
