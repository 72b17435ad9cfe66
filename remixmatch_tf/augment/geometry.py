"""Ops that move or cover pixels. Positions are integers, so every device finds the same ones."""

import numpy as np
import tensorflow as tf

_FRACTION_BITS = 16  # Pillow's fixed point for nearest-neighbour sampling
_CUTOUT_GREY = 127


def take_pixels(images: tf.Tensor, sources: tf.Tensor) -> tf.Tensor:
    """Fills each output pixel from the same image's pixel number `sources` (N, H, W)."""
    _, height, width, channels = images.shape
    return tf.gather(tf.reshape(images, [-1, height * width, channels]), sources, batch_dims=1)


def rotation(degrees: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """Returns matrices for `warp` that turn anticlockwise about the centre, by whole degrees."""
    # A table, because the last bits of a sine depend on the device.
    angles = np.radians(np.arange(360))
    cos, sin, x, y = np.cos(angles), np.sin(angles), width / 2, height / 2
    table = [cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y]
    return tf.gather(np.stack(table, 1), tf.cast(tf.round(degrees), tf.int32) % 360)


def warp(images: tf.Tensor, matrices: tf.Tensor) -> tf.Tensor:
    """Output (x, y) shows input (ax + by + c, dx + ey + f), or black; `matrices` is (N, 6)."""
    _, height, width, _ = images.shape
    # Pillow maps pixel centres, and folds their half-pixel offset into c and f before rounding.
    centred = tf.reshape(matrices, [-1, 2, 3])
    centred += tf.reduce_sum(centred[:, :, :2], 2, keepdims=True) * [0, 0, 0.5]
    fixed = tf.cast(tf.floor(centred * 2**_FRACTION_BITS + 0.5), tf.int32)
    a, b, c, d, e, f = tf.unstack(tf.reshape(fixed, [-1, 6, 1, 1]), axis=1)
    x, y = _grid(height, width)
    columns = tf.bitwise.right_shift(a * x + (b * y + c), _FRACTION_BITS)
    rows = tf.bitwise.right_shift(d * x + (e * y + f), _FRACTION_BITS)
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    moved = take_pixels(images, tf.where(inside, rows * width + columns, 0))
    return tf.where(inside[..., None], moved, tf.zeros([], images.dtype))


def square(size: tf.Tensor, centre: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """Returns a mask (N, H, W, 1) of the square around pixel `centre`, whose side is even."""
    half = tf.reshape(tf.cast(size, tf.int32) // 2, [-1, 1, 1])
    centre = tf.reshape(centre, [-1, 1, 1])
    x, y = _grid(height, width)
    across, down = x - centre % width, y - centre // width
    return (((across >= -half) & (across < half)) & ((down >= -half) & (down < half)))[..., None]


def cutout(images: tf.Tensor, size: tf.Tensor, centre: tf.Tensor) -> tf.Tensor:
    covered = square(size, centre, *images.shape[1:3])
    return tf.where(covered, tf.constant(_CUTOUT_GREY, tf.uint8), images)


def _grid(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(width, dtype=np.int32), np.arange(height, dtype=np.int32)[:, None]
