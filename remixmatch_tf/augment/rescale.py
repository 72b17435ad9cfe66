"""Cropping a margin and enlarging the rest, with Pillow's six filters and its integer arithmetic.

Whole-number weights, worked out once in NumPy, keep the result clear of the reduced precision that
GPUs use for matrix products.
"""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

FILTERS = ("lanczos", "bicubic", "bilinear", "box", "hamming", "nearest")
LARGEST_MARGIN = 0.25

_TAPS = 6  # Lanczos, the widest filter, reaches three pixels each way when enlarging
_WEIGHT_BITS = 22


def rescale(images: tf.Tensor, margin: tf.Tensor, method: tf.Tensor) -> tf.Tensor:
    """Cuts the share `margin` from each edge, and enlarges the rest with FILTERS[method]."""

    def stage(step: Callable[[tf.Tensor], tf.Tensor], given: tf.Tensor) -> tf.Tensor:
        """A CPU takes one image at a time, and is three times as fast if XLA fuses no stages.

        It fuses none across a branch, and without a margin there is indeed nothing to do.
        """
        if given.shape[0] != 1:
            return step(given)
        shape = [1, *given.shape[2:0:-1], given.shape[3]] if step is _turned else given.shape
        return tf.cond(margin[0] > 0, lambda: step(given), lambda: tf.reshape(given, shape))

    # Pillow rounds to uint8 between the passes, so their order matters.
    for _ in ("columns", "rows"):
        images = stage(lambda x: _enlarge_down(x, margin, method), stage(_turned, images))
    return images


def _turned(images: tf.Tensor) -> tf.Tensor:
    return tf.transpose(images, [0, 2, 1, 3])


def _enlarge_down(images: tf.Tensor, margin: tf.Tensor, method: tf.Tensor) -> tf.Tensor:
    _, height, width, channels = images.shape
    rows = tf.reshape(images, [-1, height, width * channels])
    all_sources, all_weights = _tables(height)
    pixels = tf.cast(tf.round(margin * height), tf.int32)
    sources = tf.unstack(tf.gather(all_sources, pixels), axis=1)
    weights = tf.unstack(tf.gather_nd(all_weights, tf.stack([pixels, method], 1)), axis=1)
    total = 2 ** (_WEIGHT_BITS - 1)
    for source, weight in zip(sources, weights, strict=True):
        total += weight[..., None] * tf.cast(tf.gather(rows, source, batch_dims=1), tf.int32)
    enlarged = tf.saturate_cast(tf.bitwise.right_shift(total, _WEIGHT_BITS), tf.uint8)
    return tf.reshape(enlarged, [-1, height, width, channels])


@functools.cache
def _tables(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns sources (margin, tap, side) and weights (margin, filter, tap, side) for one axis."""
    margins = np.arange(round(side * LARGEST_MARGIN) + 1)[:, None, None]
    kept = side - 2 * margins
    step = kept / side
    centres = (np.arange(side) + 0.5) * step
    taps = np.floor(centres - 2.5) + np.arange(_TAPS)[:, None]
    offset = taps - centres + 0.5
    far = np.abs(offset)
    # Pillow reaches the nearest pixel by repeated addition, whose rounding settles the ties.
    nearest = np.floor(np.cumsum(step * np.r_[0.5, np.ones(side - 1)], -1))
    kernels = {
        "lanczos": np.sinc(far) * np.sinc(far / 3),
        "bicubic": np.select(
            [far < 1, far < 2], [(1.5 * far - 2.5) * far**2 + 1, -0.5 * (far - 1) * (far - 2) ** 2]
        ),
        "bilinear": np.maximum(1 - far, 0),
        "box": (offset > -0.5) & (offset <= 0.5),
        "hamming": (far < 1) * np.sinc(far) * (0.54 + 0.46 * np.cos(np.pi * far)),
        "nearest": taps == nearest,
    }
    weights = np.stack([kernels[name] * ((taps >= 0) & (taps < kept)) for name in FILTERS], 1)
    weights = np.round(weights / weights.sum(2, keepdims=True) * 2**_WEIGHT_BITS)
    return (margins + np.clip(taps, 0, kept - 1)).astype(np.int32), weights.astype(np.int32)
