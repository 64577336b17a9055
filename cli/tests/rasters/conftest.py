"""The command's tests against GDAL, by way of rasterio: it writes the inputs, and reads the outputs back."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine

COMMAND = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[3] / "target")) / "debug/pointfuse"
PLACE = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500_000, 0, -10, 4_600_000)}


class Folder:
    """A scratch folder, which is the current one."""

    place = PLACE

    def write(self, name, pixels, mask=None, attributes=(), **options):
        bands = pixels.reshape(-1, *pixels.shape[-2:])
        sizes = dict(zip(["count", "height", "width"], bands.shape, strict=True))
        with rasterio.open(
            name, "w", **{"driver": "GTiff", "dtype": pixels.dtype, **sizes, **PLACE, **options}
        ) as file:
            for attribute, value in dict(attributes).items():
                setattr(file, attribute, value)
            file.write(bands)
            if mask is not None:
                file.write_mask(mask)

    def start(self, formula, rest, memory=None, counts_files=True):
        """`memory` caps the address space, in MiB, with or without the files that are mapped."""
        kind = "-v" if counts_files else "-d"
        cap = [] if memory is None else ["sh", "-c", f'ulimit {kind} {memory << 10}; exec "$@"', "sh"]
        command = [*cap, COMMAND, "eval", formula, *rest.split(), "--threads=2"]
        settings = {**os.environ, "MALLOC_ARENA_MAX": "1"} if memory else None
        return subprocess.run(command, capture_output=True, text=True, timeout=60, env=settings, check=False)

    def run(self, formula, rest, **cap):
        done = self.start(formula, rest, **cap)
        assert done.returncode == 0, f"{formula} {rest}: {done.stderr}"
        return done

    def array(self, formula, rest):
        self.run(formula, f"{rest} -o out.npy")
        return np.load("out.npy")

    def raster(self, formula, rest):
        """The output's pixels as a masked array, and its profile."""
        self.run(formula, f"{rest} -o out.tif")
        with rasterio.open("out.tif") as file:
            return file.read(1 if file.count == 1 else None, masked=True), file.profile

    def refuses(self, formula, rest, *causes, status=1):
        """It also checks that an old output is left as it was, and that little memory is enough."""
        Path("old.tif").write_text("precious")
        before = sorted(os.listdir())
        done = self.start(
            formula,
            rest if "-o" in rest.split() else f"{rest} -o old.tif",
            memory=400 if sys.platform == "linux" else None,
        )
        assert done.returncode == status and all(cause in done.stderr for cause in causes), done.stderr
        assert sorted(os.listdir()) == before and Path("old.tif").read_text() == "precious"

    def noise(self, shape, dtype="uint16", seed=1):
        random, dtype = np.random.default_rng(seed), np.dtype(dtype)
        if dtype.kind in "iu":
            return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        values = random.standard_normal(shape)
        return (values + 1j * values[..., ::-1] if dtype.kind == "c" else values).astype(dtype)

    def same(self, found, expected):
        """Equal values, types and holes."""
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert np.array_equal(np.ma.getmaskarray(found), np.ma.getmaskarray(expected))
        assert np.array_equal(np.ma.filled(found, 0), np.ma.filled(expected, 0), equal_nan=True)


@pytest.fixture(scope="session")
def maker():
    if not COMMAND.exists():
        pytest.fail(f"{COMMAND} has not been built: run `cargo build --workspace`")
    return Folder()


@pytest.fixture
def folder(maker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return maker
