"""AdaMatch: Berthelot et al., 2022, arXiv 2106.04732, in USB's form for one domain."""

import dataclasses
from typing import ClassVar

import tensorflow as tf

from remixmatch_tf.algorithms.base import Batch, Context, Loss, Network
from remixmatch_tf.algorithms.common.alignment import align_setting
from remixmatch_tf.algorithms.common.weighted_guesses import WeightedGuesses
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class AdaMatch(WeightedGuesses):
    """FixMatch with a prior and a threshold that follow the labelled images' predictions.

    Berthelot et al., arXiv 2106.04732. q is p(u₀), by default aligned to a moving average of p(x).
    The loss is FixMatch's, with this mask:

        [max q ≥ confidence·mean(max p(x))]

    This is USB's form for one domain. It has no interpolation of logits, no strong labelled views
    and no warm-up.
    """

    align: bool = align_setting(True)
    confidence: float = setting(
        0.95,
        "Use a guess only if it reaches this share of the labelled images' mean confidence.",
        at_least=0,
        at_most=1,
    )

    own_prior: ClassVar[str] = ""

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        logits = self.joint_pass(net, batch)
        labeled, prior = batch.whole(tf.stop_gradient(tf.nn.softmax(logits.labeled))), {}
        if self.align and not self.p_unlabeled:
            prior["p_data"] = self.tracked(context.state["p_data"], tf.reduce_mean(labeled, 0))
        aligned, state = self.aligned(logits.weak, {**context.state, **prior}, batch.whole)
        guess = tf.nn.softmax(aligned)

        threshold = self.confidence * tf.reduce_mean(tf.reduce_max(labeled, -1))
        accepted = tf.reduce_max(guess, -1) >= threshold
        monitors = {"thresholds/relative": threshold}
        return self.weighted_loss(batch, logits, guess, accepted, state | prior, monitors)
