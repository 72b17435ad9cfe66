"""How much an image resembles a run's own, in ops that every export format can hold.

An image is compared with a sample of the run's images in two ways: by the network's embedding, and
by a few statistics of its pixels. The second is needed because a network that has never seen a
blank or noisy frame may embed one in the middle of a class.

Each distance is divided by its 95th or, for the pixels, its 99th percentile among the sample, and
the larger one is ranked. One of the sample's images, or a near copy, is compared with the others
alone. An export holds the sample's embeddings and statistics, in about 8 MB at most.
"""

import functools

import numpy as np
import tensorflow as tf

from remixmatch_tf.images.preparation import PAD_LEVEL
from remixmatch_tf.serving.acceptance import Limits, between_directions
from remixmatch_tf.serving.refusal import Refusal

_NEIGHBORS = 5
# Each distance is divided by this quantile of the own images', and the larger one counts. So the
# pixels decide only for the most extreme images.
_EMBEDDING_QUANTILE, _APPEARANCE_QUANTILE = 0.95, 0.99
_COPY = 0.5  # of the squared distance from an own image to the next
_ENOUGH_SIDE = 48
_CELLS_A_SIDE = (16, 4)
_FLAT = 0.1  # a contrast, in levels of 255, under which all images count as equally blank


def appearance(pixels: tf.Tensor, counts_margins: bool = False) -> tf.Tensor:
    """For uint8 images, (N, 4 × channels): the mean colour, and the contrast at three scales.

    Padding is left out, since its edges would lend a blank frame an ordinary contrast.
    """
    stride = max(min(pixels.shape[1:3]) // _ENOUGH_SIDE, 1)
    images = tf.cast(pixels[:, ::stride, ::stride], tf.float32) - PAD_LEVEL
    weights = tf.ones_like(images[..., :1]) if counts_margins else _within_margins(images)
    levels = [PAD_LEVEL] * images.shape[-1]
    # Brightness and two colour differences, since red, green and blue mostly rise together.
    if images.shape[-1] == 3:
        red, green, blue = tf.split(images, 3, -1)
        images = tf.concat([(red + green + blue) / 3, red - green, blue - green], -1)
        levels = [PAD_LEVEL, 0, 0]
    statistics = [_mean(images, weights) + levels, _log_contrast(images, weights)]
    for cells in _CELLS_A_SIDE:
        size = max(min(images.shape[1:3]) // cells, 1)
        sums, shares = (tf.nn.avg_pool2d(x, size, size, "VALID") for x in (images, weights))
        statistics.append(_log_contrast(sums / tf.maximum(shares, 1e-4), shares))
    return tf.concat(statistics, 1)


def _within_margins(offsets: tf.Tensor) -> tf.Tensor:
    """1 for the picture and 0 for its padding, from each pixel's offset to the padding's level."""
    is_used = tf.minimum(tf.reduce_max(tf.abs(offsets), 3, True), 1)
    columns, rows = tf.reduce_max(is_used, 1, True), tf.reduce_max(is_used, 2, True)
    # A padded picture spans the frame one way. Anything else merely lies on grey.
    spans = tf.maximum(tf.reduce_min(columns, 2, True), tf.reduce_min(rows, 1, True))
    return tf.maximum(columns * rows, 1 - spans)


def _log_contrast(images: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Of each channel, from the mean difference between adjacent pixels."""
    steps = tf.zeros_like(images[:, 0, 0])
    if images.shape[1] > 1:
        steps += _mean(tf.abs(images[:, 1:] - images[:, :-1]), weights[:, 1:] * weights[:, :-1])
    if images.shape[2] > 1:
        across = tf.abs(images[:, :, 1:] - images[:, :, :-1])
        steps += _mean(across, weights[:, :, 1:] * weights[:, :, :-1])
    return tf.math.log(steps + _FLAT)


def _mean(images: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    total = tf.maximum(tf.reduce_sum(weights, [1, 2]), 1e-4)
    return tf.reduce_sum(images * weights, [1, 2]) / total


class Familiarity:
    """The share of a run's own images that lie farther from their neighbours than a given one.

    It is made from the embeddings and appearances of two or more different images.
    """

    def __init__(
        self, embeddings: np.ndarray, appearances: np.ndarray, refusal: Refusal | None = None
    ) -> None:
        self._refusal = refusal
        self._appearances, self._lengths = appearances, np.linalg.norm(embeddings, axis=1)
        self._embedding = _Neighborhood(embeddings, 1.0, _EMBEDDING_QUANTILE)
        spread = np.maximum(appearances.std(0), 0.01)
        self._appearance = _Neighborhood(appearances, spread, _APPEARANCE_QUANTILE)
        self._own = np.maximum(self._embedding.own, self._appearance.own)

    def __call__(self, embeddings: tf.Tensor, appearances: tf.Tensor) -> tf.Tensor:
        """float32 (N,), from 0 to 1."""
        return self._rank(*self._to_each(embeddings), appearances)

    def outputs(self, embeddings: tf.Tensor, appearances: tf.Tensor) -> dict[str, tf.Tensor]:
        """An export's `familiarity` and `accepted`."""
        to_each, is_itself = self._to_each(embeddings)
        lengths = tf.sqrt(tf.reduce_sum(embeddings * embeddings, 1, keepdims=True))
        by_direction = between_directions(to_each, lengths, self._lengths)
        distances = self._embedding.to_nearest(by_direction, is_itself)
        accepted = self._limits.accept(distances, appearances)
        if self._refusal:
            accepted &= self._refusal.accepts(embeddings)
        return {"familiarity": self._rank(to_each, is_itself, appearances), "accepted": accepted}

    def of_own(self) -> np.ndarray:
        """The familiarity of the own images themselves, each among the others."""
        return np.mean(self._own >= self._own[:, None], 1)

    @functools.cached_property
    def _limits(self) -> Limits:
        squares = self._embedding.between_own()
        between = between_directions(squares, self._lengths[:, None], self._lengths)
        looks = self._appearance.between_own()
        return Limits.of(between, looks, self._embedding.count, self._appearances)

    def _to_each(self, embeddings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The squared distance to each own image, and whether that is the image or a copy of it."""
        to_each = self._embedding.to_each(embeddings)
        is_nearest = to_each <= tf.reduce_min(to_each, 1, keepdims=True)
        return to_each, is_nearest & (to_each < _COPY * self._embedding.gaps)

    def _rank(self, to_each: tf.Tensor, is_itself: tf.Tensor, appearances: tf.Tensor) -> tf.Tensor:
        inner, outer = self._embedding, self._appearance
        distances = tf.maximum(
            inner.to_nearest(to_each, is_itself) / inner.usual,
            outer.to_nearest(outer.to_each(appearances), is_itself) / outer.usual,
        )
        return tf.reduce_mean(tf.cast(self._own >= distances[:, None], tf.float32), 1)


class _Neighborhood:
    """Mean squared distances to the nearest of some points. `usual` is a quantile of their own."""

    def __init__(self, points: np.ndarray, spread: np.ndarray | float, quantile: float) -> None:
        self._centre, self._spread = points.mean(0), np.float32(spread)
        self._points = ((points - self._centre) / self._spread).astype(np.float32)
        self.count = min(_NEIGHBORS, len(points) - 1)
        nearest = np.sort(self.between_own(), 1)[:, 1 : self.count + 1]  # the first is itself
        self.gaps = nearest[:, 0].copy()
        self.usual = max(float(np.quantile(nearest.mean(1), quantile)), 1e-6)
        self.own = nearest.mean(1) / np.float32(self.usual)

    def between_own(self) -> np.ndarray:
        lengths = np.sum(self._points**2, 1)
        return np.maximum(lengths[:, None] + lengths - 2 * self._points @ self._points.T, 0)

    def to_each(self, queries: tf.Tensor) -> tf.Tensor:
        queries = (queries - self._centre) / self._spread
        closeness = 2 * tf.matmul(queries, self._points.T) - np.sum(self._points**2, 1)
        return tf.maximum(tf.reduce_sum(queries * queries, 1, keepdims=True) - closeness, 0.0)

    def to_nearest(self, to_each: tf.Tensor, is_left_out: tf.Tensor) -> tf.Tensor:
        others = to_each + tf.cast(is_left_out, tf.float32) * tf.reduce_max(to_each, 1, True)
        return -tf.reduce_mean(tf.math.top_k(-others, self.count).values, 1)
