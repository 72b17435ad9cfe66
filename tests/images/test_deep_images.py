"""Images from instruments: deep values, stacks and bands, and what a user is told of them."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import remixmatch_tf as rm
from remixmatch_tf.images import value_range
from remixmatch_tf.images.decoding import decode
from remixmatch_tf.images.image_files import read_images
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.support.errors import UserError

RANDOM = np.random.default_rng(0)
BANDS = np.kron(RANDOM.integers(0, 256, (4, 6, 13)), np.ones((2, 2, 1))).astype(np.uint8)
BANDS[:2, :2], BANDS[-2:, -2:] = 0, 255
GREY, RGB = BANDS[..., :1], BANDS[..., :3]
PAGES = np.moveaxis(BANDS, 2, 0)
DEEP = RGB.astype(np.uint16)
AS_BANDS = {"photometric": "minisblack", "planarconfig": "contig"}
AS_PLANES = {"photometric": "minisblack", "planarconfig": "separate"}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, values, **options):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, np.squeeze(values), **options)
    else:
        Image.fromarray(np.squeeze(values)).save(path)
    return path


def load(values, other=None, suffix="tif", options=None, **flags):
    """A set of two images, of which the second is the first unless `other` is given."""
    save(f"set/a/1.{suffix}", values, **options or {})
    save(f"set/b/2.{suffix}", values if other is None else other, **options or {})
    return rm.load_data(labeled="set", **flags)


# name: (the stored values, how they are stored, the picture, the error allowed)
TIFFS = {
    "8 bits in 16": (DEEP[..., 0], {}, GREY, 0),
    "10-bit colour": (DEEP * 4, {"photometric": "rgb"}, RGB, 0),
    "12 bits, compressed": (DEEP[..., 0] * 16 + 15, {"compression": "lzw"}, GREY, 0),
    "12 bits, packed": (DEEP[..., 0] * 16, {"bitspersample": 12}, GREY, 0),
    "14 bits, tiled": (DEEP[..., 0] * 64, {"tile": (16, 16), "bigtiff": True}, GREY, 0),
    "16 bits, big-endian": (DEEP[..., 0] * 257, {"byteorder": ">"}, GREY, 0),
    "16 bits, planar": (np.moveaxis(DEEP * 257, 2, 0), AS_PLANES | {"photometric": "rgb"}, RGB, 0),
    "12 bits, zero is white": (4095 - DEEP[..., 0] * 16, {"photometric": "miniswhite"}, GREY, 0),
    "12 bits, sideways": (
        np.rot90(DEEP[..., 0] * 16),
        {"extratags": [(274, "H", 1, 6)]},
        GREY,
        0,
    ),
    "32 bits": (GREY.astype(np.uint32) * 16, {}, GREY, 0),
    "a narrow band": (DEEP[..., 0] * 4 + 29_000, {}, GREY, 30),
    "signed bytes": ((GREY - 128.0).astype(np.int8), {}, GREY, 30),
    "signed": ((GREY * 8.0 - 1000).astype(np.int16), {}, GREY, 30),
    "float colour": (RGB / np.float32(255), {"photometric": "rgb"}, RGB, 0),
    "floats to 255": (GREY.astype(np.float64), {}, GREY, 0),
    "half floats": ((GREY / 255).astype(np.float16), {}, GREY, 0),
    "degrees": (GREY / np.float32(50) + 293, {}, GREY, 30),
    "floats with gaps": (np.where(GREY == 0, np.nan, GREY / np.float32(255)), {}, GREY, 0),
    "-9999 without its tag": (np.where(GREY == 0, -9999, GREY / np.float32(255)), {}, GREY, 0),
    "a value for no data": (
        np.where(GREY == 0, -9999, GREY * 16.0).astype(np.int16),
        {"extratags": [(42113, "s", 0, "-9999")]},
        GREY,
        0,
    ),
    "8 bits as JPEG 2000": (GREY, {"compression": "jpeg2000"}, GREY, 0),
    "8 bits as LERC": (RGB, {"compression": "lerc"}, RGB, 0),
    "8 bits in a big-endian BigTIFF": (RGB, {"bigtiff": True, "byteorder": ">"}, RGB, 0),
    "three bands": (RGB, AS_BANDS, RGB, 0),
    "three planes": (PAGES[:3], AS_PLANES, RGB, 0),
    "a stack of three": (PAGES[:3], {"imagej": True, "metadata": {"axes": "CYX"}}, RGB, 0),
    "a deep stack of two": (PAGES[:2] * np.uint16(16), {"ome": True}, RGB * [1, 1, 0], 0),
    "a padding band": (
        np.dstack([RGB, 0 * GREY]),
        {"photometric": "rgb", "extrasamples": ["unspecified"]},
        RGB,
        0,
    ),
    "deep transparency": (
        np.dstack([DEEP * 16, (GREY > 99) * np.uint16(65535)]),
        {"photometric": "rgb", "extrasamples": ["unassalpha"]},
        np.where(GREY > 99, RGB, 255),
        0,
    ),
}


@pytest.mark.parametrize("name", TIFFS)
def test_a_tiff_keeps_its_picture(name):
    values, options, picture, error = TIFFS[name]
    image = load(values, options=options).labeled.images[0]
    np.testing.assert_allclose(image.astype(int), picture, atol=error, strict=False)
    assert image.shape == picture.shape


def test_one_range_serves_the_whole_set_and_comes_from_the_training_images(capsys):
    save("test/a/3.png", DEEP[..., 0] * 257)
    data = load(DEEP[..., 0] * 4, DEEP[..., 0] * 16, "png", test="test")
    assert data.preparation.value_range == (0, 4095)
    np.testing.assert_array_equal(data.labeled.images, [GREY // 4, GREY])
    assert "Most values lie above --value_range=0,4095" in capsys.readouterr().err


def test_types_that_are_each_filled_keep_their_own_ranges():
    data = load(DEEP[..., 0] * 257, GREY / np.float32(255))
    np.testing.assert_array_equal(data.labeled.images, [GREY, GREY])


def test_each_range_and_framing_has_its_own_cached_pixels():
    flags = [{}, {"value_range": "0,8191"}, {"value_range": "full"}]
    save("set/a/1.tif", DEEP[..., 0] * 16), save("set/b/2.tif", DEEP[..., 0] * 16)
    for given, divisor in zip(flags * 2, [1, 2, 16] * 2, strict=True):
        image = rm.load_data(labeled="set", **given).labeled.images[0]
        np.testing.assert_array_equal(image, GREY // divisor)
    ways = ("crop", "pad", "squash")
    assert (
        len({rm.load_data(labeled="set", image_size=4, framing=w).fingerprint() for w in ways}) == 3
    )


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_full_takes_each_file_s_whole_type_however_little_it_fills(suffix):
    data = load(DEEP[..., 0] * 16, DEEP[..., 0] * 257, suffix, value_range="full")
    np.testing.assert_array_equal(data.labeled.images, [GREY // 16, GREY])
    full = Preparation.from_json(GREY.shape, data.preparation.to_json())
    assert full == data.preparation and full.to_json()["full"]
    dark = save("dark.png", DEEP[..., 0] * 16)
    np.testing.assert_array_equal(decode(dark.read_bytes(), full), GREY // 16)
    floats = save("floats.tif", GREY / np.float32(255 * 16))
    np.testing.assert_allclose(read_images([floats], full)[0], GREY / 16, atol=0.501)


def test_hot_pixels_and_a_stray_image_do_not_widen_the_range_but_a_small_cell_does():
    image = RANDOM.integers(1000, 1200, (100, 100, 1)).astype(np.uint16)
    image[5, 5], image[50, 7], image[9, 9] = 65535, 65535, 0
    low, high = value_range.estimate([value_range.extent(image)] * 99 + [(0, 65535)])
    assert 950 <= low <= 1000 < 1200 <= high <= 1250
    image[20:22, 20:22] = 4000
    assert value_range.estimate([value_range.extent(image)]) == (0, 4095)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_range_of_whole_bits_keeps_the_top_byte(bits):
    values = np.arange(2**bits, dtype=np.uint16)
    np.testing.assert_array_equal(value_range.scaled(values, (0, 2**bits - 1)), values >> bits - 8)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (BANDS, AS_BANDS, "13 bands, and"),
        (PAGES, {"photometric": "minisblack"}, "13 bands in a stack"),
        (BANDS[..., :4], AS_BANDS, "fourth band that is not marked as transparency"),
    ],
)
def test_of_more_than_three_bands_the_user_chooses(values, options, message):
    with pytest.raises(UserError, match=f"{message}.*--bands"):
        load(values, options=options)
    for bands, chosen in (("4,3,1", [3, 2, 0]), ("2", [1])):
        image = rm.load_data(labeled="set", bands=bands).labeled.images[0]
        np.testing.assert_array_equal(image, BANDS[..., chosen])
    with pytest.raises(UserError, match="band 14, and it has only"):
        rm.load_data(labeled="set", bands="14")


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_infrared_that_is_marked_as_transparency_is_pointed_out(suffix, capsys):
    load(np.dstack([RGB, GREY // 2]), suffix=suffix)
    assert "fourth band may not be transparency" in capsys.readouterr().err
    np.testing.assert_array_equal(rm.load_data(labeled="set", bands="1,2,3").labeled.images[0], RGB)
    assert "fourth band" not in capsys.readouterr().err


def test_of_pages_that_form_no_stack_the_first_is_read():
    for name in ("set/a/1.tif", "set/b/2.tif"):
        tifffile.imwrite(save(name, GREY), GREY[:4, :, 0], append=True)
    np.testing.assert_array_equal(rm.load_data(labeled="set").labeled.images[0], GREY)


def test_the_megapixel_limit_counts_every_page_that_is_read(monkeypatch):
    monkeypatch.setattr("remixmatch_tf.images.picture.MAX_PIXELS", 2 * GREY.size)
    path = save("stack.tif", PAGES[:3], photometric="minisblack")
    with pytest.raises(UserError, match="megapixels"):
        read_images([path], RGB.shape)
    chosen = read_images([path], Preparation(GREY.shape, bands=(3,)))
    np.testing.assert_array_equal(chosen[0], BANDS[..., 2:3])


@pytest.mark.parametrize("framing", ["crop", "pad"])
def test_blank_and_faint_images_are_pointed_out(framing, capsys):
    flags = {"suffix": "png", "image_size": 8, "framing": framing}
    load(RGB, np.full_like(RGB, 255), **flags)
    assert "one flat colour is left of 1 of 2 labelled images" in capsys.readouterr().err
    load(RGB // 16, RGB[::-1] // 16, **flags)
    assert "labelled image spans only" in capsys.readouterr().err
    load(RGB, RGB[::-1], **flags)
    assert not capsys.readouterr().err


def test_cropping_over_a_third_is_pointed_out(capsys):
    load(RGB[:4], RGB[4:], "png", image_size=4, framing="crop")
    assert "drops 67% of a typical image" in capsys.readouterr().err
    rm.load_data(labeled="set", image_size=4, framing="squash")
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    "flag", ["value_range=4095", "value_range=9,1", "value_range=0,inf", "bands=0", "bands=1,2,3,4"]
)
def test_malformed_flags_are_refused(flag):
    with pytest.raises(UserError, match=f"--{flag}: give"):
        rm.read_flags(f"--{flag}")
