"""Fuses a formula into one pass over arrays, with the same bits on the CPU, OpenCL and CUDA."""

from typing import NamedTuple

from . import _dims, _dispatch, _native, _tables  # noqa: F401 (the compiled part calls them)
from ._compile import compile, expr
from ._fit import Fit, fit
from ._native import Column, FormulaError, Function, __version__, evaluate, get_num_threads, set_num_threads

__all__ = [
    "Column",
    "Device",
    "Fit",
    "FormulaError",
    "Function",
    "__version__",
    "compile",
    "devices",
    "evaluate",
    "expr",
    "fit",
    "get_num_threads",
    "set_num_threads",
]


class Device(NamedTuple):
    """One device, or a back end that has none."""

    backend: str
    """What to pass as `backend` to run on it, such as `cuda:0`."""
    name: str
    memory: int | None
    """Its own memory, in bytes."""
    problem: str | None
    """Why it cannot be used, or None if a test kernel has just run on it."""


def devices() -> list[Device]:
    """Lists the CPU and the devices of every back end. This starts their drivers."""
    return [
        Device(backend if index is None else f"{backend}:{index}", name, memory, problem)
        for backend, index, name, memory, problem in _native.devices()
    ]
