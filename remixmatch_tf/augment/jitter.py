"""The view of contrastive learning (Chen et al., 2020): a resized crop with jittered colours.

1. The image is flipped as in a weak view, but not shifted.
2. A box of 20% to 100% of its area, stretched by at most 4:3, is enlarged to the whole.
3. In 80% of the images, brightness, contrast and saturation are each multiplied by 0.6 to 1.4, and
   the hue turns by up to a tenth.
4. A fifth of the images become grey.

`--nocolor_ops` leaves out the last two steps. They compute in floats, so devices can differ in the
last bits.
"""

import dataclasses

import tensorflow as tf

from remixmatch_tf.augment.crop import resize_boxes
from remixmatch_tf.augment.ops import Op
from remixmatch_tf.support.rng import Key

_LEAST_AREA = 0.2
_MOST_STRETCH = 4 / 3
_JITTERED_SHARE = 0.8
_STRENGTH = 0.4  # of brightness, contrast and saturation
_HUE_TURN = 0.1
_GREY_SHARE = 0.2
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)


@dataclasses.dataclass(frozen=True)
class Jitter:
    """A strong policy that enlarges a part of each image, and changes the colours of most."""

    idle: frozenset[Op] = frozenset()  # if it has any ops, the colours stay

    def augment(self, images: tf.Tensor, key: Key, static: bool) -> tf.Tensor:
        """Augments uint8 images, and returns them as float32 in [-1, 1]."""
        count, height, width, _ = images.shape
        boxes = draw_boxes(count, height, width, key.fold("boxes"))
        levels = tf.cast(resize_boxes(images, boxes, height, width), tf.float32) / 255
        if not self.idle:
            levels = _some(levels, _jittered(levels, key), _JITTERED_SHARE, key.fold("jittered"))
            levels = _some(levels, _grey(levels), _GREY_SHARE, key.fold("greyed"))
        return tf.clip_by_value(2 * levels - 1, -1, 1)


def draw_boxes(count: int, height: int, width: int, key: Key) -> list[tf.Tensor]:
    """Draws tops, lefts, heights and widths. The area is uniform, and the shape the image's own."""
    area = _LEAST_AREA + (1 - _LEAST_AREA) * key.fold("area").uniform([count])
    most = tf.minimum(_MOST_STRETCH, 1 / area)  # a large box fits only if it is stretched little
    stretch = most ** (2 * key.fold("stretch").uniform([count]) - 1)
    rows = tf.maximum(tf.round(height * tf.sqrt(area / stretch)), 1)
    columns = tf.maximum(tf.round(width * tf.sqrt(area * stretch)), 1)
    top = key.fold("top").uniform([count]) * (height - rows + 1)
    left = key.fold("left").uniform([count]) * (width - columns + 1)
    return [tf.cast(each, tf.int32) for each in (top, left, rows, columns)]


def _jittered(levels: tf.Tensor, key: Key) -> tf.Tensor:
    def drawn(name: str, reach: float) -> tf.Tensor:
        return reach * (2 * key.fold(name).uniform([levels.shape[0], 1, 1, 1]) - 1)

    def moved(name: str, start: tf.Tensor, target: tf.Tensor | float) -> tf.Tensor:
        return tf.clip_by_value(start + drawn(name, _STRENGTH) * (target - start), 0, 1)

    levels = moved("brightness", levels, 0.0)
    levels = moved("contrast", levels, tf.reduce_mean(_grey(levels), [1, 2], keepdims=True))
    if levels.shape[3] == 1:
        return levels
    levels = moved("saturation", levels, _grey(levels))
    hue, rest = tf.split(tf.image.rgb_to_hsv(levels), [1, 2], 3)
    return tf.image.hsv_to_rgb(tf.concat([(hue + drawn("hue", _HUE_TURN)) % 1, rest], 3))


def _grey(levels: tf.Tensor) -> tf.Tensor:
    if levels.shape[3] == 1:
        return levels
    return tf.reduce_sum(levels * _LUMA_WEIGHTS, 3, keepdims=True)


def _some(plain: tf.Tensor, changed: tf.Tensor, share: float, key: Key) -> tf.Tensor:
    return tf.where(key.uniform([plain.shape[0], 1, 1, 1]) < share, changed, plain)
