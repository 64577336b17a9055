"""The machine's limits, which are measured in the same process and on the same arrays as a workload.

On a shared host, bandwidth depends on where an array's pages happen to lie.
"""

import ctypes
from pathlib import Path

from libraries import Work
from timing import Run, median_time

LIBRARY = ctypes.CDLL(str(Path(__file__).parents[1] / "target/release/libmachine.so"))
LIBRARY.has_avx512.restype = ctypes.c_bool
LIBRARY.multiply_adds.restype = ctypes.c_size_t
LIBRARY.streaming_copy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]

IS_MEASURABLE: bool = LIBRARY.has_avx512()


def multiply_add() -> float:
    """The nanoseconds of one f64 multiply-add."""
    return median_time(LIBRARY.multiply_adds, 0.02) / int(LIBRARY.multiply_adds())


def copy(work: Work) -> tuple[Run, int]:
    """A streaming copy of each of the inputs, and the bytes that it reads and writes."""
    arrays = list(work.arrays.values())
    target = work.out() if work.expected.nbytes >= arrays[0].nbytes else arrays[0].copy()

    def run() -> None:
        for at, array in enumerate(arrays):
            offset = at * array.nbytes % target.nbytes
            LIBRARY.streaming_copy(array.ctypes.data, target.ctypes.data + offset, array.nbytes)

    return run, 2 * sum(array.nbytes for array in arrays)
