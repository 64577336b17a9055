"""GeoTIFF files in every layout that GDAL commonly makes, and damaged ones."""

import struct
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil

TILED = {"tiled": True, "blockxsize": 32, "blockysize": 16}
TYPES = [
    "uint8",
    "int8",
    "uint16",
    "int16",
    "uint32",
    "int32",
    "uint64",
    "int64",
    "float32",
    "float64",
    "complex64",
    "complex128",
]


def masked(name, band=None):
    with rasterio.open(name) as file:
        return file.read(band, masked=True).astype("float64").filled(np.nan)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_in_every_layout(folder, dtype):
    pixels, random = folder.noise((3, 37, 75), dtype), np.random.default_rng(TYPES.index(dtype))
    predictors = {"c": [1], "f": [1, 2, 3]}.get(pixels.dtype.kind, [1, 2])
    for compress in ["none", "lzw", "deflate", "zstd", "packbits"]:
        for predictor in predictors if compress in ("lzw", "deflate", "zstd") else [1]:
            options = {
                "interleave": random.choice(["pixel", "band"]),
                "endianness": random.choice(["little", "big"]),
                "bigtiff": random.choice(["yes", "no"]),
                **[TILED, {"blockysize": 5}, {"blockysize": 37}][random.integers(3)],
            }
            folder.write("a.tif", pixels, compress=compress, predictor=predictor, **options)
            with rasterio.open("a.tif") as file:
                expected = file.read()
            folder.same(folder.array("a", "a=a.tif"), expected)
            folder.same(folder.array("[b, a]", "a=a.tif:3 b=a.tif:2"), expected[1:])


@pytest.mark.parametrize(("dtype", "bits"), [("uint8", 1), ("uint8", 4), ("uint16", 11), ("uint16", 12)])
def test_packed_samples(folder, dtype, bits):
    pixels = folder.noise((2, 20, 45), dtype) % (1 << bits)
    for options in [{}, {"compress": "deflate", "endianness": "big", **TILED}]:
        folder.write("a.tif", pixels, nbits=bits, **options)
        folder.same(folder.array("a", "a=a.tif"), pixels)


@pytest.mark.parametrize("options", [{"photometric": "ycbcr", **TILED}, {"blockysize": 16}, {"interleave": "band"}])
def test_jpeg_compression(folder, options):
    rows, columns = np.mgrid[:70, :90]
    folder.write("a.tif", np.stack([rows * 3, columns * 2, rows + columns]).astype("uint8"), compress="jpeg", **options)
    assert np.abs(folder.array("a", "a=a.tif") - masked("a.tif")).max() <= 3


def test_cloud_optimised_with_overviews_and_a_mask(folder):
    pixels, present = folder.noise((2, 600, 700)), folder.noise((600, 700), "uint8") > 30
    folder.write("plain.tif", pixels, mask=present)
    rasterio.shutil.copy("plain.tif", "cog.tif", driver="COG", blocksize=128, predictor="yes")
    with rasterio.open("cog.tif") as file:
        assert len(file.overviews(1)) == 3
    folder.same(folder.array("f64(a)", "a=cog.tif"), np.where(present, pixels, np.nan))


@pytest.mark.parametrize("nodata", [None, -9999])
@pytest.mark.parametrize("compress", ["none", "deflate"])
def test_sparse_tiles(folder, nodata, compress):
    pixels = np.full((64, 96), nodata or 0, "int16")
    pixels[20:30, 40:50] = 7
    folder.write("a.tif", pixels, nodata=nodata, sparse_ok=True, compress=compress, **TILED)
    with rasterio.open("a.tif") as file:
        assert file.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", bidx=1) is None
    folder.same(folder.array("f64(a)", "a=a.tif"), masked("a.tif", 1))


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [
        ("uint8", 0),
        ("int16", -32768),
        ("uint32", 2**32 - 1),
        ("float32", np.nan),
        ("float32", -9999.9),
        ("float64", -np.inf),
    ]
    + [("float32", -3.4028234663852886e38), ("float32", 1e20), ("int64", -5)],
)
def test_no_data_is_missing(folder, dtype, nodata):
    pixels = np.arange(1, 13).astype(dtype).reshape(3, 4)
    pixels[1, 1:3] = nodata
    folder.write("a.tif", pixels, nodata=nodata)
    assert folder.run("count(a), f64(mean(a))", "a=a.tif").stdout.splitlines()[1] == "10,6.5"


def test_alpha_and_masks_in_their_own_files(folder):
    pixels, present = folder.noise((4, 20, 30), "uint8"), folder.noise((20, 30), "uint8", seed=2) > 99
    pixels[3] *= present
    folder.write("alpha.tif", pixels, photometric="rgb", alpha="yes")
    folder.same(folder.array("f64(a)", "a=alpha.tif:2"), masked("alpha.tif", 2))
    folder.same(folder.array("a", "a=alpha.tif:4"), pixels[3])
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        folder.write("b.tif", pixels[:2], mask=present)
    assert Path("b.tif.msk").exists()
    folder.same(folder.array("f64(b)", "b=b.tif"), np.where(present, pixels[:2], np.nan))


def test_scale_and_offset(folder):
    pixels, scales, offsets = folder.noise((2, 9, 11)) % 5, np.array([2.75e-5, 2]), np.array([-0.2, 0])
    folder.write("a.tif", pixels, nodata=0, attributes={"scales": scales, "offsets": offsets})
    expected = masked("a.tif") * scales[:, None, None] + offsets[:, None, None]
    folder.same(folder.array("a", "a=a.tif"), expected)
    folder.same(folder.array("a", "a=a.tif:1"), expected[0])
    folder.same(folder.array("f64(a)", "a=a.tif --raw"), masked("a.tif"))
    assert "the scale 2 and the offset 0 of a.tif; `--raw`" in folder.run("mean(a)", "a=a.tif:2").stderr
    folder.refuses("1 + (a & 3)", "a=a.tif:1", "not f64", status=2)


def test_a_table_looks_up_pixels(folder):
    folder.write("a.tif", np.arange(12, dtype="int16").reshape(3, 4), nodata=5)
    Path("points.csv").write_text("row,column\n2,3\n1,1\n0,\n")
    printed = folder.run("value = a[i64(row), i64(column)]", "a=a.tif --table points.csv").stdout
    assert printed == "row,column,value\n2,3,11\n1,1,\n0,,\n"


def with_tags(name, **changes):
    """Changes the first value of some tags, which are named like `t256`, in a classic little-endian file."""
    data = bytearray(Path(name).read_bytes())
    [start] = struct.unpack_from("<I", data, 4)
    for at in range(start + 2, start + 2 + 12 * struct.unpack_from("<H", data, start)[0], 12):
        if (value := changes.get(f"t{struct.unpack_from('<H', data, at)[0]}")) is not None:
            struct.pack_into("<HII", data, at + 2, 4, 1, value)
    Path("bad.tif").write_bytes(data)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"t256": 0}, "claims 0 columns"),
        ({"t256": 2**32 - 1}, "claims 4294967295 columns"),
        ({"t256": 2**31 - 1, "t257": 2**31 - 1}, "the limit is 16 TiB"),
        ({"t256": 2**30}, "pixels in a row"),
        ({"t257": 2**30}, "and it lists 1"),
        ({"t256": 10**6, "t257": 10**6, "t278": 10**6}, "bytes hold a strip or tile of"),
        ({"t256": 10**6, "t257": 10**6, "t278": 10**6, "t279": 0}, "stores none of them"),
        ({"t277": 70000}, "claims 70000 bands"),
        ({"t273": 2**31}, "cut short"),
        ({"t279": 100}, "row 0, column 0 is damaged"),
        ({"t258": 24}, "24-bit unsigned integers"),
        ({"t259": 12345}, "unknown codec 12345"),
        ({"t259": 50000}, "is damaged"),
        ({"t259": 5}, "is damaged"),
        ({"t317": 3}, "predictor 3"),
    ],
)
def test_absurd_claims(folder, changes, cause):
    folder.write("a.tif", folder.noise((40, 50)), compress="deflate", predictor=2)
    with_tags("a.tif", **changes)
    folder.refuses("a + 1", "a=bad.tif", "bad.tif", cause)


def test_damage(folder):
    folder.write("a.tif", folder.noise((100, 100)) % 99, compress="deflate", **TILED)
    whole = Path("a.tif").read_bytes()
    for length in [4, 12, 100, len(whole) // 2, len(whole) - 1]:
        Path("cut.tif").write_bytes(whole[:length])
        folder.refuses("a + 1", "a=cut.tif", "cut.tif", "cut short")
    Path("flipped.tif").write_bytes(whole[:-20] + bytes([whole[-20] ^ 4]) + whole[-19:])
    for formula in ["a + 1", "a - mean(a)"]:
        folder.refuses(formula, "a=flipped.tif", "flipped.tif", "row 96, column 96 is damaged")


def test_what_is_lacking_is_named(folder):
    for compress, name in [("lerc", "LERC"), ("webp", "WebP")]:
        folder.write("a.tif", folder.noise((3, 20, 20), "uint8"), compress=compress)
        folder.refuses("a", "a=a.tif", "a.tif", name, "gdal_translate")
    folder.write("a.tif", folder.noise((3, 20, 20)))
    for band in ["0", "4", "red"]:
        folder.refuses("a", f"a=a.tif:{band}", "numbered from 1 to 3", status=2)
    folder.refuses("a", "a=absent.tif:2", "cannot read absent.tif: No such file")
    Path("a.tif.aux.xml").write_text(
        "<PAMDataset><PAMRasterBand><NoDataValue>1</NoDataValue></PAMRasterBand></PAMDataset>"
    )
    assert "a.tif.aux.xml has a no-data value" in folder.run("amax(a)", "a=a.tif").stderr
