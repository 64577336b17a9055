"""Times pointfuse on an NVIDIA GPU beside CuPy and torch.compile.

    python benches/gpu.py [--ours PROGRAM] [--no-torch]

Every time is a median that includes waiting for the device, with the output preallocated, but for
torch.compile's whole jobs, which take it from PyTorch's cache. Every cache of compiled kernels starts cold.
Without --ours, cargo builds benches/gpu.rs.
"""

import argparse
import json
import math
import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cupy as cp
import numpy as np

from timing import Run
from timing_gpu import first_and_median, row, waiting

BENCH = ["cargo", "bench", "--quiet", "--features", "cuda_backend,opencl_backend", "--bench", "gpu", "--"]
RESIDENT, HOST, SMALL = 2**27, 2**25, 1000
WIDTH, HEIGHT = 7680, 4320


@dataclass(frozen=True)
class Workload:
    """Statements that read the same in pointfuse, C and Python. The last is the result."""

    name: str
    dtype: str
    inputs: str
    text: str

    def arrays(self, count: int) -> list[Any]:
        """The inputs, then the output."""
        dtype = {"f32": cp.float32, "f64": cp.float64}[self.dtype]
        return [cp.random.random(count, dtype=dtype) for _ in range(len(self.inputs) + 1)]

    def bytes(self, count: int) -> int:
        return count * (len(self.inputs) + 1) * int(self.dtype[1:]) // 8

    def cupy(self) -> Any:
        *steps, result = self.text.split(";")
        code = "".join(f"T {step};" for step in steps) + f"out = {result}"
        if self.dtype == "f32":
            code = re.sub(r"(\d\.\d+)", r"\1f", code)
        return cp.ElementwiseKernel(", ".join(f"T {name}" for name in self.inputs), "T out", code, self.name)

    def torch(self) -> Any:
        import torch

        *steps, result = self.text.split(";")
        body = "".join(f"    {step.strip()}\n" for step in steps)
        names = {name: getattr(torch, name) for name in re.findall(r"(\w+)\(", self.text)}
        exec(f"def {self.name}({', '.join(self.inputs)}, out):\n{body}    out.copy_({result})", names)  # noqa: S102
        return torch.compile(names[self.name], dynamic=False)


WORKLOADS = [
    Workload("add", "f32", "ab", "a + b"),
    Workload("trig", "f64", "ab", "s = sin(a); c = cos(b); s*s + c*c*exp(-a*b)"),
    Workload(
        "haversine",
        "f64",
        "abcd",
        "p = sin((c - a)/2); q = sin((d - b)/2); 2*6371*asin(sqrt(p*p + cos(a)*cos(c)*q*q))",
    ),
    Workload(
        "option",
        "f64",
        "kst",
        "S = 50 + 50*s; K = 50 + 50*k; Y = t + 0.25; w = 0.3*sqrt(Y); d = (log(S/K) + 0.065*Y)/w;"
        "S*0.5*(1 + erf(d*0.7071067811865476)) - K*exp(-0.02*Y)*0.5*(1 + erf((d - w)*0.7071067811865476))",
    ),
    Workload("wave", "f32", "xy", "exp(-0.1*sqrt(x*x + y*y))*sin(4*atan2(y, x) + 3*log(1 + x*x + y*y))"),
]


@dataclass(frozen=True)
class Job:
    """A formula that looks beyond one point, its arrays' types and shapes, and the same in PyTorch."""

    name: str
    text: str
    arrays: list[tuple[str, tuple[int, ...]]]
    peer: Callable[..., Any]


def standardised(x: Any) -> Any:
    d = x - x.mean(1, keepdim=True)
    return d / (d * d).mean(1, keepdim=True).sqrt()


def gravity(p: Any, m: Any) -> Any:
    """Each coordinate is apart, since PyTorch is several times slower with an axis of 3."""
    import torch

    x, y, z = (along[None] - along[:, None] for along in p.T.contiguous())
    r2 = x * x + y * y + z * z + 0.01
    pull = m / (r2 * r2.sqrt())
    return torch.stack([(d * pull).sum(1) for d in (x, y, z)], 1)


def softmax(length: int) -> Job:
    text = "e = exp(x - amax(x, axis=1, keepdims=true)); e / sum(e, axis=1, keepdims=true)"
    return Job(f"Softmax, rows of {length:,}", text, [("f32", (RESIDENT // length, length))], lambda x: x.softmax(1))


def gated(x: Any) -> Any:
    import torch

    return torch.nn.functional.gelu(x) * x


FIVE_POINTS = "0.2*(x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])"
JOBS = [
    *map(softmax, (4096, 10, 128, 1001, 32_768, 1 << 20)),
    Job(
        "Standardising, rows of 4,096",
        "d = x - mean(x, axis=1, keepdims=true); d / sqrt(mean(d*d, axis=1, keepdims=true))",
        [("f32", (RESIDENT // 4096, 4096))],
        standardised,
    ),
    Job("Five-point average", FIVE_POINTS, [("f32", (8192, 16_384))], eval(f"lambda x: {FIVE_POINTS}")),
    Job(
        "Gravity among 32,768 bodies",
        "input p, m; d = p[None] - p[:, None]; r2 = sum(d*d, axis=-1) + 0.01;"
        "sum(d * (m / (r2 * sqrt(r2)))[..., None], axis=1)",
        [("f32", (32_768, 3)), ("f32", (32_768,))],
        gravity,
    ),
    Job(
        "t[k]*x, a table of 256",
        "input t, k, x; t[k]*x",
        [("f32", (256,)), ("i32", (RESIDENT,)), ("f32", (RESIDENT,))],
        lambda t, k, x: t[k] * x,
    ),
    Job("gelu(x)*x in bf16", "0.5*x*(1 + erf(x*sqrt(0.5))) * x", [("bf16", (RESIDENT,))], gated),
]

JULIA = f"""
    const float step = 2.2f / {HEIGHT};
    int pixel = i, count = 0;
    float x = (pixel % {WIDTH} - {(WIDTH - 1) / 2}f) * step, y = ({(HEIGHT - 1) / 2}f - pixel / {WIDTH}) * step;
    for (; count < steps; ++count) {{
        float next = x*x - y*y - 0.8f;
        y = 2*x*y + 0.156f;
        x = next;
        if (x*x + y*y > 9) break;
    }}
    out = count;
"""


class Ours:
    def __init__(self, command: list[str]) -> None:
        root, pipe = Path(__file__).parent.parent, subprocess.PIPE
        self.process = subprocess.Popen([*command, "serve"], cwd=root, stdin=pipe, stdout=pipe, text=True, bufsize=1)

    def ask(self, *fields: object) -> list[float]:
        assert self.process.stdin and self.process.stdout
        print(*fields, sep="\t", file=self.process.stdin)
        answer: list[float] | str = json.loads(self.process.stdout.readline())
        if isinstance(answer, str):
            print(f"({answer})")
            return [math.nan, math.nan]
        return answer

    def formula(self, backend: str, place: str, work: Workload, count: int) -> list[float]:
        """The first time and the median."""
        return self.ask("formula", backend, place, work.dtype, count, work.text)

    def job(self, backend: str, job: Job) -> float:
        arrays = (" ".join(map(str, (dtype, *shape))) for dtype, shape in job.arrays)
        return self.ask("job", backend, job.text, *arrays)[0]


def on_peer(call: Run) -> list[float]:
    """The first time and the median, after as long a warming as benches/gpu.rs has."""
    return first_and_median(waiting(call), warming=0.4)


def on_torch(work: Workload, arrays: list[Any]) -> list[float]:
    import torch

    return on_peer(partial(work.torch(), *map(torch.from_dlpack, arrays)))


def resident(ours: Ours, with_torch: bool) -> None:
    source, target = WORKLOADS[1].arrays(RESIDENT)[:2]
    rate = 2 * source.nbytes / on_peer(partial(target.data.copy_from_device, source.data, source.nbytes))[1]
    print(f"\nA copy on the device moves {rate / 1e12:.2f} TB/s.")
    row("Resident, 2^27 elements, ms", "CUDA", "OpenCL", "CuPy", "torch", "peer/CUDA", "of copy", "CL/CUDA")
    firsts = []
    for work in WORKLOADS:
        arrays = work.arrays(RESIDENT)
        times = [ours.formula(backend, "resident", work, RESIDENT) for backend in ("cuda", "opencl")]
        times += [on_peer(partial(work.cupy(), *arrays)), on_torch(work, arrays) if with_torch else [math.inf] * 2]
        firsts.append([first for first, _ in times])
        cuda, opencl, *peers = (median for _, median in times)
        share = f"{work.bytes(RESIDENT) / cuda / rate:.0%}"
        row(work.name, *(1e3 * t for t in (cuda, opencl, *peers)), min(peers) / cuda, share, opencl / cuda)
    row("\nText to first result, ms", "CUDA", "OpenCL", "CuPy", "torch", "CuPy/CUDA")
    for work, first in zip(WORKLOADS, firsts, strict=True):
        row(work.name, *(f"{1e3 * t:.0f}" for t in first), first[2] / first[0])


def whole_jobs(ours: Ours) -> None:
    import torch

    def random(dtype: str, shape: tuple[int, ...]) -> Any:
        floats = torch.rand(shape, device="cuda")
        return (256 * floats).int() if dtype == "i32" else floats.bfloat16() if dtype == "bf16" else floats

    row("\nWhole jobs, resident, ms", "CUDA", "OpenCL", "torch", "torch/CUDA")
    for job in JOBS:
        torch.compiler.reset()
        peer = partial(torch.compile(job.peer, dynamic=False), *(random(*array) for array in job.arrays))
        times = [ours.job("cuda", job), ours.job("opencl", job), on_peer(peer)[1]]
        row(job.name, *(1e3 * t for t in times), times[2] / times[0])


def through_host(kernel: Any, inputs: list[Any], out: Any) -> None:
    kernel(*map(cp.asarray, inputs)).get(out=out)


def host(ours: Ours) -> None:
    row("\nHost arrays, 2^25 elements, GB/s", "CUDA", "OpenCL", "CuPy", "CUDA/CuPy")
    for work in WORKLOADS:
        *inputs, out = map(cp.asnumpy, work.arrays(HOST))
        times = [ours.formula(backend, "host", work, HOST)[1] for backend in ("cuda", "opencl")]
        times.append(on_peer(partial(through_host, work.cupy(), inputs, out))[1])
        row(work.name, *(work.bytes(HOST) / t / 1e9 for t in times), times[2] / times[0])


def others(ours: Ours) -> None:
    def compare(name: str, unit: float, mine: list[float], peer: float) -> None:
        row(name, *(unit * t for t in (*mine, peer)), peer / mine[0])

    backends, add = ("cuda", "opencl"), WORKLOADS[0]
    row("\nOther work", "CUDA", "OpenCL", "CuPy", "CuPy/CUDA")
    mine = [ours.formula(backend, "resident", add, SMALL)[1] for backend in backends]
    compare("1,000 resident elements, us", 1e6, mine, on_peer(partial(add.cupy(), *add.arrays(SMALL)))[1])

    julia = cp.ElementwiseKernel("int32 steps", "T out", JULIA, "julia")
    counts = cp.empty((HEIGHT, WIDTH), cp.uint32)
    peer = on_peer(partial(julia, np.int32(4096), counts))[1]
    for loops in ("measured", "fixed", "persistent"):
        answers = [ours.ask("julia", backend, "resident", 4096, loops) for backend in backends]
        assert math.isclose(answers[0][1], int(counts.sum()), rel_tol=0.01), "the pictures differ"
        compare(f"Julia set, {loops}, ms", 1e3, [seconds for seconds, _ in answers], peer)

    small, on_host = cp.empty((HEIGHT, WIDTH), cp.uint8), np.empty((HEIGHT, WIDTH), np.uint8)
    peer = on_peer(lambda: julia(np.int32(255), small).get(out=on_host))[1]
    mine = [ours.ask("julia", backend, "host", 255, "measured")[0] for backend in backends]
    compare("Julia set to the host as u8, ms", 1e3, mine, peer)

    total = Workload("sum", "f64", "a", "sum(a)")
    mine = [ours.formula(backend, "resident", total, RESIDENT)[1] for backend in backends]
    compare("Sum of 2^27 resident f64, ms", 1e3, mine, on_peer(total.arrays(RESIDENT)[0].sum)[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ours", type=Path, help="a build of benches/gpu.rs")
    parser.add_argument("--no-torch", action="store_true", help="leave torch.compile out")
    args = parser.parse_args()
    cold = tempfile.TemporaryDirectory()
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    for cache in ("POINTFUSE_CACHE_DIR", "CUPY_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
        os.environ[cache] = f"{cold.name}/{cache}"
    ours = Ours([str(args.ours.resolve())] if args.ours else BENCH)
    print(cp.cuda.runtime.getDeviceProperties(0)["name"].decode(), "with", os.cpu_count(), "host threads")
    # Each compiler is loaded before its first formula is timed; ours is when it makes the inputs.
    warm = Workload("warm", "f32", "a", "a*a")
    on_peer(partial(warm.cupy(), *warm.arrays(SMALL)))
    if not args.no_torch:
        on_torch(warm, warm.arrays(SMALL))
    resident(ours, not args.no_torch)
    if not args.no_torch:
        whole_jobs(ours)
    host(ours)
    others(ours)


if __name__ == "__main__":
    main()
