"""The weak augmentation: a horizontal flip and a small shift."""

import numpy as np
import tensorflow as tf

from remixmatch_tf.augment.geometry import take_pixels
from remixmatch_tf.support.rng import Key


def flip_and_shift(
    images: tf.Tensor, key: Key, flip: bool, shift: int, wrap: bool = False
) -> tf.Tensor:
    """Mirrors half the images if `flip`, and moves each by up to `shift` pixels on both axes.

    With `wrap`, what leaves at one edge returns at the other. Otherwise a reflection fills the gap.
    """
    if not flip and not shift:
        return images
    count, height, width, _ = images.shape
    rows = _shifted(count, height, shift, wrap, key.fold("rows"))
    columns = _shifted(count, width, shift, wrap, key.fold("columns"))
    if flip:
        mirrored = key.fold("flip").integers([count, 1], 2) > 0
        columns = tf.where(mirrored, width - 1 - columns, columns)
    return _take_grid(images, rows, columns)


# TensorFlow's own gather is slow on slices as small as a pixel.
@tf.function(autograph=False, jit_compile=True)
def _take_grid(images: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    return take_pixels(images, rows[:, :, None] * images.shape[2] + columns[:, None, :])


def _shifted(count: int, side: int, shift: int, wrap: bool, key: Key) -> tf.Tensor:
    """Draws for each image a window on the padded positions along one axis."""
    padded = np.pad(np.arange(side, dtype=np.int32), shift, mode="wrap" if wrap else "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, side)
    return tf.gather(windows, key.integers([count], len(windows)))
