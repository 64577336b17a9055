"""Rasters that are large enough to be computed in pieces. They give the bits that a run in memory does."""

import os
import sys

import numpy as np
import pytest
from PIL import Image

import pointfuse as pf

HEIGHT, WIDTH = 1500, 2900


@pytest.fixture(scope="module")
def large(maker, tmp_path_factory):
    """The arrays, and the arguments that bind them."""
    path = tmp_path_factory.mktemp("large")
    arrays = {
        "z": np.ma.masked_equal(maker.noise((HEIGHT, WIDTH), "float32").round(2), 0),
        "y": maker.noise((HEIGHT, WIDTH), "float32", seed=2),
        "k": np.ma.masked_equal(maker.noise((HEIGHT, WIDTH), "uint8") % 12 * 2, 4),
        "v": maker.noise((6, 700, 2100)),
    }
    tiled = {"tiled": True, "blockxsize": 512, "blockysize": 128, "compress": "zstd", "zstd_level": 1}
    maker.write(path / "z.tif", arrays["z"].data, nodata=0, **tiled)
    maker.write(path / "y.tif", arrays["y"])
    maker.write(path / "k.tif", arrays["k"].data, nodata=4, compress="packbits")
    maker.write(path / "v.tif", arrays["v"], **tiled)

    def of(formula):
        names = pf.compile(formula).inputs
        expected = pf.evaluate(formula, {name: arrays[name] for name in names})
        return expected, " ".join(f"{name}={path / name}.tif" for name in names)

    return of


def without_room_to_unpack(monkeypatch):
    monkeypatch.setenv("TMPDIR", os.path.abspath("absent"))


STREAMED = [
    "z*y + k",
    "shift(z, (1, -2)) - shift(y, (-3, 1), edge='reflect')",
    "for i in 0..3 { y = y + shift(y, (1, 1), edge='edge') - shift(y, -1, edge=0) }; y",
    "z[2:, 1:-1] - z[:-2, 1:-1]",
    "shift(y, (3, 3), edge=0)[1::2, ::3]",
    "h, w = y.shape; mean(reshape(y, (h//4, 4, w//2, 2)), axis=(1, 3))",
    "y - mean(y, axis=1, keepdims=true)",
    "(z - mean(z)) / std(z)",
    "y - mean(y, by=k)[k]",
    "median(v, axis=0)",
    "f32(v[4]) / v[1]",
    "[y, z]",
    "cumsum(y, axis=1)",
    "level = 0.0; scan(axis=0) { level = level/2 + v }; level",
]
UNPACKED = [
    "roll(y, (5, -5), axis=(0, 1))",
    "y[::-1] * 2",
    "y[100:1400, 50:2000]",
    "y + f32(arange(y.shape[0])[:, None])",
    "y / y.shape[1]",
    "k - median(k)",
    "cumsum(y, axis=0)[100:]",
]


@pytest.mark.parametrize("formula", STREAMED + UNPACKED)
def test_a_raster_in_blocks(folder, large, monkeypatch, formula):
    expected, arguments = large(formula)
    if formula in STREAMED:
        without_room_to_unpack(monkeypatch)
    found, _ = folder.raster(formula, f"{arguments} --compress none")
    folder.same(found, np.ma.masked_where(np.isnan(expected), expected))


@pytest.mark.parametrize(
    "formula", [STREAMED[1], STREAMED[4], "f32(v) - mean(f32(v), axis=0)", "sum(y, axis=0)", "y.T"]
)
def test_an_array_in_rows(folder, large, formula):
    expected, arguments = large(formula)
    folder.same(folder.array(formula, arguments), np.ma.filled(expected, np.nan))


@pytest.mark.parametrize(
    "formula",
    [
        "sum(y), mean(z), amin(z), amax(k), count(z), any(y > 9), var(y), mean(k)",
        "mean(y, where=k > 9), nanmax(sqrt(y)), amin(y, where=y > 99), mean(z, where=y > 99), sum(shift(y, 1, edge=0) * y)",
        "mean(z, by=k), amax(y, by=k), count(z, by=k), bincount(k), std(z, by=k), sum(k, by=k, where=y > 0)",
        "histogram(y, 20, range=(-2, 2))",
    ],
)
def test_reductions_stream(folder, large, monkeypatch, formula):
    expected, arguments = large(formula)
    without_room_to_unpack(monkeypatch)
    folder.run(formula, f"{arguments} -o out.npz")
    for found, wanted in zip(np.load("out.npz").values(), expected, strict=True):
        wanted = np.float32("nan") if wanted is np.ma.masked else wanted
        folder.same(found, np.ma.filled(wanted, np.nan) if found.dtype.kind == "f" else np.asarray(wanted))


def test_a_preview_is_streamed(folder, large, monkeypatch):
    expected, arguments = large("z[::9, ::9]")
    without_room_to_unpack(monkeypatch)
    folder.run("z[::9, ::9]", f"{arguments} --palette gray -o out.png")
    grey, *_, alpha = np.moveaxis(np.asarray(Image.open("out.png")), -1, 0)
    assert np.array_equal(alpha == 0, expected.mask)
    assert np.abs(grey - 255 * (expected - expected.min()) / (expected.max() - expected.min())).max() < 1


def test_zonal_means_as_a_table(folder):
    folder.write("zones.tif", np.array([[0, 2, 2], [9, 0, 2]], "uint8"), nodata=9)
    folder.write("values.tif", np.array([[1, 2, -1], [50, 4, 5]], "int16"), nodata=-1)
    formula = "zone = arange(group_count(k)); average = mean(x, by=k); (zone, average)"
    assert folder.run(formula, "x=values.tif k=zones.tif").stdout == "zone,average\n0,2.5\n1,\n2,3.5\n"


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((520, 100_000), {"tiled": True, "blockxsize": 512, "blockysize": 512}),
        ((270, 200_000), {}),
        ((7000, 7500), {"blockysize": 7000}),
    ],
    ids=["wide tiles", "wide strips", "one strip"],
)
def test_memory_is_less_than_the_raster(folder, shape, layout):
    pixels = np.broadcast_to(np.arange(shape[1], dtype="float32") % 7, shape)
    folder.write("a.tif", pixels, compress="zstd", zstd_level=1, **layout)
    folder.run("u8(a + shift(a, (1, 1), edge=0))", "a=a.tif -o out.tif --compress zstd", memory=200)
    expected = shape[0] * int(pixels[0].sum()) + (shape[0] - 1) * int(pixels[0, :-1].sum())
    assert int(folder.run("sum(a)", "a=out.tif", memory=200).stdout) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_the_arrays_between_passes_are_kept_in_files(folder):
    pixels = np.broadcast_to(np.arange(4000, dtype="float64") % 7, (3000, 4000))
    folder.write("a.tif", pixels, compress="zstd", zstd_level=1)
    folder.run("cumsum(cumsum(a, axis=0), axis=1)", "a=a.tif -o out.npy", memory=80, counts_files=False)
    assert np.array_equal(np.load("out.npy", mmap_mode="r"), np.outer(np.arange(1, 3001), pixels[0].cumsum()))
