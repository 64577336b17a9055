"""PNG and JPEG pictures, and the arrays of a .npz archive."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image, ImageOps


def read_png(name):
    with rasterio.open(name) as file:
        return file.read().transpose(1, 2, 0)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_in_its_own_bits(folder, dtype, channels):
    samples = folder.noise((31, 45, channels), dtype)
    folder.write("a.png", samples.transpose(2, 0, 1), driver="PNG", crs=None, transform=None)
    folder.same(folder.array("p", "p=a.png"), samples[..., 0] if channels == 1 else samples)
    if channels > 1:
        folder.run("p[::-1]", "p=a.png -o out.png")
        folder.same(read_png("out.png"), samples[::-1])


def test_a_palette_gives_its_colours(folder):
    picture = Image.fromarray(folder.noise((20, 30, 3), "uint8")).quantize(16)
    picture.save("a.png")
    folder.same(folder.array("p", "p=a.png"), np.asarray(picture.convert("RGB")))


@pytest.mark.parametrize(
    ("mode", "options"), [("RGB", {}), ("RGB", {"progressive": True, "subsampling": 0}), ("L", {}), ("CMYK", {})]
)
def test_jpeg(folder, mode, options):
    rows, columns = np.mgrid[:61, :83]
    Image.fromarray(np.dstack([rows * 4, columns * 3, rows + columns]).astype("uint8")).convert(mode).save(
        "a.jpg", **options
    )
    expected, found = np.asarray(Image.open("a.jpg").convert(mode.replace("CMYK", "RGB"))), folder.array("p", "p=a.jpg")
    assert found.dtype == "uint8" and found.shape == expected.shape and np.abs(found - expected.astype(int)).max() <= 3


@pytest.mark.parametrize("orientation", range(1, 10))
def test_a_photograph_is_turned_upright(folder, orientation):
    rows, columns = np.mgrid[:21, :34]
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(np.dstack([rows * 9, columns * 7, rows + columns]).astype("uint8")).save("a.jpg", exif=exif)
    expected, found = np.asarray(ImageOps.exif_transpose(Image.open("a.jpg"))), folder.array("p", "p=a.jpg")
    assert found.shape == expected.shape and np.abs(found - expected.astype(int)).max() <= 5


def test_missing_pixels_are_transparent(folder):
    pixels = folder.noise((3, 9, 8), "uint8") % 5
    folder.write("a.tif", pixels, nodata=0)
    folder.run("transpose(a, (1, 2, 0))", "a=a.tif -o out.png")
    folder.same(read_png("out.png"), np.dstack([*pixels, pixels.all(axis=0) * np.uint8(255)]))
    folder.refuses("a", "a=a.tif -o old.png", "channels last", status=2)
    folder.refuses("transpose(a, (1, 2, 0)) / 2", "a=a.tif -o old.png", "u8 or u16", status=2)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_damaged_pictures(folder, name):
    Image.fromarray(folder.noise((90, 90, 3), "uint8")).save(name)
    whole = Path(name).read_bytes()
    for length in [20, len(whole) // 2]:
        Path(name).write_bytes(whole[:length])
        folder.refuses("p[..., 0]", f"p={name}", name, "damaged")
    if name == "a.jpg":
        sizes = whole.index(b"\xff\xc0") + 5
        Path(name).write_bytes(whole[:sizes] + b"\xff\x00\xff\x00" + whole[sizes + 4 :])
        folder.refuses("p[..., 0]", f"p={name}", "claims 65280 by 65280 pixels")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_of_an_archive(folder, save):
    first, second = folder.noise((5, 7), "float64"), np.asfortranarray(folder.noise((5, 7), "int16"))
    save("data.npz", first=first, second=second)
    folder.same(folder.array("a + b", "a=data.npz:first b=data.npz:second"), first + second)
    folder.refuses("a", "a=data.npz", "`first`, `second`: name one, as in `data.npz:first`")
    folder.refuses("a", "a=data.npz:third", "no array `third`")
    save("one.npz", first)
    folder.same(folder.array("a", "a=one.npz"), first)
    Path("cut.npz").write_bytes(Path("data.npz").read_bytes()[:-30])
    folder.refuses("a", "a=cut.npz:first", "cut.npz", "damaged")
