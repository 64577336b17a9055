"""Times the rows of special.py on an NVIDIA GPU, beside CuPy's function of the same name where it has one.

    python benches/special_gpu.py [WORD ...]

Times are medians, in nanoseconds for each of 2^24 values that are on the device already. They include waiting for it.
"""

from functools import partial

import cupy
import cupyx.scipy.special
import numpy as np

import pointfuse as pf
from special import JOBS, POINTS, Job, drawn
from timing import Run, is_chosen, report
from timing_gpu import median, waiting

COPIES = 16


def times(job: Job) -> dict[str, float]:
    on_host = [drawn(low, high) for low, high in job.ranges]
    arguments = [cupy.tile(cupy.asarray(own), COPIES) for own in on_host]
    function = pf.compile(job.formula)
    runs: dict[str, Run] = {"ours": partial(function, **dict(zip(function.inputs, arguments)))}
    results = runs["ours"]()
    first = (results[0] if isinstance(results, tuple) else results)[:POINTS].get()
    on_cpu = np.atleast_2d(pf.compile(job.formula, backend="cpu")(**dict(zip(function.inputs, on_host))))
    np.testing.assert_array_equal(first, on_cpu[0], err_msg=job.title())
    peer = getattr(cupyx.scipy.special, job.formula.partition("(")[0], None)
    if peer and "-1" not in job.formula:
        try:
            peer(*arguments)
            runs["CuPy"] = waiting(partial(peer, *arguments))
        except TypeError:
            pass  # CuPy's takes other arguments, such as only real ones.
    return {library: 1e9 * median(run) for library, run in runs.items()}


if __name__ == "__main__":
    for job in JOBS:
        if is_chosen(job.title()):
            report("special on a GPU", job.title(), times(job), POINTS * COPIES)
