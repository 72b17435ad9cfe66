"""Unsupervised Data Augmentation: Xie et al., 2019, arXiv 1904.12848."""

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
    confident,
    logits_of_each,
    uratio_setting,
    wu_setting,
)
from remixmatch_tf.losses import (
    cross_entropy,
    entropy,
    kl_divergence,
)
from remixmatch_tf.support.settings import setting

_LONGEST_ANNEALING_KIMG = 16384


@dataclasses.dataclass(frozen=True, kw_only=True)
class UDA(AligningAlgorithm):
    """A method that trains a strong view to match the sharpened prediction on a weak one.

    Xie et al., arXiv 1904.12848. The pass is FixMatch's, and q = softmax(f(u₀) / temperature).

        S                                                       # xe
        + wu·mean([max p(u₀) ≥ confidence]·KL(q ‖ p(u₁)))       # xeu
        + we·entropy(p(u₀))                                     # entropy

    S is H(y, f(x)) over the rows whose true class has a probability of at most 1/C + min(c, 1)·(1 −
    1/C), for C classes. By `tsa`, c is 1 (no), t (linear), e^(5(t − 1)) (exp) or 1 − e^(−5t) (log),
    where t = step / (min(train_kimg, 16384)·2^tsa_pos).
    """

    confidence: float = confidence_setting()
    wu: float = wu_setting(1.0)
    uratio: int = uratio_setting(7)
    we: float = setting(
        0.0, "Weight of the entropy of the predictions on the weak view.", at_least=0
    )
    temperature: float = setting(
        1.0, "Temperature that sharpens the guesses; lower is sharper.", above=0
    )
    tsa: str = setting(
        "no",
        "Schedule of training signal annealing, which skips well-learnt labelled images.",
        choices=("no", "exp", "linear", "log"),
    )
    tsa_pos: int = setting(
        8, "End the annealing after 2^tsa_pos / 1024 of the run.", at_least=0, at_most=30
    )

    defaults: ClassVar[Mapping[str, Any]] = {**FIXMATCH_REPOSITORY, "augment": "d.d.rac"}
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {"cta": {"augment": "d.d.d"}}

    def views(self) -> Views:
        return Views(2, self.uratio)

    def reads_whole_batch(self) -> bool:
        return self.align or self.tsa != "no"

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        logits, weak, strong = logits_of_each(net, [batch.images, *batch.views])

        # Training signal annealing: labelled images that are already well known sit out.
        known = tf.reduce_sum(batch.labels * tf.nn.softmax(logits), -1)
        kept = tf.cast(known <= self.annealing_threshold(context, logits.shape[1]), tf.float32)
        errors = cross_entropy(batch.labels, logits)
        if self.tsa != "no":  # replicas may keep different numbers of images
            kept, errors = batch.whole(kept), batch.whole(errors)
        labeled = tf.reduce_sum(kept * errors)
        labeled /= tf.maximum(tf.reduce_sum(kept), 1.0)

        aligned, state = self.aligned(tf.stop_gradient(weak), context.state, batch.whole)
        guess = tf.nn.softmax(aligned)
        mask = confident(guess, self.confidence)
        unlabeled = tf.reduce_mean(mask * kl_divergence(aligned / self.temperature, strong))
        uncertainty = tf.reduce_mean(entropy(weak))

        metrics = {
            "losses/xe": labeled,
            "losses/xeu": unlabeled,
            "losses/entropy": uncertainty,
            "losses/mask_sup": tf.reduce_mean(kept),
            "monitors/conf_weak": tf.reduce_mean(tf.reduce_max(guess, -1)),
            "monitors/conf_strong": tf.reduce_mean(tf.reduce_max(tf.nn.softmax(strong), -1)),
        }
        total = labeled + self.wu * unlabeled + self.we * uncertainty
        return Loss(total, metrics, state, guess, mask)

    def annealing_threshold(self, context: Context, class_count: int) -> tf.Tensor:
        """Returns the probability, rising from chance to 1, above which an image is skipped."""
        length = tf.minimum(context.duration / 1024, _LONGEST_ANNEALING_KIMG) * 2**self.tsa_pos
        time = context.step / length
        share = {
            "no": 1.0,
            "linear": time,
            "exp": tf.exp(5 * (time - 1)),
            "log": 1 - tf.exp(-5 * time),
        }[self.tsa]
        # Written from 1 downwards, so that rounding cannot leave the final threshold below 1.
        return 1 - (1 - tf.minimum(share, 1.0)) * (1 - 1 / class_count)
