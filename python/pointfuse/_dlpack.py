"""Calls with arrays that are lent through DLPack, and with other arguments that need converting first."""

from typing import Any

from . import _dispatch
from ._dispatch import Outs, Settings, is_lent
from ._native import Function

# An owner that lends an array for this stream makes it wait for the caller's current one.
_LEGACY_DEFAULT_STREAM = 1
_CUDA = (2, 13)


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    targets = None if out is None else list(map(_target, out))
    arguments = list(map(argument, function.inputs, values))
    results = function._run(arguments, targets, settings.seed, settings.shape, settings.shard, lent=True)
    return out or results


def _is_known(array: Any) -> bool:
    """Whether it is CuPy's or PyTorch's, which the compiled part borrows by itself."""
    kind: type = type(array)
    return _dispatch.layer_of_class(kind) == __name__


def argument(name: str, value: Any) -> Any:
    if not is_lent(value):
        return _dispatch.plain(name, value)
    if _is_known(value):
        return value
    stream = {"stream": _LEGACY_DEFAULT_STREAM} if value.__dlpack_device__()[0] in _CUDA else {}
    try:
        return value.__dlpack__(**stream, max_version=(1, 0))
    except TypeError:
        # This is how DLPack says to ask an owner from before version 1, which cannot lend what is read-only.
        return value.__dlpack__(**stream)


def _target(array: Any) -> Any:
    if not is_lent(array):
        return _dispatch.writable(array)
    if not _is_known(array):
        raise TypeError("`out` on a device must be a CuPy array or a PyTorch tensor")
    return array
