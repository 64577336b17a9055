"""NumPy's masked arrays."""

import cmath
from typing import Any

import numpy as np

from . import _dispatch, _halves, _missing
from ._dispatch import Outs, Settings, is_masked
from ._native import Function


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    unmasked = False if _missing.needs_flags(function) else None
    arguments, masks, fills = list(values), list[Any]([None] * len(values)), []
    for at, value in enumerate(values):
        if is_masked(value):
            mask = np.ma.getmask(value)
            arguments[at], masks[at] = value.data, unmasked if mask is np.ma.nomask else mask
            if _has_own_fill(value):
                fills.append(value.fill_value)
    arguments += [mask for mask in masks if mask is not None]
    gives_masks = settings.gives_masks is not False if out is None else _are_masked(out)
    inputs: tuple[_missing.Flags, ...] = tuple(None if mask is None else "mask" for mask in masks)
    flagged = _missing.flagged(function, inputs, "mask" if gives_masks else None, settings.skips_nan)
    gives_scalars, settings = settings.gives_masks is None, settings._replace(skips_nan=False, gives_masks=None)
    if not gives_masks:
        return _dispatch.run(flagged.function, arguments, out, settings)
    if out is not None:
        return _write(flagged, arguments, out, settings)
    results = _dispatch.run(flagged.function, arguments, None, settings)
    return [
        (np.ma.masked if mask else data) if gives_scalars and data.ndim == 0 else _masked(data, mask, fills)
        for data, mask in flagged.paired(results)
    ]


def _are_masked(out: list[Any]) -> bool:
    if len(set(map(is_masked, out))) > 1:
        raise TypeError("if one array of `out` is masked, all must be")
    return is_masked(out[0])


def _write(flagged: _missing.Flagged, arguments: list[Any], out: list[Any], settings: Settings) -> list[Any]:
    """Runs into masked arrays. A mask is written where it is, unless the array has none yet or protects it."""
    targets = [array for array, has_flags in zip(out, flagged.has_flags, strict=True) if has_flags]
    is_direct = [array.mask is not np.ma.nomask and not array.hardmask for array in targets]
    masks = [array.mask if direct else np.empty(array.shape, bool) for array, direct in zip(targets, is_direct)]
    _dispatch.run(flagged.function, arguments, [array.data for array in out] + masks, settings)
    for array, mask, direct in zip(targets, masks, is_direct, strict=True):
        if not direct:
            array.mask = mask
    for array, has_flags in zip(out, flagged.has_flags, strict=True):
        if not has_flags and array.mask is not np.ma.nomask:
            array.mask = False
    return out


def _has_own_fill(array: Any) -> bool:
    # Asking for `fill_value` would give the array the default, with which one of halves can no longer be converted.
    if array is np.ma.masked or array._fill_value is None:
        return False
    return array.fill_value.item() not in (np.ma.default_fill_value(array), _halves.default_fill(array))


def _masked(data: Any, mask: Any, fills: list[Any]) -> Any:
    """A masked array with the first of `fills` that its type holds."""
    fill = next((fill for fill in fills if _holds(data.dtype, fill.item())), None)
    return _halves.masked(data, np.ma.nomask if mask is None else mask, fill)


def _holds(dtype: np.dtype[Any], number: complex) -> bool:
    if isinstance(number, complex) and dtype.kind != "c":
        return False
    if not cmath.isfinite(number):
        return _halves.kind_of(dtype) in "fc"
    with np.errstate(all="ignore"):
        return bool(np.array(number).astype(dtype).item() == number)
