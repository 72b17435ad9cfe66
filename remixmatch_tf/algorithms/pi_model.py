"""The Π-model: Laine and Aila, 2016, arXiv 1610.02242."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import tensorflow as tf

from remixmatch_tf.algorithms.base import (
    MIXMATCH_REPOSITORY,
    Batch,
    Context,
    Loss,
    Network,
    RampedAlgorithm,
    Views,
    unused_smoothing,
)
from remixmatch_tf.losses import cross_entropy, squared_error
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class PiModel(RampedAlgorithm):
    """A method that trains one view of an image to match the prediction on another.

    Laine and Aila, arXiv 1610.02242.

        H(y, f(x) ★)                                    # xe
        + ρ·consistency_weight·MSE(p(u₀), p(u₁))        # pm
    """

    consistency_weight: float = setting(10.0, "Weight of the unlabelled loss.", at_least=0)
    smoothing: float = unused_smoothing(0.1)

    defaults: ClassVar[Mapping[str, Any]] = MIXMATCH_REPOSITORY

    def views(self) -> Views:
        return Views(2)

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        logits = net(batch.images, update_statistics=True)
        labeled = tf.reduce_mean(cross_entropy(batch.labels, logits))
        # Unlike the paper's algorithm 1, Google's code passes no gradient through the first view.
        guess = tf.nn.softmax(net(batch.views[0]))
        consistency = tf.reduce_mean(squared_error(guess, net(batch.views[1])))
        total = labeled + self.warmup(context) * self.consistency_weight * consistency
        return Loss(total, {"losses/xe": labeled, "losses/pm": consistency}, guess=guess)
