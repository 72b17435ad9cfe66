"""Finds and applies an image file's EXIF orientation with TensorFlow ops.

TensorFlow's decoders ignore the tag, and phones store most upright photos sideways.
"""

import tensorflow as tf

from remixmatch_tf.images.file_bytes import FileBytes, find_png_chunk, walk

_ORIENTATION_TAG = 0x0112
_PREFIX = b"Exif\0\0"
_DIRECTORY_ENTRY_BYTES = 12


def in_jpeg(file: FileBytes) -> tf.Tensor:
    """The EXIF block of a JPEG file, with whatever follows it; empty if there is none."""

    def is_exif(at: tf.Tensor) -> tf.Tensor:
        return file.has(at, b"\xff\xe1") & file.has(at + 4, _PREFIX)

    def following(at: tf.Tensor) -> tf.Tensor:
        after_segment = at + 2 + file.number(at + 2, 2, big_endian=True)
        after_segment = tf.where(file.has(at, b"\xff\xda"), file.size, after_segment)  # pixels
        is_marker = file.has(at, b"\xff") & ~file.has(at + 1, b"\xff")
        return tf.where(is_marker, after_segment, at + 1)

    return file.text(walk(2, file.size, following, is_exif) + 4, file.size)


def in_png(file: FileBytes) -> tf.Tensor:
    return file.text(find_png_chunk(file, b"eXIf") + 8, file.size)


def in_webp(file: FileBytes) -> tf.Tensor:
    def following(at: tf.Tensor) -> tf.Tensor:
        return at + 8 + (file.number(at + 4, 4) + 1) // 2 * 2

    chunk = walk(12, file.size, following, lambda at: file.has(at, b"EXIF"))
    return file.text(chunk + 8, file.size)


def orientation(block: tf.Tensor) -> tf.Tensor:
    """The tag's value in an EXIF block: 2 to 8 if the pixels need turning or mirroring."""
    prefixed = FileBytes(block)
    start = tf.cast(prefixed.has(0, _PREFIX), tf.int64) * len(_PREFIX)
    tiff = FileBytes(prefixed.text(start, prefixed.size))
    big_endian = tiff.has(0, b"MM")

    def number(at: int | tf.Tensor, length: int) -> tf.Tensor:
        return tf.where(big_endian, tiff.number(at, length, True), tiff.number(at, length))

    directory = number(4, 4)
    end = directory + 2 + number(directory, 2) * _DIRECTORY_ENTRY_BYTES
    entry = walk(
        directory + 2,
        end,
        lambda at: at + _DIRECTORY_ENTRY_BYTES,
        lambda at: tf.equal(number(at, 2), _ORIENTATION_TAG),
    )
    is_long = tf.equal(number(entry + 2, 2), 4)  # against the standard, but some cameras do
    value = tf.where(is_long, number(entry + 8, 4), number(entry + 8, 2))
    return tf.where((big_endian | tiff.has(0, b"II")) & (entry < end), value, 1)


def upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """Undoes `orientation` on pixels of shape (height, width, channels)."""

    def among(*values: int) -> tf.Tensor:
        return tf.reduce_any(tf.equal(orientation, tf.constant(values, tf.int64)))

    turned = tf.cond(among(5, 6, 7, 8), lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    mirrored_axes = tf.where(tf.stack([among(3, 4, 7, 8), among(2, 3, 6, 7)]))[:, 0]
    return tf.reverse(turned, tf.cast(mirrored_axes, tf.int32))
