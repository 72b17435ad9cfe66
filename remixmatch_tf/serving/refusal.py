"""Learns "none of these" as a class that is never a label, for a model of any kind."""

import numpy as np
import tensorflow as tf
from sklearn.linear_model import LogisticRegression

from remixmatch_tf.graph.neighbors import directions


class Refusal:
    """A linear model that tells a run's own images from its examples of "none of these".

    Both sides weigh the same, so a few strays among the own images cannot outvote the examples.
    """

    def __init__(self, own: np.ndarray, others: np.ndarray, example_count: int) -> None:
        """Both are embeddings. The first `others` are the examples, and the rest their like."""
        points, self._centre = directions(np.concatenate([own, others]), own), own.mean(0)
        # The examples weigh as much as all their like, or a common kind would drown a rare one.
        sizes = [len(own), example_count, len(others) - example_count]
        shares = np.array([2, 1, 1] if sizes[2] else [2, 2, 0]) / 4 * len(points)
        weights = np.repeat(shares / np.maximum(sizes, 1), sizes)
        model = LogisticRegression(max_iter=1000)
        model.fit(points, np.arange(len(points)) >= len(own), weights)
        self._weights, self._bias = model.coef_[0].astype(np.float32), float(model.intercept_[0])

    def accepts(self, embeddings: tf.Tensor) -> tf.Tensor:
        centred = embeddings - self._centre
        lengths = tf.sqrt(tf.reduce_sum(centred * centred, 1))
        return tf.reduce_sum(centred * self._weights, 1) + self._bias * lengths <= 0
