"""Converts between stored pixels and the networks' range."""

import tensorflow as tf


def to_float(images: tf.Tensor) -> tf.Tensor:
    """Converts uint8 to float32 in [-1, 1]."""
    # Subtracting first leaves XLA no multiply-add to fuse, so compiled code gives the same bits.
    return (tf.cast(images, tf.float32) - 127.5) * (1 / 127.5)


def to_uint8(images: tf.Tensor) -> tf.Tensor:
    """Rounds floats in [-1, 1] to the nearest uint8; values beyond that range saturate."""
    return tf.saturate_cast(tf.round((tf.cast(images, tf.float32) + 1) * 127.5), tf.uint8)
