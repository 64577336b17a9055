"""Files and text of `f16` and `bf16`. Before version 3.11, GDAL takes 16-bit floats for `float32` with fewer bits."""

import os

import ml_dtypes
import numpy as np
import pytest
from PIL import Image

import pointfuse as pf

EVERY = np.arange(1 << 16, dtype="u2")


def write(folder, name, pixels, **options):
    folder.write(name, pixels.astype("f4"), nbits=16, **options)


def test_text_has_the_fewest_digits(folder):
    np.save("x.npy", EVERY.view("f2"))
    found = np.array(folder.run("x", "x=x.npy").stdout.split(), float)
    np.testing.assert_array_equal(found, [float(str(value)) for value in EVERY.view("f2")])


def test_text_of_bfloat16_reads_back(folder):
    values = (EVERY.astype("u4") << 16).view("f4")
    values = values[~np.isnan(values)]
    np.save("x.npy", values)
    words = folder.run("bf16(x)", "x=x.npy").stdout.split()
    np.testing.assert_array_equal(np.array(words, float).astype(ml_dtypes.bfloat16).astype("f4"), values)
    assert max(len(word.partition("e")[0].replace(".", "").strip("-0")) for word in words) <= 4
    assert folder.run("bf16([0.1, 1e38, -3.14159])", "").stdout.split() == ["0.1", "1e+38", "-3.14"]


def test_no_file_is_given_bfloat16(folder):
    for name in ["out.npy", "out.npz", "out.tif"]:
        folder.refuses("bf16(x + y)", f"x=0:1:3 y=0:1:3 -o {name}", "f32(bf16(x))", status=2)


@pytest.mark.parametrize("endianness", ["little", "big"])
@pytest.mark.parametrize("options", [{}, {"compress": "deflate", "predictor": 3}, {"compress": "lzw", "predictor": 2}])
def test_reading(folder, options, endianness):
    pixels = folder.noise((2, 30, 41), "f2")
    write(folder, "x.tif", pixels, endianness=endianness, **options)
    folder.same(folder.array("x", "x=x.tif"), pixels)


def test_no_data_and_scale(folder):
    pixels = np.array([[1, -10_000, 2]], "f2")
    write(folder, "x.tif", pixels, nodata=-9999, attributes={"scales": [1e5]})
    folder.same(folder.array("x", "x=x.tif --raw"), np.array([[1, np.nan, 2]], "f2"))
    folder.same(folder.array("x", "x=x.tif"), np.array([[1e5, np.nan, 2e5]], "f4"))


@pytest.mark.parametrize("options", ["", "--compress none --nodata -9999"])
def test_writing(folder, options):
    pixels = folder.noise((300, 41), "f2")
    np.save("x.npy", pixels)
    found, _ = folder.raster("where(x > 1, null, x / 3)", f"x=x.npy {options}")
    folder.same(found.astype("f4"), np.ma.masked_where(pixels > 1, (pixels.astype("f4") / 3).astype("f2").astype("f4")))
    assert folder.array("x", "x=out.tif").dtype == "f2"


def test_a_no_data_value_must_suit_the_half(folder):
    folder.refuses("f16(x + y)", "x=0:1:3 y=0:1:3 --nodata 1e5", "f16", status=2)
    folder.refuses("f16(x + y)", "x=0:1:3 y=0:-10001:3 --nodata -9999", "would read back as no-data")


def test_a_picture(folder):
    for half in ["f16", "bf16"]:
        folder.run(f"{half}(x + y)", "x=0:1:2 y=0:1:1 --palette gray -o out.png")
        assert np.asarray(Image.open("out.png"))[0, :, 0].tolist() == [0, 255]


def test_reductions_stream_in_single_precision(folder, monkeypatch):
    x = np.ma.masked_equal(folder.noise((3000, 2900), "f2").round(1), 0)
    write(folder, "x.tif", x.data, nodata=0)
    monkeypatch.setenv("TMPDIR", os.path.abspath("absent"))
    formula = """k = i8(x > 1); d = x / 3 - mean(x / 3)
        sum(x * x) / 1e3, f32(sum(x)), mean(d * d), amax(x), amin(x, where=x > 0) == 0.1, f32(mean(x, by=k)), amax(d, by=k)"""
    folder.run(formula, "x=x.tif -o out.npz")
    for found, wanted in zip(np.load("out.npz").values(), pf.evaluate(formula, x=x), strict=True):
        folder.same(found, np.asarray(wanted))
