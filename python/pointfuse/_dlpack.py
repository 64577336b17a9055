"""CuPy arrays and PyTorch tensors, which are read and written where they are."""

import sys
from typing import Any

import numpy as np

from . import _dispatch
from ._dispatch import Outs, Settings, Shape, is_lent, is_tensor
from ._native import Function

# An owner that lends an array for this stream makes it wait for the caller's current one. Our own work waits for
# it in turn, and has ended when a call returns.
_LEGACY_DEFAULT_STREAM = 1
_CUDA = (2, 13)


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    borrowed = [
        _borrow(value) if is_lent(value) else _dispatch.plain(name, value)
        for name, value in zip(function.inputs, values, strict=True)
    ]
    if out is None:
        model = max(filter(is_lent, values), key=lambda value: value.__dlpack_device__()[0] in _CUDA)
        out = [_allocate(model, dtype, shape) for dtype, shape in function._describe(borrowed, settings.shape)]
    else:
        for array in filter(is_lent, out):
            _announce_write(array)
    targets = [_borrow(array) if is_lent(array) else _dispatch.writable(array) for array in out]
    function._run(borrowed, targets, settings.seed, settings.shape, settings.shard)
    return out


def _borrow(array: Any) -> Any:
    if is_tensor(array) and (array.is_conj() or array.is_neg()):
        array = array.resolve_conj().resolve_neg()
    if array.__dlpack_device__()[0] in _CUDA:
        return array.__dlpack__(stream=_LEGACY_DEFAULT_STREAM)
    return array.__dlpack__()


def _allocate(model: Any, dtype: np.dtype[Any], shape: Shape) -> Any:
    """A new array from the library of `model` and on its device, so that it comes from that library's pool."""
    if is_tensor(model):
        return model.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype.name))
    if not _is_cupy(model):
        kind = type(model).__name__
        raise TypeError(f"no result can be made for a {kind}: give `out`, or use CuPy's or PyTorch's `from_dlpack`")
    with model.device:
        return sys.modules["cupy"].empty(shape, dtype)


def _announce_write(array: Any) -> None:
    """Checks that an array may be overwritten, and tells autograd that it is."""
    if is_tensor(array) and not (array.is_conj() or array.is_neg()):
        sys.modules["torch"].autograd.graph.increment_version(array)
    elif not _is_cupy(array):
        raise TypeError("`out` on a device must be a CuPy array or a PyTorch tensor, without a pending conjugation")


def _is_cupy(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))
