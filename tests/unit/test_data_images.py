"""Each kind of image file reads as a viewer shows it."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import hp_core as hp
from hp_core.data.dataset import dataset
from hp_core.data.fitting import Fit
from hp_core.steps.runner import run

RGB = np.random.default_rng(0).integers(0, 256, (6, 10, 3), dtype=np.uint8)
GREY = RGB[..., :1]


@pytest.fixture
def read(tmp_path):
    def round_trip(image, name, **options):
        image.save(tmp_path / name, **options)
        images = hp.open_images(tmp_path)
        pixels, label = images[0]
        assert (len(images), label, pixels.dtype) == (1, None, np.uint8)
        assert images.shape(0, images.record(0)) == pixels.shape
        return pixels

    return round_trip


@pytest.mark.parametrize("name", ["a.png", "a.PNG", "a.Bmp", "a.tif", "a.ppm", "a.jp2", "a.webp"])
def test_lossless_formats_in_any_case(read, name):
    assert np.array_equal(read(Image.fromarray(RGB), name, lossless=True), RGB)


def test_grey_has_one_channel(read):
    assert np.array_equal(read(Image.fromarray(GREY[..., 0]), "a.png"), GREY)
    assert np.array_equal(read(Image.fromarray(GREY[..., 0] > 127), "a.png"), (GREY > 127) * 255)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_sixteen_bits_are_scaled_not_clipped(read, name):
    assert np.array_equal(read(Image.fromarray(GREY[..., 0].astype(np.uint16) * 257), name), GREY)


@pytest.mark.parametrize("colour", [RGB, GREY])
def test_transparency_shows_white(read, colour):
    alpha = np.resize(np.array([0, 128, 255], np.uint8), GREY.shape)
    seen = read(Image.fromarray(np.dstack([colour, alpha])), "a.png")
    np.testing.assert_allclose(seen, colour * (alpha / 255) + (255 - alpha), atol=1)


@pytest.mark.parametrize("name", ["a.png", "a.gif"])
def test_palette(read, name):
    image = Image.frombytes("P", (3, 1), bytes([0, 1, 2]))
    image.putpalette([200, 0, 0, 0, 100, 0, 0, 0, 50])
    assert read(image, name, transparency=1).tolist() == [[[200, 0, 0], [255, 255, 255], [0, 0, 50]]]


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_cmyk(read, name):
    np.testing.assert_allclose(read(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), name)[0, 0], [255, 0, 0], atol=3)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif", "a.avif"])
def test_exif_orientation(read, tmp_path, name):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        seen = read(Image.fromarray(RGB), name, exif=exif)
        assert seen.shape[:2] == ((10, 6) if orientation > 4 else (6, 10))
        with Image.open(tmp_path / name) as image:
            assert np.array_equal(seen, ImageOps.exif_transpose(image))


def test_values_without_a_scale_and_stacks_are_refused(read):
    with pytest.raises(hp.UserError, match=r"a\.tif holds floating-point"):
        read(Image.new("F", (4, 4)), "a.tif")
    with pytest.raises(hp.UserError, match="several pages"):
        read(Image.new("L", (4, 4)), "a.tif", save_all=True, append_images=[Image.new("L", (4, 4))])


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp", "gif", "tif"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.8])
def test_a_truncated_image_is_named(tmp_path, runtime, suffix, kept):
    file = tmp_path / "data" / f"cut.{suffix}"
    file.parent.mkdir()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)).save(file)
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * kept)])
    with pytest.raises(hp.UserError, match=rf"cut\.{suffix} is"):
        run(dataset(file.parent, (8, 8)).shards, runtime)
    assert not list(tmp_path.rglob("*.npy"))


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("side", [12_000, 2**30])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    Image.new("L", (1, 1)).save(tmp_path / "a.png")
    content = bytearray((tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(hp.UserError, match="limit of 120,000,000 pixels"):
        dataset(tmp_path, (8, 8))


def test_crops():
    image = Image.fromarray(RGB)
    assert np.array_equal(Fit(size=(6, 6), channels=3)(image), RGB[:, 2:8])
    assert np.array_equal(Fit(size=(2, 10), channels=3)(image), RGB[2:4])
    assert np.array_equal(Fit(size=(10, 12), channels=3, crop="pad")(image), np.pad(RGB, [(2, 2), (1, 1), (0, 0)]))
    assert np.array_equal(Fit(size=(3, 3), channels=3)(image), Image.fromarray(RGB[:, 2:8]).resize((3, 3), 1))
    assert np.array_equal(Fit(size=(6, 20), channels=3, crop="stretch", resize="nearest")(image), RGB.repeat(2, 1))
    assert Fit(size=(5, 5), channels=3, crop="pad")(image).any(axis=(1, 2)).tolist() == [False, True, True, True, False]


def test_channels():
    np.testing.assert_allclose(
        Fit(size=(6, 10), channels=1)(Image.fromarray(RGB))[..., 0], RGB @ [0.299, 0.587, 0.114], atol=0.51
    )
    assert np.array_equal(Fit(size=(6, 10), channels=3)(Image.fromarray(GREY[..., 0])), GREY.repeat(3, 2))
