"""Cropping a margin and enlarging the rest, with Pillow's six filters and its integer arithmetic.

Whole-number weights, worked out once in NumPy, keep the result clear of the reduced precision that
GPUs use for matrix products.
"""

import functools

import numpy as np
import tensorflow as tf

FILTERS = ("lanczos", "bicubic", "bilinear", "box", "hamming", "nearest")
LARGEST_MARGIN = 0.25

_TAPS = 6  # Lanczos, the widest filter, reaches three pixels each way when enlarging
_WEIGHT_BITS = 22


def rescale(images: tf.Tensor, margin: tf.Tensor, method: tf.Tensor) -> tf.Tensor:
    """Cuts the share `margin` from each edge, and enlarges the rest with FILTERS[method]."""
    for axis in (2, 1):  # Pillow rounds to uint8 between the passes, so their order matters
        images = _enlarge(images, margin, method, axis)
    return images


def _enlarge(images: tf.Tensor, margin: tf.Tensor, method: tf.Tensor, axis: int) -> tf.Tensor:
    side = images.shape[axis]
    all_sources, all_weights = _tables(side)
    pixels = tf.cast(tf.round(margin * side), tf.int32)
    sources = tf.gather(all_sources, pixels)
    weights = tf.gather_nd(all_weights, tf.stack([pixels, method], 1))
    weights = tf.reshape(weights, [-1, _TAPS, *([side, 1] if axis == 1 else [1, side]), 1])
    total = 2 ** (_WEIGHT_BITS - 1)
    for source, weight in zip(
        tf.unstack(sources, axis=1), tf.unstack(weights, axis=1), strict=True
    ):
        total += weight * tf.cast(tf.gather(images, source, axis=axis, batch_dims=1), tf.int32)
    return tf.saturate_cast(tf.bitwise.right_shift(total, _WEIGHT_BITS), tf.uint8)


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
