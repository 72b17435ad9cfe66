"""How much an image resembles a run's own, in ops that every export format can hold.

An image is compared with a sample of the run's images in two ways: by the network's embedding, and
by a few statistics of its pixels. The second is needed because a network that has never seen a
blank or noisy frame may embed one in the middle of a class.
"""

import numpy as np
import tensorflow as tf

_NEIGHBORS = 5
# Each distance is divided by this quantile of the own images', and the larger one counts. So the
# pixels decide only for the most extreme images.
_EMBEDDING_QUANTILE, _APPEARANCE_QUANTILE = 0.95, 0.99
_ENOUGH_SIDE = 48
_CELLS_A_SIDE = (16, 4)
_FLAT = 0.1  # a contrast, in levels of 255, under which all images count as equally blank


def appearance(pixels: tf.Tensor) -> tf.Tensor:
    """For uint8 images, (N, 4 × channels): the mean colour, and the contrast at three scales."""
    stride = max(min(pixels.shape[1:3]) // _ENOUGH_SIDE, 1)
    images = tf.cast(pixels[:, ::stride, ::stride], tf.float32)
    # Brightness and two colour differences, since red, green and blue mostly rise together.
    if images.shape[-1] == 3:
        red, green, blue = tf.split(images, 3, -1)
        images = tf.concat([(red + green + blue) / 3, red - green, blue - green], -1)
    statistics = [tf.reduce_mean(images, [1, 2]), _log_contrast(images)]
    for cells in _CELLS_A_SIDE:
        size = max(min(images.shape[1:3]) // cells, 1)
        statistics.append(_log_contrast(tf.nn.avg_pool2d(images, size, size, "VALID")))
    return tf.concat(statistics, 1)


def _log_contrast(images: tf.Tensor) -> tf.Tensor:
    """Of each channel, from the mean difference between adjacent pixels."""
    steps = tf.zeros_like(images[:, 0, 0])
    if images.shape[1] > 1:
        steps += tf.reduce_mean(tf.abs(images[:, 1:] - images[:, :-1]), [1, 2])
    if images.shape[2] > 1:
        steps += tf.reduce_mean(tf.abs(images[:, :, 1:] - images[:, :, :-1]), [1, 2])
    return tf.math.log(steps + _FLAT)


class Familiarity:
    """The share of a run's own images that lie farther from their neighbours than a given one.

    It is made from the embeddings and appearances of two or more different images.
    """

    def __init__(self, embeddings: np.ndarray, appearances: np.ndarray) -> None:
        self._embedding = _Neighborhood(embeddings, 1.0, _EMBEDDING_QUANTILE)
        spread = np.maximum(appearances.std(0), 0.01)
        self._appearance = _Neighborhood(appearances, spread, _APPEARANCE_QUANTILE)
        self._own = np.maximum(self._embedding.own, self._appearance.own)

    def __call__(self, embeddings: tf.Tensor, appearances: tf.Tensor) -> tf.Tensor:
        """float32 (N,), from 0 to 1."""
        distances = tf.maximum(self._embedding(embeddings), self._appearance(appearances))
        return tf.reduce_mean(tf.cast(self._own >= distances[:, None], tf.float32), 1)

    def of_own(self) -> np.ndarray:
        """The familiarity of the own images themselves, each among the others."""
        return np.mean(self._own >= self._own[:, None], 1)


class _Neighborhood:
    """The mean squared distance to the nearest of some points, over a quantile of their own."""

    def __init__(self, points: np.ndarray, spread: np.ndarray | float, quantile: float) -> None:
        self._centre, self._spread = points.mean(0), np.float32(spread)
        self._points = ((points - self._centre) / self._spread).astype(np.float32)
        self._count = min(_NEIGHBORS, len(points) - 1)
        # A point's nearest is itself.
        own = self._nearest(tf.constant(points), self._count + 1).numpy()[:, 1:].mean(1)
        self._usual = max(float(np.quantile(own, quantile)), 1e-6)
        self.own = own / np.float32(self._usual)

    def __call__(self, queries: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(self._nearest(queries, self._count), 1) / self._usual

    def _nearest(self, queries: tf.Tensor, count: int) -> tf.Tensor:
        queries = (queries - self._centre) / self._spread
        closeness = 2 * tf.matmul(queries, self._points.T) - np.sum(self._points**2, 1)
        lengths = tf.reduce_sum(queries * queries, 1, keepdims=True)
        return tf.maximum(lengths - tf.math.top_k(closeness, count).values, 0.0)
