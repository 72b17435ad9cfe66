"""What FixMatch's successors share. They differ in the weight that each guess gets."""

import dataclasses
from typing import NamedTuple

import tensorflow as tf

from remixmatch_tf.algorithms.base import Batch, Loss, Network, Tensors
from remixmatch_tf.algorithms.common.alignment import AligningAlgorithm
from remixmatch_tf.algorithms.common.shared_pass import SharedPass, logits_of_each
from remixmatch_tf.losses import cross_entropy, hard_labels


class Logits(NamedTuple):
    """The logits of the labelled images and of the two unlabelled views."""

    labeled: tf.Tensor
    weak: tf.Tensor
    """These carry no gradient."""
    strong: tf.Tensor


@dataclasses.dataclass(frozen=True, kw_only=True)
class WeightedGuesses(SharedPass, AligningAlgorithm):
    """An algorithm with FixMatch's pass and loss, which gives each guess its own weight."""

    def reads_whole_batch(self) -> bool:
        return True

    def joint_pass(self, net: Network, batch: Batch) -> Logits:
        labeled, weak, strong = logits_of_each(net, [batch.images, *batch.views])
        return Logits(labeled, tf.stop_gradient(weak), strong)

    def weighted_loss(
        self,
        batch: Batch,
        logits: Logits,
        guess: tf.Tensor,
        weights: tf.Tensor,
        state: Tensors,
        monitors: Tensors,
    ) -> Loss:
        """Returns FixMatch's loss with these weights. Guesses of weight 0 count in its mean."""
        mask = tf.cast(weights, tf.float32)
        labeled = tf.reduce_mean(cross_entropy(batch.labels, logits.labeled))
        unlabeled = tf.reduce_mean(mask * cross_entropy(hard_labels(guess), logits.strong))
        metrics = {"losses/xe": labeled, "losses/xeu": unlabeled, **monitors}
        return Loss(labeled + self.wu * unlabeled, metrics, state, guess, mask)
