"""Learns "none of these" as a class that is never a label, for a model of any kind."""

import numpy as np
import tensorflow as tf
from sklearn.linear_model import LogisticRegression

from remixmatch_tf.graph.neighbors import directions


class Refusal:
    """A linear model that tells a run's own images from its examples of "none of these".

    Both sides weigh the same, so a few strays among the own images cannot outvote the examples.
    """

    def __init__(self, own: np.ndarray, others: np.ndarray) -> None:
        """Both are embeddings."""
        points, self._centre = directions(np.concatenate([own, others]), own), own.mean(0)
        model = LogisticRegression(class_weight="balanced", max_iter=1000)
        model.fit(points, np.arange(len(points)) >= len(own))
        self._weights, self._bias = model.coef_[0].astype(np.float32), float(model.intercept_[0])

    def accepts(self, embeddings: tf.Tensor) -> tf.Tensor:
        centred = embeddings - self._centre
        lengths = tf.sqrt(tf.reduce_sum(centred * centred, 1))
        return tf.reduce_sum(centred * self._weights, 1) + self._bias * lengths <= 0
