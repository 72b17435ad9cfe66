"""The student of a neighbour graph's guesses."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import tensorflow as tf

from remixmatch_tf.algorithms.base import (
    SUPERVISED_SCRIPTS,
    Algorithm,
    Batch,
    Context,
    Loss,
    Network,
    Views,
)
from remixmatch_tf.losses import cross_entropy
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class GraphStudent(Algorithm):
    """Cross-entropy on the labels, and on guesses from a graph of a --backbone's features.

    The guesses are made once, before training (`graph/guesses.py`). They reach the loss as a
    teacher's labels do, in the labelled batch, so it needs no views of the pool.
    """

    smoothing: float = setting(
        0.001, "Spread this share of each label evenly over all classes.", at_least=0, at_most=1
    )

    # The graph needs no augmented views, so all the time goes to reading more of the pool.
    defaults: ClassVar[Mapping[str, Any]] = {
        **SUPERVISED_SCRIPTS,
        "cached_views": 0,
        "labeled_views": 0,
    }

    def views(self) -> Views:
        return Views(0)

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        targets = batch.labels - self.smoothing * (batch.labels - 1 / batch.labels.shape[1])
        loss = tf.reduce_mean(cross_entropy(targets, net(batch.images, update_statistics=True)))
        return Loss(loss, {"losses/xe": loss})
