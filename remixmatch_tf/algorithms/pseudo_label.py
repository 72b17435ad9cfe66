"""Pseudo-label: Lee, 2013, with the confidence threshold of Oliver et al., arXiv 1804.09170."""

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
from remixmatch_tf.losses import cross_entropy, hard_labels
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class PseudoLabel(RampedAlgorithm):
    """A method that uses an unlabelled image's predicted class as its label.

    Lee, 2013, with the threshold of Oliver et al., arXiv 1804.09170.

        H(y, f(x) ★)                                                                # xe
        + ρ·consistency_weight·mean([max p(u) > threshold])·H(argmax p(u), f(u))    # pl
    """

    consistency_weight: float = setting(1.0, "Weight of the unlabelled loss.", at_least=0)
    threshold: float = setting(
        0.95, "A guess counts as confident if its probability exceeds this.", at_least=0, at_most=1
    )
    smoothing: float = unused_smoothing(0.1)

    defaults: ClassVar[Mapping[str, Any]] = {**MIXMATCH_REPOSITORY, "augment": "d.d"}

    def views(self) -> Views:
        return Views(1)

    def reads_whole_batch(self) -> bool:
        return True

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        logits = net(batch.images, update_statistics=True)
        labeled = tf.reduce_mean(cross_entropy(batch.labels, logits))
        predicted = net(batch.views[0])
        guess = tf.nn.softmax(predicted)
        mask = tf.cast(tf.reduce_max(guess, -1) > self.threshold, tf.float32)
        # A product of two means, not a mask on each row: the published figures come from this.
        confident = tf.reduce_mean(batch.whole(mask))
        pseudo = confident * tf.reduce_mean(cross_entropy(hard_labels(guess), predicted))
        total = labeled + self.warmup(context) * self.consistency_weight * pseudo
        return Loss(total, {"losses/xe": labeled, "losses/pl": pseudo}, guess=guess, mask=mask)
