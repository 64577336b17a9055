"""Checks that a PyTorch tensor is no more than the numbers in its memory, and lends that memory."""

from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__


def check_modes() -> None:
    """Refuses a call while PyTorch is recording or simulating operations, since it cannot see ours."""
    if torch._C._is_tracing():
        raise TypeError("`torch.jit.trace` cannot record a call of pointfuse: make the call outside the traced code")
    if torch._C._len_torch_dispatch_stack():
        for mode in _get_current_dispatch_mode_stack():
            if mode.is_infra_mode():
                raise TypeError(f"PyTorch's {type(mode).__name__} cannot follow a call of pointfuse")


def lend(name: str, tensor: Any, is_output: bool) -> tuple[Any, int, int]:
    """A DLPack capsule of the tensor, and the address and size of the storage that its elements must lie in."""
    kind = type(tensor)
    if kind is not torch.Tensor and kind.__torch_dispatch__ is not _PLAIN_DISPATCH:
        raise TypeError(f"`{name}` is a {kind.__name__}, which is not supported: pass the plain tensor that it holds")
    if tensor.requires_grad:
        raise TypeError(f"`{name}` requires a gradient, which it would lose: pass its `.detach()`")
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
        raise TypeError(f"`{name}` has a forward-mode tangent, which it would lose: pass its `.detach()`")
    # DLPack cannot express a conjugation or a negation that the memory still awaits.
    if tensor.is_conj() or tensor.is_neg():
        if is_output:
            raise TypeError(f"`{name}` has a pending conjugation or negation")
        tensor = tensor.resolve_conj().resolve_neg()
    try:
        storage = tensor.untyped_storage()
        # Unlike `__dlpack__`, this orders no streams, which costs less once a call than once a tensor.
        lent = torch.to_dlpack(tensor), storage.data_ptr(), storage.nbytes()
    except (RuntimeError, BufferError) as error:
        raise TypeError(f"`{name}` is a tensor whose elements are not plainly in memory: {error}") from None
    if is_output:
        torch.autograd.graph.increment_version(tensor)
    return lent
