"""ImageNet's framing: a random part of the image in training, and its centre afterwards."""

import tensorflow as tf

from remixmatch_tf.support.rng import Key

_LEAST_AREA = 0.1
_ASPECTS = (3 / 4, 4 / 3)
_STEPS = 256  # positions are whole 256ths of a pixel, so that every device rounds alike


def random_crop(images: tf.Tensor, side: int, key: Key) -> tf.Tensor:
    """Resizes a random box of each uint8 image to a square. A `side` of 0 changes nothing."""
    if not side:
        return images
    count, height, width, _ = images.shape
    return resize_boxes(images, draw_boxes(count, height, width, key), side, side)


def resize_boxes(images: tf.Tensor, boxes: list[tf.Tensor], height: int, width: int) -> tf.Tensor:
    """Resizes one box of each uint8 image. `boxes` has their tops, lefts, heights and widths."""
    top, left, rows, columns = boxes
    return _resized(images, _positions(top, rows, height), _positions(left, columns, width))


def central_crop(images: tf.Tensor, side: int) -> tf.Tensor:
    if not side:
        return images
    top, left = ((length - side + 1) // 2 for length in images.shape[1:3])
    return images[:, top : top + side, left : left + side]


def draw_boxes(count: int, height: int, width: int, key: Key) -> list[tf.Tensor]:
    """Draws tops, lefts, heights and widths. As in the original, the height is uniform."""

    def between(name: str, low: tf.Tensor | float, high: tf.Tensor | float) -> tf.Tensor:
        return low + key.fold(name).uniform([count]) * (high - low)

    aspect = between("aspect", *_ASPECTS)
    tallest = tf.minimum(float(height), width / aspect)
    shortest = tf.minimum(tf.sqrt(_LEAST_AREA * height * width / aspect), tallest)
    rows = between("rows", shortest, tallest)
    rows, columns = (tf.maximum(tf.round(length), 1) for length in (rows, rows * aspect))
    top, left = between("top", 0, height - rows + 1), between("left", 0, width - columns + 1)
    return [tf.cast(each, tf.int32) for each in (top, left, rows, columns)]


def _positions(start: tf.Tensor, length: tf.Tensor, side: int) -> tf.Tensor:
    """Returns where the centres of `side` new pixels fall among the box's own."""
    centres = (2 * tf.range(side) + 1) * (_STEPS // 2)
    within = tf.cast(centres, tf.int64) * tf.cast(length[:, None], tf.int64) // side - _STEPS // 2
    last = (length[:, None] - 1) * _STEPS
    return start[:, None] * _STEPS + tf.clip_by_value(tf.cast(within, tf.int32), 0, last)


# TensorFlow's own gather is slow on slices as small as a pixel.
@tf.function(autograph=False, jit_compile=True)
def _resized(images: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    def blend(values: tf.Tensor, positions: tf.Tensor, axis: int) -> tf.Tensor:
        before, after = (
            tf.cast(tf.gather(values, each // _STEPS, axis=axis, batch_dims=1), tf.int32)
            for each in (positions, positions + _STEPS - 1)
        )
        share = tf.expand_dims(positions % _STEPS, 3 - axis)[..., None]
        return before * (_STEPS - share) + after * share

    scaled = blend(blend(images, rows, 1), columns, 2)
    return tf.cast((scaled + _STEPS**2 // 2) // _STEPS**2, tf.uint8)
