"""Each Python library set up at its best for one formula, which is written in Python's syntax."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import pointfuse as pf
from timing import Run

Arrays = dict[str, Any]

FUNCTIONS = [
    "sqrt",
    "exp",
    "log",
    "sin",
    "cos",
    "tanh",
    "arcsin",
    "arctan",
    "arctan2",
    "abs",
    "minimum",
    "maximum",
    "where",
    "sum",
    "mean",
]


class Unsupported(Exception):
    """The library cannot run this formula on these arrays."""


@dataclass
class Work:
    """A formula: assignments and then an expression, separated by semicolons."""

    formula: str
    arrays: Arrays
    # Whether each call makes its own output.
    fresh: bool = False

    def __post_init__(self) -> None:
        *self.statements, self.result = (part.strip() for part in self.formula.split(";"))
        self.reduces = self.result.startswith("sum(")
        self.expected = np.asarray(pf.compile(self.formula, backend="cpu")(**self.arrays))
        self.has_integers = any(array.dtype.kind in "iu" for array in self.arrays.values())
        self.widens = self.has_integers and self.expected.itemsize >= 4
        self._out = np.empty_like(self.expected)
        self.points = math.prod(np.broadcast_shapes(*(array.shape for array in self.arrays.values())))

    def out(self) -> Any:
        """One array for every library, since its place in memory may decide its bandwidth."""
        return None if self.fresh else self._out

    def function(self, namespace: dict[str, Any], widen: str = "{}") -> Any:
        """The formula as a function. Narrow integers are widened first, or the peers' would wrap."""
        widened = [
            f"{name} = {widen.format(name)}"
            for name, array in self.arrays.items()
            if self.widens and array.itemsize < 4
        ]
        body = "".join(f"    {line}\n" for line in [*widened, *self.statements, f"return {self.result}"])
        exec(f"def formula({', '.join(self.arrays)}):\n{body}", namespace)  # noqa: S102
        return namespace["formula"]


def ours(work: Work, backend: str = "cpu") -> Run:
    if work.fresh:
        return partial(pf.evaluate, work.formula, work.arrays)
    return partial(pf.compile(work.formula, list(work.arrays), backend=backend), *work.arrays.values(), out=work.out())


def numpy(work: Work) -> Run:
    from scipy.special import erf

    if work.formula.strip("() ") in work.arrays:
        # It would hand back the input, with no copy.
        raise Unsupported

    namespace = {name: getattr(np, name) for name in FUNCTIONS} | {"erf": erf, "np": np}
    return partial(work.function(namespace, "{}.astype(np.int32)"), *work.arrays.values())


def numexpr(work: Work) -> Run:
    import numexpr as ne

    if work.statements or "erf" in work.formula:
        raise Unsupported
    out = None if work.reduces else work.out()
    return partial(ne.evaluate, work.formula, work.arrays, {}, out=out, casting="same_kind")


def numba(work: Work) -> Run:
    import numba as nb

    arrays = list(work.arrays.values())
    namespace = {name: getattr(np, name) for name in FUNCTIONS}
    namespace |= {
        "erf": math.erf,
        "np": np,
        "sum": nb.njit(lambda term: term),
        "where": nb.njit(lambda c, a, b: a if c else b),
    }
    if "axis" in work.formula:
        raise Unsupported
    point = work.function(namespace, "np.int32({})")
    if not work.reduces and not all(
        array.shape == work.expected.shape and array.flags.c_contiguous for array in arrays
    ):
        signature = nb.from_dtype(work.expected.dtype)(*(nb.from_dtype(array.dtype) for array in arrays))
        return partial(nb.vectorize([signature], target="parallel", fastmath=True)(point), *arrays, out=work.out())
    names, call = ", ".join(work.arrays), f"point({', '.join(f'{name}[i]' for name in work.arrays)})"
    step, result = (f"total += {call}", "total") if work.reduces else (f"out[i] = {call}", "out")
    loop = {"point": nb.njit(point, fastmath=True, error_model="numpy", inline="always"), "prange": nb.prange}
    exec(f"def loop(n, out, {names}):\n  total = 0.0\n  for i in prange(n):\n    {step}\n  return {result}", loop)  # noqa: S102
    compiled = nb.njit(loop["loop"], parallel=arrays[0].size > 20_000, fastmath=True, error_model="numpy")
    return partial(compiled, arrays[0].size, work.out().reshape(-1), *(array.reshape(-1) for array in arrays))


def jax(work: Work) -> Run:
    import jax as jx

    jx.config.update("jax_enable_x64", True)
    namespace = {name: getattr(jx.numpy, name) for name in FUNCTIONS} | {"erf": jx.scipy.special.erf, "np": np}
    if not all(array.flags.c_contiguous for array in work.arrays.values()):
        raise Unsupported
    arrays = [jx.device_put(array) for array in work.arrays.values()]
    function = work.function(namespace, "{}.astype(np.int32)")
    # The last result is donated, so that its memory is used again.
    compiled = jx.jit(lambda out, *arrays: function(*arrays).astype(out.dtype), donate_argnums=0, keep_unused=True)
    last = [jx.numpy.array(work.expected)]

    def run() -> Any:
        last[0] = compiled(last[0], *arrays).block_until_ready()
        return last[0]

    return run


def symjit(work: Work) -> Run:
    import symjit as sj
    import sympy

    if work.reduces or work.has_integers or not all(array.flags.c_contiguous for array in work.arrays.values()):
        raise Unsupported
    if work.expected.dtype not in (np.float64, np.complex128) or len({a.shape for a in work.arrays.values()}) > 1:
        raise Unsupported
    renamed = {"arcsin": "asin", "arctan": "atan", "arctan2": "atan2", "abs": "Abs", "minimum": "Min", "maximum": "Max"}
    namespace = {name: getattr(sympy, renamed.get(name, name), None) for name in [*FUNCTIONS, "erf"]}
    symbols = sympy.symbols(list(work.arrays))
    compiled = sj.compile_func(
        symbols, work.function(namespace)(*symbols), enable_simd512=True, dtype=str(work.expected.dtype)
    )
    return partial(compiled, *work.arrays.values())


def torch_compile(work: Work) -> Run:
    import torch
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        sys.exit("torch.compile has fallen back to scalar code: see benches/run")
    if any(stride < 0 for array in work.arrays.values() for stride in array.strides):
        raise Unsupported
    namespace = {name: getattr(torch, name) for name in [*FUNCTIONS, "erf"]} | {"torch": torch}
    function, tensors = work.function(namespace, "{}.to(torch.int32)"), map(torch.from_numpy, work.arrays.values())
    torch.compiler.reset()
    if work.fresh:
        return partial(torch.compile(function, dynamic=False, fullgraph=True), *tensors)
    compiled = torch.compile(lambda out, *tensors: out.copy_(function(*tensors)), dynamic=False, fullgraph=True)
    return partial(compiled, torch.from_numpy(work.out()), *tensors)


PEERS: dict[str, Callable[[Work], Run]] = {
    "NumPy": numpy,
    "numexpr": numexpr,
    "Numba": numba,
    "JAX": jax,
    "symjit": symjit,
    "torch.compile": torch_compile,
}
