"""Times the `pointfuse` command beside GDAL's, from a compressed GeoTIFF to another.

    cargo build --release -p pointfuse-cli
    micromamba create -y -p target/gdal -c conda-forge gdal
    python benches/rasters.py target/gdal [--side PIXELS] [--folder DIR]

Every program may use all the cores, and writes tiles with the same type, codec and predictor. GDAL compresses at level 1,
which is its quickest, and its block cache is left as it is or made small, whichever is quicker. Times are medians of whole
runs, with the inputs in the page cache. Memory is the peak resident set, as GNU time would give it.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from scipy.ndimage import zoom

NDVI = "f32(N - R) / f32(N + R)"
HILLSHADE = """
fn at(down, across) = shift(z, (-down, -across))
east = (at(-1, 1) + 2*at(0, 1) + at(1, 1) - at(-1, -1) - 2*at(0, -1) - at(1, -1)) / (8*cell)
south = (at(1, -1) + 2*at(1, 0) + at(1, 1) - at(-1, -1) - 2*at(-1, 0) - at(-1, 1)) / (8*cell)
light = (sqrt(0.5) + (east + south)/2) / sqrt(1 + east^2 + south^2)
max(u8(1.5 + 254*light), 1)
"""
# A child inherits its parent's peak until it executes, so a small process in between starts it and measures it.
MEASURE = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


def landscape(side: int, roughness: float, seed: int) -> NDArray[np.float32]:
    """Hills of every size, down to a few pixels. The small ones are the higher for their size the rougher it is."""
    random, field = np.random.default_rng(seed), np.zeros((4, 4), np.float32)
    while len(field) < side:
        field = zoom(field, min(2, side / len(field)), order=1)
        field += random.standard_normal(field.shape, np.float32) * np.float32(len(field) ** (roughness - 1))
    return field


def make_inputs(folder: Path, side: int, codec: str) -> None:
    """Two bands of a satellite's scene, with a corner that it did not see, and heights in metres."""
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 46e5), "width": side, "height": side}
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": codec, "num_threads": "all_cpus"}
    is_seen = np.add.outer(np.arange(side), np.arange(side)) > side // 3
    for name, level, seed in [("red", 1500, 1), ("nir", 3500, 2), ("dem", 0, 3)]:
        if not (path := folder / f"{name}-{codec}-{side}.tif").exists():
            if level:
                pixels = (np.clip(level * (1 + 0.4 * landscape(side, 0.6, seed)), 1, 10_000) * is_seen).astype("u2")
                own = {"nodata": 0, "predictor": 2}
            else:
                pixels, own = 1500 + 0.6 * side * landscape(side, 0, seed), {"nodata": -9999, "predictor": 3}
            with rasterio.open(path, "w", count=1, dtype=pixels.dtype, **place, **layout, **own) as file:
                file.write(pixels, 1)


def measure(command: list[str], output: Path, settings: dict[str, str], repeats: int) -> tuple[float, float]:
    """The median seconds and the peak MiB."""
    runs = []
    for _ in range(repeats):
        output.unlink(missing_ok=True)
        printed = subprocess.check_output([sys.executable, "-Sc", MEASURE, *command], env=os.environ | settings)
        runs.append([float(number) for number in printed.split()[-2:]])
    return statistics.median(run[0] for run in runs), max(run[1] for run in runs)


def read(path: Path) -> NDArray[np.float32]:
    with rasterio.open(path) as file:
        return np.asarray(file.read(1, masked=True)[::7].astype("f4").filled(np.nan))


def compare(job: str, codec: str, folder: Path, options: argparse.Namespace) -> None:
    red, nir, dem = (str(folder / f"{name}-{codec}-{options.side}.tif") for name in ["red", "nir", "dem"])
    output, gdal = folder / "out.tif", options.gdal.resolve()
    creation = ["TILED=YES", f"COMPRESS={codec}", "ZLEVEL=1", "ZSTD_LEVEL=1", "NUM_THREADS=ALL_CPUS"]
    creation.append("PREDICTOR=3" if job == "ndvi" else "PREDICTOR=2")
    long, short = ([word for option in creation for word in (flag, option)] for flag in ["--co", "-co"])
    if job == "ndvi":
        ours, tolerance = [NDVI, f"N={nir}", f"R={red}"], 1e-6
        by_numpy = "(N.astype(float32) - R) / (N.astype(float32) + R)"
        peers = {
            "gdal raster calc": ["gdal", "raster", "calc", "-q", "-i", f"N={nir}", "-i", f"R={red}", "-o", str(output)]
            + ["--calc", "(N - R)/(N + R)", "--ot", "Float32", "--propagate-nodata", "--nodata", "nan", *long],
            "gdal_calc": ["gdal_calc", "--quiet", "-N", nir, "-R", red, "--outfile", str(output), "--calc", by_numpy]
            + ["--type", "Float32", *long],
        }
    else:
        ours, tolerance = [HILLSHADE, f"z={dem}", "cell=10"], 1
        peers = {
            "gdaldem": ["gdaldem", "hillshade", "-q", dem, str(output), *short],
            "gdal raster hillshade": ["gdal", "raster", "hillshade", "-q", "--no-edges", dem, str(output), *long],
        }

    def show(name: str, seconds: float, memory: float, more: str = "") -> None:
        size = output.stat().st_size / 1e6
        print(f"{job:10}{codec:8}{name:22}{seconds:7.3f} s {memory:6.0f} MiB {size:7.1f} MB  {more}", flush=True)

    command = [str(options.command), "eval", *ours, "--compress", codec, "-o", str(output)]
    own_time, memory = measure(command, output, {}, options.repeats)
    show("pointfuse", own_time, memory)
    expected = read(output)
    for name, (program, *arguments) in peers.items():
        settings = {"GDAL_NUM_THREADS": "ALL_CPUS", "PROJ_DATA": str(gdal / "share/proj"), "PYTHONWARNINGS": "ignore"}
        command = [str(gdal / "bin" / program), *arguments]
        caches = [settings, settings | {"GDAL_CACHEMAX": "128"}]
        seconds, memory = min(measure(command, output, cache, options.repeats) for cache in caches)
        show(name, seconds, memory, f"{seconds / own_time:.2f} times as long")
        assert np.allclose(read(output), expected, rtol=0, atol=tolerance, equal_nan=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gdal", type=Path, help="the environment that GDAL is installed in")
    parser.add_argument(
        "--command", type=Path, default=Path(__file__).resolve().parents[1] / "target/release/pointfuse"
    )
    parser.add_argument("--side", type=int, default=10980, help="the default is that of a Sentinel-2 scene")
    parser.add_argument("--jobs", nargs="*", default=["ndvi", "hillshade"])
    parser.add_argument("--codecs", nargs="*", default=["deflate", "zstd"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="where to keep the inputs between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for codec in options.codecs:
            make_inputs(options.folder or Path(scratch), options.side, codec)
            for job in options.jobs:
                compare(job, codec, options.folder or Path(scratch), options)


if __name__ == "__main__":
    main()
