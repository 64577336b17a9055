"""What GDAL reads back: values, no-data, the transform and the coordinate system."""

import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.transform import Affine

ALBERS = "+proj=aea +lat_0=20 +lon_0=-91 +lat_1=28 +lat_2={} +datum=WGS84"


def test_ndvi(folder):
    scene = folder.noise((4, 300, 1100)) % 50
    folder.write("scene.tif", scene, nodata=0)
    pixels, profile = folder.raster("(N - R)/(N + R)", "N=scene.tif:4 R=scene.tif:3")
    red, near = np.ma.masked_equal(scene[2:], 0).astype("float64")
    folder.same(pixels, (near - red) / (near + red))
    assert np.isnan(profile["nodata"]) and profile["tiled"] and profile["compress"] == "deflate"
    assert {key: profile[key] for key in folder.place} == folder.place


@pytest.mark.parametrize("compress", ["none", "lzw", "deflate", "deflate:9", "zstd", "zstd:7 --bigtiff"])
def test_types_and_codecs(folder, compress):
    for dtype in ["uint8", "int16", "uint32", "int64", "float32", "float64", "complex64"]:
        pixels = folder.noise((2, 270, 300), dtype)
        pixels[:, 100:200] = 3
        np.save("a.npy", pixels)
        found, profile = folder.raster("a", f"a=a.npy --compress {compress}")
        folder.same(found, pixels)
        assert profile.get("compress", "none") == compress.split(":")[0]
        assert (b"+" in Path("out.tif").read_bytes()[:4]) == ("bigtiff" in compress)


@pytest.mark.parametrize(
    ("formula", "dtype", "nodata"),
    [
        ("a", "int16", None),
        ("u8(a)", "uint8", None),
        ("a > 3", "uint8", 255),
        ("max(u8(a), 1)", "uint8", 0),
        ("clip(a, 0, 100)", "int16", -9999),
        ("i32(a)", "int32", -(2**31)),
        ("a + 1", "int64", -(2**31)),
        ("u32(a)", "uint32", 2**32 - 1),
    ],
)
def test_no_result_reads_back_as_no_data(folder, formula, dtype, nodata):
    pixels = np.arange(-(2**15), 2**15).astype("int16").reshape(128, 512)
    pixels[5:9, 250:261] = -9999
    folder.write("a.tif", pixels, nodata=-9999)
    found, profile = folder.raster(formula, "a=a.tif")
    expected = folder.array(f"coalesce({formula}, false)", "a=a.tif").astype(dtype)
    folder.same(found, np.ma.array(expected, mask=pixels == -9999))
    assert profile["nodata"] == nodata


def test_a_given_no_data_value(folder):
    pixels = np.arange(12, dtype="uint8").reshape(3, 4)
    folder.write("a.tif", pixels, nodata=5)
    for formula, given, holes in [("a", 200, [5]), ("f32(a/a)", -9999, [0, 5])]:
        found, profile = folder.raster(formula, f"a=a.tif --nodata {given}")
        assert profile["nodata"] == given and list(np.flatnonzero(found.mask)) == holes
    folder.refuses("a", "a=a.tif --nodata 7", "row 1, column 3 would read back as no-data")
    folder.refuses("a + 1e-9", "a=a.tif --nodata 7", "row 1, column 3 would read back as no-data")
    folder.refuses("a", "a=a.tif --nodata -1", "u8, which cannot have `--nodata -1`", status=2)
    folder.refuses("a", "a=a.tif --nodata 1 -o a.npy", "add `-o FILE.tif`", status=2)


def test_several_results_are_named_bands(folder):
    pixels = folder.noise((2, 20, 30), "uint8") % 9
    folder.write("a.tif", pixels, nodata=0)
    found, _ = folder.raster("`a<b&c` = a + b; gap = a - b; (`a<b&c`, gap)", "a=a.tif:1 b=a.tif:2")
    a, b = np.ma.masked_equal(pixels, 0).astype("int64")
    folder.same(found, np.ma.stack([a + b, a - b]))
    with rasterio.open("out.tif") as file:
        assert file.descriptions == ("a<b&c", "gap")
    folder.refuses("a", "a=a.tif", "missing at different pixels", "--nodata")
    folder.refuses("a, a/2", "a=a.tif:1", "one type", status=2)
    folder.refuses("mean(a)", "a=a.tif", "(rows, columns) or (bands, rows, columns)", status=2)
    folder.refuses("stack([a, a, a], axis=-1)", "a=a.tif:1", "bands first", status=2)


@pytest.mark.parametrize("area_or_point", ["Area", "Point"])
@pytest.mark.parametrize("transform", [Affine(10, 0, 5e5, 0, -20, 4e6), Affine(8, 3, 5e5, 2, -9, 4e6)])
def test_each_result_lies_where_its_pixels_do(folder, transform, area_or_point):
    rows, columns = np.mgrid[:24, :36] + 0.5
    folder.write("xy.tif", np.stack(transform @ (columns, rows)), transform=transform)
    with rasterio.open("xy.tif", "r+") as file:
        file.update_tags(AREA_OR_POINT=area_or_point)
    for formula in [
        "v",
        "v[:, 5:20, -9:]",
        "v[:, 1::3, ::2]",
        "v[:, ::-1, 30:3:-4]",
        "v[:, 7:8]",
        "transpose(v, (0, 2, 1))[:, 3:]",
        "(v[:, 2:, 1:] + v[:, :-2, :-1]) / 2",
        "mean(reshape(v, (2, 6, 4, 12, 3)), axis=(2, 4))",
        "v + 0*mean(v) + 0*roll(v, 3, axis=2) + 0*v[:, :1]",
    ]:
        found, profile = folder.raster(formula, "v=xy.tif")
        rows, columns = np.indices(found.shape[1:]) + 0.5
        assert np.allclose(found, profile["transform"] @ (columns, rows), rtol=0, atol=1e-6), formula
        assert profile["crs"] == folder.place["crs"]


def test_results_that_have_no_place_are_refused(folder):
    folder.write("a.tif", folder.noise((100, 100)))
    for formula in ["a + a.T", "a[:50] - a[50:]", "reshape(a, (20, 500))", "a[arange(9)**2]"]:
        folder.refuses(formula, "a=a.tif", "cannot be georeferenced", status=2)
    assert folder.raster("a + a.T", "a=a.tif --grid a")[1]["transform"] == folder.place["transform"]
    assert folder.raster("a[:50] - a[50:]", "a=a.tif --grid none")[1]["crs"] is None
    folder.refuses("a[1:]", "a=a.tif --grid a", "not the grid of `a`", status=2)


def test_other_ways_to_place_a_raster(folder):
    pixels = folder.noise((10, 10))
    points = [GroundControlPoint(row, column, 7 + column / 9, 50 - row / 8) for row in (0, 9) for column in (0, 9)]
    folder.write("points.tif", pixels, gcps=points, crs="EPSG:4326", transform=None)
    folder.raster("a", "a=points.tif")
    with rasterio.open("out.tif") as file:
        assert [(point.row, point.x) for point in file.gcps[0]] == [(point.row, point.x) for point in points]
    folder.refuses("a[1:]", "a=points.tif", "control points", status=2)
    folder.write("world.tif", pixels, profile="baseline", tfw="yes")
    assert folder.raster("a", "a=world.tif")[1]["transform"] == folder.place["transform"]
    folder.write("own.tif", pixels, crs=ALBERS.format(45))
    with rasterio.open("own.tif") as file:
        assert folder.raster("a", "a=own.tif")[1]["crs"] == file.crs


def test_inputs_must_share_a_grid(folder):
    pixels, transform = folder.noise((10, 10)), folder.place["transform"]
    folder.write("a.tif", pixels)
    for other, options, cause in [
        (pixels, {"crs": "EPSG:32634"}, "coordinate systems: EPSG:32633, and EPSG:32634"),
        (pixels, {"transform": transform @ Affine.translation(0.5, 0)}, "from (500005, 4600000)"),
        (pixels, {"transform": transform @ Affine.scale(1.01)}, "grids"),
        (pixels[:1], {}, "10 rows of 10, and 1 rows of 10"),
    ]:
        folder.write("b.tif", other, **options)
        folder.refuses("a + b", "a=a.tif b=b.tif", "a.tif and b.tif have different", cause)
    for options in [{"transform": transform @ Affine.translation(1e-7, 0)}, {"geotiff_version": "1.1"}]:
        folder.write("b.tif", pixels, **options)
        folder.raster("a + b", "a=a.tif b=b.tif")
    folder.write("a.tif", pixels, crs=ALBERS.format(45))
    folder.write("b.tif", pixels, crs=ALBERS.format(46))
    folder.refuses("a + b", "a=a.tif b=b.tif", "coordinate systems")
    assert "46" in folder.raster("a + b", "a=a.tif b=b.tif --grid b")[1]["crs"].to_proj4()


def test_an_input_can_be_replaced(folder):
    pixels = folder.noise((20, 20), "float32")
    folder.write("out.tif", pixels)
    Path("out.tif.ovr").write_text("")
    assert "out.tif.ovr for a part of the new raster" in folder.run("-a", "a=out.tif -o out.tif").stderr
    os.remove("out.tif.ovr")
    folder.same(folder.raster("2*a", "a=out.tif")[0], -2 * pixels)
