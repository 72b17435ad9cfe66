"""Removes transparency and converts colours, in integers, so that every reader and device agree."""

import functools
from collections.abc import Callable

import tensorflow as tf

from remixmatch_tf.images.preparation import PAD_LEVEL, WHITE

# ITU-R 601 in 16-bit fixed point. The sum is exactly one, so grey stored as RGB stays as it is.
_LUMA_WEIGHTS = (19595, 38470, 7471)
_BACKGROUNDS = (255, PAD_LEVEL, 0)  # in order of preference
_FAINT = 32  # an outline within this many levels of its background is hidden
_MOST_HIDDEN = 0.05  # of the outline, before the next background is tried
_PIXELS_AT_ONCE = 2**20


def opaque(image: tf.Tensor, background: str) -> tf.Tensor:
    """Lays a uint8 image, or each one of a batch, on its background. Without alpha it is kept."""

    def lay(one: tf.Tensor) -> tf.Tensor:
        level = 255 if background == WHITE else _contrasting_level(one)

        def blend(pixels: tf.Tensor) -> tf.Tensor:
            color, alpha = pixels[:, :-1], pixels[:, -1:]
            return (color * alpha + level * (255 - alpha) + 127) // 255

        return _each_pixel(blend, one, one.shape[-1] - 1)

    def convert(given: tf.Tensor) -> tf.Tensor:
        if given.shape[-1] in (1, 3):
            return given
        return lay(given) if given.shape.rank == 3 else tf.map_fn(lay, given, infer_shape=False)

    return _by_channels(convert, image, (1, 2, 3, 4))


def recolor(image: tf.Tensor, channels: int) -> tf.Tensor:
    """Converts uint8 grey or RGB pixels to the wanted one of those."""

    def convert(given: tf.Tensor) -> tf.Tensor:
        if given.shape[-1] == channels:
            return given
        return tf.concat([given] * 3, -1) if channels == 3 else _each_pixel(_luma, given, 1)

    return tf.ensure_shape(_by_channels(convert, image, (1, 3)), [*image.shape[:-1], channels])


def _contrasting_level(image: tf.Tensor) -> tf.Tensor:
    """The first background that shows the image's outline, or else the one that shows most of it.

    No fixed background would do, since shapes of that very colour would vanish on it. The outline
    is made of the pixels that are more opaque than a neighbour, and each weighs that difference.
    """
    clearness = 255 - image[None, ..., -1:]
    steps = (tf.nn.max_pool2d(clearness, 3, 1, "SAME") - clearness)[0, ..., 0]
    places = tf.where(steps > 0)
    weights = tf.cast(tf.gather_nd(steps, places), tf.int64)
    levels = recolor(tf.gather_nd(image, places)[:, :-1], 1)
    by_level = tf.math.unsorted_segment_sum(weights, tf.cast(levels[:, 0], tf.int32), 256)
    hidden = [tf.reduce_sum(by_level[max(x - _FAINT, 0) : x + _FAINT + 1]) for x in _BACKGROUNDS]
    tolerated = tf.reduce_sum(by_level) // round(1 / _MOST_HIDDEN)
    return tf.gather(_BACKGROUNDS, tf.argmin(tf.maximum(hidden, tolerated)))


def _luma(pixels: tf.Tensor) -> tf.Tensor:
    return (tf.reduce_sum(pixels * _LUMA_WEIGHTS, 1, keepdims=True) + 2**15) // 2**16


def _each_pixel(
    function: Callable[[tf.Tensor], tf.Tensor], image: tf.Tensor, channels: int
) -> tf.Tensor:
    """Maps int32 pixels (N, any) to (N, `channels`) in parts, as a large photo's take gigabytes."""
    pixels = tf.reshape(image, [-1, image.shape[-1]])
    count = tf.shape(pixels)[0] // _PIXELS_AT_ONCE + 1

    def add_part(number: tf.Tensor, parts: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        part = tf.cast(pixels[number * _PIXELS_AT_ONCE : (number + 1) * _PIXELS_AT_ONCE], tf.int32)
        return number + 1, parts.write(number, tf.cast(function(part), tf.uint8))

    parts = tf.TensorArray(tf.uint8, count, infer_shape=False, element_shape=[None, channels])
    _, parts = tf.while_loop(lambda n, _: n < count, add_part, (0, parts), parallel_iterations=1)
    result = tf.reshape(parts.concat(), tf.concat([tf.shape(image)[:-1], [channels]], 0))
    return tf.ensure_shape(result, [*image.shape[:-1], channels])


def _by_channels(
    convert: Callable[[tf.Tensor], tf.Tensor], image: tf.Tensor, counts: tuple[int, ...]
) -> tf.Tensor:
    """Calls `convert` with a known number of channels, where only the file tells that number."""
    if image.shape[-1] is not None:
        return convert(image)

    def with_count(count: int) -> tf.Tensor:
        result = convert(tf.ensure_shape(image, [*image.shape[:-1], count]))
        return tf.ensure_shape(result, [*image.shape[:-1], None])

    chosen = tf.argmax(tf.cast(tf.equal(counts, tf.shape(image)[-1]), tf.int32), 0, tf.int32)
    return tf.switch_case(chosen, [functools.partial(with_count, count) for count in counts])
