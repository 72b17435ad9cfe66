"""Ops that change pixel values, uint8 to uint8, in integers so that every device agrees."""

import numpy as np
import tensorflow as tf

_BLEND_BITS = 20
_LUMA_WEIGHTS = (19595, 38470, 7471)  # ITU-R 601, in 65536ths


def blend(images: tf.Tensor, targets: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
    """Moves `share` of the way to `targets`, or away if negative, rounding down as Pillow does."""
    start = _wide(images)
    weight = _per_image(tf.round(share * 2**_BLEND_BITS))
    # 128 outweighs the weight's rounding error, so a step that should be whole isn't cut short.
    step = tf.bitwise.right_shift((_wide(targets) - start) * weight + 128, _BLEND_BITS)
    return tf.saturate_cast(start + step, tf.uint8)


def autocontrast(images: tf.Tensor) -> tf.Tensor:
    """Stretches each channel to the full range; a flat channel stays."""
    low = _wide(tf.reduce_min(tf.reduce_min(images, 1), 1, keepdims=True))
    span = _wide(tf.reduce_max(tf.reduce_max(images, 1), 1, keepdims=True)) - low
    low, span = tf.where(span > 0, low, 0), tf.where(span > 0, span, 255)
    gain = (255 * 2**16 + span - 1) // span  # rounded up, it divides every 8-bit value exactly
    low, gain = (tf.tile(each, [1, 1, images.shape[2]]) for each in (low, gain))
    rows = tf.bitwise.right_shift((_wide(_as_rows(images)) - low) * gain, 16)
    return tf.reshape(tf.cast(rows, tf.uint8), [-1, *images.shape[1:]])


def equalize(images: tf.Tensor) -> tf.Tensor:
    """Flattens each channel's histogram; a channel with too few pixels to spread stays."""
    count, channels = tf.shape(images)[0], images.shape[3]
    slots = _wide(images) + tf.reshape(tf.range(count * channels) * 256, [-1, 1, 1, channels])
    counts = tf.math.unsorted_segment_sum(tf.ones_like(slots), slots, count * channels * 256)
    counts = tf.reshape(counts, [-1, 256])
    darker = tf.cumsum(counts, 1, exclusive=True)
    step = tf.reduce_max(tf.where(counts > 0, darker, 0), 1, keepdims=True) // 255
    spread = tf.minimum((darker + step // 2) // tf.maximum(step, 1), 255)
    table = tf.cast(tf.where(step > 0, spread, tf.range(256)), tf.uint8)
    return tf.gather(tf.reshape(table, [-1]), slots)


def invert(images: tf.Tensor) -> tf.Tensor:
    return tf.bitwise.invert(images)


def posterize(images: tf.Tensor, bits: tf.Tensor) -> tf.Tensor:
    mask = tf.bitwise.right_shift(0xFF00, tf.clip_by_value(_per_image(bits), 0, 8)) & 0xFF
    return tf.bitwise.bitwise_and(images, tf.cast(mask, tf.uint8))


def solarize(images: tf.Tensor, threshold: tf.Tensor) -> tf.Tensor:
    return tf.where(_wide(images) >= _per_image(threshold), invert(images), images)


def grey(images: tf.Tensor) -> tf.Tensor:
    """Returns the luminance, in one channel."""
    if images.shape[3] == 1:
        return images
    luma = tf.reduce_sum(_wide(images) * _LUMA_WEIGHTS, 3, keepdims=True)
    return tf.cast(tf.bitwise.right_shift(luma + 2**15, 16), tf.uint8)


def mean_grey(images: tf.Tensor) -> tf.Tensor:
    """Returns the mean luminance, as one pixel."""
    area = images.shape[1] * images.shape[2]
    total = tf.reduce_sum(tf.cast(grey(images), tf.int64), [1, 2], keepdims=True)
    return tf.cast((total + area // 2) // area, tf.uint8)


def smooth(images: tf.Tensor) -> tf.Tensor:
    """Returns the 3×3 mean in which the centre counts five times."""
    total = _box_sum(images, 1) + 4 * _wide(_as_rows(images))
    return _keep_border(images, (total + 6) // 13, 1)


def blur(images: tf.Tensor) -> tf.Tensor:
    """Returns the mean of the 16 pixels on the rim of a 5×5 square."""
    total = _box_sum(images, 2) - _box_sum(images, 1)
    return _keep_border(images, tf.bitwise.right_shift(total + 8, 4), 2)


def _box_sum(images: tf.Tensor, reach: int) -> tf.Tensor:
    """Returns rows. It is no convolution, which a GPU may run at reduced precision."""
    _, height, width, channels = images.shape
    padded = tf.pad(_as_rows(images), [[0, 0], [reach] * 2, [reach * channels] * 2])
    steps = range(2 * reach + 1)
    rows = tf.add_n([_wide(padded[:, at : at + height]) for at in steps])
    return tf.add_n([rows[:, :, at * channels : (at + width) * channels] for at in steps])


def _keep_border(images: tf.Tensor, filtered: tf.Tensor, reach: int) -> tf.Tensor:
    """Keeps the original pixels along the border, where the kernel doesn't fit, as Pillow does."""
    inner = np.zeros(images.shape[1:], bool)
    inner[reach:-reach, reach:-reach] = True
    rows = tf.where(inner.reshape(len(inner), -1), tf.cast(filtered, tf.uint8), _as_rows(images))
    return tf.reshape(rows, [-1, *images.shape[1:]])


def _as_rows(images: tf.Tensor) -> tf.Tensor:
    """(N, height, width · channels). A CPU cannot vectorise a loop over three channels."""
    return tf.reshape(images, [-1, images.shape[1], images.shape[2] * images.shape[3]])


def _wide(images: tf.Tensor) -> tf.Tensor:
    return tf.cast(images, tf.int32)


def _per_image(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.cast(values, tf.int32), [-1, 1, 1, 1])
