"""`fit`, and that Pillow's and TensorFlow's readers both give what a viewer shows."""

import io
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from remixmatch_tf.images import decoding, file_reader, image_files
from remixmatch_tf.images.decoding import decode, fit
from remixmatch_tf.images.image_files import read_images
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.support.errors import UserError

NATIVE = (22, 30, 3)
SMALL_GREY = (7, 9, 1)

RANDOM = np.random.default_rng(0)
PHOTO = Image.fromarray(RANDOM.integers(0, 256, (3, 4, 3), np.uint8)).resize((30, 22))
RGB = np.asarray(PHOTO)
GREY = PHOTO.convert("L")
PALETTE = PHOTO.quantize(60)
FEW_COLORS = PHOTO.quantize(12)
BILEVEL = PHOTO.convert("1")
ALPHA = RANDOM.integers(0, 256, (22, 30, 1), np.uint8)
RGBA = Image.fromarray(np.dstack([RGB, ALPHA]))
GREY_ALPHA = Image.fromarray(np.dstack([GREY, ALPHA]))
DEEP_GREY = np.asarray(GREY).astype(np.uint16) * 257


def saved(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def rgb(image):
    return np.asarray(image.convert("RGB"))


def on_white(color, alpha):
    return np.round(rgb(color) * (alpha / 255) + (255 - alpha))


def keyed_out(image, key):
    """The image with white wherever its stored value is `key`."""
    matches = (np.atleast_3d(image) == key).all(axis=2, keepdims=True)
    assert matches.any()
    return np.where(matches, 255, rgb(image))


def exif_block(orientation, order="<", kind="H"):
    maker = struct.pack(f"{order}HHI4s", 0x010F, 2, 4, b"Cam\0")
    tag = struct.pack(f"{order}HHI{kind}", 0x0112, {"H": 3, "I": 4}[kind], 1, orientation)
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, 2)
    return b"Exif\0\0" + header + maker + tag.ljust(12, b"\0") + bytes(4)


def as_stored(orientation):
    """PHOTO as a camera would store it, by the EXIF standard's table."""
    mirrored = {1: RGB, 2: RGB[:, ::-1], 3: RGB[::-1, ::-1], 4: RGB[::-1]}
    if orientation in mirrored:
        return Image.fromarray(mirrored[orientation])
    return Image.fromarray(mirrored[orientation - 4].swapaxes(0, 1))


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def jpeg_segment(marker, body):
    return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body


def after_start(jpeg, *segments):
    return jpeg[:2] + b"".join(segments) + jpeg[2:]


def before_end(png, chunk):
    return png[:-12] + chunk + png[-12:]


def patched(content, position, layout, *values):
    copy = bytearray(content)
    struct.pack_into(layout, copy, position, *values)
    return bytes(copy)


def masked_bmp(stored, masks):
    """A top-down 32-bit BMP with a version 4 header, as editors save transparency."""
    info = struct.pack("<IiiHHI20x4I", 108, 30, -22, 1, 32, 3, *masks).ljust(108, b"\0")
    return b"BM" + struct.pack("<I4xI", 122 + stored.size, 122) + info + stored.tobytes()


def two_bit_png():
    bits = np.unpackbits(np.atleast_3d(GREY), axis=2)[..., :2].reshape(22, 60)
    rows = np.pad(np.packbits(bits, axis=1), [(0, 0), (1, 0)])
    header = png_chunk(b"IHDR", struct.pack(">IIB4x", 30, 22, 2))
    pixels = png_chunk(b"IDAT", zlib.compress(rows.tobytes()))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + png_chunk(b"IEND", b"")


SIDEWAYS = saved(as_stored(6), "JPEG", quality=100, subsampling=0)
FRAMES = {"save_all": True, "append_images": [PALETTE.rotate(180)]}
BGRA = np.asarray(RGBA)[..., [2, 1, 0, 3]]
OS2_BMP = b"BM" + struct.pack("<I4xIIHHHH", 2050, 26, 12, 30, 22, 1, 24) + saved(PHOTO, "BMP")[54:]
TEXT = b"Comment\0\0" + zlib.compress(b"x" * 3_000_000)
FIRST_COLOR = tuple(RGB[0, 0].tolist())
FIRST_GREY = int(np.asarray(GREY)[0, 0])

# name: (the file, what a viewer shows, the mean error that its compression allows)
BOTH_READERS = {
    "jpeg": (saved(PHOTO, "JPEG", quality=95), RGB, 5),
    "progressive jpeg": (saved(PHOTO, "JPEG", quality=95, progressive=True), RGB, 5),
    "4:2:2 jpeg": (saved(PHOTO, "JPEG", quality=95, subsampling=1), RGB, 5),
    "grey jpeg": (saved(GREY, "JPEG", quality=95), rgb(GREY), 2),
    "cmyk jpeg": (saved(PHOTO.convert("CMYK"), "JPEG", quality=95), RGB, 2),
    "cmyk jpeg with black": (
        saved(Image.frombytes("CMYK", (30, 22), np.dstack([255 - RGB, GREY])), "JPEG", quality=95),
        RGB * (1 - rgb(GREY) / 255),
        2,
    ),
    "cmyk jpeg without Adobe's inversion": (
        saved(
            Image.frombytes("CMYK", (30, 22), np.dstack([RGB, np.full_like(ALPHA, 255)])),
            "JPEG",
            quality=95,
        ).replace(b"Adobe", b"Other"),
        RGB,
        2,
    ),
    "jpeg with a second picture": (
        saved(
            as_stored(6), "MPO", quality=95, exif=exif_block(6), save_all=True, append_images=[GREY]
        ),
        RGB,
        5,
    ),
    "big-endian exif": (after_start(SIDEWAYS, jpeg_segment(0xE1, exif_block(6, ">"))), RGB, 2),
    "32-bit orientation": (
        after_start(SIDEWAYS, jpeg_segment(0xE1, exif_block(6, ">", "I"))),
        RGB,
        2,
    ),
    "exif after xmp, a comment and padding": (
        after_start(
            SIDEWAYS,
            jpeg_segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0<x/>"),
            jpeg_segment(0xFE, jpeg_segment(0xE1, exif_block(3))),
            b"\xff\xff",
            jpeg_segment(0xE1, exif_block(6)),
        ),
        RGB,
        2,
    ),
    "orientation left in xmp": (
        saved(PHOTO, "JPEG", quality=95, xmp=b'tiff:Orientation="6"'),
        RGB,
        5,
    ),
    "orientation out of range": (saved(PHOTO, "PNG", exif=exif_block(9)), RGB, 0),
    "exif cut short": (saved(PHOTO, "JPEG", quality=95, exif=exif_block(6)[:20]), RGB, 5),
    "exif of rubbish": (saved(PHOTO, "JPEG", quality=95, exif=b"Exif\0\0rubbish!!"), RGB, 5),
    "png": (saved(PHOTO, "PNG"), RGB, 0),
    "grey png": (saved(GREY, "PNG"), rgb(GREY), 0),
    "1-bit png": (saved(BILEVEL, "PNG"), rgb(BILEVEL), 0),
    "2-bit grey png": (two_bit_png(), rgb(GREY) // 64 * 85, 0),
    "4-bit palette png": (saved(FEW_COLORS, "PNG", bits=4), rgb(FEW_COLORS), 0),
    "4-bit png with a key": (
        saved(FEW_COLORS, "PNG", bits=4, transparency=5),
        keyed_out(FEW_COLORS, 5),
        0,
    ),
    "palette png": (saved(PALETTE, "PNG"), rgb(PALETTE), 0),
    "16-bit grey png": (saved(Image.fromarray(DEEP_GREY), "PNG"), rgb(GREY), 0),
    "16-bit png": (tf.io.encode_png(RGB.astype(np.uint16) * 257).numpy(), RGB, 0),
    "16-bit png with alpha": (
        tf.io.encode_png(np.asarray(GREY_ALPHA).astype(np.uint16) * 257).numpy(),
        on_white(GREY, ALPHA),
        0,
    ),
    "png with alpha": (saved(RGBA, "PNG"), on_white(PHOTO, ALPHA), 0),
    "grey png with alpha": (saved(GREY_ALPHA, "PNG"), on_white(GREY, ALPHA), 0),
    "palette png with a key": (saved(PALETTE, "PNG", transparency=5), keyed_out(PALETTE, 5), 0),
    "png with a key": (
        saved(PHOTO, "PNG", transparency=FIRST_COLOR),
        keyed_out(PHOTO, FIRST_COLOR),
        0,
    ),
    "grey png with a key": (
        saved(GREY, "PNG", transparency=FIRST_GREY),
        keyed_out(GREY, FIRST_GREY),
        0,
    ),
    "16-bit png with a key": (
        saved(Image.fromarray(DEEP_GREY), "PNG", transparency=FIRST_GREY * 257),
        keyed_out(GREY, FIRST_GREY),
        0,
    ),
    "png with late exif": (
        before_end(saved(as_stored(8), "PNG"), png_chunk(b"eXIf", exif_block(8)[6:])),
        RGB,
        0,
    ),
    "png with megabytes of text": (
        saved(PHOTO, "PNG")[:33] + png_chunk(b"zTXt", TEXT) + saved(PHOTO, "PNG")[33:],
        RGB,
        0,
    ),
    "sideways png with megabytes of late text": (
        before_end(saved(as_stored(6), "PNG", exif=exif_block(6)), png_chunk(b"zTXt", TEXT)),
        RGB,
        0,
    ),
    "png with a huge colour profile": (
        saved(RGBA, "PNG", icc_profile=bytes(9_000_000)),
        on_white(PHOTO, ALPHA),
        0,
    ),
    "png with a huge plain comment": (
        saved(PHOTO, "PNG")[:33]
        + png_chunk(b"tEXt", b"a\0" + b"x" * 9_000_000)
        + saved(PHOTO, "PNG")[33:],
        RGB,
        0,
    ),
    "dark 16-bit png that was widened from 8 bits": (
        saved(Image.fromarray(DEEP_GREY // 2570 * 257), "PNG"),
        rgb(GREY) // 10,
        0,
    ),
    "animated png": (saved(PHOTO, "PNG", save_all=True, append_images=[PHOTO.rotate(180)]), RGB, 0),
    "webp": (saved(PHOTO, "WEBP", quality=95), RGB, 6),
    "lossless webp": (saved(PHOTO, "WEBP", lossless=True), RGB, 0),
    "webp with alpha": (saved(RGBA, "WEBP", quality=95), on_white(PHOTO, ALPHA), 5),
    "animated webp": (saved(PHOTO, "WEBP", lossless=True, **FRAMES), RGB, 0),
    "gif": (saved(PALETTE, "GIF"), rgb(PALETTE), 0),
    "grey gif": (saved(GREY, "GIF"), rgb(GREY), 0),
    "animated gif": (saved(PALETTE, "GIF", loop=0, **FRAMES), rgb(PALETTE), 0),
    "transparent gif": (
        saved(PALETTE, "GIF", transparency=5, comment="!" * 300, loop=0, **FRAMES),
        keyed_out(PALETTE, 5),
        0,
    ),
    "transparent gif with a local palette": (
        saved(PALETTE, "GIF", transparency=5, include_color_table=True, optimize=False),
        keyed_out(PALETTE, 5),
        0,
    ),
    "gif with a comment that looks like transparency": (
        saved(PALETTE, "GIF", comment=b"\0!\xf9\4\1\0\0\5\0,"),
        rgb(PALETTE),
        0,
    ),
    "bmp": (saved(PHOTO, "BMP"), RGB, 0),
    "bmp with trailing bytes": (saved(PHOTO, "BMP") + b"\0\0", RGB, 0),
    "grey bmp": (saved(GREY, "BMP"), rgb(GREY), 0),
    "palette bmp": (saved(PALETTE, "BMP"), rgb(PALETTE), 0),
    "bmp with a spare byte": (masked_bmp(BGRA, [0xFF0000, 0xFF00, 0xFF, 0]), RGB, 0),
    "bmp with alpha": (
        masked_bmp(BGRA, [0xFF0000, 0xFF00, 0xFF, 0xFF000000]),
        on_white(PHOTO, ALPHA),
        0,
    ),
    "bmp with a spare byte and no masks": (patched(masked_bmp(BGRA, [0] * 4), 30, "<I", 0), RGB, 0),
}
for orientation in range(1, 9):
    for format, options, error in [
        ("JPEG", {"quality": 95}, 5),
        ("PNG", {}, 0),
        ("WEBP", {"lossless": True}, 0),
    ]:
        content = saved(as_stored(orientation), format, exif=exif_block(orientation), **options)
        BOTH_READERS[f"{format.lower()} in orientation {orientation}"] = (content, RGB, error)

PILLOW_ALONE = {
    "1-bit bmp": (saved(BILEVEL, "BMP"), rgb(BILEVEL), 0),
    "bmp with other masks": (
        masked_bmp(np.asarray(RGBA)[..., ::-1], [0xFF000000, 0xFF0000, 0xFF00, 0]),
        RGB,
        0,
    ),
    "os/2 bmp": (OS2_BMP, RGB, 0),
    "avif": (saved(PHOTO, "AVIF", quality=95), RGB, 6),
    "sideways avif": (saved(as_stored(6), "AVIF", quality=95, exif=exif_block(6)), RGB, 6),
    "ppm": (saved(PHOTO, "PPM"), RGB, 0),
    "pgm": (saved(GREY, "PPM"), rgb(GREY), 0),
    "pbm": (saved(BILEVEL, "PPM"), rgb(BILEVEL), 0),
    "16-bit pgm": (saved(Image.fromarray(DEEP_GREY), "PPM"), rgb(GREY), 0),
    "12-bit ppm with a comment": (
        b"P6\n# 1 2\n30 22\n4095\n" + (RGB.astype(np.uint16) * 16).astype(">u2").tobytes(),
        RGB,
        0,
    ),
    "10-bit pgm as text": (
        b"P2 30 22 1023\n" + b"\n".join(b"%d" % (4 * v) for v in GREY.tobytes()),
        rgb(GREY),
        0,
    ),
    "tiff": (saved(PHOTO, "TIFF"), RGB, 0),
    "lzw tiff with alpha": (saved(RGBA, "TIFF", compression="tiff_lzw"), on_white(PHOTO, ALPHA), 0),
    "jpeg tiff": (saved(PHOTO, "TIFF", compression="jpeg", quality=95), RGB, 5),
    "grey tiff with alpha": (saved(GREY_ALPHA, "TIFF"), on_white(GREY, ALPHA), 0),
    "palette tiff": (saved(PALETTE, "TIFF"), rgb(PALETTE), 0),
    "fax tiff": (saved(BILEVEL, "TIFF", compression="group4"), rgb(BILEVEL), 0),
    "cmyk tiff": (saved(PHOTO.convert("CMYK"), "TIFF"), RGB, 0),
    "lab tiff": (saved(PHOTO.convert("LAB"), "TIFF"), RGB, 2),
    "tiff of two pages": (saved(PHOTO, "TIFF", **FRAMES), RGB, 0),
    "16-bit tiff": (saved(Image.fromarray(DEEP_GREY), "TIFF"), rgb(GREY), 0),
    "big-endian 16-bit tiff": (
        saved(Image.fromarray(DEEP_GREY.astype(">u2")), "TIFF"),
        rgb(GREY),
        0,
    ),
    "16-bit tiff where zero is white": (
        saved(Image.fromarray(~DEEP_GREY), "TIFF", tiffinfo={262: 0}),
        rgb(GREY),
        0,
    ),
    "float tiff": (saved(Image.fromarray(DEEP_GREY / np.float32(65535)), "TIFF"), rgb(GREY), 0),
}
for orientation in (3, 6):
    for compression in ("raw", "tiff_lzw"):
        stored = as_stored(orientation).convert("L")
        content = saved(stored, "TIFF", tiffinfo={274: orientation}, compression=compression)
        PILLOW_ALONE[f"{compression} tiff in orientation {orientation}"] = (content, rgb(GREY), 0)


def png_claiming(width, height):
    png = saved(PHOTO, "PNG")
    return png[:8] + png_chunk(b"IHDR", struct.pack(">II", width, height) + png[24:29]) + png[33:]


def jpeg_claiming(width, height):
    jpeg = saved(PHOTO, "JPEG")
    return patched(jpeg, jpeg.index(b"\xff\xc0") + 5, ">HH", height, width)


# Only the headers are large: a reader that began to decode would call these files damaged.
OVERSIZED = {
    "png": png_claiming(12_000, 10_001),
    "png past Pillow's own limit": png_claiming(100_000, 100_000),
    "jpeg": jpeg_claiming(12_000, 10_001),
    "gif": patched(saved(PALETTE, "GIF"), 6, "<HH", 12_000, 10_001),
    "bmp": patched(saved(PHOTO, "BMP"), 18, "<ii", 12_000, -10_001),
    "webp": patched(saved(PHOTO, "WEBP"), 26, "<HH", 12_000, 10_001),
    "lossless webp": patched(
        saved(PHOTO, "WEBP", lossless=True), 21, "<I", 11_999 + (10_000 << 14)
    ),
    "animated webp": patched(saved(PHOTO, "WEBP", **FRAMES), 24, "<HxHx", 11_999, 10_000),
}


@pytest.fixture(scope="module")
def in_graph():
    spec = [tf.TensorSpec([], tf.string)]
    return {
        shape: tf.function(
            lambda file, shape=shape: decode(file, shape), autograph=False
        ).get_concrete_function(*spec)
        for shape in (NATIVE, SMALL_GREY)
    }


@pytest.fixture
def with_pillow(tmp_path):
    def read(content, shape):
        (tmp_path / "image.jpg").write_bytes(content)  # the content decides, not the name
        return read_images([tmp_path / "image.jpg"], shape)[0]

    return read


@pytest.mark.parametrize("name", [*BOTH_READERS, *PILLOW_ALONE])
def test_files_give_what_a_viewer_shows(name, with_pillow):
    content, shown, error = (BOTH_READERS | PILLOW_ALONE)[name]
    assert np.abs(with_pillow(content, NATIVE).astype(float) - shown).mean() <= error


@pytest.mark.parametrize("name", BOTH_READERS)
def test_both_readers_give_identical_pixels(name, with_pillow, in_graph):
    content = BOTH_READERS[name][0]
    for shape, decode_file in in_graph.items():
        np.testing.assert_array_equal(
            decode_file(tf.constant(content)), with_pillow(content, shape)
        )


@pytest.mark.parametrize(
    "content",
    [
        *(pytest.param(case[0], id=name) for name, case in PILLOW_ALONE.items()),
        pytest.param(patched(saved(PALETTE, "GIF"), 6, "<HH", 40, 40), id="gif with bare canvas"),
        pytest.param(b"<html>404</html>", id="text"),
    ],
)
def test_the_graph_refuses_what_it_would_misread(content, in_graph):
    with pytest.raises(tf.errors.InvalidArgumentError, match="Save it as PNG or JPEG"):
        in_graph[NATIVE](tf.constant(content))


@pytest.mark.parametrize("name", ["jpeg", "png", "webp", "gif", "bmp"])
def test_both_readers_refuse_half_a_file(name, with_pillow, in_graph):
    content = BOTH_READERS[name][0]
    with pytest.raises(UserError, match=r"image\.jpg"):
        with_pillow(content[: len(content) * 3 // 4], NATIVE)
    with pytest.raises(tf.errors.InvalidArgumentError):
        in_graph[NATIVE](tf.constant(content[: len(content) * 3 // 4]))


@pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("name", OVERSIZED)
def test_both_readers_refuse_too_many_pixels_before_decoding(name, with_pillow, in_graph):
    with pytest.raises(UserError, match="120 megapixels"):
        with_pillow(OVERSIZED[name], NATIVE)
    with pytest.raises(tf.errors.InvalidArgumentError, match="120 megapixels"):
        in_graph[NATIVE](tf.constant(OVERSIZED[name]))


@pytest.mark.parametrize("values", [DEEP_GREY.astype(np.int32), DEEP_GREY.astype(np.float32)])
def test_values_without_an_agreed_range_are_refused(values, with_pillow):
    with pytest.raises(UserError, match=r"no agreed black and white.*--value_range"):
        with_pillow(saved(Image.fromarray(values), "TIFF"), NATIVE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "file is empty"),
        (saved(PHOTO, "TIFF"), "format is TIFF"),
        (saved(PHOTO, "AVIF"), "format is AVIF"),
        (b"\0\0\0\x18ftypheic", "format is HEIC"),
        (saved(PHOTO, "PPM"), "format is PPM or PGM"),
        (saved(PHOTO, "JPEG2000"), "format is JPEG 2000"),
        (bytes(128) + b"DICM", "format is DICOM"),
        (b"<!DOCTYPE html>", "format is HTML"),
        (b"hello", "not a JPEG, PNG, WebP, GIF or BMP image"),
        (OS2_BMP, "Windows BMP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_graph_names_the_true_cause(content, cause, in_graph):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        in_graph[NATIVE](tf.constant(content))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "an empty file"),
        (b"<html>404</html>", "format, HTML"),
        (bytes(128) + b"DICM", "format, DICOM"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"II*\0" + bytes(20), "damaged TIFF"),
        (b"P5 30 22 4095 " + bytes(100), "damaged"),
        (b"P5 12000 10001 4095 ", "120 megapixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_commands_name_the_true_cause(content, cause, with_pillow):
    with pytest.raises(UserError, match=cause):
        with_pillow(content, NATIVE)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "jpeg"])
def test_half_a_tiff_is_refused(compression, with_pillow):
    content = saved(PHOTO, "TIFF", compression=compression)
    with pytest.raises(UserError, match="damaged"):
        with_pillow(content[: len(content) // 2], NATIVE)


def test_a_heic_photo_is_read_upright(with_pillow, golden):
    pytest.importorskip("pi_heif")
    pixels = with_pillow((golden / "sideways.heic").read_bytes(), (48, 32, 3))
    quarters = [[(220, 30, 30), (30, 220, 30)], [(30, 30, 220), (200, 200, 200)]]
    np.testing.assert_allclose(pixels[12::24, 8::16], quarters, atol=6)


def test_a_grey_heic_of_10_bits_runs_from_black_to_white(with_pillow, golden):
    pytest.importorskip("pi_heif")
    pixels = with_pillow((golden / "grey_10_bits.heic").read_bytes(), (16, 50, 1))
    np.testing.assert_allclose(pixels[8, :, 0], np.linspace(0, 255, 50), atol=3)


def test_heic_without_its_extra_says_what_to_install(with_pillow, golden, monkeypatch):
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    with pytest.raises(UserError, match=r"HEIC file.*pip install .*\[heic\]"):
        with_pillow((golden / "sideways.heic").read_bytes(), NATIVE)


def test_padding_and_squashing_keep_both_ends_of_a_strip():
    strip = np.zeros((20, 80, 1), np.uint8)
    strip[:, :20], strip[:, -20:] = 200, 100
    assert fit(strip, (8, 8, 1)).numpy().max() == 0
    squashed, padded = (fit(strip, (8, 8, 1), way).numpy()[..., 0] for way in ("squash", "pad"))
    np.testing.assert_array_equal(squashed[:, [0, 4, 7]], [[200, 0, 100]] * 8)
    np.testing.assert_array_equal(padded[3:5, [0, 4, 7]], [[200, 0, 100]] * 2)
    assert set(padded[:3].flat) == set(padded[5:].flat) == {128}
    upright = fit(strip.swapaxes(0, 1)[None], (8, 8, 1), "pad")
    np.testing.assert_allclose(upright[0, ..., 0], padded.T.astype(int), atol=1)


@pytest.mark.parametrize(
    "preparation",
    [
        Preparation((9, 9, 3), "pad", (1000, 50_000), (3, 1)),
        Preparation((9, 9, 1), "squash", (-7.5, 40_000.25)),
    ],
    ids=["pad", "squash"],
)
def test_both_readers_prepare_alike(preparation, with_pillow):
    spec = [tf.TensorSpec([], tf.string)]
    in_graph = tf.function(lambda file: decode(file, preparation), spec, autograph=False)
    for name, (content, _, _) in BOTH_READERS.items():
        expected = with_pillow(content, preparation)
        np.testing.assert_array_equal(in_graph(content), expected, err_msg=name)


@pytest.mark.parametrize("values", [DEEP_GREY >> 4, DEEP_GREY // 50 + 30_000])
def test_without_a_range_both_readers_refuse_what_would_be_flat(values, with_pillow, in_graph):
    content = saved(Image.fromarray(values), "PNG")
    with pytest.raises(UserError, match=r"fill little of 0 to 65535.*--value_range"):
        with_pillow(content, NATIVE)
    with pytest.raises(tf.errors.InvalidArgumentError, match="fill little of 0 to 65535"):
        in_graph[NATIVE](tf.constant(content))


def test_decode_works_eagerly():
    content, shown, _ = BOTH_READERS["png in orientation 6"]
    np.testing.assert_array_equal(decode(content, NATIVE), shown)


def test_fit_changes_nothing_when_the_shape_matches():
    noise = np.random.default_rng(1).integers(0, 256, NATIVE, np.uint8)
    any_shape = tf.function(lambda x: fit(x, NATIVE), [tf.TensorSpec([None] * 3, tf.uint8)])
    np.testing.assert_array_equal(fit(noise, NATIVE), noise)
    np.testing.assert_array_equal(any_shape(noise), noise)


def test_fit_crops_the_centre():
    np.testing.assert_array_equal(fit(RGB, (22, 22, 3)), RGB[:, 4:26])
    np.testing.assert_array_equal(fit(RGB, (10, 30, 3)), RGB[6:16])


@pytest.mark.parametrize("side", [5, 11, 50])
def test_fit_resizes_as_pillow_does(side):
    noise = np.random.default_rng(2).integers(0, 256, NATIVE, np.uint8)
    expected = Image.fromarray(noise[:, 4:26]).resize((side, side), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(fit(noise, (side, side, 3)), np.asarray(expected, float), atol=1)


def test_fit_converts_between_grey_and_rgb():
    np.testing.assert_array_equal(fit(RGB, (22, 30, 1))[..., 0], GREY)
    np.testing.assert_array_equal(fit(np.atleast_3d(GREY), NATIVE), rgb(GREY))


@pytest.mark.parametrize("size", [(1, 1), (1, 500), (500, 1)])
def test_fit_takes_slivers(size):
    fitted = fit(np.full((*size, 3), 255, np.uint8), (4, 16, 3))
    np.testing.assert_array_equal(fitted, np.full((4, 16, 3), 255))


def test_fit_treats_a_batch_as_its_images():
    batch = np.stack([RGB, RGB[::-1]])
    np.testing.assert_array_equal(fit(batch, SMALL_GREY), [fit(x, SMALL_GREY) for x in batch])
    assert fit(batch[:0], SMALL_GREY).shape == (0, *SMALL_GREY)


@pytest.mark.parametrize(
    ("size", "ratio"), [((23, 40), 1), ((40, 24), 2), ((95, 201), 4), ((403, 301), 8)]
)
@pytest.mark.parametrize(
    ("mode", "options"),
    [("RGB", {"exif": exif_block(6)}), ("RGB", {"progressive": True}), ("L", {}), ("CMYK", {})],
)
def test_both_readers_reduce_a_large_jpeg_alike(size, ratio, mode, options):
    noise = np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8)
    content = saved(Image.fromarray(noise).resize(size).convert(mode), "JPEG", **options)
    whole, reduced = (Preparation((8, 8, 3), "squash", reduces_jpegs=x) for x in (False, True))
    picture = file_reader.read(Path("a.jpg"), (), content, reduced.jpeg_side)
    assert min(picture.values.shape[:2]) == -(-min(size) // ratio)
    pixels = image_files.read_content(content, "a.jpg", reduced)
    np.testing.assert_array_equal(decoding.decode(content, reduced), pixels)
    assert (
        np.abs(pixels.astype(int) - image_files.read_content(content, "a.jpg", whole)).mean() < 12
    )
