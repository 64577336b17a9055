"""Times argmax, variances, medians and quantiles beside their fastest peers. Prints each row as a line of JSON.

    python benches/summaries.py [WORD ...]

A word chooses the rows that have it in their names. Times are medians, in nanoseconds for a job of 2^23 elements.
Results must agree before anything is timed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import bottleneck
import numbagg
import numpy as np
import polars as pl
import torch

import pointfuse as pf
from timing import Run, in_turn, is_chosen, report

RANDOM = np.random.default_rng(1)
POINTS = 1 << 23


@dataclass
class Job:
    """NumPy's function of this `name` on normal draws. Its `nan` forms find that 5% of them are NaN."""

    name: str
    dtype: str
    shape: tuple[int, ...] = (POINTS,)
    axis: int | None = None
    level: list[float] = field(default_factory=list)

    def title(self) -> str:
        whole = " by ".join(f"{extent:,}" for extent in self.shape)
        return f"{self.name}, {self.dtype}" + ("" if self.axis is None else f", axis {self.axis} of {whole}")

    def data(self) -> Any:
        x = RANDOM.standard_normal(self.shape).astype(self.dtype.replace("f", "float"))
        if self.name.startswith("nan"):
            x[RANDOM.random(self.shape) < 0.05] = np.nan
        return x


JOBS = [
    Job("argmax", "f32"),
    Job("argmax", "f64"),
    Job("argmax", "f32", (2048, 4096), 1),
    Job("argmax", "f32", (16, 512, 1024), 0),
    Job("nanmean", "f32"),
    Job("nanmean", "f32", (16, 512, 1024), 0),
    Job("nanmedian", "f32", (16, 512, 1024), 0),
    Job("quantile", "f64", level=[0.3]),
    Job("var", "f64"),
    Job("std", "f32", (2048, 4096), 1),
    Job("std", "f64", (POINTS // 30, 30), 1),
    *(Job("median", "f64", (POINTS // length, length), 1) for length in (5, 30, 100, 1000, 5000, 100_000)),
    *(Job("median", "f32", (length, POINTS // length), 0) for length in (30, 100, 1000, 5000)),
]


def peers(job: Job, x: Any) -> Iterator[tuple[str, Run]]:
    for library in (np, bottleneck, numbagg):
        if function := getattr(library, job.name, None):
            title = {"numpy": "NumPy", "bottleneck": "Bottleneck"}.get(library.__name__, library.__name__)
            yield title, partial(function, x, *job.level, axis=job.axis)
    if job.name == "quantile":
        yield "Polars", partial(pl.Series(x).quantile, *job.level, "linear")
    # PyTorch's median is the lower of the two middle elements, which is another job.
    if job.name in ("argmax", "nanmean", "var", "std"):
        options = {"correction": 0} if job.name in ("var", "std") else {}
        eager: Callable[[Any], Any] = partial(getattr(torch, job.name), dim=job.axis, **options)
        torch.compiler.reset()
        yield "PyTorch", partial(eager, torch.from_numpy(x))
        yield "torch.compile", partial(torch.compile(lambda x: eager(x), dynamic=False), torch.from_numpy(x))


def runs_of(job: Job) -> dict[str, Run]:
    x, operands = job.data(), ", ".join(["x", *map(str, job.level)])
    ours = partial(pf.compile(f"{job.name}({operands}, axis={job.axis})", backend="cpu"), x)
    runs: dict[str, Run] = {"ours": ours, **dict(peers(job, x))}
    for library, run in runs.items():
        assert np.allclose(np.asarray(run()), ours(), 1e-4, 1e-6), f"{library} disagrees on {job.title()}"
    return runs


if __name__ == "__main__":
    for job in JOBS:
        if is_chosen(job.title()):
            report("summaries", job.title(), in_turn(runs_of(job), 0.25))
