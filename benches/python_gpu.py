"""Times the Python module on arrays that are on an NVIDIA GPU already, beside CuPy's `ElementwiseKernel`."""

import statistics
from collections.abc import Callable
from functools import partial
from timeit import repeat

import cupy
import torch

import pointfuse as pf

WORKLOADS = {
    "add": ("float32", "a + b", "a + b"),
    "trig": ("float64", "sin(a)**2 + cos(b)**2*exp(-a*b)", "sin(a)*sin(a) + cos(b)*cos(b)*exp(-a*b)"),
}


def median(call: Callable[[], object]) -> float:
    """The microseconds of a call that has ended when it returns."""
    return 1e6 * statistics.median(repeat(call, number=1, repeat=101))


def and_wait(call: Callable[[], object]) -> None:
    call()
    cupy.cuda.runtime.deviceSynchronize()


if __name__ == "__main__":
    print(f"microseconds a call on {torch.cuda.get_device_name()}")
    for title, (dtype, formula, source) in WORKLOADS.items():
        ours, theirs = pf.compile(formula), cupy.ElementwiseKernel("T a, T b", "T out", f"out = {source}")
        for length in [1000, 1 << 27]:
            a, b, out = cupy.random.random((3, length), dtype)
            tensors = list(map(torch.from_dlpack, [a, b, out]))
            calls = {
                "CuPy arrays": partial(ours, a, b),
                "with out": partial(ours, a, b, out=out),
                "tensors": partial(ours, *tensors[:2]),
                "tensors with out": partial(ours, *tensors[:2], out=tensors[2]),
                "ElementwiseKernel": partial(and_wait, partial(theirs, a, b, out)),
            }
            print(f"{title:6}{length:10}", *(f" {name} {median(call):.0f}" for name, call in calls.items()))
