"""CuPy arrays and PyTorch tensors, which are read and written where they are."""

import functools
import sys
from typing import Any

import numpy as np

from . import _dispatch
from ._dispatch import Outs, Settings, Shape, is_lent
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
        lent = list(filter(is_lent, values))
        model = next(filter(_is_on_cuda, lent), lent[0])
        out = [_allocate(model, dtype, shape) for dtype, shape in function._describe(borrowed, settings.shape)]
        targets = list(map(_borrow, out))
    else:
        targets = list(map(_target, out))
    for device in {array.get_device() for array in values + out if _is_tensor(array) and array.is_cuda}:
        _wait_for_torch(device)
    function._run(borrowed, targets, *settings)
    return out


def _is_tensor(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def _is_cupy(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def _is_on_cuda(array: Any) -> bool:
    return bool(array.is_cuda) if _is_tensor(array) else array.__dlpack_device__()[0] in _CUDA


def _is_pending(array: Any) -> bool:
    """Whether its memory still awaits a conjugation or a negation, which DLPack cannot express."""
    return _is_tensor(array) and (array.is_conj() or array.is_neg())


def _borrow(array: Any) -> Any:
    if not _is_tensor(array):
        return array.__dlpack__(stream=_LEGACY_DEFAULT_STREAM) if _is_on_cuda(array) else array.__dlpack__()
    if array.requires_grad:
        raise TypeError("a tensor that requires a gradient would lose it: pass its `.detach()`")
    # Unlike `__dlpack__`, this orders no streams, which costs less once a call than once a tensor.
    return sys.modules["torch"].to_dlpack(array.resolve_conj().resolve_neg() if _is_pending(array) else array)


def _wait_for_torch(device: int) -> None:
    stream = sys.modules["torch"].cuda.current_stream(device)
    if stream.cuda_stream not in (0, _LEGACY_DEFAULT_STREAM):
        stream.synchronize()


def _allocate(model: Any, dtype: np.dtype[Any], shape: Shape) -> Any:
    """A new array from the library of `model` and on its device, so that it comes from that library's pool."""
    if _is_tensor(model):
        return model.new_empty(shape, dtype=_torch_type(dtype))
    if not _is_cupy(model):
        kind = type(model).__name__
        raise TypeError(f"no result can be made for a {kind}: give `out`, or use CuPy's or PyTorch's `from_dlpack`")
    with model.device:
        return sys.modules["cupy"].empty(shape, dtype)


@functools.cache
def _torch_type(dtype: np.dtype[Any]) -> Any:
    return getattr(sys.modules["torch"], dtype.name)


def _target(array: Any) -> Any:
    """An array of `out`, to be overwritten. Autograd is told of that."""
    if not is_lent(array):
        return _dispatch.writable(array)
    if _is_tensor(array) and not _is_pending(array):
        sys.modules["torch"].autograd.graph.increment_version(array)
    elif not _is_cupy(array):
        raise TypeError("`out` on a device must be a CuPy array or a PyTorch tensor, without a pending conjugation")
    return _borrow(array)
