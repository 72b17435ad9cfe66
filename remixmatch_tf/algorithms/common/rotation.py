"""The self-supervised task of telling which way an image was turned."""

import numpy as np
import tensorflow as tf


def rotate_quarters(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Turns the batch's quarters by 0°, 180°, 90° and 270°; returns them with one-hot labels.

    An oblong image keeps only its central square, so that its outline doesn't reveal the turn.
    """
    count, height, width, _ = images.shape
    side = min(height, width)
    square = tf.image.resize_with_crop_or_pad(images, side, side)
    sizes = np.diff(np.arange(5) * count // 4).tolist()
    quarters = zip(tf.split(square, sizes), (0, 2, 1, 3), strict=True)
    rotated = tf.concat([tf.image.rot90(quarter, turns) for quarter, turns in quarters], 0)
    labels = tf.one_hot(np.repeat(np.arange(4), sizes), 4)
    return tf.image.resize_with_crop_or_pad(rotated, height, width), labels
