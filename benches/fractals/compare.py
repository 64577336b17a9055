"""Times two escape-time fractals in f32: pointfuse beside the julia-set crate and parallel Numba, on every core.

    python benches/fractals/compare.py

Each renderer allocates its picture. Times are medians. The mean count shows that all draw the same thing.
"""

import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np
from numpy.typing import NDArray

Map = Callable[[np.complex64], np.complex64]
Row = tuple[str, str, float, float]


def julia(z: np.complex64) -> np.complex64:
    return z * z + np.complex64(-0.8 + 0.156j)


def atanh(z: np.complex64) -> np.complex64:
    square = z * z
    return np.complex64(np.float32(0.8) * z + z / np.arctanh(np.complex64(1) / (square * square)))


def with_numba(step: Map, width: int, height: int, view: float, radius: float, steps: int) -> Row:
    compiled = numba.njit(inline="always", error_model="numpy")(step)
    pitch, bound = view / height, np.float32(radius * radius)

    def render() -> NDArray[np.uint8]:
        counts = np.empty((height, width), np.uint8)
        for row in numba.prange(height):
            for column in range(width):
                z = np.complex64(complex((column - (width - 1) / 2) * pitch, ((height - 1) / 2 - row) * pitch))
                count = 0
                while count < steps:
                    z = compiled(z)
                    if not z.real * z.real + z.imag * z.imag <= bound:
                        break
                    count += 1
                counts[row, column] = count
        return counts

    parallel = numba.njit(parallel=True, error_model="numpy")(render)
    mean, times = float(parallel().mean()), []
    for _ in range(7):
        start = time.perf_counter()
        parallel()
        times.append(time.perf_counter() - start)
    return step.__name__, "Numba", statistics.median(times) * 1e3, mean


def main() -> None:
    manifest = Path(__file__).with_name("Cargo.toml")
    lines = subprocess.check_output(["cargo", "run", "--quiet", "--release", "--manifest-path", manifest], text=True)
    cells = (line.split(",") for line in lines.splitlines())
    rows = [(name, renderer, float(ms), float(mean)) for name, renderer, ms, mean in cells]
    rows += [with_numba(julia, 1920, 1080, 2.2, 3.0, 255), with_numba(atanh, 960, 540, 2.0, 10.0, 100)]
    print(f"{'fractal':8} {'renderer':18} {'ms':>8} {'best peer / this':>17} {'mean count':>11}")
    for name, renderer, ms, mean in sorted(rows, key=lambda row: row[0], reverse=True):
        best = min(row[2] for row in rows if row[0] == name and not row[1].startswith("pointfuse"))
        print(f"{name:8} {renderer:18} {ms:8.2f} {best / ms:17.2f} {mean:11.3f}")


if __name__ == "__main__":
    main()
