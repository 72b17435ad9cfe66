"""Mean Teacher: Tarvainen and Valpola, 2017, arXiv 1703.01780."""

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
class MeanTeacher(RampedAlgorithm):
    """A method that trains one view to match the averaged weights' prediction on another.

    Tarvainen and Valpola, arXiv 1703.01780.

        H(y, f(x) ★)                                    # xe
        + ρ·consistency_weight·MSE(p̄(u₀), p(u₁))        # mt
    """

    consistency_weight: float = setting(50.0, "Weight of the unlabelled loss.", at_least=0)
    smoothing: float = unused_smoothing(0.001)

    defaults: ClassVar[Mapping[str, Any]] = MIXMATCH_REPOSITORY

    def views(self) -> Views:
        return Views(2)

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        logits = net(batch.images, update_statistics=True)
        labeled = tf.reduce_mean(cross_entropy(batch.labels, logits))
        guess = tf.nn.softmax(net.teacher(batch.views[0]))
        consistency = tf.reduce_mean(squared_error(guess, net(batch.views[1])))  # J(θ), section 2
        total = labeled + self.warmup(context) * self.consistency_weight * consistency
        return Loss(total, {"losses/xe": labeled, "losses/mt": consistency}, guess=guess)
