"""Times the Python module on arrays that are on an NVIDIA GPU already, beside CuPy and PyTorch.

Every time is a median that includes waiting for the device.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from random import Random
from typing import Any

import cupy
import torch

import pointfuse as pf
from libraries import FUNCTIONS
from timing_gpu import median, row, waiting
from workloads import random_formula

SMALL, SIDE = 1000, 11_584


def small_calls() -> None:
    row("a + b on 1,000 f32, us", "pointfuse", "its library", "ratio")
    ours, kernel = pf.compile("a + b"), cupy.ElementwiseKernel("T a, T b", "T out", "out = a + b")
    arrays = list(cupy.random.random((3, SMALL), "f4"))
    for name, (a, b, out) in [("CuPy", arrays), ("PyTorch", list(map(torch.from_dlpack, arrays)))]:
        theirs = kernel if name == "CuPy" else torch.add
        into = partial(kernel, a, b, out) if name == "CuPy" else partial(torch.add, a, b, out=out)
        for title, mine, peer in [
            (f"{name}, new result", partial(ours, a, b), partial(theirs, a, b)),
            (f"{name}, with out", partial(ours, a, b, out=out), into),
        ]:
            times = median(mine), median(waiting(peer))
            row(title, 1e6 * times[0], 1e6 * times[1], times[1] / times[0])


def compare(name: str, text: str, peer: Callable[..., Any], *arrays: Any) -> None:
    """Times a formula beside the same in CuPy, PyTorch and torch.compile. Each makes its own result."""
    ours, tensors = pf.compile(text), list(map(torch.from_dlpack, arrays))
    assert cupy.allclose(ours(*arrays), peer(*arrays), rtol=1e-3), name
    torch.compiler.reset()
    calls = partial(peer, *arrays), partial(peer, *tensors), partial(torch.compile(peer, dynamic=False), *tensors)
    mine, peers = median(partial(ours, *arrays)), [median(waiting(call)) for call in calls]
    row(name, *(1e3 * time for time in (mine, *peers)), min(peers) / mine)


def layouts(dtype: str) -> None:
    row(f"\n{SIDE:,} x {SIDE:,} {cupy.dtype(dtype)}, ms", "pointfuse", "CuPy", "PyTorch", "torch.compile", "ratio")
    a, b = cupy.random.random((2, SIDE, SIDE), dtype)
    odd, thin = a.ravel()[: (SIDE - 1) ** 2].reshape(SIDE - 1, -1), a.reshape(-1, 4)
    for name, array in [("", a), (", odd sides", odd), (", transposed", a.T)]:
        compare(f"sum{name}", "sum(a)", lambda a: a.sum(), array)
    for name, array in [("", a), (", odd sides", odd), (", rows of 4", thin), (", rows of 64", a.reshape(-1, 64))]:
        compare(f"sum down columns{name}", "sum(a, axis=0)", lambda a: a.sum(0), array)
        compare(f"sum along rows{name}", "sum(a, axis=1)", lambda a: a.sum(1), array)
    for name, operands in [
        ("b transposed", (a, b.T)),
        ("b transposed, odd sides", (odd, b[1:, 1:].T)),
        ("b a row", (a, b[0])),
        ("b a column", (a, b[:, :1])),
        ("rows with gaps", (a[:, 64:], b[:, :-64])),
    ]:
        compare(f"a + b, {name}", "a + b", lambda a, b: a + b, *operands)


def formulas() -> None:
    """Seeded random trees, each beside torch.compile. Both make their own result."""
    row("\nRandom formulas on 2^27 elements, ms", "pointfuse", "torch.compile", "ratio")
    for seed, (dtype, nodes) in enumerate(product([torch.float64, torch.float32], [6, 12, 24, 48])):
        text = random_formula(Random(seed), "f", nodes)
        ours = pf.compile(text)
        arrays = {name: 1 - torch.rand(1 << 27, dtype=dtype, device="cuda") for name in ours.inputs}
        torch.compiler.reset()
        peer = torch.compile(eval(f"lambda {', '.join(arrays)}: {text}", {f: getattr(torch, f) for f in FUNCTIONS}))
        # Where a formula cancels, the peer's last bits show.
        assert torch.isclose(ours(**arrays), peer(**arrays), 2e-3, 2e-3, equal_nan=True).float().mean() > 0.999, text
        mine, theirs = median(partial(ours, **arrays)), median(waiting(partial(peer, **arrays)))
        row(f"{dtype}, {nodes} nodes", 1e3 * mine, 1e3 * theirs, theirs / mine)


def summaries() -> None:
    row("\n2^27 f32, ms", "pointfuse", "CuPy", "PyTorch", "torch.compile", "ratio")
    a = cupy.random.random((1 << 15, 4096), "f4")
    compare("argmax of rows of 4,096", "argmax(a, axis=1)", lambda a: a.argmax(1), a)
    compare("argmax of the whole", "argmax(a)", lambda a: a.argmax(), a)
    # PyTorch has a sample's variance and does not interpolate, so its results are not compared.
    for text, array, peer in [
        ("std(a, axis=1)", a, partial(torch.std, dim=1)),
        ("var(a)", a, torch.var),
        ("nanmean(a)", a, torch.nanmean),
        ("median(a, axis=1)", a, partial(torch.median, dim=1)),
        ("quantile(a, 0.3, axis=1)", a, partial(torch.kthvalue, k=1229, dim=1)),
        ("median(a)", a, torch.median),
        ("nanmedian(a, axis=0)", a.reshape(16, -1), partial(torch.nanmedian, dim=0)),
    ]:
        mine = median(partial(pf.compile(text), array))
        theirs = median(waiting(partial(peer, torch.from_dlpack(array))))
        row(text, 1e3 * mine, "", 1e3 * theirs, "", theirs / mine)


def groups() -> None:
    """Sums by groups and histograms. The peers add floats atomically, so their last bits change from run to run."""
    row("\n2^27 elements, ms", "pointfuse", "CuPy", "PyTorch", "ratio")
    points, sums = 1 << 27, pf.compile("input x, k, n; sum(x, by=k, groups=n)")

    def times(name: str, ours: Callable[[], Any], *peers: Callable[[], Any]) -> None:
        assert all(cupy.allclose(ours(), cupy.from_dlpack(peer()), 1e-2, 10) for peer in peers), name
        mine, theirs = median(ours), [median(waiting(peer)) for peer in peers]
        row(name, *(1e3 * time for time in (mine, *theirs)), min(theirs) / mine)

    for dtype, count in [("f4", 1000), ("f8", 1000), ("f4", 10), ("f4", 1_000_000)]:
        x, keys = cupy.random.standard_normal(points, dtype), cupy.random.randint(0, count, points, "i8")
        weights, indices = torch.from_dlpack(x), torch.from_dlpack(keys)
        peers = partial(cupy.bincount, keys, x, count), partial(torch.bincount, indices, weights, count)
        times(f"sums of {count:,} groups, {x.dtype}", partial(sums, x, keys, count), *peers)
    counts = partial(pf.compile("histogram(x, 256, range=(-4, 4))[0]"), x)
    times(
        "histogram of 256 bins", counts, lambda: cupy.histogram(x, 256, (-4, 4))[0], partial(weights.histc, 256, -4, 4)
    )


def scans() -> None:
    row("\n2^27 f32 with `out`, ms", "pointfuse", "PyTorch", "ratio")
    x, out = torch.rand(2, 1 << 27, device="cuda")
    for shape, axis in [((-1,), 0), ((-1, 4096), 1), ((-1, 4096), 0), ((-1, 512), 1), ((-1, 32), 1)]:
        a, b, ours = x.view(shape), out.view(shape), pf.compile(f"cumsum(x, axis={axis})")
        mine = median(partial(ours, a, out=b))
        assert torch.allclose(b, a.cumsum(axis), rtol=1e-3)
        peer = median(waiting(partial(torch.cumsum, a, axis, out=b)))
        row(f"cumsum of {tuple(a.shape)}, axis {axis}", 1e3 * mine, 1e3 * peer, peer / mine)


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    small_calls()
    formulas()
    layouts("f4")
    layouts("f8")
    summaries()
    groups()
    scans()
