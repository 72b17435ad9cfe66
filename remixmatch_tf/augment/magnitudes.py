"""What RandAugment and AutoAugment share: whole-number magnitudes, and uncovered areas in grey."""

import numpy as np
import tensorflow as tf

from remixmatch_tf.augment import geometry, ops
from remixmatch_tf.augment.ops import Edit, Op
from remixmatch_tf.augment.pixels import to_float
from remixmatch_tf.support.rng import Key

LARGEST_MAGNITUDE = 15

# Pillow runs these on RGB only. Dropping the transparency reveals the colour that it hid.
_REVEALING = frozenset({Op.AUTOCONTRAST, Op.EQUALIZE, Op.INVERT, Op.POSTERIZE, Op.SOLARIZE})
_LAST_TRUNCATED = 47


def apply(
    images: tf.Tensor,
    chosen: tf.Tensor,
    magnitudes: tf.Tensor,
    key: Key,
    possible: frozenset[Op],
    static: bool,
) -> tf.Tensor:
    """Applies the ops `chosen` (N, turns), with random signs, taking uint8 to [-1, 1]."""
    count, height, width, _ = images.shape
    negative = key.fold("sign").integers(chosen.shape, 2)
    amounts = tf.gather_nd(_amounts(), tf.stack([chosen, magnitudes, negative], -1))
    centres = key.fold("centre").integers(chosen.shape, height * width)
    images = _truncated(images)
    # The hiding ops leave black or the cutout's grey, so they spoil the white of a second image.
    opacity = white = tf.fill([count, height, width, 1], tf.constant(255, tf.uint8))
    for turn in range(chosen.shape[1]):
        edit = Edit(chosen[:, turn], amounts[:, turn], centres[:, turn])
        images = ops.apply(images, edit, possible, static)
        opacity = ops.apply(opacity, edit, possible & (ops.WARPS | {Op.CUTOUT}), static)
        opacity = tf.where(
            ops.is_among(edit.op, _REVEALING & possible)[:, None, None, None], white, opacity
        )
    return tf.where(opacity == 255, to_float(images), 0.0)


def zero_square(images: tf.Tensor, size: int, key: Key) -> tf.Tensor:
    """Applies the cutout that ends a policy to images in [-1, 1]."""
    if not size:
        return images
    count, height, width, _ = images.shape
    centre = key.integers([count], height * width)
    return tf.where(geometry.square(size, centre, height, width), 0.0, images)


def _truncated(images: tf.Tensor) -> tf.Tensor:
    """Subtracts 1 from the values 1 to 47, as the original's rounding from float32 does."""
    return images - tf.cast((images > 0) & (images <= _LAST_TRUNCATED), tf.uint8)


def _amounts() -> np.ndarray:
    """Returns a table of amounts by op, magnitude and sign."""
    m = np.arange(LARGEST_MAGNITUDE + 1)
    by_op = dict.fromkeys(ops.ENHANCEMENTS, 0.1 + 0.18 * m) | {
        Op.CUTOUT: 2 * m,
        Op.POSTERIZE: 4 - 4 * m // 10,
        Op.ROTATE: 3 * m,
        Op.SHEAR_X: 0.03 * m,
        Op.SHEAR_Y: 0.03 * m,
        Op.SOLARIZE: 256 - 256 * m // 10,
        Op.TRANSLATE_X: m,
        Op.TRANSLATE_Y: m,
    }
    signs = {op: [1, -1] if op in ops.WARPS else [1, 1] for op in Op}
    return np.array([np.outer(by_op.get(op, np.ones(len(m))), signs[op]) for op in Op])
