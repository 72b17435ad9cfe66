"""FlexMatch: Zhang et al., 2021, arXiv 2110.08263."""

import dataclasses
from typing import ClassVar

import tensorflow as tf

from remixmatch_tf.algorithms.base import POOL_LABELS, Batch, Context, Loss, Network
from remixmatch_tf.algorithms.common.weighted_guesses import WeightedGuesses
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class FlexMatch(WeightedGuesses):
    """FixMatch with a lower threshold for classes that have had few confident guesses.

    Zhang et al., arXiv 2110.08263. The loss is FixMatch's, with q = p(u₀) and this mask:

        [max q ≥ confidence·b / (2 − b)]

    Each pool image keeps its last guess that reached `confidence`. b is the number of images kept
    as the class argmax q, divided by that of the largest class. With `threshold_warmup`, it is
    divided by the number of images with no kept guess, if that is larger.
    """

    confidence: float = setting(
        0.95,
        "The threshold of the best-learnt class; the others get lower ones.",
        at_least=0,
        at_most=1,
    )
    threshold_warmup: bool = setting(
        True, "Keep the thresholds low while most images have had no confident guess."
    )

    keeps_pool_labels: ClassVar[bool] = True

    def reads_whole_batch(self) -> bool:
        return self.align  # the thresholds come from the bank, which all replicas write

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        logits = self.joint_pass(net, batch)
        weak, state = self.aligned(logits.weak, context.state, batch.whole)
        guess = tf.nn.softmax(weak)
        certainty, classes = tf.reduce_max(guess, -1), tf.argmax(guess, -1)

        thresholds = self.thresholds(context.state[POOL_LABELS], guess.shape[1])
        accepted = certainty >= tf.gather(thresholds, classes)
        monitors = {"thresholds/class{}": thresholds}
        loss = self.weighted_loss(batch, logits, guess, accepted, state, monitors)
        confident = tf.where(certainty >= self.confidence, tf.cast(classes, tf.float32), -1.0)
        return dataclasses.replace(loss, pool_labels=confident)

    def thresholds(self, pool_labels: tf.Tensor, class_count: int) -> tf.Tensor:
        slots = tf.cast(pool_labels + 1, tf.int32)  # the first counts images without a label
        counts = tf.math.unsorted_segment_sum(tf.ones_like(slots), slots, class_count + 1)
        counts = tf.cast(counts, tf.float32)
        most = tf.reduce_max(counts if self.threshold_warmup else counts[1:])
        learnt = tf.math.divide_no_nan(counts[1:], most)  # equations 6 and 11
        return self.confidence * learnt / (2 - learnt)  # equation 12
