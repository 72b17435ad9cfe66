"""FixMatch: Sohn et al., 2020, arXiv 2001.07685."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import tensorflow as tf

from remixmatch_tf.algorithms.base import (
    FIXMATCH_REPOSITORY,
    Batch,
    Context,
    Loss,
    Network,
    Views,
)
from remixmatch_tf.algorithms.common.alignment import AligningAlgorithm
from remixmatch_tf.algorithms.common.shared_pass import (
    confidence_setting,
    logits_of_each,
    uratio_setting,
    wu_setting,
)
from remixmatch_tf.losses import cross_entropy, hard_labels
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class FixMatch(AligningAlgorithm):
    """A method that makes confident predictions on a weak view the labels of a strong one.

    Sohn et al., arXiv 2001.07685. x, weak u₀ and strong u₁ share one pass ★. With q = softmax(f(u₀)
    / T):

        H(y, f(x))                                              # xe
        + wu·mean([max q ≥ confidence]·H(argmax q, f(u₁)))      # xeu

    `soft_labels` makes q itself the target, and thresholds p(u₀) instead. If `guess_from` names the
    averaged weights, they make q, and u₀ leaves the shared pass.
    """

    confidence: float = confidence_setting()
    wu: float = wu_setting(1.0)
    uratio: int = uratio_setting(7)
    T: float = setting(
        1.0, "Temperature that sharpens the guesses; lower is sharper.", above=0, extension=True
    )
    soft_labels: bool = setting(
        False,
        "Train on the sharpened probabilities, not one class; --confidence tests the unsharpened.",
        extension=True,
    )
    guess_from: str = setting(
        "live",
        "Weights that guess. Averaged ones use moving (ema) or batch (ema_train) statistics.",
        choices=("live", "ema", "ema_train"),
        extension=True,
    )

    defaults: ClassVar[Mapping[str, Any]] = {**FIXMATCH_REPOSITORY, "strong": "cta"}
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {"randaugment": {"augment": "d.d.rac"}}

    def views(self) -> Views:
        return Views(2, self.uratio)

    def threshold(self, guess: tf.Tensor, context: Context) -> tf.Tensor | float:
        """Returns the probability that a guess needs: one number, or one for each image."""
        return self.confidence

    def unlabeled_loss(self, guess: tf.Tensor, mask: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """Returns the loss of the strong view's logits, before its weight --wu."""
        target = guess if self.soft_labels else hard_labels(guess)
        return tf.reduce_mean(mask * cross_entropy(target, logits))  # equation 4

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        live = self.guess_from == "live"
        logits = logits_of_each(net, [batch.images, *(batch.views if live else batch.views[1:])])
        weak = tf.stop_gradient(
            logits[1]
            if live
            else net.teacher(batch.views[0], training=self.guess_from == "ema_train")
        )
        weak, state = self.aligned(weak, context.state, batch.whole)

        guess = tf.nn.softmax(weak / self.T)
        certainty = tf.reduce_max(tf.nn.softmax(weak) if self.soft_labels else guess, -1)
        mask = tf.cast(certainty >= self.threshold(guess, context), tf.float32)

        labeled = tf.reduce_mean(cross_entropy(batch.labels, logits[0]))  # equation 3
        unlabeled = self.unlabeled_loss(guess, mask, logits[-1])
        metrics = {"losses/xe": labeled, "losses/xeu": unlabeled}
        return Loss(labeled + self.wu * unlabeled, metrics, state, guess, mask)
