"""Seeded properties of the parsers that a SavedModel runs on files from strangers."""

import io
import random
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from remixmatch_tf.images import exif
from remixmatch_tf.images.decoding import decode
from remixmatch_tf.images.file_bytes import MOST_RECORDS, FileBytes
from remixmatch_tf.images.picture import MAX_PIXELS

SHAPE = (12, 12, 3)
PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8))
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP")
FILE = tf.TensorSpec([], tf.string)


def saved(format, image=PHOTO, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def in_graph():
    return tf.function(lambda file: decode(file, SHAPE), [FILE], autograph=False)


def exif_block(draw, orientation):
    """The tag, if there is an orientation, at any place among other tags and in any encoding."""
    order, gap = draw.choice("<>"), draw.randbytes(draw.randrange(40))
    tags = draw.sample([x for x in range(0x100, 0x140) if x != 0x112], draw.randrange(12))
    entries = [struct.pack(f"{order}HHIH2x", tag, 3, 1, draw.randrange(9)) for tag in tags]
    kind, layout = draw.choice([(3, "H2x"), (4, "I")])
    own = struct.pack(f"{order}HHI{layout}", 0x112, kind, 1, orientation or 6)
    if orientation:
        entries.insert(draw.randrange(len(entries) + 1), own)
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(gap))
    # What follows the directory, such as a thumbnail's orientation, doesn't count.
    return header + gap + struct.pack(f"{order}H", len(entries)) + b"".join(entries) + own


def with_metadata(format, block, draw):
    """A file with the block among other records, some of which hold a block of their own."""
    decoy = b"\xff\xe1\0\x40Exif\0\0eXIfEXIF" + exif_block(draw, 3)
    bodies = [
        draw.choice([b"", decoy, draw.randbytes(draw.randrange(300))])
        for _ in range(draw.randrange(6))
    ]
    if format == "JPEG":
        records = [(draw.choice([0xE1, 0xE3, 0xED, 0xFE]), body) for body in bodies]
        records.insert(draw.randrange(len(records) + 1), (0xE1, b"Exif\0\0" + block))
        segments = [
            b"\xff" * draw.randrange(1, 4) + struct.pack(">BH", marker, len(body) + 2) + body
            for marker, body in records
        ]
        return b"\xff\xd8" + b"".join(segments) + saved("JPEG")[2:]
    if format == "PNG":
        records = [b"prVt" + body for body in bodies]
        records.insert(draw.randrange(len(records) + 1), b"eXIf" + block)
        chunks = [(len(x) - 4).to_bytes(4) + x + zlib.crc32(x).to_bytes(4) for x in records]
        plain, place = saved("PNG"), draw.choice([33, -12])
        return plain[:place] + b"".join(chunks) + plain[place:]
    records = [(b"PRVT", body) for body in bodies]
    records.insert(
        draw.randrange(len(records) + 1), (b"EXIF", draw.choice([b"", b"Exif\0\0"]) + block)
    )
    chunks = [kind + struct.pack("<I", len(x)) + x + bytes(len(x) % 2) for kind, x in records]
    extended = b"VP8X" + struct.pack("<IIHxHx", 10, 8, 11, 11)
    body = b"WEBP" + extended + saved("WEBP", lossless=True)[12:] + b"".join(chunks)
    return b"RIFF" + struct.pack("<I", len(body)) + body


def damaged(content, draw, within):
    copy = bytearray(content)
    for _ in range(draw.randrange(1, 4)):
        start, length = draw.randrange(within), draw.choice([1, 1, 2, 4])
        new = draw.choice([bytes(length), b"\xff" * length, draw.randbytes(length), b""])
        copy[start : start + length] = new
    return bytes(copy[: draw.choice([None, None, None, draw.randrange(within)])])


def test_numbers_are_read_as_python_reads_them_and_as_zero_past_the_end():
    forms = [(length, order) for length in (1, 2, 3, 4) for order in ("little", "big")]

    @tf.function(input_signature=[FILE, tf.TensorSpec([], tf.int64)], autograph=False)
    def numbers(content, at):
        return tf.stack([FileBytes(content).number(at, n, order == "big") for n, order in forms])

    draw = random.Random(0)
    for _ in range(200):
        content = draw.randbytes(draw.randrange(10))
        at = draw.choice([draw.randrange(12), draw.randrange(12), 2**32 + 1])
        expected = [int.from_bytes(content[at : at + n].ljust(n, b"\0"), x) for n, x in forms]
        assert numbers(content, at).numpy().tolist() == expected


@pytest.mark.parametrize("format", FORMATS[:3])
def test_any_sound_exif_block_turns_the_picture_as_it_says(format, in_graph):
    draw = random.Random(1)
    plain = Image.open(io.BytesIO(saved(format, lossless=True))).copy()
    for _ in range(80):
        orientation = draw.randrange(9)
        plain.getexif()[0x112] = orientation
        content = with_metadata(format, exif_block(draw, orientation), draw)
        np.testing.assert_array_equal(in_graph(content), ImageOps.exif_transpose(plain))


@pytest.mark.parametrize("format", FORMATS[:3])
def test_a_damaged_exif_block_never_costs_the_picture(format, in_graph):
    draw, plain = random.Random(2), in_graph(saved(format, lossless=True))
    turns = {exif.upright(plain, tf.constant(x, tf.int64)).numpy().tobytes() for x in range(1, 9)}
    for _ in range(60):
        block = exif_block(draw, 6)
        content = with_metadata(format, damaged(block, draw, len(block)), draw)
        assert in_graph(content).numpy().tobytes() in turns


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_header_gives_pixels_or_a_refusal(format, in_graph):
    draw, outcomes = random.Random(3), set()
    for _ in range(100):
        try:
            outcomes.add(tuple(in_graph(damaged(saved(format), draw, 60)).shape))
        except tf.errors.InvalidArgumentError:
            outcomes.add("refused")
    assert outcomes == {SHAPE, "refused"}


@pytest.mark.parametrize("format", FORMATS)
def test_any_size_over_the_limit_is_refused_by_the_header_alone(format, in_graph):
    draw, content = random.Random(4), bytearray(saved(format))
    place, layout, most = {
        "JPEG": (content.find(b"\xff\xc0") + 5, ">HH", 65_500),
        "PNG": (16, ">II", 2**32),
        "WEBP": (26, "<HH", 2**14),
        "GIF": (6, "<HH", 2**16),
        "BMP": (18, "<ii", 2**31),
    }[format]
    for _ in range(20):
        width = draw.randrange(MAX_PIXELS // (most - 2) + 1, most)
        least = MAX_PIXELS // width + 1
        height = draw.choice([least, draw.randrange(least, most)])
        struct.pack_into(layout, content, place, width, height)
        with pytest.raises(tf.errors.InvalidArgumentError, match="120 megapixels"):
            in_graph(bytes(content))


@pytest.mark.slow
def test_endless_empty_records_are_refused(in_graph):
    content = b"\xff\xd8" + b"\xff\xfe\0\2" * (MOST_RECORDS + 1) + saved("JPEG")[2:]
    with pytest.raises(tf.errors.InvalidArgumentError, match="chunks or padding"):
        in_graph(content)
