"""The baseline that uses labelled images alone."""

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
class Supervised(Algorithm):
    """The baseline: cross-entropy on the labelled images, with label smoothing.

    For C classes, y becomes y − smoothing·(y − 1/C). Given `--labeled` or a `--dataset` with a
    number of labels, it takes the augmentation and optimiser of the algorithm that the earlier
    flags name, or else ReMixMatch's. `--strong=none` then leaves only the weak augmentation.
    """

    smoothing: float = setting(
        0.001, "Spread this share of each label evenly over all classes.", at_least=0, at_most=1
    )

    defaults: ClassVar[Mapping[str, Any]] = SUPERVISED_SCRIPTS

    def views(self) -> Views:
        return Views(0)

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        targets = batch.labels - self.smoothing * (batch.labels - 1 / batch.labels.shape[1])
        loss = tf.reduce_mean(cross_entropy(targets, net(batch.images, update_statistics=True)))
        return Loss(loss, {"losses/xe": loss})
