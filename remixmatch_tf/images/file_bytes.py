"""Reads the fields of a binary file with TensorFlow ops, so that a SavedModel can."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeAlias

import numpy as np
import tensorflow as tf

Position: TypeAlias = int | tf.Tensor

MOST_RECORDS = 2**16
"""A loop takes tens of microseconds a turn, so millions of empty records would stall a server."""


class FileBytes:
    """A file's content, from which numbers can be read inside a TensorFlow graph.

    Positions and numbers are int64. Everything past the end of the file reads as zero.
    """

    def __init__(self, content: tf.Tensor) -> None:
        self.content = content
        self.size = tf.cast(tf.strings.length(content), tf.int64)

    def text(self, start: Position, length: Position) -> tf.Tensor:
        return tf.strings.substr(
            self.content, tf.minimum(self.size, start), tf.cast(length, tf.int64)
        )

    def has(self, start: Position, expected: bytes) -> tf.Tensor:
        return tf.equal(self.text(start, len(expected)), expected)

    def number(self, start: Position, length: int, big_endian: bool = False) -> tf.Tensor:
        """The unsigned integer in `length` bytes."""
        digits = tf.io.decode_raw(self.text(start, length), tf.uint8, fixed_length=length)
        weights = 256 ** np.arange(length, dtype=np.int64)
        return tf.reduce_sum(tf.cast(digits, tf.int64) * (weights[::-1] if big_endian else weights))

    def overwritten(self, start: Position, replacement: bytes) -> "FileBytes":
        rest = self.text(start + len(replacement), self.size)
        return FileBytes(tf.strings.join([self.text(0, start), replacement, rest]))


def walk(
    start: Position,
    end: tf.Tensor,
    following: Callable[[tf.Tensor], tf.Tensor],
    is_wanted: Callable[[tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    """The position of the first wanted record; `end` or more if there is none."""

    def goes_on(at: tf.Tensor) -> tf.Tensor:
        return (at < end) & ~is_wanted(at)

    (position,) = tf.while_loop(
        goes_on,
        lambda at: [following(at)],
        [tf.cast(start, tf.int64)],
        shape_invariants=[tf.TensorShape([])],
        maximum_iterations=MOST_RECORDS,
    )
    refusal = f"The file has over {MOST_RECORDS:,} chunks or padding bytes. Save it again."
    with only_if(~goes_on(position), refusal):
        return tf.identity(position)


def only_if(condition: tf.Tensor, message: str | tf.Tensor) -> AbstractContextManager:
    """The ops made in this context run only after the check has passed."""
    return tf.control_dependencies([tf.debugging.Assert(condition, [message])])


def find_png_chunk(file: FileBytes, kind: bytes) -> tf.Tensor:
    """Where the first chunk of this kind starts; the file's size or more if there is none."""

    def following(at: tf.Tensor) -> tf.Tensor:
        return at + 12 + file.number(at, 4, big_endian=True)

    return walk(8, file.size, following, lambda at: file.has(at + 4, kind))
